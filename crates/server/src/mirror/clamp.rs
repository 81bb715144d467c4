//! Fits a synced group offset to the copy at the moment that a consumer asks for it.
//!
//! The stored value stays the source's, so it applies more and more as the records arrive.

use odraz_wire::ErrorCode;

use crate::node::Node;

/// Each item is a topic, a partition, and the offset and leader epoch to correct.
pub async fn clamp_synced(
    node: &Node,
    offsets: Vec<(&str, i32, &mut i64, &mut i32)>,
) -> Result<(), ErrorCode> {
    let view = node.view();
    for (topic, index, offset, epoch) in offsets {
        let Some(partition) = view.image.topic(topic).and_then(|topic| topic.partition(index)) else {
            continue;
        };
        let Some(progress) = &partition.progress else { continue };
        let reader =
            &view.replicas.get(&partition.id()).ok_or(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)?.reader;
        let log = reader.offsets();
        let (end, end_epoch) = match &progress.stop {
            Some(stop) => (stop.last_mirror_offset, stop.last_mirror_epoch.0),
            None => (log.high_watermark, reader.epoch_at(log.high_watermark - 1).unwrap_or(-1)),
        };
        if *offset > end {
            (*offset, *epoch) = (end, end_epoch);
        }
        // Below the start, a consumer's reset policy could take it to the end.
        if *offset < log.start {
            (*offset, *epoch) = (log.start, -1);
        }
        if *epoch > partition.leader_epoch.0 {
            *epoch = -1;
        }
    }
    Ok(())
}

//! Fits a synced group offset to the copy at the moment that a consumer asks for it.
//!
//! The stored value stays the source's, so it applies more and more as the records arrive.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use odraz_metadata::{PartitionId, PartitionRecord};
use odraz_wire::ErrorCode;

use crate::cluster::rpc::{LogBounds, PartitionKey, ReadLogBounds};
use crate::node::Node;
use crate::replicas::View;

const PATIENCE: Duration = Duration::from_secs(2);

/// Each item is a topic, a partition, and the offset and leader epoch to correct.
pub async fn clamp_synced(
    node: &Node,
    offsets: Vec<(&str, i32, &mut i64, &mut i32)>,
) -> Result<(), ErrorCode> {
    let view = node.view();
    let mirrored = |topic: &str, index: i32| {
        view.image.topic(topic)?.partition(index).filter(|partition| partition.progress.is_some())
    };
    let partitions: Vec<_> = offsets
        .iter()
        .filter_map(|(topic, index, ..)| mirrored(topic, *index))
        .map(|partition| &**partition)
        .collect();
    let known = ask_leaders(node, &view, partitions).await;
    for (topic, index, offset, epoch) in offsets {
        let Some(partition) = mirrored(topic, index) else { continue };
        let log = known.get(&partition.id());
        let (end, end_epoch) =
            match (partition.progress.as_ref().and_then(|progress| progress.stop.as_ref()), log) {
                (Some(stop), _) => (stop.last_mirror_offset, stop.last_mirror_epoch.0),
                (None, Some(log)) => (log.high_watermark, log.last_epoch),
                (None, None) => return Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS),
            };
        if *offset > end {
            (*offset, *epoch) = (end, end_epoch);
        }
        // Below the start, a consumer's reset policy could take it to the end.
        if let Some(log) = log.filter(|log| *offset < log.start) {
            (*offset, *epoch) = (log.start, -1);
        }
        if *epoch > partition.leader_epoch.0 {
            *epoch = -1;
        }
    }
    Ok(())
}

/// Leaves out the partitions whose leader does not answer.
pub async fn ask_leaders(
    node: &Node,
    view: &View,
    partitions: Vec<&PartitionRecord>,
) -> BTreeMap<PartitionId, LogBounds> {
    let mut by_leader = BTreeMap::<i32, ReadLogBounds>::new();
    for partition in partitions {
        by_leader
            .entry(partition.leader)
            .or_default()
            .partitions
            .push(PartitionKey { topic_id: partition.topic_id, index: partition.index });
    }
    let answers = by_leader.iter().map(|(&leader, request)| async move {
        if leader == node.id() {
            return own_log_bounds(node, view, request);
        }
        let answer =
            tokio::time::timeout(PATIENCE, node.peers.call_broker(&view.image, leader, request)).await;
        answer.ok().and_then(Result::ok).map(|answer| answer.partitions).unwrap_or_default()
    });
    join_all(answers).await.into_iter().flatten().map(|bounds| (bounds.partition.id(), bounds)).collect()
}

/// Those of the partitions that this node leads.
pub fn own_log_bounds(node: &Node, view: &View, request: &ReadLogBounds) -> Vec<LogBounds> {
    let bounds = |partition: &PartitionKey| {
        let replica = view
            .replicas
            .get(&partition.id())
            .filter(|replica| replica.role().leads && !replica.is_catching_up())?;
        let (reader, log) = (&replica.reader, replica.reader.offsets());
        let is_vouched_for =
            replica.copy_status.lock().health(log.end, node.env.uptime_ms()).source_end.is_some();
        let last_batch = reader.last_batch().filter(|_| !is_vouched_for);
        let last_epoch = reader.epoch_at(log.high_watermark - 1).unwrap_or(-1);
        Some(LogBounds {
            partition: partition.clone(),
            start: log.start,
            high_watermark: log.high_watermark,
            last_stable: log.last_stable,
            last_epoch,
            is_vouched_for,
            last_batch_header: last_batch.map(|header| header.to_bytes().to_vec().into()).unwrap_or_default(),
        })
    };
    request.partitions.iter().filter_map(bounds).collect()
}

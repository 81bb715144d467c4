//! Saves the records that only Kafka has in the rescue topic, before its topic is deleted.

use std::sync::Arc;

use odraz_metadata::write_back::WriteBack;
use odraz_metadata::{PartitionRecord, Topic};
use odraz_records::{BatchError, BatchHeader, batches};
use odraz_wire::{ApiError, ErrorCode};

use super::kafka::{Spot, Stretch, fetch};
use crate::mirror::Source;
use crate::mirror::alignment::Rescue;
use crate::node::Node;

const FETCH_BYTES: i32 = 1 << 20;

/// Tells the batches that would be lost with Kafka's topic.
#[derive(Clone)]
struct Tail {
    from_offset: i64,
    /// Write-back's, unless its records may have been lost here.
    own_producer_id: Option<i64>,
    /// The producers and first offsets of the transactions that the failover aborted. Kafka may have committed them.
    aborted_here: Vec<(i64, i64)>,
}

impl Tail {
    fn of(partition: &PartitionRecord, write_back: &WriteBack) -> Self {
        let written = write_back.partition(partition.index).cloned().unwrap_or_default();
        let stop = partition.progress.as_ref().and_then(|progress| progress.stop.as_ref());
        let aborted = stop.iter().flat_map(|stop| &stop.transactions.aborted);
        Self {
            from_offset: written.from_offset,
            own_producer_id: Some(write_back.producer_id).filter(|id| *id >= 0 && !written.has_lost_records),
            aborted_here: aborted.map(|open| (open.producer_id, open.first_offset)).collect(),
        }
    }

    fn first_offset(&self) -> i64 {
        self.aborted_here.iter().map(|(_, first)| *first).fold(self.from_offset, i64::min)
    }

    fn has(&self, batch: &BatchHeader, is_aborted: bool) -> bool {
        let was_open = |(producer_id, first): &(i64, i64)| {
            *producer_id == batch.producer_id && *first <= batch.base_offset
        };
        match batch.next_offset() > self.from_offset {
            _ if batch.is_control() || batch.is_empty() => false,
            true => self.own_producer_id != Some(batch.producer_id),
            false => batch.is_transactional() && !is_aborted && self.aborted_here.iter().any(was_open),
        }
    }

    /// The batches for the rescue topic, the number of their records, and where the next stretch begins. Blocks.
    fn convert(&self, rescue: Rescue, mut stretch: Stretch) -> Result<(Vec<u8>, i64, i64), BatchError> {
        let (mut converted, mut count, mut next_offset) = (Vec::new(), 0, 0);
        for batch in batches(&stretch.batches) {
            let batch = batch?;
            let is_aborted = stretch.aborts.hides(&batch.header);
            if self.has(&batch.header, is_aborted) {
                let outcome = match batch.header.is_transactional() {
                    false => "none",
                    true if is_aborted => "aborted",
                    true => "committed",
                };
                converted.extend(rescue.convert(&batch, outcome)?);
                count += i64::from(batch.header.record_count);
            }
            next_offset = batch.header.next_offset();
        }
        Ok((converted, count, next_offset))
    }
}

/// `log` is all that Kafka has, with no transaction open. Returns the number of records.
pub async fn save(
    node: &Arc<Node>,
    source: &Source,
    (topic, write_back): (&Topic, &WriteBack),
    spot: &Spot,
    log: std::ops::Range<i64>,
) -> Result<i64, ApiError> {
    let name = format!("{}-{}", spot.topic, spot.index);
    let unsaved = |cause: String| {
        ErrorCode::LEADER_NOT_AVAILABLE.because(format!("the tail of {name} cannot be saved: {cause}"))
    };
    let partition = topic
        .partition(spot.index)
        .ok_or_else(|| unsaved("Kafka has more partitions than there are here".to_owned()))?;
    let tail = Tail::of(partition, write_back);
    let (mut offset, mut saved) = (tail.first_offset().max(log.start), 0);
    if offset >= log.end {
        return Ok(0);
    }
    let occasion = [topic.record.incarnation, u64::MAX - write_back.number];
    let rescue = Rescue::begin(node, partition.id(), occasion, tail.first_offset()).await?;
    while offset < log.end {
        let (stretch, tail) = (fetch(source, spot, offset, FETCH_BYTES, true).await?, tail.clone());
        let converted = node.workers.aside(move || tail.convert(rescue, stretch)).await;
        let (batches, count, next_offset) = converted.map_err(|error| unsaved(error.to_string()))?;
        if next_offset <= offset {
            return Err(unsaved(format!("Kafka shows nothing from offset {offset} on")));
        }
        rescue.send(node, batches).await.map_err(unsaved)?;
        (offset, saved) = (next_offset, saved + count);
    }
    Ok(saved)
}

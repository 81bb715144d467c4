//! Kafka's producer snapshot. Each segment has one, of the state at its base offset. It is where a
//! replay begins, and it keeps only the last batch of each producer. The producers' transaction
//! histories follow Kafka's entries, where Kafka's tools do not look.

use crate::codec::{Stored, stored_fields};
use crate::error::Result;
use crate::folder::{Folder, SNAPSHOT};
use crate::producers::{ProducerBatch, ProducerState, Producers, TransactionHistory};

const VERSION: i16 = 1;

struct Entry {
    producer_id: i64,
    epoch: i16,
    last_sequence: i32,
    last_offset: i64,
    offset_delta: i32,
    timestamp: i64,
    coordinator_epoch: i32,
    transaction_first_offset: i64,
}
stored_fields!(Entry: producer_id, epoch, last_sequence, last_offset, offset_delta, timestamp, coordinator_epoch, transaction_first_offset);

impl Entry {
    fn new(producer_id: i64, state: &ProducerState) -> Self {
        let last = state.batches.last();
        Self {
            producer_id,
            epoch: state.epoch,
            last_sequence: last.map_or(-1, |batch| batch.last_sequence),
            last_offset: last.map_or(-1, |batch| batch.last_offset),
            offset_delta: last.map_or(0, |batch| batch.last_offset.wrapping_sub(batch.first_offset) as i32),
            timestamp: state.last_timestamp,
            coordinator_epoch: state.coordinator_epoch,
            transaction_first_offset: state.transaction_first_offset.unwrap_or(-1),
        }
    }

    fn into_state(self, history: TransactionHistory) -> (i64, ProducerState) {
        let last = (self.last_offset >= 0).then(|| ProducerBatch {
            first_sequence: self.last_sequence.wrapping_sub(self.offset_delta) & i32::MAX,
            last_sequence: self.last_sequence,
            first_offset: self.last_offset.saturating_sub(self.offset_delta.into()),
            last_offset: self.last_offset,
            timestamp: self.timestamp,
        });
        let state = ProducerState {
            epoch: self.epoch,
            batches: last.into_iter().collect(),
            last_timestamp: self.timestamp,
            coordinator_epoch: self.coordinator_epoch,
            transaction_first_offset: Some(self.transaction_first_offset).filter(|offset| *offset >= 0),
            history,
        };
        (self.producer_id, state)
    }
}

pub(crate) fn encode(producers: &Producers) -> Vec<u8> {
    let entries: Vec<_> = producers.by_id.iter().map(|(id, state)| Entry::new(*id, state)).collect();
    let histories: Vec<_> = producers.by_id.values().map(|state| state.history).collect();
    let body = [entries.encode(), histories.encode()].concat();
    [VERSION.encode(), crc32c::crc32c(&body).encode(), body].concat()
}

/// `None` if the snapshot is missing or damaged.
pub(crate) fn load(folder: &Folder, base: i64) -> Result<Option<Producers>> {
    Ok(folder.read(&folder.path(base, SNAPSHOT))?.and_then(|bytes| decode(&bytes, base)))
}

pub(crate) fn decode(mut bytes: &[u8], base: i64) -> Option<Producers> {
    if i16::take(&mut bytes)? != VERSION || u32::take(&mut bytes)? != crc32c::crc32c(bytes) {
        return None;
    }
    let entries = Vec::<Entry>::take(&mut bytes)?;
    let mut histories = Vec::<TransactionHistory>::take(&mut bytes).unwrap_or_default().into_iter();
    let states = entries.into_iter().map(|entry| entry.into_state(histories.next().unwrap_or_default()));
    Some(Producers::at(base, states.collect()))
}

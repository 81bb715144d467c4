//! Offsets that a transaction has committed, and that count only if the transaction does.
//!
//! They are stored inside the partition's offset record, so `__consumer_offsets` needs no markers: the end of a
//! transaction is one ordinary write.

use odraz_metadata::Topic;

use super::Offsets;
use crate::Turn;
use crate::records::{OffsetValue, StagedOffset};

/// The end of a transaction, as its coordinator announces it.
#[derive(Debug, Clone, Copy)]
pub struct Marker {
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub coordinator_epoch: i32,
    pub commits: bool,
    /// The transaction's records have a lower epoch than this marker.
    pub has_raised_epoch: bool,
}

impl Marker {
    /// Whether it can belong to a transaction that wrote in `producer_epoch`. If not, it is a late repeat.
    pub fn may_end(&self, producer_epoch: i16) -> bool {
        self.producer_epoch > producer_epoch
            || (self.producer_epoch == producer_epoch && !self.has_raised_epoch)
    }
}

impl Offsets {
    pub fn stage(&mut self, topic: &Topic, partition: i32, staged: StagedOffset, turn: &mut Turn<'_>) {
        let mut value =
            self.get(topic.name(), partition).cloned().unwrap_or_else(|| OffsetValue::blank(topic, turn));
        value.staged.retain(|earlier| earlier.producer_id != staged.producer_id);
        value.staged.push(staged);
        self.write(topic.name(), partition, Some(value), turn);
    }

    pub fn staging_producers(&self) -> impl Iterator<Item = i64> {
        self.iter().flat_map(|(_, _, value)| &value.staged).map(|staged| staged.producer_id)
    }

    pub fn end_transaction(&mut self, marker: Marker, turn: &mut Turn<'_>) {
        let is_ended = |staged: &StagedOffset| {
            staged.producer_id == marker.producer_id
                && marker.may_end(staged.producer_epoch)
                && staged.coordinator_epoch <= marker.coordinator_epoch
        };
        let ended: Vec<_> = self
            .iter()
            .filter_map(|(topic, index, value)| {
                Some((topic.clone(), index, value.staged.iter().position(is_ended)?, value.clone()))
            })
            .collect();
        for (topic, index, position, mut value) in ended {
            let staged = value.staged.remove(position);
            if marker.commits {
                // What was staged before it is older, and must not overwrite it later.
                value.staged.drain(..position);
                (value.offset, value.leader_epoch, value.metadata) =
                    (staged.offset, staged.leader_epoch, staged.metadata);
                (value.committed_at_ms, value.expires_at_ms, value.released_at_ms) = (turn.wall_ms, -1, -1);
                value.synced = false;
                value.note_own_commit(value.is_handed_back, turn.image);
            }
            let is_void =
                !marker.commits && value.offset < 0 && value.source.is_none() && value.staged.is_empty();
            self.write(&topic, index, (!is_void).then_some(value), turn);
        }
    }
}

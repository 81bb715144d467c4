//! A share group's start offsets. They are kept and synced as committed offsets are, but the partitions' leaders
//! write them, each under a claim.

use odraz_metadata::Topic;
use odraz_wire::{ErrorCode, Uuid};

use super::Offsets;
use crate::Turn;
use crate::records::OffsetValue;
use crate::share::ShareProgress;
use crate::share::stored::Claim;

/// A share group's place in one partition.
#[derive(Debug, Clone, PartialEq)]
pub struct SharePosition {
    pub topic: String,
    pub partition: i32,
    pub progress: ShareProgress,
    /// The start offset came from a mirror's source, and may lie beyond the log here.
    pub is_synced: bool,
}

impl OffsetValue {
    fn position(&self, topic: &str, partition: i32) -> SharePosition {
        let runs = self.claim.as_ref().map(|claim| claim.runs.clone()).unwrap_or_default();
        let progress = ShareProgress { start_offset: self.offset, runs };
        SharePosition { topic: topic.to_owned(), partition, progress, is_synced: self.synced }
    }
}

impl Offsets {
    pub fn of_share_group(group: &str) -> Self {
        Self { is_of_share_group: true, ..Self::new(group) }
    }

    pub fn positions(&self) -> Vec<SharePosition> {
        self.iter().map(|(topic, partition, value)| value.position(topic, partition)).collect()
    }

    /// Makes a leader the only writer. Returns its token, and where it goes on.
    pub fn claim(
        &mut self,
        topic: &Topic,
        partition: i32,
        leader_epoch: i32,
        turn: &mut Turn<'_>,
    ) -> Result<(Uuid, SharePosition), ErrorCode> {
        let stored = self.get(topic.name(), partition).cloned();
        let mut value = stored.unwrap_or_else(|| OffsetValue::blank(topic, turn));
        if value.topic_incarnation != topic.record.incarnation {
            return Err(ErrorCode::UNKNOWN_TOPIC_ID);
        }
        // A group with no position of its own has nothing to defend against the source's.
        if let Some(source) = value.source.as_ref().filter(|_| value.offset < 0 && value.pending) {
            (value.offset, value.synced, value.pending) = (source.offset, true, false);
        }
        let claim = value.claim.get_or_insert_default();
        if leader_epoch < claim.leader_epoch {
            return Err(ErrorCode::FENCED_LEADER_EPOCH);
        }
        let token = (turn.random_id)();
        (claim.token, claim.leader_epoch, claim.sequence) = (token, leader_epoch, 0);
        let position = value.position(topic.name(), partition);
        self.write(topic.name(), partition, Some(value), turn);
        Ok((token, position))
    }

    /// Stores a leader's progress. Without any, it only checks that the claim still stands.
    pub fn advance(
        &mut self,
        (topic, partition): (&str, i32),
        (token, sequence): (Uuid, i64),
        progress: Option<ShareProgress>,
        turn: &mut Turn<'_>,
    ) -> Result<(), ErrorCode> {
        let old = self.get(topic, partition).ok_or(ErrorCode::FENCED_STATE_EPOCH)?;
        let claim = old.claim.as_ref().filter(|claim| claim.token == token && claim.sequence <= sequence);
        let leader_epoch = claim.ok_or(ErrorCode::FENCED_STATE_EPOCH)?.leader_epoch;
        let is_first = old.offset < 0;
        if is_first && old.pending {
            // The source's start has arrived since the claim. The next claim takes it.
            return Err(ErrorCode::FENCED_STATE_EPOCH);
        }
        if let Some(ShareProgress { start_offset, runs }) = progress {
            let value = OffsetValue {
                // Where the group merely began is no progress that could outrank the source's.
                synced: is_first && old.is_mirrored(turn.image),
                offset: start_offset,
                committed_at_ms: turn.wall_ms,
                topic_id: old.topic_id,
                topic_incarnation: old.topic_incarnation,
                claim: Some(Claim { token, leader_epoch, sequence, runs }),
                ..OffsetValue::default()
            };
            self.commit(topic, partition, value, turn);
        }
        Ok(())
    }
}

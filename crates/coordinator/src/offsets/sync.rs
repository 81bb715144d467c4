//! Offsets that come from a mirror's source, and who wins when the group also commits here.

use super::Offsets;
use crate::Turn;
use crate::records::{OffsetValue, SourceValue};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SourceOffset {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    pub leader_epoch: i32,
    pub metadata: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SyncOutcome {
    Synced,
    /// The group has members here, so its offsets stay as they are.
    ActiveHere,
    /// The name is that of a share group here and of a consumer group there, or the reverse.
    NameTaken,
}

impl OffsetValue {
    /// Whether it only remembers the source's value or a staged one, for a partition that the group has no offset for.
    pub(super) fn is_placeholder(&self) -> bool {
        self.offset < 0 && (self.source.is_some() || !self.staged.is_empty())
    }

    /// Whether a value that has just changed at the source outranks this one.
    fn yields_to(&self, source: &SourceValue, previous_round_wall_ms: Option<i64>) -> bool {
        let is_surely_older = previous_round_wall_ms.is_some_and(|round_ms| self.committed_at_ms < round_ms);
        // A value that is seen for the first time, with no earlier round to date it, may be of any age.
        let has_changed = self.source.is_some() || previous_round_wall_ms.is_some();
        self.synced
            || self.pending
            || self.is_handed_back
            || self.offset < 0
            || is_surely_older
            || (has_changed && source.offset > self.offset)
    }

    fn taken_from_source(&self, wall_ms: i64) -> Option<Self> {
        let source = self.source.clone().filter(|_| self.pending)?;
        Some(Self {
            offset: source.offset,
            leader_epoch: source.leader_epoch,
            metadata: source.metadata.clone(),
            committed_at_ms: wall_ms,
            topic_id: self.topic_id,
            topic_incarnation: self.topic_incarnation,
            synced: true,
            staged: self.staged.clone(),
            source: Some(source),
            ..Self::default()
        })
    }
}

impl Offsets {
    pub fn sync(
        &mut self,
        offsets: Vec<SourceOffset>,
        previous_round_wall_ms: Option<i64>,
        has_members: bool,
        turn: &mut Turn<'_>,
    ) {
        for SourceOffset { topic: name, partition, offset, leader_epoch, metadata } in offsets {
            // Nearly all are as they were, and this is the cheapest way to see it.
            let is_same = |known: &SourceValue| {
                (known.offset, known.leader_epoch) == (offset, leader_epoch) && known.metadata == metadata
            };
            if self.get(&name, partition).and_then(|old| old.source.as_ref()).is_some_and(is_same) {
                continue;
            }
            let topic = turn.image.topic(&name).filter(|topic| topic.active_link().is_some());
            let Some(topic) = topic.filter(|topic| topic.partition(partition).is_some()) else { continue };
            let old = self.get(&name, partition).cloned().unwrap_or_else(|| OffsetValue::blank(topic, turn));
            // A share group with no start at the source has finished nothing there, and `latest` here would skip.
            let begins_at_zero =
                self.is_of_share_group && (old.offset < 0 || old.synced) && old.source.is_none();
            let source = SourceValue { offset: offset.max(0), leader_epoch, metadata };
            if (offset < 0 && !begins_at_zero) || old.source.as_ref() == Some(&source) {
                continue;
            }
            let pending = old.yields_to(&source, previous_round_wall_ms);
            let seen = OffsetValue { pending, source: Some(source), ..old };
            let taken = seen.taken_from_source(turn.wall_ms).filter(|_| !has_members);
            self.write(&name, partition, Some(taken.unwrap_or(seen)), turn);
        }
    }

    /// Lets the source's changes in that had to wait for the members to go. A stopped topic is not touched,
    /// unless a share group would be left without any start in it.
    pub fn apply_pending(&mut self, turn: &mut Turn<'_>) {
        let (image, wall_ms, is_of_share_group) = (turn.image, turn.wall_ms, self.is_of_share_group);
        let settled = |old: &OffsetValue| {
            let taken = old.taken_from_source(wall_ms)?;
            let is_only_start = is_of_share_group && old.offset < 0;
            Some(if old.is_mirrored(image) || is_only_start {
                taken
            } else {
                OffsetValue { pending: false, ..old.clone() }
            })
        };
        self.replace_where(settled, turn);
    }

    /// Starts the retention of synced offsets whose topic is no longer mirrored, and stops it if it is again.
    pub(super) fn note_ended_mirrors(&mut self, turn: &mut Turn<'_>) {
        let (image, wall_ms) = (turn.image, turn.wall_ms);
        let noted = |old: &OffsetValue| {
            let is_mirrored = old.is_mirrored(image);
            let released_at_ms = if is_mirrored { -1 } else { wall_ms };
            (old.synced && is_mirrored == (old.released_at_ms >= 0))
                .then(|| OffsetValue { released_at_ms, ..old.clone() })
        };
        self.replace_where(noted, turn);
    }

    pub fn synced(&self) -> impl Iterator<Item = SourceOffset> {
        self.iter().filter(|(_, _, value)| value.synced).map(|(topic, partition, value)| SourceOffset {
            topic: topic.clone(),
            partition,
            offset: value.offset,
            leader_epoch: value.leader_epoch,
            metadata: value.metadata.clone(),
        })
    }
}

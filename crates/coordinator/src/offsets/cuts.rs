//! What becomes of an offset when its partition is cut. Beyond the cut, other records will take the same offsets.

use std::sync::Arc;

use odraz_metadata::{Cut, Image, PartitionId, Topic};

use super::Offsets;
use crate::Turn;
use crate::records::OffsetValue;

pub fn has_new_cut(previous: &Image, image: &Image) -> bool {
    let was_cut = |old: &Topic, new: &Topic| {
        old.partitions.iter().zip(&new.partitions).any(|(old, new)| old.cuts.last() != new.cuts.last())
    };
    (previous.topics.iter())
        .any(|(id, old)| image.topics.get(id).is_some_and(|new| !Arc::ptr_eq(old, new) && was_cut(old, new)))
}

impl OffsetValue {
    fn missed_cuts<'a>(&self, index: i32, image: &'a Image) -> &'a [Cut] {
        let partition = image.partition(PartitionId { topic_id: self.topic_id, index });
        let cuts = partition.map_or(&[][..], |partition| &partition.cuts);
        &cuts[cuts.partition_point(|cut| cut.epoch.0 <= self.cut_epoch)..]
    }

    /// Marks it as later than the cuts so far. [`Offsets::follow_cuts`] must have seen this image.
    pub(super) fn dated(self, index: i32, image: &Image) -> Self {
        let latest = self.missed_cuts(index, image).last();
        Self { cut_epoch: latest.map_or(self.cut_epoch, |cut| cut.epoch.0), ..self }
    }

    /// For a commit made here. It cancels a pending value of the source, unless the offset has been handed back.
    pub(super) fn note_own_commit(&mut self, was_handed_back: bool, image: &Image) {
        self.is_handed_back = was_handed_back && self.is_mirrored(image);
        self.pending = self.is_handed_back && self.source.is_some();
    }

    fn follow(&mut self, cut: &Cut) {
        // Until the next sync, what the source last said is a safer place than where a drill left the group.
        let remembered = self.source.as_ref().filter(|_| cut.undoes_failover);
        let mut limit = remembered.map_or(cut.offset, |source| source.offset.min(cut.offset));
        if cut.moves_no_group {
            // The records come back under the source's epochs.
            (limit, self.leader_epoch) = (i64::MAX, -1);
        }
        if self.offset > limit {
            (self.offset, self.leader_epoch) = (limit, -1);
        }
        for staged in self.staged.iter_mut().filter(|staged| staged.offset > limit) {
            (staged.offset, staged.leader_epoch) = (limit, -1);
        }
        // What is forgotten of the source counts as a change there, and so is taken over by the next sync.
        if self.source.take_if(|source| cut.hands_back || source.offset > limit).is_some() {
            self.pending = false;
        }
        if cut.hands_back {
            self.is_handed_back = true;
            (self.synced, self.released_at_ms, self.expires_at_ms) = (self.offset >= 0, -1, -1);
        }
        // What a share group has done beyond its start is forgotten, and so delivered again.
        self.claim = None;
    }
}

impl Offsets {
    pub fn follow_cuts(&mut self, turn: &mut Turn<'_>) {
        let changes = self.iter().filter_map(|(topic, index, old)| {
            let missed = Some(old.missed_cuts(index, turn.image)).filter(|missed| !missed.is_empty())?;
            let mut value = old.clone();
            missed.iter().for_each(|cut| value.follow(cut));
            (value != *old).then(|| (topic.clone(), index, value))
        });
        for (topic, index, value) in changes.collect::<Vec<_>>() {
            let is_void = value.offset < 0 && value.source.is_none() && value.staged.is_empty();
            self.write(&topic, index, (!is_void).then_some(value), turn);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::records::SourceValue;

    /// The offset, and whether it is the source's to replace.
    fn after(offset: i64, at_source: i64, hands_back: bool, undoes_failover: bool) -> (i64, bool) {
        let source = Some(SourceValue { offset: at_source, ..Default::default() });
        let mut value = OffsetValue { offset, source, ..Default::default() };
        value.follow(&Cut { offset: 100, hands_back, undoes_failover, ..Default::default() });
        (value.offset, value.synced && value.source.is_none())
    }

    #[test]
    fn a_commit_beyond_a_cut_comes_back_to_it() {
        assert_eq!(after(120, 50, false, false), (100, false));
        assert_eq!(after(70, 50, false, false), (70, false));
    }

    #[test]
    fn a_switchover_back_moves_no_commit() {
        let mut value = OffsetValue { offset: 120, leader_epoch: 1003, ..Default::default() };
        let (hands_back, undoes_failover, moves_no_group) = (true, true, true);
        value.follow(&Cut { offset: 100, hands_back, undoes_failover, moves_no_group, ..Default::default() });
        assert_eq!((value.offset, value.leader_epoch, value.synced), (120, -1, true));
    }

    #[test]
    fn a_failback_hands_commits_to_the_sync_and_a_drill_also_takes_them_back() {
        assert_eq!(after(120, 50, true, false), (100, true));
        assert_eq!(after(70, 50, true, true), (50, true));
        assert_eq!(after(120, 110, true, true), (100, true));
    }
}

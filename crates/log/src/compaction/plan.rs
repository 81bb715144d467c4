//! When a log is due for compaction, and which segments a pass takes.

use std::collections::VecDeque;

use super::Compaction;
use crate::error::Result;
use crate::segment::{MAX_RELATIVE, Segment};
use crate::state::State;
use crate::{Log, LogReader};

/// The defaults are Kafka's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CompactionPolicy {
    pub min_dirty_ratio: f64,
    pub min_lag_ms: i64,
    pub max_lag_ms: i64,
    pub delete_retention_ms: i64,
    /// Tombstones and transaction markers stay, however old.
    pub keeps_tombstones_and_markers: bool,
    /// Records from here on supersede none, and none of them goes.
    pub cleanable_below: i64,
    /// The ceiling for the map of keys. More keys take more passes.
    pub key_map_bytes: usize,
    /// A batch that is larger, stored or decompressed, is kept whole.
    pub max_batch_bytes: usize,
}

impl Default for CompactionPolicy {
    fn default() -> Self {
        Self {
            min_dirty_ratio: 0.5,
            min_lag_ms: 0,
            max_lag_ms: i64::MAX,
            delete_retention_ms: 24 * 60 * 60 * 1000,
            keeps_tombstones_and_markers: false,
            cleanable_below: i64::MAX,
            key_map_bytes: 128 << 20,
            max_batch_bytes: 64 << 20,
        }
    }
}

/// Neighbouring segments that become one.
#[derive(Debug)]
pub(super) struct Run {
    pub base: i64,
    /// The segments after the first.
    pub merged: Vec<i64>,
    pub end_offset: i64,
    pub is_damaged: bool,
    size_bytes: u64,
}

impl Run {
    pub fn bases(&self) -> impl Iterator<Item = i64> {
        [self.base].into_iter().chain(self.merged.iter().copied())
    }
}

fn runs(segments: &[Segment], max_bytes: u64) -> VecDeque<Run> {
    let mut runs = VecDeque::<Run>::new();
    for segment in segments {
        let (base, end_offset, size_bytes) =
            (segment.base(), segment.summary.end.offset, segment.size_bytes());
        let is_damaged = !segment.damage.is_empty();
        let fits =
            |run: &Run| run.size_bytes + size_bytes <= max_bytes && end_offset - run.base <= MAX_RELATIVE;
        match runs.back_mut().filter(|run| !is_damaged && !run.is_damaged && fits(run)) {
            Some(run) => {
                run.merged.push(base);
                (run.end_offset, run.size_bytes) = (end_offset, run.size_bytes + size_bytes);
            }
            None => runs.push_back(Run { base, merged: Vec::new(), end_offset, is_damaged, size_bytes }),
        }
    }
    runs
}

struct Due<'a> {
    segments: &'a [Segment],
    dirty_ratio: f64,
}

impl State {
    fn first_dirty_offset(&self) -> i64 {
        self.cleaned_offset.max(self.offsets.start)
    }

    fn due_for_compaction(&self, policy: &CompactionPolicy, now_ms: i64) -> Option<Due<'_>> {
        // Without a full history, aborted records could pass for the latest ones.
        if self.history_has_holes {
            return None;
        }
        let first_dirty = self.first_dirty_offset();
        let (clean, rest) = self
            .sealed
            .split_at(self.sealed.partition_point(|segment| segment.summary.end.offset <= first_dirty));
        let is_cleanable = |segment: &&Segment| {
            segment.summary.end.offset <= self.offsets.last_stable.min(policy.cleanable_below)
                && (policy.min_lag_ms <= 0 || now_ms.saturating_sub(segment.newest_ms()) >= policy.min_lag_ms)
        };
        let cleanable = &rest[..rest.iter().take_while(is_cleanable).count()];
        let dirty = &cleanable[..=cleanable.iter().rposition(|segment| segment.size_bytes() > 0)?];

        let bytes = |segments: &[Segment]| segments.iter().map(Segment::size_bytes).sum::<u64>() as f64;
        let dirty_ratio = bytes(dirty) / (bytes(clean) + bytes(dirty));
        let is_overdue = |segment: &Segment| {
            let oldest_ms = segment.summary.first_append_ms.min(segment.newest_ms());
            segment.size_bytes() > 0 && now_ms.saturating_sub(oldest_ms) > policy.max_lag_ms
        };
        (dirty_ratio > policy.min_dirty_ratio
            || first_dirty < self.cleaning_goal
            || dirty.iter().any(is_overdue))
        .then(|| Due { segments: &self.sealed[..clean.len() + dirty.len()], dirty_ratio })
    }

    fn is_active_overdue(&self, policy: &CompactionPolicy, now_ms: i64) -> bool {
        self.active.size_bytes() > 0
            && now_ms.saturating_sub(self.active.summary.first_append_ms) > policy.max_lag_ms
    }
}

impl LogReader {
    /// A cut below this offset could take away a key's only value.
    pub fn cleaning_reach(&self) -> i64 {
        self.shared.state.lock().cleaning_reach
    }

    /// `None` if [`Log::plan_compaction`] has nothing to do. Otherwise the dirty ratio, to rank logs by.
    pub fn compaction_need(&self, policy: &CompactionPolicy, now_ms: i64) -> Option<f64> {
        let state = self.shared.state.lock();
        let dirty_ratio = state.due_for_compaction(policy, now_ms).map(|due| due.dirty_ratio);
        dirty_ratio.or(state.is_active_overdue(policy, now_ms).then_some(0.0))
    }
}

impl Log {
    /// For batches that arrive cleaned, by a replica whose records below `offset` may have superseded theirs.
    pub fn inherit_cleaning(&mut self, offset: i64) {
        let state = &mut *self.shared.state.lock();
        state.cleaning_reach = state.cleaning_reach.max(offset);
    }

    /// Compaction has been through everything below this offset. It is durable with the next flush.
    pub fn cleaned_offset(&self) -> i64 {
        self.shared.state.lock().first_dirty_offset()
    }

    /// The next pass, if one is due. Rolls the active segment if it has waited for the maximum lag.
    pub fn plan_compaction(&mut self, policy: &CompactionPolicy, now_ms: i64) -> Result<Option<Compaction>> {
        self.shared.folder.check_writable()?;
        if !self.flushing.swaps.unnamed.is_empty() {
            self.flush()?;
        }
        if self.shared.state.lock().is_active_overdue(policy, now_ms) {
            self.roll_to(self.offsets().end)?;
        }
        let mut state = self.shared.state.lock();
        let Some(due) = state.due_for_compaction(policy, now_ms) else { return Ok(None) };
        let runs = runs(due.segments, self.config.segment_bytes.min(MAX_RELATIVE as u64));
        let dirty = state.first_dirty_offset()..runs.back().map_or(0, |run| run.end_offset);
        state.cleaning_goal = dirty.end;
        self.flushing.swaps.passes += 1;
        Ok(Some(Compaction::new(self, &state, runs, dirty, *policy, now_ms)))
    }
}

//! The handle through which any thread reads a log.

use std::sync::Arc;

use odraz_records::BatchHeader;

use crate::Damage;
use crate::error::Result;
use crate::segment::Segment;
use crate::state::Shared;

/// `start <= last_stable <= high_watermark <= end`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Offsets {
    pub start: i64,
    pub last_stable: i64,
    pub high_watermark: i64,
    pub end: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadLimit {
    End,
    HighWatermark,
    LastStable,
    /// An offset between two batches that the caller vouches for.
    Below(i64),
}

impl Offsets {
    /// The first offset that a reader with this limit may not see.
    pub fn limit(&self, limit: ReadLimit) -> i64 {
        match limit {
            ReadLimit::End => self.end,
            ReadLimit::HighWatermark => self.high_watermark,
            ReadLimit::LastStable => self.last_stable,
            ReadLimit::Below(offset) => offset.min(self.end).max(self.start),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SegmentInfo {
    pub base_offset: i64,
    pub end_offset: i64,
    pub size_bytes: u64,
    pub max_timestamp: i64,
}

/// Only [`read`](Self::read), [`scrub`](Self::scrub), [`recheck`](Self::recheck), [`sync_data`](Self::sync_data) and
/// the two searches by time touch the disk.
#[derive(Clone, Debug)]
pub struct LogReader {
    pub(crate) shared: Arc<Shared>,
}

impl LogReader {
    pub fn offsets(&self) -> Offsets {
        self.shared.state.lock().offsets
    }

    /// Raises the high watermark, at most to the log end, and the last stable offset with it.
    /// Returns whether it moved. Never waits for the writer's I/O.
    pub fn raise_high_watermark(&self, offset: i64) -> bool {
        self.shared.state.lock().raise_high_watermark(offset)
    }

    /// Whether a read from `offset` touches nothing, or only what this process wrote recently.
    pub fn is_hot(&self, offset: i64) -> bool {
        let state = self.shared.state.lock();
        offset < state.offsets.start
            || offset >= state.hot.front().map_or(state.offsets.end, |step| step.first_offset)
    }

    pub fn latest_epoch(&self) -> Option<i32> {
        self.shared.state.lock().epochs.latest()
    }

    pub fn epoch_at(&self, offset: i64) -> Option<i32> {
        self.shared.state.lock().epochs.at(offset)
    }

    /// The greatest known epoch up to `epoch`, and where it ends. `None` for one above the latest.
    pub fn end_offset_for_epoch(&self, epoch: i32) -> Option<(i32, i64)> {
        let state = self.shared.state.lock();
        state.epochs.end_of(epoch, state.offsets.end)
    }

    pub fn last_batch(&self) -> Option<BatchHeader> {
        self.shared.state.lock().last_batch
    }

    pub fn size_bytes(&self) -> u64 {
        self.shared.state.lock().segments().map(Segment::size_bytes).sum()
    }

    pub fn segments(&self) -> Vec<SegmentInfo> {
        let describe = |segment: &Segment| SegmentInfo {
            base_offset: segment.base(),
            end_offset: segment.summary.end.offset,
            size_bytes: segment.size_bytes(),
            max_timestamp: segment.summary.max_timestamp,
        };
        self.shared.state.lock().segments().map(describe).collect()
    }

    /// The first damage found so far that hides offsets of the log.
    pub fn damage(&self) -> Option<Damage> {
        self.all_damage().into_iter().next()
    }

    pub fn all_damage(&self) -> Vec<Damage> {
        let state = self.shared.state.lock();
        let found = state.segments().flat_map(|segment| &segment.damage);
        found.filter(|damage| damage.next_good_offset > state.offsets.start).cloned().collect()
    }

    /// False if its epochs had to be read from damaged segments. A repair then cannot check them.
    pub fn knows_its_epochs(&self) -> bool {
        !self.shared.state.lock().history_has_holes
    }

    /// Repeats `attempt` until no segment was cut, repaired or dropped while it ran.
    pub(crate) fn consistently<T>(&self, attempt: impl Fn() -> Result<T>) -> Result<T> {
        loop {
            let revision = self.shared.state.lock().revision;
            let result = attempt();
            if self.shared.state.lock().revision == revision {
                return result;
            }
        }
    }
}

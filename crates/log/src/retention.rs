//! Deleting the oldest segments by age and by size.

use crate::error::Result;
use crate::segment::Segment;
use crate::{Log, LogReader};

/// A negative value means no limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    /// A segment goes once its largest timestamp is older than this.
    pub max_age_ms: i64,
    /// A segment goes if the log is at least this large without it.
    pub max_bytes: i64,
}

impl LogReader {
    /// Where the log should start, if that is further on. Only whole segments below the high watermark go.
    pub fn retention_start(&self, retention: Retention, now_ms: i64) -> Option<i64> {
        let state = self.shared.state.lock();
        let mut left_bytes: u64 = state.segments().map(Segment::size_bytes).sum();
        let ends = state.segments().skip(1).map(Segment::base).chain([state.offsets.end]);
        let due = state.segments().zip(ends).take_while(|(segment, end)| {
            left_bytes -= segment.size_bytes();
            let is_excess = u64::try_from(retention.max_bytes).is_ok_and(|max_bytes| left_bytes >= max_bytes);
            let is_old = retention.max_age_ms >= 0
                && now_ms.saturating_sub(segment.newest_ms()) > retention.max_age_ms;
            *end <= state.offsets.high_watermark && (is_excess || is_old)
        });
        due.last().map(|(_, end)| end).filter(|start| *start > state.offsets.start)
    }
}

impl Log {
    /// Moves the log start to [`LogReader::retention_start`]. The next flush frees the space.
    pub fn apply_retention(&mut self, retention: Retention, now_ms: i64) -> Result<()> {
        self.reader()
            .retention_start(retention, now_ms)
            .map_or(Ok(()), |start| self.delete_segments_below(start))
    }

    pub fn delete_segments_below(&mut self, start: i64) -> Result<()> {
        // The sealed segments go first: dropping the active one takes a new file, which a full disk may refuse.
        let active_base = self.shared.state.lock().active.base();
        self.advance_start(start.min(active_base))?;
        self.advance_start(start)
    }
}

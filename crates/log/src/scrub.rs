//! Checking stored batches again, though they have been verified before. Damage that has struck since is then
//! known, and no longer served.

use crate::LogReader;
use crate::cursor::Cursor;
use crate::error::Result;
use crate::scan::Step;
use crate::segment::{Mark, Ranges};

/// One step of a walk through the whole log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scrubbed {
    pub next_offset: i64,
    pub bytes: u64,
}

impl LogReader {
    /// Checks the batches from the one at `offset` on, until it has passed `max_bytes` or their segment ends. `None`
    /// if the log has none there.
    pub fn scrub(&self, offset: i64, max_bytes: u64) -> Result<Option<Scrubbed>> {
        self.consistently(|| {
            let Some(mut cursor) = Cursor::from_offset(&self.shared, offset) else { return Ok(None) };
            cursor.scanner.checked = Ranges::default();
            let from = cursor.seek(offset)?;
            let mut at = from;
            while at.position - from.position < max_bytes {
                at = match cursor.scanner.step(at)? {
                    Step::Batch(header) => Mark::after_batch(at.position, &header),
                    Step::Damage(damage) => Mark::after_damage(&damage),
                    Step::End => break,
                };
            }
            let is_at_end = at.position >= cursor.scanner.end.position;
            let next_offset = if is_at_end { cursor.scanner.end.offset } else { at.offset };
            cursor.finish(None);
            Ok(Some(Scrubbed { next_offset, bytes: at.position - from.position }))
        })
    }

    /// Checks the batch at `offset`.
    pub fn recheck(&self, offset: i64) -> Result<()> {
        self.scrub(offset, 1).map(drop)
    }

    /// Has each batch checked once more before it is next served.
    pub fn forget_checks(&self) {
        let mut state = self.shared.state.lock();
        state.checks_forgotten += 1;
        state.segments_mut().for_each(|segment| segment.checked = Ranges::default());
    }
}

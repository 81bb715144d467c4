//! Answering a fetch with ranges of files.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use odraz_disk::File;
use odraz_records::{BatchHeader, HEADER_BYTES};

use crate::cursor::Cursor;
use crate::error::{LogError, Result};
use crate::scan::Step;
use crate::segment::Mark;
use crate::{Damage, LogReader, Offsets, ReadLimit};

/// Bounds the work of one read in a log of many tiny segments.
const MAX_RANGES: usize = 16;

#[derive(Clone, Copy, Debug)]
pub struct ReadRequest {
    pub offset: i64,
    pub max_bytes: usize,
    /// Return the first batch even if it is above `max_bytes`.
    pub at_least_one_batch: bool,
    pub up_to: ReadLimit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AbortedTransaction {
    pub producer_id: i64,
    pub first_offset: i64,
}

#[derive(Clone, Debug)]
pub struct Fetched {
    pub offsets: Offsets,
    pub ranges: Vec<FileRange>,
    /// Only for [`ReadLimit::LastStable`].
    pub aborted: Vec<AbortedTransaction>,
    /// Where the next read should start.
    pub next_offset: i64,
}

impl Fetched {
    pub fn size_bytes(&self) -> usize {
        self.ranges.iter().map(|range| range.len).sum()
    }

    pub fn to_vec(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(self.size_bytes());
        self.ranges.iter().try_for_each(|range| range.read_into(&mut bytes))?;
        Ok(bytes)
    }
}

/// Whole batches in a segment.
#[derive(Clone, Debug)]
pub struct FileRange {
    pub file: Arc<dyn File>,
    pub position: u64,
    pub len: usize,
    truncations: Arc<AtomicU64>,
    truncations_when_read: u64,
}

impl FileRange {
    /// False once the log has been truncated: the file may then hold other batches here.
    pub fn is_current(&self) -> bool {
        self.truncations.load(Ordering::SeqCst) == self.truncations_when_read
    }

    /// Appends the range's bytes to `buffer`, or fails and leaves it as it was.
    pub fn read_into(&self, buffer: &mut Vec<u8>) -> io::Result<()> {
        let start = buffer.len();
        buffer.resize(start + self.len, 0);
        self.read_over(&mut buffer[start..]).inspect_err(|_| buffer.truncate(start))
    }

    /// `buffer` has the range's length.
    pub fn read_over(&self, buffer: &mut [u8]) -> io::Result<()> {
        let result = self.file.read_exact_at(buffer, self.position);
        if self.is_current() {
            result
        } else {
            Err(io::Error::other("the log was truncated during the read"))
        }
    }
}

/// How much more a reply may take.
struct Allowance {
    limit_offset: i64,
    bytes: u64,
    /// The next batch goes in whatever its size. That holds after an empty batch too, because some
    /// clients stall or loop on a reply that ends in one.
    owes_batch: bool,
}

impl Allowance {
    fn is_spent(&self, offset: i64) -> bool {
        offset >= self.limit_offset || (!self.owes_batch && self.bytes < HEADER_BYTES as u64)
    }

    fn spend(&mut self, from: Mark, to: Mark) {
        if to.position > from.position {
            self.bytes = self.bytes.saturating_sub(to.position - from.position);
            self.owes_batch = to.follows_empty_batch;
        }
    }

    /// Takes batches from `start` on. Returns where they end, and the damage if that ended them.
    fn take(&mut self, cursor: &mut Cursor<'_>, start: Mark) -> Result<(Mark, Option<Damage>)> {
        // Only verified bytes may be passed over unread.
        let damaged =
            cursor.scanner.damage.iter().map(|damage| damage.position).filter(|at| *at >= start.position);
        let verified_end = damaged.fold(cursor.scanner.checked.reach(start.position), u64::min);
        let max_position = verified_end.min(start.position.saturating_add(self.bytes));
        let mut at = cursor.skip(start, self.limit_offset, max_position)?;
        self.spend(start, at);
        while !self.is_spent(at.offset) {
            let next = match cursor.scanner.step(at)? {
                Step::Batch(header) => Mark::after_batch(at.position, &header),
                Step::Damage(damage) => return Ok((at, Some(damage))),
                Step::End => break,
            };
            if next.offset > self.limit_offset
                || (!self.owes_batch && next.position - at.position > self.bytes)
            {
                break;
            }
            self.spend(at, next);
            at = next;
        }
        Ok((at, None))
    }
}

impl LogReader {
    /// The batches from the one that holds `offset`, or the next after a gap. Damage ends the
    /// reply, and is an error only when nothing comes before it.
    pub fn read(&self, request: ReadRequest) -> Result<Fetched> {
        self.consistently(|| self.read_once(request))
    }

    fn read_once(&self, request: ReadRequest) -> Result<Fetched> {
        let truncations_when_read = self.shared.truncations.load(Ordering::SeqCst);
        let offsets = self.offsets();
        let Offsets { start, end, .. } = offsets;
        if !(start..=end).contains(&request.offset) {
            return Err(LogError::OffsetOutOfRange { offset: request.offset, start, end });
        }
        let mut allowance = Allowance {
            limit_offset: offsets.limit(request.up_to),
            bytes: request.max_bytes as u64,
            owes_batch: request.at_least_one_batch,
        };
        let mut fetched =
            Fetched { offsets, ranges: Vec::new(), aborted: Vec::new(), next_offset: request.offset };
        while !allowance.is_spent(fetched.next_offset)
            && (allowance.owes_batch || fetched.ranges.len() < MAX_RANGES)
            && let Some(mut cursor) = Cursor::from_offset(&self.shared, fetched.next_offset)
        {
            let from = cursor.seek(fetched.next_offset)?;
            let (to, damage) = allowance.take(&mut cursor, from)?;
            let took_batches = to.position > from.position;
            if took_batches {
                fetched.next_offset = to.offset;
                fetched.ranges.push(FileRange {
                    file: cursor.scanner.file.clone(),
                    position: from.position,
                    len: (to.position - from.position) as usize,
                    truncations: self.shared.truncations.clone(),
                    truncations_when_read,
                });
            }
            let reached_end = to.position == cursor.scanner.end.position;
            cursor.finish(Some(to));
            if let Some(damage) = damage.filter(|_| fetched.ranges.is_empty()) {
                return Err(LogError::Damaged(damage));
            }
            if !(took_batches && reached_end) {
                break;
            }
        }
        if request.up_to == ReadLimit::LastStable && !fetched.ranges.is_empty() {
            fetched.aborted = self.aborted_between(request.offset, fetched.next_offset);
        }
        Ok(fetched)
    }

    /// Whether a marker has aborted the transaction of this batch.
    pub fn is_aborted(&self, batch: &BatchHeader) -> bool {
        let aborted = self.aborted_between(batch.base_offset, batch.next_offset());
        aborted.iter().any(|aborted| aborted.producer_id == batch.producer_id)
    }

    fn aborted_between(&self, start: i64, end: i64) -> Vec<AbortedTransaction> {
        let state = self.shared.state.lock();
        let mut aborted = Vec::new();
        for entry in
            state.aborts.iter().skip(state.aborts.partition_point(|entry| entry.marker_offset < start))
        {
            if entry.first_offset < end {
                aborted.push(AbortedTransaction {
                    producer_id: entry.producer_id,
                    first_offset: entry.first_offset,
                });
            }
            if entry.last_stable >= end {
                break;
            }
        }
        aborted
    }
}

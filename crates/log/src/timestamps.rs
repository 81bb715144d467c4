//! Finding offsets by time, as ListOffsets does.

use odraz_records::{Batch, BatchError, BatchHeader};

use crate::cursor::Cursor;
use crate::error::{LogError, Result};
use crate::index::{Index, IndexKind, TimeEntry, entries};
use crate::scan::{Scanner, Step};
use crate::segment::{Mark, Segment};
use crate::state::State;
use crate::{LogReader, ReadLimit};

const MAX_DECOMPRESSED_BYTES: usize = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimestampedOffset {
    pub offset: i64,
    pub timestamp: i64,
    /// The batch's own, which may be -1.
    pub leader_epoch: i32,
}

impl LogReader {
    /// The first record from the log start on whose time is at least `timestamp`, if it is below
    /// `limit`.
    pub fn offset_for_timestamp(
        &self,
        timestamp: i64,
        limit: ReadLimit,
    ) -> Result<Option<TimestampedOffset>> {
        self.find(limit, |state| Some((timestamp, state.offsets.start)))
    }

    /// The first record with the greatest time, if it is below `limit`. As in Kafka, the search
    /// covers whole segments, so the record can lie below the log start.
    pub fn max_timestamp(&self, limit: ReadLimit) -> Result<Option<TimestampedOffset>> {
        self.find(limit, |state| {
            let newest = state.segments().map(|segment| segment.summary.max_timestamp).max()?;
            (newest >= 0).then_some((newest, 0))
        })
    }

    /// `target` gives the least time and the least offset.
    fn find(
        &self,
        limit: ReadLimit,
        target: impl Fn(&State) -> Option<(i64, i64)>,
    ) -> Result<Option<TimestampedOffset>> {
        self.consistently(|| {
            let state = self.shared.state.lock();
            let limit_offset = state.offsets.limit(limit);
            let Some((timestamp, mut from)) = target(&state) else { return Ok(None) };
            drop(state);
            while let Some((mut cursor, times)) = self.next_candidate(timestamp, from) {
                let found = self.search(&mut cursor, &times, timestamp, from);
                from = cursor.scanner.end.offset;
                cursor.finish(None);
                if let Some(found) = found? {
                    return Ok((found.offset < limit_offset).then_some(found));
                }
            }
            Ok(None)
        })
    }

    fn next_candidate(&self, timestamp: i64, from: i64) -> Option<(Cursor<'_>, Index)> {
        let may_hold = |segment: &&Segment| {
            segment.summary.end.offset > from && segment.summary.max_timestamp >= timestamp
        };
        let state = self.shared.state.lock();
        let segment = state.segments().find(may_hold)?;
        Some((Cursor::new(&self.shared, &state, segment), segment.index(IndexKind::Times).clone()))
    }

    fn search(
        &self,
        cursor: &mut Cursor<'_>,
        times: &Index,
        timestamp: i64,
        from: i64,
    ) -> Result<Option<TimestampedOffset>> {
        // Without its index, the segment is searched from the start.
        let times = times.read(&self.shared.folder, cursor.base, IndexKind::Times)?.unwrap_or_default();
        let too_early = entries::<TimeEntry>(&times).take_while(|entry| entry.timestamp < timestamp).last();
        let skipped = too_early.map_or(0, |entry| i64::from(entry.relative_offset) + 1);
        let mut at = cursor.seek(from.max(cursor.base.saturating_add(skipped)))?;
        loop {
            let header = match cursor.scanner.step(at)? {
                Step::Batch(header) => header,
                Step::Damage(damage) => return Err(LogError::Damaged(damage)),
                Step::End => return Ok(None),
            };
            if header.max_timestamp >= timestamp
                && let Some(found) = search_batch(&mut cursor.scanner, at, header, timestamp, from)?
            {
                return Ok(Some(found));
            }
            at = Mark::after_batch(at.position, &header);
        }
    }
}

fn search_batch(
    scanner: &mut Scanner,
    at: Mark,
    header: BatchHeader,
    timestamp: i64,
    from: i64,
) -> Result<Option<TimestampedOffset>> {
    let bytes = scanner.bytes(at.position, header.size_bytes())?.ok_or(BatchError::Incomplete)?;
    for record in &(Batch { header, bytes }).records(MAX_DECOMPRESSED_BYTES)? {
        let record = record?;
        if record.timestamp >= timestamp && record.offset >= from {
            let leader_epoch = header.partition_leader_epoch;
            return Ok(Some(TimestampedOffset {
                offset: record.offset,
                timestamp: record.timestamp,
                leader_epoch,
            }));
        }
    }
    Ok(None)
}

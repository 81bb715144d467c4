//! What is kept in memory about one segment.

use std::ops::Range;
use std::sync::Arc;

use odraz_disk::File;
use odraz_records::BatchHeader;

use crate::Damage;
use crate::codec::stored_fields;
use crate::index::{AbortEntry, Index, IndexKind, OffsetEntry, TimeEntry};

/// Index entries hold positions and relative offsets as signed 32-bit numbers.
pub(crate) const MAX_RELATIVE: i64 = i32::MAX as i64;
/// Far above any segment, and low enough that sums of sizes cannot overflow.
const MAX_FILE_BYTES: u64 = 1 << 40;

/// A boundary between two batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mark {
    pub position: u64,
    /// Earlier batches end by this offset, and later ones begin at or after it.
    pub offset: i64,
    pub follows_empty_batch: bool,
}
stored_fields!(Mark: position, offset, follows_empty_batch);

impl Mark {
    pub fn at(position: u64, offset: i64) -> Self {
        Self { position, offset, follows_empty_batch: false }
    }

    pub fn after_batch(position: u64, header: &BatchHeader) -> Self {
        let position = position + header.size_bytes() as u64;
        Self { position, offset: header.next_offset(), follows_empty_batch: header.is_empty() }
    }

    pub fn after_damage(damage: &Damage) -> Self {
        Self::at(damage.position + damage.len, damage.next_good_offset)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Summary {
    pub base: i64,
    pub end: Mark,
    pub max_timestamp: i64,
    max_timestamp_offset: i64,
    indexed_position: u64,
    indexed_timestamp: i64,
    pub first_append_ms: i64,
}
stored_fields!(Summary: base, end, max_timestamp, max_timestamp_offset, indexed_position, indexed_timestamp, first_append_ms);

impl Summary {
    /// Whether a segment could have it.
    pub fn is_possible(&self) -> bool {
        (0..=self.end.offset).contains(&self.base)
            && (self.end.position == 0 || self.end.offset > self.base)
            && self.max_timestamp_offset >= 0
            && (self.indexed_position..MAX_FILE_BYTES).contains(&self.end.position)
    }
}

/// Sorted byte ranges that do not touch.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ranges(Vec<Range<u64>>);

impl Ranges {
    pub fn insert(&mut self, mut new: Range<u64>) {
        // Every append comes this way.
        if let Some(last) = self.0.last_mut().filter(|last| last.end == new.start) {
            last.end = new.end.max(last.end);
            return;
        }
        let first = self.0.partition_point(|range| range.end < new.start);
        let end = self.0.partition_point(|range| range.start <= new.end);
        for touching in self.0.drain(first..end) {
            new = new.start.min(touching.start)..new.end.max(touching.end);
        }
        self.0.insert(first, new);
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|range| self.insert(range.clone()));
    }

    /// How far the ranges reach without a break from `position`.
    pub fn reach(&self, position: u64) -> u64 {
        let next = self.0.get(self.0.partition_point(|range| range.end <= position));
        next.filter(|range| range.start <= position).map_or(position, |range| range.end)
    }
}

#[derive(Debug)]
pub(crate) struct Segment {
    pub summary: Summary,
    pub file: Arc<dyn File>,
    /// In the order of [`IndexKind::ALL`].
    pub indexes: [Index; 3],
    /// The bytes that this process has lately written or verified.
    pub checked: Ranges,
    pub damage: Vec<Damage>,
    /// The producer snapshot of a new segment, until a flush writes it.
    pub snapshot: Option<Vec<u8>>,
    /// The log's change count when this segment last changed.
    pub changed_at: u64,
    /// The log's change count when compaction put this segment in the place of others.
    pub swapped_at: u64,
}

impl Segment {
    pub fn new(base: i64, file: Arc<dyn File>) -> Self {
        Self {
            summary: Summary {
                base,
                end: Mark::at(0, base),
                max_timestamp: -1,
                max_timestamp_offset: base,
                indexed_position: 0,
                indexed_timestamp: -1,
                first_append_ms: 0,
            },
            file,
            indexes: Default::default(),
            checked: Ranges::default(),
            damage: Vec::new(),
            snapshot: None,
            changed_at: 0,
            swapped_at: 0,
        }
    }

    pub fn base(&self) -> i64 {
        self.summary.base
    }

    pub fn size_bytes(&self) -> u64 {
        self.summary.end.position
    }

    /// The largest timestamp. Records without one are as old as the segment.
    pub fn newest_ms(&self) -> i64 {
        if self.summary.max_timestamp >= 0 {
            self.summary.max_timestamp
        } else {
            self.summary.first_append_ms
        }
    }

    pub fn index(&self, kind: IndexKind) -> &Index {
        &self.indexes[kind as usize]
    }

    /// Counts a verified batch that lies at the end of the segment.
    pub fn push_batch(&mut self, header: &BatchHeader, index_interval_bytes: u64) {
        let position = self.size_bytes();
        let summary = &mut self.summary;
        summary.end = Mark::after_batch(position, header);
        self.checked.insert(position..summary.end.position);
        if header.max_timestamp > summary.max_timestamp {
            summary.max_timestamp = header.max_timestamp;
            summary.max_timestamp_offset = header.last_offset();
        }
        if position - summary.indexed_position <= index_interval_bytes {
            return;
        }
        let relative_offset = u32::try_from(header.last_offset() - summary.base);
        if let (Ok(relative_offset), Ok(narrow_position)) = (relative_offset, u32::try_from(position)) {
            summary.indexed_position = position;
            self.indexes[IndexKind::Offsets as usize]
                .push(&OffsetEntry { relative_offset, position: narrow_position });
            self.index_max_timestamp();
        }
    }

    pub fn push_damage(&mut self, damage: Damage) {
        self.summary.end = Mark::after_damage(&damage);
        self.damage.push(damage);
    }

    pub fn push_abort(&mut self, entry: &AbortEntry) {
        self.indexes[IndexKind::Aborts as usize].push(entry);
    }

    /// Rewrites the transaction index from the whole log's list.
    pub fn set_aborts(&mut self, all: &[AbortEntry]) {
        self.indexes[IndexKind::Aborts as usize] = Index::default();
        let first = all.partition_point(|entry| entry.marker_offset < self.base());
        let end = self.summary.end.offset;
        all[first..]
            .iter()
            .take_while(|entry| entry.marker_offset < end)
            .for_each(|entry| self.push_abort(entry));
    }

    /// Also due at a roll: Kafka takes a sealed segment's newest time from its last entry.
    pub fn index_max_timestamp(&mut self) {
        let summary = &mut self.summary;
        if summary.max_timestamp > summary.indexed_timestamp
            && let Ok(relative_offset) = u32::try_from(summary.max_timestamp_offset - summary.base)
        {
            summary.indexed_timestamp = summary.max_timestamp;
            let entry = TimeEntry { timestamp: summary.max_timestamp, relative_offset };
            self.indexes[IndexKind::Times as usize].push(&entry);
        }
    }
}

//! What one read of a log gives, whoever holds the log.

use bytes::Bytes;
use odraz_records::{Batch, BatchError, BatchHeader, Records, batches};

/// As for compaction, which leaves a larger batch whole.
const MAX_DECOMPRESSED_BYTES: usize = 64 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    /// The source's log, or the leader's while a follower is compared.
    Original,
    Copy,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Original, Self::Copy];

    pub fn other(self) -> Self {
        if self == Self::Original { Self::Copy } else { Self::Original }
    }
}

/// One value for each side.
#[derive(Debug, Clone, Default)]
pub struct Both<T>(pub [T; 2]);

impl<T> std::ops::Index<Side> for Both<T> {
    type Output = T;

    fn index(&self, side: Side) -> &T {
        &self.0[side as usize]
    }
}

impl<T> std::ops::IndexMut<Side> for Both<T> {
    fn index_mut(&mut self, side: Side) -> &mut T {
        &mut self.0[side as usize]
    }
}

pub struct Stored {
    pub header: BatchHeader,
    pub bytes: Bytes,
    /// It is in no transaction that is aborted or open.
    pub is_committed: bool,
    pub is_aborted: bool,
}

impl Stored {
    pub fn batch(&self) -> Batch<'_> {
        Batch { header: self.header, bytes: &self.bytes }
    }

    /// Whether its records can be the latest of their keys.
    pub fn decides_keys(&self) -> bool {
        self.is_committed && !self.header.is_control()
    }

    /// Its records, all of which are well formed.
    pub fn open(&self) -> Result<Records<'_>, BatchError> {
        let records = self.batch().records(MAX_DECOMPRESSED_BYTES)?;
        records.iter().try_for_each(|record| record.map(drop))?;
        Ok(records)
    }
}

/// Where a log stood when it was read.
#[derive(Debug, Clone, Copy, Default)]
pub struct Bounds {
    pub start: i64,
    pub last_stable: i64,
    pub end: i64,
    /// Compaction has taken nothing from this offset on.
    pub cleaned_below: i64,
}

#[derive(Default)]
pub struct Chunk {
    pub batches: Vec<Stored>,
    /// The log has no other batch between the offset that was asked for and this one. They are equal at its end.
    pub next_offset: i64,
    pub bounds: Bounds,
    /// The offset lies beyond the end, and not merely beyond what is committed.
    pub is_beyond_end: bool,
    /// What lies at the offset cannot be read, for this reason.
    pub damage: Option<String>,
}

impl Chunk {
    pub fn size_bytes(&self) -> i64 {
        self.batches.iter().map(|stored| stored.bytes.len() as i64).sum()
    }

    /// Drops what a `read_committed` consumer does not get yet.
    pub fn keep_stable(&mut self) {
        let last_stable = self.bounds.last_stable;
        self.batches.retain(|stored| stored.header.base_offset < last_stable);
        self.next_offset = self.next_offset.min(last_stable);
    }
}

/// The whole batches at the front of `bytes`, each taken for committed. An error counts only if it comes first.
pub fn split(bytes: &Bytes) -> Result<Vec<Stored>, BatchError> {
    let mut found = Vec::new();
    for batch in batches(bytes) {
        match batch {
            Ok(Batch { header, bytes: own }) => found.push(Stored {
                header,
                bytes: bytes.slice_ref(own),
                is_committed: true,
                is_aborted: false,
            }),
            Err(error) if found.is_empty() => return Err(error),
            Err(_) => break,
        }
    }
    Ok(found)
}

//! The keys whose latest record so far is on one side only, in bounded memory.
//!
//! Compaction may have taken such a record from the other side, but only for a later one of the same key.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use odraz_records::Record;
use ring::digest::{SHA256, digest};

use super::chunk::{Side, Stored};

/// Half of a SHA-256, so that nobody can make one key stand for another.
pub type KeyHash = u128;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Lone {
    pub offset: i64,
    pub holder: Side,
    pub is_tombstone: bool,
    /// The offset of the value that only one side would serve: its own, or that of the one which it should delete.
    pub witness: Option<i64>,
    /// A later record of its key, which only the original is known to have had.
    pub successor: Option<i64>,
}

impl Lone {
    pub fn witness_side(&self) -> Side {
        if self.is_tombstone { self.holder.other() } else { self.holder }
    }
}

pub struct Ledger {
    pub entries: BTreeMap<KeyHash, Lone>,
    /// The keys that this pass answers for. It shrinks when there are too many, and a further pass takes the rest.
    slice: RangeInclusive<KeyHash>,
    capacity: usize,
    /// Why a later record of some key may have gone unseen.
    pub blind_spot: Option<String>,
}

pub fn hash(key: &[u8]) -> KeyHash {
    let digest = digest(&SHA256, key);
    u128::from_le_bytes(std::array::from_fn(|index| digest.as_ref()[index]))
}

impl Ledger {
    pub fn new(capacity: usize) -> Self {
        Self {
            entries: BTreeMap::new(),
            slice: 0..=KeyHash::MAX,
            capacity: capacity.max(1),
            blind_spot: None,
        }
    }

    /// An empty one for the keys that this one had no room for.
    pub fn for_next_pass(&self) -> Option<Self> {
        Some(Self { slice: self.slice.end().checked_add(1)?..=KeyHash::MAX, ..Self::new(self.capacity) })
    }

    /// Takes a committed record that only `holder` has. Compaction drops one without a key.
    pub fn note_lone(&mut self, holder: Side, record: &Record<'_>) {
        let Some(key) = record.key.map(hash).filter(|key| self.slice.contains(key)) else { return };
        let (offset, is_tombstone) = (record.offset, record.value.is_none());
        self.entries.insert(
            key,
            Lone { offset, holder, is_tombstone, witness: record.value.map(|_| offset), successor: None },
        );
        if self.entries.len() > self.capacity
            && let Some((dropped, _)) = self.entries.pop_last()
        {
            // Others are below it, so it is above the slice's start.
            self.slice = *self.slice.start()..=dropped - 1;
        }
    }

    /// Takes a committed record that settles its key.
    pub fn supersede(&mut self, record: &Record<'_>) {
        if let Some(key) = record.key.filter(|_| !self.entries.is_empty()).map(hash)
            && self.entries.get(&key).is_some_and(|lone| lone.offset < record.offset)
        {
            self.entries.remove(&key);
        }
    }

    /// As [`Self::supersede`], for a record of the original that the copy may not have been sent yet. That cannot be
    /// why the copy lacks an earlier one.
    pub fn supersede_in_original(&mut self, record: &Record<'_>) {
        match record.key.and_then(|key| self.entries.get_mut(&hash(key))) {
            Some(lone) if lone.holder == Side::Original => {
                lone.successor = lone.successor.or(Some(record.offset).filter(|offset| *offset > lone.offset))
            }
            Some(_) => self.supersede(record),
            None => {}
        }
    }

    /// Decompresses only while there is something to settle.
    pub fn for_each_record(&mut self, stored: &Stored, take: fn(&mut Self, &Record<'_>)) {
        if self.entries.is_empty() {
            return;
        }
        match stored.open() {
            Ok(records) => records.iter().flatten().for_each(|record| take(self, &record)),
            Err(error) => {
                let offset = stored.header.base_offset;
                self.blind_spot = Some(format!("the batch at offset {offset} cannot be opened: {error}"));
            }
        }
    }
}

//! The three indexes of a segment, in Kafka's layouts.

use crate::codec::{Stored, stored_fields};
use crate::error::{IoContext, Result, if_found};
use crate::folder::Folder;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum IndexKind {
    Offsets,
    Times,
    Aborts,
}

impl IndexKind {
    pub const ALL: [Self; 3] = [Self::Offsets, Self::Times, Self::Aborts];

    pub fn extension(self) -> &'static str {
        match self {
            Self::Offsets => "index",
            Self::Times => "timeindex",
            Self::Aborts => "txnindex",
        }
    }
}

/// A batch's position, under its last offset less the segment's base.
pub(crate) struct OffsetEntry {
    pub relative_offset: u32,
    pub position: u32,
}
stored_fields!(OffsetEntry: relative_offset, position);
pub(crate) const OFFSET_ENTRY_BYTES: u64 = 8;

/// No record up to this offset is later than this time.
pub(crate) struct TimeEntry {
    pub timestamp: i64,
    pub relative_offset: u32,
}
stored_fields!(TimeEntry: timestamp, relative_offset);

#[derive(Clone, Copy, Debug)]
pub(crate) struct AbortEntry {
    pub version: i16,
    pub producer_id: i64,
    pub first_offset: i64,
    pub marker_offset: i64,
    /// Every transaction that began below this had ended by the marker.
    pub last_stable: i64,
}
stored_fields!(AbortEntry: version, producer_id, first_offset, marker_offset, last_stable);

pub(crate) fn entries<T: Stored>(mut bytes: &[u8]) -> impl Iterator<Item = T> {
    std::iter::from_fn(move || T::take(&mut bytes))
}

/// What an index must contain. With it in the checkpoint, index files need not be trusted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Digest {
    pub len: u64,
    crc: u32,
}
stored_fields!(Digest: len, crc);

/// An index whose front is in its file, and whose newest entries wait here for a flush.
#[derive(Clone, Debug)]
pub(crate) struct Index {
    pub digest: Digest,
    pub pending: Vec<u8>,
    /// Also true for a new index without entries, whose file may be absent or hold old ones.
    pub needs_write: bool,
}

impl Default for Index {
    fn default() -> Self {
        Self { digest: Digest::default(), pending: Vec::new(), needs_write: true }
    }
}

impl Index {
    pub fn push(&mut self, entry: &impl Stored) {
        self.needs_write = true;
        let start = self.pending.len();
        entry.put(&mut self.pending);
        let added = &self.pending[start..];
        self.digest.len += added.len() as u64;
        self.digest.crc = crc32c::crc32c_append(self.digest.crc, added);
    }

    pub fn stored_bytes(&self) -> u64 {
        self.digest.len - self.pending.len() as u64
    }

    /// Frees the entries that a flush has written.
    pub fn mark_stored(&mut self, len: u64) {
        let written = len.min(self.digest.len).saturating_sub(self.stored_bytes());
        self.pending = self.pending.split_off(written as usize);
        self.needs_write = !self.pending.is_empty();
    }

    /// All entries, or `None` if the file is missing or damaged.
    pub fn read(&self, folder: &Folder, base: i64, kind: IndexKind) -> Result<Option<Vec<u8>>> {
        let mut bytes = Vec::new();
        if self.stored_bytes() > 0 {
            bytes = folder.read(&folder.path(base, kind.extension()))?.unwrap_or_default();
            bytes.truncate(self.stored_bytes() as usize);
        }
        bytes.extend_from_slice(&self.pending);
        let found = Digest { len: bytes.len() as u64, crc: crc32c::crc32c(&bytes) };
        Ok((found == self.digest).then_some(bytes))
    }

    pub fn write(&self, folder: &Folder, base: i64, kind: IndexKind, sync: bool) -> Result<()> {
        let path = folder.path(base, kind.extension());
        let existing = if_found(folder.open(&path))?;
        if existing.is_none() && kind == IndexKind::Aborts && self.digest.len == 0 {
            return Ok(());
        }
        let file = existing.map_or_else(|| folder.create(&path), Ok)?;
        file.write_all_at(&self.pending, self.stored_bytes()).during("write", &path)?;
        if file.len().during("read", &path)? > self.digest.len {
            file.set_len(self.digest.len).during("shorten", &path)?;
        }
        if sync && self.digest.len > 0 { folder.sync(&*file, &path) } else { Ok(()) }
    }
}

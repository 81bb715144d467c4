//! The recovery point, and all that the log knew there.
//!
//! Two files take turns and are overwritten in place. That costs one sync and no rename, leaves a
//! whole copy if a write is torn, and needs no new space on a full disk.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use odraz_disk::Disk;
use odraz_records::BatchHeader;

use crate::codec::{Stored, Trailing, stored_fields};
use crate::compaction::Swaps;
use crate::epochs::Epochs;
use crate::error::{IoContext, LogError, Result, if_found};
use crate::folder::{Folder, read_side_file};
use crate::index::Digest;
use crate::producers::Producers;
use crate::segment::Summary;

const VERSION: i32 = 1;
const PADDING_BYTES: usize = 1024;
/// No counter that began at zero gets this far.
const MAX_COUNT: u64 = 1 << 62;

pub(crate) struct SavedSegment {
    pub summary: Summary,
    pub indexes: Vec<Digest>,
}
stored_fields!(SavedSegment: summary, indexes);

pub(crate) struct Checkpoint {
    pub topic_id: u128,
    pub start: i64,
    pub high_watermark: i64,
    pub end: i64,
    pub segments: Vec<SavedSegment>,
    pub last_batch: Option<BatchHeader>,
    pub epochs: Epochs,
    pub stamps: Epochs,
    pub producers: Producers,
    pub unreplicated: BTreeMap<i64, i64>,
    pub history_has_holes: bool,
    pub cleaned_offset: i64,
    pub swaps: Swaps,
    pub cleaning_reach: Trailing<i64>,
}
stored_fields!(Checkpoint: topic_id, start, high_watermark, end, segments, last_batch, epochs, stamps, producers, unreplicated, history_has_holes, cleaned_offset, swaps, cleaning_reach);

impl Checkpoint {
    /// Whether a log could have written it. A CRC does not say that, and the log's arithmetic relies on it.
    pub fn is_possible(&self) -> bool {
        let summaries = || self.segments.iter().map(|segment| &segment.summary);
        (0..=self.end).contains(&self.start)
            && summaries().all(Summary::is_possible)
            && summaries().is_sorted_by(|one, next| one.base < next.base && one.end.offset <= next.base)
            && summaries().next_back().is_some_and(|last| last.end.offset <= self.end)
            && self.swaps.passes < MAX_COUNT
    }
}

pub(crate) struct Loaded {
    pub checkpoint: Checkpoint,
    pub sequence: u64,
    pub has_both_copies: bool,
}

fn copy_path(dir: &Path, sequence: u64) -> PathBuf {
    dir.join(format!("recovery-point.{}", sequence % 2))
}

/// Durably writes the copy whose turn it is.
pub(crate) fn save(folder: &Folder, sequence: u64, encoded: &[u8]) -> Result<()> {
    let body = [&VERSION.encode(), &sequence.encode(), encoded].concat();
    let mut bytes = [crc32c::crc32c(&body).encode(), (body.len() as u32).encode(), body].concat();
    bytes.resize(bytes.len().next_multiple_of(PADDING_BYTES), 0);

    let path = copy_path(&folder.dir, sequence);
    let existing = if_found(folder.open(&path))?;
    let file = existing.clone().map_or_else(|| folder.create(&path), Ok)?;
    if existing.is_none() {
        folder.sync_dir(&folder.dir)?;
    }
    file.write_all_at(&bytes, 0).during("write", &path)?;
    folder.sync(&*file, &path)
}

/// Makes sure of a copy that a killed process may have written and not synced.
pub(crate) fn sync(folder: &Folder, sequence: u64) -> Result<()> {
    let path = copy_path(&folder.dir, sequence);
    folder.sync(&*folder.open(&path)?, &path)
}

/// The newest whole copy.
pub(crate) fn load(disk: &dyn Disk, dir: &Path) -> Result<Option<Loaded>> {
    let copies = [load_copy(disk, &copy_path(dir, 0))?, load_copy(disk, &copy_path(dir, 1))?];
    let has_both_copies = copies.iter().all(Option::is_some);
    let newest = copies.into_iter().flatten().max_by_key(|(sequence, _)| *sequence);
    Ok(newest.map(|(sequence, checkpoint)| Loaded { checkpoint, sequence, has_both_copies }))
}

fn load_copy(disk: &dyn Disk, path: &Path) -> Result<Option<(u64, Checkpoint)>> {
    let bytes = read_side_file(disk, path)?.unwrap_or_default();
    let Some(mut body) = intact_body(&bytes) else { return Ok(None) };
    match i32::take(&mut body) {
        Some(VERSION) => {
            let copy = u64::take(&mut body).zip(Checkpoint::take(&mut body));
            Ok(copy.filter(|(sequence, checkpoint)| *sequence < MAX_COUNT && checkpoint.is_possible()))
        }
        Some(version) if version > VERSION => Err(LogError::NewerFormat { path: path.to_owned(), version }),
        _ => Ok(None),
    }
}

fn intact_body(mut bytes: &[u8]) -> Option<&[u8]> {
    let (crc, len) = (u32::take(&mut bytes)?, u32::take(&mut bytes)?);
    bytes.get(..len as usize).filter(|body| crc32c::crc32c(body) == crc)
}

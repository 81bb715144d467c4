//! Making a log durable while it goes on growing.

use std::path::PathBuf;
use std::sync::Arc;

use odraz_disk::{Disk, File, parent_dir};
use parking_lot::Mutex;

use crate::Log;
use crate::checkpoint::{self, Checkpoint, SavedSegment};
use crate::codec::Stored;
use crate::compaction::{self, Swap, Swaps};
use crate::error::{IoContext, Result, if_found};
use crate::folder::{DELETED, EPOCH_FILE, LOG, SEGMENT_EXTENSIONS, SNAPSHOT};
use crate::identity::{IDENTITY_FILE, identity_text};
use crate::index::{Index, IndexKind};
use crate::segment::Segment;
use crate::state::{Shared, State};

/// Held for the whole of a flush, so that flushes reach the disk one at a time and in order.
#[derive(Debug, Default)]
pub(crate) struct Turn {
    last_ticket: u64,
    pub checkpoint_sequence: u64,
}

/// The writer's side of flushing. Each flush carries all that no finished flush has saved, so a
/// later one can stand in for any that began before it.
#[derive(Debug, Default)]
pub(crate) struct Flushing {
    pub turn: Arc<Mutex<Turn>>,
    begun_ticket: u64,
    finished_ticket: u64,
    saved_changes: u64,
    pub synced_offset: i64,
    /// Since the last flush began.
    pub appended_bytes: u64,
    pub has_checkpoint: bool,
    pub needs_both_copies: bool,
    pub needs_identity: bool,
    /// A CRC of what `leader-epoch-checkpoint` holds.
    pub epoch_file_crc: Option<u32>,
    /// The bases of the segments that have left the log but still have their names.
    pub dropped: Vec<i64>,
    pub garbage: Vec<PathBuf>,
    pub swaps: Swaps,
}

impl Flushing {
    /// Waits for a running flush, and makes every flush begun so far count for nothing.
    pub fn void_begun_flushes(&mut self) {
        self.turn.lock().last_ticket = self.begun_ticket;
        self.finished_ticket = self.begun_ticket;
    }
}

#[derive(Debug)]
struct SegmentFlush {
    base: i64,
    file: Arc<dyn File>,
    is_sealed: bool,
    indexes: [Index; 3],
    snapshot: Option<Vec<u8>>,
}

/// The I/O of one flush, to be run on any thread.
#[derive(Debug)]
#[must_use]
pub struct Flush {
    shared: Arc<Shared>,
    turn: Arc<Mutex<Turn>>,
    segments: Vec<SegmentFlush>,
    checkpoint: Vec<u8>,
    is_first: bool,
    copies: u8,
    identity: Option<String>,
    epochs: Option<String>,
    receipt: Flushed,
}

/// What a flush has saved, for [`Log::finish_flush`].
#[derive(Debug, Default)]
#[must_use]
pub struct Flushed {
    /// 0 if a later flush came first.
    ticket: u64,
    changes: u64,
    end: i64,
    epoch_file_crc: u32,
    index_lens: Vec<(i64, [u64; 3])>,
    /// False if the disk had no room for a file that can be rebuilt.
    wrote_side_files: bool,
    dropped: Vec<i64>,
    swaps: Vec<Swap>,
    garbage: Vec<PathBuf>,
}

/// Files that the log no longer needs. If they are not removed, the next open lists them again.
#[derive(Debug)]
#[must_use]
pub struct Garbage {
    disk: Arc<dyn Disk>,
    paths: Vec<PathBuf>,
}

impl Garbage {
    pub fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }

    pub fn remove(self) -> Result<()> {
        let remove = |path: &PathBuf| if_found(self.disk.remove_file(path).during("remove", path)).map(drop);
        self.paths.iter().try_for_each(remove)
    }
}

/// Whether the files were written. A full disk must not stop the checkpoint, which frees space.
fn unless_full(result: Result<()>) -> Result<bool> {
    match result {
        Err(error) if error.is_disk_full() => Ok(false),
        other => other.map(|()| true),
    }
}

impl Flush {
    pub fn run(mut self) -> Result<Flushed> {
        let (shared, turn) = (self.shared.clone(), self.turn.clone());
        let folder = &shared.folder;
        let mut turn = turn.lock();
        folder.check_writable()?;
        if turn.last_ticket >= self.receipt.ticket {
            return Ok(Flushed::default());
        }
        turn.last_ticket = self.receipt.ticket;

        for segment in &self.segments {
            folder.sync(&*segment.file, &folder.path(segment.base, LOG))?;
        }
        let wrote_indexes = unless_full(self.write_side_files())?;
        let has_new_segment = self.segments.iter().any(|segment| segment.snapshot.is_some());
        if self.is_first || has_new_segment || !self.receipt.swaps.is_empty() {
            folder.sync_dir(&folder.dir)?;
        }
        if self.is_first {
            folder.sync_dir(parent_dir(&folder.dir))?;
        }
        for _ in 0..self.copies {
            checkpoint::save(folder, turn.checkpoint_sequence + 1, &self.checkpoint)?;
            turn.checkpoint_sequence += 1;
        }
        compaction::name_files(folder, &self.receipt.swaps)?;
        // Written last, as recovery takes this file for a sign that there has been a checkpoint.
        let write_epochs =
            |text: &String| folder.write(&folder.dir.join(EPOCH_FILE), text.as_bytes()).map(drop);
        let wrote_epochs = unless_full(self.epochs.iter().try_for_each(write_epochs))?;
        self.receipt.wrote_side_files = wrote_indexes && wrote_epochs;
        self.retire_dropped()?;
        Ok(self.receipt)
    }

    fn write_side_files(&self) -> Result<()> {
        let folder = &self.shared.folder;
        let write_durably = |path: PathBuf, bytes: &[u8]| folder.sync(&*folder.write(&path, bytes)?, &path);
        if let Some(text) = &self.identity {
            write_durably(folder.dir.join(IDENTITY_FILE), text.as_bytes())?;
        }
        for segment in &self.segments {
            if let Some(snapshot) = &segment.snapshot {
                write_durably(folder.path(segment.base, SNAPSHOT), snapshot)?;
            }
            for (kind, index) in IndexKind::ALL.into_iter().zip(&segment.indexes) {
                // A power cut then costs at most a scan of the active segment.
                let sync = segment.is_sealed || kind == IndexKind::Aborts;
                if segment.is_sealed || index.needs_write {
                    index.write(folder, segment.base, kind, sync)?;
                }
            }
        }
        Ok(())
    }

    /// Renames the files of dropped segments, so that their slow removal cannot hit a new segment.
    fn retire_dropped(&mut self) -> Result<()> {
        let folder = &self.shared.folder;
        for base in &self.receipt.dropped {
            for path in SEGMENT_EXTENSIONS.map(|extension| folder.path(*base, extension)) {
                let retired = path.with_added_extension(DELETED);
                if folder.disk.rename(&path, &retired).is_ok() {
                    self.receipt.garbage.push(retired);
                } else {
                    // On a full disk even a new name can be too much.
                    if_found(folder.disk.remove_file(&path).during("remove", &path))?;
                }
            }
        }
        Ok(())
    }
}

impl Log {
    /// Collects what is not yet durable. `None` if there is nothing.
    pub fn begin_flush(&mut self) -> Option<Flush> {
        let shared = self.shared.clone();
        let state = shared.state.lock();
        if state.changes == self.flushing.saved_changes {
            return None;
        }
        let changed = state.segments().filter(|segment| segment.changed_at > self.flushing.saved_changes);
        let describe = |segment: &Segment| SegmentFlush {
            base: segment.base(),
            file: segment.file.clone(),
            is_sealed: segment.base() != state.active.base(),
            indexes: segment.indexes.clone(),
            snapshot: segment.snapshot.clone(),
        };
        let segments: Vec<_> = changed.map(describe).collect();
        let (checkpoint, changes) = (self.checkpoint(&state), state.changes);
        drop(state);

        debug_assert!(checkpoint.is_possible(), "recovery would take this checkpoint for damaged");
        let epochs = checkpoint.epochs.to_text();
        let epoch_file_crc = crc32c::crc32c(epochs.as_bytes());
        let flushing = &mut self.flushing;
        (flushing.begun_ticket, flushing.appended_bytes) = (flushing.begun_ticket + 1, 0);
        flushing.dropped.sort_unstable();
        let frees_files = !flushing.dropped.is_empty() || !flushing.swaps.unnamed.is_empty();
        let index_lens =
            |segment: &SegmentFlush| (segment.base, segment.indexes.each_ref().map(|index| index.digest.len));
        let receipt = Flushed {
            ticket: flushing.begun_ticket,
            changes,
            end: checkpoint.end,
            epoch_file_crc,
            index_lens: segments.iter().map(index_lens).collect(),
            dropped: flushing.dropped.clone(),
            swaps: flushing.swaps.unnamed.clone(),
            ..Flushed::default()
        };
        Some(Flush {
            shared: self.shared.clone(),
            turn: flushing.turn.clone(),
            segments,
            checkpoint: checkpoint.encode(),
            is_first: !flushing.has_checkpoint,
            copies: if flushing.needs_both_copies || frees_files { 2 } else { 1 },
            identity: flushing.needs_identity.then(|| identity_text(&self.topic_id)),
            epochs: (flushing.epoch_file_crc != Some(epoch_file_crc)).then(|| {
                // Unknown until this flush has finished.
                flushing.epoch_file_crc = None;
                epochs
            }),
            receipt,
        })
    }

    fn checkpoint(&self, state: &State) -> Checkpoint {
        let save = |segment: &Segment| SavedSegment {
            summary: segment.summary,
            indexes: segment.indexes.iter().map(|index| index.digest).collect(),
        };
        Checkpoint {
            topic_id: u128::from_be_bytes(self.topic_id),
            start: state.offsets.start,
            high_watermark: state.offsets.high_watermark,
            end: state.offsets.end,
            segments: state.segments().map(save).collect(),
            last_batch: state.last_batch,
            epochs: state.epochs.clone(),
            stamps: (*state.stamps).clone(),
            producers: self.producers.clone(),
            unreplicated: state.unreplicated.clone(),
            history_has_holes: state.history_has_holes,
            cleaned_offset: state.cleaned_offset,
            swaps: self.flushing.swaps.clone(),
            cleaning_reach: crate::codec::Trailing(Some(state.cleaning_reach)),
        }
    }

    pub fn finish_flush(&mut self, flushed: Flushed) {
        let flushing = &mut self.flushing;
        flushing.garbage.extend(flushed.garbage);
        if flushed.ticket <= flushing.finished_ticket {
            return;
        }
        flushing.finished_ticket = flushed.ticket;
        flushing.synced_offset = flushed.end;
        self.shared.state.lock().durability.checkpointed(flushed.changes, flushed.end);
        (flushing.has_checkpoint, flushing.needs_both_copies) = (true, false);
        flushing.dropped.retain(|base| flushed.dropped.binary_search(base).is_err());
        flushing.swaps.unnamed.retain(|swap| !flushed.swaps.contains(swap));
        if !flushed.wrote_side_files {
            return;
        }
        flushing.saved_changes = flushed.changes;
        flushing.needs_identity = false;
        if flushed.ticket == flushing.begun_ticket {
            flushing.epoch_file_crc = Some(flushed.epoch_file_crc);
        }
        let mut state = self.shared.state.lock();
        for (base, lens) in flushed.index_lens {
            let Some(segment) =
                state.segment_mut(base).filter(|segment| segment.swapped_at <= flushed.changes)
            else {
                continue;
            };
            segment.snapshot = None;
            segment.indexes.iter_mut().zip(lens).for_each(|(index, len)| index.mark_stored(len));
        }
    }

    /// Makes everything durable before it returns.
    pub fn flush(&mut self) -> Result<()> {
        self.shared.folder.check_writable()?;
        if let Some(flush) = self.begin_flush() {
            let flushed = flush.run()?;
            self.finish_flush(flushed);
        }
        Ok(())
    }

    /// Recovery can tell a lost write from a gap between segments only with a checkpoint.
    pub(crate) fn ensure_checkpoint(&mut self) -> Result<()> {
        if self.flushing.has_checkpoint {
            return Ok(());
        }
        self.shared.state.lock().changes += 1;
        self.flush()
    }

    /// The recovery point: the log end at the last finished flush.
    pub fn synced_offset(&self) -> i64 {
        self.flushing.synced_offset
    }

    /// About how much a recovery would have to scan.
    pub fn unflushed_bytes(&self) -> u64 {
        self.flushing.appended_bytes
    }

    /// The files that finished flushes have let go of.
    pub fn take_garbage(&mut self) -> Garbage {
        Garbage { disk: self.shared.folder.disk.clone(), paths: std::mem::take(&mut self.flushing.garbage) }
    }
}

//! Opening a folder: creating a log there, or recovering the one it holds.

use std::path::Path;
use std::sync::Arc;

use odraz_disk::Disk;
use parking_lot::Mutex;

use crate::checkpoint::{self, Checkpoint, Loaded, SavedSegment};
use crate::compaction;
use crate::cursor::Cursor;
use crate::error::{IoContext, LogError, Result, if_found};
use crate::flush::Flushing;
use crate::folder::{CLEANED, DELETED, EPOCH_FILE, Folder, LOG, SEGMENT_EXTENSIONS, parse_name};
use crate::identity::{IDENTITY_FILE, identity_text, read_identity};
use crate::index::{AbortEntry, IndexKind, entries};
use crate::producers::Producers;
use crate::scan::{Scanner, Step};
use crate::segment::{Mark, Segment};
use crate::state::{Shared, State};
use crate::{Log, LogConfig, snapshot};

/// What opening a log had to do. All zero after a flush and a clean stop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Recovery {
    /// Good bytes found after the recovery point.
    pub scanned_bytes: u64,
    /// Bytes cut after the recovery point, from the first torn write on.
    pub truncated_bytes: u64,
    /// Synced bytes that the last segment had lost. The log now ends before them.
    pub lost_bytes: u64,
    /// Segments with an index that was missing or damaged.
    pub rebuilt_indexes: usize,
    /// Both copies of the recovery point were unusable, so every segment was scanned, and the log
    /// starts with its first segment.
    pub rebuilt_checkpoint: bool,
}

impl Log {
    /// Opens the log in `dir`, creating it if there is none. A new log syncs nothing.
    pub fn open(
        disk: Arc<dyn Disk>,
        dir: &Path,
        topic_id: [u8; 16],
        config: LogConfig,
        now_ms: i64,
    ) -> Result<Log> {
        let loaded = checkpoint::load(&*disk, dir)?;
        let identity = read_identity(&*disk, dir)?;
        let stored = loaded.as_ref().map(|loaded| loaded.checkpoint.topic_id.to_be_bytes()).or(identity);
        if let Some(stored) = stored.filter(|stored| *stored != topic_id) {
            return Err(LogError::TopicIdMismatch { dir: dir.to_owned(), stored, expected: topic_id });
        }
        disk.create_dir_all(dir).during("create", dir)?;
        let names = disk.list(dir).during("list", dir)?;
        let folder = Folder::new(disk, dir);
        if stored.is_none() {
            // The first flush writes it again, so a full disk need not stop the log from opening.
            let _ = folder.write(&dir.join(IDENTITY_FILE), identity_text(&topic_id).as_bytes());
        }

        let mut flushing = Flushing::default();
        flushing.has_checkpoint = loaded.is_some();
        flushing.needs_both_copies = !loaded.as_ref().is_some_and(|loaded| loaded.has_both_copies);
        flushing.needs_identity = loaded.is_none() || identity != Some(topic_id);
        flushing.epoch_file_crc = folder.read(&dir.join(EPOCH_FILE))?.map(|bytes| crc32c::crc32c(&bytes));
        flushing.turn.lock().checkpoint_sequence = loaded.as_ref().map_or(0, |loaded| loaded.sequence);

        if let Some(loaded) = &loaded {
            flushing.swaps.passes = loaded.checkpoint.swaps.passes;
            flushing.needs_both_copies |= finish_swaps(&folder, loaded, &names)?;
        }

        let mut bases: Vec<_> = names
            .iter()
            .filter_map(|name| parse_name(name))
            .filter(|(_, kind)| *kind == LOG)
            .map(|(base, _)| base)
            .collect();
        let (mut state, producers) = match loaded {
            Some(loaded) => restore(&folder, loaded.checkpoint)?,
            None => begin(&folder, &bases)?,
        };
        bases.retain(|base| *base > state.active.base());
        flushing.synced_offset = state.offsets.end;
        (state.durability.offset, state.durability.has_folder) = (state.offsets.end, flushing.has_checkpoint);
        let shared = Arc::new(Shared { folder, state: Mutex::new(state), truncations: Arc::default() });
        let mut log = Log { shared, topic_id, config, producers, flushing, recovery: Recovery::default() };
        log.recover(&names, &bases, now_ms)?;
        Ok(log)
    }

    fn recover(&mut self, names: &[String], later_bases: &[i64], now_ms: i64) -> Result<()> {
        if self.flushing.has_checkpoint {
            self.check_indexes()?;
        } else {
            self.recovery.rebuilt_checkpoint =
                !later_bases.is_empty() || self.flushing.epoch_file_crc.is_some();
        }
        let shortened_at = self.find_short_segments()?;
        self.scan_tail(later_bases, now_ms)?;
        self.remove_strays(names)?;

        let mut state = self.shared.state.lock();
        state.settle(&self.producers);
        let flushing = &self.flushing;
        let has_epoch_file =
            flushing.epoch_file_crc == Some(crc32c::crc32c(state.epochs.to_text().as_bytes()));
        if flushing.has_checkpoint
            && (flushing.needs_both_copies || flushing.needs_identity || !has_epoch_file)
        {
            state.changes += 1;
        }
        let lost = shortened_at.filter(|_| state.data_end() == shortened_at.map(|(_, end)| end.offset));
        let start = state.offsets.start;
        drop(state);
        if let Some((good, end)) = lost {
            self.recovery.lost_bytes = end.position - good.position;
            self.truncate_to(good.offset.max(start))?;
        }
        Ok(())
    }

    /// Loads the aborted transactions, and rebuilds each index that does not match its digest.
    fn check_indexes(&mut self) -> Result<()> {
        let folder = &self.shared.folder;
        let (mut stale, mut aborts, mut has_all_aborts) = (Vec::new(), Vec::new(), true);
        // No reader exists yet, so holding the lock during I/O delays nobody.
        for segment in self.shared.state.lock().segments() {
            let read = |kind| segment.index(kind).read(folder, segment.base(), kind);
            let abort_bytes = read(IndexKind::Aborts)?;
            has_all_aborts &= abort_bytes.is_some();
            if abort_bytes.is_none()
                || read(IndexKind::Offsets)?.is_none()
                || read(IndexKind::Times)?.is_none()
            {
                stale.push(segment.base());
            }
            aborts.extend(entries::<AbortEntry>(&abort_bytes.unwrap_or_default()));
        }
        if has_all_aborts {
            self.shared.state.lock().aborts = aborts;
        } else {
            let replayed = self.replay(0, i64::MAX)?;
            let mut state = self.shared.state.lock();
            state.history_has_holes |= replayed.met_damage;
            state.set_aborts(replayed.aborts);
        }
        self.recovery.rebuilt_indexes = stale.len();
        stale.into_iter().try_for_each(|base| self.rebuild_indexes(base))
    }

    /// Notes as damage what is missing from the end of any file. For the active segment, returns
    /// where its good batches end and where it should end.
    fn find_short_segments(&self) -> Result<Option<(Mark, Mark)>> {
        let state = self.shared.state.lock();
        let active_base = state.active.base();
        let cursors: Vec<_> =
            state.segments().map(|segment| Cursor::new(&self.shared, &state, segment)).collect();
        drop(state);
        let mut shortened_at = None;
        for mut cursor in cursors {
            let end = cursor.scanner.end;
            if cursor.scanner.file.len().during("read", &cursor.scanner.path)? < end.position {
                let good = cursor.seek(end.offset - 1)?;
                cursor.scanner.step(good)?;
                shortened_at = (cursor.base == active_base).then_some((good, end));
                cursor.finish(None);
            }
        }
        Ok(shortened_at)
    }

    /// Takes in what follows the recovery point, up to the first torn or lost write.
    fn scan_tail(&mut self, later_bases: &[i64], now_ms: i64) -> Result<()> {
        let shared = self.shared.clone();
        let (folder, state) = (&shared.folder, &mut *shared.state.lock());
        let mut is_whole = self.scan_active(state, later_bases.first().copied(), now_ms)?;
        for (number, &base) in later_bases.iter().enumerate() {
            let path = folder.path(base, LOG);
            let file = folder.open(&path)?;
            let follows = (state.active.summary.end.offset..=state.offsets.end).contains(&base);
            is_whole &= follows || self.recovery.rebuilt_checkpoint;
            if is_whole {
                state.roll(Segment::new(base, file), &self.producers);
                is_whole = self.scan_active(state, later_bases.get(number + 1).copied(), now_ms)?;
            } else {
                self.recovery.truncated_bytes += file.len().during("read", &path)?;
            }
        }
        Ok(())
    }

    /// Returns false if a torn write had to be cut.
    fn scan_active(&mut self, state: &mut State, next_base: Option<i64>, now_ms: i64) -> Result<bool> {
        let folder = &self.shared.folder;
        let (file, base) = (state.active.file.clone(), state.active.base());
        let path = folder.path(base, LOG);
        let len = file.len().during("read", &path)?;
        // With the checkpoint lost, any byte may have been synced: only a bad end of the log is cut.
        let keeps_damage = self.recovery.rebuilt_checkpoint;
        let end_offset = next_base.filter(|_| keeps_damage).unwrap_or(i64::MAX);
        let mut scanner = Scanner::new(file.clone(), path, Mark::at(len, end_offset));
        while let at = state.active.summary.end
            && at.position < len
        {
            let step = if keeps_damage {
                scanner.step(at)?
            } else {
                scanner.good_batch(at)?.map_or(Step::End, Step::Batch)
            };
            match step {
                Step::Batch(header) if header.next_offset() > state.offsets.end => {
                    let control = scanner.control(at.position, &header)?;
                    state.push_batch(
                        &header,
                        control,
                        &mut self.producers,
                        self.config.index_interval_bytes,
                        now_ms,
                    );
                    self.recovery.scanned_bytes += header.size_bytes() as u64;
                }
                Step::Damage(damage) if damage.next_good_offset < i64::MAX => {
                    state.history_has_holes = true;
                    state.active.push_damage(damage);
                }
                _ => {
                    self.recovery.truncated_bytes += len - at.position;
                    folder.shorten(&*file, base, at.position)?;
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// Removes the files of segments that are not in the log, before their names can be reused.
    fn remove_strays(&mut self, names: &[String]) -> Result<()> {
        let folder = &self.shared.folder;
        let bases = self.shared.state.lock().bases();
        let mut removed_any = false;
        for name in names {
            let Some((base, extension)) = parse_name(name) else { continue };
            let path = folder.dir.join(name);
            if extension.ends_with(DELETED) {
                self.flushing.garbage.push(path);
            } else if extension.ends_with(CLEANED)
                || (SEGMENT_EXTENSIONS.contains(&extension) && bases.binary_search(&base).is_err())
            {
                if_found(folder.disk.remove_file(&path).during("remove", &path))?;
                removed_any = true;
            }
        }
        if removed_any { folder.sync_dir(&folder.dir) } else { Ok(()) }
    }
}

/// Completes the swaps that the checkpoint has decided, and returns whether a crash had cut one short.
fn finish_swaps(folder: &Folder, loaded: &Loaded, names: &[String]) -> Result<bool> {
    let swaps = &loaded.checkpoint.swaps.unnamed;
    let was_cut_short = swaps.iter().any(|swap| names.iter().any(|name| swap.path(folder).ends_with(name)));
    if was_cut_short {
        checkpoint::sync(folder, loaded.sequence)?;
        compaction::name_files(folder, swaps)?;
    }
    Ok(was_cut_short)
}

/// A missing file is created empty, which makes it one more file that is too short.
fn open_segment(folder: &Folder, base: i64) -> Result<Segment> {
    let path = folder.path(base, LOG);
    Ok(Segment::new(base, if_found(folder.open(&path))?.map_or_else(|| folder.create(&path), Ok)?))
}

fn restore(folder: &Folder, checkpoint: Checkpoint) -> Result<(State, Producers)> {
    let restore_segment = |saved: SavedSegment| {
        let mut segment = open_segment(folder, saved.summary.base)?;
        segment.summary = saved.summary;
        segment.indexes.iter_mut().zip(saved.indexes).for_each(|(index, digest)| index.digest = digest);
        Ok(segment)
    };
    let mut sealed = checkpoint.segments.into_iter().map(restore_segment).collect::<Result<Vec<_>>>()?;
    let mut state = State::new(sealed.pop().map_or_else(|| open_segment(folder, checkpoint.start), Ok)?);
    state.sealed = sealed;
    state.offsets.start = checkpoint.start;
    state.offsets.high_watermark = checkpoint.high_watermark;
    state.offsets.end = checkpoint.end;
    state.last_batch = checkpoint.last_batch;
    state.cleaned_offset = checkpoint.cleaned_offset;
    state.cleaning_reach = checkpoint.cleaning_reach.0.unwrap_or(checkpoint.cleaned_offset);
    state.epochs = checkpoint.epochs;
    state.stamps = Arc::new(checkpoint.stamps);
    state.unreplicated = checkpoint.unreplicated;
    state.history_has_holes = checkpoint.history_has_holes;
    Ok((state, checkpoint.producers))
}

/// The state before the first batch, for a folder without a checkpoint.
fn begin(folder: &Folder, bases: &[i64]) -> Result<(State, Producers)> {
    let mut first = open_segment(folder, bases.first().copied().unwrap_or(0))?;
    for base in bases.iter().skip(1) {
        if first.file.is_empty().during("read", &folder.path(first.base(), LOG))? {
            first = open_segment(folder, *base)?;
        }
    }
    let producers = snapshot::load(folder, first.base())?.unwrap_or_default();
    first.snapshot = Some(snapshot::encode(&producers));
    Ok((State::new(first), producers))
}

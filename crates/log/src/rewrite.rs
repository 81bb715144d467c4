//! The rare changes to what a log already holds: truncation, repair, and rebuilding from batches.
//! Each does its reading first, then swaps the result in, and is durable when it returns.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use odraz_disk::File;
use odraz_records::{BatchHeader, CRC_START, batches};

use crate::append::check_batches;
use crate::cursor::Cursor;
use crate::epochs::Epochs;
use crate::error::{IoContext, LogError, Result};
use crate::index::AbortEntry;
use crate::producers::Producers;
use crate::scan::Step;
use crate::segment::{Mark, Segment};
use crate::state::State;
use crate::{Damage, Log, snapshot};

/// A segment with its summary and its offset and time indexes worked out afresh.
pub(crate) struct Reindexed {
    pub segment: Segment,
    last_batch: Option<BatchHeader>,
    /// Where the first batch that was left out begins.
    cut_offset: Option<i64>,
}

/// What a run of batches says.
#[derive(Default)]
pub(crate) struct Replayed {
    producers: Producers,
    pub aborts: Vec<AbortEntry>,
    epochs: Epochs,
    stamps: Epochs,
    pub met_damage: bool,
}

impl Log {
    /// Removes every batch that ends after `offset`. The log then ends there, or where a batch that
    /// spanned it began. Below the log start, the log restarts empty at `offset`.
    pub fn truncate_to(&mut self, offset: i64) -> Result<()> {
        let (offset, offsets) = (offset.max(0), self.offsets());
        if offset >= offsets.end {
            return self.shared.folder.check_writable();
        }
        self.begin_rewrite()?;
        if offset < offsets.start {
            return self.restart_at(offset);
        }
        let mut bases = self.shared.state.lock().bases();
        bases.retain(|base| *base <= offset);
        let base = bases.pop().unwrap_or(offsets.start);
        let Reindexed { mut segment, mut last_batch, cut_offset } = self.reindex(base, offset)?;
        while last_batch.is_none()
            && let Some(earlier) = bases.pop()
        {
            last_batch = self.last_batch_of(earlier)?;
        }
        let cut_offset = cut_offset.unwrap_or(offset).min(offset);
        let replayed = (self.producers.unchanged_from > cut_offset)
            .then(|| self.replay(base, cut_offset))
            .transpose()?;

        let shared = self.shared.clone();
        let mut state = shared.state.lock();
        if let Some(replayed) = replayed {
            self.producers = replayed.producers;
            state.history_has_holes |= replayed.met_damage;
        }
        state.offsets.end = cut_offset.max(offsets.start);
        state.last_batch = last_batch;
        (state.cleaned_offset, state.cleaning_goal) = (state.cleaned_offset.min(cut_offset), 0);
        state.cleaning_reach = state.cleaning_reach.min(cut_offset);
        state.epochs.cut_from(cut_offset);
        Arc::make_mut(&mut state.stamps).cut_from(cut_offset);
        state.aborts.retain(|entry| entry.marker_offset < cut_offset);
        state.unreplicated.retain(|_, marker_offset| *marker_offset < cut_offset);
        segment.set_aborts(&state.aborts);
        self.void_ranges(&mut state);
        let kept = state.sealed.partition_point(|sealed| sealed.base() < base);
        let _closed_after_unlocking = self.replace_tail(&mut state, kept, segment);
        drop(state);
        self.commit_cut()
    }

    /// As [`Self::truncate_to`], and forgets an epoch that begins at the end and has no batch yet.
    pub fn cut(&mut self, offset: i64) -> Result<()> {
        self.truncate_to(offset)?;
        let state = &mut *self.shared.state.lock();
        state.epochs.cut_from(state.offsets.end);
        state.changes += 1;
        Ok(())
    }

    /// Drops every record and goes on at `offset`, past records that this log will never see. Those may have ended
    /// its open transactions and moved its producers on, so it forgets them too.
    pub fn start_over(&mut self, offset: i64) -> Result<()> {
        if offset <= self.offsets().end || self.producers().next().is_none() {
            return self.advance_start(offset);
        }
        self.begin_rewrite()?;
        self.restart_at(offset)
    }

    fn restart_at(&mut self, offset: i64) -> Result<()> {
        let existing = self.shared.state.lock().segment_mut(offset).map(|segment| segment.file.clone());
        let mut segment =
            existing.map_or_else(|| self.new_segment(offset), |file| Ok(Segment::new(offset, file)))?;
        self.producers = Producers::default();
        segment.snapshot = Some(snapshot::encode(&self.producers));

        let shared = self.shared.clone();
        let mut state = shared.state.lock();
        let empty = State::new(Segment::new(offset, segment.file.clone()));
        let _closed_after_unlocking = self.replace_tail(&mut state, 0, segment);
        let old = std::mem::replace(&mut *state, empty);
        (state.active, state.revision, state.changes) = (old.active, old.revision, old.changes);
        state.durability = old.durability;
        self.void_ranges(&mut state);
        drop(state);
        self.commit_cut()
    }

    /// Makes room for a batch that spans the log end, by dropping the empty segments above `base`.
    pub(crate) fn lower_active_base(&mut self, base: i64) -> Result<()> {
        self.begin_rewrite()?;
        let reusable = self.shared.state.lock().segment_mut(base).map(|segment| segment.file.clone());
        let mut segment =
            reusable.map_or_else(|| self.new_segment(base), |file| Ok(Segment::new(base, file)))?;
        segment.snapshot = Some(snapshot::encode(&self.producers));

        let shared = self.shared.clone();
        let mut state = shared.state.lock();
        let kept = state.sealed.partition_point(|sealed| sealed.base() < base);
        let _closed_after_unlocking = self.replace_tail(&mut state, kept, segment);
        if kept == 0 {
            state.stamps = Arc::default();
        }
        drop(state);
        self.commit_cut()
    }

    /// Flushing first frees the names of dropped segments, and meets a full disk while that is harmless.
    fn begin_rewrite(&mut self) -> Result<()> {
        self.flush()?;
        self.ensure_checkpoint()?;
        self.flushing.void_begun_flushes();
        Ok(())
    }

    pub(crate) fn void_ranges(&self, state: &mut State) {
        self.shared.truncations.fetch_add(1, Ordering::SeqCst);
        state.durability.cut(state.offsets.end);
        state.hot.clear();
        state.revise();
    }

    /// Keeps the first `kept` sealed segments, makes `active` follow them, and returns the rest.
    fn replace_tail(&mut self, state: &mut State, kept: usize, active: Segment) -> Vec<Segment> {
        let base = active.base();
        let mut replaced = state.sealed.split_off(kept);
        replaced.push(std::mem::replace(&mut state.active, active));
        self.flushing.dropped.extend(replaced.iter().map(Segment::base).filter(|other| *other != base));
        state.touch_active();
        state.revise();
        state.settle(&self.producers);
        replaced
    }

    /// Memory is ahead of the disk until this is done, so any failure is final.
    fn commit_cut(&mut self) -> Result<()> {
        self.flushing.needs_both_copies = true;
        let flushed = self.flush();
        let folder = &self.shared.folder;
        folder.fatal(flushed)?;
        let state = self.shared.state.lock();
        let (file, base, size) = (state.active.file.clone(), state.active.base(), state.active.size_bytes());
        drop(state);
        folder.shorten(&*file, base, size)?;
        folder.sync_dir(&folder.dir)
    }

    /// Overwrites damage with the batches that were there. `fetched` may hold others around them.
    pub fn repair(&mut self, damage: &Damage, fetched: &[u8]) -> Result<()> {
        let mismatch = || LogError::RepairMismatch(damage.clone());
        let mut replacement = Vec::new();
        for batch in batches(fetched) {
            let batch = batch?;
            if batch.header.base_offset >= damage.first_offset
                && batch.header.next_offset() <= damage.next_good_offset
            {
                replacement.extend_from_slice(batch.bytes);
            }
        }
        let checked = check_batches(&replacement, damage.first_offset, damage.first_offset)?;

        let state = self.shared.state.lock();
        let segment =
            state.segments().find(|segment| segment.damage.contains(damage)).ok_or_else(mismatch)?;
        let (file, base, has_holes) = (segment.file.clone(), segment.base(), state.history_has_holes);
        let has_its_epoch =
            |header: &BatchHeader| state.stamps.at(header.base_offset) == Some(header.partition_leader_epoch);
        let epochs_match = has_holes || checked.iter().all(|(header, _)| has_its_epoch(header));
        drop(state);
        let headers = checked.iter().map(|(header, _)| header);
        if replacement.len() as u64 != damage.len
            || !epochs_match
            || !are_the_lost_ones(headers, damage, &*file)
        {
            return Err(mismatch());
        }

        self.begin_rewrite()?;
        file.write_all_at(&replacement, damage.position).during("write", &damage.path)?;
        self.shared.folder.sync(&*file, &damage.path)?;
        let mut state = self.shared.state.lock();
        state.revise();
        // Compaction has passed over this segment, so it has yet to see the keys from here on.
        state.cleaning_goal = state.cleaning_goal.max(state.cleaned_offset);
        state.cleaned_offset = state.cleaned_offset.min(base);
        state.segments_mut().for_each(|segment| segment.damage.retain(|known| known != damage));
        drop(state);
        self.rebuild_indexes(base)?;
        if has_holes {
            self.rebuild_history()?;
        }
        self.flush()
    }

    pub(crate) fn rebuild_indexes(&mut self, base: i64) -> Result<()> {
        let mut rebuilt = self.reindex(base, i64::MAX)?.segment;
        let state = &mut *self.shared.state.lock();
        if base != state.active.base() {
            rebuilt.index_max_timestamp();
        }
        rebuilt.set_aborts(&state.aborts);
        state.changes += 1;
        rebuilt.changed_at = state.changes;
        if let Some(segment) = state.segment_mut(base) {
            // The newest record may be among the damaged ones.
            rebuilt.summary.max_timestamp = rebuilt.summary.max_timestamp.max(segment.summary.max_timestamp);
            *segment = rebuilt;
        }
        state.revise();
        Ok(())
    }

    fn rebuild_history(&mut self) -> Result<()> {
        let Replayed { producers, aborts, mut epochs, stamps, met_damage } = self.replay(0, i64::MAX)?;
        self.producers = producers;
        let state = &mut *self.shared.state.lock();
        if let Some(latest) = state.epochs.latest().filter(|latest| Some(*latest) > epochs.latest()) {
            epochs.assign(latest, state.offsets.end);
        }
        epochs.cut_below(state.offsets.start);
        (state.epochs, state.stamps, state.history_has_holes) = (epochs, Arc::new(stamps), met_damage);
        state.set_aborts(aborts);
        state.settle(&self.producers);
        Ok(())
    }

    fn cursor(&self, base: i64) -> Option<Cursor<'_>> {
        let state = self.shared.state.lock();
        state
            .segments()
            .find(|segment| segment.base() == base)
            .map(|segment| Cursor::new(&self.shared, &state, segment))
    }

    fn last_batch_of(&self, base: i64) -> Result<Option<BatchHeader>> {
        let Some(mut cursor) = self.cursor(base) else { return Ok(None) };
        let at = cursor.seek(cursor.scanner.end.offset - 1)?;
        cursor.scanner.good_batch(at)
    }

    /// Scans the segment at `base`, leaving out the batches that end after `limit`.
    fn reindex(&self, base: i64, limit: i64) -> Result<Reindexed> {
        let mut state = self.shared.state.lock();
        let crate::Offsets { start, end, .. } = state.offsets;
        let absent = || LogError::OffsetOutOfRange { offset: base, start, end };
        let old = state.segment_mut(base).ok_or_else(absent)?;
        let mut segment = Segment::new(base, old.file.clone());
        segment.summary.first_append_ms = old.summary.first_append_ms;
        segment.snapshot.clone_from(&old.snapshot);
        drop(state);

        let mut cursor = self.cursor(base).ok_or_else(absent)?;
        let mut last_batch = None;
        let cut_offset = loop {
            match cursor.scanner.step(segment.summary.end)? {
                Step::Batch(header) if header.next_offset() > limit => break Some(header.base_offset),
                Step::Damage(damage) if damage.next_good_offset > limit => break Some(damage.first_offset),
                Step::End => break None,
                Step::Batch(header) => {
                    segment.push_batch(&header, self.config.index_interval_bytes);
                    last_batch = Some(header);
                }
                Step::Damage(damage) => segment.push_damage(damage),
            }
        };
        Ok(Reindexed { segment, last_batch, cut_offset })
    }

    /// Replays the batches that end by `limit`, from the last good snapshot at or below `from`.
    pub(crate) fn replay(&self, from: i64, limit: i64) -> Result<Replayed> {
        let bases = self.shared.state.lock().bases();
        let mut replayed = Replayed::default();
        let mut first = bases.partition_point(|base| *base <= from).max(1);
        while first > 0 {
            first -= 1;
            if let Some(producers) = snapshot::load(&self.shared.folder, bases[first])? {
                replayed.producers = producers;
                break;
            }
        }
        for mut cursor in
            bases[first..].iter().take_while(|base| **base < limit).filter_map(|base| self.cursor(*base))
        {
            replayed.read(&mut cursor, limit)?;
            cursor.finish(None);
        }
        Ok(replayed)
    }
}

/// Batches that fill the damage's bytes and all its offsets are the ones that were there. Where there are gaps, a log
/// that was compacted otherwise may have others of the same size, so the remains of each header must agree.
fn are_the_lost_ones<'a>(
    headers: impl Iterator<Item = &'a BatchHeader>,
    damage: &Damage,
    file: &dyn File,
) -> bool {
    let (mut at, mut has_gaps, mut do_remains_agree) =
        (Mark::at(damage.position, damage.first_offset), false, true);
    for header in headers {
        let (new, mut old) = (header.to_bytes(), [0; CRC_START]);
        let agrees = |old: &[u8]| {
            [0..8, CRC_START - 4..CRC_START].into_iter().any(|field| old[field.clone()] == new[field])
        };
        do_remains_agree &=
            file.read_exact_at(&mut old, at.position).is_ok() && old != [0; CRC_START] && agrees(&old);
        has_gaps |= header.base_offset != at.offset;
        at = Mark::after_batch(at.position, header);
    }
    do_remains_agree || !(has_gaps || at.offset != damage.next_good_offset)
}

impl Replayed {
    fn read(&mut self, cursor: &mut Cursor<'_>, limit: i64) -> Result<()> {
        let mut at = cursor.start();
        while at.offset < limit {
            at = match cursor.scanner.step(at)? {
                Step::Batch(header) if header.next_offset() <= limit => {
                    let control = cursor.scanner.control(at.position, &header)?;
                    self.aborts.extend(self.producers.apply(&header, control).abort);
                    self.epochs.assign(header.partition_leader_epoch, header.base_offset);
                    self.stamps.push(header.partition_leader_epoch, header.base_offset);
                    Mark::after_batch(at.position, &header)
                }
                Step::Damage(damage) => {
                    self.met_damage = true;
                    Mark::after_damage(&damage)
                }
                Step::Batch(_) | Step::End => break,
            };
        }
        Ok(())
    }
}

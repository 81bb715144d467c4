//! The writer's handle, and the changes that only move offsets forward.

use std::sync::Arc;

use crate::error::{IoContext, Result};
use crate::flush::Flushing;
use crate::folder::LOG;
use crate::producers::Producers;
use crate::segment::Segment;
use crate::state::Shared;
use crate::{LogReader, Offsets, OpenTransaction, ProducerState, Recovery};

/// The defaults are Kafka's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogConfig {
    /// Counts for at most 2 GiB. A larger batch gets a segment of its own.
    pub segment_bytes: u64,
    /// Measured from the segment's first append, as copied batches can be of any age.
    pub segment_ms: i64,
    pub index_interval_bytes: u64,
}

impl Default for LogConfig {
    fn default() -> Self {
        Self { segment_bytes: 1 << 30, segment_ms: 7 * 24 * 60 * 60 * 1000, index_interval_bytes: 4096 }
    }
}

#[derive(Debug)]
pub struct Log {
    pub(crate) shared: Arc<Shared>,
    pub(crate) topic_id: [u8; 16],
    pub(crate) config: LogConfig,
    pub(crate) producers: Producers,
    pub(crate) flushing: Flushing,
    pub(crate) recovery: Recovery,
}

impl Log {
    pub fn reader(&self) -> LogReader {
        LogReader { shared: self.shared.clone() }
    }

    pub fn offsets(&self) -> Offsets {
        self.shared.state.lock().offsets
    }

    /// What [`Log::open`] had to do.
    pub fn recovery(&self) -> Recovery {
        self.recovery
    }

    pub fn set_config(&mut self, config: LogConfig) {
        self.config = config;
    }

    /// Whether a failed sync has ended all writing.
    pub fn has_failed(&self) -> bool {
        self.shared.folder.check_writable().is_err()
    }

    /// Begins a local leader's epoch at the log end.
    pub fn assign_epoch(&mut self, epoch: i32) {
        let state = &mut *self.shared.state.lock();
        if state.epochs.latest() != Some(epoch) {
            state.epochs.assign(epoch, state.offsets.end);
            state.changes += 1;
        }
    }

    /// Raises the high watermark, at most to the log end.
    pub fn set_high_watermark(&mut self, offset: i64) {
        self.shared.state.lock().raise_high_watermark(offset);
    }

    /// Raises the log start and drops the segments below it. Beyond the end, the log restarts empty.
    /// The next flush makes this durable and turns the dropped files into garbage.
    pub fn advance_start(&mut self, offset: i64) -> Result<()> {
        self.shared.folder.check_writable()?;
        let Offsets { start, end, .. } = self.offsets();
        if offset <= start {
            return Ok(());
        }
        let next = if offset >= end { self.create_segment(offset)? } else { None };

        let mut state = self.shared.state.lock();
        if let Some(next) = next {
            state.roll(next, &self.producers);
        }
        let obsolete = state.segments().skip(1).take_while(|next| next.base() <= offset).count();
        let dropped: Vec<_> = state.sealed.drain(..obsolete).collect();
        if !dropped.is_empty() {
            state.revision += 1;
            let first_base = state.sealed.first().unwrap_or(&state.active).base();
            Arc::make_mut(&mut state.stamps).cut_below(first_base);
            state.aborts.retain(|entry| entry.marker_offset >= first_base);
        }
        if state.data_end().is_none() {
            state.last_batch = None;
        }
        state.offsets.start = offset;
        state.epochs.cut_below(offset);
        state.changes += 1;
        state.settle(&self.producers);
        drop(state);
        self.flushing.dropped.extend(dropped.iter().map(Segment::base));
        Ok(())
    }

    /// Durably moves the log end forward to `offset`, leaving a gap.
    pub fn skip_to(&mut self, offset: i64) -> Result<()> {
        self.shared.folder.check_writable()?;
        if offset > self.offsets().end {
            self.roll_to(offset)?;
        }
        self.flush()
    }

    pub(crate) fn roll_to(&mut self, base: i64) -> Result<()> {
        if let Some(next) = self.create_segment(base)? {
            self.shared.state.lock().roll(next, &self.producers);
        }
        Ok(())
    }

    /// A segment to roll to, unless the active one begins at `base` already.
    fn create_segment(&mut self, base: i64) -> Result<Option<Segment>> {
        let state = self.shared.state.lock();
        let (active_base, has_data) = (state.active.base(), state.data_end().is_some());
        drop(state);
        if active_base == base {
            return Ok(None);
        }
        if has_data {
            self.ensure_checkpoint()?;
        }
        self.new_segment(base).map(Some)
    }

    pub(crate) fn new_segment(&self, base: i64) -> Result<Segment> {
        let folder = &self.shared.folder;
        Ok(Segment::new(base, folder.create(&folder.path(base, LOG))?))
    }

    pub fn producer(&self, id: i64) -> Option<&ProducerState> {
        self.producers.by_id.get(&id)
    }

    /// In order of ID.
    pub fn producers(&self) -> impl Iterator<Item = (i64, &ProducerState)> {
        self.producers.by_id.iter().map(|(id, state)| (*id, state))
    }

    /// Forgets the producers that have been idle for `max_age_ms` and have no open transaction.
    pub fn expire_producers(&mut self, now_ms: i64, max_age_ms: i64) {
        let before = self.producers.by_id.len();
        self.producers.by_id.retain(|_, state| {
            state.transaction_first_offset.is_some()
                || now_ms.saturating_sub(state.last_timestamp) < max_age_ms
        });
        if self.producers.by_id.len() < before {
            self.shared.state.lock().changes += 1;
        }
    }

    /// In order of first offset.
    pub fn open_transactions(&self) -> Vec<OpenTransaction> {
        self.producers.open_transactions()
    }

    /// Removes the folder. Flushes that have begun do nothing, and ranges cease to be current.
    pub fn delete(mut self) -> Result<()> {
        self.void_ranges(&mut self.shared.state.lock());
        self.flushing.void_begun_flushes();
        let folder = &self.shared.folder;
        folder.disk.remove_dir_all(&folder.dir).during("remove", &folder.dir)
    }
}

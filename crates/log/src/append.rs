//! Appending batches that already have their offsets.

use std::ops::Range;

use odraz_records::{BatchHeader, Control, batches};

use crate::Log;
use crate::error::{IoContext, LogError, Result};
use crate::folder::LOG;
use crate::segment::{MAX_RELATIVE, Segment};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Appended {
    /// The first batch's base offset, or the log end if there was no whole batch.
    pub first_offset: i64,
    /// The new log end.
    pub end_offset: i64,
    pub bytes: usize,
    pub batches: usize,
    pub records: u64,
    pub max_leader_epoch: Option<i32>,
}

/// The part of an append that goes into one segment.
struct Chunk {
    /// `None` for the active segment.
    new_base: Option<i64>,
    bytes: Range<usize>,
    batches: Range<usize>,
}

pub(crate) type Checked = (BatchHeader, Option<Control>);

/// Checks each batch's CRC, that it begins at or after `data_end` and that it ends after `end`.
pub(crate) fn check_batches(bytes: &[u8], mut data_end: i64, mut end: i64) -> Result<Vec<Checked>> {
    let mut checked = Vec::new();
    for batch in batches(bytes) {
        let batch = batch?;
        batch.check_crc()?;
        let (base_offset, last_offset) = (batch.header.base_offset, batch.header.last_offset());
        if base_offset < data_end || last_offset < end {
            return Err(LogError::OutOfOrder { base_offset, last_offset, end });
        }
        (data_end, end) = (last_offset + 1, last_offset + 1);
        // A control batch that means nothing here is still copied.
        checked.push((batch.header, batch.control().ok().flatten()));
    }
    Ok(checked)
}

impl Log {
    /// Appends the whole batches in `bytes` untouched, or none of them.
    pub fn append_copied(&mut self, bytes: &[u8], now_ms: i64) -> Result<Appended> {
        self.shared.folder.check_writable()?;
        let state = self.shared.state.lock();
        let (data_end, end, active_base) =
            (state.data_end().unwrap_or(0), state.offsets.end, state.active.base());
        drop(state);
        let checked = check_batches(bytes, data_end, end)?;
        let Some((first, _)) = checked.first() else {
            return Ok(Appended { first_offset: end, end_offset: end, ..Appended::default() });
        };
        if first.base_offset < active_base {
            self.lower_active_base(first.base_offset)?;
        }
        let chunks = self.plan(&checked, now_ms);
        if chunks.iter().any(|chunk| chunk.new_base.is_some()) {
            self.ensure_checkpoint()?;
        }
        let created = self.write(bytes, &chunks)?;
        let end_offset = self.publish(&checked, &chunks, created, now_ms);
        let bytes = chunks.last().map_or(0, |chunk| chunk.bytes.end);
        self.flushing.appended_bytes += bytes as u64;

        let headers = || checked.iter().map(|(header, _)| header);
        Ok(Appended {
            first_offset: first.base_offset,
            end_offset,
            bytes,
            batches: checked.len(),
            records: headers().map(|header| u64::from(header.record_count.unsigned_abs())).sum(),
            max_leader_epoch: headers().map(|header| header.partition_leader_epoch).max(),
        })
    }

    fn plan(&self, checked: &[Checked], now_ms: i64) -> Vec<Chunk> {
        let state = self.shared.state.lock();
        let (active, mut end) = (state.active.summary, state.offsets.end);
        drop(state);
        let (mut base, mut size) = (active.base, active.end.position);
        let max_size = self.config.segment_bytes.min(MAX_RELATIVE as u64);
        let mut is_old = size > 0 && now_ms.saturating_sub(active.first_append_ms) > self.config.segment_ms;

        let mut chunks = Vec::new();
        let mut chunk = Chunk { new_base: None, bytes: 0..0, batches: 0..0 };
        for (number, (header, _)) in checked.iter().enumerate() {
            let batch_bytes = header.size_bytes() as u64;
            let fits_from = |base: i64| header.last_offset() - base <= MAX_RELATIVE;
            if is_old || (size > 0 && size + batch_bytes > max_size) || !fits_from(base) {
                base = if fits_from(end) { end.min(header.base_offset) } else { header.base_offset };
                (size, is_old) = (0, false);
                let position = chunk.bytes.end;
                let next = Chunk { new_base: Some(base), bytes: position..position, batches: number..number };
                chunks.push(std::mem::replace(&mut chunk, next));
            }
            chunk.bytes.end += header.size_bytes();
            chunk.batches.end += 1;
            size += batch_bytes;
            end = header.next_offset();
        }
        chunks.push(chunk);
        chunks
    }

    /// Writes each chunk and returns the new segments, or leaves the files as they were.
    fn write(&self, bytes: &[u8], chunks: &[Chunk]) -> Result<Vec<Segment>> {
        let folder = &self.shared.folder;
        let state = self.shared.state.lock();
        let (active, active_base, active_size) =
            (state.active.file.clone(), state.active.base(), state.active.size_bytes());
        drop(state);

        let mut created = Vec::new();
        let written = chunks.iter().try_for_each(|chunk| {
            let (file, base, position) = match chunk.new_base {
                None => (active.clone(), active_base, active_size),
                Some(base) => (created.push_mut(self.new_segment(base)?).file.clone(), base, 0),
            };
            file.write_all_at(&bytes[chunk.bytes.clone()], position)
                .or_else(|error| Err(error).during("write", &folder.path(base, LOG)))
        });
        let Err(error) = written else { return Ok(created) };

        folder.shorten(&*active, active_base, active_size)?;
        for segment in &created {
            let path = folder.path(segment.base(), LOG);
            folder.fatal(folder.disk.remove_file(&path).during("remove", &path))?;
            folder.sync_dir(&folder.dir)?;
        }
        Err(error)
    }

    /// Shows the written batches to readers, and returns the new log end.
    fn publish(&mut self, checked: &[Checked], chunks: &[Chunk], created: Vec<Segment>, now_ms: i64) -> i64 {
        let state = &mut *self.shared.state.lock();
        state.remember_mark(state.active.base(), state.active.summary.end);
        let mut created = created.into_iter();
        for chunk in chunks {
            if let Some(segment) = chunk.new_base.and_then(|_| created.next()) {
                state.roll(segment, &self.producers);
            }
            state.remember_write(state.offsets.end, chunk.bytes.len() as u64, now_ms);
            for (header, control) in &checked[chunk.batches.clone()] {
                state.push_batch(
                    header,
                    *control,
                    &mut self.producers,
                    self.config.index_interval_bytes,
                    now_ms,
                );
            }
        }
        state.settle(&self.producers);
        state.offsets.end
    }
}

//! Walking through a segment's batches without trusting its bytes.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use odraz_disk::File;
use odraz_records::{Batch, BatchHeader, CRC_START, Control, HEADER_BYTES};

use crate::Damage;
use crate::epochs::Epochs;
use crate::error::{IoContext, Result};
use crate::segment::{Mark, Ranges};

const HEADER_READ_AHEAD_BYTES: usize = 8 << 10;
const CHECK_READ_AHEAD_BYTES: usize = 128 << 10;
const MAX_CONTROL_BATCH_BYTES: usize = 1 << 20;

pub(crate) enum Step {
    Batch(BatchHeader),
    Damage(Damage),
    End,
}

pub(crate) struct Scanner {
    pub file: Arc<dyn File>,
    pub path: PathBuf,
    /// No batch reaches beyond this position or this offset.
    pub end: Mark,
    pub checked: Ranges,
    pub damage: Vec<Damage>,
    /// The epochs that the batches must carry, if they are known.
    pub stamps: Option<Arc<Epochs>>,
    /// Below `end` once the file has turned out to be too short.
    readable_bytes: u64,
    window: Vec<u8>,
    window_position: u64,
}

impl Scanner {
    pub fn new(file: Arc<dyn File>, path: PathBuf, end: Mark) -> Self {
        Self {
            file,
            path,
            end,
            checked: Ranges::default(),
            damage: Vec::new(),
            stamps: None,
            readable_bytes: end.position,
            window: Vec::new(),
            window_position: 0,
        }
    }

    /// What lies at `at`. A batch is verified unless it has been before.
    pub fn step(&mut self, at: Mark) -> Result<Step> {
        if at.position >= self.end.position {
            return Ok(Step::End);
        }
        if let Some(known) = self.damage.iter().find(|damage| damage.position == at.position) {
            return Ok(Step::Damage(known.clone()));
        }
        if let Some(header) = self.good_batch(at)? {
            return Ok(Step::Batch(header));
        }
        let next = self.next_good_batch(at)?;
        let damage = Damage {
            path: self.path.clone(),
            position: at.position,
            len: next.position - at.position,
            first_offset: at.offset,
            next_good_offset: next.offset,
        };
        self.damage.push(damage.clone());
        Ok(Step::Damage(damage))
    }

    pub fn good_batch(&mut self, at: Mark) -> Result<Option<BatchHeader>> {
        let Some(header) = self.header(at.position)? else { return Ok(None) };
        let next = Mark::after_batch(at.position, &header);
        if header.base_offset < at.offset
            || next.offset > self.end.offset
            || next.position > self.end.position
        {
            return Ok(None);
        }
        if self.checked.reach(at.position) < next.position {
            if !self.is_intact(at, &header)? {
                return Ok(None);
            }
            self.checked.insert(at.position..next.position);
        }
        Ok(Some(header))
    }

    /// What a verified batch says, if it is a well-formed control batch.
    pub fn control(&mut self, position: u64, header: &BatchHeader) -> Result<Option<Control>> {
        if !header.is_control() || header.size_bytes() > MAX_CONTROL_BATCH_BYTES {
            return Ok(None);
        }
        let bytes = self.bytes(position, header.size_bytes())?;
        Ok(bytes.and_then(|bytes| Batch { header: *header, bytes }.control().ok()?))
    }

    fn header(&mut self, position: u64) -> Result<Option<BatchHeader>> {
        Ok(self.bytes(position, HEADER_BYTES)?.and_then(|bytes| BatchHeader::parse(bytes).ok()))
    }

    fn is_intact(&mut self, at: Mark, header: &BatchHeader) -> Result<bool> {
        let epoch = Some(header.partition_leader_epoch);
        if self.stamps.as_ref().is_some_and(|stamps| stamps.at(header.base_offset) != epoch) {
            return Ok(false);
        }
        // In pieces, since the length may be the damaged part.
        let next = Mark::after_batch(at.position, header);
        let mut crc = 0;
        for position in (at.position + CRC_START as u64..next.position).step_by(CHECK_READ_AHEAD_BYTES) {
            let len = (next.position - position).min(CHECK_READ_AHEAD_BYTES as u64) as usize;
            let Some(piece) = self.bytes(position, len)? else { return Ok(false) };
            crc = crc32c::crc32c_append(crc, piece);
        }
        if crc != header.crc || header.base_offset == at.offset {
            return Ok(crc == header.crc);
        }
        // No CRC covers the base offset. What looks like a gap must not run into the next batch.
        // A next batch that is out of order either way is the damaged one.
        let overlaps = |following: BatchHeader| (at.offset + 1..next.offset).contains(&following.base_offset);
        Ok(!self.header(next.position)?.is_some_and(overlaps))
    }

    fn next_good_batch(&mut self, bad: Mark) -> Result<Mark> {
        // Trust the length first, as a record's value can hold something that looks like a batch.
        let declared =
            self.header(bad.position)?.map(|header| Mark::after_batch(bad.position, &header).position);
        if declared == Some(self.end.position) {
            return Ok(self.end);
        }
        for position in declared.into_iter().chain(bad.position + 1..self.end.position) {
            if Some(position) != declared && position >= self.readable_bytes {
                break;
            }
            if let Some(header) = self.good_batch(Mark::at(position, bad.offset.saturating_add(1)))? {
                return Ok(Mark::at(position, header.base_offset));
            }
        }
        Ok(self.end)
    }

    /// `None` if the segment or its file ends too soon.
    pub fn bytes(&mut self, position: u64, len: usize) -> Result<Option<&[u8]>> {
        let end = position.saturating_add(len as u64);
        while position < self.window_position || end > self.window_position + self.window.len() as u64 {
            if end > self.readable_bytes {
                return Ok(None);
            }
            self.fill_window(position, len)?;
        }
        let start = (position - self.window_position) as usize;
        Ok(self.window.get(start..start + len))
    }

    /// Like [`bytes`](Self::bytes), for a batch that has been verified.
    pub fn whole_bytes(&mut self, position: u64, len: usize) -> Result<&[u8]> {
        if self.bytes(position, len)?.is_none() {
            return Err(ErrorKind::UnexpectedEof.into()).during("read", &self.path);
        }
        Ok(self.bytes(position, len)?.unwrap_or_default())
    }

    fn fill_window(&mut self, position: u64, len: usize) -> Result<()> {
        let is_checked = self.checked.reach(position) > position;
        let ahead = if is_checked { HEADER_READ_AHEAD_BYTES } else { CHECK_READ_AHEAD_BYTES };
        self.window.resize((self.readable_bytes - position).min(len.max(ahead) as u64) as usize, 0);
        self.window_position = position;
        let Err(error) = self.file.read_exact_at(&mut self.window, position) else { return Ok(()) };
        self.window.clear();
        if error.kind() != ErrorKind::UnexpectedEof {
            return Err(error).during("read", &self.path);
        }
        // Shrinks in any case, so that the caller's loop ends.
        self.readable_bytes = self.file.len().during("read", &self.path)?.min(self.readable_bytes - 1);
        Ok(())
    }
}

//! The segment that a run is copied into.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use odraz_disk::{Disk, File};

use crate::error::{IoContext, Result};
use crate::scan::Scanner;

const WRITE_BYTES: usize = 1 << 20;

/// A file that is removed again unless it is [kept](Self::keep).
#[derive(Debug)]
pub(super) struct Output {
    pub file: Arc<dyn File>,
    disk: Arc<dyn Disk>,
    path: PathBuf,
    buffer: Vec<u8>,
    written_bytes: u64,
    is_kept: bool,
}

impl Output {
    pub fn create(disk: Arc<dyn Disk>, path: PathBuf) -> Result<Self> {
        let file = disk.create(&path).during("create", &path)?;
        Ok(Self { file, disk, path, buffer: Vec::new(), written_bytes: 0, is_kept: false })
    }

    pub fn push(&mut self, bytes: &[u8]) -> Result<()> {
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() >= WRITE_BYTES { self.write() } else { Ok(()) }
    }

    /// Copies bytes in pieces, for as long as `go_on` agrees. Returns whether it got to the end.
    pub fn copy(&mut self, from: &mut Scanner, range: Range<u64>, go_on: &dyn Fn() -> bool) -> Result<bool> {
        for position in range.clone().step_by(WRITE_BYTES) {
            if position > range.start && !go_on() {
                return Ok(false);
            }
            self.push(from.whole_bytes(position, (range.end - position).min(WRITE_BYTES as u64) as usize)?)?;
        }
        Ok(true)
    }

    fn write(&mut self) -> Result<()> {
        self.file.write_all_at(&self.buffer, self.written_bytes).during("write", &self.path)?;
        self.written_bytes += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }

    /// A failure costs the log nothing, as the file is not yet a part of it.
    pub fn sync(&mut self) -> Result<()> {
        self.write()?;
        self.file.sync().during("sync", &self.path)
    }

    pub fn keep(mut self) {
        self.is_kept = true;
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if !self.is_kept {
            // If this fails, the next open removes it.
            let _ = self.disk.remove_file(&self.path);
        }
    }
}

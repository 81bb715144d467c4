//! The quorum's one file: a header, checksummed frames, then zeros that reserve room for more.
//!
//! Each frame is synced before the next is written, so only the last one can be torn. Writing over
//! the zeros takes no new space, which keeps the quorum working on a full disk.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use odraz_disk::{Disk, File, parent_dir, read_file};

const FILE_NAME: &str = "quorum.log";
const MAGIC: &[u8; 8] = b"ODRAZQRM";
const VERSION: u32 = 1;
const HEADER_BYTES: usize = MAGIC.len() + 4;
/// The payload's length, the payload's checksum, and a checksum of those two and the position.
const FRAME_HEADER_BYTES: usize = 12;
const MAX_FILE_BYTES: u64 = 8 << 30;
const RESERVE_BYTES: u64 = 512 << 10;
const GROWTH_BYTES: usize = 64 << 10;

pub struct Journal {
    disk: Arc<dyn Disk>,
    path: PathBuf,
    file: Arc<dyn File>,
    /// Where the next frame goes.
    end: u64,
    allocated_bytes: u64,
}

pub fn path_in(dir: &Path) -> PathBuf {
    dir.join(FILE_NAME)
}

pub fn damaged(what: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!(
        "it is damaged ({what}); if other voters run, start this node with an empty data folder, \
         and otherwise restore the folder from a backup"
    ))
}

fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

impl Journal {
    pub fn create(disk: Arc<dyn Disk>, dir: &Path, payloads: &[Vec<u8>]) -> io::Result<Self> {
        disk.create_dir_all(dir)?;
        disk.sync_dir(parent_dir(dir))?;
        let path = path_in(dir);
        let journal = Self::replace_file(disk, path, payloads)?;
        journal.disk.sync_dir(dir)?;
        Ok(journal)
    }

    /// Reads every payload and changes nothing. [`Self::recover`] must come before any write.
    pub fn read(disk: Arc<dyn Disk>, dir: &Path) -> io::Result<(Self, Vec<Bytes>)> {
        let path = path_in(dir);
        let contents = read_file(&*disk, &path, MAX_FILE_BYTES)?;
        check_header(&contents)?;
        let mut payloads = Vec::new();
        let mut end = HEADER_BYTES;
        while let Some(payload) = frame_at(&contents, end) {
            end += FRAME_HEADER_BYTES + payload.len();
            payloads.push(Bytes::copy_from_slice(payload));
        }
        if (end..written_bytes(&contents)).any(|later| frame_at(&contents, later).is_some()) {
            return Err(damaged(format_args!("bad checksum at byte {end}")));
        }
        let file = disk.open(&path)?;
        Ok((Self { disk, path, file, end: end as u64, allocated_bytes: contents.len() as u64 }, payloads))
    }

    /// Erases a torn frame, and syncs what a killed process may have left unsynced.
    pub fn recover(&mut self) -> io::Result<()> {
        for path in [parent_dir(&self.path), &self.path] {
            if let Err(error) = self.disk.make_private(path) {
                tracing::warn!(
                    "{} may hold secrets, and cannot be closed to other users: {error}",
                    path.display()
                );
            }
        }
        let mut tail = vec![0; usize::try_from(self.room_bytes()).map_err(io::Error::other)?];
        self.file.read_exact_at(&mut tail, self.end)?;
        tail.truncate(written_bytes(&tail));
        if !tail.is_empty() {
            tracing::warn!(path = %self.path.display(), bytes = tail.len(), "cutting an unfinished write");
            tail.fill(0);
            self.file.write_all_at(&tail, self.end)?;
        }
        self.file.sync()?;
        let temporary = self.path.with_added_extension("tmp");
        if self.disk.exists(&temporary)? {
            self.disk.remove_file(&temporary)?;
        }
        self.disk.sync_dir(parent_dir(&self.path))
    }

    pub fn room_bytes(&self) -> u64 {
        self.allocated_bytes.saturating_sub(self.end)
    }

    /// Grows the file until `bytes` fit with the whole reserve behind them. False if the disk is full.
    pub fn reserve(&mut self, bytes: usize) -> io::Result<bool> {
        while self.room_bytes() < RESERVE_BYTES + bytes as u64 {
            match self.file.write_all_at(&vec![0; GROWTH_BYTES], self.allocated_bytes) {
                Ok(()) => self.allocated_bytes += GROWTH_BYTES as u64,
                Err(error) if is_full(&error) => return Ok(false),
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }

    pub fn append(&mut self, payload: &[u8]) -> io::Result<()> {
        let frame = frame(payload, self.end)?;
        self.reserve(frame.len())?;
        self.file.write_all_at(&frame, self.end)?;
        self.file.sync()?;
        self.end += frame.len() as u64;
        self.allocated_bytes = self.allocated_bytes.max(self.end);
        Ok(())
    }

    /// Replaces the contents, unless the disk has no room for a second copy.
    pub fn rewrite_if_room(&mut self, payloads: &[Vec<u8>]) -> io::Result<()> {
        match Self::replace_file(self.disk.clone(), self.path.clone(), payloads) {
            Ok(journal) => *self = journal,
            Err(error) if is_full(&error) => return Ok(()),
            Err(error) => return Err(error),
        }
        self.disk.sync_dir(parent_dir(&self.path))
    }

    /// Leaves syncing the folder to the caller, so that an error means that the old file still stands.
    fn replace_file(disk: Arc<dyn Disk>, path: PathBuf, payloads: &[Vec<u8>]) -> io::Result<Self> {
        let mut contents = [&MAGIC[..], &VERSION.to_be_bytes()].concat();
        for payload in payloads {
            contents.extend(frame(payload, contents.len() as u64)?);
        }
        let end = contents.len() as u64;
        contents.extend_from_slice(&vec![0; RESERVE_BYTES as usize + GROWTH_BYTES]);
        let temporary = path.with_added_extension("tmp");
        let file = disk.create(&temporary)?;
        let written = file.write_all_at(&contents, 0).and_then(|()| file.sync());
        if let Err(error) = written.and_then(|()| disk.rename(&temporary, &path)) {
            // The first error is the one to report, and the next start removes a leftover.
            let _ = disk.remove_file(&temporary);
            return Err(error);
        }
        Ok(Self { disk, path, file, end, allocated_bytes: contents.len() as u64 })
    }
}

fn check_header(contents: &[u8]) -> io::Result<()> {
    let version = contents.strip_prefix(MAGIC).and_then(|rest| rest.first_chunk());
    match version.map(|bytes| u32::from_be_bytes(*bytes)) {
        Some(VERSION) => Ok(()),
        Some(newer) if newer > VERSION => Err(io::Error::other(format!(
            "it has format {newer} and this release reads format {VERSION}; run the newer release that wrote it"
        ))),
        _ => Err(damaged("bad header")),
    }
}

/// The length without the zeros at the end.
fn written_bytes(contents: &[u8]) -> usize {
    const ZEROS: [u8; 512] = [0; 512];
    let mut rest = contents;
    while let Some(shorter) = rest.strip_suffix(&ZEROS) {
        rest = shorter;
    }
    rest.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)
}

/// Includes the position, so that a frame quoted inside a command never passes for a real one.
fn header_checksum(length: [u8; 4], checksum: [u8; 4], position: u64) -> [u8; 4] {
    let start = crc32c::crc32c(&position.to_be_bytes());
    crc32c::crc32c_append(start, [length, checksum].as_flattened()).to_be_bytes()
}

fn frame(payload: &[u8], position: u64) -> io::Result<Vec<u8>> {
    let length = u32::try_from(payload.len()).map_err(io::Error::other)?.to_be_bytes();
    let checksum = crc32c::crc32c(payload).to_be_bytes();
    Ok([&length, &checksum, &header_checksum(length, checksum, position), payload].concat())
}

fn frame_at(contents: &[u8], position: usize) -> Option<&[u8]> {
    let (&length, rest) = contents.get(position..)?.split_first_chunk()?;
    let (&checksum, rest) = rest.split_first_chunk()?;
    let (&stored, rest) = rest.split_first_chunk()?;
    let payload = rest.get(..u32::from_be_bytes(length) as usize).filter(|payload| !payload.is_empty())?;
    let is_intact = stored == header_checksum(length, checksum, position as u64)
        && checksum == crc32c::crc32c(payload).to_be_bytes();
    is_intact.then_some(payload)
}

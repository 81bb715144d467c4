//! A partition's folder: the names of its files, and I/O whose errors say which file failed.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use odraz_disk::{Disk, File, read_file};

use crate::error::{IoContext, LogError, Result};

pub(crate) const LOG: &str = "log";
pub(crate) const SNAPSHOT: &str = "snapshot";
pub(crate) const CLEANED: &str = "cleaned";
pub(crate) const DELETED: &str = "deleted";
pub(crate) const SEGMENT_EXTENSIONS: [&str; 5] = [LOG, "index", "timeindex", "txnindex", SNAPSHOT];
pub(crate) const EPOCH_FILE: &str = "leader-epoch-checkpoint";

/// The most that is read whole of a file other than a segment.
const MAX_SIDE_FILE_BYTES: u64 = 256 << 20;

/// Splits a name such as `00000000000000000042.log` into its offset and extension.
pub(crate) fn parse_name(name: &str) -> Option<(i64, &str)> {
    let (digits, extension) = name.split_once('.')?;
    let is_offset = digits.len() == 20 && digits.bytes().all(|byte| byte.is_ascii_digit());
    Some((digits.parse().ok().filter(|_| is_offset)?, extension))
}

/// Reads a file that can be rebuilt. One that is missing or absurdly large gives `None`.
pub(crate) fn read_side_file(disk: &dyn Disk, path: &Path) -> Result<Option<Vec<u8>>> {
    match read_file(disk, path, MAX_SIDE_FILE_BYTES) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::FileTooLarge) => Ok(None),
        other => other.map(Some).during("read", path),
    }
}

#[derive(Debug)]
pub(crate) struct Folder {
    pub disk: Arc<dyn Disk>,
    pub dir: PathBuf,
    failed: AtomicBool,
}

impl Folder {
    pub fn new(disk: Arc<dyn Disk>, dir: &Path) -> Self {
        Self { disk, dir: dir.to_owned(), failed: AtomicBool::new(false) }
    }

    pub fn path(&self, base: i64, extension: &str) -> PathBuf {
        self.dir.join(format!("{base:020}.{extension}"))
    }

    pub fn open(&self, path: &Path) -> Result<Arc<dyn File>> {
        self.disk.open(path).during("open", path)
    }

    pub fn create(&self, path: &Path) -> Result<Arc<dyn File>> {
        self.disk.create(path).during("create", path)
    }

    pub fn read(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        read_side_file(&*self.disk, path)
    }

    /// Replaces a file's contents, without a sync.
    pub fn write(&self, path: &Path, bytes: &[u8]) -> Result<Arc<dyn File>> {
        let file = self.create(path)?;
        file.write_all_at(bytes, 0).during("write", path)?;
        Ok(file)
    }

    /// After a failed sync the kernel may have dropped the data, and a retry would hide that.
    pub fn sync(&self, file: &dyn File, path: &Path) -> Result<()> {
        self.fatal(file.sync().during("sync", path))
    }

    pub fn sync_dir(&self, dir: &Path) -> Result<()> {
        self.fatal(self.disk.sync_dir(dir).during("sync", dir))
    }

    /// Durably shortens a segment, so that no crash can bring the cut bytes back.
    pub fn shorten(&self, file: &dyn File, base: i64, len: u64) -> Result<()> {
        let result: io::Result<()> = file.set_len(len).and_then(|()| file.sync());
        self.fatal(result.during("shorten", &self.path(base, LOG)))
    }

    /// Refuses all later writes if `result` is an error.
    pub fn fatal<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|_| self.failed.store(true, Ordering::Release))
    }

    pub fn check_writable(&self) -> Result<()> {
        if self.failed.load(Ordering::Acquire) {
            Err(LogError::Failed { dir: self.dir.clone() })
        } else {
            Ok(())
        }
    }
}

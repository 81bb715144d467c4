use std::path::{Path, PathBuf};
use std::{fmt, io};

use odraz_records::BatchError;

use crate::identity::topic_id_text;

/// A run of bytes in a segment that no longer holds the batches written there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage {
    pub path: PathBuf,
    pub position: u64,
    pub len: u64,
    /// Where the good batches before it end.
    pub first_offset: i64,
    /// Where reading can go on.
    pub next_good_offset: i64,
}

impl fmt::Display for Damage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, position, len, first_offset, next_good_offset } = self;
        write!(
            formatter,
            "{} has {len} damaged or missing bytes at position {position}, so offsets from \
             {first_offset} cannot be read; the log is readable again from offset {next_good_offset}",
            path.display()
        )
    }
}

#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error("cannot {action} {}: {source}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error(transparent)]
    Batch(#[from] BatchError),
    #[error(
        "the batch of offsets {base_offset} to {last_offset} does not follow offset {end}, where the log ends"
    )]
    OutOfOrder { base_offset: i64, last_offset: i64, end: i64 },
    #[error("offset {offset} is outside the log, which starts at {start} and ends at {end}")]
    OffsetOutOfRange { offset: i64, start: i64, end: i64 },
    #[error("{0}")]
    Damaged(Damage),
    #[error("the batches offered do not replace the damage exactly: {0}")]
    RepairMismatch(Damage),
    #[error(
        "{} belongs to the topic with ID {}, not {}; move the folder away to start this partition empty",
        dir.display(), topic_id_text(stored), topic_id_text(expected)
    )]
    TopicIdMismatch { dir: PathBuf, stored: [u8; 16], expected: [u8; 16] },
    #[error("{} is in format {version}, which needs a newer release of Odraz", path.display())]
    NewerFormat { path: PathBuf, version: i32 },
    #[error("{} takes no writes since its disk failed; check the disk, then restart the node", dir.display())]
    Failed { dir: PathBuf },
}

impl LogError {
    pub fn is_disk_full(&self) -> bool {
        matches!(self.io_kind(), Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded))
    }

    pub(crate) fn is_not_found(&self) -> bool {
        self.io_kind() == Some(io::ErrorKind::NotFound)
    }

    fn io_kind(&self) -> Option<io::ErrorKind> {
        if let Self::Io { source, .. } = self { Some(source.kind()) } else { None }
    }
}

pub(crate) type Result<T, E = LogError> = std::result::Result<T, E>;

pub(crate) trait IoContext<T> {
    fn during(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn during(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|source| LogError::Io { action, path: path.to_owned(), source })
    }
}

/// Turns a missing file into `None`.
pub(crate) fn if_found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}

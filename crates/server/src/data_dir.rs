//! The data folder: its lock, and the file that says whose it is.

use std::io;
use std::path::{Path, PathBuf};

use odraz_disk::{Disk, read_file, write_atomically};

const FORMAT_VERSION: u32 = 1;
const IDENTITY_FILE: &str = "odraz.properties";
const MAX_IDENTITY_BYTES: u64 = 4096;

#[derive(Debug, thiserror::Error)]
pub enum DataDirError {
    #[error("cannot use the data folder {}: {cause}; check its path, rights and free space, or give another with --data-dir", .dir.display())]
    Io { dir: PathBuf, cause: io::Error },
    #[error("the data folder {} is locked by another process; stop that one, or give another folder with --data-dir", .0.display())]
    Locked(PathBuf),
    #[error("{} is an Apache Kafka data folder; give Odraz its own with --data-dir, and copy with --mirror", .0.display())]
    Kafka(PathBuf),
    #[error("the data folder {} has format {version}, which a newer Odraz wrote; run that release", .dir.display())]
    Newer { dir: PathBuf, version: i64 },
    #[error("the data folder {} belongs to node {stored}, not to node {configured}; set node.id={stored}, or use an empty folder", .dir.display())]
    OtherNode { dir: PathBuf, stored: i64, configured: i32 },
    #[error("{} is damaged; delete that file, and it will be written again", .0.display())]
    Damaged(PathBuf),
}

/// Holds the folder's lock until it is dropped.
pub struct DataDir {
    pub path: PathBuf,
    _lock: Box<dyn Send + Sync>,
}

impl DataDir {
    pub fn open(disk: &dyn Disk, path: &Path, node_id: i32) -> Result<Self, DataDirError> {
        let dir = path.to_owned();
        let io_error = |cause: io::Error| match cause.kind() {
            io::ErrorKind::WouldBlock => DataDirError::Locked(dir.clone()),
            _ => DataDirError::Io { dir: dir.clone(), cause },
        };
        disk.create_dir_all(path).map_err(io_error)?;
        if disk.exists(&path.join("meta.properties")).map_err(io_error)? {
            return Err(DataDirError::Kafka(dir));
        }
        let lock = disk.lock(&path.join(".lock")).map_err(io_error)?;
        let identity = path.join(IDENTITY_FILE);
        match read_file(disk, &identity, MAX_IDENTITY_BYTES) {
            Ok(text) => check_identity(&String::from_utf8_lossy(&text), path, node_id)?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let text = format!("format.version={FORMAT_VERSION}\nnode.id={node_id}\n");
                write_atomically(disk, &identity, text.as_bytes()).map_err(io_error)?;
            }
            Err(error) => return Err(io_error(error)),
        }
        Ok(Self { path: dir, _lock: lock })
    }

    pub fn metadata_dir(&self) -> PathBuf {
        self.path.join("metadata")
    }

    pub fn partition_dir(&self, topic: &str, index: i32) -> PathBuf {
        self.path.join(format!("{topic}-{index}"))
    }
}

fn check_identity(text: &str, dir: &Path, configured: i32) -> Result<(), DataDirError> {
    let number = |key: &str| {
        let value = text
            .lines()
            .find_map(|line| line.trim_start_matches('\u{feff}').trim().strip_prefix(key)?.strip_prefix('='));
        value
            .and_then(|value| value.trim().parse::<i64>().ok())
            .ok_or_else(|| DataDirError::Damaged(dir.join(IDENTITY_FILE)))
    };
    let version = number("format.version")?;
    if version > FORMAT_VERSION.into() {
        return Err(DataDirError::Newer { dir: dir.to_owned(), version });
    }
    match number("node.id")? {
        stored if stored == i64::from(configured) => Ok(()),
        stored => Err(DataDirError::OtherNode { dir: dir.to_owned(), stored, configured }),
    }
}

#[cfg(test)]
mod tests {
    use odraz_disk::MemoryDisk;

    use super::*;

    fn open_with(file: &str, text: &str) -> Result<DataDir, DataDirError> {
        let (disk, dir) = (MemoryDisk::new(), Path::new("/data"));
        disk.create_dir_all(dir).unwrap();
        write_atomically(&disk, &dir.join(file), text.as_bytes()).unwrap();
        DataDir::open(&disk, dir, 1)
    }

    #[test]
    fn refuses_folders_that_are_not_this_nodes() {
        assert!(open_with(IDENTITY_FILE, "\u{feff}format.version=1\r\nnode.id=1 \r\n").is_ok());
        assert!(matches!(open_with(IDENTITY_FILE, "format.version=2\n"), Err(DataDirError::Newer { .. })));
        assert!(matches!(
            open_with(IDENTITY_FILE, "format.version=1\nnode.id=7"),
            Err(DataDirError::OtherNode { .. })
        ));
        assert!(matches!(open_with(IDENTITY_FILE, "\0\0"), Err(DataDirError::Damaged(_))));
        assert!(matches!(open_with("meta.properties", "version=1"), Err(DataDirError::Kafka(_))));
    }
}

//! One data folder: its lock, and the files that say whose it is and how it was left.

use std::io;
use std::path::{Path, PathBuf};

use odraz_disk::{Disk, read_file, write_atomically};
use odraz_wire::Uuid;

const FORMAT_VERSION: u32 = 1;
const IDENTITY_FILE: &str = "odraz.properties";
const CLEAN_STOP_FILE: &str = "clean-stop";
const MAX_FILE_BYTES: u64 = 4096;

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
    #[error("the data folder {} belongs to cluster {stored}, but the metadata is that of cluster {found}; use the right folder or an empty one. To take its logs into this cluster, delete its {IDENTITY_FILE}", .dir.display())]
    OtherCluster { dir: PathBuf, stored: Uuid, found: Uuid },
    #[error("{} is damaged; delete that file, and it will be written again", .0.display())]
    Damaged(PathBuf),
}

/// Holds the folder's lock until it is dropped.
pub struct Folder {
    pub path: PathBuf,
    pub id: Uuid,
    node_id: i32,
    /// Known once the node has joined a cluster.
    cluster_id: Option<Uuid>,
    /// The broker epoch at the last stop, if every log here was durable then.
    pub clean_stop_epoch: Option<i64>,
    _lock: Box<dyn Send + Sync>,
}

impl Folder {
    /// `new_id` is used if the folder is new.
    pub fn open(disk: &dyn Disk, path: &Path, node_id: i32, new_id: Uuid) -> Result<Self, DataDirError> {
        let io_error = |cause| io_error(path, cause);
        disk.create_dir_all(path).map_err(io_error)?;
        if disk.exists(&path.join("meta.properties")).map_err(io_error)? {
            return Err(DataDirError::Kafka(path.to_owned()));
        }
        let lock = disk.lock(&path.join(".lock")).map_err(io_error)?;
        let mut folder = Self {
            path: path.to_owned(),
            id: new_id,
            node_id,
            cluster_id: None,
            clean_stop_epoch: None,
            _lock: lock,
        };
        match read_text(disk, &path.join(IDENTITY_FILE)).map_err(io_error)? {
            Some(text) => folder.read_identity(&text)?,
            None => folder
                .write_identity(disk, None)
                .and_then(|()| disk.sync_dir(odraz_disk::parent_dir(path)))
                .map_err(io_error)?,
        }
        folder.clean_stop_epoch = read_text(disk, &path.join(CLEAN_STOP_FILE))
            .map_err(io_error)?
            .and_then(|text| text.trim().parse().ok());
        Ok(folder)
    }

    fn read_identity(&mut self, text: &str) -> Result<(), DataDirError> {
        let dir = self.path.clone();
        let value = |key: &str| {
            text.lines().find_map(|line| {
                line.trim_start_matches('\u{feff}').trim().strip_prefix(key)?.strip_prefix('=')
            })
        };
        let damaged = || DataDirError::Damaged(dir.join(IDENTITY_FILE));
        let number =
            |key: &str| value(key).and_then(|value| value.trim().parse::<i64>().ok()).ok_or_else(damaged);
        let version = number("format.version")?;
        if version > FORMAT_VERSION.into() {
            return Err(DataDirError::Newer { dir, version });
        }
        let stored = number("node.id")?;
        if stored != i64::from(self.node_id) {
            return Err(DataDirError::OtherNode { dir, stored, configured: self.node_id });
        }
        self.id = value("directory.id").and_then(Uuid::parse).ok_or_else(damaged)?;
        self.cluster_id = value("cluster.id").map(|id| Uuid::parse(id).ok_or_else(damaged)).transpose()?;
        Ok(())
    }

    fn write_identity(&self, disk: &dyn Disk, cluster_id: Option<Uuid>) -> io::Result<()> {
        let cluster = cluster_id.map(|id| format!("cluster.id={id}\n")).unwrap_or_default();
        let text = format!(
            "format.version={FORMAT_VERSION}\nnode.id={}\ndirectory.id={}\n{cluster}",
            self.node_id, self.id
        );
        write_atomically(disk, &self.path.join(IDENTITY_FILE), text.as_bytes())
    }

    /// Refuses a folder of another cluster, and marks a new one as this cluster's.
    pub fn claim(&self, disk: &dyn Disk, found: Uuid) -> Result<(), DataDirError> {
        match self.cluster_id {
            Some(stored) if stored != found => {
                Err(DataDirError::OtherCluster { dir: self.path.clone(), stored, found })
            }
            Some(_) => Ok(()),
            None => self.write_identity(disk, Some(found)).map_err(|cause| io_error(&self.path, cause)),
        }
    }

    /// The file is never removed: it vouches only for this epoch, and each start gets a new one.
    pub fn mark_clean_stop(&self, disk: &dyn Disk, broker_epoch: i64) -> io::Result<()> {
        write_atomically(disk, &self.path.join(CLEAN_STOP_FILE), format!("{broker_epoch}\n").as_bytes())
    }

    /// Fails if the folder has gone away, as it does with its disk.
    pub fn probe(&self, disk: &dyn Disk) -> io::Result<()> {
        if disk.exists(&self.path.join(IDENTITY_FILE))? {
            Ok(())
        } else {
            Err(io::Error::other("its files are gone"))
        }
    }
}

fn io_error(dir: &Path, cause: io::Error) -> DataDirError {
    match cause.kind() {
        io::ErrorKind::WouldBlock => DataDirError::Locked(dir.to_owned()),
        _ => DataDirError::Io { dir: dir.to_owned(), cause },
    }
}

fn read_text(disk: &dyn Disk, path: &Path) -> io::Result<Option<String>> {
    match read_file(disk, path, MAX_FILE_BYTES) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        bytes => Ok(Some(String::from_utf8_lossy(&bytes?).into_owned())),
    }
}

#[cfg(test)]
mod tests {
    use odraz_disk::MemoryDisk;

    use super::*;

    fn open_with(file: &str, text: &str) -> Result<(), DataDirError> {
        let (disk, dir) = (MemoryDisk::new(), Path::new("/data"));
        disk.create_dir_all(dir).unwrap();
        write_atomically(&disk, &dir.join(file), text.as_bytes()).unwrap();
        Folder::open(&disk, dir, 1, Uuid::ZERO)?.claim(&disk, Uuid::ZERO)
    }

    #[test]
    fn refuses_folders_that_are_not_this_nodes() {
        let own = format!("\u{feff}format.version=1\r\nnode.id=1 \r\ndirectory.id={}\r\n", Uuid::ZERO);
        assert!(open_with(IDENTITY_FILE, &own).is_ok());
        let foreign = format!("{own}cluster.id={}", Uuid([1; 16]));
        assert!(matches!(open_with(IDENTITY_FILE, &foreign), Err(DataDirError::OtherCluster { .. })));
        assert!(matches!(open_with(IDENTITY_FILE, "format.version=2\n"), Err(DataDirError::Newer { .. })));
        assert!(matches!(
            open_with(IDENTITY_FILE, "format.version=1\nnode.id=7"),
            Err(DataDirError::OtherNode { .. })
        ));
        assert!(matches!(open_with(IDENTITY_FILE, "\0\0"), Err(DataDirError::Damaged(_))));
        assert!(matches!(open_with("meta.properties", "version=1"), Err(DataDirError::Kafka(_))));
    }
}

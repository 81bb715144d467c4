//! The file system behind a trait: the real one and a crashable one in memory.
//!
//! Durability follows POSIX: a file's contents last once [`File::sync`] returns, and its name once
//! [`Disk::sync_dir`] returns for its folder.

mod descriptors;
mod memory;
mod memory_tree;
mod os;

use std::fmt::Debug;
use std::io;
use std::path::Path;
use std::sync::Arc;

pub use memory::MemoryDisk;
pub use os::OsDisk;

/// The size of a volume, and how much of it this user may still fill.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Space {
    pub total_bytes: u64,
    pub free_bytes: u64,
    /// The same for folders that share their space.
    pub volume_id: u64,
}

pub trait Disk: Send + Sync + Debug {
    /// Opens an existing file for reading and writing.
    fn open(&self, path: &Path) -> io::Result<Arc<dyn File>>;
    /// Creates a file, or empties the one that exists.
    fn create(&self, path: &Path) -> io::Result<Arc<dyn File>>;
    /// The sorted names in a folder. Names that are not UTF-8 are left out.
    fn list(&self, dir: &Path) -> io::Result<Vec<String>>;
    fn create_dir_all(&self, dir: &Path) -> io::Result<()>;
    /// Closes a file or a folder to other users. New ones are closed already, but a restored backup may not be.
    fn make_private(&self, _path: &Path) -> io::Result<()> {
        Ok(())
    }
    /// Moves a file or a folder. Open handles follow it.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Open handles may go on working or fail, but never reach another file.
    fn remove_file(&self, path: &Path) -> io::Result<()>;
    fn remove_dir_all(&self, dir: &Path) -> io::Result<()>;
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;
    fn exists(&self, path: &Path) -> io::Result<bool>;
    fn space(&self, path: &Path) -> io::Result<Space>;
    /// Locks a file, creating it if need be, until the guard is dropped. Fails with
    /// [`io::ErrorKind::WouldBlock`] if it is locked already.
    fn lock(&self, path: &Path) -> io::Result<Box<dyn Send + Sync>>;
}

pub trait File: Send + Sync + Debug {
    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()>;
    /// A failed write may have stored a part of `bytes`.
    fn write_all_at(&self, bytes: &[u8], position: u64) -> io::Result<()>;
    fn len(&self) -> io::Result<u64>;
    fn set_len(&self, len: u64) -> io::Result<()>;
    /// Makes the contents and the length durable.
    fn sync(&self) -> io::Result<()>;
    /// The operating system's file, for `sendfile`. `None` for a file in memory.
    fn descriptor(&self) -> io::Result<Option<Arc<std::fs::File>>>;

    fn is_empty(&self) -> io::Result<bool> {
        Ok(self.len()? == 0)
    }
}

/// Reads a whole file. One above `max_bytes` fails with [`io::ErrorKind::FileTooLarge`].
pub fn read_file(disk: &dyn Disk, path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    let file = disk.open(path)?;
    let len = file.len()?;
    let Some(size) = usize::try_from(len).ok().filter(|_| len <= max_bytes) else {
        let message = format!("{} has {len} bytes, and the limit is {max_bytes}", path.display());
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
    };
    let mut bytes = vec![0; size];
    file.read_exact_at(&mut bytes, 0)?;
    Ok(bytes)
}

/// Replaces a file durably. A crash leaves the old contents or the new, and perhaps `<path>.tmp`.
pub fn write_atomically(disk: &dyn Disk, path: &Path, bytes: &[u8]) -> io::Result<()> {
    let temporary = path.with_added_extension("tmp");
    let file = disk.create(&temporary)?;
    let written = file.write_all_at(bytes, 0).and_then(|()| file.sync());
    if let Err(error) = written.and_then(|()| disk.rename(&temporary, path)) {
        // The first error is the one to report.
        let _ = disk.remove_file(&temporary);
        return Err(error);
    }
    disk.sync_dir(parent_dir(path))
}

/// The folder that holds `path`, which is `.` for a bare name.
pub fn parent_dir(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

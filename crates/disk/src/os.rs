//! The real file system.

use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;
use std::{fmt, fs, io};

use parking_lot::{Mutex, RwLock};

use crate::descriptors::{Descriptors, HandleId};
use crate::{Disk, File, Space};

/// The real file system. Handles outnumber descriptors: the least recently used are closed, and
/// reopened on demand. Files and folders are private to the user.
#[derive(Clone, Debug)]
pub struct OsDisk(Arc<Shared>);

struct Shared {
    descriptors: Mutex<Descriptors>,
    /// Held exclusively by a rename, so that nothing opens a path while its meaning changes.
    names: RwLock<()>,
}

impl fmt::Debug for Shared {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("..")
    }
}

impl OsDisk {
    pub fn new(max_open_files: usize) -> Self {
        let descriptors = Mutex::new(Descriptors::new(max_open_files));
        Self(Arc::new(Shared { descriptors, names: RwLock::new(()) }))
    }

    fn handle(&self, path: &Path, options: &fs::OpenOptions) -> io::Result<Arc<dyn File>> {
        let _names = self.0.names.read();
        let file = options.open(path)?;
        let identity = identity(&file)?;
        let mut descriptors = self.0.descriptors.lock();
        let id = descriptors.register(path);
        let _evicted = descriptors.store(id, Arc::new(file));
        drop(descriptors);
        Ok(Arc::new(OsFile { shared: self.0.clone(), id, identity }))
    }

    /// Removal is slow, so it holds no lock. The second pass catches handles opened meanwhile.
    fn remove(&self, path: &Path, remove: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        self.0.descriptors.lock().detach(path);
        let result = remove();
        self.0.descriptors.lock().detach(path);
        result
    }
}

fn read_write() -> fs::OpenOptions {
    let mut options = fs::OpenOptions::new();
    options.read(true).write(true).mode(0o600);
    options
}

fn identity(file: &fs::File) -> io::Result<(u64, u64)> {
    file.metadata().map(|metadata| (metadata.dev(), metadata.ino()))
}

impl Disk for OsDisk {
    fn open(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        self.handle(path, &read_write())
    }

    fn create(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        self.handle(path, read_write().create(true).truncate(true))
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in fs::read_dir(dir)? {
            names.extend(entry?.file_name().into_string());
        }
        names.sort_unstable();
        Ok(names)
    }

    fn create_dir_all(&self, dir: &Path) -> io::Result<()> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(dir)
    }

    fn make_private(&self, path: &Path) -> io::Result<()> {
        match fs::metadata(path)?.mode() {
            mode if mode & 0o077 == 0 => Ok(()),
            mode => fs::set_permissions(path, fs::Permissions::from_mode(mode & 0o7700)),
        }
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let _names = self.0.names.write();
        fs::rename(from, to)?;
        self.0.descriptors.lock().rename(from, to);
        Ok(())
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.remove(path, || fs::remove_file(path))
    }

    fn remove_dir_all(&self, dir: &Path) -> io::Result<()> {
        self.remove(dir, || fs::remove_dir_all(dir))
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        fs::File::open(dir)?.sync_all()
    }

    fn exists(&self, path: &Path) -> io::Result<bool> {
        path.try_exists()
    }

    fn space(&self, path: &Path) -> io::Result<Space> {
        let volume = rustix::fs::statvfs(path)?;
        Ok(Space {
            total_bytes: volume.f_blocks.saturating_mul(volume.f_frsize),
            free_bytes: volume.f_bavail.saturating_mul(volume.f_frsize),
            volume_id: std::os::unix::fs::MetadataExt::dev(&std::fs::metadata(path)?),
        })
    }

    fn lock(&self, path: &Path) -> io::Result<Box<dyn Send + Sync>> {
        let file = read_write().create(true).truncate(false).open(path)?;
        file.try_lock()?;
        Ok(Box::new(file))
    }
}

#[derive(Debug)]
struct OsFile {
    shared: Arc<Shared>,
    id: HandleId,
    /// Device and inode, which expose a file that another program has replaced.
    identity: (u64, u64),
}

impl OsFile {
    fn file(&self) -> io::Result<Arc<fs::File>> {
        if let Some(file) = self.shared.descriptors.lock().touch(self.id) {
            return Ok(file);
        }
        let gone = || io::Error::new(io::ErrorKind::NotFound, "the file was removed or replaced");
        let _names = self.shared.names.read();
        let path = self.shared.descriptors.lock().path(self.id).ok_or_else(gone)?;
        let file = Arc::new(read_write().open(path)?);
        // Inode numbers are reused, so a removal during the open must be ruled out as well.
        if identity(&file)? != self.identity || self.shared.descriptors.lock().path(self.id).is_none() {
            return Err(gone());
        }
        let _evicted = self.shared.descriptors.lock().store(self.id, file.clone());
        Ok(file)
    }
}

impl Drop for OsFile {
    fn drop(&mut self) {
        let _closed_after_unlocking = self.shared.descriptors.lock().unregister(self.id);
    }
}

impl File for OsFile {
    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        self.file()?.read_exact_at(buffer, position)
    }

    fn write_all_at(&self, bytes: &[u8], position: u64) -> io::Result<()> {
        self.file()?.write_all_at(bytes, position)
    }

    fn len(&self) -> io::Result<u64> {
        Ok(self.file()?.metadata()?.len())
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        self.file()?.set_len(len)
    }

    fn sync(&self) -> io::Result<()> {
        self.file()?.sync_data()
    }

    fn descriptor(&self) -> io::Result<Option<Arc<fs::File>>> {
        self.file().map(Some)
    }
}

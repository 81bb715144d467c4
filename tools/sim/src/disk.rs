//! A disk that one start of a node can change only while it lives.

use std::io;
use std::path::Path;
use std::sync::Arc;

use odraz_disk::{Disk, File, MemoryDisk, Space};

use crate::life::Life;

#[derive(Debug)]
pub struct Mortal<T> {
    pub inner: T,
    pub life: Arc<Life>,
}

impl<T> Mortal<T> {
    fn changing(&self) -> io::Result<&T> {
        self.life.begin_disk_change().map(|()| &self.inner)
    }

    fn wrap(&self, inner: Arc<dyn File>) -> Arc<dyn File> {
        Arc::new(Mortal { inner, life: self.life.clone() })
    }
}

impl Disk for Mortal<MemoryDisk> {
    fn open(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        Ok(self.wrap(self.inner.open(path)?))
    }

    fn create(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        Ok(self.wrap(self.changing()?.create(path)?))
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.inner.list(dir)
    }

    fn create_dir_all(&self, dir: &Path) -> io::Result<()> {
        self.changing()?.create_dir_all(dir)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.changing()?.rename(from, to)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.changing()?.remove_file(path)
    }

    fn remove_dir_all(&self, dir: &Path) -> io::Result<()> {
        self.changing()?.remove_dir_all(dir)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.changing()?.sync_dir(dir)
    }

    fn exists(&self, path: &Path) -> io::Result<bool> {
        self.inner.exists(path)
    }

    fn space(&self, path: &Path) -> io::Result<Space> {
        self.inner.space(path)
    }

    /// The lock is let go at once. A dead process holds none, but the tasks of a dead node would.
    fn lock(&self, path: &Path) -> io::Result<Box<dyn Send + Sync>> {
        drop(self.changing()?.lock(path)?);
        Ok(Box::new(()))
    }
}

impl File for Mortal<Arc<dyn File>> {
    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        self.inner.read_exact_at(buffer, position)
    }

    fn write_all_at(&self, bytes: &[u8], position: u64) -> io::Result<()> {
        self.changing()?.write_all_at(bytes, position)
    }

    fn len(&self) -> io::Result<u64> {
        self.inner.len()
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        self.changing()?.set_len(len)
    }

    fn sync(&self) -> io::Result<()> {
        self.changing()?.sync()
    }

    fn descriptor(&self) -> io::Result<Option<Arc<std::fs::File>>> {
        self.inner.descriptor()
    }
}

//! A disk in memory that can crash, fill up, fail and rot.

use std::collections::BTreeSet;
use std::fmt;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use crate::memory_tree::{Contents, Dice, Dir, Edit, Node, names};
use crate::{Disk, File, Space, parent_dir};

const DEFAULT_CAPACITY_BYTES: u64 = 1 << 40;

/// A disk for tests and simulation. Clones share their files. The root folder always exists.
#[derive(Clone)]
pub struct MemoryDisk(Arc<Mutex<Volume>>);

struct Volume {
    root: Node,
    /// Counts crashes. Handles and locks from an earlier boot are dead.
    boot: u64,
    capacity_bytes: u64,
    used_bytes: u64,
    syncs_fail: bool,
    sync_count: u64,
    changes_left: Option<u64>,
    locks: BTreeSet<PathBuf>,
}

impl Volume {
    fn begin_change(&mut self) -> io::Result<()> {
        if let Some(left) = &mut self.changes_left {
            *left = left.checked_sub(1).ok_or_else(|| io::Error::other("the disk has stopped"))?;
        }
        Ok(())
    }

    fn begin_sync(&mut self) -> io::Result<()> {
        self.begin_change()?;
        self.sync_count += 1;
        if self.syncs_fail { Err(io::Error::other("the disk failed to sync")) } else { Ok(()) }
    }

    fn free_bytes(&self) -> u64 {
        self.capacity_bytes.saturating_sub(self.used_bytes)
    }

    fn edit(&mut self, contents: &mut Contents, edit: Edit) {
        let before = contents.current.len() as u64;
        contents.edit(edit);
        if !contents.unlinked {
            self.used_bytes = (self.used_bytes + contents.current.len() as u64).saturating_sub(before);
        }
    }

    fn entry(&self, path: &Path) -> io::Result<(Arc<Mutex<Dir>>, String)> {
        let name = names(path).last().ok_or(ErrorKind::InvalidInput)?;
        Ok((self.root.find(parent_dir(path))?.dir()?, name))
    }

    fn find_or_create_file(&mut self, path: &Path) -> io::Result<Arc<Mutex<Contents>>> {
        if let Ok(node) = self.root.find(path) {
            return node.file();
        }
        let (dir, name) = self.entry(path)?;
        let contents = Arc::<Mutex<Contents>>::default();
        dir.lock().relink(vec![(name, Some(Node::File(contents.clone())))]);
        Ok(contents)
    }

    fn remove(&mut self, path: &Path, node: &Node) -> io::Result<()> {
        self.begin_change()?;
        let (dir, name) = self.entry(path)?;
        dir.lock().relink(vec![(name, None)]);
        self.used_bytes = self.used_bytes.saturating_sub(node.unlink());
        Ok(())
    }
}

impl Default for MemoryDisk {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Volume {
            root: Node::Dir(Arc::default()),
            boot: 0,
            capacity_bytes: DEFAULT_CAPACITY_BYTES,
            used_bytes: 0,
            syncs_fail: false,
            sync_count: 0,
            changes_left: None,
            locks: BTreeSet::new(),
        })))
    }
}

impl fmt::Debug for MemoryDisk {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("MemoryDisk")
    }
}

impl MemoryDisk {
    pub fn new() -> Self {
        Self::default()
    }

    /// Cuts the power. Each unsynced write is kept, torn or lost, and each unsynced change to a
    /// folder kept or lost, as `seed` decides. Open handles die, and locks are released.
    pub fn crash(&self, seed: u64) {
        let mut volume = self.0.lock();
        volume.used_bytes = volume.root.crash(&mut Dice(seed));
        volume.boot += 1;
        volume.changes_left = None;
        volume.locks.clear();
    }

    /// Lets `changes` more writes, syncs and changes of name succeed, and fails the rest until the
    /// next [`crash`](Self::crash). This puts a crash in the middle of an operation.
    pub fn stop_after(&self, changes: u64) {
        self.0.lock().changes_left = Some(changes);
    }

    /// A write beyond the capacity stores what fits, and fails with [`ErrorKind::StorageFull`].
    pub fn set_capacity(&self, capacity_bytes: u64) {
        self.0.lock().capacity_bytes = capacity_bytes;
    }

    pub fn used_bytes(&self) -> u64 {
        self.0.lock().used_bytes
    }

    pub fn fail_syncs(&self, fail: bool) {
        self.0.lock().syncs_fail = fail;
    }

    /// How many syncs of files and folders were asked for.
    pub fn sync_count(&self) -> u64 {
        self.0.lock().sync_count
    }

    /// Inverts one stored byte.
    pub fn flip_byte(&self, path: &Path, position: u64) -> io::Result<()> {
        let file = self.0.lock().root.find(path)?.file()?;
        let mut contents = file.lock();
        *contents.current.get_mut(index(position)?).ok_or(ErrorKind::UnexpectedEof)? ^= 0xff;
        if let Some(byte) = contents.durable.get_mut(index(position)?) {
            *byte ^= 0xff;
        }
        Ok(())
    }
}

fn index(position: u64) -> io::Result<usize> {
    usize::try_from(position).map_err(|_| ErrorKind::InvalidInput.into())
}

impl Disk for MemoryDisk {
    fn open(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        let volume = self.0.lock();
        let contents = volume.root.find(path)?.file()?;
        Ok(Arc::new(MemoryFile { disk: self.clone(), boot: volume.boot, contents }))
    }

    fn create(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        let mut volume = self.0.lock();
        volume.begin_change()?;
        let contents = volume.find_or_create_file(path)?;
        volume.edit(&mut contents.lock(), Edit::Resize(0));
        Ok(Arc::new(MemoryFile { disk: self.clone(), boot: volume.boot, contents }))
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        Ok(self.0.lock().root.find(dir)?.dir()?.lock().current.keys().cloned().collect())
    }

    fn create_dir_all(&self, dir: &Path) -> io::Result<()> {
        let mut volume = self.0.lock();
        volume.begin_change()?;
        let mut parent = volume.root.clone().dir()?;
        for name in names(dir) {
            let existing = parent.lock().current.get(&name).cloned();
            let child = existing.unwrap_or_else(|| {
                let child = Node::Dir(Arc::default());
                parent.lock().relink(vec![(name, Some(child.clone()))]);
                child
            });
            parent = child.dir()?;
        }
        Ok(())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut volume = self.0.lock();
        volume.begin_change()?;
        let node = volume.root.find(from)?;
        let ((from_dir, from_name), (to_dir, to_name)) = (volume.entry(from)?, volume.entry(to)?);
        if to.starts_with(from) {
            return if to == from { Ok(()) } else { Err(ErrorKind::InvalidInput.into()) };
        }
        if let Ok(replaced) = volume.root.find(to) {
            if matches!(&replaced, Node::Dir(dir) if !dir.lock().current.is_empty()) {
                return Err(ErrorKind::DirectoryNotEmpty.into());
            }
            volume.used_bytes = volume.used_bytes.saturating_sub(replaced.unlink());
        }
        if Arc::ptr_eq(&from_dir, &to_dir) {
            to_dir.lock().relink(vec![(from_name, None), (to_name, Some(node))]);
        } else {
            from_dir.lock().relink(vec![(from_name, None)]);
            to_dir.lock().relink(vec![(to_name, Some(node))]);
        }
        Ok(())
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        let mut volume = self.0.lock();
        let file = volume.root.find(path)?.file()?;
        volume.remove(path, &Node::File(file))
    }

    fn remove_dir_all(&self, dir: &Path) -> io::Result<()> {
        let mut volume = self.0.lock();
        let found = volume.root.find(dir)?.dir()?;
        volume.remove(dir, &Node::Dir(found))
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        let mut volume = self.0.lock();
        volume.begin_sync()?;
        volume.root.find(dir)?.dir()?.lock().sync();
        Ok(())
    }

    fn exists(&self, path: &Path) -> io::Result<bool> {
        Ok(self.0.lock().root.find(path).is_ok())
    }

    fn space(&self, _path: &Path) -> io::Result<Space> {
        let volume = self.0.lock();
        Ok(Space { total_bytes: volume.capacity_bytes, free_bytes: volume.free_bytes(), volume_id: 0 })
    }

    fn lock(&self, path: &Path) -> io::Result<Box<dyn Send + Sync>> {
        let mut volume = self.0.lock();
        volume.find_or_create_file(path)?;
        if !volume.locks.insert(path.to_owned()) {
            return Err(ErrorKind::WouldBlock.into());
        }
        Ok(Box::new(LockGuard { disk: self.clone(), boot: volume.boot, path: path.to_owned() }))
    }
}

struct LockGuard {
    disk: MemoryDisk,
    boot: u64,
    path: PathBuf,
}

impl Drop for LockGuard {
    fn drop(&mut self) {
        let mut volume = self.disk.0.lock();
        if volume.boot == self.boot {
            volume.locks.remove(&self.path);
        }
    }
}

struct MemoryFile {
    disk: MemoryDisk,
    boot: u64,
    contents: Arc<Mutex<Contents>>,
}

impl fmt::Debug for MemoryFile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("MemoryFile")
    }
}

impl MemoryFile {
    fn enter(&self) -> io::Result<(MutexGuard<'_, Volume>, MutexGuard<'_, Contents>)> {
        let volume = self.disk.0.lock();
        if volume.boot != self.boot {
            return Err(io::Error::other("the file was opened before the disk crashed"));
        }
        Ok((volume, self.contents.lock()))
    }
}

impl File for MemoryFile {
    fn read_exact_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        let (_volume, contents) = self.enter()?;
        let rest = contents.current.get(index(position)?..).unwrap_or_default();
        buffer.copy_from_slice(rest.get(..buffer.len()).ok_or(ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write_all_at(&self, bytes: &[u8], position: u64) -> io::Result<()> {
        let (mut volume, mut contents) = self.enter()?;
        volume.begin_change()?;
        let room = volume.free_bytes().saturating_add(contents.current.len() as u64).saturating_sub(position);
        let fitting = &bytes[..index(room.min(bytes.len() as u64))?];
        volume.edit(&mut contents, Edit::Write { position: index(position)?, bytes: fitting.to_vec() });
        if fitting.len() < bytes.len() { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    fn len(&self) -> io::Result<u64> {
        Ok(self.enter()?.1.current.len() as u64)
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        let (mut volume, mut contents) = self.enter()?;
        volume.begin_change()?;
        if len.saturating_sub(contents.current.len() as u64) > volume.free_bytes() {
            return Err(ErrorKind::StorageFull.into());
        }
        volume.edit(&mut contents, Edit::Resize(index(len)?));
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let (mut volume, mut contents) = self.enter()?;
        volume.begin_sync()?;
        contents.sync();
        Ok(())
    }

    fn descriptor(&self) -> io::Result<Option<Arc<std::fs::File>>> {
        Ok(None)
    }
}

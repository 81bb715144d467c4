//! Which handles have an open descriptor, and where the others can be reopened.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) type HandleId = u64;

#[derive(Debug, Default)]
struct Handle {
    /// `None` once the file is removed or replaced.
    path: Option<PathBuf>,
    descriptor: Option<Arc<fs::File>>,
    last_use: u64,
}

/// Methods return the descriptors they let go of, because closing one can be slow and so belongs
/// outside the lock on this table.
#[derive(Debug, Default)]
pub(crate) struct Descriptors {
    max_open: usize,
    clock: u64,
    handles: BTreeMap<HandleId, Handle>,
    open_by_last_use: BTreeMap<u64, HandleId>,
    by_path: BTreeSet<(PathBuf, HandleId)>,
}

impl Descriptors {
    pub fn new(max_open: usize) -> Self {
        Self { max_open: max_open.max(1), ..Self::default() }
    }

    pub fn register(&mut self, path: &Path) -> HandleId {
        self.clock += 1;
        self.handles.insert(self.clock, Handle::default());
        self.set_path(self.clock, Some(path.to_owned()));
        self.clock
    }

    pub fn unregister(&mut self, id: HandleId) -> Option<Arc<fs::File>> {
        self.set_path(id, None);
        let handle = self.handles.remove(&id)?;
        self.open_by_last_use.remove(&handle.last_use);
        handle.descriptor
    }

    /// The handle's descriptor if it is open, which counts as a use.
    pub fn touch(&mut self, id: HandleId) -> Option<Arc<fs::File>> {
        let handle = self.handles.get_mut(&id)?;
        let descriptor = handle.descriptor.clone()?;
        self.open_by_last_use.remove(&handle.last_use);
        self.clock += 1;
        handle.last_use = self.clock;
        self.open_by_last_use.insert(self.clock, id);
        Some(descriptor)
    }

    /// Stores a descriptor, and returns the one that had to make room.
    pub fn store(&mut self, id: HandleId, descriptor: Arc<fs::File>) -> Option<Arc<fs::File>> {
        self.handles.get_mut(&id)?.descriptor = Some(descriptor);
        self.touch(id);
        if self.open_by_last_use.len() <= self.max_open {
            return None;
        }
        let (_, oldest) = self.open_by_last_use.pop_first()?;
        self.handles.get_mut(&oldest)?.descriptor.take()
    }

    pub fn path(&self, id: HandleId) -> Option<PathBuf> {
        self.handles.get(&id)?.path.clone()
    }

    /// Bars handles at or under `root` from reopening.
    pub fn detach(&mut self, root: &Path) {
        for (_, id) in self.under(root) {
            self.set_path(id, None);
        }
    }

    pub fn rename(&mut self, from: &Path, to: &Path) {
        if from == to {
            return;
        }
        self.detach(to);
        for (path, id) in self.under(from) {
            let below = path.components().skip(from.components().count());
            self.set_path(id, Some(to.components().chain(below).collect()));
        }
    }

    fn under(&self, root: &Path) -> Vec<(PathBuf, HandleId)> {
        let from_root = self.by_path.range((root.to_owned(), 0)..);
        from_root.take_while(|(path, _)| path.starts_with(root)).cloned().collect()
    }

    fn set_path(&mut self, id: HandleId, path: Option<PathBuf>) {
        let Some(handle) = self.handles.get_mut(&id) else { return };
        if let Some(old) = std::mem::replace(&mut handle.path, path.clone()) {
            self.by_path.remove(&(old, id));
        }
        self.by_path.extend(path.map(|path| (path, id)));
    }
}

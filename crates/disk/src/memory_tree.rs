//! Files and folders in memory, each with its durable state and the changes made since.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Component, Path};
use std::sync::Arc;

use parking_lot::Mutex;

/// SplitMix64. A crash must replay from its seed on every platform and release.
pub(crate) struct Dice(pub u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % bound.max(1) as u64) as usize
    }
}

pub(crate) enum Edit {
    Write { position: usize, bytes: Vec<u8> },
    Resize(usize),
}

impl Edit {
    fn apply(&self, data: &mut Vec<u8>) {
        match self {
            Self::Resize(len) => data.resize(*len, 0),
            Self::Write { bytes, .. } if bytes.is_empty() => {}
            Self::Write { position, bytes } => {
                let end = position + bytes.len();
                data.resize(data.len().max(end), 0);
                data[*position..end].copy_from_slice(bytes);
            }
        }
    }
}

#[derive(Default)]
pub(crate) struct Contents {
    pub current: Vec<u8>,
    pub durable: Vec<u8>,
    unsynced: Vec<Edit>,
    /// No name leads here any more, so the file takes up no space.
    pub unlinked: bool,
}

impl Contents {
    pub fn edit(&mut self, edit: Edit) {
        edit.apply(&mut self.current);
        self.unsynced.push(edit);
    }

    pub fn sync(&mut self) {
        for edit in self.unsynced.drain(..) {
            edit.apply(&mut self.durable);
        }
    }

    fn crash(&mut self, dice: &mut Dice) {
        let intact = dice.below(self.unsynced.len() + 1);
        for mut edit in self.unsynced.split_off(intact) {
            match (dice.below(3), &mut edit) {
                (0, _) => continue,
                (1, Edit::Write { bytes, .. }) => bytes.truncate(dice.below(bytes.len())),
                _ => {}
            }
            self.unsynced.push(edit);
        }
        self.sync();
        self.current.clone_from(&self.durable);
        self.unlinked = false;
    }
}

#[derive(Clone)]
pub(crate) enum Node {
    File(Arc<Mutex<Contents>>),
    Dir(Arc<Mutex<Dir>>),
}

/// Names to set or clear. They survive a crash together or not at all.
pub(crate) type Relink = Vec<(String, Option<Node>)>;

#[derive(Default)]
pub(crate) struct Dir {
    pub current: BTreeMap<String, Node>,
    durable: BTreeMap<String, Node>,
    unsynced: Vec<Relink>,
}

fn apply(relink: &Relink, entries: &mut BTreeMap<String, Node>) {
    for (name, node) in relink {
        match node {
            Some(node) => entries.insert(name.clone(), node.clone()),
            None => entries.remove(name),
        };
    }
}

impl Dir {
    pub fn relink(&mut self, relink: Relink) {
        apply(&relink, &mut self.current);
        self.unsynced.push(relink);
    }

    pub fn sync(&mut self) {
        for relink in self.unsynced.drain(..) {
            apply(&relink, &mut self.durable);
        }
    }
}

pub(crate) fn names(path: &Path) -> impl Iterator<Item = String> {
    path.components().filter_map(|component| match component {
        Component::Normal(name) => Some(name.to_string_lossy().into_owned()),
        _ => None,
    })
}

impl Node {
    pub fn find(&self, path: &Path) -> io::Result<Node> {
        names(path).try_fold(self.clone(), |node, name| {
            let child = node.dir()?.lock().current.get(&name).cloned();
            child.ok_or_else(|| ErrorKind::NotFound.into())
        })
    }

    pub fn dir(self) -> io::Result<Arc<Mutex<Dir>>> {
        match self {
            Self::Dir(dir) => Ok(dir),
            Self::File(_) => Err(ErrorKind::NotADirectory.into()),
        }
    }

    pub fn file(self) -> io::Result<Arc<Mutex<Contents>>> {
        match self {
            Self::File(contents) => Ok(contents),
            Self::Dir(_) => Err(ErrorKind::IsADirectory.into()),
        }
    }

    /// Marks every file here as removed, and returns the bytes that this frees.
    pub fn unlink(&self) -> u64 {
        match self {
            Self::Dir(dir) => dir.lock().current.values().map(Self::unlink).sum(),
            Self::File(contents) => {
                let mut contents = contents.lock();
                contents.unlinked = true;
                contents.current.len() as u64
            }
        }
    }

    /// Loses some of what is not durable, and returns the bytes that remain.
    pub fn crash(&self, dice: &mut Dice) -> u64 {
        match self {
            Self::File(contents) => {
                let mut contents = contents.lock();
                contents.crash(dice);
                contents.current.len() as u64
            }
            Self::Dir(dir) => {
                let mut dir = dir.lock();
                dir.unsynced.retain(|_| dice.below(3) != 0);
                dir.sync();
                dir.current = dir.durable.clone();
                dir.current.values().map(|node| node.crash(dice)).sum()
            }
        }
    }
}

//! Putting a cleaned segment in the place of its run: first in memory, then on disk.

use std::path::PathBuf;
use std::sync::Arc;

use super::Compaction;
use super::pass::{Cleaned, Prepared};
use crate::Log;
use crate::codec::stored_fields;
use crate::error::{IoContext, Result, if_found};
use crate::folder::{CLEANED, Folder, LOG};
use crate::segment::Ranges;
use crate::state::State;

/// A segment whose file may still have the name that its pass gave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Swap {
    pub base: i64,
    pub pass: u64,
}
stored_fields!(Swap: base, pass);

impl Swap {
    pub fn path(&self, folder: &Folder) -> PathBuf {
        folder.path(self.base, &format!("{}.{CLEANED}", self.pass))
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Swaps {
    /// Numbers the passes, so that no checkpoint can take a new file for one that it names.
    pub passes: u64,
    pub unnamed: Vec<Swap>,
}
stored_fields!(Swaps: passes, unnamed);

/// Gives cleaned files their segments' names, once a durable checkpoint lists them. Safe to repeat.
pub(crate) fn name_files(folder: &Folder, swaps: &[Swap]) -> Result<()> {
    for swap in swaps {
        let path = swap.path(folder);
        if_found(folder.disk.rename(&path, &folder.path(swap.base, LOG)).during("rename", &path))?;
    }
    if swaps.is_empty() { Ok(()) } else { folder.sync_dir(&folder.dir) }
}

impl Log {
    /// Shows readers what [`Compaction::prepare`] has made. The next flush makes that durable and frees the old
    /// files. Returns whether the pass goes on.
    pub fn swap(&mut self, pass: &mut Compaction) -> bool {
        let shared = self.shared.clone();
        let mut state = shared.state.lock();
        if state.revision != pass.revision || !Arc::ptr_eq(&shared, &pass.shared) {
            return false;
        }
        match pass.prepared.take() {
            Some(Prepared::Run(cleaned)) => {
                self.flushing.dropped.extend(&cleaned.run.merged);
                self.flushing.swaps.unnamed.push(Swap { base: cleaned.run.base, pass: pass.number });
                let _closed_after_unlocking = state.replace_run(*cleaned);
                state.cleaning_reach = state.cleaning_reach.max(pass.reach());
                pass.revision = state.revision;
                drop(state);
                true
            }
            Some(Prepared::End(offset)) => {
                state.cleaned_offset = offset;
                state.changes += 1;
                false
            }
            None => false,
        }
    }
}

impl State {
    fn replace_run(&mut self, cleaned: Cleaned) -> impl Sized + use<> {
        let Cleaned { run, mut segment, output, removed_markers } = cleaned;
        if let Some(output) = output {
            segment.file = output.file.clone();
            output.keep();
        }
        let first = self.sealed.partition_point(|sealed| sealed.base() < run.base);
        let mut old: Vec<_> = self.sealed.drain(first..=first + run.merged.len()).collect();
        self.aborts.retain(|entry| removed_markers.binary_search(&entry.marker_offset).is_err());
        self.changes += 1;

        segment.snapshot = old.first_mut().and_then(|first| first.snapshot.take());
        segment.summary.first_append_ms =
            old.iter().map(|old| old.summary.first_append_ms).max().unwrap_or(0);
        segment.checked = Ranges::default();
        segment.index_max_timestamp();
        segment.set_aborts(&self.aborts);
        (segment.changed_at, segment.swapped_at) = (self.changes, self.changes);
        self.sealed.insert(first, segment);
        self.revise();
        old
    }
}

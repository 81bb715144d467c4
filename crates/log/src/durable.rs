//! Making appended batches durable without a checkpoint. Recovery finds them by scanning.

use std::sync::Arc;

use odraz_disk::{File, parent_dir};

use crate::LogReader;
use crate::error::{IoContext, Result};
use crate::folder::LOG;
use crate::state::State;

/// A segment that was sealed after the last sync. It counts even once it has left the log, as
/// recovery reaches later segments only through it.
#[derive(Debug)]
pub(crate) struct Rolled {
    pub base: i64,
    pub file: Arc<dyn File>,
    /// The log's change count at the roll.
    pub changes: u64,
    /// Where the log ended, if the next segment begins further on. Only a checkpoint bridges that.
    pub gap_from: Option<i64>,
}

#[derive(Debug, Default)]
pub(crate) struct Durability {
    pub offset: i64,
    pub rolled: Vec<Rolled>,
    /// Whether the names of the folder and its first segment are durable.
    pub has_folder: bool,
    /// Rises with each truncation, which voids the syncs in progress.
    cuts: u64,
}

impl Durability {
    /// Notes a checkpoint that was taken at this change count and log end.
    pub fn checkpointed(&mut self, changes: u64, end: i64) {
        self.rolled.retain(|rolled| rolled.changes > changes);
        (self.offset, self.has_folder) = (self.offset.max(end), true);
    }

    pub fn cut(&mut self, end: i64) {
        self.offset = self.offset.min(end);
        self.cuts += 1;
    }
}

struct DataSync {
    files: Vec<(i64, Arc<dyn File>)>,
    has_new_names: bool,
    is_first: bool,
    end: i64,
    changes: u64,
    cuts: u64,
}

impl DataSync {
    fn plan(state: &State) -> Option<Self> {
        let Durability { offset, rolled, has_folder, cuts } = &state.durability;
        let end = rolled.iter().find_map(|rolled| rolled.gap_from).unwrap_or(state.offsets.end);
        let sealed = rolled.iter().map(|rolled| (rolled.base, rolled.file.clone()));
        (end > *offset).then(|| Self {
            files: sealed.chain([(state.active.base(), state.active.file.clone())]).collect(),
            has_new_names: !has_folder || !rolled.is_empty(),
            is_first: !has_folder,
            end,
            changes: state.changes,
            cuts: *cuts,
        })
    }
}

impl LogReader {
    /// Everything below this offset survives a power cut. Only a truncation lowers it.
    pub fn durable_offset(&self) -> i64 {
        self.shared.state.lock().durability.offset
    }

    /// Makes the batches appended so far durable, and returns the [durable offset](Self::durable_offset).
    /// That takes one sync, a few more after a roll, and none if nothing is new. Appends go on meanwhile.
    ///
    /// After the log has jumped beyond its end, the offset stays before the jump until the next flush.
    pub fn sync_data(&self) -> Result<i64> {
        loop {
            self.shared.folder.check_writable()?;
            let state = self.shared.state.lock();
            let Some(sync) = DataSync::plan(&state) else { return Ok(state.durability.offset) };
            drop(state);
            let result = self.run_sync(&sync);

            let mut state = self.shared.state.lock();
            let durability = &mut state.durability;
            let is_void = durability.cuts != sync.cuts;
            let first_base = durability.rolled.first().map(|rolled| rolled.base);
            let was_overtaken = sync.files.first().map(|(base, _)| *base) != first_base;
            match result {
                Ok(()) if is_void => {}
                Ok(()) => {
                    durability
                        .rolled
                        .retain(|rolled| rolled.changes > sync.changes || rolled.gap_from.is_some());
                    (durability.offset, durability.has_folder) = (durability.offset.max(sync.end), true);
                    return Ok(durability.offset);
                }
                // A flush has let go of the file meanwhile.
                Err(error)
                    if error.is_not_found() && (is_void || (sync.files.len() > 1 && was_overtaken)) => {}
                Err(error) => return Err(error),
            }
        }
    }

    fn run_sync(&self, sync: &DataSync) -> Result<()> {
        let folder = &self.shared.folder;
        for (base, file) in &sync.files {
            match file.sync().or_else(|error| Err(error).during("sync", &folder.path(*base, LOG))) {
                Err(error) if error.is_not_found() => return Err(error),
                result => folder.fatal(result)?,
            }
        }
        if sync.has_new_names {
            folder.sync_dir(&folder.dir)?;
        }
        if sync.is_first {
            folder.sync_dir(parent_dir(&folder.dir))?;
        }
        // The kernel reports a lost write once, and a flush may have been the one to hear of it.
        folder.check_writable()
    }
}

//! The long part of compaction, which needs no lock.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use odraz_records::{Batch, BatchHeader};
use parking_lot::Mutex;

use super::filter::{Filter, Verdict};
use super::output::Output;
use super::plan::Run;
use super::{CompactionPolicy, Swap};
use crate::cursor::Cursor;
use crate::error::{LogError, Result};
use crate::flush::Turn;
use crate::scan::{Scanner, Step};
use crate::segment::{Mark, Ranges, Segment};
use crate::state::{Shared, State};
use crate::{Log, snapshot};

/// One pass over a log. Call [`prepare`](Self::prepare) and [`Log::swap`] in turns until either gives false.
/// It can be dropped at any point.
#[derive(Debug)]
#[must_use]
pub struct Compaction {
    pub(super) shared: Arc<Shared>,
    turn: Arc<Mutex<Turn>>,
    /// Any other change to the log's segments voids the pass.
    pub(super) revision: u64,
    pub(super) number: u64,
    index_interval_bytes: u64,
    runs: VecDeque<Run>,
    /// Where the dirty part begins, until its keys are mapped.
    unmapped_from: Option<i64>,
    filter: Filter,
    /// The producers whose transactions go on beyond the mapped keys, and an offset above all their markers.
    unended: BTreeSet<i64>,
    high_watermark: i64,
    pub(super) prepared: Option<Prepared>,
    is_over: bool,
}

#[derive(Debug)]
pub(super) enum Prepared {
    Run(Box<Cleaned>),
    /// Every run is done, and the log is clean below this offset.
    End(i64),
}

#[derive(Debug)]
pub(super) struct Cleaned {
    pub run: Run,
    pub segment: Segment,
    /// `None` while the result equals the run's first segment.
    pub output: Option<Output>,
    /// Sorted.
    pub removed_markers: Vec<i64>,
}

/// Why work on a run ended early.
enum Halt {
    Stopped,
    Failed(LogError),
}

impl From<LogError> for Halt {
    fn from(error: LogError) -> Self {
        Self::Failed(error)
    }
}

type GoOn<'a> = &'a dyn Fn() -> bool;

fn or_stop(goes_on: bool) -> Result<(), Halt> {
    if goes_on { Ok(()) } else { Err(Halt::Stopped) }
}

impl Compaction {
    pub(super) fn new(
        log: &Log,
        state: &State,
        runs: VecDeque<Run>,
        dirty: Range<i64>,
        policy: CompactionPolicy,
        now_ms: i64,
    ) -> Self {
        Self {
            shared: log.shared.clone(),
            turn: log.flushing.turn.clone(),
            revision: state.revision,
            number: log.flushing.swaps.passes,
            index_interval_bytes: log.config.index_interval_bytes,
            runs,
            unmapped_from: Some(dirty.start),
            filter: Filter::new(policy, now_ms, dirty.end, &state.aborts, &log.producers),
            unended: BTreeSet::new(),
            high_watermark: state.offsets.high_watermark,
            prepared: None,
            is_over: false,
        }
    }

    /// Works until there is something for [`Log::swap`]. False if the pass is over: it is done or void, or
    /// `go_on` has refused, which is asked before each batch. Damage that it finds is passed over next time.
    pub fn prepare(&mut self, go_on: &dyn Fn() -> bool) -> Result<bool> {
        if self.prepared.is_some() || self.is_over {
            return Ok(self.prepared.is_some());
        }
        let result = self.next_step(go_on);
        self.is_over = !matches!(result, Ok(Prepared::Run(_)));
        match result {
            Ok(prepared) => self.prepared = Some(prepared),
            Err(Halt::Failed(error)) if self.is_current() => return Err(error),
            Err(_) => {}
        }
        Ok(self.prepared.is_some())
    }

    /// The end of what the pass goes by. That includes the markers which tell it how transactions ended.
    pub(super) fn reach(&self) -> i64 {
        if self.unended.is_empty() { self.filter.end_offset } else { self.high_watermark }
    }

    fn is_current(&self) -> bool {
        self.shared.state.lock().revision == self.revision
    }

    fn next_step(&mut self, go_on: GoOn<'_>) -> Result<Prepared, Halt> {
        if let Some(first_dirty) = self.unmapped_from.take() {
            self.map_keys(first_dirty, go_on)?;
        }
        while let Some(run) = self.runs.pop_front().filter(|run| run.base < self.filter.end_offset) {
            if run.is_damaged {
                self.filter.pass_over_damage();
            } else if let cleaned @ Cleaned { output: Some(_), .. } = self.clean(run, go_on)? {
                return Ok(Prepared::Run(Box::new(cleaned)));
            }
        }
        Ok(Prepared::End(self.filter.end_offset))
    }

    fn map_keys(&mut self, first_dirty: i64, go_on: GoOn<'_>) -> Result<(), Halt> {
        let dirty = self.runs.iter().filter(|run| !run.is_damaged && run.end_offset > first_dirty);
        for base in dirty.flat_map(Run::bases).collect::<Vec<_>>() {
            self.walk(base, first_dirty, go_on, |pass, scanner, at, header| {
                if header.base_offset >= pass.filter.end_offset {
                    return Ok(false);
                }
                if header.is_control() {
                    pass.unended.remove(&header.producer_id);
                } else if header.is_transactional() {
                    pass.unended.insert(header.producer_id);
                }
                if let Some(bytes) = pass.load(scanner, at, header)? {
                    pass.filter.learn(Batch { header: *header, bytes }, first_dirty);
                }
                Ok(true)
            })?;
        }
        Ok(())
    }

    fn clean(&mut self, run: Run, go_on: GoOn<'_>) -> Result<Cleaned, Halt> {
        let mut cleaned = self.begin_run(run)?;
        for base in cleaned.run.bases().collect::<Vec<_>>() {
            self.walk(base, base, go_on, |pass, scanner, at, header| {
                let bytes = pass.load(scanner, at, header)?;
                let verdict = pass.filter.judge(header, bytes)?;
                pass.carry_out(verdict, &mut cleaned, scanner, (at, header), go_on).map(|()| true)
            })?;
        }
        if let Some(output) = &mut cleaned.output {
            output.sync()?;
        }
        Ok(cleaned)
    }

    fn begin_run(&mut self, run: Run) -> Result<Cleaned, Halt> {
        let mut state = self.shared.state.lock();
        let first = state.segment_mut(run.base).ok_or(Halt::Stopped)?;
        let (segment, unwritten) = (Segment::new(run.base, first.file.clone()), first.snapshot.clone());
        drop(state);
        // A replay begins with this snapshot, and must find an end to each transaction that is open in it.
        let producers = match unwritten {
            Some(bytes) => snapshot::decode(&bytes, run.base),
            None => snapshot::load(&self.shared.folder, run.base)?,
        };
        let open = producers.unwrap_or_default().open_transactions();
        self.filter.awaiting_marker.extend(open.iter().map(|transaction| transaction.producer_id));
        let output = (!run.merged.is_empty()).then(|| self.create_output(run.base)).transpose()?;
        Ok(Cleaned { run, segment, output, removed_markers: Vec::new() })
    }

    fn carry_out(
        &self,
        verdict: Verdict,
        cleaned: &mut Cleaned,
        scanner: &mut Scanner,
        (at, header): (Mark, &BatchHeader),
        go_on: GoOn<'_>,
    ) -> Result<(), Halt> {
        if cleaned.output.is_none() && !matches!(verdict, Verdict::Keep) {
            let output = cleaned.output.insert(self.create_output(cleaned.run.base)?);
            or_stop(output.copy(scanner, 0..at.position, go_on)?)?;
        }
        match verdict {
            Verdict::Keep => {
                if let Some(output) = &mut cleaned.output {
                    or_stop(output.copy(
                        scanner,
                        at.position..Mark::after_batch(at.position, header).position,
                        go_on,
                    )?)?;
                }
                cleaned.segment.push_batch(header, self.index_interval_bytes);
            }
            Verdict::Replace(bytes) => {
                cleaned.output.iter_mut().try_for_each(|output| output.push(&bytes))?;
                let header = BatchHeader::parse(&bytes).map_err(LogError::from)?;
                cleaned.segment.push_batch(&header, self.index_interval_bytes);
            }
            Verdict::Remove => {
                cleaned.removed_markers.extend(header.is_control().then(|| header.last_offset()))
            }
        }
        Ok(())
    }

    fn create_output(&self, base: i64) -> Result<Output, Halt> {
        // Deleting the log waits for this turn, so no file appears in a folder that is being removed.
        let _turn = self.turn.lock();
        or_stop(self.is_current())?;
        let folder = &self.shared.folder;
        Ok(Output::create(folder.disk.clone(), Swap { base, pass: self.number }.path(folder))?)
    }

    fn load<'a>(&self, scanner: &'a mut Scanner, at: Mark, header: &BatchHeader) -> Result<Option<&'a [u8]>> {
        let fits = header.size_bytes() <= self.filter.policy.max_batch_bytes;
        fits.then(|| scanner.whole_bytes(at.position, header.size_bytes())).transpose()
    }

    /// Visits the batches of a segment that end after `from`, until `visit` gives false.
    fn walk(
        &mut self,
        base: i64,
        from: i64,
        go_on: GoOn<'_>,
        mut visit: impl FnMut(&mut Self, &mut Scanner, Mark, &BatchHeader) -> Result<bool, Halt>,
    ) -> Result<(), Halt> {
        let shared = self.shared.clone();
        let state = shared.state.lock();
        let index = state.sealed.binary_search_by_key(&base, Segment::base).ok();
        let index = index.filter(|_| state.revision == self.revision).ok_or(Halt::Stopped)?;
        let mut cursor = Cursor::new(&shared, &state, &state.sealed[index]);
        drop(state);
        // Every batch is verified afresh, as a new CRC would hide damage for good.
        cursor.scanner.checked = Ranges::default();
        let mut at = cursor.seek(from)?;
        loop {
            or_stop(go_on() && self.is_current())?;
            match cursor.scanner.step(at)? {
                Step::Batch(header) if visit(self, &mut cursor.scanner, at, &header)? => {
                    at = Mark::after_batch(at.position, &header);
                }
                Step::Batch(_) | Step::End => return Ok(()),
                Step::Damage(damage) => {
                    cursor.finish(None);
                    return Err(LogError::Damaged(damage).into());
                }
            }
        }
    }
}

//! Which records of one partition a share group may be given, holds, or has finished. It runs on the partition's leader.

use std::ops::Range;
use std::sync::Arc;

use odraz_settings::ShareSettings;
use odraz_wire::messages::share_fetch::AcquiredRecords;
use odraz_wire::{ApiError, ErrorCode};

use super::{ShareProgress, StoredRun};

const GAP: i8 = 0;
const RELEASE: i8 = 2;
const RENEW: i8 = 4;

#[derive(Debug, Clone, PartialEq, Eq)]
enum State {
    Available,
    Locked {
        member: Arc<str>,
        until_ms: i64,
    },
    /// Accepted, rejected, given up, or no record at all.
    Finished,
}

#[derive(Debug, Clone)]
struct Run {
    offsets: Range<i64>,
    state: State,
    delivery_count: i16,
}

impl Run {
    fn is_held_by(&self, holder: &str) -> bool {
        matches!(&self.state, State::Locked { member, .. } if **member == *holder)
    }

    fn finish(&mut self) {
        (self.state, self.delivery_count) = (State::Finished, 0);
    }

    fn release(&mut self, settings: &ShareSettings) {
        self.state = State::Available;
        if self.delivery_count >= settings.delivery_limit {
            self.finish();
        }
    }
}

/// A batch of the log.
#[derive(Debug, Clone)]
pub struct BatchSpan {
    pub offsets: Range<i64>,
    /// False for control batches, empty ones, and those of an aborted transaction that the group must not see.
    pub is_deliverable: bool,
}

/// What a member asks for.
#[derive(Debug, Clone)]
pub struct Demand {
    pub member: Arc<str>,
    pub max_records: i64,
    /// Otherwise the batch in which `max_records` is reached goes out whole.
    pub is_strict: bool,
}

#[derive(Debug, Clone)]
pub struct Acknowledgement {
    pub first_offset: i64,
    pub last_offset: i64,
    /// One for all offsets, or one for each.
    pub types: Vec<i8>,
}

#[derive(Debug)]
pub struct Deliveries {
    start_offset: i64,
    /// They follow each other from the start offset on, without a hole.
    runs: Vec<Run>,
}

impl Deliveries {
    /// Forgets whatever `progress` says of offsets from `log_end` on, as other records will come there.
    pub fn restore(progress: &ShareProgress, log_end: i64) -> Self {
        let mut deliveries = Self { start_offset: progress.start_offset.min(log_end), runs: Vec::new() };
        for stored in &progress.runs {
            for run in deliveries.span(stored.first_offset..stored.end_offset.min(log_end)) {
                run.state = if stored.is_finished { State::Finished } else { State::Available };
                run.delivery_count = stored.delivery_count;
            }
        }
        deliveries.tidy();
        deliveries
    }

    /// What must outlive this leader. A delivery that is still under way does not count yet.
    pub fn progress(&self) -> ShareProgress {
        let mut runs = Vec::<StoredRun>::new();
        for run in &self.runs {
            let is_finished = run.state == State::Finished;
            let delivery_count = run.delivery_count - i16::from(matches!(run.state, State::Locked { .. }));
            let Range { start: first_offset, end: end_offset } = run.offsets;
            match runs.last_mut() {
                _ if !is_finished && delivery_count == 0 => {}
                Some(last)
                    if (last.end_offset, last.is_finished, last.delivery_count)
                        == (first_offset, is_finished, delivery_count) =>
                {
                    last.end_offset = end_offset
                }
                _ => runs.push(StoredRun { first_offset, end_offset, is_finished, delivery_count }),
            }
        }
        ShareProgress { start_offset: self.start_offset, runs }
    }

    fn end_offset(&self) -> i64 {
        self.runs.last().map_or(self.start_offset, |run| run.offsets.end)
    }

    fn window_end(&self, settings: &ShareSettings) -> i64 {
        self.start_offset.saturating_add(settings.max_record_locks)
    }

    /// Where to read. `None` while the records in flight leave no room.
    pub fn next_offset(&self, settings: &ShareSettings) -> Option<i64> {
        let available = self.runs.iter().find(|run| run.state == State::Available);
        let offset = available.map_or(self.end_offset(), |run| run.offsets.start);
        (offset < self.window_end(settings)).then_some(offset)
    }

    /// Locks records of `batches`, which are all that the log holds from `read_offset` up to their end.
    pub fn acquire(
        &mut self,
        read_offset: i64,
        batches: &[BatchSpan],
        demand: &Demand,
        settings: &ShareSettings,
        now_ms: i64,
    ) -> Vec<AcquiredRecords> {
        self.pass_over_gaps(read_offset, batches);
        let until_ms = now_ms.saturating_add(settings.lock_duration_ms.into());
        let window_end = self.window_end(settings);
        let (mut acquired, mut wanted) = (Vec::<AcquiredRecords>::new(), demand.max_records);
        'batches: for batch in batches.iter().filter(|batch| batch.is_deliverable) {
            if wanted <= 0 || batch.offsets.start >= window_end {
                break;
            }
            let runs = self.span(batch.offsets.start..batch.offsets.end.min(window_end));
            let available: Vec<Run> =
                runs.iter().filter(|run| run.state == State::Available).cloned().collect();
            for Run { mut offsets, delivery_count, .. } in available {
                let delivery_count = delivery_count.saturating_add(1);
                // A last try goes alone, so that a record that kills its consumer takes no others with it.
                let is_last_try = delivery_count >= settings.delivery_limit && settings.delivery_limit > 2;
                if (is_last_try && !acquired.is_empty()) || (demand.is_strict && wanted <= 0) {
                    break 'batches;
                } else if is_last_try {
                    offsets.end = offsets.start + 1;
                } else if demand.is_strict {
                    offsets.end = offsets.end.min(offsets.start.saturating_add(wanted));
                }
                for run in self.span(offsets.clone()) {
                    run.state = State::Locked { member: demand.member.clone(), until_ms };
                    run.delivery_count = delivery_count;
                }
                wanted -= offsets.end - offsets.start;
                let (first_offset, last_offset) = (offsets.start, offsets.end - 1);
                match acquired.last_mut() {
                    Some(last)
                        if (last.last_offset + 1, last.delivery_count) == (first_offset, delivery_count) =>
                    {
                        last.last_offset = last_offset
                    }
                    _ => acquired.push(AcquiredRecords { first_offset, last_offset, delivery_count }),
                }
                if is_last_try {
                    break 'batches;
                }
            }
        }
        self.tidy();
        acquired
    }

    fn pass_over_gaps(&mut self, mut offset: i64, batches: &[BatchSpan]) {
        for batch in batches {
            let gap_end = if batch.is_deliverable { batch.offsets.start } else { batch.offsets.end };
            let gap = self.span(offset..gap_end);
            gap.iter_mut().filter(|run| run.state == State::Available).for_each(Run::finish);
            offset = batch.offsets.end;
        }
        self.tidy();
    }

    /// Applies all of a member's acknowledgements, or none.
    pub fn acknowledge(
        &mut self,
        member: &str,
        acknowledgements: &[Acknowledgement],
        may_renew: bool,
        settings: &ShareSettings,
        now_ms: i64,
    ) -> Result<(), ApiError> {
        let verdicts = verdicts(acknowledgements, may_renew)?;
        if !settings.allows_renewal && verdicts.iter().any(|(_, verdict)| *verdict == RENEW) {
            return Err(
                ErrorCode::INVALID_RECORD_STATE.because("the group has share.renew.acknowledge.enable=false")
            );
        }
        let checked = verdicts.iter().try_for_each(|(offsets, verdict)| {
            let is_due =
                |run: &Run| run.is_held_by(member) || (*verdict == GAP && run.state == State::Finished);
            if offsets.end <= self.end_offset() && self.span(offsets.clone()).iter().all(is_due) {
                return Ok(());
            }
            Err(ErrorCode::INVALID_RECORD_STATE.because(format!(
                "the member does not hold all of offsets {} to {}; its lock may have run out",
                offsets.start,
                offsets.end - 1
            )))
        });
        let until_ms = now_ms.saturating_add(settings.lock_duration_ms.into());
        for (offsets, verdict) in verdicts.into_iter().filter(|_| checked.is_ok()) {
            for run in self.span(offsets) {
                match verdict {
                    RELEASE => run.release(settings),
                    RENEW => run.state = State::Locked { member: member.into(), until_ms },
                    _ => run.finish(),
                }
            }
        }
        self.tidy();
        checked
    }

    /// Takes back all that a member holds, and says whether there was any.
    pub fn release_member(&mut self, member: &str, settings: &ShareSettings) -> bool {
        self.release_where(|run| run.is_held_by(member), settings)
    }

    /// Ends the locks that have run out, and follows the log's start. Says whether either changed anything.
    pub fn catch_up(&mut self, log_start: i64, settings: &ShareSettings, now_ms: i64) -> bool {
        let has_lost_records = log_start > self.start_offset;
        self.span(self.start_offset..log_start).iter_mut().for_each(Run::finish);
        let is_over = |run: &Run| matches!(run.state, State::Locked { until_ms, .. } if until_ms <= now_ms);
        self.release_where(is_over, settings) || has_lost_records
    }

    fn release_where(&mut self, is_over: impl Fn(&Run) -> bool, settings: &ShareSettings) -> bool {
        let mut has_released = false;
        for run in self.runs.iter_mut().filter(|run| is_over(run)) {
            run.release(settings);
            has_released = true;
        }
        self.tidy();
        has_released
    }

    /// The runs that make up exactly those of `offsets` that are not below the start.
    fn span(&mut self, offsets: Range<i64>) -> &mut [Run] {
        let first = offsets.start.max(self.start_offset);
        if first >= offsets.end {
            return &mut [];
        }
        if offsets.end > self.end_offset() {
            let offsets = self.end_offset()..offsets.end;
            self.runs.push(Run { offsets, state: State::Available, delivery_count: 0 });
        }
        let positions = self.cut(first)..self.cut(offsets.end);
        &mut self.runs[positions]
    }

    /// Makes a run begin at `offset`, and returns its position.
    fn cut(&mut self, offset: i64) -> usize {
        let position = self.runs.partition_point(|run| run.offsets.end <= offset);
        let Some(run) = self.runs.get_mut(position).filter(|run| run.offsets.start < offset) else {
            return position;
        };
        let tail = Run { offsets: offset..run.offsets.end, ..run.clone() };
        run.offsets.end = offset;
        self.runs.insert(position + 1, tail);
        position + 1
    }

    /// Joins equal neighbours, and moves the start past what is finished.
    fn tidy(&mut self) {
        self.runs.dedup_by(|next, run| {
            let is_same = (&next.state, next.delivery_count) == (&run.state, run.delivery_count);
            if is_same {
                run.offsets.end = next.offsets.end;
            }
            is_same
        });
        if self.runs.first().is_some_and(|run| run.state == State::Finished) {
            self.start_offset = self.runs.remove(0).offsets.end;
        }
    }
}

/// Ten times the most records that a partition can lock.
const MAX_VERDICTS: usize = 100_000;

/// The acknowledgements as ranges of one type each.
fn verdicts(
    acknowledgements: &[Acknowledgement],
    may_renew: bool,
) -> Result<Vec<(Range<i64>, i8)>, ApiError> {
    let invalid = |fault: &str| ErrorCode::INVALID_REQUEST.because(fault);
    let mut verdicts = Vec::<(Range<i64>, i8)>::new();
    for Acknowledgement { first_offset, last_offset, types } in acknowledgements {
        let floor = verdicts.last().map_or(0, |(offsets, _)| offsets.end);
        if !(floor..=*last_offset).contains(first_offset) || *last_offset == i64::MAX {
            return Err(invalid("acknowledged offsets must rise, and must not overlap"));
        }
        if !types.iter().all(|verdict| (GAP..RENEW).contains(verdict) || (may_renew && *verdict == RENEW)) {
            return Err(invalid(
                "an acknowledgement has an unknown type, or renews in a request that does not say so",
            ));
        }
        let (mut first, end) = (*first_offset, last_offset + 1);
        if types.len() != 1 && types.len() as i64 != end - first {
            return Err(invalid("an acknowledgement needs one type, or one for each offset"));
        }
        for equal in types.chunk_by(i8::eq) {
            let next = if types.len() == 1 { end } else { first + equal.len() as i64 };
            verdicts.extend(equal.first().map(|verdict| (first..next, *verdict)));
            first = next;
            if verdicts.len() > MAX_VERDICTS {
                return Err(invalid("the request acknowledges more records than can be locked"));
            }
        }
    }
    Ok(verdicts)
}

//! What a pass keeps of each batch.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use odraz_records::{Batch, BatchBuilder, BatchHeader, ControlType, Record, Records};

use super::CompactionPolicy;
use super::key_map::KeyMap;
use crate::error::Result;
use crate::index::AbortEntry;
use crate::producers::Producers;

pub(super) enum Verdict {
    Keep,
    Remove,
    Replace(Vec<u8>),
}

/// The batch from which a replay would learn a live producer's state.
#[derive(Debug, PartialEq, Eq)]
enum LastBatch {
    Data { last_offset: i64 },
    Marker { epoch: i16, timestamp: i64 },
}

#[derive(Debug)]
pub(super) struct Filter {
    pub policy: CompactionPolicy,
    now_ms: i64,
    keys: KeyMap,
    /// The map knows the keys below this offset. Nothing from here on is touched.
    pub end_offset: i64,
    /// By producer, in order. Offsets tell apart the producers that share an ID across a reset.
    aborted: BTreeMap<i64, Vec<RangeInclusive<i64>>>,
    last_batches: BTreeMap<i64, LastBatch>,
    /// The producers whose next marker is needed, as their transaction has left a trace.
    pub awaiting_marker: BTreeSet<i64>,
    /// Also set once records with unknown keys have been passed, which any later tombstone may be hiding.
    keeps_tombstones: bool,
    keeps_markers: bool,
}

impl Filter {
    pub fn new(
        policy: CompactionPolicy,
        now_ms: i64,
        end_offset: i64,
        aborts: &[AbortEntry],
        producers: &Producers,
    ) -> Self {
        let mut aborted = BTreeMap::<_, Vec<_>>::new();
        for entry in aborts.iter().filter(|entry| entry.first_offset < end_offset) {
            aborted.entry(entry.producer_id).or_default().push(entry.first_offset..=entry.marker_offset);
        }
        let last_batches = producers.by_id.iter().map(|(id, state)| match state.batches.last() {
            Some(batch) => (*id, LastBatch::Data { last_offset: batch.last_offset }),
            None => (*id, LastBatch::Marker { epoch: state.epoch, timestamp: state.last_timestamp }),
        });
        Self {
            policy,
            now_ms,
            keys: KeyMap::new(policy.key_map_bytes),
            end_offset,
            aborted,
            last_batches: last_batches.collect(),
            awaiting_marker: BTreeSet::new(),
            keeps_tombstones: policy.keeps_tombstones_and_markers,
            keeps_markers: policy.keeps_tombstones_and_markers,
        }
    }

    /// Maps a batch's keys from `first_offset` on. If the map fills up, the pass ends at that record.
    pub fn learn(&mut self, batch: Batch<'_>, first_offset: i64) {
        if batch.header.is_control() || self.is_aborted(&batch.header) {
            return;
        }
        let Some(records) = self.open(batch) else { return };
        for record in records.iter().flatten().filter(|record| record.offset >= first_offset) {
            if record.key.is_some_and(|key| !self.keys.insert(key, record.offset)) {
                self.end_offset = record.offset;
                return;
            }
        }
    }

    pub fn pass_over_damage(&mut self) {
        (self.keeps_tombstones, self.keeps_markers) = (true, true);
    }

    /// Takes the batches in order. `bytes` is `None` for one that is too large to load.
    pub fn judge(&mut self, header: &BatchHeader, bytes: Option<&[u8]>) -> Result<Verdict> {
        let batch = bytes.map(|bytes| Batch { header: *header, bytes });
        if header.base_offset >= self.end_offset {
            return Ok(Verdict::Keep);
        }
        if header.is_control() {
            return batch.map_or(Ok(Verdict::Keep), |batch| self.judge_control(batch));
        }
        if header.is_transactional() {
            self.awaiting_marker.insert(header.producer_id);
        }
        if header.is_empty() || self.is_aborted(header) {
            return self.without_records(header);
        }
        let Some(records) = batch.and_then(|batch| self.open(batch)) else {
            self.keeps_tombstones = true;
            return Ok(Verdict::Keep);
        };
        self.judge_records(header, &records)
    }

    fn judge_records(&self, header: &BatchHeader, records: &Records<'_>) -> Result<Verdict> {
        let drops_tombstones = self.is_past_horizon(header) && !self.keeps_tombstones;
        let mut has_tombstone = false;
        let stays = |record: Record<'_>| {
            // As in Kafka, a record without a key goes.
            let is_latest = |key| self.keys.latest(key).is_none_or(|latest| latest <= record.offset);
            let stays = record.offset >= self.end_offset
                || (record.key.is_some_and(is_latest) && (record.value.is_some() || !drops_tombstones));
            has_tombstone |= stays && record.value.is_none();
            stays
        };
        let staying: Vec<bool> = records.iter().flatten().map(stays).collect();
        if !staying.contains(&true) {
            return self.without_records(header);
        }
        let starts_clock = has_tombstone && header.next_offset() <= self.end_offset;
        let horizon_ms = header.delete_horizon_ms().or(starts_clock.then(|| self.new_horizon_ms()));
        if !staying.contains(&false) && horizon_ms == header.delete_horizon_ms() {
            return Ok(Verdict::Keep);
        }
        let kept =
            records.iter().flatten().zip(staying).filter_map(|(record, stays)| stays.then_some(record));
        rebuild(header, horizon_ms, kept)
    }

    fn judge_control(&mut self, batch: Batch<'_>) -> Result<Verdict> {
        let header = &batch.header;
        match batch.control().map(|control| control.map(|control| control.kind)) {
            Ok(None) => return self.without_records(header),
            Ok(Some(ControlType::Abort | ControlType::Commit)) => {}
            Ok(Some(ControlType::PidReset)) => {
                self.awaiting_marker.clear();
                return Ok(Verdict::Keep);
            }
            Ok(Some(ControlType::Other(_))) | Err(_) => return Ok(Verdict::Keep),
        }
        if self.awaiting_marker.remove(&header.producer_id) || self.keeps_markers {
            return Ok(Verdict::Keep);
        }
        if self.is_past_horizon(header) {
            // Kafka would leave an empty control batch, on which some clients fail.
            return Ok(if self.must_stay(header) { Verdict::Keep } else { Verdict::Remove });
        }
        match self.open(batch).filter(|_| header.delete_horizon_ms().is_none()) {
            Some(records) => rebuild(header, Some(self.new_horizon_ms()), records.iter().flatten()),
            None => Ok(Verdict::Keep),
        }
    }

    fn without_records(&self, header: &BatchHeader) -> Result<Verdict> {
        match (self.must_stay(header), header.is_empty()) {
            (false, _) => Ok(Verdict::Remove),
            (true, true) => Ok(Verdict::Keep),
            (true, false) => rebuild(header, None, std::iter::empty()),
        }
    }

    /// Readers need the last batch of the range to reach its end, and producers their own to go on.
    fn must_stay(&self, header: &BatchHeader) -> bool {
        let this = if header.is_control() {
            LastBatch::Marker { epoch: header.producer_epoch, timestamp: header.max_timestamp }
        } else {
            LastBatch::Data { last_offset: header.last_offset() }
        };
        header.next_offset() >= self.end_offset || self.last_batches.get(&header.producer_id) == Some(&this)
    }

    fn is_aborted(&self, header: &BatchHeader) -> bool {
        let Some(spans) = self.aborted.get(&header.producer_id).filter(|_| header.is_transactional()) else {
            return false;
        };
        let next = spans.get(spans.partition_point(|span| *span.end() < header.base_offset));
        next.is_some_and(|span| span.contains(&header.base_offset))
    }

    fn is_past_horizon(&self, header: &BatchHeader) -> bool {
        header.delete_horizon_ms().is_some_and(|horizon_ms| horizon_ms <= self.now_ms)
    }

    fn new_horizon_ms(&self) -> i64 {
        self.now_ms.saturating_add(self.policy.delete_retention_ms.max(0))
    }

    /// `None` unless every record is well formed, and in order within the batch's offsets.
    fn open<'a>(&self, batch: Batch<'a>) -> Option<Records<'a>> {
        let records = batch.records(self.policy.max_batch_bytes).ok()?;
        let mut free = batch.header.base_offset..batch.header.next_offset();
        for record in &records {
            free.start = Some(record.ok()?.offset).filter(|offset| free.contains(offset))? + 1;
        }
        Some(records)
    }
}

fn rebuild<'a>(
    header: &BatchHeader,
    horizon_ms: Option<i64>,
    records: impl Iterator<Item = Record<'a>>,
) -> Result<Verdict> {
    let mut builder = BatchBuilder::replacing(header, horizon_ms);
    for record in records {
        builder.push_record(&record);
    }
    Ok(Verdict::Replace(builder.build()?))
}

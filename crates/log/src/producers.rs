//! What the batches of a log say about their producers and transactions.

use std::collections::BTreeMap;

use odraz_records::{BatchHeader, Control, ControlType};

use crate::codec::stored_fields;
use crate::index::AbortEntry;

/// As many as a producer may have in flight.
const REMEMBERED_BATCHES: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProducerBatch {
    pub first_sequence: i32,
    pub last_sequence: i32,
    pub first_offset: i64,
    pub last_offset: i64,
    pub timestamp: i64,
}
stored_fields!(ProducerBatch: first_sequence, last_sequence, first_offset, last_offset, timestamp);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProducerState {
    pub epoch: i16,
    /// The last five batches of this epoch, oldest first.
    pub batches: Vec<ProducerBatch>,
    pub last_timestamp: i64,
    /// From the last marker, or -1.
    pub coordinator_epoch: i32,
    /// Where the open transaction begins.
    pub transaction_first_offset: Option<i64>,
    pub history: TransactionHistory,
}
stored_fields!(ProducerState: epoch, batches, last_timestamp, coordinator_epoch, transaction_first_offset, history);

/// What it takes to match a producer's transactions with those in other partitions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TransactionHistory {
    /// The time of the open transaction's first batch, which is the producer's to choose.
    pub first_batch_ms: Option<i64>,
    /// By the broker's clock.
    pub last_marker_ms: Option<i64>,
    /// The last one that made records visible.
    pub last_commit: Option<Commit>,
}
stored_fields!(TransactionHistory: first_batch_ms, last_marker_ms, last_commit);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Commit {
    /// That of the records.
    pub epoch: i16,
    /// Higher than `epoch` if each transaction has an epoch of its own.
    pub marker_epoch: i16,
    pub first_offset: i64,
    pub marker_offset: i64,
    /// The later of its first batch and the marker before that.
    pub began_ms: i64,
    pub last_batch_ms: i64,
    pub marker_ms: i64,
}
stored_fields!(Commit: epoch, marker_epoch, first_offset, marker_offset, began_ms, last_batch_ms, marker_ms);

impl ProducerState {
    /// What a commit marker would make of the open transaction.
    fn commit(&self, marker: &BatchHeader) -> Option<Commit> {
        Some(Commit {
            epoch: self.epoch,
            marker_epoch: marker.producer_epoch,
            first_offset: self.transaction_first_offset?,
            marker_offset: marker.last_offset(),
            began_ms: self.history.first_batch_ms.max(self.history.last_marker_ms).unwrap_or(-1),
            last_batch_ms: self.last_timestamp,
            marker_ms: marker.max_timestamp,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpenTransaction {
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub first_offset: i64,
    pub coordinator_epoch: i32,
}

/// What one batch did to the open transactions.
#[derive(Default)]
pub(crate) struct Ended {
    /// Where the earliest transaction that it ended began.
    pub first_offset: Option<i64>,
    pub abort: Option<AbortEntry>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Producers {
    pub by_id: BTreeMap<i64, ProducerState>,
    /// The producer of each open transaction, under its first offset.
    open: BTreeMap<i64, i64>,
    /// No batch from this offset on has changed anything here.
    pub unchanged_from: i64,
}
stored_fields!(Producers: by_id, open, unchanged_from);

impl Producers {
    pub fn at(offset: i64, by_id: BTreeMap<i64, ProducerState>) -> Self {
        let open =
            by_id.iter().filter_map(|(id, state)| Some((state.transaction_first_offset?, *id))).collect();
        Self { by_id, open, unchanged_from: offset }
    }

    pub fn apply(&mut self, header: &BatchHeader, control: Option<Control>) -> Ended {
        if control.is_some_and(|control| control.kind == ControlType::PidReset) {
            let first_offset = self.first_open_offset();
            *self = Self::at(header.next_offset(), BTreeMap::new());
            return Ended { first_offset, abort: None };
        }
        if !header.has_producer_id() {
            return Ended::default();
        }
        match control {
            Some(marker @ Control { kind: ControlType::Abort | ControlType::Commit, .. }) => {
                return self.apply_marker(header, marker);
            }
            _ if header.is_control() => {}
            _ => self.apply_data(header),
        }
        Ended::default()
    }

    fn touch(&mut self, header: &BatchHeader) -> &mut ProducerState {
        self.unchanged_from = header.next_offset();
        let state = self.by_id.entry(header.producer_id).or_insert_with(|| ProducerState {
            epoch: header.producer_epoch,
            batches: Vec::new(),
            last_timestamp: -1,
            coordinator_epoch: -1,
            transaction_first_offset: None,
            history: TransactionHistory::default(),
        });
        if state.epoch != header.producer_epoch {
            state.epoch = header.producer_epoch;
            state.batches.clear();
        }
        state.last_timestamp = header.max_timestamp;
        state
    }

    fn apply_data(&mut self, header: &BatchHeader) {
        let state = self.touch(header);
        if state.batches.len() >= REMEMBERED_BATCHES {
            state.batches.remove(0);
        }
        state.batches.push(ProducerBatch {
            first_sequence: header.base_sequence,
            last_sequence: header.last_sequence(),
            first_offset: header.base_offset,
            last_offset: header.last_offset(),
            timestamp: header.max_timestamp,
        });
        if header.is_transactional() && state.transaction_first_offset.is_none() {
            state.transaction_first_offset = Some(header.base_offset);
            state.history.first_batch_ms = Some(header.max_timestamp);
            self.open.insert(header.base_offset, header.producer_id);
        }
    }

    fn apply_marker(&mut self, header: &BatchHeader, marker: Control) -> Ended {
        let committer = self.by_id.get(&header.producer_id).filter(|_| marker.kind == ControlType::Commit);
        let commit = committer.and_then(|state| state.commit(header));
        let state = self.touch(header);
        state.history = TransactionHistory {
            first_batch_ms: None,
            last_marker_ms: Some(header.max_timestamp),
            last_commit: commit.or(state.history.last_commit),
        };
        state.coordinator_epoch = marker.coordinator_epoch;
        let Some(first_offset) = state.transaction_first_offset.take() else { return Ended::default() };
        self.open.remove(&first_offset);
        let abort = (marker.kind == ControlType::Abort).then(|| AbortEntry {
            version: 0,
            producer_id: header.producer_id,
            first_offset,
            marker_offset: header.last_offset(),
            last_stable: self.first_open_offset().unwrap_or(header.next_offset()),
        });
        Ended { first_offset: Some(first_offset), abort }
    }

    pub fn first_open_offset(&self) -> Option<i64> {
        self.open.keys().next().copied()
    }

    pub fn open_transactions(&self) -> Vec<OpenTransaction> {
        let describe = |(&first_offset, &producer_id): (&i64, &i64)| {
            let &ProducerState { epoch, coordinator_epoch, .. } = self.by_id.get(&producer_id)?;
            Some(OpenTransaction { producer_id, producer_epoch: epoch, first_offset, coordinator_epoch })
        };
        self.open.iter().filter_map(describe).collect()
    }
}

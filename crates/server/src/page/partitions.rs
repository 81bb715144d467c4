//! One partition as the page shows it.

use odraz_metadata::{MirrorState, PartitionRecord};
use odraz_wire::mirror::DescribedPartition;
use odraz_wire::write_back::{WriteBackState, WriteBackStatus};
use serde::Serialize;

use super::{clipped, known};

/// A partition's state, error and lag in one word. The worst comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Condition {
    Failed,
    Blocked,
    Error,
    Behind,
    Paused,
    Unknown,
    Warning,
    Stopping,
    Preparing,
    Healthy,
    WritingBack,
    Stopped,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Lag {
    pub records: i64,
    pub ms: Option<i64>,
    pub bytes: Option<i64>,
}

impl Lag {
    fn is_above(self, max_lag_ms: i64) -> bool {
        self.records > 0 && self.ms.is_none_or(|ms| ms > max_lag_ms)
    }
}

/// Amounts since some start, or per second.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Flow {
    pub bytes: f64,
    pub records: f64,
}

impl Flow {
    fn counted(bytes: i64, records: i64) -> Option<Self> {
        Some(Self { bytes: known(bytes)? as f64, records: known(records)? as f64 })
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Partition {
    pub index: i32,
    pub condition: Condition,
    state: &'static str,
    pub cause: Option<String>,
    leader: Option<i64>,
    source_offset: Option<i64>,
    pub destination_offset: Option<i64>,
    pub lag: Option<Lag>,
    pub last_contact_ms: Option<i64>,
    pub rate: Option<Flow>,
    /// The source is then Kafka, which follows this cluster. Lag, contact and rate are those of that direction.
    pub is_written_back: bool,
    /// In either direction.
    #[serde(skip)]
    pub is_copying: bool,
    /// In the previous sample.
    #[serde(skip)]
    pub before: Option<Condition>,
    #[serde(skip)]
    pub copied: Option<Flow>,
}

impl Partition {
    /// `previous` was sampled `elapsed_ms` ago.
    pub fn new(
        record: &PartitionRecord,
        status: &DescribedPartition,
        previous: Option<&Self>,
        elapsed_ms: i64,
        max_lag_ms: i64,
    ) -> Self {
        let mut now = match &status.write_back {
            Some(write_back) => Self::written_back(record, write_back, max_lag_ms),
            None => Self::mirrored(record, status, max_lag_ms),
        };
        // Each leader has counters of its own for each direction, which begin at zero when it starts.
        let is_same_counter =
            |it: &&Self| (it.leader, it.is_written_back) == (now.leader, now.is_written_back);
        let readings = now.copied.zip(previous.filter(is_same_counter).and_then(|it| it.copied));
        now.rate =
            readings.filter(|(now, then)| now.bytes >= then.bytes && elapsed_ms > 0).map(|(now, then)| {
                let per_second = |amount: f64| amount.max(0.0) * 1000.0 / elapsed_ms as f64;
                Flow {
                    bytes: per_second(now.bytes - then.bytes),
                    records: per_second(now.records - then.records),
                }
            });
        now.before = previous.map(|previous| previous.condition);
        now
    }

    fn written_back(record: &PartitionRecord, status: &WriteBackStatus, max_lag_ms: i64) -> Self {
        let lag = status.lag().map(|records| Lag { records, ms: known(status.lag_ms), bytes: None });
        let error = status.error_message.as_deref().filter(|error| !error.is_empty());
        let condition = match (status.state, lag) {
            (WriteBackState::Failed, _) => Condition::Failed,
            (WriteBackState::Blocked, _) => Condition::Blocked,
            _ if error.is_some() => Condition::Error,
            (WriteBackState::Preparing, _) => Condition::Preparing,
            (_, None) => Condition::Unknown,
            (_, Some(lag)) if lag.is_above(max_lag_ms) => Condition::Behind,
            _ => Condition::WritingBack,
        };
        Self {
            index: record.index,
            condition,
            state: status.state.name(),
            cause: error.map(clipped),
            leader: known(record.leader.into()),
            source_offset: known(status.kafka_offset),
            destination_offset: known(status.local_offset),
            lag,
            last_contact_ms: known(status.last_contact_ms),
            rate: None,
            is_written_back: true,
            is_copying: matches!(status.state, WriteBackState::Writing | WriteBackState::Blocked),
            before: None,
            copied: Flow::counted(status.written_bytes, status.written_records),
        }
    }

    fn mirrored(record: &PartitionRecord, status: &DescribedPartition, max_lag_ms: i64) -> Self {
        let state = record.mirror_state().unwrap_or(MirrorState::Stopped);
        // Until the cut, the log's end says nothing about how much is copied.
        let awaits_cut = record.alignment().is_some() || record.owed_cut(record.leader).is_some();
        let destination_offset = known(status.destination_offset).filter(|_| !awaits_cut);
        let (source_offset, leader) = (known(status.source_offset), known(record.leader.into()));
        let lag = source_offset.zip(destination_offset).map(|(source, destination)| Lag {
            records: (source - destination).max(0),
            ms: known(status.lag_ms),
            bytes: known(status.lag_bytes),
        });
        let error = status.error_message.as_deref().filter(|error| !error.is_empty());
        let doubt = doubt(status);
        let condition = match (state, lag) {
            (MirrorState::Failed, _) => Condition::Failed,
            (MirrorState::Stopped, _) => Condition::Stopped,
            (MirrorState::Stopping, _) => Condition::Stopping,
            (MirrorState::Pausing | MirrorState::Paused, _) => Condition::Paused,
            _ if error.is_some() => Condition::Error,
            (_, None) => Condition::Unknown,
            (_, Some(lag)) if lag.is_above(max_lag_ms) => Condition::Behind,
            _ if doubt.is_some() => Condition::Warning,
            _ => Condition::Healthy,
        };
        Self {
            index: record.index,
            condition,
            state: state.name(),
            cause: error.or(doubt.as_deref()).map(clipped),
            leader,
            source_offset,
            destination_offset,
            lag,
            last_contact_ms: known(status.last_contact_ms),
            rate: None,
            is_written_back: false,
            is_copying: state.is_copying(),
            before: None,
            copied: Flow::counted(status.copied_bytes, status.copied_records),
        }
    }
}

/// What is amiss with a copy that goes on.
fn doubt(status: &DescribedPartition) -> Option<String> {
    let skipped = status.skipped.first().map(|range| {
        let more = match status.skipped.len() - 1 {
            0 => String::new(),
            count => format!(", and {count} more range(s),"),
        };
        format!("offsets {} to {}{more} were never copied", range.first, range.last)
    });
    let asynchrony = status.synchrony.as_ref().filter(|it| !it.is_in_sync).map(|it| {
        let reason = it.reason.as_ref().map_or(String::new(), |reason| format!(": {reason}"));
        format!("the source does not wait for this copy{reason}")
    });
    [status.warning.clone(), skipped, asynchrony].into_iter().flatten().reduce(|all, one| all + "; " + &one)
}

#[cfg(test)]
pub mod tests {
    use odraz_metadata::Progress;

    use super::*;

    pub fn record(state: MirrorState, leader: i32) -> PartitionRecord {
        PartitionRecord {
            leader,
            progress: Some(Progress { state, ..Default::default() }),
            ..Default::default()
        }
    }

    pub fn sampled(state: MirrorState, source_offset: i64, lag_ms: i64) -> Partition {
        let status =
            DescribedPartition { source_offset, destination_offset: 10, lag_ms, ..Default::default() };
        Partition::new(&record(state, 1), &status, None, 0, 100)
    }

    /// Its log here ends at 10.
    pub fn written_back(
        state: WriteBackState,
        kafka_offset: i64,
        lag_ms: i64,
        error: Option<&str>,
    ) -> Partition {
        let error_message = error.map(str::to_owned);
        let write_back = WriteBackStatus {
            state,
            error_message,
            local_offset: 10,
            kafka_offset,
            lag_ms,
            ..Default::default()
        };
        let status = DescribedPartition { write_back: Some(write_back), ..Default::default() };
        Partition::new(&record(MirrorState::Stopped, 1), &status, None, 0, 100)
    }

    #[test]
    fn a_write_back_shows_its_own_state_and_not_the_failover() {
        use WriteBackState::*;
        let cases = [
            (written_back(Writing, 7, 20, None), Condition::WritingBack),
            (written_back(Writing, 7, 101, None), Condition::Behind),
            (written_back(Writing, -1, -1, None), Condition::Unknown),
            (written_back(Writing, -1, -1, Some("no answer")), Condition::Error),
            (written_back(Preparing, -1, -1, None), Condition::Preparing),
            (written_back(Blocked, 7, 20, Some("too large")), Condition::Blocked),
            (written_back(Failed, -1, -1, Some("another writer")), Condition::Failed),
        ];
        cases.iter().for_each(|(partition, expected)| assert_eq!(partition.condition, *expected));
        let blocked = &cases[5].0;
        assert_eq!(blocked.lag, Some(Lag { records: 3, ms: Some(20), bytes: None }));
        assert_eq!((blocked.state, blocked.cause.as_deref()), ("WRITE_BACK_BLOCKED", Some("too large")));
    }

    #[test]
    fn a_rate_never_spans_both_directions() {
        let read = |written_bytes: Option<i64>, previous: Option<&Partition>| {
            let write_back = written_bytes.map(|written_bytes| WriteBackStatus {
                written_bytes,
                written_records: 0,
                ..Default::default()
            });
            let status =
                DescribedPartition { copied_bytes: 0, copied_records: 0, write_back, ..Default::default() };
            Partition::new(&record(MirrorState::Stopped, 1), &status, previous, 2000, 100)
        };
        let first = read(Some(1000), Some(&read(None, None)));
        assert_eq!(first.rate, None);
        assert_eq!(read(Some(5000), Some(&first)).rate.map(|rate| rate.bytes), Some(2000.0));
    }

    #[test]
    fn only_a_known_and_small_lag_is_healthy() {
        let condition =
            |source_offset, lag_ms| sampled(MirrorState::Mirroring, source_offset, lag_ms).condition;
        assert_eq!([condition(10, 0), condition(15, 20)], [Condition::Healthy; 2]);
        assert_eq!([condition(15, 101), condition(15, -1)], [Condition::Behind; 2]);
        assert_eq!(condition(-1, -1), Condition::Unknown);
    }

    #[test]
    fn a_rate_needs_two_readings_of_the_same_counter() {
        let read = |leader, copied_bytes, previous: Option<&Partition>| {
            let status = DescribedPartition { copied_bytes, copied_records: 0, ..Default::default() };
            Partition::new(&record(MirrorState::Mirroring, leader), &status, previous, 2000, 100)
        };
        let first = read(1, 1000, None);
        let rate = |leader, bytes| read(leader, bytes, Some(&first)).rate.map(|rate| rate.bytes);
        assert_eq!(first.rate, None);
        assert_eq!(
            [rate(1, 5000), rate(2, 5000), rate(1, 10), rate(1, -1)],
            [Some(2000.0), None, None, None]
        );
    }
}

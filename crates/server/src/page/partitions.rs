//! One partition as the page shows it.

use odraz_metadata::{MirrorState, PartitionRecord};
use odraz_wire::mirror::DescribedPartition;
use serde::Serialize;

use super::{clipped, known};

/// A partition's state, error and lag in one word. The worst comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Condition {
    Failed,
    Error,
    Behind,
    Paused,
    Unknown,
    Warning,
    Stopping,
    Healthy,
    Stopped,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Lag {
    pub records: i64,
    pub ms: Option<i64>,
    pub bytes: Option<i64>,
}

/// Amounts since some start, or per second.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Flow {
    pub bytes: f64,
    pub records: f64,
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
        let state = record.mirror_state().unwrap_or_default();
        // Until the cut, the log's end says nothing about how much is copied.
        let awaits_cut = record.alignment().is_some() || record.owed_cut(record.leader).is_some();
        let destination_offset = known(status.destination_offset).filter(|_| !awaits_cut);
        let (source_offset, leader) = (known(status.source_offset), known(record.leader.into()));
        let lag = source_offset.zip(destination_offset).map(|(source, destination)| Lag {
            records: (source - destination).max(0),
            ms: known(status.lag_ms),
            bytes: known(status.lag_bytes),
        });
        let copied = known(status.copied_bytes)
            .zip(known(status.copied_records))
            .map(|(bytes, records)| Flow { bytes: bytes as f64, records: records as f64 });
        // Each leader has counters of its own, which begin at zero when it starts.
        let earlier = previous.filter(|previous| previous.leader == leader).and_then(|it| it.copied);
        let rate = copied.zip(earlier).filter(|(now, then)| now.bytes >= then.bytes && elapsed_ms > 0).map(
            |(now, then)| {
                let per_second = |amount: f64| amount.max(0.0) * 1000.0 / elapsed_ms as f64;
                Flow {
                    bytes: per_second(now.bytes - then.bytes),
                    records: per_second(now.records - then.records),
                }
            },
        );
        let error = status.error_message.as_deref().filter(|error| !error.is_empty());
        let doubt = doubt(status);
        let condition = match (state, lag) {
            (MirrorState::Failed, _) => Condition::Failed,
            (MirrorState::Stopped, _) => Condition::Stopped,
            (MirrorState::Stopping, _) => Condition::Stopping,
            (MirrorState::Pausing | MirrorState::Paused, _) => Condition::Paused,
            _ if error.is_some() => Condition::Error,
            (_, None) => Condition::Unknown,
            (_, Some(lag)) if lag.records > 0 && lag.ms.is_none_or(|ms| ms > max_lag_ms) => Condition::Behind,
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
            rate,
            is_copying: state.is_copying(),
            before: previous.map(|previous| previous.condition),
            copied,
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

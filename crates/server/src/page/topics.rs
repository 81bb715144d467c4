//! A mirror's topics: their sums, and their order with the worst first.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use odraz_metadata::Image;
use serde::Serialize;

use super::partitions::{Condition, Flow, Lag, Partition};
use crate::mirror::Gathered;

/// Rows in the order of their names or numbers, which can also be read with the worst first.
#[derive(Debug)]
pub struct Ranked<T> {
    pub rows: Vec<T>,
    worst_first: Vec<usize>,
}

impl<T> Ranked<T> {
    fn new(rows: Vec<T>, standing: impl Fn(&T) -> (Condition, Option<Lag>)) -> Self {
        let mut worst_first: Vec<usize> = (0..rows.len()).collect();
        // Small lags change all the time. Rows that jumped about with them could not be read.
        worst_first.sort_by_cached_key(|&position| {
            let (condition, lag) = standing(&rows[position]);
            let lag = lag.filter(|_| condition == Condition::Behind);
            (
                condition,
                Reverse(lag.map(|lag| (lag.ms.map(|ms| ms.max(1).ilog2()), lag.records.max(1).ilog2()))),
            )
        });
        Self { rows, worst_first }
    }

    pub fn worst_first(&self) -> impl ExactSizeIterator<Item = &T> {
        self.worst_first.iter().map(|&position| &self.rows[position])
    }
}

impl Ranked<Topic> {
    pub fn named(&self, name: &str) -> Option<&Topic> {
        self.rows.get(self.rows.binary_search_by(|topic| topic.name.as_str().cmp(name)).ok()?)
    }

    pub fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.rows.iter().flat_map(|topic| &topic.partitions.rows)
    }
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Totals {
    pub partition_count: usize,
    pub conditions: BTreeMap<Condition, usize>,
    /// Of all that are mirrored or written back. It is unknown as soon as that of one partition is.
    pub lag: Option<Lag>,
    /// The same, without those that are failed or paused.
    pub copying_lag: Option<Lag>,
    pub copying_count: usize,
    /// In any state.
    pub written_back_count: usize,
    /// The longest ago, of those that are copying.
    last_contact_ms: Option<i64>,
    pub rate: Option<Flow>,
}

impl Totals {
    pub fn of<'a>(partitions: impl Iterator<Item = &'a Partition>) -> Self {
        let mut totals = Self::default();
        let mut lag = Some(Lag { records: 0, ms: Some(0), bytes: Some(0) });
        let (mut last_contact_ms, mut lacks_counter) = (Some(0), false);
        for partition in partitions {
            totals.partition_count += 1;
            totals.written_back_count += usize::from(partition.is_written_back);
            *totals.conditions.entry(partition.condition).or_default() += 1;
            if let Some(rate) = partition.rate {
                let sum = totals.rate.get_or_insert_default();
                (sum.bytes, sum.records) = (sum.bytes + rate.bytes, sum.records + rate.records);
            }
            if partition.is_copying {
                totals.copying_count += 1;
                lacks_counter |= partition.copied.is_none();
                last_contact_ms = last_contact_ms.zip(partition.last_contact_ms).map(|(a, b)| a.max(b));
                lag = lag.zip(partition.lag).map(|(sum, lag)| Lag {
                    records: sum.records.saturating_add(lag.records),
                    ms: sum.ms.zip(lag.ms).map(|(a, b)| a.max(b)),
                    bytes: sum.bytes.zip(lag.bytes).map(|(a, b)| a.saturating_add(b)),
                });
            }
        }
        if totals.copying_count > 0 {
            (totals.copying_lag, totals.last_contact_ms) = (lag, last_contact_ms);
        }
        let is_whole = totals.copying_count + totals.count(Condition::Stopped) == totals.partition_count;
        totals.lag = totals.copying_lag.filter(|_| is_whole);
        totals.rate = totals.rate.filter(|_| !lacks_counter);
        totals
    }

    pub fn count(&self, condition: Condition) -> usize {
        self.conditions.get(&condition).copied().unwrap_or_default()
    }

    /// Whether the verdict is about the way back alone.
    pub fn only_writes_back(&self) -> bool {
        self.written_back_count > 0
            && self.written_back_count + self.count(Condition::Stopped) == self.partition_count
    }
}

#[derive(Debug, Serialize)]
pub struct Topic {
    pub name: String,
    /// That of its worst partition, as is the cause.
    condition: Condition,
    cause: Option<String>,
    totals: Totals,
    #[serde(skip)]
    pub partitions: Ranked<Partition>,
}

/// `previous` was sampled `elapsed_ms` ago.
pub fn of_mirror(
    image: &Image,
    mirror: &str,
    gathered: &Gathered,
    previous: Option<&Ranked<Topic>>,
    elapsed_ms: i64,
    max_lag_ms: i64,
) -> Ranked<Topic> {
    let topics = image.topics_of(mirror).filter_map(|topic| {
        let earlier =
            previous.and_then(|it| it.named(topic.name())).map_or(&[][..], |it| &it.partitions.rows);
        let shown = topic
            .partitions
            .iter()
            .filter(|record| record.progress.is_some() || topic.write_back().is_some());
        let rows = shown.map(|record| {
            let position = earlier.binary_search_by_key(&record.index, |partition| partition.index);
            let previous = position.ok().map(|at| &earlier[at]);
            Partition::new(record, &gathered.status(record), previous, elapsed_ms, max_lag_ms)
        });
        let partitions = Ranked::new(rows.collect(), |partition| (partition.condition, partition.lag));
        let (condition, cause) =
            partitions.worst_first().next().map(|it| (it.condition, it.cause.clone()))?;
        let totals = Totals::of(partitions.rows.iter());
        Some(Topic { name: topic.name().to_owned(), condition, cause, totals, partitions })
    });
    Ranked::new(topics.collect(), |topic| (topic.condition, topic.totals.copying_lag))
}

#[cfg(test)]
mod tests {
    use odraz_metadata::MirrorState::*;
    use odraz_wire::write_back::WriteBackState::{Preparing, Writing};

    use super::super::partitions::tests::{sampled, written_back};
    use super::*;

    #[test]
    fn one_unknown_lag_leaves_the_sum_unknown() {
        let lags = |other: Partition| {
            let totals = Totals::of([sampled(Mirroring, 15, 20), other].iter());
            [totals.lag, totals.copying_lag].map(|lag| lag.map(|lag| (lag.records, lag.ms)))
        };
        assert_eq!(lags(sampled(Mirroring, 12, 70)), [Some((7, Some(70))); 2]);
        assert_eq!(lags(sampled(Stopped, -1, -1)), [Some((5, Some(20))); 2]);
        assert_eq!(lags(sampled(Mirroring, -1, -1)), [None, None]);
        assert_eq!(lags(sampled(Paused, -1, -1)), [None, Some((5, Some(20)))]);
        assert_eq!(Totals::of([sampled(Stopped, -1, -1)].iter()).lag, None);
    }

    #[test]
    fn what_is_written_back_has_a_lag_and_its_own_question() {
        let sums = |other: Partition| {
            let totals = Totals::of([written_back(Writing, 7, 20, None), other].iter());
            (totals.lag.map(|lag| lag.records), totals.only_writes_back())
        };
        assert_eq!(sums(sampled(Stopped, -1, -1)), (Some(3), true));
        assert_eq!(sums(written_back(Preparing, -1, -1, None)), (None, true));
        assert_eq!(sums(sampled(Mirroring, 15, 20)), (Some(8), false));
        assert!(!Totals::of([sampled(Stopped, -1, -1)].iter()).only_writes_back());
    }
}

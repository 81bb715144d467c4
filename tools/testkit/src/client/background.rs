//! Producers and consumers that keep going while a test does other things.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{ClientError, ConsumedRecord, Consumer, Offsets, Producer, Record};
use crate::{Worker, unique_name, wait_until};

const RECORDS_PER_PARTITION_AND_ROUND: usize = 5;
/// Leaves the CPU to the servers under test.
const PAUSE: Duration = Duration::from_millis(10);

/// See [`Producer::start_traffic`]. Each record's key is its value.
pub struct Traffic(Worker<TrafficReport>);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Acknowledged {
    pub partition: i32,
    pub offset: i64,
    pub value: String,
}

#[derive(Debug, Default)]
pub struct TrafficReport {
    pub acknowledged: Vec<Acknowledged>,
    /// Values that may or may not be in the log.
    pub failed: Vec<(String, ClientError)>,
    /// For the outcomes of one round of records.
    pub longest_wait: Duration,
}

impl Traffic {
    pub(super) fn start(producer: Producer, topic: String, partitions: i32) -> Traffic {
        let prefix = unique_name("traffic");
        let mut numbers = 0u64..;
        Traffic(Worker::start(PAUSE, move |report: &Mutex<TrafficReport>| {
            let round: Vec<_> = (0..partitions)
                .flat_map(|partition| [partition; RECORDS_PER_PARTITION_AND_ROUND])
                .zip(numbers.by_ref().map(|number| format!("{prefix}-{number}")))
                .collect();
            let records: Vec<_> = round
                .iter()
                .map(|(partition, value)| Record::new(&**value).key(&**value).partition(*partition))
                .collect();
            let sent = Instant::now();
            let outcomes =
                producer.send_each(&topic, &records).unwrap_or_else(|error| vec![Err(error); round.len()]);
            let mut report = report.lock();
            report.longest_wait = report.longest_wait.max(sent.elapsed());
            for ((partition, value), outcome) in round.into_iter().zip(outcomes) {
                match outcome {
                    Ok(offset) => report.acknowledged.push(Acknowledged { partition, offset, value }),
                    Err(error) => report.failed.push((value, error)),
                }
            }
        }))
    }

    pub fn forget_waits(&self) {
        self.0.state().longest_wait = Duration::ZERO;
    }

    pub fn acknowledged_count(&self) -> usize {
        self.0.state().acknowledged.len()
    }

    /// Waits until `count` more records are acknowledged.
    #[track_caller]
    pub fn wait_for_more(&self, count: usize) {
        let goal = self.acknowledged_count() + count;
        wait_until("more acknowledged traffic", || (self.acknowledged_count() >= goal).then_some(()));
    }

    /// Waits for the records in flight, so the cluster should be up. Dropping does not wait.
    pub fn stop(self) -> TrafficReport {
        self.0.stop()
    }
}

impl TrafficReport {
    /// Asserts that `records` hold each acknowledged value exactly once, at its acknowledged offset.
    #[track_caller]
    pub fn assert_all_in(&self, records: &[ConsumedRecord]) {
        assert!(
            !self.acknowledged.is_empty(),
            "nothing was acknowledged; first failure: {:?}",
            self.failed.first()
        );
        let mut places: BTreeMap<String, Vec<(i32, i64)>> = BTreeMap::new();
        for record in records {
            places.entry(record.text()).or_default().push((record.partition, record.offset));
        }
        for sent in &self.acknowledged {
            let found = places.get(&sent.value).map_or(&[][..], Vec::as_slice);
            assert_eq!(
                found,
                [(sent.partition, sent.offset)],
                "(partition, offset) of {}: read, acknowledged",
                sent.value
            );
        }
    }
}

/// See [`Consumer::start_reading`].
pub struct Reader(Worker<Reading>);

/// What a [`Reader`] has seen.
#[derive(Debug, Default)]
pub struct Reading {
    /// In the order of delivery.
    pub records: Vec<ConsumedRecord>,
    /// Each error that differs from the one before it. Truncation shows here, unless the consumer may reset.
    pub errors: Vec<ClientError>,
    pub assignment: Vec<(String, i32)>,
    pub positions: Offsets,
}

impl Reader {
    pub(super) fn start(mut consumer: Consumer) -> Reader {
        Reader(Worker::start(PAUSE, move |reading: &Mutex<Reading>| {
            let (records, errors) = consumer.poll_through_errors();
            let mut reading = reading.lock();
            reading.records.extend(records);
            reading.errors.extend(errors);
            reading.errors.dedup();
            reading.assignment = consumer.assignment().to_vec();
            reading.positions = consumer.positions().clone();
        }))
    }

    /// Looks at what has been seen so far.
    pub fn inspect<T>(&self, look: impl FnOnce(&Reading) -> T) -> T {
        look(&self.0.state())
    }

    /// Waits until `condition` holds. The client's errors are printed as they come.
    #[track_caller]
    pub fn wait_for(&self, description: &str, condition: impl Fn(&Reading) -> bool) {
        let mut printed = 0;
        wait_until(description, || {
            let reading = self.0.state();
            reading.errors[printed..].iter().for_each(|error| eprintln!("the reader reports: {error}"));
            printed = reading.errors.len();
            condition(&reading).then_some(())
        });
    }

    /// Waits until the position in a partition is at least `offset`.
    #[track_caller]
    pub fn wait_for_position(&self, topic: &str, partition: i32, offset: i64) {
        let key = (topic.to_owned(), partition);
        let reached = |reading: &Reading| reading.positions.get(&key).is_some_and(|&at| at >= offset);
        self.wait_for(&format!("a reader to reach offset {offset} of {topic}-{partition}"), reached);
    }

    /// Closes the consumer.
    pub fn stop(self) -> Reading {
        self.0.stop()
    }
}

impl Reading {
    /// The records that did not lie beyond the one before them in their partition: the client went back.
    pub fn rewinds(&self) -> Vec<&ConsumedRecord> {
        let mut last = BTreeMap::new();
        let went_back = |record: &&ConsumedRecord| {
            last.insert((record.topic.clone(), record.partition), record.offset) >= Some(record.offset)
        };
        self.records.iter().filter(went_back).collect()
    }
}

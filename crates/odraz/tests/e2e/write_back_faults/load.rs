//! Real clients that keep writing and committing on one cluster.

use std::time::Duration;

use super::clusters::*;
use super::ledger::Ledger;
use crate::cluster_faults_support::impatience;
use crate::support::*;

/// Groups, and their isolation levels. The second commits offsets that Kafka has yet to reach.
pub const GROUPS: [(&str, &str); 2] = [("billing", "read_committed"), ("audit", "read_uncommitted")];
pub const IMPATIENT_CONSUMER: [(&str, &str); 2] =
    [("request.timeout.ms", "2000"), ("metadata.max.age.ms", "2000")];

/// Up to seven servers share the machine with these clients.
const WRITER_PAUSE: Duration = Duration::from_millis(200);
const MEMBER_PAUSE: Duration = Duration::from_millis(500);
const COMPACTED_KEYS: usize = 7;

/// Each worker counts the rounds that succeeded.
pub struct Load {
    writers: Vec<Worker<usize>>,
    members: Vec<Worker<usize>>,
}

impl Load {
    /// Returns when every client has done a round.
    pub fn start(bootstrap: &str, ledger: &Ledger) -> Load {
        let idempotent = [
            (PLAIN, ClientKind::Java, "none"),
            (COMPRESSED, ClientKind::Librdkafka, "lz4"),
            (COMPRESSED, ClientKind::FranzGo, "zstd"),
            (COMPACTED, ClientKind::Java, "snappy"),
        ];
        let idempotent = idempotent.map(|(topic, kind, codec)| writer(bootstrap, ledger, topic, kind, codec));
        let transactional = ["none", "gzip"].map(|codec| transactor(bootstrap, ledger, codec));
        let load = Load {
            writers: idempotent.into_iter().chain(transactional).collect(),
            members: GROUPS.map(|(group, isolation)| member(bootstrap, group, isolation)).into(),
        };
        load.wait_for_writes();
        wait_for_rounds("a commit of each group", &load.members, 1);
        load
    }

    /// Waits until every producer has written once more to each of its partitions.
    pub fn wait_for_writes(&self) {
        wait_for_rounds("a write of each producer", &self.writers, 1);
    }

    /// The groups stop first, so that their commits lie within the logs and not at the ends.
    pub fn stop(self) {
        wait_for_rounds("a commit of each group", &self.members, 1);
        self.members.into_iter().for_each(|member| _ = member.stop());
        wait_for_rounds("writes beyond the commits", &self.writers, 2);
        self.writers.into_iter().for_each(|writer| _ = writer.stop());
    }
}

fn wait_for_rounds(description: &str, workers: &[Worker<usize>], count: usize) {
    let goals = Vec::from_iter(workers.iter().map(|worker| *worker.state() + count));
    wait_until(description, || {
        workers.iter().zip(&goals).all(|(worker, goal)| *worker.state() >= *goal).then_some(())
    });
}

fn repeat(pause: Duration, mut round: impl FnMut(usize) -> bool + Send + 'static) -> Worker<usize> {
    let mut number = 0;
    Worker::<usize>::start(pause, move |successes| {
        number += 1;
        if round(number) {
            *successes.lock() += 1;
        }
    })
}

/// One to three for each partition. No two are alike, and their times do not rise.
fn records(topic: &str, writer: &str, round: usize) -> Vec<Record> {
    let record = |(partition, position): (i32, usize)| {
        let (name, number) = (format!("{writer}-{round}-{partition}-{position}"), round + position);
        let record = match topic {
            COMPACTED if number % 5 == 0 => Record::tombstone(format!("key-{}", number % COMPACTED_KEYS)),
            COMPACTED => Record::new(format!("{name:.<150}")).key(format!("key-{}", number % COMPACTED_KEYS)),
            _ if number % 5 == 0 => Record::new(format!("{name:.<150}")),
            _ => Record::new(format!("{name:.<150}")).key(&*name),
        };
        let record = record.header("name", Some(name.as_bytes())).header("null", None);
        record.partition(partition).timestamp_ms(now_ms() - 100 * position as i64)
    };
    let places = (0..PARTITIONS).flat_map(|partition| (0..=round % 3).map(move |at| (partition, at)));
    places.map(record).collect()
}

fn open(bootstrap: &str, kind: ClientKind, codec: &str, more: &[(&str, &str)]) -> ClientResult<Producer> {
    let own = [("compression.type", codec), ("linger.ms", "10")];
    Client::shared(kind).try_producer(bootstrap, &[&impatience(kind)[..], &own, more].concat())
}

fn writer(
    bootstrap: &str,
    ledger: &Ledger,
    topic: &'static str,
    kind: ClientKind,
    codec: &str,
) -> Worker<usize> {
    let (producer, ledger) = (open(bootstrap, kind, codec, &[]).unwrap(), ledger.clone());
    let name = unique_name(codec);
    repeat(WRITER_PAUSE, move |round| {
        let records = records(topic, &name, round);
        let outcome = producer.send(topic, &records);
        ledger.note(topic, records, outcome)
    })
}

/// Aborts every third transaction. After an error, a new producer with the same ID ends what is open.
fn transactor(bootstrap: &str, ledger: &Ledger, codec: &'static str) -> Worker<usize> {
    let (bootstrap, ledger, name) = (bootstrap.to_owned(), ledger.clone(), unique_name("transactor"));
    let mut kept = None;
    repeat(WRITER_PAUSE, move |round| {
        let (records, commits) = (records(TRANSACTIONAL, &name, round), round % 3 != 0);
        let reopen = || open(&bootstrap, ClientKind::Java, codec, &[("transactional.id", &name)]);
        let outcome = kept.take().map_or_else(reopen, Ok).and_then(|producer| {
            producer.begin()?;
            let offsets = producer.send(TRANSACTIONAL, &records)?;
            if commits { producer.commit() } else { producer.abort() }?;
            kept = Some(producer);
            Ok(offsets)
        });
        match commits {
            true => ledger.note(TRANSACTIONAL, records, outcome),
            false => outcome.inspect_err(|error| eprintln!("  {name} could not abort: {error}")).is_ok(),
        }
    })
}

fn member(bootstrap: &str, group: &'static str, isolation: &str) -> Worker<usize> {
    let own = [("group.id", group), ("isolation.level", isolation)];
    let mut consumer = java().consumer(bootstrap, &[own, IMPATIENT_CONSUMER].concat());
    consumer.subscribe(&TOPICS).unwrap();
    repeat(MEMBER_PAUSE, move |_| {
        let outcome = consumer.poll().and_then(|_| consumer.commit());
        outcome.inspect_err(|error| eprintln!("  {group} could not commit: {error}")).is_ok()
            && each_partition().all(|(topic, index)| consumer.position(topic, index).is_some())
    })
}

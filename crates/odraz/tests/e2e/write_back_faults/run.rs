//! The course of a run: the move to Odraz, the faults, and the move back.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::clusters::*;
use super::copy::{statuses, wait_for_copy};
use super::faults::{Fault, Kind, Mix, draw};
use super::ledger::{Ledger, entry};
use super::load::{GROUPS, IMPATIENT_CONSUMER, Load};
use crate::failover_support::{QUICK_GROUPS, member, read_all};
use crate::support::*;
use crate::transactions_support::watermarks;

/// A frozen broker is soon given up on.
const MIRROR_SETTINGS: [&str; 4] = [
    "request.timeout.ms=2000",
    "socket.connection.setup.timeout.ms=2000",
    "sync.topics.interval.ms=1000",
    "sync.configs.interval.ms=5000",
];
const LOG_LINES_PER_NODE: usize = 60;

/// Tells where it was if it is dropped during a panic.
struct Run {
    seed: u64,
    stage: String,
    clusters: Clusters,
    ledger: Ledger,
}

pub fn run(kafka_brokers: i32, seed: u64, mix: Mix, count: usize) {
    eprintln!("seed {seed}, {count} faults");
    let (clusters, ledger) = (Clusters::start(kafka_brokers), Ledger::default());
    let mut run = Run { seed, stage: "before any fault".to_owned(), clusters, ledger };
    let switched_at = run.move_to_odraz();
    let load = Load::start(&run.clusters.bootstrap(Side::Odraz), &run.ledger);
    let mut witness = Witness::start(&run.clusters);
    run.assert_current(&load, &mut witness);

    let mut recoveries: BTreeMap<Kind, Vec<Duration>> = BTreeMap::new();
    for (number, fault) in (1..).zip(draw(seed, mix, count)) {
        recoveries.entry(fault.kind).or_default().push(run.suffer(number, fault));
        run.assert_current(&load, &mut witness);
    }
    print_summary(seed, &recoveries);

    run.stage = format!("at the end, {}", run.stage);
    run.wait_for_compaction_beyond(&switched_at);
    load.stop();
    let reading = witness.reader.stop();
    assert_eq!(reading.rewinds().first(), None, "the consumer at Kafka went back");
    run.ledger.assert_none_displaced(Side::Kafka, &reading.records);
    run.move_back();
}

/// A `read_committed` consumer at Kafka, which ties a record at a wrong offset to the fault before it.
struct Witness {
    reader: Reader,
    checked_count: usize,
}

impl Witness {
    fn start(clusters: &Clusters) -> Witness {
        let properties = [&IMPATIENT_CONSUMER[..], &[("isolation.level", "read_committed")]].concat();
        let mut consumer = java().consumer(&clusters.bootstrap(Side::Kafka), &properties);
        let starts = Vec::from_iter(each_partition().map(|(topic, index)| (topic, index, Start::Earliest)));
        consumer.assign_each(&starts).unwrap();
        Witness { reader: consumer.start_reading(), checked_count: 0 }
    }

    fn check_up_to(&mut self, ends: &Offsets, ledger: &Ledger) {
        ends.iter().for_each(|((topic, index), &end)| self.reader.wait_for_position(topic, *index, end));
        let new_records = self.reader.inspect(|reading| reading.records[self.checked_count..].to_vec());
        ledger.assert_none_displaced(Side::Kafka, &new_records);
        self.checked_count += new_records.len();
    }
}

impl Run {
    /// Returns where the logs ended at the switchover.
    fn move_to_odraz(&self) -> Offsets {
        let (node, topics) = (self.clusters.odraz.healthy_node(), TOPICS.join(","));
        let settings = [&MIRROR_SETTINGS[..], &[QUICK_GROUPS]].concat();
        create_mirror(node, MIRROR, &self.clusters.kafka.bootstrap(), &topics, &settings).success();
        Load::start(&self.clusters.bootstrap(Side::Kafka), &self.ledger).stop();
        catch_up(node, MIRROR, &topics);
        self.command(&["switchover", MIRROR, "--all", "--producers-stopped"]);
        let ends = self.clusters.ends(Side::Kafka);
        self.command(&["write-back", MIRROR, "--all"]);
        ends
    }

    #[track_caller]
    fn command(&self, args: &[&str]) {
        self.clusters.odraz.healthy_node().cli(&[&["mirror"], args].concat()).success();
    }

    /// Returns how long the copy took, once the fault was healed, to reach the ends that Odraz had then.
    fn suffer(&mut self, number: usize, fault: Fault) -> Duration {
        eprintln!("fault {number}: {:?}", fault.kind);
        self.stage = format!("during fault {number}, {fault:?}");
        let struck = Instant::now();
        fault.strike(&mut self.clusters);
        self.stage = format!("after fault {number}, {fault:?}");
        let healed = Instant::now();
        wait_for_copy(&self.clusters);
        let recovery = healed.elapsed();
        eprintln!("  healed after {:.1?}, and caught up {recovery:.1?} later", healed - struck);
        recovery
    }

    /// Asserts that new writes and commits reach Kafka, and that its consumer finds no record in a wrong place.
    fn assert_current(&self, load: &Load, witness: &mut Witness) {
        self.clusters.wait_until_settled();
        let commits = self.commits(Side::Odraz);
        load.wait_for_writes();
        witness.check_up_to(&wait_for_copy(&self.clusters), &self.ledger);
        wait_until(&format!("the groups at Kafka to reach {commits:?}"), || {
            let mut pairs = self.commits(Side::Kafka).into_iter().zip(&commits);
            pairs.all(|(there, here)| here.iter().all(|(key, at)| there.get(key) >= Some(at))).then_some(())
        });
    }

    /// Of each of [`GROUPS`].
    fn commits(&self, side: Side) -> [Offsets; 2] {
        GROUPS.map(|(group, _)| {
            wait_until(&format!("the offsets of {group} at {side:?}"), || {
                self.clusters.admin(side).group_offsets(group).ok()
            })
        })
    }

    fn wait_for_compaction_beyond(&self, ends: &Offsets) {
        for side in [Side::Odraz, Side::Kafka] {
            wait_until(&format!("{side:?} to compact what came after the switchover"), || {
                let bootstrap = self.clusters.bootstrap(side);
                let records = read(&java(), &bootstrap, COMPACTED, "read_committed", Start::Earliest).ok()?;
                // The offsets that the switchover itself took never had a record.
                (records.first()?.offset > ends[&(COMPACTED.to_owned(), 0)] + 2).then_some(())
            });
        }
    }

    fn committed_records(&self, side: Side) -> Vec<ConsumedRecord> {
        let bootstrap = self.clusters.bootstrap(side);
        TOPICS.iter().flat_map(|topic| read_all(&bootstrap, topic, PARTITIONS, "read_committed")).collect()
    }

    fn move_back(&self) {
        let [here, there] = [Side::Odraz, Side::Kafka].map(|side| self.clusters.bootstrap(side));
        for index in 0..PARTITIONS {
            wait_until("the end of every transaction", || {
                watermarks(&here, TRANSACTIONAL, index).filter(|(stable, end)| stable == end)
            });
        }
        let (at_odraz, commits) = (self.committed_records(Side::Odraz), self.commits(Side::Odraz));
        let ends = self.clusters.ends(Side::Odraz);
        self.ledger.assert_matches(Side::Odraz, &at_odraz);
        self.command(&["switchover", MIRROR, "--all", "--back"]);

        let at_kafka = self.committed_records(Side::Kafka);
        // Each side compacts at its own times, so only the ledger can judge that topic.
        let uncompacted = |topic: &str| topic != COMPACTED;
        assert_same_records(&at_odraz, &at_kafka, |record| uncompacted(&record.topic));
        self.ledger.assert_matches(Side::Kafka, &at_kafka);
        assert_eq!(self.clusters.ends(Side::Kafka), ends, "the ends at Kafka, and at Odraz");

        assert!(commits.iter().all(|offsets| offsets.keys().eq(ends.keys())), "{commits:?}");
        assert_eq!(self.commits(Side::Kafka), commits, "the commits at Kafka, and at Odraz");
        for ((group, _), offsets) in GROUPS.into_iter().zip(&commits) {
            let mut consumer =
                member(&java(), &there, group, TRANSACTIONAL, &[("isolation.level", "read_committed")]);
            let resumed = consumer.read_to_end().unwrap();
            let is_unread = |record: &&ConsumedRecord| {
                record.topic == TRANSACTIONAL
                    && record.offset >= offsets[&(record.topic.clone(), record.partition)]
            };
            assert_same_records(
                &Vec::from_iter(at_odraz.iter().filter(is_unread).cloned()),
                &resumed,
                |_| true,
            );
        }

        catch_up(self.clusters.odraz.healthy_node(), MIRROR, &TOPICS.join(","));
        for topic in TOPICS.into_iter().filter(|topic| uncompacted(topic)) {
            assert_same_topic(&there, &here, topic, PARTITIONS);
        }
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        eprintln!("---- seed {} failed {} ----", self.seed, self.stage);
        for ((topic, index), status) in statuses(&self.clusters).unwrap_or_default() {
            eprintln!("{topic}-{index}: {status:?}");
        }
        for id in self.clusters.odraz.ids() {
            let log = self.clusters.odraz.node(id).stderr();
            let lines = Vec::from_iter(log.lines().filter(|line| is_telling(line)));
            let last = &lines[lines.len().saturating_sub(LOG_LINES_PER_NODE)..];
            eprintln!("---- write-back and errors in the log of node {id} ----\n{}", last.join("\n"));
        }
    }
}

fn is_telling(log_line: &str) -> bool {
    let line = log_line.to_lowercase();
    let is_about_write_back = (line.contains("writ") || line.contains("wrote")) && line.contains("back");
    is_about_write_back || log_line.contains("ERROR") || line.contains("panicked")
}

#[track_caller]
fn assert_same_records(
    at_odraz: &[ConsumedRecord],
    at_kafka: &[ConsumedRecord],
    counts: impl Fn(&ConsumedRecord) -> bool,
) {
    let [here, there] =
        [at_odraz, at_kafka].map(|all| Vec::from_iter(all.iter().filter(|one| counts(one)).map(entry)));
    assert!(!here.is_empty(), "there is nothing to compare");
    for index in 0..here.len().max(there.len()) {
        assert_eq!(here.get(index), there.get(index), "read at Odraz, and at Kafka");
    }
}

fn print_summary(seed: u64, recoveries: &BTreeMap<Kind, Vec<Duration>>) {
    let print_row = |name: &str, times: &[Duration]| {
        let slowest = times.iter().max().map_or(0.0, Duration::as_secs_f64);
        eprintln!("{name:<30} {:>6} {slowest:>15.1} s", times.len());
    };
    eprintln!("{:<30} {:>6} {:>17}", format!("seed {seed}"), "faults", "slowest recovery");
    recoveries.iter().for_each(|(kind, times)| print_row(&format!("{kind:?}"), times));
    print_row("all", &Vec::from_iter(recoveries.values().flatten().copied()));
}

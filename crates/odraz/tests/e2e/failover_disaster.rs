//! The whole story: a busy Kafka dies with its applications, one command runs, and they start again here.

use std::collections::BTreeSet;

use rustix::process::{Pid, Signal, kill_process};

use crate::failover_support::*;
use crate::support::*;

const TOPIC: &str = "orders";
const PARTITIONS: i32 = 3;

for_releases!(applications_go_on_after_kafka_is_killed: V4_4; V2_1, V2_8, V3_9);

type Place = (i32, i64);

fn places(records: &[ConsumedRecord]) -> BTreeSet<Place> {
    records.iter().map(|record| (record.partition, record.offset)).collect()
}

/// A program that produces, and consumes in a group of its own.
struct Application {
    client: Client,
    group: String,
    traffic: Traffic,
    reader: Reader,
}

/// What an application had done when it died.
struct Remains {
    kind: ClientKind,
    group: String,
    sent: TrafficReport,
    consumed: BTreeSet<Place>,
}

fn join(client: &Client, bootstrap: &str, group: &str) -> Consumer {
    let properties = [
        ("isolation.level", "read_committed"),
        ("enable.auto.commit", "true"),
        ("auto.commit.interval.ms", "100"),
    ];
    member(client, bootstrap, group, TOPIC, &properties)
}

impl Application {
    fn start(kind: ClientKind, bootstrap: &str) -> Application {
        let (client, group) = (Client::start(kind), format!("{kind:?}"));
        let traffic = client.producer(bootstrap, &[]).start_traffic(TOPIC, PARTITIONS);
        let reader = join(&client, bootstrap, &group).start_reading();
        Application { client, group, traffic, reader }
    }

    fn kill(self) -> Remains {
        kill_process(Pid::from_raw(self.client.pid() as i32).unwrap(), Signal::KILL).unwrap();
        let consumed = places(&self.reader.stop().records);
        Remains { kind: self.client.kind(), group: self.group, sent: self.traffic.stop(), consumed }
    }
}

/// Waits until the copy has what a group has consumed by now as its commit, and returns those offsets.
fn wait_for_synced_progress(standby: &Standby, application: &Application) -> Offsets {
    application.traffic.wait_for_more(100);
    application.reader.wait_for("records of every partition", |reading| {
        (0..PARTITIONS).all(|partition| reading.records.iter().any(|record| record.partition == partition))
    });
    let next = |record: &ConsumedRecord| ((TOPIC.to_owned(), record.partition), record.offset + 1);
    let consumed: Offsets = application.reader.inspect(|reading| reading.records.iter().map(next).collect());
    let admin = standby.admin();
    wait_until("a group's progress in the copy", || {
        let synced = admin.group_offsets(&application.group).ok()?;
        consumed.iter().all(|(partition, offset)| synced.get(partition) >= Some(offset)).then_some(())
    });
    consumed
}

fn applications_go_on_after_kafka_is_killed(release: Release) -> Outcome {
    let mut kafka = KafkaCluster::start(release);
    kafka.create_topic(TOPIC, PARTITIONS, &[]);
    let standby = Standby::start(&kafka.bootstrap(), TOPIC, &[]);
    let applications = ClientKind::ALL.map(|kind| Application::start(kind, &kafka.bootstrap()));
    let synced = applications.each_ref().map(|application| wait_for_synced_progress(&standby, application));
    // It holds back the groups in one partition, and would do so for ever without its abort.
    let _open = open_transaction(&kafka, TOPIC, &[Record::new("never committed")])?;
    standby.catch_up(TOPIC);
    applications[0].traffic.wait_for_more(100);

    kafka.kill_broker(1);
    let killed_ms = now_ms();
    let mut remains = applications.map(Application::kill);
    let report = standby.fail_over();
    assert_eq!(report["partitions"][0]["abortedTransactions"].as_array().unwrap().len(), 1);

    for partition in 0..PARTITIONS {
        let mut source = segment_batches(&kafka.log_dir(1).join(format!("{TOPIC}-{partition}")));
        source.retain(|batch| batch.header.base_offset < copied_end(&report, partition));
        assert_same_batches(
            &source,
            &fetch_all_batches(&standby.bootstrap(), TOPIC, partition)[..source.len()],
        );
    }
    let new_traffic = ClientKind::ALL.map(|kind| {
        Client::shared(kind).producer(&standby.bootstrap(), &[]).start_traffic(TOPIC, PARTITIONS)
    });
    let newly_sent = new_traffic.map(|traffic| {
        traffic.wait_for_more(30);
        traffic.stop()
    });
    let all = read_all(&standby.bootstrap(), TOPIC, PARTITIONS, "read_committed");
    assert!(all.iter().all(|record| record.text() != "never committed"));
    for sent in &newly_sent {
        assert_eq!(sent.failed, []);
        sent.assert_all_in(&all);
    }

    for (before, synced) in remains.iter_mut().zip(synced) {
        before.sent.acknowledged.retain(|sent| sent.offset < copied_end(&report, sent.partition));
        before.sent.assert_all_in(&all);
        // What it consumed beyond the copy is lost, and other records have those offsets now.
        before.consumed.retain(|&(partition, offset)| offset < copied_end(&report, partition));
        let resumed =
            join(&Client::shared(before.kind), &standby.bootstrap(), &before.group).read_to_end()?;
        assert_eq!(&before.consumed | &places(&resumed), places(&all), "{} skipped records", before.group);
        let too_old =
            |record: &&ConsumedRecord| record.offset < synced[&(TOPIC.to_owned(), record.partition)];
        assert_eq!(resumed.iter().find(too_old), None, "{} went back before its synced commit", before.group);
        let again =
            resumed.iter().filter(|record| before.consumed.contains(&(record.partition, record.offset)));
        let age_ms = again.map(|record| killed_ms - record.timestamp_ms).max().unwrap_or(0);
        eprintln!("{} read the last {age_ms} ms again", before.group);
    }
    Ok(())
}

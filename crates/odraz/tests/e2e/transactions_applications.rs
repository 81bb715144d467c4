//! Kafka Streams and Kafka Connect, both exactly once.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;

use crate::failover_support::*;
use crate::support::*;
use crate::transactions_support::*;

const WORDS: [&str; 4] = ["a", "b", "c", "d"];

/// The Streams application, which reads `NAME-in` and writes `NAME-out`.
struct Counting<'a> {
    bootstrap: String,
    name: &'a str,
}

impl Counting<'_> {
    fn create_topics(&self) {
        for suffix in ["in", "out"] {
            create(&self.bootstrap, &format!("{}-{suffix}", self.name), 2, &[]);
        }
    }

    fn counts(&self) -> BTreeMap<Vec<u8>, String> {
        let records = read_all(&self.bootstrap, &format!("{}-out", self.name), 2, "read_committed");
        records.iter().map(|record| (record.key.clone().unwrap(), record.text())).collect()
    }

    /// Runs it without local state. Each round adds every word ten times, and must end in the given count.
    fn run(&self, counts: &[usize]) {
        let (dir, name) = (temp_dir("streams"), self.name);
        let (input, output) = (format!("{name}-in"), format!("{name}-out"));
        let mut command = java_application("WordCounts");
        command.args([&self.bootstrap, name]).arg(dir.path().join("state")).args([&input, &output]);
        let mut process = Process::spawn(&mut command, &dir.path().join("streams.log"));
        let words =
            WORDS.iter().cycle().zip(0..40).map(|(word, index)| Record::new(*word).partition(index / 20));
        let words: Vec<_> = words.collect();
        for count in counts {
            java().producer(&self.bootstrap, &[]).send(&input, &words).unwrap();
            assert_becomes(BTreeMap::from(WORDS.map(|word| (word.into(), count.to_string()))), || {
                self.counts()
            });
        }
        process.terminate();
    }
}

#[test]
#[ignore = "slow"]
fn streams_restores_from_the_mirrored_changelog_and_counts_on() {
    let (kafka, name) = (kafka(), unique_name("counting"));
    let before = Counting { bootstrap: kafka.bootstrap(), name: &name };
    before.create_topics();
    let topics = format!("{name}-.*");
    let standby = Standby::start(&kafka.bootstrap(), &topics, &[QUICK_GROUPS]);
    before.run(&[10, 20]);
    settled_values(&kafka.bootstrap(), &format!("{name}-counts-changelog"), 2);
    standby.catch_up(&topics);
    let (theirs, ours) = (kafka.admin(), standby.admin());
    assert_becomes(true, || ours.group_offsets(&name).unwrap() == theirs.group_offsets(&name).unwrap());
    assert_eq!(standby.fail_over()["tornTransactions"], serde_json::json!([]));
    Counting { bootstrap: standby.bootstrap(), name: &name }.run(&[30, 40]);
}

#[test]
#[ignore = "full matrix"]
fn streams_restores_from_a_changelog_that_was_cleaned_up_to_its_last_marker() -> Outcome {
    let settings = [
        "log.cleaner.backoff.ms=50",
        "log.cleaner.min.cleanable.ratio=0",
        "log.cleaner.max.compaction.lag.ms=100",
        "log.cleaner.delete.retention.ms=0",
    ];
    let node = OdrazNode::start(ODRAZ, &settings.map(|setting| ["--set", setting]).concat());
    let (bootstrap, changelog) = (node.bootstrap(), "cleaned-counts-changelog");
    let counting = Counting { bootstrap: bootstrap.clone(), name: "cleaned" };
    counting.create_topics();
    counting.run(&[10, 20, 30]);
    let producer = transactional(ClientKind::Java, &bootstrap, "aborter");
    for _pass in 0..2 {
        begin_with(&producer, changelog, 2, "a")?;
        producer.abort()?;
        assert_becomes(WORDS.len(), || read_all(&bootstrap, changelog, 2, "read_uncommitted").len());
    }
    assert!(fetch_all_batches(&bootstrap, changelog, 0).last().unwrap().header.is_control());
    for client in ClientKind::ALL.map(Client::shared) {
        let mut consumer = client.consumer(&bootstrap, &[("isolation.level", "read_committed")]);
        consumer.assign(changelog, 0..2, Start::Earliest)?;
        assert_eq!(consumer.read_to_end()?.len(), WORDS.len(), "{:?}", client.kind());
    }
    counting.run(&[40]);
    Ok(())
}

/// Whether the worker has taken the connector.
fn put_connector(address: &str) -> std::io::Result<bool> {
    let body = r#"{"connector.class": "Numbers", "topic": "numbers"}"#;
    let head = "PUT /connectors/numbers/config HTTP/1.0\r\nContent-Type: application/json";
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(DEADLINE))?;
    write!(stream, "{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len())?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply)?;
    Ok(reply.split(' ').nth(1).is_some_and(|status| status.starts_with('2')))
}

#[test]
#[ignore = "slow"]
fn distributed_connect_goes_on_exactly_once_after_it_and_the_node_restart() -> Outcome {
    let (mut node, rest, dir) = (node_with("numbers", 1), Port::reserve(), temp_dir("connect"));
    let (bootstrap, file) = (node.bootstrap(), dir.path().join("worker.properties"));
    let mut properties = format!(
        "bootstrap.servers={bootstrap}\nlisteners=http://{}\ngroup.id=connect\nplugin.discovery=service_load\n\
         exactly.once.source.support=enabled\nscheduled.rebalance.max.delay.ms=0\nsession.timeout.ms=6000\n\
         heartbeat.interval.ms=500\n",
        rest.address()
    );
    for part in ["key", "value"] {
        properties += &format!("{part}.converter=org.apache.kafka.connect.storage.StringConverter\n");
    }
    for store in ["config", "offset", "status"] {
        properties +=
            &format!("{store}.storage.topic=connect-{store}\n{store}.storage.replication.factor=1\n");
    }
    std::fs::write(&file, properties)?;
    let start = || {
        let mut command = java_application("org.apache.kafka.connect.cli.ConnectDistributed");
        Process::spawn(command.arg(&file), &dir.path().join("connect.log"))
    };
    let numbers = || read_all(&bootstrap, "numbers", 1, "read_committed");
    let wait_for_more = || {
        let goal = numbers().len() + 30;
        wait_until("more numbers", || (numbers().len() >= goal).then_some(()));
    };

    let mut worker = start();
    wait_until("the worker", || put_connector(&rest.address()).ok().filter(|is_taken| *is_taken));
    wait_for_more();
    node.restart();
    wait_for_more();
    worker.kill();
    node.restart();
    let _worker = start();
    wait_for_more();
    let values: Vec<_> = numbers().iter().map(ConsumedRecord::text).collect();
    assert_eq!(values, Vec::from_iter((0..values.len()).map(|number| number.to_string())));
    Ok(())
}

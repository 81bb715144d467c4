//! What the tests of failover and of offset sync share.

use serde_json::Value;

use crate::support::*;

pub const QUICK_GROUPS: &str = "sync.groups.interval.ms=200";

/// Kafka holds a fetch until 5,000 bytes are there. So 80 generated records are copied, and 20 more are not.
pub const HOLD_SMALL_WRITES: [&str; 4] =
    ["fetch.min.bytes=5000", "fetch.wait.max.ms=600000", "request.timeout.ms=700000", QUICK_GROUPS];

impl Standby {
    /// Runs a mirror command with `--json`, which must succeed.
    #[track_caller]
    pub fn json(&self, command: &str, args: &[&str]) -> Value {
        let printed = self.cli(&[&["mirror", command, MIRROR, "--json"], args].concat()).success();
        serde_json::from_str(&printed).unwrap()
    }

    /// Fails over every topic, and returns the report.
    #[track_caller]
    pub fn fail_over(&self) -> Value {
        self.json("failover", &["--all"])
    }

    /// Sends generated records to partition 0 from a new producer, and returns their offsets.
    #[track_caller]
    pub fn write(&self, topic: &str, count: usize) -> Vec<i64> {
        let records = Record::generate(0, 1000..1000 + count, 100);
        java().producer(&self.bootstrap(), &[]).send(topic, &records).unwrap()
    }

    /// Waits until a group has this offset here, in partition 0.
    #[track_caller]
    pub fn assert_commit_becomes(&self, group: &str, topic: &str, offset: i64) {
        let admin = self.admin();
        assert_becomes(Some(offset), || committed(&admin, group, topic));
    }

    /// Returns when a whole round of offset sync has begun and ended since the call. `topic` must be mirrored.
    #[track_caller]
    pub fn wait_for_offset_sync(&self, kafka: &KafkaCluster, topic: &str) {
        // The round that brings the first may have begun earlier, and the one that brings the second may not be over.
        for _ in 0..3 {
            let witness = unique_name("witness");
            commit(kafka.admin(), &witness, topic, 0);
            self.assert_commit_becomes(&witness, topic, 0);
        }
    }
}

/// Sets the offset of a group without members, in partition 0.
#[track_caller]
pub fn commit(admin: &Admin, group: &str, topic: &str, offset: i64) {
    admin.alter_group_offsets(group, &[(topic, 0, offset)]).unwrap();
}

/// A group's offset in partition 0.
#[track_caller]
pub fn committed(admin: &Admin, group: &str, topic: &str) -> Option<i64> {
    admin.group_offsets(group).unwrap().get(&(topic.to_owned(), 0)).copied()
}

/// A consumer that has asked to join a group.
#[track_caller]
pub fn member(client: &Client, bootstrap: &str, group: &str, topic: &str, more: &[(&str, &str)]) -> Consumer {
    let mut consumer = client.consumer(bootstrap, &[&[("group.id", group)], more].concat());
    consumer.subscribe(&[topic]).unwrap();
    consumer
}

/// Every record of the first `partitions` partitions, as Java reads them.
#[track_caller]
pub fn read_all(bootstrap: &str, topic: &str, partitions: i32, isolation: &str) -> Vec<ConsumedRecord> {
    let mut consumer = java().consumer(bootstrap, &[("isolation.level", isolation)]);
    consumer.assign(topic, 0..partitions, Start::Earliest).unwrap();
    consumer.read_to_end().unwrap()
}

/// Where the copy of a partition ended, by a report on one topic.
#[track_caller]
pub fn copied_end(report: &Value, partition: i32) -> i64 {
    report["partitions"][partition as usize]["lastMirrorOffset"].as_i64().unwrap()
}

/// A producer whose transaction is open, and holds these records.
pub fn open_transaction(kafka: &KafkaCluster, topic: &str, records: &[Record]) -> Outcome<Producer> {
    let producer = java().producer(&kafka.direct_bootstrap(), &[("transactional.id", &unique_name("open"))]);
    producer.begin()?;
    producer.send(topic, records)?;
    Ok(producer)
}

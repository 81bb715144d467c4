//! What the tests of failback share.

use serde_json::Value;

use crate::failover_support::*;
use crate::support::*;
use crate::transactions_support::create;

/// The name of the mirror by which an old source follows the new one.
pub const BACK: &str = "back";

/// Saves a mirror that has no topics yet.
#[track_caller]
pub fn create_idle_mirror(node: &OdrazNode, name: &str, source: &str) {
    create_mirror(node, name, source, "", &[QUICK_GROUPS]).success();
}

/// Runs `mirror start` on some topics.
pub fn start(node: &OdrazNode, mirror: &str, topics: &str, flags: &[&str]) -> Output {
    node.cli(&[&["mirror", "start", mirror, "--topics", topics], flags].concat())
}

/// Starts a topic with `--yes`, and waits until it has caught up.
#[track_caller]
pub fn start_and_cut(node: &OdrazNode, mirror: &str, topic: &str) {
    start(node, mirror, topic, &["--yes"]).success();
    catch_up(node, mirror, topic);
}

/// The cuts that a dry run of `mirror start` announces for a topic.
#[track_caller]
pub fn announced_cuts(node: &OdrazNode, mirror: &str, topic: &str) -> Vec<Value> {
    let printed = start(node, mirror, topic, &["--dry-run", "--json"]).success();
    let answer: Value = serde_json::from_str(&printed).unwrap();
    let cuts = answer["topics"][0]["cuts"].as_array();
    cuts.unwrap_or_else(|| panic!("no cuts in {printed}")).clone()
}

/// The partition, the offset and the number of records of each of [`announced_cuts`].
#[track_caller]
pub fn announced_counts(node: &OdrazNode, mirror: &str, topic: &str) -> Vec<[i64; 3]> {
    let counts = |cut: &Value| ["partition", "offset", "records"].map(|key| cut[key].as_i64().unwrap());
    announced_cuts(node, mirror, topic).iter().map(counts).collect()
}

/// A record of a rescue topic.
#[derive(Debug, Clone, PartialEq)]
pub struct Rescued {
    /// With the topic, the partition, the offset and the headers that it had before the cut.
    pub record: ConsumedRecord,
    pub transaction: String,
}

pub fn rescue_topic(topic: &str) -> String {
    format!("__rescue.{topic}")
}

#[track_caller]
pub fn has_rescue_topic(bootstrap: &str, topic: &str) -> bool {
    let metadata = RawConnection::connect(bootstrap).metadata(&[&rescue_topic(topic)]).unwrap();
    metadata.topics[0].error_code != ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
}

/// What a `read_committed` consumer finds in a topic's rescue topic, in the order of the old places.
#[track_caller]
pub fn rescued_by(client: &Client, bootstrap: &str, topic: &str) -> Vec<Rescued> {
    let restore = |mut record: ConsumedRecord| {
        let mut take = |key: &str| {
            let index = record.headers.iter().rposition(|header| header.key == key).expect(key);
            String::from_utf8(record.headers.remove(index).value.unwrap()).unwrap()
        };
        let (partition, offset) = (take("odraz.partition"), take("odraz.offset"));
        let transaction = take("odraz.transaction");
        let (partition, offset) = (partition.parse().unwrap(), offset.parse().unwrap());
        let record = ConsumedRecord { topic: topic.into(), partition, offset, leader_epoch: None, ..record };
        Rescued { record, transaction }
    };
    let saved = read(client, bootstrap, &rescue_topic(topic), "read_committed", Start::Earliest).unwrap();
    let mut rescued = Vec::from_iter(saved.into_iter().map(restore));
    rescued.sort_by_key(|one| (one.record.partition, one.record.offset));
    rescued
}

/// The records of [`rescued_by`] Java.
#[track_caller]
pub fn rescued(bootstrap: &str, topic: &str) -> Vec<ConsumedRecord> {
    rescued_by(&java(), bootstrap, topic).into_iter().map(|one| one.record).collect()
}

/// The records from `first` on in each partition, as [`rescued`] should give them after a cut there.
#[track_caller]
pub fn tail(bootstrap: &str, topic: &str, partitions: i32, first: i64) -> Vec<ConsumedRecord> {
    let all = read_all(bootstrap, topic, partitions, "read_uncommitted").into_iter();
    let found = all.filter(|record| record.offset >= first);
    let found = Vec::from_iter(found.map(|record| ConsumedRecord { leader_epoch: None, ..record }));
    assert!(!found.is_empty(), "{topic} has no record from {first} on");
    found
}

/// Sends generated records to partition 0 from a new producer, and returns their offsets.
#[track_caller]
pub fn write(bootstrap: &str, topic: &str, numbers: std::ops::Range<usize>) -> Vec<i64> {
    java().producer(bootstrap, &[]).send(topic, &Record::generate(0, numbers, 100)).unwrap()
}

/// A node whose own topic holds ten records, and a standby with an exact copy of it.
#[track_caller]
pub fn primary_and_standby(topic: &str) -> (OdrazNode, Standby) {
    let primary = OdrazNode::start(ODRAZ, &[]);
    create(&primary.bootstrap(), topic, 1, &[]);
    write(&primary.bootstrap(), topic, 0..10);
    let standby = Standby::with_copy(&primary.bootstrap(), topic, &[QUICK_GROUPS]);
    (primary, standby)
}

/// The size of the batches of partition 0 from `first` on.
#[track_caller]
pub fn bytes_from(bootstrap: &str, topic: &str, first: i64) -> usize {
    let batches = fetch_all_batches(bootstrap, topic, 0);
    batches.iter().filter(|batch| batch.header.base_offset >= first).map(|batch| batch.bytes.len()).sum()
}

/// What a mirror has copied since the node started.
pub fn copied_bytes(node: &OdrazNode, mirror: &str) -> Option<usize> {
    metric(node, "odraz_mirror_copied_bytes_total", &format!("mirror={mirror:?}")).map(|sum| sum as usize)
}

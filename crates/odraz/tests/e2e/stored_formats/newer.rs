//! A folder from a newer release is refused, and stays as it was.
//!
//! A release raises the feature level before it writes anything new into a partition, so a start looks only at the
//! metadata. A partition that was brought in from elsewhere is refused by itself.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use odraz_coordinator::StoredRecord;
use odraz_metadata::cluster::FEATURE_LEVEL;
use odraz_metadata::{ClusterRecord, Draft, Record};
use odraz_records::BatchBuilder;

use super::journal::{HEADER_BYTES, Journal};
use super::requests::*;
use super::{ONE_SHARD, coordinator_records, files, recovery_points, start_with, stop};
use crate::support::*;
use crate::transactions_support::{Protocol, Transactor};

const TOPIC: &str = "orders";
const UNKNOWN_KIND: [u8; 2] = i16::MAX.to_be_bytes();

/// A node that has stopped cleanly, with a topic, an offset and a transactional ID.
fn stopped_node() -> OdrazNode {
    let mut node = OdrazNode::new(ODRAZ, &[]);
    start_with(&mut node, &ONE_SHARD);
    create_filled(&node, TOPIC);
    commit(&node, "billing", TOPIC, 1);
    Transactor::start(&node.bootstrap(), Protocol::V2, "billing");
    stop(&mut node);
    node
}

#[track_caller]
fn assert_refused_untouched(mut node: OdrazNode, phrases: &[&str]) {
    let (before, earlier_log_bytes) = (files(&node.data_dir()), node.stderr().len());
    node.launch(node.serve_command());
    wait_until("the node's end", || (!node.is_running() || !node.stdout().is_empty()).then_some(()));
    assert_eq!(node.stdout(), "", "the node serves the folder");
    assert_eq!(node.terminate().code(), Some(1));
    assert_mentions(&node.stderr()[earlier_log_bytes..], phrases);
    let after = files(&node.data_dir());
    let paths = before.keys().chain(after.keys());
    let changed = BTreeSet::from_iter(paths.filter(|path| before.get(*path) != after.get(*path)));
    assert!(changed.is_empty(), "the refusal has changed {changed:#?}");
}

/// The node serves, but not this partition.
#[track_caller]
fn assert_partition_refused(mut node: OdrazNode, topic: &str, phrases: &[&str]) {
    let dir = node.partition_dir(topic, 0);
    let (files_before, batches_before) = (files(&dir), segment_batches(&dir));
    node.restart();
    wait_until("the refusal", || node.stderr().contains("newer").then_some(()));
    assert_mentions(&node.stderr(), phrases);
    stop(&mut node);
    assert_same_batches(&batches_before, &segment_batches(&dir));
    // A coordinator's log is open, and only its records are refused.
    assert!(topic != TOPIC || files(&dir) == files_before);
}

fn edit(path: &Path, change: impl FnOnce(&mut [u8])) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

/// The format version in two bytes, the number of records in one, and the cluster's record, whose kind comes first.
fn command_with_level(journal: &Journal, feature_level: i16) -> Vec<u8> {
    let image = journal.image();
    let mut draft = Draft::new(&image);
    draft.put(Record::Cluster(ClusterRecord { feature_level, ..image.cluster.clone() }));
    draft.into_command()
}

/// Appends a changed copy of a coordinator's last record. Its key begins with the kind, and its value with the version.
fn append_changed(node: &OdrazNode, topic: &str, change: impl FnOnce(&mut [u8], &mut [u8])) {
    let StoredRecord { mut key, value } = coordinator_records(node, topic).pop().unwrap();
    let mut value = value.unwrap();
    change(&mut key, &mut value);
    let dir = node.partition_dir(topic, 0);
    let last = segment_batches(&dir).pop().unwrap().header;
    let mut batch = BatchBuilder::new(last.next_offset()).leader_epoch(last.partition_leader_epoch);
    batch.push(now_ms(), Some(key.as_slice()), Some(value.as_slice()));
    let segment = segment_files(&dir).pop().unwrap();
    fs::write(&segment, [fs::read(&segment).unwrap(), batch.build().unwrap()].concat()).unwrap();
}

#[test]
fn format_of_the_folder() -> Outcome {
    let node = stopped_node();
    let path = node.data_dir().join("odraz.properties");
    // One more digit makes any version a later one.
    fs::write(&path, fs::read_to_string(&path)?.replace("format.version=", "format.version=9"))?;
    assert_refused_untouched(node, &["has format 9", "newer"]);
    Ok(())
}

#[test]
fn format_of_the_journal() {
    let node = stopped_node();
    edit(&Journal::read(&node).path, |bytes| bytes[HEADER_BYTES - 1] += 1);
    assert_refused_untouched(node, &["quorum.log", "newer"]);
}

#[test]
fn kind_of_a_journal_frame() {
    let node = stopped_node();
    Journal::read(&node).append(&UNKNOWN_KIND);
    assert_refused_untouched(node, &["quorum.log", "newer"]);
}

#[test]
fn format_of_a_metadata_command() {
    let node = stopped_node();
    let mut journal = Journal::read(&node);
    let mut command = command_with_level(&journal, FEATURE_LEVEL);
    command[1] += 1;
    journal.commit(command);
    assert_refused_untouched(node, &["the metadata has format", "newer"]);
}

#[test]
fn format_of_a_metadata_command_that_is_not_committed() {
    let node = stopped_node();
    let mut journal = Journal::read(&node);
    let mut command = command_with_level(&journal, FEATURE_LEVEL);
    command[1] += 1;
    journal.propose(command);
    assert_refused_untouched(node, &["the metadata has format", "newer"]);
}

#[test]
fn kind_of_a_metadata_record() {
    let node = stopped_node();
    let mut journal = Journal::read(&node);
    let mut command = command_with_level(&journal, FEATURE_LEVEL);
    command[3..5].copy_from_slice(&UNKNOWN_KIND);
    journal.commit(command);
    assert_refused_untouched(node, &["the metadata", "newer"]);
}

#[test]
fn feature_level() {
    let node = stopped_node();
    let mut journal = Journal::read(&node);
    let command = command_with_level(&journal, FEATURE_LEVEL + 1);
    journal.commit(command);
    assert_refused_untouched(node, &[&format!("feature level {}", FEATURE_LEVEL + 1), "release"]);
}

#[test]
fn format_of_a_recovery_point() {
    let node = stopped_node();
    // The checksum and the length come before the body, which begins with the version.
    edit(&recovery_points(&node.partition_dir(TOPIC, 0))[0], |bytes| {
        bytes[11] += 1;
        let length = u32::from_be_bytes(bytes[4..8].try_into().unwrap()) as usize;
        let checksum = crc32c::crc32c(&bytes[8..][..length]);
        bytes[..4].copy_from_slice(&checksum.to_be_bytes());
    });
    assert_partition_refused(node, TOPIC, &["recovery-point", "newer"]);
}

#[test]
fn version_of_a_group_record() {
    let node = stopped_node();
    append_changed(&node, "__consumer_offsets", |_, value| value[1] += 1);
    assert_partition_refused(node, "__consumer_offsets", &["__consumer_offsets-0", "newer"]);
}

#[test]
fn kind_of_a_group_record() {
    let node = stopped_node();
    append_changed(&node, "__consumer_offsets", |key, _| key[..2].copy_from_slice(&UNKNOWN_KIND));
    assert_partition_refused(node, "__consumer_offsets", &["__consumer_offsets-0", "newer"]);
}

#[test]
fn version_of_a_transaction_record() {
    let node = stopped_node();
    append_changed(&node, "__transaction_state", |_, value| value[1] += 1);
    assert_partition_refused(node, "__transaction_state", &["__transaction_state-0", "newer"]);
}

//! Data folders across releases: those of earlier ones open whole, and those of later ones are refused untouched.
//!
//! Each fixture is an archive of a folder, beside what clients saw in it. Once saved, neither is ever changed. The
//! reader knows some topics, groups and users by name, so the writer keeps those and only adds others.

mod journal;
mod kinds;
mod newer;
mod reader;
pub mod requests;
mod view;
mod write_backs;
mod write_groups;
mod write_logs;
mod write_metadata;
mod write_mirrors;
mod writer;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use odraz_coordinator::StoredRecord;
use odraz_records::Batch;

use crate::support::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
const PASSWORD: &str = "fixture-secret";

/// The writer's nodes and the reader's. They keep ACLs, and let nothing expire that a setting can keep.
const SETTINGS: [&str; 10] = [
    "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users=User:ANONYMOUS",
    "log.retention.ms=-1",
    "offsets.retention.minutes=2147483647",
    "producer.id.expiration.check.interval.ms=2147483647",
    "transaction.remove.expired.transaction.cleanup.interval.ms=2147483647",
    // Sessions start over with the node.
    "group.consumer.session.timeout.ms=1800000",
    "group.consumer.max.session.timeout.ms=1800000",
    "group.share.session.timeout.ms=1800000",
    "group.share.max.session.timeout.ms=1800000",
];

/// With these, all that a coordinator stores is in partition 0.
const ONE_SHARD: [&str; 2] = ["offsets.topic.num.partitions=1", "transaction.state.log.num.partitions=1"];

/// Starts a node on its folder, with these `KEY=VALUE` settings.
fn start_with(node: &mut OdrazNode, settings: &[&str]) {
    node.set_args(&Vec::from_iter(settings.iter().flat_map(|&setting| ["--set", setting])));
    node.restart();
}

#[track_caller]
fn stop(node: &mut OdrazNode) {
    assert_eq!(node.terminate().code(), Some(0));
}

/// Every file in and below a folder, with its contents.
fn files(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(dir).unwrap_or_else(|error| panic!("cannot list {}: {error}", dir.display())) {
        let path = entry.unwrap().path();
        if path.is_dir() {
            found.extend(files(&path));
        } else {
            let contents = fs::read(&path).unwrap();
            found.insert(path, contents);
        }
    }
    found
}

fn recovery_points(partition_dir: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(files(partition_dir).into_keys());
    paths.retain(|path| path.file_stem().is_some_and(|stem| stem == "recovery-point"));
    assert!(!paths.is_empty(), "{} has no recovery point", partition_dir.display());
    paths
}

/// What a stopped node has in partition 0 of a coordinator's topic.
fn coordinator_records(node: &OdrazNode, topic: &str) -> Vec<StoredRecord> {
    let mut found = Vec::new();
    for stored in segment_batches(&node.partition_dir(topic, 0)) {
        let records = Batch::parse(&stored.bytes).unwrap().records(1 << 20).unwrap();
        for record in &records {
            let record = record.unwrap();
            let (key, value) = (record.key.unwrap().to_vec(), record.value.map(<[u8]>::to_vec));
            found.push(StoredRecord { key, value });
        }
    }
    found
}

//! This build opens the folders that earlier releases wrote.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use odraz_records::BatchBuilder;
use serde_json::{Value, json};

use super::requests::*;
use super::view::{UNFINISHED, view};
use super::{FIXTURES, PASSWORD, SETTINGS, files, recovery_points, stop};
use crate::secure_listeners::talk::Talk;
use crate::support::*;
use crate::transactions_support::{OK, Protocol, Transactor};

const LISTENER: &str = "SASL_PLAINTEXT";
const MECHANISMS: [&str; 2] = ["SCRAM-SHA-256", "SCRAM-SHA-512"];

#[test]
fn every_fixture_opens_whole_and_takes_writes() {
    for (archive, expected) in fixtures() {
        eprintln!("{}", archive.display());
        assert_opens_whole(&archive, &expected);
    }
}

#[test]
fn every_fixture_opens_without_its_recovery_points() {
    for (archive, expected) in fixtures() {
        eprintln!("{}", archive.display());
        assert_logs_are_rebuilt(&archive, &expected);
    }
}

#[test]
fn only_further_fields_pass_for_the_same() {
    let expected = json!({"topics": [{"end": 3}]});
    let count = |seen: Value| differences("", &expected, &seen).len();
    assert_eq!(count(json!({"topics": [{"end": 3, "new": 1}], "new": 1})), 0);
    assert_eq!(count(json!({"topics": [{"end": 4}]})), 1);
    assert_eq!(count(json!({"topics": [{}]})), 1);
    assert_eq!(count(json!({"topics": [{"end": 3}, {"end": 3}]})), 1);
}

/// Each archive, with what clients saw.
fn fixtures() -> Vec<(PathBuf, Value)> {
    let mut found = Vec::new();
    for archive in files(Path::new(FIXTURES)).into_keys() {
        if let Some(stem) = archive.to_str().unwrap().strip_suffix(".tar.gz") {
            let expected: Value = serde_json::from_slice(&fs::read(format!("{stem}.json")).unwrap()).unwrap();
            found.push((archive, expected));
        }
    }
    assert!(!found.is_empty(), "{FIXTURES} has no fixture");
    found
}

pub fn assert_opens_whole(archive: &Path, expected: &Value) {
    let mut node = unpack(archive);
    let unfinished = UNFINISHED.map(|topic| (topic, segment_batches(&node.partition_dir(topic, 0))));
    node.restart();
    assert_shows(&node, expected);
    // A file that is not understood passes for a damaged one, and its log is then scanned.
    for repair in ["rebuilt", "torn write", "has lost"] {
        assert!(!node.stderr().contains(repair), "the folder needed a repair:\n{}", node.stderr());
    }
    assert_users_log_in(&node);
    assert_retry_is_known(&node);
    assert_transactions_end(&node);
    for (topic, stored) in unfinished {
        assert_same_batches(&stored, &fetch_all_batches(&node.bootstrap(), topic, 0)[..stored.len()]);
    }
    // The group gets only the record that it gave back, and for the second time.
    let mut session = RawConnection::connect(&node.bootstrap());
    assert_eq!(acquire(&mut session, "share", topic_id(&node, "read")), [(1..=1, 2)]);
    assert_takes_writes(&node);
    stop(&mut node);
}

/// Producer snapshots are read only when a log is scanned.
pub fn assert_logs_are_rebuilt(archive: &Path, expected: &Value) {
    let mut node = unpack(archive);
    for topic in ["codecs", "compacted", "rolled", "transactions", "stopped", "drilled"] {
        for path in recovery_points(&node.partition_dir(topic, 0)) {
            fs::remove_file(path).unwrap();
        }
    }
    node.restart();
    assert_shows(&node, expected);
}

/// A node on new ports, which is not started yet.
fn unpack(archive: &Path) -> OdrazNode {
    let mechanisms = format!("sasl.enabled.mechanisms={}", MECHANISMS.join(","));
    let mut settings = SETTINGS.to_vec();
    settings.push(&mechanisms);
    let node = OdrazNode::with_listeners(ODRAZ, &[LISTENER], &settings);
    fs::create_dir(node.data_dir()).unwrap();
    let mut tar = Command::new("tar");
    run(tar.args(["--no-same-owner", "--touch", "-xzf"]).arg(archive).arg("-C").arg(node.data_dir()))
        .success();
    node
}

#[track_caller]
fn assert_shows(node: &OdrazNode, expected: &Value) {
    let found = differences("", expected, &view(node));
    assert!(found.is_empty(), "{}", found.join("\n"));
}

/// An object may have further fields. A list may not have further items, or what was deleted could come back.
fn differences(path: &str, expected: &Value, seen: &Value) -> Vec<String> {
    let mut found = Vec::new();
    match (expected, seen) {
        (Value::Object(fields), Value::Object(_)) => {
            for (key, field) in fields {
                found.extend(differences(&format!("{path}/{key}"), field, &seen[key]));
            }
        }
        (Value::Array(items), Value::Array(seen_items)) if items.len() == seen_items.len() => {
            for (index, item) in items.iter().enumerate() {
                found.extend(differences(&format!("{path}/{index}"), item, &seen_items[index]));
            }
        }
        _ if expected == seen => {}
        _ => found.push(format!("{path} was {expected}, and is now {seen}")),
    }
    found
}

fn assert_users_log_in(node: &OdrazNode) {
    for user in ["early", "late"] {
        for mechanism in MECHANISMS {
            assert_eq!(Talk::new(&node.address(LISTENER), 1).log_in(mechanism, user, PASSWORD), Ok(()));
        }
    }
}

/// The producer wrote three batches of one record.
fn assert_retry_is_known(node: &OdrazNode) {
    let topic = "idempotent";
    let first = fetch_all_batches(&node.bootstrap(), topic, 0).remove(0);
    let producer_id = first.header.producer_id;
    assert_eq!(append(node, topic, first.bytes.to_vec()), Ok(0));
    let gap = append(node, topic, numbered(producer_id, 4, "a"));
    assert_eq!(gap, Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER));
    assert_eq!(append(node, topic, numbered(producer_id, 3, "a")), Ok(3));
    assert!(new_producer(node) > producer_id, "a producer ID is handed out again");
}

/// Each has one record at offset 0, and would move its group's offset from 1 to 2.
fn assert_transactions_end(node: &OdrazNode) {
    let aborted = |topic: &str| {
        let fetched = RawConnection::connect(&node.bootstrap()).fetch(topic, 0, 0, true).unwrap();
        assert!(fetched.last_stable_offset > 1, "the transaction in {topic} has not ended");
        Vec::from_iter(fetched.aborted_transactions.into_iter().flatten().map(|it| it.producer_id))
    };
    let decided = Transactor::new(&node.bootstrap(), Protocol::V2, "decided");
    assert_eq!(decided.stable_offset("read").0, ErrorCode::UNSTABLE_OFFSET_COMMIT);
    configure(node, TOPIC_RESOURCE, "decided", "min.insync.mirrors", "0");
    assert_eq!(decided.settled().transaction_state, "CompleteCommit");
    assert_eq!(decided.stable_offset("read"), (OK, 2));
    assert!(aborted("decided").is_empty());

    // The next instance aborts it, unless its timeout has done so.
    let mut open = Transactor::start(&node.bootstrap(), Protocol::V2, "open");
    assert_eq!(open.stable_offset("read"), (OK, 1));
    assert_eq!(aborted("open"), [open.id]);
    open.write("open", 0, 0, "again");
    open.write_offset("read", 3);
    assert_eq!(open.end(true), OK);
    open.settled();
    assert_eq!(open.stable_offset("read"), (OK, 3));
}

fn assert_takes_writes(node: &OdrazNode) {
    let assert_grows = |topic: &str| {
        let end = bounds(&node.bootstrap(), topic).unwrap().end;
        assert_eq!(write(node, topic, &["new"]), end, "{topic}");
        let batches = fetch_all_batches(&node.bootstrap(), topic, 0);
        assert_eq!(batches.last().unwrap().header.base_offset, end, "{topic}");
    };
    for topic in ["codecs", "compacted", "trimmed", "rolled", "stopped", "moved-here", "released"] {
        assert_grows(topic);
    }
    let mirrored = ["mirroring", "paused", "failed", "drilled"];
    for topic in mirrored.into_iter().chain(["moved-away"]) {
        let refusal = append(node, topic, batch_of(BatchBuilder::new(0), &["new"]));
        assert_eq!(refusal, Err(ErrorCode::POLICY_VIOLATION), "{topic}");
    }
    odraz(node, &format!("mirror failover {MIRROR} --all"));
    for topic in mirrored {
        assert_grows(topic);
    }
    create_filled(node, "new");
}

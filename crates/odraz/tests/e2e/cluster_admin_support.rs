//! What the tests of a cluster's administration share.

use std::ops::Range;

use serde_json::{Value, json};

use crate::support::*;

pub const TOPIC: &str = "orders";

/// What `odraz cluster status --json` prints, whatever its exit code.
#[track_caller]
pub fn status(node: &OdrazNode) -> Value {
    let output = node.cli(&["cluster", "status", "--json"]);
    serde_json::from_str(&output.stdout).unwrap_or_else(|error| panic!("no status ({error}): {output:#?}"))
}

/// One field of each object in an array.
pub fn column(rows: &Value, field: &str) -> Value {
    rows.as_array().into_iter().flatten().map(|row| row[field].clone()).collect()
}

#[track_caller]
pub fn assert_voters_become(node: &OdrazNode, ids: &[i32]) {
    assert_becomes(json!(ids), || {
        let status = status(node);
        let members = status["quorum"]["members"].as_array().into_iter().flatten();
        let voters = members.filter(|member| member["isVoter"] == true && member["isAnswering"] == true);
        voters.map(|voter| voter["node"].clone()).collect()
    });
}

#[track_caller]
pub fn assert_becomes_healthy(node: &OdrazNode) {
    assert_becomes(json!([[], []]), || {
        let status = status(node);
        json!([status["partitionsAtRisk"], status["nextSteps"]])
    });
}

/// Runs one of Kafka's tools. `arguments` are split at spaces.
pub fn run_tool(node: &OdrazNode, name: &str, arguments: &str) -> Output {
    let line = format!("--bootstrap-server {} {arguments}", node.bootstrap());
    kafka_tool(name, &line.split(' ').collect::<Vec<_>>())
}

/// Creates [`TOPIC`] with one partition on `replicas`, and writes 100 records.
pub fn fill_topic(bootstrap: &str, replicas: &[i32]) -> Outcome {
    java().admin(bootstrap, &[]).create_topic(&NewTopic::assigned(TOPIC, &[replicas]))?;
    write(bootstrap, 0..100)
}

pub fn write(bootstrap: &str, numbers: Range<usize>) -> Outcome {
    java().producer(bootstrap, &[("acks", "all")]).send(TOPIC, &Record::generate(0, numbers, 100))?;
    Ok(())
}

#[track_caller]
pub fn assert_holds(bootstrap: &str, count: i64) -> Outcome {
    assert_becomes(Some(0..count), || bounds(bootstrap, TOPIC));
    let records = read(&java(), bootstrap, TOPIC, "read_uncommitted", Start::Earliest)?;
    assert_eq!(offsets(&records), (0..count).collect::<Vec<_>>());
    Ok(())
}

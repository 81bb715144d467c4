//! Brings about what write-back stores: running, failed and stopped topics, and a switchover back.

use super::requests::*;
use super::write_mirrors::NOWHERE;
use crate::support::*;

const WRITING_MIRROR: &str = "way-back";
const TOPICS: [&str; 4] = ["kafka-written", "kafka-strayed", "kafka-left", "kafka-returned"];

pub fn write_all(node: &OdrazNode) {
    let kafka = KafkaCluster::start(Release::V4_4);
    let send_there =
        |topic: &str| java().producer(&kafka.bootstrap(), &[]).send(topic, &[Record::new("there")]).unwrap();
    for topic in TOPICS {
        kafka.create_topic(topic, 1, &[("retention.ms", "-1")]);
        send_there(topic);
    }
    create_mirror(node, WRITING_MIRROR, &kafka.bootstrap(), "kafka-.*", &[]).success();
    odraz(node, &format!("mirror wait {WRITING_MIRROR}"));
    odraz(node, &format!("mirror switchover {WRITING_MIRROR} --all --producers-stopped"));
    odraz(node, &format!("mirror write-back {WRITING_MIRROR} --topics kafka-.*"));
    for topic in TOPICS {
        write(node, topic, &["here"]);
    }
    odraz(node, &format!("mirror wait {WRITING_MIRROR}"));
    odraz(node, &format!("mirror write-back {WRITING_MIRROR} --topics kafka-left --stop"));
    odraz(node, &format!("mirror switchover {WRITING_MIRROR} --topics kafka-returned --back"));
    odraz(node, &format!("mirror wait {WRITING_MIRROR} --topics kafka-returned"));
    send_there("kafka-strayed");
    wait_until("the failure of a write-back", || {
        states(node).to_string().contains("WRITE_BACK_FAILED").then_some(())
    });
    odraz(node, &format!("mirror alter {WRITING_MIRROR} --set bootstrap.servers={NOWHERE}"));
}

/// What is stored of each partition. It is empty in a folder from before write-back.
pub fn states(node: &OdrazNode) -> serde_json::Value {
    let output = node.cli(&["mirror", "describe", WRITING_MIRROR, "--json"]);
    let rows: Vec<serde_json::Value> = serde_json::from_str(&output.stdout).unwrap_or_default();
    let stored = |row: &serde_json::Value| {
        let (state, message) = (&row["writeBack"]["state"], &row["writeBack"]["errorMessage"]);
        let failure = Some(message).filter(|_| state == "WRITE_BACK_FAILED");
        serde_json::json!({"topic": row["topic"], "state": row["state"], "writeBack": state, "failure": failure})
    };
    rows.iter().map(stored).collect()
}

//! Topic administration where it meets mirrors, settings and crashes. The differential tests cover the rest.

use std::fs;

use odraz_wire::messages::metadata::MetadataRequestTopic;
use odraz_wire::messages::{DeleteTopicsRequest, MetadataRequest};

use crate::support::*;

/// Asks about a topic as a starting client does.
fn mention(node: &OdrazNode, topic: &str) -> ErrorCode {
    let topics = Some(vec![MetadataRequestTopic { name: Some(topic.into()), ..Default::default() }]);
    let request = MetadataRequest { topics, allow_auto_topic_creation: true, ..Default::default() };
    RawConnection::connect(&node.bootstrap()).call(&request, 12).topics[0].error_code
}

fn delete(node: &OdrazNode, topic: &str) -> ErrorCode {
    let request = DeleteTopicsRequest { topic_names: vec![topic.into()], ..Default::default() };
    RawConnection::connect(&node.bootstrap()).call(&request, 5).responses[0].error_code
}

fn write(node: &OdrazNode, topic: &str, count: usize) -> ClientResult<Vec<i64>> {
    java().producer(&node.bootstrap(), &[]).send(topic, &Record::generate(0, 0..count, 100))
}

#[test]
fn early_consumer_does_not_take_the_name_of_a_topic_that_a_mirror_awaits() {
    let kafka = kafka();
    let topic = unique_name("awaited");
    let standby = Standby::start(&kafka.bootstrap(), &format!("{topic}.*"), &[]);
    assert_eq!(mention(&standby, &topic), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    assert_eq!(mention(&standby, "local"), ErrorCode::NONE);
    kafka.create_topic(&topic, 1, &[]);
    produce(&kafka, &topic, 0, 0..5);
    standby.assert_bounds_become(&topic, 0..5);
}

#[test]
fn mirror_topic_can_be_trimmed_grown_and_deleted_only_after_a_failover() -> Outcome {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "guarded", 10);
    let standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    let admin = standby.admin();
    for refusal in [admin.grow_topic(&topic, 2), admin.delete_topic(&topic)] {
        assert_mentions(&refusal.unwrap_err().0, &["PolicyViolation", "odraz mirror failover dr"]);
    }
    assert_mentions(&admin.delete_records(&topic, 0, 5).unwrap_err().0, &["PolicyViolation"]);
    assert_mentions(
        &standby.stderr(),
        &["refused CreatePartitions", "refused DeleteTopics", "refused DeleteRecords"],
    );
    assert_eq!(metric(&standby, "odraz_mirror_refused_writes_total", ""), Some(3.0));

    standby.steer("failover", &topic);
    admin.delete_records(&topic, 0, 5)?;
    admin.grow_topic(&topic, 2)?;
    let producer = java().producer(&standby.bootstrap(), &[]);
    assert_eq!(producer.send(&topic, &Record::generate(1, 0..1, 100))?, [0]);
    admin.delete_topic(&topic)?;
    // Only a mirror that has ended lets go of the name.
    assert_eq!(mention(&standby, &topic), ErrorCode::NONE);
    assert_eq!(write(&standby, &topic, 1)?, [0]);
    Ok(())
}

#[test]
fn deleted_records_and_topics_stay_deleted_after_a_kill_and_unknown_folders_stay() -> Outcome {
    let mut node = OdrazNode::start(ODRAZ, &[]);
    for topic in ["trimmed", "deleted"] {
        write(&node, topic, 10)?;
    }
    let stranger = node.partition_dir("stranger", 0);
    fs::create_dir(&stranger)?;
    assert_eq!(delete(&node, "deleted"), ErrorCode::NONE);
    java().admin(&node.bootstrap(), &[]).delete_records("trimmed", 0, 7)?;
    node.restart();
    assert_eq!(bounds(&node.bootstrap(), "trimmed"), Some(7..10));
    assert!(stranger.exists() && !node.partition_dir("deleted", 0).exists());
    assert_eq!(write(&node, "deleted", 1)?, [0]);
    Ok(())
}

#[test]
fn removal_of_a_deleted_topics_folder_is_finished_after_a_kill() -> Outcome {
    let mut node = OdrazNode::start(ODRAZ, &[]);
    write(&node, "deleted", 10)?;
    node.terminate();
    // With the data folder's entry unreadable, the topic leaves the metadata and its folder stays.
    let (folder, aside) = (node.partition_dir("deleted", 0), node.data_dir().join("aside"));
    fs::rename(&folder, &aside)?;
    std::os::unix::fs::symlink(&folder, &folder)?;
    node.restart();
    assert_eq!(delete(&node, "deleted"), ErrorCode::NONE);
    node.kill();
    fs::remove_file(&folder)?;
    fs::rename(&aside, &folder)?;
    node.restart();
    assert!(!folder.exists(), "{}", node.stderr());
    assert_eq!(write(&node, "deleted", 1)?, [0]);
    Ok(())
}

#[test]
fn deletion_can_be_turned_off() {
    let node = OdrazNode::start(ODRAZ, &["--set", "delete.topic.enable=False"]);
    assert_eq!(mention(&node, "kept"), ErrorCode::NONE);
    assert_eq!(delete(&node, "kept"), ErrorCode::TOPIC_DELETION_DISABLED);
    assert_eq!(bounds(&node.bootstrap(), "kept"), Some(0..0));
}

//! The commands of `docs/quick-start.md`, run as they are written but for their addresses.

use std::fs;

use super::repository;
use crate::failback::support::write;
use crate::failover_support::*;
use crate::support::*;

#[test]
fn the_quick_start_works_as_written() {
    let page = fs::read_to_string(repository().join("docs/quick-start.md")).unwrap();
    let blocks = page.split("```").skip(1).step_by(2);
    let lines = blocks.flat_map(|block| block.strip_prefix("sh\n").unwrap().trim().lines());
    let mut commands = lines.map(|line| line.trim().strip_prefix("odraz ").expect(line));
    let kafka = kafka();
    let topic = filled_topic(&kafka, "first-steps", 10);
    commit(kafka.admin(), &topic, &topic, 4);

    // Other tests use the same Kafka, so the node keeps to one topic.
    assert_eq!(commands.next(), Some("serve --mirror kafka-1:9092"));
    let node = OdrazNode::start(ODRAZ, &["--mirror", &kafka.bootstrap(), "--topics", &topic]);
    let mut has_failed_over = false;
    for command in commands {
        eprintln!("$ odraz {command}");
        node.cli(&Vec::from_iter(command.replace("--all", &format!("--topics {topic}")).split(' ')))
            .success();
        if command.starts_with("mirror failover") {
            assert_eq!(committed(&java().admin(&node.bootstrap(), &[]), &topic, &topic), Some(4));
            assert_eq!(write(&node.bootstrap(), &topic, 0..1), [11]);
            has_failed_over = true;
        }
    }
    assert!(has_failed_over);
    catch_up(&node, "default", &topic);
    assert_same_topic(&kafka.bootstrap(), &node.bootstrap(), &topic, 1);
}

//! The commands of `docs/runbooks.md`, run as they are written but for their addresses.

use std::collections::{BTreeMap, VecDeque};
use std::process::Command;

use crate::failback::support::*;
use crate::failover_support::*;
use crate::support::*;
use crate::transactions_support::node_with;

const PAGE: &str = include_str!("../../../../docs/runbooks.md");
const TESTED: [&str; 6] =
    ["Routine checks", "Failover", "Drill", "Failback", "Migration from Kafka", "Going back to Kafka"];
const TOPIC: &str = "orders";

/// Each heading, with the text below it.
fn sections() -> impl Iterator<Item = (&'static str, &'static str)> {
    PAGE.split("\n## ").skip(1).map(|section| section.split_once('\n').unwrap())
}

/// One section's blocks of commands. All of them must be run.
struct Runbook {
    blocks: VecDeque<&'static str>,
    addresses: BTreeMap<String, String>,
}

impl Runbook {
    /// `hosts` gives the address behind each host name of the page.
    fn open(title: &str, hosts: &[(&str, String)]) -> Runbook {
        assert!(TESTED.contains(&title));
        let (_, text) = sections().find(|(heading, _)| *heading == title).expect(title);
        let fenced = text.split("```").skip(1).step_by(2);
        Runbook {
            blocks: fenced.map(|block| block.strip_prefix("sh\n").expect("a block is not `sh`")).collect(),
            addresses: hosts
                .iter()
                .map(|(host, address)| (format!("{host}:9092"), address.clone()))
                .collect(),
        }
    }

    /// Runs the next block, which must succeed, and returns its standard output.
    #[track_caller]
    fn run_block(&mut self) -> String {
        let block = self.blocks.pop_front().expect("the runbook has no further block").replace("\\\n", " ");
        block.trim().lines().map(|line| self.run_line(line).success()).collect()
    }

    fn run_line(&self, line: &str) -> Output {
        eprintln!("$ {}", line.trim());
        let words = Vec::from_iter(line.split_whitespace().map(|word| {
            let is_plain = word.chars().all(|letter| letter.is_alphanumeric() || "-_.:=".contains(letter));
            assert!(is_plain, "`{word}` would need a shell");
            if word.contains(':') { &self.addresses[word] } else { word }
        }));
        let (program, args) = (words[0], &words[1..]);
        assert!(args.contains(&"-b") || args.contains(&"--bootstrap-server"), "no cluster is named");
        match program {
            "odraz" => run(Command::new(ODRAZ).args(args)),
            "kafka-topics.sh" => kafka_tool("TopicCommand", args),
            "kafka-console-consumer.sh" => kafka_tool("consumer.ConsoleConsumer", args),
            _ => panic!("`{program}` is not known here"),
        }
    }
}

impl Drop for Runbook {
    fn drop(&mut self) {
        assert!(self.blocks.is_empty() || std::thread::panicking(), "never run: {:?}", self.blocks);
    }
}

#[test]
fn page_has_no_command_outside_the_tested_runbooks() {
    assert_eq!(Vec::from_iter(sections().map(|(title, _)| title)), TESTED);
    assert!(!PAGE.split("\n## ").next().unwrap().contains("```"));
}

#[test]
fn failover_and_failback_return_to_where_they_began() -> Outcome {
    let mut primary = node_with(TOPIC, 1);
    write(&primary.bootstrap(), TOPIC, 0..10);
    let standby = Standby::with_copy(&primary.bootstrap(), TOPIC, &[]);
    standby.pause_topic(TOPIC);
    write(&primary.bootstrap(), TOPIC, 10..13);
    primary.kill();
    let hosts = [("primary", primary.bootstrap()), ("standby", standby.bootstrap())];

    let mut failover = Runbook::open("Failover", &hosts);
    assert_mentions(&failover.run_block(), &[TOPIC]);
    standby.wait_for_state(TOPIC, "PAUSED");
    failover.run_block();
    assert_eq!(standby.write(TOPIC, 2), [11, 12]);
    assert_mentions(&failover.run_block(), &[TOPIC, "NOT-COPIED"]);

    primary.restart();
    let mut failback = Runbook::open("Failback", &hosts);
    assert_mentions(&failback.run_block(), &[TOPIC, "3 record"]);
    failback.run_block();
    assert_same_topic(&standby.bootstrap(), &primary.bootstrap(), TOPIC, 1);
    assert_mentions(&failback.run_block(), &["odraz.offset:10", "value-10", "odraz.offset:12", "value-12"]);
    commit(&standby.admin(), "billing", TOPIC, 12);
    failback.run_block();

    write(&primary.bootstrap(), TOPIC, 20..21);
    standby.assert_exact(TOPIC, 1);
    let resumed = member(&java(), &primary.bootstrap(), "billing", TOPIC, &[]).read_to_end()?;
    assert_eq!(offsets(&resumed), [12, 14]);
    Ok(())
}

#[test]
fn drill_leaves_nothing_behind() -> Outcome {
    let (primary, standby) = primary_and_standby(TOPIC);
    let mut drill = Runbook::open("Drill", &[("standby", standby.bootstrap())]);
    commit(&java().admin(&primary.bootstrap(), &[]), "billing", TOPIC, 4);
    drill.run_block();
    standby.write(TOPIC, 3);
    commit(&standby.admin(), "billing", TOPIC, 14);
    write(&primary.bootstrap(), TOPIC, 10..20);

    assert_mentions(&drill.run_block(), &[TOPIC, "3 record"]);
    drill.run_block();
    assert_same_topic(&primary.bootstrap(), &standby.bootstrap(), TOPIC, 1);
    assert_eq!(committed(&standby.admin(), "billing", TOPIC), Some(4));
    assert!(has_rescue_topic(&standby.bootstrap(), TOPIC));
    drill.run_block();
    assert!(!has_rescue_topic(&standby.bootstrap(), TOPIC));
    Runbook::open("Routine checks", &[("standby", standby.bootstrap())]).run_block();
    Ok(())
}

#[test]
fn migration_from_kafka_under_traffic_and_the_way_back_lose_nothing() -> Outcome {
    let kafka = KafkaCluster::builder(Release::V4_4)
        .property("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")
        .property("allow.everyone.if.no.acl.found", "true")
        .start();
    kafka.create_topic(TOPIC, 2, &[]);
    let traffic = java().producer(&kafka.bootstrap(), &[]).start_traffic(TOPIC, 2);
    let node = OdrazNode::start(ODRAZ, &[]);
    let hosts = [("kafka", kafka.bootstrap()), ("odraz", node.bootstrap())];
    let mut migration = Runbook::open("Migration from Kafka", &hosts);
    migration.run_block();
    migration.run_block();
    traffic.wait_for_more(50);
    commit(kafka.admin(), "billing", TOPIC, 20);
    migration.run_block();

    traffic.stop().assert_all_in(&read_all(&node.bootstrap(), TOPIC, 2, "read_committed"));
    let admin = java().admin(&node.bootstrap(), &[]);
    assert_eq!(committed(&admin, "billing", TOPIC), Some(20));
    let kafka_end = bounds(&kafka.bootstrap(), TOPIC).unwrap().end;
    assert_eq!(write(&node.bootstrap(), TOPIC, 0..1), [kafka_end + 1]);

    // Everyone may write at this Kafka, so the principals to fence have to be named.
    node.cli(&["mirror", "alter", "move", "--set", "write.back.fenced.principals=User:app"]).success();
    assert_mentions(&migration.run_block(), &[TOPIC]);
    assert_eq!(bounds(&kafka.bootstrap(), TOPIC), Some(0..kafka_end));
    migration.run_block();
    let traffic = java().producer(&node.bootstrap(), &[]).start_traffic(TOPIC, 2);
    traffic.wait_for_more(50);
    migration.run_block();

    let mut way_back = Runbook::open("Going back to Kafka", &hosts);
    way_back.run_block();
    commit(&admin, "billing", TOPIC, kafka_end + 5);
    way_back.run_block();
    traffic.stop().assert_all_in(&read_all(&kafka.bootstrap(), TOPIC, 2, "read_committed"));
    let resumed = member(&java(), &kafka.bootstrap(), "billing", TOPIC, &[]).read_to_end()?;
    assert_eq!((resumed[0].partition, resumed[0].offset), (0, kafka_end + 5));
    write(&kafka.bootstrap(), TOPIC, 1..2);
    way_back.run_block();
    assert_same_topic(&kafka.bootstrap(), &node.bootstrap(), TOPIC, 2);

    // The second move is for good.
    for command in ["switchover", "write-back"] {
        node.cli(&["mirror", command, "move", "--all"]).success();
    }
    migration.run_block();
    assert_eq!(node.cli(&["mirror", "list", "--json"]).success().trim(), "[]");
    write(&node.bootstrap(), TOPIC, 2..3);
    Ok(())
}

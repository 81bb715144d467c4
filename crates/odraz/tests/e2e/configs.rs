//! Topic configs follow the source's.

use crate::support::*;

for_releases!(changes_and_removals_carry_over: V4_4; V2_1, V2_8, V3_9);

fn changes_and_removals_carry_over(release: Release) -> Outcome {
    let kafka = KafkaCluster::shared(release);
    let configs = [
        ("segment.ms", "7000000"),
        ("retention.ms", "90000000"),
        ("message.timestamp.type", "LogAppendTime"),
    ];
    let topic = kafka.unique_topic("configs", 1, &configs);
    produce(&kafka, &topic, 0, 0..5);
    let node = OdrazNode::start(ODRAZ, &["--set", "log.retention.ms=5", "--set", "log.roll.ms=8000000"]);
    let standby = Standby::on(node, &kafka.bootstrap(), &topic, &[]);
    for (key, value) in configs {
        assert_eq!(standby.config(&topic, key), value);
    }

    let changes = [("segment.ms", None), ("retention.ms", None), ("retention.bytes", Some("123456789"))];
    kafka.admin().alter_topic_configs(&topic, &changes)?;
    // A removed key falls back to this node's default, unless it decides which data lives.
    assert_becomes(["8000000", "604800000", "123456789"].map(str::to_owned), || {
        changes.map(|(key, _)| standby.config(&topic, key))
    });
    standby.assert_exact(&topic, 1);
    Ok(())
}

#[test]
fn excluded_keys_are_skipped_and_listed() -> Outcome {
    let kafka = kafka();
    let topic =
        kafka.unique_topic("skipped", 1, &[("unclean.leader.election.enable", "true"), ("flush.ms", "9000")]);
    let standby = Standby::start(&kafka.bootstrap(), &topic, &[]);
    assert_eq!(standby.config(&topic, "flush.ms"), "9000");
    assert_eq!(standby.config(&topic, "unclean.leader.election.enable"), "false");
    wait_until("the skipped key in the status", || {
        standby
            .cli(&["mirror", "describe"])
            .success()
            .contains("unclean.leader.election.enable")
            .then_some(())
    });
    Ok(())
}

#[test]
fn keys_that_odraz_lacks_are_skipped_and_listed() {
    let kafka = KafkaCluster::shared(Release::V2_1);
    let topic = kafka.unique_topic("unknown-key", 1, &[("message.downconversion.enable", "false")]);
    produce(&kafka, &topic, 0, 0..5);
    let standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    wait_until("the skipped key in the status", || {
        standby.cli(&["mirror", "describe"]).success().contains("message.downconversion.enable").then_some(())
    });
}

//! Several mirrors, chains, and the arrangements that are refused.

use crate::support::*;

#[test]
fn one_node_copies_two_clusters() {
    let (new, old) = (kafka(), KafkaCluster::shared(Release::V2_1));
    let (first, second) = (filled_topic(&new, "fan-in", 10), filled_topic(&old, "fan-in", 20));
    let standby = Standby::with_copy(&new.bootstrap(), &first, &[]);
    create_mirror(&standby, "legacy", &old.bootstrap(), &second, &[]).success();
    assert_mentions(
        &standby.cli(&["mirror", "list"]).success(),
        &[&new.bootstrap(), &old.bootstrap(), "legacy"],
    );

    standby.pause_topic(&first);
    produce(&old, &second, 0, 20..30);
    catch_up(&standby, "legacy", &second);
    assert_same_topic(&old.bootstrap(), &standby.bootstrap(), &second, 1);
}

#[test]
fn chain_stays_exact_and_cannot_be_closed_into_a_loop() -> Outcome {
    let kafka = kafka();
    let topic = kafka.unique_topic("chain", 1, &[("retention.ms", "90000000")]);
    let producer = write_transactions(&kafka, &topic)?;
    let first = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    let second = Standby::with_copy(&first.bootstrap(), &topic, &[]);
    let third = Standby::with_copy(&second.bootstrap(), &topic, &[]);
    producer.abort()?;
    kafka.admin().delete_records(&topic, 0, 3)?;
    third.assert_bounds_become(&topic, 3..11);
    assert_eq!(third.admin().describe_topic(&topic)?.id, kafka.admin().describe_topic(&topic)?.id);
    assert_eq!(third.config(&topic, "retention.ms"), "90000000");

    // A paused topic may move to another mirror, so only the loop stands in the way.
    first.pause_topic(&topic);
    for (name, downstream) in [("short", &second), ("long", &third)] {
        assert_fails(&create_mirror(&first, name, &downstream.bootstrap(), &topic, &[]), 1, &["loop"]);
    }
    for standby in [first, second, third] {
        assert_same_topic(&kafka.bootstrap(), &standby.bootstrap(), &topic, 1);
    }
    Ok(())
}

#[test]
fn mirror_of_the_cluster_itself_is_refused_under_any_address() {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "itself", 10);
    let standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    let detour = Proxy::start(&standby.bootstrap());
    for address in [standby.bootstrap(), detour.address()] {
        assert_fails(&create_mirror(&standby, "echo", &address, &topic, &[]), 1, &["this cluster itself"]);
    }
    assert!(!standby.cli(&["mirror", "list"]).success().contains("echo"));
    standby.assert_exact(&topic, 1);
}

#[test]
fn unrelated_topic_of_the_same_name_is_left_alone() {
    let (new, old) = (kafka(), KafkaCluster::shared(Release::V2_1));
    let topic = filled_topic(&new, "namesake", 10);
    old.create_topic(&topic, 1, &[]);
    produce(&old, &topic, 0, 100..130);
    for (held, offered) in [(&new, &old), (&old, &new)] {
        let standby = Standby::with_copy(&held.bootstrap(), &topic, &[]);
        standby.pause_topic(&topic);
        assert_fails(
            &create_mirror(&standby, "other", &offered.bootstrap(), &topic, &[]),
            1,
            &["another topic"],
        );
        assert_same_topic(&held.bootstrap(), &standby.bootstrap(), &topic, 1);
    }
}

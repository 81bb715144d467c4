//! Several mirrors, chains, and the arrangements that are refused.

use crate::failback::support::*;
use crate::failover_support::*;
use crate::support::*;
use crate::transactions_support::{create, node_with};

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

#[test]
fn local_topic_of_the_same_name_is_not_cut_even_with_consent() {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "local-namesake", 10);
    let node = node_with(&topic, 1);
    write(&node.bootstrap(), &topic, 0..5);
    let own = fetch_all_batches(&node.bootstrap(), &topic, 0);
    create_idle_mirror(&node, MIRROR, &kafka.bootstrap());
    assert_fails(&start(&node, MIRROR, &topic, &["--yes"]), 1, &["another topic"]);
    assert_same_batches(&own, &fetch_all_batches(&node.bootstrap(), &topic, 0));
    assert_eq!(write(&node.bootstrap(), &topic, 5..6), [5]);
}

#[test]
fn source_cannot_follow_its_own_copy_even_with_consent() {
    let topic = "orders";
    let (source, near) = primary_and_standby(topic);
    let far = Standby::with_copy(&near.bootstrap(), topic, &[]);
    for (name, copy) in [("near", &near), ("far", &far)] {
        create_idle_mirror(&source, name, &copy.bootstrap());
        assert_fails(&start(&source, name, topic, &["--yes"]), 1, &["loop"]);
    }
    // A paused copy may be resumed, so it closes a loop too.
    near.pause_topic(topic);
    assert_eq!(write(&source.bootstrap(), topic, 10..12), [10, 11]);
    for name in ["near", "far"] {
        assert_fails(&start(&source, name, topic, &["--yes"]), 1, &["loop"]);
    }
    assert_eq!(write(&source.bootstrap(), topic, 12..13), [12]);

    // After a failback, the loop is the other way round.
    near.fail_over();
    start_and_cut(&source, "near", topic);
    assert_fails(&start(&near, MIRROR, topic, &["--yes"]), 1, &["loop"]);
    assert_eq!(near.write(topic, 1), [11]);
}

#[test]
fn end_of_a_chain_is_pointed_at_its_head_and_copies_only_what_it_lacks() {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "shortened", 500);
    let mut middle = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    let mut last = Standby::with_copy(&middle.bootstrap(), &topic, &[]);
    middle.kill();
    produce(&kafka, &topic, 0, 500..520);

    last.pause_topic(&topic);
    last.restart();
    create_mirror(&last, "direct", &kafka.bootstrap(), &topic, &[]).success();
    catch_up(&last, "direct", &topic);
    assert_same_topic(&kafka.bootstrap(), &last.bootstrap(), &topic, 1);
    assert_eq!(copied_bytes(&last, "direct"), Some(bytes_from(&kafka.bootstrap(), &topic, 500)));
    assert!(!has_rescue_topic(&last.bootstrap(), &topic));
    last.cli(&["mirror", "delete", MIRROR]).success();
}

#[test]
fn end_of_a_chain_that_is_pointed_at_its_head_rescues_what_only_the_middle_wrote() {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "forked", 10);
    let middle = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    middle.fail_over();
    middle.write(&topic, 5);
    produce(&kafka, &topic, 0, 10..30);
    let last = Standby::with_copy(&middle.bootstrap(), &topic, &[]);
    let lost = tail(&last.bootstrap(), &topic, 1, 10);

    last.pause_topic(&topic);
    create_idle_mirror(&last, "direct", &kafka.bootstrap());
    assert_fails(&start(&last, "direct", &topic, &[]), 1, &["5 record", "--yes"]);
    last.wait_for_state(&topic, "PAUSED");
    start_and_cut(&last, "direct", &topic);
    assert_same_topic(&kafka.bootstrap(), &last.bootstrap(), &topic, 1);
    assert_eq!(rescued(&last.bootstrap(), &topic), lost);
}

#[test]
fn two_directions_on_different_topics_send_no_offset_back() {
    let topics = ["east", "west"];
    let nodes = topics.map(|topic| {
        let node = OdrazNode::start(ODRAZ, &[]);
        create(&node.bootstrap(), topic, 1, &[]);
        write(&node.bootstrap(), topic, 0..10);
        node
    });
    let admins = nodes.each_ref().map(|node| java().admin(&node.bootstrap(), &[]));
    for (home, away) in [(0, 1), (1, 0)] {
        create_mirror(&nodes[away], MIRROR, &nodes[home].bootstrap(), topics[home], &[QUICK_GROUPS])
            .success();
    }
    // The group's offsets of both topics, in the east and in the west, after there was time for an echo.
    let settled = || {
        for (home, away) in [(0, 1), (1, 0), (0, 1), (1, 0)] {
            catch_up(&nodes[away], MIRROR, topics[home]);
        }
        admins.each_ref().map(|admin| topics.map(|topic| committed(admin, "both", topic).unwrap()))
    };
    commit(&admins[0], "both", "east", 8);
    commit(&admins[1], "both", "west", 6);
    assert_eq!(settled(), [[8, 6], [8, 6]]);

    // A rewind at home is not undone by the higher offset that the other side still has.
    commit(&admins[0], "both", "east", 2);
    commit(&admins[1], "both", "west", 1);
    assert_eq!(settled(), [[2, 1], [2, 1]]);

    // A commit on a copy stays there.
    commit(&admins[0], "both", "west", 9);
    commit(&admins[1], "both", "east", 7);
    assert_eq!(settled(), [[2, 9], [7, 1]]);
    for topic in topics {
        assert_same_topic(&nodes[0].bootstrap(), &nodes[1].bootstrap(), topic, 1);
    }
}

//! What a running write-back follows, and how it goes on after a stop or a restart.

use super::data::*;
use super::kafkas::guarded;
use super::pair::*;
use crate::transactions_support::create;

for_releases!(new_partitions_and_topics_follow_and_move_back: V4_4; V2_8, V3_9);
for_releases!(restarts_under_traffic_shift_no_record: V4_4; V2_8, V3_9);

fn new_partitions_and_topics_follow_and_move_back(release: Release) -> Outcome {
    let kafka = guarded(release);
    let topic = filled_topic(kafka, "growing", 10);
    let pair = Pair::as_user(kafka, &topic, "mirror");
    pair.switch_over();
    pair.write_back();
    pair.assert_current();

    let (later, unselected) = (format!("{topic}-later"), unique_name("unselected"));
    create(&pair.here(), &unselected, 1, &[]);
    create(&pair.here(), &later, 2, &[("cleanup.policy", "compact")]);
    pair.node.admin().grow_topic(&topic, 3)?;
    for (topic, partition) in [(&topic, 2), (&later, 0), (&later, 1)] {
        pair.write_here(topic, partition, 0..10);
        pair.await_no_lag(topic, partition);
    }
    commit(&pair.node.admin(), &pair.group(), &later, 7);
    pair.assert_current();
    assert_eq!(pair.written_back(), [topic.clone(), later.clone()].into());
    assert_eq!(kafka.admin().topic_configs(&later)?["cleanup.policy"].value.as_deref(), Some("compact"));
    assert_eq!(committed(kafka.admin(), &pair.group(), &later), Some(7));
    assert!(!kafka.admin().list_topics()?.contains(&unselected));

    pair.switch_back();
    pair.assert_mirrors_again();
    pair.write_here(&unselected, 0, 0..1);
    Ok(())
}

#[test]
fn stop_leaves_kafka_as_it_is_and_a_start_goes_on_from_there() -> Outcome {
    let kafka = guarded(Release::V4_4);
    let topic = filled_topic(kafka, "stopped", 10);
    let witness = format!("{topic}-witness");
    kafka.create_topic(&witness, 1, &[]);
    let pair = Pair::as_user(kafka, &topic, "mirror");
    let write_to_both = |numbers: std::ops::Range<usize>| {
        pair.write_here(&topic, 0, numbers.clone());
        pair.write_here(&witness, 0, numbers);
    };
    pair.switch_over();
    pair.write_back();
    write_to_both(10..20);
    pair.assert_current();

    let before = pair.kafka_state();
    for _ in 0..2 {
        pair.node.cli(&["mirror", "write-back", MIRROR, "--topics", &topic, "--stop"]).success();
    }
    assert_becomes([witness.clone()].into(), || pair.written_back());
    write_transaction(&pair.here(), &topic)?;
    commit(&pair.node.admin(), &pair.group(), &topic, 15);
    write_to_both(20..30);
    pair.node.catch_up(&witness);
    let after = pair.kafka_state();
    assert_eq!(after.topics[&topic], before.topics[&topic]);
    assert_eq!((after.acls, after.commits), (before.acls, before.commits));
    pair.assert_application_is_fenced(&topic);

    pair.write_back();
    pair.assert_current();
    assert_eq!(pair.kafka_state().topics[&topic].id, before.topics[&topic].id);
    assert_eq!(committed(kafka.admin(), &pair.group(), &topic), Some(15));
    Ok(())
}

#[test]
fn open_transaction_holds_back_records_and_commits() -> Outcome {
    let kafka = guarded(Release::V4_4);
    let topic = filled_topic(kafka, "held", 10);
    let pair = Pair::as_user(kafka, &topic, "mirror");
    pair.switch_over();
    pair.write_back();
    let stable_end = pair.write_here(&topic, 0, 10..20)[9] + 1;
    let open = hold_open(&pair.here(), &[], &topic);
    let end = pair.write_here(&topic, 0, 20..30)[9] + 1;
    let status = pair.await_status((&topic, 0), |status| status["kafkaOffset"] == stable_end);
    assert!(status["state"] == WRITING && status["lag"] == end - stable_end, "{status:#}");

    let admin = pair.node.admin();
    commit(&admin, &pair.group(), &topic, end);
    // A whole round of the sync lies between the first and the third.
    for number in 0..3 {
        let witness = format!("{topic}-witness-{number}");
        commit(&admin, &witness, &topic, 1);
        assert_becomes(Some(1), || committed(kafka.admin(), &witness, &topic));
    }
    assert!(committed(kafka.admin(), &pair.group(), &topic) <= Some(stable_end));
    assert_eq!(pair.kafka_end(&topic), stable_end);

    open.abort()?;
    await_markers(&pair.here(), &topic, 0);
    pair.assert_current();
    assert_eq!(committed(kafka.admin(), &pair.group(), &topic), Some(end));
    Ok(())
}

fn restarts_under_traffic_shift_no_record(release: Release) -> Outcome {
    let kafka = KafkaCluster::shared(release);
    let topic = kafka.unique_topic("restarted", PARTITIONS, &[]);
    produce(&kafka, &topic, 0, 0..10);
    let mut pair = Pair::unguarded(&kafka, &topic, &[SHORT_REQUESTS]);
    pair.switch_over();
    pair.write_back();
    let traffic = java().producer(&pair.here(), &[]).start_traffic(&topic, PARTITIONS);
    for is_clean in [false, true] {
        write_mixture(&pair.here(), &[&topic])?;
        pair.node.catch_up(&topic);
        // Each of these needs a marker at Kafka, and those are under way when the node goes.
        let aborted = hold_open(&pair.here(), &[], &topic);
        aborted.send(&topic, &Record::generate(0, 0..2000, 10))?;
        aborted.abort()?;
        if is_clean {
            assert!(pair.node.terminate().success());
        }
        pair.node.restart();
        traffic.wait_for_more(50);
    }
    let written = traffic.stop();
    await_markers(&pair.here(), &topic, 0);
    pair.assert_current();
    written.assert_all_in(&committed_records(&pair.there(), &topic, PARTITIONS));
    pair.assert_verified();
    Ok(())
}

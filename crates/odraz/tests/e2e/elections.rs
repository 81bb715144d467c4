//! A source of three brokers that moves leaders and loses brokers.

use std::sync::{Mutex, MutexGuard};

use odraz_wire::messages::list_offsets::{ListOffsetsPartition, ListOffsetsTopic};
use odraz_wire::messages::offset_for_leader_epoch::{OffsetForLeaderPartition, OffsetForLeaderTopic};
use odraz_wire::messages::{ListOffsetsRequest, OffsetForLeaderEpochRequest};

use crate::support::*;

for_releases!(copy_stays_exact_while_brokers_come_and_go: V4_4; V2_1, V2_8, V3_9);
for_releases!(unclean_election_fails_the_copy_with_its_records_intact: V4_4; V2_1, V2_8, V3_9);

/// Three running brokers, which tests take in turns.
pub fn three_brokers(release: Release) -> MutexGuard<'static, Option<KafkaCluster>> {
    static CLUSTER: Mutex<Option<KafkaCluster>> = Mutex::new(None);
    let mut cluster = CLUSTER.lock().unwrap_or_else(|poisoned| {
        CLUSTER.clear_poison();
        let mut left_by_a_failure = poisoned.into_inner();
        *left_by_a_failure = None;
        left_by_a_failure
    });
    cluster.take_if(|running| running.release() != release);
    cluster.get_or_insert_with(|| KafkaCluster::builder(release).brokers(3).start());
    cluster
}

fn copy_stays_exact_while_brokers_come_and_go(release: Release) -> Outcome {
    let mut turn = three_brokers(release);
    let kafka = turn.as_mut().unwrap();
    let topic = kafka.unique_topic("roaming", 3, &[("min.insync.replicas", "2")]);
    let mut standby = Standby::start(&kafka.bootstrap(), &topic, &[]);
    let traffic = java().producer(&kafka.bootstrap(), &[]).start_traffic(&topic, 3);
    if release != Release::V2_1 {
        for (partition, leader) in [(0, 2), (0, 1), (1, 1)] {
            traffic.wait_for_more(30);
            kafka.admin().move_leader(&topic, partition, leader)?;
        }
    }
    traffic.wait_for_more(30);
    kafka.kill_broker(1);
    standby.restart();
    traffic.wait_for_more(100);
    standby.catch_up(&topic);
    kafka.restart_broker(1);
    traffic.wait_for_more(100);

    let report = traffic.stop();
    standby.assert_exact(&topic, 3);
    let mut consumer = java().consumer(&standby.bootstrap(), &[]);
    consumer.assign(&topic, 0..3, Start::Earliest)?;
    report.assert_all_in(&consumer.read_to_end()?);
    Ok(())
}

fn unclean_election_fails_the_copy_with_its_records_intact(release: Release) -> Outcome {
    let mut turn = three_brokers(release);
    let kafka = turn.as_mut().unwrap();
    // After the election, the source is longer than the copy, shorter than it, and no different.
    let topics = ["longer", "shorter", "unharmed"].map(unique_name);
    let [longer, shorter, unharmed] = &topics;
    for topic in &topics {
        create_unclean_topic(kafka, topic)?;
        produce(kafka, topic, 0, 0..10);
    }
    let standby = Standby::start(&kafka.bootstrap(), &topics.join(","), &[]);
    kafka.stop_broker(2);
    let copied = [longer, shorter].map(|topic| {
        produce(kafka, topic, 0, 10..20);
        standby.assert_exact(topic, 1);
        (topic, standby.batches(topic))
    });

    // The copy must not look before the source has grown past it.
    standby.pause_topic(longer);
    kafka.stop_broker(1);
    kafka.restart_broker(2);
    for (topic, count) in [(longer, 25), (shorter, 3), (unharmed, 5)] {
        kafka.admin().wait_for_leaders(topic, 1);
        produce(kafka, topic, 0, 100..100 + count);
    }
    standby.steer("resume", longer);
    for (topic, batches) in copied {
        assert_mentions(&standby.failure(topic), &["diverged"]);
        assert_same_batches(&batches, &standby.batches(topic));
    }
    standby.assert_exact(unharmed, 1);
    kafka.restart_broker(1);
    Ok(())
}

#[test]
#[ignore = "slow"]
fn broker_that_was_replaced_unawares_neither_stalls_nor_fails_the_copy() -> Outcome {
    let (kafka, topic) =
        (KafkaCluster::builder(Release::V4_4).brokers(2).behind_controller_proxy().start(), "orders");
    kafka.admin().create_topic(&NewTopic::assigned(topic, &[&[1, 2]]))?;
    kafka.admin().wait_for_leaders(topic, 1);
    produce(&kafka, topic, 0, 0..10);
    let (stale, fresh) = (kafka.broker_address(1), kafka.broker_address(2));
    let mut standby = Standby::with_copy(&stale, topic, &[]);

    kafka.isolate(1);
    assert_becomes(1, || leader_epoch(&fresh, topic).unwrap());
    for end in [20, 30] {
        java().producer(&fresh, &[]).send(topic, &Record::generate(0, end - 10..end, 100))?;
        standby.catch_up(topic);
        assert_eq!(bounds(&standby.bootstrap(), topic), Some(0..end as i64));
        // It starts from the stale broker again, whose log is now shorter than the copy.
        standby.restart();
    }
    // Without the nudge of a `wait`.
    java().producer(&fresh, &[]).send(topic, &Record::generate(0, 30..40, 100))?;
    standby.assert_bounds_become(topic, 0..40);
    assert_eq!(leader_epoch(&stale, topic)?, 0);
    assert_same_topic(&fresh, &standby.bootstrap(), topic, 1);
    Ok(())
}

#[test]
fn epochs_stay_ahead_of_the_sources_and_cause_no_rewind() -> Outcome {
    let turn = three_brokers(Release::V4_4);
    let kafka = turn.as_ref().unwrap();
    let topic = filled_topic(kafka, "epochs", 5);
    let mut standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    let first_local_epoch = leader_epoch(&standby.bootstrap(), &topic)?;
    let readers = ClientKind::ALL.map(|kind| {
        let mut consumer = Client::shared(kind).consumer(&standby.bootstrap(), &[]);
        consumer.assign(&topic, [0], Start::Offset(0)).unwrap();
        consumer.start_reading()
    });

    let mut end = 5;
    for round in 0..12 {
        kafka.admin().move_leader(&topic, 0, round % 3 + 1)?;
        // Every other epoch stays idle.
        if round % 2 == 1 {
            produce(kafka, &topic, 0, end..end + 5);
            end += 5;
        }
        if round == 6 {
            standby.restart();
        }
    }
    standby.assert_exact(&topic, 1);
    let source_epoch = leader_epoch(&kafka.bootstrap(), &topic)?;
    let local_epoch = leader_epoch(&standby.bootstrap(), &topic)?;
    assert!(local_epoch > first_local_epoch && local_epoch >= source_epoch, "{local_epoch}, {source_epoch}");
    assert_eq!(
        epoch_answers(&standby.bootstrap(), &topic, source_epoch)?,
        epoch_answers(&kafka.bootstrap(), &topic, source_epoch)?
    );
    for reader in readers {
        reader.wait_for_position(&topic, 0, end as i64);
        let seen = reader.stop();
        assert_eq!(offsets(&seen.records), Vec::from_iter(0..end as i64));
        let is_loss =
            |error: &&ClientError| ["truncat", "data loss"].iter().any(|word| error.0.contains(word));
        assert_eq!(seen.errors.iter().find(is_loss), None);
    }
    Ok(())
}

/// The epoch of the earliest offset, then where each epoch up to `last_epoch` ends.
fn epoch_answers(bootstrap: &str, topic: &str, last_epoch: i32) -> Outcome<(i32, Vec<i64>)> {
    let mut leader = RawConnection::to_leader(bootstrap, topic, 0)?;
    let partitions = vec![ListOffsetsPartition { timestamp: -2, ..Default::default() }];
    let topics = vec![ListOffsetsTopic { name: topic.to_owned(), partitions }];
    let earliest = leader.call(&ListOffsetsRequest { replica_id: -1, topics, ..Default::default() }, 7);
    let end_of = |leader_epoch| {
        let partitions = vec![OffsetForLeaderPartition { leader_epoch, ..Default::default() }];
        let topics = vec![OffsetForLeaderTopic { topic: topic.to_owned(), partitions }];
        leader.call(&OffsetForLeaderEpochRequest { replica_id: -1, topics }, 4).topics[0].partitions[0]
            .end_offset
    };
    Ok((earliest.topics[0].partitions[0].leader_epoch, (0..=last_epoch).map(end_of).collect()))
}

//! Copies that are interrupted halfway, or whose source differs in its epochs, its identity or its defaults.
//!
//! At a throttle of a few bytes a second, a leader gets one batch, and one more for each change of the rate.

use crate::cluster_faults_support::*;
use crate::failback::support::*;
use crate::failover_support::copied_end;
use crate::support::*;
use crate::transactions_support::{create, node_with};

const TOPIC: &str = "orders";
const RATE: &str = "mirror.replication.throttled.rate";

/// Three nodes whose copy has stopped after its first batch, which ends at `end`.
#[track_caller]
fn held_after_one_batch(source: &str, topic: &str, end: i64) -> OdrazCluster {
    let cluster = three_nodes(&[]);
    create_mirror(cluster.node(1), MIRROR, source, topic, &[&format!("{RATE}=1")]).success();
    cluster.wait_for_full_isr(topic);
    assert_eq!(cluster.replicas(topic, 0).len(), 3);
    assert_bounds_on_every_replica(&cluster, topic, 0..end);
    cluster
}

#[track_caller]
fn restart_leader(cluster: &mut OdrazCluster, topic: &str) {
    let leader = cluster.leader(topic, 0);
    cluster.terminate(leader);
    wait_until_dropped(cluster, topic, leader);
    cluster.restart(leader);
    cluster.wait_for_full_isr(topic);
}

#[track_caller]
fn lift_throttle(cluster: &OdrazCluster) {
    cluster.node(1).cli(&["mirror", "alter", MIRROR, "--unset", RATE]).success();
}

#[test]
#[ignore = "full matrix"]
fn trim_during_a_catch_up_reaches_every_replica_and_goes_no_further() -> Outcome {
    let kafka = kafka();
    let topic = kafka.unique_topic("catching-up", 1, &[]);
    // A batch is sent when it is flushed, so each call makes exactly one.
    let producer = java().producer(&kafka.bootstrap(), &[("batch.size", "500000"), ("linger.ms", "20000")]);
    for numbers in [0..1500, 1500..2500, 2500..4000] {
        producer.send(&topic, &Record::generate(0, numbers, 100))?;
    }
    let mut cluster = held_after_one_batch(&kafka.bootstrap(), &topic, 1500);
    restart_leader(&mut cluster, &topic);
    // The new leader has spent its batch on the comparison.
    cluster.node(1).wait_for_row(MIRROR, (&topic, 0), |row| row.lag == Some(2500));

    kafka.admin().delete_records(&topic, 0, 1000)?;
    cluster.node(1).cli(&["mirror", "alter", MIRROR, "--set", &format!("{RATE}=2")]).success();
    assert_bounds_on_every_replica(&cluster, &topic, 1000..2500);
    lift_throttle(&cluster);
    assert_bounds_on_every_replica(&cluster, &topic, 1000..4000);
    Ok(())
}

#[test]
#[ignore = "full matrix"]
fn new_leader_resumes_behind_a_thinned_batch_and_takes_no_gap_for_a_loss() -> Outcome {
    let kafka = kafka();
    let topic = compacted_topic(&kafka)?;
    let expected = fetch_all_batches(&kafka.bootstrap(), &topic, 0);
    let mut cluster = held_after_one_batch(&kafka.bootstrap(), &topic, 5);
    restart_leader(&mut cluster, &topic);
    lift_throttle(&cluster);
    catch_up(cluster.node(1), MIRROR, &topic);
    assert_same_batches(&expected, &cluster.assert_same_replicas(&topic, 0));
    let leader = cluster.node(cluster.leader(&topic, 0));
    assert_eq!(metric(leader, "odraz_mirror_skipped_offsets", &topic), Some(0.0));

    leader.cli(&["mirror", "failover", MIRROR, "--all"]).success();
    // The reset record has 211.
    assert_eq!(write(&cluster.bootstrap(), &topic, 0..1), [212]);
    assert_same_batches(&expected, &cluster.assert_same_replicas(&topic, 0)[..expected.len()]);
    Ok(())
}

#[test]
#[ignore = "full matrix"]
fn failover_behind_a_thinned_or_an_empty_batch_reuses_none_of_its_offsets() -> Outcome {
    let kafka = kafka();
    let topic = compacted_topic(&kafka)?;
    let source = fetch_all_batches(&kafka.bootstrap(), &topic, 0);
    for (count, end) in [(1, 5), (2, 206)] {
        let standby = Standby::start(&kafka.bootstrap(), &topic, &[&format!("{RATE}=2")]);
        standby.assert_bounds_become(&topic, 0..5);
        if count == 2 {
            standby.alter(&format!("{RATE}=1"));
            standby.assert_bounds_become(&topic, 0..end);
        }
        assert_eq!(copied_end(&standby.fail_over(), 0), end);
        assert_eq!(standby.write(&topic, 1), [end + 1]);
        assert_same_batches(&source[..count], &standby.batches(&topic)[..count]);
    }
    Ok(())
}

#[test]
#[ignore = "full matrix"]
fn old_source_with_many_epochs_drops_its_own_tail_and_no_more() -> Outcome {
    let (mut old, new) = primary_and_standby(TOPIC);
    // Each start raises the epoch.
    let restart_and_write = |node: &mut OdrazNode, number: usize| {
        node.restart();
        assert_eq!(write(&node.bootstrap(), TOPIC, number..number + 1), [number as i64]);
    };
    (10..30).for_each(|number| restart_and_write(&mut old, number));
    assert!(leader_epoch(&old.bootstrap(), TOPIC)? >= 20);
    new.assert_exact(TOPIC, 1);
    new.fail_over();
    new.write(TOPIC, 5);
    (30..33).for_each(|number| restart_and_write(&mut old, number));
    let lost = tail(&old.bootstrap(), TOPIC, 1, 30);

    create_idle_mirror(&old, BACK, &new.bootstrap());
    assert_eq!(announced_counts(&old, BACK, TOPIC), [[0, 30, 3]]);
    start_and_cut(&old, BACK, TOPIC);
    assert_same_topic(&new.bootstrap(), &old.bootstrap(), TOPIC, 1);
    assert_eq!(rescued(&old.bootstrap(), TOPIC), lost);
    Ok(())
}

#[test]
#[ignore = "full matrix"]
fn cluster_that_took_the_address_during_a_pause_fails_the_resumed_copy() -> Outcome {
    for new_count in [150, 50] {
        let mut source = node_with(TOPIC, 1);
        let address = source.bootstrap();
        write(&address, TOPIC, 0..100);
        let standby = Standby::with_copy(&address, TOPIC, &[]);
        let copied = standby.batches(TOPIC);
        standby.pause_topic(TOPIC);

        source.kill();
        std::fs::remove_dir_all(source.data_dir())?;
        source.restart();
        create(&address, TOPIC, 1, &[]);
        write(&address, TOPIC, 1000..1000 + new_count);
        standby.steer("resume", TOPIC);
        let new_id = java().admin(&address, &[]).cluster_id()?;
        assert_mentions(&standby.failure(TOPIC), &["another cluster", &new_id]);
        assert_same_batches(&copied, &standby.batches(TOPIC));
    }
    Ok(())
}

#[test]
#[ignore = "full matrix"]
fn unlimited_retention_that_the_source_topic_inherits_holds_before_and_after_a_failover() -> Outcome {
    let kafka = KafkaCluster::builder(Release::V4_4).property("log.retention.ms", "-1").start();
    let year_old = vec![Record::new("old").timestamp_ms(now_ms() - 365 * 24 * HOUR_MS); 10];
    kafka.create_topic(TOPIC, 1, &[]);
    send(&kafka, TOPIC, &year_old);
    assert_ne!(kafka.admin().topic_configs(TOPIC)?["retention.ms"].source, "DYNAMIC_TOPIC_CONFIG");

    let hasty = ["--set", "log.retention.ms=1000", "--set", "log.retention.check.interval.ms=100"];
    let node = OdrazNode::start(ODRAZ, &hasty);
    let standby = Standby::on(node, &kafka.bootstrap(), TOPIC, &["sync.configs.interval.ms=3600000"]);
    let wait_for_retention = || {
        // The pass that empties the first may have begun earlier, and the one that empties the second may not be over.
        for witness in ["witness"; 3].map(unique_name) {
            java().producer(&standby.bootstrap(), &[]).send(&witness, &year_old[..1]).unwrap();
            standby.assert_bounds_become(&witness, 1..1);
        }
    };
    standby.catch_up(TOPIC);
    wait_for_retention();
    assert_eq!(standby.config(TOPIC, "retention.ms"), "-1");
    standby.assert_exact(TOPIC, 1);

    standby.fail_over();
    wait_for_retention();
    assert_eq!(bounds(&standby.bootstrap(), TOPIC), Some(0..11));
    Ok(())
}

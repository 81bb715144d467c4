//! A backlog is fetched in stretches over many connections, and still arrives exactly.

use std::time::Duration;

use crate::support::*;

/// Small fetches make a small topic a backlog of many stretches.
const SMALL_FETCHES: &str = "fetch.max.bytes=4000";
const ROUND_TRIP: Duration = Duration::from_millis(20);

for_releases!(uneven_backlog_arrives_exactly: V4_4; V2_1, V2_8, V3_9);

/// Runs of small and large batches, so that no guess of the density holds for long. One is larger than any stretch.
fn write_uneven(kafka: &KafkaCluster, topic: &str, partition: i32) -> Outcome {
    let producer = java().producer(&kafka.direct_bootstrap(), &[("batch.size", "600"), ("linger.ms", "50")]);
    for (count, value_bytes) in [(3000, 20), (300, 1500), (1, 100_000), (3000, 100), (200, 700)] {
        producer.send(topic, &Record::generate(partition, 0..count, value_bytes))?;
    }
    Ok(())
}

fn uneven_backlog_arrives_exactly(release: Release) -> Outcome {
    let kafka = KafkaCluster::shared(release);
    let topic = kafka.unique_topic("uneven", 2, &[]);
    (0..2).try_for_each(|partition| write_uneven(&kafka, &topic, partition))?;
    let standby = Standby::start(&kafka.bootstrap(), &topic, &[SMALL_FETCHES]);
    standby.assert_exact(&topic, 2);

    produce(&kafka, &topic, 0, 0..3);
    standby.assert_exact(&topic, 2);
    Ok(())
}

#[test]
fn a_long_line_gets_more_connections_and_a_cut_among_them_loses_nothing() -> Outcome {
    let kafka = KafkaCluster::builder(Release::V4_4).behind_proxies().start();
    let (topic, link) = (kafka.unique_topic("distant", 1, &[]), kafka.proxy(1));
    (0..3).try_for_each(|_| write_uneven(&kafka, &topic, 0))?;
    link.delay_callers("odraz-mirror", ROUND_TRIP);
    let connections_for = |settings: &[&str], reply_bytes: u64| {
        let (accepted, replied) = (link.accepted_connections(), link.reply_bytes());
        let standby = Standby::start(&kafka.bootstrap(), &topic, settings);
        wait_until("a part of the copy", || (link.reply_bytes() > replied + reply_bytes).then_some(()));
        (link.accepted_connections() - accepted, standby)
    };
    let (alone, _) = connections_for(&[SMALL_FETCHES, "fetch.backlog.max.connections=0"], 300_000);
    let (together, standby) = connections_for(&[SMALL_FETCHES], 1_500_000);
    assert!(together > alone, "{together} connections, and {alone} without those for the backlog");

    link.cut();
    standby.row(&topic, |row| row.lag.is_none() && row.error_message.is_some());
    link.heal();
    standby.assert_exact(&topic, 1);
    Ok(())
}

#[test]
fn the_smallest_memory_bounds_slow_a_node_and_stop_nothing() -> Outcome {
    let bounds = ["--set", "mirror.backlog.memory.bytes=1048576", "--set", "queued.max.request.bytes=1"];
    let (source, node) = (OdrazNode::start(ODRAZ, &bounds), OdrazNode::start(ODRAZ, &bounds));
    let (topic, address) = ("bounded", source.bootstrap());
    java().admin(&address, &[]).create_topic(&NewTopic::new(topic, 3))?;
    std::thread::scope(|scope| {
        for partition in 0..3 {
            let producer = java().producer(&address, &[]);
            scope.spawn(move || producer.send(topic, &Record::generate(partition, 0..2000, 1500)).unwrap());
        }
    });
    assert_eq!(crate::support::bounds(&address, topic), Some(0..2000));
    Standby::on(node, &address, topic, &[]).assert_exact(topic, 3);
    Ok(())
}

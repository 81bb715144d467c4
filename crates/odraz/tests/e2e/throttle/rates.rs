//! Setting the rate, and keeping to it, with Apache Kafka as the source.

use std::time::Instant;

use super::*;

/// A reply holds at most a second of the rate, as long as twenty batches do.
const REPLY_SECONDS: f64 = 1.0;

/// Each partition gets `count` records of 1000 bytes, in batches of `batch_bytes`.
fn backlog(kafka: &KafkaCluster, partitions: i32, count: usize, batch_bytes: usize) -> Outcome<String> {
    let (topic, size) = (kafka.unique_topic("throttled", partitions, &[]), batch_bytes.to_string());
    let producer = java().producer(&kafka.bootstrap(), &[("batch.size", &size), ("linger.ms", "20000")]);
    for partition in 0..partitions {
        producer.send(&topic, &Record::generate(partition, 0..count, 1000))?;
    }
    Ok(topic)
}

#[track_caller]
fn kafka_configs(node: &OdrazNode, arguments: &str) -> String {
    let line = format!("--bootstrap-server {} --entity-type brokers {arguments}", node.bootstrap());
    kafka_tool("ConfigCommand", &Vec::from_iter(line.split(' '))).success()
}

/// Raises a rate of 1, and follows the copy to its end. Returns the seconds and the bytes that this took.
#[track_caller]
fn copy_at(standby: &Standby, rate: u32, count: i64) -> (f64, f64) {
    let copied = || metric(standby, "odraz_mirror_copied_bytes_total", MIRROR).unwrap_or(0.0);
    let (before, began) = (copied(), Instant::now());
    assert_eq!(alter_broker(standby, "1", RATE, Some(&rate.to_string())).0, ErrorCode::NONE);
    wait_until("the end of the copy", || {
        let ends: Vec<_> =
            standby.describe(MIRROR).iter().map(|row| row.destination_offset.unwrap_or(0)).collect();
        let (bytes, seconds) = (copied() - before, began.elapsed().as_secs_f64());
        assert!(bytes <= f64::from(rate) * (seconds + REPLY_SECONDS), "{bytes} bytes in {seconds} s");
        assert!(!(ends.contains(&count) && ends.contains(&0)), "a partition has had no turn: {ends:?}");
        ends.iter().all(|end| *end == count).then_some((seconds, bytes))
    })
}

for_releases!(kafkas_tool_sets_a_rate_that_lasts_and_is_kept: V4_4; V2_1);

fn kafkas_tool_sets_a_rate_that_lasts_and_is_kept(release: Release) -> Outcome {
    let kafka = KafkaCluster::shared(release);
    let topic = backlog(&kafka, 3, 1200, 16_384)?;
    let mut node = OdrazNode::start(ODRAZ, &["--set", &format!("{RATE}=900000000")]);
    let in_force = |node: &OdrazNode| metric(node, "odraz_throttle_bytes_per_second", "");
    assert_eq!(in_force(&node), Some(9e8));
    kafka_configs(&node, &format!("--entity-default --alter --add-config {RATE}=2"));
    assert_eq!(in_force(&node), Some(2.0));
    kafka_configs(&node, &format!("--entity-name 1 --alter --add-config {RATE}=1"));
    node.restart();
    let layers =
        format!("DYNAMIC_BROKER_CONFIG:{RATE}=1, DYNAMIC_DEFAULT_BROKER_CONFIG:{RATE}=2, STATIC_BROKER");
    assert_mentions(&kafka_configs(&node, "--describe"), &[&layers, &format!("{RATE}=2 sensitive")]);

    let standby = Standby::on(node, &kafka.bootstrap(), &topic, &[]);
    wait_until_held(&standby);
    let first = standby.row(&topic, |row| row.lag.is_some() && row.destination_offset > Some(0));
    let missing = size_of(&kafka.bootstrap(), &topic) - size_of(&standby.bootstrap(), &topic);
    let estimate = wait_until("the lag", || metric(&standby, "odraz_mirror_lag_bytes", r#"partition="0""#));
    assert!((estimate / missing - 1.0).abs() < 0.02, "{estimate} for {missing}");
    // The lag stays true during a pause.
    for partition in 0..3 {
        send(&kafka, &topic, &Record::generate(partition, 0..10, 1000));
    }
    let later = standby.row(&topic, |row| row.source_offset == Some(1210) && row.error_message.is_none());
    assert_eq!(later.destination_offset, first.destination_offset);

    copy_at(&standby, 600_000, 1210);
    assert_same_topic(&kafka.bootstrap(), &standby.bootstrap(), &topic, 3);
    for (broker, left) in [("1", 2.0), ("", 9e8)] {
        assert_eq!(alter_broker(&standby, broker, RATE, None).0, ErrorCode::NONE);
        assert_eq!(in_force(&standby), Some(left));
    }
    Ok(())
}

#[test]
fn a_rate_that_cannot_be_kept_is_refused() {
    let node = OdrazNode::start(ODRAZ, &[]);
    let rows = [
        ("", RATE, "0", ErrorCode::INVALID_CONFIG, "at least 1"),
        ("1", RATE, "10MB", ErrorCode::INVALID_CONFIG, "digits only"),
        ("7", RATE, "1000", ErrorCode::INVALID_REQUEST, "no broker"),
        ("-1", RATE, "1000", ErrorCode::INVALID_REQUEST, "no broker"),
        ("", "mirror.replication.throttle.rate", "1000", ErrorCode::INVALID_REQUEST, "did you mean"),
        ("1", "num.partitions", "2", ErrorCode::INVALID_REQUEST, "restart"),
        ("1", "follower.replication.throttled.rate", "1000", ErrorCode::INVALID_CONFIG, RATE),
    ];
    for (broker, key, value, code, phrase) in rows {
        let (found, message) = alter_broker(&node, broker, key, Some(value));
        assert_eq!(found, code, "{message}");
        assert_mentions(&message, &[phrase]);
    }
    assert_eq!(alter_broker(&node, "", RATE, Some(&i64::MAX.to_string())).0, ErrorCode::NONE);
    assert_eq!(metric(&node, "odraz_throttle_bytes_per_second", ""), None);
}

/// Prints the figures of `docs/throttling.md`.
#[test]
#[ignore = "a measurement"]
fn measure_the_rate() -> Outcome {
    const SECONDS: u32 = 20;
    for (rate, batch_bytes) in [(100_000, 4096), (1_000_000, 16_384), (4_000_000, 131_072)] {
        let (kafka, count) = (kafka(), rate * SECONDS / 1000 / 8);
        let topic = backlog(&kafka, 8, count as usize, batch_bytes)?;
        let node = OdrazNode::start(ODRAZ, &["--set", &format!("{RATE}=1")]);
        let standby = Standby::on(node, &kafka.bootstrap(), &topic, &[]);
        wait_until_held(&standby);
        let (seconds, bytes) = copy_at(&standby, rate, count.into());
        let received = metric(&standby, "odraz_mirror_received_bytes_total", MIRROR).unwrap();
        let share = |bytes: f64| 100.0 * bytes / seconds / f64::from(rate);
        println!(
            "{rate} B/s, batches of {batch_bytes}: copied {:.1}%, received {:.1}%",
            share(bytes),
            share(received)
        );
        kafka.admin().delete_topic(&topic)?;
    }
    Ok(())
}

//! Topics and sources that cannot take the same records at the same offsets.

use super::data::configure;
use super::pair::*;
use crate::failback::support::primary_and_standby;

for_releases!(low_size_limit_refuses_the_start_and_later_blocks_the_copy: V4_4; V2_8, V3_9);
for_releases!(log_append_time_in_one_topic_refuses_all: V4_4; V2_8, V3_9);

fn low_size_limit_refuses_the_start_and_later_blocks_the_copy(release: Release) -> Outcome {
    const KEY: &str = "max.message.bytes";
    let kafka = KafkaCluster::shared(release);
    let topic = filled_topic(&kafka, "limited", 10);
    let pair = Pair::unguarded(&kafka, &topic, &[]);
    pair.switch_over();
    let limit_here = pair.node.config(&topic, KEY);
    let limit_kafka_to = |bytes: &str| configure(kafka.admin(), &topic, &[(KEY, bytes)]);
    limit_kafka_to("5000")?;
    pair.assert_start_is_refused(&[&topic, KEY]);
    limit_kafka_to(&limit_here)?;
    pair.write_back();
    pair.assert_current();

    limit_kafka_to("5000")?;
    pair.write_here(&topic, 0, 10..20);
    pair.assert_current();
    let large = java().producer(&pair.here(), &[]).send(&topic, &Record::generate(0, 20..21, 10_000))?[0];
    pair.write_here(&topic, 0, 21..30);
    pair.assert_halts(&topic, BLOCKED, &[KEY]);
    assert_eq!(pair.kafka_end(&topic), large);
    limit_kafka_to(&limit_here)?;
    pair.await_no_lag(&topic, 0);
    pair.assert_current();
    Ok(())
}

fn log_append_time_in_one_topic_refuses_all(release: Release) -> Outcome {
    const KEY: &str = "message.timestamp.type";
    let kafka = KafkaCluster::shared(release);
    let topic = filled_topic(&kafka, "timed", 10);
    let stamped = format!("{topic}-stamped");
    kafka.create_topic(&stamped, 1, &[(KEY, "LogAppendTime")]);
    produce(&kafka, &stamped, 0, 0..10);
    let pair = Pair::unguarded(&kafka, &topic, &[]);
    pair.switch_over();
    assert_refused(&pair.run("write-back", &["--dry-run"]), &[&stamped, "LogAppendTime"]);
    pair.assert_start_is_refused(&[&stamped, "LogAppendTime"]);

    configure(kafka.admin(), &stamped, &[(KEY, "CreateTime")])?;
    configure(&pair.node.admin(), &stamped, &[(KEY, "CreateTime")])?;
    pair.write_back();
    pair.write_here(&stamped, 0, 10..20);
    pair.assert_current();
    Ok(())
}

#[test]
fn topic_that_is_still_mirrored_is_refused() {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "mirrored", 10);
    let pair = Pair::unguarded(&kafka, &topic, &[]);
    pair.assert_start_is_refused(&[&topic, "switchover"]);
    produce(&kafka, &topic, 0, 10..20);
    pair.node.assert_exact(&topic, 1);
}

#[test]
fn odraz_source_is_refused() {
    let (primary, standby) = primary_and_standby(TOPIC);
    standby.fail_over();
    standby.write(TOPIC, 3);
    assert_refused(&standby.cli(&["mirror", "write-back", MIRROR, "--all"]), &["Odraz"]);
    assert_eq!(bounds(&primary.bootstrap(), TOPIC), Some(0..10));
}

#[test]
#[ignore = "full matrix"]
fn kafka_before_2_8_is_refused() {
    let kafka = KafkaCluster::shared(Release::V2_1);
    let pair = Pair::unguarded(&kafka, &filled_topic(&kafka, "old", 10), &[]);
    pair.switch_over();
    pair.assert_start_is_refused(&["2.8"]);
}

#[test]
fn switch_back_that_would_lose_something_is_refused() -> Outcome {
    let kafka = KafkaCluster::shared(Release::V4_4);
    let topic = filled_topic(&kafka, "kept", 10);
    let pair = Pair::unguarded(&kafka, &topic, &[]);
    let refuses = |words: &[&str]| {
        assert_refused(&pair.run("switchover", &["--back"]), words);
        pair.write_here(&topic, 0, 0..1);
    };
    pair.switch_over();
    pair.write_back();
    pair.write_here(&topic, 0, 10..20);
    pair.node.catch_up(&topic);

    // Records that only this cluster still has.
    kafka.admin().delete_records(&topic, 0, 15)?;
    for retention_ms in ["-1", "3153600000000"] {
        configure(&pair.node.admin(), &topic, &[("retention.ms", retention_ms)])?;
        refuses(&[&topic, "below offset 15", "retention"]);
    }
    pair.node.admin().delete_records(&topic, 0, 15)?;

    // An offset that Kafka will not take.
    let mut early = member(&java(), &pair.there(), &pair.group(), &topic, &[]);
    early.read_to_end()?;
    commit(&pair.node.admin(), &pair.group(), &topic, 17);
    refuses(&[&pair.group(), "members at Kafka"]);
    drop(early);
    assert_becomes(Some(17), || committed(kafka.admin(), &pair.group(), &topic));

    // A new topic whose name is taken at Kafka.
    let taken = format!("{topic}-taken");
    kafka.create_topic(&taken, 1, &[]);
    produce(&kafka, &taken, 0, 0..1);
    crate::transactions_support::create(&pair.here(), &taken, 1, &[]);
    refuses(&[&taken, "not written back"]);
    pair.node.cli(&["mirror", "switchover", MIRROR, "--topics", &topic, "--back"]).success();
    assert_eq!(kafka.admin().end_offsets(&taken, 1)?, [1]);
    Ok(())
}

#[test]
fn records_that_have_expired_on_both_sides_do_not_stop_a_switch_back() -> Outcome {
    let kafka = KafkaCluster::shared(Release::V4_4);
    let topic = kafka.unique_topic("expired", 1, &[("retention.ms", "86400000")]);
    let pair = Pair::unguarded(&kafka, &topic, &[]);
    pair.switch_over();
    pair.write_back();
    // The newest record keeps the segment on both sides.
    let records = [Record::new("first"), Record::new("old").timestamp_ms(1000), Record::new("new")];
    let offsets = java().producer(&pair.here(), &[]).send(&topic, &records)?;
    pair.node.catch_up(&topic);
    pair.node.admin().delete_records(&topic, 0, offsets[1])?;
    kafka.admin().delete_records(&topic, 0, offsets[2])?;
    let moved = pair.run("switchover", &["--back"]);
    assert_mentions(
        &format!("{}{}", moved.stderr.clone(), moved.success()),
        &["already deleted go here too"],
    );
    Ok(())
}

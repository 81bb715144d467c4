//! Where the copy begins, and what it deletes.

use crate::support::*;

for_releases!(log_start_follows_an_idle_source: V4_4; V2_1, V2_8, V3_9);
for_releases!(range_that_was_never_copied_is_reported: V4_4; V2_1, V2_8, V3_9);

fn log_start_follows_an_idle_source(release: Release) -> Outcome {
    let kafka = KafkaCluster::shared(release);
    let topic = filled_topic(&kafka, "trimmed", 4000);
    let mut standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    standby.restart();
    kafka.admin().delete_records(&topic, 0, 1000)?;
    standby.assert_bounds_become(&topic, 1000..4000);
    standby.assert_exact(&topic, 1);

    kafka.admin().delete_records(&topic, 0, 4000)?;
    standby.assert_bounds_become(&topic, 4000..4000);
    standby.restart();
    produce(&kafka, &topic, 0, 4000..4010);
    standby.assert_exact(&topic, 1);
    assert_eq!(standby.row(&topic, |row| row.lag == Some(0)).skipped, []);
    Ok(())
}

#[test]
fn log_start_follows_while_the_copy_is_behind() -> Outcome {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "behind", 1500);
    let standby = Standby::with_copy(&kafka.bootstrap(), &topic, &["fetch.max.bytes=1"]);
    standby.pause_topic(&topic);
    produce(&kafka, &topic, 0, 1500..4000);
    kafka.admin().delete_records(&topic, 0, 1000)?;
    standby.steer("resume", &topic);
    standby.assert_bounds_become(&topic, 1000..4000);
    standby.assert_exact(&topic, 1);
    Ok(())
}

/// Leaves the source with 200-299, while the copy had reached 100.
fn overtake(kafka: &KafkaCluster, standby: &Standby, topic: &str) -> Outcome {
    standby.pause_topic(topic);
    produce(kafka, topic, 0, 100..200);
    produce(kafka, topic, 0, 200..300);
    kafka.admin().delete_records(topic, 0, 200)?;
    standby.steer("resume", topic);
    standby.catch_up(topic);
    assert_eq!(standby.row(topic, |row| row.lag == Some(0)).skipped, [(100, 199)]);
    Ok(())
}

fn range_that_was_never_copied_is_reported(release: Release) -> Outcome {
    let kafka = KafkaCluster::shared(release);
    let topic = filled_topic(&kafka, "overtaken", 100);
    let mut standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    overtake(&kafka, &standby, &topic)?;
    standby.assert_bounds_become(&topic, 200..300);
    standby.assert_exact(&topic, 1);

    standby.restart();
    assert_eq!(standby.row(&topic, |row| row.lag == Some(0)).skipped, [(100, 199)]);
    assert_eq!(metric(&standby, "odraz_mirror_skipped_offsets", &topic), Some(100.0));
    assert_mentions(&standby.cli(&["mirror", "describe"]).stdout, &["100", "199"]);
    Ok(())
}

#[test]
fn archive_keeps_what_the_source_deletes() -> Outcome {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "archive", 100);
    let mut standby =
        Standby::with_copy(&kafka.bootstrap(), &topic, &["topic.properties.exclude=retention.*"]);
    overtake(&kafka, &standby, &topic)?;
    standby.restart();
    standby.catch_up(&topic);
    let records = read(&java(), &standby.bootstrap(), &topic, "read_committed", Start::Earliest)?;
    assert_eq!(offsets(&records), Vec::from_iter((0..100).chain(200..300)));
    Ok(())
}

#[test]
fn own_retention_applies_only_where_the_sources_is_excluded() -> Outcome {
    let kafka = kafka();
    let [inheriting, smaller] = ["inheriting", "smaller"].map(|prefix| {
        let topic = kafka.unique_topic(prefix, 1, &[("segment.ms", "60000")]);
        send(&kafka, &topic, &vec![Record::new("old").timestamp_ms(now_ms() - 2 * HOUR_MS); 10]);
        topic
    });
    let compacted = compacted_topic(&kafka)?;
    let node = OdrazNode::start(ODRAZ, &["--set", "log.retention.ms=1000"]);
    let topics = format!("{inheriting},{compacted}");
    let standby = Standby::on(node, &kafka.bootstrap(), &topics, &["sync.configs.interval.ms=3600000"]);
    standby.catch_up(&topics);
    assert_eq!(standby.config(&inheriting, "retention.ms"), "604800000");
    assert_eq!(standby.config(&compacted, "cleanup.policy"), "compact");

    create_mirror(&standby, "small", &kafka.bootstrap(), &smaller, &["topic.properties.exclude=retention.*"])
        .success();
    // This shows that the node's retention has run.
    standby.assert_bounds_become(&smaller, 10..10);
    standby.assert_exact(&inheriting, 1);
    standby.assert_exact(&compacted, 1);
    Ok(())
}

#[test]
fn deletion_delay_holds_back_a_trim_and_a_shorter_retention() -> Outcome {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "delayed", 100);
    let standby = Standby::with_copy(&kafka.bootstrap(), &topic, &["deletion.delay.ms=3600000"]);
    kafka.admin().delete_records(&topic, 0, 60)?;
    let changes = [("retention.ms", Some("7200000")), ("segment.ms", Some("5000000"))];
    kafka.admin().alter_topic_configs(&topic, &changes)?;
    produce(&kafka, &topic, 0, 100..110);

    assert_becomes("5000000".to_owned(), || standby.config(&topic, "segment.ms"));
    standby.catch_up(&topic);
    assert_eq!(bounds(&standby.bootstrap(), &topic), Some(0..110));
    assert_eq!(standby.config(&topic, "retention.ms"), "604800000");

    standby.alter("deletion.delay.ms=200");
    standby.assert_bounds_become(&topic, 60..110);
    assert_becomes("7200000".to_owned(), || standby.config(&topic, "retention.ms"));
    Ok(())
}

#[test]
fn copy_begins_where_start_from_says() -> Outcome {
    const FIRST_OF_2024_MS: i64 = 1_704_067_200_000;
    let kafka = kafka();
    let topic = kafka.unique_topic("start-from", 1, &[("retention.ms", "-1")]);
    for time_ms in [FIRST_OF_2024_MS - 2, FIRST_OF_2024_MS - 1, FIRST_OF_2024_MS] {
        send(&kafka, &topic, &vec![Record::new("timed").timestamp_ms(time_ms); 10]);
    }
    kafka.admin().delete_records(&topic, 0, 4)?;
    let cases = [("earliest", 4), ("2024-01-01T00:00:00Z", 20), ("2100-01-01T00:00:00Z", 30), ("latest", 30)];
    let standbys = cases.map(|(from, first)| {
        let standby = Standby::start(&kafka.bootstrap(), &topic, &[&format!("start.from={from}")]);
        standby.assert_bounds_become(&topic, first..30);
        (standby, first)
    });
    produce(&kafka, &topic, 0, 30..35);
    for (standby, first) in standbys {
        standby.catch_up(&topic);
        let copied = read(&java(), &standby.bootstrap(), &topic, "read_committed", Start::Earliest)?;
        assert_eq!(offsets(&copied), Vec::from_iter(first..35));
    }
    Ok(())
}

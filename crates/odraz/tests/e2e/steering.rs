//! Which topics are copied, and the commands that steer them.

use std::collections::BTreeSet;

use crate::support::*;

for_releases!(new_topics_and_partitions_are_found: V4_4; V2_1, V2_8, V3_9);

fn new_topics_and_partitions_are_found(release: Release) -> Outcome {
    let kafka = KafkaCluster::shared(release);
    let prefix = unique_name("found");
    let standby = Standby::start(&kafka.bootstrap(), "", &[]);
    let (include, exclude) = (format!("{prefix}-.*"), format!("{prefix}-tmp-.*"));
    let started = standby.cli(&["mirror", "start", MIRROR, "--topics", &include, "--exclude", &exclude]);
    assert_mentions(&started.success(), &["no topic"]);

    filled_topic(&kafka, &format!("{prefix}-tmp"), 5);
    let topic = filled_topic(&kafka, &prefix, 5);
    standby.row(&topic, |row| row.destination_offset == Some(5));
    kafka.admin().grow_topic(&topic, 3)?;
    kafka.admin().wait_for_leaders(&topic, 3);
    produce(&kafka, &topic, 2, 0..7);
    standby.assert_exact(&topic, 3);
    assert_eq!(standby.admin().list_topics()?, BTreeSet::from([topic]));
    Ok(())
}

#[test]
fn topic_that_comes_to_be_excluded_is_paused_and_stays_read_only() -> Outcome {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "excluded", 10);
    let standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    standby.alter(&format!("topics.exclude={topic}"));
    standby.wait_for_state(&topic, "PAUSED");
    assert_mentions(&standby.admin().delete_topic(&topic).unwrap_err().0, &["PolicyViolation"]);
    assert_fails(&standby.cli(&["mirror", "resume", MIRROR, "--all"]), 1, &["topics.exclude"]);

    produce(&kafka, &topic, 0, 10..20);
    standby.cli(&["mirror", "alter", MIRROR, "--unset", "topics.exclude"]).success();
    standby.steer("resume", &topic);
    standby.assert_exact(&topic, 1);
    Ok(())
}

#[test]
fn pause_outlasts_a_restart_and_leaves_other_topics_moving() {
    let kafka = kafka();
    let (paused, moving) = (filled_topic(&kafka, "paused", 10), filled_topic(&kafka, "moving", 10));
    let mut standby = Standby::start(&kafka.bootstrap(), &format!("{paused},{moving}"), &[]);
    standby.catch_up(".*");
    standby.pause_topic(&paused);
    assert_mentions(&standby.steer("pause", &paused), &["already"]);
    assert!(standby.terminate().success());

    produce(&kafka, &paused, 0, 10..20);
    produce(&kafka, &moving, 0, 10..20);
    standby.restart();
    standby.assert_exact(&moving, 1);
    assert_eq!(standby.wait_for_state(&paused, "PAUSED").destination_offset, Some(10));
    assert_fails(&standby.cli(&["mirror", "wait", MIRROR, "--timeout", "100s"]), 1, &[&paused, "paused"]);
    standby.steer("resume", &paused);
    standby.assert_exact(&paused, 1);
}

#[test]
fn only_a_paused_topic_moves_to_another_mirror() {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "moved", 10);
    let standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    create_mirror(&standby, "other", &kafka.bootstrap(), "", &[]).success();
    let take = || standby.cli(&["mirror", "start", "other", "--topics", &topic]);
    assert_fails(&take(), 1, &["mirror pause dr"]);

    standby.pause_topic(&topic);
    take().success();
    produce(&kafka, &topic, 0, 10..20);
    catch_up(&standby, "other", &topic);
    assert_same_topic(&kafka.bootstrap(), &standby.bootstrap(), &topic, 1);
    assert_eq!(standby.describe(MIRROR), []);
}

#[test]
fn dry_run_changes_nothing() -> Outcome {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "dry", 1);
    let standby = Standby::start(&kafka.bootstrap(), "", &[]);
    let shown = standby.cli(&["mirror", "start", MIRROR, "--topics", &topic, "--dry-run"]).success();
    assert_mentions(&shown, &["would start", &topic]);

    let other = filled_topic(&kafka, "wet", 1);
    standby.steer("start", &other);
    standby.catch_up(".*");
    assert_eq!(standby.admin().list_topics()?, BTreeSet::from([other]));
    Ok(())
}

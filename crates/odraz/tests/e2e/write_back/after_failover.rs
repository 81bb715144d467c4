//! After a forced failover, which may leave Kafka with a tail that this cluster never got.

use super::data::*;
use super::pair::*;
use crate::failback::support::{has_rescue_topic, rescued, tail};

for_releases!(without_a_tail_it_goes_on: V4_4; V2_8, V3_9);
for_releases!(topic_with_transactions_is_recreated: ; V2_8, V3_9, V4_4);
for_releases!(topic_that_starts_above_zero_is_recreated: V4_4; V2_8, V3_9);
for_releases!(compacted_topic_with_holes_is_recreated: V4_4; V2_8, V3_9);
for_releases!(transaction_that_both_sides_abort_leaves_no_tail: V4_4; V2_8, V3_9);
for_releases!(transaction_that_only_kafka_commits_is_saved: ; V2_8, V3_9, V4_4);

/// Fails over while a transaction is open, whose record is at offset 10, and then ends it at Kafka.
fn fail_over_in_a_transaction(kafka: &KafkaCluster, commits: bool) -> Outcome<Pair<'_>> {
    let topic = filled_topic(kafka, "cut-off", 10);
    let (open, pair) = (hold_open(&kafka.bootstrap(), &[], &topic), Pair::unguarded(kafka, &topic, &[]));
    pair.node.assert_bounds_become(&topic, 0..11);
    pair.node.fail_over();
    pair.write_here(&topic, 0, 20..30);
    assert_refused(&pair.run("write-back", &[]), &[&topic, "transaction"]);
    if commits {
        open.commit()?
    } else {
        open.abort()?
    }
    await_markers(&pair.there(), &topic, 0);
    wait_until("the coordinator to end it", || {
        pair.run("write-back", &["--dry-run"]).stdout.contains("append").then_some(())
    });
    Ok(pair)
}

fn transaction_that_both_sides_abort_leaves_no_tail(release: Release) -> Outcome {
    let kafka = KafkaCluster::shared(release);
    let pair = fail_over_in_a_transaction(&kafka, false)?;
    pair.write_back();
    pair.assert_current();
    pair.assert_verified();
    pair.switch_back();
    pair.assert_mirrors_again();
    assert!(!has_rescue_topic(&pair.here(), &pair.topic));
    Ok(())
}

fn transaction_that_only_kafka_commits_is_saved(release: Release) -> Outcome {
    let kafka = KafkaCluster::shared(release);
    let pair = fail_over_in_a_transaction(&kafka, true)?;
    let lost = tail(&pair.there(), &pair.topic, 1, 10);
    pair.assert_start_is_refused(&["--yes"]);
    pair.run("write-back", &["--yes"]).success();
    pair.assert_current();
    assert_eq!(rescued(&pair.here(), &pair.topic), lost);
    Ok(())
}

fn without_a_tail_it_goes_on(release: Release) -> Outcome {
    let kafka = KafkaCluster::shared(release);
    let topic = filled_topic(&kafka, "whole", 10);
    let pair = Pair::unguarded(&kafka, &topic, &[]);
    let id = kafka.admin().describe_topic(&topic)?.id;
    pair.node.fail_over();
    pair.write_here(&topic, 0, 10..20);
    pair.write_back();
    pair.assert_current();
    pair.switch_back();
    pair.assert_mirrors_again();
    assert_eq!(kafka.admin().describe_topic(&topic)?.id, id);
    assert!(!has_rescue_topic(&pair.here(), &topic));
    Ok(())
}

fn topic_with_transactions_is_recreated(release: Release) -> Outcome {
    let kafka = KafkaCluster::shared(release);
    let topic = kafka.unique_topic("tailed", PARTITIONS, &[("retention.ms", "86400000")]);
    write_mixture(&kafka.bootstrap(), &[&topic])?;
    assert_tail_needs_consent(&kafka, &topic)
}

fn topic_that_starts_above_zero_is_recreated(release: Release) -> Outcome {
    let kafka = KafkaCluster::shared(release);
    let topic = filled_topic(&kafka, "trimmed", 3000);
    let last =
        fetch_all_batches(&kafka.bootstrap(), &topic, 0).into_iter().rfind(|it| it.header.record_count > 1);
    // Inside a batch, whose first record must not come back.
    kafka.admin().delete_records(&topic, 0, last.unwrap().header.base_offset + 1)?;
    assert_tail_needs_consent(&kafka, &topic)
}

fn compacted_topic_with_holes_is_recreated(release: Release) -> Outcome {
    let kafka = KafkaCluster::shared(release);
    assert_tail_needs_consent(&kafka, &compacted_topic(&kafka)?)
}

/// Fails over with a tail in partition 0, has the topic recreated, and goes back to it.
fn assert_tail_needs_consent(kafka: &KafkaCluster, topic: &str) -> Outcome {
    let pair = Pair::unguarded(kafka, topic, &[]);
    let (here, there, admin) = (pair.here(), pair.there(), kafka.admin());
    let (copied, configs) = (bounds(&there, topic).unwrap(), admin.topic_configs(topic)?);
    pair.node.assert_bounds_become(topic, copied.clone());
    // This group never commits here, and the recreation takes its offset at Kafka.
    let dormant = format!("{topic}-dormant");
    commit(admin, &dormant, topic, copied.end - 1);
    pair.node.catch_up(topic);
    pair.node.pause_topic(topic);
    produce(kafka, topic, 0, 5000..5003);
    let lost = tail(&there, topic, 1, copied.end);
    pair.node.fail_over();
    let written = pair.write_here(topic, 0, 6000..6010);
    commit(&pair.node.admin(), &pair.group(), topic, written[5]);

    let before = pair.kafka_state();
    assert!(pair.plans()[topic].recreation_cause.is_some());
    pair.run("write-back", &["--dry-run", "--yes"]).success();
    pair.assert_start_is_refused(&[topic, "--yes"]);
    assert_eq!(pair.kafka_state(), before);
    assert!(!has_rescue_topic(&here, topic));

    pair.run("write-back", &["--yes"]).success();
    pair.assert_current();
    assert_eq!(rescued(&here, topic), lost);
    assert_ne!(admin.describe_topic(topic)?.id, before.topics[topic].id);
    assert_becomes(Some(copied.end - 1), || committed(admin, &dormant, topic));
    assert_eq!(bounds(&there, topic), Some(copied.start..written[9] + 1));
    for key in ["cleanup.policy", "retention.ms", "segment.ms"] {
        assert_becomes(configs[key].value.clone(), || admin.topic_configs(topic).ok()?.remove(key)?.value);
    }
    pair.assert_verified();

    pair.switch_back();
    let mut resumed = member(&java(), &there, &pair.group(), topic, &[]).read_to_end()?;
    resumed.retain(|record| record.partition == 0);
    assert_eq!(offsets(&resumed), written[5..]);
    pair.assert_mirrors_again();
    assert_eq!(rescued(&here, topic), lost);
    Ok(())
}

//! A drill: the standby of real Kafka is failed over, used, and made a copy again.

use super::support::*;
use crate::elections::three_brokers;
use crate::failover_support::*;
use crate::support::*;
use crate::transactions_support::*;

for_releases!(drill_ends_in_an_exact_copy_with_the_sources_offsets: V4_4; V2_1, V2_8, V3_9);
for_releases!(later_drills_rescue_the_same_offsets_again_even_without_the_mirror: V4_4; V2_1);

/// Writes a plain record with all its fields, and one each in a committed, an aborted and an open transaction.
fn write_every_kind(bootstrap: &str, topic: &str) -> Outcome<Producer> {
    let full = Record::tombstone("key").timestamp_ms(now_ms() - HOUR_MS).header("trace", Some(b"\0\xff"));
    java().producer(bootstrap, &[("compression.type", "zstd")]).send(topic, &[full.header("empty", None)])?;
    let producer = transactional(ClientKind::Java, bootstrap, &unique_name("drilling"));
    begin_with(&producer, topic, 1, "committed")?;
    producer.commit()?;
    begin_with(&producer, topic, 1, "aborted")?;
    producer.abort()?;
    begin_with(&producer, topic, 1, "open")?;
    Ok(producer)
}

fn drill_ends_in_an_exact_copy_with_the_sources_offsets(release: Release) -> Outcome {
    let kafka = KafkaCluster::shared(release);
    let topic = filled_topic(&kafka, "drill", 10);
    let [resting, moving, only_here] = ["resting", "moving", "only-here"].map(unique_name);
    commit(kafka.admin(), &resting, &topic, 4);
    commit(kafka.admin(), &moving, &topic, 4);
    let mut standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[QUICK_GROUPS]);
    let here = standby.bootstrap();

    standby.fail_over();
    let _open = write_every_kind(&here, &topic)?;
    for (group, first) in [(&resting, 4), (&moving, 4), (&only_here, 0)] {
        let mut consumer = member(&java(), &here, group, &topic, &[]);
        assert_eq!(offsets(&consumer.read_to_end()?), Vec::from_iter((first..10).chain([11, 12, 14, 16])));
        consumer.commit()?;
    }
    produce(&kafka, &topic, 0, 10..30);
    commit(kafka.admin(), &moving, &topic, 12);

    let (drilled, written) = (standby.batches(&topic), tail(&here, &topic, 1, 10));
    assert_eq!(announced_counts(&standby, MIRROR, &topic), [[0, 10, 4]]);
    assert_fails(&start(&standby, MIRROR, &topic, &[]), 1, &["4 record", "--yes"]);
    standby.wait_for_state(&topic, "STOPPED");
    assert_same_batches(&drilled, &standby.batches(&topic));
    assert!(!has_rescue_topic(&here, &topic));

    start_and_cut(&standby, MIRROR, &topic);
    let assert_restored = |standby: &Standby| {
        standby.assert_exact(&topic, 1);
        assert_eq!(watermarks(&here, &topic, 0), Some((30, 30)));
        let admin = standby.admin();
        let commits = [&resting, &moving, &only_here].map(|group| committed(&admin, group, &topic));
        assert_eq!(commits, [Some(4), Some(12), Some(10)]);
    };
    assert_restored(&standby);
    standby.restart();
    start(&standby, MIRROR, &topic, &["--yes"]).success();
    assert_restored(&standby);
    let refusal = java().producer(&here, &[]).send(&topic, &[Record::new("too late")]).unwrap_err();
    assert_mentions(&refusal.0, &["read-only"]);

    let outcomes = written.into_iter().zip(["none", "committed", "aborted", "open"]);
    let expected = Vec::from_iter(outcomes.map(|(record, end)| Rescued { record, transaction: end.into() }));
    for kind in ClientKind::ALL {
        assert_eq!(rescued_by(&Client::shared(kind), &here, &topic), expected, "{kind:?}");
    }
    let kept = ["retention.ms", "retention.bytes", "cleanup.policy"];
    assert_eq!(kept.map(|key| standby.config(&rescue_topic(&topic), key)), ["-1", "-1", "delete"]);

    // In the real disaster, the drill makes no group skip a record.
    standby.fail_over();
    for (group, first) in [(&resting, 4), (&moving, 12), (&only_here, 10)] {
        let resumed = member(&java(), &here, group, &topic, &[]).read_to_end()?;
        assert_eq!(offsets(&resumed), Vec::from_iter(first..30), "{group}");
    }
    Ok(())
}

#[test]
fn drill_without_writes_needs_no_consent_and_a_transaction_takes_the_sources_outcome() -> Outcome {
    let kafka = kafka();
    let topic = kafka.unique_topic("undecided", 1, &[]);
    let open = write_transactions(&kafka, &topic)?;
    let mut standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    let here = standby.bootstrap();
    let visible = || offsets(&read_all(&here, &topic, 1, "read_committed"));
    standby.fail_over();
    assert_eq!(watermarks(&here, &topic, 0), Some((12, 12)));

    // The line that made the mirror does not undo the failover.
    let repeated = create_mirror(&standby, MIRROR, &kafka.bootstrap(), &topic, &[]);
    assert_fails(&repeated, 1, &["stays writable", "mirror start"]);
    assert_eq!(standby.row(&topic, |_| true).state, "STOPPED");

    start(&standby, MIRROR, &topic, &[]).success();
    standby.assert_exact(&topic, 1);
    assert_eq!((watermarks(&here, &topic, 0), visible()), (Some((8, 10)), vec![0, 1, 6, 7]));
    open.commit()?;
    standby.assert_bounds_become(&topic, 0..11);
    assert_eq!(visible(), [0, 1, 6, 7, 8, 9]);
    standby.restart();
    assert_eq!(visible(), [0, 1, 6, 7, 8, 9]);
    assert!(!has_rescue_topic(&here, &topic));
    Ok(())
}

#[test]
#[ignore = "full matrix"]
fn drill_beside_a_source_with_many_elections_leaves_one_content_at_each_offset() -> Outcome {
    let turn = three_brokers(Release::V4_4);
    let kafka = turn.as_ref().unwrap();
    let (topic, group) = (kafka.unique_topic("restless", 1, &[]), unique_name("restless"));
    let standby = Standby::start(&kafka.bootstrap(), &topic, &[QUICK_GROUPS]);
    let producer = java().producer(&kafka.bootstrap(), &[("linger.ms", "0")]);
    let elect_and_write = |rounds: std::ops::Range<i32>| -> Outcome {
        for round in rounds {
            kafka.admin().move_leader(&topic, 0, round % 2 + 1)?;
            producer.send(&topic, &[Record::new(format!("round-{round}"))])?;
        }
        Ok(())
    };
    elect_and_write(0..20)?;
    standby.assert_exact(&topic, 1);
    standby.fail_over();
    standby.write(&topic, 3);
    let lost = tail(&standby.bootstrap(), &topic, 1, 20);
    elect_and_write(20..25)?;
    let mut at_source = member(&java(), &kafka.bootstrap(), &group, &topic, &[]);
    at_source.read_at_least(25)?;
    at_source.commit()?;
    elect_and_write(25..27)?;

    start_and_cut(&standby, MIRROR, &topic);
    standby.assert_exact(&topic, 1);
    assert_eq!(rescued(&standby.bootstrap(), &topic), lost);
    let resumed = member(&java(), &standby.bootstrap(), &group, &topic, &[]).read_to_end()?;
    assert_eq!(Vec::from_iter(resumed.iter().map(ConsumedRecord::text)), ["round-25", "round-26"]);
    Ok(())
}

fn later_drills_rescue_the_same_offsets_again_even_without_the_mirror(release: Release) -> Outcome {
    let kafka = KafkaCluster::shared(release);
    let topic = filled_topic(&kafka, "monthly", 10);
    let standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    let (here, mut lost) = (standby.bootstrap(), Vec::new());
    for (number, deletes_mirror) in [(100, false), (200, true)] {
        standby.fail_over();
        assert_eq!(write(&here, &topic, number..number + 1), [11]);
        lost.extend(tail(&here, &topic, 1, 10));
        if deletes_mirror {
            standby.json("delete", &[]);
            create_idle_mirror(&standby, MIRROR, &kafka.bootstrap());
        }
        start_and_cut(&standby, MIRROR, &topic);
        standby.assert_exact(&topic, 1);
        assert_eq!(rescued(&here, &topic), lost);
    }
    Ok(())
}

#[test]
fn drill_ends_although_the_source_has_deleted_or_cleaned_the_common_records() -> Outcome {
    let kafka = kafka();
    let deleted = filled_topic(&kafka, "outlived", 10);
    let cleaning =
        [("cleanup.policy", "compact"), ("segment.ms", "60000"), ("min.cleanable.dirty.ratio", "0.01")];
    let cleaned = kafka.unique_topic("thinned", 1, &cleaning);
    let old = |numbers| {
        let records = Record::generate(0, numbers, 100).into_iter();
        Vec::from_iter(records.map(|record| record.timestamp_ms(now_ms() - HOUR_MS)))
    };
    send(&kafka, &cleaned, &old(0..10));
    let both = format!("{deleted},{cleaned}");
    let standby = Standby::start(&kafka.bootstrap(), &both, &[]);
    standby.catch_up(&both);
    standby.fail_over();

    produce(&kafka, &deleted, 0, 10..20);
    produce(&kafka, &deleted, 0, 20..30);
    kafka.admin().delete_records(&deleted, 0, 20)?;
    send(&kafka, &cleaned, &old(5..15));
    // Its time begins a new segment, which frees the old one for cleaning.
    produce(&kafka, &cleaned, 0, 100..101);
    let held = |bootstrap: &str, topic| offsets(&read_all(bootstrap, topic, 1, "read_committed"));
    assert_becomes(Vec::from_iter((0..5).chain(10..21)), || held(&kafka.bootstrap(), &cleaned));

    let here = standby.bootstrap();
    for topic in [&deleted, &cleaned] {
        standby.write(topic, 3);
        let lost = tail(&here, topic, 1, 10);
        assert_eq!(announced_counts(&standby, MIRROR, topic), [[0, 10, 3]], "{topic}");
        start_and_cut(&standby, MIRROR, topic);
        assert_eq!(rescued(&here, topic), lost, "{topic}");
    }
    standby.assert_bounds_become(&deleted, 20..30);
    standby.assert_exact(&deleted, 1);
    assert_eq!(tail(&here, &cleaned, 1, 10), tail(&kafka.bootstrap(), &cleaned, 1, 10));
    Ok(())
}

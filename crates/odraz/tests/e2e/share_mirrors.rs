//! Share groups on mirrored topics, and the sync of their start offsets.

use crate::failover_support::*;
use crate::share_support::*;
use crate::support::*;

#[test]
fn a_group_goes_on_after_failover_at_its_oldest_unfinished_record() {
    let kafka = kafka();
    let source = &kafka.bootstrap();
    let (topic, group) = (new_topic(source, 1), configured_group(source, &[EARLIEST]));
    write(source, &topic, 0..5);
    accept(source, &group, &topic, 5);
    write(source, &topic, 5..10);
    let verdict =
        |record: &Delivered| if record.offset == 6 { Acknowledge::Release } else { Acknowledge::Accept };
    java().share_consumer(source, &group, &topic, &[]).work(5, verdict);
    assert_becomes(Some(1), || lag(source, &group));

    let standby = Standby::with_copy(source, &topic, &[QUICK_GROUPS]);
    standby.fail_over();
    let (start, _) = position(&standby.bootstrap(), &group).unwrap();
    assert!((5..=6).contains(&start), "it starts at {start}");
    let written = standby.write(&topic, 2);
    assert_eq!(
        accept(&standby.bootstrap(), &group, &topic, 12 - start as usize),
        first_deliveries((start..10).chain(written))
    );
}

#[test]
fn a_group_that_was_ahead_of_the_copy_skips_nothing_written_after_failover() {
    let kafka = kafka();
    let source = &kafka.bootstrap();
    let (topic, group) = (filled_topic(&kafka, "ahead", 80), configured_group(source, &[EARLIEST]));
    let standby = Standby::with_copy(source, &topic, &[QUICK_GROUPS]);
    standby.pause_topic(&topic);
    produce(&kafka, &topic, 0, 80..100);
    accept(source, &group, &topic, 100);
    produce(&kafka, &topic, 0, 100..101);
    accept(source, &group, &topic, 1);
    assert_becomes(1, || {
        standby.json("failover", &["--all", "--dry-run"]).to_string().matches(&group).count().min(1)
    });
    assert_eq!(position(&standby.bootstrap(), &group), Some((80, 0)));

    assert_mentions(&standby.fail_over().to_string(), &[&group]);
    let written = standby.write(&topic, 30);
    assert_eq!(accept(&standby.bootstrap(), &group, &topic, 30), first_deliveries(written));
}

#[test]
fn a_mirrored_topic_is_read_without_markers_and_by_isolation_level() -> Outcome {
    let kafka = kafka();
    let topic = kafka.unique_topic("isolated", 1, &[]);
    let open = write_transactions(&kafka, &topic)?;
    let standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    let here = &standby.bootstrap();
    let everything = configured_group(here, &[EARLIEST]);
    assert_eq!(accept(here, &everything, &topic, 8), first_deliveries([0, 1, 3, 4, 6, 7, 8, 9]));
    let careful = configured_group(here, &[EARLIEST, ("share.isolation.level", "read_committed")]);
    assert_eq!(accept(here, &careful, &topic, 4), first_deliveries([0, 1, 6, 7]));
    open.commit()?;
    assert_eq!(accept(here, &careful, &topic, 2), first_deliveries(8..10));
    Ok(())
}

#[test]
#[ignore = "full matrix"]
fn a_compacted_topic_is_read_across_its_gaps() -> Outcome {
    let kafka = kafka();
    let topic = compacted_topic(&kafka)?;
    let standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    let here = &standby.bootstrap();
    let group = configured_group(here, &[EARLIEST, ("share.partition.max.record.locks", "100")]);
    assert_eq!(accept(here, &group, &topic, 7), first_deliveries([1, 3, 206, 207, 208, 209, 210]));
    assert_becomes(Some((211, 0)), || position(here, &group));
    Ok(())
}

#[test]
#[ignore = "slow"]
fn a_name_that_the_other_kind_holds_here_is_skipped_and_shown() {
    let kafka = kafka();
    let source = &kafka.bootstrap();
    let topic = filled_topic(&kafka, "clash", 5);
    let standby = Standby::with_copy(source, &topic, &[QUICK_GROUPS]);
    let here = &standby.bootstrap();
    let (shared_here, shared_there) =
        (configured_group(here, &[EARLIEST]), configured_group(source, &[EARLIEST]));
    accept(here, &shared_here, &topic, 5);
    commit(&standby.admin(), &shared_there, &topic, 2);
    commit(kafka.admin(), &shared_here, &topic, 1);
    accept(source, &shared_there, &topic, 5);
    assert_becomes(Some(0), || lag(source, &shared_there));
    standby.catch_up(&topic);

    let status = standby.cli(&["mirror", "describe", MIRROR]).stdout;
    let skips = [
        format!("of groups in mirror dr skipped {shared_here}: a share group has this name"),
        format!("of share-groups in mirror dr skipped {shared_there}: a consumer group has this name"),
    ];
    assert_mentions(&status, &[&skips[0], &skips[1]]);
    assert_mentions(&standby.stderr(), &[&format!("skips {shared_here}"), &format!("skips {shared_there}")]);
    assert_eq!(position(here, &shared_here), Some((5, 0)));
    assert_eq!(committed(&standby.admin(), &shared_there, &topic), Some(2));
    standby.wait_for_offset_sync(&kafka, &topic);

    kafka_tool(
        "consumer.group.ConsumerGroupCommand",
        &["--bootstrap-server", here, "--delete", "--group", &shared_there],
    )
    .success();
    let start = |bootstrap| position(bootstrap, &shared_there).map(|(start, _)| start);
    assert_becomes(start(source), || start(here));
}

#[test]
#[ignore = "full matrix"]
fn a_source_without_share_groups_is_passed_over_quietly() {
    let kafka = KafkaCluster::shared(Release::V3_9);
    let topic = filled_topic(&kafka, "old", 5);
    let standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    assert!(!standby.cli(&["mirror", "describe", MIRROR]).success().contains("share-groups"));
    assert!(!standby.stderr().contains("share"));
}

#[test]
fn a_group_that_has_finished_nothing_at_the_source_skips_nothing() {
    let kafka = kafka();
    let source = &kafka.bootstrap();
    let (topic, group) = (kafka.unique_topic("quiet", 2, &[]), configured_group(source, &[EARLIEST]));
    produce(&kafka, &topic, 0, 0..3);
    accept(source, &group, &topic, 3);
    produce(&kafka, &topic, 0, 3..4);
    accept(source, &group, &topic, 1);
    produce(&kafka, &topic, 1, 0..10);

    let standby = Standby::start(source, &topic, &[QUICK_GROUPS]);
    standby.catch_up(&topic);
    standby.fail_over();
    let (worker, mut offsets) =
        (java().share_consumer(&standby.bootstrap(), &group, &topic, &[]), Vec::new());
    while offsets.len() < 10 {
        let delivered = worker.work(1, |_| Acknowledge::Accept);
        offsets.extend(delivered.iter().filter(|record| record.partition == 1).map(|record| record.offset));
    }
    assert_eq!(offsets, Vec::from_iter(0..10));
}

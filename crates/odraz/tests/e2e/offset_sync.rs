//! Groups find their offsets in the copy, and no group is made to skip a record or to go back.

use odraz_wire::messages::offset_commit::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use odraz_wire::messages::{OffsetCommitRequest, OffsetFetchRequest};
use serde_json::json;

use crate::failover_support::*;
use crate::support::*;

for_releases!(commits_of_a_live_group_follow: V4_4, V2_1, V3_9; V2_8);

fn commits_of_a_live_group_follow(release: Release) -> Outcome {
    follow_live_group(release, "classic")
}

#[test]
fn commits_of_a_live_group_with_the_consumer_protocol_follow() -> Outcome {
    follow_live_group(Release::V4_4, "consumer")
}

fn follow_live_group(release: Release, protocol: &str) -> Outcome {
    let kafka = KafkaCluster::shared(release);
    let (topic, unmirrored) = (filled_topic(&kafka, "live", 10), filled_topic(&kafka, "unmirrored", 1));
    let (group, properties) = (unique_name("live"), [("group.protocol", protocol)]);
    commit(kafka.admin(), &group, &unmirrored, 1);
    let standby = Standby::start(&kafka.bootstrap(), &topic, &[]);
    let mut at_source = member(&java(), &kafka.bootstrap(), &group, &topic, &properties);
    for end in [10, 20] {
        at_source.read_at_least(10)?;
        at_source.commit()?;
        produce(&kafka, &topic, 0, end..end + 10);
        // `mirror wait` covers the offsets too.
        standby.catch_up(&topic);
        assert_eq!(standby.admin().group_offsets(&group)?, Offsets::from([((topic.clone(), 0), end as i64)]));
    }
    standby.fail_over();
    let resumed = member(&java(), &standby.bootstrap(), &group, &topic, &properties).read_to_end()?;
    assert_eq!(offsets(&resumed), Vec::from_iter(20..30));
    Ok(())
}

#[test]
fn leader_epoch_and_metadata_of_a_commit_carry_over() {
    let kafka = kafka();
    let (topic, group) = (filled_topic(&kafka, "annotated", 10), unique_name("annotated"));
    commit(kafka.admin(), &group, &topic, 1);
    let partitions = vec![OffsetCommitRequestPartition {
        partition_index: 0,
        committed_offset: 7,
        committed_leader_epoch: 0,
        committed_metadata: Some("žluťoučký\n".to_owned()),
    }];
    let topics = vec![OffsetCommitRequestTopic { name: topic.clone(), partitions, ..Default::default() }];
    let request = OffsetCommitRequest { group_id: group.clone(), topics, ..Default::default() };
    RawConnection::connect(&kafka.bootstrap()).call(&request, 7);

    let mut standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    standby.assert_commit_becomes(&group, &topic, 7);
    standby.fail_over();
    standby.restart();
    standby.assert_commit_becomes(&group, &topic, 7);
    let request = OffsetFetchRequest { group_id: group, topics: None, ..Default::default() };
    let [source, copy] = [kafka.bootstrap(), standby.bootstrap()]
        .map(|at| RawConnection::connect(&at).call(&request, 7).topics);
    assert_eq!(copy, source);
}

/// A standby that has 80 of a topic's 100 records, and a group that has committed them all.
fn held_at_80(kafka: &KafkaCluster) -> (Standby, String, String) {
    let (topic, group) = (filled_topic(kafka, "behind", 80), unique_name("ahead"));
    let standby = Standby::start(&kafka.bootstrap(), &topic, &HOLD_SMALL_WRITES);
    standby.assert_bounds_become(&topic, 0..80);
    produce(kafka, &topic, 0, 80..100);
    commit(kafka.admin(), &group, &topic, 100);
    standby.assert_commit_becomes(&group, &topic, 80);
    (standby, topic, group)
}

#[test]
fn commit_beyond_the_copy_skips_nothing_after_failover() -> Outcome {
    let kafka = kafka();
    let (mut standby, topic, group) = held_at_80(&kafka);
    let clamped =
        json!([{"group": group, "topic": topic, "partition": 0, "sourceOffset": 100, "offset": 80}]);
    assert_eq!(standby.json("failover", &["--all", "--dry-run"])["clampedGroups"], clamped);
    assert_eq!(standby.fail_over()["clampedGroups"], clamped);
    let written = standby.write(&topic, 50);
    standby.restart();
    for kind in ClientKind::ALL {
        let mut consumer = member(&Client::shared(kind), &standby.bootstrap(), &group, &topic, &[]);
        assert_eq!(offsets(&consumer.read_to_end()?), written, "{kind:?}");
    }

    // The group's own commit is not clamped, and the report still tells what happened.
    commit(&standby.admin(), &group, &topic, 100);
    assert_eq!(committed(&standby.admin(), &group, &topic), Some(100));
    assert_eq!(standby.json("report", &[])["clampedGroups"], clamped);
    Ok(())
}

#[test]
fn commit_beyond_the_copy_applies_when_the_records_arrive() {
    let kafka = kafka();
    let (standby, topic, group) = held_at_80(&kafka);
    produce(&kafka, &topic, 0, 100..200);
    standby.assert_commit_becomes(&group, &topic, 100);
    assert_eq!(standby.fail_over()["clampedGroups"], json!([]));
}

#[test]
fn commit_of_zero_is_synced() -> Outcome {
    let kafka = kafka();
    let (topic, group) = (kafka.unique_topic("zero", 1, &[]), unique_name("zero"));
    let standby = Standby::start(&kafka.bootstrap(), &topic, &[]);
    commit(kafka.admin(), &group, &topic, 0);
    produce(&kafka, &topic, 0, 0..10);
    standby.catch_up(&topic);
    standby.fail_over();
    let mut consumer =
        member(&java(), &standby.bootstrap(), &group, &topic, &[("auto.offset.reset", "latest")]);
    assert_eq!(offsets(&consumer.read_to_end()?), Vec::from_iter(0..10));
    Ok(())
}

#[test]
fn group_that_moved_here_is_not_rewound() -> Outcome {
    let kafka = kafka();
    let (topic, moved, stayed) =
        (filled_topic(&kafka, "moved", 90), unique_name("moved"), unique_name("stayed"));
    commit(kafka.admin(), &moved, &topic, 50);
    commit(kafka.admin(), &stayed, &topic, 50);
    let mut standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[QUICK_GROUPS]);
    let assert_stays = |standby: &Standby| {
        standby.wait_for_offset_sync(&kafka, &topic);
        assert_eq!(committed(&standby.admin(), &moved, &topic), Some(90));
    };
    let mut consumer = member(&java(), &standby.bootstrap(), &moved, &topic, &[]);
    assert_eq!(offsets(&consumer.read_to_end()?), Vec::from_iter(50..90));
    consumer.commit()?;
    assert_stays(&standby);
    drop(consumer);
    assert_stays(&standby);
    standby.restart();
    assert_stays(&standby);

    commit(kafka.admin(), &stayed, &topic, 20);
    standby.assert_commit_becomes(&stayed, &topic, 20);
    standby.fail_over();
    assert_eq!(committed(&standby.admin(), &moved, &topic), Some(90));
    Ok(())
}

#[test]
fn active_group_reads_a_mirror_topic_and_owns_its_offsets_until_it_is_empty() -> Outcome {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "owned", 20);
    let standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[QUICK_GROUPS]);
    let mut end = 20;
    let pairs = [
        (ClientKind::Java, "consumer"),
        (ClientKind::Librdkafka, "classic"),
        (ClientKind::FranzGo, "classic"),
    ];
    for (kind, protocol) in pairs {
        let group = unique_name("owner");
        commit(kafka.admin(), &group, &topic, 5);
        standby.assert_commit_becomes(&group, &topic, 5);
        let mut consumer = member(
            &Client::shared(kind),
            &standby.bootstrap(),
            &group,
            &topic,
            &[("group.protocol", protocol)],
        );
        assert_eq!(offsets(&consumer.read_to_end()?), Vec::from_iter(5..end as i64), "{kind:?}");
        produce(&kafka, &topic, 0, end..end + 1);
        assert_eq!(offsets(&consumer.read_at_least(1)?), [end as i64]);
        end += 1;
        consumer.commit()?;

        // Kafka does not tell when a commit was made, so only a round in between shows which of two is the later.
        standby.wait_for_offset_sync(&kafka, &topic);
        commit(kafka.admin(), &group, &topic, 10);
        standby.wait_for_offset_sync(&kafka, &topic);
        assert_eq!(committed(&standby.admin(), &group, &topic), Some(end as i64), "{kind:?}");
        drop(consumer);
        standby.assert_commit_becomes(&group, &topic, 10);
    }
    Ok(())
}

#[test]
fn only_included_groups_are_synced_and_exclusion_wins() {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "filtered", 10);
    let groups = ["app-wanted", "app-secret", "other", "my-app-wanted"].map(unique_name);
    groups.iter().for_each(|group| commit(kafka.admin(), group, &topic, 5));
    let settings = [QUICK_GROUPS, "groups.include=app-.*,witness-.*", "groups.exclude=.*secret.*"];
    let standby = Standby::with_copy(&kafka.bootstrap(), &topic, &settings);
    let here = standby.admin();
    let synced = || groups.each_ref().map(|group| committed(&here, group, &topic));
    standby.wait_for_offset_sync(&kafka, &topic);
    assert_eq!(synced(), [Some(5), None, None, None]);

    standby.alter("groups.exclude=app-wanted.*");
    standby.wait_for_offset_sync(&kafka, &topic);
    commit(kafka.admin(), &groups[0], &topic, 9);
    standby.wait_for_offset_sync(&kafka, &topic);
    assert_eq!(synced(), [Some(5), Some(5), None, None]);
}

#[test]
fn deleted_topic_does_not_stop_the_sync_of_another() -> Outcome {
    let kafka = kafka();
    let [deleted, kept] = ["deleted", "kept"].map(|name| filled_topic(&kafka, name, 10));
    let (topics, group) = (format!("{deleted},{kept}"), unique_name("both"));
    kafka.admin().alter_group_offsets(&group, &[(&deleted, 0, 3), (&kept, 0, 3)])?;
    let standby = Standby::start(&kafka.bootstrap(), &topics, &[QUICK_GROUPS]);
    standby.catch_up(&topics);
    kafka.admin().delete_topic(&deleted)?;
    standby.failure(&deleted);
    commit(kafka.admin(), &group, &kept, 7);
    standby.assert_commit_becomes(&group, &kept, 7);
    assert_eq!(committed(&standby.admin(), &group, &deleted), Some(3));
    Ok(())
}

#[test]
fn commit_in_a_recreated_topic_is_not_applied_to_the_old_copy() -> Outcome {
    let kafka = kafka();
    let [recreated, kept] = ["recreated", "kept"].map(|name| filled_topic(&kafka, name, 10));
    let (topics, group) = (format!("{recreated},{kept}"), unique_name("misled"));
    commit(kafka.admin(), &group, &recreated, 3);
    let mut standby = Standby::start(&kafka.bootstrap(), &topics, &[QUICK_GROUPS]);
    standby.catch_up(&topics);
    // Back in touch, offset sync may be the first to meet the new topic.
    standby.kill();
    kafka.admin().delete_topic(&recreated)?;
    kafka.create_topic(&recreated, 1, &[]);
    commit(kafka.admin(), &group, &recreated, 9);
    standby.restart();
    standby.failure(&recreated);
    standby.wait_for_offset_sync(&kafka, &kept);
    assert_eq!(committed(&standby.admin(), &group, &recreated), Some(3));
    Ok(())
}

#[test]
#[ignore = "full matrix"]
fn lost_broker_and_forbidden_group_show_in_the_status_and_stop_no_other_group() -> Outcome {
    let mut kafka = KafkaCluster::builder(Release::V4_4)
        .brokers(3)
        .property("offsets.topic.num.partitions", "6")
        .property("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")
        .property("allow.everyone.if.no.acl.found", "true")
        .start();
    let topic = filled_topic(&kafka, "troubled", 10);
    let groups = [(); 10].map(|()| unique_name("ten"));
    let standby = Standby::with_copy(&kafka.broker_address(1), &topic, &[QUICK_GROUPS]);
    let assert_follow = |kafka: &KafkaCluster, groups: &[String], offset| {
        groups.iter().for_each(|group| commit(kafka.admin(), group, &topic, offset));
        groups.iter().for_each(|group| standby.assert_commit_becomes(group, &topic, offset));
    };
    assert_follow(&kafka, &groups, 1);
    kafka.kill_broker(1);
    assert_follow(&kafka, &groups, 2);

    let forbidden = &groups[0];
    let change_acls = |change: &str| {
        // The grant lets the test commit. The denial keeps the mirror from reading the commits.
        for rule in [
            "--allow-principal User:ANONYMOUS --operation Read",
            "--deny-principal User:ANONYMOUS --operation Describe",
        ] {
            let line = format!(
                "--bootstrap-server {} {change} --group {forbidden} {rule} --force",
                kafka.broker_address(2)
            );
            kafka_tool("AclCommand", &Vec::from_iter(line.split(' '))).success();
        }
    };
    let status = || standby.cli(&["mirror", "describe"]).stdout;
    change_acls("--add");
    assert_becomes(true, || status().contains(forbidden));
    assert_follow(&kafka, &groups[1..], 3);
    assert_eq!(committed(&standby.admin(), forbidden, &topic), Some(2));
    change_acls("--remove");
    assert_follow(&kafka, &groups, 4);
    assert_becomes(false, || status().contains(forbidden));
    Ok(())
}

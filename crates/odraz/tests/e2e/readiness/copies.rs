//! Findings about the partitions and groups of a source that runs.

use super::support::*;

/// Each fetch brings one batch, and takes a second.
const SLOW: [&str; 3] = ["fetch.max.bytes=1", "fetch.min.bytes=100000000", "fetch.wait.max.ms=1000"];

for_releases!(lag_and_retention_are_measured: V4_4; V2_1, V2_8, V3_9);

#[test]
fn verdict_follows_a_mirror_from_its_creation_to_its_failover() -> Outcome {
    let kafka = kafka();
    let [topic, doomed] = ["checked", "doomed"].map(|prefix| filled_topic(&kafka, prefix, 100));
    let standby = Standby::start(&kafka.bootstrap(), "", &SHARED);
    answer_with(&standby, &[], &[Code::NoTopics]).assert_verdict("not-ready", 1);

    standby.steer("start", &format!("{topic},{doomed}"));
    let ready = await_ready(&standby);
    assert_eq!((&ready.json["lagMs"], &ready.json["partitions"]), (&json!(0), &json!(2)));
    assert_eq!(ready.json["canFailOver"], true);
    assert_mentions(&check(&standby, &["--strict"]).success(), &["Mirror dr: READY", "would work now"]);

    // Limits come from the flags, then from the mirror.
    answer_with(&standby, &["--max-group-age", "0"], &[Code::GroupOffsets]).assert_verdict("not-ready", 1);
    standby.alter("check.max.group.age.ms=0");
    answer_with(&standby, &[], &[Code::GroupOffsets]);
    answer_with(&standby, &["--max-group-age", "1h"], &[]);
    let ignoring = answer_with(&standby, &["--ignore", "group-offsets"], &[]);
    assert_eq!(ignoring.finding(Code::GroupOffsets)["ignored"], true);
    standby.alter("check.max.group.age.ms=60000");

    standby.pause_topic(&topic);
    produce(&kafka, &topic, 0, 100..300);
    let paused = answer_with(&standby, &[], &[Code::Paused]);
    assert_eq!(paused.json["lagMs"], Value::Null);
    assert_eq!(paused.json["knownMissingOffsets"], 200);
    kafka.admin().delete_records(&topic, 0, 200)?;
    let overtaken = answer_with(&standby, &[], &[Code::Paused, Code::Retention]);
    overtaken.assert_says(Code::Retention, &[&topic, "already deleted"]);
    paused.follow(Code::Paused);
    let gap = answer_with(&standby, &[], &[Code::NeverCopied]);
    gap.assert_says(Code::NeverCopied, &["offsets 100-199"]);
    gap.assert_verdict("at-risk", 0);
    assert_fails(&check(&standby, &["--strict"]), 1, &["warnings"]);
    gap.follow(Code::NeverCopied);
    await_ready(&standby);

    kafka.admin().alter_group_offsets(&topic, &[(&topic, 0, 250)])?;
    standby.catch_up(&topic);
    let mut member = java().consumer(&standby.bootstrap(), &[("group.id", &topic)]);
    member.subscribe(&[&topic])?;
    member.read_to_end()?;
    kafka.admin().alter_group_offsets(&topic, &[(&topic, 0, 260)])?;
    answer_with(&standby, &[], &[Code::GroupsSkipped])
        .assert_says(Code::GroupsSkipped, &["has members here"]);
    standby.alter("groups.include=");
    await_ready(&standby).assert_says(Code::LeftOut, &["all group offsets"]);

    standby.alter("mode=sync");
    answer_when(&standby, &[], |it| {
        it.codes() == ["out-of-sync"] && it.json.to_string().contains("Apache Kafka")
    })
    .assert_says(Code::OutOfSync, &["2 partitions"]);
    standby.alter("mode=async");

    kafka.admin().delete_topic(&doomed)?;
    let failed = answer_with(&standby, &[], &[Code::Failed]);
    failed.assert_says(Code::Failed, &["deleted", &format!("recover dr --topics {doomed}")]);
    standby.steer("failover", &doomed);
    answer_with(&standby, &[], &[Code::Stopped]).assert_says(Code::Stopped, &[&doomed]);
    standby.steer("failover", &topic);
    answer_with(&standby, &[], &[]).assert_verdict("failed-over", 1);
    Ok(())
}

fn lag_and_retention_are_measured(release: Release) -> Outcome {
    let kafka = KafkaCluster::shared(release);
    let [aging, growing] =
        [("aging", ("retention.ms", "9000000")), ("growing", ("retention.bytes", "60000"))]
            .map(|(prefix, config)| kafka.unique_topic(prefix, 1, &[config]));
    let old = Record::new(vec![7; 17_000]).timestamp_ms(now_ms() - 2 * HOUR_MS);
    send(&kafka, &aging, &vec![old; 300]);
    produce(&kafka, &growing, 0, 0..10);
    let accepted = ["check.ignore=topics-not-covered,quotas", ANY_DISK];
    let standby = Standby::start(&kafka.bootstrap(), &aging, &[&SLOW[..], &accepted].concat());

    Answer::of(&standby, &[]).assert_verdict("not-ready", 1);
    // The lag in time is unknown until the first record is here.
    standby.row(&aging, |row| row.destination_offset > Some(0));
    let behind = answer_with(&standby, &[], &[Code::Lag, Code::Retention]);
    behind.assert_says(Code::Lag, &[&aging, "2h0"]);
    assert!(behind.json["lagMs"].as_i64() >= Some(2 * HOUR_MS));
    assert!(behind.json["knownMissingOffsets"].as_i64() > Some(0));
    let left_ms = behind.json["retentionLeftMs"].as_i64().unwrap();
    assert!((HOUR_MS / 4..=HOUR_MS / 2).contains(&left_ms), "{left_ms}");
    answer_with(&standby, &["--max-lag", "3h", "--min-retention-left", "10m"], &[]);

    alter(&standby, &["fetch.max.bytes=1048576", "fetch.min.bytes=1"]);
    standby.steer("start", &growing);
    behind.follow(Code::Lag);
    assert_eq!(await_ready(&standby).json["retentionLeftMs"], Value::Null);

    standby.pause_topic(&growing);
    produce(&kafka, &growing, 0, 10..1000);
    let full = answer_with(&standby, &[], &[Code::Paused, Code::Retention]);
    full.assert_says(Code::Retention, &[&growing, "retention.bytes is 58.6 KiB"]);
    assert_eq!(full.json["retentionLeftMs"], 0);
    Ok(())
}

#[test]
fn records_from_the_future_do_not_hide_a_backlog() {
    let kafka = kafka();
    let topic = kafka.unique_topic("early", 1, &[]);
    send(&kafka, &topic, &vec![Record::new(vec![7; 17_000]).timestamp_ms(now_ms() + HOUR_MS / 2); 300]);
    let standby = Standby::start(&kafka.bootstrap(), &topic, &[&SLOW[..], &SHARED].concat());
    standby.row(&topic, |row| row.destination_offset > Some(0));
    let behind = Answer::of(&standby, &[]);
    behind.assert_says(Code::Lag, &["an unknown time"]);
    assert_eq!((&behind.json["lagMs"], behind.exit_code), (&Value::Null, 1));
}

#[test]
#[ignore = "full matrix"]
fn ten_thousand_partitions_fit_on_one_screen() -> Outcome {
    let source = OdrazNode::start(ODRAZ, &[]);
    let admin = java().admin(&source.bootstrap(), &[]);
    for number in 0..20 {
        admin.create_topic(&NewTopic::new(&format!("wide-{number}"), 500))?;
    }
    let standby = Standby::start(&source.bootstrap(), ".*", &[ANY_DISK]);
    assert_eq!(await_ready(&standby).json["partitions"], 10_000);
    standby.steer("pause", ".*");
    assert_eq!(answer_with(&standby, &[], &[Code::Paused]).finding(Code::Paused)["count"], 10_000);
    let (start, text) = (std::time::Instant::now(), check(&standby, &[]).stdout);
    eprintln!("the check took {:?}", start.elapsed());
    assert!(text.lines().count() < 24 && text.len() < 2000, "{text}");
    Ok(())
}

#[test]
fn wrong_calls_say_what_is_wrong() {
    let node = OdrazNode::start(ODRAZ, &[]);
    assert_fails(&check(&node, &[]), 1, &["no mirror named", "odraz mirror list"]);
    assert_fails(&check(&node, &["--max-lag", "5"]), 2, &["not a duration"]);
    assert_fails(&check(&node, &["--min-disk-free", "101"]), 2, &["0 to 100"]);
    assert_fails(&check(&node, &["--ignore", "quota"]), 2, &["quotas"]);
    assert_fails(&check(&node, &["--ignore", "no-quorum"]), 2, &["no-quorum"]);
    let created = create_mirror(&node, MIRROR, &node.bootstrap(), "", &["check.ignore=everything"]);
    assert_fails(&created, 2, &["check.ignore", "never-copied"]);
}

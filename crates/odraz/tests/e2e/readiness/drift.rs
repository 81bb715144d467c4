//! Topics and configs in which the standby differs from the source.

use super::support::*;

const HOURLY: [&str; 2] = ["sync.topics.interval.ms=3600000", "sync.configs.interval.ms=3600000"];

for_releases!(drift_is_what_no_sync_is_about_to_mend: V4_4; V2_1, V2_8, V3_9);

fn drift_is_what_no_sync_is_about_to_mend(release: Release) -> Outcome {
    let kafka = KafkaCluster::shared(release);
    let topic = filled_topic(&kafka, "drifting", 10);
    let accepted = ["check.ignore=topics-not-covered,quotas", ANY_DISK];
    let standby = Standby::start(&kafka.bootstrap(), &format!("{topic}.*"), &[HOURLY, accepted].concat());
    standby.catch_up(&topic);
    await_ready(&standby);

    kafka.admin().alter_topic_configs(&topic, &[("retention.ms", Some("777777777"))])?;
    kafka.admin().grow_topic(&topic, 2)?;
    kafka.create_topic(&format!("{topic}-new"), 1, &[]);
    let drifted = answer_when(&standby, &[], |answer| {
        answer.codes() == ["topics-missing", "config-drift"]
            && answer.finding(Code::TopicsMissing)["count"] == 2
    });
    drifted.assert_says(Code::ConfigDrift, &["retention.ms is 604800000 here, and 777777777 at the source"]);
    drifted.assert_says(
        Code::TopicsMissing,
        &["1 of the source's 2 partitions", "-new: it has not been started"],
    );
    // The same differences are no drift while the syncs are within their time.
    answer_with(&standby, &["--max-sync-age", "2h"], &[]);
    drifted.follow(Code::ConfigDrift);
    assert_eq!(await_ready(&standby).json["partitions"], 3);

    let own = [("message.timestamp.type", Some("LogAppendTime")), ("min.insync.mirrors", Some("1"))];
    standby.admin().alter_topic_configs(&topic, &own)?;
    standby.admin().create_topic(&NewTopic::new(&format!("{topic}-taken"), 1))?;
    kafka.create_topic(&format!("{topic}-taken"), 1, &[]);
    standby.alter("sync.topics.interval.ms=300");
    let local = answer_with(&standby, &[], &[Code::TopicsMissing, Code::AwaitsMirror, Code::ConfigsDiffer]);
    local.assert_says(Code::TopicsMissing, &["a topic of its own"]);
    local.assert_says(Code::AwaitsMirror, &[&format!("--topic {topic} --delete-config min.insync.mirrors")]);
    local.assert_says(Code::ConfigsDiffer, &["is LogAppendTime here, and CreateTime at the source"]);
    Ok(())
}

#[test]
#[ignore = "full matrix"]
fn configs_that_keep_changing_raise_no_alarm() -> Outcome {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "changing", 10);
    let standby = Standby::start(
        &kafka.bootstrap(),
        &topic,
        &[&SHARED[..], &["sync.configs.interval.ms=5000"]].concat(),
    );
    await_ready(&standby);
    for hours in 100..106 {
        kafka
            .admin()
            .alter_topic_configs(&topic, &[("retention.ms", Some(&(hours * HOUR_MS).to_string()))])?;
        let answer = Answer::of(&standby, &[]);
        assert!(answer.codes().iter().all(|code| !code.contains("config")), "{:#}", answer.json);
    }
    Ok(())
}

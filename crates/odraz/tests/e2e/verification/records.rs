//! What is found in a spoilt log, and what the report of a good one says.

use std::process::Command;

use super::support::*;

fn a_changed_byte_and_a_missing_batch_are_found(release: Release) -> Outcome {
    let kafka = KafkaCluster::shared(release);
    let topic = kafka.unique_topic("audited", 1, &[]);
    write_batches(&kafka.bootstrap(), &topic, 0..5);
    let mut standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    let (dir, folder) = (standby.partition_dir(&topic, 0), temp_dir("report"));

    let file = folder.path().join("audit.json");
    let text = verify(&standby, &["--rate", "20MiB", "--report", file.to_str().unwrap()]).success();
    assert_mentions(&text, &["is the same as its source", "1 of 1 partition: 50 records", "no followers"]);
    let report: Value = serde_json::from_slice(&std::fs::read(&file)?)?;
    let at_source = segment_files(&kafka.log_dir(1).join(format!("{topic}-0")));
    let digest = json!(run(Command::new("sha256sum").arg(&at_source[0])).success().split(' ').next());
    let log = &report["partitions"][0]["replicas"][0];
    assert_eq!([&log["sha256"], &log["otherSha256"]], [&digest; 2]);
    assert_eq!(
        [&log["ranges"], &log["batches"], &log["records"]],
        [&json!([[0, 49]]), &json!(5), &json!(50)]
    );
    assert_eq!(report["sourceClusterId"], kafka.admin().cluster_id()?);
    assert_eq!(report["clusterId"], standby.admin().cluster_id()?);
    assert_eq!([&report["principal"], &report["version"]], ["User:ANONYMOUS", env!("CARGO_PKG_VERSION")]);

    // The node has checked these bytes, and would go on serving them. Once it is told, the mirror repairs them.
    let position = change_byte(&dir, 2, false)?;
    let report = verified(&standby, &[], "different");
    let (place, words) = first_difference_in(&report);
    assert_eq!(place, ("damaged-batch", 20));
    assert_mentions(&words, &["offsets 20 to 29 of the copy", &format!("at byte {position}")]);
    assert_becomes(0, || verify(&standby, &[]).code());

    standby.pause_topic(&topic);
    assert!(standby.terminate().success());
    change_byte(&dir, 2, false)?;
    standby.restart();
    let report = verified(&standby, &[], "different");
    assert_eq!(first_difference_in(&report).0, ("damaged-batch", 20));
    assert_mentions(&first_difference_in(&report).1, &["odraz mirror resume"]);
    standby.steer("resume", &topic);
    assert_becomes(0, || verify(&standby, &[]).code());

    change_byte(&dir, 3, true)?;
    let output = verify(&standby, &[]);
    assert_fails(&output, 1, &["differs from its source"]);
    let byte = format!("differs at byte {position}");
    assert_mentions(
        &output.stdout,
        &["first at offset 30", &byte, "offset 39 differs in its value", "Next: "],
    );
    let report = verified(&standby, &[], "different");
    assert_eq!((first_difference_in(&report).0, ranges(&report)), (("changed-batch", 30), &json!([[0, 29]])));
    for shown in [output.stdout, report.to_string(), standby.stderr()] {
        assert!(!shown.contains("key-") && !shown.contains("value-"), "{shown}");
    }

    remove_batch(&mut standby, &topic, 1)?;
    let report = verified(&standby, &[], "different");
    let (place, words) = first_difference_in(&report);
    assert_eq!(place, ("missing-batch", 10));
    let failover = format!("odraz mirror failover dr --topics {topic} -b {}`", standby.bootstrap());
    assert_mentions(&words, &["the copy lacks the batch of offsets 10 to 19", &failover]);

    // What it says to type.
    standby.steer("failover", &topic);
    standby.admin().delete_topic(&topic)?;
    standby.steer("start", &topic);
    standby.catch_up(&topic);
    assert_eq!(ranges(&verified(&standby, &[], "same")), &json!([[0, 49]]));
    Ok(())
}
for_releases!(a_changed_byte_and_a_missing_batch_are_found: V4_4; V2_1, V2_8, V3_9);

#[test]
fn a_sample_says_what_it_covers_and_a_wrong_call_says_why() -> Outcome {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "sampled", 5000);
    let standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    let report = verified(&standby, &["--sample", "10%"], "same");
    let compared = report["partitions"][0]["compared"].as_i64().unwrap();
    assert!((500..1500).contains(&compared) && report["samplePercent"] == 10.0, "{report:#}");
    assert_mentions(
        &verify(&standby, &["--sample", "10%"]).success(),
        &["a sample of 10%", "proves nothing"],
    );

    // Many small steps come to the same digest as one.
    let [slow, quick] = [&["--rate", "500kB"][..], &[]].map(|args| verified(&standby, args, "same"));
    assert_eq!(slow["partitions"], quick["partitions"]);
    // No machine is quick enough to beat the rate, less the credit that it begins with.
    assert!(slow["elapsedMs"].as_i64() >= slow["records"]["bytes"].as_i64().map(|bytes| bytes / 500 - 250));

    let report = verified(&standby, &["--only", "topics,configs"], "same");
    assert_eq!([&report["records"]["verdict"], &report["synced"]["groups"]["verdict"]], ["not-compared"; 2]);
    verified(&standby, &["--only", "acls"], "incomplete");
    assert_fails(&verify(&standby, &["--sample", "0.5"]), 2, &["5%"]);
    assert_fails(&verify(&standby, &["--rate", "20"]), 2, &["20MiB"]);
    let unwritable = standby.data_dir().join("no/such/folder.json");
    assert_fails(&verify(&standby, &["--report", unwritable.to_str().unwrap()]), 2, &["cannot write"]);
    assert_fails(&verify(&standby, &["--topics", "other"]), 1, &["no topic of mirror dr matches"]);
    assert_fails(&standby.cli(&["mirror", "verify", "other"]), 1, &["no mirror named"]);
    Ok(())
}

fn a_log_that_kafka_has_cleaned_is_compared_by_record(release: Release) -> Outcome {
    let kafka = KafkaCluster::shared(release);
    let (source, topic) = (kafka.bootstrap(), kafka.unique_topic("table", 1, &[]));
    let producer = java().producer(&source, &[("linger.ms", "20000")]);
    for batch in ["a=1 kept=precious", "gone=1", "a=2 b=1", "gone"] {
        producer.send(&topic, &keyed(batch))?;
    }
    let writer = java().producer(&source, &[("transactional.id", &topic)]);
    writer.begin()?;
    writer.send(&topic, &keyed("kept=aborted"))?;
    writer.abort()?;
    assert_becomes(Some(0..8), || bounds(&source, &topic));
    // Only the source is compacted.
    let mut standby =
        Standby::with_copy(&source, &topic, &["topic.properties.exclude=cleanup.policy,segment.ms"]);
    let configs =
        COMPACT_AT_ONCE.iter().filter(|(key, _)| release != Release::V2_1 || !key.starts_with("max."));
    kafka
        .admin()
        .alter_topic_configs(&topic, &configs.map(|(key, value)| (*key, Some(*value))).collect::<Vec<_>>())?;
    clean_away(&source, &topic, &[2, 6]);
    standby.catch_up(&topic);
    let report = verified(&standby, &["--only", "records"], "same");
    assert!(report["records"]["cleanedBatches"].as_i64() >= Some(3), "{report:#}");

    let dir = standby.partition_dir(&topic, 0);
    change_byte(&dir, 0, true)?;
    let report = verified(&standby, &["--only", "records"], "different");
    assert_eq!(first_difference_in(&report).0, ("changed-batch", 1));
    change_byte(&dir, 0, true)?;
    remove_batch(&mut standby, &topic, 2)?;
    // The source has the later value of `a`, and the only one of `b`.
    let report = verified(&standby, &["--only", "records"], "different");
    assert_eq!(first_difference_in(&report).0, ("latest-value", 3));
    Ok(())
}
for_releases!(a_log_that_kafka_has_cleaned_is_compared_by_record: V4_4; V2_1, V2_8, V3_9);

#[test]
fn a_missing_marker_is_found_where_gaps_are_allowed() -> Outcome {
    let kafka = kafka();
    let (source, topic) =
        (kafka.bootstrap(), kafka.unique_topic("decided", 1, &[("cleanup.policy", "compact")]));
    let writer = java().producer(&source, &[("transactional.id", &topic)]);
    for (text, end) in
        [("k=1", Producer::commit as fn(&_) -> _), ("k=2", Producer::abort), ("x=1", Producer::commit)]
    {
        writer.begin()?;
        writer.send(&topic, &keyed(text))?;
        end(&writer)?;
    }
    assert_becomes(Some(0..6), || bounds(&source, &topic));
    let mut standby = Standby::with_copy(&source, &topic, &["topic.properties.exclude=cleanup.policy"]);
    remove_batch(&mut standby, &topic, 3)?;
    let report = verified(&standby, &["--only", "records"], "different");
    let (place, words) = first_difference_in(&report);
    assert_eq!(place, ("missing-batch", 3));
    assert_mentions(&words, &["the marker that decides the transaction at offset 2"]);
    Ok(())
}

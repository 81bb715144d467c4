//! Copies that do not hold all that their source holds, or the reverse.

use super::support::*;

#[test]
fn what_only_one_side_holds_is_named_and_never_called_the_same() -> Outcome {
    let kafka = kafka();
    let (source, topic) = (kafka.bootstrap(), kafka.unique_topic("partial", 1, &[]));
    write_batches(&source, &topic, 0..1);
    let standby = Standby::start(&source, &topic, &["start.from=latest", "deletion.delay.ms=3600000"]);
    standby.catch_up(&topic);
    let report = verified(&standby, &[], "incomplete");
    assert_mentions(why_left_out(&report, [0, 9]), &["before the offset at which the mirror was started"]);

    write_batches(&source, &topic, 1..3);
    standby.catch_up(&topic);
    standby.pause_topic(&topic);
    write_batches(&source, &topic, 3..5);
    kafka.admin().delete_records(&topic, 0, 15)?;
    kafka.admin().alter_topic_configs(&topic, &[("retention.ms", Some("86400000"))])?;
    assert_becomes("86400000".to_owned(), || {
        kafka.admin().topic_configs(&topic).unwrap()["retention.ms"].value.clone().unwrap()
    });
    let report = verified(&standby, &[], "same");
    assert_eq!(ranges(&report), &json!([[15, 29]]));
    assert_mentions(why_left_out(&report, [10, 14]), &["only the copy holds them"]);
    assert_mentions(why_left_out(&report, [30, 49]), &["paused"]);
    assert_mentions(
        &report["synced"]["configs"].to_string(),
        &["retention.ms", "waits for deletion.delay.ms"],
    );

    kafka.admin().delete_records(&topic, 0, 40)?;
    standby.steer("resume", &topic);
    standby.catch_up(&topic);
    let report = verified(&standby, &[], "same");
    assert_eq!(ranges(&report), &json!([[40, 49]]));
    assert_mentions(why_left_out(&report, [30, 39]), &["never copied"]);

    // Both sides go on, with other records at the same offsets.
    standby.fail_over();
    standby.write(&topic, 5);
    write_batches(&source, &topic, 5..6);
    let report = verified(&standby, &[], "same");
    assert_eq!(ranges(&report), &json!([[40, 49]]));
    assert_mentions(why_left_out(&report, [50, 59]), &["after the copy ended"]);
    assert_eq!(report["synced"]["configs"]["verdict"], "not-compared");
    Ok(())
}

fn odraz_source(configs: &[(&str, &str)]) -> Outcome<OdrazNode> {
    // A marker stays for as long as its producer is remembered.
    let settings = [
        "log.cleaner.backoff.ms=50",
        "producer.id.expiration.ms=1000",
        "producer.id.expiration.check.interval.ms=50",
    ];
    let source = OdrazNode::start(ODRAZ, &settings.map(|setting| ["--set", setting]).concat());
    java().admin(&source.bootstrap(), &[]).create_topic(&NewTopic::new("t", 1).configs(configs))?;
    Ok(source)
}

#[test]
fn a_source_that_is_dead_or_has_lost_records_is_not_the_same() -> Outcome {
    let mut source = odraz_source(&[])?;
    write_batches(&source.bootstrap(), "t", 0..4);
    let standby = Standby::with_copy(&source.bootstrap(), "t", &[]);
    source.kill();
    let output = verify(&standby, &[]);
    assert_fails(&output, 1, &["could not be fully compared"]);
    assert_mentions(&output.stdout, &["NOT VERIFIED", "the source cannot be reached", "0 of 1 partition"]);

    source.restart();
    remove_batch(&mut source, "t", 3)?;
    standby.failure("t");
    let report = verified(&standby, &[], "different");
    let (place, words) = first_difference_in(&report);
    assert_eq!(place, ("extra-batch", 30));
    assert_mentions(&words, &["the source lacks everything from offset 30", "--dry-run"]);

    let admin = java().admin(&source.bootstrap(), &[]);
    admin.delete_topic("t")?;
    assert_eq!(
        verified(&standby, &[], "different")["synced"]["topics"]["differences"][0]["kind"],
        "extra-topic"
    );
    admin.create_topic(&NewTopic::new("t", 1))?;
    let report = verified(&standby, &[], "different");
    assert_eq!(report["synced"]["topics"]["differences"][0]["kind"], "topic-id");
    assert_eq!(report["partitions"][0]["verdict"], "incomplete");
    Ok(())
}

/// Has the source clean these offsets away while its mirror is paused, and gives the mirror once it has its warning.
fn after_absence(
    source: &OdrazNode,
    meanwhile: impl FnOnce() -> Outcome,
    cleaned: &[i64],
) -> Outcome<Standby> {
    let standby = Standby::with_copy(&source.bootstrap(), "t", &[]);
    standby.pause_topic("t");
    meanwhile()?;
    clean_away(&source.bootstrap(), "t", cleaned);
    standby.steer("resume", "t");
    standby.catch_up("t");
    assert_becomes(true, || is_warned(&standby));
    Ok(standby)
}

fn is_warned(standby: &Standby) -> bool {
    standby.cli(&["mirror", "describe", MIRROR, "--json"]).success().contains("may have missed tombstones")
}

#[test]
fn only_a_full_and_clean_run_clears_the_doubt_about_tombstones() -> Outcome {
    let source = odraz_source(&COMPACT_AT_ONCE)?;
    let producer = java().producer(&source.bootstrap(), &[]);
    let write = |text: &str| Ok(producer.send("t", &keyed(text)).map(drop)?);
    write("a=1")?;
    let standby = after_absence(&source, || write("a=2").and_then(|()| write("a=3")), &[0, 1])?;
    verified(&standby, &["--sample", "99%"], "same");
    assert!(is_warned(&standby));
    assert_mentions(&verify(&standby, &[]).success(), &["warning is cleared"]);
    assert!(!is_warned(&standby));

    let tombstone = bounds(&source.bootstrap(), "t").unwrap().end;
    let standby = after_absence(&source, || write("a"), &[2, tombstone])?;
    assert_eq!(first_difference_in(&verified(&standby, &[], "different")).0, ("latest-value", 2));
    assert!(is_warned(&standby));
    Ok(())
}

#[test]
fn a_missed_marker_is_found() -> Outcome {
    let source = odraz_source(&COMPACT_AT_ONCE)?;
    let writer = java().producer(&source.bootstrap(), &[("transactional.id", "writer")]);
    writer.begin()?;
    writer.send("t", &keyed("a=1"))?;
    let standby = after_absence(&source, || Ok(writer.abort()?), &[0, 1])?;
    assert_eq!(first_difference_in(&verified(&standby, &[], "different")).0, ("open-transaction", 0));
    Ok(())
}

#[test]
fn a_synchronous_mirror_is_the_same_while_it_is_ahead_of_the_readers() -> Outcome {
    let source = odraz_source(&[])?;
    let traffic = java().producer(&source.bootstrap(), &[("linger.ms", "0")]).start_traffic("t", 1);
    traffic.wait_for_more(10);
    let standby = Standby::start(&source.bootstrap(), "t", &["mode=sync"]);
    standby.catch_up("t");
    for _ in 0..5 {
        traffic.wait_for_more(20);
        assert!(verified(&standby, &[], "same")["records"]["records"].as_i64() >= Some(10));
    }
    Ok(())
}

#[test]
fn a_topic_whose_name_is_taken_here_is_missing() -> Outcome {
    let (source, node) = (odraz_source(&[])?, odraz_source(&[])?);
    java().admin(&source.bootstrap(), &[]).create_topic(&NewTopic::new("copied", 1))?;
    let standby = Standby::on(node, &source.bootstrap(), "copied", &[]);
    standby.alter("topics.include=copied,t");
    let found = &verified(&standby, &[], "different")["synced"]["topics"]["differences"][0];
    assert_eq!([&found["kind"], &found["name"]], ["missing-topic", "t"]);
    Ok(())
}

#[test]
#[ignore = "full matrix"]
fn a_source_broker_that_hangs_is_given_up_on() -> Outcome {
    let source = OdrazCluster::builder(ODRAZ, 1).proxied().start();
    java().admin(&source.bootstrap(), &[]).create_topic(&NewTopic::new("t", 1))?;
    write_batches(&source.bootstrap(), "t", 0..1);
    // Its first address answers, and the one that it advertises comes to hang.
    let standby = Standby::with_copy(&source.node(1).bootstrap(), "t", &["request.timeout.ms=6000"]);
    source.broker_link(1).hold();
    let report = verified(&standby, &["--only", "records", "--patience", "1s"], "incomplete");
    assert_mentions(
        &report["partitions"][0]["notCompared"].to_string(),
        &["advertises an address that fails"],
    );
    Ok(())
}

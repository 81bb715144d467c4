//! The failover command: from every state, repeated, previewed, reported, and what it leaves alone.

use std::fs;

use serde_json::json;

use crate::damage::SmallDisk;
use crate::elections::three_brokers;
use crate::failover_support::*;
use crate::support::*;

/// Fails over a topic whose copy ends at `end`, and checks that it keeps its batches and takes writes after them.
#[track_caller]
fn assert_takes_over(standby: &Standby, topic: &str, end: i64) {
    let copied = standby.batches(topic);
    let report = standby.json("failover", &["--topics", topic]);
    assert_eq!((copied_end(&report, 0), &report["partitions"][0]["state"]), (end, &json!("STOPPED")));
    assert_eq!(standby.write(topic, 2), [end + 1, end + 2]);
    assert_same_batches(&copied, &standby.batches(topic)[..copied.len()]);
    let records = read_all(&standby.bootstrap(), topic, 1, "read_committed");
    assert_eq!(offsets(&records), Vec::from_iter((0..end).chain([end + 1, end + 2])));
}

#[test]
fn paused_failed_and_empty_topics_fail_over_one_by_one() -> Outcome {
    let kafka = kafka();
    let [paused, failed, going_on] =
        ["paused", "failed", "going-on"].map(|name| filled_topic(&kafka, name, 10));
    let empty = kafka.unique_topic("empty", 1, &[]);
    let topics = format!("{paused},{failed},{going_on},{empty}");
    let standby = Standby::start(&kafka.bootstrap(), &topics, &[]);
    standby.catch_up(&topics);
    standby.pause_topic(&paused);
    produce(&kafka, &paused, 0, 10..20);
    kafka.admin().delete_topic(&failed)?;
    standby.failure(&failed);

    for (topic, end) in [(&paused, 10), (&failed, 10), (&empty, 0)] {
        assert_takes_over(&standby, topic, end);
    }
    produce(&kafka, &going_on, 0, 10..20);
    standby.assert_exact(&going_on, 1);
    Ok(())
}

#[test]
fn topic_that_is_still_aligning_fails_over() -> Outcome {
    let mut turn = three_brokers(Release::V4_4);
    let kafka = turn.as_mut().unwrap();
    let topic = unique_name("aligning");
    kafka.admin().create_topic(&NewTopic::assigned(&topic, &[&[3]]))?;
    kafka.admin().wait_for_leaders(&topic, 1);
    kafka.stop_broker(3);
    let standby = Standby::start(&kafka.broker_address(1), &topic, &[]);
    standby.wait_for_state(&topic, "LOG_ALIGNMENT");
    assert_takes_over(&standby, &topic, 0);
    kafka.restart_broker(3);
    Ok(())
}

#[test]
fn failover_needs_no_source_not_even_after_a_restart() {
    let mut kafka = KafkaCluster::builder(Release::V4_4).behind_proxies().start();
    let topics = ["silent", "dead", "restarted"].map(|name| filled_topic(&kafka, name, 10));
    let [silent, dead, restarted] = &topics;
    let mut standby = Standby::start(&kafka.bootstrap(), ".*", &[]);
    standby.catch_up(".*");

    kafka.proxy(1).hold_replies();
    produce(&kafka, silent, 0, 10..20);
    assert_takes_over(&standby, silent, 10);
    let closed = standby.batches(silent);
    // The reply that was held arrives now, with records for the offsets that are taken.
    kafka.proxy(1).heal();
    produce(&kafka, dead, 0, 10..20);
    standby.assert_exact(dead, 1);
    assert_same_batches(&closed, &standby.batches(silent));

    kafka.kill_broker(1);
    assert_takes_over(&standby, dead, 20);
    standby.restart();
    assert_takes_over(&standby, restarted, 10);
}

#[test]
fn dry_run_predicts_the_report_which_outlasts_repeats_and_restarts() -> Outcome {
    let kafka = kafka();
    let topic = kafka.unique_topic("reported", 1, &[]);
    let _open = write_transactions(&kafka, &topic)?;
    let mut standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    assert_fails(&standby.cli(&["mirror", "report", MIRROR]), 1, &["--dry-run"]);
    assert_fails(&standby.cli(&["mirror", "failover", MIRROR, "--topics", "absent"]), 1, &["absent"]);
    assert_fails(&standby.cli(&["mirror", "failover", "unknown", "--all"]), 1, &["unknown"]);

    let epoch = leader_epoch(&standby.bootstrap(), &topic)?;
    assert_eq!(copied_end(&standby.json("failover", &["--all", "--dry-run"]), 0), 10);
    produce(&kafka, &topic, 0, 10..12);
    standby.assert_exact(&topic, 1);
    assert_eq!(standby.row(&topic, |row| row.lag == Some(0)).state, "MIRRORING");
    assert_eq!(leader_epoch(&standby.bootstrap(), &topic)?, epoch);

    let open =
        standby.batches(&topic).into_iter().find(|batch| batch.header.base_offset == 8).unwrap().header;
    let aborted =
        json!([{"producerId": open.producer_id, "producerEpoch": open.producer_epoch, "firstOffset": 8}]);
    let (preview, report) = (standby.json("failover", &["--all", "--dry-run"]), standby.fail_over());
    for partition in [&preview["partitions"][0], &report["partitions"][0]] {
        let keys = ["lastMirrorOffset", "sourceOffset", "notCopied", "abortedTransactions"];
        assert_eq!(json!(keys.map(|key| &partition[key])), json!([12, 12, 0, aborted]));
        assert!(partition["sourceSeenAt"].is_string(), "{partition}");
    }

    assert_eq!(standby.write(&topic, 1), [14]);
    let log = standby.batches(&topic);
    assert_eq!(standby.fail_over(), report);
    standby.restart();
    assert_eq!(standby.json("report", &[]), report);
    assert_eq!(standby.json("stop", &["--all"]), report);
    assert_same_batches(&log, &standby.batches(&topic));
    assert_mentions(&standby.cli(&["mirror", "report", MIRROR]).success(), &[&topic, "aborted", "clamped"]);
    Ok(())
}

#[test]
fn mirror_is_deleted_only_when_stopped_and_leaves_records_and_clamps() -> Outcome {
    let kafka = kafka();
    let (topic, group) = (filled_topic(&kafka, "left", 80), unique_name("ahead"));
    let mut standby = Standby::start(&kafka.bootstrap(), &topic, &HOLD_SMALL_WRITES);
    standby.assert_bounds_become(&topic, 0..80);
    produce(&kafka, &topic, 0, 80..100);
    commit(kafka.admin(), &group, &topic, 100);
    standby.assert_commit_becomes(&group, &topic, 80);
    assert_fails(&standby.cli(&["mirror", "delete", MIRROR]), 1, &[&topic, "failover"]);
    standby.pause_topic(&topic);
    assert_fails(&standby.cli(&["mirror", "delete", MIRROR]), 1, &[&topic, "failover"]);

    standby.fail_over();
    standby.write(&topic, 50);
    let log = standby.batches(&topic);
    assert_eq!(standby.json("delete", &[])["changed"], true);
    assert_eq!(standby.json("delete", &[])["changed"], false);
    standby.restart();
    assert_eq!(standby.cli(&["mirror", "list", "--json"]).success().trim(), "[]");
    assert_same_batches(&log, &standby.batches(&topic));
    assert_eq!(committed(&standby.admin(), &group, &topic), Some(80));
    assert_eq!(standby.write(&topic, 1), [131]);
    Ok(())
}

#[test]
fn same_serve_line_does_not_restart_a_mirror_that_was_failed_over() -> Outcome {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "same-line", 10);
    let mut node =
        OdrazNode::start(ODRAZ, &["--mirror", &kafka.bootstrap(), "--topics", &format!("{topic}.*")]);
    catch_up(&node, "default", &topic);
    node.cli(&["mirror", "failover", "default", "--all"]).success();
    produce(&kafka, &topic, 0, 10..20);
    kafka.create_topic(&format!("{topic}-later"), 1, &[]);

    let restart_and_write = |node: &mut OdrazNode| {
        node.restart();
        // A second mirror of the same source shows that the node has had the time to copy.
        let (witness, witnessed) = (unique_name("witness"), filled_topic(&kafka, "witnessed", 1));
        create_mirror(node, &witness, &kafka.bootstrap(), &witnessed, &[]).success();
        catch_up(node, &witness, &witnessed);
        java().producer(&node.bootstrap(), &[]).send(&topic, &[Record::new("here")])
    };
    assert_eq!(restart_and_write(&mut node)?, [11]);
    let rows = node.describe("default");
    assert_eq!(Vec::from_iter(rows.iter().map(|row| (&row.topic, &*row.state))), [(&topic, "STOPPED")]);

    // Once the mirror is deleted the line makes a new one, which must not take the topic back.
    node.cli(&["mirror", "delete", "default"]).success();
    assert_eq!(restart_and_write(&mut node)?, [12]);
    Ok(())
}

#[test]
fn stopped_topic_is_left_alone_by_every_sync() -> Outcome {
    let kafka = kafka();
    let [stopped, mirrored] = ["stopped", "mirrored"].map(|name| filled_topic(&kafka, name, 10));
    let (topics, group) = (format!("{stopped},{mirrored}"), unique_name("both"));
    let standby = Standby::start(&kafka.bootstrap(), &topics, &[QUICK_GROUPS]);
    kafka.admin().alter_group_offsets(&group, &[(&stopped, 0, 3), (&mirrored, 0, 3)])?;
    standby.catch_up(&topics);
    standby.assert_commit_becomes(&group, &stopped, 3);
    standby.steer("failover", &stopped);
    standby.admin().alter_topic_configs(&stopped, &[("max.message.bytes", Some("5000"))])?;

    for topic in [&stopped, &mirrored] {
        kafka.admin().alter_topic_configs(topic, &[("max.message.bytes", Some("7000"))])?;
        kafka.admin().grow_topic(topic, 2)?;
        commit(kafka.admin(), &group, topic, 7);
        kafka.admin().delete_records(topic, 0, 5)?;
    }
    assert_becomes("7000".to_owned(), || standby.config(&mirrored, "max.message.bytes"));
    standby.wait_for_row(MIRROR, (&mirrored, 1), |_| true);
    standby.assert_commit_becomes(&group, &mirrored, 7);
    standby.assert_bounds_become(&mirrored, 5..10);

    let here = standby.admin();
    assert_eq!(standby.config(&stopped, "max.message.bytes"), "5000");
    assert_eq!(here.describe_topic(&stopped)?.partitions.len(), 1);
    assert_eq!(committed(&here, &group, &stopped), Some(3));
    assert_eq!(bounds(&standby.bootstrap(), &stopped), Some(0..11));
    Ok(())
}

#[test]
fn writes_are_refused_until_the_failover_and_the_same_producers_work_after_it() -> Outcome {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "refusing", 10);
    let standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    let producers = ClientKind::ALL.map(|kind| {
        let producer = Client::shared(kind).producer(&standby.bootstrap(), &[]);
        let error = producer.send(&topic, &[Record::new("too early")]).unwrap_err().0;
        assert_mentions(&error, &["policy"]);
        // The others show only the stock text of the code.
        if kind == ClientKind::Java {
            assert_mentions(
                &error,
                &["read-only", &format!("odraz mirror failover {MIRROR} --topics {topic}")],
            );
        }
        producer
    });
    java().producer(&standby.bootstrap(), &[("acks", "0")]).send(&topic, &[Record::new("unanswered")])?;
    assert_becomes(Some(4.0), || metric(&standby, "odraz_mirror_refused_writes_total", &topic));
    assert_mentions(&standby.stderr(), &["refused write", &topic]);
    standby.assert_exact(&topic, 1);

    standby.fail_over();
    for (producer, offset) in producers.iter().zip(11..) {
        assert_eq!(producer.send(&topic, &[Record::new("in time")])?, [offset]);
    }
    Ok(())
}

/// A standby on a small disk of its own, with an exact copy of a topic.
fn on_small_disk(kafka: &KafkaCluster, topic: &str) -> Outcome<(SmallDisk, Standby)> {
    let mut node = OdrazNode::new(ODRAZ, &[]);
    let disk = SmallDisk::mount(node.data_dir())?;
    disk.start(&mut node);
    let standby = Standby::on(node, &kafka.bootstrap(), topic, &[]);
    standby.assert_exact(topic, 1);
    Ok((disk, standby))
}

#[test]
fn full_disk_refuses_writes_keeps_the_acknowledged_and_is_freed_by_deleting_a_topic() -> Outcome {
    let kafka = kafka();
    let mirrored = filled_topic(&kafka, "squeezed", 10);
    let (disk, mut standby) = on_small_disk(&kafka, &mirrored)?;
    for topic in ["bulk", "kept"] {
        standby.admin().create_topic(&NewTopic::new(topic, 1))?;
    }
    assert_eq!(standby.write("kept", 1), [0]);
    let producer =
        java().producer(&standby.bootstrap(), &[("enable.idempotence", "false"), ("retries", "0")]);
    let mut acknowledged = Vec::new();
    let error = loop {
        match producer.send("bulk", &[Record::new(vec![7; 100_000])]) {
            Ok(offsets) => acknowledged.extend(offsets),
            Err(error) => break error,
        }
    };
    assert_mentions(&error.0, &["storage"]);
    send(&kafka, &mirrored, &Record::generate(0, 10..510, 1000));
    assert_mentions(
        &standby.row(&mirrored, |row| row.error_message.is_some()).error_message.unwrap(),
        &["space"],
    );

    disk.fill(0)?;
    standby.kill();
    disk.start(&mut standby);
    assert!(acknowledged.len() > 10);
    assert_eq!(offsets(&read_all(&standby.bootstrap(), "bulk", 1, "read_uncommitted")), acknowledged);
    disk.fill(0)?;
    standby.admin().delete_topic("bulk")?;
    standby.assert_exact(&mirrored, 1);
    assert_eq!(standby.write("kept", 500), Vec::from_iter(1..501));
    Ok(())
}

#[test]
fn failover_on_a_full_disk_ends_when_there_is_space() -> Outcome {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "no-room", 10);
    // Its closing record needs a first block of the disk.
    let empty = format!("{topic}-empty");
    kafka.create_topic(&empty, 1, &[]);
    let (disk, standby) = on_small_disk(&kafka, &topic)?;
    standby.steer("start", &empty);
    standby.catch_up(&empty);
    disk.fill(0)?;
    std::thread::scope(|scope| {
        let command = scope.spawn(|| standby.fail_over());
        let row = standby.row(&empty, |row| row.error_message.is_some() || row.state == "STOPPED");
        fs::remove_file(disk.ballast_path()).unwrap();
        assert_eq!(row.state, "STOPPING");
        assert_mentions(&row.error_message.unwrap(), &["space"]);
        command.join().unwrap();
    });
    assert_eq!((standby.write(&topic, 1), standby.write(&empty, 1)), (vec![11], vec![1]));
    Ok(())
}

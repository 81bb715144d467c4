//! The log that a failover leaves: its closing records, after any crash, and the records that follow them.

use std::fs;
use std::path::Path;
use std::process::Command;

use odraz_records::BatchHeader;

use crate::elections::three_brokers;
use crate::failover_support::*;
use crate::support::*;

#[test]
fn reset_record_has_exactly_the_agreed_bytes() -> Outcome {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "reset", 10);
    let standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    let (epoch, began_ms) = (leader_epoch(&standby.bootstrap(), &topic)? + 1000, now_ms());
    standby.fail_over();
    let reset = standby.batches(&topic).pop().unwrap();
    let time_ms = reset.header.base_timestamp;
    assert!((began_ms..=now_ms()).contains(&time_ms));
    assert_eq!(leader_epoch(&standby.bootstrap(), &topic)?, epoch);

    let checked = [
        &[0, 0x20][..], // a control batch, outside any transaction
        &[0; 4],        // the last offset delta
        &time_ms.to_be_bytes(),
        &time_ms.to_be_bytes(),
        &[0xff; 14], // no producer ID, epoch or sequence
        &[0, 0, 0, 1],
        &[26, 0, 0, 0],   // the record's length, attributes and deltas
        &[8, 0, 0, 0, 7], // its key
        &[6, 0, 0, 0],    // its value
        &[0],
    ]
    .concat();
    let crc = crc32c::crc32c(&checked).to_be_bytes();
    let expected =
        [&10i64.to_be_bytes()[..], &63i32.to_be_bytes(), &epoch.to_be_bytes(), &[2], &crc, &checked];
    assert_eq!(reset.bytes, expected.concat());
    Ok(())
}

fn copy_folder(from: &Path, to: &Path) {
    if to.exists() {
        fs::remove_dir_all(to).unwrap();
    }
    run(Command::new("cp").arg("-a").args([from, to])).success();
}

/// Starts the node so that it kills itself at a step of the failover, and waits for that.
fn crash_at(standby: &mut Standby, point: &str, has_begun: bool) {
    let mut command = standby.serve_command();
    command.env("ODRAZ_CRASH_AT", point);
    standby.launch(command);
    if !has_begun {
        standby.wait_until_ready();
        assert_eq!(standby.cli(&["mirror", "failover", MIRROR, "--all"]).code(), 1);
    }
    wait_until("the crash", || (!standby.is_running()).then_some(()));
}

/// Starts the node, lets it finish the failover unasked, and returns the log on its disk.
fn finished_log(standby: &mut Standby, topic: &str) -> Vec<StoredBatch> {
    standby.restart();
    standby.wait_for_state(topic, "STOPPED");
    assert_eq!(copied_end(&standby.json("report", &[]), 0), 12);
    let served = standby.batches(topic);
    let closing = served.iter().filter(|batch| batch.header.base_offset >= 12);
    let epochs = Vec::from_iter(closing.map(|batch| batch.header.partition_leader_epoch));
    assert!(epochs[0] > 1000 && epochs == [epochs[0]; 3], "{epochs:?}");
    standby.kill();
    assert_same_batches(&served, &segment_batches(&standby.partition_dir(topic, 0)));
    served
}

/// A batch without the time and the epoch, which are open until the first durable step. Each start raises the epoch.
fn timeless(batch: &StoredBatch) -> Vec<u8> {
    let header = BatchHeader {
        base_timestamp: 0,
        max_timestamp: 0,
        partition_leader_epoch: 0,
        crc: 0,
        ..batch.header
    };
    [&header.to_bytes()[..], &batch.bytes[odraz_records::HEADER_BYTES..]].concat()
}

#[test]
fn kill_at_each_step_ends_in_the_same_log() -> Outcome {
    let kafka = kafka();
    let topic = kafka.unique_topic("crashing", 1, &[]);
    // With two open transactions, a kill falls between their markers.
    let _open = [
        write_transactions(&kafka, &topic)?,
        open_transaction(&kafka, &topic, &Record::generate(0, 10..12, 9))?,
    ];
    let mut standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    let copied = standby.batches(&topic);
    assert!(standby.terminate().success());
    let (data, saved) = (standby.data_dir(), standby.data_dir().with_extension("saved"));
    copy_folder(&data, &saved);
    standby.restart();
    standby.fail_over();
    assert_eq!(offsets(&read_all(&standby.bootstrap(), &topic, 1, "read_committed")), [0, 1, 6, 7]);
    let undisturbed = finished_log(&mut standby, &topic);
    assert_eq!(undisturbed.len(), copied.len() + 3);

    for point in ["fenced", "measured", "aborted", "closed"] {
        copy_folder(&saved, &data);
        crash_at(&mut standby, point, false);
        let log = finished_log(&mut standby, &topic);
        assert_same_batches(&copied, &log[..copied.len()]);
        assert!(
            log.iter().map(timeless).eq(undisturbed.iter().map(timeless)),
            "{point}: {log:#?}\n{undisturbed:#?}"
        );
    }

    // From the first durable step on, not even the time differs, and the source's later records stay out.
    copy_folder(&saved, &data);
    crash_at(&mut standby, "measured", false);
    produce(&kafka, &topic, 0, 12..20);
    copy_folder(&data, &saved);
    let undisturbed = finished_log(&mut standby, &topic);
    copy_folder(&saved, &data);
    for point in ["measured", "aborted", "aborted", "closed", "closed"] {
        crash_at(&mut standby, point, true);
    }
    assert_same_batches(&undisturbed, &finished_log(&mut standby, &topic));
    Ok(())
}

#[test]
fn open_transaction_is_aborted_in_every_partition_and_committed_records_stay() -> Outcome {
    let kafka = kafka();
    let topic = kafka.unique_topic("split", 2, &[]);
    let in_both = |value: &str| [0, 1].map(|partition| Record::new(value).partition(partition));
    let committing = open_transaction(&kafka, &topic, &in_both("committed"))?;
    let open = open_transaction(&kafka, &topic, &in_both("open"))?;
    committing.send(&topic, &in_both("committed"))?;
    committing.commit()?;
    open.send(&topic, &in_both("open"))?;
    assert_becomes(vec![5, 5], || kafka.admin().end_offsets(&topic, 2).unwrap());
    let mut standby = Standby::start(&kafka.bootstrap(), &topic, &[]);
    standby.assert_exact(&topic, 2);
    standby.fail_over();
    open.commit()?;
    assert_eq!(java().producer(&standby.bootstrap(), &[]).send(&topic, &in_both("new"))?, [7, 7]);

    for kind in ClientKind::ALL {
        let mut consumer =
            Client::shared(kind).consumer(&standby.bootstrap(), &[("isolation.level", "read_committed")]);
        consumer.assign(&topic, 0..2, Start::Earliest)?;
        assert_eq!([consumer.end_offset(&topic, 0)?, consumer.end_offset(&topic, 1)?], [8, 8]);
        assert_eq!(offsets(&consumer.read_to_end()?), [0, 2, 7, 0, 2, 7], "{kind:?}");
        standby.restart();
    }
    Ok(())
}

/// Sends five batches of two records from a new idempotent producer, and checks that they land from `first` on.
#[track_caller]
fn assert_five_batches_land(bootstrap: &str, topic: &str, first: usize) {
    let producer = java().producer(bootstrap, &[]);
    for start in (first..first + 10).step_by(2) {
        let landed = producer.send(topic, &Record::generate(0, start..start + 2, 0)).unwrap();
        assert_eq!(landed, [start as i64, start as i64 + 1]);
    }
}

#[test]
fn new_producers_are_never_taken_for_mirrored_ones_along_a_chain() {
    let kafka = kafka();
    let topic = kafka.unique_topic("identities", 1, &[]);
    assert_five_batches_land(&kafka.bootstrap(), &topic, 0);
    let second = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    let mut third = Standby::with_copy(&second.bootstrap(), &topic, &[]);
    second.fail_over();
    assert_five_batches_land(&second.bootstrap(), &topic, 11);
    third.assert_exact(&topic, 1);
    third.fail_over();
    third.restart();
    assert_five_batches_land(&third.bootstrap(), &topic, 22);

    let records = read_all(&third.bootstrap(), &topic, 1, "read_committed");
    assert_eq!(offsets(&records), Vec::from_iter((0..10).chain(11..21).chain(22..32)));
    assert!(records.iter().all(|record| record.text() == format!("value-{}", record.offset)));
    let mut ids: Vec<_> = third.batches(&topic).iter().map(|batch| batch.header.producer_id).collect();
    ids.dedup();
    let [_, -1, of_second, -1, of_third] = ids[..] else { panic!("producer IDs: {ids:?}") };
    assert!(of_second != of_third && of_second.min(of_third) >= 1 << 40, "{ids:?}");
}

#[test]
#[ignore = "slow"]
fn group_with_a_high_source_epoch_resumes_before_and_after_failover() -> Outcome {
    let turn = three_brokers(Release::V4_4);
    let kafka = turn.as_ref().unwrap();
    let (topic, group) = (kafka.unique_topic("elected", 1, &[]), unique_name("elected"));
    let standby = Standby::start(&kafka.bootstrap(), &topic, &[QUICK_GROUPS]);
    let producer = java().producer(&kafka.bootstrap(), &[]);
    for round in 0..20 {
        kafka.admin().move_leader(&topic, 0, round % 2 + 1)?;
        producer.send(&topic, &[Record::new("moved")])?;
    }
    let mut at_source = member(&java(), &kafka.bootstrap(), &group, &topic, &[]);
    at_source.read_at_least(20)?;
    at_source.commit()?;
    produce(kafka, &topic, 0, 20..25);
    standby.assert_exact(&topic, 1);
    standby.assert_commit_becomes(&group, &topic, 20);

    let resume = || member(&java(), &standby.bootstrap(), &group, &topic, &[]).read_to_end();
    assert_eq!(offsets(&resume()?), [20, 21, 22, 23, 24]);
    standby.fail_over();
    standby.write(&topic, 1);
    assert_eq!(offsets(&resume()?), [20, 21, 22, 23, 24, 26]);
    assert!(leader_epoch(&standby.bootstrap(), &topic)? >= leader_epoch(&kafka.bootstrap(), &topic)? + 1000);
    Ok(())
}

#[test]
fn batches_thinned_by_compaction_stay_as_they_are_and_new_records_follow_them() -> Outcome {
    let kafka = kafka();
    let topic = compacted_topic(&kafka)?;
    let mut standby = Standby::start(&kafka.bootstrap(), &topic, &[]);
    standby.row(&topic, |_| true);
    standby.restart();
    standby.assert_exact(&topic, 1);
    standby.fail_over();
    assert_eq!(standby.write(&topic, 1), [212]);
    assert_same_batches(&fetch_all_batches(&kafka.bootstrap(), &topic, 0), &standby.batches(&topic)[..4]);
    Ok(())
}

#[test]
fn compacted_topic_keeps_its_gaps_and_is_cleaned_further() -> Outcome {
    let kafka = kafka();
    let topic =
        kafka.unique_topic("gaps", 1, &[("segment.ms", "60000"), ("min.cleanable.dirty.ratio", "0.01")]);
    let keyed = |key: i64, time_ms| Record::new("value").key(key.to_string()).timestamp_ms(time_ms);
    let key_at = |offset| match offset {
        30..=40 => offset + 41,
        60..=70 => offset + 22,
        _ => offset,
    };
    send(&kafka, &topic, &Vec::from_iter((0..100).map(|offset| keyed(key_at(offset), now_ms() - HOUR_MS))));
    // A record's time begins a new segment, which frees the old one for cleaning.
    send(&kafka, &topic, &[keyed(100, now_ms())]);
    kafka.admin().alter_topic_configs(&topic, &[("cleanup.policy", Some("compact"))])?;
    let held = |bootstrap: &str| offsets(&read_all(bootstrap, &topic, 1, "read_committed"));
    let with_gaps = Vec::from_iter((0..30).chain(41..60).chain(71..=100));
    assert_becomes(with_gaps.clone(), || held(&kafka.bootstrap()));

    let node = OdrazNode::start(ODRAZ, &["--set", "log.cleaner.backoff.ms=100"]);
    let standby = Standby::on(node, &kafka.bootstrap(), &topic, &[]);
    standby.assert_exact(&topic, 1);
    standby.fail_over();
    assert_eq!(held(&standby.bootstrap()), with_gaps);

    let producer = java().producer(&standby.bootstrap(), &[]);
    let newer = Vec::from_iter((0..10).map(|key| keyed(key, now_ms())));
    assert_eq!(producer.send(&topic, &newer)?, Vec::from_iter(102..112));
    standby.admin().alter_topic_configs(&topic, &[("segment.ms", Some("1"))])?;
    producer.send(&topic, &[keyed(200, now_ms())])?;
    let cleaned = Vec::from_iter(with_gaps[10..].iter().copied().chain(102..=112));
    assert_becomes(cleaned, || held(&standby.bootstrap()));
    Ok(())
}

//! Copies that go on, though something is wrong with them.

use std::fs;

use super::support::*;

#[test]
fn damage_that_the_source_cannot_mend_is_a_problem() -> Outcome {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "archived", 1000);
    let settings = [&SHARED[..], &["topic.properties.exclude=retention.*"]].concat();
    let mut standby = Standby::with_copy(&kafka.bootstrap(), &topic, &settings);
    let good = standby.batches(&topic);
    kafka.admin().delete_records(&topic, 0, 1000)?;
    assert!(standby.terminate().success());
    let path = &segment_files(&standby.partition_dir(&topic, 0))[0];
    let mut bytes = fs::read(path)?;
    bytes[good[0].bytes.len() + 100] ^= 4;
    fs::write(path, bytes)?;
    standby.restart();

    RawConnection::connect(&standby.bootstrap()).fetch(&topic, 0, good[1].header.base_offset, false)?;
    answer_with(&standby, &[], &[Code::PartitionError])
        .assert_says(Code::PartitionError, &[&topic, "damaged"]);
    Ok(())
}

#[test]
fn tombstones_that_may_have_been_missed_are_a_warning() -> Outcome {
    let source = OdrazNode::start(ODRAZ, &["--set", "log.cleaner.backoff.ms=50"]);
    let compact_at_once = [
        ("cleanup.policy", "compact"),
        ("min.cleanable.dirty.ratio", "0"),
        ("max.compaction.lag.ms", "100"),
        ("delete.retention.ms", "0"),
    ];
    java()
        .admin(&source.bootstrap(), &[])
        .create_topic(&NewTopic::new("table", 1).configs(&compact_at_once))?;
    let producer = java().producer(&source.bootstrap(), &[]);
    let write = |key: &str| producer.send("table", &[Record::new("value").key(key)]).unwrap()[0];
    write("kept");
    let standby = Standby::with_copy(&source.bootstrap(), "table", &[ANY_DISK]);
    standby.pause_topic("table");
    let superseded = write("changed");
    assert_becomes(false, || {
        write("changed");
        fetch_all_batches(&source.bootstrap(), "table", 0)
            .iter()
            .any(|it| it.header.base_offset == superseded)
    });
    standby.steer("resume", "table");
    let doubted = answer_with(&standby, &[], &[Code::PartitionWarning]);
    doubted.assert_says(Code::PartitionWarning, &["table-0", "may have missed tombstones"]);
    Ok(())
}

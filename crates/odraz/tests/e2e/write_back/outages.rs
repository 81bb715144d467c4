//! Kafka goes away while it is written back to.

use super::data::*;
use super::kafkas::{guarded, proxy_turn};
use super::pair::*;
use crate::transactions_support::create;
use crate::verification::support::keyed;

/// Keeps two segments of [`fill_segments`].
const SMALL_LOG: [(&str, &str); 2] = [("retention.bytes", "1000000"), ("segment.bytes", "1048576")];
const COMPACTED: [(&str, &str); 1] = [("cleanup.policy", "compact")];

#[test]
fn switch_back_that_cannot_finish_undoes_itself() -> Outcome {
    let kafka = guarded(Release::V4_4);
    let ((proxy, _turn), topic) = (proxy_turn(kafka), filled_topic(kafka, "undone", 10));
    let pair = Pair::as_super_user(kafka, &topic);
    pair.switch_over();
    let (here, fence) = (pair.here(), pair.kafka_state().acls);
    assert!(fence.contains(&acl(&format!("DENY * WRITE Topic:{topic}"))));
    pair.write_back();
    pair.write_here(&topic, 0, 10..20);
    pair.assert_current();
    assert_eq!(pair.kafka_state().acls, fence, "a super user needs no other fence");

    // The transaction keeps it draining until Kafka is frozen.
    let open = hold_open(&here, &[], &topic);
    let late = std::thread::scope(|scope| {
        let command = scope.spawn(|| pair.run("switchover", &["--back", "--timeout", "10s"]));
        wait_until("a refused write here", || {
            assert!(!command.is_finished(), "it has ended, and no write was refused");
            write(&here, &[], &topic).err()
        });
        proxy.hold();
        open.commit().unwrap();
        command.join().unwrap()
    });
    assert_fails(&late, 1, &["in time"]);
    pair.write_here(&topic, 0, 20..30);
    assert_eq!(pair.kafka_state().acls, fence);
    pair.assert_application_is_fenced(&topic);

    proxy.heal();
    pair.assert_current();
    // A failover does not wait for the timeout.
    let open = hold_open(&here, &[], &topic);
    let overruled = std::thread::scope(|scope| {
        let command = scope.spawn(|| pair.run("switchover", &["--back", "--timeout", "100s"]));
        wait_until("a refused write here", || write(&here, &[], &topic).err());
        pair.node.fail_over();
        pair.write_here(&topic, 0, 0..1);
        command.join().unwrap()
    });
    assert_fails(&overruled, 1, &["failover"]);
    open.commit()?;

    // Only the switchover's own sync can bring this commit.
    pair.node.alter("sync.groups.interval.ms=600000");
    let last = pair.write_here(&topic, 0, 30..40)[9];
    commit(&pair.node.admin(), &pair.group(), &topic, last);
    pair.switch_back();
    assert_eq!(committed(kafka.admin(), &pair.group(), &topic), Some(last));
    assert_eq!(pair.write_as_application(&topic)?, [last + 1]);
    Ok(())
}

#[test]
#[ignore = "full matrix"]
fn switch_back_to_a_kafka_that_is_down_changes_nothing() {
    let kafka = guarded(Release::V4_4);
    let ((proxy, _turn), topic) = (proxy_turn(kafka), filled_topic(kafka, "down", 10));
    let pair = Pair::as_super_user(kafka, &topic);
    pair.switch_over();
    pair.write_back();
    pair.assert_current();

    proxy.cut();
    let before = pair.kafka_state();
    assert_refused(&pair.run("switchover", &["--back", "--timeout", "2s"]), &[]);
    pair.write_here(&topic, 0, 10..20);
    assert_eq!(pair.kafka_state(), before);
    proxy.heal();
    pair.assert_current();
}

/// Writes records that each take a segment, and returns their offsets.
fn fill_segments(bootstrap: &str, topic: &str, count: usize) -> Outcome<Vec<i64>> {
    Ok(java().producer(bootstrap, &[]).send(topic, &vec![Record::new(vec![b'.'; 600_000]); count])?)
}

fn values(bootstrap: &str, topic: &str) -> Vec<String> {
    committed_records(bootstrap, topic, 1).iter().map(ConsumedRecord::text).collect()
}

/// Gives retention and compaction work in a topic of each kind. Returns the offsets in the first.
fn overfill(node: &Standby, sized: &str, compacted: &str) -> Outcome<Vec<i64>> {
    configure(&node.admin(), sized, &SMALL_LOG)?;
    compact_soon(node, compacted)?;
    java().producer(&node.bootstrap(), &[]).send(compacted, &keyed("a=1 a=2 a=3"))?;
    fill_segments(&node.bootstrap(), sized, 5)
}

#[track_caller]
fn await_cleaning(node: &Standby, sized: &str, filled: &[i64], compacted: &str) {
    node.assert_bounds_become(sized, filled[3]..filled[4] + 1);
    assert_becomes(vec!["3".to_owned()], || values(&node.bootstrap(), compacted));
}

#[test]
fn retention_and_compaction_wait_for_kafka_up_to_the_bound() -> Outcome {
    let kafka = guarded(Release::V4_4);
    let ((proxy, _turn), sized) = (proxy_turn(kafka), filled_topic(kafka, "sized", 10));
    let compacted = format!("{sized}-latest");
    kafka.create_topic(&compacted, 1, &COMPACTED);
    let pair = Pair::as_super_user(kafka, &sized);
    let (node, here, there) = (&pair.node, pair.here(), pair.there());
    let log_start = || bounds(&here, &sized).unwrap().start;
    pair.switch_over();
    pair.write_back();
    node.catch_up(&pair.pattern());

    proxy.cut();
    let filled = overfill(node, &sized, &compacted)?;
    // Topics that are not written back show that both jobs have run since.
    create(&here, "own", 1, &[]);
    create(&here, "own-latest", 1, &COMPACTED);
    await_cleaning(node, "own", &overfill(node, "own", "own-latest")?, "own-latest");
    assert!(log_start() <= filled[0]);
    assert_eq!(values(&here, &compacted), ["1", "2", "3"]);
    let retrying = pair.await_status((&sized, 0), |status| status["errorMessage"].is_string());
    assert_eq!(retrying["state"], WRITING);

    proxy.heal();
    node.catch_up(&pair.pattern());
    assert_eq!(offsets(&read(&java(), &there, &sized, "read_committed", Start::Offset(filled[0]))?), filled);
    assert_eq!(values(&there, &compacted), ["1", "2", "3"]);
    await_cleaning(node, &sized, &filled, &compacted);

    node.alter("write.back.hold.bytes=1000000");
    proxy.cut();
    let kafka_end = pair.kafka_end(&sized);
    fill_segments(&here, &sized, 6)?;
    wait_until("retention to go past the copy", || (log_start() > kafka_end).then_some(()));
    proxy.heal();
    pair.assert_halts(&sized, FAILED, &["write.back.hold.bytes"]);
    assert_eq!(pair.kafka_end(&sized), kafka_end, "Kafka would hide the loss behind a gap");
    Ok(())
}

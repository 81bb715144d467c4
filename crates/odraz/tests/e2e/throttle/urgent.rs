//! What a throttle does not hold up, with Odraz as the source.

use std::process::Command;

use super::*;

const SLOWEST: &str = "mirror.replication.throttled.rate=1";

/// Writes one batch.
fn write(node: &OdrazNode, topic: &str) -> ClientResult<Vec<i64>> {
    java().producer(&node.bootstrap(), &[]).send(topic, &Record::generate(0, 0..1, 10_000))
}

#[test]
fn a_topic_can_be_left_out_and_a_mirrors_rate_changes_without_a_new_connection() -> Outcome {
    let mut source = OdrazNode::start(ODRAZ, &[]);
    for topic in ["bulk", "live"].repeat(4) {
        write(&source, topic)?;
    }
    let standby = Standby::start(&source.bootstrap(), "bulk", &[SLOWEST]);
    standby.row("bulk", |row| row.lag == Some(3));
    standby.steer("start", "live");
    standby.admin().alter_topic_configs("live", &[(REPLICAS, Some(""))])?;
    standby.assert_exact("live", 1);
    assert_eq!(standby.row("bulk", |row| row.lag.is_some()).lag, Some(3));
    assert_fails(
        &standby.cli(&["mirror", "alter", MIRROR, "--set", &format!("{RATE}=0")]),
        1,
        &["at least 1"],
    );

    // A new connection would fetch the last batch again.
    let refetched = || {
        let [received, copied] = ["received", "copied"]
            .map(|it| metric(&standby, &format!("odraz_mirror_{it}_bytes_total"), MIRROR));
        received.unwrap() - copied.unwrap()
    };
    let before = refetched();
    standby.alter(&format!("{RATE}=2"));
    standby.row("bulk", |row| row.lag == Some(2));
    assert_eq!(refetched(), before);

    // Waiting for the throttle must not hide that the source is gone.
    source.pause();
    let row = standby.row("bulk", |row| row.error_message.is_some());
    assert_eq!((row.lag, row.destination_offset), (None, Some(2)));
    source.resume();
    standby.admin().alter_topic_configs("bulk", &[(REPLICAS, Some("0:2,1:1"))])?;
    standby.assert_exact("bulk", 1);
    Ok(())
}

#[test]
fn a_copy_that_is_in_sync_goes_on_beside_a_backlog_that_waits() -> Outcome {
    let source = OdrazNode::start(ODRAZ, &[]);
    let configs = [("min.insync.mirrors", "1"), ("mirror.lag.time.max.ms", "3600000")];
    java().admin(&source.bootstrap(), &[]).create_topic(&NewTopic::new("payments", 1).configs(&configs))?;
    for topic in ["bulk-a", "bulk-b"].repeat(8) {
        write(&source, topic)?;
    }
    let standby = Standby::start(&source.bootstrap(), "payments", &["mode=sync", SLOWEST]);
    assert_becomes(Some(1.0), || metric(&standby, "odraz_mirror_in_sync", "payments"));
    standby.steer("start", "bulk-.*");
    let bulk = || {
        let rows = standby.describe(MIRROR).into_iter().filter(|row| row.topic != "payments");
        rows.map(|row| row.destination_offset.unwrap_or(0)).collect::<Vec<_>>()
    };
    wait_until("the first batch", || bulk().contains(&1).then_some(()));
    // Each is acknowledged only once the copy has it.
    for _ in 0..5 {
        write(&source, "payments")?;
    }
    assert_eq!(bulk().iter().sum::<i64>(), 1);

    standby.alter(&format!("{RATE}=40000"));
    wait_until("the end of the backlog", || {
        let ends = bulk();
        assert!(!(ends.contains(&8) && ends.contains(&0)), "a partition has had no turn: {ends:?}");
        (ends == [8, 8]).then_some(())
    });
    for topic in ["payments", "bulk-a", "bulk-b"] {
        standby.assert_exact(topic, 1);
    }
    Ok(())
}

#[test]
fn nothing_waits_for_the_throttle_behind_a_switchovers_fence() -> Outcome {
    let (source, dir) = (OdrazNode::start(ODRAZ, &[]), temp_dir("throttle"));
    let properties = [("transactional.id", "open"), ("transaction.timeout.ms", "900000")];
    let producer = java().producer(&source.bootstrap(), &properties);
    producer.begin()?;
    producer.send("orders", &Record::generate(0, 0..1, 10_000))?;
    let standby = Standby::with_copy(&source.bootstrap(), "orders", &[SLOWEST]);
    wait_until_held(&standby);

    let mut line = Command::new(ODRAZ);
    line.args(["mirror", "switchover", MIRROR, "--all", "--timeout", "110s", "-b", &standby.bootstrap()]);
    let mut switchover = Process::spawn(&mut line, &dir.path().join("log"));
    wait_until("the fence", || source.stderr().contains("has fenced").then_some(()));
    producer.commit()?;
    assert!(switchover.wait().success());
    let copied = read(&java(), &standby.bootstrap(), "orders", "read_committed", Start::Earliest)?;
    assert_eq!(offsets(&copied), [0]);
    Ok(())
}

//! Joining and leaving the in-sync mirrors, and what producers and consumers see of it.

use serde_json::json;

use super::pair::*;

const ALL: i16 = -1;
const PATIENT_MS: i32 = 60_000;

#[test]
fn required_mirror_holds_back_writes_and_reads_until_it_returns() -> Outcome {
    let mut pair = Pair::start(1, 1, &[REQUIRED, NO_DROP]);
    assert_eq!(pair.write(ALL, PATIENT_MS), ErrorCode::NONE);
    assert_eq!(
        bounds(&pair.standby.bootstrap(), TOPIC),
        Some(0..1),
        "it is there when the write is acknowledged"
    );

    pair.standby.pause(1);
    assert_eq!(pair.write(ALL, 200), ErrorCode::REQUEST_TIMED_OUT);
    assert_eq!(pair.write(1, PATIENT_MS), ErrorCode::NONE);
    pair.admin().alter_topic_configs(TOPIC, &[(QUICK_DROP.0, Some(QUICK_DROP.1))])?;
    pair.wait_until_out_of_sync();
    assert_becomes(None, || {
        metric(pair.source.node(1), "odraz_partition_insync_mirrors", TOPIC).filter(|n| *n != 0.0)
    });
    assert_eq!(pair.write(ALL, PATIENT_MS), ErrorCode::NOT_ENOUGH_REPLICAS);
    assert_eq!((pair.stored().len(), pair.shown()), (3, Some(1)));
    assert_eq!(read_all(&pair.source.bootstrap(), TOPIC, 1, "read_uncommitted").len(), 1);
    assert_eq!(metric(pair.source.node(1), "odraz_partition_awaiting_mirrors_records", TOPIC), Some(2.0));
    let status = pair.source.node(1).cli(&["cluster", "status"]);
    assert_fails(&status, 1, &["1 partition below min.insync.mirrors"]);
    assert_mentions(&status.stdout, &["0/1", "--add-config min.insync.mirrors=0"]);

    // The restart leaves the high watermark below records that the mirror needs in order to join.
    pair.source.restart(1);
    let traffic = ClientKind::ALL.map(|kind| Client::shared(kind).producer(&pair.source.bootstrap(), &[]));
    let traffic = traffic.map(|producer| producer.start_traffic(TOPIC, 1));
    pair.standby.resume(1);
    traffic.iter().for_each(|one| one.wait_for_more(10));
    let reports = traffic.map(Traffic::stop);
    let copied = read_all(&pair.standby.bootstrap(), TOPIC, 1, "read_uncommitted");
    for report in reports {
        assert_eq!(report.failed, [], "the refusal is retriable");
        report.assert_all_in(&copied);
    }
    assert_same_topic(&pair.source.bootstrap(), &pair.standby.bootstrap(), TOPIC, 1);
    Ok(())
}

#[test]
fn optional_mirror_drops_out_and_rejoins_under_traffic() {
    let mut pair = Pair::start(1, 2, &[QUICK_DROP]);
    let traffic = java().producer(&pair.source.bootstrap(), &[("linger.ms", "0")]).start_traffic(TOPIC, 2);
    traffic.wait_for_more(20);
    pair.standby.pause(1);
    pair.wait_until_out_of_sync();
    traffic.wait_for_more(50);
    pair.source.node(1).cli(&["cluster", "status"]).success();
    assert_mentions(&pair.source.node(1).stderr(), &["mirror dr of cluster", "no longer in sync"]);

    pair.standby.resume(1);
    pair.wait_until_in_sync();
    let report = traffic.stop();
    assert_eq!(report.failed, []);
    pair.steer("wait", &["--topics", TOPIC]);
    report.assert_all_in(&read_all(&pair.standby.bootstrap(), TOPIC, 2, "read_uncommitted"));
}

#[test]
fn both_sides_show_it_and_commands_leave_the_set_at_once() -> Outcome {
    let pair = Pair::start(1, 1, &[REQUIRED, NO_DROP]);
    let (source, standby) = (pair.source.node(1), pair.standby.node(1));
    let standby_admin = java().admin(&standby.bootstrap(), &[]);
    let mirrors = json!([{"clusterId": standby_admin.cluster_id()?, "mirror": MIRROR}]);
    let partitions = json!([{"partition": 0, "insyncMirrors": mirrors, "isBelowMinimum": false}]);
    assert_eq!(
        pair.source_status()["synchronousTopics"],
        json!([{"topic": TOPIC, "minInsyncMirrors": 1, "partitions": partitions}])
    );
    assert_mentions(&source.cli(&["cluster", "status"]).success(), &["Synchronous mirrors", "1/1"]);
    assert_eq!(metric(source, "odraz_partition_insync_mirrors", TOPIC), Some(1.0));
    assert_becomes(vec![json!({"isInSync": true, "minInsyncMirrors": 1, "reason": null})], || {
        standings(standby)
    });
    assert_mentions(&pair.steer("describe", &[]), &["IN-SYNC", " yes"]);
    assert_eq!(metric(standby, "odraz_mirror_in_sync", TOPIC), Some(1.0));
    assert_eq!(
        standby_admin.topic_configs(TOPIC)?[REQUIRED.0].value.as_deref(),
        Some("0"),
        "it is not synced"
    );

    pair.steer("pause", &["--all"]);
    pair.wait_until_out_of_sync();
    assert_mentions(&pair.steer("describe", &[]), &["Not synchronous in mirror dr, orders-0: it is PAUS"]);
    assert_eq!(metric(standby, "odraz_mirror_in_sync", TOPIC), Some(0.0));
    pair.steer("resume", &["--all"]);
    pair.wait_until_in_sync();

    pair.steer("alter", &["--set", "mode=async"]);
    pair.wait_until_out_of_sync();
    assert_eq!(standings(standby), [json!(null)]);
    assert_eq!(pair.write(1, PATIENT_MS), ErrorCode::NONE);
    pair.steer("alter", &["--set", "mode=sync"]);
    pair.wait_until_in_sync();
    assert_becomes(Some(1), || pair.shown());

    pair.steer("failover", &["--all"]);
    pair.steer("delete", &[]);
    pair.wait_until_out_of_sync();
    assert_becomes(ErrorCode::NOT_ENOUGH_REPLICAS, || pair.write(ALL, 200));
    assert_eq!(pair.shown(), Some(1), "the old source acknowledges nothing that the new one lacks");
    pair.admin().alter_topic_configs(TOPIC, &[(REQUIRED.0, None)])?;
    assert_becomes(ErrorCode::NONE, || pair.write(ALL, PATIENT_MS));
    Ok(())
}

#[test]
fn topic_that_is_a_mirror_waits_for_no_mirror_until_its_failover() -> Outcome {
    let pair = Pair::start(1, 1, &[REQUIRED]);
    let middle = pair.standby.bootstrap();
    java().admin(&middle, &[]).alter_topic_configs(TOPIC, &[(REQUIRED.0, Some("1"))])?;
    assert_eq!(pair.write(ALL, PATIENT_MS), ErrorCode::NONE);
    let end = Standby::start(&middle, TOPIC, &["mode=sync"]);
    end.assert_bounds_become(TOPIC, 0..1);
    assert_becomes(true, || standings(&end)[0]["reason"].to_string().contains("is a read-only mirror"));

    pair.steer("failover", &["--all"]);
    let offsets = java().producer(&middle, &[]).send(TOPIC, &[Record::new("after")])?;
    assert_eq!(bounds(&end.bootstrap(), TOPIC), Some(0..offsets[0] + 1));
    Ok(())
}

#[test]
fn switchover_frees_the_old_source_from_its_minimum() -> Outcome {
    let pair = Pair::start(1, 1, &[REQUIRED, NO_DROP]);
    assert_eq!(pair.write(ALL, PATIENT_MS), ErrorCode::NONE);
    pair.steer("switchover", &["--all", "--reverse-set", "mode=sync"]);
    let (new, old) = (pair.standby.bootstrap(), pair.source.bootstrap());
    java().admin(&new, &[]).alter_topic_configs(TOPIC, &[(REQUIRED.0, Some("1"))])?;
    let offsets = java().producer(&new, &[]).send(TOPIC, &[Record::new("after")])?;
    assert_eq!(bounds(&old, TOPIC), Some(0..offsets[0] + 1));
    assert_eq!(pair.source_status()["synchronousTopics"], json!([]));
    let preview =
        pair.source.healthy_node().cli(&["mirror", "failover", MIRROR, "--all", "--dry-run"]).success();
    assert_mentions(&preview, &[&format!("refuses acks=all writes to: {TOPIC}."), "min.insync.mirrors=0"]);
    Ok(())
}

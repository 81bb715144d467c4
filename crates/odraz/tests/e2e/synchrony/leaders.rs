//! Leaders change on both sides while a mirror is required.

use super::pair::*;

#[test]
fn new_leader_of_the_source_waits_for_the_mirror_too() -> Outcome {
    let mut pair = Pair::start(3, 1, &[REQUIRED, NO_DROP]);
    let traffic = java().producer(&pair.source.bootstrap(), &[]).start_traffic(TOPIC, 1);
    traffic.wait_for_more(20);
    pair.standby.kill(pair.standby.leader(TOPIC, 0));
    traffic.wait_for_more(20);
    let report = traffic.stop();
    assert_eq!(report.failed, []);

    // The replicas hold a record that no high watermark covers. The mirror must get it from the next leader.
    let (shown, frozen) = (pair.shown(), pair.standby.healthy_brokers());
    frozen.iter().for_each(|id| pair.standby.pause(*id));
    assert_eq!(pair.write(-1, 200), ErrorCode::REQUEST_TIMED_OUT);
    let old = pair.source.leader(TOPIC, 0);
    assert_becomes(Some(1.0), || {
        metric(pair.source.node(old), "odraz_partition_awaiting_mirrors_records", TOPIC)
    });
    pair.source.terminate(old);
    assert_becomes(ErrorCode::REQUEST_TIMED_OUT, || {
        let leader =
            wait_until("a new leader", || Some(pair.source.leader(TOPIC, 0)).filter(|id| *id != old));
        eprintln!("node {leader} leads");
        pair.write(-1, 200)
    });
    assert_eq!((pair.covered_count(), pair.shown()), (1, None), "it cannot know yet how much was shown");

    frozen.iter().for_each(|id| pair.standby.resume(*id));
    assert_becomes(shown.map(|end| end + 2), || pair.shown());
    pair.wait_until_in_sync();
    report.assert_all_in(&read_all(&pair.standby.bootstrap(), TOPIC, 1, "read_uncommitted"));
    assert_same_topic(&pair.source.bootstrap(), &pair.standby.bootstrap(), TOPIC, 1);
    Ok(())
}

#[test]
#[ignore = "long"]
fn every_node_of_both_clusters_is_killed_in_turn_under_traffic() {
    let mut pair = Pair::start(3, 3, &[REQUIRED]);
    let traffic = ClientKind::ALL.map(|kind| Client::shared(kind).producer(&pair.source.bootstrap(), &[]));
    let traffic = traffic.map(|producer| producer.start_traffic(TOPIC, 3));
    for id in 1..=3 {
        for cluster in [&mut pair.source, &mut pair.standby] {
            cluster.kill(id);
            traffic.iter().for_each(|one| one.wait_for_more(45));
            cluster.restart(id);
            cluster.wait_for_full_isr(TOPIC);
        }
    }
    let reports = traffic.map(Traffic::stop);
    assert_same_topic(&pair.source.bootstrap(), &pair.standby.bootstrap(), TOPIC, 3);
    let copied = read_all(&pair.standby.bootstrap(), TOPIC, 3, "read_uncommitted");
    for report in reports {
        assert_eq!(report.failed, []);
        report.assert_all_in(&copied);
    }
}

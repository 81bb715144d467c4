//! Nodes die, freeze, lose their links and lose their disks, and no acknowledged record is lost or doubled.

use std::collections::BTreeSet;
use std::fs::File;
use std::time::{Duration, Instant};

use crate::cluster_faults_support::*;
use crate::support::*;

const TOPIC: &str = "orders";

fn start_traffic(cluster: &OdrazCluster, kinds: &[ClientKind], partitions: i32) -> Vec<Traffic> {
    let start = |&kind| impatient_producer(kind, &cluster.bootstrap()).start_traffic(TOPIC, partitions);
    let traffic: Vec<_> = kinds.iter().map(start).collect();
    wait_for_writes(&traffic);
    traffic
}

/// Waits for more records than can have been in flight.
#[track_caller]
fn wait_for_writes(traffic: &[Traffic]) {
    traffic.iter().for_each(|one| one.wait_for_more(30));
}

#[track_caller]
fn stop_and_check(cluster: &OdrazCluster, traffic: Vec<Traffic>, partitions: i32) -> Vec<ConsumedRecord> {
    wait_for_writes(&traffic);
    let reports: Vec<_> = traffic.into_iter().map(Traffic::stop).collect();
    assert_nothing_lost(cluster, TOPIC, partitions, &reports)
}

/// Writes must go on while each fault lasts.
fn survive(assignment: &[&[i32]], kinds: &[ClientKind], faults: &[(Fault, Victim)]) {
    let (mut cluster, partitions) = (three_nodes(&[EAGER_REBALANCE]), assignment.len() as i32);
    create_replicated(&cluster, TOPIC, assignment, "2");
    let traffic = start_traffic(&cluster, kinds, partitions);
    let reader = reader_near(&cluster, 2, TOPIC, partitions);
    for &(fault, victim) in faults {
        let id = victim.find(&cluster, TOPIC);
        fault.strike(&mut cluster, id);
        wait_until_dropped(&cluster, TOPIC, id);
        wait_for_writes(&traffic);
        fault.end(&mut cluster, id);
        cluster.wait_for_full_isr(TOPIC);
    }
    assert_saw_exactly(reader, &stop_and_check(&cluster, traffic, partitions));
}

#[test]
fn writes_survive_each_fault_of_a_node_that_leads_and_follows() {
    let mut faults = each_fault(&[Victim::QuorumLeader]);
    faults.push((Fault::Wipe, Victim::QuorumFollower));
    survive(&SPREAD, &[ClientKind::Java], &faults);
}

#[test]
fn librdkafka_leaves_a_leader_that_only_clients_can_reach() {
    survive(&SPREAD[..1], &[ClientKind::Librdkafka], &[(Fault::CutOff, Victim::Leader)]);
}

#[test]
#[ignore = "full matrix"]
fn writes_of_every_client_survive_each_fault_of_each_role() {
    let faults = each_fault(&[Victim::Leader, Victim::Follower, Victim::QuorumLeader]);
    survive(&SPREAD[..1], &ClientKind::ALL, &faults);
}

#[test]
fn a_rolling_restart_fails_no_write_and_a_crash_of_all_nodes_loses_none() {
    let mut cluster = OdrazCluster::start(ODRAZ, 3, &[]);
    create_replicated(&cluster, TOPIC, &SPREAD, "2");
    let traffic = start_traffic(&cluster, &ClientKind::ALL, 3);
    for id in cluster.ids() {
        assert!(cluster.terminate(id).success());
        wait_for_writes(&traffic);
        cluster.restart(id);
        cluster.wait_for_full_isr(TOPIC);
    }
    cluster.ids().into_iter().for_each(|id| cluster.kill(id));
    cluster.restart_all(&cluster.ids());
    stop_and_check(&cluster, traffic, 3);
}

/// Each round makes the producers send again what a leader has already written.
fn lose_replies_and_leaders(kinds: &[ClientKind], faults: &[Fault], at_least: Duration) {
    let mut cluster = three_nodes(&[]);
    create_replicated(&cluster, TOPIC, &SPREAD[..1], "2");
    // A batch for each record keeps five requests in flight.
    let pipelined = [("batch.size", "1"), ("linger.ms", "0"), ("request.timeout.ms", "2000")];
    let mut traffic = start_traffic(&cluster, kinds, 1);
    traffic.push(java().producer(&cluster.bootstrap(), &pipelined).start_traffic(TOPIC, 1));
    let reader = reader_near(&cluster, 3, TOPIC, 1);
    let start = Instant::now();
    for (round, fault) in faults.iter().cycle().enumerate() {
        if round >= faults.len() && start.elapsed() >= at_least {
            break;
        }
        wait_for_writes(&traffic);
        let leader = cluster.leader(TOPIC, 0);
        let connections = cluster.broker_link(leader).accepted_connections();
        cluster.broker_link(leader).hold_replies();
        wait_until("a caller to give up on its reply", || {
            (cluster.broker_link(leader).accepted_connections() > connections).then_some(())
        });
        fault.strike(&mut cluster, leader);
        cluster.broker_link(leader).cut();
        wait_until_dropped(&cluster, TOPIC, leader);
        cluster.broker_link(leader).heal();
        fault.end(&mut cluster, leader);
        cluster.wait_for_full_isr(TOPIC);
    }
    assert_saw_exactly(reader, &stop_and_check(&cluster, traffic, 1));
}

#[test]
fn a_write_whose_reply_is_lost_is_not_doubled_by_the_next_leader() {
    lose_replies_and_leaders(&[ClientKind::Librdkafka], &[Fault::Kill], Duration::ZERO);
}

#[test]
#[ignore = "full matrix"]
fn five_minutes_of_lost_replies_and_leaders_double_nothing() {
    lose_replies_and_leaders(&ClientKind::ALL, &[Fault::Kill, Fault::Pause], Duration::from_secs(300));
}

/// Writes with `acks=1` to a leader that no follower can reach.
#[track_caller]
fn write_unreplicated(cluster: &OdrazCluster, leader: i32) {
    let count = || cluster.stored_batches(leader, TOPIC, 0).unwrap().len();
    let before = count();
    let producer = java().producer(&cluster.node(leader).bootstrap(), &[("acks", "1")]);
    producer.send(TOPIC, &[Record::new("unreplicated").partition(0)]).unwrap();
    assert_eq!(count(), before + 1);
}

#[test]
fn two_isolated_leaders_in_a_row_drop_their_unreplicated_writes_unseen() {
    let (mut cluster, mut report) = (brokers_with_a_controller(&[]), TrafficReport::default());
    create_replicated(&cluster, TOPIC, &SPREAD[..1], "2");
    let readers = [1, 2, 3].map(|id| reader_near(&cluster, id, TOPIC, 1));
    let isolated = [(); 2].map(|()| {
        write_acknowledged(&cluster, TOPIC, 0, &mut report);
        let leader = cluster.leader(TOPIC, 0);
        cluster.cut_off(leader);
        write_unreplicated(&cluster, leader);
        wait_until_dropped(&cluster, TOPIC, leader);
        leader
    });
    for id in isolated {
        cluster.reconnect(id);
        write_acknowledged(&cluster, TOPIC, 0, &mut report);
    }
    let all = assert_nothing_lost(&cluster, TOPIC, 1, &[report]);
    assert_eq!(all.len(), 40);
    readers.into_iter().for_each(|reader| assert_saw_exactly(reader, &all));
}

#[test]
fn a_lone_leader_refuses_writes_and_its_lost_tail_is_not_lost_to_all() {
    let (mut cluster, mut report) = (brokers_with_a_controller(&[]), TrafficReport::default());
    create_replicated(&cluster, TOPIC, &SPREAD[..1], "2");
    let leader = cluster.leader(TOPIC, 0);
    let followers: Vec<_> = (1..=3).filter(|id| *id != leader).collect();
    for &id in &followers {
        write_acknowledged(&cluster, TOPIC, 0, &mut report);
        cluster.cut_off(id);
        wait_until_dropped(&cluster, TOPIC, id);
    }
    let once = [("enable.idempotence", "false"), ("acks", "all"), ("retries", "0")];
    let refused = java().producer(&cluster.node(leader).bootstrap(), &once).send(TOPIC, &[Record::new("no")]);
    assert_mentions(&refused.unwrap_err().0, &["NotEnoughReplicasException"]);
    write_unreplicated(&cluster, leader);
    assert_becomes(Some(0..20), || bounds(&cluster.bootstrap(), TOPIC));

    (1..=3).for_each(|id| cluster.kill(id));
    let first_batch_bytes = cluster.stored_batches(leader, TOPIC, 0).unwrap()[0].bytes.len();
    let segment = &segment_files(&cluster.partition_dir(leader, TOPIC, 0).unwrap())[0];
    File::options().write(true).open(segment).unwrap().set_len(first_batch_bytes as u64).unwrap();
    followers.iter().for_each(|&id| cluster.reconnect(id));
    // The only replica that has everything comes last.
    [leader].iter().chain(&followers).for_each(|&id| cluster.restart(id));
    assert_eq!(assert_nothing_lost(&cluster, TOPIC, 1, &[report]).len(), 20);
}

#[test]
fn a_late_request_does_not_admit_a_follower_that_was_wiped_since() {
    // The leader must stay unfenced while its calls to the controller are held.
    let mut cluster = brokers_with_a_controller(&["broker.session.timeout.ms=600000"]);
    let (mut report, only) = (TrafficReport::default(), |id| BTreeSet::from([OdrazCluster::client_id(id)]));
    create_replicated(&cluster, TOPIC, &[&[1, 2]], "1");
    cluster.terminate(2);
    write_acknowledged(&cluster, TOPIC, 0, &mut report);
    cluster.broker_link(1).hold_callers(only(2));
    cluster.restart(2);
    cluster.wait_for_brokers();

    cluster.controller_link(CONTROLLER).hold_callers(only(1));
    cluster.broker_link(1).hold_callers(BTreeSet::new());
    assert_becomes(cluster.stored_batches(1, TOPIC, 0), || cluster.stored_batches(2, TOPIC, 0));
    // The next reply answers a fetch from the end, which made the leader ask for the admission.
    let reply_bytes = cluster.broker_link(1).reply_bytes();
    wait_until("a further fetch", || (cluster.broker_link(1).reply_bytes() > reply_bytes).then_some(()));
    cluster.broker_link(1).hold_callers(only(2));
    cluster.terminate(2);
    cluster.wipe(2);
    cluster.restart(2);

    cluster.controller_link(CONTROLLER).hold_callers(BTreeSet::new());
    cluster.terminate(1);
    let partitions = cluster.wait_for_partitions(TOPIC, "lost its leader", |all| all[0].leader_id != 1);
    assert_eq!(partitions[0].leader_id, -1);
    cluster.broker_link(1).hold_callers(BTreeSet::new());
    cluster.restart(1);
    assert_nothing_lost(&cluster, TOPIC, 1, &[report]);
}

#[test]
fn a_failed_log_dir_takes_only_its_own_replicas_offline() {
    let mut cluster = OdrazCluster::builder(ODRAZ, 3).log_dirs(2).start();
    create_replicated(&cluster, TOPIC, &[SPREAD[0]; 4], "2");
    let traffic = start_traffic(&cluster, &[ClientKind::Java], 4);
    let failing = cluster.log_dirs(1).remove(1);
    let is_lost =
        [0, 1, 2, 3].map(|index| cluster.partition_dir(1, TOPIC, index).unwrap().starts_with(&failing));
    assert!(is_lost.contains(&true) && is_lost.contains(&false), "one folder has all: {is_lost:?}");

    // One step, as when a disk is unmounted.
    std::fs::rename(&failing, failing.with_extension("gone")).unwrap();
    cluster.wait_for_partitions(TOPIC, "only the folder's replicas offline", |all| {
        all.iter().zip(is_lost).all(|(one, is_lost)| {
            one.leader_id >= 0
                && one.offline_replicas.contains(&1) == is_lost
                && one.isr_nodes.contains(&1) != is_lost
        })
    });
    wait_for_writes(&traffic);
    assert_mentions(&cluster.node(1).stderr(), &[&format!("{} has failed", failing.display())]);
    cluster.terminate(1);
    cluster.restart(1);
    stop_and_check(&cluster, traffic, 4);
}

/// Node 1 stops as the last leader, loses its replica, and is the first to return.
fn lose_the_last_leaders_copy(lose: impl Fn(&mut OdrazCluster, &str)) {
    let mut cluster = brokers_with_a_controller(&[]);
    let topics = [("lenient", "1"), ("strict", "2")].map(|(topic, min_isr)| {
        let mut report = TrafficReport::default();
        create_replicated(&cluster, topic, &SPREAD[..1], min_isr);
        write_acknowledged(&cluster, topic, 0, &mut report);
        cluster.assert_same_replicas(topic, 0);
        (topic, report)
    });
    [3, 2, 1].into_iter().for_each(|id| assert!(cluster.terminate(id).success()));
    topics.iter().for_each(|(topic, _)| lose(&mut cluster, topic));
    (1..=3).for_each(|id| cluster.restart(id));
    for (topic, mut report) in topics {
        write_acknowledged(&cluster, topic, 0, &mut report);
        assert_nothing_lost(&cluster, topic, 1, &[report]);
    }
}

#[test]
fn a_replica_folder_deleted_during_a_clean_stop_loses_nothing() {
    lose_the_last_leaders_copy(|cluster, topic| {
        std::fs::remove_dir_all(cluster.partition_dir(1, topic, 0).unwrap()).unwrap();
    });
}

#[test]
fn the_last_leader_wiped_during_a_clean_stop_loses_nothing() {
    lose_the_last_leaders_copy(|cluster, _| cluster.wipe(1));
}

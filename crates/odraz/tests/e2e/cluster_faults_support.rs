//! What the tests of several nodes share.

use std::ops::Range;

use odraz_wire::messages::fetch::{FetchPartition, FetchRequest, FetchTopic};

use crate::failover_support::read_all;
use crate::support::*;

/// Leaders return to their preferred replicas at once, so every node leads something when its fault comes.
pub const EAGER_REBALANCE: &str = "leader.imbalance.check.interval.seconds=1";
/// Each of three nodes is the preferred leader of one partition.
pub const SPREAD: [&[i32]; 3] = [&[1, 2, 3], &[2, 3, 1], &[3, 1, 2]];
/// The only voter of [`brokers_with_a_controller`].
pub const CONTROLLER: i32 = 4;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    Kill,
    Pause,
    CutOff,
    Wipe,
}

impl Fault {
    pub const ALL: [Fault; 4] = [Fault::Kill, Fault::Pause, Fault::CutOff, Fault::Wipe];

    pub fn strike(self, cluster: &mut OdrazCluster, id: i32) {
        eprintln!("{self:?} of node {id}");
        match self {
            Fault::Kill => cluster.kill(id),
            Fault::Pause => cluster.pause(id),
            Fault::CutOff => cluster.cut_off(id),
            Fault::Wipe => cluster.wipe(id),
        }
    }

    pub fn end(self, cluster: &mut OdrazCluster, id: i32) {
        match self {
            Fault::Kill | Fault::Wipe => cluster.restart(id),
            Fault::Pause => cluster.resume(id),
            Fault::CutOff => cluster.reconnect(id),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Victim {
    /// Of partition 0.
    Leader,
    Follower,
    QuorumLeader,
    QuorumFollower,
}

impl Victim {
    pub fn find(self, cluster: &OdrazCluster, topic: &str) -> i32 {
        let other_than = |id| cluster.healthy_brokers().into_iter().find(|other| *other != id).unwrap();
        match self {
            Victim::Leader => cluster.leader(topic, 0),
            Victim::Follower => other_than(cluster.leader(topic, 0)),
            Victim::QuorumLeader => quorum_leader(cluster),
            Victim::QuorumFollower => other_than(quorum_leader(cluster)),
        }
    }
}

/// Every fault for each of these victims.
pub fn each_fault(victims: &[Victim]) -> Vec<(Fault, Victim)> {
    Fault::ALL.iter().flat_map(|&fault| victims.iter().map(move |&victim| (fault, victim))).collect()
}

fn quorum_leader(cluster: &OdrazCluster) -> i32 {
    wait_until("a leader of the quorum", || {
        let log = cluster.healthy_node().stderr();
        let (before, _) = log.rsplit_once(" leads the metadata quorum")?;
        before.rsplit(' ').next()?.parse().ok()
    })
}

/// Three nodes behind proxies. Node N is in the rack `rack-N`.
pub fn three_nodes(settings: &[&str]) -> OdrazCluster {
    in_racks(OdrazCluster::builder(ODRAZ, 3)).settings(settings).start()
}

/// Like [`three_nodes`], but a fourth node is the quorum, so that any number of brokers may fail.
pub fn brokers_with_a_controller(settings: &[&str]) -> OdrazCluster {
    in_racks(OdrazCluster::builder(ODRAZ, 4))
        .settings(&["process.roles=broker"])
        .settings(settings)
        .node_settings(CONTROLLER, &["process.roles=controller"])
        .start()
}

fn in_racks(builder: OdrazClusterBuilder) -> OdrazClusterBuilder {
    (1..=3).fold(builder.proxied(), |builder, id| {
        builder.node_settings(id, &[&format!("broker.rack=rack-{id}")])
    })
}

pub fn admin_of(cluster: &OdrazCluster) -> Admin {
    java().admin(&cluster.healthy_node().bootstrap(), &[("request.timeout.ms", "5000")])
}

/// Creates a topic with this `min.insync.replicas`, and waits for all its replicas.
#[track_caller]
pub fn create_replicated(cluster: &OdrazCluster, topic: &str, assignment: &[&[i32]], min_isr: &str) {
    let new_topic = NewTopic::assigned(topic, assignment).configs(&[("min.insync.replicas", min_isr)]);
    admin_of(cluster).create_topic(&new_topic).unwrap();
    cluster.wait_for_full_isr(topic);
}

/// Waits until a node has left the ISR of every partition, and each has another leader.
#[track_caller]
pub fn wait_until_dropped(cluster: &OdrazCluster, topic: &str, id: i32) {
    cluster.wait_for_partitions(topic, &format!("leaders and ISRs without node {id}"), |all| {
        all.iter().all(|one| one.leader_id >= 0 && !one.isr_nodes.contains(&id))
    });
}

/// An idempotent producer that soon gives up on a silent node, and on no record.
pub fn impatient_producer(kind: ClientKind, bootstrap: &str) -> Producer {
    Client::shared(kind).producer(bootstrap, &impatience(kind))
}

/// The properties of an [`impatient_producer`].
pub fn impatience(kind: ClientKind) -> Vec<(&'static str, &'static str)> {
    let own: &[_] = match kind {
        ClientKind::Java => &[("metadata.max.age.ms", "1000"), ("delivery.timeout.ms", "600000")],
        ClientKind::Librdkafka => {
            &[("socket.timeout.ms", "3000"), ("topic.metadata.refresh.interval.ms", "1000")]
        }
        ClientKind::FranzGo => &[],
    };
    [&[("request.timeout.ms", "2000")], own].concat()
}

/// Sends generated records with `acks=all`, and notes where they went.
#[track_caller]
pub fn write_acknowledged(cluster: &OdrazCluster, topic: &str, partition: i32, report: &mut TrafficReport) {
    let first = report.acknowledged.len();
    let values: Vec<String> = (first..first + 10).map(|number| format!("acknowledged-{number}")).collect();
    let records: Vec<_> = values.iter().map(|value| Record::new(&**value).partition(partition)).collect();
    let producer = impatient_producer(ClientKind::Java, &cluster.healthy_node().bootstrap());
    let offsets = producer.send(topic, &records).unwrap();
    let sent =
        values.into_iter().zip(offsets).map(|(value, offset)| Acknowledged { partition, offset, value });
    report.acknowledged.extend(sent);
}

/// A Java consumer that reads from the start, and from this node when it can.
pub fn reader_near(cluster: &OdrazCluster, id: i32, topic: &str, partitions: i32) -> Reader {
    let rack = format!("rack-{id}");
    let properties =
        [("client.rack", &*rack), ("request.timeout.ms", "3000"), ("metadata.max.age.ms", "2000")];
    let mut consumer = java().consumer(&cluster.bootstrap(), &properties);
    consumer.assign(topic, 0..partitions, Start::Earliest).unwrap();
    consumer.start_reading()
}

/// Asserts that the replicas come to be in sync and equal, and hold what was acknowledged. Returns all records.
#[track_caller]
pub fn assert_nothing_lost(
    cluster: &OdrazCluster,
    topic: &str,
    partitions: i32,
    reports: &[TrafficReport],
) -> Vec<ConsumedRecord> {
    cluster.wait_for_full_isr(topic);
    (0..partitions).for_each(|partition| drop(cluster.assert_same_replicas(topic, partition)));
    let all = read_all(&cluster.bootstrap(), topic, partitions, "read_uncommitted");
    for report in reports {
        assert_eq!(report.failed, []);
        report.assert_all_in(&all);
    }
    all
}

/// Asserts that a live reader comes to have seen exactly these records, each once.
#[track_caller]
pub fn assert_saw_exactly(reader: Reader, all: &[ConsumedRecord]) {
    reader.wait_for("a reader to catch up", |reading| reading.records.len() >= all.len());
    let reading = reader.stop();
    assert_eq!(reading.rewinds(), Vec::<&ConsumedRecord>::new());
    let sorted = |records: &[ConsumedRecord]| {
        let mut seen: Vec<_> = records.iter().map(|one| (one.partition, one.offset, one.text())).collect();
        seen.sort();
        seen
    };
    let (seen, kept) = (sorted(&reading.records), sorted(all));
    assert_eq!(seen.iter().zip(&kept).find(|(seen, kept)| seen != kept), None, "seen, and in the log");
    assert_eq!(seen.len(), kept.len());
}

/// Asserts that each node, asked as the replica in a consumer's rack, comes to serve this range of partition 0.
#[track_caller]
pub fn assert_bounds_on_every_replica(cluster: &OdrazCluster, topic: &str, expected: Range<i64>) {
    for id in cluster.healthy_brokers() {
        let partitions = vec![FetchPartition { fetch_offset: expected.end, ..Default::default() }];
        let topics = vec![FetchTopic { topic: topic.to_owned(), partitions, ..Default::default() }];
        let request = FetchRequest { topics, rack_id: format!("rack-{id}"), ..Default::default() };
        assert_becomes((id, ErrorCode::NONE, expected.clone()), || {
            let mut response = RawConnection::connect(&cluster.node(id).bootstrap()).call(&request, 11);
            let answer = response.responses.remove(0).partitions.remove(0);
            (id, answer.error_code, answer.log_start_offset..answer.high_watermark)
        });
    }
}

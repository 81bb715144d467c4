//! A topic moves to and fro between two clusters of three nodes, while producers write to it.

use std::collections::BTreeSet;

use super::support::*;
use crate::cluster_faults_support::*;
use crate::failover_support::*;
use crate::support::*;

const PARTITIONS: i32 = 3;

#[derive(Debug, Clone, Copy)]
enum Move {
    Planned,
    Forced,
}

/// The way there and the way back.
const TRIPS: [[Move; 2]; 4] = [
    [Move::Planned, Move::Forced],
    [Move::Forced, Move::Planned],
    [Move::Forced, Move::Forced],
    [Move::Planned, Move::Planned],
];

struct Pair {
    topic: String,
    active: OdrazCluster,
    standby: OdrazCluster,
    /// Of the producers that a switchover ended, whose records may not be cut.
    planned: Vec<TrafficReport>,
    forced: Vec<TrafficReport>,
}

impl Pair {
    /// The topic comes from Kafka.
    fn start() -> Pair {
        let kafka = kafka();
        let topic = kafka.unique_topic("travelling", PARTITIONS, &[("min.insync.replicas", "2")]);
        let traffic = java().producer(&kafka.bootstrap(), &[]).start_traffic(&topic, PARTITIONS);
        let [active, standby] = [(); 2].map(|()| three_nodes(&[EAGER_REBALANCE]));
        create_mirror(active.node(1), "from-kafka", &kafka.bootstrap(), &topic, &[]).success();
        traffic.wait_for_more(30);
        let planned = vec![traffic.stop()];
        catch_up(active.node(1), "from-kafka", &topic);
        active.node(1).cli(&["mirror", "failover", "from-kafka", "--all"]).success();
        create_mirror(standby.node(1), MIRROR, &active.bootstrap(), &topic, &[]).success();
        Pair { topic, active, standby, planned, forced: Vec::new() }
    }

    fn traffic_to(&self, cluster: &OdrazCluster) -> Traffic {
        let producer = impatient_producer(ClientKind::Java, &cluster.bootstrap());
        let traffic = producer.start_traffic(&self.topic, PARTITIONS);
        traffic.wait_for_more(30);
        traffic
    }

    /// Returns the traffic to the new active cluster.
    fn switch_over(&mut self, old_traffic: Traffic) -> Traffic {
        let command = ["mirror", "switchover", MIRROR, "--topics", &self.topic, "--timeout", "100s"];
        self.standby.node(1).cli(&command).success();
        let traffic = self.traffic_to(&self.standby);
        self.planned.push(old_traffic.stop());
        std::mem::swap(&mut self.active, &mut self.standby);
        traffic
    }

    /// Both sides take writes until the old one is cut, which happens while its node `away` is down.
    fn force(&mut self, old_traffic: Traffic, away: i32) -> Traffic {
        self.standby.node(1).cli(&["mirror", "failover", MIRROR, "--all"]).success();
        let traffic = self.traffic_to(&self.standby);
        old_traffic.wait_for_more(30);
        std::mem::swap(&mut self.active, &mut self.standby);

        self.standby.kill(away);
        wait_until_dropped(&self.standby, &self.topic, away);
        let node = self.standby.healthy_node();
        if node.cli(&["mirror", "describe", MIRROR]).code() != 0 {
            create_idle_mirror(node, MIRROR, &self.active.bootstrap());
        }
        start_and_cut(node, MIRROR, &self.topic);
        self.forced.push(old_traffic.stop());
        self.standby.restart(away);
        traffic
    }

    fn settle(&self) {
        catch_up(self.standby.node(1), MIRROR, &self.topic);
        self.active.wait_for_full_isr(&self.topic);
        self.standby.wait_for_full_isr(&self.topic);
    }

    fn assert_exact_and_complete(&self) {
        let (topic, clusters) = (&self.topic, [&self.active, &self.standby]);
        for partition in 0..PARTITIONS {
            let [source, copy] = clusters.map(|cluster| cluster.assert_same_replicas(topic, partition));
            assert_same_batches(&source, &copy);
        }
        let in_log = read_all(&self.active.bootstrap(), topic, PARTITIONS, "read_committed");
        self.planned.iter().for_each(|report| report.assert_all_in(&in_log));

        let cut = clusters.iter().filter(|cluster| has_rescue_topic(&cluster.bootstrap(), topic));
        let saved = Vec::from_iter(cut.flat_map(|cluster| rescued(&cluster.bootstrap(), topic)));
        let everything = [in_log, saved.clone()].concat();
        let saved = BTreeSet::from_iter(saved.iter().map(ConsumedRecord::text));
        for report in &self.forced {
            report.assert_all_in(&everything);
            assert!(report.acknowledged.iter().any(|sent| saved.contains(&sent.value)), "nothing was cut");
        }
    }
}

fn travel(round_trips: usize) {
    let mut pair = Pair::start();
    let mut traffic = pair.traffic_to(&pair.active);
    for (number, way) in (0..).zip(TRIPS.iter().cycle().take(round_trips).flatten()) {
        pair.settle();
        eprintln!("move {number} is {way:?}");
        traffic = match way {
            Move::Planned => pair.switch_over(traffic),
            Move::Forced => pair.force(traffic, number % 3 + 1),
        };
    }
    pair.planned.push(traffic.stop());
    pair.settle();
    pair.assert_exact_and_complete();
}

#[test]
#[ignore = "slow"]
fn two_round_trips_end_in_exact_copies_and_keep_every_acknowledged_record() {
    travel(2);
}

#[test]
#[ignore = "full matrix"]
fn ten_round_trips_end_in_exact_copies_and_keep_every_acknowledged_record() {
    travel(10);
}

//! The two clusters, and what can be done to either of them.

use odraz_wire::messages::metadata::MetadataResponsePartition;

use crate::cluster_faults_support::{EAGER_REBALANCE, admin_of};
use crate::support::*;

pub const PLAIN: &str = "plain";
pub const COMPRESSED: &str = "compressed";
pub const TRANSACTIONAL: &str = "transactional";
pub const COMPACTED: &str = "compacted";
pub const TOPICS: [&str; 4] = [PLAIN, COMPRESSED, TRANSACTIONAL, COMPACTED];
pub const PARTITIONS: i32 = 2;

const COMPACTION: [(&str, &str); 3] =
    [("cleanup.policy", "compact"), ("segment.ms", "5000"), ("min.cleanable.dirty.ratio", "0.01")];
/// For both clusters. A silent node is soon dropped, and leads again soon after it is back.
const SHARED_SETTINGS: [&str; 4] = [
    EAGER_REBALANCE,
    "broker.session.timeout.ms=2500",
    "replica.lag.time.max.ms=2500",
    "log.cleaner.backoff.ms=1000",
];
const ODRAZ_SETTINGS: [&str; 4] = [
    "min.insync.replicas=2",
    "group.initial.rebalance.delay.ms=0",
    "offsets.topic.num.partitions=3",
    "transaction.state.log.num.partitions=3",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    Kafka,
    Odraz,
}

/// Only Odraz reaches Kafka through the proxies.
pub struct Clusters {
    odraz_admin: Admin,
    pub odraz: OdrazCluster,
    pub kafka: KafkaCluster,
    kafka_brokers: i32,
}

pub fn each_partition() -> impl Iterator<Item = (&'static str, i32)> {
    TOPICS.into_iter().flat_map(|topic| (0..PARTITIONS).map(move |partition| (topic, partition)))
}

impl Clusters {
    /// Kafka has the topics, and Odraz is empty.
    pub fn start(kafka_brokers: i32) -> Clusters {
        let builder = KafkaCluster::builder(Release::V4_4).brokers(kafka_brokers).behind_proxies();
        let kafka = (SHARED_SETTINGS.iter().filter_map(|setting| setting.split_once('=')))
            .fold(builder, |builder, (key, value)| builder.property(key, value))
            .property("min.insync.replicas", &kafka_brokers.min(2).to_string())
            .start();
        for topic in TOPICS {
            kafka.create_topic(topic, PARTITIONS, if topic == COMPACTED { &COMPACTION } else { &[] });
        }
        let odraz = OdrazCluster::start(ODRAZ, 3, &[SHARED_SETTINGS, ODRAZ_SETTINGS].concat());
        Clusters { odraz_admin: admin_of(&odraz), odraz, kafka, kafka_brokers }
    }

    pub fn bootstrap(&self, side: Side) -> String {
        match side {
            Side::Kafka => self.kafka.direct_bootstrap(),
            Side::Odraz => self.odraz.bootstrap(),
        }
    }

    pub fn admin(&self, side: Side) -> &Admin {
        match side {
            Side::Kafka => self.kafka.admin(),
            Side::Odraz => &self.odraz_admin,
        }
    }

    pub fn proxies(&self) -> impl Iterator<Item = &Proxy> {
        (1..=self.kafka_brokers).map(|id| self.kafka.proxy(id))
    }

    pub fn kill(&mut self, side: Side, id: i32) {
        match side {
            Side::Kafka => self.kafka.kill_broker(id),
            Side::Odraz => self.odraz.kill(id),
        }
    }

    pub fn restart(&mut self, side: Side, id: i32) {
        match side {
            Side::Kafka => self.kafka.restart_broker(id),
            Side::Odraz => self.odraz.restart(id),
        }
    }

    pub fn pause(&mut self, side: Side, id: i32) {
        match side {
            Side::Kafka => self.kafka.pause_broker(id),
            Side::Odraz => self.odraz.pause(id),
        }
    }

    pub fn resume(&mut self, side: Side, id: i32) {
        match side {
            Side::Kafka => self.kafka.resume_broker(id),
            Side::Odraz => self.odraz.resume(id),
        }
    }

    /// The replicas of a partition, the leader first. All nodes must be up.
    pub fn leader_and_followers(&self, side: Side, topic: &str, index: i32) -> Vec<i32> {
        let mut partition = wait_until(&format!("a leader of {topic}-{index} at {side:?}"), || {
            let mut all = partitions_at(&self.bootstrap(side), &[topic])?.into_iter();
            all.find(|one| one.partition_index == index && one.leader_id >= 0)
        });
        partition.replica_nodes.sort_by_key(|&id| (id != partition.leader_id, id));
        partition.replica_nodes
    }

    /// Waits until the other nodes lead every partition, and no ISR has this one.
    pub fn wait_until_dropped(&self, side: Side, id: i32) {
        self.wait_for_partitions(side, Some(id), &format!("leaders and ISRs without node {id}"), |one| {
            one.leader_id >= 0 && !one.isr_nodes.contains(&id)
        });
    }

    /// Waits until all replicas are in sync and the preferred ones lead, so that the next fault strikes alone.
    pub fn wait_until_settled(&self) {
        for side in [Side::Kafka, Side::Odraz] {
            self.wait_for_partitions(side, None, "full ISRs and preferred leaders", |one| {
                one.isr_nodes.len() == one.replica_nodes.len()
                    && one.replica_nodes.first() == Some(&one.leader_id)
            });
        }
    }

    fn wait_for_partitions(
        &self,
        side: Side,
        absent: Option<i32>,
        description: &str,
        condition: impl Fn(&MetadataResponsePartition) -> bool,
    ) {
        let addresses: Vec<String> = match side {
            Side::Kafka => self.kafka.direct_bootstrap().split(',').map(str::to_owned).collect(),
            Side::Odraz => self.odraz.ids().into_iter().map(|id| self.odraz.node(id).bootstrap()).collect(),
        };
        for (id, address) in (1..).zip(addresses).filter(|(id, _)| Some(*id) != absent) {
            wait_until(&format!("node {id} of {side:?} to see {description}"), || {
                partitions_at(&address, &TOPICS)?.iter().all(&condition).then_some(())
            });
        }
    }

    /// The high watermarks.
    pub fn ends(&self, side: Side) -> Offsets {
        let bootstrap = self.bootstrap(side);
        let end_of = |(topic, index): (&str, i32)| {
            let end = wait_until(&format!("the end of {topic}-{index} at {side:?}"), || {
                RawConnection::to_leader(&bootstrap, topic, index).ok()?.list_offset(topic, index, -1).ok()
            });
            ((topic.to_owned(), index), end)
        };
        each_partition().map(end_of).collect()
    }
}

/// `None` unless the node knows all partitions of these topics.
fn partitions_at(address: &str, topics: &[&str]) -> Option<Vec<MetadataResponsePartition>> {
    let metadata = RawConnection::try_connect(address).ok()?.metadata(topics).ok()?;
    let all = Vec::from_iter(metadata.topics.into_iter().flat_map(|topic| topic.partitions));
    (all.len() == topics.len() * PARTITIONS as usize).then_some(all)
}

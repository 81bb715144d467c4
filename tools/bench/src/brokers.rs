//! A cluster of Odraz or of Kafka behind one face. Neither syncs before it acknowledges.

use std::path::PathBuf;

use anyhow::Result;
use odraz_testkit::{KafkaCluster, OdrazCluster};

use crate::options::{Options, Peer};
use crate::peers::{kafka_builder, odraz_cluster};
use crate::report::{KAFKA, ODRAZ};
use crate::topic::{LEADER_ID, Topic};

enum Cluster {
    Odraz(OdrazCluster),
    Kafka(Box<KafkaCluster>),
}

pub struct Brokers {
    cluster: Cluster,
    ids: Vec<i32>,
}

impl Brokers {
    pub fn start(options: &Options, peer: Peer, size: i32) -> Result<Brokers> {
        let cluster = match peer {
            Peer::Odraz => Cluster::Odraz(odraz_cluster(options, size, &["single.replica.sync=internal"])?),
            _ => Cluster::Kafka(kafka_builder().brokers(size).start().into()),
        };
        Ok(Brokers { cluster, ids: (1..=size).collect() })
    }

    pub fn name(&self) -> &'static str {
        match self.cluster {
            Cluster::Odraz(_) => ODRAZ,
            Cluster::Kafka(_) => KAFKA,
        }
    }

    /// That of the first broker, which leads every topic.
    pub fn address(&self) -> String {
        match &self.cluster {
            Cluster::Odraz(cluster) => cluster.node(LEADER_ID).bootstrap(),
            Cluster::Kafka(cluster) => cluster.broker_address(LEADER_ID),
        }
    }

    pub fn pids(&self) -> Vec<u32> {
        let pid = |id: &i32| match &self.cluster {
            Cluster::Odraz(cluster) => cluster.node(*id).pid(),
            Cluster::Kafka(cluster) => cluster.pid(*id),
        };
        self.ids.iter().map(pid).collect()
    }

    pub fn data_dirs(&self) -> Vec<PathBuf> {
        let data_dir = |id: &i32| match &self.cluster {
            Cluster::Odraz(cluster) => cluster.node(*id).data_dir(),
            Cluster::Kafka(cluster) => cluster.log_dir(*id),
        };
        self.ids.iter().map(data_dir).collect()
    }

    /// With a replica on every broker, all of which must acknowledge.
    pub fn create_topic(&self, partitions: i32) -> Result<Topic> {
        let configs = [("min.insync.replicas", &*self.ids.len().to_string())];
        Topic::create_with(&self.address(), partitions, &self.ids, &configs)
    }

    /// Sends SIGKILL to the first broker.
    pub fn kill(&mut self) {
        match &mut self.cluster {
            Cluster::Odraz(cluster) => cluster.kill(LEADER_ID),
            Cluster::Kafka(cluster) => cluster.kill_broker(LEADER_ID),
        }
    }

    /// Removes the folder of that broker.
    pub fn wipe(&self) -> Result<()> {
        Ok(std::fs::remove_dir_all(&self.data_dirs()[0])?)
    }

    /// Starts it again, without waiting.
    pub fn launch(&mut self) {
        match &mut self.cluster {
            Cluster::Odraz(cluster) => cluster.launch(LEADER_ID),
            Cluster::Kafka(cluster) => cluster.launch_broker(LEADER_ID),
        }
    }
}

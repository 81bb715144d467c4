//! The applications and the operator. They reach the clusters only over the wire.

pub mod console;
pub mod consumer;
pub mod operator;
pub mod producer;
pub mod transactor;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use odraz_client::{Connection, Connector};
use odraz_records::BatchBuilder;
use odraz_settings::ClientSettings;
use odraz_wire::messages::metadata::{MetadataRequest, MetadataResponse};
use odraz_wire::messages::produce::{
    PartitionProduceData, PartitionProduceResponse, ProduceRequest, TopicProduceData,
};
use odraz_wire::{Records, Request};

use crate::cluster::{BROKERS, CLIENT_HOST, Partition, Site};
use crate::network::Host;
use crate::world::World;

const TIMEOUT: Duration = Duration::from_secs(2);

/// One application's connections to one cluster. Every call gives `None` if it fails, and may have taken effect.
pub struct Client {
    world: Arc<World>,
    site: Site,
    connector: Connector,
    connections: BTreeMap<i32, Connection>,
}

impl Client {
    pub fn new(world: &Arc<World>, site: Site) -> Self {
        Self::on(CLIENT_HOST, TIMEOUT, world, site)
    }

    fn on(host: Host, request_timeout: Duration, world: &Arc<World>, site: Site) -> Self {
        let settings = ClientSettings { request_timeout, connect_timeout: TIMEOUT, ..Default::default() };
        let network = world.network.plug(host, Arc::default());
        let connector = Connector::new(network, settings, "simulation").without_identity();
        Self { world: world.clone(), site, connector, connections: BTreeMap::new() }
    }

    async fn call<R: Request>(&mut self, broker: i32, version: i16, request: &R) -> Option<R::Response> {
        let mut connection = match self.connections.remove(&broker) {
            Some(connection) => connection,
            None => self.connector.connect(&self.site.address(broker)).await.ok()?,
        };
        let response = connection.call_at(request, version, Duration::ZERO).await.ok()?;
        self.connections.insert(broker, connection);
        Some(response)
    }

    async fn call_any<R: Request>(&mut self, version: i16, request: &R) -> Option<R::Response> {
        self.call(self.world.dice.pick(&BROKERS), version, request).await
    }

    async fn produce(&mut self, leader: i32, request: &ProduceRequest) -> Option<PartitionProduceResponse> {
        self.call(leader, 12, request).await?.responses.pop()?.partition_responses.pop()
    }

    async fn metadata(&mut self, broker: i32) -> Option<MetadataResponse> {
        self.call(broker, 12, &MetadataRequest { topics: None, ..Default::default() }).await
    }

    /// As some node believes, which may be one that is cut off.
    pub async fn leader(&mut self, partition: Partition) -> Option<i32> {
        let topics = self.metadata(self.world.dice.pick(&BROKERS)).await?.topics;
        let topic = topics.iter().find(|topic| topic.name.as_deref() == Some(partition.topic))?;
        let found = topic.partitions.iter().find(|found| found.partition_index == partition.index)?;
        Some(found.leader_id).filter(|leader| BROKERS.contains(leader))
    }

    /// Whether this broker sees every replica of every partition in sync.
    pub async fn sees_all_in_sync(&mut self, broker: i32) -> bool {
        self.metadata(broker).await.is_some_and(|metadata| {
            let mut partitions = metadata.topics.iter().flat_map(|topic| &topic.partitions);
            !metadata.topics.is_empty()
                && partitions.all(|partition| partition.isr_nodes.len() == BROKERS.len())
        })
    }

    pub async fn back_off(&self) {
        self.world.dice.pause(50..400).await;
    }
}

fn produce_request(
    transactional_id: Option<&str>,
    partition: Partition,
    batch: &BatchBuilder,
) -> ProduceRequest {
    let records = Some(Records::Inline(batch.build().expect("the batch is small").into()));
    let partition_data = vec![PartitionProduceData { index: partition.index, records }];
    let topic_data =
        vec![TopicProduceData { name: partition.topic.into(), partition_data, ..Default::default() }];
    ProduceRequest {
        transactional_id: transactional_id.map(Into::into),
        acks: -1,
        timeout_ms: 1500,
        topic_data,
    }
}

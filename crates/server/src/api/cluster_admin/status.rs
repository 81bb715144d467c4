//! DescribeClusterStatus. A node answers it on every listener, and while it still waits for its cluster.

use std::collections::BTreeMap;

use odraz_metadata::elections::Rules;
use odraz_metadata::{BrokerRecord, Image, NO_LEADER, PartitionRecord, Topic};
use odraz_settings::Address;
use odraz_wire::cluster::*;

use super::{latest_image, quorum};
use crate::api::Call;

pub async fn handle(call: &Call<'_>, _: DescribeClusterStatusRequest) -> DescribeClusterStatusResponse {
    let (image, quorum) = tokio::join!(latest_image(call.node), quorum::survey(call.node));
    let mut brokers: BTreeMap<i32, BrokerStatus> = image
        .brokers
        .values()
        .map(|broker| (broker.id, describe_broker(broker, &call.peer.listener)))
        .collect();
    let partitions = || image.topics.values().flat_map(|topic| &topic.partitions);
    for partition in partitions() {
        for id in &partition.replicas {
            if let Some(broker) = brokers.get_mut(id) {
                broker.replica_count += 1;
                broker.leader_count += i32::from(partition.leader == *id);
            }
        }
    }
    DescribeClusterStatusResponse {
        node_id: call.node.id(),
        cluster_id: image.cluster.cluster_id,
        feature_level: image.cluster.feature_level,
        quorum,
        brokers: brokers.into_values().collect(),
        partition_count: partitions().count() as i32,
        partitions_at_risk: partitions_at_risk(&image),
        ..Default::default()
    }
}

fn describe_broker(broker: &BrokerRecord, listener: &str) -> BrokerStatus {
    let endpoint = broker.endpoint(listener).or(broker.endpoints.first());
    BrokerStatus {
        id: broker.id,
        state: broker.state.name().to_owned(),
        rack: broker.rack.clone(),
        address: endpoint.map(|endpoint| Address::new(&endpoint.host, endpoint.port).to_string()),
        ..Default::default()
    }
}

pub fn partitions_at_risk(image: &Image) -> Vec<PartitionAtRisk> {
    let of_topic = image.topics_by_name().flat_map(|topic| {
        let rules = Rules::of(image, topic);
        topic.partitions.iter().filter_map(move |partition| risk(image, topic, partition, &rules))
    });
    of_topic.collect()
}

fn risk(
    image: &Image,
    topic: &Topic,
    partition: &PartitionRecord,
    rules: &Rules<'_>,
) -> Option<PartitionAtRisk> {
    let (offline_replicas, min_isr) = (image.offline_replicas(partition), rules.min_isr(partition));
    let is_under_replicated = partition.isr.len() < partition.replication_factor();
    let is_at_risk = partition.leader == NO_LEADER
        || is_under_replicated
        || !offline_replicas.is_empty()
        || partition.reassignment.is_some();
    is_at_risk.then(|| PartitionAtRisk {
        topic_name: topic.name().to_owned(),
        partition_index: partition.index,
        leader_id: partition.leader,
        replicas: partition.replicas.clone(),
        isr: partition.isr.clone(),
        offline_replicas,
        min_isr: min_isr as i32,
        is_below_min_isr: partition.isr.len() < min_isr,
        is_under_replicated,
        target_replicas: partition
            .reassignment
            .as_ref()
            .map(|moving| moving.target.clone())
            .unwrap_or_default(),
    })
}

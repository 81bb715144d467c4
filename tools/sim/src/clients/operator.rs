//! The person on call: sets the mirror up, moves leaders, pauses and resumes it, and fails over.

use std::collections::BTreeMap;
use std::sync::Arc;

use odraz_wire::messages::ElectLeadersRequest;
use odraz_wire::messages::alter_partition_reassignments::{
    AlterPartitionReassignmentsRequest, ReassignablePartition, ReassignableTopic,
};
use odraz_wire::messages::create_topics::{CreatableTopic, CreatableTopicConfig, CreateTopicsRequest};
use odraz_wire::mirror::*;

use super::Client;
use crate::cluster::{BROKERS, PARTITIONS, Site, TOPIC};
use crate::world::World;

const MIRROR: &str = "standby";

fn patterns() -> Option<Vec<String>> {
    Some(vec![TOPIC.into()])
}

/// Creates the topic and its mirror, before any fault.
pub async fn set_up(world: &Arc<World>) -> Result<(), String> {
    let (mut source, mut destination) =
        (Client::new(world, Site::Source), Client::new(world, Site::Destination));
    let topic = CreatableTopic {
        name: TOPIC.into(),
        num_partitions: PARTITIONS.len() as i32,
        replication_factor: BROKERS.len() as i16,
        configs: vec![CreatableTopicConfig { name: "segment.ms".into(), value: Some("5000".into()) }],
        ..Default::default()
    };
    let created =
        source.call_any(7, &CreateTopicsRequest { topics: vec![topic], ..Default::default() }).await;
    if !created.as_ref().is_some_and(|reply| reply.topics.iter().all(|topic| !topic.error_code.is_error())) {
        return Err(format!("cannot create the topic: {created:?}"));
    }
    let bootstrap = BROKERS.map(|broker| Site::Source.address(broker).to_string()).join(",");
    let config = [("bootstrap.servers", &*bootstrap), ("request.timeout.ms", "4000")]
        .map(|(name, value)| MirrorConfig { name: name.into(), value: Some(value.into()) });
    let create = CreateClusterMirrorRequest {
        mirror_name: MIRROR.into(),
        config: config.into(),
        ..Default::default()
    };
    let start = StartMirrorTopicsRequest {
        mirror_name: MIRROR.into(),
        topic_patterns: patterns(),
        ..Default::default()
    };
    let replies = (destination.call(1, 0, &create).await, destination.call(1, 0, &start).await);
    match &replies {
        (Some(_), Some(started)) if started.topics.iter().any(|topic| !topic.error_code.is_error()) => Ok(()),
        _ => Err(format!("cannot start the mirror: {replies:?}")),
    }
}

/// Makes `broker` the partition's preferred replica, and asks that it leads.
pub async fn move_leader(client: &mut Client, partition_index: i32, broker: i32) {
    let mut replicas = BROKERS.to_vec();
    replicas.sort_by_key(|id| *id != broker);
    let partitions = vec![ReassignablePartition { partition_index, replicas: Some(replicas) }];
    let topics = vec![ReassignableTopic { name: TOPIC.into(), partitions }];
    client.call_any(0, &AlterPartitionReassignmentsRequest { topics, ..Default::default() }).await;
    client.call_any(2, &ElectLeadersRequest { topic_partitions: None, ..Default::default() }).await;
}

pub async fn pause(destination: &mut Client) {
    let request = PauseMirrorTopicsRequest {
        mirror_name: MIRROR.into(),
        topic_patterns: patterns(),
        ..Default::default()
    };
    destination.call_any(0, &request).await;
}

pub async fn resume(destination: &mut Client) {
    let request = ResumeMirrorTopicsRequest {
        mirror_name: MIRROR.into(),
        topic_patterns: patterns(),
        ..Default::default()
    };
    destination.call_any(0, &request).await;
}

/// Asks until every partition is writable, and notes where the copies end.
pub async fn fail_over(world: &Arc<World>) {
    let mut destination = Client::new(world, Site::Destination);
    loop {
        if let Some(ends) = try_to_fail_over(&mut destination).await {
            world.history.lock().mirror_ends = ends;
            return;
        }
        destination.back_off().await;
    }
}

async fn try_to_fail_over(destination: &mut Client) -> Option<BTreeMap<i32, i64>> {
    let stop = StopMirrorTopicsRequest {
        mirror_name: MIRROR.into(),
        topic_patterns: patterns(),
        timeout_ms: 1000,
        ..Default::default()
    };
    destination.call_any(0, &stop).await?;
    let read = ReadFailoverReportRequest { mirror_name: MIRROR.into(), topic_patterns: patterns()? };
    let partitions = destination.call_any(0, &read).await?.topics.pop()?.partitions;
    let stopped = partitions.iter().filter(|partition| partition.state_value == "STOPPED");
    let ends: BTreeMap<_, _> =
        stopped.map(|partition| (partition.partition_index, partition.last_mirror_offset)).collect();
    (ends.len() == PARTITIONS.len()).then_some(ends)
}

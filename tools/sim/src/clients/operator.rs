//! The person on call, whose requests may come late or twice: moves leaders, pauses the mirror, and fails over.

use std::collections::BTreeMap;
use std::sync::Arc;

use odraz_wire::messages::ElectLeadersRequest;
use odraz_wire::messages::alter_partition_reassignments::{
    AlterPartitionReassignmentsRequest, ReassignablePartition, ReassignableTopic,
};
use odraz_wire::mirror::*;

use super::Client;
use super::console::Console;
use crate::cluster::{BROKERS, PARTITIONS, Partition, Site, TOPIC};
use crate::world::World;

fn patterns() -> Option<Vec<String>> {
    Some(vec![TOPIC.into()])
}

/// Creates the topic and its mirror, before any fault.
pub async fn set_up(world: &Arc<World>) -> Result<(), String> {
    Console::new(world, Site::SOURCE, TOPIC).create_topic().await?;
    let mut destination = Console::new(world, Site::DESTINATION, TOPIC);
    destination.create_mirror(Site::SOURCE, "async").await?;
    destination.start(Site::SOURCE, false).await.map_err(|refusal| format!("cannot start: {refusal:?}"))
}

/// Makes `broker` the partition's preferred replica, and asks that it leads.
pub async fn move_leader(client: &mut Client, partition: Partition, broker: i32) {
    let mut replicas = BROKERS.to_vec();
    replicas.sort_by_key(|id| *id != broker);
    let partitions =
        vec![ReassignablePartition { partition_index: partition.index, replicas: Some(replicas) }];
    let topics = vec![ReassignableTopic { name: partition.topic.into(), partitions }];
    client.call_any(0, &AlterPartitionReassignmentsRequest { topics, ..Default::default() }).await;
    client.call_any(2, &ElectLeadersRequest { topic_partitions: None, ..Default::default() }).await;
}

pub async fn pause(destination: &mut Client) {
    let request = PauseMirrorTopicsRequest {
        mirror_name: Site::SOURCE.mirror(),
        topic_patterns: patterns(),
        ..Default::default()
    };
    destination.call_any(0, &request).await;
}

pub async fn resume(destination: &mut Client) {
    let request = ResumeMirrorTopicsRequest {
        mirror_name: Site::SOURCE.mirror(),
        topic_patterns: patterns(),
        ..Default::default()
    };
    destination.call_any(0, &request).await;
}

/// Asks until every partition is writable, and notes where the copies end.
pub async fn fail_over(world: &Arc<World>) {
    let mut destination = Client::new(world, Site::DESTINATION);
    loop {
        if let Some(ends) = try_to_fail_over(&mut destination).await {
            world.history.lock().mirror_ends = ends;
            return;
        }
        destination.back_off().await;
    }
}

async fn try_to_fail_over(destination: &mut Client) -> Option<BTreeMap<Partition, i64>> {
    let stop = StopMirrorTopicsRequest {
        mirror_name: Site::SOURCE.mirror(),
        topic_patterns: patterns(),
        timeout_ms: 1000,
        ..Default::default()
    };
    destination.call_any(0, &stop).await?;
    let read = ReadFailoverReportRequest { mirror_name: Site::SOURCE.mirror(), topic_patterns: patterns()? };
    let partitions = destination.call_any(0, &read).await?.topics.pop()?.partitions;
    let stopped = partitions.iter().filter(|partition| partition.state_value == "STOPPED");
    let ends: BTreeMap<_, _> = stopped
        .map(|found| (Partition { topic: TOPIC, index: found.partition_index }, found.last_mirror_offset))
        .collect();
    (ends.len() == PARTITIONS.len()).then_some(ends)
}

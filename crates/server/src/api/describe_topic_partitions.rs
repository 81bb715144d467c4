//! DescribeTopicPartitions: topic metadata in pages.

use std::collections::BTreeSet;

use odraz_metadata::topics::is_internal;
use odraz_metadata::{Image, PartitionRecord};
use odraz_wire::ErrorCode;
use odraz_wire::acl::Operation;
use odraz_wire::messages::describe_topic_partitions::*;

use super::Call;
use super::metadata::{TOPIC_OPERATIONS, absence};
use crate::access::Resource;

const MAX_PARTITIONS_PER_PAGE: i32 = 2000;

pub async fn handle(
    call: &Call<'_>,
    request: DescribeTopicPartitionsRequest,
) -> DescribeTopicPartitionsResponse {
    let image = &call.node.view().image;
    let names: BTreeSet<&String> = match &request.topics[..] {
        [] => image.topic_ids.keys().collect(),
        topics => topics.iter().map(|topic| &topic.name).collect(),
    };
    let entry = |name: &String, error_code| DescribeTopicPartitionsResponseTopic {
        error_code,
        name: Some(name.clone()),
        is_internal: is_internal(name),
        topic_authorized_operations: TOPIC_OPERATIONS,
        ..Default::default()
    };
    let mut response = DescribeTopicPartitionsResponse::default();
    let is_astray = |cursor: &Cursor| {
        cursor.partition_index < 0 || !(request.topics.is_empty() || names.contains(&cursor.topic_name))
    };
    if request.cursor.as_ref().is_some_and(is_astray) {
        let refusal = |topic: &TopicRequest| DescribeTopicPartitionsResponseTopic {
            error_code: ErrorCode::INVALID_REQUEST,
            name: Some(topic.name.clone()),
            ..Default::default()
        };
        response.topics = request.topics.iter().map(refusal).collect();
        return response;
    }
    let cursor = request.cursor.clone().unwrap_or_default();
    let mut room = request.response_partition_limit.clamp(1, MAX_PARTITIONS_PER_PAGE) as usize;
    let is_visible = |name: &&&String| call.access.allows(Operation::DESCRIBE, Resource::topic(name));
    for &name in names.range::<String, _>(&cursor.topic_name..).filter(is_visible) {
        let first = if *name == cursor.topic_name { cursor.partition_index as usize } else { 0 };
        let mut end = first;
        match image.topic(name) {
            _ if room == 0 => {}
            None => {
                response.topics.push(entry(name, absence(name)));
                continue;
            }
            Some(topic) => {
                let partitions: Vec<_> = topic
                    .partitions
                    .iter()
                    .skip(first)
                    .take(room)
                    .map(|partition| describe(image, partition))
                    .collect();
                (room, end) = (room - partitions.len(), first + partitions.len());
                let topic_id = topic.record.id;
                response.topics.push(DescribeTopicPartitionsResponseTopic {
                    topic_id,
                    partitions,
                    ..entry(name, ErrorCode::NONE)
                });
                if end >= topic.partitions.len() {
                    continue;
                }
            }
        }
        response.next_cursor = Some(ResponseCursor { topic_name: name.clone(), partition_index: end as i32 });
        break;
    }
    response
}

fn describe(image: &Image, partition: &PartitionRecord) -> DescribeTopicPartitionsResponsePartition {
    DescribeTopicPartitionsResponsePartition {
        partition_index: partition.index,
        leader_id: partition.leader,
        leader_epoch: partition.leader_epoch.0,
        replica_nodes: partition.replicas.clone(),
        isr_nodes: partition.isr.clone(),
        eligible_leader_replicas: Some(partition.eligible.clone()),
        last_known_elr: Some(if partition.compares_logs() { partition.doubted.clone() } else { Vec::new() }),
        offline_replicas: image.offline_replicas(partition),
        ..Default::default()
    }
}

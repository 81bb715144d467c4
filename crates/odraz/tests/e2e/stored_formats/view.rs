//! What clients see of a node, without all that time, a restart or another port changes.
//!
//! Saved fixtures hold this, so a field may be added but not renamed or written in another way.

use odraz_wire::messages::describe_configs::DescribeConfigsResource;
use odraz_wire::messages::describe_producers::TopicRequest;
use odraz_wire::messages::describe_share_group_offsets::DescribeShareGroupOffsetsRequestGroup;
use odraz_wire::messages::list_groups::ListedGroup;
use odraz_wire::messages::metadata::MetadataResponseTopic;
use odraz_wire::messages::offset_for_leader_epoch::{OffsetForLeaderPartition, OffsetForLeaderTopic};
use odraz_wire::messages::*;
use odraz_wire::mirror::MIRROR_RESOURCE_TYPE;
use serde_json::{Value, json};

use super::requests::*;
use crate::share_support::GROUP_RESOURCE;
use crate::support::*;
use crate::transactions_support::OK;

const COORDINATOR_TOPICS: [&str; 2] = ["__consumer_offsets", "__transaction_state"];
/// Each is the name of a transaction, of its group and of its topic, which gets a marker when it ends.
pub const UNFINISHED: [&str; 2] = ["open", "decided"];

pub fn view(node: &OdrazNode) -> Value {
    let mut cluster = call(node, &MetadataRequest { topics: None, ..Default::default() }, 12);
    // A later release may have further topics of its own.
    cluster.topics.retain(|topic| {
        let name = topic.name.as_deref().unwrap();
        !name.starts_with("__") || name.starts_with("__rescue.") || COORDINATOR_TOPICS.contains(&name)
    });
    cluster.topics.sort_by(|a, b| a.name.cmp(&b.name));
    let mut groups = call(node, &ListGroupsRequest::default(), 5).groups;
    groups.sort_by(|a, b| a.group_id.cmp(&b.group_id));
    let configured = call(node, &ListConfigResourcesRequest { resource_types: vec![GROUP_RESOURCE] }, 1);
    json!({
        "clusterId": cluster.cluster_id,
        "brokers": list(&cluster.brokers, |broker| json!(broker.node_id)),
        "brokerConfigs": configs(node, BROKER_RESOURCE, "1"),
        "defaultBrokerConfigs": configs(node, BROKER_RESOURCE, ""),
        "topics": list(&cluster.topics, |found| topic(node, found)),
        "groups": list(&groups, |listed| group(node, listed)),
        "groupConfigs": list(&configured.config_resources, |it| {
            json!({"group": it.resource_name, "configs": configs(node, GROUP_RESOURCE, &it.resource_name)})
        }),
        "transactions": transactions(node),
        "acls": odraz_json(node, "acl list"),
        "users": odraz_json(node, "user list"),
        "mirrors": odraz_json(node, "mirror list"),
        "mirrorConfigs": configs(node, MIRROR_RESOURCE_TYPE, MIRROR),
        "mirroredPartitions": list(&node.describe(MIRROR), mirrored_partition),
        "writtenBack": super::write_backs::states(node),
        "failoverReport": odraz_json(node, &format!("mirror report {MIRROR}")),
    })
}

fn list<T>(items: &[T], show: impl FnMut(&T) -> Value) -> Value {
    Value::Array(items.iter().map(show).collect())
}

/// Those that are stored, and come neither from the node's settings nor from the defaults.
fn configs(node: &OdrazNode, resource_type: i8, name: &str) -> Value {
    const NOT_STORED: [i8; 2] = [4, 5];
    let resource =
        DescribeConfigsResource { resource_type, resource_name: name.into(), ..Default::default() };
    let request = DescribeConfigsRequest { resources: vec![resource], ..Default::default() };
    let result = call(node, &request, 4).results.remove(0);
    assert_eq!(result.error_code, OK, "the configs of {name}");
    let stored = result.configs.into_iter().filter(|entry| !NOT_STORED.contains(&entry.config_source));
    Value::Object(stored.map(|entry| (entry.name, json!(entry.value))).collect())
}

fn topic(node: &OdrazNode, topic: &MetadataResponseTopic) -> Value {
    let name = topic.name.as_deref().unwrap();
    // The others grow, or are compacted, once the node runs.
    let is_still = !COORDINATOR_TOPICS.contains(&name) && !UNFINISHED.contains(&name);
    let partitions = list(&topic.partitions, |partition| {
        let log = is_still.then(|| log(node, name, partition.partition_index));
        json!({"replicas": partition.replica_nodes, "log": log})
    });
    let configs = configs(node, TOPIC_RESOURCE, name);
    json!({"name": name, "id": topic.topic_id.to_string(), "configs": configs, "partitions": partitions})
}

fn log(node: &OdrazNode, topic: &str, index: i32) -> Value {
    let mut connection = RawConnection::connect(&node.bootstrap());
    let start = connection.list_offset(topic, index, -2).unwrap();
    let fetched = connection.fetch(topic, index, start, true).unwrap();
    let aborted = list(
        &fetched.aborted_transactions.unwrap_or_default(),
        |it| json!({"producerId": it.producer_id, "firstOffset": it.first_offset}),
    );
    let batches = list(&fetch_all_batches(&node.bootstrap(), topic, index), |batch| {
        let (first, last) = (batch.header.base_offset, batch.header.last_offset());
        let (size, checksum) = (batch.bytes.len(), crc32c::crc32c(&batch.bytes));
        let by_time = connection.list_offset(topic, index, batch.header.max_timestamp).unwrap();
        let epoch_end = epoch_end(node, topic, index, batch.header.partition_leader_epoch);
        json!(format!(
            "{first}-{last}: {size} bytes, CRC-32C {checksum:08x}, time finds {by_time}, epoch ends at {epoch_end}"
        ))
    });
    json!({
        "start": start,
        "lastStable": fetched.last_stable_offset,
        "end": fetched.high_watermark,
        "batches": batches,
        "aborted": aborted,
        "producers": producers(node, topic, index),
    })
}

fn epoch_end(node: &OdrazNode, topic: &str, partition: i32, leader_epoch: i32) -> i64 {
    let partitions = vec![OffsetForLeaderPartition { partition, leader_epoch, ..Default::default() }];
    let topics = vec![OffsetForLeaderTopic { topic: topic.into(), partitions }];
    let reply = call(node, &OffsetForLeaderEpochRequest { topics, ..Default::default() }, 4);
    reply.topics[0].partitions[0].end_offset
}

fn producers(node: &OdrazNode, topic: &str, index: i32) -> Value {
    let topics = vec![TopicRequest { name: topic.into(), partition_indexes: vec![index] }];
    let reply = call(node, &DescribeProducersRequest { topics }, 0);
    list(&reply.topics[0].partitions[0].active_producers, |it| {
        json!({
            "id": it.producer_id,
            "epoch": it.producer_epoch,
            "lastSequence": it.last_sequence,
            "lastTimestamp": it.last_timestamp,
            "coordinatorEpoch": it.coordinator_epoch,
        })
    })
}

fn group(node: &OdrazNode, listed: &ListedGroup) -> Value {
    let id = &listed.group_id;
    let (members, offsets) = match listed.group_type.as_str() {
        "classic" => (classic_members(node, id), committed_offsets(node, id)),
        "consumer" => (consumer_members(node, id), committed_offsets(node, id)),
        "share" => (share_members(node, id), share_offsets(node, id)),
        other => panic!("group {id} has the type {other}"),
    };
    json!({
        "id": id,
        "type": listed.group_type,
        "protocolType": listed.protocol_type,
        "state": listed.group_state,
        "members": members,
        "offsets": offsets,
    })
}

fn classic_members(node: &OdrazNode, group: &str) -> Value {
    let reply = call(node, &DescribeGroupsRequest { groups: vec![group.into()], ..Default::default() }, 5);
    list(&reply.groups[0].members, |it| {
        json!({
            "id": it.member_id,
            "instance": it.group_instance_id,
            "client": it.client_id,
            "subscription": String::from_utf8_lossy(&it.member_metadata),
            "assignment": String::from_utf8_lossy(&it.member_assignment),
        })
    })
}

/// A member of a consumer group or a share group. The replies about the two have the same fields.
macro_rules! member {
    ($it:ident) => {
        json!({
            "id": $it.member_id,
            "epoch": $it.member_epoch,
            "rack": $it.rack_id,
            "client": $it.client_id,
            "subscription": $it.subscribed_topic_names,
            "assignment": list(&$it.assignment.topic_partitions, |own| {
                json!({"topic": own.topic_name, "partitions": own.partitions})
            }),
        })
    };
}

fn consumer_members(node: &OdrazNode, group: &str) -> Value {
    let request = ConsumerGroupDescribeRequest { group_ids: vec![group.into()], ..Default::default() };
    list(&call(node, &request, 1).groups[0].members, |it| member!(it))
}

fn share_members(node: &OdrazNode, group: &str) -> Value {
    let request = ShareGroupDescribeRequest { group_ids: vec![group.into()], ..Default::default() };
    list(&call(node, &request, 1).groups[0].members, |it| member!(it))
}

fn committed_offsets(node: &OdrazNode, group: &str) -> Value {
    let reply = call(node, &OffsetFetchRequest { group_id: group.into(), ..Default::default() }, 7);
    assert_eq!(reply.error_code, OK, "the offsets of {group}");
    list(&reply.topics, |topic| {
        let it = &topic.partitions[0];
        let (offset, epoch) = (it.committed_offset, it.committed_leader_epoch);
        json!({"topic": topic.name, "offset": offset, "leaderEpoch": epoch, "metadata": it.metadata})
    })
}

fn share_offsets(node: &OdrazNode, group: &str) -> Value {
    let groups = vec![DescribeShareGroupOffsetsRequestGroup { group_id: group.into(), topics: None }];
    list(&call(node, &DescribeShareGroupOffsetsRequest { groups }, 1).groups[0].topics, |topic| {
        let it = &topic.partitions[0];
        json!({"topic": topic.topic_name, "start": it.start_offset, "lag": it.lag})
    })
}

fn transactions(node: &OdrazNode) -> Value {
    let listed = call(node, &ListTransactionsRequest::default(), 0).transaction_states;
    let mut transactional_ids = Vec::from_iter(listed.into_iter().map(|it| it.transactional_id));
    transactional_ids.sort();
    list(&call(node, &DescribeTransactionsRequest { transactional_ids }, 0).transaction_states, |it| {
        let mut shown = json!({
            "id": it.transactional_id,
            "producerId": it.producer_id,
            "timeoutMs": it.transaction_timeout_ms,
            "startedAtMs": it.transaction_start_time_ms,
        });
        // That one is aborted as the node starts, if it has timed out by then.
        if it.transactional_id != "open" {
            shown["state"] = json!(it.transaction_state);
            shown["producerEpoch"] = json!(it.producer_epoch);
            shown["topics"] = list(&it.topics, |part| json!(part.topic));
        }
        shown
    })
}

fn mirrored_partition(row: &MirrorRow) -> Value {
    // Other errors are about the source that cannot be reached, and are not stored.
    let failure = row.error_message.as_ref().filter(|_| row.state == "FAILED");
    json!({
        "topic": row.topic,
        "state": row.state,
        "failure": failure,
        "destinationOffset": row.destination_offset,
        "lastMirrorEpoch": row.last_mirror_epoch,
        "lastMirrorOffset": row.last_mirror_offset,
        "skipped": row.skipped,
    })
}

//! Single requests and commands to a cluster of one. Records and offsets go to partition 0.

use std::ops::RangeInclusive;

use odraz_records::BatchBuilder;
use odraz_wire::messages::create_topics::CreatableTopic;
use odraz_wire::messages::delete_records::{DeleteRecordsPartition, DeleteRecordsTopic};
use odraz_wire::messages::incremental_alter_configs::{AlterConfigsResource, AlterableConfig};
use odraz_wire::messages::metadata::MetadataRequestTopic;
use odraz_wire::messages::offset_commit::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use odraz_wire::messages::produce::{PartitionProduceData, TopicProduceData};
use odraz_wire::messages::share_fetch::{FetchPartition, FetchTopic};
use odraz_wire::messages::*;
use odraz_wire::{Records, Request, Uuid};
use serde_json::Value;

use crate::support::*;
use crate::transactions_support::OK;

pub const TOPIC_RESOURCE: i8 = 2;
pub const BROKER_RESOURCE: i8 = 4;
/// The ID of the one member of each consumer group and share group.
pub const MEMBER: &str = "member";
pub const TIMEOUT_MS: i32 = 60_000;
pub const CENTURY_MS: i64 = 100 * 365 * 24 * HOUR_MS;

#[track_caller]
pub fn call<R: Request>(node: &OdrazNode, request: &R, version: i16) -> R::Response {
    RawConnection::connect(&node.bootstrap()).call(request, version)
}

/// Runs a command, which must succeed.
#[track_caller]
pub fn odraz(node: &OdrazNode, line: &str) {
    node.cli(&Vec::from_iter(line.split(' '))).success();
}

/// What a command prints with `--json`. Its exit code may be 1, as a partition has failed.
#[track_caller]
pub fn odraz_json(node: &OdrazNode, line: &str) -> Value {
    let output = node.cli(&Vec::from_iter(line.split(' ').chain(["--json"])));
    serde_json::from_str(&output.stdout).unwrap_or_else(|error| panic!("`{line}`: {error}: {output:#?}"))
}

#[track_caller]
pub fn create_topic(node: &OdrazNode, name: &str, num_partitions: i32, replication_factor: i16) {
    let new = CreatableTopic { name: name.into(), num_partitions, replication_factor, ..Default::default() };
    let request = CreateTopicsRequest { topics: vec![new], ..Default::default() };
    assert_eq!(call(node, &request, 7).topics[0].error_code, OK);
}

/// A new topic with three records in two batches.
#[track_caller]
pub fn create_filled(node: &OdrazNode, topic: &str) {
    create_topic(node, topic, 1, 1);
    write(node, topic, &["a", "b"]);
    write(node, topic, &["c"]);
}

#[track_caller]
pub fn delete_topic(node: &OdrazNode, name: &str) {
    let topic_names = vec![name.to_owned()];
    let request = DeleteTopicsRequest { topic_names, timeout_ms: TIMEOUT_MS, ..Default::default() };
    assert_eq!(call(node, &request, 5).responses[0].error_code, OK);
}

pub fn topic_id(node: &OdrazNode, name: &str) -> Uuid {
    let topics = Some(vec![MetadataRequestTopic { name: Some(name.into()), ..Default::default() }]);
    let request = MetadataRequest { topics, allow_auto_topic_creation: false, ..Default::default() };
    call(node, &request, 12).topics[0].topic_id
}

#[track_caller]
pub fn configure(node: &OdrazNode, resource_type: i8, name: &str, key: &str, value: &str) {
    let configs = vec![AlterableConfig { name: key.into(), config_operation: 0, value: Some(value.into()) }];
    let resources = vec![AlterConfigsResource { resource_type, resource_name: name.into(), configs }];
    let reply = call(node, &IncrementalAlterConfigsRequest { resources, validate_only: false }, 1);
    assert_eq!(reply.responses[0].error_code, OK, "{reply:?}");
}

/// Gives a batch a record for each key.
pub fn batch_of(mut batch: BatchBuilder, keys: &[&str]) -> Vec<u8> {
    for key in keys {
        batch.push(now_ms(), Some(key.as_bytes()), Some(b"value".as_slice()));
    }
    batch.build().unwrap()
}

/// The batch's offset, or why it was refused.
pub fn append(node: &OdrazNode, topic: &str, batch: Vec<u8>) -> Result<i64, ErrorCode> {
    let records = Some(Records::Inline(batch.into()));
    let partition_data = vec![PartitionProduceData { index: 0, records }];
    let topic_data = vec![TopicProduceData { name: topic.into(), partition_data, ..Default::default() }];
    let request = ProduceRequest { transactional_id: None, acks: -1, timeout_ms: TIMEOUT_MS, topic_data };
    let reply = call(node, &request, 11);
    let answer = &reply.responses[0].partition_responses[0];
    if answer.error_code == OK { Ok(answer.base_offset) } else { Err(answer.error_code) }
}

/// Appends one batch without a producer, and returns its offset.
#[track_caller]
pub fn write(node: &OdrazNode, topic: &str, keys: &[&str]) -> i64 {
    append(node, topic, batch_of(BatchBuilder::new(0), keys)).unwrap()
}

/// The ID of a new idempotent producer.
#[track_caller]
pub fn new_producer(node: &OdrazNode) -> i64 {
    let reply = call(node, &InitProducerIdRequest::default(), 4);
    assert_eq!(reply.error_code, OK);
    reply.producer_id
}

/// A batch of one record from an idempotent producer.
pub fn numbered(producer_id: i64, sequence: i32, key: &str) -> Vec<u8> {
    batch_of(BatchBuilder::new(0).producer(producer_id, 0, sequence), &[key])
}

#[track_caller]
pub fn move_log_start(node: &OdrazNode, topic: &str, offset: i64) {
    let partitions = vec![DeleteRecordsPartition { partition_index: 0, offset }];
    let topics = vec![DeleteRecordsTopic { name: topic.into(), partitions }];
    let reply = call(node, &DeleteRecordsRequest { topics, timeout_ms: TIMEOUT_MS }, 2);
    assert_eq!(reply.topics[0].partitions[0].error_code, OK);
}

/// The first such request creates `__consumer_offsets`.
#[track_caller]
pub fn find_group(node: &OdrazNode, group: &str) {
    let request = FindCoordinatorRequest { key: group.into(), ..Default::default() };
    assert_eq!(call(node, &request, 3).error_code, OK);
}

/// Sets the offset of a group without members.
#[track_caller]
pub fn commit(node: &OdrazNode, group: &str, topic: &str, offset: i64) {
    find_group(node, group);
    assert_eq!(call(node, &commit_request(group, topic, offset), 9).topics[0].partitions[0].error_code, OK);
}

pub fn commit_request(group: &str, topic: &str, committed_offset: i64) -> OffsetCommitRequest {
    let partitions = vec![OffsetCommitRequestPartition {
        partition_index: 0,
        committed_offset,
        committed_leader_epoch: 0,
        committed_metadata: Some("note".into()),
    }];
    let topics = vec![OffsetCommitRequestTopic { name: topic.into(), partitions, ..Default::default() }];
    OffsetCommitRequest { group_id: group.into(), topics, ..Default::default() }
}

/// Opens a share session on the connection. Returns the offsets that it acquires, with their delivery counts.
#[track_caller]
pub fn acquire(session: &mut RawConnection, group: &str, topic_id: Uuid) -> Vec<(RangeInclusive<i64>, i16)> {
    let request = ShareFetchRequest {
        group_id: Some(group.into()),
        member_id: Some(MEMBER.into()),
        max_wait_ms: TIMEOUT_MS,
        min_bytes: 1,
        max_records: 100,
        batch_size: 100,
        topics: vec![FetchTopic { topic_id, partitions: vec![FetchPartition::default()] }],
        ..Default::default()
    };
    let reply = session.call(&request, 1);
    assert_eq!(reply.error_code, OK);
    let runs = &reply.responses[0].partitions[0].acquired_records;
    runs.iter().map(|run| (run.first_offset..=run.last_offset, run.delivery_count)).collect()
}

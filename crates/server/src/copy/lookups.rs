//! One-off questions to another broker.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use odraz_client::{ClientError, Connection};
use odraz_records::{BatchError, batches};
use odraz_replica::RemotePartition;
use odraz_wire::messages::fetch::{FetchPartition, FetchRequest, FetchTopic, PartitionData};
use odraz_wire::messages::list_offsets::{ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic};
use odraz_wire::messages::metadata::{MetadataRequest, MetadataRequestTopic};
use odraz_wire::messages::offset_for_leader_epoch::*;
use odraz_wire::{ErrorCode, Records, Uuid};

use super::fetcher::LAST_VERSION_WITH_NAMES;

pub const LATEST: i64 = -1;
const CONSUMER: i32 = -1;
/// A source with tiered storage may have to search there.
const SEARCH_TIMEOUT_MS: i32 = 20_000;

/// A partition, its leader's epoch, and what is asked about it.
type Query<T> = (RemotePartition, i32, T);
/// One for each query, in their order.
type Answers<T> = Vec<Result<T, ErrorCode>>;

fn by_topic<T: Copy, P>(
    queries: &[Query<T>],
    build: impl Fn(i32, i32, T) -> P,
) -> impl Iterator<Item = (String, Vec<P>)> {
    let mut topics = BTreeMap::<String, Vec<P>>::new();
    for (remote, epoch, question) in queries {
        topics.entry(remote.topic.to_string()).or_default().push(build(remote.index, *epoch, *question));
    }
    topics.into_iter()
}

fn in_order<Q, T: Clone>(
    queries: &[Query<Q>],
    answers: &BTreeMap<(&str, i32), (ErrorCode, T)>,
) -> Answers<T> {
    let answer = |(remote, ..): &Query<Q>| match answers.get(&(&*remote.topic, remote.index)) {
        Some((ErrorCode::NONE, answer)) => Ok(answer.clone()),
        Some((code, _)) => Err(*code),
        None => Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
    };
    queries.iter().map(answer).collect()
}

/// The offset for each ListOffsets timestamp.
pub async fn list_offsets(
    connection: &mut Connection,
    queries: &[Query<i64>],
) -> Result<Answers<i64>, ClientError> {
    if queries.is_empty() {
        return Ok(Vec::new());
    }
    let topics = by_topic(queries, |partition_index, current_leader_epoch, timestamp| ListOffsetsPartition {
        partition_index,
        current_leader_epoch,
        timestamp,
    });
    let topics = topics.map(|(name, partitions)| ListOffsetsTopic { name, partitions }).collect();
    let request = ListOffsetsRequest {
        replica_id: CONSUMER,
        topics,
        timeout_ms: SEARCH_TIMEOUT_MS,
        ..Default::default()
    };
    let response = connection.call(&request).await?;
    let answers = response.topics.iter().flat_map(|topic| {
        topic
            .partitions
            .iter()
            .map(|found| ((topic.name.as_str(), found.partition_index), (found.error_code, found.offset)))
    });
    Ok(in_order(queries, &answers.collect()))
}

/// The greatest epoch up to each one asked, and where it ends.
pub async fn epoch_ends(
    connection: &mut Connection,
    queries: &[Query<i32>],
) -> Result<Answers<(i32, i64)>, ClientError> {
    if queries.is_empty() {
        return Ok(Vec::new());
    }
    let topics = by_topic(queries, |partition, current_leader_epoch, leader_epoch| {
        OffsetForLeaderPartition { partition, current_leader_epoch, leader_epoch }
    });
    let topics = topics.map(|(topic, partitions)| OffsetForLeaderTopic { topic, partitions }).collect();
    let response = connection.call(&OffsetForLeaderEpochRequest { replica_id: CONSUMER, topics }).await?;
    let answers = response.topics.iter().flat_map(|result| {
        let ends = result.partitions.iter();
        ends.map(|end| {
            ((result.topic.as_str(), end.partition), (end.error_code, (end.leader_epoch, end.end_offset)))
        })
    });
    Ok(in_order(queries, &answers.collect()))
}

pub async fn topic_ids(
    connection: &mut Connection,
    names: impl Iterator<Item = &str>,
) -> Result<BTreeMap<String, Uuid>, ClientError> {
    let names: BTreeSet<&str> = names.collect();
    if names.is_empty() {
        return Ok(BTreeMap::new());
    }
    let topics = names
        .into_iter()
        .map(|name| MetadataRequestTopic { name: Some(name.to_owned()), ..Default::default() });
    let request = MetadataRequest {
        topics: Some(topics.collect()),
        allow_auto_topic_creation: false,
        ..Default::default()
    };
    let response = connection.call(&request).await?;
    Ok(response.topics.into_iter().filter_map(|topic| Some((topic.name?, topic.topic_id))).collect())
}

/// The batches from `offset` on, and the high watermark. It leaves the connection's fetch session alone.
pub async fn fetch_once(
    connection: &mut Connection,
    remote: &RemotePartition,
    offset: i64,
    max_bytes: i32,
) -> Result<Result<(Bytes, i64), ErrorCode>, ClientError> {
    let wanted =
        FetchPartition { fetch_offset: offset, partition_max_bytes: max_bytes, ..Default::default() };
    Ok(match fetch_partition(connection, remote, wanted).await?.0 {
        Some(data) if data.error_code.is_error() => Err(data.error_code),
        Some(data) => Ok((Records::bytes(data.records), data.high_watermark)),
        None => Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
    })
}

/// The answer for one partition, without a session and without waiting, and the pause that a quota asks for.
pub(super) async fn fetch_partition(
    connection: &mut Connection,
    remote: &RemotePartition,
    wanted: FetchPartition,
) -> Result<(Option<PartitionData>, Duration), ClientError> {
    let highest = connection.version::<FetchRequest>()?;
    let version = if remote.topic_id.is_zero() { highest.min(LAST_VERSION_WITH_NAMES) } else { highest };
    let partitions = vec![FetchPartition { partition: remote.index, ..wanted }];
    let topics = vec![FetchTopic { topic: remote.topic.to_string(), topic_id: remote.topic_id, partitions }];
    let response =
        connection.call_at(&FetchRequest { topics, ..Default::default() }, version, Duration::ZERO).await?;
    let mut answers = response.responses.into_iter().flat_map(|topic| topic.partitions);
    let throttle = Duration::from_millis(response.throttle_time_ms.max(0) as u64);
    Ok((answers.find(|data| data.partition_index == remote.index), throttle))
}

/// What the broker has from each offset on, within a size of its own. It leaves the connection's fetch session alone.
pub async fn first_batches(
    connection: &mut Connection,
    queries: &[Query<(i64, usize)>],
) -> Result<Answers<Bytes>, ClientError> {
    const MAX_REPLY_BYTES: i32 = 16 << 20;
    if queries.is_empty() {
        return Ok(Vec::new());
    }
    // By name, which every version can do. The partitions keep their order, as the first one is favoured.
    let version = connection.version::<FetchRequest>()?.min(LAST_VERSION_WITH_NAMES);
    let topics = queries.chunk_by(|a, b| a.0.topic == b.0.topic).map(|group| {
        let partitions = group.iter().map(|(remote, epoch, (offset, max_bytes))| FetchPartition {
            partition: remote.index,
            current_leader_epoch: *epoch,
            fetch_offset: *offset,
            partition_max_bytes: (*max_bytes).min(MAX_REPLY_BYTES as usize) as i32,
            ..Default::default()
        });
        FetchTopic {
            topic: group[0].0.topic.to_string(),
            partitions: partitions.collect(),
            ..Default::default()
        }
    });
    let request = FetchRequest { topics: topics.collect(), max_bytes: MAX_REPLY_BYTES, ..Default::default() };
    let response = connection.call_at(&request, version, Duration::ZERO).await?;
    let answers = response.responses.iter().flat_map(|topic| {
        topic.partitions.iter().map(|data| {
            (
                (topic.topic.as_str(), data.partition_index),
                (data.error_code, Records::bytes(data.records.clone())),
            )
        })
    });
    Ok(in_order(queries, &answers.collect()))
}

/// Where the old-format messages that include `old_offset` end, found by bisection.
pub async fn end_of_old_format(
    connection: &mut Connection,
    remote: &RemotePartition,
    old_offset: i64,
) -> Result<Result<i64, ErrorCode>, ClientError> {
    let (mut old, mut new) = match fetch_once(connection, remote, old_offset, 1).await? {
        Ok((_, high_watermark)) => (old_offset.max(0), high_watermark.max(0)),
        Err(code) => return Ok(Err(code)),
    };
    while new - old > 1 {
        let middle = old + (new - old) / 2;
        match fetch_once(connection, remote, middle, 1).await? {
            Ok((bytes, _)) if matches!(batches(&bytes).next(), Some(Err(BatchError::OldFormat { .. }))) => {
                old = middle
            }
            Ok(_) => new = middle,
            Err(code) => return Ok(Err(code)),
        }
    }
    Ok(Ok(old.saturating_add(1)))
}

//! ListOffsets.

use std::collections::BTreeMap;

use odraz_log::{LogError, ReadLimit, TimestampedOffset};
use odraz_wire::ErrorCode;
use odraz_wire::messages::list_offsets::*;

use super::Call;
use super::fetch::{read_error, read_limit};
use super::synchrony::reads_ahead;
use crate::replicas::{TopicRef, View};

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const MAX_TIMESTAMP: i64 = -3;
const EARLIEST_LOCAL: i64 = -4;
const LATEST_TIERED: i64 = -5;
const EARLIEST_PENDING_UPLOAD: i64 = -6;
/// A tool that asks as this replica is told the true log end.
const DEBUGGING_REPLICA: i32 = -2;

pub async fn handle(call: &Call<'_>, request: ListOffsetsRequest) -> ListOffsetsResponse {
    let view = call.node.view();
    let limit = if request.replica_id == DEBUGGING_REPLICA {
        ReadLimit::End
    } else {
        read_limit(request.isolation_level)
    };
    let mut asked = BTreeMap::<(&str, i32), u32>::new();
    for topic in &request.topics {
        topic
            .partitions
            .iter()
            .for_each(|wanted| *asked.entry((&topic.name, wanted.partition_index)).or_default() += 1);
    }
    let mut response = ListOffsetsResponse::default();
    for topic in &request.topics {
        let mut partitions = Vec::new();
        for wanted in &topic.partitions {
            let partition_index = wanted.partition_index;
            let found = match asked.remove(&(topic.name.as_str(), partition_index)) {
                None => continue,
                Some(1) => find(call, &view, &topic.name, wanted, limit).await,
                _ => Err(ErrorCode::INVALID_REQUEST),
            };
            partitions.push(match found {
                Ok(Some(TimestampedOffset { offset, timestamp, leader_epoch })) => {
                    ListOffsetsPartitionResponse {
                        partition_index,
                        offset,
                        timestamp,
                        leader_epoch,
                        ..Default::default()
                    }
                }
                Ok(None) => ListOffsetsPartitionResponse { partition_index, ..Default::default() },
                Err(error_code) => {
                    ListOffsetsPartitionResponse { partition_index, error_code, ..Default::default() }
                }
            });
        }
        response.topics.push(ListOffsetsTopicResponse { name: topic.name.clone(), partitions });
    }
    response
}

async fn find(
    call: &Call<'_>,
    view: &View,
    topic: &str,
    wanted: &ListOffsetsPartition,
    limit: ReadLimit,
) -> Result<Option<TimestampedOffset>, ErrorCode> {
    let timestamp = wanted.timestamp;
    let first_version = match timestamp {
        EARLIEST.. => 0,
        MAX_TIMESTAMP => 7,
        EARLIEST_LOCAL => 8,
        LATEST_TIERED => 9,
        EARLIEST_PENDING_UPLOAD => 11,
        _ => i16::MAX,
    };
    if call.version < first_version {
        return Err(ErrorCode::UNSUPPORTED_VERSION);
    }
    let replica = view.leader(TopicRef::Name(topic), wanted.partition_index, wanted.current_leader_epoch)?;
    let (limit, is_catching_up) = match limit {
        ReadLimit::End => (limit, false),
        ReadLimit::HighWatermark if reads_ahead(call.client_id, &call.access, topic) => {
            let replicated = replica.replicated_offset();
            (ReadLimit::Below(replicated), replica.is_before_epoch(replicated))
        }
        _ => (limit, replica.is_catching_up()),
    };
    // An answer below the previous leader's would make offsets go backwards.
    if is_catching_up && ![EARLIEST, EARLIEST_LOCAL].contains(&timestamp) {
        return Err(if call.version >= 5 {
            ErrorCode::OFFSET_NOT_AVAILABLE
        } else {
            ErrorCode::LEADER_NOT_AVAILABLE
        });
    }
    let (reader, offsets) = (replica.reader.clone(), replica.reader.offsets());
    // The epochs are the log's, which on a mirror are the source's, so that they agree with the batches.
    let bound = |offset, epoch: Option<i32>| {
        Ok(Some(TimestampedOffset { offset, timestamp: -1, leader_epoch: epoch.unwrap_or(-1) }))
    };
    let searched: Result<_, LogError> = match timestamp {
        LATEST => bound(offsets.limit(limit), reader.latest_epoch()),
        EARLIEST | EARLIEST_LOCAL => bound(offsets.start, reader.epoch_at(offsets.start)),
        LATEST_TIERED | EARLIEST_PENDING_UPLOAD => Ok(None),
        MAX_TIMESTAMP => call.node.workers.aside(move || reader.max_timestamp(limit)).await,
        _ => call.node.workers.aside(move || reader.offset_for_timestamp(timestamp, limit)).await,
    };
    searched.map_err(|error| read_error(replica, &error))
}

//! Reads groups and their offsets from one source broker, in whatever version it speaks.

use std::time::Duration;

use odraz_client::{ClientError, Connection};
use odraz_wire::messages::describe_share_group_offsets::*;
use odraz_wire::messages::list_groups::{ListGroupsRequest, ListedGroup};
use odraz_wire::messages::offset_fetch::{OffsetFetchRequest, OffsetFetchRequestGroup};
use odraz_wire::{ApiError, ErrorCode};

use crate::groups::SourceOffset;

const FIRST_BATCHED_VERSION: i16 = 8;
const LAST_VERSION_WITH_NAMES: i16 = 9;

fn unreachable(error: ClientError) -> ApiError {
    ErrorCode::BROKER_NOT_AVAILABLE.because(error)
}

/// The consumer groups that this broker coordinates.
pub async fn list_groups(connection: &mut Connection) -> Result<Vec<String>, ApiError> {
    let response = connection.call(&ListGroupsRequest::default()).await.map_err(unreachable)?;
    response.error_code.into_result(None)?;
    let is_consumer_group =
        |group: &ListedGroup| ["", "consumer", "streams"].contains(&group.protocol_type.as_str());
    Ok(response.groups.into_iter().filter(is_consumer_group).map(|group| group.group_id).collect())
}

/// The committed offsets in a response's topics. Its two layouts differ only in the names of their types.
macro_rules! committed {
    ($reply:expr) => {
        match $reply.error_code {
            ErrorCode::NONE => Ok(($reply.topics.into_iter())
                .flat_map(|topic| {
                    let usable = topic
                        .partitions
                        .into_iter()
                        .filter(|found| !found.error_code.is_error() && found.committed_offset >= 0);
                    usable.map(move |found| SourceOffset {
                        topic: topic.name.clone(),
                        partition: found.partition_index,
                        offset: found.committed_offset,
                        leader_epoch: found.committed_leader_epoch,
                        metadata: found.metadata.unwrap_or_default(),
                    })
                })
                .collect()),
            code => Err(code),
        }
    };
}

pub type GroupOffsets = (String, Result<Vec<SourceOffset>, ErrorCode>);

pub async fn read_offsets(
    connection: &mut Connection,
    groups: &[String],
) -> Result<Vec<GroupOffsets>, ApiError> {
    let version =
        connection.version::<OffsetFetchRequest>().map_err(unreachable)?.min(LAST_VERSION_WITH_NAMES);
    if version >= FIRST_BATCHED_VERSION {
        let groups = groups
            .iter()
            .map(|group| OffsetFetchRequestGroup { group_id: group.clone(), ..Default::default() });
        let request = OffsetFetchRequest { groups: groups.collect(), ..Default::default() };
        let response = connection.call_at(&request, version, Duration::ZERO).await.map_err(unreachable)?;
        return Ok(response.groups.into_iter().map(|group| (group.group_id, committed!(group))).collect());
    }
    let mut all = Vec::new();
    for group in groups {
        let request = OffsetFetchRequest { group_id: group.clone(), ..Default::default() };
        let response = connection.call_at(&request, version, Duration::ZERO).await.map_err(unreachable)?;
        all.push((group.clone(), committed!(response)));
    }
    Ok(all)
}

/// The share groups that this broker coordinates. A release without them has none.
pub async fn list_share_groups(connection: &mut Connection) -> Result<Vec<String>, ApiError> {
    if connection.version::<DescribeShareGroupOffsetsRequest>().is_err() {
        return Ok(Vec::new());
    }
    let request = ListGroupsRequest { types_filter: vec!["share".to_owned()], ..Default::default() };
    let response = connection.call(&request).await.map_err(unreachable)?;
    response.error_code.into_result(None)?;
    let shared = response.groups.into_iter().filter(|group| group.group_type.eq_ignore_ascii_case("share"));
    Ok(shared.map(|group| group.group_id).collect())
}

pub async fn read_start_offsets(
    connection: &mut Connection,
    groups: &[String],
) -> Result<Vec<GroupOffsets>, ApiError> {
    let wanted =
        |group: &String| DescribeShareGroupOffsetsRequestGroup { group_id: group.clone(), topics: None };
    let request = DescribeShareGroupOffsetsRequest { groups: groups.iter().map(wanted).collect() };
    let response = connection.call(&request).await.map_err(unreachable)?;
    Ok(response.groups.iter().map(|group| (group.group_id.clone(), start_offsets(group))).collect())
}

fn start_offsets(group: &DescribeShareGroupOffsetsResponseGroup) -> Result<Vec<SourceOffset>, ErrorCode> {
    if group.error_code.is_error() {
        return Err(group.error_code);
    }
    let mut offsets = Vec::new();
    for topic in &group.topics {
        for found in &topic.partitions {
            match found.error_code {
                // Kafka says -1 until the group's first acknowledgement in a partition.
                ErrorCode::NONE => offsets.push(SourceOffset {
                    topic: topic.topic_name.clone(),
                    partition: found.partition_index,
                    offset: found.start_offset,
                    // The source gives the partition's present epoch, whose change says nothing about the group.
                    leader_epoch: -1,
                    metadata: String::new(),
                }),
                ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
                | ErrorCode::UNKNOWN_TOPIC_ID
                | ErrorCode::TOPIC_AUTHORIZATION_FAILED => {}
                code => return Err(code),
            }
        }
    }
    Ok(offsets)
}

/// How many groups to read before storing them. An older source takes a round trip for each.
pub fn groups_per_step(connection: &Connection) -> usize {
    if reads_many_groups(connection) { 500 } else { 20 }
}

pub fn reads_many_groups(connection: &Connection) -> bool {
    connection.version::<OffsetFetchRequest>().is_ok_and(|version| version >= FIRST_BATCHED_VERSION)
}

//! ShareGroupHeartbeat, ShareGroupDescribe, and the APIs of share groups' offsets.

use std::collections::{BTreeMap, BTreeSet};

use odraz_coordinator::{SharePosition, ShareProgress};
use odraz_wire::messages::alter_share_group_offsets::*;
use odraz_wire::messages::delete_share_group_offsets::*;
use odraz_wire::messages::describe_share_group_offsets::{
    DescribeShareGroupOffsetsRequest, DescribeShareGroupOffsetsRequestGroup as WantedGroup,
    DescribeShareGroupOffsetsResponse, DescribeShareGroupOffsetsResponseGroup as GroupOffsets,
    DescribeShareGroupOffsetsResponsePartition as PartitionOffset,
    DescribeShareGroupOffsetsResponseTopic as TopicOffsets,
};
use odraz_wire::messages::share_group_describe::{
    DescribedGroup, ShareGroupDescribeRequest, ShareGroupDescribeResponse,
};
use odraz_wire::messages::share_group_heartbeat::{ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse};
use odraz_wire::{ApiError, ErrorCode};

use crate::api::Call;
use crate::api::groups::admin::{for_each, operations};
use crate::api::groups::check_group_id;
use crate::api::groups::members::client;
use crate::mirror::{ask_leaders, clamp_synced};

pub async fn heartbeat(call: &Call<'_>, request: ShareGroupHeartbeatRequest) -> ShareGroupHeartbeatResponse {
    let (node, client, id) = (call.node, client(call), request.group_id.clone());
    let heard = node.groups.ask(node, &id, |shard, turn| shard.share_heartbeat(request, client, turn)).await;
    let (error_code, error_message) = ApiError::fields(&heard);
    ShareGroupHeartbeatResponse { error_code, error_message, ..heard.unwrap_or_default() }
}

pub async fn describe(call: &Call<'_>, request: ShareGroupDescribeRequest) -> ShareGroupDescribeResponse {
    let described = for_each(call, request.group_ids, |shard, id, turn| {
        check_group_id(id)?;
        shard.describe_share(id, turn.image)
    });
    let groups = described.await.into_iter().map(|(group_id, result)| {
        let (error_code, error_message) = ApiError::fields(&result);
        let authorized_operations = operations(request.include_authorized_operations && result.is_ok());
        DescribedGroup {
            error_code,
            error_message,
            group_id,
            authorized_operations,
            ..result.unwrap_or_default()
        }
    });
    ShareGroupDescribeResponse { groups: groups.collect(), ..Default::default() }
}

pub async fn alter_offsets(
    call: &Call<'_>,
    request: AlterShareGroupOffsetsRequest,
) -> AlterShareGroupOffsetsResponse {
    let altered = call.node.groups.ask(call.node, &request.group_id.clone(), |shard, turn| {
        check_group_id(&request.group_id)?;
        shard.alter_share_offsets(request, turn)
    });
    let altered = altered.await;
    let (error_code, error_message) = ApiError::fields(&altered);
    AlterShareGroupOffsetsResponse {
        error_code,
        error_message,
        responses: altered.unwrap_or_default(),
        ..Default::default()
    }
}

pub async fn delete_offsets(
    call: &Call<'_>,
    request: DeleteShareGroupOffsetsRequest,
) -> DeleteShareGroupOffsetsResponse {
    let deleted = call.node.groups.ask(call.node, &request.group_id.clone(), |shard, turn| {
        check_group_id(&request.group_id)?;
        shard.delete_share_offsets(request, turn)
    });
    let deleted = deleted.await;
    let (error_code, error_message) = ApiError::fields(&deleted);
    DeleteShareGroupOffsetsResponse {
        error_code,
        error_message,
        responses: deleted.unwrap_or_default(),
        ..Default::default()
    }
}

pub async fn describe_offsets(
    call: &Call<'_>,
    mut request: DescribeShareGroupOffsetsRequest,
) -> DescribeShareGroupOffsetsResponse {
    let mut seen = BTreeSet::new();
    request.groups.retain(|group| seen.insert(group.group_id.clone()));
    let mut groups = Vec::new();
    for wanted in request.groups {
        let topics = offsets_of(call, &wanted).await;
        let error_code = topics.as_ref().err().copied().unwrap_or_default();
        groups.push(GroupOffsets {
            group_id: wanted.group_id,
            topics: topics.unwrap_or_default(),
            error_code,
            error_message: None,
        });
    }
    DescribeShareGroupOffsetsResponse { groups, ..Default::default() }
}

async fn offsets_of(call: &Call<'_>, wanted: &WantedGroup) -> Result<Vec<TopicOffsets>, ErrorCode> {
    let (node, id) = (call.node, wanted.group_id.clone());
    check_group_id(&id)?;
    let read = node
        .groups
        .ask(node, &wanted.group_id, move |shard, _| Ok::<_, ErrorCode>(shard.share_positions(&id)));
    let mut positions = read.await?;
    if let Some(topics) = &wanted.topics {
        positions = chosen(
            positions,
            topics.iter().flat_map(|topic| topic.partitions.iter().map(|index| (&topic.topic_name, *index))),
        );
    }
    let mut epochs = vec![-1; positions.len()];
    let synced = positions.iter_mut().zip(&mut epochs).filter(|(position, _)| position.is_synced);
    let synced = synced
        .map(|(found, epoch)| (&*found.topic, found.partition, &mut found.progress.start_offset, epoch));
    clamp_synced(node, synced.collect()).await?;

    let view = node.view();
    let record = |position: &SharePosition| view.image.topic(&position.topic)?.partition(position.partition);
    let bounds =
        ask_leaders(node, &view, positions.iter().filter_map(record).map(|found| &**found).collect()).await;
    let mut topics = Vec::<TopicOffsets>::new();
    for mut position in positions {
        let partition = record(&position);
        let progress = &mut position.progress;
        let log = partition.and_then(|found| bounds.get(&found.id())).filter(|_| progress.start_offset >= 0);
        progress.start_offset = progress.start_offset.max(log.map_or(-1, |log| log.start));
        let offset = PartitionOffset {
            partition_index: position.partition,
            start_offset: progress.start_offset,
            leader_epoch: partition.map_or(-1, |found| found.leader_epoch.0),
            lag: log.map_or(-1, |log| progress.lag(log.high_watermark)),
            ..Default::default()
        };
        match topics.last_mut() {
            Some(last) if last.topic_name == position.topic => last.partitions.push(offset),
            _ => topics.push(TopicOffsets {
                topic_id: view.image.topic_ids.get(&position.topic).copied().unwrap_or_default(),
                topic_name: position.topic,
                partitions: vec![offset],
            }),
        }
    }
    Ok(topics)
}

/// One position for each wanted partition, with -1 where the group has none.
fn chosen<'a>(
    known: Vec<SharePosition>,
    wanted: impl Iterator<Item = (&'a String, i32)>,
) -> Vec<SharePosition> {
    let mut known: BTreeMap<_, _> =
        known.into_iter().map(|found| ((found.topic.clone(), found.partition), found)).collect();
    let choose = |(topic, partition): (&String, i32)| {
        let none = SharePosition {
            topic: topic.clone(),
            partition,
            progress: ShareProgress::default(),
            is_synced: false,
        };
        known.remove(&(topic.clone(), partition)).unwrap_or(none)
    };
    wanted.collect::<BTreeSet<_>>().into_iter().map(choose).collect()
}

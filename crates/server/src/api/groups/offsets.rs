//! OffsetCommit, OffsetFetch and OffsetDelete.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::future::join_all;
use odraz_coordinator::FetchedOffsets;
use odraz_wire::ErrorCode;
use odraz_wire::messages::offset_commit::*;
use odraz_wire::messages::offset_delete::*;
use odraz_wire::messages::offset_fetch::*;

use super::check_group_id;
use crate::api::Call;
use crate::api::answer::Answer;
use crate::mirror::clamp_synced;

const FIRST_VERSION_WITH_GROUP_ERROR: i16 = 2;
pub const FIRST_VERSION_WITH_MANY_GROUPS: i16 = 8;

/// Commits that a client sends without waiting share one write.
pub async fn commit(call: &Call<'_>, request: OffsetCommitRequest) -> Answer<OffsetCommitResponse> {
    let (node, version, request) = (call.node, call.version, Arc::new(request));
    let asked = request.clone();
    let committed =
        node.groups.ask(node, &request.group_id, move |shard, turn| shard.commit(&asked, version, turn));
    Answer::Later(Box::pin(async move {
        let topics = committed
            .await
            .unwrap_or_else(|code| request.topics.iter().map(|topic| refused(topic, code)).collect());
        OffsetCommitResponse { topics, ..Default::default() }.into()
    }))
}

pub fn refused(topic: &OffsetCommitRequestTopic, error_code: ErrorCode) -> OffsetCommitResponseTopic {
    let indexes = topic.partitions.iter().map(|partition| partition.partition_index);
    OffsetCommitResponseTopic {
        name: topic.name.clone(),
        topic_id: topic.topic_id,
        partitions: indexes
            .map(|partition_index| OffsetCommitResponsePartition { partition_index, error_code })
            .collect(),
    }
}

pub async fn fetch(call: &Call<'_>, mut request: OffsetFetchRequest) -> OffsetFetchResponse {
    if call.version < FIRST_VERSION_WITH_MANY_GROUPS {
        return fetch_single(call, request).await;
    }
    let mut seen = BTreeSet::new();
    request.groups.retain(|group| seen.insert(group.group_id.clone()));
    let require_stable = request.require_stable;
    let answer = |group: OffsetFetchRequestGroup| async {
        let group_id = group.group_id.clone();
        match fetch_group(call, group, require_stable).await {
            Ok(topics) => OffsetFetchResponseGroup { group_id, topics, ..Default::default() },
            Err(error_code) => OffsetFetchResponseGroup { group_id, error_code, ..Default::default() },
        }
    };
    OffsetFetchResponse {
        groups: join_all(request.groups.into_iter().map(answer)).await,
        ..Default::default()
    }
}

async fn fetch_group(
    call: &Call<'_>,
    request: OffsetFetchRequestGroup,
    require_stable: bool,
) -> Result<Vec<OffsetFetchResponseTopics>, ErrorCode> {
    let (node, version, id) = (call.node, call.version, request.group_id.clone());
    let mut fetched =
        node.groups.ask(node, &id, move |shard, turn| shard.fetch(&request, version, turn.image)).await?;
    if require_stable {
        fetched.withhold_unstable();
    }
    let FetchedOffsets { mut topics, synced, .. } = fetched;
    if synced.is_empty() {
        return Ok(topics);
    }
    let mut unclamped = Vec::new();
    for OffsetFetchResponseTopics { name, partitions, .. } in &mut topics {
        for found in
            partitions.iter_mut().filter(|found| synced.contains(&(name.clone(), found.partition_index)))
        {
            unclamped.push((
                name.as_str(),
                found.partition_index,
                &mut found.committed_offset,
                &mut found.committed_leader_epoch,
            ));
        }
    }
    clamp_synced(node, unclamped).await?;
    Ok(topics)
}

/// The older layout, which has the same fields for one group.
async fn fetch_single(call: &Call<'_>, request: OffsetFetchRequest) -> OffsetFetchResponse {
    let wanted = |topic: &OffsetFetchRequestTopic| OffsetFetchRequestTopics {
        name: topic.name.clone(),
        partition_indexes: topic.partition_indexes.clone(),
        ..Default::default()
    };
    let topics = request.topics.as_ref().map(|topics| topics.iter().map(wanted).collect());
    let group = OffsetFetchRequestGroup { group_id: request.group_id, topics, ..Default::default() };
    match fetch_group(call, group, request.require_stable).await {
        Ok(topics) => OffsetFetchResponse {
            topics: topics.into_iter().map(in_older_layout).collect(),
            ..Default::default()
        },
        Err(code) => refused_single(request.topics, call.version, code),
    }
}

pub fn refused_single(
    topics: Option<Vec<OffsetFetchRequestTopic>>,
    version: i16,
    error_code: ErrorCode,
) -> OffsetFetchResponse {
    if version >= FIRST_VERSION_WITH_GROUP_ERROR {
        return OffsetFetchResponse { error_code, ..Default::default() };
    }
    let topics = topics.into_iter().flatten().map(|topic| failed(topic, error_code));
    OffsetFetchResponse { topics: topics.collect(), ..Default::default() }
}

fn in_older_layout(topic: OffsetFetchResponseTopics) -> OffsetFetchResponseTopic {
    let partitions = topic.partitions.into_iter().map(|found| OffsetFetchResponsePartition {
        partition_index: found.partition_index,
        committed_offset: found.committed_offset,
        committed_leader_epoch: found.committed_leader_epoch,
        metadata: found.metadata,
        error_code: found.error_code,
    });
    OffsetFetchResponseTopic { name: topic.name, partitions: partitions.collect() }
}

fn failed(topic: OffsetFetchRequestTopic, error_code: ErrorCode) -> OffsetFetchResponseTopic {
    let partitions =
        topic.partition_indexes.into_iter().map(|partition_index| OffsetFetchResponsePartition {
            partition_index,
            committed_offset: -1,
            metadata: Some(String::new()),
            error_code,
            ..Default::default()
        });
    OffsetFetchResponseTopic { name: topic.name, partitions: partitions.collect() }
}

pub async fn delete(call: &Call<'_>, request: OffsetDeleteRequest) -> OffsetDeleteResponse {
    let (node, id) = (call.node, request.group_id.clone());
    let deleted = async {
        check_group_id(&id)?;
        node.groups.ask(node, &id, |shard, turn| shard.delete_offsets(request, turn)).await
    };
    match deleted.await {
        Ok(topics) => OffsetDeleteResponse { topics, ..Default::default() },
        Err(error_code) => OffsetDeleteResponse { error_code, ..Default::default() },
    }
}

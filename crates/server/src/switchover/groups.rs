//! Finds the source's groups whose offsets in the topics may still change.

use std::collections::BTreeMap;
use std::sync::Arc;

use odraz_metadata::Topic;
use odraz_settings::MirrorSettings;
use odraz_wire::messages::DescribeGroupsRequest;
use odraz_wire::messages::describe_share_group_offsets::*;
use odraz_wire::messages::list_groups::{ListGroupsRequest, ListedGroup};
use odraz_wire::messages::metadata::MetadataResponsePartition;
use odraz_wire::messages::offset_fetch::*;
use odraz_wire::{ApiError, ErrorCode};

use super::remote::Remote;
use super::some_of;
use crate::groups::OFFSETS_TOPIC;

const OFFSETS_PER_CALL: usize = 50_000;
const FIRST_BATCHED_VERSION: i16 = 8;
/// Kafka cannot tell before this version whether a transaction has staged an offset.
const FIRST_VERSION_WITH_STABLE: i16 = 7;

#[derive(Default)]
pub(super) struct Survey {
    /// They have offsets in the topics, and members.
    running: Vec<String>,
    /// A transaction is about to change their offsets there.
    unsettled: Vec<String>,
}

impl Survey {
    pub fn notice(&self) -> Option<String> {
        (!self.running.is_empty()).then(|| {
            format!(
                "groups still have members at the source: {}. What they commit there after the switchover is not \
                 carried over, so they may read some records again",
                some_of(&self.running)
            )
        })
    }

    pub fn require_settled(&self) -> Result<(), ApiError> {
        if self.unsettled.is_empty() {
            return Ok(());
        }
        Err(ErrorCode::UNSTABLE_OFFSET_COMMIT.because(format!(
            "an open transaction at the source holds offsets of {}",
            some_of(&self.unsettled)
        )))
    }
}

/// The leaders and epochs of the source's offsets topic, if the mirror may see it. No broker lists a group whose
/// coordinator is missing or moving.
pub(super) async fn coordinators(remote: &Remote) -> Result<BTreeMap<i32, (i32, i32)>, ApiError> {
    let listing = remote.source.cluster.metadata(Some(vec![OFFSETS_TOPIC.to_owned()])).await;
    let topics = listing.map_err(|error| remote.unreachable(&error))?.topics;
    let term = |found: &MetadataResponsePartition| match found.leader_id {
        0.. => Ok((found.partition_index, (found.leader_id, found.leader_epoch))),
        _ => Err(unsteady_coordinators()),
    };
    topics.iter().flat_map(|topic| &topic.partitions).map(term).collect()
}

pub(super) fn unsteady_coordinators() -> ApiError {
    ErrorCode::COORDINATOR_NOT_AVAILABLE.because("some of the source's groups lack a steady coordinator")
}

pub(super) async fn survey(
    remote: &Remote,
    settings: &MirrorSettings,
    topics: &[&Arc<Topic>],
) -> Result<Survey, ApiError> {
    let mut all = Survey::default();
    for part in remote.at_each_broker(|broker| survey_broker(remote, broker, settings, topics)).await? {
        all.running.extend(part.running);
        all.unsettled.extend(part.unsettled);
    }
    all.running.sort();
    all.unsettled.sort();
    Ok(all)
}

async fn survey_broker(
    remote: &Remote,
    broker: i32,
    settings: &MirrorSettings,
    topics: &[&Arc<Topic>],
) -> Result<Survey, ApiError> {
    let mut listing = remote.call_broker(broker, &ListGroupsRequest::default()).await?;
    listing.error_code.into_result(Some("the source cannot list its groups".to_owned()))?;
    listing.groups.retain(|group| {
        settings.groups_include.matches(&group.group_id) && !settings.groups_exclude.matches(&group.group_id)
    });
    let (shared, mut rest): (Vec<_>, Vec<_>) =
        listing.groups.into_iter().partition(|group| group.group_type.eq_ignore_ascii_case("share"));
    let partition_count: usize = topics.iter().map(|topic| topic.partitions.len()).sum();
    let (mut survey, mut readers) = (Survey::default(), Vec::new());
    while !rest.is_empty() {
        let step = &rest[..rest.len().min(OFFSETS_PER_CALL / partition_count.max(1)).max(1)];
        let found = read_offsets(remote, broker, step, topics).await?;
        for (group, offsets) in rest.drain(..found.len()).zip(found) {
            if offsets.iter().any(|(code, _)| *code == ErrorCode::UNSTABLE_OFFSET_COMMIT) {
                survey.unsettled.push(group.group_id.clone());
            }
            if offsets.iter().any(|(_, offset)| *offset >= 0) {
                readers.push(group);
            }
        }
    }
    readers.extend(share_readers(remote, broker, shared, topics).await?);
    survey.running = with_members(remote, broker, readers).await?;
    Ok(survey)
}

/// For the first of the groups, or for all where the broker can: the outcome in each partition.
async fn read_offsets(
    remote: &Remote,
    broker: i32,
    groups: &[ListedGroup],
    topics: &[&Arc<Topic>],
) -> Result<Vec<Vec<(ErrorCode, i64)>>, ApiError> {
    // Named one by one, as a listing leaves out a partition whose first offset is only staged.
    let indexes = |topic: &Topic| (0..topic.partitions.len() as i32).collect();
    let build = |version: i16| {
        let require_stable = version >= FIRST_VERSION_WITH_STABLE;
        if version < FIRST_BATCHED_VERSION {
            let wanted = topics.iter().map(|it| OffsetFetchRequestTopic {
                name: it.name().to_owned(),
                partition_indexes: indexes(it),
            });
            let (group_id, topics) = (groups[0].group_id.clone(), Some(wanted.collect()));
            return OffsetFetchRequest { group_id, topics, require_stable, ..Default::default() };
        }
        let wanted = topics.iter().map(|it| OffsetFetchRequestTopics {
            name: it.name().to_owned(),
            topic_id: it.record.link.as_ref().map_or(it.record.id, |link| link.source_topic_id),
            partition_indexes: indexes(it),
        });
        let groups = groups.iter().map(|group| OffsetFetchRequestGroup {
            group_id: group.group_id.clone(),
            topics: Some(wanted.clone().collect()),
            ..Default::default()
        });
        OffsetFetchRequest { groups: groups.collect(), require_stable, ..Default::default() }
    };
    let response = remote.source.cluster.call_broker(broker, build).await;
    let response = response.map_err(|error| remote.unreachable(&error))?;
    // What the source refuses for good, the sync of groups reports.
    let mut codes = response.groups.iter().map(|group| group.error_code).chain([response.error_code]);
    if let Some(code) = codes.find(|code| code.is_retriable()) {
        return Err(code.because(format!("the source cannot show its groups' offsets ({code})")));
    }
    if response.groups.is_empty() {
        let partitions = response.topics.iter().flat_map(|topic| &topic.partitions);
        return Ok(vec![partitions.map(|it| (it.error_code, it.committed_offset)).collect()]);
    }
    let by_id: BTreeMap<_, _> = response.groups.iter().map(|it| (&it.group_id, it)).collect();
    let outcomes = |group: &ListedGroup| {
        let topics = by_id.get(&group.group_id).into_iter().flat_map(|found| &found.topics);
        topics.flat_map(|topic| &topic.partitions).map(|it| (it.error_code, it.committed_offset)).collect()
    };
    Ok(groups.iter().map(outcomes).collect())
}

async fn share_readers(
    remote: &Remote,
    broker: i32,
    mut groups: Vec<ListedGroup>,
    topics: &[&Arc<Topic>],
) -> Result<Vec<ListedGroup>, ApiError> {
    groups.retain(|group| !is_idle(&group.group_state));
    if groups.is_empty() {
        return Ok(groups);
    }
    let wanted = groups.iter().map(|group| DescribeShareGroupOffsetsRequestGroup {
        group_id: group.group_id.clone(),
        topics: None,
    });
    let request = DescribeShareGroupOffsetsRequest { groups: wanted.collect() };
    let mut found = remote.call_broker(broker, &request).await?.groups;
    found.retain(|group| {
        group.topics.iter().any(|it| topics.iter().any(|topic| topic.name() == it.topic_name))
    });
    groups.retain(|group| found.iter().any(|reader| reader.group_id == group.group_id));
    Ok(groups)
}

fn is_idle(state: &str) -> bool {
    ["Empty", "Dead"].iter().any(|idle| idle.eq_ignore_ascii_case(state))
}

async fn with_members(
    remote: &Remote,
    broker: i32,
    groups: Vec<ListedGroup>,
) -> Result<Vec<String>, ApiError> {
    // Before Kafka 2.6, a listing has no states.
    if groups.iter().all(|group| !group.group_state.is_empty()) {
        return Ok(groups.into_iter().filter(|it| !is_idle(&it.group_state)).map(|it| it.group_id).collect());
    }
    let groups = groups.into_iter().map(|group| group.group_id).collect();
    let described =
        remote.call_broker(broker, &DescribeGroupsRequest { groups, ..Default::default() }).await?;
    Ok(described.groups.into_iter().filter(|it| !it.members.is_empty()).map(|it| it.group_id).collect())
}

//! Commits the offsets of the groups that this node coordinates at Kafka.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use odraz_coordinator::{ExportedGroup, ExportedOffset, GroupShard};
use odraz_metadata::{Image, Topic, write_back};
use odraz_settings::MirrorSettings;
use odraz_wire::messages::FindCoordinatorRequest;
use odraz_wire::messages::offset_commit::*;
use odraz_wire::mirror::SkippedItem;
use odraz_wire::write_back::GROUPS_SYNC;
use odraz_wire::{ApiError, ErrorCode, Uuid};

use super::kafka::NO_TOPIC;
use crate::mirror::is_selected_group;
use crate::mirror::source_groups::read_offsets;
use crate::mirror::sync::{Round, SyncTask};
use crate::node::Node;
use crate::switchover::remote::Remote;
use crate::switchover::{ends, some_of};

/// Kafka forgets the offsets of a group without members unless they are committed again.
const RENEWAL_INTERVAL_MS: i64 = 3_600_000;
const CONCURRENT_GROUPS: usize = 4;

pub struct GroupSync;

impl SyncTask for GroupSync {
    const NAME: &str = GROUPS_SYNC;

    fn runs_on(_: i32, image: &Image, mirror: &str) -> bool {
        write_back::is_on(image, mirror)
    }

    fn interval(settings: &MirrorSettings) -> Duration {
        settings.group_sync_interval
    }

    async fn round(&mut self, Round { node, source, .. }: Round<'_>) -> Result<Vec<SkippedItem>, ApiError> {
        let remote = Remote::of(node, &source.name)?;
        remote.source.commits.lock().await.commit(node, &remote, None).await
    }
}

/// What Kafka has been given. Its lock keeps an older round from overwriting a newer one.
#[derive(Default)]
pub struct Commits {
    /// The write-backs that they are of.
    numbers: Vec<(u64, Uuid)>,
    by_group: BTreeMap<String, (Vec<ExportedOffset>, i64)>,
}

/// This node's groups that have offsets in the topics, and that the mirror selects.
pub async fn export(
    node: &Arc<Node>,
    mirror: &str,
    topics: BTreeSet<String>,
) -> Result<Vec<ExportedGroup>, ApiError> {
    let topics = Arc::new(topics);
    let shards = node.groups.read_all(node, move |shard: &GroupShard| shard.export(&topics)).await;
    let unread = |code: ErrorCode| code.because(format!("the groups here cannot be read now ({code})"));
    let groups = shards.into_iter().collect::<Result<Vec<_>, _>>().map_err(unread)?.into_iter().flatten();
    let mirror = node.view().image.mirror(mirror)?.clone();
    let settings = mirror.valid_settings()?;
    Ok(groups.filter(|group| is_selected_group(settings, &group.id)).collect())
}

fn kafka_id(topic: &Topic) -> Uuid {
    topic.record.link.as_ref().map_or(Uuid::ZERO, |link| link.source_topic_id)
}

fn numbers(image: &Image, mirror: &str) -> Vec<(u64, Uuid)> {
    write_back::topics(image, mirror)
        .filter_map(|topic| Some((topic.write_back()?.number, kafka_id(topic))))
        .collect()
}

impl Commits {
    /// The last round, for the topics of a switchover, takes nothing for granted and leaves no consumer group out.
    pub async fn commit(
        &mut self,
        node: &Arc<Node>,
        remote: &Remote,
        last_for: Option<&[String]>,
    ) -> Result<Vec<SkippedItem>, ApiError> {
        let (image, mirror, now_ms) = (node.view().image.clone(), &remote.source.name, node.env.uptime_ms());
        let numbers_now = numbers(&image, mirror);
        if last_for.is_some() || self.numbers != numbers_now {
            *self = Self { numbers: numbers_now, by_group: BTreeMap::new() };
        }
        let names = write_back::topics(&image, mirror).map(|topic| topic.name().to_owned());
        let names = last_for.map_or_else(|| names.collect(), |names| names.iter().cloned().collect());
        let (shared, mut groups): (Vec<_>, Vec<_>) =
            export(node, mirror, names).await?.into_iter().partition(|it| it.is_share);
        if let Some(unstable) = groups.iter().find(|group| group.is_unstable && last_for.is_some()) {
            return Err(ErrorCode::UNSTABLE_OFFSET_COMMIT
                .because(format!("an open transaction here holds offsets of group {:?}", unstable.id)));
        }
        let moved = shared.into_iter().filter(|group| group.offsets.iter().any(|offset| !offset.is_synced));
        let reason =
            "a share group's position is not written back, so at Kafka it goes on from where it was there";
        let mut skipped = Vec::from_iter(moved.map(|it| SkippedItem {
            name: it.id,
            reason: reason.to_owned(),
            is_fault: false,
        }));
        groups.iter_mut().for_each(|group| group.offsets.retain_mut(|offset| prepare(&image, offset)));
        let present: BTreeSet<&String> = groups.iter().map(|group| &group.id).collect();
        self.by_group.retain(|id, (_, at_ms)| now_ms - *at_ms < RENEWAL_INTERVAL_MS && present.contains(id));
        let is_due = |group: &ExportedGroup| {
            !group.offsets.is_empty()
                && self.by_group.get(&group.id).is_none_or(|(known, _)| *known != group.offsets)
        };
        groups.retain(is_due);
        if groups.is_empty() {
            return Ok(skipped);
        }
        let mut failure = cap(remote, &image, &mut groups, last_for.is_none()).await?;
        groups.retain(is_due);
        for step in groups.chunks(CONCURRENT_GROUPS) {
            // A coordinator that has been replaced must not take a group back.
            let offsets_topic = |image: &Image| image.topic(crate::groups::OFFSETS_TOPIC).cloned();
            let (is_current, now) = (node.catch_up().await, node.view().image.clone());
            let has_moved = offsets_topic(&image)
                .zip(offsets_topic(&now))
                .is_some_and(|(old, new)| !odraz_metadata::switchover::has_same_leaders(&old, &new));
            if !is_current || has_moved || numbers(&now, mirror) != self.numbers {
                return Err(
                    ErrorCode::COORDINATOR_NOT_AVAILABLE.because("the groups or topics here are changing")
                );
            }
            for (group, outcome) in
                step.iter().zip(join_all(step.iter().map(|it| commit_group(remote, &image, it))).await)
            {
                match outcome.and_then(|code| judge(&group.id, code, last_for.is_some())) {
                    Ok(None) => drop(self.by_group.insert(group.id.clone(), (group.offsets.clone(), now_ms))),
                    Ok(Some(item)) => skipped.push(item),
                    Err(error) => drop(failure.get_or_insert(error)),
                }
            }
        }
        failure.map_or(Ok(skipped), Err)
    }
}

/// Whether the offset is to be committed. One that came from Kafka may lie beyond the copy, in a tail.
fn prepare(image: &Image, offset: &mut ExportedOffset) -> bool {
    let Some(topic) = image.topic(&offset.topic) else { return false };
    let stop =
        topic.partition(offset.partition).and_then(|partition| partition.progress.as_ref()?.stop.as_ref());
    if let Some(stop) = stop.filter(|_| offset.is_synced) {
        offset.offset = offset.offset.min(stop.last_mirror_offset);
    }
    topic.write_back().is_some_and(|write_back| write_back.writable(offset.partition).is_some())
}

/// Beyond the end, a consumer at Kafka would be reset. It also makes sure that the names still mean the same topics.
/// A topic that Kafka cannot show is left out, and the error returned, as it must not hold up the others.
async fn cap(
    remote: &Remote,
    image: &Image,
    groups: &mut [ExportedGroup],
    lowers: bool,
) -> Result<Option<ApiError>, ApiError> {
    let names: BTreeSet<_> =
        groups.iter().flat_map(|group| &group.offsets).map(|it| it.topic.clone()).collect();
    let (names, mut found, mut failure) = (Vec::from_iter(names), Vec::new(), None);
    match ends::visible(remote, &names).await {
        Ok(all) => found = all,
        Err(error) if error.code == ErrorCode::BROKER_NOT_AVAILABLE || !lowers => return Err(error),
        Err(_) => {
            for name in &names {
                match ends::visible(remote, std::slice::from_ref(name)).await {
                    Ok(one) => found.extend(one),
                    Err(error) => {
                        failure =
                            Some(error.code.because(format!("the ends of {name} cannot be read: {error}")))
                    }
                }
            }
        }
    }
    found.retain(|ends| image.topic(&ends.name).is_some_and(|topic| kafka_id(topic) == ends.topic_id));
    let found: BTreeMap<_, _> = found.into_iter().map(|ends| (ends.name, ends.offsets)).collect();
    for group in groups {
        group.offsets.retain_mut(|offset| {
            match found.get(&offset.topic).and_then(|ends| ends.get(offset.partition as usize)) {
                Some(&end) if lowers && offset.offset > end => {
                    offset.offset = end;
                    // One that came from Kafka is sent only once, so it waits until it can be sent whole.
                    !offset.is_synced
                }
                end => end.is_some(),
            }
        });
    }
    Ok(failure)
}

fn lacks_group_right(groups: &str) -> String {
    format!(
        "Kafka denies authorization; grant the mirror's principal Read on group {groups} there, or add it to groups.exclude"
    )
}

/// It ends a switchover back.
pub fn uncommitted(group: &str, reason: &str) -> ApiError {
    let problem =
        format!("the offsets of group {} cannot be committed at Kafka: {reason}", group.escape_debug());
    ErrorCode::INVALID_CLUSTER_MIRROR_STATE.because(problem)
}

fn judge(group: &str, code: ErrorCode, is_last: bool) -> Result<Option<SkippedItem>, ApiError> {
    let shown = group.escape_debug().to_string();
    let reason = match code {
        ErrorCode::NONE => return Ok(None),
        _ if code.is_retriable() => {
            return Err(code.because(format!("Kafka cannot take the offsets of group {shown} now ({code})")));
        }
        ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::ILLEGAL_GENERATION | ErrorCode::REBALANCE_IN_PROGRESS => {
            "it has members at Kafka, which own its offsets there; stop them, or add it to groups.exclude"
                .to_owned()
        }
        ErrorCode::GROUP_AUTHORIZATION_FAILED => lacks_group_right(&shown),
        _ => format!("Kafka answered {code}; put that right, or add it to groups.exclude"),
    };
    match is_last {
        true => Err(uncommitted(group, &reason)),
        false => Ok(Some(SkippedItem { name: group.to_owned(), reason, is_fault: true })),
    }
}

async fn commit_group(remote: &Remote, image: &Image, group: &ExportedGroup) -> Result<ErrorCode, ApiError> {
    let find = FindCoordinatorRequest {
        key: group.id.clone(),
        coordinator_keys: vec![group.id.clone()],
        ..Default::default()
    };
    let found = remote.call(&find).await?;
    let coordinator = match found
        .coordinators
        .first()
        .map_or((found.error_code, found.node_id), |it| (it.error_code, it.node_id))
    {
        (ErrorCode::NONE, coordinator) => coordinator,
        (code, _) => return Ok(code),
    };
    let read_there = async || {
        let connection = remote.source.cluster.connect_broker(coordinator).await;
        let read = read_offsets(
            &mut connection.map_err(|it| remote.unreachable(&it))?,
            std::slice::from_ref(&group.id),
        )
        .await?;
        let there = read.into_iter().next().map_or(Err(ErrorCode::NOT_COORDINATOR), |(_, offsets)| offsets);
        Ok::<_, ApiError>(
            there.map(|all| {
                BTreeMap::from_iter(all.into_iter().map(|it| ((it.topic, it.partition), it.offset)))
            }),
        )
    };
    let key = |offset: &ExportedOffset| (offset.topic.clone(), offset.partition);
    let mut offsets = group.offsets.clone();
    if offsets.iter().any(|offset| offset.is_synced) {
        // The group may still be reading at Kafka, and be further there.
        match read_there().await? {
            Ok(there) => offsets.retain(|offset| !offset.is_synced || !there.contains_key(&key(offset))),
            Err(code) => return Ok(code),
        }
    }
    if offsets.is_empty() {
        return Ok(ErrorCode::NONE);
    }
    let topics = offsets.chunk_by(|a, b| a.topic == b.topic).map(|offsets| {
        // The epochs here mean nothing at Kafka, so each is left at -1.
        let partitions = offsets.iter().map(|it| OffsetCommitRequestPartition {
            partition_index: it.partition,
            committed_offset: it.offset,
            committed_metadata: Some(it.metadata.clone()),
            ..Default::default()
        });
        let name = offsets[0].topic.clone();
        let topic_id = image.topic(&name).map_or(Uuid::ZERO, |topic| kafka_id(topic));
        OffsetCommitRequestTopic { name, topic_id, partitions: partitions.collect() }
    });
    let request =
        OffsetCommitRequest { group_id: group.id.clone(), topics: topics.collect(), ..Default::default() };
    let code = first_error(&remote.call_broker(coordinator, &request).await?);
    let is_there_anyway = code == ErrorCode::UNKNOWN_MEMBER_ID
        && read_there()
            .await?
            .is_ok_and(|there| offsets.iter().all(|it| there.get(&key(it)) == Some(&it.offset)));
    Ok(if is_there_anyway { ErrorCode::NONE } else { code })
}

fn first_error(response: &OffsetCommitResponse) -> ErrorCode {
    let mut codes = response.topics.iter().flat_map(|topic| &topic.partitions).map(|it| it.error_code);
    codes.find(|code| code.is_error()).unwrap_or_default()
}

/// Changes nothing: Kafka judges the right to the group before it finds that the topic does not exist.
pub async fn require_group_rights(remote: &Remote, groups: &[String]) -> Result<(), ApiError> {
    let is_denied = async |group: &String| {
        let partitions = vec![OffsetCommitRequestPartition::default()];
        let topics = vec![OffsetCommitRequestTopic {
            name: NO_TOPIC.to_owned(),
            topic_id: Uuid([0xff; 16]),
            partitions,
        }];
        let response = remote
            .call(&OffsetCommitRequest { group_id: group.clone(), topics, ..Default::default() })
            .await?;
        Ok::<_, ApiError>(first_error(&response) == ErrorCode::GROUP_AUTHORIZATION_FAILED)
    };
    let mut denied = Vec::new();
    for step in groups.chunks(CONCURRENT_GROUPS) {
        for (group, outcome) in step.iter().zip(join_all(step.iter().map(&is_denied)).await) {
            denied.extend(outcome?.then_some(group));
        }
    }
    match denied.is_empty() {
        true => Ok(()),
        false => Err(ErrorCode::GROUP_AUTHORIZATION_FAILED.because(lacks_group_right(&some_of(&denied)))),
    }
}

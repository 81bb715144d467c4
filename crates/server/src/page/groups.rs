//! The groups whose offsets came from a mirror's source, and where they stand in the copy.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use odraz_coordinator::GroupShard;
use odraz_wire::mirror::SkippedItem;
use serde::Serialize;
use tokio::time::timeout;

use super::rpc::{GroupStanding, NodeGroups, ReadNodeGroups, TopicEnds};
use super::topics::{Ranked, Topic};
use super::{clipped, known};
use crate::groups::{OFFSETS_TOPIC, SourceOffset};
use crate::node::Node;

const PATIENCE: Duration = Duration::from_secs(2);
const NAMED_TOPICS: usize = 3;
/// The more offsets there are, the longer a reading is kept.
const OFFSETS_PER_KEPT_MS: i64 = 10;
const MAX_KEPT_MS: i64 = 60_000;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Group {
    pub name: String,
    topics: Vec<String>,
    topic_count: i32,
    partition_count: i32,
    unread: Option<i64>,
    ahead: Option<i64>,
    /// Why the last sync passed it over.
    skipped: Option<String>,
    is_fault: bool,
}

#[derive(Debug, Default)]
pub struct Groups {
    /// The worst first.
    pub rows: Vec<Group>,
    /// A coordinator did not answer, or is of a release that does not know the call.
    pub is_incomplete: bool,
    /// By the node's uptime.
    pub kept_until_ms: i64,
}

pub async fn gather(node: &Arc<Node>, topics: &Ranked<Topic>, skipped: &[SkippedItem]) -> Groups {
    let ends_of = |topic: &Topic| {
        let mut ends = Vec::new();
        for partition in &topic.partitions.rows {
            ends.resize(partition.index.max(0) as usize, -1);
            ends.push(partition.destination_offset.unwrap_or(-1));
        }
        TopicEnds { name: topic.name.clone(), ends }
    };
    let request = &ReadNodeGroups { topics: topics.rows.iter().map(ends_of).collect() };
    let image = &node.view().image;
    let shards = image.topic(OFFSETS_TOPIC).into_iter().flat_map(|topic| &topic.partitions);
    let coordinators: BTreeSet<i32> = shards.map(|partition| partition.leader).collect();
    let ask = |id: i32| async move {
        match id == node.id() {
            true => timeout(PATIENCE, own_groups(node, request)).await.ok(),
            false => timeout(PATIENCE, node.peers.call_broker(image, id, request)).await.ok()?.ok(),
        }
    };
    let (mut by_name, mut is_incomplete, mut offset_count) = (BTreeMap::new(), false, 0);
    for reply in join_all(coordinators.into_iter().map(ask)).await {
        is_incomplete |= reply.as_ref().is_none_or(|reply| reply.is_incomplete);
        for standing in reply.unwrap_or_default().groups {
            offset_count += i64::from(standing.partition_count);
            let GroupStanding { name, topics, topic_count, partition_count, unread, ahead } = standing;
            let (unread, ahead) = (known(unread), known(ahead));
            by_name.insert(
                name,
                Group { topics, topic_count, partition_count, unread, ahead, ..Default::default() },
            );
        }
    }
    for item in skipped {
        let group = by_name.entry(item.name.clone()).or_default();
        (group.skipped, group.is_fault) = (Some(clipped(&item.reason)), item.is_fault);
    }
    let mut rows: Vec<_> =
        by_name.into_iter().map(|(name, group)| Group { name: clipped(&name), ..group }).collect();
    rows.sort_by_key(|group| (!group.is_fault, group.skipped.is_none()));
    let kept_until_ms = node.env.uptime_ms() + (offset_count / OFFSETS_PER_KEPT_MS).min(MAX_KEPT_MS);
    Groups { rows, is_incomplete, kept_until_ms }
}

/// Those that this node coordinates.
pub async fn own_groups(node: &Arc<Node>, request: &ReadNodeGroups) -> NodeGroups {
    let ends = request.topics.iter().map(|topic| (topic.name.clone(), topic.ends.clone()));
    let ends = Arc::new(BTreeMap::from_iter(ends));
    let read = move |shard: &GroupShard| standings(shard.synced_offsets(), &ends);
    let shards = node.groups.read_all(node, read).await;
    let is_incomplete = shards.iter().any(Result::is_err);
    NodeGroups { groups: shards.into_iter().flatten().flatten().collect(), is_incomplete }
}

fn standings(offsets: Vec<(String, SourceOffset)>, ends: &BTreeMap<String, Vec<i64>>) -> Vec<GroupStanding> {
    let mut groups = BTreeMap::<String, (GroupStanding, BTreeSet<String>)>::new();
    for (group, synced) in offsets {
        let Some(ends) = ends.get(&synced.topic) else { continue };
        let end = usize::try_from(synced.partition).ok().and_then(|index| known(*ends.get(index)?));
        let (standing, topics) = groups.entry(group).or_default();
        standing.partition_count += 1;
        topics.insert(synced.topic);
        (standing.unread, standing.ahead) = match end.filter(|_| standing.unread >= 0) {
            Some(end) => (
                standing.unread.saturating_add(end.saturating_sub(synced.offset).max(0)),
                standing.ahead.saturating_add(synced.offset.saturating_sub(end).max(0)),
            ),
            None => (-1, -1),
        };
    }
    let finish = |(name, (standing, topics)): (String, (GroupStanding, BTreeSet<String>))| GroupStanding {
        name,
        topic_count: topics.len() as i32,
        topics: topics.into_iter().take(NAMED_TOPICS).collect(),
        ..standing
    };
    groups.into_iter().map(finish).collect()
}

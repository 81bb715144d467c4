//! The group coordinator, and what mirrors ask of it.

use std::sync::Arc;
use std::time::Duration;

use odraz_coordinator::GroupShard;
pub use odraz_coordinator::{SourceOffset, SyncOutcome};
use odraz_settings::GroupSettings;
use odraz_wire::ErrorCode;

use crate::coordination::{Coordinator, StateTopic};
use crate::node::Node;

pub const OFFSETS_TOPIC: &str = "__consumer_offsets";

pub type Groups = Coordinator<GroupShard>;

pub fn coordinator(settings: &GroupSettings) -> Groups {
    let configs = [
        ("cleanup.policy", "compact".to_owned()),
        ("compression.type", "producer".to_owned()),
        ("segment.bytes", settings.topic_segment_bytes.to_string()),
    ];
    let topic = StateTopic {
        name: OFFSETS_TOPIC,
        partition_count: settings.topic_partitions,
        configs: configs.into_iter().map(|(key, value)| (key.to_owned(), value)).collect(),
        commit_timeout: Duration::from_millis(settings.commit_timeout_ms),
    };
    Coordinator::new(topic, |node, _| GroupShard::new(node.settings.groups.clone()))
}

pub async fn run(node: Arc<Node>) {
    node.groups.follow_leadership(&node).await;
}

/// Whether this node is the group's coordinator.
pub async fn coordinates(node: &Arc<Node>, group: &str) -> Result<bool, ErrorCode> {
    node.groups.ensure_topic(node).await.map_err(|error| error.code)?;
    Ok(node
        .groups
        .partition_of(&node.view().image, group)
        .is_some_and(|partition| partition.leader == node.id()))
}

/// Stores what a mirror has read at its source. `previous_round_wall_ms` is when it last looked.
pub async fn sync_offsets(
    node: &Arc<Node>,
    group: &str,
    is_share: bool,
    offsets: Vec<SourceOffset>,
    previous_round_wall_ms: Option<i64>,
) -> Result<SyncOutcome, ErrorCode> {
    let id = group.to_owned();
    let sync = if is_share { GroupShard::sync_share_offsets } else { GroupShard::sync_offsets };
    node.groups
        .ask(node, group, move |shard, turn| sync(shard, &id, offsets, previous_round_wall_ms, turn))
        .await
}

/// The offsets that are still as a source had them, not clamped, with their groups. It covers the shards that this
/// node leads and can load.
pub async fn synced_offsets(node: &Arc<Node>) -> Vec<(String, SourceOffset)> {
    node.groups.read_all(node, GroupShard::synced_offsets).await.into_iter().flatten().flatten().collect()
}

/// Whether another node is known to coordinate the group.
pub fn is_elsewhere(node: &Node, group: &str) -> bool {
    let view = node.view();
    node.groups
        .partition_of(&view.image, group)
        .is_some_and(|partition| partition.leader >= 0 && partition.leader != node.id())
}

//! The cluster as this node sees it, and the node's part in replication, the quorum and groups.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use odraz_coordinator::GroupShard;
use odraz_quorum::QuorumStatus;
use odraz_wire::cluster::PartitionAtRisk;
use odraz_wire::messages::ListGroupsRequest;
use prometheus_client::encoding::DescriptorEncoder;

use super::table::Value::{Counter, Gauge};
use super::table::{Rows, Table, flag, labels, total};
use crate::api::partitions_at_risk;
use crate::http::unreadiness;
use crate::node::Node;
use crate::replicas::View;
use crate::throttle::node_rate;

/// A coordinator that is loading, or cannot commit, does not answer.
const GROUPS_PATIENCE: Duration = Duration::from_secs(2);
const GROUP_TYPES: [&str; 3] = ["classic", "consumer", "share"];

pub(super) struct Standing {
    node: Arc<Node>,
    /// `None` until the node has joined its cluster.
    view: Option<Arc<View>>,
    at_risk: Vec<PartitionAtRisk>,
    quorum: QuorumStatus,
}

impl Standing {
    fn count(&self, count: fn(&View) -> usize) -> Option<f64> {
        Some(count(self.view.as_ref()?) as f64)
    }

    fn at_risk(&self, applies: fn(&&PartitionAtRisk) -> bool) -> Option<f64> {
        self.view.as_ref().map(|_| self.at_risk.iter().filter(applies).count() as f64)
    }
}

#[rustfmt::skip]
pub(super) const CLUSTER: Table<Standing> = Table { labels: &[], metrics: &[
    ("odraz_cluster_active_brokers", Gauge(|s| s.count(|view| view.image.active_brokers().count())), "Brokers that are neither fenced nor stopped"),
    ("odraz_cluster_registered_brokers", Gauge(|s| s.count(|view| view.image.brokers.len())), "Brokers, running or not"),
    ("odraz_cluster_topics", Gauge(|s| s.count(|view| view.image.topics.len())), "Topics"),
    ("odraz_cluster_partitions", Gauge(|s| s.count(|view| view.image.topics.values().map(|topic| topic.partitions.len()).sum())), "Partitions"),
    ("odraz_cluster_leaderless_partitions", Gauge(|s| s.at_risk(|p| p.leader_id < 0)), "Partitions without a leader"),
    ("odraz_cluster_below_min_isr_partitions", Gauge(|s| s.at_risk(|p| p.is_below_min_isr)), "Partitions below min.insync.replicas"),
    ("odraz_cluster_under_replicated_partitions", Gauge(|s| s.at_risk(|p| p.is_under_replicated)), "Partitions with a replica out of sync"),
    ("odraz_cluster_quorum_has_leader", Gauge(|s| flag(s.quorum.leader.is_some())), "1 while this node hears a leader of the metadata quorum"),
    ("odraz_cluster_quorum_voters", Gauge(|s| s.view.as_ref().map(|_| s.quorum.voters.len() as f64)), "Voters of the metadata quorum"),
]};

#[rustfmt::skip]
pub(super) const NODE: Table<Standing> = Table { labels: &[], metrics: &[
    ("odraz_ready", Gauge(|s| flag(unreadiness(&s.node).is_none())), "1 while /readyz answers 200"),
    ("odraz_quorum_is_leader", Gauge(|s| flag(s.quorum.leader == Some(s.node.id()))), "1 while this node leads the metadata quorum"),
    ("odraz_quorum_term", Gauge(|s| Some(s.quorum.term as f64)), "The quorum's term, which rises with each election"),
    ("odraz_metadata_version", Gauge(|s| s.view.as_ref().map(|view| view.image.version as f64)), "Changes of the metadata that this node acts on"),
    ("odraz_replicas", Gauge(|s| s.count(|view| view.replicas.len())), "Replicas that are open here"),
    ("odraz_leader_replicas", Gauge(|s| s.count(|view| view.replicas.values().filter(|replica| replica.role().leads).count())), "Partitions that this node leads"),
    ("odraz_offline_replicas", Gauge(|s| s.count(|view| view.offline.len())), "Replicas that cannot be opened here"),
    ("odraz_isr_shrinks_total", Counter(|s| total(&s.node.traffic.isr_shrinks)), "Replicas that left the ISR of a partition led here"),
    ("odraz_isr_expands_total", Counter(|s| total(&s.node.traffic.isr_expands)), "Replicas that joined it"),
    ("odraz_failed_log_dirs", Gauge(|s| Some(s.node.data_dirs.log_dirs.iter().filter(|dir| dir.failure().is_some()).count() as f64)), "Data folders of this node that have failed"),
    ("odraz_access_denials_total", Counter(|s| Some(s.node.denials.total() as f64)), "Rights that a client needed and lacked"),
    ("odraz_throttle_bytes_per_second", Gauge(|s| Some(node_rate(&s.node, &s.view.as_ref()?.image)? as f64)), "The rate for all mirrors of this node, if one is set"),
]};

#[rustfmt::skip]
pub(super) const FOLLOWERS: Table<Option<i64>> = Table { labels: &["follower"], metrics: &[
    ("odraz_follower_lag_records", Gauge(|lag| lag.map(|lag| lag as f64)), "Offsets that a broker lacks of the partitions led here, once it has fetched each of them"),
]};

#[rustfmt::skip]
pub(super) const GROUPS: Table<f64> = Table { labels: &["type", "state"], metrics: &[
    ("odraz_groups", Gauge(|count| Some(*count)), "Groups that this node coordinates"),
]};

/// Empty unless every shard answers, as a part would pass for all.
pub(super) async fn count_groups(node: &Arc<Node>) -> Rows<f64> {
    let list = |shard: &GroupShard| shard.list(&ListGroupsRequest::default());
    let shards = tokio::time::timeout(GROUPS_PATIENCE, node.groups.read_all(node, list)).await;
    let shards = shards.ok().filter(|_| node.view().is_ready());
    let Some(shards) = shards.and_then(|shards| shards.into_iter().collect::<Result<Vec<_>, _>>().ok())
    else {
        return Rows::new();
    };
    let mut counts = BTreeMap::from(GROUP_TYPES.map(|kind| (labels([kind, "Stable"]), 0.0)));
    for group in shards.into_iter().flatten() {
        *counts.entry(vec![group.group_type, group.group_state]).or_default() += 1.0;
    }
    counts.into_iter().collect()
}

pub(super) fn encode(
    encoder: &mut DescriptorEncoder<'_>,
    node: &Arc<Node>,
    view: &Arc<View>,
    groups: &Rows<f64>,
) -> fmt::Result {
    let standing = Standing {
        node: node.clone(),
        view: view.is_ready().then(|| view.clone()),
        at_risk: partitions_at_risk(&view.image),
        quorum: node.metadata.quorum.status(),
    };
    let rows = [(Vec::new(), standing)];
    CLUSTER.encode(encoder, &rows)?;
    NODE.encode(encoder, &rows)?;
    FOLLOWERS.encode(encoder, &follower_lags(node, view))?;
    GROUPS.encode(encoder, groups)
}

fn follower_lags(node: &Node, view: &View) -> Rows<Option<i64>> {
    let mut lags = BTreeMap::<i32, Option<i64>>::new();
    for replica in view.replicas.values() {
        let role = replica.role();
        // A log's end can lie beyond its last batch, where no follower's fetch ever gets.
        let data_end = replica.reader.last_batch().map_or(0, |batch| batch.next_offset());
        for &follower in role.partition.replicas.iter().filter(|id| role.leads && **id != node.id()) {
            let lag = replica.follower_position(follower).map(|position| (data_end - position.end).max(0));
            let sum = lags.entry(follower).or_insert(Some(0));
            *sum = sum.zip(lag).map(|(sum, lag)| sum.saturating_add(lag));
        }
    }
    lags.into_iter().map(|(follower, lag)| (vec![follower.to_string()], lag)).collect()
}

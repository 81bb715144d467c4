//! Logs what a new image changes, with the cause. A partition's changes are told by its leader.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use odraz_metadata::{Image, MirrorState, PartitionRecord, Progress, Topic, switchover};
use tracing::{error, info};

use super::Role;
use crate::node::Node;
use crate::throttle::node_rate;

/// `old` is `None` for a partition that has just come to this node.
pub(super) fn log_partition(node: &Node, image: &Image, topic: &Topic, old: Option<&Role>, new: &Role) {
    let (old, new) = (old.map(|old| &*old.partition), &*new.partition);
    if new.leader != node.id() {
        return;
    }
    if let Some(old) = old {
        log_leader(image, topic.name(), old, new);
        log_isr(node, image, topic.name(), old, new);
    }
    let from = old.and_then(PartitionRecord::mirror_state);
    let Some(progress) = new.progress.as_ref().filter(|progress| Some(progress.state) != from) else {
        return;
    };
    let mirror = topic.record.link.as_ref().map(|link| link.mirror.as_str());
    let is_switchover = (mirror.and_then(|mirror| switchover::running(image, mirror)))
        .is_some_and(|running| running.status.topics.iter().any(|name| name == topic.name()));
    let cause = progress.error.as_deref().unwrap_or_else(|| cause_of_state(from, progress, is_switchover));
    let (event, topic, partition) = ("partition_state", topic.name(), new.index);
    let (from, to) = (from.map(MirrorState::name), progress.state.name());
    if progress.error.is_some() {
        error!(event, mirror, topic, partition, from, to, cause, "{topic}-{partition} is {to}");
    } else {
        info!(event, mirror, topic, partition, from, to, cause, "{topic}-{partition} is {to}");
    }
}

/// An image may pass over a state, so `from` is not always the one just before.
fn cause_of_state(from: Option<MirrorState>, progress: &Progress, is_switchover: bool) -> &'static str {
    use MirrorState::*;
    match (from, progress.state) {
        (_, Stopping) if is_switchover => "a switchover has copied all that the source holds",
        (_, Stopping) => "a failover was asked for",
        (_, Stopped) => "the copy has ended, and the partition takes writes",
        (Some(Pausing), Paused) => "its fetcher has stopped",
        (_, Pausing | Paused) => "it was paused, or has come to match topics.exclude",
        (_, EpochFencing) => "the source's leader epoch has come close to the local one",
        (_, UleRecovery) => "the source has lost records, and mirror.unclean.leader.election.enable is set",
        (_, Failed) => "unknown",
        (Some(Pausing | Paused), _) => "it was resumed",
        (Some(Failed), _) => "it was recovered, or started again",
        (Some(EpochFencing), Mirroring) => "the local leader epoch is clear of the source's",
        (Some(LogAlignment | UleRecovery), Mirroring) => "its log is aligned with the source's",
        _ => "its topic was started",
    }
}

fn log_leader(image: &Image, topic: &str, old: &PartitionRecord, new: &PartitionRecord) {
    let (partition, from, to) = (new.index, old.leader, new.leader);
    let cause = match from {
        _ if from == to => return,
        ..0 => "it had no leader",
        _ if !image.is_active(from) => "its leader's broker has stopped or been fenced",
        _ if !new.isr.contains(&from) => "its leader has left the in-sync replicas",
        _ => "a reassignment or an election has chosen this broker",
    };
    info!(event = "partition_leader", topic, partition, from, to, cause, "{topic}-{partition} is led here");
}

fn log_isr(node: &Node, image: &Image, topic: &str, old: &PartitionRecord, new: &PartitionRecord) {
    let partition = new.index;
    for &broker in old.isr.iter().filter(|id| !new.isr.contains(id)) {
        let cause = match broker {
            _ if !new.replicas.contains(&broker) => "its replica was reassigned",
            _ if !image.is_active(broker) => "it has stopped or been fenced",
            _ if new.offline.contains(&broker) => "it cannot open its log",
            _ => "it has fallen behind, or restarted",
        };
        node.traffic.isr_shrinks.fetch_add(1, Ordering::Relaxed);
        info!(
            event = "isr_shrink",
            topic, partition, broker, cause, "{topic}-{partition} has lost an in-sync replica"
        );
    }
    for &broker in new.isr.iter().filter(|id| !old.isr.contains(id)) {
        node.traffic.isr_expands.fetch_add(1, Ordering::Relaxed);
        let cause = "it has caught up";
        info!(
            event = "isr_expand",
            topic, partition, broker, cause, "{topic}-{partition} has gained an in-sync replica"
        );
    }
}

/// Mirrors and the throttle. Before the node's first image, only a throttle is news.
pub(super) fn log_cluster(node: &Node, old: &Image, new: &Image) {
    let (from, to) = (node_rate(node, old).filter(|_| old.version > 0), node_rate(node, new));
    match to {
        _ if from == to => {}
        Some(rate) => {
            info!(event = "throttle", from, to, "mirrors copy at most {rate} bytes per second here")
        }
        None => info!(event = "throttle", from, "this node no longer limits the rate of all mirrors"),
    }
    if old.version == 0 || old.mirrors.ptr_eq(&new.mirrors) {
        return;
    }
    for mirror in old.mirrors.keys().filter(|name| !new.mirrors.contains_key(*name)).map(String::as_str) {
        info!(event = "mirror_deleted", mirror, "mirror {mirror} has been deleted");
    }
    for (mirror, now) in new.mirrors.iter().map(|(name, now)| (name.as_str(), now)) {
        let Some(before) = old.mirrors.get(mirror) else {
            info!(event = "mirror_created", mirror, "mirror {mirror} has been created");
            continue;
        };
        if !Arc::ptr_eq(before, now) && before.record.configs != now.record.configs {
            // Values may be secrets, and so may a key that nobody knows.
            let known =
                odraz_settings::CLIENT_KEYS.iter().chain(odraz_settings::MIRROR_KEYS).map(|def| def.name);
            let differs = |key: &&str| before.record.configs.0.get(*key) != now.record.configs.0.get(*key);
            let keys = Vec::from_iter(known.filter(differs).collect::<BTreeSet<_>>()).join(",");
            info!(event = "mirror_altered", mirror, keys, "mirror {mirror} has been altered");
        }
    }
}

//! Has each sync of a mirror run one whole new round, on every broker.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::try_join_all;
use odraz_metadata::Image;
use odraz_metadata::switchover::has_same_leaders;
use odraz_wire::mirror::SkippedItem;
use odraz_wire::{ApiError, ErrorCode};

use super::rpc::{self, SwitchoverStepRequest, SyncRound};
use super::some_of;
use crate::groups::OFFSETS_TOPIC;
use crate::node::Node;

const MAX_REASONS_PER_SYNC: usize = 10;
const SYNCS: [&str; 5] = ["topics", "configs", "acls", "groups", "share-groups"];

pub async fn sync_here(node: &Arc<Node>, mirror: &str) -> Result<Vec<SyncRound>, ApiError> {
    let rounds = node.sources.get(node, mirror)?.sync_now(node).await?;
    Ok(rounds.into_iter().map(|(error_code, outcome)| SyncRound { error_code, outcome }).collect())
}

/// Returns what the operator should know. Fails if something of these topics may have been missed.
pub(super) async fn sync_everywhere(
    node: &Arc<Node>,
    mirror: &str,
    topics: &[String],
) -> Result<Vec<String>, ApiError> {
    let image = node.view().image.clone();
    let request = SwitchoverStepRequest { synced_mirror: Some(mirror.to_owned()), ..Default::default() };
    let asked = image.active_brokers().map(|broker| rpc::ask(node, &image, broker.id, request.clone()));
    let rounds: Vec<_> = try_join_all(asked).await?.into_iter().flat_map(|answer| answer.syncs).collect();
    let is_whole = SYNCS.iter().all(|name| rounds.iter().any(|round| round.outcome.name == *name));
    if !is_whole {
        return Err(unsteady_coordinators());
    }
    require_same_coordinators(node, &image).await?;
    let mut notices = Vec::new();
    for round in rounds.iter().filter(|round| SYNCS.contains(&round.outcome.name.as_str())) {
        notices.extend(judge(round, topics)?);
    }
    Ok(notices)
}

/// A group whose coordinator moves during a round can be left out by both.
pub(super) async fn require_same_coordinators(node: &Node, before: &Image) -> Result<(), ApiError> {
    match node.catch_up().await && has_same_coordinators(before, &node.view().image) {
        true => Ok(()),
        false => Err(unsteady_coordinators()),
    }
}

fn unsteady_coordinators() -> ApiError {
    ErrorCode::COORDINATOR_NOT_AVAILABLE
        .because("the groups here lack a steady coordinator; see `odraz cluster status`")
}

fn has_same_coordinators(before: &Image, after: &Image) -> bool {
    match (before.topic(OFFSETS_TOPIC), after.topic(OFFSETS_TOPIC)) {
        (Some(old), Some(new)) => {
            has_same_leaders(old, new) && old.partitions.iter().all(|it| before.is_active(it.leader))
        }
        (old, new) => old.is_none() && new.is_none(),
    }
}

fn judge(SyncRound { error_code, outcome }: &SyncRound, topics: &[String]) -> Result<Vec<String>, ApiError> {
    let name = outcome.name.as_str();
    match &outcome.error_message {
        // A mirror that may not list ACLs has never had any.
        Some(error) if name == "acls" && *error_code == ErrorCode::CLUSTER_AUTHORIZATION_FAILED => {
            return Ok(vec![format!("the ACLs are not synced: {error}")]);
        }
        Some(error) => return Err(error_code.because(format!("the sync of {name} fails: {error}"))),
        None => {}
    }
    let is_of_groups = name.ends_with("groups");
    let is_missed = |item: &&SkippedItem| item.is_fault && (is_of_groups || topics.contains(&item.name));
    if let Some(item) = outcome.skipped.iter().find(is_missed) {
        let advice = if is_of_groups { ", or add it to groups.exclude" } else { "" };
        let problem =
            format!("the sync of {name} skips {}: {}{advice}", item.name.escape_debug(), item.reason);
        return Err(ErrorCode::INVALID_CLUSTER_MIRROR_STATE.because(problem));
    }
    let mut by_reason = BTreeMap::<&String, Vec<&String>>::new();
    for item in outcome.skipped.iter().filter(|item| item.is_fault || is_of_groups) {
        by_reason.entry(&item.reason).or_default().push(&item.name);
    }
    let shown = by_reason.iter().take(MAX_REASONS_PER_SYNC);
    Ok(shown
        .map(|(reason, names)| format!("the sync of {name} skips {}: {reason}", some_of(names)))
        .collect())
}

//! Compacts one log at a time, the dirtiest first, so that there is only one map of keys.

use std::sync::Arc;

use odraz_log::CompactionPolicy;
use tokio_util::sync::CancellationToken;
use tracing::debug;

use super::{Failures, is_stopping};
use crate::node::Node;
use crate::replicas::{Replica, Role, WriteError};
use crate::write_back::Hold;

pub(super) async fn compact_logs(node: Arc<Node>) {
    // A pass runs on a thread, which learns from this that the task has been dropped.
    let stop = CancellationToken::new();
    let _stop_on_drop = stop.clone().drop_guard();
    let mut failures = Failures::default();
    loop {
        let mut has_advanced = false;
        for replica in due_replicas(&node) {
            let (node_there, replica_there, stop) = (node.clone(), replica.clone(), stop.clone());
            let result = node.workers.aside(move || run_pass(&node_there, &replica_there, &stop)).await;
            failures.note(&replica, "compaction", &result);
            has_advanced |= result.unwrap_or(false);
        }
        if !has_advanced {
            tokio::time::sleep(node.settings.cleaner.backoff).await;
        }
    }
}

/// `None` if the replica is not to be compacted now.
fn policy(node: &Node, replica: &Replica, role: &Role) -> Option<CompactionPolicy> {
    let (settings, partition) = (&role.rules.settings, &role.partition);
    // Records that are about to be cut must not supersede those that stay.
    let awaits_cut = role.owes_cut || partition.alignment().is_some();
    let policy = (settings.compact && !is_stopping(role) && !awaits_cut).then(|| CompactionPolicy {
        min_dirty_ratio: settings.min_cleanable_dirty_ratio,
        min_lag_ms: settings.min_compaction_lag_ms,
        max_lag_ms: settings.max_compaction_lag_ms.max(1),
        delete_retention_ms: settings.delete_retention_ms,
        // A replica that missed them would keep deleted keys, and misjudge its open transactions.
        keeps_tombstones_and_markers: partition.replicas.iter().any(|id| !partition.isr.contains(id)),
        key_map_bytes: node.settings.cleaner.dedupe_buffer_bytes,
        ..CompactionPolicy::default()
    })?;
    Some(Hold::of(&node.view().image, replica).map_or(policy, |hold| hold.limit_compaction(policy)))
}

fn due_replicas(node: &Node) -> Vec<Arc<Replica>> {
    let now_ms = node.env.wall_ms();
    let with_need = |replica: &Arc<Replica>| {
        Some((
            replica.reader.compaction_need(&policy(node, replica, &replica.role())?, now_ms)?,
            replica.clone(),
        ))
    };
    let mut due: Vec<_> = node.view().replicas.values().filter_map(with_need).collect();
    due.sort_by(|(left, _), (right, _)| right.total_cmp(left));
    due.into_iter().map(|(_, replica)| replica).collect()
}

/// Returns whether more of the log is clean than before. Blocks.
fn run_pass(node: &Node, replica: &Replica, stop: &CancellationToken) -> Result<bool, WriteError> {
    let (planned_policy, pass, before) = replica.write(|log, role| {
        let policy = policy(node, replica, role).ok_or(WriteError::Fenced)?;
        Ok((policy, log.plan_compaction(&policy, node.env.wall_ms())?, log.cleaned_offset()))
    })?;
    let Some(mut pass) = pass else { return Ok(false) };
    let still_applies = |role: &Role| {
        let no_further = |now: CompactionPolicy| CompactionPolicy {
            cleanable_below: now.cleanable_below.min(planned_policy.cleanable_below),
            ..now
        };
        policy(node, replica, role).map(no_further) == Some(planned_policy)
    };
    let (mut goes_on, mut cleaned) = (true, before);
    while goes_on && pass.prepare(&|| !stop.is_cancelled() && still_applies(&replica.role()))? {
        (goes_on, cleaned) = replica
            .write(|log, role| Ok((still_applies(role) && log.swap(&mut pass), log.cleaned_offset())))?;
        // This frees the old files, so a pass needs room for only one segment.
        replica.flush()?;
    }
    debug!("{replica}: compaction has reached offset {cleaned}");
    Ok(cleaned > before)
}

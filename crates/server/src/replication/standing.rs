//! Tells the metadata what only this node knows about its replicas: which followers and mirrors are in sync with
//! those that it leads, which it cannot open, and how far its logs reach when no replica is trusted.

use std::sync::Arc;
use std::time::Duration;

use odraz_metadata::cluster::require_failback_level;
use odraz_metadata::elections::{self, IsrChange};
use odraz_metadata::synchrony::{MirrorChange, change_mirrors};
use odraz_metadata::{Draft, LocalEpoch, LogEnd, PartitionId};
use odraz_wire::ApiError;
use tokio::time::sleep;
use tracing::{info, warn};

use crate::cluster::membership::own_record;
use crate::node::Node;
use crate::replicas::{Replica, View};

const MAX_REVIEW_INTERVAL: Duration = Duration::from_secs(1);
/// Gathers the followers that catch up together into one change, and keeps a refused change from spinning.
const PAUSE: Duration = Duration::from_millis(20);

enum Finding {
    Isr(Arc<Replica>, IsrChange),
    Mirrors(Arc<Replica>, MirrorChange),
    Offline(bool),
    LogEnd(LogEnd),
}

pub async fn report_standing(node: Arc<Node>) {
    let mut views = node.views.subscribe();
    let interval = (node.settings.cluster.replica_lag_max / 4).min(MAX_REVIEW_INTERVAL);
    loop {
        let view = views.borrow_and_update().clone();
        let mut findings = findings(&node, &view);
        let has_mirrors = review_mirrors(&node, &view, &mut findings);
        if !findings.is_empty() {
            // A change whose outcome is unknown may still take effect, so it is asked for until there is an answer.
            while let Err(error) = node.update(|draft| store(&node, draft, &findings)).await {
                warn!("cannot store the standing of {} replicas: {error}", findings.len());
                sleep(interval).await;
            }
            for (_, epoch, finding) in &findings {
                if let Finding::Isr(replica, change) = finding {
                    replica.resolve_isr_change(*epoch, change);
                    change
                        .remove
                        .iter()
                        .for_each(|id| info!("{replica}: broker {id} has fallen behind, and leaves the ISR"));
                } else if let Finding::Mirrors(replica, change) = finding {
                    replica.resolve_mirror_change(*epoch, change, node.env.uptime_ms());
                    log_mirror_change(replica, change);
                }
            }
        }
        tokio::select! {
            biased;
            changed = views.changed() => if changed.is_err() { return },
            () = node.follower_caught_up.notified() => {}
            () = sleep(interval), if view.image.brokers.len() > 1 || has_mirrors => continue,
        }
        sleep(PAUSE).await;
    }
}

fn findings(node: &Node, view: &View) -> Vec<(PartitionId, LocalEpoch, Finding)> {
    let (max_lag_ms, now_ms) =
        (node.settings.cluster.replica_lag_max.as_millis() as i64, node.env.uptime_ms());
    let mut findings = Vec::new();
    for replica in view.replicas.values() {
        let role = replica.role();
        let partition = &role.partition;
        let finding = if partition.offline.contains(&node.id()) {
            Some(Finding::Offline(false))
        } else if role.owes_cut {
            None
        } else if partition.compares_logs() && !partition.log_ends.iter().any(|end| end.broker == node.id()) {
            let epoch = replica.reader.last_batch().map_or(-1, |batch| batch.partition_leader_epoch);
            let log = replica.reader.offsets();
            let epoch_start = replica
                .reader
                .end_offset_for_epoch(epoch.saturating_sub(1))
                .map_or(log.start, |(_, end)| end);
            Some(Finding::LogEnd(LogEnd { broker: node.id(), epoch, epoch_start, offset: log.end }))
        } else {
            replica
                .review_isr(&view.image, max_lag_ms, now_ms)
                .map(|change| Finding::Isr(replica.clone(), change))
        };
        findings.extend(finding.map(|finding| (replica.id, partition.leader_epoch, finding)));
    }
    // A partition with no other replica gains nothing from an election.
    let newly_offline = view
        .offline
        .keys()
        .filter_map(|id| view.image.partition(*id))
        .filter(|partition| partition.replicas.len() > 1 && !partition.offline.contains(&node.id()));
    findings.extend(
        newly_offline.map(|partition| (partition.id(), partition.leader_epoch, Finding::Offline(true))),
    );
    findings
}

/// Says whether any partition has a mirror to watch.
fn review_mirrors(node: &Node, view: &View, findings: &mut Vec<(PartitionId, LocalEpoch, Finding)>) -> bool {
    let (mut has_mirrors, now_ms) = (false, node.env.uptime_ms());
    for replica in view.replicas.values() {
        let epoch = replica.role().partition.leader_epoch;
        let Some(change) = replica.review_mirrors(now_ms) else { continue };
        has_mirrors = true;
        if change != MirrorChange::default() {
            findings.push((replica.id, epoch, Finding::Mirrors(replica.clone(), change)));
        }
    }
    has_mirrors
}

fn log_mirror_change(replica: &Replica, change: &MirrorChange) {
    let role = replica.role();
    for id in change.add.iter().filter(|id| role.insync_mirrors().contains(id)) {
        info!(
            event = "mirror_in_sync",
            topic = &*replica.topic,
            partition = replica.id.index,
            "{replica}: {id} is in sync"
        );
    }
    for id in change.remove.iter().filter(|id| !role.insync_mirrors().contains(id)) {
        warn!(
            event = "mirror_out_of_sync",
            topic = &*replica.topic,
            partition = replica.id.index,
            "{replica}: {id} has been behind or silent for mirror.lag.time.max.ms, and is no longer in sync"
        );
    }
}

fn store(
    node: &Node,
    draft: &mut Draft,
    findings: &[(PartitionId, LocalEpoch, Finding)],
) -> Result<(), ApiError> {
    if own_record(node, draft.image()).is_none() {
        return Ok(());
    }
    let may_store_mirrors = require_failback_level(draft.image()).is_ok();
    for (id, epoch, finding) in findings {
        elections::edit_partition(draft, *id, |partition, rules| match finding {
            _ if partition.leader_epoch != *epoch => {}
            Finding::Isr(_, change) => elections::change_isr(partition, change, rules),
            Finding::Mirrors(_, change) if may_store_mirrors || change.add.is_empty() => {
                change_mirrors(partition, change)
            }
            Finding::Mirrors(..) => {}
            Finding::Offline(is_offline) => elections::set_offline(partition, node.id(), *is_offline, rules),
            Finding::LogEnd(end) => elections::offer_log(partition, end.clone(), rules),
        });
    }
    Ok(())
}

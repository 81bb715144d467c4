//! The periodic work on every log.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::join_all;
use odraz_metadata::{MirrorState, PartitionId};
use tracing::error;

use super::{Replica, WriteError};
use crate::node::Node;

/// The source can resend what a mirror loses, but the source may be what has just died.
const FLUSH_INTERVAL: Duration = Duration::from_secs(1);
/// Other logs are flushed, as in Kafka, only to bound the work of recovery, unless their `flush.ms` asks for more.
const LAZY_FLUSH_SECONDS: i64 = 30;
const LAZY_FLUSH_BYTES: u64 = 128 << 20;
/// A disk merges syncs that run at the same time.
const CONCURRENT_FLUSHES: usize = 16;
const FLUSHES_PER_THREAD: usize = 64;
/// How often to look for folders that have gone while nothing is written. A failed write is seen sooner.
const PROBE_SECONDS: i64 = 3;

pub async fn run_upkeep(node: Arc<Node>) {
    let mut failing = BTreeSet::<PartitionId>::new();
    for second in 1.. {
        node.env.tick(FLUSH_INTERVAL).await;
        check_disks(&node, second % PROBE_SECONDS == 0).await;
        let has_work = |replica: &&Arc<Replica>| {
            is_flush_due(replica, second) || !replica.delayed_starts.lock().is_empty()
        };
        let due: Vec<Arc<Replica>> = node.view().replicas.values().filter(has_work).cloned().collect();
        if due.is_empty() {
            continue;
        }
        let now_ms = node.env.uptime_ms();
        let tend_all = |share: &[Arc<Replica>]| {
            let share = share.to_vec();
            node.workers.aside(move || Vec::from_iter(share.into_iter().map(|it| (tend(&it, now_ms), it))))
        };
        let shares = due.chunks(due.len().div_ceil(CONCURRENT_FLUSHES).max(FLUSHES_PER_THREAD));
        for (result, replica) in join_all(shares.map(tend_all)).await.into_iter().flatten() {
            match result {
                Ok(()) | Err(WriteError::Fenced) => drop(failing.remove(&replica.id)),
                Err(error) if failing.insert(replica.id) => error!("{replica}: {error}"),
                Err(_) => {}
            }
        }
    }
}

async fn check_disks(node: &Arc<Node>, probes: bool) {
    for replica in node.view().replicas.values() {
        replica.disk_failure.get().inspect(|cause| node.data_dirs.fail(&replica.dir, cause));
    }
    let prober = node.clone();
    if probes && let Err(reason) = node.workers.aside(move || prober.data_dirs.probe()).await {
        node.tasks.fail(reason);
    }
}

fn is_flush_due(replica: &Replica, second: i64) -> bool {
    replica.needs_flush() && {
        let role = replica.role();
        let period_seconds = (role.rules.settings.flush_ms / 1000).clamp(1, LAZY_FLUSH_SECONDS);
        role.partition.is_read_only()
            || replica.unflushed_bytes.load(Ordering::Relaxed) >= LAZY_FLUSH_BYTES
            || (second + replica.lane as i64) % period_seconds == 0
    }
}

fn tend(replica: &Replica, now_ms: i64) -> Result<(), WriteError> {
    // A failover syncs the log itself, and needs the disk for that. One that fails may need the room that a flush frees.
    let role = replica.role();
    let is_going_well = || replica.copy_status.lock().health(0, now_ms).failures == 0;
    if role.leads && role.partition.mirror_state() == Some(MirrorState::Stopping) && is_going_well() {
        return Ok(());
    }
    let followed = replica.write(|log, role| {
        let delay_ms = role.rules.follow_start_delay_ms.filter(|_| role.copies());
        match delay_ms.and_then(|delay_ms| replica.delayed_starts.lock().take_due(delay_ms, now_ms)) {
            Some(start) => Ok(log.advance_start(start.min(log.offsets().end))?),
            None => Ok(()),
        }
    });
    replica.flush().and(followed)
}

/// Makes every log durable and closes it. Says whether that worked for all.
pub async fn close_all(node: &Node) -> bool {
    let replicas = node.view().replicas.values().map(|replica| (replica.lane, replica.clone())).collect();
    let close = |replica: Arc<Replica>| {
        replica
            .close()
            .is_some_and(|mut log| log.flush().inspect_err(|error| error!("{replica}: {error}")).is_ok())
    };
    node.workers.each_in_order(replicas, close).await.into_iter().all(|is_durable| is_durable)
}

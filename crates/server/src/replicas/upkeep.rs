//! The periodic work on every log.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use odraz_metadata::PartitionId;
use tracing::error;

use super::{Replica, WriteError};
use crate::node::Node;

/// The source can resend what a mirror loses, but the source may be what has just died.
const FLUSH_INTERVAL: Duration = Duration::from_secs(1);
/// Other logs are flushed, as in Kafka, only to bound the work of recovery, unless their `flush.ms` asks for more.
const LAZY_FLUSH_SECONDS: i64 = 30;

pub async fn run_upkeep(node: Arc<Node>) {
    let mut failing = BTreeSet::<PartitionId>::new();
    for second in 1.. {
        tokio::time::sleep(FLUSH_INTERVAL).await;
        check_disks(&node).await;
        let has_work = |replica: &&Arc<Replica>| {
            is_flush_due(replica, second) || !replica.delayed_starts.lock().is_empty()
        };
        let due: Vec<Arc<Replica>> = node.view().replicas.values().filter(has_work).cloned().collect();
        if due.is_empty() {
            continue;
        }
        let now_ms = node.env.uptime_ms();
        let results = node.workers.aside(move || {
            due.into_iter().map(|replica| (tend(&replica, now_ms), replica)).collect::<Vec<_>>()
        });
        for (result, replica) in results.await {
            match result {
                Ok(()) | Err(WriteError::Fenced) => drop(failing.remove(&replica.id)),
                Err(error) if failing.insert(replica.id) => error!("{replica}: {error}"),
                Err(_) => {}
            }
        }
    }
}

async fn check_disks(node: &Arc<Node>) {
    for replica in node.view().replicas.values() {
        replica.disk_failure.get().inspect(|cause| node.data_dirs.fail(&replica.dir, cause));
    }
    let prober = node.clone();
    if let Err(reason) = node.workers.aside(move || prober.data_dirs.probe()).await {
        node.tasks.fail(reason);
    }
}

fn is_flush_due(replica: &Replica, second: i64) -> bool {
    replica.needs_flush() && {
        let role = replica.role();
        let period_seconds = (role.rules.settings.flush_ms / 1000).clamp(1, LAZY_FLUSH_SECONDS);
        role.partition.is_read_only() || (second + replica.lane as i64) % period_seconds == 0
    }
}

fn tend(replica: &Replica, now_ms: i64) -> Result<(), WriteError> {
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

//! Finishes the passing states of the partitions that this node leads. It never talks to a source.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use odraz_metadata::progress::{Event, Report};
use odraz_metadata::{MirrorState, PartitionId};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout_at};
use tracing::warn;

use super::failover;
use crate::node::Node;
use crate::replicas::{Replica, Role};

const RETRY_DELAY: Duration = Duration::from_secs(1);
/// Steps that end within this time of the first share one change of the metadata.
const GATHER_TIME: Duration = Duration::from_millis(20);
/// A disk merges syncs that run at the same time.
const CONCURRENT_SYNCS: usize = 32;

pub async fn run_lifecycle(node: Arc<Node>) {
    let mut views = node.views.subscribe();
    let syncs = Semaphore::new(CONCURRENT_SYNCS);
    let mut busy = BTreeSet::<PartitionId>::new();
    let mut steps = FuturesUnordered::new();
    loop {
        let view = views.borrow_and_update().clone();
        for replica in view.replicas.values() {
            let role = replica.role();
            let is_passing = matches!(
                role.partition.mirror_state(),
                Some(MirrorState::Pausing | MirrorState::EpochFencing | MirrorState::Stopping)
            );
            if role.leads && is_passing && busy.insert(replica.id) {
                let id = replica.id;
                steps.push(step(&node, replica.clone(), role, &syncs).map(move |report| (id, report)));
            }
        }
        let mut done = tokio::select! {
            biased;
            Some(first) = steps.next() => vec![first],
            changed = views.changed() => if changed.is_ok() { continue } else { return },
        };
        let deadline = Instant::now() + GATHER_TIME;
        while let Ok(Some(next)) = timeout_at(deadline, steps.next()).await {
            done.push(next);
        }
        let (ids, reports): (Vec<_>, Vec<_>) = done.into_iter().unzip();
        let reports: Vec<Report> = reports.into_iter().flatten().collect();
        if let Err(error) = node.report(&reports).await {
            warn!("cannot store the state of {} partitions: {error}", reports.len());
            sleep(RETRY_DELAY).await;
        }
        busy.retain(|id| !ids.contains(id));
    }
}

/// Does the work of the role's state. `None` means that it has to be looked at again.
async fn step(node: &Arc<Node>, replica: Arc<Replica>, role: Arc<Role>, syncs: &Semaphore) -> Option<Report> {
    match role.partition.mirror_state()? {
        MirrorState::Stopping => match failover::next_step(node, &replica, &role, syncs).await {
            Ok(event) => Some(role.report(event?)),
            Err(problem) => {
                if crate::copy::note_problem(&replica, &problem).1 {
                    warn!("{replica} cannot finish its failover yet: {problem}");
                }
                sleep(RETRY_DELAY).await;
                None
            }
        },
        // Having this role means that the fetcher is fenced, and that the new epoch is served.
        state => Some(role.report(Event::Finished(state))),
    }
}

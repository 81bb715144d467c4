//! Finishes the passing states of the partitions that this node leads, and makes the cuts that it owes. It never
//! talks to a source.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use odraz_metadata::MirrorState;
use odraz_metadata::progress::{Event, Report};
use tokio::sync::Semaphore;
use tokio::time::sleep;
use tracing::warn;

use super::alignment::make_owed_cut;
use super::failover;
use super::steps::run_steps;
use crate::node::Node;
use crate::replicas::{Replica, Role};

const RETRY_DELAY: Duration = Duration::from_secs(1);
/// A disk merges syncs that run at the same time.
const CONCURRENT_SYNCS: usize = 32;

pub async fn run_lifecycle(node: Arc<Node>) {
    let syncs = Semaphore::new(CONCURRENT_SYNCS);
    let is_due = |role: &Role| {
        let is_passing = matches!(
            role.partition.mirror_state(),
            Some(MirrorState::Pausing | MirrorState::EpochFencing | MirrorState::Stopping)
        );
        role.owes_cut || (role.leads && is_passing)
    };
    let plan = |due: Vec<_>| {
        due.into_iter().map(|(replica, role)| step(&node, replica, role, &syncs).boxed()).collect()
    };
    run_steps(&node, is_due, plan).await
}

/// Does the work of the role's state. `None` means that it has to be looked at again.
async fn step(node: &Arc<Node>, replica: Arc<Replica>, role: Arc<Role>, syncs: &Semaphore) -> Option<Report> {
    let (work, outcome) = match role.partition.mirror_state() {
        _ if role.owes_cut => ("cut", make_owed_cut(node, &replica, &role, syncs).await),
        Some(MirrorState::Stopping) => {
            let event = failover::next_step(node, &replica, &role, syncs).await;
            ("failover", event.map(|event| Some(role.report(event?))))
        }
        // Having this role means that the fetcher is fenced, and that the new epoch is served.
        state => return Some(role.report(Event::Finished(state?))),
    };
    match outcome {
        Ok(report) => report,
        Err(problem) => {
            if crate::copy::note_problem(&replica, &problem).1 {
                warn!("{replica} cannot finish its {work} yet: {problem}");
            }
            sleep(RETRY_DELAY).await;
            None
        }
    }
}

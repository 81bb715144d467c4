//! Runs one step at a time for each replica whose role calls for it, and stores what the steps report in batches.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use odraz_metadata::PartitionId;
use odraz_metadata::progress::Report;
use tokio::time::{Instant, sleep, timeout_at};
use tracing::warn;

use crate::node::Node;
use crate::replicas::{Replica, Role};

const RETRY_DELAY: Duration = Duration::from_secs(1);
/// Steps that end within this time of the first share one change of the metadata.
const GATHER_TIME: Duration = Duration::from_millis(20);
/// Each change makes every task look at every partition, so with many steps there are no more changes than with few.
const GATHER_TIME_PER_STEP: Duration = Duration::from_micros(50);
const MAX_GATHER_TIME: Duration = Duration::from_millis(500);

/// `plan` gives one step for each replica, in their order. After a step without a report, the role is looked at again.
pub(super) async fn run_steps<'a>(
    node: &Node,
    is_due: impl Fn(&Role) -> bool,
    plan: impl Fn(Vec<(Arc<Replica>, Arc<Role>)>) -> Vec<BoxFuture<'a, Option<Report>>>,
) {
    let mut views = node.views.subscribe();
    let (mut busy, mut steps, mut done) =
        (BTreeSet::<PartitionId>::new(), FuturesUnordered::new(), Vec::new());
    loop {
        let view = views.borrow_and_update().clone();
        let with_roles = view.replicas.values().map(|replica| (replica.clone(), replica.role()));
        let due: Vec<_> =
            with_roles.filter(|(replica, role)| is_due(role) && busy.insert(replica.id)).collect();
        let ids: Vec<_> = due.iter().map(|(replica, _)| replica.id).collect();
        steps.extend(ids.into_iter().zip(plan(due)).map(|(id, step)| step.map(move |report| (id, report))));
        if done.is_empty() {
            tokio::select! {
                biased;
                Some(first) = steps.next() => done.push(first),
                changed = views.changed() => if changed.is_ok() { continue } else { return },
            }
        }
        let deadline =
            Instant::now() + (GATHER_TIME + GATHER_TIME_PER_STEP * steps.len() as u32).min(MAX_GATHER_TIME);
        while let Ok(Some(next)) = timeout_at(deadline, steps.next()).await {
            done.push(next);
        }
        let (ids, reports): (BTreeSet<_>, Vec<_>) = std::mem::take(&mut done).into_iter().unzip();
        let mut storing = std::pin::pin!(store(node, reports.into_iter().flatten().collect()));
        // A step may be in line for the metadata itself, so the steps must go on meanwhile.
        loop {
            tokio::select! {
                biased;
                () = &mut storing => break,
                Some(next) = steps.next() => done.push(next),
            }
        }
        busy.retain(|id| !ids.contains(id));
    }
}

async fn store(node: &Node, reports: Vec<Report>) {
    if let Err(error) = node.report(&reports).await {
        warn!("cannot store the state of {} partitions: {error}", reports.len());
        sleep(RETRY_DELAY).await;
    }
}

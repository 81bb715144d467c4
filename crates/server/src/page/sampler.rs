//! Decides when to sample: seldom while nobody looks, and no more often for many tabs than for one.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use super::failovers::Failovers;
use super::snapshot::Snapshot;
use crate::node::Node;

/// How long after its last request the page counts as being looked at.
const WATCH_MS: i64 = 10_000;
/// The longest that a sample takes while other nodes hang.
const SAMPLE_PATIENCE: Duration = Duration::from_secs(7);
const MIN_PAUSE: Duration = Duration::from_millis(500);
/// How much longer the pause is while nobody looks.
const REST_FACTOR: u32 = 5;

#[derive(Default)]
pub struct Page {
    latest: watch::Sender<Option<Arc<Snapshot>>>,
    /// By the node's uptime.
    watched_until_ms: AtomicI64,
    wanted: Notify,
}

/// The time between two samples while somebody looks. It grows with their cost.
fn pause(snapshot: &Snapshot) -> Duration {
    let partition_count: usize = snapshot.mirrors.iter().map(|mirror| mirror.totals.partition_count).sum();
    Duration::from_millis((partition_count as u64 / 2).clamp(2_000, 12_000))
}

/// A detailed snapshot. `None` if there is no recent one, as old health must not pass for that of now.
pub async fn recent(node: &Node) -> Option<Arc<Snapshot>> {
    let (page, asked_ms) = (&node.page, node.env.uptime_ms());
    if page.watched_until_ms.swap(asked_ms + WATCH_MS, Ordering::Relaxed) <= asked_ms {
        page.wanted.notify_one();
    }
    let is_recent = |snapshot: &Arc<Snapshot>| {
        let max_age = pause(snapshot) + SAMPLE_PATIENCE;
        snapshot.is_detailed && asked_ms - snapshot.uptime_ms <= max_age.as_millis() as i64
    };
    let mut latest = page.latest.subscribe();
    let found =
        timeout(SAMPLE_PATIENCE, latest.wait_for(|latest| latest.as_ref().is_some_and(is_recent))).await;
    found.ok()?.ok()?.clone()
}

pub async fn run(node: Arc<Node>) {
    if node.settings.http.is_none() {
        return;
    }
    let (page, mut views, mut failovers) = (&node.page, node.views.subscribe(), Failovers::default());
    let is_watched = || node.env.uptime_ms() < page.watched_until_ms.load(Ordering::Relaxed);
    loop {
        views.mark_unchanged();
        let previous = page.latest.borrow().clone();
        let snapshot = Snapshot::take(&node, previous, &mut failovers, is_watched()).await;
        let pause = pause(&snapshot);
        page.latest.send_replace(Some(Arc::new(snapshot)));
        // A rate over a shorter time would be noise.
        sleep(MIN_PAUSE).await;
        let due = async {
            sleep(pause - MIN_PAUSE).await;
            if !is_watched() {
                // A change of the metadata is likely to be an event.
                let _ = timeout(pause * (REST_FACTOR - 1), views.changed()).await;
            }
        };
        tokio::select! {
            biased;
            () = page.wanted.notified() => {}
            () = due => {}
        }
    }
}

//! The planned move of topics to this cluster, and the part that an Odraz source has in it.

pub mod acl_fence;
mod back;
mod begin;
mod drain;
mod driver;
pub mod ends;
mod finish;
mod groups;
mod last_sync;
pub mod remote;
pub mod reversal;
pub mod rpc;
pub mod source_side;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub use begin::begin;
pub use last_sync::sync_here;
use odraz_metadata::switchover::{self, Switchover};
use odraz_metadata::{Draft, Image};
use odraz_wire::switchover::SwitchoverStatus;
use odraz_wire::{ApiError, Uuid};
use tokio::time::timeout;

use crate::node::{Node, TaskGuard};

const CLAIM_RETRY_DELAY: Duration = Duration::from_millis(500);
const MAX_POLL_WAIT: Duration = Duration::from_secs(30);
const RENEWALS_PER_LEASE: i64 = 5;

/// Drives the switchovers that are this broker's, and takes over those whose broker is gone.
pub async fn run(node: Arc<Node>) {
    let mut views = node.views.subscribe();
    let mut driven = BTreeMap::<(String, Uuid), TaskGuard>::new();
    loop {
        let image = views.borrow_and_update().image.clone();
        let own = all_running(&image).filter(|(_, running)| running.driver == node.id());
        let own: Vec<_> = own.map(|(mirror, running)| (mirror.clone(), running.status.id)).collect();
        driven.retain(|key, _| own.contains(key));
        for (mirror, id) in own {
            driven.entry((mirror.clone(), id)).or_insert_with(|| {
                node.tasks.spawn_vital("switchover driver", driver::drive(node.clone(), mirror, id))
            });
        }
        if image.is_active(node.id()) && orphans(&image).next().is_some() {
            if node.update(|draft| claim_orphans(draft, node.id())).await.is_err() {
                tokio::time::sleep(CLAIM_RETRY_DELAY).await;
            }
        } else if views.changed().await.is_err() {
            return;
        }
    }
}

fn all_running(image: &Image) -> impl Iterator<Item = (&String, &Switchover)> {
    image.mirrors.keys().filter_map(|mirror| Some((mirror, switchover::running(image, mirror)?)))
}

fn orphans(image: &Image) -> impl Iterator<Item = (&String, &Switchover)> {
    all_running(image).filter(|(_, running)| !image.is_active(running.driver))
}

fn claim_orphans(draft: &mut Draft, broker: i32) -> Result<(), ApiError> {
    let image = draft.image().clone();
    orphans(&image).filter(|_| image.is_active(broker)).try_for_each(|(mirror, orphan)| {
        switchover::edit(draft, mirror, orphan.status.id, |orphan| orphan.driver = broker)
    })
}

pub async fn cancel(node: &Node, mirror: &str, id: Uuid) -> Result<(), ApiError> {
    node.update(|draft| switchover::undo(draft, mirror, id, "it was interrupted")).await
}

/// Renews the lease, and waits for the end.
pub async fn poll(node: &Node, mirror: &str, id: Uuid, wait: Duration) -> Result<SwitchoverStatus, ApiError> {
    let now_ms = node.env.wall_ms();
    // Brokers' clocks differ, so the driver heeds only that the time changes.
    let is_due = |found: &Switchover| {
        found.status.phase.can_be_undone()
            && now_ms.abs_diff(found.renewed_at_ms) > (found.lease_ms / RENEWALS_PER_LEASE) as u64
    };
    // This view may be too old to have it.
    if switchover::find(&node.view().image, mirror, id).map_or(true, is_due) {
        node.update(|draft| switchover::edit(draft, mirror, id, |found| found.renewed_at_ms = now_ms))
            .await?;
    }
    let status = |image: &Image| switchover::find(image, mirror, id).map(|found| found.status.clone());
    let mut views = node.views.subscribe();
    let ended = views.wait_for(|view| status(&view.image).map_or(true, |status| status.phase.has_ended()));
    let _ = timeout(wait.min(MAX_POLL_WAIT), ended).await;
    status(&node.view().image)
}

/// A list for a message, which stays short.
pub fn some_of(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 10;
    let shown: Vec<_> =
        names.iter().take(SHOWN).map(|name| name.as_ref().escape_debug().to_string()).collect();
    match names.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

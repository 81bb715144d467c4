//! Finds damaged batches at rest, and fetches them again.

mod donor;
mod mending;
mod scrub;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use crate::node::Node;

/// Since the node's start.
#[derive(Default)]
pub struct Totals {
    pub scrubbed_bytes: AtomicU64,
    pub rounds: AtomicU64,
    pub findings: AtomicU64,
    pub repairs: AtomicU64,
}

pub fn start(node: &Arc<Node>) {
    node.tasks.spawn_vital("repair", mending::run(node.clone())).detach();
    if node.settings.cleaner.scrub_bytes_per_second > 0 {
        node.tasks.spawn_vital("scrub", scrub::read_all_logs(node.clone())).detach();
        node.tasks.spawn_vital("expiry of checks", scrub::forget_checks(node.clone())).detach();
    }
}

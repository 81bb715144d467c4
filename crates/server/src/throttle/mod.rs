//! Limits the rate at which mirrors copy. One limit covers all mirrors of a node, and one covers each mirror.
//!
//! A reply's size is known only once it has come, so it is paid for afterwards, by a pause before the next request.

mod budget;
mod pacer;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use odraz_metadata::Image;
use odraz_metadata::throttle::stored_rate;
use parking_lot::Mutex;

use self::budget::Budget;
pub use self::pacer::Pacer;
use crate::node::Node;
use crate::replicas::Replica;

/// Whoever waits looks this often for a change of the rates.
pub const REVIEW_INTERVAL: Duration = Duration::from_millis(100);

/// In bytes per second. `None` is no limit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Rates {
    pub node: Option<u64>,
    pub mirror: Option<u64>,
}

impl Rates {
    pub fn of(node: &Node, image: &Image, mirror: &str) -> Self {
        let own = image.mirrors.get(mirror).and_then(|mirror| mirror.settings.as_ref().ok()?.throttled_rate);
        Self { node: node_rate(node, image), mirror: own.filter(is_limit) }
    }

    pub fn is_any_set(node: &Node, mirror: &str) -> bool {
        Self::of(node, &node.view().image, mirror).lowest().is_some()
    }

    pub fn lowest(self) -> Option<u64> {
        self.node.into_iter().chain(self.mirror).min()
    }
}

pub fn node_rate(node: &Node, image: &Image) -> Option<u64> {
    Some(stored_rate(image, node.id()).unwrap_or(node.settings.mirror_throttled_rate)).filter(is_limit)
}

/// Kafka writes "no limit" as the largest number.
fn is_limit(rate: &u64) -> bool {
    *rate < i64::MAX.cast_unsigned()
}

/// Whether the topic lets the rates apply to this replica.
pub fn applies_to(node: &Node, replica: &Replica) -> bool {
    replica.role().rules.settings.mirror_throttled_replicas.contains(replica.id.index, node.id())
}

/// What one mirror has drawn on this node.
#[derive(Default)]
pub struct Account {
    budget: Budget,
    pub received_bytes: AtomicU64,
    pub waited_micros: AtomicU64,
}

#[derive(Default)]
pub struct Throttles {
    node: Arc<Budget>,
    mirrors: Mutex<BTreeMap<String, Arc<Account>>>,
}

impl Throttles {
    pub fn account(&self, image: &Image, mirror: &str) -> Arc<Account> {
        let mut mirrors = self.mirrors.lock();
        if !mirrors.contains_key(mirror) {
            mirrors
                .retain(|name, account| image.mirrors.contains_key(name) || Arc::strong_count(account) > 1);
        }
        mirrors.entry(mirror.to_owned()).or_default().clone()
    }

    /// For one connection.
    pub fn pacer(&self, image: &Image, mirror: &str) -> Pacer {
        Pacer::new(self.node.clone(), self.account(image, mirror))
    }
}

/// How much to ask for outside the fetch loop: at most a second of the rate, as others wait while it is paid for.
pub fn request_bytes(node: &Node, mirror: &str, replica: &Replica, most: i32) -> i32 {
    let rate = Rates::of(node, &node.view().image, mirror).lowest().filter(|_| applies_to(node, replica));
    rate.and_then(|rate| i32::try_from(rate).ok()).map_or(most, |rate| rate.min(most))
}

/// Pays for batches that were copied outside the fetch loop.
pub async fn pay(node: &Node, mirror: &str, replica: &Replica, size_bytes: usize) {
    let rates = || {
        if applies_to(node, replica) { Rates::of(node, &node.view().image, mirror) } else { Rates::default() }
    };
    let mut pacer = node.throttles.pacer(&node.view().image, mirror);
    // It tells the budgets the rates, which a first booking would be forgiven for.
    pacer.pause(rates());
    pacer.book(rates(), size_bytes, 0);
    while let Some(pause) = pacer.pause(rates()) {
        tokio::time::sleep(pause).await;
    }
}

//! Wakes the long polls that wait on one partition.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use odraz_metadata::PartitionId;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// A watcher signs up once, not for each wait, and leaves by dropping its `Notify` or its `Changes`.
#[derive(Default)]
pub struct Signal {
    watchers: Mutex<Vec<Watcher>>,
}

enum Watcher {
    Plain(Weak<Notify>),
    Told(Weak<Changes>, PartitionId),
}

/// For a watcher of many partitions, which then need not look at them all.
#[derive(Default)]
pub struct Changes {
    pub wake: Notify,
    raised: Mutex<BTreeSet<PartitionId>>,
}

impl Changes {
    /// The partitions whose signal was raised since the last call.
    pub fn take(&self) -> BTreeSet<PartitionId> {
        std::mem::take(&mut self.raised.lock())
    }
}

impl Watcher {
    fn is_there(&self) -> bool {
        match self {
            Self::Plain(wake) => wake.strong_count() > 0,
            Self::Told(changes, _) => changes.strong_count() > 0,
        }
    }

    /// False if it has left.
    fn wake(&self) -> bool {
        match self {
            Self::Plain(wake) => wake.upgrade().inspect(|wake| wake.notify_one()).is_some(),
            Self::Told(changes, id) => changes.upgrade().is_some_and(|changes| {
                changes.raised.lock().insert(*id);
                changes.wake.notify_one();
                true
            }),
        }
    }
}

impl Signal {
    pub fn watch(&self, wake: &Arc<Notify>) {
        self.add(Watcher::Plain(Arc::downgrade(wake)));
    }

    /// `id` is what `changes` will hear.
    pub fn report_to(&self, changes: &Arc<Changes>, id: PartitionId) {
        self.add(Watcher::Told(Arc::downgrade(changes), id));
    }

    fn add(&self, watcher: Watcher) {
        let mut watchers = self.watchers.lock();
        if watchers.len() == watchers.capacity() {
            watchers.retain(Watcher::is_there);
        }
        watchers.push(watcher);
    }

    pub fn unwatch(&self, wake: &Arc<Notify>) {
        self.watchers
            .lock()
            .retain(|it| !matches!(it, Watcher::Plain(it) if it.as_ptr() == Arc::as_ptr(wake)));
    }

    pub fn stop_reporting_to(&self, changes: &Arc<Changes>) {
        self.watchers
            .lock()
            .retain(|it| !matches!(it, Watcher::Told(it, _) if it.as_ptr() == Arc::as_ptr(changes)));
    }

    pub fn raise(&self) {
        self.watchers.lock().retain(Watcher::wake);
    }
}

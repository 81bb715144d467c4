//! Wakes the long polls that wait on one partition.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::Notify;

/// A watcher signs up once, not for each wait, and leaves by dropping its `Notify`.
#[derive(Default)]
pub struct Signal {
    watchers: Mutex<Vec<Weak<Notify>>>,
}

impl Signal {
    pub fn watch(&self, wake: &Arc<Notify>) {
        let mut watchers = self.watchers.lock();
        if watchers.len() == watchers.capacity() {
            watchers.retain(|watcher| watcher.strong_count() > 0);
        }
        watchers.push(Arc::downgrade(wake));
    }

    pub fn unwatch(&self, wake: &Arc<Notify>) {
        self.watchers.lock().retain(|watcher| watcher.as_ptr() != Arc::as_ptr(wake));
    }

    pub fn raise(&self) {
        self.watchers.lock().retain(|watcher| watcher.upgrade().inspect(|wake| wake.notify_one()).is_some());
    }
}

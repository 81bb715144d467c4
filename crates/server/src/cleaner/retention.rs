//! What goes because it is old: segments, and the state of idle producers.

use std::sync::Arc;

use odraz_log::Retention;
use odraz_metadata::Image;
use tracing::info;

use super::{Failures, is_mirrored, is_stopping};
use crate::node::Node;
use crate::replicas::{Replica, Role, WriteError};
use crate::write_back::Hold;

pub(super) async fn delete_old_segments(node: Arc<Node>) {
    let mut failures = Failures::default();
    loop {
        node.env.tick(node.settings.cleaner.retention_check_interval).await;
        let (view, now_ms) = (node.view(), node.env.wall_ms());
        for replica in view.replicas.values() {
            if due_start(replica, &replica.role(), &view.image, now_ms).is_some() {
                let (node_there, replica_there) = (node.clone(), replica.clone());
                let result = node.workers.aside(move || apply(&node_there, &replica_there, now_ms)).await;
                failures.note(replica, "retention", &result);
            }
        }
    }
}

/// Where the log should start, if that is further on.
fn due_start(replica: &Replica, role: &Role, image: &Image, now_ms: i64) -> Option<i64> {
    let wanted = replica.reader.retention_start(own_retention(role, image)?, now_ms)?;
    let start = Hold::of(image, replica).map_or(wanted, |hold| hold.limit_start(wanted));
    (start > replica.reader.offsets().start).then_some(start)
}

/// `None` if this replica deletes nothing of its own accord.
fn own_retention(role: &Role, image: &Image) -> Option<Retention> {
    let (rules, settings) = (&role.rules, &role.rules.settings);
    // A mirror whose settings cannot be read may be one that follows its source.
    let is_understood = |name: &String| image.mirrors.get(name).is_some_and(|mirror| mirror.settings.is_ok());
    let is_own = !is_mirrored(role)
        || (rules.follow_start_delay_ms.is_none() && rules.mirror.as_ref().is_some_and(is_understood));
    (role.leads && settings.delete && is_own && !is_stopping(role))
        .then_some(Retention { max_age_ms: settings.retention_ms, max_bytes: settings.retention_bytes })
}

fn apply(node: &Node, replica: &Replica, now_ms: i64) -> Result<(), WriteError> {
    let applied = replica.write(|log, role| {
        let start = due_start(replica, role, &node.view().image, now_ms).ok_or(WriteError::Fenced)?;
        log.delete_segments_below(start)?;
        info!("{replica}: retention has deleted the offsets below {}", log.offsets().start);
        Ok(())
    });
    // Only a flush frees the space, and a full disk needs it even if the active segment could not be rolled.
    replica.flush().and(applied)
}

/// A mirror keeps every producer: its batches can be of any age, and a failover clears them all.
pub(super) async fn expire_producers(node: Arc<Node>) {
    let settings = node.settings.cleaner;
    loop {
        tokio::time::sleep(settings.producer_expiration_check_interval).await;
        let now_ms = node.env.wall_ms();
        let replicas = node.view().replicas.values().map(|replica| (replica.lane, replica.clone())).collect();
        let expire = move |replica: Arc<Replica>| {
            // It fails only if the log has been closed.
            let _ = replica.write(|log, role| {
                if !is_mirrored(role) {
                    log.expire_producers(now_ms, settings.producer_expiration_ms);
                }
                Ok(())
            });
        };
        node.workers.each_in_order(replicas, expire).await;
    }
}

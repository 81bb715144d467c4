//! Retention, compaction and the expiry of idle producers.

mod compaction;
mod retention;

use std::collections::BTreeMap;
use std::sync::Arc;

use odraz_metadata::{MirrorState, PartitionId};
use tracing::warn;

use crate::node::Node;
use crate::replicas::{Replica, Role, WriteError};

/// Each job has a task of its own, so that a long compaction holds up no deletion.
pub fn start(node: &Arc<Node>) {
    node.tasks.spawn_vital("retention", retention::delete_old_segments(node.clone())).detach();
    node.tasks.spawn_vital("producer expiry", retention::expire_producers(node.clone())).detach();
    node.tasks.spawn_vital("compaction", compaction::compact_logs(node.clone())).detach();
}

fn is_mirrored(role: &Role) -> bool {
    role.partition.mirror_state().is_some_and(|state| state != MirrorState::Stopped)
}

/// A failover measures and closes the log, which must hold still meanwhile.
fn is_stopping(role: &Role) -> bool {
    role.partition.mirror_state() == Some(MirrorState::Stopping)
}

/// Logs a failure once, however often the job is tried again.
#[derive(Default)]
struct Failures(BTreeMap<PartitionId, std::mem::Discriminant<odraz_log::LogError>>);

impl Failures {
    fn note<T>(&mut self, replica: &Replica, job: &str, result: &Result<T, WriteError>) {
        match result {
            Err(error @ WriteError::Log(cause)) => {
                let kind = std::mem::discriminant(cause);
                if self.0.insert(replica.id, kind) != Some(kind) {
                    warn!("{replica}: {job} will be tried again: {error}");
                }
            }
            _ => drop(self.0.remove(&replica.id)),
        }
    }
}

//! Tells a source to stop waiting for partitions that are not copied any more, sooner than its lag limit would.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use odraz_metadata::PartitionId;
use odraz_replica::RemotePartition;
use odraz_wire::synchrony::{AcknowledgeCopyRequest, AcknowledgedPartition, MirrorId};
use tokio::time::{sleep, timeout};

use super::acknowledger::by_topic;
use crate::mirror::Source;

/// An acknowledgement that was still on its way can undo the first.
const GOODBYES: u32 = 2;
const MAX_ATTEMPTS: u32 = 20;
const PAUSE: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Departures(BTreeMap<PartitionId, Departure>);

struct Departure {
    remote: RemotePartition,
    attempts: u32,
    heard: u32,
}

/// The partitions of one attempt, and whether the source heard it.
pub(super) type Attempt = (Vec<PartitionId>, bool);

impl Departures {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, id: PartitionId, remote: RemotePartition) {
        self.0.insert(id, Departure { remote, attempts: 0, heard: 0 });
    }

    /// Drops those that are copied again.
    pub fn cancel(&mut self, is_copied: impl Fn(PartitionId) -> bool) {
        self.0.retain(|id, _| !is_copied(*id));
    }

    pub fn attempt(&self, source: Arc<Source>, mirror: MirrorId) -> impl Future<Output = Attempt> + use<> {
        let ids = self.0.keys().copied().collect();
        let partitions = self.0.values().map(|Departure { remote, .. }| {
            (remote, AcknowledgedPartition { index: remote.index, ..Default::default() })
        });
        let request = AcknowledgeCopyRequest { mirror, leaves: true, topics: by_topic(partitions) };
        async move {
            let response = timeout(PATIENCE, source.cluster.call_any(&request)).await;
            let is_heard = response.ok().and_then(Result::ok).is_some_and(|response| {
                response
                    .topics
                    .iter()
                    .all(|topic| !topic.error_code.is_error() || !topic.error_code.is_retriable())
            });
            sleep(PAUSE).await;
            (ids, is_heard)
        }
    }

    pub fn finish(&mut self, (ids, is_heard): Attempt) {
        for id in ids {
            if let Some(departure) = self.0.get_mut(&id) {
                departure.attempts += 1;
                departure.heard += u32::from(is_heard);
            }
        }
        self.0.retain(|_, departure| departure.heard < GOODBYES && departure.attempts < MAX_ATTEMPTS);
    }
}

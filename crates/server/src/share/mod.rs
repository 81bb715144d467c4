//! Share groups on a partition's leader: sessions, locks and acknowledgements.

mod queue;
mod read;
mod sessions;
mod store;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use odraz_coordinator::{Acknowledgement, Demand};
use odraz_metadata::PartitionId;
use odraz_wire::{ApiError, ErrorCode};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};
use tracing::debug;

use crate::access::Access;
use crate::node::Node;
pub use queue::Delivery;
pub use sessions::{CLOSING_EPOCH, OPENING_EPOCH, Session, Shares, run_upkeep};
pub use store::{serve_claim, serve_write};

pub type Acknowledgements = BTreeMap<PartitionId, Vec<Acknowledgement>>;
pub type Deliveries = BTreeMap<PartitionId, Result<Delivery, ErrorCode>>;

/// Returns once each partition's acknowledgements are committed, or have failed.
pub async fn acknowledge(
    node: &Arc<Node>,
    session: &Session,
    access: &Access,
    acknowledgements: &Acknowledgements,
    may_renew: bool,
) -> Vec<(PartitionId, Result<(), ApiError>)> {
    let apply = async |id: PartitionId, given: &[Acknowledgement]| {
        if given.is_empty() {
            return Ok(());
        }
        session.queue(node, access, id)?.acknowledge(node, session, given, may_renew).await
    };
    let results: Vec<_> = acknowledgements.iter().map(|(id, given)| apply(*id, given)).collect();
    acknowledgements.keys().copied().zip(join_all(results).await).collect()
}

/// Makes sure that these partitions' offsets were not reset while the group had no members.
pub async fn confirm(node: &Arc<Node>, session: &Session, access: &Access, partitions: &[PartitionId]) {
    let queues: Vec<_> = partitions.iter().filter_map(|id| session.queue(node, access, *id).ok()).collect();
    let confirmations: Vec<_> = queues.iter().map(|queue| queue.store(node, true)).collect();
    join_all(confirmations).await;
}

/// Waits until a partition of the session has records or an error, or until the deadline.
pub async fn fetch(
    node: &Arc<Node>,
    session: &Session,
    access: &Access,
    demand: &Demand,
    max_bytes: usize,
    deadline: Instant,
) -> Deliveries {
    loop {
        let (mut found, mut queues) = (Deliveries::new(), Vec::new());
        let wake = Arc::new(Notify::new());
        for id in session.partitions() {
            match session.queue(node, access, id) {
                Ok(queue) => {
                    queue.signal.watch(&wake);
                    queue.replica.signal.watch(&wake);
                    queues.push(queue);
                }
                Err(code) => drop(found.insert(id, Err(code))),
            }
        }
        let settings = session.settings(node);
        let openings: Vec<_> = queues.iter().map(|queue| queue.open(node, &settings)).collect();
        let mut delay = None;
        for (queue, opened) in queues.iter().zip(join_all(openings).await) {
            match opened {
                Ok(()) => {}
                Err(code @ (ErrorCode::CORRUPT_MESSAGE | ErrorCode::KAFKA_STORAGE_ERROR)) => {
                    found.insert(queue.replica.id, Err(code));
                }
                // Clients give up on a coordinator's error in a fetch, so such a partition just has no records yet.
                Err(code) => delay = Some(code),
            }
        }
        let (mut rest, mut taken_bytes) = (demand.clone(), 0);
        for queue in &queues {
            if rest.max_records <= 0 || (taken_bytes > 0 && taken_bytes >= max_bytes) {
                break;
            }
            let room = (max_bytes - taken_bytes, taken_bytes == 0);
            let Some(result) = queue.acquire(node, session, &rest, room).await.transpose() else { continue };
            if let Ok(delivery) = &result {
                taken_bytes += delivery.size_bytes();
                let counts =
                    delivery.acquired.iter().map(|records| records.last_offset - records.first_offset + 1);
                rest.max_records -= counts.sum::<i64>();
            }
            found.insert(queue.replica.id, result);
        }
        if !found.is_empty() || session.is_closed() || Instant::now() >= deadline {
            return found;
        }
        let until = delay.map_or(deadline, |code| {
            debug!("a share fetch waits for its group's progress: {code}");
            deadline.min(Instant::now() + store::RETRY_PAUSE)
        });
        let _ = timeout_at(until, wake.notified()).await;
    }
}

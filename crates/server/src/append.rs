//! The leader's own appends, and the wait that every promise of durability goes through.

use std::sync::Arc;
use std::time::Duration;

use odraz_log::{Appended, Log};
use odraz_metadata::LocalEpoch;
use odraz_metadata::topics::is_internal;
use odraz_records::stamp;
use odraz_settings::SingleReplicaSync;
use odraz_wire::{ApiError, ErrorCode};

use crate::node::Node;
use crate::replicas::{Replica, Role, WriteError};

/// A `flush.ms` below the period of the background flush is met by syncing before each reply.
const BACKGROUND_FLUSH_MS: i64 = 1000;

impl From<WriteError> for ApiError {
    fn from(error: WriteError) -> Self {
        let code = match error {
            WriteError::Fenced => ErrorCode::NOT_LEADER_OR_FOLLOWER,
            WriteError::Log(_) => ErrorCode::KAFKA_STORAGE_ERROR,
        };
        code.because(error)
    }
}

/// Gives one batch the next offset and the leader's epoch, and appends it.
pub fn append_as_leader(
    log: &mut Log,
    role: &Role,
    batch: &mut [u8],
    now_ms: i64,
) -> Result<Appended, WriteError> {
    if !role.takes_writes() {
        return Err(WriteError::Fenced);
    }
    stamp(batch, log.offsets().end, role.partition.leader_epoch.0).map_err(odraz_log::LogError::from)?;
    Ok(log.append_copied(batch, now_ms)?)
}

/// Queues a batch that this node built, at once and in the order of the calls. Resolves to the new log end when it
/// is written, which is before it is [`committed`].
pub fn append_own(
    node: &Arc<Node>,
    replica: &Arc<Replica>,
    epoch: LocalEpoch,
    mut batch: Vec<u8>,
) -> impl Future<Output = Result<i64, ErrorCode>> + Send + use<> {
    let (replica, now_ms) = (replica.clone(), node.env.wall_ms());
    node.workers.in_order(replica.lane, move || {
        let appended = replica.write(|log, role| match role.partition.leader_epoch {
            current if current == epoch => append_as_leader(log, role, &mut batch, now_ms),
            _ => Err(WriteError::Fenced),
        });
        appended.map(|appended| appended.end_offset).map_err(|error| replica.refusal(error).code)
    })
}

/// Waits until all below `end_offset`, written in `epoch`, is as safe as `acks=all` promises.
pub async fn committed(
    node: &Node,
    replica: &Arc<Replica>,
    epoch: LocalEpoch,
    end_offset: i64,
    timeout: Duration,
) -> Result<(), ErrorCode> {
    if needs_sync(node, replica, &replica.role(), end_offset) {
        synced(node, replica, end_offset).await?;
    }
    let outcome = replica.wait_for(|| {
        let (outcome, role) = (replication_outcome(replica, epoch, end_offset), replica.role());
        // A topic that has become a mirror waits for no mirror of its own, so its high watermark proves too little.
        if role.partition.is_read_only() && role.rules.settings.min_insync_mirrors > 0 {
            return Some(Err(ErrorCode::NOT_LEADER_OR_FOLLOWER));
        }
        let is_stuck = role.is_under_min_isr() || role.is_under_min_mirrors();
        outcome.or(is_stuck.then_some(Err(ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND)))
    });
    tokio::time::timeout(timeout, outcome).await.unwrap_or(Err(ErrorCode::REQUEST_TIMED_OUT))
}

/// Whether `acks=all` promises more for all below `end_offset` than the high watermark shows.
pub fn needs_sync(node: &Node, replica: &Replica, role: &Role, end_offset: i64) -> bool {
    let stands_alone = role.partition.replicas.len() - role.partition.adding().len() == 1
        && match node.settings.single_replica_sync {
            SingleReplicaSync::All => true,
            SingleReplicaSync::Internal => is_internal(&replica.topic),
            SingleReplicaSync::None => false,
        };
    stands_alone || is_flush_due(replica, role, end_offset)
}

/// Whether the topic's `flush.messages` or `flush.ms` asks for a sync before the reply.
pub fn is_flush_due(replica: &Replica, role: &Role, end_offset: i64) -> bool {
    let settings = &role.rules.settings;
    settings.flush_ms < BACKGROUND_FLUSH_MS
        || end_offset - replica.reader.durable_offset() >= settings.flush_messages
}

/// Waits for the high watermark, however long too few replicas are in sync.
pub async fn replicated(replica: &Replica, epoch: LocalEpoch, end_offset: i64) -> Result<(), ErrorCode> {
    replica.wait_for(|| replication_outcome(replica, epoch, end_offset)).await
}

fn replication_outcome(
    replica: &Replica,
    epoch: LocalEpoch,
    end_offset: i64,
) -> Option<Result<(), ErrorCode>> {
    // Read before the role: under a later leader, the same offsets can hold other records.
    let high_watermark = replica.reader.offsets().high_watermark;
    let role = replica.role();
    if !role.leads || role.partition.leader_epoch != epoch {
        return Some(Err(ErrorCode::NOT_LEADER_OR_FOLLOWER));
    }
    (high_watermark >= end_offset).then_some(Ok(()))
}

/// Waits until all below `end_offset` survives a power cut. Those who wait at the same time share one sync.
pub async fn synced(node: &Node, replica: &Arc<Replica>, end_offset: i64) -> Result<(), ErrorCode> {
    let _turn = replica.sync_turn.lock().await;
    if replica.reader.durable_offset() < end_offset {
        let unsynced = replica.clone();
        node.workers.aside(move || unsynced.sync()).await.map_err(|error| replica.refusal(error).code)?;
    }
    Ok(())
}

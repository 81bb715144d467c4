//! The failover of one partition, on its leader.
//!
//! It has two durable steps. The first fixes in the metadata where the copy ends, and the epoch and time of what
//! follows. The second writes the closing records, whose bytes depend only on that and on the log before them. So
//! a repeat, after a crash or on another leader, ends in the same log.

use std::sync::Arc;

use odraz_log::{Log, LogError};
use odraz_metadata::progress::Event;
use odraz_metadata::{MirrorState, Sighting, SourceEpoch, Stop};
use odraz_records::{BatchError, Control, ControlType, pid_reset_batch, transaction_marker};
use tokio::sync::Semaphore;

use super::torn;
use crate::append::replicated;
use crate::environment::Environment;
use crate::node::Node;
use crate::replicas::{Replica, Role, WriteError};

/// The event that ends the step, or `None` if the role has changed meanwhile.
pub(super) async fn next_step(
    node: &Arc<Node>,
    replica: &Arc<Replica>,
    role: &Role,
    syncs: &Semaphore,
) -> Result<Option<Event>, String> {
    let stop = role.partition.progress.as_ref().and_then(|progress| progress.stop.clone());
    let (planned, worked_on, worker) = (role.partition.leader_epoch, replica.clone(), node.clone());
    let work = move || {
        crash_point(if stop.is_some() { "measured" } else { "fenced" });
        let event = worked_on.write(|log, role| match &stop {
            _ if !role.leads || role.partition.leader_epoch != planned => Err(WriteError::Fenced),
            None => Ok(Event::Measured(measure(&worked_on, log, &worker.env))),
            Some(stop) => Ok(close_log(log, stop).map(|()| Event::Finished(MirrorState::Stopping))?),
        })?;
        worked_on.sync()?;
        if stop.is_some() {
            crash_point("closed");
        }
        Ok(event)
    };
    let turn = syncs.acquire().await;
    let event = match node.workers.aside(work).await {
        Ok(event) => event,
        Err(WriteError::Fenced) => return Ok(None),
        Err(error) => return Err(error.to_string()),
    };
    drop(turn);
    Ok(replicated(replica, planned, replica.reader.offsets().end).await.ok().map(|()| event))
}

/// The source's end as this node last saw it.
pub(super) fn last_sighting(replica: &Replica, env: &Environment) -> Option<Sighting> {
    let health = replica.copy_status.lock().health(replica.reader.offsets().end, env.uptime_ms());
    Some(Sighting { source_end: health.last_source_end?, at_ms: env.wall_ms() - health.contact_age_ms? })
}

/// What a failover at this moment would keep and abort.
pub(super) fn measure(replica: &Replica, log: &Log, env: &Environment) -> Stop {
    let (end, now_ms) = (log.offsets().end, env.wall_ms());
    let stored = || replica.role().partition.progress.as_ref()?.last_sighting.clone();
    let sighting =
        last_sighting(replica, env).or_else(stored).unwrap_or(Sighting { source_end: -1, at_ms: -1 });
    Stop {
        last_mirror_epoch: replica.reader.latest_epoch().map_or(SourceEpoch::UNKNOWN, SourceEpoch),
        last_mirror_offset: end,
        at_ms: now_ms,
        source_end: sighting.source_end,
        source_seen_at_ms: sighting.at_ms,
        transactions: torn::transactions_at_end(log),
        ..Default::default()
    }
}

/// Appends those of the closing records that the log lacks: an abort marker for each open transaction, then the reset.
fn close_log(log: &mut Log, stop: &Stop) -> Result<(), LogError> {
    let last_batch = log.reader().last_batch().filter(|batch| batch.partition_leader_epoch == stop.epoch.0);
    match last_batch {
        Some(last) if !last.has_producer_id() => return Ok(()),
        Some(_) => {}
        // An earlier leader may have copied further than the one that measured.
        None if log.offsets().end > stop.last_mirror_offset => log.truncate_to(stop.last_mirror_offset)?,
        None => {}
    }
    if log.offsets().end < stop.last_mirror_offset {
        log.skip_to(stop.last_mirror_offset)?;
    }
    for open in log.open_transactions() {
        let abort = Control { kind: ControlType::Abort, coordinator_epoch: open.coordinator_epoch.max(0) };
        append(log, stop, |offset| {
            transaction_marker(offset, stop.epoch.0, stop.at_ms, open.producer_id, open.producer_epoch, abort)
        })?;
        crash_point("aborted");
    }
    append(log, stop, |offset| pid_reset_batch(offset, stop.epoch.0, stop.at_ms))
}

fn append(
    log: &mut Log,
    stop: &Stop,
    build: impl Fn(i64) -> Result<Vec<u8>, BatchError>,
) -> Result<(), LogError> {
    log.append_copied(&build(log.offsets().end)?, stop.at_ms).map(drop)
}

/// In a debug build, kills the process if `ODRAZ_CRASH_AT` names this point. The steps are too quick for a test to
/// hit each from outside.
fn crash_point(name: &str) {
    if cfg!(debug_assertions) && std::env::var_os("ODRAZ_CRASH_AT").is_some_and(|point| point == name) {
        let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL);
    }
}

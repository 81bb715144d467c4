//! Makes the cut that a replica owes. It appends nothing until the metadata says that it has, so a repeat is safe.

use std::sync::Arc;

use odraz_metadata::progress::{Event, Report};
use odraz_metadata::{OwedCut, elections};
use tokio::sync::Semaphore;
use tracing::info;

use super::afresh;
use crate::node::Node;
use crate::replicas::{Replica, Role, WriteError};

const REPORT_RETRY_DELAY: std::time::Duration = std::time::Duration::from_secs(1);

/// The report that settles it, or `None` if the replica has to be looked at again.
pub async fn make_owed_cut(
    node: &Arc<Node>,
    replica: &Arc<Replica>,
    role: &Role,
    syncs: &Semaphore,
) -> Result<Option<Report>, String> {
    let (own_id, partition) = (node.id(), &role.partition);
    let Some(owed) = partition.owed_cut(own_id).cloned() else { return Ok(None) };
    let (there, asked) = (node.clone(), replica.clone());
    let has_fresh_copy =
        owed.has_fresh_copy && node.workers.aside(move || afresh::exists(&there, &asked)).await;
    let is_spoilt = owed.has_fresh_copy || owed.offset < replica.reader.cleaning_reach();
    let (log, is_trusted) = (replica.reader.offsets(), partition.is_trusted(own_id));
    let offset = match is_spoilt {
        // It is about to drop committed records.
        true if !has_fresh_copy && is_trusted && owed.offset > 0 && partition.replicas.len() > 1 => {
            let confess = node.update(|draft| {
                Ok(elections::edit_partition(draft, replica.id, |partition, rules| {
                    elections::lose(partition, own_id, rules)
                }))
            });
            confess.await.map_err(|error| error.message)?;
            0
        }
        true => 0,
        false if is_trusted || partition.doubted.contains(&own_id) => owed.offset,
        // Nothing relies on this replica. What it has beyond its high watermark, no epoch can be trusted to tell.
        false if log.start == log.end => 0,
        false => owed.offset.min(log.high_watermark),
    };
    let (there, worked_on, planned) = (node.clone(), replica.clone(), owed.clone());
    let turn = syncs.acquire().await;
    node.workers.aside(move || cut(&there, &worked_on, &planned, offset, has_fresh_copy)).await?;
    drop(turn);
    let report =
        Report { partition: replica.id, leader: own_id, leader_epoch: owed.epoch, event: Event::CutMade };
    if !is_spoilt {
        return Ok(Some(report));
    }
    // A report that seems to have failed may still count, and the log must then not be emptied again.
    while node.report(std::slice::from_ref(&report)).await.is_err() {
        tokio::time::sleep(REPORT_RETRY_DELAY).await;
    }
    Ok(None)
}

/// Blocks.
fn cut(
    node: &Node,
    replica: &Replica,
    owed: &OwedCut,
    offset: i64,
    has_fresh_copy: bool,
) -> Result<(), String> {
    let still_owes = |role: &Role| match role.partition.owed_cut(owed.broker) == Some(owed) {
        true => Ok(()),
        false => Err(WriteError::Fenced),
    };
    let made = replica.write(|log, role| {
        still_owes(role)?;
        if offset < log.offsets().end {
            info!("{replica}: cutting its log from offset {} back to {offset}", log.offsets().end);
        }
        *replica.delayed_starts.lock() = Default::default();
        Ok(log.cut(offset)?)
    });
    made.map_err(|error| error.to_string())?;
    if has_fresh_copy { afresh::adopt(node, replica, still_owes) } else { Ok(()) }
}

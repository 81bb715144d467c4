//! Copies a partition afresh, beside its log.
//!
//! Compaction may have removed a key's older value for one that the cut takes away. So the leader first fetches all
//! of the partition into a second log. Until that is whole, the old one stays, and a failover still opens it.

use std::path::PathBuf;
use std::sync::Arc;

use odraz_log::{Log, LogReader};
use odraz_metadata::SourceEpoch;
use odraz_records::{BatchError, batches};
use odraz_replica::{Cursor, Step};
use odraz_wire::messages::fetch::PartitionData;
use odraz_wire::{ErrorCode, Records};
use tracing::warn;

use super::comparison::Finding;
use super::reading::chunk_at;
use super::trouble::Trouble;
use crate::copy::{end_of_old_format, explain, fetch_once};
use crate::mirror::Source;
use crate::node::Node;
use crate::replicas::{Replica, Role, WriteError};

const FETCH_BYTES: i32 = 4 << 20;

/// Inside the partition's folder, so that it goes with that.
fn folder(replica: &Replica) -> PathBuf {
    replica.dir.partition_dir(&replica.topic, replica.id.index).join("afresh")
}

/// Blocks.
fn open(node: &Node, replica: &Replica) -> Result<Log, String> {
    let (disk, config) = (node.env.disk.clone(), replica.role().rules.log_config());
    Log::open(disk, &folder(replica), replica.id.topic_id.0, config, node.env.wall_ms()).map_err(text)
}

fn text(error: impl Into<WriteError>) -> String {
    error.into().to_string()
}

/// Fetches up to where the source ended when it was surveyed. Returns the highest epoch among the batches.
pub async fn fetch(
    node: &Arc<Node>,
    source: &Source,
    replica: &Arc<Replica>,
    finding: &Finding,
) -> Result<SourceEpoch, Trouble> {
    // What was never copied, by the mirror's choice, is not copied now.
    let source_start = finding.source_offsets.start.max(replica.reader.offsets().start);
    let (there, from) = (node.clone(), replica.clone());
    let seed_end = source_start.min(finding.cut.offset);
    let mut log = node.workers.aside(move || resume(&there, &from, seed_end, source_start)).await?;
    let mut connection = source.cluster.connect_broker(finding.source_leader).await?;
    let last_batch = log.reader().last_batch().filter(|batch| batch.next_offset() > source_start);
    let mut cursor = Cursor::new(log.offsets().end, last_batch, -1);
    loop {
        let offset = cursor.position(0, 0).fetch_offset;
        let max_bytes = crate::throttle::request_bytes(node, &source.name, replica, FETCH_BYTES);
        let fetched = fetch_once(&mut connection, &finding.remote, offset, max_bytes).await?;
        let size_bytes = fetched.as_ref().map_or(0, |(bytes, _)| bytes.len());
        crate::throttle::pay(node, &source.name, replica, size_bytes).await;
        let step = match fetched {
            Ok((bytes, _)) if bytes.is_empty() && offset == cursor.next_offset() => break,
            Ok((bytes, high_watermark)) if !bytes.is_empty() => cursor.advance(PartitionData {
                high_watermark,
                records: Some(Records::Inline(bytes)),
                ..Default::default()
            }),
            Ok(_) | Err(ErrorCode::OFFSET_OUT_OF_RANGE) => Step::OutOfRange,
            Err(code) => return Err(explain(code, &replica.topic, "READ").into()),
        };
        match step {
            Step::Append(copied) => {
                let now_ms = node.env.wall_ms();
                log = node
                    .workers
                    .aside(move || log.append_copied(&copied.batches, now_ms).map(|_| log))
                    .await
                    .map_err(text)?;
                if cursor.next_offset() >= finding.source_offsets.end {
                    break;
                }
            }
            Step::Unconfirmed => {}
            Step::Unreadable(BatchError::OldFormat { offset, .. }) => {
                let end = end_of_old_format(&mut connection, &finding.remote, offset).await?;
                let end =
                    end.map_err(|code| explain(code, &replica.topic, "READ"))?.max(cursor.next_offset() + 1);
                log = node.workers.aside(move || log.skip_to(end).map(|()| log)).await.map_err(text)?;
                cursor = Cursor::new(end, None, -1);
            }
            Step::Unreadable(error) => return Err(format!("the source sent a bad batch: {error}").into()),
            _ => {
                node.workers.aside(move || log.delete()).await.map_err(text)?;
                return Err("the source's log changed while it was copied afresh".to_owned().into());
            }
        }
    }
    let epoch = log.reader().latest_epoch().map_or(SourceEpoch::UNKNOWN, SourceEpoch);
    node.workers.aside(move || log.flush()).await.map_err(text)?;
    Ok(epoch)
}

/// Opens what an earlier attempt has left, or begins with the old log's batches that the source no longer has. Blocks.
fn resume(node: &Node, replica: &Replica, seed_end: i64, source_start: i64) -> Result<Log, String> {
    let mut log = open(node, replica)?;
    if log.offsets().end <= source_start {
        log.cut(0)
            .and_then(|()| log.advance_start(replica.reader.offsets().start.min(source_start)))
            .map_err(text)?;
        transfer(&replica.reader, seed_end, |bytes| {
            log.append_copied(bytes, node.env.wall_ms()).map(drop).map_err(text)
        })?;
        log.skip_to(source_start).map_err(text)?;
    }
    Ok(log)
}

/// Hands over the batches that end by `end`. Blocks.
fn transfer(
    from: &LogReader,
    end: i64,
    mut append: impl FnMut(&[u8]) -> Result<(), String>,
) -> Result<(), String> {
    let mut offset = from.offsets().start;
    while offset < end
        && let Some((bytes, next_offset)) = chunk_at(from, offset)?
    {
        let wanted = batches(&bytes).flatten().take_while(|batch| batch.header.next_offset() <= end);
        append(&bytes[..wanted.map(|batch| batch.bytes.len()).sum()])?;
        offset = next_offset;
    }
    Ok(())
}

/// Whether the fresh copy is there. Blocks.
pub fn exists(node: &Node, replica: &Replica) -> bool {
    node.env.disk.exists(&folder(replica)).unwrap_or(false)
}

/// Gives the replica's log, which must be empty, the fresh copy's batches. The log is locked for one piece at a time,
/// so that a change of role does not wait for all. Blocks.
pub fn adopt(
    node: &Node,
    replica: &Replica,
    still_owes: impl Fn(&Role) -> Result<(), WriteError>,
) -> Result<(), String> {
    let fresh = open(node, replica)?.reader();
    let change = |change: &dyn Fn(&mut Log) -> Result<(), odraz_log::LogError>| {
        replica.write(|log, role| still_owes(role).and_then(|()| Ok(change(log)?))).map_err(text)
    };
    change(&|log| log.advance_start(fresh.offsets().start))?;
    transfer(&fresh, i64::MAX, |bytes| {
        change(&|log| log.append_copied(bytes, node.env.wall_ms()).map(drop))
    })?;
    change(&|log| {
        log.inherit_cleaning(fresh.offsets().end);
        Ok(())
    })?;
    replica.flush().map_err(text)
}

/// Removes a fresh copy that neither an alignment of this node's nor its cut still needs. Blocks.
pub fn discard_unused(node: &Node, replica: &Replica) {
    let role = replica.role();
    let is_needed = role.owes_cut || (role.leads && role.partition.alignment().is_some());
    if !is_needed
        && exists(node, replica)
        && let Err(error) = node.env.disk.remove_dir_all(&folder(replica))
    {
        warn!("cannot remove {}, which is not needed any more: {error}", folder(replica).display());
    }
}

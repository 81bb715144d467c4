//! Reads a replica of this cluster from its files, on whichever node it is.

use std::sync::Arc;

use odraz_log::{LogError, LogReader, ReadLimit, ReadRequest};
use odraz_metadata::PartitionId;
use odraz_records::batches;

use super::chunk::{Bounds, Chunk, split};
use crate::cluster::rpc::PartitionKey;
use crate::node::Node;
use crate::verification::rpc::{ReadReplica, ReplicaBatches, VerifyOnNode};
use crate::verification::{Halt, ask_node};

pub const MAX_READ_BYTES: i32 = 4 << 20;

pub struct ReplicaLog {
    pub node_id: i32,
    pub partition: PartitionId,
}

impl ReplicaLog {
    pub async fn read(&self, node: &Arc<Node>, offset: i64, max_bytes: i32) -> Result<Chunk, Halt> {
        let partition = PartitionKey { topic_id: self.partition.topic_id, index: self.partition.index };
        let request = ReadReplica { partition, offset, max_bytes };
        let read = if self.node_id == node.id() {
            read_own(node, request).await
        } else {
            let request = VerifyOnNode { read: Some(request), ..Default::default() };
            ask_node(node, self.node_id, request).await?.batches.unwrap_or_default()
        };
        if let Some(error) = read.error_message {
            return Err(Halt::Passing(format!("node {} cannot read its replica: {error}", self.node_id)));
        }
        let ReplicaBatches { start, last_stable, end, cleaned_below, .. } = read;
        let mut batches = split(&read.batches).unwrap_or_default();
        for stored in &mut batches {
            let offset = &stored.header.base_offset;
            stored.is_aborted = read.aborted.binary_search(offset).is_ok();
            stored.is_committed = !stored.is_aborted && read.undecided.binary_search(offset).is_err();
        }
        let is_garbled = batches.is_empty() && !read.batches.is_empty();
        Ok(Chunk {
            next_offset: batches.last().map_or(end, |last| last.header.next_offset()).max(offset),
            batches,
            bounds: Bounds { start, last_stable, end, cleaned_below },
            is_beyond_end: offset > end,
            damage: read.damage.or(is_garbled.then(|| "its bytes there are no batch".to_owned())),
        })
    }
}

pub async fn read_own(node: &Node, request: ReadReplica) -> ReplicaBatches {
    let (view, id) = (node.view(), request.partition.id());
    let result = match view.replicas.get(&id).filter(|replica| !replica.role().owes_cut) {
        Some(replica) => {
            let reader = replica.reader.clone();
            node.workers.aside(move || read(&reader, &request)).await
        }
        None => Err(view.offline.get(&id).cloned().unwrap_or_else(|| "it is not open there".to_owned())),
    };
    result.unwrap_or_else(|error| ReplicaBatches { error_message: Some(error), ..Default::default() })
}

/// Blocks.
fn read(reader: &LogReader, request: &ReadReplica) -> Result<ReplicaBatches, String> {
    let (before, mut found) = (reader.offsets(), ReplicaBatches::default());
    let offset = request.offset.clamp(before.start, before.end);
    let max_bytes = request.max_bytes.clamp(0, MAX_READ_BYTES) as usize;
    match reader.read(ReadRequest { offset, max_bytes, at_least_one_batch: true, up_to: ReadLimit::End }) {
        Ok(fetched) => found.batches = fetched.to_vec().map_err(|error| error.to_string())?.into(),
        Err(LogError::Damaged(damage)) => found.damage = Some(damage.to_string()),
        // Retention has just moved the start. The reply says where to.
        Err(LogError::OffsetOutOfRange { start, .. }) if start > offset => {
            return read(reader, request);
        }
        Err(error) => return Err(error.to_string()),
    }
    let (mut good_end, mut good_bytes) = (offset, 0);
    for batch in batches(&found.batches).map_while(Result::ok).take_while(|batch| batch.check_crc().is_ok()) {
        let header = &batch.header;
        (good_end, good_bytes) = (header.next_offset(), good_bytes + batch.bytes.len());
        if header.is_transactional() && header.base_offset >= before.last_stable {
            found.undecided.push(header.base_offset);
        } else if header.is_transactional() && reader.is_aborted(header) {
            found.aborted.push(header.base_offset);
        }
    }
    if good_bytes < found.batches.len() {
        // The log trusts what it has checked once. Told of the damage, it stops serving it and can be repaired.
        reader.recheck(good_end).map_err(|error| error.to_string())?;
    }
    // These two are read last, so that they explain whatever the batches lack.
    let (start, cleaned_below) = (reader.offsets().start, reader.cleaning_reach());
    Ok(ReplicaBatches { start, last_stable: before.last_stable, end: before.end, cleaned_below, ..found })
}

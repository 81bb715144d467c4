//! Whoever may still hold the batches that a replica has lost.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use odraz_log::Damage;
use odraz_records::batches;
use odraz_replica::RemotePartition;

use crate::cluster::rpc::PartitionKey;
use crate::copy::fetch_once;
use crate::mirror::Source;
use crate::node::Node;
use crate::replicas::Replica;
use crate::verification::rpc::{ReadReplica, VerifyOnNode};

const READ_BYTES: u64 = 4 << 20;

pub(super) enum Donor {
    Replica(i32),
    Source(Arc<Source>),
}

impl fmt::Display for Donor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Replica(id) => write!(formatter, "node {id}"),
            Self::Source(_) => formatter.write_str("the source"),
        }
    }
}

impl Donor {
    /// The surest first. A replica that owes a cut may have other batches under the same epochs.
    pub fn all(node: &Node, replica: &Replica) -> Vec<Self> {
        let (role, view) = (replica.role(), node.view());
        let mut others = role.partition.replicas.clone();
        others.retain(|id| {
            *id != node.id() && view.image.is_active(*id) && role.partition.owed_cut(*id).is_none()
        });
        // One that is out of sync may have a tail of its own, which only its epochs give away.
        others.retain(|id| role.partition.isr.contains(id) || replica.reader.knows_its_epochs());
        others.sort_by_key(|id| !role.partition.isr.contains(id));
        let mirror = role.rules.mirror.as_ref().filter(|_| role.copies());
        let source = mirror.and_then(|name| node.sources.get(node, name).ok());
        others.into_iter().map(Self::Replica).chain(source.map(Self::Source)).collect()
    }

    /// All its batches in the place of the damage, or else more bytes than would fit there. Others may follow them.
    pub async fn fetch(&self, node: &Node, replica: &Replica, damage: &Damage) -> Result<Vec<u8>, String> {
        let (mut fetched, mut offset) = (Vec::new(), damage.first_offset);
        while offset < damage.next_good_offset && fetched.len() as u64 <= damage.len {
            let bytes = self.read(node, replica, offset, damage.len.min(READ_BYTES) as i32).await?;
            let before = offset;
            for batch in batches(&bytes).map_while(Result::ok) {
                if batch.header.base_offset >= damage.first_offset {
                    fetched.extend_from_slice(batch.bytes);
                }
                offset = batch.header.next_offset();
            }
            if offset <= before {
                break;
            }
        }
        Ok(fetched)
    }

    /// Reads and checks all that it holds below `end`.
    pub async fn check_whole(&self, node: &Node, replica: &Replica, end: i64) -> Result<(), String> {
        let mut offset = 0;
        while offset < end {
            let (bytes, before) = (self.read(node, replica, offset, READ_BYTES as i32).await?, offset);
            if bytes.is_empty() {
                break;
            }
            for batch in batches(&bytes) {
                let checked = batch.and_then(|batch| batch.check_crc().map(|()| batch.header.next_offset()));
                offset = checked.map_err(|error| error.to_string())?;
            }
            if offset <= before {
                return Err(format!("it has no whole batch at offset {before}"));
            }
        }
        Ok(())
    }

    async fn read(
        &self,
        node: &Node,
        replica: &Replica,
        offset: i64,
        max_bytes: i32,
    ) -> Result<Bytes, String> {
        match self {
            Self::Replica(id) => read_replica(node, *id, replica, offset, max_bytes).await,
            Self::Source(source) => read_source(node, source, replica, offset, max_bytes).await,
        }
    }
}

async fn read_replica(
    node: &Node,
    id: i32,
    replica: &Replica,
    offset: i64,
    max_bytes: i32,
) -> Result<Bytes, String> {
    let partition = PartitionKey { topic_id: replica.id.topic_id, index: replica.id.index };
    let request =
        VerifyOnNode { read: Some(ReadReplica { partition, offset, max_bytes }), ..Default::default() };
    let answer = node.peers.call_broker(&node.view().image, id, &request).await;
    let read = answer.map_err(|error| error.to_string())?.batches.unwrap_or_default();
    read.error_message.or(read.damage).map_or(Ok(read.batches), Err)
}

async fn read_source(
    node: &Node,
    source: &Source,
    replica: &Replica,
    offset: i64,
    max_bytes: i32,
) -> Result<Bytes, String> {
    let index = replica.id.index;
    let leader = source.leader_of(&replica.topic, index);
    let connection = source.cluster.connect_broker(leader.ok_or("its leader is unknown")?).await;
    let topic = node.view().image.topics.get(&replica.id.topic_id).cloned();
    let topic_id =
        topic.and_then(|topic| Some(topic.record.link.as_ref()?.source_topic_id)).unwrap_or_default();
    let remote = RemotePartition { topic: replica.topic.clone(), topic_id, index };
    let fetched =
        fetch_once(&mut connection.map_err(|error| error.to_string())?, &remote, offset, max_bytes).await;
    let (bytes, _) =
        fetched.map_err(|error| error.to_string())?.map_err(|code| format!("it answered {code}"))?;
    Ok(bytes)
}

//! A metadata image together with the replicas that this node has brought in line with it.

use std::cmp::Ordering;
use std::sync::Arc;

use imbl::OrdMap;
use odraz_metadata::{Image, PartitionId, Topic};
use odraz_wire::{ErrorCode, Uuid};

use super::Replica;

#[derive(Clone, Default)]
pub struct View {
    pub image: Arc<Image>,
    pub replicas: OrdMap<PartitionId, Arc<Replica>>,
    /// Partitions of this node whose log could not be opened, and why.
    pub offline: OrdMap<PartitionId, String>,
}

/// A topic as a request names it.
#[derive(Debug, Clone, Copy)]
pub enum TopicRef<'a> {
    Name(&'a str),
    Id(Uuid),
}

impl<'a> TopicRef<'a> {
    pub fn new(by_id: bool, name: &'a str, id: Uuid) -> Self {
        if by_id { Self::Id(id) } else { Self::Name(name) }
    }
}

impl View {
    /// False until the node has joined its cluster and opened its logs.
    pub fn is_ready(&self) -> bool {
        self.image.version > 0
    }

    pub fn topic(&self, topic: TopicRef<'_>) -> Result<&Arc<Topic>, ErrorCode> {
        match topic {
            TopicRef::Name(name) => self.image.topic(name).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
            TopicRef::Id(id) => self.image.topics.get(&id).ok_or(ErrorCode::UNKNOWN_TOPIC_ID),
        }
    }

    /// The replica, if this node leads it in the epoch that the client believes. An epoch of -1 is not checked.
    pub fn leader(
        &self,
        topic: TopicRef<'_>,
        index: i32,
        client_epoch: i32,
    ) -> Result<&Arc<Replica>, ErrorCode> {
        Some(self.replica(topic, index, client_epoch)?)
            .filter(|replica| replica.role().leads)
            .ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)
    }

    /// As [`Self::leader`], but a follower will do.
    pub fn replica(
        &self,
        topic: TopicRef<'_>,
        index: i32,
        client_epoch: i32,
    ) -> Result<&Arc<Replica>, ErrorCode> {
        let partition = self.topic(topic)?.partition(index).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
        if self.offline.contains_key(&partition.id()) {
            return Err(ErrorCode::KAFKA_STORAGE_ERROR);
        }
        let replica = self.replicas.get(&partition.id()).ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
        match client_epoch.cmp(&partition.leader_epoch.0) {
            Ordering::Less if client_epoch != -1 => Err(ErrorCode::FENCED_LEADER_EPOCH),
            Ordering::Greater => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
            _ => Ok(replica),
        }
    }

    pub fn replicas_of(&self, topic: &Topic) -> impl Iterator<Item = &Arc<Replica>> {
        let id = |index| PartitionId { topic_id: topic.record.id, index };
        self.replicas.range(id(0)..=id(i32::MAX)).map(|(_, replica)| replica)
    }
}

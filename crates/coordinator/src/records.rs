//! What is stored in `__consumer_offsets`.
//!
//! A key starts with its kind and a value with its version. Offsets and classic groups have Kafka's layouts, which
//! lag monitors read. Kinds from 1000 and tags from 10000 are Odraz's own, and Kafka's tools skip them.

use std::collections::{BTreeMap, BTreeSet};

use odraz_metadata::PartitionId;
use odraz_wire::prelude::*;
use odraz_wire::{DecodeError, Decoder, Encoder, Wire};

use crate::share::stored::{Claim, ShareMemberValue, ShareValue};
use crate::{FormatError, StoredRecord};

wire_struct! {
    pub struct OffsetKey {
        group: String,
        topic: String,
        partition: i32,
    }
}

wire_struct! {
    pub struct OffsetValue {
        offset: i64 = -1,
        leader_epoch: i32 = -1,
        metadata: String,
        committed_at_ms: i64,
        topic_id: Uuid => tag(0),
        /// Tells the topic from a later one of the same name and ID.
        topic_incarnation: u64 => tag(10000),
        /// Set by old clients that ask for a retention of their own.
        expires_at_ms: i64 = -1 => tag(10001),
        /// Whether the offset came from a mirror's source, and not from a commit here.
        synced: bool => tag(10002),
        /// The last value seen at the source.
        source: Option<SourceValue> => tag(10003),
        /// Whether `source` takes over once the group has no members.
        pending: bool => tag(10004),
        /// When the topic of a synced offset was first seen to be no longer mirrored.
        released_at_ms: i64 = -1 => tag(10005),
        /// Only for the start offset of a share group.
        claim: Option<Claim> => tag(10010),
        /// The commits of transactions that have not ended, oldest first.
        staged: Vec<StagedOffset> => tag(10006),
        /// The epoch of the partition's latest cut when this was written.
        cut_epoch: i32 = -1 => tag(10007),
        /// Its topic is mirrored again, and no commit here outranks the source's value until that has been taken.
        is_handed_back: bool => tag(10008),
    }
}

wire_struct! {
    pub struct StagedOffset {
        producer_id: i64,
        producer_epoch: i16,
        coordinator_epoch: i32,
        offset: i64,
        leader_epoch: i32,
        metadata: String,
    }
}

wire_struct! {
    pub struct SourceValue {
        offset: i64,
        leader_epoch: i32,
        metadata: String,
    }
}

wire_struct! {
    pub struct ClassicValue {
        protocol_type: String,
        generation: i32,
        protocol: Option<String>,
        leader: Option<String>,
        changed_at_ms: i64,
        members: Vec<ClassicMemberValue>,
    }
}

wire_struct! {
    pub struct ClassicMemberValue {
        member_id: String,
        instance_id: Option<String>,
        client_id: String,
        client_host: String,
        rebalance_timeout_ms: i32,
        session_timeout_ms: i32,
        subscription: Bytes,
        assignment: Bytes,
    }
}

wire_struct! {
    pub struct ConsumerValue {
        /// The epoch of the members' targets too, as they are computed in the same step.
        epoch: i32,
        assignor: String,
        /// A digest of the topics and partition counts that the targets were computed for.
        topics_digest: u64,
        changed_at_ms: i64,
    }
}

wire_struct! {
    pub struct MemberKey {
        group: String,
        member_id: String,
    }
}

wire_struct! {
    pub struct MemberValue {
        instance_id: Option<String>,
        rack_id: Option<String>,
        client_id: String,
        client_host: String,
        rebalance_timeout_ms: i32,
        topics: Vec<String>,
        pattern: Option<String>,
        assignor: Option<String>,
        epoch: i32,
        previous_epoch: i32,
        /// When it was given each partition that it holds.
        gains: Vec<Gain>,
        assigned: Partitions,
        /// What it has been told to give up, and still holds.
        revoking: Partitions,
        target: Partitions,
        /// Whose rights bound what the pattern matches.
        identity: Identity => tag(0),
    }
}

wire_struct! {
    /// With an empty principal, no ACL binds it.
    #[derive(Eq, PartialOrd, Ord)]
    pub struct Identity {
        principal: String,
        address: String,
        is_allowed_by_default: bool,
    }
}

wire_struct! {
    pub struct Gain {
        epoch: i32,
        partitions: Partitions,
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Partitions(pub BTreeSet<PartitionId>);

wire_struct! {
    struct TopicPartitions {
        topic_id: Uuid,
        indexes: Vec<i32>,
    }
}

impl Partitions {
    pub fn from_topics<'a>(topics: impl Iterator<Item = (Uuid, &'a Vec<i32>)>) -> Self {
        let ids = topics.flat_map(|(topic_id, indexes)| {
            indexes.iter().map(move |&index| PartitionId { topic_id, index })
        });
        Self(ids.collect())
    }

    pub fn by_topic(&self) -> impl Iterator<Item = (Uuid, Vec<i32>)> + use<> {
        let mut topics = BTreeMap::<Uuid, Vec<i32>>::new();
        self.0.iter().for_each(|id| topics.entry(id.topic_id).or_default().push(id.index));
        topics.into_iter()
    }
}

impl Wire for Partitions {
    fn encode(&self, encoder: &mut Encoder) {
        let topics = self.by_topic().map(|(topic_id, indexes)| TopicPartitions { topic_id, indexes });
        topics.collect::<Vec<_>>().encode(encoder);
    }

    fn decode(decoder: &mut Decoder) -> Result<Self, DecodeError> {
        let topics = Vec::<TopicPartitions>::decode(decoder)?;
        Ok(Self::from_topics(topics.iter().map(|topic| (topic.topic_id, &topic.indexes))))
    }
}

macro_rules! records {
    ($($name:ident, $build:ident: $key:ty => $value:ty, kind $kind:literal, version $version:literal, flexible $flexible:literal;)*) => {
        pub enum Record {
            $($name($key, Option<$value>),)*
        }

        $(pub fn $build(key: $key, value: Option<&$value>) -> StoredRecord {
            StoredRecord {
                key: encode($kind, false, &key),
                value: value.map(|value| encode($version, $flexible, value)),
            }
        })*

        impl Record {
            pub fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Self, FormatError> {
                let (kind, mut key) = open(key, false)?;
                match kind {
                    $($kind => {
                        let value = match value.map(|value| open(value, $flexible)).transpose()? {
                            None => None,
                            Some(($version, mut value)) => Some(Wire::decode(&mut value)?),
                            Some((version, _)) => return Err(FormatError::Newer { kind, version }),
                        };
                        Ok(Self::$name(Wire::decode(&mut key)?, value))
                    })*
                    _ => Err(FormatError::Newer { kind, version: 0 }),
                }
            }
        }
    };
}

records! {
    Offset, offset: OffsetKey => OffsetValue, kind 1, version 4, flexible true;
    Classic, classic: String => ClassicValue, kind 2, version 3, flexible false;
    Consumer, consumer: String => ConsumerValue, kind 1000, version 0, flexible true;
    Member, member: MemberKey => MemberValue, kind 1001, version 0, flexible true;
    Share, share: String => ShareValue, kind 1010, version 0, flexible true;
    ShareMember, share_member: MemberKey => ShareMemberValue, kind 1011, version 0, flexible true;
    ShareStart, share_start: OffsetKey => OffsetValue, kind 1012, version 0, flexible true;
}

pub fn encode(prefix: i16, flexible: bool, body: &impl Wire) -> Vec<u8> {
    let mut encoder = Encoder::new(0, flexible);
    prefix.encode(&mut encoder);
    body.encode(&mut encoder);
    encoder.finish().bytes
}

pub fn open(bytes: &[u8], flexible: bool) -> Result<(i16, Decoder), DecodeError> {
    let mut decoder = Decoder::new(Bytes::copy_from_slice(bytes), 0, flexible).without_budget();
    Ok((i16::decode(&mut decoder)?, decoder))
}

//! What is stored in `__transaction_state`, in Kafka's layout. Tags from 10000 are Odraz's own.

use odraz_wire::prelude::*;
use odraz_wire::{DecodeError, Decoder, Encoder, Wire};

use crate::records::{encode, open};
use crate::{FormatError, StoredRecord};

const KEY_KIND: i16 = 0;
const VALUE_VERSION: i16 = 1;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Empty,
    Ongoing,
    PrepareCommit,
    PrepareAbort,
    CompleteCommit,
    CompleteAbort,
}

impl State {
    /// In the order of their codes.
    pub const ALL: [Self; 6] = [
        Self::Empty,
        Self::Ongoing,
        Self::PrepareCommit,
        Self::PrepareAbort,
        Self::CompleteCommit,
        Self::CompleteAbort,
    ];

    /// Kafka's name, which is the variant's.
    pub fn name(self) -> String {
        format!("{self:?}")
    }

    /// Whether the outcome is decided, and its markers are being written.
    pub fn is_ending(self) -> bool {
        matches!(self, Self::PrepareCommit | Self::PrepareAbort)
    }

    pub fn is_commit(self) -> bool {
        matches!(self, Self::PrepareCommit | Self::CompleteCommit)
    }
}

impl Wire for State {
    fn encode(&self, encoder: &mut Encoder) {
        (*self as i8).encode(encoder);
    }

    fn decode(decoder: &mut Decoder) -> Result<Self, DecodeError> {
        let code = i8::decode(decoder)?;
        Self::ALL.get(code as usize).copied().ok_or(DecodeError::UnknownVariant(code.into()))
    }
}

wire_struct! {
    pub struct Transaction {
        producer_id: i64,
        /// The ID before the epochs ran out.
        previous_producer_id: i64 = -1 => tag(0),
        /// The ID that takes over when this transaction is complete.
        next_producer_id: i64 = -1 => tag(1),
        producer_epoch: i16,
        timeout_ms: i32,
        state: State,
        /// Sorted.
        topics: Vec<TopicPartitions>,
        updated_at_ms: i64,
        started_at_ms: i64 = -1,
        /// 2 if ending it raised the epoch (KIP-890).
        version: i16 => tag(2),
        /// The epoch with which the same producer may still ask for the current one.
        last_epoch: i16 = -1 => tag(10000),
    }
}

wire_struct! {
    pub struct TopicPartitions {
        topic: String,
        partitions: Vec<i32>,
    }
}

impl Transaction {
    pub fn includes(&self, topic: &str, partition: i32) -> bool {
        let found = self.topics.binary_search_by(|known| known.topic.as_str().cmp(topic));
        found.is_ok_and(|position| self.topics[position].partitions.binary_search(&partition).is_ok())
    }

    pub fn include(&mut self, topic: &str, partition: i32) {
        let position = self.topics.partition_point(|known| known.topic.as_str() < topic);
        if self.topics.get(position).is_none_or(|known| known.topic != topic) {
            self.topics.insert(position, TopicPartitions { topic: topic.to_owned(), partitions: Vec::new() });
        }
        let partitions = &mut self.topics[position].partitions;
        if let Err(position) = partitions.binary_search(&partition) {
            partitions.insert(position, partition);
        }
    }
}

pub fn record(id: &str, transaction: Option<&Transaction>) -> StoredRecord {
    StoredRecord {
        key: encode(KEY_KIND, false, &id.to_owned()),
        value: transaction.map(|value| encode(VALUE_VERSION, true, value)),
    }
}

pub fn parse(key: &[u8], value: Option<&[u8]>) -> Result<(String, Option<Transaction>), FormatError> {
    let (kind, mut key) = open(key, false)?;
    match (kind, value.map(|value| open(value, true)).transpose()?) {
        (KEY_KIND, None) => Ok((Wire::decode(&mut key)?, None)),
        (KEY_KIND, Some((VALUE_VERSION, mut value))) => {
            Ok((Wire::decode(&mut key)?, Some(Wire::decode(&mut value)?)))
        }
        (_, value) => Err(FormatError::Newer { kind, version: value.map_or(0, |(version, _)| version) }),
    }
}

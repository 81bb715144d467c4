//! Records and offsets, as tests see them and as they travel to a client program.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// An offset for each `(topic, partition)`.
pub type Offsets = BTreeMap<(String, i32), i64>;

/// A record to produce.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub partition: i32,
    #[serde(with = "base64_bytes")]
    pub key: Option<Vec<u8>>,
    #[serde(with = "base64_bytes")]
    pub value: Option<Vec<u8>>,
    pub headers: Vec<Header>,
    /// `None` leaves it to the client's clock.
    pub timestamp_ms: Option<i64>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    pub key: String,
    #[serde(with = "base64_bytes")]
    pub value: Option<Vec<u8>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConsumedRecord {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    pub timestamp_ms: i64,
    #[serde(with = "base64_bytes")]
    pub key: Option<Vec<u8>>,
    #[serde(with = "base64_bytes")]
    pub value: Option<Vec<u8>>,
    pub headers: Vec<Header>,
    pub leader_epoch: Option<i32>,
}

impl Record {
    /// A record without a key, for partition 0.
    pub fn new(value: impl Into<Vec<u8>>) -> Record {
        Record { value: Some(value.into()), ..Record::default() }
    }

    /// A record with a null value.
    pub fn tombstone(key: impl Into<Vec<u8>>) -> Record {
        Record::default().key(key)
    }

    /// A record for each number `N`, with the key `key-N` and the value `value-N`, which dots pad to
    /// `value_bytes`. They compress well, so no client leaves them uncompressed.
    pub fn generate(partition: i32, numbers: Range<usize>, value_bytes: usize) -> Vec<Record> {
        let record = |number| {
            let mut value = format!("value-{number}").into_bytes();
            value.resize(value.len().max(value_bytes), b'.');
            Record::new(value).key(format!("key-{number}")).partition(partition)
        };
        numbers.map(record).collect()
    }

    pub fn key(self, key: impl Into<Vec<u8>>) -> Record {
        Record { key: Some(key.into()), ..self }
    }

    pub fn partition(self, partition: i32) -> Record {
        Record { partition, ..self }
    }

    pub fn timestamp_ms(self, timestamp_ms: i64) -> Record {
        Record { timestamp_ms: Some(timestamp_ms), ..self }
    }

    pub fn header(mut self, key: &str, value: Option<&[u8]>) -> Record {
        self.headers.push(Header { key: key.to_owned(), value: value.map(<[u8]>::to_vec) });
        self
    }
}

impl ConsumedRecord {
    /// The value as text; empty if it is null.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.value.as_deref().unwrap_or_default()).into_owned()
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct PartitionOffset {
    pub topic: String,
    pub partition: i32,
    pub offset: Option<i64>,
}

impl PartitionOffset {
    pub fn new(topic: &str, partition: i32, offset: i64) -> PartitionOffset {
        PartitionOffset { topic: topic.to_owned(), partition, offset: Some(offset) }
    }

    pub fn list(offsets: &[(&str, i32, i64)]) -> Vec<PartitionOffset> {
        offsets
            .iter()
            .map(|&(topic, partition, offset)| PartitionOffset::new(topic, partition, offset))
            .collect()
    }

    /// Leaves out the partitions without an offset.
    pub fn known(list: Vec<PartitionOffset>) -> Offsets {
        list.into_iter().filter_map(|item| Some(((item.topic, item.partition), item.offset?))).collect()
    }
}

mod base64_bytes {
    use base64::Engine;
    use base64::prelude::BASE64_STANDARD;
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(bytes: &Option<Vec<u8>>, serializer: S) -> Result<S::Ok, S::Error> {
        bytes.as_ref().map(|bytes| BASE64_STANDARD.encode(bytes)).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<u8>>, D::Error> {
        let text = Option::<String>::deserialize(deserializer)?;
        text.map(|text| BASE64_STANDARD.decode(text).map_err(D::Error::custom)).transpose()
    }
}

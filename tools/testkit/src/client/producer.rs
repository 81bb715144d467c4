//! A real client's producer.

use serde_json::json;

use super::{ClientResult, Handle, Record, Traffic};

/// Every send is flushed, so the records of an open transaction are in the log. Dropping the producer
/// does not end its transaction.
pub struct Producer(pub(super) Handle);

impl Producer {
    /// Sends the records and returns their offsets, or the first error.
    pub fn send(&self, topic: &str, records: &[Record]) -> ClientResult<Vec<i64>> {
        self.send_each(topic, records)?.into_iter().collect()
    }

    /// Sends the records and returns what became of each. With `acks=0` the offsets mean nothing.
    pub fn send_each(&self, topic: &str, records: &[Record]) -> ClientResult<Vec<ClientResult<i64>>> {
        self.0.call("send", json!({"topic": topic, "records": records}))
    }

    /// Begins a transaction. The producer needs a `transactional.id`.
    pub fn begin(&self) -> ClientResult<()> {
        self.0.call("begin", ())
    }

    /// Kafka writes the markers a moment after this returns.
    pub fn commit(&self) -> ClientResult<()> {
        self.0.call("commit", ())
    }

    /// Kafka writes the markers a moment after this returns.
    pub fn abort(&self) -> ClientResult<()> {
        self.0.call("abort", ())
    }

    /// Keeps sending unique values to the first `partitions` partitions of a topic, in the background.
    pub fn start_traffic(self, topic: &str, partitions: i32) -> Traffic {
        Traffic::start(self, topic.to_owned(), partitions)
    }
}

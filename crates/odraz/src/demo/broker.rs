//! The demo's requests about its topic. It speaks Kafka's protocol, as any client does.

use std::sync::Arc;
use std::time::Duration;

use odraz_client::{Connection, Connector, TcpNetwork};
use odraz_settings::{Address, ClientSettings};
use odraz_wire::messages::create_topics::{CreatableTopic, CreateTopicsRequest};
use odraz_wire::messages::fetch::{FetchPartition, FetchRequest, FetchTopic};
use odraz_wire::messages::produce::{PartitionProduceData, ProduceRequest, TopicProduceData};
use odraz_wire::{Records, Request};

use crate::failure::Failure;

pub const TOPIC: &str = "orders";
pub const PARTITIONS: usize = 3;

/// The last version of Produce and Fetch that takes a topic's name, not its ID.
const NAMED_TOPICS_VERSION: i16 = 12;
const PRODUCE_TIMEOUT_MS: i32 = 30_000;
const FETCH_BYTES: i32 = 1 << 20;
const RETRY_PAUSE: Duration = Duration::from_millis(20);

pub struct Broker(Connection);

impl Broker {
    pub async fn connect(address: &Address) -> Result<Self, Failure> {
        let connector = Connector::new(Arc::new(TcpNetwork), ClientSettings::default(), "odraz-demo");
        Ok(Self(connector.connect(address).await?))
    }

    /// Repeats a request for as long as `read` finds an error that Kafka's clients would retry.
    pub async fn ask<R: Request, T>(
        &mut self,
        request: &R,
        version: i16,
        read: impl Fn(R::Response) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        loop {
            match read(self.0.call_at(request, version, Duration::ZERO).await?) {
                Err(Failure::Refused(error)) if error.code.is_retriable() => {}
                result => return result,
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    pub async fn create_topic(&mut self) -> Result<(), Failure> {
        let topic = CreatableTopic {
            name: TOPIC.to_owned(),
            num_partitions: PARTITIONS as i32,
            replication_factor: 1,
            ..Default::default()
        };
        let response =
            self.0.call(&CreateTopicsRequest { topics: vec![topic], ..Default::default() }).await?;
        let result = first(response.topics)?;
        Ok(result.error_code.into_result(result.error_message)?)
    }

    /// Writes one batch with `acks=all`, and returns its first offset.
    pub async fn produce(&mut self, partition: usize, batch: Vec<u8>) -> Result<i64, Failure> {
        let data =
            PartitionProduceData { index: partition as i32, records: Some(Records::Inline(batch.into())) };
        let topic =
            TopicProduceData { name: TOPIC.to_owned(), partition_data: vec![data], ..Default::default() };
        let request = ProduceRequest {
            acks: -1,
            timeout_ms: PRODUCE_TIMEOUT_MS,
            topic_data: vec![topic],
            ..Default::default()
        };
        self.ask(&request, NAMED_TOPICS_VERSION, |response| {
            let result = first(first(response.responses)?.partition_responses)?;
            result.error_code.into_result(result.error_message)?;
            Ok(result.base_offset)
        })
        .await
    }

    /// Whole batches from `offset` on. It does not wait for any.
    pub async fn fetch(&mut self, partition: usize, offset: i64) -> Result<Fetched, Failure> {
        let asked = FetchPartition {
            partition: partition as i32,
            fetch_offset: offset,
            partition_max_bytes: FETCH_BYTES,
            ..Default::default()
        };
        let topic = FetchTopic { topic: TOPIC.to_owned(), partitions: vec![asked], ..Default::default() };
        let request = FetchRequest { topics: vec![topic], ..Default::default() };
        self.ask(&request, NAMED_TOPICS_VERSION, |response| {
            response.error_code.into_result(None)?;
            let data = first(first(response.responses)?.partitions)?;
            data.error_code.into_result(None)?;
            let mut fetched = Fetched { bytes: Vec::new(), next_offset: offset, end: data.high_watermark };
            for batch in odraz_records::batches(&Records::bytes(data.records)) {
                let batch = batch.map_err(bad_batch)?;
                fetched.bytes.extend_from_slice(batch.bytes);
                fetched.next_offset = batch.header.next_offset();
            }
            Ok(fetched)
        })
        .await
    }

    /// The batches of each partition, from its start to its present end.
    pub async fn fetch_everything(&mut self) -> Result<Vec<Vec<u8>>, Failure> {
        let mut logs = Vec::new();
        for partition in 0..PARTITIONS {
            let mut log = self.fetch(partition, 0).await?;
            while log.next_offset < log.end {
                let more = self.fetch(partition, log.next_offset).await?;
                log.bytes.extend(more.bytes);
                log.next_offset = more.next_offset;
            }
            logs.push(log.bytes);
        }
        Ok(logs)
    }
}

pub struct Fetched {
    pub bytes: Vec<u8>,
    pub next_offset: i64,
    end: i64,
}

pub fn first<T>(answers: Vec<T>) -> Result<T, Failure> {
    answers.into_iter().next().ok_or_else(|| Failure::Work(format!("a reply left out topic {TOPIC}")))
}

pub fn bad_batch(error: odraz_records::BatchError) -> Failure {
    Failure::Work(format!("a batch of topic {TOPIC} is not valid: {error}"))
}

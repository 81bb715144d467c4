//! One of the two clusters, and the replies that a script has had from it.

use std::fmt::Debug;

use odraz_records::{Batch, BatchBuilder};
use odraz_wire::messages::create_topics::{CreatableTopic, CreatableTopicConfig};
use odraz_wire::messages::produce::{PartitionProduceData, TopicProduceData};
use odraz_wire::messages::*;
use odraz_wire::{Records, Request, Uuid};

use super::DELIBERATE_CONFIGS;
use super::outline::outline;
use crate::support::*;

pub const UNKNOWN_ID: Uuid = Uuid([7; 16]);

pub struct Side {
    pub connection: RawConnection,
    pub broker: i32,
    /// The same on both sides.
    pub start_ms: i64,
    pub steps: Vec<(String, Vec<String>)>,
    pub bootstrap: String,
    prefix: String,
}

impl Side {
    pub fn new(bootstrap: &str, prefix: &str, start_ms: i64) -> Self {
        let mut connection = RawConnection::connect(bootstrap);
        let nothing = MetadataRequest { topics: Some(Vec::new()), ..Default::default() };
        let broker = connection.call(&nothing, 12).brokers[0].node_id;
        Self {
            connection,
            broker,
            start_ms,
            steps: Vec::new(),
            bootstrap: bootstrap.into(),
            prefix: prefix.into(),
        }
    }

    pub fn name(&self, suffix: &str) -> String {
        format!("{}-{suffix}", self.prefix)
    }

    pub fn note(&mut self, label: &str, seen: &impl Debug) {
        let mut lines = outline(seen);
        lines.retain(|line| !DELIBERATE_CONFIGS.iter().any(|(name, _)| line.contains(name)));
        self.steps.push((label.to_owned(), lines));
    }

    /// Notes the reply, or that the connection was closed instead.
    pub fn ask<R: Request<Response: Debug>>(
        &mut self,
        label: &str,
        request: &R,
        version: i16,
    ) -> Option<R::Response> {
        let reply = self.connection.try_call(request, version).ok();
        if reply.is_none() {
            self.connection = RawConnection::connect(&self.bootstrap);
        }
        self.note(&format!("{label} (v{version})"), &reply);
        reply
    }

    pub fn topic(&mut self, suffix: &str, partitions: i32, configs: &[(&str, &str)]) -> String {
        let name = self.name(suffix);
        let request =
            CreateTopicsRequest { topics: vec![new_topic(&name, partitions, configs)], ..Default::default() };
        assert_eq!(self.connection.call(&request, 7).topics[0].error_code, ErrorCode::NONE);
        for partition in 0..partitions {
            wait_until("a leader", || self.connection.list_offset(&name, partition, -1).ok());
        }
        name
    }

    /// Kafka's broker learns of a change after the reply, and in order. So it knows all once it knows a later one.
    pub fn settle(&mut self) {
        self.topic(&unique_name("marker"), 1, &[]);
    }

    /// A topic of two partitions. The first has three batches of two records, each 10 ms after the last.
    pub fn filled_topic(&mut self, suffix: &str, configs: &[(&str, &str)]) -> String {
        let topic = self.topic(suffix, 2, configs);
        for first_ms in [0, 20, 40].map(|after_ms| self.start_ms + after_ms) {
            let request = produce_request(&topic, batch(BatchBuilder::new(0), &[first_ms, first_ms + 10]));
            assert_eq!(
                self.connection.call(&request, 12).responses[0].partition_responses[0].error_code,
                ErrorCode::NONE
            );
        }
        topic
    }

    pub fn topic_id(&mut self, topic: &str) -> Uuid {
        self.connection.call(&metadata_request(&[topic], false), 12).topics[0].topic_id
    }

    pub fn produce(&mut self, label: &str, topic: &str, records: Vec<u8>) {
        self.ask(label, &produce_request(topic, records), 12);
    }

    /// Notes the batches of partition 0, apart from the broker's clock and the bytes that a codec chose.
    pub fn note_stored(&mut self, label: &str, topic: &str) {
        let describe = |stored: &StoredBatch| {
            let batch = Batch::parse(&stored.bytes).unwrap();
            batch.check_crc().unwrap();
            let mut header = odraz_records::BatchHeader { crc: 0, batch_length: 0, ..batch.header };
            let is_stamped = header.is_log_append_time();
            if is_stamped {
                assert!((self.start_ms..=now_ms()).contains(&header.max_timestamp));
                (header.base_timestamp, header.max_timestamp) = (0, 0);
            }
            let show = |record: odraz_records::Record<'_>| {
                let timestamp = if is_stamped { 0 } else { record.timestamp };
                format!("{:?}", odraz_records::Record { timestamp, ..record })
            };
            let records = batch.records(1 << 24);
            let records =
                records.map(|records| records.iter().map(|record| record.map(show)).collect::<Vec<_>>());
            format!("{header:?} {records:?}")
        };
        let lines = fetch_all_batches(&self.bootstrap, topic, 0).iter().map(describe).collect();
        self.steps.push((format!("{label}: stored"), lines));
    }
}

pub fn new_topic(name: &str, num_partitions: i32, configs: &[(&str, &str)]) -> CreatableTopic {
    let config =
        |&(name, value): &(&str, &str)| CreatableTopicConfig { name: name.into(), value: Some(value.into()) };
    CreatableTopic {
        name: name.to_owned(),
        num_partitions,
        replication_factor: -1,
        assignments: Vec::new(),
        configs: configs.iter().map(config).collect(),
    }
}

pub fn metadata_request(names: &[&str], allow_auto_topic_creation: bool) -> MetadataRequest {
    let topic =
        |name: &&str| metadata::MetadataRequestTopic { name: Some((*name).into()), topic_id: Uuid::ZERO };
    MetadataRequest {
        topics: Some(names.iter().map(topic).collect()),
        allow_auto_topic_creation,
        ..Default::default()
    }
}

pub fn produce_request(topic: &str, records: Vec<u8>) -> ProduceRequest {
    let partition_data =
        vec![PartitionProduceData { index: 0, records: Some(Records::Inline(records.into())) }];
    let topic_data = vec![TopicProduceData { name: topic.to_owned(), partition_data, ..Default::default() }];
    ProduceRequest { acks: -1, timeout_ms: 30_000, topic_data, transactional_id: None }
}

/// One keyed record for each timestamp.
pub fn batch(mut builder: BatchBuilder, timestamps: &[i64]) -> Vec<u8> {
    for timestamp in timestamps {
        builder.push(*timestamp, Some(b"k"), Some(b"v"));
    }
    builder.build().unwrap()
}

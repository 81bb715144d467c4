//! Kafka and Odraz as every benchmark sets them up.

use anyhow::Result;
use odraz_testkit::{KafkaBuilder, KafkaCluster, OdrazNode, Release};

use crate::options::Options;

/// The system's socket buffers, which are faster than Kafka's defaults, and prompt deletion of old copies.
const KAFKA_PROPERTIES: [(&str, &str); 6] = [
    ("socket.send.buffer.bytes", "-1"),
    ("socket.receive.buffer.bytes", "-1"),
    ("replica.socket.receive.buffer.bytes", "-1"),
    // A follower that asks before its leader knows of it would otherwise idle for a second.
    ("replica.fetch.backoff.ms", "10"),
    ("log.segment.delete.delay.ms", "500"),
    ("log.initial.task.delay.ms", "500"),
];

pub fn start_kafka() -> KafkaCluster {
    kafka_builder().start()
}

pub fn kafka_builder() -> KafkaBuilder {
    let builder = KafkaCluster::builder(Release::V4_4).benchmark();
    KAFKA_PROPERTIES.iter().fold(builder, |builder, (key, value)| builder.property(key, value))
}

/// A node that is not started yet.
pub fn odraz_node(options: &Options, args: &[&str]) -> Result<OdrazNode> {
    let settings = options.set.iter().flat_map(|setting| ["--set", setting]);
    let args: Vec<&str> = args.iter().copied().chain(settings).collect();
    Ok(OdrazNode::new(options.odraz_binary()?, &args))
}

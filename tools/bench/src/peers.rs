//! Kafka and Odraz as every benchmark sets them up.

mod mirror_maker;

use anyhow::Result;
use odraz_testkit::{KafkaBuilder, KafkaCluster, OdrazCluster, OdrazNode, Release, wait_until};

pub use self::mirror_maker::{MIRROR_MAKER, MirrorMaker};
use crate::options::Options;
use crate::topic::Topic;

/// The name that `odraz serve --mirror` gives.
pub const MIRROR: &str = "default";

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

pub fn odraz_cluster(options: &Options, size: i32, settings: &[&str]) -> Result<OdrazCluster> {
    let all: Vec<&str> = settings.iter().copied().chain(options.set.iter().map(String::as_str)).collect();
    Ok(OdrazCluster::start(options.odraz_binary()?, size, &all))
}

/// Starts a node that mirrors a topic from `address`, and returns it with the copy once that has caught up.
pub fn odraz_standby(options: &Options, address: &str, topic: &Topic) -> Result<(OdrazNode, Topic)> {
    let mut node = odraz_node(options, &["--mirror", address, "--topics", &topic.name])?;
    node.restart();
    let (copy, record_count) = (topic.at(&node.bootstrap()), topic.record_count(&mut topic.connect()?)?);
    wait_until("the copy to catch up", || copy.serves(record_count).then_some(()));
    Ok((node, copy))
}

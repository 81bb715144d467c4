//! A new connector of MirrorMaker 2 for each copy.

use anyhow::{Result, ensure};
use odraz_testkit::KafkaCluster;

use super::{Backlog, Copier, Transport};
use crate::meter::{OFFSET_POLL_INTERVAL, Sample, watch_copy};
use crate::peers::{MIRROR_MAKER, MirrorMaker};

/// A connection for each partition, and replies that span many windows.
const DISTANCE_TUNING: [(&str, &str); 2] =
    [("tasks.max", "12"), ("source.consumer.max.partition.fetch.bytes", "8388608")];

pub struct Connector<'a>(pub MirrorMaker, pub &'a Transport);

impl Copier for Connector<'_> {
    fn name(&self) -> &'static str {
        MIRROR_MAKER
    }

    fn copies_a_prefix(&self) -> bool {
        true
    }

    fn copy(&self, source: &KafkaCluster, backlog: &Backlog) -> Result<Sample> {
        let Self(mirror_maker, transport) = self;
        let mut tuning = vec![("producer.override.compression.type".to_owned(), backlog.codec.to_string())];
        let security = transport.client_properties().into_iter();
        tuning.extend(security.map(|(key, value)| (format!("source.cluster.{key}"), value.to_owned())));
        if matches!(transport, Transport::Distant) {
            tuning.extend(DISTANCE_TUNING.map(|(key, value)| (key.to_owned(), value.to_owned())));
        }
        let copy = mirror_maker.begin(&transport.address(source), &backlog.topic, &tuning)?;
        let mut connection = copy.connect()?;
        let sample = watch_copy(&mirror_maker.pids(), backlog.stored_bytes, OFFSET_POLL_INTERVAL, || {
            Ok(copy.record_count(&mut connection)? as f64 / backlog.record_count as f64)
        })?;
        let copied = mirror_maker.end(&copy)?;
        ensure!(copied == backlog.record_count, "the copy has {copied} records of {}", backlog.record_count);
        Ok(sample)
    }
}

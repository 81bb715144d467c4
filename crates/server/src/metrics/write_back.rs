//! Write-back. A mirror that writes nothing back has no sample here.

use std::fmt;

use odraz_metadata::{Image, write_back};
use odraz_wire::write_back::{WriteBackState, WriteBackStatus};
use prometheus_client::encoding::DescriptorEncoder;

use super::table::Value::{Counter, Gauge};
use super::table::{Rows, Table, flag, known, labels, seconds};
use crate::node::Node;
use crate::replicas::View;
use crate::write_back::{describe, stored_status};

/// Those that every node knows. Only its leader knows that a partition is blocked.
const STORED_STATES: [WriteBackState; 3] =
    [WriteBackState::Preparing, WriteBackState::Writing, WriteBackState::Failed];

#[rustfmt::skip]
pub(super) const STATES: Table<usize> = Table { labels: &["mirror", "state"], metrics: &[
    ("odraz_write_back_partitions", Gauge(|count| Some(*count as f64)), "Partitions in each state, in the whole cluster. Blocked ones count as WRITING_BACK."),
]};

#[rustfmt::skip]
pub(super) const PARTITIONS: Table<WriteBackStatus> = Table { labels: &["mirror", "topic", "partition"], metrics: &[
    ("odraz_write_back_kafka_offset", Gauge(|p| known(p.kafka_offset)), "Kafka's in-sync replicas hold all below it"),
    ("odraz_write_back_lag_records", Gauge(|p| known(p.lag()?)), "Offsets that Kafka lacks"),
    ("odraz_write_back_lag_seconds", Gauge(|p| seconds(p.lag_ms)), "Time since Kafka held all that this cluster did"),
    ("odraz_write_back_last_contact_seconds", Gauge(|p| seconds(p.last_contact_ms)), "Time since Kafka last confirmed the partition's end"),
    ("odraz_write_back_error", Gauge(|p| flag(p.error_message.is_some())), "1 while the partition retries, is blocked or has failed"),
    ("odraz_write_back_blocked", Gauge(|p| flag(p.state == WriteBackState::Blocked)), "1 while Kafka refuses the next write"),
    ("odraz_write_back_written_bytes_total", Counter(|p| known(p.written_bytes)), "Bytes written to Kafka"),
    ("odraz_write_back_written_records_total", Counter(|p| known(p.written_records)), "Records written to Kafka"),
    ("odraz_write_back_filled_offsets_total", Counter(|p| known(p.filled_offsets)), "Offsets that got a marker or padding instead of a record"),
]};

pub(super) fn encode(encoder: &mut DescriptorEncoder<'_>, node: &Node, view: &View) -> fmt::Result {
    let (image, mut states, mut partitions) = (&view.image, Rows::new(), Rows::new());
    for mirror in image.mirrors.keys() {
        states.extend(count_states(image, mirror));
        for topic in write_back::topics(image, mirror) {
            for partition in topic.partitions.iter().filter(|partition| partition.leader == node.id()) {
                let status = match view.replicas.get(&partition.id()) {
                    Some(replica) => describe(node, topic, replica),
                    None => stored_status(topic, partition.index),
                };
                let labels = labels([mirror, topic.name(), &partition.index.to_string()]);
                partitions.extend(status.map(|status| (labels, status)));
            }
        }
    }
    STATES.encode(encoder, &states)?;
    PARTITIONS.encode(encoder, &partitions)
}

fn count_states(image: &Image, mirror: &str) -> Rows<usize> {
    let stored: Vec<_> = write_back::topics(image, mirror)
        .flat_map(|topic| {
            topic.partitions.iter().filter_map(|it| Some(stored_status(topic, it.index)?.state))
        })
        .collect();
    let row = |state: WriteBackState| {
        (labels([mirror, state.name()]), stored.iter().filter(|found| **found == state).count())
    };
    if stored.is_empty() { Rows::new() } else { STORED_STATES.map(row).into() }
}

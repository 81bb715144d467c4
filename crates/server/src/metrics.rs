//! Metrics, worked out from the node's state at each scrape. An unknown value has no sample, never a zero.
//!
//! Label values are names of mirrors and topics, whose rules leave nothing to escape.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use odraz_metadata::MirrorState;
use odraz_wire::cluster::PartitionAtRisk;
use odraz_wire::mirror::{DescribedPartition, DescribedSync};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use prometheus_client::registry::Registry;

use crate::api::partitions_at_risk;
use crate::mirror::{describe_partition, describe_syncs};
use crate::node::Node;
use crate::replicas::Replica;

type Labels = Vec<(&'static str, String)>;

/// Name, type, help, and the value for one subject.
type Metric<T> = (&'static str, MetricType, &'static str, fn(&T) -> Option<f64>);

struct Partition {
    status: DescribedPartition,
    replica: Option<Arc<Replica>>,
}

fn known(value: i64) -> Option<f64> {
    (value >= 0).then_some(value as f64)
}

fn seconds(milliseconds: i64) -> Option<f64> {
    known(milliseconds).map(|milliseconds| milliseconds / 1000.0)
}

fn count(partition: &Partition, counter: fn(&Replica) -> &AtomicU64) -> Option<f64> {
    Some(counter(partition.replica.as_ref()?).load(Ordering::Relaxed) as f64)
}

#[rustfmt::skip]
const PARTITION_METRICS: &[Metric<Partition>] = &[
    ("mirror_source_offset", Gauge, "The source's high watermark", |p| known(p.status.source_offset)),
    ("mirror_destination_offset", Gauge, "The copy's high watermark", |p| known(p.status.destination_offset)),
    ("mirror_lag_records", Gauge, "Offsets not copied yet",
        |p| Some((known(p.status.source_offset)? - known(p.status.destination_offset)?).max(0.0))),
    ("mirror_lag_seconds", Gauge, "Time since the copy held all that the source did", |p| seconds(p.status.lag_ms)),
    ("mirror_last_contact_seconds", Gauge, "Time since the last good fetch", |p| seconds(p.status.last_contact_ms)),
    ("mirror_error", Gauge, "1 while the partition shows an error", |p| Some(p.status.error_message.is_some().into())),
    ("mirror_skipped_offsets", Gauge, "Offsets that were never copied",
        |p| Some(p.status.skipped.iter().fold(0.0, |sum, range| sum + (range.last - range.first) as f64 + 1.0))),
    ("mirror_copied_bytes", Counter, "Bytes copied", |p| count(p, |replica| &replica.counters.copied_bytes)),
    ("mirror_copied_records", Counter, "Records copied", |p| count(p, |replica| &replica.counters.copied_records)),
    ("mirror_refused_writes", Counter, "Writes refused as the topic is read-only",
        |p| count(p, |replica| &replica.counters.refused_writes)),
];

#[rustfmt::skip]
const SYNC_METRICS: &[Metric<DescribedSync>] = &[
    ("mirror_sync_age_seconds", Gauge, "Time since the last complete round began", |sync| seconds(sync.age_ms)),
    ("mirror_sync_error", Gauge, "1 if the last round failed", |sync| Some(sync.error_message.is_some().into())),
    ("mirror_sync_skipped_items", Gauge, "Items that the last round passed over", |sync| Some(sync.skipped.len() as f64)),
];

const STATE_METRICS: &[Metric<usize>] =
    &[("mirror_partitions", Gauge, "Partitions in each state", |count| Some(*count as f64))];

struct Health {
    node: Arc<Node>,
    /// `None` until the node has joined its cluster.
    at_risk: Option<Vec<PartitionAtRisk>>,
}

impl Health {
    fn count(&self, applies: fn(&&PartitionAtRisk) -> bool) -> Option<f64> {
        Some(self.at_risk.as_ref()?.iter().filter(applies).count() as f64)
    }
}

#[rustfmt::skip]
const CLUSTER_METRICS: &[Metric<Health>] = &[
    ("cluster_leaderless_partitions", Gauge, "Partitions without a leader", |h| h.count(|p| p.leader_id < 0)),
    ("cluster_below_min_isr_partitions", Gauge, "Partitions below min.insync.replicas", |h| h.count(|p| p.is_below_min_isr)),
    ("cluster_under_replicated_partitions", Gauge, "Partitions with a replica out of sync",
        |h| h.count(|p| p.is_under_replicated)),
    ("cluster_active_brokers", Gauge, "Brokers that are neither fenced nor stopped",
        |h| h.at_risk.as_ref().map(|_| h.node.view().image.active_brokers().count() as f64)),
    ("cluster_quorum_has_leader", Gauge, "1 while this node hears a leader of the metadata quorum",
        |h| Some(h.node.metadata.quorum.status().leader.is_some().into())),
    ("failed_log_dirs", Gauge, "Data folders of this node that have failed",
        |h| Some(h.node.data_dirs.log_dirs.iter().filter(|dir| dir.failure().is_some()).count() as f64)),
];

pub fn render(node: Arc<Node>) -> Result<String, fmt::Error> {
    let mut registry = Registry::with_prefix("odraz");
    registry.register_collector(Box::new(Scrape(node)));
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry)?;
    Ok(text)
}

struct Scrape(Arc<Node>);

impl fmt::Debug for Scrape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Scrape")
    }
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let (node, view) = (&self.0, self.0.view());
        let (mut partitions, mut syncs, mut states) = (Vec::new(), Vec::new(), Vec::new());
        for mirror in view.image.mirrors.keys() {
            let labels = |more: &[(&'static str, &str)]| -> Labels {
                [("mirror", mirror.as_str())]
                    .iter()
                    .chain(more)
                    .map(|&(key, value)| (key, value.to_owned()))
                    .collect()
            };
            let all = || {
                view.image
                    .topics_of(mirror)
                    .flat_map(|topic| topic.partitions.iter().map(move |partition| (topic, partition)))
            };
            partitions.extend(all().filter(|(_, partition)| partition.leader == node.id()).map(
                |(topic, partition)| {
                    let subject = Partition {
                        status: describe_partition(node, &view, partition),
                        replica: view.replicas.get(&partition.id()).cloned(),
                    };
                    (labels(&[("topic", topic.name()), ("partition", &partition.index.to_string())]), subject)
                },
            ));
            syncs.extend(
                describe_syncs(node, mirror).into_iter().map(|sync| (labels(&[("sync", &sync.name)]), sync)),
            );
            states.extend(MirrorState::ALL.iter().map(|&state| {
                (
                    labels(&[("state", state.name())]),
                    all().filter(|(_, partition)| partition.mirror_state() == Some(state)).count(),
                )
            }));
        }
        encode_all(
            &mut encoder,
            &[("build_info", Gauge, "The release", |()| Some(1.0))],
            &[(vec![("version", env!("CARGO_PKG_VERSION").to_owned())], ())],
        )?;
        let health =
            Health { node: node.clone(), at_risk: view.is_ready().then(|| partitions_at_risk(&view.image)) };
        encode_all(&mut encoder, CLUSTER_METRICS, &[(Labels::new(), health)])?;
        encode_all(&mut encoder, STATE_METRICS, &states)?;
        encode_all(&mut encoder, SYNC_METRICS, &syncs)?;
        encode_all(&mut encoder, PARTITION_METRICS, &partitions)
    }
}

fn encode_all<T>(
    encoder: &mut DescriptorEncoder<'_>,
    metrics: &[Metric<T>],
    subjects: &[(Labels, T)],
) -> fmt::Result {
    for &(name, kind, help, value_of) in metrics {
        let mut family = encoder.encode_descriptor(name, help, None, kind)?;
        for (labels, value) in
            subjects.iter().filter_map(|(labels, subject)| Some((labels, value_of(subject)?)))
        {
            let mut sample = family.encode_family(labels)?;
            match kind {
                Counter => sample.encode_counter::<NoLabelSet, _, u64>(&(value as u64), None)?,
                _ if value.fract() == 0.0 => sample.encode_gauge(&(value as i64))?,
                _ => sample.encode_gauge(&value)?,
            }
        }
    }
    Ok(())
}

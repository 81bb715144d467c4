//! Logs, and the disks under them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use odraz_disk::Space;
use prometheus_client::encoding::DescriptorEncoder;

use super::table::Value::{Counter, Gauge};
use super::table::{Rows, Table, labels, total};
use super::traffic::TopicTraffic;
use crate::node::Node;
use crate::replicas::View;

const DISK_PATIENCE: Duration = Duration::from_secs(2);

#[rustfmt::skip]
pub(super) const TOPICS: Table<Arc<TopicTraffic>> = Table { labels: &["topic"], metrics: &[
    ("odraz_topic_produced_bytes_total", Counter(|t| total(&t.produced_bytes)), "Bytes that producers wrote"),
    ("odraz_topic_produced_records_total", Counter(|t| total(&t.produced_records)), "Records that producers wrote"),
    ("odraz_topic_fetched_bytes_total", Counter(|t| total(&t.fetched_bytes)), "Bytes that consumers and other clusters' mirrors fetched, without share groups"),
    ("odraz_topic_replicated_bytes_total", Counter(|t| total(&t.replicated_bytes)), "Bytes that followers fetched"),
]};

#[rustfmt::skip]
pub(super) const LOGS: Table<u64> = Table { labels: &["topic", "partition"], metrics: &[
    ("odraz_log_size_bytes", Gauge(|size| Some(*size as f64)), "The size of a replica's segments"),
]};

#[rustfmt::skip]
pub(super) const DAMAGE: Table<u64> = Table { labels: &["topic", "partition"], metrics: &[
    ("odraz_log_damaged_bytes", Gauge(|size| Some(*size as f64)), "What a replica cannot read, and has not repaired yet. A sound one has no sample."),
]};

#[rustfmt::skip]
pub(super) const SCRUB: Table<Arc<Node>> = Table { labels: &[], metrics: &[
    ("odraz_scrub_bytes_total", Counter(|n| total(&n.scrub.scrubbed_bytes)), "Bytes that the scrub has checked"),
    ("odraz_scrub_rounds_total", Counter(|n| total(&n.scrub.rounds)), "Times that it has been through all logs"),
    ("odraz_damaged_replicas", Gauge(|n| Some(n.view().replicas.values().filter(|it| it.reader.damage().is_some()).count() as f64)), "Replicas with damage that is not repaired yet"),
    ("odraz_damage_found_total", Counter(|n| total(&n.scrub.findings)), "Damaged places that the scrub or a reader found"),
    ("odraz_damage_repaired_total", Counter(|n| total(&n.scrub.repairs)), "Those that were fetched again"),
]};

#[rustfmt::skip]
pub(super) const DISKS: Table<Space> = Table { labels: &["dir"], metrics: &[
    ("odraz_disk_size_bytes", Gauge(|space| Some(space.total_bytes as f64)), "The size of a data folder's file system"),
    ("odraz_disk_free_bytes", Gauge(|space| Some(space.free_bytes as f64)), "What the node may still write there"),
]};

pub(super) async fn measure_space(node: &Arc<Node>) -> Rows<Space> {
    let there = node.clone();
    let measure = move || {
        // A disk that hangs must keep one thread, and not one more with each scrape.
        let _turn = there.traffic.disk_turn.try_lock_for(DISK_PATIENCE)?;
        let spaces = there.data_dirs.working().filter_map(|dir| {
            Some((vec![dir.path.display().to_string()], there.env.disk.space(&dir.path).ok()?))
        });
        Some(spaces.collect::<Rows<_>>())
    };
    tokio::time::timeout(DISK_PATIENCE, node.workers.aside(measure)).await.ok().flatten().unwrap_or_default()
}

pub(super) fn encode(
    encoder: &mut DescriptorEncoder<'_>,
    node: &Arc<Node>,
    view: &View,
    space: &Rows<Space>,
) -> fmt::Result {
    let (mut topics, mut logs, mut damaged) = (BTreeMap::new(), Rows::new(), Rows::new());
    for replica in view.replicas.values() {
        topics.insert(&*replica.topic, &replica.traffic);
        let labels = labels([&replica.topic, &replica.id.index.to_string()]);
        let damaged_bytes =
            replica.reader.all_damage().iter().map(|damage| damage.len).reduce(u64::saturating_add);
        damaged.extend(damaged_bytes.map(|size| (labels.clone(), size)));
        logs.push((labels, replica.reader.size_bytes()));
    }
    let topics: Rows<_> =
        topics.into_iter().map(|(name, traffic)| (labels([name]), traffic.clone())).collect();
    TOPICS.encode(encoder, &topics)?;
    LOGS.encode(encoder, &logs)?;
    DAMAGE.encode(encoder, &damaged)?;
    SCRUB.encode_one(encoder, node.clone())?;
    DISKS.encode(encoder, space)
}

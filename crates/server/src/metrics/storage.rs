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

pub(super) fn encode(encoder: &mut DescriptorEncoder<'_>, view: &View, space: &Rows<Space>) -> fmt::Result {
    let (mut topics, mut logs) = (BTreeMap::new(), Rows::new());
    for replica in view.replicas.values() {
        topics.insert(&*replica.topic, &replica.traffic);
        logs.push((labels([&replica.topic, &replica.id.index.to_string()]), replica.reader.size_bytes()));
    }
    let topics: Rows<_> =
        topics.into_iter().map(|(name, traffic)| (labels([name]), traffic.clone())).collect();
    TOPICS.encode(encoder, &topics)?;
    LOGS.encode(encoder, &logs)?;
    DISKS.encode(encoder, space)
}

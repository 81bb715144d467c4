//! Mirrors: their verdicts, partitions, syncs and throttles.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use odraz_metadata::{MirrorState, switchover};
use odraz_wire::mirror::{DescribedPartition, DescribedSync};
use odraz_wire::readiness::{AT_RISK, CheckMirrorResponse, FAILED_OVER, NOT_READY, READY};
use prometheus_client::encoding::DescriptorEncoder;

use super::table::Value::{Counter, Gauge};
use super::table::{Rows, Table, flag, known, labels, seconds, total};
use crate::mirror::{describe_partition, describe_syncs};
use crate::node::Node;
use crate::readiness::recent_verdict;
use crate::replicas::{Replica, View};
use crate::throttle::{Account, Rates};

/// Half of the time that Prometheus gives a scrape by default.
const VERDICT_PATIENCE: Duration = Duration::from_secs(5);
const VERDICT_NAMES: [&str; 4] = [READY, AT_RISK, NOT_READY, FAILED_OVER];

pub(super) type Verdicts = Vec<(String, CheckMirrorResponse)>;

pub(super) struct Mirror {
    topic_count: usize,
    is_switching_over: bool,
    rates: Rates,
    account: Arc<Account>,
}

pub(super) struct Partition {
    status: DescribedPartition,
    replica: Option<Arc<Replica>>,
}

#[rustfmt::skip]
pub(super) const VERDICTS: Table<bool> = Table { labels: &["mirror", "verdict"], metrics: &[
    ("odraz_mirror_verdict", Gauge(|holds| flag(*holds)), "1 for the verdict of mirror check (ready, at-risk, not-ready or failed-over), 0 for the others"),
]};

#[rustfmt::skip]
pub(super) const FINDINGS: Table<()> = Table { labels: &["mirror", "code", "severity"], metrics: &[
    ("odraz_mirror_finding", Gauge(|()| flag(true)), "1 for each finding of mirror check, while it holds"),
]};

#[rustfmt::skip]
pub(super) const STATES: Table<usize> = Table { labels: &["mirror", "state"], metrics: &[
    ("odraz_mirror_partitions", Gauge(|count| Some(*count as f64)), "Partitions in each state, in the whole cluster"),
]};

#[rustfmt::skip]
pub(super) const MIRRORS: Table<Mirror> = Table { labels: &["mirror"], metrics: &[
    ("odraz_mirror_topics", Gauge(|m| Some(m.topic_count as f64)), "Topics that have not been failed over"),
    ("odraz_mirror_switchover_running", Gauge(|m| flag(m.is_switching_over)), "1 until a switchover is done or undone"),
    ("odraz_mirror_received_bytes_total", Counter(|m| total(&m.account.received_bytes)), "Bytes of batches that came from the source, with those cut off or fetched again"),
    ("odraz_mirror_throttle_bytes_per_second", Gauge(|m| Some(m.rates.lowest()? as f64)), "The lower of the mirror's rate and the node's, if either is set"),
    ("odraz_mirror_throttled_seconds_total", Counter(|m| Some(total(&m.account.waited_micros)? / 1e6)), "Time spent waiting for the throttle, summed over connections"),
]};

#[rustfmt::skip]
pub(super) const PARTITIONS: Table<Partition> = Table { labels: &["mirror", "topic", "partition"], metrics: &[
    ("odraz_mirror_source_offset", Gauge(|p| known(p.status.source_offset)), "The source's high watermark"),
    ("odraz_mirror_destination_offset", Gauge(|p| known(p.status.destination_offset)), "The copy's high watermark"),
    ("odraz_mirror_lag_records", Gauge(|p| Some((known(p.status.source_offset)? - known(p.status.destination_offset)?).max(0.0))), "Offsets not copied yet"),
    ("odraz_mirror_lag_bytes", Gauge(|p| known(p.status.lag_bytes)), "Bytes not copied yet, estimated from the size of the latest records"),
    ("odraz_mirror_lag_seconds", Gauge(|p| seconds(p.status.lag_ms)), "Time since the copy held all that the source did; before it ever has, the age of its newest record"),
    ("odraz_mirror_last_contact_seconds", Gauge(|p| seconds(p.status.last_contact_ms)), "Time since the source last answered for the partition"),
    ("odraz_mirror_error", Gauge(|p| flag(p.status.error_message.is_some())), "1 while the partition shows an error"),
    ("odraz_mirror_in_sync", Gauge(|p| flag(p.status.synchrony.as_ref()?.is_in_sync)), "Only with mode=sync: 1 while the source waits for this copy"),
    ("odraz_mirror_skipped_offsets", Gauge(|p| Some(p.status.skipped.iter().fold(0.0, |sum, range| sum + (range.last - range.first) as f64 + 1.0))), "Offsets that were never copied"),
    ("odraz_mirror_copied_bytes_total", Counter(|p| known(p.status.copied_bytes)), "Bytes copied"),
    ("odraz_mirror_copied_records_total", Counter(|p| known(p.status.copied_records)), "Records copied"),
    ("odraz_mirror_refused_writes_total", Counter(|p| total(&p.replica.as_ref()?.counters.refused_writes)), "Writes refused as the topic is read-only"),
]};

#[rustfmt::skip]
pub(super) const SYNCS: Table<DescribedSync> = Table { labels: &["mirror", "sync"], metrics: &[
    ("odraz_mirror_sync_age_seconds", Gauge(|sync| seconds(sync.age_ms)), "Time since the last complete round began"),
    ("odraz_mirror_sync_error", Gauge(|sync| flag(sync.error_message.is_some())), "1 if the last round failed"),
    ("odraz_mirror_sync_skipped_items", Gauge(|sync| Some(sync.skipped.len() as f64)), "Items that the last round passed over"),
]};

#[rustfmt::skip]
pub(super) const SOURCES: Table<Arc<Replica>> = Table { labels: &["topic", "partition"], metrics: &[
    ("odraz_partition_insync_mirrors", Gauge(|r| Some(r.role().insync_mirrors().len() as f64)), "Mirrors that are in sync"),
    ("odraz_partition_min_insync_mirrors", Gauge(|r| Some(r.role().min_mirrors() as f64)), "Mirrors that must be in sync for acks=all"),
    ("odraz_partition_awaiting_mirrors_records", Gauge(|r| Some((r.replicated_offset() - r.reader.offsets().high_watermark).max(0) as f64)), "Offsets that are replicated here, and wait for a mirror"),
]};

pub(super) async fn verdicts(node: &Arc<Node>) -> Verdicts {
    let names: Vec<String> = node.view().image.mirrors.keys().cloned().collect();
    let ask = |mirror: String| async move {
        let verdict = tokio::time::timeout(VERDICT_PATIENCE, recent_verdict(node, &mirror)).await.ok()?;
        Some((mirror, verdict))
    };
    join_all(names.into_iter().map(ask)).await.into_iter().flatten().collect()
}

pub(super) fn encode(
    encoder: &mut DescriptorEncoder<'_>,
    node: &Node,
    view: &View,
    verdicts: &Verdicts,
) -> fmt::Result {
    encode_verdicts(encoder, verdicts)?;
    let image = &view.image;
    let (mut mirrors, mut states, mut partitions, mut syncs) =
        (Rows::new(), Rows::new(), Rows::new(), Rows::new());
    for name in image.mirrors.keys() {
        let mut counts: BTreeMap<_, usize> = MirrorState::ALL.iter().map(|state| (*state, 0)).collect();
        let mut topic_count = 0;
        for topic in image.topics_of(name) {
            topic_count += usize::from(topic.active_link().is_some());
            for partition in &topic.partitions {
                if let Some(state) = partition.mirror_state() {
                    *counts.entry(state).or_default() += 1;
                }
                if partition.leader == node.id() {
                    let subject = Partition {
                        status: describe_partition(node, view, partition),
                        replica: view.replicas.get(&partition.id()).cloned(),
                    };
                    partitions.push((labels([name, topic.name(), &partition.index.to_string()]), subject));
                }
            }
        }
        states.extend(counts.into_iter().map(|(state, count)| (labels([name, state.name()]), count)));
        syncs.extend(describe_syncs(node, name).into_iter().map(|sync| (labels([name, &sync.name]), sync)));
        let mirror = Mirror {
            topic_count,
            is_switching_over: switchover::running(image, name).is_some(),
            rates: Rates::of(node, image, name),
            account: node.throttles.account(image, name),
        };
        mirrors.push((labels([name]), mirror));
    }
    STATES.encode(encoder, &states)?;
    MIRRORS.encode(encoder, &mirrors)?;
    PARTITIONS.encode(encoder, &partitions)?;
    SYNCS.encode(encoder, &syncs)?;
    let waiting =
        view.replicas.values().filter(|replica| replica.role().leads && replica.role().waits_for_mirrors());
    let row =
        |replica: &Arc<Replica>| (labels([&replica.topic, &replica.id.index.to_string()]), replica.clone());
    SOURCES.encode(encoder, &waiting.map(row).collect::<Rows<_>>())
}

fn encode_verdicts(encoder: &mut DescriptorEncoder<'_>, verdicts: &Verdicts) -> fmt::Result {
    let (mut rows, mut findings) = (Rows::new(), BTreeMap::new());
    for (mirror, checked) in verdicts {
        rows.extend(VERDICT_NAMES.map(|name| (labels([mirror, name]), checked.verdict == name)));
        findings.extend(
            checked.findings.iter().map(|found| (labels([mirror, &found.code, &found.severity]), ())),
        );
    }
    VERDICTS.encode(encoder, &rows)?;
    FINDINGS.encode(encoder, &Rows::from_iter(findings))
}

//! The report of a failover, and the preview of one.

use std::sync::Arc;

use odraz_metadata::mirror_topics::edit_link;
use odraz_metadata::{PartitionRecord, Stop, Topic};
use odraz_settings::Patterns;
use odraz_wire::ApiError;
use odraz_wire::mirror::{ClampedOffset, ReportedPartition, ReportedTopic};

use super::{describe_partition, failover};
use crate::groups;
use crate::node::Node;
use crate::replicas::View;

/// The metadata keeps this many for each topic. All are clamped, however many.
const MAX_LISTED_CLAMPS: usize = 1000;

/// What the failover of each topic did, or would do if it happened now.
pub async fn failover_report(
    node: &Arc<Node>,
    mirror: &str,
    chosen: &Patterns,
) -> Result<Vec<ReportedTopic>, ApiError> {
    let view = node.view();
    view.image.mirror(mirror)?;
    let synced = groups::synced_offsets(node).await;
    let mut topics = Vec::new();
    for topic in view.image.topics_of(mirror).filter(|topic| chosen.matches(topic.name())) {
        let mut partitions = Vec::new();
        for partition in topic.partitions.iter().filter(|partition| partition.progress.is_some()) {
            partitions.push(report_partition(node, &view, partition).await);
        }
        let clamped = clamped_offsets(topic, &partitions, &synced);
        topics.push(ReportedTopic { topic_name: topic.name().to_owned(), partitions, clamped });
    }
    Ok(topics)
}

/// Stores which groups were clamped, as that cannot be worked out once they have committed here.
pub async fn keep_clamps(node: &Arc<Node>, mirror: &str, chosen: &Patterns) -> Result<(), ApiError> {
    let report = failover_report(node, mirror, chosen).await?;
    node.update(|draft| {
        for reported in &report {
            if let Some(topic) = draft
                .image()
                .topic(&reported.topic_name)
                .filter(|topic| topic.active_link().is_none())
                .cloned()
            {
                edit_link(draft, &topic, |link| link.clamped.clone_from(&reported.clamped));
            }
        }
        Ok(())
    })
    .await
}

async fn report_partition(node: &Node, view: &View, partition: &PartitionRecord) -> ReportedPartition {
    let status = describe_partition(node, view, partition);
    let mut stop = partition.progress.as_ref().and_then(|progress| progress.stop.clone());
    let stopped_at_ms = stop.as_ref().map_or(-1, |stop| stop.at_ms);
    if let Some(replica) = view.replicas.get(&partition.id()).filter(|_| stop.is_none()).cloned() {
        let (now_ms, uptime_ms) = (node.env.wall_ms(), node.env.uptime_ms());
        let preview = node.workers.in_order(replica.lane, move || {
            replica.write(|log, _| Ok(failover::measure(&replica, log, now_ms, uptime_ms)))
        });
        stop = preview.await.ok();
    }
    let Stop { last_mirror_epoch, last_mirror_offset, source_end, source_seen_at_ms, aborted, .. } =
        stop.unwrap_or_default();
    ReportedPartition {
        partition_index: partition.index,
        state_value: status.state_value,
        error_message: status.error_message,
        stopped_at_ms,
        last_mirror_epoch: last_mirror_epoch.0,
        last_mirror_offset,
        source_offset: source_end,
        source_seen_at_ms,
        aborted,
    }
}

fn clamped_offsets(
    topic: &Topic,
    partitions: &[ReportedPartition],
    synced: &[(String, groups::SourceOffset)],
) -> Vec<ClampedOffset> {
    let mut clamped = topic.record.link.as_ref().map(|link| link.clamped.clone()).unwrap_or_default();
    clamped.extend(synced.iter().filter(|(_, synced)| synced.topic == topic.name()).filter_map(
        |(group, synced)| {
            let end = partitions.get(usize::try_from(synced.partition).ok()?)?.last_mirror_offset;
            (0..synced.offset).contains(&end).then(|| ClampedOffset {
                group_id: group.clone(),
                partition_index: synced.partition,
                source_offset: synced.offset,
                offset: end,
            })
        },
    ));
    clamped.sort_by(|a, b| (&a.group_id, a.partition_index).cmp(&(&b.group_id, b.partition_index)));
    clamped.dedup();
    clamped.truncate(MAX_LISTED_CLAMPS);
    clamped
}

//! The report of a failover, and the preview of one.

use std::sync::Arc;

use odraz_metadata::mirror_topics::edit_link;
use odraz_metadata::{PartitionRecord, Stop, Topic};
use odraz_settings::{Patterns, TopicSettings};
use odraz_wire::ApiError;
use odraz_wire::mirror::{ClampedOffset, ReadFailoverReportResponse, ReportedPartition, ReportedTopic};

use super::gather::{Gathered, gather};
use super::{failover, torn};
use crate::cluster::rpc::{ReadNodeMirrorState, SyncedOffset};
use crate::node::Node;
use crate::replicas::Replica;

/// The metadata keeps this many for each topic. All are clamped, however many.
const MAX_LISTED_CLAMPS: usize = 1000;

/// What the failover of each topic did, or would do if it happened now.
pub async fn failover_report(
    node: &Arc<Node>,
    mirror: &str,
    chosen: &Patterns,
) -> Result<ReadFailoverReportResponse, ApiError> {
    node.view().image.mirror(mirror)?;
    let request = ReadNodeMirrorState {
        mirror_name: mirror.to_owned(),
        report_patterns: chosen.items().to_vec(),
        hurry_syncs: false,
    };
    let gathered = gather(node, request).await;
    let image = &node.view().image;
    let topics = image.topics_of(mirror).map(|topic| {
        let mirrored = topic.partitions.iter().filter(|partition| partition.progress.is_some());
        let partitions: Vec<_> = mirrored.map(|partition| report_partition(&gathered, partition)).collect();
        let clamped = clamped_offsets(topic, &partitions, &gathered.synced_offsets);
        let minimum = TopicSettings::resolve(&topic.record.configs.0, &node.settings.raw).min_insync_mirrors;
        let awaits_mirror =
            topic.partitions.iter().any(|it| (it.insync_mirrors.members.len() as i32) < minimum);
        ReportedTopic { topic_name: topic.name().to_owned(), partitions, clamped, awaits_mirror }
    });
    let mut topics: Vec<_> = topics.collect();
    let (torn, torn_is_incomplete) = torn::find(&topics, |topic| chosen.matches(topic));
    topics.retain(|topic| chosen.matches(&topic.topic_name));
    for partition in topics.iter_mut().flat_map(|topic| &mut topic.partitions) {
        partition.transactions.commits.clear();
    }
    Ok(ReadFailoverReportResponse { topics, torn, torn_is_incomplete, ..Default::default() })
}

/// Stores which groups were clamped, as that cannot be worked out once they have committed here.
pub async fn keep_clamps(node: &Arc<Node>, mirror: &str, chosen: &Patterns) -> Result<(), ApiError> {
    let report = failover_report(node, mirror, chosen).await?;
    node.update(|draft| {
        for reported in &report.topics {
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

/// What a failover would find now. `None` if one has been there already.
pub(super) async fn preview(node: &Arc<Node>, replica: &Arc<Replica>) -> Option<ReportedPartition> {
    replica.role().partition.progress.as_ref().filter(|progress| progress.stop.is_none())?;
    let (replica, worker) = (replica.clone(), node.clone());
    let measured = node.workers.in_order(replica.lane, move || {
        replica.write(|log, _| Ok(failover::measure(&replica, log, &worker.env)))
    });
    measured.await.ok().map(|stop| ReportedPartition { stopped_at_ms: -1, ..reported(stop) })
}

fn reported(stop: Stop) -> ReportedPartition {
    ReportedPartition {
        stopped_at_ms: stop.at_ms,
        last_mirror_epoch: stop.last_mirror_epoch.0,
        last_mirror_offset: stop.last_mirror_offset,
        source_offset: stop.source_end,
        source_seen_at_ms: stop.source_seen_at_ms,
        transactions: stop.transactions,
        ..Default::default()
    }
}

fn report_partition(gathered: &Gathered, partition: &PartitionRecord) -> ReportedPartition {
    let status = gathered.status(partition);
    let stored = partition.progress.as_ref().and_then(|progress| progress.stop.clone()).map(reported);
    let figures =
        stored.or_else(|| gathered.partitions.get(&partition.id())?.preview.clone()).unwrap_or_default();
    ReportedPartition {
        partition_index: partition.index,
        state_value: status.state_value,
        error_message: status.error_message,
        earlier_failure: partition
            .progress
            .as_ref()
            .and_then(|progress| progress.earlier_failure.clone().or(progress.error.clone())),
        ..figures
    }
}

fn clamped_offsets(
    topic: &Topic,
    partitions: &[ReportedPartition],
    synced: &[SyncedOffset],
) -> Vec<ClampedOffset> {
    let mut clamped = topic.record.link.as_ref().map(|link| link.clamped.clone()).unwrap_or_default();
    clamped.extend(synced.iter().filter(|synced| synced.topic_name == topic.name()).filter_map(|synced| {
        let end = partitions.get(usize::try_from(synced.partition_index).ok()?)?.last_mirror_offset;
        (0..synced.offset).contains(&end).then(|| ClampedOffset {
            group_id: synced.group_id.clone(),
            partition_index: synced.partition_index,
            source_offset: synced.offset,
            offset: end,
        })
    }));
    clamped.sort_by(|a, b| (&a.group_id, a.partition_index).cmp(&(&b.group_id, b.partition_index)));
    clamped.dedup();
    clamped.truncate(MAX_LISTED_CLAMPS);
    clamped
}

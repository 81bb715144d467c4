//! Puts together what status and metrics show.

use std::sync::atomic::Ordering;

use odraz_metadata::{Image, MirrorState, PartitionRecord, Progress};
use odraz_wire::mirror::{DescribedPartition, DescribedSync};

use crate::node::Node;
use crate::replicas::{Replica, View};
use crate::write_back;

const NOT_RETRIED: i16 = -1;

/// What the metadata alone says. A partition that was added after the failover counts as stopped.
pub fn stored_status(image: &Image, partition: &PartitionRecord) -> DescribedPartition {
    let progress =
        partition.progress.clone().unwrap_or(Progress { state: MirrorState::Stopped, ..Default::default() });
    let topic = image.topics.get(&partition.topic_id);
    DescribedPartition {
        write_back: topic.and_then(|topic| write_back::stored_status(topic, partition.index)),
        partition_index: partition.index,
        state_value: progress.state.name().to_owned(),
        error_message: progress.error,
        retry_attempt: if progress.state == MirrorState::Failed { NOT_RETRIED } else { 0 },
        skipped: progress.skipped,
        warning: progress.warning,
        last_mirror_epoch: progress.stop.as_ref().map_or(-1, |stop| stop.last_mirror_epoch.0),
        last_mirror_offset: progress.stop.as_ref().map_or(-1, |stop| stop.last_mirror_offset),
        ..Default::default()
    }
}

/// The status as the partition's leader knows it.
pub fn describe_partition(node: &Node, view: &View, partition: &PartitionRecord) -> DescribedPartition {
    let mut described = stored_status(&view.image, partition);
    let state = partition.mirror_state().unwrap_or(MirrorState::Stopped);
    described.error_message = described.error_message.or_else(|| view.offline.get(&partition.id()).cloned());
    let Some(replica) = view.replicas.get(&partition.id()) else { return described };
    let offsets = replica.reader.offsets();
    let health = replica.copy_status.lock().health(offsets.end, node.env.uptime_ms());
    described.destination_offset = offsets.high_watermark;
    described.copied_bytes = replica.counters.copied_bytes.load(Ordering::Relaxed).cast_signed();
    described.copied_records = replica.counters.copied_records.load(Ordering::Relaxed).cast_signed();
    described.synchrony = crate::synchrony::describe_copy(node, &view.image, partition, replica);
    described.write_back = view
        .image
        .topics
        .get(&partition.topic_id)
        .and_then(|topic| write_back::describe(node, topic, replica));
    described.last_contact_ms = health.contact_age_ms.unwrap_or(-1);
    if state.is_copying() || state == MirrorState::Stopping {
        let too_few = || {
            replica
                .role()
                .is_under_min_isr()
                .then(|| "too few replicas here are in sync; see `odraz cluster status`".to_owned())
        };
        described.error_message = health.problem.or_else(too_few);
        described.retry_attempt = health.failures.try_into().unwrap_or(i16::MAX);
        if let Some(source_end) = health.source_end {
            // A copy that has never caught up is as old as its newest record. A time in the future says nothing.
            let newest_record_age_ms = || {
                Some(node.env.wall_ms().saturating_sub(replica.reader.last_batch()?.max_timestamp))
                    .filter(|age_ms| *age_ms > 0)
            };
            described.source_offset = source_end;
            described.lag_bytes =
                estimate_bytes(replica, source_end.saturating_sub(offsets.high_watermark)).unwrap_or(-1);
            described.lag_ms = if source_end <= offsets.high_watermark {
                0
            } else {
                health.behind_ms.or_else(newest_record_age_ms).unwrap_or(-1)
            };
        }
    }
    if let Some(damage) = replica.reader.damage() {
        described.error_message =
            Some(described.error_message.map_or(damage.to_string(), |error| format!("{error}; {damage}")));
    }
    described
}

/// What so many offsets take if they are like the copy's latest.
fn estimate_bytes(replica: &Replica, offset_count: i64) -> Option<i64> {
    const SAMPLED_SEGMENTS: usize = 2;
    if offset_count <= 0 {
        return Some(0);
    }
    let segments = replica.reader.segments();
    let latest = segments.iter().rev().filter(|segment| segment.size_bytes > 0).take(SAMPLED_SEGMENTS);
    let (bytes, offsets) = latest.fold((0.0, 0.0), |(bytes, offsets), segment| {
        (bytes + segment.size_bytes as f64, offsets + (segment.end_offset - segment.base_offset) as f64)
    });
    (offsets > 0.0).then(|| (offset_count as f64 * bytes / offsets).ceil() as i64)
}

pub fn describe_syncs(node: &Node, mirror: &str) -> Vec<DescribedSync> {
    let source = match node.sources.get(node, mirror) {
        Ok(source) => source,
        Err(error) => {
            return vec![DescribedSync {
                name: "topics".to_owned(),
                error_message: Some(error.message),
                ..Default::default()
            }];
        }
    };
    let syncs = source.syncs.lock().clone().into_iter().map(|(name, status)| DescribedSync {
        name: name.to_owned(),
        error_message: status.error,
        age_ms: status.completed_round_ms.map_or(-1, |began_ms| node.env.uptime_ms() - began_ms),
        skipped: status.skipped,
    });
    syncs.collect()
}

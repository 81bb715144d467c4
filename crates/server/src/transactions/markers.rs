//! Writes transaction markers to the partitions that this node leads.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use odraz_coordinator::Marker;
use odraz_log::Log;
use odraz_metadata::topics::is_internal;
use odraz_records::{Control, ControlType, transaction_marker};
use odraz_wire::ErrorCode;
use odraz_wire::messages::write_txn_markers::*;
use tracing::warn;

use crate::append::{append_as_leader, committed};
use crate::groups::OFFSETS_TOPIC;
use crate::node::Node;
use crate::replicas::{Replica, Role, TopicRef, WriteError};

const COMMIT_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn write_markers(node: &Arc<Node>, request: WriteTxnMarkersRequest) -> WriteTxnMarkersResponse {
    let mut markers = Vec::new();
    for wanted in request.markers {
        let marker = Marker {
            producer_id: wanted.producer_id,
            producer_epoch: wanted.producer_epoch,
            coordinator_epoch: wanted.coordinator_epoch,
            commits: wanted.transaction_result,
            has_raised_epoch: wanted.transaction_version >= 2,
        };
        let topics =
            wanted.topics.into_iter().map(|WritableTxnMarkerTopic { name, partition_indexes }| async move {
                let results =
                    join_all(partition_indexes.iter().map(|index| write_marker(node, &name, *index, marker)))
                        .await;
                let partitions =
                    partition_indexes.into_iter().zip(results).map(|(partition_index, result)| {
                        WritableTxnMarkerPartitionResult {
                            partition_index,
                            error_code: result.err().unwrap_or_default(),
                        }
                    });
                WritableTxnMarkerTopicResult { partitions: partitions.collect(), name }
            });
        markers.push(WritableTxnMarkerResult {
            producer_id: marker.producer_id,
            topics: join_all(topics).await,
        });
    }
    WriteTxnMarkersResponse { markers }
}

async fn write_marker(node: &Arc<Node>, topic: &str, index: i32, marker: Marker) -> Result<(), ErrorCode> {
    let replica = node.view().leader(TopicRef::Name(topic), index, -1)?.clone();
    if topic == OFFSETS_TOPIC {
        let ended = node.groups.ask_partition(node, index, move |shard, turn| {
            replica.clearances.lock().note_marker(marker.producer_id, marker.coordinator_epoch);
            shard.end_transaction(marker, turn);
        });
        return ended.await;
    }
    if is_internal(topic) || marker.producer_id < 0 {
        return Err(ErrorCode::INVALID_REQUEST);
    }
    let role = replica.role();
    if role.partition.is_read_only() {
        let mirror = role.rules.mirror.as_deref().unwrap_or_default();
        warn!(
            "refused a marker of producer {} for {replica}: its transactions belong to the source of mirror {mirror}. \
             End them there, or abort them all with `odraz mirror failover {mirror} --topics {topic}`",
            marker.producer_id
        );
        return Err(ErrorCode::POLICY_VIOLATION);
    }
    // A marker that cannot be committed would be appended again at each retry.
    if role.is_under_min_isr() || role.is_under_min_mirrors() {
        return Err(ErrorCode::NOT_ENOUGH_REPLICAS);
    }
    let (written, now_ms) = (replica.clone(), node.env.wall_ms());
    let appended = node.workers.in_order(replica.lane, move || {
        written.write(|log, role| {
            Ok((append(&written, log, role, marker, now_ms)?, role.partition.leader_epoch, log.offsets().end))
        })
    });
    let (verdict, epoch, end_offset) = appended.await.map_err(|error| replica.refusal(error).code)?;
    // With nothing to replicate, a leader that was replaced would not find out that it was.
    if verdict == Ok(Handling::LeftOut) && !node.catch_up().await {
        return Err(ErrorCode::NOT_LEADER_OR_FOLLOWER);
    }
    // Also after a refusal: the coordinator relies on whatever ended the transaction before.
    committed(node, &replica, epoch, end_offset, COMMIT_TIMEOUT).await.and(verdict.map(drop))
}

#[derive(PartialEq)]
enum Handling {
    Appended,
    /// It would have ended nothing.
    LeftOut,
}

fn append(
    replica: &Replica,
    log: &mut Log,
    role: &Role,
    marker: Marker,
    now_ms: i64,
) -> Result<Result<Handling, ErrorCode>, WriteError> {
    if !role.takes_writes() {
        return Err(WriteError::Fenced);
    }
    let (mut is_open, mut is_repeat) = (false, false);
    if let Some(known) = log.producer(marker.producer_id) {
        is_open = known.transaction_first_offset.is_some();
        if marker.producer_epoch < known.epoch || (is_open && !marker.may_end(known.epoch)) {
            return Ok(Err(ErrorCode::INVALID_PRODUCER_EPOCH));
        }
        if marker.coordinator_epoch < known.coordinator_epoch {
            return Ok(Err(ErrorCode::TRANSACTION_COORDINATOR_FENCED));
        }
        is_repeat = !is_open
            && (known.epoch, known.coordinator_epoch) == (marker.producer_epoch, marker.coordinator_epoch);
    }
    let mut clearances = replica.clearances.lock();
    if clearances.is_replaced(marker.producer_id, marker.coordinator_epoch) {
        return Ok(Err(ErrorCode::TRANSACTION_COORDINATOR_FENCED));
    }
    // A slow mirror can make the coordinator ask many times. Behind a fence the log must stand still: the reversal
    // would cut the marker, and any other copy that had it would diverge.
    if (is_repeat && role.waits_for_mirrors()) || (!is_open && role.rules.fence.is_some()) {
        clearances.note_marker(marker.producer_id, marker.coordinator_epoch);
        return Ok(Ok(Handling::LeftOut));
    }
    clearances.void(marker.producer_id);
    drop(clearances);
    let control = Control {
        kind: if marker.commits { ControlType::Commit } else { ControlType::Abort },
        coordinator_epoch: marker.coordinator_epoch,
    };
    let mut batch = transaction_marker(0, -1, now_ms, marker.producer_id, marker.producer_epoch, control)
        .map_err(odraz_log::LogError::from)?;
    append_as_leader(log, role, &mut batch, now_ms).map(|_| Ok(Handling::Appended))
}

//! Gets the markers of decided transactions to their partitions' leaders, for as long as that takes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use odraz_coordinator::Ending;
use odraz_metadata::{Image, LocalEpoch};
use odraz_replica::backoff_ms;
use odraz_wire::ErrorCode;
use odraz_wire::messages::write_txn_markers::*;
use tokio::sync::mpsc::UnboundedReceiver;
use tracing::warn;

use super::markers::write_markers;
use super::{is_handed_over, waits_for_mirrors};
use crate::groups::OFFSETS_TOPIC;
use crate::node::Node;

const MAX_BACKOFF_MS: u64 = 500;
const FAILURES_BEFORE_WARNING: u32 = 20;

/// The second means that a later epoch has ended the transaction.
const SETTLED: [ErrorCode; 2] = [ErrorCode::NONE, ErrorCode::INVALID_PRODUCER_EPOCH];

pub(super) async fn finish_all(node: Arc<Node>, epoch: LocalEpoch, mut endings: UnboundedReceiver<Ending>) {
    let mut running = FuturesUnordered::new();
    loop {
        tokio::select! {
            biased;
            ending = endings.recv() => match ending {
                Some(ending) => running.push(finish(&node, epoch, ending)),
                None => return,
            },
            Some(()) = running.next() => {}
        }
    }
}

async fn finish(node: &Arc<Node>, epoch: LocalEpoch, ending: Ending) {
    let mut missing: BTreeSet<(String, i32)> = ending
        .topics
        .iter()
        .flat_map(|topic| topic.partitions.iter().map(|index| (topic.topic.clone(), *index)))
        .collect();
    // Offsets are synced whatever the copy lacks. Ahead of the records, they would make a group skip its input.
    let image = node.view().image.clone();
    let are_offsets_last =
        ending.commits && missing.iter().any(|(topic, index)| waits_for_mirrors(node, &image, topic, *index));
    drop(image);
    let offsets = missing.extract_if(.., |(topic, _)| are_offsets_last && topic == OFFSETS_TOPIC).collect();
    let is_in_doubt = write_all(node, epoch, &ending, missing).await && ending.commits;
    write_all(node, epoch, &ending, offsets).await;
    let spare_id = if is_in_doubt { Some(spare_producer_id(node).await) } else { None };
    let id = ending.transactional_id.clone();
    let complete = node.transactions.ask(node, &id, move |shard, turn| {
        shard.complete(&ending, turn);
        // A new epoch keeps a repeat of the commit from being confirmed.
        if let Some(spare_id) = spare_id {
            let id = &ending.transactional_id;
            let _ = shard.describe(id).and_then(|known| {
                shard.init_producer(id, known.transaction_timeout_ms, None, spare_id, turn)
            });
        }
        Ok::<(), ErrorCode>(())
    });
    // If this is not stored, the next shard writes the markers again.
    let _ = complete.await;
}

async fn spare_producer_id(node: &Arc<Node>) -> i64 {
    loop {
        match node.producer_ids.next(node).await {
            Ok(id) => return id,
            Err(_) => tokio::time::sleep(Duration::from_millis(MAX_BACKOFF_MS)).await,
        }
    }
}

/// Says whether a partition that [`is_handed_over`] was left without its marker.
async fn write_all(
    node: &Arc<Node>,
    epoch: LocalEpoch,
    ending: &Ending,
    mut missing: BTreeSet<(String, i32)>,
) -> bool {
    let mut is_in_doubt = false;
    for failures in 1.. {
        is_in_doubt |= drop_read_only(node, &mut missing).await;
        let image = node.view().image.clone();
        let mut by_leader = BTreeMap::<i32, Vec<(String, i32)>>::new();
        for (topic, index) in std::mem::take(&mut missing) {
            // A topic that has been deleted needs no marker.
            if let Some(partition) = image.topic(&topic).and_then(|known| known.partition(index)) {
                by_leader.entry(partition.leader).or_default().push((topic, index));
            }
        }
        let attempts = by_leader.into_iter().map(|(leader, partitions)| {
            send(node, &image, leader, marker(ending, epoch, &partitions), partitions)
        });
        missing.extend(join_all(attempts).await.into_iter().flatten());
        let Some((topic, index)) = missing.first() else { break };
        if failures == FAILURES_BEFORE_WARNING {
            warn!(
                "transaction {:?} cannot end yet, as {topic}-{index} takes no marker; retrying",
                ending.transactional_id
            );
        }
        tokio::time::sleep(Duration::from_millis(backoff_ms(failures, MAX_BACKOFF_MS, node.env.random())))
            .await;
    }
    is_in_doubt
}

/// In a mirrored partition, the source decides how transactions end. That must be true of the latest metadata, and
/// the start must be past taking back. Says whether a dropped one [`is_handed_over`].
async fn drop_read_only(node: &Node, partitions: &mut BTreeSet<(String, i32)>) -> bool {
    let is_read_only = |image: &Image, (topic, index): &(String, i32)| {
        image.topic(topic).and_then(|topic| topic.partition(*index)).is_some_and(|partition| {
            partition.is_read_only() && !partition.alignment().is_some_and(|it| it.was_writable)
        })
    };
    let view = node.view();
    if partitions.iter().any(|partition| is_read_only(&view.image, partition))
        && let Ok(latest) = node.update(|draft| Ok(draft.image().clone())).await
    {
        let dropped: Vec<_> =
            partitions.extract_if(.., |partition| is_read_only(&latest, partition)).collect();
        return dropped.iter().any(|(topic, index)| is_handed_over(node, &latest, topic, *index));
    }
    false
}

fn marker(ending: &Ending, epoch: LocalEpoch, partitions: &[(String, i32)]) -> WriteTxnMarkersRequest {
    let topics = partitions.chunk_by(|a, b| a.0 == b.0).map(|group| WritableTxnMarkerTopic {
        name: group[0].0.clone(),
        partition_indexes: group.iter().map(|(_, index)| *index).collect(),
    });
    let marker = WritableTxnMarker {
        producer_id: ending.producer.id,
        producer_epoch: ending.producer.epoch,
        transaction_result: ending.commits,
        topics: topics.collect(),
        coordinator_epoch: epoch.0,
        transaction_version: if ending.has_raised_epoch { 2 } else { 0 },
    };
    WriteTxnMarkersRequest { markers: vec![marker] }
}

/// Returns the partitions that still lack the marker.
async fn send(
    node: &Arc<Node>,
    image: &Image,
    leader: i32,
    request: WriteTxnMarkersRequest,
    mut partitions: Vec<(String, i32)>,
) -> Vec<(String, i32)> {
    let mut views = node.views.subscribe();
    let response = match leader == node.id() {
        true => Some(write_markers(node, request).await),
        false => tokio::select! {
            biased;
            response = node.peers.call_broker(image, leader, &request) => response.ok(),
            // A leader that hangs must not keep the marker from its successor.
            _ = views.wait_for(|view| !view.image.is_active(leader)) => None,
        },
    };
    let topics = response.iter().flat_map(|response| &response.markers).flat_map(|marker| &marker.topics);
    let settled: BTreeSet<(&str, i32)> = topics
        .flat_map(|topic| {
            topic
                .partitions
                .iter()
                .filter(|result| SETTLED.contains(&result.error_code))
                .map(|result| (topic.name.as_str(), result.partition_index))
        })
        .collect();
    partitions.retain(|(topic, index)| !settled.contains(&(topic.as_str(), *index)));
    partitions
}

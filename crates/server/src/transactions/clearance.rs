//! Asks a transaction's coordinator whether a write to partitions of this node belongs to it.

use std::sync::Arc;
use std::time::Duration;

use odraz_coordinator::Producer;
use odraz_wire::ErrorCode;

use crate::cluster::rpc::{JoinTransaction, JoinedTransaction, NamedPartition};
use crate::node::Node;
use crate::replicas::Replica;

const PATIENCE: Duration = Duration::from_secs(5);

/// A producer's word that it is writing in a transaction.
#[derive(Clone, Copy)]
pub struct Claim<'a> {
    pub transactional_id: &'a str,
    pub producer: Producer,
    /// Newer clients leave it to the broker to add partitions. Older ones must have done so.
    pub adds_partitions: bool,
}

/// Gets the replicas cleared for the producer, with one call for all that are not yet.
pub async fn clear(node: &Arc<Node>, claim: Claim<'_>, replicas: &[&Arc<Replica>]) -> Result<(), ErrorCode> {
    let Producer { id, epoch } = claim.producer;
    let needy = replicas.iter().filter(|replica| replica.clearances.lock().granted_by(id, epoch).is_none());
    let tickets: Vec<_> = needy.map(|replica| (replica, replica.clearances.lock().apply(id))).collect();
    if tickets.is_empty() {
        return Ok(());
    }
    let request = JoinTransaction {
        transactional_id: claim.transactional_id.to_owned(),
        producer_id: id,
        producer_epoch: epoch,
        only_checks: !claim.adds_partitions,
        partitions: tickets
            .iter()
            .map(|(replica, _)| NamedPartition { topic: replica.topic.to_string(), index: replica.id.index })
            .collect(),
    };
    let answer = tokio::time::timeout(PATIENCE, ask_coordinator(node, request))
        .await
        .unwrap_or(Err(ErrorCode::COORDINATOR_NOT_AVAILABLE));
    for (replica, ticket) in tickets {
        replica.clearances.lock().settle(
            id,
            ticket,
            answer.ok().map(|coordinator_epoch| (epoch, coordinator_epoch)),
        );
    }
    answer.map(drop)
}

async fn ask_coordinator(node: &Arc<Node>, request: JoinTransaction) -> Result<i32, ErrorCode> {
    if node.transactions.partition_of(&node.view().image, &request.transactional_id).is_none()
        && !node.catch_up().await
    {
        return Err(ErrorCode::COORDINATOR_NOT_AVAILABLE);
    }
    let image = &node.view().image;
    // Without the topic, no producer can have been given a transactional ID.
    let leader = node
        .transactions
        .partition_of(image, &request.transactional_id)
        .ok_or(ErrorCode::INVALID_PRODUCER_ID_MAPPING)?
        .leader;
    let answer = match leader == node.id() {
        true => join(node, request).await,
        false => node
            .peers
            .call_broker(image, leader, &request)
            .await
            .map_err(|_| ErrorCode::COORDINATOR_NOT_AVAILABLE)?,
    };
    if answer.error_code.is_error() { Err(answer.error_code) } else { Ok(answer.coordinator_epoch) }
}

/// The coordinator's side.
pub async fn join(node: &Arc<Node>, request: JoinTransaction) -> JoinedTransaction {
    let JoinTransaction { transactional_id, producer_id, producer_epoch, only_checks, partitions } = request;
    let partitions: Arc<[(String, i32)]> =
        partitions.into_iter().map(|partition| (partition.topic, partition.index)).collect();
    let producer = Producer { id: producer_id, epoch: producer_epoch };
    // Read first: an epoch that is too low only makes the answer count for less.
    let coordinator_epoch = node
        .transactions
        .partition_of(&node.view().image, &transactional_id)
        .map_or(-1, |partition| partition.leader_epoch.0);
    let joined = super::ask(node, &transactional_id, move |shard, id, turn| {
        shard.join(id, producer, &partitions, only_checks, turn)
    })
    .await;
    JoinedTransaction { error_code: joined.err().unwrap_or_default(), coordinator_epoch }
}

//! TxnOffsetCommit.

use odraz_coordinator::{Producer, Stager};
use odraz_wire::ErrorCode;
use odraz_wire::messages::offset_commit::*;
use odraz_wire::messages::txn_offset_commit::*;

use crate::api::Call;
use crate::groups::OFFSETS_TOPIC;
use crate::replicas::TopicRef;
use crate::transactions::{Claim, clear};

const FIRST_VERSION_WITH_ABORTABLE: i16 = 4;
const FIRST_VERSION_THAT_ADDS: i16 = 5;
pub const FIRST_VERSION_WITH_IDS: i16 = 6;

pub async fn commit(call: &Call<'_>, request: TxnOffsetCommitRequest) -> TxnOffsetCommitResponse {
    let staged = stage(call, &request).await;
    let topics = request.topics.into_iter().enumerate().map(|(topic_position, topic)| {
        let partitions = topic.partitions.iter().enumerate().map(|(position, partition)| {
            TxnOffsetCommitResponsePartition {
                partition_index: partition.partition_index,
                error_code: staged.as_ref().map_or_else(
                    |code| in_version(*code, call.version),
                    |topics| topics[topic_position].partitions[position].error_code,
                ),
            }
        });
        TxnOffsetCommitResponseTopic {
            partitions: partitions.collect(),
            name: topic.name,
            topic_id: topic.topic_id,
        }
    });
    TxnOffsetCommitResponse { topics: topics.collect(), ..Default::default() }
}

fn in_version(code: ErrorCode, version: i16) -> ErrorCode {
    match code {
        ErrorCode::PRODUCER_FENCED => ErrorCode::INVALID_PRODUCER_EPOCH,
        ErrorCode::TRANSACTION_ABORTABLE if version < FIRST_VERSION_WITH_ABORTABLE => {
            ErrorCode::INVALID_TXN_STATE
        }
        ErrorCode::STALE_MEMBER_EPOCH if version < FIRST_VERSION_WITH_IDS => ErrorCode::ILLEGAL_GENERATION,
        other => other,
    }
}

async fn stage(
    call: &Call<'_>,
    request: &TxnOffsetCommitRequest,
) -> Result<Vec<OffsetCommitResponseTopic>, ErrorCode> {
    let (node, view, group) = (call.node, call.node.view(), &request.group_id);
    let index = node.groups.partition_of(&view.image, group).ok_or(ErrorCode::NOT_COORDINATOR)?.index;
    let replica = view
        .leader(TopicRef::Name(OFFSETS_TOPIC), index, -1)
        .map_err(|_| ErrorCode::NOT_COORDINATOR)?
        .clone();
    let producer = Producer { id: request.producer_id, epoch: request.producer_epoch };
    let claim = Claim {
        transactional_id: &request.transactional_id,
        producer,
        adds_partitions: call.version >= FIRST_VERSION_THAT_ADDS,
    };
    // Trouble with the transaction's coordinator must not send the client looking for the group's.
    clear(node, claim, &[&replica])
        .await
        .map_err(|code| if code.is_retriable() { ErrorCode::COORDINATOR_LOAD_IN_PROGRESS } else { code })?;
    let (commit, by_id) = (as_commit(request), call.version >= FIRST_VERSION_WITH_IDS);
    let staged = node.groups.ask(node, group, move |shard, turn| {
        // In the shard's own turn, where no marker can come between.
        let cleared = replica.clearances.lock().granted_by(producer.id, producer.epoch);
        let coordinator_epoch = cleared.ok_or(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)?;
        shard.stage(&commit, by_id, Stager { producer, coordinator_epoch }, turn)
    });
    staged.await
}

fn as_commit(request: &TxnOffsetCommitRequest) -> OffsetCommitRequest {
    let partition = |wanted: &TxnOffsetCommitRequestPartition| OffsetCommitRequestPartition {
        partition_index: wanted.partition_index,
        committed_offset: wanted.committed_offset,
        committed_leader_epoch: wanted.committed_leader_epoch,
        committed_metadata: wanted.committed_metadata.clone(),
    };
    let topics = request.topics.iter().map(|topic| OffsetCommitRequestTopic {
        name: topic.name.clone(),
        topic_id: topic.topic_id,
        partitions: topic.partitions.iter().map(partition).collect(),
    });
    OffsetCommitRequest {
        group_id: request.group_id.clone(),
        generation_id_or_member_epoch: request.generation_id_or_member_epoch,
        member_id: request.member_id.clone(),
        group_instance_id: request.group_instance_id.clone(),
        topics: topics.collect(),
        ..Default::default()
    }
}

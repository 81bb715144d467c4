//! InitProducerId, AddPartitionsToTxn, AddOffsetsToTxn and EndTxn.

use std::collections::BTreeSet;
use std::sync::Arc;

use odraz_coordinator::{LAST_PRODUCER_EPOCH, Producer};
use odraz_wire::ErrorCode;
use odraz_wire::messages::add_partitions_to_txn::*;
use odraz_wire::messages::{
    AddOffsetsToTxnRequest, AddOffsetsToTxnResponse, EndTxnRequest, EndTxnResponse, InitProducerIdRequest,
    InitProducerIdResponse,
};

use crate::api::Call;
use crate::groups::OFFSETS_TOPIC;
use crate::transactions::{ask, await_completion, awaits_mirrors, is_handed_over};

const FIRST_INIT_VERSION_WITH_FENCED: i16 = 4;
const FIRST_VERSION_WITH_FENCED: i16 = 2;
const FIRST_END_VERSION_WITH_NEW_EPOCH: i16 = 5;

/// Older clients know a fenced producer by another code.
fn code_of<T>(result: &Result<T, ErrorCode>, knows_fenced: bool) -> ErrorCode {
    match result {
        Ok(_) => ErrorCode::NONE,
        Err(ErrorCode::PRODUCER_FENCED) if !knows_fenced => ErrorCode::INVALID_PRODUCER_EPOCH,
        Err(code) => *code,
    }
}

async fn new_producer_id(call: &Call<'_>) -> Result<i64, ErrorCode> {
    // The one code that every client retries.
    call.node.producer_ids.next(call.node).await.map_err(|_| ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)
}

pub async fn init(call: &Call<'_>, request: InitProducerIdRequest) -> InitProducerIdResponse {
    let current = Some(Producer { id: request.producer_id, epoch: request.producer_epoch })
        .filter(|producer| producer.id != -1);
    let timeout_ms = request.transaction_timeout_ms;
    let given = async {
        if current.is_some() != (request.producer_epoch != -1) {
            return Err(ErrorCode::INVALID_REQUEST);
        }
        let new_id = new_producer_id(call).await?;
        match &request.transactional_id {
            None => Ok(Producer { id: new_id, epoch: 0 }),
            Some(id) => {
                ask(call.node, id, move |shard, id, turn| {
                    shard.init_producer(id, timeout_ms, current, new_id, turn)
                })
                .await
            }
        }
    }
    .await;
    let Producer { id, epoch } = given.unwrap_or(Producer { id: -1, epoch: -1 });
    let error_code = code_of(&given, call.version >= FIRST_INIT_VERSION_WITH_FENCED);
    InitProducerIdResponse { error_code, producer_id: id, producer_epoch: epoch, ..Default::default() }
}

async fn add(call: &Call<'_>, id: &str, producer: Producer, partitions: Arc<[(String, i32)]>) -> ErrorCode {
    let added =
        ask(call.node, id, move |shard, id, turn| shard.join(id, producer, &partitions, false, turn)).await;
    code_of(&added, call.version >= FIRST_VERSION_WITH_FENCED)
}

pub async fn add_partitions(
    call: &Call<'_>,
    request: AddPartitionsToTxnRequest,
) -> AddPartitionsToTxnResponse {
    let (image, topics) = (&call.node.view().image, &request.v3_and_below_topics);
    let exists =
        |topic: &str, index: i32| image.topic(topic).and_then(|topic| topic.partition(index)).is_some();
    let distinct: BTreeSet<(&String, i32)> = topics
        .iter()
        .flat_map(|topic| topic.partitions.iter().map(move |index| (&topic.name, *index)))
        .collect();
    let producer =
        Producer { id: request.v3_and_below_producer_id, epoch: request.v3_and_below_producer_epoch };
    let all_exist = distinct.iter().all(|(topic, index)| exists(topic, *index));
    let outcome = if all_exist {
        let partitions = distinct.into_iter().map(|(topic, index)| (topic.clone(), index)).collect();
        add(call, &request.v3_and_below_transactional_id, producer, partitions).await
    } else {
        ErrorCode::OPERATION_NOT_ATTEMPTED
    };
    let results = topics.iter().map(|topic| {
        let result = |&partition_index: &i32| AddPartitionsToTxnPartitionResult {
            partition_index,
            partition_error_code: if exists(&topic.name, partition_index) {
                outcome
            } else {
                ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
            },
        };
        AddPartitionsToTxnTopicResult {
            name: topic.name.clone(),
            results_by_partition: topic.partitions.iter().map(result).collect(),
        }
    });
    AddPartitionsToTxnResponse { results_by_topic_v3_and_below: results.collect(), ..Default::default() }
}

pub async fn add_offsets(call: &Call<'_>, request: AddOffsetsToTxnRequest) -> AddOffsetsToTxnResponse {
    let node = call.node;
    let producer = Producer { id: request.producer_id, epoch: request.producer_epoch };
    let has_topic = node.groups.ensure_topic(node).await.is_ok();
    let index = node
        .groups
        .partition_of(&node.view().image, &request.group_id)
        .filter(|_| has_topic)
        .map(|partition| partition.index);
    let error_code = match index {
        Some(index) => {
            add(call, &request.transactional_id, producer, [(OFFSETS_TOPIC.to_owned(), index)].into()).await
        }
        None => ErrorCode::COORDINATOR_NOT_AVAILABLE,
    };
    AddOffsetsToTxnResponse { error_code, ..Default::default() }
}

pub async fn end(call: &Call<'_>, request: EndTxnRequest) -> EndTxnResponse {
    let (id, commits) = (&request.transactional_id, request.committed);
    let producer = Producer { id: request.producer_id, epoch: request.producer_epoch };
    let raises_epoch = call.version >= FIRST_END_VERSION_WITH_NEW_EPOCH;
    let ended = async {
        let spare_id = if raises_epoch && producer.epoch == LAST_PRODUCER_EPOCH {
            new_producer_id(call).await?
        } else {
            -1
        };
        // Without an epoch for each transaction, a replaced coordinator would take this for a repeat of the last end.
        let is_sure = raises_epoch
            || ask(call.node, id, |shard, id, _| Ok(shard.is_ongoing(id))).await?
            || call.node.catch_up().await;
        if !is_sure {
            return Err(ErrorCode::COORDINATOR_NOT_AVAILABLE);
        }
        let (next, topics) = ask(call.node, id, move |shard, id, turn| {
            let next = shard.end(id, producer, commits, raises_epoch, spare_id, turn)?;
            Ok((next, shard.describe(id)?.topics))
        })
        .await?;
        // The outcome stands either way. Waiting lets readers see it at once, and the next transaction begin.
        if !await_completion(call.node, id).await && commits && awaits_mirrors(call.node, id).await {
            // Clients repeat the request, and a repeat succeeds once the markers are committed.
            return Err(ErrorCode::CONCURRENT_TRANSACTIONS);
        }
        let image = &call.node.view().image;
        let mut partitions =
            topics.iter().flat_map(|part| part.partitions.iter().map(|index| (&part.topic, *index)));
        if commits && partitions.any(|(topic, index)| is_handed_over(call.node, image, topic, index)) {
            return Err(ErrorCode::PRODUCER_FENCED);
        }
        Ok(next)
    }
    .await;
    let Producer { id, epoch } = ended.unwrap_or(Producer { id: -1, epoch: -1 });
    let error_code = code_of(&ended, call.version >= FIRST_VERSION_WITH_FENCED);
    EndTxnResponse { error_code, producer_id: id, producer_epoch: epoch, ..Default::default() }
}

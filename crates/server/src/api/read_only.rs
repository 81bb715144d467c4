//! A mirror topic is read-only: the refusal of every request that would change one.

use std::sync::atomic::Ordering;

use odraz_wire::messages::create_partitions::*;
use odraz_wire::messages::delete_records::*;
use odraz_wire::messages::delete_topics::*;
use odraz_wire::{ApiError, ErrorCode};
use tracing::warn;

use super::Call;
use crate::replicas::{Replica, TopicRef};

pub fn refuse(call: &Call<'_>, replica: &Replica) -> ApiError {
    let (topic, mirror) = (&replica.topic, replica.role().rules.mirror.clone().unwrap_or_default());
    let message = format!("{topic} is read-only while mirror {mirror} copies it; write to the source");
    // Most clients hide the message. The log gets it less and less often.
    let count = replica.counters.refused_writes.fetch_add(1, Ordering::Relaxed) + 1;
    if count.is_power_of_two() {
        warn!(
            "refused write {count} to {replica}, from client {:?} at {}: {message}",
            call.client_id, call.peer.address
        );
    }
    ErrorCode::POLICY_VIOLATION.because(message)
}

/// A change to a whole topic counts against its first partition.
fn refuse_at(call: &Call<'_>, topic: TopicRef<'_>, index: i32) -> ApiError {
    call.node.view().leader(topic, index, -1).map_or_else(ApiError::from, |replica| refuse(call, replica))
}

pub async fn delete_records(call: &Call<'_>, request: DeleteRecordsRequest) -> DeleteRecordsResponse {
    let topics = request.topics.into_iter().map(|DeleteRecordsTopic { name, partitions }| {
        let partitions = partitions.iter().map(|&DeleteRecordsPartition { partition_index, .. }| {
            let error_code = refuse_at(call, TopicRef::Name(&name), partition_index).code;
            DeleteRecordsPartitionResult { partition_index, low_watermark: -1, error_code }
        });
        DeleteRecordsTopicResult { partitions: partitions.collect(), name }
    });
    DeleteRecordsResponse { topics: topics.collect(), ..Default::default() }
}

pub async fn create_partitions(
    call: &Call<'_>,
    request: CreatePartitionsRequest,
) -> CreatePartitionsResponse {
    let results = request.topics.into_iter().map(|CreatePartitionsTopic { name, .. }| {
        let ApiError { code, message } = refuse_at(call, TopicRef::Name(&name), 0);
        CreatePartitionsTopicResult { name, error_code: code, error_message: Some(message) }
    });
    CreatePartitionsResponse { results: results.collect(), ..Default::default() }
}

pub async fn delete_topics(call: &Call<'_>, request: DeleteTopicsRequest) -> DeleteTopicsResponse {
    let named = request
        .topic_names
        .into_iter()
        .map(|name| DeleteTopicState { name: Some(name), ..Default::default() });
    let responses = named.chain(request.topics).map(|DeleteTopicState { name, topic_id }| {
        let topic = name.as_deref().map_or(TopicRef::Id(topic_id), TopicRef::Name);
        let ApiError { code, message } = refuse_at(call, topic, 0);
        DeletableTopicResult { name, topic_id, error_code: code, error_message: Some(message) }
    });
    DeleteTopicsResponse { responses: responses.collect(), ..Default::default() }
}

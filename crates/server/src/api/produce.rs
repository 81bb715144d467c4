//! Produce. A mirror topic is read-only.

use std::sync::atomic::Ordering;

use odraz_wire::messages::produce::*;
use odraz_wire::{ApiError, ErrorCode};
use tracing::warn;

use super::{Answer, Call};
use crate::replicas::{Replica, TopicRef};

pub async fn handle(call: &Call<'_>, request: ProduceRequest) -> Answer<ProduceResponse> {
    let view = call.node.view();
    let responses =
        request.topic_data.into_iter().map(|TopicProduceData { name, topic_id, partition_data }| {
            let partition_responses =
                partition_data.into_iter().map(|PartitionProduceData { index, .. }| {
                    let replica = view.leader(TopicRef::new(call.version >= 13, &name, topic_id), index, -1);
                    let ApiError { code, message } =
                        replica.map_or_else(ApiError::from, |replica| refuse(call, replica));
                    PartitionProduceResponse {
                        index,
                        error_code: code,
                        error_message: Some(message),
                        base_offset: -1,
                        ..Default::default()
                    }
                });
            TopicProduceResponse { partition_responses: partition_responses.collect(), name, topic_id }
        });
    let response = ProduceResponse { responses: responses.collect(), ..Default::default() };
    match request.acks {
        0 if response.responses.is_empty() => Answer::Nothing,
        0 => Answer::Hangup,
        _ => Answer::Later(Box::pin(async { response.into() })),
    }
}

fn refuse(call: &Call<'_>, replica: &Replica) -> ApiError {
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

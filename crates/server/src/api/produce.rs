//! Produce. A mirror topic is read-only.

use odraz_wire::ApiError;
use odraz_wire::messages::produce::*;

use super::read_only::refuse;
use super::{Answer, Call};
use crate::replicas::TopicRef;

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

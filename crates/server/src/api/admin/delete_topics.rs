//! DeleteTopics.

use std::collections::BTreeSet;

use odraz_metadata::{Draft, Image, Topic, topic_admin};
use odraz_wire::messages::delete_topics::*;
use odraz_wire::{ApiError, ErrorCode};
use tracing::info;

use super::{named_twice, note_refusal, once_each};
use crate::api::Call;

/// A topic as the reply names it, and what has become of it.
type Verdict = (DeleteTopicState, Result<(), ApiError>);

pub async fn handle(call: &Call<'_>, request: DeleteTopicsRequest) -> DeleteTopicsResponse {
    let by_name = request
        .topic_names
        .into_iter()
        .map(|name| DeleteTopicState { name: Some(name), ..Default::default() });
    let wanted =
        once_each(by_name.chain(request.topics).collect(), |topic| (topic.name.clone(), topic.topic_id));
    let verdicts = if call.node.settings.delete_topics {
        call.node.update(|draft| Ok(delete_all(draft, &wanted))).await
    } else {
        let code =
            if call.version < 3 { ErrorCode::INVALID_REQUEST } else { ErrorCode::TOPIC_DELETION_DISABLED };
        Err(code.because("this cluster has delete.topic.enable=false"))
    };
    let verdicts = verdicts
        .unwrap_or_else(|error| wanted.into_iter().map(|(topic, _)| (topic, Err(error.clone()))).collect());
    let responses = verdicts.into_iter().map(|(DeleteTopicState { name, topic_id }, result)| {
        let topic = name.as_deref().unwrap_or_default();
        note_refusal(call, "DeleteTopics", topic, 0, &result);
        if result.is_ok() {
            info!("deleted topic {topic} for client {:?} at {}", call.client_id, call.peer.address);
        }
        let (error_code, error_message) = ApiError::fields(&result);
        DeletableTopicResult { name, topic_id, error_code, error_message }
    });
    DeleteTopicsResponse { responses: responses.collect(), ..Default::default() }
}

fn delete_all(draft: &mut Draft, wanted: &[Verdict]) -> Vec<Verdict> {
    let image = draft.image().clone();
    let found: Vec<_> =
        wanted.iter().map(|(topic, single)| single.clone().and_then(|()| find(&image, topic))).collect();
    // A topic can be named once by its name and once by its ID.
    let mut seen = BTreeSet::new();
    let repeated: BTreeSet<_> =
        found.iter().flatten().map(|topic| topic.record.id).filter(|id| !seen.insert(*id)).collect();
    let judge = |((wanted, _), found): (&Verdict, Result<&Topic, ApiError>)| match found {
        Err(error) => Some((wanted.clone(), Err(error))),
        Ok(topic) => {
            let topic_id = topic.record.id;
            seen.take(&topic_id)?;
            let result = if repeated.contains(&topic_id) {
                Err(named_twice())
            } else {
                topic_admin::delete(draft, topic)
            };
            Some((DeleteTopicState { name: Some(topic.name().to_owned()), topic_id }, result))
        }
    };
    wanted.iter().zip(found).filter_map(judge).collect()
}

fn find<'a>(image: &'a Image, wanted: &DeleteTopicState) -> Result<&'a Topic, ApiError> {
    match (&wanted.name, wanted.topic_id.is_zero()) {
        (Some(name), true) => topic_admin::existing(image, name),
        (None, false) => Ok(image.topics.get(&wanted.topic_id).ok_or(ErrorCode::UNKNOWN_TOPIC_ID)?),
        _ => Err(ErrorCode::INVALID_REQUEST.because("give either the topic's name or its ID")),
    }
}

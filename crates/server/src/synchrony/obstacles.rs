//! Why a mirror with `mode=sync` copies asynchronously.

use odraz_client::ClientError;
use odraz_wire::synchrony::{AcknowledgeCopyRequest, AcknowledgedTopic, TopicStanding};
use odraz_wire::{ApiError, ErrorCode};

use super::acknowledger::own_id;
use crate::node::Node;

const MAX_LISTED: usize = 10;

pub(super) fn unsupported(mirror: &str) -> String {
    format!(
        "the source cannot wait for a mirror: it is Apache Kafka, or an Odraz without synchronous mirroring. Copying \
         goes on asynchronously; upgrade the source, or run `odraz mirror alter {mirror} --set mode=async`"
    )
}

pub(super) fn refused(topic: &str, standing: &TopicStanding) -> String {
    let code = standing.error_code;
    match &standing.error_message {
        _ if code == ErrorCode::TOPIC_AUTHORIZATION_FAILED => format!(
            "the source denies authorization, so copying goes on asynchronously; grant the mirror's principal \
             ALTER_CONFIGS on topic {topic}"
        ),
        Some(message) => format!("copying goes on asynchronously, as the source says: {message}"),
        None => format!("the source answered {code}"),
    }
}

/// Asks the source whether it would wait for the topics that the mirror has or selects.
pub async fn obstacles(node: &Node, mirror: &str) -> Result<Vec<String>, ApiError> {
    let (source, image) = (node.sources.get(node, mirror)?, node.view().image.clone());
    let settings = image.mirror(mirror)?.valid_settings()?;
    if !settings.is_synchronous {
        return Ok(Vec::new());
    }
    let unreachable =
        |error| ErrorCode::BROKER_NOT_AVAILABLE.because(format!("the source cannot be reached: {error}"));
    let is_wanted = |name: &String| {
        let link = image.topic(name).and_then(|topic| topic.active_link());
        link.is_some_and(|link| link.mirror == mirror)
            || (settings.topics_include.matches(name) && !settings.topics_exclude.matches(name))
    };
    let listed = source.cluster.metadata(None).await.map_err(unreachable)?.topics.into_iter();
    let topics = listed.filter_map(|topic| {
        Some(AcknowledgedTopic {
            name: topic.name.filter(is_wanted)?,
            topic_id: topic.topic_id,
            partitions: Vec::new(),
        })
    });
    let request =
        AcknowledgeCopyRequest { mirror: own_id(node, mirror), leaves: false, topics: topics.collect() };
    match source.cluster.call_any(&request).await {
        Ok(response) => Ok((request.topics.iter().zip(&response.topics))
            .filter(|(_, standing)| standing.error_code.is_error())
            .map(|(topic, standing)| refused(&topic.name, standing))
            .take(MAX_LISTED)
            .collect()),
        Err(ClientError::Unsupported { .. }) => Ok(vec![unsupported(mirror)]),
        Err(error) => Err(unreachable(error)),
    }
}

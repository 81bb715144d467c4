//! Finds the rights on topics that a mirror lacks at its source. A listing just leaves such topics out.

use std::collections::BTreeMap;

use odraz_client::ClientError;
use odraz_metadata::mirror_topics::SourceTopic;
use odraz_settings::{Patterns, Properties, validate_name};
use odraz_wire::acl::Operation;
use odraz_wire::messages::metadata::{MetadataRequest, MetadataRequestTopic, MetadataResponseTopic};
use odraz_wire::{ApiError, ErrorCode};

use super::Source;
use crate::copy::explain;

const NEEDED: [Operation; 3] = [Operation::READ, Operation::DESCRIBE, Operation::DESCRIBE_CONFIGS];

impl Source {
    /// Finds what would keep a mirror with these configs from copying the topics.
    pub async fn try_out(&self, configs: &Properties, topics: &[String]) -> Result<(), ApiError> {
        super::permit::refuse_placeholders(configs)
            .map_err(|problem| ErrorCode::INVALID_CONFIG.because(problem))?;
        let listing = self.cluster.metadata(Some(Vec::new())).await.map_err(|error| self.explain(&error))?;
        for broker in &listing.brokers {
            self.cluster.connect_broker(broker.node_id).await.map_err(|error| self.explain(&error))?;
        }
        lacking(self, topics.to_vec()).await?.into_values().next().map_or(Ok(()), Err)
    }

    pub fn explain(&self, error: &ClientError) -> ApiError {
        self.refusal(error)
    }
}

/// The patterns that are plain names.
pub(super) fn names_in(patterns: &Patterns) -> impl Iterator<Item = &String> {
    patterns.items().iter().filter(|item| validate_name("topic", item).is_ok())
}

/// The plain names that match none of the topics, which are sorted by name. A dot in one matches any character.
pub(super) fn unlisted<'a>(
    patterns: &'a Patterns,
    listed: &'a [SourceTopic],
) -> impl Iterator<Item = &'a String> {
    let matches_some = |name: &str| {
        listed.binary_search_by(|topic| topic.name.as_str().cmp(name)).is_ok()
            || (name.contains('.')
                && Patterns::parse(name).is_ok_and(|own| listed.iter().any(|topic| own.matches(&topic.name))))
    };
    names_in(patterns).filter(move |name| !matches_some(name))
}

/// For each of these topics on which a right is missing, an error that names all that are.
pub(super) async fn lacking(
    source: &Source,
    names: Vec<String>,
) -> Result<BTreeMap<String, ApiError>, ApiError> {
    if names.is_empty() {
        return Ok(BTreeMap::new());
    }
    let topics =
        names.into_iter().map(|name| MetadataRequestTopic { name: Some(name), ..Default::default() });
    let request = MetadataRequest {
        topics: Some(topics.collect()),
        allow_auto_topic_creation: false,
        include_topic_authorized_operations: true,
        ..Default::default()
    };
    let response = source.cluster.call_any(&request).await.map_err(|error| source.refusal(&error))?;
    Ok(response.topics.into_iter().filter_map(lack).collect())
}

fn lack(topic: MetadataResponseTopic) -> Option<(String, ApiError)> {
    let code = ErrorCode::TOPIC_AUTHORIZATION_FAILED;
    let granted = match topic.error_code {
        ErrorCode::TOPIC_AUTHORIZATION_FAILED => 0,
        // Before Kafka 2.3, a missing right shows only when it is used.
        ErrorCode::NONE if topic.topic_authorized_operations > 0 => topic.topic_authorized_operations,
        _ => return None,
    };
    let missing: Vec<_> =
        NEEDED.iter().filter(|right| granted >> right.0 & 1 == 0).map(Operation::to_string).collect();
    let name = topic.name.filter(|_| !missing.is_empty())?;
    let error = code.because(explain(code, &name, &missing.join(", ")));
    Some((name, error))
}

//! What a verification has before it.

use std::sync::Arc;
use std::time::Duration;

use odraz_metadata::mirrors::parse_patterns;
use odraz_metadata::{Image, Topic};
use odraz_settings::Patterns;
use odraz_wire::ApiError;
use odraz_wire::verification::{Plan, PlannedTopic, VerifyMirrorRequest};
use tokio::time::timeout;

use crate::node::Node;

/// Less than the command waits, so that it learns who is silent.
const PATIENCE: Duration = Duration::from_secs(20);

pub async fn plan(node: &Node, request: &VerifyMirrorRequest, principal: &str) -> Result<Plan, ApiError> {
    let (mirror, patterns) = (&request.mirror_name, parse_patterns(&request.topic_patterns)?);
    let source = node.sources.get(node, mirror)?;
    let source_error = match timeout(PATIENCE, source.cluster.metadata(Some(Vec::new()))).await {
        Ok(answer) => answer.err().map(|error| source.refusal(&error).message),
        Err(_) => Some(format!("the source has not answered within {} s", PATIENCE.as_secs())),
    };
    let image = node.view().image.clone();
    let planned = |topic: &Arc<Topic>| PlannedTopic {
        name: topic.name().to_owned(),
        partition_count: topic.partitions.len() as i32,
    };
    let topics = chosen_topics(&image, mirror, &patterns).map(planned).collect();
    Ok(Plan {
        cluster_id: image.cluster.cluster_id.to_string(),
        source_cluster_id: image.mirror(mirror)?.record.source_cluster_id.clone(),
        source_error,
        principal: principal.to_owned(),
        node_version: env!("CARGO_PKG_VERSION").to_owned(),
        topics,
    })
}

pub(super) fn is_chosen(patterns: &Patterns, topic: &str) -> bool {
    patterns.is_empty() || patterns.matches(topic)
}

pub(super) fn chosen_topics<'a>(
    image: &'a Image,
    mirror: &'a str,
    patterns: &'a Patterns,
) -> impl Iterator<Item = &'a Arc<Topic>> {
    image.topics_of(mirror).filter(|topic| is_chosen(patterns, topic.name()))
}

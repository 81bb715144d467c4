//! The mirror RPCs that change something.

use odraz_metadata::mirrors::parse_patterns;
use odraz_metadata::{Draft, Topic, mirror_topics};
use odraz_settings::{Patterns, validate_name};
use odraz_wire::mirror::*;
use odraz_wire::{ApiError, ErrorCode};

use super::Call;
use crate::mirror;

pub async fn create(call: &Call<'_>, request: CreateClusterMirrorRequest) -> MirrorResponse {
    let configs =
        request.config.into_iter().filter_map(|config| Some((config.name, config.value?))).collect();
    let (error_code, error_message) =
        ApiError::fields(&mirror::create(call.node, &request.mirror_name, &configs).await);
    MirrorResponse { error_code, error_message, ..Default::default() }
}

pub async fn start(call: &Call<'_>, request: StartMirrorTopicsRequest) -> MirrorTopicsResponse {
    let started = async {
        let include = selection(
            request.topics.into_iter().flatten().map(|topic| topic.topic_name),
            request.topic_patterns,
        )?;
        let exclude = parse_patterns(&request.exclude_patterns)?;
        let started =
            mirror::start(call.node, &request.mirror_name, &include, &exclude, request.dry_run).await?;
        Ok(started
            .into_iter()
            .map(|(name, partitions, result)| topic_result(name, partitions, &result))
            .collect())
    };
    respond(started.await)
}

pub async fn pause(call: &Call<'_>, request: PauseMirrorTopicsRequest) -> MirrorTopicsResponse {
    respond(
        change_topics(
            call,
            &request.mirror_name,
            request.topics,
            request.topic_patterns,
            mirror_topics::pause,
        )
        .await,
    )
}

pub async fn resume(call: &Call<'_>, request: ResumeMirrorTopicsRequest) -> MirrorTopicsResponse {
    respond(
        change_topics(
            call,
            &request.mirror_name,
            request.topics,
            request.topic_patterns,
            mirror_topics::resume,
        )
        .await,
    )
}

pub async fn recover(call: &Call<'_>, request: RecoverMirrorTopicsRequest) -> MirrorTopicsResponse {
    respond(
        change_topics(
            call,
            &request.mirror_name,
            request.topics,
            request.topic_patterns,
            mirror_topics::recover,
        )
        .await,
    )
}

/// Applies `change` to the selected topics of a mirror, in one step of the metadata.
pub(super) async fn change_topics(
    call: &Call<'_>,
    mirror: &str,
    names: Option<Vec<TopicName>>,
    patterns: Option<Vec<String>>,
    change: fn(&mut Draft, &Topic) -> Result<bool, ApiError>,
) -> Result<Vec<TopicResult>, ApiError> {
    let names: Vec<String> = names.into_iter().flatten().map(|topic| topic.topic_name).collect();
    let selected = selection(names.iter().cloned(), patterns)?;
    let decide = |draft: &mut Draft| {
        let image = draft.image().clone();
        image.mirror(mirror)?;
        let topics = image.topics_of(mirror).filter(|topic| selected.matches(topic.name()));
        let mut results: Vec<_> = topics
            .map(|topic| topic_result(topic.name().to_owned(), topic.partitions.len(), &change(draft, topic)))
            .collect();
        for name in &names {
            if !results.iter().any(|result| result.topic_name == *name) {
                let absent = ErrorCode::TOPIC_NOT_IN_CLUSTER_MIRROR
                    .because(format!("mirror {mirror} has no topic {name}"));
                results.push(topic_result(name.clone(), 0, &Err(absent)));
            }
        }
        Ok(results)
    };
    call.node.update(decide).await
}

pub(super) fn selection(
    names: impl Iterator<Item = String>,
    patterns: Option<Vec<String>>,
) -> Result<Patterns, ApiError> {
    let mut patterns = patterns.unwrap_or_default();
    for name in names {
        validate_name("topic", &name).map_err(|error| ErrorCode::INVALID_TOPIC_EXCEPTION.because(error))?;
        patterns.push(name.replace('.', "\\."));
    }
    parse_patterns(&patterns)
}

fn topic_result(topic_name: String, partitions: usize, changed: &Result<bool, ApiError>) -> TopicResult {
    let (error_code, error_message) = ApiError::fields(changed);
    TopicResult {
        topic_name,
        error_code,
        error_message,
        unchanged: *changed == Ok(false),
        partition_count: partitions as i32,
    }
}

pub(super) fn respond(result: Result<Vec<TopicResult>, ApiError>) -> MirrorTopicsResponse {
    let (error_code, error_message) = ApiError::fields(&result);
    MirrorTopicsResponse {
        error_code,
        error_message,
        topics: result.unwrap_or_default(),
        ..Default::default()
    }
}

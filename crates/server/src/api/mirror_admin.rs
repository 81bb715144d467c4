//! The mirror RPCs that change something.

use odraz_metadata::mirrors::parse_patterns;
use odraz_metadata::{Draft, Topic, acls, mirror_topics, topic_admin};
use odraz_settings::{Patterns, validate_name};
use odraz_wire::mirror::*;
use odraz_wire::{ApiError, ErrorCode};

use super::Call;
use crate::{mirror, readiness};

pub async fn create(call: &Call<'_>, request: CreateClusterMirrorRequest) -> MirrorResponse {
    let configs =
        request.config.into_iter().filter_map(|config| Some((config.name, config.value?))).collect();
    let (error_code, error_message) =
        ApiError::fields(&mirror::create(call.node, &request.mirror_name, &configs).await);
    MirrorResponse { error_code, error_message, ..Default::default() }
}

pub async fn start(call: &Call<'_>, request: StartMirrorTopicsRequest) -> MirrorTopicsResponse {
    let mut space = None;
    let started = async {
        let include = selection(
            request.topics.into_iter().flatten().map(|topic| topic.topic_name),
            request.topic_patterns,
        )?;
        let exclude = parse_patterns(&request.exclude_patterns)?;
        let StartMirrorTopicsRequest { dry_run, may_cut, leaves_stopped, .. } = request;
        let options = mirror::StartOptions { dry_run, may_cut, leaves_stopped };
        let started = mirror::start(call.node, &request.mirror_name, &include, &exclude, options).await?;
        let names: Vec<String> =
            started.iter().filter(|one| dry_run && one.result.is_ok()).map(|one| one.topic.clone()).collect();
        if !names.is_empty() {
            let planned = mirror::planned_image(call.node, &request.mirror_name, &started);
            space = Some(readiness::forecast(call.node, &request.mirror_name, &planned, names).await?);
        }
        Ok(started
            .into_iter()
            .map(|one| TopicResult {
                cuts: one.cuts,
                ..topic_result(one.topic, one.partition_count, &one.result)
            })
            .collect())
    };
    let response = respond(started.await);
    MirrorTopicsResponse { space, ..response }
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
        if topic_admin::has_ended(draft.image(), mirror) {
            acls::adopt(draft, mirror);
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
        cuts: Vec::new(),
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

//! The mirror RPCs that fail over, report on that, and delete a mirror.

use std::time::Duration;

use odraz_metadata::failover;
use odraz_metadata::mirrors::parse_patterns;
use odraz_wire::ApiError;
use odraz_wire::mirror::*;

use super::Call;
use super::mirror_admin::{change_topics, respond, selection};
use crate::mirror;
use crate::replicas::View;

/// Answers when the topics are writable, or when the timeout has passed. The failover goes on in either case.
pub async fn stop(call: &Call<'_>, request: StopMirrorTopicsRequest) -> MirrorTopicsResponse {
    let StopMirrorTopicsRequest { mirror_name, topics, topic_patterns, timeout_ms, .. } = request;
    let stopped = async {
        let chosen =
            selection(topics.iter().flatten().map(|topic| topic.topic_name.clone()), topic_patterns.clone())?;
        let results = change_topics(call, &mirror_name, topics, topic_patterns, failover::stop).await?;
        let are_writable = |view: &View| {
            let topics = results
                .iter()
                .filter(|result| !result.error_code.is_error())
                .filter_map(|result| view.image.topic(&result.topic_name));
            topics.flat_map(|topic| &topic.partitions).all(|partition| !partition.is_read_only())
        };
        let (mut views, timeout) =
            (call.node.views.subscribe(), Duration::from_millis(timeout_ms.max(0) as u64));
        if tokio::time::timeout(timeout, views.wait_for(|view| are_writable(view))).await.is_ok()
            && let Err(error) = mirror::keep_clamps(call.node, &mirror_name, &chosen).await
        {
            tracing::warn!("the failover report of mirror {mirror_name} may lack clamped groups: {error}");
        }
        Ok(results)
    };
    respond(stopped.await)
}

pub async fn report(call: &Call<'_>, request: ReadFailoverReportRequest) -> ReadFailoverReportResponse {
    let report = async {
        mirror::failover_report(call.node, &request.mirror_name, &parse_patterns(&request.topic_patterns)?)
            .await
    }
    .await;
    let (error_code, error_message) = ApiError::fields(&report);
    ReadFailoverReportResponse { error_code, error_message, ..report.unwrap_or_default() }
}

pub async fn delete(call: &Call<'_>, request: DeleteClusterMirrorRequest) -> MirrorResponse {
    let deleted = call.node.update(|draft| failover::delete_mirror(draft, &request.mirror_name)).await;
    let (error_code, error_message) = ApiError::fields(&deleted);
    MirrorResponse { error_code, error_message, ..Default::default() }
}

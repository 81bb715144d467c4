//! Starts topics, for a command or for discovery.

use std::sync::Arc;

use odraz_metadata::mirror_topics::{self, Beginning, EARLIEST, SourceTopic};
use odraz_metadata::topic_admin::has_ended;
use odraz_metadata::topics::{default_replication_factor, is_internal};
use odraz_metadata::{Draft, Image, SourceEpoch, mirrors};
use odraz_settings::{MirrorSettings, Patterns, StartFrom};
use odraz_wire::mirror::PlannedCut;
use odraz_wire::{ApiError, ErrorCode};
use tracing::info;

use super::config_sync::{TOPICS_PER_CALL, read_configs};
use super::restart::restart_topics;
use super::upstreams::list_upstreams;
use super::{Source, rights};
use crate::copy::LATEST;
use crate::node::Node;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Occasion {
    Command,
    DryRun,
    Discovery,
}

pub struct Started {
    pub topic: String,
    pub partition_count: usize,
    /// Whether it was started just now.
    pub result: Result<bool, ApiError>,
    pub cuts: Vec<PlannedCut>,
}

/// How a command wants its topics started.
#[derive(Clone, Copy, Default)]
pub struct StartOptions {
    pub dry_run: bool,
    /// Records that the source lacks may be moved to the rescue topic.
    pub may_cut: bool,
    /// The topics that this mirror has failed over stay writable.
    pub leaves_stopped: bool,
}

/// Starts the source's topics that match, and keeps the patterns for those that appear later.
pub async fn start(
    node: &Arc<Node>,
    mirror: &str,
    include: &Patterns,
    exclude: &Patterns,
    options: StartOptions,
) -> Result<Vec<Started>, ApiError> {
    node.catch_up().await;
    let (source, dry_run) = (node.sources.get(node, mirror)?, options.dry_run);
    // Only a topic that exists here can close a loop.
    let local = node.view().image.topics.values().map(|topic| topic.name().to_owned()).collect::<Vec<_>>();
    let traced = local.into_iter().filter(|name| include.matches(name) && !is_internal(name)).collect();
    let listed = list_and_trace(node, &source, traced).await?;
    let mut draft = Draft::new(&node.view().image);
    mirrors::add_patterns(&mut draft, mirror, include, exclude)?;
    let settings = draft.image().mirror(mirror)?.valid_settings()?;
    let is_excluded =
        |topic: &SourceTopic| settings.topics_exclude.matches(&topic.name) || is_internal(&topic.name);
    let (excluded, selected): (Vec<_>, Vec<_>) =
        listed.iter().filter(|topic| include.matches(&topic.name)).partition(|topic| is_excluded(topic));
    let unlisted = rights::unlisted(include, &listed).filter(|name| !settings.topics_exclude.matches(name));
    let asked = selected.iter().map(|topic| &topic.name).chain(unlisted).cloned().collect();
    let denied = rights::lacking(&source, asked).await?;
    let (existing, selected): (Vec<_>, Vec<_>) = (selected.into_iter())
        .filter(|topic| !denied.contains_key(&topic.name))
        .partition(|topic| draft.image().topic(&topic.name).is_some());
    let restarted = restart_topics(node, &source, settings, &existing, options).await?;
    let occasion = if dry_run { Occasion::DryRun } else { Occasion::Command };
    let results =
        start_topics(node, &source, settings, &selected, start_timestamp(settings), occasion).await?;
    if !dry_run {
        node.update(|draft| mirrors::add_patterns(draft, mirror, include, exclude)).await?;
    }
    // Passing over a topic that was asked for by name would look like success.
    let named = excluded
        .into_iter()
        .filter(|topic| include.items().contains(&topic.name) && !exclude.matches(&topic.name));
    let refused = named.map(|topic| {
        let reason = if is_internal(&topic.name) {
            "holds the source's own state"
        } else {
            "matches the mirror's topics.exclude"
        };
        (
            topic,
            Err(ErrorCode::INVALID_TOPIC_EXCEPTION
                .because(format!("{} {reason}, so it is not mirrored", topic.name))),
        )
    });
    let all = selected.into_iter().zip(results).chain(refused);
    let all = all.map(|(topic, result)| (topic.name.clone(), topic.leader_epochs.len(), result));
    let all = all.chain(denied.into_iter().map(|(name, error)| (name, 0, Err(error))));
    Ok(all
        .map(|(topic, partition_count, result)| Started { topic, partition_count, result, cuts: Vec::new() })
        .chain(restarted)
        .collect())
}

/// The metadata as it would be with these topics started, which shows where their replicas would go.
pub fn planned_image(node: &Node, mirror: &str, topics: &[Started]) -> Image {
    let mut draft = Draft::new(&node.view().image);
    let beginning = beginning(node, draft.image(), EARLIEST);
    for started in topics.iter().filter(|started| started.result.is_ok()) {
        if draft.image().topic(&started.topic).is_none() {
            let leader_epochs = vec![SourceEpoch::UNKNOWN; started.partition_count];
            let topic = SourceTopic { name: started.topic.clone(), leader_epochs, ..Default::default() };
            let id = node.env.random_id();
            // The dry run has just made the same decision.
            let _ = mirror_topics::start(&mut draft, mirror, &topic, &Default::default(), id, beginning);
        }
    }
    draft.image().clone()
}

pub fn beginning(node: &Node, image: &Image, start_timestamp: i64) -> Beginning {
    let replication_factor = default_replication_factor(image, node.settings.default_replication_factor);
    Beginning { start_timestamp, replication_factor, now_ms: node.env.wall_ms() }
}

pub(super) fn start_timestamp(settings: &MirrorSettings) -> i64 {
    match settings.start_from {
        StartFrom::Earliest => EARLIEST,
        StartFrom::Latest => LATEST,
        StartFrom::Timestamp(time_ms) => time_ms,
    }
}

/// The topics that the source lets this mirror see, by name. The first answer binds the mirror to that cluster.
pub async fn list_source_topics(node: &Node, source: &Source) -> Result<Vec<SourceTopic>, ApiError> {
    list_and_trace(node, source, Vec::new()).await
}

async fn list_and_trace(
    node: &Node,
    source: &Source,
    traced: Vec<String>,
) -> Result<Vec<SourceTopic>, ApiError> {
    let response = source.cluster.metadata(None).await.map_err(|error| source.refusal(&error))?;
    let Some(cluster_id) = response.cluster_id.filter(|_| !response.brokers.is_empty()) else {
        return Err(ErrorCode::BROKER_NOT_AVAILABLE
            .because("the source is not ready: it lists no brokers or no cluster ID"));
    };
    if node.view().image.mirror(&source.name)?.record.source_cluster_id.is_none() {
        node.update(|draft| mirrors::bind_source(draft, &source.name, &cluster_id)).await?;
    }
    let mut upstreams = list_upstreams(source, traced).await?;
    let mut topics = Vec::new();
    for mut topic in response
        .topics
        .into_iter()
        .filter(|topic| !topic.error_code.is_error() && !topic.partitions.is_empty())
    {
        let Some(name) = topic.name else { continue };
        topic.partitions.sort_by_key(|partition| partition.partition_index);
        let leader_epochs =
            topic.partitions.iter().map(|partition| SourceEpoch(partition.leader_epoch)).collect();
        let upstream_cluster_ids =
            [cluster_id.clone()].into_iter().chain(upstreams.remove(&name).unwrap_or_default()).collect();
        topics.push(SourceTopic { name, id: topic.topic_id, leader_epochs, upstream_cluster_ids });
    }
    topics.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(topics)
}

/// Says of each topic whether it was started just now.
pub(super) async fn start_topics(
    node: &Node,
    source: &Source,
    settings: &MirrorSettings,
    topics: &[&SourceTopic],
    start_timestamp: i64,
    occasion: Occasion,
) -> Result<Vec<Result<bool, ApiError>>, ApiError> {
    let (mut results, dry_run) = (Vec::new(), occasion == Occasion::DryRun);
    for chunk in topics.chunks(TOPICS_PER_CALL) {
        let names: Vec<&str> = chunk.iter().map(|topic| topic.name.as_str()).collect();
        let selections = read_configs(source, settings, &names).await?;
        let decide = |draft: &mut Draft| {
            draft.image().mirror(&source.name)?;
            // The mirror may have been failed over while the source was being asked.
            if occasion == Occasion::Discovery && has_ended(draft.image(), &source.name) {
                return Ok(vec![Ok(false); chunk.len()]);
            }
            let beginning = beginning(node, draft.image(), start_timestamp);
            let started = chunk.iter().zip(&selections).map(|(topic, selection)| {
                let configs = &selection.as_ref().map_err(ApiError::clone)?.configs;
                mirror_topics::start(draft, &source.name, topic, configs, node.env.random_id(), beginning)
            });
            Ok(started.collect::<Vec<_>>())
        };
        let started =
            if dry_run { decide(&mut Draft::new(&node.view().image))? } else { node.update(decide).await? };
        for (name, _) in names.iter().zip(&started).filter(|(_, started)| !dry_run && **started == Ok(true)) {
            info!("mirror {} has started topic {name}", source.name);
        }
        results.extend(started);
    }
    Ok(results)
}

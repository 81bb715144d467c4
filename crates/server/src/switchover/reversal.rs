//! Makes a source a mirror of the cluster that has taken its topics over.

use std::sync::Arc;

use odraz_metadata::mirrors::{self, TOPICS_INCLUDE, parse_patterns};
use odraz_metadata::switchover::fence;
use odraz_metadata::{Draft, Image};
use odraz_settings::parts::join_long_values;
use odraz_settings::{Patterns, Properties};
use odraz_wire::mirror::MirrorConfig;
use odraz_wire::switchover::{Reversal, Ticket};
use odraz_wire::{ApiError, ErrorCode};

use crate::mirror::{self, Source, StartOptions};
use crate::node::Node;

pub(super) fn properties(configs: &[MirrorConfig]) -> Properties {
    join_long_values(&configs.iter().filter_map(|it| Some((it.name.clone(), it.value.clone()?))).collect())
}

fn copies_from(image: &Image, mirror: &str, ticket: &Ticket) -> bool {
    image
        .mirrors
        .get(mirror)
        .is_some_and(|it| it.record.source_cluster_id.as_ref() == Some(&ticket.cluster_id))
}

/// Unless a name is given: the topics' former mirror, if it is one of that cluster, and else any that is.
pub fn name(image: &Image, topics: &[String], ticket: &Ticket, wanted: &Reversal) -> String {
    let former = topics.iter().filter_map(|name| Some(&image.topic(name)?.record.link.as_ref()?.mirror));
    let mut known = former.chain([&ticket.mirror]).chain(image.mirrors.keys());
    let reused = known.find(|name| copies_from(image, name, ticket));
    wanted.mirror_name.as_ref().or(reused).unwrap_or(&ticket.mirror).clone()
}

/// What to create the mirror with, or what one that exists must agree with.
fn configs(image: &Image, name: &str, ticket: &Ticket, wanted: &Reversal) -> Result<Properties, ApiError> {
    let exists = image.mirrors.contains_key(name);
    if exists && !copies_from(image, name, ticket) {
        return Err(ErrorCode::INVALID_CLUSTER_MIRROR_STATE.because(format!(
            "its mirror {name} copies another cluster; choose a name with --reverse-name"
        )));
    }
    let mut configs = if exists { Properties::new() } else { properties(&wanted.default_config) };
    configs.extend(properties(&wanted.config));
    // Discovery must not meet the topics before they are started.
    configs.remove(TOPICS_INCLUDE);
    mirrors::exists_as(image, name, &configs).map(|_| configs)
}

fn exactly(topics: &[String]) -> Result<Patterns, ApiError> {
    parse_patterns(&Vec::from_iter(topics.iter().map(|name| name.replace('.', "\\."))))
}

/// Tries the mirror without saving it, and returns its name.
pub(super) async fn check(
    node: &Node,
    topics: &[String],
    ticket: &Ticket,
    wanted: &Reversal,
) -> Result<String, ApiError> {
    let image = &node.view().image;
    let name = name(image, topics, ticket, wanted);
    let (configs, mut draft) = (configs(image, &name, ticket, wanted)?, Draft::new(image));
    let tried = async {
        mirrors::create(&mut draft, &name, &configs)?;
        mirrors::add_patterns(&mut draft, &name, &exactly(topics)?, &Patterns::default())?;
        let settings = draft.image().mirror(&name)?.valid_settings()?;
        if let Some(excluded) = topics.iter().find(|topic| settings.topics_exclude.matches(topic)) {
            return Err(ErrorCode::INVALID_CONFIG.because(format!("its topics.exclude matches {excluded}")));
        }
        Source::new(node, &name, settings, Some(&ticket.cluster_id)).try_out(&configs, topics).await
    };
    tried.await.map_err(|error| {
        error.code.because(format!(
            "its reverse mirror {name}, whose source is the cluster that you are switching to, would not work: \
             {error}. Give its address and login with --reverse-config, or add --no-reverse"
        ))
    })?;
    Ok(name)
}

pub(super) async fn start(
    node: &Arc<Node>,
    topics: &[String],
    ticket: &Ticket,
    wanted: &Reversal,
) -> Result<(), ApiError> {
    let image = &node.update(|draft| Ok(draft.image().clone())).await?;
    let name = name(image, topics, ticket, wanted);
    // A request that comes late must not start what has been switched back since.
    let is_fenced = |topic: &String| image.topic(topic).is_some_and(|it| it.record.fence.is_held_by(ticket));
    let (fenced, others): (Vec<_>, Vec<_>) = topics.iter().cloned().partition(is_fenced);
    let none = Patterns::default();
    if !fenced.is_empty() {
        mirror::create(node, &name, &configs(image, &name, ticket, wanted)?).await.map_err(for_caller)?;
        let started = mirror::start(node, &name, &exactly(&fenced)?, &none, StartOptions::default()).await;
        let started = started.map_err(for_caller)?;
        started.iter().try_for_each(|it| it.result.clone().map(drop).map_err(for_caller))?;
        if started.len() < fenced.len() {
            return Err(
                ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.because("its mirror does not see all the topics")
            );
        }
    }
    let is_mirrored = |topic: &&String| image.topic(topic).is_some_and(|it| it.active_link().is_some());
    if let Some(lifted) = others.iter().find(|topic| !is_mirrored(topic)) {
        return Err(fence::lifted(lifted));
    }
    let given = properties(&wanted.config).remove(TOPICS_INCLUDE).map(|include| vec![include]);
    let later = parse_patterns(given.as_ref().unwrap_or(&wanted.later_topic_patterns)).map_err(for_caller)?;
    node.update(|draft| mirrors::add_patterns(draft, &name, &later, &none)).await.map_err(for_caller)
}

/// The destination gives up on one code only.
fn for_caller(error: ApiError) -> ApiError {
    // For a moment, a broker of the destination can still list the topics as mirrored from here.
    let passes = [ErrorCode::BROKER_NOT_AVAILABLE, ErrorCode::INVALID_MIRROR].contains(&error.code);
    if passes || error.code.is_retriable() {
        return error;
    }
    ErrorCode::INVALID_CLUSTER_MIRROR_STATE.because(error.message)
}

//! Starts topics that exist here already: it shows what their alignment would cut, and asks for consent.

use std::sync::Arc;

use odraz_metadata::mirror_topics::{Beginning, SourceTopic};
use odraz_metadata::{Draft, Topic, alignment};
use odraz_settings::{MirrorSettings, Properties};
use odraz_wire::mirror::PlannedCut;
use odraz_wire::{ApiError, ErrorCode};
use tracing::info;

use super::Source;
use super::alignment::{consent_needed, preview};
use super::config_sync::{TOPICS_PER_CALL, read_configs};
use super::start::{StartOptions, Started, beginning, start_timestamp};
use crate::node::Node;

pub(super) async fn restart_topics(
    node: &Arc<Node>,
    source: &Source,
    settings: &MirrorSettings,
    topics: &[&SourceTopic],
    options: StartOptions,
) -> Result<Vec<Started>, ApiError> {
    let (mirror, mut all) = (&source.name, Vec::new());
    for chunk in topics.chunks(TOPICS_PER_CALL) {
        let names: Vec<&str> = chunk.iter().map(|topic| topic.name.as_str()).collect();
        let selections = read_configs(source, settings, &names).await?;
        let decide = |draft: &mut Draft, position: usize| {
            let configs = &selections[position].as_ref().map_err(ApiError::clone)?.configs;
            let beginning = beginning(node, draft.image(), start_timestamp(settings));
            restart(draft, mirror, chunk[position], configs, beginning, options)
        };
        let before = node.view().image.clone();
        let mut trial = Draft::new(&before);
        let tried: Vec<_> = (0..chunk.len()).map(|position| decide(&mut trial, position)).collect();
        let changed = names.iter().zip(&tried).filter(|(_, tried)| **tried == Ok(true));
        let changed: Vec<_> = changed.filter_map(|(name, _)| trial.image().topic(name)).collect();
        let partitions: Vec<_> = changed.iter().flat_map(|topic| &topic.partitions).map(|it| &**it).collect();
        let previews = preview(node, mirror, partitions.into_iter()).await;
        let judge = |(topic, tried): (&&SourceTopic, Result<bool, ApiError>)| {
            let mut started = Started {
                topic: topic.name.clone(),
                partition_count: topic.leader_epochs.len(),
                result: tried,
                cuts: Vec::new(),
            };
            if let Some(local) = before.topic(&topic.name).filter(|_| started.result == Ok(true)) {
                let previews =
                    local.partitions.iter().filter_map(|it| Some((it.index, previews.get(&it.id())?)));
                started.result = check(mirror, local, previews, options, &mut started.cuts).map(|()| true);
            }
            started
        };
        let mut started: Vec<Started> = chunk.iter().zip(tried).map(judge).collect();
        if !options.dry_run {
            let decide_all = |draft: &mut Draft| {
                draft.image().mirror(mirror)?;
                let results = started.iter().enumerate().map(|(position, one)| match &one.result {
                    Ok(true) => decide(draft, position),
                    // This node's view may have been old, and no cut has been looked at.
                    Ok(false) if decide(&mut Draft::new(draft.image()), position) != Ok(false) => {
                        Err(ErrorCode::LEADER_NOT_AVAILABLE
                            .because(format!("{} has just changed here; repeat the command", one.topic)))
                    }
                    other => other.clone(),
                });
                Ok(results.collect::<Vec<_>>())
            };
            let results = node.update(decide_all).await?;
            started.iter_mut().zip(results).for_each(|(one, result)| one.result = result);
            for one in started.iter().filter(|one| one.result == Ok(true)) {
                info!("mirror {mirror} has started topic {}, which has data here", one.topic);
            }
        }
        all.extend(started);
    }
    Ok(all)
}

fn restart(
    draft: &mut Draft,
    mirror: &str,
    source: &SourceTopic,
    configs: &Properties,
    beginning: Beginning,
    options: StartOptions,
) -> Result<bool, ApiError> {
    let name = &source.name;
    let local = draft.image().topic(name).cloned().ok_or_else(|| {
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
            .because(format!("{name} has just been deleted here; repeat the command"))
    })?;
    let was_stopped_here =
        local.active_link().is_none() && local.record.link.as_ref().is_some_and(|link| link.mirror == mirror);
    if options.leaves_stopped && was_stopped_here {
        return Err(ErrorCode::INVALID_CLUSTER_MIRROR_STATE.because(format!(
            "{name} has been failed over, and stays writable; to mirror it again, run `odraz mirror start {mirror} \
             --topics {name}`"
        )));
    }
    alignment::start(draft, mirror, &local, source, configs, beginning, options.may_cut || options.dry_run)
}

/// Collects the cuts that are worth showing, and refuses a start that may not make them.
fn check<'a>(
    mirror: &str,
    local: &Topic,
    previews: impl Iterator<Item = (i32, &'a Result<PlannedCut, String>)>,
    options: StartOptions,
    cuts: &mut Vec<PlannedCut>,
) -> Result<(), ApiError> {
    let (name, mut unknown) = (local.name(), None);
    for (index, preview) in previews {
        match preview {
            Ok(cut) if cut.record_count > 0 || cut.older_offset_count > 0 || cut.is_copied_afresh => {
                cuts.push(cut.clone())
            }
            Ok(_) => {}
            Err(problem) => drop(unknown.get_or_insert((index, problem))),
        }
    }
    // A topic that is read-only anyway loses nothing by the try, as its leaders check again before they cut.
    let must_know = options.dry_run || (!options.may_cut && local.active_link().is_none());
    if let Some((index, problem)) = unknown.filter(|_| must_know) {
        return Err(ErrorCode::LEADER_NOT_AVAILABLE
            .because(format!("{name}-{index} cannot be compared with the source now: {problem}")));
    }
    match consent_needed(mirror, name, local.record.id, cuts).filter(|_| !options.may_cut && !options.dry_run)
    {
        Some(need) => Err(ErrorCode::INVALID_CLUSTER_MIRROR_STATE.because(need)),
        None => Ok(()),
    }
}

//! Starts topics that have appeared at the source, grows those that have grown, and pauses those now excluded.

use std::time::Duration;

use odraz_metadata::mirror_topics::{self, EARLIEST, SourceTopic};
pub(super) use odraz_metadata::topic_admin::has_ended;
use odraz_metadata::topics::is_internal;
use odraz_metadata::{DesiredState, Draft, mirrors};
use odraz_settings::{MirrorSettings, StartFrom};
use odraz_wire::ApiError;
use odraz_wire::mirror::SkippedItem;

use super::leaders::is_same_topic;
use super::rights;
use super::start::{Occasion, list_source_topics, start_timestamp, start_topics};
use super::sync::{Round, SyncTask};

pub(super) struct TopicSync;

impl SyncTask for TopicSync {
    const NAME: &str = "topics";

    fn interval(settings: &MirrorSettings) -> Duration {
        settings.topic_sync_interval
    }

    async fn round(&mut self, round: Round<'_>) -> Result<Vec<SkippedItem>, ApiError> {
        let Round { node, source, mirror, settings } = round;
        let name = &source.name;
        let mut skipped = Vec::new();
        if has_ended(&node.view().image, name) {
            return Ok(skipped);
        }
        // This needs no source.
        node.update(|draft| pause_excluded(draft, name, settings)).await?;
        let listed = list_source_topics(node, source).await?;
        let image = node.view().image.clone();
        let mut new_topics = Vec::new();
        for topic in listed.iter().filter(|topic| is_selected(settings, &topic.name)) {
            let reason = match image.topic(&topic.name).map(|local| local.record.link.as_ref()) {
                None => {
                    new_topics.push(topic);
                    continue;
                }
                Some(Some(link)) if link.mirror == *name => continue,
                Some(Some(link)) => format!("it belongs to mirror {}", link.mirror),
                Some(None) => "this cluster has a topic of its own by that name".to_owned(),
            };
            skipped.push(SkippedItem { name: topic.name.clone(), reason, is_fault: false });
        }
        let is_stopped = |name: &str| image.topic(name).is_some_and(|local| local.active_link().is_none());
        let unlisted = rights::unlisted(&settings.topics_include, &listed)
            .filter(|name| is_selected(settings, name) && !is_stopped(name));
        let hidden = rights::lacking(source, unlisted.cloned().collect()).await?;
        let include = Some(settings.topics_include.to_string());
        let appeared_later =
            mirror.record.discovered_include == include && settings.start_from == StartFrom::Latest;
        let timestamp = if appeared_later { EARLIEST } else { start_timestamp(settings) };
        let results =
            start_topics(node, source, settings, &new_topics, timestamp, Occasion::Discovery).await?;
        let failed = new_topics
            .iter()
            .zip(results)
            .filter_map(|(topic, result)| Some((topic.name.clone(), result.err()?)));
        let not_grown = node
            .update(|draft| {
                mirrors::edit(draft, name, |mirror| mirror.discovered_include = include.clone())?;
                let now_ms = node.env.wall_ms();
                Ok(listed
                    .iter()
                    .filter_map(|topic| Some((topic.name.clone(), follow(draft, name, topic, now_ms).err()?)))
                    .collect::<Vec<_>>())
            })
            .await?;
        skipped.extend(failed.chain(hidden).chain(not_grown).map(|(name, error)| SkippedItem {
            name,
            reason: error.message,
            is_fault: true,
        }));
        Ok(skipped)
    }
}

/// Whether the mirror copies the source topic of this name, or will once it is discovered.
pub fn is_selected(settings: &MirrorSettings, topic: &str) -> bool {
    settings.topics_include.matches(topic) && !settings.topics_exclude.matches(topic) && !is_internal(topic)
}

fn pause_excluded(draft: &mut Draft, mirror: &str, settings: &MirrorSettings) -> Result<(), ApiError> {
    let image = draft.image().clone();
    for topic in image.topics_of(mirror).filter(|topic| settings.topics_exclude.matches(topic.name())) {
        if topic.active_link().is_some_and(|link| link.desired == DesiredState::Mirroring) {
            mirror_topics::pause(draft, topic)?;
        }
    }
    Ok(())
}

fn follow(draft: &mut Draft, mirror: &str, source: &SourceTopic, now_ms: i64) -> Result<(), ApiError> {
    let Some(local) = draft.image().topic(&source.name).cloned() else { return Ok(()) };
    if local
        .active_link()
        .is_some_and(|link| link.mirror == mirror && is_same_topic(link.source_topic_id, source.id))
    {
        mirror_topics::edit_link(draft, &local, |link| {
            link.upstream_cluster_ids.clone_from(&source.upstream_cluster_ids)
        });
        mirror_topics::grow(draft, &local, source, now_ms)?;
    }
    Ok(())
}

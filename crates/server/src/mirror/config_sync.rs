//! Carries the configs of the source's topics over.

use std::collections::BTreeMap;
use std::time::Duration;

use odraz_metadata::{MirrorState, Topic};
use odraz_replica::config_sync::{RetentionDelay, Selection, apply, select};
use odraz_settings::MirrorSettings;
use odraz_wire::messages::describe_configs::{
    DescribeConfigsRequest, DescribeConfigsResource, DescribeConfigsResourceResult,
};
use odraz_wire::messages::metadata::MetadataResponseTopic;
use odraz_wire::mirror::SkippedItem;
use odraz_wire::{ApiError, ErrorCode};

use super::Source;
use super::leaders::is_same_topic;
use super::sync::{Round, SyncTask};
use crate::api::TOPIC_RESOURCE_TYPE;
use crate::copy::explain;

/// Keeps each request, and each change of the metadata, small.
pub const TOPICS_PER_CALL: usize = 200;

#[derive(Default)]
pub(super) struct ConfigSync {
    retention_delay: RetentionDelay,
}

impl SyncTask for ConfigSync {
    const NAME: &str = "configs";

    fn interval(settings: &MirrorSettings) -> Duration {
        settings.config_sync_interval
    }

    async fn round(
        &mut self,
        Round { node, source, settings, .. }: Round<'_>,
    ) -> Result<Vec<SkippedItem>, ApiError> {
        let image = node.view().image.clone();
        let topics: Vec<&Topic> = image
            .topics_of(&source.name)
            .map(|topic| &**topic)
            .filter(|topic| is_synced(topic, &source.name))
            .collect();
        let (mut skipped, delay_ms) = (Vec::new(), settings.deletion_delay.as_millis() as i64);
        for chunk in topics.chunks(TOPICS_PER_CALL) {
            let names: Vec<&str> = chunk.iter().map(|topic| topic.name()).collect();
            let mut changes = Vec::new();
            for (topic, selection) in chunk.iter().zip(read_configs(source, settings, &names).await?) {
                let item = |suffix: &str, reason: &str| SkippedItem {
                    name: format!("{}{suffix}", topic.name()),
                    reason: reason.to_owned(),
                    is_fault: false,
                };
                let Ok(mut selection) = selection.inspect_err(|error| {
                    skipped.push(SkippedItem {
                        is_fault: error.code != ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
                        ..item("", &error.message)
                    })
                }) else {
                    continue;
                };
                self.retention_delay.hold(&topic.record, &mut selection, delay_ms, node.env.uptime_ms());
                skipped
                    .extend(selection.skipped.iter().map(|(key, reason)| item(&format!(": {key}"), reason)));
                let mut synced = topic.record.clone();
                apply(&mut synced, &selection.configs, settings);
                if synced != topic.record {
                    changes.push((*topic, selection.configs));
                }
            }
            // Configs are asked for by name, so a change counts only if the name still means the same topic afterwards.
            let same = same_topics(source, changes.iter().map(|(topic, _)| *topic).collect()).await?;
            changes.retain(|(topic, _)| same.iter().any(|(same, _)| same.record.id == topic.record.id));
            if changes.is_empty() {
                continue;
            }
            node.update(|draft| {
                for (topic, configs) in &changes {
                    if draft
                        .image()
                        .topics
                        .get(&topic.record.id)
                        .is_some_and(|topic| is_synced(topic, &source.name))
                    {
                        draft.edit_topic(topic.record.id, |topic| apply(topic, configs, settings));
                    }
                }
                Ok(())
            })
            .await?;
        }
        Ok(skipped)
    }
}

/// A topic that has failed as a whole may have a namesake at the source, whose configs are not its own.
pub fn is_synced(topic: &Topic, mirror: &str) -> bool {
    topic.active_link().is_some_and(|link| link.mirror == mirror)
        && topic.partitions.iter().any(|partition| partition.mirror_state() != Some(MirrorState::Failed))
}

/// Those of the topics whose name still means the same topic at the source, each with what the source says of it.
pub async fn same_topics<'a>(
    source: &Source,
    topics: Vec<&'a Topic>,
) -> Result<Vec<(&'a Topic, MetadataResponseTopic)>, ApiError> {
    if topics.is_empty() {
        return Ok(Vec::new());
    }
    let names = topics.iter().map(|topic| topic.name().to_owned()).collect();
    let listed = source.cluster.metadata(Some(names)).await.map_err(|error| source.refusal(&error))?.topics;
    let mut listed: BTreeMap<String, _> =
        listed.into_iter().filter_map(|found| Some((found.name.clone()?, found))).collect();
    let same = topics.into_iter().filter_map(|topic| {
        let (known_id, found) = (topic.record.link.as_ref()?.source_topic_id, listed.remove(topic.name())?);
        (!found.error_code.is_error() && is_same_topic(known_id, found.topic_id)).then_some((topic, found))
    });
    Ok(same.collect())
}

/// What to take of each topic's configs, in the order of `names`.
pub async fn read_configs(
    source: &Source,
    settings: &MirrorSettings,
    names: &[&str],
) -> Result<Vec<Result<Selection, ApiError>>, ApiError> {
    let described = describe_configs(source, names).await?;
    Ok(described.into_iter().map(|configs| Ok(select(&configs?, settings))).collect())
}

/// Each topic's configs as the source describes them, in the order of `names`.
pub async fn describe_configs(
    source: &Source,
    names: &[&str],
) -> Result<Vec<Result<Vec<DescribeConfigsResourceResult>, ApiError>>, ApiError> {
    let resource = |name: &&str| DescribeConfigsResource {
        resource_type: TOPIC_RESOURCE_TYPE,
        resource_name: (*name).to_owned(),
        configuration_keys: None,
    };
    let request =
        DescribeConfigsRequest { resources: names.iter().map(resource).collect(), ..Default::default() };
    let response = source.cluster.call_any(&request).await.map_err(|error| source.refusal(&error))?;
    let mut results: BTreeMap<String, _> =
        response.results.into_iter().map(|result| (result.resource_name.clone(), result)).collect();
    let configs = |name: &&str| {
        let code = match results.remove(*name) {
            Some(result) if !result.error_code.is_error() => return Ok(result.configs),
            Some(result) => result.error_code,
            None => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        };
        Err(code.because(format!("its configs cannot be read: {}", explain(code, name, "DESCRIBE_CONFIGS"))))
    };
    Ok(names.iter().map(configs).collect())
}

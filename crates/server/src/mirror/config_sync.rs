//! Carries the configs of the source's topics over.

use std::collections::BTreeMap;
use std::time::Duration;

use odraz_metadata::{MirrorState, Topic};
use odraz_replica::config_sync::{RetentionDelay, Selection, apply, select};
use odraz_settings::MirrorSettings;
use odraz_wire::messages::describe_configs::{DescribeConfigsRequest, DescribeConfigsResource};
use odraz_wire::mirror::SkippedItem;
use odraz_wire::{ApiError, ErrorCode};

use super::Source;
use super::leaders::is_same_topic;
use super::sync::{Round, SyncTask};
use crate::api::TOPIC_RESOURCE_TYPE;
use crate::copy::explain;

/// Keeps each request, and each change of the metadata, small.
pub(super) const TOPICS_PER_CALL: usize = 200;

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
                };
                let Ok(mut selection) = selection.inspect_err(|error| skipped.push(item("", &error.message)))
                else {
                    continue;
                };
                self.retention_delay.hold(&topic.record, &mut selection, delay_ms, node.env.uptime_ms());
                skipped
                    .extend(selection.skipped.iter().map(|(key, reason)| item(&format!(": {key}"), reason)));
                let mut synced = topic.record.clone();
                apply(&mut synced, &selection.configs);
                if synced != topic.record {
                    changes.push((*topic, selection.configs));
                }
            }
            retain_same_topics(source, &mut changes).await?;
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
                        draft.edit_topic(topic.record.id, |topic| apply(topic, configs));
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
fn is_synced(topic: &Topic, mirror: &str) -> bool {
    topic.active_link().is_some_and(|link| link.mirror == mirror)
        && topic.partitions.iter().any(|partition| partition.mirror_state() != Some(MirrorState::Failed))
}

/// Configs are asked for by name, so a change counts only if the name still means the same topic afterwards.
pub(super) async fn retain_same_topics<T>(
    source: &Source,
    changes: &mut Vec<(&Topic, T)>,
) -> Result<(), ApiError> {
    if changes.is_empty() {
        return Ok(());
    }
    let names = changes.iter().map(|(topic, _)| topic.name().to_owned()).collect();
    let found = source.cluster.metadata(Some(names)).await.map_err(|error| source.refusal(&error))?.topics;
    changes.retain(|(topic, _)| {
        let known_id = topic.record.link.as_ref().map(|link| link.source_topic_id).unwrap_or_default();
        found.iter().any(|found| {
            found.name.as_deref() == Some(topic.name())
                && !found.error_code.is_error()
                && is_same_topic(known_id, found.topic_id)
        })
    });
    Ok(())
}

/// What to take of each topic's configs, in the order of `names`.
pub(super) async fn read_configs(
    source: &Source,
    settings: &MirrorSettings,
    names: &[&str],
) -> Result<Vec<Result<Selection, ApiError>>, ApiError> {
    let resource = |name: &&str| DescribeConfigsResource {
        resource_type: TOPIC_RESOURCE_TYPE,
        resource_name: (*name).to_owned(),
        configuration_keys: None,
    };
    let request =
        DescribeConfigsRequest { resources: names.iter().map(resource).collect(), ..Default::default() };
    let response = source.cluster.call_any(&request).await.map_err(|error| source.refusal(&error))?;
    let results: BTreeMap<&str, _> =
        response.results.iter().map(|result| (result.resource_name.as_str(), result)).collect();
    let selection = |name: &&str| {
        let code = match results.get(name) {
            Some(result) if !result.error_code.is_error() => return Ok(select(&result.configs, settings)),
            Some(result) => result.error_code,
            None => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        };
        Err(code.because(format!("its configs cannot be read: {}", explain(code, name, "DESCRIBE_CONFIGS"))))
    };
    Ok(names.iter().map(selection).collect())
}

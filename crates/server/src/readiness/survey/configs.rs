//! Compares the configs of the source's topics with those here.

use std::collections::BTreeMap;

use odraz_metadata::Topic;
use odraz_replica::config_sync::{RetentionDelay, apply, select};
use odraz_settings::{ConfigSource, MirrorSettings, Properties, TopicSettings, describe_topic};
use odraz_wire::messages::describe_configs::DescribeConfigsResourceResult as Described;
use odraz_wire::{ApiError, ErrorCode};

use super::retention::Retention;
use crate::mirror::Source;
use crate::mirror::config_sync::{TOPICS_PER_CALL, describe_configs, is_synced};
use crate::node::Node;
use crate::readiness::facts::Facts;

const MIN_ISR: &str = "min.insync.replicas";
/// Producers notice these, and the sync leaves them out where a source topic only inherits them from its broker.
const NOTICED_KEYS: [&str; 3] = ["compression.type", "message.timestamp.type", MIN_ISR];

/// One line for each key of each topic.
#[derive(Default)]
pub struct ConfigDrift {
    /// The next round of the sync would mend these.
    pub unsynced: Vec<String>,
    /// No sync mends these.
    pub lasting: Vec<String>,
    /// One line for each topic whose configs the source does not give.
    pub unread: Vec<String>,
}

/// Also gives each topic's retention at the source.
pub(super) async fn compare(
    node: &Node,
    source: &Source,
    facts: &Facts,
    settings: &MirrorSettings,
) -> Result<(ConfigDrift, BTreeMap<String, Retention>), ApiError> {
    let (mut drift, mut retentions) = (ConfigDrift::default(), BTreeMap::new());
    let active = facts.image.topics_of(&source.name).filter(|topic| topic.active_link().is_some());
    let names: Vec<&str> = active.map(|topic| topic.name()).collect();
    for chunk in names.chunks(TOPICS_PER_CALL) {
        let answers = describe_configs(source, chunk).await?;
        let image = node.view().image.clone();
        for (name, answer) in chunk.iter().zip(answers) {
            let described = match answer {
                Ok(described) => described,
                // Its partitions fail.
                Err(error) if error.code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => continue,
                Err(error) => {
                    drift.unread.push(format!("{name}: {}", error.message));
                    continue;
                }
            };
            retentions.insert((*name).to_owned(), Retention::of(&described));
            if let Some(topic) = image.topic(name).filter(|topic| is_synced(topic, &source.name)) {
                let mut defaults = node.settings.raw.clone();
                defaults.insert(MIN_ISR.to_owned(), image.cluster.default_min_isr.to_string());
                drift.add(topic, &described, settings, &defaults);
            }
        }
    }
    Ok((drift, retentions))
}

impl ConfigDrift {
    fn add(
        &mut self,
        topic: &Topic,
        described: &[Described],
        settings: &MirrorSettings,
        defaults: &Properties,
    ) {
        let (name, own) = (topic.name(), &topic.record.configs.0);
        let line = |key: &str, here: Option<&String>, there: Option<&String>| {
            let [here, there] = [here, there].map(|value| value.map_or("not set", String::as_str));
            format!("{name}: {key} is {here} here, and {there} at the source")
        };
        let mut selection = select(described, settings);
        // A shorter retention that waits for deletion.delay.ms differs on purpose.
        RetentionDelay::default().hold(
            &topic.record,
            &mut selection,
            settings.deletion_delay.as_millis() as i64,
            0,
        );
        let mut synced = topic.record.clone();
        apply(&mut synced, &selection.configs, settings);
        let synced = &synced.configs.0;
        let changed = synced.keys().filter(|key| own.get(*key) != synced.get(*key));
        for key in changed.chain(own.keys().filter(|key| !synced.contains_key(*key))) {
            self.unsynced.push(line(key, own.get(key), synced.get(key)));
        }

        let effective = describe_topic(synced, defaults);
        for Described { name: key, value: there, config_source, .. } in described {
            let is_left_alone = settings.topic_properties_exclude.matches(key) || key == "min.insync.mirrors";
            if there.is_none() || is_left_alone || selection.configs.contains_key(key) {
                continue;
            }
            let here = effective.iter().find(|it| it.def.name == key).and_then(|it| it.value.as_ref());
            let matters = *config_source == ConfigSource::Topic.code()
                || synced.contains_key(key)
                || NOTICED_KEYS.contains(&key.as_str());
            let differs = match key.as_str() {
                MIN_ISR => promises_fewer_copies(topic, TopicSettings::resolve(synced, defaults), there),
                _ => here != there.as_ref(),
            };
            if matters && differs {
                self.lasting.push(line(key, here, there.as_ref()));
            }
        }
    }
}

/// The minimum never counts for more than the replicas that there are.
fn promises_fewer_copies(topic: &Topic, here: TopicSettings, there: &Option<String>) -> bool {
    let replicas = topic.partitions.first().map_or(1, |partition| partition.replication_factor());
    let there = there.as_ref().and_then(|value| value.parse::<usize>().ok()).unwrap_or(1);
    (here.min_insync_replicas.max(1) as usize) < there.min(replicas)
}

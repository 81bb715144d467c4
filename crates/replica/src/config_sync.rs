//! Decides which of a source topic's configs the copy takes.

use std::collections::BTreeMap;

use odraz_metadata::TopicRecord;
use odraz_settings::{
    ConfigSource, MirrorSettings, Properties, decides_which_data_lives, is_storable_topic_config,
};
use odraz_wire::messages::describe_configs::DescribeConfigsResourceResult;

const RETENTION_KEYS: [&str; 2] = ["retention.ms", "retention.bytes"];

#[derive(Debug, Default, PartialEq)]
pub struct Selection {
    pub configs: Properties,
    /// Keys that are set on the source topic but not taken, each with the reason.
    pub skipped: Vec<(String, &'static str)>,
}

/// Whether the copy deletes what the source does. If not, its own retention applies.
pub fn follows_source_retention(settings: &MirrorSettings) -> bool {
    !RETENTION_KEYS.iter().any(|key| settings.topic_properties_exclude.matches(key))
}

pub fn select(described: &[DescribeConfigsResourceResult], settings: &MirrorSettings) -> Selection {
    let mut selection = Selection::default();
    for config in described {
        let (key, Some(value)) = (&config.name, &config.value) else { continue };
        let set_on_topic = config.config_source == ConfigSource::Topic.code();
        // Brokers label some inherited values as defaults, so the label cannot narrow this down.
        if !set_on_topic && !decides_which_data_lives(key) {
            continue;
        }
        let reason = if settings.topic_properties_exclude.matches(key) || key == "min.insync.mirrors" {
            "it is in topic.properties.exclude"
        } else if !is_storable_topic_config(key, value) {
            "Odraz does not support this key or its value"
        } else {
            selection.configs.insert(key.clone(), value.clone());
            continue;
        };
        if set_on_topic {
            selection.skipped.push((key.clone(), reason));
        }
    }
    selection
}

/// Makes the topic's synced configs equal `selected`. Keys that were set only here stay, and so does the last value
/// of a key that has come to be excluded: the node's default could delete what the source keeps.
pub fn apply(topic: &mut TopicRecord, selected: &Properties, settings: &MirrorSettings) {
    let Some(link) = &mut topic.link else { return };
    topic
        .configs
        .0
        .retain(|key, _| !link.synced_keys.contains(key) || settings.topic_properties_exclude.matches(key));
    topic.configs.0.extend(selected.clone());
    link.synced_keys = selected.keys().cloned().collect();
}

/// Holds a shorter retention back for `deletion.delay.ms`, so that a mistake at the source can still be undone.
#[derive(Debug, Default)]
pub struct RetentionDelay {
    /// By topic and key: the shorter value, and when it was first seen.
    waiting: BTreeMap<(String, &'static str), (String, i64)>,
}

impl RetentionDelay {
    /// Puts the topic's current values back into `selection` where a shorter one has to wait.
    pub fn hold(&mut self, topic: &TopicRecord, selection: &mut Selection, delay_ms: i64, now_ms: i64) {
        // A negative limit means none.
        let limit = |value: &str| value.trim().parse::<u64>().unwrap_or(u64::MAX);
        for key in RETENTION_KEYS {
            let slot = (topic.name.clone(), key);
            let earlier = self.waiting.remove(&slot);
            let (Some(current), Some(new)) = (topic.configs.0.get(key), selection.configs.get_mut(key))
            else {
                continue;
            };
            let since_ms = earlier.filter(|(value, _)| value == new).map_or(now_ms, |(_, since_ms)| since_ms);
            if limit(new) < limit(current) && now_ms - since_ms < delay_ms {
                self.waiting.insert(slot, (std::mem::replace(new, current.clone()), since_ms));
                selection.skipped.push((key.to_owned(), "the shorter value waits for deletion.delay.ms"));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use odraz_metadata::{Configs, Link};

    use super::*;

    fn properties(pairs: &[(&str, &str)]) -> Properties {
        pairs.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect()
    }

    fn topic(configs: &[(&str, &str)], synced_keys: &[&str]) -> TopicRecord {
        let link = Link {
            synced_keys: synced_keys.iter().map(|&key| key.to_owned()).collect(),
            ..Default::default()
        };
        TopicRecord { configs: Configs(properties(configs)), link: Some(link), ..Default::default() }
    }

    #[test]
    fn takes_overrides_and_inherited_values_that_decide_which_data_lives() {
        let config = |name: &str, value: &str, source: ConfigSource| DescribeConfigsResourceResult {
            name: name.to_owned(),
            value: Some(value.to_owned()),
            config_source: source.code(),
            ..Default::default()
        };
        let described = [
            config("retention.ms", "-1", ConfigSource::Default),
            config("flush.ms", "5", ConfigSource::StaticBroker),
            config("min.insync.replicas", "2", ConfigSource::Topic),
            config("unclean.leader.election.enable", "true", ConfigSource::Topic),
            config("vendor.magic", "1", ConfigSource::Topic),
        ];
        let settings = MirrorSettings::parse(&properties(&[("bootstrap.servers", "source:9092")])).unwrap();
        let selection = select(&described, &settings);
        assert_eq!(selection.configs, properties(&[("retention.ms", "-1"), ("min.insync.replicas", "2")]));
        let skipped: Vec<&str> = selection.skipped.iter().map(|(key, _)| key.as_str()).collect();
        assert_eq!(skipped, ["unclean.leader.election.enable", "vendor.magic"]);
    }

    #[test]
    fn removal_carries_over_while_local_and_newly_excluded_keys_stay() {
        let excluding =
            [("bootstrap.servers", "source:9092"), ("topic.properties.exclude", "retention.bytes")];
        let configs = [("flush.ms", "5"), ("segment.ms", "9"), ("retention.bytes", "-1")];
        let mut local = topic(&configs, &["flush.ms", "retention.bytes"]);
        apply(
            &mut local,
            &properties(&[("retention.ms", "7")]),
            &MirrorSettings::parse(&properties(&excluding)).unwrap(),
        );
        assert_eq!(
            local,
            topic(
                &[("retention.ms", "7"), ("segment.ms", "9"), ("retention.bytes", "-1")],
                &["retention.ms"]
            )
        );
    }

    #[test]
    fn shorter_retention_waits_and_a_longer_one_does_not() {
        let (mut delay, local) =
            (RetentionDelay::default(), topic(&[("retention.ms", "500")], &["retention.ms"]));
        let mut synced = |value: &str, now_ms| {
            let mut selection =
                Selection { configs: properties(&[("retention.ms", value)]), skipped: Vec::new() };
            delay.hold(&local, &mut selection, 1000, now_ms);
            selection.configs["retention.ms"].clone()
        };
        assert_eq!(
            [synced("1", 0), synced("1", 999), synced("1", 1000), synced("-1", 1001)],
            ["500", "500", "1", "-1"]
        );
    }
}

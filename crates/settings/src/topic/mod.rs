//! Topic configs: a topic's own value, else the node's, else Kafka's default.

mod keys;

use std::str::FromStr;

pub use keys::TOPIC_KEYS;

use crate::describe::node_synonyms;
use crate::key::{find, list_items};
use crate::spelling::{names, nearest};
use crate::throttle::{THROTTLED_REPLICAS, ThrottledReplicas};
use crate::{ConfigSource, DescribedKey, KeyDef, Properties, SettingsError, Synonym};

/// The codec in which a topic stores what producers write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// Whichever the producer used.
    Producer,
    Uncompressed,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

/// The values in force for a topic, in Kafka's types.
///
/// A value copied from an older source may lie outside Kafka 4.4's range, so any number can be zero or
/// negative. A negative retention means no limit.
#[derive(Clone, Debug, PartialEq)]
pub struct TopicSettings {
    pub delete: bool,
    pub compact: bool,
    pub retention_ms: i64,
    pub retention_bytes: i64,
    pub segment_bytes: i32,
    pub segment_ms: i64,
    pub index_interval_bytes: i32,
    pub delete_retention_ms: i64,
    pub min_compaction_lag_ms: i64,
    pub max_compaction_lag_ms: i64,
    pub min_cleanable_dirty_ratio: f64,
    pub max_message_bytes: i32,
    pub min_insync_replicas: i32,
    pub min_insync_mirrors: i32,
    pub mirror_lag_max_ms: i64,
    pub compression: Compression,
    pub log_append_time: bool,
    pub timestamp_before_max_ms: i64,
    pub timestamp_after_max_ms: i64,
    pub flush_messages: i64,
    pub flush_ms: i64,
    pub unclean_leader_election: bool,
    pub mirror_unclean_leader_election: bool,
    pub mirror_throttled_replicas: ThrottledReplicas,
}

impl Default for TopicSettings {
    fn default() -> Self {
        Self::resolve(&Properties::new(), &Properties::new())
    }
}

impl TopicSettings {
    /// `broker` is the node's raw properties. A value of the wrong type counts as unset.
    pub fn resolve(overrides: &Properties, broker: &Properties) -> Self {
        let layers = Layers { overrides, broker };
        let policy: String = layers.get("cleanup.policy");
        Self {
            delete: list_items(&policy).any(|item| item == "delete"),
            compact: list_items(&policy).any(|item| item == "compact"),
            retention_ms: layers.get("retention.ms"),
            retention_bytes: layers.get("retention.bytes"),
            segment_bytes: layers.get("segment.bytes"),
            segment_ms: layers.get("segment.ms"),
            index_interval_bytes: layers.get("index.interval.bytes"),
            delete_retention_ms: layers.get("delete.retention.ms"),
            min_compaction_lag_ms: layers.get("min.compaction.lag.ms"),
            max_compaction_lag_ms: layers.get("max.compaction.lag.ms"),
            min_cleanable_dirty_ratio: layers.get("min.cleanable.dirty.ratio"),
            max_message_bytes: layers.get("max.message.bytes"),
            min_insync_replicas: layers.get("min.insync.replicas"),
            min_insync_mirrors: layers.get("min.insync.mirrors"),
            mirror_lag_max_ms: layers.get("mirror.lag.time.max.ms"),
            compression: match layers.get::<String>("compression.type").as_str() {
                "uncompressed" => Compression::Uncompressed,
                "gzip" => Compression::Gzip,
                "snappy" => Compression::Snappy,
                "lz4" => Compression::Lz4,
                "zstd" => Compression::Zstd,
                _ => Compression::Producer,
            },
            log_append_time: layers.get::<String>("message.timestamp.type") == "LogAppendTime",
            timestamp_before_max_ms: layers.get("message.timestamp.before.max.ms"),
            timestamp_after_max_ms: layers.get("message.timestamp.after.max.ms"),
            flush_messages: layers.get("flush.messages"),
            flush_ms: layers.get("flush.ms"),
            unclean_leader_election: layers.get("unclean.leader.election.enable"),
            mirror_unclean_leader_election: layers.get("mirror.unclean.leader.election.enable"),
            mirror_throttled_replicas: ThrottledReplicas::parse(&layers.get::<String>(THROTTLED_REPLICAS)),
        }
    }

    /// Kafka's one rule across keys that does not concern tiered storage.
    pub(crate) fn check_compaction_lags(&self, min_key: &str, max_key: &str) -> Result<(), SettingsError> {
        let (min_ms, max_ms) = (self.min_compaction_lag_ms, self.max_compaction_lag_ms);
        if min_ms > max_ms {
            let problem = format!("{min_ms} is above {max_key} ({max_ms}); lower the one or raise the other");
            return Err(SettingsError::invalid(min_key, problem));
        }
        Ok(())
    }
}

struct Layers<'a> {
    overrides: &'a Properties,
    broker: &'a Properties,
}

impl Layers<'_> {
    fn own(&self, def: &KeyDef) -> Option<String> {
        def.understood(self.overrides.get(def.name)?)
    }

    fn inherited(&self, def: &KeyDef, broker_key: &str) -> Option<String> {
        let value = def.understood(self.broker.get(broker_key)?)?;
        let unit_ms = match broker_key.rsplit('.').next() {
            Some("hours") => 3_600_000,
            Some("minutes") => 60_000,
            _ if def.name == "retention.ms" => 1,
            _ => return Some(value),
        };
        Some(value.parse::<i64>().ok()?.saturating_mul(unit_ms).max(-1).to_string())
    }

    fn value(&self, def: &KeyDef) -> Option<String> {
        self.own(def)
            .or_else(|| def.broker_keys.iter().find_map(|key| self.inherited(def, key)))
            .or_else(|| def.default.map(str::to_owned))
    }

    fn get<T: FromStr + Default>(&self, name: &str) -> T {
        let value = find(TOPIC_KEYS, name).and_then(|def| self.value(def)?.parse().ok());
        debug_assert!(value.is_some(), "{name} is not a topic key of that type");
        value.unwrap_or_default()
    }
}

/// Checks the configs that a user gives a topic, as Kafka 4.4 does.
pub fn validate_topic_configs(configs: &Properties) -> Result<(), SettingsError> {
    for (key, value) in configs {
        let def = find(TOPIC_KEYS, key).ok_or_else(|| {
            let by_broker_key = TOPIC_KEYS.iter().find(|def| def.broker_keys.contains(&key.as_str()));
            let suggestion = by_broker_key.map(|def| def.name).or_else(|| nearest(key, names(TOPIC_KEYS)));
            SettingsError::UnknownKey { key: key.clone(), suggestion }
        })?;
        def.validate(value)?;
        if turns_remote_storage_on(key, value) {
            return Err(SettingsError::unsupported(key, "there is no tiered storage; leave it false"));
        }
    }
    TopicSettings::resolve(configs, &Properties::new())
        .check_compaction_lags("min.compaction.lag.ms", "max.compaction.lag.ms")
}

fn turns_remote_storage_on(key: &str, value: &str) -> bool {
    key == "remote.storage.enable" && value.trim().eq_ignore_ascii_case("true")
}

/// Whether config sync may copy this from a source. Ranges are not checked: older releases had wider ones.
pub fn is_storable_topic_config(key: &str, value: &str) -> bool {
    find(TOPIC_KEYS, key).is_some_and(|def| def.understood(value).is_some())
        && !turns_remote_storage_on(key, value)
}

/// Whether a key decides which records are kept or fit, and so is synced even when the source topic only
/// inherits it from its broker.
pub fn decides_which_data_lives(key: &str) -> bool {
    matches!(
        key,
        "cleanup.policy"
            | "retention.ms"
            | "retention.bytes"
            | "delete.retention.ms"
            | "min.compaction.lag.ms"
            | "max.compaction.lag.ms"
            | "min.cleanable.dirty.ratio"
            | "max.message.bytes"
    )
}

/// Every topic key for DescribeConfigs. `broker` is the node's raw properties.
pub fn describe_topic(overrides: &Properties, broker: &Properties) -> Vec<DescribedKey> {
    let layers = Layers { overrides, broker };
    let describe = |def: &'static KeyDef| {
        let own = layers.own(def).map(|own| Synonym {
            name: def.name,
            value: Some(own),
            source: ConfigSource::Topic,
        });
        let inherited = def.broker_keys.first().map(|first| node_synonyms(first, def.broker_keys, broker));
        DescribedKey::new(
            def,
            layers.value(def),
            own.into_iter().chain(inherited.into_iter().flatten()).collect(),
        )
    };
    TOPIC_KEYS.iter().map(describe).collect()
}

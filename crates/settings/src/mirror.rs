//! The settings of one mirror.

use std::str::FromStr;
use std::time::Duration;

use crate::Kind::{Boolean, Int, List, Long, String as Text};
use crate::Validator::{Any, AtLeast, OneOf};
use crate::error::quoted;
use crate::key::{key, optional};
use crate::values::Values;
use crate::{
    CLIENT_KEYS, ClientSettings, ConfigSource, DescribedKey, KeyDef, Patterns, Properties, SettingsError,
    Synonym,
};

const UNSYNCED_TOPIC_KEYS: &str = "follower.replication.throttled.replicas,leader.replication.throttled.replicas,\
    message.timestamp.difference.max.ms,message.timestamp.before.max.ms,message.timestamp.after.max.ms,\
    unclean.leader.election.enable,mirror.replication.throttled.replicas,mirror.unclean.leader.election.enable";

/// The keys of a mirror, apart from those of its connection in [`CLIENT_KEYS`].
#[rustfmt::skip]
pub static MIRROR_KEYS: &[KeyDef] = &[
    optional("source.cluster.id", Text, Any, "The ID that the cluster at the source's address must have."),
    key("mode", Text, "async", OneOf(&["async"]), "The source does not wait for the copy."),
    key("topics.include", List, "", Any, "Patterns of the topics to copy, also those that appear later."),
    key("topics.exclude", List, "__.*", Any, "Patterns of the topics to leave out. Exclusion wins."),
    key("groups.include", List, ".*", Any, "Patterns of the groups whose offsets are synced."),
    key("groups.exclude", List, "", Any, "Patterns of the groups to leave out. Exclusion wins."),
    key("topic.properties.exclude", List, UNSYNCED_TOPIC_KEYS, Any, "Patterns of the topic keys that are not synced."),
    key("start.from", Text, "earliest", Any, "Where a new partition starts: `earliest`, `latest` or an RFC 3339 time."),
    key("skip.old.message.formats", Boolean, "false", Any, "Whether to pass over messages in format 0 or 1, and list them as never copied."),
    key("deletion.delay.ms", Long, "0", AtLeast(0), "How long the copy keeps records after the source deletes them."),
    key("sync.topics.interval.ms", Long, "5000", AtLeast(1), "How often to look for new topics and partitions."),
    key("sync.configs.interval.ms", Long, "5000", AtLeast(1), "How often to sync topic configs."),
    key("sync.groups.interval.ms", Long, "1000", AtLeast(1), "How often to sync group offsets."),
    key("fetch.wait.max.ms", Int, "500", AtLeast(0), "How long the source may hold a fetch that finds too little."),
    key("fetch.backoff.ms", Int, "1000", AtLeast(0), "The longest pause before a failed fetch is tried again."),
    key("fetch.min.bytes", Int, "1", AtLeast(0), "How much the source gathers before it answers a fetch."),
    key("fetch.max.bytes", Int, "1048576", AtLeast(1), "The most to fetch at once from one partition, unlike the consumer's key."),
    key("fetch.response.max.bytes", Int, "10485760", AtLeast(1), "The most to fetch at once from one broker."),
];

/// Where the copy of a partition begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StartFrom {
    Earliest,
    Latest,
    /// Milliseconds since 1970, never negative.
    Timestamp(i64),
}

impl FromStr for StartFrom {
    type Err = SettingsError;

    fn from_str(text: &str) -> Result<Self, SettingsError> {
        match text.trim().to_ascii_uppercase().as_str() {
            "EARLIEST" => Ok(Self::Earliest),
            "LATEST" => Ok(Self::Latest),
            time => match time.parse().map(jiff::Timestamp::as_millisecond) {
                Ok(time_ms @ 0..) => Ok(Self::Timestamp(time_ms)),
                _ => Err(SettingsError::Malformed(format!(
                    "{} is not valid; write earliest, latest or a time with its zone, as in 2026-01-31T09:00:00Z",
                    quoted(text)
                ))),
            },
        }
    }
}

/// The settings of a mirror. It holds no secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MirrorSettings {
    /// Its `bootstrap` is never empty, and its `notices` cover all of the mirror's properties.
    pub client: ClientSettings,
    pub source_cluster_id: Option<String>,
    pub topics_include: Patterns,
    pub topics_exclude: Patterns,
    pub groups_include: Patterns,
    pub groups_exclude: Patterns,
    pub topic_properties_exclude: Patterns,
    pub start_from: StartFrom,
    pub skip_old_message_formats: bool,
    pub deletion_delay: Duration,
    pub topic_sync_interval: Duration,
    pub config_sync_interval: Duration,
    pub group_sync_interval: Duration,
    pub fetch_wait_max: Duration,
    pub fetch_backoff_max: Duration,
    pub fetch_min_bytes: i32,
    pub fetch_partition_max_bytes: i32,
    pub fetch_response_max_bytes: i32,
}

impl MirrorSettings {
    pub fn parse(properties: &Properties) -> Result<Self, SettingsError> {
        let client = ClientSettings::parse_beside(properties, MIRROR_KEYS)?;
        if properties.get("mode").is_some_and(|mode| mode.trim().eq_ignore_ascii_case("sync")) {
            return Err(SettingsError::unsupported(
                "mode",
                "synchronous mirroring is not supported yet; use async",
            ));
        }
        let values = Values::checked(MIRROR_KEYS, properties)?;
        if client.bootstrap.is_empty() {
            return Err(SettingsError::invalid("bootstrap.servers", "a mirror needs its source's HOST:PORT"));
        }
        let fetch_wait_max = values.millis("fetch.wait.max.ms")?;
        if fetch_wait_max >= client.request_timeout {
            return Err(SettingsError::invalid(
                "fetch.wait.max.ms",
                "it must be below request.timeout.ms, or every fetch from an idle source times out",
            ));
        }
        Ok(Self {
            client,
            source_cluster_id: values.optional("source.cluster.id")?,
            topics_include: values.get("topics.include")?,
            topics_exclude: values.get("topics.exclude")?,
            groups_include: values.get("groups.include")?,
            groups_exclude: values.get("groups.exclude")?,
            topic_properties_exclude: values.get("topic.properties.exclude")?,
            start_from: values.get("start.from")?,
            skip_old_message_formats: values.text("skip.old.message.formats").eq_ignore_ascii_case("true"),
            deletion_delay: values.millis("deletion.delay.ms")?,
            topic_sync_interval: values.millis("sync.topics.interval.ms")?,
            config_sync_interval: values.millis("sync.configs.interval.ms")?,
            group_sync_interval: values.millis("sync.groups.interval.ms")?,
            fetch_wait_max,
            fetch_backoff_max: values.millis("fetch.backoff.ms")?,
            fetch_min_bytes: values.get("fetch.min.bytes")?,
            fetch_partition_max_bytes: values.get("fetch.max.bytes")?,
            fetch_response_max_bytes: values.get("fetch.response.max.bytes")?,
        })
    }
}

/// A mirror's keys for DescribeConfigs. Keys without effect are left out, as any of them may be a secret.
pub fn describe_mirror(properties: &Properties) -> Vec<DescribedKey> {
    let describe = |def: &'static KeyDef| {
        let given = properties.get(def.name).map(|value| (value.as_str(), ConfigSource::Topic));
        let synonyms: Vec<Synonym> = given
            .into_iter()
            .chain(def.default.map(|value| (value, ConfigSource::Default)))
            .map(|(value, source)| Synonym { name: def.name, value: Some(def.respelled(value)), source })
            .collect();
        DescribedKey::new(def, synonyms.first().and_then(|synonym| synonym.value.clone()), synonyms)
    };
    CLIENT_KEYS.iter().chain(MIRROR_KEYS).map(describe).collect()
}

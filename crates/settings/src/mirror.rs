//! The settings of one mirror.

use std::str::FromStr;
use std::time::Duration;

use odraz_wire::readiness::{Code, Limits};

use crate::Kind::{Boolean, Int, List, Long, String as Text};
use crate::Validator::{Any, AtLeast, Between, OneOf, SomeOf};
use crate::error::quoted;
use crate::key::{find, key, list_items, optional};
use crate::values::Values;
use crate::{
    AclRules, CLIENT_KEYS, ClientSettings, ConfigSource, DescribedKey, KeyDef, Patterns, Properties,
    SettingsError, Synonym,
};

const UNSYNCED_TOPIC_KEYS: &str = "follower.replication.throttled.replicas,leader.replication.throttled.replicas,\
    message.timestamp.difference.max.ms,message.timestamp.before.max.ms,message.timestamp.after.max.ms,\
    unclean.leader.election.enable,mirror.replication.throttled.replicas,mirror.unclean.leader.election.enable";

/// The keys of a mirror, apart from those of its connection in [`CLIENT_KEYS`].
#[rustfmt::skip]
pub static MIRROR_KEYS: &[KeyDef] = &[
    optional("source.cluster.id", Text, Any, "The ID that the cluster at the source's address must have."),
    key("mode", Text, "async", OneOf(&["async", "sync"]), "With `sync`, an Odraz source waits for the copy once that has caught up."),
    key("topics.include", List, "", Any, "Patterns of the topics to copy, also those that appear later."),
    key("topics.exclude", List, "__.*", Any, "Patterns of the topics to leave out. Exclusion wins."),
    key("groups.include", List, ".*", Any, "Patterns of the groups whose offsets are synced."),
    key("groups.exclude", List, "", Any, "Patterns of the groups to leave out. Exclusion wins."),
    key("acls.include", Text, ".*", Any, "Rules for the ACLs to copy. Empty copies none."),
    key("acls.exclude", Text, "", Any, "Rules for the ACLs to leave out. Exclusion wins."),
    key("topic.properties.exclude", List, UNSYNCED_TOPIC_KEYS, Any, "Patterns of the topic keys that are not synced."),
    key("start.from", Text, "earliest", Any, "Where a new partition starts: `earliest`, `latest` or an RFC 3339 time."),
    key("skip.old.message.formats", Boolean, "false", Any, "Whether to pass over messages in format 0 or 1, and list them as never copied."),
    key("deletion.delay.ms", Long, "0", AtLeast(0), "How long the copy keeps records after the source deletes them."),
    key("sync.topics.interval.ms", Long, "5000", AtLeast(1), "How often to look for new topics and partitions."),
    key("sync.configs.interval.ms", Long, "5000", AtLeast(1), "How often to sync topic configs."),
    key("sync.groups.interval.ms", Long, "1000", AtLeast(1), "How often to sync group offsets."),
    key("sync.acls.interval.ms", Long, "5000", AtLeast(1), "How often to sync ACLs."),
    key("fetch.wait.max.ms", Int, "500", AtLeast(0), "How long the source may hold a fetch that finds too little."),
    key("fetch.backoff.ms", Int, "1000", AtLeast(0), "The longest pause before a failed fetch is tried again."),
    key("fetch.min.bytes", Int, "1", AtLeast(0), "How much the source gathers before it answers a fetch."),
    key("fetch.max.bytes", Int, "1048576", AtLeast(1), "The most that one fetch asks of a partition, unlike the consumer's key. In a backlog of large batches, up to 8 times this."),
    key("fetch.response.max.bytes", Int, "10485760", AtLeast(1), "The most to fetch at once from one broker."),
    key("fetch.backlog.max.connections", Int, "32", Between(0, 1024), "The most further connections to one broker, for partitions that are far behind. As many are used as fill the line."),
    optional("mirror.replication.throttled.rate", Long, AtLeast(1), "The most bytes per second that each node copies for this mirror. The node's key of that name limits all mirrors together."),
    key("write.back.hold.bytes", Long, "10737418240", AtLeast(0), "How much of a partition retention and compaction leave alone because it is not written back yet."),
    optional("write.back.principal", Text, Any, "The mirror's principal at Kafka, which write-back does not fence. Needed unless it logs in with a password or not at all."),
    key("write.back.fenced.principals", Text, "", Any, "Further principals to fence at Kafka, separated by `;`. Needed where everyone may write."),
    key("check.max.lag.ms", Long, "30000", AtLeast(0), "The lag above which the mirror is not ready."),
    key("check.max.contact.age.ms", Long, "30000", AtLeast(0), "The source's silence above which the mirror is not ready."),
    key("check.max.group.age.ms", Long, "60000", AtLeast(0), "The age of the group offsets above which the mirror is not ready."),
    key("check.max.sync.age.ms", Long, "120000", AtLeast(0), "How long topics, configs and ACLs may take to follow the source."),
    key("check.min.retention.left.ms", Long, "3600000", AtLeast(0), "The least time until the source deletes records that are not copied yet."),
    key("check.min.disk.free.percent", Int, "10", Between(0, 100), "The share of each disk here that should be free."),
    key("check.ignore", List, "", SomeOf(Code::IGNORABLE), "The findings of `mirror check` that are accepted, and so are only notes."),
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

/// The settings of a mirror. Its `Debug` shows no secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MirrorSettings {
    /// Its `bootstrap` is never empty, and its `notices` cover all of the mirror's properties.
    pub client: ClientSettings,
    pub source_cluster_id: Option<String>,
    pub is_synchronous: bool,
    pub topics_include: Patterns,
    pub topics_exclude: Patterns,
    pub groups_include: Patterns,
    pub groups_exclude: Patterns,
    pub acls_include: AclRules,
    pub acls_exclude: AclRules,
    /// Why the stored rules for ACLs cannot be read. No ACL is selected then.
    pub acl_fault: Option<SettingsError>,
    pub topic_properties_exclude: Patterns,
    pub start_from: StartFrom,
    pub skip_old_message_formats: bool,
    pub deletion_delay: Duration,
    pub topic_sync_interval: Duration,
    pub config_sync_interval: Duration,
    pub group_sync_interval: Duration,
    pub acl_sync_interval: Duration,
    pub fetch_wait_max: Duration,
    pub fetch_backoff_max: Duration,
    pub fetch_min_bytes: i32,
    pub fetch_partition_max_bytes: i32,
    pub fetch_response_max_bytes: i32,
    pub backlog_connections: usize,
    /// Bytes per second on each node.
    pub throttled_rate: Option<u64>,
    pub write_back_hold_bytes: u64,
    pub write_back_principal: Option<String>,
    pub write_back_fenced_principals: Vec<String>,
    pub check_limits: Limits,
    /// Codes of findings, in lower case.
    pub check_ignored: Vec<String>,
}

impl MirrorSettings {
    /// Releases without ACL sync stored any text as its rules. That must not stop the copy after an upgrade.
    /// Nor must a key of the check that another release has stored, such as one with the code of a newer finding.
    pub fn parse_stored(properties: &Properties) -> Result<Self, SettingsError> {
        let is_unreadable = |key: &str, value: &str| {
            key.starts_with("check.")
                && find(MIRROR_KEYS, key).is_none_or(|def| def.validate(&def.respelled(value)).is_err())
        };
        let mut readable = properties.clone();
        readable.retain(|key, value| !is_unreadable(key, value));
        let properties = &readable;
        Self::parse(properties).or_else(|fault| {
            let mut others = properties.clone();
            others.extend(["acls.include", "acls.exclude"].map(|key| (key.to_owned(), String::new())));
            Self::parse(&others).map(|settings| Self { acl_fault: Some(fault), ..settings })
        })
    }

    pub fn parse(properties: &Properties) -> Result<Self, SettingsError> {
        let client = ClientSettings::parse_beside(properties, MIRROR_KEYS)?;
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
            is_synchronous: values.text("mode").eq_ignore_ascii_case("sync"),
            topics_include: values.get("topics.include")?,
            topics_exclude: values.get("topics.exclude")?,
            groups_include: values.get("groups.include")?,
            groups_exclude: values.get("groups.exclude")?,
            acls_include: values.get("acls.include")?,
            acls_exclude: values.get("acls.exclude")?,
            acl_fault: None,
            topic_properties_exclude: values.get("topic.properties.exclude")?,
            start_from: values.get("start.from")?,
            skip_old_message_formats: values.text("skip.old.message.formats").eq_ignore_ascii_case("true"),
            deletion_delay: values.millis("deletion.delay.ms")?,
            topic_sync_interval: values.millis("sync.topics.interval.ms")?,
            config_sync_interval: values.millis("sync.configs.interval.ms")?,
            group_sync_interval: values.millis("sync.groups.interval.ms")?,
            acl_sync_interval: values.millis("sync.acls.interval.ms")?,
            fetch_wait_max,
            fetch_backoff_max: values.millis("fetch.backoff.ms")?,
            fetch_min_bytes: values.get("fetch.min.bytes")?,
            fetch_partition_max_bytes: values.get("fetch.max.bytes")?,
            fetch_response_max_bytes: values.get("fetch.response.max.bytes")?,
            backlog_connections: values.get("fetch.backlog.max.connections")?,
            throttled_rate: values.optional("mirror.replication.throttled.rate")?,
            write_back_hold_bytes: values.get("write.back.hold.bytes")?,
            write_back_principal: match &principals(&values, "write.back.principal")?[..] {
                [_, _, ..] => return Err(SettingsError::invalid("write.back.principal", "name only one")),
                one => one.first().cloned(),
            },
            write_back_fenced_principals: principals(&values, "write.back.fenced.principals")?,
            check_limits: Limits {
                max_lag_ms: values.get("check.max.lag.ms")?,
                max_contact_age_ms: values.get("check.max.contact.age.ms")?,
                max_group_age_ms: values.get("check.max.group.age.ms")?,
                max_sync_age_ms: values.get("check.max.sync.age.ms")?,
                min_retention_left_ms: values.get("check.min.retention.left.ms")?,
                min_disk_free_percent: values.get("check.min.disk.free.percent")?,
            },
            check_ignored: list_items(values.text("check.ignore")).map(str::to_ascii_lowercase).collect(),
        })
    }
}

/// Separated as in Kafka's `super.users`, since a certificate's name has commas.
fn principals(values: &Values<'_>, key: &str) -> Result<Vec<String>, SettingsError> {
    let principal = |item: &str| match item.split_once(':').map(|(kind, name)| (kind.trim(), name.trim())) {
        Some((kind, name)) if !kind.is_empty() && !["", "*"].contains(&name) => {
            Ok(format!("{}:{name}", if kind.eq_ignore_ascii_case("user") { "User" } else { kind }))
        }
        _ => Err(SettingsError::invalid(
            key,
            format!("{} is not one principal, such as User:app", quoted(item)),
        )),
    };
    values.text(key).split(';').map(str::trim).filter(|item| !item.is_empty()).map(principal).collect()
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

/// Whether two spellings, such as `sasl_ssl` and `SASL_SSL`, give a mirror's key the same value.
pub fn is_same_mirror_value(key: &str, one: &str, other: &str) -> bool {
    let def = find(MIRROR_KEYS, key).or_else(|| find(crate::CLIENT_KEYS, key)).filter(|def| !def.sensitive);
    one == other
        || def.is_some_and(|def| def.understood(one).is_some_and(|one| def.understood(other) == Some(one)))
}

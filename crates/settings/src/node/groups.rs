//! The settings of the group coordinator.

use std::ops::RangeInclusive;

use crate::Kind::{Int, List, Long};
use crate::Validator::{AtLeast, Between, SomeOf};
use crate::key::{key, list_items};
use crate::values::Values;
use crate::{KeyDef, SettingsError, ShareSettings};

#[rustfmt::skip]
pub(super) static GROUP_KEYS: &[KeyDef] = &[
    key("group.initial.rebalance.delay.ms", Int, "3000", AtLeast(0), "How long an empty classic group waits for more members before it assigns."),
    key("group.min.session.timeout.ms", Int, "6000", AtLeast(1), "The shortest session that a classic member may ask for."),
    key("group.max.session.timeout.ms", Int, "1800000", AtLeast(1), "The longest session that a classic member may ask for."),
    key("group.max.size", Int, "10000", AtLeast(1), "The most members of a classic group."),
    key("group.max.per.partition", Int, "100000", AtLeast(1), "The most groups in one partition of `__consumer_offsets`."),
    key("group.consumer.session.timeout.ms", Int, "45000", AtLeast(1), "The session of a member with `group.protocol=consumer`."),
    key("group.consumer.heartbeat.interval.ms", Int, "5000", AtLeast(1), "How often such a member sends a heartbeat."),
    key("group.consumer.max.size", Int, "10000", AtLeast(1), "The most members of such a group."),
    key("group.consumer.assignors", List, "uniform,range", SomeOf(&["uniform", "range", UNIFORM_CLASS, RANGE_CLASS]), "The assignors that such a member may ask for. The first is the default."),
    key("offset.metadata.max.bytes", Int, "4096", AtLeast(0), "The longest metadata of an offset commit."),
    key("offsets.retention.minutes", Int, "10080", AtLeast(1), "How long offsets are kept once no member reads their topic. Synced offsets are kept while their topic is mirrored."),
    key("offsets.retention.check.interval.ms", Long, "600000", AtLeast(1), "How often to look for expired offsets."),
    key("offsets.commit.timeout.ms", Int, "5000", AtLeast(1), "How long a write to `__consumer_offsets` may wait for its replicas."),
    key("offsets.topic.num.partitions", Int, "16", Between(1, 10_000), "Partitions of `__consumer_offsets`. It counts only when that topic is created."),
    key("offsets.topic.segment.bytes", Int, "104857600", AtLeast(1_048_576), "The `segment.bytes` that `__consumer_offsets` is created with."),
];

/// Kafka also takes its assignors by these names.
const UNIFORM_CLASS: &str = "org.apache.kafka.coordinator.group.assignor.UniformAssignor";
const RANGE_CLASS: &str = "org.apache.kafka.coordinator.group.assignor.RangeAssignor";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupSettings {
    pub initial_rebalance_delay_ms: i32,
    pub classic_session_timeouts_ms: RangeInclusive<i32>,
    pub classic_max_size: usize,
    pub max_groups_per_partition: usize,
    pub consumer_session_timeout_ms: i32,
    pub consumer_heartbeat_interval_ms: i32,
    pub consumer_max_size: usize,
    /// Never empty.
    pub assignors: Vec<String>,
    pub offset_metadata_max_bytes: usize,
    pub offsets_retention_ms: i64,
    pub offsets_retention_check_interval_ms: i64,
    pub commit_timeout_ms: u64,
    pub topic_partitions: usize,
    pub topic_segment_bytes: i32,
    pub share: ShareSettings,
}

impl GroupSettings {
    pub(super) fn parse(values: &Values) -> Result<Self, SettingsError> {
        let assignor = |name: &str| {
            let is_range = ["range", RANGE_CLASS].iter().any(|known| known.eq_ignore_ascii_case(name));
            if is_range { "range" } else { "uniform" }.to_owned()
        };
        let settings = Self {
            initial_rebalance_delay_ms: values.get("group.initial.rebalance.delay.ms")?,
            classic_session_timeouts_ms: values.get("group.min.session.timeout.ms")?
                ..=values.get("group.max.session.timeout.ms")?,
            classic_max_size: values.get("group.max.size")?,
            max_groups_per_partition: values.get("group.max.per.partition")?,
            consumer_session_timeout_ms: values.get("group.consumer.session.timeout.ms")?,
            consumer_heartbeat_interval_ms: values.get("group.consumer.heartbeat.interval.ms")?,
            consumer_max_size: values.get("group.consumer.max.size")?,
            assignors: list_items(values.text("group.consumer.assignors")).map(assignor).collect(),
            offset_metadata_max_bytes: values.get("offset.metadata.max.bytes")?,
            offsets_retention_ms: values.get::<i64>("offsets.retention.minutes")? * 60_000,
            offsets_retention_check_interval_ms: values.get("offsets.retention.check.interval.ms")?,
            commit_timeout_ms: values.get("offsets.commit.timeout.ms")?,
            topic_partitions: values.get("offsets.topic.num.partitions")?,
            topic_segment_bytes: values.get("offsets.topic.segment.bytes")?,
            share: ShareSettings::parse(values)?,
        };
        let (key, problem) = if settings.assignors.is_empty() {
            ("group.consumer.assignors", "it is empty; write uniform, range or both")
        } else if settings.classic_session_timeouts_ms.is_empty() {
            ("group.min.session.timeout.ms", "it must not be above group.max.session.timeout.ms")
        } else if settings.consumer_heartbeat_interval_ms >= settings.consumer_session_timeout_ms {
            ("group.consumer.heartbeat.interval.ms", "it must be below group.consumer.session.timeout.ms")
        } else {
            return Ok(settings);
        };
        Err(SettingsError::invalid(key, problem))
    }
}

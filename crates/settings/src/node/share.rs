//! The settings of share groups, and the bounds of what a group may set for itself.

use crate::Kind::Int;
use crate::Validator::{AtLeast, Between};
use crate::key::key;
use crate::values::Values;
use crate::{KeyDef, SettingsError};

#[rustfmt::skip]
pub(super) static SHARE_KEYS: &[KeyDef] = &[
    key("group.consumer.min.session.timeout.ms", Int, "45000", AtLeast(1), "The least `consumer.session.timeout.ms` of a group."),
    key("group.consumer.max.session.timeout.ms", Int, "60000", AtLeast(1), "The greatest."),
    key("group.consumer.min.heartbeat.interval.ms", Int, "5000", AtLeast(1), "The least `consumer.heartbeat.interval.ms` of a group."),
    key("group.consumer.max.heartbeat.interval.ms", Int, "15000", AtLeast(1), "The greatest."),
    key("group.share.session.timeout.ms", Int, "45000", AtLeast(1), "The session of a member of a share group."),
    key("group.share.min.session.timeout.ms", Int, "45000", AtLeast(1), "The least `share.session.timeout.ms` of a group."),
    key("group.share.max.session.timeout.ms", Int, "60000", AtLeast(1), "The greatest."),
    key("group.share.heartbeat.interval.ms", Int, "5000", AtLeast(1), "How often a member of a share group sends a heartbeat."),
    key("group.share.min.heartbeat.interval.ms", Int, "5000", AtLeast(1), "The least `share.heartbeat.interval.ms` of a group."),
    key("group.share.max.heartbeat.interval.ms", Int, "15000", AtLeast(1), "The greatest."),
    key("group.share.record.lock.duration.ms", Int, "30000", Between(1000, 3_600_000), "How long a member holds a record before it is delivered again."),
    key("group.share.min.record.lock.duration.ms", Int, "15000", Between(1000, 30_000), "The least `share.record.lock.duration.ms` of a group."),
    key("group.share.max.record.lock.duration.ms", Int, "60000", Between(30_000, 3_600_000), "The greatest."),
    key("group.share.delivery.count.limit", Int, "5", Between(2, 25), "How often a record is delivered before it is given up."),
    key("group.share.min.delivery.count.limit", Int, "2", Between(2, 5), "The least `share.delivery.count.limit` of a group."),
    key("group.share.max.delivery.count.limit", Int, "10", Between(5, 25), "The greatest."),
    key("group.share.partition.max.record.locks", Int, "2000", Between(100, 10_000), "How far delivery may run ahead of a partition's oldest unfinished record, in offsets."),
    key("group.share.min.partition.max.record.locks", Int, "100", Between(100, 2000), "The least `share.partition.max.record.locks` of a group."),
    key("group.share.max.partition.max.record.locks", Int, "4000", Between(2000, 10_000), "The greatest."),
    key("group.share.max.size", Int, "200", Between(1, 1000), "The most members of a share group."),
    key("group.share.max.share.sessions", Int, "2000", AtLeast(1), "The most share consumers that fetch from this node at once."),
];

/// Where a share group begins in a partition that it has not read yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShareReset {
    Earliest,
    Latest,
    ByDuration { age_ms: i64 },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ShareSettings {
    pub session_timeout_ms: i32,
    pub heartbeat_interval_ms: i32,
    pub lock_duration_ms: i32,
    pub delivery_limit: i16,
    pub max_record_locks: i64,
    pub max_size: usize,
    pub max_sessions: usize,
    pub reset: ShareReset,
    pub reads_committed: bool,
    pub allows_renewal: bool,
}

impl ShareSettings {
    pub(super) fn parse(values: &Values) -> Result<Self, SettingsError> {
        let settings = Self {
            session_timeout_ms: values.get("group.share.session.timeout.ms")?,
            heartbeat_interval_ms: values.get("group.share.heartbeat.interval.ms")?,
            lock_duration_ms: values.get("group.share.record.lock.duration.ms")?,
            delivery_limit: values.get("group.share.delivery.count.limit")?,
            max_record_locks: values.get("group.share.partition.max.record.locks")?,
            max_size: values.get("group.share.max.size")?,
            max_sessions: values.get("group.share.max.share.sessions")?,
            reset: ShareReset::Latest,
            reads_committed: false,
            allows_renewal: true,
        };
        if settings.heartbeat_interval_ms >= settings.session_timeout_ms {
            let problem = "it must be below group.share.session.timeout.ms";
            return Err(SettingsError::invalid("group.share.heartbeat.interval.ms", problem));
        }
        Ok(settings)
    }
}

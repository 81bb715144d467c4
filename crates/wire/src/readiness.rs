//! The call that says whether a mirror could be failed over now, or switched back.

use crate::prelude::*;

pub const READY: &str = "ready";
pub const AT_RISK: &str = "at-risk";
pub const NOT_READY: &str = "not-ready";
pub const FAILED_OVER: &str = "failed-over";

/// The gravest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Problem,
    Warning,
    Note,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Problem => "problem",
            Self::Warning => "warning",
            Self::Note => "note",
        }
    }
}

macro_rules! codes {
    (
        fixed { $($fixed:ident $fixed_name:literal $fixed_severity:ident,)* }
        ignorable { $($code:ident $name:literal $severity:ident,)* }
    ) => {
        /// The kinds of finding, in the order in which those of one severity are shown.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Code {
            $($fixed,)*
            $($code,)*
        }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$fixed,)* $(Self::$code,)*];
            /// The names of those that an operator may accept.
            pub const IGNORABLE: &[&str] = &[$($name),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$fixed => $fixed_name,)*
                    $(Self::$code => $name,)*
                }
            }

            pub fn severity(self) -> Severity {
                match self {
                    $(Self::$fixed => Severity::$fixed_severity,)*
                    $(Self::$code => Severity::$severity,)*
                }
            }
        }
    };
}

codes! {
    fixed {
        NoQuorum "no-quorum" Problem,
        Unavailable "unavailable" Problem,
        DiskFull "disk-full" Problem,
        NoTopics "no-topics" Problem,
        Contact "contact" Problem,
        Stopping "stopping" Problem,
        WriteBackContact "write-back-contact" Problem,
        LagUnknown "lag-unknown" Warning,
        WriteBackLagUnknown "write-back-lag-unknown" Warning,
    }
    ignorable {
        Failed "failed" Problem,
        Paused "paused" Problem,
        Aligning "aligning" Problem,
        PartitionError "partition-error" Problem,
        Lag "lag" Problem,
        Retention "retention" Problem,
        OutOfSync "out-of-sync" Problem,
        GroupOffsets "group-offsets" Problem,
        SyncFailing "sync-failing" Problem,
        TopicsMissing "topics-missing" Problem,
        ConfigDrift "config-drift" Problem,
        AclDrift "acl-drift" Problem,
        AclsRefused "acls-refused" Problem,
        Principals "principals" Problem,
        WriteBackFailed "write-back-failed" Problem,
        WriteBackBlocked "write-back-blocked" Problem,
        WriteBackPreparing "write-back-preparing" Problem,
        WriteBackLag "write-back-lag" Problem,
        WriteBackGroups "write-back-groups" Problem,
        WriteBackTopics "write-back-topics" Problem,
        UnderReplicated "under-replicated" Warning,
        DiskLow "disk-low" Warning,
        Stopped "stopped" Warning,
        Switchover "switchover" Warning,
        AwaitsMirror "awaits-mirror" Warning,
        NeverCopied "never-copied" Warning,
        PartitionWarning "partition-warning" Warning,
        GroupsSkipped "groups-skipped" Warning,
        TopicsNotCovered "topics-not-covered" Warning,
        ConfigsDiffer "configs-differ" Warning,
        AclsNotEnforced "acls-not-enforced" Warning,
        AclsOnlyHere "acls-only-here" Warning,
        PrincipalsUnverified "principals-unverified" Warning,
        Quotas "quotas" Warning,
        WriteBackSkipped "write-back-skipped" Warning,
        NotWrittenBack "not-written-back" Warning,
        Unchecked "unchecked" Warning,
        LeftOut "left-out" Note,
    }
}

wire_api! { CheckMirror: CheckMirrorRequest => CheckMirrorResponse, key 21017, versions 0..=0, flexible 0 }

wire_struct! {
    pub struct CheckMirrorRequest {
        mirror_name: String,
        /// Those that are not negative replace the mirror's own.
        limits: Limits,
        /// Codes to accept, beside those of the mirror's `check.ignore`.
        ignored: Vec<String>,
    }
}

wire_struct! {
    #[derive(Copy, Eq)]
    pub struct Limits {
        max_lag_ms: i64 = -1,
        max_contact_age_ms: i64 = -1,
        max_group_age_ms: i64 = -1,
        max_sync_age_ms: i64 = -1,
        min_retention_left_ms: i64 = -1,
        min_disk_free_percent: i64 = -1,
    }
}

impl Limits {
    /// These limits, with `defaults` for those that are not set.
    #[must_use]
    pub fn or(self, defaults: Self) -> Self {
        let pick = |own: i64, default: i64| if own < 0 { default } else { own };
        Self {
            max_lag_ms: pick(self.max_lag_ms, defaults.max_lag_ms),
            max_contact_age_ms: pick(self.max_contact_age_ms, defaults.max_contact_age_ms),
            max_group_age_ms: pick(self.max_group_age_ms, defaults.max_group_age_ms),
            max_sync_age_ms: pick(self.max_sync_age_ms, defaults.max_sync_age_ms),
            min_retention_left_ms: pick(self.min_retention_left_ms, defaults.min_retention_left_ms),
            min_disk_free_percent: pick(self.min_disk_free_percent, defaults.min_disk_free_percent),
        }
    }
}

wire_struct! {
    pub struct CheckMirrorResponse {
        error_code: ErrorCode,
        error_message: Option<String>,
        /// `ready`, `at-risk`, `not-ready` or `failed-over`.
        verdict: String,
        /// The gravest first, and at most one of each code.
        findings: Vec<Finding>,
        /// Whether a failover would finish now, whatever it would cost.
        can_fail_over: bool,
        /// That and the cost, in sentences.
        outlook: String,
        figures: Figures,
        /// Those that were applied.
        limits: Limits,
        /// While some topic is written back.
        write_back: Option<WriteBackFigures> => tag(0),
    }
}

wire_struct! {
    /// Of the topics that are written back. Each time is that of the worst partition, and -1 stands for unknown.
    pub struct WriteBackFigures {
        /// Whether nothing is known that would keep a switchover back from finishing.
        can_switch_back: bool,
        topic_count: i32,
        partition_count: i32,
        /// The offsets that Kafka lacks, in all partitions.
        lag: i64 = -1,
        lag_ms: i64 = -1,
        contact_age_ms: i64 = -1,
        /// The age of the groups' offsets at Kafka.
        group_age_ms: i64 = -1,
    }
}

wire_struct! {
    /// Each is that of the worst partition or node. -1 stands for unknown throughout.
    pub struct Figures {
        /// Without those that have been failed over.
        topic_count: i32,
        partition_count: i32,
        lag_ms: i64 = -1,
        contact_age_ms: i64 = -1,
        group_age_ms: i64 = -1,
        /// Also -1 while no partition is behind.
        retention_left_ms: i64 = -1,
        disk_free_percent: i64 = -1,
        /// A failover would lose what the source took within this time.
        exposure_ms: i64 = -1,
        /// Offsets that the source was last seen to have beyond the copy, in all partitions. It may have more.
        known_missing_offsets: i64,
    }
}

wire_struct! {
    pub struct Finding {
        /// A name that scripts can rely on, such as `lag`.
        code: String,
        /// `problem`, `warning` or `note`.
        severity: String,
        message: String,
        /// What to type.
        remedy: String,
        /// How many partitions, ACLs or other things it concerns.
        count: i64,
        /// The first of them, by name.
        details: Vec<String>,
        /// It has been accepted, which makes it a note.
        is_ignored: bool,
    }
}

wire_struct! {
    /// Whether some topics would fit on this cluster's disks. -1 stands for unknown throughout.
    pub struct SpaceForecast {
        /// One replica of each partition.
        source_bytes: i64 = -1,
        /// Why that is unknown.
        error_message: Option<String>,
        /// The mirror's settings may make the copy smaller than the source.
        is_upper_bound: bool,
        nodes: Vec<NodeForecast>,
    }
}

wire_struct! {
    pub struct NodeForecast {
        node_id: i32,
        /// Beyond what it holds of these topics already.
        needed_bytes: i64 = -1,
        free_bytes: i64 = -1,
        /// One of its new partitions is larger than what any one of its disks has free.
        has_oversized_partition: bool,
    }
}

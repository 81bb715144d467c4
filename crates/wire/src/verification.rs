//! The call that compares a copy with its source. Its caller drives each comparison, one bounded step at a time.
//!
//! The caller need have no right to read records, so no reply holds a key or a value.

use crate::mirror::OffsetRange;
use crate::prelude::*;

wire_api! { VerifyMirror: VerifyMirrorRequest => VerifyMirrorResponse, key 21018, versions 0..=0, flexible 0 }

/// The subject of one partition's batches.
pub const RECORDS: &str = "records";
pub const TOPICS: &str = "topics";
pub const CONFIGS: &str = "configs";
pub const ACLS: &str = "acls";
pub const GROUPS: &str = "groups";
pub const SHARE_GROUPS: &str = "share-groups";

wire_struct! {
    pub struct VerifyMirrorRequest {
        mirror_name: String,
        /// None at all selects every topic.
        topic_patterns: Vec<String>,
        /// What to compare. Without one, the reply has the plan.
        subject: Option<String>,
        topic_name: String,
        partition_index: i32,
        /// The share of the offsets to compare, above 0.
        sample: f64 = 1.0,
        leaders_only: bool,
        /// How long an overdue sync may take to carry a change over.
        patience_ms: i64,
        /// About how much this step may read of each log. At 0 it only keeps the job alive.
        max_bytes: i64,
        /// From the previous reply. A job that its node has lost begins again, under another ID.
        job: Option<JobId>,
    }
}

wire_struct! {
    pub struct JobId {
        node_id: i32,
        token: Uuid,
    }
}

wire_struct! {
    pub struct VerifyMirrorResponse {
        error_code: ErrorCode,
        error_message: Option<String>,
        plan: Option<Plan>,
        job: Option<JobId>,
        /// What kept this step from getting on. It may pass.
        obstacle: Option<String>,
        /// The node has no room for another job now.
        is_busy: bool,
        /// Since the job began, of the log that it has read the most of.
        read_bytes: i64,
        /// From 0 to 1.
        progress: f64,
        /// Ends the job.
        outcome: Option<Outcome>,
    }
}

wire_struct! {
    pub struct Plan {
        cluster_id: String,
        source_cluster_id: Option<String>,
        /// Why the source cannot be asked now.
        source_error: Option<String>,
        /// The caller, as ACLs name it.
        principal: String,
        node_version: String,
        topics: Vec<PlannedTopic>,
    }
}

wire_struct! {
    pub struct PlannedTopic {
        name: String,
        partition_count: i32,
    }
}

wire_struct! {
    pub struct Outcome {
        /// How many topics, configs, ACLs or offsets were compared.
        item_count: i64,
        /// For a partition: the leader with the source, then each follower with the leader.
        logs: Vec<ComparedLog>,
        /// For a partition, only the first.
        differences: Vec<Difference>,
        omissions: Vec<Omission>,
        has_cleared_warning: bool,
    }
}

wire_struct! {
    pub struct ComparedLog {
        node_id: i32,
        /// The node whose replica stood as the original, or -1 for the source.
        original_node_id: i32 = -1,
        ranges: Vec<OffsetRange>,
        /// These three count what the copy holds in the ranges. Markers are no records.
        batch_count: i64,
        record_count: i64,
        byte_count: i64,
        /// The batches that compaction has changed or removed on one side. They were compared by record.
        cleaned_batch_count: i64,
        /// SHA-256 of each side's batches in the ranges. Empty unless the comparison came to its end.
        original_digest: Bytes,
        digest: Bytes,
        /// From this offset on the partition was written back, so committed records were compared and digested, and
        /// not batches. Otherwise -1.
        by_record_from: i64 = -1 => tag(0),
    }
}

wire_struct! {
    pub struct Difference {
        /// A name that scripts can rely on, such as `missing-batch`.
        kind: String,
        name: String,
        offset: i64 = -1,
        message: String,
        /// What to type.
        remedy: String,
        /// No round of the sync has ended since it was first seen.
        awaits_sync: bool,
    }
}

wire_struct! {
    /// Something that was not compared.
    pub struct Omission {
        name: String,
        offsets: Option<OffsetRange>,
        reason: String,
        /// It should have been. Otherwise the mirror's rules leave it out.
        is_failure: bool,
    }
}

impl Omission {
    pub fn by_rule(name: impl ToString, reason: impl ToString) -> Self {
        Self { name: name.to_string(), offsets: None, reason: reason.to_string(), is_failure: false }
    }

    pub fn failure(name: impl ToString, reason: impl ToString) -> Self {
        Self { is_failure: true, ..Self::by_rule(name, reason) }
    }
}

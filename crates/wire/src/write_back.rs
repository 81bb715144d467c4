//! The call that keeps an Apache Kafka source current after its topics have moved here, and the status of that.

use crate::prelude::*;

wire_api! { WriteBack: WriteBackRequest => WriteBackResponse, key 21019, versions 0..=0, flexible 0 }

/// The sync that creates, replaces and grows topics at Kafka. It exists only while the mirror writes back.
pub const TOPICS_SYNC: &str = "write-back-topics";
/// The sync that commits groups' offsets at Kafka, never beyond Kafka's log ends.
pub const GROUPS_SYNC: &str = "write-back-groups";

wire_choices! {
    WriteBackAction {
        /// Makes the checks of `Start`, and lists its changes.
        DryRun = 0,
        /// If any topic is refused, nothing changes for any. It is answered once the intent is recorded, and also
        /// gives failed partitions another try.
        Start = 1,
        /// Leaves Kafka as it is, fence included. `Start` goes on from there.
        Stop = 2,
        DryRunOfStop = 3,
    }
}

wire_struct! {
    /// Goes to any broker, and is safe to repeat.
    pub struct WriteBackRequest {
        mirror_name: String,
        action: WriteBackAction,
        /// `Start` keeps them, for topics that are created here later.
        topic_patterns: Vec<String>,
        /// A topic whose log at Kafka cannot be continued may be replaced. A dry run lists that in any case.
        may_recreate: bool,
    }
}

wire_struct! {
    pub struct WriteBackResponse {
        error_code: ErrorCode,
        error_message: Option<String>,
        /// By name. None if the patterns matched nothing.
        topics: Vec<WriteBackPlan>,
        /// What goes on changing at Kafka, beyond these topics' records.
        later_changes: Vec<String>,
        notices: Vec<String>,
    }
}

wire_struct! {
    pub struct WriteBackPlan {
        topic_name: String,
        partition_count: i32,
        /// Why it is refused.
        error_code: ErrorCode,
        error_message: Option<String>,
        /// Why it has to be recreated, which `Start` refuses without `may_recreate`.
        recreation_cause: Option<String>,
        /// In their order. None if the topic is already as asked.
        changes: Vec<String>,
    }
}

wire_choices! {
    WriteBackState {
        /// Kafka's topic or partition is being made, or its tail saved.
        Preparing = 0,
        /// Also while Kafka cannot be reached.
        Writing = 1,
        /// Kafka refuses the next write. It goes on by itself once a person has removed the cause.
        Blocked = 2,
        /// It writes nothing until the command is given again.
        Failed = 3,
    }
}

impl WriteBackState {
    pub const ALL: [Self; 4] = [Self::Preparing, Self::Writing, Self::Blocked, Self::Failed];

    pub fn name(self) -> &'static str {
        match self {
            Self::Preparing => "WRITE_BACK_PREPARING",
            Self::Writing => "WRITING_BACK",
            Self::Blocked => "WRITE_BACK_BLOCKED",
            Self::Failed => "WRITE_BACK_FAILED",
        }
    }
}

wire_struct! {
    /// Of one partition. -1 stands for unknown throughout.
    pub struct WriteBackStatus {
        state: WriteBackState,
        /// Always present when it is blocked or has failed, and while it retries.
        error_message: Option<String>,
        /// The high watermark here.
        local_offset: i64 = -1,
        /// Kafka's in-sync replicas hold all below it. Unknown unless the last contact succeeded.
        kafka_offset: i64 = -1,
        /// Time since Kafka last held all that this cluster did.
        lag_ms: i64 = -1,
        last_contact_ms: i64 = -1,
        /// Since the leader opened the partition.
        written_bytes: i64 = -1,
        written_records: i64 = -1,
        /// Offsets that got a marker or padding instead of a record.
        filled_offsets: i64 = -1,
    }
}

impl WriteBackStatus {
    pub fn lag(&self) -> Option<i64> {
        (self.local_offset >= 0 && self.kafka_offset >= 0)
            .then(|| (self.local_offset - self.kafka_offset).max(0))
    }
}

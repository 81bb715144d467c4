//! The mirror RPCs, in KIP-1279's layouts. What Odraz adds travels in tagged fields or in further calls.
//!
//! No Kafka release has fixed the API keys, so they are served from 21000 upward.

use crate::prelude::*;
use crate::readiness::SpaceForecast;
use crate::synchrony::SynchronyStatus;
use crate::write_back::WriteBackStatus;

/// The config resource type of a mirror.
pub const MIRROR_RESOURCE_TYPE: i8 = 64;

macro_rules! mirror_apis {
    ($($key:literal $name:ident: $request:ty => $response:ty,)*) => {
        $(wire_api! { $name: $request => $response, key $key, versions 0..=0, flexible 0 })*
    };
}

mirror_apis! {
    21000 CreateClusterMirror: CreateClusterMirrorRequest => MirrorResponse,
    21001 StartMirrorTopics: StartMirrorTopicsRequest => MirrorTopicsResponse,
    21002 StopMirrorTopics: StopMirrorTopicsRequest => MirrorTopicsResponse,
    21003 PauseMirrorTopics: PauseMirrorTopicsRequest => MirrorTopicsResponse,
    21004 ResumeMirrorTopics: ResumeMirrorTopicsRequest => MirrorTopicsResponse,
    21005 RecoverMirrorTopics: RecoverMirrorTopicsRequest => MirrorTopicsResponse,
    21006 DeleteClusterMirror: DeleteClusterMirrorRequest => MirrorResponse,
    21007 ListClusterMirrors: ListClusterMirrorsRequest => ListClusterMirrorsResponse,
    21008 DescribeClusterMirrors: DescribeClusterMirrorsRequest => DescribeClusterMirrorsResponse,
    21009 ReadSourceOffsets: ReadSourceOffsetsRequest => ReadSourceOffsetsResponse,
    21010 ReadFailoverReport: ReadFailoverReportRequest => ReadFailoverReportResponse,
}

wire_struct! {
    /// Tries the source, then saves the mirror. Creating it again with the same settings succeeds.
    pub struct CreateClusterMirrorRequest {
        mirror_name: String,
        config: Vec<MirrorConfig>,
        timeout_ms: i32,
    }
}

wire_struct! {
    pub struct MirrorConfig {
        name: String,
        value: Option<String>,
    }
}

wire_struct! {
    pub struct MirrorResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
    }
}

wire_struct! {
    /// Patterns are resolved against the source's topics, and kept for topics that appear later.
    pub struct StartMirrorTopicsRequest {
        mirror_name: String,
        topics: Option<Vec<StartTopic>>,
        topic_patterns: Option<Vec<String>>,
        state_offset: i64 = -1,
        timeout_ms: i32,
        /// Added to the mirror's `topics.exclude`.
        exclude_patterns: Vec<String> => tag(0),
        dry_run: bool => tag(1),
        /// Records that the source lacks may be moved to the rescue topic.
        may_cut: bool => tag(2),
        /// The topics that this mirror has failed over stay writable.
        leaves_stopped: bool => tag(3),
    }
}

wire_struct! {
    pub struct StartTopic {
        topic_id: Uuid,
        topic_name: String,
        num_partitions: i32,
    }
}

wire_struct! {
    pub struct TopicName {
        topic_name: String,
    }
}

wire_struct! {
    /// Is answered when the topics are writable, or when the timeout has passed.
    pub struct StopMirrorTopicsRequest {
        mirror_name: String,
        topics: Option<Vec<TopicName>>,
        topic_patterns: Option<Vec<String>>,
        state_offset: i64 = -1,
        timeout_ms: i32,
    }
}

wire_struct! {
    pub struct DeleteClusterMirrorRequest {
        mirror_name: String,
        state_offset: i64 = -1,
        timeout_ms: i32,
    }
}

wire_struct! {
    pub struct PauseMirrorTopicsRequest {
        mirror_name: String,
        topics: Option<Vec<TopicName>>,
        topic_patterns: Option<Vec<String>>,
        state_offset: i64 = -1,
        timeout_ms: i32,
    }
}

wire_struct! {
    pub struct ResumeMirrorTopicsRequest {
        mirror_name: String,
        topics: Option<Vec<TopicName>>,
        topic_patterns: Option<Vec<String>>,
        state_offset: i64 = -1,
        timeout_ms: i32,
    }
}

wire_struct! {
    pub struct RecoverMirrorTopicsRequest {
        mirror_name: String,
        topics: Option<Vec<TopicName>>,
        topic_patterns: Option<Vec<String>>,
        timeout_ms: i32,
    }
}

wire_struct! {
    /// Has one result for each selected topic, so none if the patterns matched nothing.
    pub struct MirrorTopicsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
        topics: Vec<TopicResult>,
        /// Only for the dry run of a start.
        space: Option<SpaceForecast> => tag(0),
    }
}

wire_struct! {
    pub struct TopicResult {
        topic_name: String,
        error_code: ErrorCode,
        error_message: Option<String>,
        /// The topic was already as asked.
        unchanged: bool => tag(0),
        partition_count: i32 => tag(1),
        /// What a start takes out of a topic that has data.
        cuts: Vec<PlannedCut> => tag(2),
    }
}

wire_struct! {
    pub struct PlannedCut {
        partition_index: i32,
        /// The first offset that goes.
        offset: i64,
        /// The records from there on, without markers. They are saved in the rescue topic.
        record_count: i64,
        /// Offsets below the source's log start, which retention here would have kept. They are not saved.
        older_offset_count: i64,
        /// Compaction has gone past `offset`, so all of the partition is fetched again.
        is_copied_afresh: bool,
    }
}

wire_struct! {
    pub struct ListClusterMirrorsRequest {
        source_cluster_id_filter: Option<Vec<String>>,
        mirror_name_filter: Option<Vec<String>>,
        desired_state_filter: Option<Vec<String>>,
        /// Their `upstreams` must be current. A node that cannot make sure answers REQUEST_TIMED_OUT.
        traced_topics: Vec<String> => tag(0),
        /// How many further sources may be asked about them.
        hops_left: i8 => tag(1),
    }
}

wire_struct! {
    pub struct ListClusterMirrorsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
        mirrors: Vec<ListedMirror>,
    }
}

wire_struct! {
    pub struct ListedMirror {
        mirror_name: String,
        source_bootstrap: String,
        source_cluster_id: String,
        topic_names: Vec<String>,
        /// For each topic that is not stopped. It lets a further mirror notice a loop of any length.
        upstreams: Vec<TopicUpstream> => tag(0),
    }
}

wire_struct! {
    pub struct TopicUpstream {
        topic_name: String,
        /// The clusters that the records pass on their way, nearest first.
        cluster_ids: Vec<String>,
    }
}

wire_struct! {
    pub struct DescribeClusterMirrorsRequest {
        mirror_names: Option<Vec<String>>,
        topics: Option<Vec<TopicFilter>>,
        include_mirror_state: bool,
        include_mirror_offset: bool,
        include_authorized_operations: bool,
        cluster_id: Option<String>,
    }
}

wire_struct! {
    pub struct TopicFilter {
        topic_name: String,
        partitions: Option<Vec<i32>>,
    }
}

wire_struct! {
    pub struct DescribeClusterMirrorsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
        mirrors: Vec<DescribedMirror>,
    }
}

wire_struct! {
    pub struct DescribedMirror {
        error_code: ErrorCode,
        error_message: Option<String>,
        mirror_name: String,
        source_bootstrap: Option<String>,
        source_cluster_id: Option<String>,
        authorized_operations: i32 = i32::MIN,
        topics: Vec<DescribedTopic>,
        syncs: Vec<DescribedSync> => tag(0),
    }
}

wire_struct! {
    /// One of a mirror's periodic tasks.
    pub struct DescribedSync {
        name: String,
        /// Why the last round failed as a whole.
        error_message: Option<String>,
        /// Time since the start of the last round that completed, or -1.
        age_ms: i64 = -1,
        /// What that round passed over.
        skipped: Vec<SkippedItem>,
    }
}

wire_struct! {
    pub struct SkippedItem {
        name: String,
        reason: String,
        /// It should have been synced. Other items are passed over on purpose.
        is_fault: bool => tag(0),
    }
}

wire_struct! {
    pub struct DescribedTopic {
        topic_name: String,
        partitions: Vec<DescribedPartition>,
    }
}

wire_struct! {
    /// -1 stands for unknown throughout.
    pub struct DescribedPartition {
        partition_index: i32,
        state_value: String,
        error_message: Option<String>,
        /// 0 when healthy, -1 when it will not be retried.
        retry_attempt: i16,
        /// The source's high watermark. Unknown unless the last contact succeeded.
        source_offset: i64 = -1,
        destination_offset: i64 = -1,
        last_mirror_epoch: i32 = -1,
        last_mirror_offset: i64 = -1,
        /// Time since the copy last held all that the source did.
        lag_ms: i64 = -1 => tag(0),
        last_contact_ms: i64 = -1 => tag(1),
        /// Offsets that the source deleted before they were copied.
        skipped: Vec<OffsetRange> => tag(2),
        /// A doubt about the copy that does not stop it.
        warning: Option<String> => tag(3),
        /// Only with `mode=sync`.
        synchrony: Option<SynchronyStatus> => tag(4),
        /// An estimate, as no source says how many bytes lie between two offsets.
        lag_bytes: i64 = -1 => tag(5),
        /// What the leader has copied since it opened the partition.
        copied_bytes: i64 = -1 => tag(6),
        copied_records: i64 = -1 => tag(7),
        /// While it is written back. Its `state_value` is STOPPED then.
        write_back: Option<WriteBackStatus> => tag(8),
    }
}

wire_struct! {
    #[derive(Copy, Eq)]
    pub struct OffsetRange {
        first: i64,
        last: i64,
    }
}

wire_struct! {
    /// Asks the source where its partitions end now. Covers the mirror's topics, and those that it is about to
    /// discover. Null patterns select all of them.
    pub struct ReadSourceOffsetsRequest {
        mirror_name: String,
        topic_patterns: Option<Vec<String>>,
    }
}

wire_struct! {
    pub struct ReadSourceOffsetsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
        partitions: Vec<SourceOffset>,
    }
}

wire_struct! {
    pub struct SourceOffset {
        topic_name: String,
        partition_index: i32,
        /// Why the offset is unknown.
        error_message: Option<String>,
        end_offset: i64 = -1,
    }
}

wire_struct! {
    /// What the failover of each topic did. For one that is not stopped, what it would do now.
    pub struct ReadFailoverReportRequest {
        mirror_name: String,
        topic_patterns: Vec<String>,
    }
}

wire_struct! {
    pub struct ReadFailoverReportResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
        topics: Vec<ReportedTopic>,
        torn: Vec<TornTransaction>,
        /// Some partition's transactions are not all known, so more may be torn.
        torn_is_incomplete: bool,
    }
}

wire_struct! {
    pub struct ReportedTopic {
        topic_name: String,
        partitions: Vec<ReportedPartition>,
        clamped: Vec<ClampedOffset>,
        /// Its `min.insync.mirrors` is not met, so once writable it refuses `acks=all`.
        awaits_mirror: bool => tag(0),
    }
}

wire_struct! {
    /// -1 stands for unknown throughout.
    pub struct ReportedPartition {
        partition_index: i32,
        state_value: String,
        error_message: Option<String>,
        /// Why the partition had failed before. The source's end then says nothing of what is missing.
        earlier_failure: Option<String>,
        stopped_at_ms: i64 = -1,
        last_mirror_epoch: i32 = -1,
        last_mirror_offset: i64 = -1,
        /// The source's end as of the last contact, and when that was.
        source_offset: i64 = -1,
        source_seen_at_ms: i64 = -1,
        transactions: TransactionsAtEnd,
    }
}

wire_struct! {
    /// The transactions at the end of a partition's copy. Also stored in the metadata.
    pub struct TransactionsAtEnd {
        aborted: Vec<AbortedTransaction>,
        /// How many more were aborted than are listed.
        unlisted_aborts: i32,
        /// The last commit of each producer, the newest first.
        commits: Vec<LastCommit>,
        /// The time of the newest commit that is not listed, or -1.
        unlisted_commit_ms: i64 = -1,
    }
}

wire_struct! {
    pub struct AbortedTransaction {
        producer_id: i64,
        producer_epoch: i16,
        first_offset: i64,
        last_offset: i64,
        /// As the producer set it.
        first_batch_ms: i64 = -1,
        /// When the producer's previous transaction in this partition ended, by the source's clock.
        previous_marker_ms: i64 = -1,
    }
}

wire_struct! {
    pub struct LastCommit {
        producer_id: i64,
        /// That of the records.
        producer_epoch: i16,
        marker_epoch: i16,
        first_offset: i64,
        marker_offset: i64,
        /// The later of its first batch and the marker before that.
        began_ms: i64,
        last_batch_ms: i64,
        marker_ms: i64,
    }
}

wire_struct! {
    /// A producer whose transaction was aborted on some partitions, and may have been committed on others.
    pub struct TornTransaction {
        producer_id: i64,
        aborted: Vec<TornPart>,
        /// The producer's last commit in each. The torn transaction is that one or an earlier one.
        committed: Vec<TornPart>,
    }
}

wire_struct! {
    pub struct TornPart {
        topic_name: String,
        partition_index: i32,
        producer_epoch: i16,
        first_offset: i64,
        /// That of the last aborted record, or of the commit marker.
        last_offset: i64,
    }
}

wire_struct! {
    /// A group that had committed beyond the copy's end. Also stored in the metadata.
    pub struct ClampedOffset {
        group_id: String,
        partition_index: i32,
        source_offset: i64,
        offset: i64,
    }
}

//! The calls of synchronous mirroring.

use crate::prelude::*;

/// Ends the client ID of a synchronous mirror. With ALTER_CONFIGS on a topic, Fetch and ListOffsets then show it all
/// that the in-sync replicas hold: the high watermark waits for the mirror, which would otherwise wait for itself.
pub const SYNC_CLIENT_SUFFIX: &str = ".odraz-sync";

/// In a fetch of a session, as `replica_state.replica_id`: each partition goes on where the last reply ended.
pub const CONTINUING_REPLICA_ID: i32 = -1279;

wire_api! { AcknowledgeCopy: AcknowledgeCopyRequest => AcknowledgeCopyResponse, key 21015, versions 0..=0, flexible 0 }
wire_api! { DescribeSynchrony: DescribeSynchronyRequest => DescribeSynchronyResponse, key 21016, versions 0..=0, flexible 0 }

wire_struct! {
    /// A mirror, as its source knows it.
    #[derive(Eq, PartialOrd, Ord)]
    pub struct MirrorId {
        cluster_id: Uuid,
        name: String,
    }
}

impl std::fmt::Display for MirrorId {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "mirror {} of cluster {}", self.name, self.cluster_id)
    }
}

wire_struct! {
    pub struct AcknowledgeCopyRequest {
        mirror: MirrorId,
        /// The mirror no longer copies these partitions. Any broker takes that, and reads only their indexes.
        leaves: bool,
        topics: Vec<AcknowledgedTopic>,
    }
}

wire_struct! {
    pub struct AcknowledgedTopic {
        name: String,
        topic_id: Uuid,
        partitions: Vec<AcknowledgedPartition>,
    }
}

wire_struct! {
    #[derive(Copy)]
    pub struct AcknowledgedPartition {
        index: i32,
        /// That of the source's leader whose log the copy was found to agree with.
        current_leader_epoch: i32,
        /// The copy holds all below it, as safely as `acks=all` promises.
        end_offset: i64,
        /// That of the batch before `end_offset`, or -1 if there is none.
        last_epoch: i32 = -1,
    }
}

wire_struct! {
    pub struct AcknowledgeCopyResponse {
        /// One for each topic of the request, in its order.
        topics: Vec<TopicStanding>,
    }
}

wire_struct! {
    pub struct TopicStanding {
        error_code: ErrorCode,
        error_message: Option<String>,
        min_insync_mirrors: i32,
        /// One for each partition of the request, in its order. Empty after an error, and for a mirror that leaves.
        partitions: Vec<PartitionStanding>,
    }
}

wire_struct! {
    pub struct PartitionStanding {
        error_code: ErrorCode,
        is_in_sync: bool,
    }
}

wire_struct! {
    pub struct DescribeSynchronyRequest {
        /// A mirror of this cluster, to learn whether its source will wait for it. Without one, the answer lists the
        /// topics of this cluster that wait for mirrors.
        mirror_name: Option<String>,
    }
}

wire_struct! {
    pub struct DescribeSynchronyResponse {
        error_code: ErrorCode,
        error_message: Option<String>,
        /// Why the named mirror copies asynchronously despite `mode=sync`.
        obstacles: Vec<String>,
        topics: Vec<SynchronousTopic>,
    }
}

wire_struct! {
    pub struct SynchronousTopic {
        name: String,
        min_insync_mirrors: i32,
        partitions: Vec<SynchronousPartition>,
    }
}

wire_struct! {
    pub struct SynchronousPartition {
        index: i32,
        insync_mirrors: Vec<MirrorId>,
    }
}

wire_struct! {
    /// Where the copy of one partition stands with its source.
    pub struct SynchronyStatus {
        /// The source has just said that it waits for this copy.
        is_in_sync: bool,
        /// The source topic's, or -1 if it is not known.
        min_insync_mirrors: i32 = -1,
        /// Why it is not in sync.
        reason: Option<String>,
    }
}

//! The calls that nodes make to each other, from API key 21100 upward.

use odraz_metadata::PartitionId;
use odraz_wire::cluster::QuorumState;
use odraz_wire::mirror::{DescribedPartition, DescribedSync, ReportedPartition};
use odraz_wire::prelude::*;

pub const FIRST_INTERNAL_KEY: i16 = 21100;
/// With its ID, the client ID of a node.
pub const NODE_CLIENT_PREFIX: &str = "odraz-node-";

wire_api! { QuorumMessage: QuorumMessage => QuorumReply, key 21100, versions 0..=0, flexible 0 }
wire_api! { NodeHeartbeat: NodeHeartbeat => Acknowledged, key 21101, versions 0..=0, flexible 0 }
wire_api! { ReadNodeMirrorState: ReadNodeMirrorState => NodeMirrorState, key 21102, versions 0..=0, flexible 0 }
wire_api! { ReadLogBounds: ReadLogBounds => LogBoundsList, key 21103, versions 0..=0, flexible 0 }
wire_api! { ReadQuorumState: ReadQuorumState => NodeQuorumState, key 21104, versions 0..=0, flexible 0 }
wire_api! { JoinTransaction: JoinTransaction => JoinedTransaction, key 21109, versions 0..=0, flexible 0 }

wire_struct! {
    pub struct QuorumMessage {
        message: Bytes,
    }
}

wire_struct! {
    pub struct QuorumReply {
        error_message: Option<String>,
        message: Bytes,
    }
}

wire_struct! {
    pub struct NodeHeartbeat {
        broker_id: i32,
        /// Tells this start of this broker from any other, of whatever cluster.
        incarnation: Uuid,
        /// Its own metadata shows it fenced, so it has given up what it led.
        knows_it_is_fenced: bool,
    }
}

wire_struct! {
    pub struct Acknowledged {}
}

wire_struct! {
    /// Asks one node for its part of a mirror's status.
    pub struct ReadNodeMirrorState {
        mirror_name: String,
        /// The topics for which to preview a failover and to list synced offsets.
        report_patterns: Vec<String>,
        /// Makes its syncs run now.
        hurry_syncs: bool,
    }
}

wire_struct! {
    pub struct NodeMirrorState {
        /// Those that it leads, or cannot open.
        partitions: Vec<NodePartitionState>,
        syncs: Vec<DescribedSync>,
        /// Of the groups that it coordinates.
        synced_offsets: Vec<SyncedOffset>,
    }
}

wire_struct! {
    pub struct NodePartitionState {
        topic_id: Uuid,
        status: DescribedPartition,
        preview: Option<ReportedPartition>,
    }
}

wire_struct! {
    pub struct SyncedOffset {
        group_id: String,
        topic_name: String,
        partition_index: i32,
        offset: i64,
    }
}

wire_struct! {
    pub struct PartitionKey {
        topic_id: Uuid,
        index: i32,
    }
}

impl PartitionKey {
    pub fn id(&self) -> PartitionId {
        PartitionId { topic_id: self.topic_id, index: self.index }
    }
}

wire_struct! {
    pub struct ReadLogBounds {
        partitions: Vec<PartitionKey>,
    }
}

wire_struct! {
    /// Leaves out the partitions that the node does not lead.
    pub struct LogBoundsList {
        partitions: Vec<LogBounds>,
    }
}

wire_struct! {
    pub struct LogBounds {
        partition: PartitionKey,
        start: i64,
        high_watermark: i64,
        /// That of the last committed record.
        last_epoch: i32,
        /// Its fetcher is being answered, so the source's log continues it.
        is_vouched_for: bool,
        /// Only if it is not vouched for, and has a batch.
        last_batch_header: Bytes,
        last_stable: i64 => tag(0),
    }
}

wire_struct! {
    /// From a partition's leader to a transaction's coordinator.
    pub struct JoinTransaction {
        transactional_id: String,
        producer_id: i64,
        producer_epoch: i16,
        only_checks: bool,
        partitions: Vec<NamedPartition>,
    }
}

wire_struct! {
    pub struct NamedPartition {
        topic: String,
        index: i32,
    }
}

wire_struct! {
    pub struct JoinedTransaction {
        error_code: ErrorCode,
        coordinator_epoch: i32,
    }
}

wire_struct! {
    pub struct ReadQuorumState {}
}

wire_struct! {
    pub struct NodeQuorumState {
        node_id: i32,
        /// Tells its cluster from any other. Zero until it has one.
        founding_id: i64,
        state: QuorumState,
    }
}

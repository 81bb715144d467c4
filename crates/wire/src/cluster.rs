//! Odraz's own call about the health of a cluster. Kafka's calls need a quorum with a leader, and this one does not.

use crate::prelude::*;

wire_api! {
    DescribeClusterStatus: DescribeClusterStatusRequest => DescribeClusterStatusResponse,
    key 21011, versions 0..=0, flexible 0
}

wire_struct! {
    pub struct DescribeClusterStatusRequest {}
}

wire_struct! {
    pub struct DescribeClusterStatusResponse {
        error_code: ErrorCode,
        error_message: Option<String>,
        /// The node that answers.
        node_id: i32,
        /// Zero until the cluster is founded.
        cluster_id: Uuid,
        feature_level: i16,
        quorum: QuorumState,
        brokers: Vec<BrokerStatus>,
        partition_count: i32,
        partitions_at_risk: Vec<PartitionAtRisk>,
    }
}

wire_struct! {
    pub struct QuorumState {
        /// -1 if there is none.
        leader_id: i32 = -1,
        term: i64,
        commit_index: i64,
        members: Vec<QuorumMember>,
        /// What keeps the node from its cluster.
        problem: Option<String>,
    }
}

wire_struct! {
    pub struct QuorumMember {
        id: i32,
        directory_id: Uuid,
        address: String,
        is_voter: bool,
        /// The last entry that it holds, or -1 if that is not known.
        matched_index: i64 = -1,
        /// The time since it last answered, or -1 if that is not known.
        silent_ms: i64 = -1,
    }
}

wire_struct! {
    pub struct BrokerStatus {
        id: i32,
        state: String,
        rack: Option<String>,
        address: Option<String>,
        leader_count: i32,
        replica_count: i32,
    }
}

wire_struct! {
    pub struct PartitionAtRisk {
        topic_name: String,
        partition_index: i32,
        /// -1 if there is none.
        leader_id: i32 = -1,
        replicas: Vec<i32>,
        isr: Vec<i32>,
        offline_replicas: Vec<i32>,
        min_isr: i32,
        is_below_min_isr: bool,
        is_under_replicated: bool,
        /// Where a reassignment takes it. Empty if there is none.
        target_replicas: Vec<i32>,
    }
}

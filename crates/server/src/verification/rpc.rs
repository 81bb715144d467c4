//! The call between nodes. Unlike the one of clients, it carries records.

use odraz_wire::prelude::*;
use odraz_wire::verification::{VerifyMirrorRequest, VerifyMirrorResponse};

use crate::cluster::rpc::PartitionKey;

wire_api! { VerifyOnNode: VerifyOnNode => VerifiedOnNode, key 21131, versions 0..=0, flexible 0 }

wire_struct! {
    /// Each part that is present is answered.
    pub struct VerifyOnNode {
        step: Option<VerifyMirrorRequest>,
        read: Option<ReadReplica>,
        /// Groups that the node coordinates.
        groups: Vec<String>,
    }
}

wire_struct! {
    pub struct VerifiedOnNode {
        step: Option<VerifyMirrorResponse>,
        batches: Option<ReplicaBatches>,
        groups: Vec<HeldGroup>,
    }
}

wire_struct! {
    pub struct ReadReplica {
        partition: PartitionKey,
        offset: i64,
        max_bytes: i32,
    }
}

wire_struct! {
    pub struct ReplicaBatches {
        error_message: Option<String>,
        /// What lies at the offset cannot be read, for this reason.
        damage: Option<String>,
        batches: Bytes,
        /// The base offsets of those in a transaction that is aborted, and in one that may be open, in order.
        aborted: Vec<i64>,
        undecided: Vec<i64>,
        start: i64,
        last_stable: i64,
        end: i64,
        cleaned_below: i64,
    }
}

wire_struct! {
    pub struct HeldGroup {
        id: String,
        error_code: ErrorCode,
        exists: bool,
        is_share: bool,
        has_members: bool,
        offsets: Vec<HeldOffset>,
    }
}

wire_struct! {
    /// As it is stored, and not clamped to the log.
    pub struct HeldOffset {
        topic: String,
        partition: i32,
        offset: i64,
        leader_epoch: i32 = -1,
        metadata: String,
        is_synced: bool,
    }
}

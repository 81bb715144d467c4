//! What a partition's leader asks of a share group's coordinator.

use odraz_coordinator::ShareProgress;
use odraz_wire::prelude::*;

use super::rpc::PartitionKey;

wire_api! { ClaimShareState: ClaimShareState => ClaimedShareState, key 21110, versions 0..=0, flexible 0 }
wire_api! { WriteShareState: WriteShareState => WrittenShareState, key 21111, versions 0..=0, flexible 0 }

wire_struct! {
    pub struct ClaimShareState {
        group_id: String,
        partition: PartitionKey,
        topic_incarnation: u64,
        leader_epoch: i32,
    }
}

wire_struct! {
    pub struct ClaimedShareState {
        error_code: ErrorCode,
        token: Uuid,
        progress: ShareProgress,
        /// The start offset came from a mirror's source, and may lie beyond the copy.
        is_synced: bool,
    }
}

wire_struct! {
    pub struct WriteShareState {
        group_id: String,
        topic_name: String,
        partition_index: i32,
        token: Uuid,
        sequence: i64,
        /// `None` only asks whether the claim still stands.
        progress: Option<ShareProgress>,
    }
}

wire_struct! {
    pub struct WrittenShareState {
        error_code: ErrorCode,
    }
}

//! The calls between nodes that an alignment needs.

use odraz_metadata::Alignment;
use odraz_wire::mirror::PlannedCut;
use odraz_wire::prelude::*;

use crate::cluster::rpc::PartitionKey;

wire_api! { PreviewCuts: PreviewCuts => PreviewedCuts, key 21120, versions 0..=0, flexible 0 }
wire_api! { AppendRescued: AppendRescued => RescueOutcome, key 21121, versions 0..=0, flexible 0 }

wire_struct! {
    /// Asks a leader what these alignments would cut now.
    pub struct PreviewCuts {
        mirror_name: String,
        partitions: Vec<ProposedAlignment>,
    }
}

wire_struct! {
    pub struct ProposedAlignment {
        partition: PartitionKey,
        alignment: Alignment,
    }
}

wire_struct! {
    /// In the order of the request.
    pub struct PreviewedCuts {
        partitions: Vec<PreviewedCut>,
    }
}

wire_struct! {
    pub struct PreviewedCut {
        error_message: Option<String>,
        cut: PlannedCut,
    }
}

wire_struct! {
    /// Is answered once the batches are committed. Those that the rescue topic has already are passed over.
    pub struct AppendRescued {
        rescue_topic_id: Uuid,
        batches: Bytes,
    }
}

wire_struct! {
    pub struct RescueOutcome {
        error_code: ErrorCode,
    }
}

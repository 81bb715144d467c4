//! The calls that only other nodes of the cluster make.

use super::Call;
use crate::cluster::rpc::*;
use crate::mirror::alignment;
use crate::mirror::alignment::rpc::*;

pub async fn quorum_message(call: &Call<'_>, request: QuorumMessage) -> QuorumReply {
    match call.node.metadata.quorum.handle(request.message).await {
        Ok(message) => QuorumReply { error_message: None, message },
        Err(error) => QuorumReply { error_message: Some(error.to_string()), ..Default::default() },
    }
}

pub async fn heartbeat(call: &Call<'_>, request: NodeHeartbeat) -> Acknowledged {
    call.node.liveness.hear(&request);
    Acknowledged {}
}

pub async fn mirror_state(call: &Call<'_>, request: ReadNodeMirrorState) -> NodeMirrorState {
    crate::mirror::own_state(call.node, &request).await
}

pub async fn log_bounds(call: &Call<'_>, request: ReadLogBounds) -> LogBoundsList {
    LogBoundsList { partitions: crate::mirror::own_log_bounds(call.node, &call.node.view(), &request) }
}

pub async fn join_transaction(call: &Call<'_>, request: JoinTransaction) -> JoinedTransaction {
    crate::transactions::join(call.node, request).await
}

pub async fn preview_cuts(call: &Call<'_>, request: PreviewCuts) -> PreviewedCuts {
    alignment::preview_own(call.node, &request).await
}

pub async fn append_rescued(call: &Call<'_>, request: AppendRescued) -> RescueOutcome {
    RescueOutcome {
        error_code: alignment::append_rescued(call.node, request).await.err().unwrap_or_default(),
    }
}

//! SwitchOver at a destination, and HandOver at a source.

use std::time::Duration;

use odraz_wire::ApiError;
use odraz_wire::switchover::*;

use super::Call;
use crate::switchover::rpc::{self, SwitchoverStepRequest, SwitchoverStepResponse};
use crate::switchover::{begin, cancel, poll, source_side};

pub async fn switch_over(call: &Call<'_>, request: SwitchOverRequest) -> SwitchOverResponse {
    let (node, mirror, id) = (call.node, &request.mirror_name, request.id);
    let status = async {
        match request.action {
            Action::Begin | Action::DryRun => {
                return Box::pin(begin(node, &call.peer.listener, &request)).await;
            }
            Action::Cancel => cancel(node, mirror, id).await?,
            Action::Poll => {}
        }
        poll(node, mirror, id, Duration::from_millis(request.wait_ms.max(0) as u64)).await.map(Some)
    };
    let status = status.await;
    let (error_code, error_message) = ApiError::fields(&status);
    SwitchOverResponse { error_code, error_message, status: status.unwrap_or_default() }
}

pub async fn hand_over(call: &Call<'_>, request: HandOverRequest) -> HandOverResponse {
    let response = Box::pin(source_side::hand_over(call.node, &request)).await;
    let (error_code, error_message) = ApiError::fields(&response);
    HandOverResponse { error_code, error_message, ..response.unwrap_or_default() }
}

pub async fn between_nodes(call: &Call<'_>, request: SwitchoverStepRequest) -> SwitchoverStepResponse {
    rpc::answer(call.node, &request).await
}

//! Compares a copy with its source.

use odraz_wire::ErrorCode;
use odraz_wire::verification::*;

use super::Call;
use crate::verification::{self, rpc::*};

pub async fn verify(call: &Call<'_>, request: VerifyMirrorRequest) -> VerifyMirrorResponse {
    let answer = match request.subject {
        Some(_) => verification::step(call.node, request).await,
        None => (verification::plan(call.node, &request, &call.peer.principal()).await)
            .map(|plan| VerifyMirrorResponse { plan: Some(plan), ..Default::default() }),
    };
    answer.unwrap_or_else(|error| refusal(error.code, error.message))
}

fn refusal(error_code: ErrorCode, message: String) -> VerifyMirrorResponse {
    VerifyMirrorResponse { error_code, error_message: Some(message), ..Default::default() }
}

pub async fn between_nodes(call: &Call<'_>, request: VerifyOnNode) -> VerifiedOnNode {
    verification::answer_node(call.node, request).await
}

//! WriteBack, and its call between nodes.

use odraz_wire::ApiError;
use odraz_wire::write_back::{WriteBackRequest, WriteBackResponse};

use super::Call;
use crate::write_back::rpc::{self, WriteBackStepRequest, WriteBackStepResponse};

pub async fn handle(call: &Call<'_>, request: WriteBackRequest) -> WriteBackResponse {
    let response = Box::pin(crate::write_back::write_back(call.node, &request)).await;
    let (error_code, error_message) = ApiError::fields(&response);
    WriteBackResponse { error_code, error_message, ..response.unwrap_or_default() }
}

pub async fn between_nodes(call: &Call<'_>, request: WriteBackStepRequest) -> WriteBackStepResponse {
    rpc::answer(call.node, &request).await
}

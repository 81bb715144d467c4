//! InitProducerId, for idempotent producers.

use odraz_wire::ErrorCode;
use odraz_wire::messages::{InitProducerIdRequest, InitProducerIdResponse};

use super::Call;

pub async fn handle(call: &Call<'_>, request: InitProducerIdRequest) -> InitProducerIdResponse {
    let refusal =
        |error_code| InitProducerIdResponse { error_code, producer_epoch: -1, ..Default::default() };
    if request.transactional_id.is_some() || (request.producer_id == -1) != (request.producer_epoch == -1) {
        return refusal(ErrorCode::INVALID_REQUEST);
    }
    match call.node.producer_ids.next(call.node).await {
        Ok(producer_id) => InitProducerIdResponse { producer_id, ..Default::default() },
        // The one code that every client retries.
        Err(_) => refusal(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS),
    }
}

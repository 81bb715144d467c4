//! FindCoordinator.

use odraz_wire::messages::find_coordinator::*;
use odraz_wire::{ApiError, ErrorCode};

use crate::api::Call;
use crate::api::metadata::reachable_brokers;

pub const GROUP_KEY_TYPE: i8 = 0;
pub const TRANSACTION_KEY_TYPE: i8 = 1;
pub const FIRST_VERSION_WITH_MANY_KEYS: i16 = 4;

pub async fn handle(call: &Call<'_>, request: FindCoordinatorRequest) -> FindCoordinatorResponse {
    let ready = match request.key_type {
        GROUP_KEY_TYPE => {
            let created = call.node.groups.ensure_topic(call.node).await;
            created.map_err(|error| ErrorCode::COORDINATOR_NOT_AVAILABLE.because(error))
        }
        TRANSACTION_KEY_TYPE => {
            let created = call.node.transactions.ensure_topic(call.node).await;
            created.map_err(|error| ErrorCode::COORDINATOR_NOT_AVAILABLE.because(error))
        }
        other => {
            Err(ErrorCode::INVALID_REQUEST.because(format!("this node has no coordinator of type {other}")))
        }
    };
    let find = |key: String| match ready.clone().and_then(|()| locate(call, request.key_type, &key)) {
        Ok(found) => Coordinator { key, ..found },
        Err(ApiError { code, message }) => Coordinator {
            key,
            node_id: -1,
            port: -1,
            error_code: code,
            error_message: Some(message),
            ..Default::default()
        },
    };
    if call.version >= FIRST_VERSION_WITH_MANY_KEYS {
        let coordinators = request.coordinator_keys.into_iter().map(find).collect();
        return FindCoordinatorResponse { coordinators, ..Default::default() };
    }
    let Coordinator { node_id, host, port, error_code, error_message, .. } = find(request.key);
    FindCoordinatorResponse { error_code, error_message, node_id, host, port, ..Default::default() }
}

fn locate(call: &Call<'_>, key_type: i8, key: &str) -> Result<Coordinator, ApiError> {
    let view = call.node.view();
    let partition = match key_type {
        TRANSACTION_KEY_TYPE => call.node.transactions.partition_of(&view.image, key),
        _ => call.node.groups.partition_of(&view.image, key),
    };
    let leader = partition.map(|partition| partition.leader);
    let (broker, endpoint) = reachable_brokers(&view.image, call)
        .find(|(broker, _)| Some(broker.id) == leader)
        .ok_or(ErrorCode::COORDINATOR_NOT_AVAILABLE)?;
    Ok(Coordinator {
        node_id: broker.id,
        host: endpoint.host.clone(),
        port: endpoint.port.into(),
        ..Default::default()
    })
}

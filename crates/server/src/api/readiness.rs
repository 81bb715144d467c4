//! Could a mirror be failed over now?

use odraz_wire::readiness::*;

use super::Call;
use crate::readiness;
use crate::readiness::rpc::*;

pub async fn check(call: &Call<'_>, request: CheckMirrorRequest) -> CheckMirrorResponse {
    Box::pin(readiness::check(call.node, &request)).await
}

pub async fn between_nodes(call: &Call<'_>, request: ReadNodeReadiness) -> NodeReadiness {
    readiness::own_report(call.node, &request).await
}

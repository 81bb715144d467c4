//! The call between nodes.

use std::sync::Arc;
use std::time::Duration;

use odraz_metadata::Image;
use odraz_wire::ApiError;
use odraz_wire::mirror::DescribedSync;
use odraz_wire::prelude::*;

use super::{source_side, sync_here};
use crate::cluster::rpc::PartitionKey;
use crate::node::Node;

const VIEW_PATIENCE: Duration = Duration::from_secs(2);

wire_api! { SwitchoverStep: SwitchoverStepRequest => SwitchoverStepResponse, key 21112, versions 0..=0, flexible 0 }

wire_struct! {
    pub struct SwitchoverStepRequest {
        /// The node answers only once its view is this new.
        image_version: u64,
        /// At a destination: the mirror whose syncs must each run a new round.
        synced_mirror: Option<String>,
        /// At a source: the partitions that the node leads, whose ends are wanted.
        partitions: Vec<PartitionKey>,
    }
}

wire_struct! {
    pub struct SwitchoverStepResponse {
        error_code: ErrorCode,
        error_message: Option<String>,
        syncs: Vec<SyncRound>,
        /// In the order of the request.
        ends: Vec<i64>,
    }
}

wire_struct! {
    pub struct SyncRound {
        error_code: ErrorCode,
        outcome: DescribedSync,
    }
}

pub async fn answer(node: &Arc<Node>, request: &SwitchoverStepRequest) -> SwitchoverStepResponse {
    let answered = async {
        await_view(node, request.image_version).await?;
        let syncs = match &request.synced_mirror {
            Some(mirror) => sync_here(node, mirror).await?,
            None => Vec::new(),
        };
        Ok((syncs, source_side::settled_ends(&node.view(), &request.partitions)?))
    };
    let answered = answered.await;
    let (error_code, error_message) = ApiError::fields(&answered);
    let (syncs, ends) = answered.unwrap_or_default();
    SwitchoverStepResponse { error_code, error_message, syncs, ends }
}

pub(super) async fn ask(
    node: &Arc<Node>,
    image: &Image,
    broker: i32,
    request: SwitchoverStepRequest,
) -> Result<SwitchoverStepResponse, ApiError> {
    let request = SwitchoverStepRequest { image_version: image.version, ..request };
    let response = match broker == node.id() {
        true => answer(node, &request).await,
        false => call_while_active(node, image, broker, &request).await?,
    };
    response.error_code.into_result(response.error_message.clone())?;
    Ok(response)
}

pub async fn await_view(node: &Node, image_version: u64) -> Result<(), ApiError> {
    let mut views = node.views.subscribe();
    let is_new_enough = views.wait_for(|view| view.image.version >= image_version);
    let lag = |_| ErrorCode::REQUEST_TIMED_OUT.because(format!("node {} lags behind", node.id()));
    tokio::time::timeout(VIEW_PATIENCE, is_new_enough).await.map(drop).map_err(lag)
}

pub async fn call_while_active<R: odraz_wire::Request + Clone>(
    node: &Node,
    image: &Image,
    broker: i32,
    request: &R,
) -> Result<R::Response, ApiError> {
    let mut views = node.views.subscribe();
    let response = tokio::select! {
        biased;
        _ = views.wait_for(|view| !view.image.is_active(broker)) => None,
        response = node.peers.call_broker(image, broker, request) => response.ok(),
    };
    response.ok_or_else(|| ErrorCode::BROKER_NOT_AVAILABLE.because(format!("node {broker} does not answer")))
}

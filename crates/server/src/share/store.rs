//! Both ends of the calls that keep a share group's progress with its coordinator.

use std::sync::Arc;
use std::time::Duration;

use odraz_wire::{ErrorCode, Request};
use tokio::time::{Instant, sleep, timeout};

use crate::cluster::share_rpc::*;
use crate::node::Node;

const CALL_PATIENCE: Duration = Duration::from_secs(3);
/// Long enough for a coordinator to be replaced, and shorter than a client's request timeout.
const WRITE_PATIENCE: Duration = Duration::from_secs(15);
pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub async fn serve_claim(node: &Arc<Node>, request: ClaimShareState) -> ClaimedShareState {
    let claimed = node.groups.ask(node, &request.group_id.clone(), move |shard, turn| {
        let partition = (request.partition.id(), request.topic_incarnation);
        shard.claim_share(&request.group_id, partition, request.leader_epoch, turn)
    });
    match claimed.await {
        Ok((token, found)) => ClaimedShareState {
            token,
            progress: found.progress,
            is_synced: found.is_synced,
            ..Default::default()
        },
        Err(error) => ClaimedShareState { error_code: error.code, ..Default::default() },
    }
}

pub async fn serve_write(node: &Arc<Node>, request: WriteShareState) -> WrittenShareState {
    let written = node.groups.ask(node, &request.group_id.clone(), move |shard, turn| {
        let (partition, write) =
            ((&*request.topic_name, request.partition_index), (request.token, request.sequence));
        shard.advance_share(&request.group_id, partition, write, request.progress, turn)
    });
    WrittenShareState { error_code: written.await.err().map(|error| error.code).unwrap_or_default() }
}

/// `None` if the group's coordinator cannot be reached.
async fn call<R: Request>(
    node: &Node,
    group: &str,
    request: &R,
    here: impl Future<Output = R::Response>,
) -> Option<R::Response> {
    let image = node.view().image.clone();
    let coordinator = node.groups.partition_of(&image, group)?.leader;
    if coordinator == node.id() {
        return timeout(CALL_PATIENCE, here).await.ok();
    }
    timeout(CALL_PATIENCE, node.peers.call_broker(&image, coordinator, request)).await.ok()?.ok()
}

pub(super) async fn claim(
    node: &Arc<Node>,
    request: ClaimShareState,
) -> Result<ClaimedShareState, ErrorCode> {
    let claimed = call(node, &request.group_id, &request, serve_claim(node, request.clone())).await;
    let claimed = claimed.ok_or(ErrorCode::COORDINATOR_NOT_AVAILABLE)?;
    if claimed.error_code.is_error() { Err(claimed.error_code) } else { Ok(claimed) }
}

/// Returns once the write is committed. An error is one that a client understands.
pub(super) async fn write(node: &Arc<Node>, request: WriteShareState) -> Result<(), ErrorCode> {
    let deadline = Instant::now() + WRITE_PATIENCE;
    loop {
        let written = call(node, &request.group_id, &request, serve_write(node, request.clone())).await;
        match written.map(|written| written.error_code) {
            Some(ErrorCode::NONE) => return Ok(()),
            Some(ErrorCode::FENCED_STATE_EPOCH) => return Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
            _ if Instant::now() >= deadline => return Err(ErrorCode::COORDINATOR_NOT_AVAILABLE),
            _ => sleep(RETRY_PAUSE).await,
        }
    }
}

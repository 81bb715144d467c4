//! Compares a copy with its source, for `mirror verify`.
//!
//! Each comparison is a job on one node: a partition's on the node that leads it when it begins, and any other on the
//! node that was asked. A job works only while its caller asks for steps, through whichever node.

mod halt;
mod jobs;
mod plan;
mod records;
pub mod rpc;
mod synced;

use std::sync::Arc;

use odraz_client::ClientError;
use odraz_wire::verification::*;
use odraz_wire::{ApiError, ErrorCode};

use crate::node::Node;
use halt::Halt;
pub use jobs::Verifications;
pub use plan::plan;
use rpc::{VerifiedOnNode, VerifyOnNode};

/// Has the job's node take one step.
pub async fn step(
    node: &Arc<Node>,
    mut request: VerifyMirrorRequest,
) -> Result<VerifyMirrorResponse, ApiError> {
    let image = node.view().image.clone();
    image.mirror(&request.mirror_name)?;
    if !(request.sample > 0.0 && request.sample <= 1.0) {
        return Err(ErrorCode::INVALID_REQUEST.because("a sample is above 0 and at most 1"));
    }
    request.job.take_if(|job| job.node_id != node.id() && !image.is_active(job.node_id));
    let owner = match &request.job {
        Some(job) => job.node_id,
        None if request.subject.as_deref() != Some(RECORDS) => node.id(),
        None => (image.topic(&request.topic_name).and_then(|topic| topic.partition(request.partition_index)))
            .map_or(node.id(), |partition| partition.leader),
    };
    if owner == node.id() {
        return Ok(jobs::step(node, request).await);
    }
    let job = request.job.clone();
    let answer = match owner {
        0.. => ask_node(node, owner, VerifyOnNode { step: Some(request), ..Default::default() }).await,
        _ => Err(Halt::Passing("the partition has no leader here; see `odraz cluster status`".to_owned())),
    };
    Ok(match answer {
        Ok(answer) => answer.step.unwrap_or_default(),
        Err(Halt::Passing(obstacle)) => {
            VerifyMirrorResponse { job, obstacle: Some(obstacle), ..Default::default() }
        }
        Err(Halt::Lasting(reason)) => jobs::failed(reason),
    })
}

pub async fn answer_node(node: &Arc<Node>, request: VerifyOnNode) -> VerifiedOnNode {
    let mut answer = VerifiedOnNode::default();
    if let Some(step) = request.step {
        answer.step = Some(jobs::step(node, step).await);
    }
    if let Some(read) = request.read {
        answer.batches = Some(records::read_own(node, read).await);
    }
    answer.groups = synced::read_own_groups(node, request.groups).await;
    answer
}

async fn ask_node(node: &Node, id: i32, request: VerifyOnNode) -> Result<VerifiedOnNode, Halt> {
    node.peers.call_broker(&node.view().image, id, &request).await.map_err(|error| match error {
        ClientError::Unsupported { .. } => {
            Halt::Lasting(format!("node {id} runs a release that cannot verify; upgrade it"))
        }
        error => Halt::Passing(format!("node {id} does not answer: {error}")),
    })
}

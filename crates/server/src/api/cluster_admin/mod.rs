//! The APIs that manage leaders, replicas, brokers and the quorum. Any node answers them.

pub mod elect_leaders;
pub mod members;
pub mod quorum;
pub mod reassignments;
pub mod status;

use std::sync::Arc;
use std::time::Duration;

use odraz_metadata::{Image, PartitionId};
use odraz_wire::{ApiError, ErrorCode};
use tokio::time::timeout;

use crate::node::Node;

/// How long a description waits for other nodes. It is needed most when they are down.
const PEER_PATIENCE: Duration = Duration::from_secs(2);

/// An image with every change that was confirmed through any node. Without a quorum, the last that this node has.
pub(super) async fn latest_image(node: &Node) -> Arc<Image> {
    if node.metadata.quorum.status().leader.is_some() {
        let _ = timeout(PEER_PATIENCE, node.metadata.update(|_| Ok(()))).await;
    }
    node.metadata.images().borrow().clone()
}

fn partition_id(image: &Image, topic: &str, index: i32) -> Result<PartitionId, ApiError> {
    let partition = image.topic(topic).and_then(|topic| topic.partition(index));
    partition.map(|partition| partition.id()).ok_or_else(no_such_partition)
}

fn no_such_partition() -> ApiError {
    ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.because("there is no such topic or partition")
}

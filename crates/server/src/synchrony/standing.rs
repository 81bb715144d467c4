//! What a destination shows of a copy's place among its source's in-sync mirrors.

use odraz_metadata::{Image, PartitionRecord};
use odraz_wire::synchrony::SynchronyStatus;

use crate::node::Node;
use crate::replicas::Replica;

/// The source is asked several times within this.
const FRESH_MS: i64 = 3000;

/// The source's latest word on one partition.
#[derive(Debug, Clone)]
pub struct Heard {
    pub status: SynchronyStatus,
    pub asked_ms: i64,
}

pub(super) fn out_of_sync(reason: impl Into<String>) -> SynchronyStatus {
    SynchronyStatus { reason: Some(reason.into()), ..Default::default() }
}

/// `None` unless the partition belongs to a synchronous mirror, and has not been failed over.
pub fn describe_copy(
    node: &Node,
    image: &Image,
    partition: &PartitionRecord,
    replica: &Replica,
) -> Option<SynchronyStatus> {
    let link = image.topics.get(&partition.topic_id)?.active_link()?;
    if !super::is_synchronous(image, &link.mirror) {
        return None;
    }
    let state = partition.mirror_state()?;
    Some(match replica.heard.lock().clone() {
        _ if !state.is_copying() => out_of_sync(format!("it is {}", state.name())),
        Some(heard) if node.env.uptime_ms() - heard.asked_ms <= FRESH_MS => heard.status,
        // A refusal is repeated only now and then.
        Some(heard) if !heard.status.is_in_sync => heard.status,
        _ => out_of_sync("the source has not confirmed lately that it waits for this copy"),
    })
}

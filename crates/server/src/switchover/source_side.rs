//! What an Odraz source does for a destination that takes its topics over.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::try_join_all;
use odraz_metadata::switchover::fence;
use odraz_metadata::topic_admin::existing;
use odraz_settings::validate_name;
use odraz_wire::switchover::*;
use odraz_wire::{ApiError, ErrorCode, Uuid};
use tracing::{info, warn};

use super::rpc::{self, SwitchoverStepRequest};
use super::{reversal, some_of};
use crate::cluster::rpc::PartitionKey;
use crate::node::Node;
use crate::replicas::View;

pub async fn hand_over(node: &Arc<Node>, request: &HandOverRequest) -> Result<HandOverResponse, ApiError> {
    let (topics, mut response) = (&request.topics, HandOverResponse::default());
    if !topics.is_sorted_by(|a, b| a < b) {
        return Err(ErrorCode::INVALID_REQUEST.because("the topics must be in order, each once"));
    }
    if let Some(Ticket { cluster_id, mirror, .. }) = &request.ticket {
        let is_valid = validate_name("mirror", mirror).is_ok()
            && (request.step == HandOverStep::Release || Uuid::parse(cluster_id).is_some());
        if !is_valid {
            return Err(ErrorCode::INVALID_REQUEST.because("its ticket does not name a cluster and a mirror"));
        }
    }
    let ticket =
        request.ticket.as_ref().ok_or_else(|| ErrorCode::INVALID_REQUEST.because("it has no ticket"));
    match request.step {
        HandOverStep::ReadEnds => response.ends = read_ends(node, topics, ticket.ok()).await?,
        HandOverStep::Check => {
            let ticket = ticket?;
            let check =
                |image: &_| topics.iter().try_for_each(|it| fence::check(image, it, ticket).map(drop));
            node.update(|draft| check(draft.image())).await?;
            if let Some(wanted) = &request.reversal {
                response.reverse_name = Some(reversal::check(node, topics, ticket, wanted).await?);
            }
        }
        HandOverStep::Fence => {
            let ticket = ticket?;
            node.update(|draft| fence::raise(draft, topics, ticket)).await?;
            info!("a switchover to cluster {:?} has fenced {}", ticket.cluster_id, some_of(topics));
        }
        HandOverStep::Lift => {
            let ticket = ticket?;
            node.update(|draft| fence::lift(draft, topics, ticket)).await?;
            info!("a switchover to cluster {:?} has been undone for {}", ticket.cluster_id, some_of(topics));
        }
        HandOverStep::Reverse => {
            let lack = || ErrorCode::INVALID_REQUEST.because("it does not describe the reverse mirror");
            reversal::start(node, topics, ticket?, request.reversal.as_ref().ok_or_else(lack)?).await?;
        }
        HandOverStep::Release => {
            let mirror = &ticket?.mirror;
            response.released = node.update(|draft| Ok(fence::release(draft, topics, mirror))).await?;
            if !response.released.is_empty() {
                warn!("an operator has lifted the fence of {}", some_of(&response.released));
            }
        }
    }
    Ok(response)
}

/// The leaders are those of an image that has the fence, so any later one has it from its start.
pub(super) async fn read_ends(
    node: &Arc<Node>,
    names: &[String],
    ticket: Option<&Ticket>,
) -> Result<Vec<TopicEnds>, ApiError> {
    let image = &node.update(|draft| Ok(draft.image().clone())).await?;
    let (mut topics, mut by_leader) = (Vec::new(), BTreeMap::<i32, Vec<PartitionKey>>::new());
    for name in names {
        let topic = existing(image, name)?;
        if ticket.is_some_and(|ticket| !topic.record.fence.is_held_by(ticket)) {
            return Err(fence::lifted(name));
        }
        for partition in &topic.partitions {
            if partition.leader < 0 {
                let problem = format!("{name}-{} has no leader", partition.index);
                return Err(ErrorCode::LEADER_NOT_AVAILABLE.because(problem));
            }
            let key = PartitionKey { topic_id: partition.topic_id, index: partition.index };
            by_leader.entry(partition.leader).or_default().push(key);
        }
        topics.push(topic);
    }
    let asked = by_leader.into_iter().map(|(leader, partitions)| async move {
        let request = SwitchoverStepRequest { partitions: partitions.clone(), ..Default::default() };
        let ends = rpc::ask(node, image, leader, request).await?.ends;
        Ok::<Vec<_>, ApiError>(partitions.iter().map(PartitionKey::id).zip(ends).collect())
    });
    let ends: BTreeMap<_, _> = try_join_all(asked).await?.into_iter().flatten().collect();
    let of_topics = topics.into_iter().map(|topic| TopicEnds {
        name: topic.name().to_owned(),
        topic_id: topic.record.id,
        offsets: topic.partitions.iter().map_while(|partition| ends.get(&partition.id()).copied()).collect(),
    });
    Ok(of_topics.collect())
}

/// The ends of partitions that this node leads, if all in them is committed and decided.
pub(super) fn settled_ends(view: &View, partitions: &[PartitionKey]) -> Result<Vec<i64>, ApiError> {
    let end = |key: &PartitionKey| {
        let moved = || ErrorCode::NOT_LEADER_OR_FOLLOWER.because("a partition is changing its leader");
        let replica = view.replicas.get(&key.id()).ok_or_else(moved)?;
        let (log, role) = (replica.reader.offsets(), replica.role());
        // A follower that has not compared its log in this epoch may have a longer one, and lead next.
        let has_compared =
            |id: &i32| *id == role.partition.leader || replica.follower_position(*id).is_some();
        let unsettled =
            |problem: &str| Err(ErrorCode::OFFSET_NOT_AVAILABLE.because(format!("{replica} {problem}")));
        if !role.leads {
            Err(moved())
        } else if log.high_watermark < log.end || !role.partition.isr.iter().all(has_compared) {
            unsettled("has records that are not replicated yet")
        } else if log.last_stable < log.end {
            unsettled("has an open transaction")
        } else {
            Ok(log.end)
        }
    };
    partitions.iter().map(end).collect()
}

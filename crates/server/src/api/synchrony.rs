//! AcknowledgeCopy and DescribeSynchrony.

use std::collections::BTreeSet;

use odraz_metadata::cluster::require_failback_level;
use odraz_metadata::synchrony::{MirrorChange, change_mirrors, may_wait_for_mirrors};
use odraz_metadata::{Image, LocalEpoch, PartitionId, Topic};
use odraz_settings::{TopicSettings, validate_name};
use odraz_wire::acl::Operation;
use odraz_wire::synchrony::*;
use odraz_wire::{ApiError, ErrorCode};
use tracing::info;

use super::Call;
use super::cluster_admin::latest_image;
use super::offset_for_leader_epoch::epoch_end;
use crate::access::Resource;
use crate::node::Node;
use crate::replicas::{TopicRef, View};
use crate::synchrony::obstacles;

/// Whether the caller is a synchronous mirror that may read this topic beyond its high watermark.
pub(super) fn reads_ahead(client_id: &str, access: &crate::access::Access, topic: &str) -> bool {
    client_id.ends_with(SYNC_CLIENT_SUFFIX) && access.allows(Operation::ALTER_CONFIGS, Resource::topic(topic))
}

pub async fn acknowledge(call: &Call<'_>, request: AcknowledgeCopyRequest) -> AcknowledgeCopyResponse {
    let (view, mirror) = (call.node.view(), &request.mirror);
    let admitted = request.topics.iter().map(|wanted| {
        call.access.require(Operation::ALTER_CONFIGS, Resource::topic(&wanted.name))?;
        validate_name("mirror", &mirror.name).or(Err(ErrorCode::INVALID_REQUEST))?;
        let topic = view.topic(TopicRef::Name(&wanted.name))?;
        if topic.record.id == wanted.topic_id { Ok(topic) } else { Err(ErrorCode::UNKNOWN_TOPIC_ID.into()) }
    });
    let admitted: Vec<Result<_, ApiError>> = admitted.collect();
    let mut left = Ok(());
    if request.leaves {
        let allowed = request.topics.iter().zip(&admitted).filter(|(_, topic)| topic.is_ok());
        left = leave(call.node, mirror, allowed.map(|(wanted, _)| wanted)).await.map_err(|error| error.code);
    }
    let topics = request.topics.iter().zip(admitted).map(|(wanted, topic)| {
        let standing = topic.and_then(|topic| match request.leaves {
            true => Ok(left.map(|()| TopicStanding::default())?),
            false => acknowledge_topic(call.node, &view, mirror, topic, wanted),
        });
        standing.unwrap_or_else(|error| TopicStanding {
            error_code: error.code,
            error_message: Some(error.message).filter(|text| !text.is_empty()),
            ..Default::default()
        })
    });
    AcknowledgeCopyResponse { topics: topics.collect() }
}

fn acknowledge_topic(
    node: &Node,
    view: &View,
    mirror: &MirrorId,
    topic: &Topic,
    wanted: &AcknowledgedTopic,
) -> Result<TopicStanding, ApiError> {
    require_failback_level(&view.image)?;
    if !topic.partitions.iter().any(|partition| may_wait_for_mirrors(topic.name(), partition)) {
        let message =
            format!("{} is a read-only mirror or an internal topic, and waits for no mirror", topic.name());
        // Retriable, as a failover that ends this is often moments away.
        return Err(ErrorCode::REPLICA_NOT_AVAILABLE.because(message));
    }
    let partitions = wanted.partitions.iter().map(|acknowledged| {
        let is_in_sync = acknowledge_partition(node, view, mirror, topic, acknowledged);
        PartitionStanding {
            error_code: is_in_sync.err().unwrap_or_default(),
            is_in_sync: is_in_sync == Ok(true),
        }
    });
    let rules = view.replicas_of(topic).next().map(|replica| replica.role().rules.clone());
    Ok(TopicStanding {
        min_insync_mirrors: rules.map_or(-1, |rules| rules.settings.min_insync_mirrors),
        partitions: partitions.collect(),
        ..Default::default()
    })
}

/// Says whether the mirror is in sync.
fn acknowledge_partition(
    node: &Node,
    view: &View,
    mirror: &MirrorId,
    topic: &Topic,
    &AcknowledgedPartition { index, current_leader_epoch, end_offset, last_epoch }: &AcknowledgedPartition,
) -> Result<bool, ErrorCode> {
    let replica = view.leader(TopicRef::Id(topic.record.id), index, current_leader_epoch)?;
    let log = replica.reader.offsets();
    let agrees = last_epoch < 0
        || end_offset <= log.start
        || epoch_end(replica, last_epoch)
            .is_some_and(|(epoch, end)| epoch == last_epoch && end >= end_offset);
    if !agrees || !(0..=log.end).contains(&end_offset) {
        return Err(ErrorCode::OFFSET_OUT_OF_RANGE);
    }
    let noted =
        replica.mirror_holds(LocalEpoch(current_leader_epoch), mirror, end_offset, node.env.uptime_ms());
    let (is_in_sync, needs_review) = noted.ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
    if needs_review {
        node.follower_caught_up.notify_one();
    }
    Ok(is_in_sync)
}

async fn leave(
    node: &Node,
    mirror: &MirrorId,
    topics: impl Iterator<Item = &AcknowledgedTopic>,
) -> Result<(), ApiError> {
    let ids: BTreeSet<PartitionId> = topics
        .flat_map(|topic| {
            topic.partitions.iter().map(|one| PartitionId { topic_id: topic.topic_id, index: one.index })
        })
        .collect();
    if ids.is_empty() {
        return Ok(());
    }
    let change = MirrorChange { remove: vec![mirror.clone()], ..Default::default() };
    let left = node.update(|draft| {
        Ok(ids
            .iter()
            .filter(|id| draft.edit_partition(**id, |partition| change_mirrors(partition, &change)))
            .count())
    });
    let count = left.await?;
    if count > 0 {
        info!(
            "{mirror} has stopped copying {count} partition(s) synchronously, and leaves their in-sync mirrors"
        );
    }
    Ok(())
}

pub async fn describe(call: &Call<'_>, request: DescribeSynchronyRequest) -> DescribeSynchronyResponse {
    let Some(mirror) = request.mirror_name else {
        let topics = synchronous_topics(call.node, &*latest_image(call.node).await);
        return DescribeSynchronyResponse { topics, ..Default::default() };
    };
    match obstacles(call.node, &mirror).await {
        Ok(obstacles) => DescribeSynchronyResponse { obstacles, ..Default::default() },
        Err(ApiError { code, message }) => {
            DescribeSynchronyResponse { error_code: code, error_message: Some(message), ..Default::default() }
        }
    }
}

fn synchronous_topics(node: &Node, image: &Image) -> Vec<SynchronousTopic> {
    let describe = |topic: &Topic| {
        let min_insync_mirrors =
            TopicSettings::resolve(&topic.record.configs.0, &node.settings.raw).min_insync_mirrors;
        let waiting =
            || topic.partitions.iter().filter(|partition| may_wait_for_mirrors(topic.name(), partition));
        let partitions = waiting().map(|partition| SynchronousPartition {
            index: partition.index,
            insync_mirrors: partition.insync_mirrors.members.clone(),
        });
        waiting()
            .any(|partition| min_insync_mirrors > 0 || !partition.insync_mirrors.members.is_empty())
            .then(|| SynchronousTopic {
                name: topic.name().to_owned(),
                min_insync_mirrors,
                partitions: partitions.collect(),
            })
    };
    image.topics_by_name().filter_map(|topic| describe(topic)).collect()
}

//! The call between nodes, about the groups that each coordinates and the partitions that each leads.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::try_join_all;
use odraz_log::ReadLimit;
use odraz_metadata::{Image, PartitionId};
use odraz_wire::ApiError;
use odraz_wire::mirror::SkippedItem;
use odraz_wire::prelude::*;

use super::groups;
use crate::cluster::rpc::PartitionKey;
use crate::node::Node;
use crate::replicas::Replica;
use crate::switchover::remote::Remote;
use crate::switchover::rpc::{await_view, call_while_active};

wire_api! { WriteBackStep: WriteBackStepRequest => WriteBackStepResponse, key 21133, versions 0..=0, flexible 0 }

wire_choices! {
    Step {
        ListGroups = 0,
        /// The last round of a switchover back.
        CommitGroups = 1,
        /// Up to where the node has found Kafka's logs to continue its own.
        ReadKafkaEnds = 2,
        /// The first record that is not past the topic's retention time, or the end.
        ReadFirstUnexpired = 3,
    }
}

wire_struct! {
    pub struct WriteBackStepRequest {
        /// The node answers only once its view is this new.
        image_version: u64,
        mirror_name: String,
        topics: Vec<String>,
        step: Step,
    }
}

wire_struct! {
    pub struct WriteBackStepResponse {
        error_code: ErrorCode,
        error_message: Option<String>,
        /// The consumer groups with offsets in the topics.
        groups: Vec<FoundGroup>,
        skipped: Vec<SkippedItem>,
        /// Of the partitions that the node leads.
        offsets: Vec<FoundOffset>,
    }
}

wire_struct! {
    pub struct FoundGroup {
        id: String,
        has_members: bool,
        /// It has committed here. Otherwise Kafka needs nothing, unless it has lost the group's offsets.
        has_own_offsets: bool,
    }
}

wire_struct! {
    pub struct FoundOffset {
        partition: PartitionKey,
        offset: i64,
    }
}

impl WriteBackStepResponse {
    pub fn by_partition(&self) -> BTreeMap<PartitionId, i64> {
        self.offsets.iter().map(|found| (found.partition.id(), found.offset)).collect()
    }
}

pub async fn answer(node: &Arc<Node>, request: &WriteBackStepRequest) -> WriteBackStepResponse {
    let answered = Box::pin(take_step(node, request)).await;
    let (error_code, error_message) = ApiError::fields(&answered);
    WriteBackStepResponse { error_code, error_message, ..answered.unwrap_or_default() }
}

async fn take_step(
    node: &Arc<Node>,
    request: &WriteBackStepRequest,
) -> Result<WriteBackStepResponse, ApiError> {
    let (WriteBackStepRequest { mirror_name, topics, .. }, mut response) =
        (request, WriteBackStepResponse::default());
    await_view(node, request.image_version).await?;
    if matches!(request.step, Step::ReadKafkaEnds | Step::ReadFirstUnexpired) {
        let view = node.view();
        for topic in topics.iter().filter_map(|name| view.image.topic(name)) {
            for replica in view.replicas_of(topic).filter(|replica| replica.role().leads) {
                let offset = match request.step {
                    Step::ReadFirstUnexpired => Some(first_unexpired(node, replica).await?),
                    _ => topic.write_back().and_then(|it| replica.write_back.lock().confirmed_end(it)),
                };
                let partition = PartitionKey { topic_id: replica.id.topic_id, index: replica.id.index };
                response.offsets.extend(offset.map(|offset| FoundOffset { partition, offset }));
            }
        }
        return Ok(response);
    }
    if request.step == Step::CommitGroups {
        let remote = Remote::of(node, mirror_name)?;
        response.skipped = remote.source.commits.lock().await.commit(node, &remote, Some(topics)).await?;
    }
    let groups = groups::export(node, mirror_name, topics.iter().cloned().collect()).await?;
    response.groups.extend(groups.into_iter().filter(|group| !group.is_share).map(|group| FoundGroup {
        has_own_offsets: group.offsets.iter().any(|offset| !offset.is_synced),
        has_members: group.has_members,
        id: group.id,
    }));
    Ok(response)
}

async fn first_unexpired(node: &Node, replica: &Replica) -> Result<i64, ApiError> {
    let (reader, rules) = (replica.reader.clone(), replica.role().rules.clone());
    let (log, settings) = (reader.offsets(), &rules.settings);
    if !settings.delete || settings.retention_ms < 0 {
        return Ok(log.start);
    }
    let oldest_ms = node.env.wall_ms().saturating_sub(settings.retention_ms).max(0);
    let found = node.workers.aside(move || reader.offset_for_timestamp(oldest_ms, ReadLimit::End)).await;
    let found =
        found.map_err(|error| ErrorCode::KAFKA_STORAGE_ERROR.because(format!("{replica}: {error}")))?;
    Ok(found.map_or(log.end, |found| found.offset))
}

/// The answers of all running brokers, as one.
pub async fn ask_all(
    node: &Arc<Node>,
    image: &Image,
    (mirror, topics): (&str, &[String]),
    step: Step,
) -> Result<WriteBackStepResponse, ApiError> {
    let (mirror_name, topics) = (mirror.to_owned(), topics.to_vec());
    let request = &WriteBackStepRequest { image_version: image.version, mirror_name, topics, step };
    let ask = |broker: i32| async move {
        let response = match broker == node.id() {
            true => answer(node, request).await,
            false => call_while_active(node, image, broker, request).await?,
        };
        response.error_code.into_result(response.error_message.clone()).map(|()| response)
    };
    let mut all = WriteBackStepResponse::default();
    for part in try_join_all(image.active_brokers().map(|broker| ask(broker.id))).await? {
        all.groups.extend(part.groups);
        all.skipped.extend(part.skipped);
        all.offsets.extend(part.offsets);
    }
    all.groups.sort_by(|a, b| a.id.cmp(&b.id));
    Ok(all)
}

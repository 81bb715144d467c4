//! AlterPartitionReassignments and ListPartitionReassignments.

use std::collections::BTreeSet;

use odraz_metadata::reassignment::reassign;
use odraz_metadata::{Draft, Topic};
use odraz_wire::messages::alter_partition_reassignments::*;
use odraz_wire::messages::list_partition_reassignments::*;
use odraz_wire::{ApiError, ErrorCode};

use super::{latest_image, partition_id};
use crate::api::Call;

pub async fn alter(
    call: &Call<'_>,
    request: AlterPartitionReassignmentsRequest,
) -> AlterPartitionReassignmentsResponse {
    let allow_replication_factor_change = request.allow_replication_factor_change;
    let decide = |draft: &mut Draft| {
        let topics = request.topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|wanted| {
                let result = alter_one(draft, &topic.name, wanted, allow_replication_factor_change);
                let (error_code, error_message) = ApiError::fields(&result);
                ReassignablePartitionResponse {
                    partition_index: wanted.partition_index,
                    error_code,
                    error_message,
                }
            });
            ReassignableTopicResponse { name: topic.name.clone(), partitions: partitions.collect() }
        });
        Ok(topics.collect::<Vec<_>>())
    };
    let result = call.node.update(decide).await;
    let (error_code, error_message) = ApiError::fields(&result);
    AlterPartitionReassignmentsResponse {
        allow_replication_factor_change,
        error_code,
        error_message,
        responses: result.unwrap_or_default(),
        ..Default::default()
    }
}

fn alter_one(
    draft: &mut Draft,
    topic: &str,
    wanted: &ReassignablePartition,
    may_change_factor: bool,
) -> Result<(), ApiError> {
    let id = partition_id(draft.image(), topic, wanted.partition_index)?;
    if let (Some(target), Some(partition)) = (&wanted.replicas, draft.image().partition(id))
        && !may_change_factor
        && target.len() != partition.replication_factor()
    {
        return Err(ErrorCode::INVALID_REPLICATION_FACTOR.because(format!(
            "this changes the replication factor from {} to {}, which the request does not allow",
            partition.replication_factor(),
            target.len()
        )));
    }
    reassign(draft, id, wanted.replicas.as_deref())
}

/// As in Kafka, partitions that do not exist are passed over.
pub async fn list(
    call: &Call<'_>,
    request: ListPartitionReassignmentsRequest,
) -> ListPartitionReassignmentsResponse {
    let image = latest_image(call.node).await;
    let wanted: Option<BTreeSet<(&str, i32)>> = request.topics.as_ref().map(|topics| {
        let named = topics.iter();
        named.flat_map(|topic| topic.partition_indexes.iter().map(|index| (&*topic.name, *index))).collect()
    });
    let moving = |topic: &Topic| {
        let partitions: Vec<_> = (topic.partitions.iter())
            .filter(|partition| partition.reassignment.is_some())
            .filter(|partition| {
                wanted.as_ref().is_none_or(|set| set.contains(&(topic.name(), partition.index)))
            })
            .map(|partition| OngoingPartitionReassignment {
                partition_index: partition.index,
                replicas: partition.replicas.clone(),
                adding_replicas: partition.adding(),
                removing_replicas: partition.removing(),
            })
            .collect();
        (!partitions.is_empty())
            .then(|| OngoingTopicReassignment { name: topic.name().to_owned(), partitions })
    };
    let topics = image.topics_by_name().filter_map(|topic| moving(topic)).collect();
    ListPartitionReassignmentsResponse { topics, ..Default::default() }
}

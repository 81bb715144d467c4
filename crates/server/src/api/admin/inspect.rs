//! ListConfigResources, DescribeLogDirs and DescribeProducers.

use std::collections::BTreeSet;
use std::sync::Arc;

use odraz_metadata::Topic;
use odraz_wire::ErrorCode;
use odraz_wire::messages::describe_log_dirs::*;
use odraz_wire::messages::describe_producers::*;
use odraz_wire::messages::list_config_resources::*;
use odraz_wire::mirror::MIRROR_RESOURCE_TYPE;

use super::{BROKER_RESOURCE_TYPE, GROUP_RESOURCE_TYPE, TOPIC_RESOURCE_TYPE};
use crate::api::Call;
use crate::api::metadata::absence;
use crate::data_dirs::LogDir;
use crate::replicas::{Replica, TopicRef, View};

/// Broker loggers and client metrics: Kafka has configs for them, and this cluster has none.
const EMPTY_RESOURCE_TYPES: [i8; 2] = [8, 16];

pub async fn config_resources(
    call: &Call<'_>,
    request: ListConfigResourcesRequest,
) -> ListConfigResourcesResponse {
    let image = call.node.view().image.clone();
    let mut types: BTreeSet<i8> = request.resource_types.into_iter().collect();
    // Version 0 lists client metrics only. Mirrors are listed only on demand, as clients do not know the type.
    if types.is_empty() && call.version > 0 {
        types.extend([TOPIC_RESOURCE_TYPE, BROKER_RESOURCE_TYPE, GROUP_RESOURCE_TYPE]);
    }
    let mut config_resources = Vec::new();
    for resource_type in types {
        let names: Vec<String> = match resource_type {
            TOPIC_RESOURCE_TYPE => image.topic_ids.keys().cloned().collect(),
            BROKER_RESOURCE_TYPE => image.brokers.keys().map(i32::to_string).collect(),
            MIRROR_RESOURCE_TYPE => image.mirrors.keys().cloned().collect(),
            GROUP_RESOURCE_TYPE => image.group_configs.keys().cloned().collect(),
            other if EMPTY_RESOURCE_TYPES.contains(&other) => continue,
            _ => {
                let error_code = ErrorCode::UNSUPPORTED_VERSION;
                return ListConfigResourcesResponse { error_code, ..Default::default() };
            }
        };
        config_resources
            .extend(names.into_iter().map(|resource_name| ConfigResource { resource_name, resource_type }));
    }
    ListConfigResourcesResponse { config_resources, ..Default::default() }
}

pub async fn log_dirs(call: &Call<'_>, request: DescribeLogDirsRequest) -> DescribeLogDirsResponse {
    let view = call.node.view();
    let wanted: Option<BTreeSet<(&str, i32)>> = request.topics.as_ref().map(|topics| {
        topics.iter().flat_map(|topic| topic.partitions.iter().map(|index| (&*topic.topic, *index))).collect()
    });
    let sizes = |topic: &Topic, dir: &Arc<LogDir>| {
        let partitions: Vec<_> = (view.replicas_of(topic))
            .filter(|replica| {
                wanted.as_ref().is_none_or(|set| set.contains(&(topic.name(), replica.id.index)))
            })
            .filter(|replica| Arc::ptr_eq(&replica.dir, dir))
            .map(|replica| DescribeLogDirsPartition {
                partition_index: replica.id.index,
                partition_size: replica.reader.size_bytes() as i64,
                ..Default::default()
            })
            .collect();
        (!partitions.is_empty()).then(|| DescribeLogDirsTopic { name: topic.name().to_owned(), partitions })
    };
    let mut results = Vec::new();
    for dir in &call.node.data_dirs.log_dirs {
        let mut result = DescribeLogDirsResult {
            log_dir: std::path::absolute(&dir.path).as_ref().unwrap_or(&dir.path).display().to_string(),
            topics: view.image.topics_by_name().filter_map(|topic| sizes(topic, dir)).collect(),
            ..Default::default()
        };
        let (disk, path) = (call.node.env.disk.clone(), dir.path.clone());
        match call.node.workers.aside(move || disk.space(&path)).await {
            Ok(space) if dir.failure().is_none() => {
                result.total_bytes = i64::try_from(space.total_bytes).unwrap_or(i64::MAX);
                result.usable_bytes = i64::try_from(space.free_bytes).unwrap_or(i64::MAX);
            }
            _ => result.error_code = ErrorCode::KAFKA_STORAGE_ERROR,
        }
        results.push(result);
    }
    DescribeLogDirsResponse { results, ..Default::default() }
}

pub async fn producers(call: &Call<'_>, request: DescribeProducersRequest) -> DescribeProducersResponse {
    let view = call.node.view();
    // The producers are read under the lock that writes hold.
    let topics = call.node.workers.aside(move || {
        let describe = |TopicRequest { name, mut partition_indexes }| {
            partition_indexes.sort_unstable();
            partition_indexes.dedup();
            let partitions = partition_indexes.iter().map(|index| describe_partition(&view, &name, *index));
            TopicResponse { partitions: partitions.collect(), name }
        };
        request.topics.into_iter().map(describe).collect()
    });
    DescribeProducersResponse { topics: topics.await, ..Default::default() }
}

fn describe_partition(view: &View, name: &str, partition_index: i32) -> PartitionResponse {
    let replica = view.topic(TopicRef::Name(name)).map_err(|_| absence(name));
    let replica = replica.and_then(|_| view.leader(TopicRef::Name(name), partition_index, -1));
    match replica.and_then(|replica| active_producers(replica)) {
        Ok(active_producers) => PartitionResponse { partition_index, active_producers, ..Default::default() },
        Err(error_code) => PartitionResponse { partition_index, error_code, ..Default::default() },
    }
}

fn active_producers(replica: &Replica) -> Result<Vec<ProducerState>, ErrorCode> {
    let producers = replica.write(|log, _| {
        let producers = log.producers().map(|(producer_id, state)| ProducerState {
            producer_id,
            producer_epoch: state.epoch.into(),
            last_sequence: state.batches.last().map_or(-1, |batch| batch.last_sequence),
            last_timestamp: state.last_timestamp,
            coordinator_epoch: state.coordinator_epoch,
            current_txn_start_offset: state.transaction_first_offset.unwrap_or(-1),
        });
        Ok(producers.collect())
    });
    producers.map_err(|_| ErrorCode::NOT_LEADER_OR_FOLLOWER)
}

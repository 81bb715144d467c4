//! The calls that make, grow and delete topics at Kafka.

use std::collections::BTreeMap;

use odraz_metadata::write_back::WriteBack;
use odraz_wire::acl::Operation;
use odraz_wire::messages::InitProducerIdRequest;
use odraz_wire::messages::create_partitions::{CreatePartitionsRequest, CreatePartitionsTopic};
use odraz_wire::messages::create_topics::{CreatableTopic, CreatableTopicConfig, CreateTopicsRequest};
use odraz_wire::messages::delete_topics::{DeleteTopicState, DeleteTopicsRequest};
use odraz_wire::messages::metadata::{MetadataRequest, MetadataRequestTopic, MetadataResponseTopic};
use odraz_wire::{ApiError, ErrorCode, Request, Uuid};

use super::kafka::Spot;
use super::setback::lacks_right;
use crate::switchover::remote::Remote;

const TIMEOUT_MS: i32 = 20_000;

/// A topic at Kafka, which may not exist.
#[derive(Clone)]
pub struct Listed(pub MetadataResponseTopic);

impl Listed {
    pub fn exists(&self) -> bool {
        !self.0.error_code.is_error()
    }

    /// What Kafka does not say counts as allowed.
    pub fn allows(&self, operation: Operation) -> bool {
        self.0.topic_authorized_operations < 0 || self.0.topic_authorized_operations >> operation.0 & 1 == 1
    }

    pub fn spot(&self, index: i32) -> Result<Spot, ApiError> {
        let name = self.0.name.as_deref().unwrap_or_default();
        let found = self.0.partitions.iter().find(|it| it.partition_index == index && it.leader_id >= 0);
        let found = found.ok_or_else(|| {
            ErrorCode::LEADER_NOT_AVAILABLE.because(format!("Kafka has no leader for {name}-{index} now"))
        })?;
        Ok(Spot {
            topic: name.into(),
            topic_id: self.0.topic_id,
            index,
            leader: found.leader_id,
            leader_epoch: found.leader_epoch,
        })
    }
}

/// In the order of `names`.
pub async fn list(remote: &Remote, names: &[String]) -> Result<Vec<Result<Listed, ApiError>>, ApiError> {
    // This also learns the brokers' addresses.
    controller(remote).await?;
    let topics =
        names.iter().map(|name| MetadataRequestTopic { name: Some(name.clone()), ..Default::default() });
    let request = MetadataRequest {
        topics: Some(topics.collect()),
        allow_auto_topic_creation: false,
        include_topic_authorized_operations: true,
        ..Default::default()
    };
    let topics = remote.call(&request).await?.topics.into_iter();
    let mut topics: BTreeMap<_, _> = topics.filter_map(|topic| Some((topic.name.clone()?, topic))).collect();
    let listed = |name: &String| {
        let topic = topics.remove(name).ok_or(ErrorCode::LEADER_NOT_AVAILABLE)?;
        match topic.error_code {
            ErrorCode::NONE | ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => Ok(Listed(topic)),
            code => Err(refusal(code, None, "Describe, Read and Write", name)),
        }
    };
    Ok(names.iter().map(listed).collect())
}

pub async fn list_one(remote: &Remote, name: &str) -> Result<Listed, ApiError> {
    list(remote, &[name.to_owned()]).await?.remove(0)
}

async fn controller(remote: &Remote) -> Result<i32, ApiError> {
    let listing =
        remote.source.cluster.metadata(Some(Vec::new())).await.map_err(|error| remote.unreachable(&error))?;
    let unready = || ErrorCode::BROKER_NOT_AVAILABLE.because("Kafka lists no brokers or no controller yet");
    Some(listing.controller_id).filter(|id| *id >= 0 && !listing.brokers.is_empty()).ok_or_else(unready)
}

/// With ZooKeeper, no other broker takes these calls.
async fn call_controller<R: Request + Clone>(remote: &Remote, request: &R) -> Result<R::Response, ApiError> {
    remote.call_broker(controller(remote).await?, request).await
}

fn refusal(code: ErrorCode, message: Option<&String>, right: &str, topic: &str) -> ApiError {
    code.because(match code {
        ErrorCode::TOPIC_AUTHORIZATION_FAILED => lacks_right(right, topic),
        _ => format!(
            "Kafka answered {code} about {topic}{}",
            message.map_or(String::new(), |it| format!(": {it}"))
        ),
    })
}

/// It is no fault if the topic exists.
pub async fn create(
    remote: &Remote,
    name: &str,
    partition_count: usize,
    wanted: &WriteBack,
    validate_only: bool,
) -> Result<(), ApiError> {
    let configs = wanted
        .configs
        .0
        .iter()
        .map(|(name, value)| CreatableTopicConfig { name: name.clone(), value: Some(value.clone()) });
    let topic = CreatableTopic {
        name: name.to_owned(),
        num_partitions: partition_count as i32,
        replication_factor: wanted.replication_factor,
        assignments: Vec::new(),
        configs: configs.collect(),
    };
    let request = CreateTopicsRequest { topics: vec![topic], timeout_ms: TIMEOUT_MS, validate_only };
    let results = call_controller(remote, &request).await?.topics;
    let refused = results
        .iter()
        .find(|it| it.error_code.is_error() && it.error_code != ErrorCode::TOPIC_ALREADY_EXISTS);
    refused.map_or(Ok(()), |it| Err(refusal(it.error_code, it.error_message.as_ref(), "Create", name)))
}

pub async fn grow(remote: &Remote, name: &str, count: usize, validate_only: bool) -> Result<(), ApiError> {
    let topics =
        vec![CreatePartitionsTopic { name: name.to_owned(), count: count as i32, assignments: None }];
    let request = CreatePartitionsRequest { topics, timeout_ms: TIMEOUT_MS, validate_only };
    let results = call_controller(remote, &request).await?.results;
    // That is the answer if it has as many already.
    let refused =
        results.iter().find(|it| it.error_code.is_error() && it.error_code != ErrorCode::INVALID_PARTITIONS);
    refused.map_or(Ok(()), |it| Err(refusal(it.error_code, it.error_message.as_ref(), "Alter", name)))
}

/// By ID, so that a call which comes late cannot take the topic's successor.
pub async fn delete(remote: &Remote, name: &str, topic_id: Uuid) -> Result<(), ApiError> {
    let topics = vec![DeleteTopicState { name: None, topic_id }];
    let request = DeleteTopicsRequest { topics, topic_names: Vec::new(), timeout_ms: TIMEOUT_MS };
    let results = call_controller(remote, &request).await?.responses;
    let refused =
        results.iter().find(|it| it.error_code.is_error() && it.error_code != ErrorCode::UNKNOWN_TOPIC_ID);
    refused.map_or(Ok(()), |it| Err(refusal(it.error_code, it.error_message.as_ref(), "Delete", name)))
}

pub async fn new_producer_id(remote: &Remote) -> Result<i64, ApiError> {
    // A broker that has just started may have to get a block of them first.
    const TRIES: u32 = 20;
    let request = InitProducerIdRequest { transaction_timeout_ms: i32::MAX, ..Default::default() };
    let mut response = remote.call(&request).await?;
    for attempt in 1..TRIES {
        if response.error_code.is_retriable() {
            tokio::time::sleep(std::time::Duration::from_millis(25) * attempt).await;
            response = remote.call(&request).await?;
        }
    }
    match response.error_code {
        ErrorCode::NONE => Ok(response.producer_id),
        code @ ErrorCode::CLUSTER_AUTHORIZATION_FAILED => Err(code.because(
            "Kafka denies authorization; grant the mirror's principal IdempotentWrite on the cluster there",
        )),
        code => Err(code.because(format!("Kafka gives out no producer ID now ({code})"))),
    }
}

//! Metadata.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use odraz_metadata::topics::is_internal;
use odraz_metadata::{BrokerRecord, Endpoint, Image, NO_LEADER, Topic};
use odraz_settings::validate_name;
use odraz_wire::ErrorCode;
use odraz_wire::messages::metadata::*;

use super::admin::create_topics::create_automatically;
use super::{Answer, Call};
use crate::replicas::{TopicRef, View};

/// The ACL operations that apply to a topic and to the cluster, as bit sets. The guard removes those denied.
pub const TOPIC_OPERATIONS: i32 = 0b1101_1111_1000;
pub const CLUSTER_OPERATIONS: i32 = 0b1_1111_1010_0000;

/// The two versions before it have the field, and Kafka refuses its use.
const FIRST_VERSION_WITH_IDS: i16 = 12;

/// Enough for a client to start on a cluster that has lost its majority.
const CUT_OFF_GRACE: Duration = Duration::from_secs(3);

pub async fn handle(call: &Call<'_>, request: MetadataRequest) -> Answer<MetadataResponse> {
    // librdkafka asks a node that answers for ever, and so would never hear of the leaders that replaced this one.
    if call.node.is_cut_off.load(Relaxed) && call.peer.opened.elapsed() > CUT_OFF_GRACE {
        return Answer::Hangup;
    }
    respond(call, request).await.into()
}

async fn respond(call: &Call<'_>, mut request: MetadataRequest) -> MetadataResponse {
    if let Some(wanted) = &mut request.topics {
        let has_id = |topic: &MetadataRequestTopic| !topic.topic_id.is_zero();
        if call.version < FIRST_VERSION_WITH_IDS
            && wanted.iter().any(|topic| has_id(topic) || topic.name.is_none())
        {
            return refusal(wanted);
        }
        if wanted.iter().any(has_id) {
            wanted.retain(has_id);
        } else if request.allow_auto_topic_creation {
            create_automatically(call, wanted.iter().filter_map(|topic| topic.name.as_deref()).collect())
                .await;
        }
    }
    let view = call.node.view();
    let mut topics: Vec<MetadataResponseTopic> =
        match request.topics.filter(|topics| call.version > 0 || !topics.is_empty()) {
            None => view.image.topics_by_name().map(|topic| describe(&view.image, topic)).collect(),
            Some(mut wanted) => {
                let mut seen = BTreeSet::new();
                wanted.retain(|topic| seen.insert((topic.topic_id, topic.name.clone())));
                wanted.into_iter().map(|topic| look_up(&view, topic)).collect()
            }
        };
    if request.include_topic_authorized_operations {
        topics.iter_mut().for_each(|topic| topic.topic_authorized_operations = TOPIC_OPERATIONS);
    }
    let broker = |(broker, endpoint): (&BrokerRecord, &Endpoint)| MetadataResponseBroker {
        node_id: broker.id,
        host: endpoint.host.clone(),
        port: endpoint.port.into(),
        rack: broker.rack.clone(),
    };
    MetadataResponse {
        brokers: reachable_brokers(&view.image, call).map(broker).collect(),
        cluster_id: Some(view.image.cluster.cluster_id.to_string()),
        // Every node takes admin calls.
        controller_id: call.node.id(),
        topics,
        cluster_authorized_operations: if request.include_cluster_authorized_operations {
            CLUSTER_OPERATIONS
        } else {
            i32::MIN
        },
        ..Default::default()
    }
}

fn refusal(wanted: &[MetadataRequestTopic]) -> MetadataResponse {
    let topics = wanted.iter().map(|topic| MetadataResponseTopic {
        error_code: ErrorCode::INVALID_REQUEST,
        name: Some(topic.name.clone().unwrap_or_default()),
        topic_id: topic.topic_id,
        ..Default::default()
    });
    MetadataResponse { topics: topics.collect(), ..Default::default() }
}

/// The brokers, each with its address for the listener that the caller uses.
pub fn reachable_brokers<'a>(
    image: &'a Image,
    call: &'a Call<'_>,
) -> impl Iterator<Item = (&'a BrokerRecord, &'a Endpoint)> {
    image.active_brokers().filter_map(|broker| Some((broker, broker.endpoint(&call.peer.listener)?)))
}

/// Why there is no topic of this name.
pub fn absence(name: &str) -> ErrorCode {
    match validate_name("topic", name) {
        Ok(()) => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        Err(_) => ErrorCode::INVALID_TOPIC_EXCEPTION,
    }
}

fn look_up(view: &View, wanted: MetadataRequestTopic) -> MetadataResponseTopic {
    let MetadataRequestTopic { topic_id, name } = wanted;
    let by_id = !topic_id.is_zero();
    match view.topic(TopicRef::new(by_id, name.as_deref().unwrap_or_default(), topic_id)) {
        Ok(topic) => describe(&view.image, topic),
        Err(error_code) if by_id => MetadataResponseTopic { error_code, topic_id, ..Default::default() },
        Err(_) => MetadataResponseTopic {
            error_code: absence(name.as_deref().unwrap_or_default()),
            name,
            ..Default::default()
        },
    }
}

fn describe(image: &Image, topic: &Topic) -> MetadataResponseTopic {
    let partitions = topic.partitions.iter().map(|partition| MetadataResponsePartition {
        error_code: if partition.leader == NO_LEADER {
            ErrorCode::LEADER_NOT_AVAILABLE
        } else {
            ErrorCode::NONE
        },
        partition_index: partition.index,
        leader_id: partition.leader,
        leader_epoch: partition.leader_epoch.0,
        replica_nodes: partition.replicas.clone(),
        isr_nodes: partition.isr.clone(),
        offline_replicas: image.offline_replicas(partition),
    });
    MetadataResponseTopic {
        name: Some(topic.name().to_owned()),
        topic_id: topic.record.id,
        is_internal: is_internal(topic.name()),
        partitions: partitions.collect(),
        ..Default::default()
    }
}

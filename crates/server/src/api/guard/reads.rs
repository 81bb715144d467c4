//! Metadata, offsets and records of topics.

use odraz_settings::validate_name;
use odraz_wire::messages::*;

use super::cluster::narrow_cluster_operations;
use super::prelude::*;
use super::{passes, refusal};
use crate::replicas::TopicRef;

// Their handlers check each partition on their way: a reply may be missing, or cover what only a session names.
passes!(ProduceRequest, FetchRequest);

whole! {
    ShareFetchRequest: READ on |request| Resource::group(request.group_id.as_deref().unwrap_or_default()), with error_message;
    ShareAcknowledgeRequest: READ on |request| Resource::group(request.group_id.as_deref().unwrap_or_default()), with error_message;
}

impl Guard for MetadataRequest {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
        use metadata::MetadataResponseTopic as Topic;
        let named = self.topics.as_ref().filter(|topics| call.version > 0 || !topics.is_empty());
        let (is_listing, by_id) =
            (named.is_none(), named.into_iter().flatten().any(|topic| !topic.topic_id.is_zero()));
        let creates = self.allow_auto_topic_creation && call.node.settings.auto_create_topics && !by_id;
        Verdict::amend(move |response: &mut Self::Response, access| {
            narrow_cluster_operations(&mut response.cluster_authorized_operations, access);
            response.topics.retain_mut(|topic| {
                let Some(name) = topic.name.clone() else { return true };
                let resource = Resource::topic(&name);
                if is_listing && !access.allows(Operation::DESCRIBE, resource) {
                    return false;
                }
                let mut checked = access.require(Operation::DESCRIBE, resource);
                if creates && topic.error_code.is_error() {
                    checked = checked.and_then(|()| super::topics::may_create(access, &name));
                }
                match checked {
                    _ if topic.error_code == ErrorCode::INVALID_REQUEST => {}
                    Ok(()) => access.narrow(&mut topic.topic_authorized_operations, resource),
                    Err(error) if by_id => {
                        *topic = Topic { topic_id: topic.topic_id, name: None, ..refusal!(Topic, error) }
                    }
                    Err(error) => *topic = Topic { name: Some(name), ..refusal!(Topic, error) },
                }
                true
            });
        })
    }
}

/// The handler leaves hidden topics out of its pages, whose cursor would name them.
impl Guard for DescribeTopicPartitionsRequest {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
        use describe_topic_partitions::DescribeTopicPartitionsResponseTopic as Topic;
        let first = self.cursor.as_ref().map_or("", |cursor| &cursor.topic_name);
        let names: std::collections::BTreeSet<_> = self.topics.iter().map(|topic| &topic.name).collect();
        let denial = |name: &String| {
            let error = call.access.require(Operation::DESCRIBE, Resource::topic(name)).err()?;
            Some(Topic { name: Some(name.clone()), ..refusal!(Topic, error) })
        };
        let denied: Vec<_> =
            names.into_iter().filter(|name| name.as_str() >= first).filter_map(denial).collect();
        Verdict::amend(|response: &mut Self::Response, access| {
            for topic in &mut response.topics {
                let name = topic.name.as_deref().unwrap_or_default();
                access.narrow(&mut topic.topic_authorized_operations, Resource::topic(name));
            }
            response.topics.extend(denied);
        })
    }
}

impl Guard for ListOffsetsRequest {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
        use list_offsets::*;
        let denied = take_denied(
            &mut self.topics,
            |topic| call.access.require(Operation::DESCRIBE, Resource::topic(&topic.name)),
            |topic, error| {
                let partitions = topic.partitions.iter().map(|wanted| ListOffsetsPartitionResponse {
                    partition_index: wanted.partition_index,
                    ..refusal!(ListOffsetsPartitionResponse, error)
                });
                ListOffsetsTopicResponse { partitions: partitions.collect(), name: topic.name }
            },
        );
        Verdict::amend(|response: &mut Self::Response, _| response.topics.extend(denied))
    }
}

impl Guard for OffsetForLeaderEpochRequest {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
        use offset_for_leader_epoch::*;
        if call.access.allows(Operation::CLUSTER_ACTION, Resource::CLUSTER) {
            return Verdict::Pass;
        }
        let denied = take_denied(
            &mut self.topics,
            |topic| call.access.require(Operation::DESCRIBE, Resource::topic(&topic.topic)),
            |topic, error| {
                let partitions = (topic.partitions.iter()).map(|wanted| EpochEndOffset {
                    partition: wanted.partition,
                    ..refusal!(EpochEndOffset, error)
                });
                OffsetForLeaderTopicResult { partitions: partitions.collect(), topic: topic.topic }
            },
        );
        Verdict::amend(|response: &mut Self::Response, _| response.topics.extend(denied))
    }
}

impl Guard for DescribeProducersRequest {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
        use describe_producers::*;
        let denied = take_denied(
            &mut self.topics,
            |topic| match validate_name("topic", &topic.name) {
                Ok(()) => call.access.require_topic(Operation::READ, TopicRef::Name(&topic.name)),
                Err(_) => Ok(()),
            },
            |topic, error| {
                let partitions = (topic.partition_indexes.iter()).map(|&partition_index| PartitionResponse {
                    partition_index,
                    ..refusal!(PartitionResponse, error)
                });
                TopicResponse { partitions: partitions.collect(), name: topic.name }
            },
        );
        Verdict::amend(|response: &mut Self::Response, _| response.topics.extend(denied))
    }
}

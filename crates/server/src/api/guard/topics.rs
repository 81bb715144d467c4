//! The APIs that manage topics and configs.

use odraz_wire::messages::*;
use odraz_wire::mirror::MIRROR_RESOURCE_TYPE;

use super::prelude::*;
use super::refusal;
use crate::access::Access;
use crate::api::admin::{GROUP_RESOURCE_TYPE, TOPIC_RESOURCE_TYPE};
use crate::replicas::TopicRef;

pub(super) fn may_create(access: &Access, topic: &str) -> Result<(), ApiError> {
    if access.allows(Operation::CREATE, Resource::CLUSTER) {
        return Ok(());
    }
    access.require(Operation::CREATE, Resource::topic(topic))
}

impl Guard for CreateTopicsRequest {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
        use create_topics::CreatableTopicResult as Topic;
        let bare = |name| Topic { name, configs: Some(Vec::new()), ..Default::default() };
        let denied = take_denied(
            &mut self.topics,
            |topic| may_create(&call.access, &topic.name),
            |topic, error| Topic {
                error_code: error.code,
                error_message: Some(error.message),
                ..bare(topic.name)
            },
        );
        Verdict::amend(move |response: &mut Self::Response, access| {
            for topic in response.topics.iter_mut().filter(|topic| !topic.error_code.is_error()) {
                if !access.allows(Operation::DESCRIBE_CONFIGS, Resource::topic(&topic.name)) {
                    let topic_config_error_code = ErrorCode::TOPIC_AUTHORIZATION_FAILED;
                    *topic = Topic {
                        topic_id: topic.topic_id,
                        topic_config_error_code,
                        ..bare(topic.name.clone())
                    };
                }
            }
            response.topics.extend(denied);
        })
    }
}

impl Guard for CreatePartitionsRequest {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
        use create_partitions::CreatePartitionsTopicResult as Topic;
        let denied = take_denied(
            &mut self.topics,
            |topic| call.access.require(Operation::ALTER, Resource::topic(&topic.name)),
            |topic, error| Topic { name: topic.name, ..refusal!(Topic, error, error_message) },
        );
        Verdict::amend(|response: &mut Self::Response, _| response.results.extend(denied))
    }
}

impl Guard for DeleteTopicsRequest {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
        use delete_topics::{DeletableTopicResult as Topic, DeleteTopicState};
        let (access, view) = (&call.access, call.node.view());
        if !call.node.settings.delete_topics || access.allows(Operation::DELETE, Resource::CLUSTER) {
            return Verdict::Pass;
        }
        let is_visible = |name: &str| access.allows(Operation::DESCRIBE, Resource::topic(name));
        let check = |topic: &DeleteTopicState| {
            let named = topic.name.as_deref().map_or(TopicRef::Id(topic.topic_id), TopicRef::Name);
            match (named, view.topic(named)) {
                (TopicRef::Name(name), Err(code)) if is_visible(name) => Err(code.into()),
                _ => access.require_topic(Operation::DELETE, named),
            }
        };
        let refuse = |DeleteTopicState { name, topic_id }, error: ApiError| {
            let known = view.topic(TopicRef::Id(topic_id)).ok().map(|topic| topic.name());
            let name = name.or_else(|| known.filter(|name| is_visible(name)).map(str::to_owned));
            Topic { name, topic_id, ..refusal!(Topic, error, error_message) }
        };
        let by_name = self
            .topic_names
            .drain(..)
            .map(|name| DeleteTopicState { name: Some(name), ..Default::default() });
        self.topics.extend(by_name);
        let denied = take_denied(&mut self.topics, check, refuse);
        Verdict::amend(|response: &mut Self::Response, _| response.responses.extend(denied))
    }
}

impl Guard for DeleteRecordsRequest {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
        use delete_records::*;
        let denied = take_denied(
            &mut self.topics,
            |topic| call.access.require(Operation::DELETE, Resource::topic(&topic.name)),
            |topic, error| {
                let partitions = topic.partitions.iter().map(|wanted| DeleteRecordsPartitionResult {
                    partition_index: wanted.partition_index,
                    low_watermark: -1,
                    error_code: error.code,
                });
                DeleteRecordsTopicResult { partitions: partitions.collect(), name: topic.name }
            },
        );
        Verdict::amend(|response: &mut Self::Response, _| response.topics.extend(denied))
    }
}

fn config_resource(resource_type: i8, name: &str) -> Resource<'_> {
    match resource_type {
        TOPIC_RESOURCE_TYPE => Resource::topic(name),
        GROUP_RESOURCE_TYPE => Resource::group(name),
        MIRROR_RESOURCE_TYPE => Resource::mirror(name),
        _ => Resource::CLUSTER,
    }
}

/// The three config APIs differ in the names of their types.
macro_rules! configs {
    ($($type:ty: $operation:ident, $results:ident of $result:ty;)*) => {$(
        impl Guard for $type {
            fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
                type Reply = $result;
                let denied = take_denied(
                    &mut self.resources,
                    |own| call.access.require(Operation::$operation, config_resource(own.resource_type, &own.resource_name)),
                    |own, error| Reply {
                        resource_type: own.resource_type,
                        resource_name: own.resource_name,
                        ..refusal!($result, error, error_message)
                    },
                );
                Verdict::amend(|response: &mut Self::Response, _| response.$results.extend(denied))
            }
        }
    )*};
}

configs! {
    DescribeConfigsRequest: DESCRIBE_CONFIGS, results of describe_configs::DescribeConfigsResult;
    AlterConfigsRequest: ALTER_CONFIGS, responses of alter_configs::AlterConfigsResourceResponse;
    IncrementalAlterConfigsRequest: ALTER_CONFIGS, responses of incremental_alter_configs::AlterConfigsResourceResponse;
}

impl Guard for ListConfigResourcesRequest {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
        if self.resource_types != [MIRROR_RESOURCE_TYPE]
            && let Err(error) = call.access.require(Operation::DESCRIBE_CONFIGS, Resource::CLUSTER)
        {
            return Verdict::Refuse(refusal!(ListConfigResourcesResponse, error));
        }
        Verdict::amend(|response: &mut Self::Response, access| {
            response.config_resources.retain(|own| {
                own.resource_type != MIRROR_RESOURCE_TYPE
                    || access.allows(Operation::DESCRIBE, Resource::mirror(&own.resource_name))
            });
        })
    }
}

//! CreateTopics, CreatePartitions, and the creation of topics that clients merely ask about.

use std::collections::BTreeSet;

use odraz_metadata::Topic;
use odraz_metadata::topic_admin::{Builder, Defaults, may_create_automatically};
use odraz_settings::describe_topic;
use odraz_wire::ApiError;
use odraz_wire::acl::Operation;
use odraz_wire::messages::create_partitions::*;
use odraz_wire::messages::create_topics::*;
use tracing::{debug, info};

use super::{decide_all, note_refusal, once_each};
use crate::access::Resource;
use crate::api::Call;
use crate::node::Node;

pub async fn create(call: &Call<'_>, request: CreateTopicsRequest) -> CreateTopicsResponse {
    let (node, defaults) = (call.node, defaults(call.node));
    let fits = defaults.check_total(&request.topics);
    let wanted = once_each(request.topics, |topic| topic.name.clone());
    let results = decide_all(call, wanted.len(), request.validate_only, |draft| {
        let mut builder = Builder::new(draft);
        let create = |(topic, single): &(CreatableTopic, Result<(), ApiError>)| {
            fits.clone().and(single.clone())?;
            builder.create(topic, defaults, node.env.random_id())
        };
        wanted.iter().map(create).collect()
    });
    let results = results.await;
    if !request.validate_only {
        results.iter().flatten().for_each(|topic| log_creation(call, topic));
    }
    let topics = wanted.into_iter().zip(results).map(|((topic, _), result)| match result {
        Ok(topic) => created(node, &topic),
        Err(ApiError { code, message }) => CreatableTopicResult {
            name: topic.name,
            error_code: code,
            error_message: Some(message),
            configs: Some(Vec::new()),
            ..Default::default()
        },
    });
    CreateTopicsResponse { topics: topics.collect(), ..Default::default() }
}

/// Creates those of `names` that are missing and may be created unasked. The others just stay unknown.
pub async fn create_automatically(call: &Call<'_>, names: BTreeSet<&str>) {
    let (node, defaults) = (call.node, defaults(call.node));
    if !node.settings.auto_create_topics {
        return;
    }
    let image = node.view().image.clone();
    let wanted: Vec<CreatableTopic> = (names.into_iter())
        .filter(|name| image.topic(name).is_none() && may_create_automatically(&image, name))
        .filter(|name| {
            let allows = |operation, resource| call.access.allows(operation, resource);
            allows(Operation::DESCRIBE, Resource::topic(name))
                && (allows(Operation::CREATE, Resource::CLUSTER)
                    || allows(Operation::CREATE, Resource::topic(name)))
        })
        .map(|name| CreatableTopic {
            name: name.to_owned(),
            num_partitions: -1,
            replication_factor: -1,
            ..Default::default()
        })
        .collect();
    if wanted.is_empty() || defaults.check_total(&wanted).is_err() {
        return;
    }
    let results = decide_all(call, wanted.len(), false, |draft| {
        // A mirror may have been created meanwhile.
        let image = draft.image().clone();
        let allowed = wanted.iter().filter(|topic| may_create_automatically(&image, &topic.name));
        let mut builder = Builder::new(draft);
        allowed.map(|topic| builder.create(topic, defaults, node.env.random_id())).collect()
    });
    for result in results.await {
        match result {
            Ok(topic) => log_creation(call, &topic),
            Err(error) => debug!("did not create a topic for client {:?}: {error}", call.client_id),
        }
    }
}

pub async fn grow(call: &Call<'_>, request: CreatePartitionsRequest) -> CreatePartitionsResponse {
    let wanted = once_each(request.topics, |topic| topic.name.clone());
    let results = decide_all(call, wanted.len(), request.validate_only, |draft| {
        let mut builder = Builder::new(draft);
        wanted.iter().map(|(topic, single)| single.clone().and_then(|()| builder.grow(topic))).collect()
    });
    let results = results.await;
    let results = wanted.into_iter().zip(results).map(|((topic, _), result)| {
        note_refusal(call, "CreatePartitions", &topic.name, 0, &result);
        let (error_code, error_message) = ApiError::fields(&result);
        CreatePartitionsTopicResult { name: topic.name, error_code, error_message }
    });
    CreatePartitionsResponse { results: results.collect(), ..Default::default() }
}

fn defaults(node: &Node) -> Defaults {
    Defaults {
        partitions: node.settings.num_partitions,
        replication_factor: node.settings.default_replication_factor,
    }
}

fn log_creation(call: &Call<'_>, topic: &Topic) {
    let (name, count) = (topic.name(), topic.partitions.len());
    info!("created topic {name} with {count} partition(s) for client {:?}", call.client_id);
}

fn created(node: &Node, topic: &Topic) -> CreatableTopicResult {
    let keys = describe_topic(&topic.record.configs.0, &node.settings.raw);
    let configs = keys.into_iter().map(|key| CreatableTopicConfigs {
        name: key.def.name.to_owned(),
        value: topic.record.configs.0.get(key.def.name).cloned().or(key.value).filter(|_| !key.def.sensitive),
        read_only: false,
        config_source: key.source.code(),
        is_sensitive: key.def.sensitive,
    });
    CreatableTopicResult {
        name: topic.name().to_owned(),
        topic_id: topic.record.id,
        num_partitions: topic.partitions.len() as i32,
        replication_factor: topic.partitions.first().map_or(0, |first| first.replicas.len() as i16),
        configs: Some(configs.collect()),
        ..Default::default()
    }
}

//! DescribeConfigs, for topics, this broker, mirrors and groups.

use odraz_metadata::throttle::ALL_BROKERS;
use odraz_settings::throttle::{describe_dynamic, dynamic_node_key};
use odraz_settings::{
    ConfigSource, DescribedKey, describe_group, describe_mirror, describe_node, describe_topic,
};
use odraz_wire::messages::describe_configs::*;
use odraz_wire::mirror::MIRROR_RESOURCE_TYPE;
use odraz_wire::{ApiError, ErrorCode};

use super::{BROKER_RESOURCE_TYPE, GROUP_RESOURCE_TYPE, TOPIC_RESOURCE_TYPE};
use crate::api::Call;
use crate::api::metadata::absence;
use crate::node::Node;

pub async fn handle(call: &Call<'_>, request: DescribeConfigsRequest) -> DescribeConfigsResponse {
    let results = request.resources.iter().map(|resource| {
        let keys = keys_of(call.node, resource);
        let (error_code, error_message) = ApiError::fields(&keys);
        let wanted = resource.configuration_keys.as_deref().unwrap_or_default();
        let configs = (keys.unwrap_or_default().into_iter())
            .filter(|key| wanted.is_empty() || wanted.iter().any(|name| name == key.def.name))
            .map(|key| entry(key, resource.resource_type, &request));
        DescribeConfigsResult {
            error_code,
            error_message,
            resource_type: resource.resource_type,
            resource_name: resource.resource_name.clone(),
            configs: configs.collect(),
        }
    });
    DescribeConfigsResponse { results: results.collect(), ..Default::default() }
}

fn keys_of(node: &Node, resource: &DescribeConfigsResource) -> Result<Vec<DescribedKey>, ApiError> {
    let (image, name) = (&node.view().image, &resource.resource_name);
    let with_stored = |mut keys: Vec<DescribedKey>, broker: i32, source| {
        if let Some(stored) = image.broker_configs.get(&broker) {
            describe_dynamic(&mut keys, &stored.configs.0, source);
        }
        keys
    };
    let with_defaults = |keys| with_stored(keys, ALL_BROKERS, ConfigSource::DynamicDefaultBroker);
    match resource.resource_type {
        TOPIC_RESOURCE_TYPE => {
            let topic = image.topic(name).ok_or_else(|| absence(name))?;
            Ok(describe_topic(&topic.record.configs.0, &node.settings.raw))
        }
        // The empty name stands for cluster-wide defaults.
        BROKER_RESOURCE_TYPE if name.is_empty() => Ok(with_defaults(Vec::new())),
        BROKER_RESOURCE_TYPE if *name == node.id().to_string() => Ok(with_stored(
            with_defaults(describe_node(&node.settings)),
            node.id(),
            ConfigSource::DynamicBroker,
        )),
        BROKER_RESOURCE_TYPE => {
            Err(ErrorCode::INVALID_REQUEST.because(format!("this is broker {}, not {name:?}", node.id())))
        }
        MIRROR_RESOURCE_TYPE => Ok(describe_mirror(&image.mirror(name)?.record.configs.0)),
        GROUP_RESOURCE_TYPE if name.is_empty() => Err(ErrorCode::INVALID_REQUEST.because("name a group")),
        GROUP_RESOURCE_TYPE => {
            let own = image.group_configs.get(name).map(|own| own.configs.0.clone());
            Ok(describe_group(&own.unwrap_or_default(), &node.settings.raw))
        }
        other => {
            Err(ErrorCode::INVALID_REQUEST.because(format!("resource type {other} has no configs here")))
        }
    }
}

fn entry(
    key: DescribedKey,
    resource_type: i8,
    request: &DescribeConfigsRequest,
) -> DescribeConfigsResourceResult {
    let shown = |value: Option<String>| value.filter(|_| !key.def.sensitive);
    let synonyms =
        key.synonyms.into_iter().filter(|_| request.include_synonyms).map(|synonym| DescribeConfigsSynonym {
            name: synonym.name.to_owned(),
            value: shown(synonym.value),
            source: synonym.source.code(),
        });
    DescribeConfigsResourceResult {
        name: key.def.name.to_owned(),
        value: shown(key.value),
        read_only: resource_type == BROKER_RESOURCE_TYPE && dynamic_node_key(key.def.name).is_none(),
        config_source: key.source.code(),
        is_sensitive: key.def.sensitive,
        synonyms: synonyms.collect(),
        config_type: key.def.kind.code(),
        documentation: request.include_documentation.then(|| key.def.doc.to_owned()),
    }
}

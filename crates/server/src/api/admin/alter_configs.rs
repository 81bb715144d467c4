//! AlterConfigs and IncrementalAlterConfigs, for topics, mirrors, groups and brokers.

use std::collections::BTreeSet;

use odraz_metadata::Draft;
use odraz_metadata::config_changes::{APPEND, Others, SET, alter_group, alter_topic};
use odraz_metadata::throttle::alter_broker;
use odraz_wire::messages::alter_configs as whole;
use odraz_wire::messages::incremental_alter_configs::*;
use odraz_wire::mirror::MIRROR_RESOURCE_TYPE;
use odraz_wire::{ApiError, ErrorCode};

use super::{BROKER_RESOURCE_TYPE, GROUP_RESOURCE_TYPE, TOPIC_RESOURCE_TYPE, decide_all, named_twice};
use crate::api::Call;

pub async fn incremental(
    call: &Call<'_>,
    request: IncrementalAlterConfigsRequest,
) -> IncrementalAlterConfigsResponse {
    let responses = alter_all(call, request.resources, request.validate_only, Others::Keep).await;
    IncrementalAlterConfigsResponse { responses, ..Default::default() }
}

pub async fn replace(call: &Call<'_>, request: whole::AlterConfigsRequest) -> whole::AlterConfigsResponse {
    let set = |whole::AlterableConfig { name, value }| AlterableConfig { name, config_operation: SET, value };
    let resources = request.resources.into_iter().map(|resource| AlterConfigsResource {
        resource_type: resource.resource_type,
        resource_name: resource.resource_name,
        configs: resource.configs.into_iter().map(set).collect(),
    });
    let responses = alter_all(call, resources.collect(), request.validate_only, Others::Drop).await;
    let responses = responses.into_iter().map(|response| whole::AlterConfigsResourceResponse {
        error_code: response.error_code,
        error_message: response.error_message,
        resource_type: response.resource_type,
        resource_name: response.resource_name,
    });
    whole::AlterConfigsResponse { responses: responses.collect(), ..Default::default() }
}

async fn alter_all(
    call: &Call<'_>,
    resources: Vec<AlterConfigsResource>,
    validate_only: bool,
    others: Others,
) -> Vec<AlterConfigsResourceResponse> {
    let key = |resource: &AlterConfigsResource| (resource.resource_type, resource.resource_name.clone());
    let mut seen = BTreeSet::new();
    let repeated: BTreeSet<_> = resources.iter().map(key).filter(|key| !seen.insert(key.clone())).collect();
    let results = decide_all(call, resources.len(), validate_only, |draft| {
        let decide = |resource| {
            if repeated.contains(&key(resource)) {
                Err(named_twice())
            } else {
                alter(call, draft, resource, others)
            }
        };
        resources.iter().map(decide).collect()
    });
    let results = results.await;
    let respond = |(AlterConfigsResource { resource_type, resource_name, .. }, result)| {
        let (error_code, error_message) = ApiError::fields(&result);
        AlterConfigsResourceResponse { error_code, error_message, resource_type, resource_name }
    };
    resources.into_iter().zip(results).map(respond).collect()
}

fn alter(
    call: &Call<'_>,
    draft: &mut Draft,
    resource: &AlterConfigsResource,
    others: Others,
) -> Result<(), ApiError> {
    let (name, changes) = (&resource.resource_name, &resource.configs);
    if changes.iter().any(sets_throttle) {
        return Err(ErrorCode::INVALID_CONFIG.because(
            "replication within the cluster cannot be throttled; leave out --throttle, and move a few partitions at a \
             time. To slow mirrors down, set mirror.replication.throttled.rate",
        ));
    }
    match resource.resource_type {
        TOPIC_RESOURCE_TYPE => alter_topic(draft, name, changes, others),
        MIRROR_RESOURCE_TYPE => crate::mirror::alter(call.node, draft, name, changes, others),
        GROUP_RESOURCE_TYPE => alter_group(draft, name, changes, others, &call.node.settings),
        BROKER_RESOURCE_TYPE => alter_broker(draft, name, changes, others),
        _ => Err(ErrorCode::INVALID_REQUEST
            .because("only the configs of topics, mirrors, groups and brokers can be changed")),
    }
}

/// Whoever sets a throttle relies on it, so one that is not enforced must not be taken.
fn sets_throttle(change: &AlterableConfig) -> bool {
    const THROTTLES: [&str; 5] = [
        "leader.replication.throttled.replicas",
        "follower.replication.throttled.replicas",
        "leader.replication.throttled.rate",
        "follower.replication.throttled.rate",
        "replica.alter.log.dirs.io.max.bytes.per.second",
    ];
    THROTTLES.contains(&change.name.as_str())
        && [SET, APPEND].contains(&change.config_operation)
        && change.value.as_ref().is_some_and(|value| !value.trim().is_empty())
}

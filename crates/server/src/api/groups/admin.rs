//! ListGroups, DescribeGroups, ConsumerGroupDescribe and DeleteGroups.

use std::collections::BTreeSet;
use std::sync::Arc;

use odraz_coordinator::{GroupShard, Turn};
use odraz_wire::messages::consumer_group_describe::{
    self, ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse,
};
use odraz_wire::messages::delete_groups::*;
use odraz_wire::messages::describe_groups::{self, DescribeGroupsRequest, DescribeGroupsResponse};
use odraz_wire::messages::list_groups::*;
use odraz_wire::{ApiError, ErrorCode};

use super::check_group_id;
use crate::api::Call;

/// The ACL operations that apply to a group, as a bit set. The guard removes those denied.
const GROUP_OPERATIONS: i32 = 0b1101_0100_1000;
/// Before it, DescribeGroups calls an unknown group dead, without an error.
const FIRST_VERSION_WITH_NOT_FOUND: i16 = 6;

pub async fn list(call: &Call<'_>, request: ListGroupsRequest) -> ListGroupsResponse {
    let request = Arc::new(request);
    let shards = call.node.groups.read_all(call.node, move |shard| shard.list(&request)).await;
    match shards.into_iter().collect::<Result<Vec<_>, _>>() {
        Ok(groups) => ListGroupsResponse { groups: groups.concat(), ..Default::default() },
        // A part of the list would pass for all of it.
        Err(_) => {
            ListGroupsResponse { error_code: ErrorCode::COORDINATOR_NOT_AVAILABLE, ..Default::default() }
        }
    }
}

/// Runs an operation once on each of the named groups.
pub async fn for_each<T: Send + 'static>(
    call: &Call<'_>,
    mut ids: Vec<String>,
    operation: fn(&mut GroupShard, &str, &mut Turn<'_>) -> Result<T, ApiError>,
) -> Vec<(String, Result<T, ApiError>)> {
    let mut seen = BTreeSet::new();
    ids.retain(|id| seen.insert(id.clone()));
    let ask = |id: &String| {
        let own = id.clone();
        call.node.groups.ask(call.node, id, move |shard, turn| operation(shard, &own, turn))
    };
    let replies: Vec<_> = ids.iter().map(ask).collect();
    ids.into_iter().zip(futures_util::future::join_all(replies).await).collect()
}

pub fn operations(are_wanted: bool) -> i32 {
    if are_wanted { GROUP_OPERATIONS } else { i32::MIN }
}

pub async fn describe_classic(call: &Call<'_>, request: DescribeGroupsRequest) -> DescribeGroupsResponse {
    use describe_groups::DescribedGroup;
    let authorized_operations = operations(request.include_authorized_operations);
    let described = for_each(call, request.groups, |shard, id, _| shard.describe_classic(id)).await;
    let groups = described.into_iter().map(|(group_id, result)| match result {
        Ok(group) => DescribedGroup { authorized_operations, ..group },
        Err(ApiError { code, message }) => {
            let is_dead = code == ErrorCode::GROUP_ID_NOT_FOUND;
            DescribedGroup {
                error_code: if is_dead && call.version < FIRST_VERSION_WITH_NOT_FOUND {
                    ErrorCode::NONE
                } else {
                    code
                },
                error_message: Some(message),
                group_id,
                group_state: if is_dead { "Dead" } else { "" }.to_owned(),
                ..Default::default()
            }
        }
    });
    DescribeGroupsResponse { groups: groups.collect(), ..Default::default() }
}

pub async fn describe_consumer(
    call: &Call<'_>,
    request: ConsumerGroupDescribeRequest,
) -> ConsumerGroupDescribeResponse {
    use consumer_group_describe::DescribedGroup;
    let authorized_operations = operations(request.include_authorized_operations);
    let described = for_each(call, request.group_ids, |shard, id, turn| {
        check_group_id(id)?;
        shard.describe_consumer(id, turn.image)
    });
    let groups = described.await.into_iter().map(|(group_id, result)| match result {
        Ok(group) => DescribedGroup { authorized_operations, ..group },
        Err(error) => DescribedGroup {
            error_code: error.code,
            error_message: Some(error.message),
            group_id,
            ..Default::default()
        },
    });
    ConsumerGroupDescribeResponse { groups: groups.collect(), ..Default::default() }
}

pub async fn delete(call: &Call<'_>, request: DeleteGroupsRequest) -> DeleteGroupsResponse {
    let deleted = for_each(call, request.groups_names, GroupShard::delete).await;
    let results = deleted.into_iter().map(|(group_id, result)| {
        let (error_code, error_message) = ApiError::fields(&result);
        DeletableGroupResult { group_id, error_code, error_message }
    });
    DeleteGroupsResponse { results: results.collect(), ..Default::default() }
}

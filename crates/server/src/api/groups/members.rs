//! JoinGroup, SyncGroup, Heartbeat, LeaveGroup and ConsumerGroupHeartbeat.

use odraz_coordinator::{Client, Identity};
use odraz_wire::messages::consumer_group_heartbeat::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse,
};
use odraz_wire::messages::heartbeat::*;
use odraz_wire::messages::join_group::*;
use odraz_wire::messages::leave_group::*;
use odraz_wire::messages::sync_group::*;

use super::check_group_id;
use crate::api::Call;

const FIRST_VERSION_WITH_MANY_LEAVERS: i16 = 3;

pub fn client(call: &Call<'_>) -> Client {
    // The slash is how Java prints an address, and tools expect it.
    let host = format!("/{}", call.peer.address.ip().to_canonical());
    let identity = call.access.identity().map(|(principal, address)| Identity {
        principal: principal.to_string(),
        address: address.to_string(),
        is_allowed_by_default: call.node.settings.access.allows_everyone_without_acl,
    });
    Client { id: call.client_id.to_owned(), host, version: call.version, identity }
}

pub async fn join(call: &Call<'_>, request: JoinGroupRequest) -> JoinGroupResponse {
    let (node, client) = (call.node, client(call));
    let (id, member_id) = (request.group_id.clone(), request.member_id.clone());
    let joined = async {
        check_group_id(&id)?;
        node.groups
            .ask_later(node, &id, |shard, responder, turn| shard.join(request, client, responder, turn))
            .await
    };
    joined.await.unwrap_or_else(|error_code| JoinGroupResponse {
        error_code,
        member_id,
        ..Default::default()
    })
}

pub async fn sync(call: &Call<'_>, request: SyncGroupRequest) -> SyncGroupResponse {
    let (node, id) = (call.node, request.group_id.clone());
    let synced = async {
        check_group_id(&id)?;
        node.groups.ask_later(node, &id, |shard, responder, turn| shard.sync(request, responder, turn)).await
    };
    synced.await.unwrap_or_else(|error_code| SyncGroupResponse { error_code, ..Default::default() })
}

pub async fn heartbeat(call: &Call<'_>, request: HeartbeatRequest) -> HeartbeatResponse {
    let (node, id) = (call.node, request.group_id.clone());
    let heard = async {
        check_group_id(&id)?;
        node.groups.ask(node, &id, move |shard, turn| shard.heartbeat(&request, turn)).await
    };
    HeartbeatResponse { error_code: heard.await.err().unwrap_or_default(), ..Default::default() }
}

pub async fn leave(call: &Call<'_>, request: LeaveGroupRequest) -> LeaveGroupResponse {
    let (node, id) = (call.node, request.group_id.clone());
    let is_single = call.version < FIRST_VERSION_WITH_MANY_LEAVERS;
    let leavers = if is_single {
        vec![MemberIdentity { member_id: request.member_id, ..Default::default() }]
    } else {
        request.members
    };
    let left = async {
        check_group_id(&id)?;
        node.groups.ask(node, &id, move |shard, turn| shard.leave(&request.group_id, leavers, turn)).await
    };
    match left.await {
        Ok(members) => {
            let single = members.first().filter(|_| is_single);
            let error_code = single.map(|member| member.error_code).unwrap_or_default();
            LeaveGroupResponse { error_code, members, ..Default::default() }
        }
        Err(error_code) => LeaveGroupResponse { error_code, ..Default::default() },
    }
}

pub async fn consumer_heartbeat(
    call: &Call<'_>,
    request: ConsumerGroupHeartbeatRequest,
) -> ConsumerGroupHeartbeatResponse {
    let (node, client, id) = (call.node, client(call), request.group_id.clone());
    let heard = node.groups.ask(node, &id, |shard, turn| shard.consumer_heartbeat(request, client, turn));
    heard.await.unwrap_or_else(|error| ConsumerGroupHeartbeatResponse {
        error_code: error.code,
        error_message: Some(error.message),
        ..Default::default()
    })
}

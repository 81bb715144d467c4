//! Brings members' requests to a group of their own protocol. A group without members takes either.

use odraz_wire::messages::consumer_group_heartbeat::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse,
};
use odraz_wire::messages::heartbeat::HeartbeatRequest;
use odraz_wire::messages::join_group::{JoinGroupRequest, JoinGroupResponse};
use odraz_wire::messages::leave_group::{MemberIdentity, MemberResponse};
use odraz_wire::messages::sync_group::{SyncGroupRequest, SyncGroupResponse};
use odraz_wire::{ApiError, ErrorCode};

use super::GroupShard;
use crate::classic::{refused_join, refused_sync};
use crate::consumer::{ConsumerGroup, check_heartbeat};
use crate::group::Membership;
use crate::{Client, Responder, Turn};

impl GroupShard {
    pub fn join(
        &mut self,
        request: JoinGroupRequest,
        client: Client,
        responder: Responder<JoinGroupResponse>,
        turn: &mut Turn<'_>,
    ) {
        if let Err(code) = self.check_join(&request) {
            return turn.reply(responder, refused_join(&request.member_id, code));
        }
        self.change(&request.group_id.clone(), turn, |group, settings, turn| {
            if !group.has_members() && !matches!(group.membership, Membership::Classic(_)) {
                group.clear_membership(turn);
            }
            match &mut group.membership {
                Membership::Classic(classic) => classic.join(request, client, responder, settings, turn),
                _ => turn.reply(
                    responder,
                    refused_join(&request.member_id, ErrorCode::INCONSISTENT_GROUP_PROTOCOL),
                ),
            }
        });
    }

    fn check_join(&self, request: &JoinGroupRequest) -> Result<(), ErrorCode> {
        if !self.settings.classic_session_timeouts_ms.contains(&request.session_timeout_ms) {
            return Err(ErrorCode::INVALID_SESSION_TIMEOUT);
        }
        self.check_not_shared(&request.group_id).map_err(|_| ErrorCode::INCONSISTENT_GROUP_PROTOCOL)?;
        self.check_room(&request.group_id).map_err(|error| error.code)
    }

    pub fn sync(
        &mut self,
        request: SyncGroupRequest,
        responder: Responder<SyncGroupResponse>,
        turn: &mut Turn<'_>,
    ) {
        self.change(&request.group_id.clone(), turn, |group, _, turn| match &mut group.membership {
            Membership::Classic(classic) => classic.sync(request, responder, turn),
            _ => turn.reply(responder, refused_sync(ErrorCode::UNKNOWN_MEMBER_ID)),
        });
    }

    pub fn heartbeat(&mut self, request: &HeartbeatRequest, turn: &mut Turn<'_>) -> Result<(), ErrorCode> {
        self.change(&request.group_id, turn, |group, _, turn| match &mut group.membership {
            Membership::Classic(classic) => classic.heartbeat(request, turn),
            _ => Err(ErrorCode::UNKNOWN_MEMBER_ID),
        })
    }

    pub fn leave(
        &mut self,
        group_id: &str,
        leavers: Vec<MemberIdentity>,
        turn: &mut Turn<'_>,
    ) -> Result<Vec<MemberResponse>, ErrorCode> {
        if !self.groups.contains_key(group_id) {
            return Err(ErrorCode::UNKNOWN_MEMBER_ID);
        }
        self.change(group_id, turn, |group, settings, turn| {
            let leave = |leaver: MemberIdentity| {
                let left = match &mut group.membership {
                    Membership::Classic(classic) => classic.leave(&leaver, turn),
                    Membership::Consumer(consumer) => consumer.evict(&leaver, settings, turn),
                    Membership::Share(_) => Err(ErrorCode::UNKNOWN_MEMBER_ID),
                };
                MemberResponse {
                    member_id: leaver.member_id,
                    group_instance_id: leaver.group_instance_id,
                    error_code: left.err().unwrap_or_default(),
                }
            };
            Ok(leavers.into_iter().map(leave).collect())
        })
    }

    pub fn consumer_heartbeat(
        &mut self,
        request: ConsumerGroupHeartbeatRequest,
        client: Client,
        turn: &mut Turn<'_>,
    ) -> Result<ConsumerGroupHeartbeatResponse, ApiError> {
        check_heartbeat(&request, client.version, &self.settings)?;
        self.check_room(&request.group_id)?;
        self.check_not_shared(&request.group_id)?;
        self.change(&request.group_id.clone(), turn, |group, settings, turn| {
            if let Membership::Consumer(consumer) = &mut group.membership {
                return consumer.heartbeat(request, client, settings, turn);
            }
            // Kafka's GROUP_ID_NOT_FOUND would end a client that has just been switched over from the source.
            if request.member_epoch != 0 {
                return Err(ErrorCode::UNKNOWN_MEMBER_ID.because("the group has no such member; join again"));
            }
            if group.has_members() {
                return Err(ErrorCode::GROUP_ID_NOT_FOUND.because(
                    "the group has members with group.protocol=classic; stop them all before changing the protocol",
                ));
            }
            group.clear_membership(turn);
            let mut consumer = ConsumerGroup::new(&group.id);
            let response = consumer.heartbeat(request, client, settings, turn);
            group.membership = Membership::Consumer(consumer);
            response
        })
    }
}

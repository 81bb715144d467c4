//! Who may join a classic group, and whether that takes a rebalance.

use std::collections::BTreeSet;

use odraz_settings::GroupSettings;
use odraz_wire::ErrorCode;
use odraz_wire::messages::join_group::{JoinGroupRequest, JoinGroupResponse, JoinGroupResponseMember};

use super::{ClassicGroup, Member, State};
use crate::{Client, Responder, Turn};

const FIRST_VERSION_WITH_MEMBER_ID_REQUIRED: i16 = 4;
const FIRST_VERSION_WITH_SKIP_ASSIGNMENT: i16 = 9;
/// Keeps a member ID within the length of a string, whatever the client calls itself.
const MAX_ID_PREFIX_BYTES: usize = 1024;

enum Joiner {
    /// Gets an ID, and must come back with it. A client that gives up then leaves no member behind.
    Invited(String),
    New(String),
    Known,
    /// A static member that has started again.
    Restarted {
        old_id: String,
        new_id: String,
    },
}

pub fn refused_join(member_id: &str, error_code: ErrorCode) -> JoinGroupResponse {
    JoinGroupResponse { error_code, member_id: member_id.to_owned(), ..Default::default() }
}

impl ClassicGroup {
    pub fn join(
        &mut self,
        request: JoinGroupRequest,
        client: Client,
        responder: Responder<JoinGroupResponse>,
        settings: &GroupSettings,
        turn: &mut Turn<'_>,
    ) {
        match self.admit(&request, &client, settings, turn) {
            Err(code) => turn.reply(responder, refused_join(&request.member_id, code)),
            Ok(Joiner::Invited(id)) => {
                turn.reply(responder, refused_join(&id, ErrorCode::MEMBER_ID_REQUIRED));
                self.invited.insert(id, turn.after(request.session_timeout_ms));
            }
            Ok(Joiner::New(id)) => {
                self.invited.remove(&id);
                self.protocol_type.clone_from(&request.protocol_type);
                self.update(&id, request, client, turn);
                self.hold_for_more_members(settings.initial_rebalance_delay_ms, turn);
                self.await_generation(&id, responder, turn);
            }
            Ok(Joiner::Known) => {
                let id = request.member_id.clone();
                let is_same = self.members.get(&id).is_some_and(|known| known.protocols == request.protocols);
                self.update(&id, request, client, turn);
                match self.state {
                    // It has missed the reply. A leader, though, joins again to have partitions dealt anew.
                    State::Completing if is_same => turn.reply(responder, self.joined(&id)),
                    State::Stable if is_same && !self.is_led_by(&id) => {
                        turn.reply(responder, self.joined(&id))
                    }
                    _ => self.await_generation(&id, responder, turn),
                }
            }
            Ok(Joiner::Restarted { old_id, new_id }) => {
                let version = client.version;
                self.rename(&old_id, &new_id, turn);
                self.update(&new_id, request, client, turn);
                if self.state == State::Stable && self.choose_protocol() == self.protocol {
                    self.store(turn);
                    turn.reply(responder, self.resumed(old_id, &new_id, version));
                } else {
                    self.await_generation(&new_id, responder, turn);
                }
            }
        }
    }

    fn admit(
        &mut self,
        request: &JoinGroupRequest,
        client: &Client,
        settings: &GroupSettings,
        turn: &Turn<'_>,
    ) -> Result<Joiner, ErrorCode> {
        if !self.accepts_protocols(request) {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        let instance_id = request.group_instance_id.as_deref();
        if instance_id.is_none() && self.invited.contains_key(&request.member_id) {
            return Ok(Joiner::New(request.member_id.clone()));
        }
        if !request.member_id.is_empty() {
            return self.member(&request.member_id, instance_id).map(|_| Joiner::Known);
        }
        let prefix = instance_id.unwrap_or(&client.id);
        let prefix = &prefix[..prefix.floor_char_boundary(MAX_ID_PREFIX_BYTES)];
        let new_id = format!("{prefix}-{}", (turn.random_id)());
        if let Some(old_id) = instance_id.and_then(|id| self.static_member_id(id)) {
            Ok(Joiner::Restarted { old_id: old_id.clone(), new_id })
        } else if self.members.len() + self.invited.len() >= settings.classic_max_size {
            Err(ErrorCode::GROUP_MAX_SIZE_REACHED)
        } else if instance_id.is_none() && client.version >= FIRST_VERSION_WITH_MEMBER_ID_REQUIRED {
            Ok(Joiner::Invited(new_id))
        } else {
            Ok(Joiner::New(new_id))
        }
    }

    fn accepts_protocols(&self, request: &JoinGroupRequest) -> bool {
        if self.members.is_empty() {
            return !request.protocol_type.is_empty() && !request.protocols.is_empty();
        }
        let common = self.common_protocols();
        request.protocol_type == self.protocol_type
            && request.protocols.iter().any(|protocol| common.contains(&*protocol.name))
    }

    pub(super) fn common_protocols(&self) -> BTreeSet<&str> {
        let each =
            self.members.values().map(|member| member.protocols.iter().map(|known| &*known.name).collect());
        each.reduce(|common: BTreeSet<&str>, own| &common & &own).unwrap_or_default()
    }

    fn update(&mut self, member_id: &str, request: JoinGroupRequest, client: Client, turn: &Turn<'_>) {
        let member = self
            .members
            .entry(member_id.to_owned())
            .or_insert_with(|| Member { instance_id: request.group_instance_id, ..Member::default() });
        member.client = client;
        member.protocols = request.protocols;
        member.session_timeout_ms = request.session_timeout_ms;
        // Version 0 has one timeout for both.
        member.rebalance_timeout_ms = if request.rebalance_timeout_ms < 0 {
            request.session_timeout_ms
        } else {
            request.rebalance_timeout_ms
        };
        member.keep_alive(turn);
    }

    fn rename(&mut self, old_id: &str, new_id: &str, turn: &mut Turn<'_>) {
        let Some(mut member) = self.members.remove(old_id) else { return };
        member.refuse_waiting(old_id, ErrorCode::FENCED_INSTANCE_ID, turn);
        self.members.insert(new_id.to_owned(), member);
        if self.is_led_by(old_id) {
            self.leader = Some(new_id.to_owned());
        }
    }

    pub(super) fn is_led_by(&self, member_id: &str) -> bool {
        self.leader.as_deref() == Some(member_id)
    }

    /// The reply that admits a member to the current generation.
    pub(super) fn joined(&self, member_id: &str) -> JoinGroupResponse {
        let describe = |(id, member): (&String, &Member)| JoinGroupResponseMember {
            member_id: id.clone(),
            group_instance_id: member.instance_id.clone(),
            metadata: member.metadata(self.protocol.as_deref()).cloned().unwrap_or_default(),
        };
        JoinGroupResponse {
            generation_id: self.generation,
            protocol_type: Some(self.protocol_type.clone()),
            protocol_name: self.protocol.clone(),
            leader: self.leader.clone().unwrap_or_default(),
            member_id: member_id.to_owned(),
            members: if self.is_led_by(member_id) {
                self.members.iter().map(describe).collect()
            } else {
                Vec::new()
            },
            ..Default::default()
        }
    }

    /// The reply to a static member that gets its old assignment back. A leader must not compute a new one.
    fn resumed(&self, old_id: String, new_id: &str, version: i16) -> JoinGroupResponse {
        let joined = self.joined(new_id);
        if !self.is_led_by(new_id) {
            joined
        } else if version >= FIRST_VERSION_WITH_SKIP_ASSIGNMENT {
            JoinGroupResponse { skip_assignment: true, ..joined }
        } else {
            JoinGroupResponse { leader: old_id, members: Vec::new(), ..joined }
        }
    }
}

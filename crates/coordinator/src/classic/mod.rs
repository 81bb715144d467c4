//! Groups that rebalance with JoinGroup and SyncGroup, and whose leader computes the assignment.
//!
//! Only settled generations are stored. A rebalance that a move of the coordinator cuts short starts again.

mod join;
mod rebalance;
mod stored;

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use odraz_wire::messages::describe_groups::{DescribedGroup, DescribedGroupMember};
use odraz_wire::messages::heartbeat::HeartbeatRequest;
use odraz_wire::messages::join_group::{JoinGroupRequestProtocol, JoinGroupResponse};
use odraz_wire::messages::leave_group::MemberIdentity;
use odraz_wire::messages::offset_commit::OffsetCommitRequest;
use odraz_wire::messages::sync_group::SyncGroupResponse;
use odraz_wire::{Decoder, ErrorCode, Wire};

use crate::group::CONSUMER_PROTOCOL_TYPE;
use crate::{Client, Responder, Turn};
pub use join::refused_join;
pub use rebalance::refused_sync;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Empty,
    /// Members are joining. A first generation is held open until `hold_until_ms`, for more to arrive.
    Preparing {
        deadline_ms: i64,
        hold_until_ms: Option<i64>,
    },
    /// The leader is computing the assignment.
    Completing,
    Stable,
}

#[derive(Default)]
pub struct ClassicGroup {
    id: String,
    state: State,
    protocol_type: String,
    protocol: Option<String>,
    generation: i32,
    leader: Option<String>,
    members: BTreeMap<String, Member>,
    /// Member IDs that were handed out with MEMBER_ID_REQUIRED, and until when each may be used.
    invited: BTreeMap<String, i64>,
    /// When the group was last stored, if it was.
    stored_at_ms: Option<i64>,
}

#[derive(Default)]
struct Member {
    instance_id: Option<String>,
    client: Client,
    rebalance_timeout_ms: i32,
    session_timeout_ms: i32,
    /// In its order of preference.
    protocols: Vec<JoinGroupRequestProtocol>,
    assignment: Bytes,
    session_deadline_ms: i64,
    /// Set until it has asked for its assignment in this generation.
    sync_deadline_ms: Option<i64>,
    joining: Option<Responder<JoinGroupResponse>>,
    syncing: Option<Responder<SyncGroupResponse>>,
}

impl Member {
    fn metadata(&self, protocol: Option<&str>) -> Option<&Bytes> {
        self.protocols.iter().find(|known| Some(&*known.name) == protocol).map(|known| &known.metadata)
    }

    fn keep_alive(&mut self, turn: &Turn<'_>) {
        self.session_deadline_ms = turn.after(self.session_timeout_ms);
    }

    /// A member that waits for a reply cannot send heartbeats, and so has no deadline.
    fn deadline_ms(&self) -> Option<i64> {
        let deadline_ms = self.session_deadline_ms.min(self.sync_deadline_ms.unwrap_or(i64::MAX));
        (self.joining.is_none() && self.syncing.is_none()).then_some(deadline_ms)
    }

    fn refuse_waiting(&mut self, member_id: &str, code: ErrorCode, turn: &mut Turn<'_>) {
        if let Some(responder) = self.joining.take() {
            turn.reply(responder, refused_join(member_id, code));
        }
        if let Some(responder) = self.syncing.take() {
            turn.reply(responder, refused_sync(code));
        }
    }
}

impl ClassicGroup {
    pub fn new(id: &str) -> Self {
        Self { id: id.to_owned(), ..Self::default() }
    }

    pub fn has_members(&self) -> bool {
        !self.members.is_empty()
    }

    pub fn is_blank(&self) -> bool {
        self.members.is_empty() && self.invited.is_empty() && self.stored_at_ms.is_none()
    }

    pub fn protocol_type(&self) -> &str {
        &self.protocol_type
    }

    pub fn changed_at_ms(&self) -> i64 {
        self.stored_at_ms.unwrap_or(0)
    }

    pub fn state_name(&self) -> &'static str {
        match self.state {
            State::Empty => "Empty",
            State::Preparing { .. } => "PreparingRebalance",
            State::Completing => "CompletingRebalance",
            State::Stable => "Stable",
        }
    }

    fn static_member_id(&self, instance_id: &str) -> Option<&String> {
        let mut members = self.members.iter();
        members.find(|(_, member)| member.instance_id.as_deref() == Some(instance_id)).map(|(id, _)| id)
    }

    fn member(&mut self, member_id: &str, instance_id: Option<&str>) -> Result<&mut Member, ErrorCode> {
        if let Some(instance_id) = instance_id
            && self.static_member_id(instance_id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)? != member_id
        {
            return Err(ErrorCode::FENCED_INSTANCE_ID);
        }
        self.members.get_mut(member_id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)
    }

    /// Checks that a request comes from a member of this generation, which counts as a sign of life.
    fn hear_from(
        &mut self,
        member_id: &str,
        instance_id: Option<&str>,
        generation: i32,
        turn: &Turn<'_>,
    ) -> Result<(), ErrorCode> {
        let is_current = generation == self.generation;
        let member = self.member(member_id, instance_id)?;
        is_current.then(|| member.keep_alive(turn)).ok_or(ErrorCode::ILLEGAL_GENERATION)
    }

    pub fn heartbeat(&mut self, request: &HeartbeatRequest, turn: &Turn<'_>) -> Result<(), ErrorCode> {
        self.hear_from(
            &request.member_id,
            request.group_instance_id.as_deref(),
            request.generation_id,
            turn,
        )?;
        match self.state {
            State::Preparing { .. } => Err(ErrorCode::REBALANCE_IN_PROGRESS),
            _ => Ok(()),
        }
    }

    pub fn check_commit(&mut self, request: &OffsetCommitRequest, turn: &Turn<'_>) -> Result<(), ErrorCode> {
        let generation = request.generation_id_or_member_epoch;
        self.hear_from(&request.member_id, request.group_instance_id.as_deref(), generation, turn)?;
        match self.state {
            State::Completing => Err(ErrorCode::REBALANCE_IN_PROGRESS),
            _ => Ok(()),
        }
    }

    pub fn leave(&mut self, leaver: &MemberIdentity, turn: &mut Turn<'_>) -> Result<(), ErrorCode> {
        let instance_id = leaver.group_instance_id.as_deref();
        if self.invited.remove(&leaver.member_id).is_none() {
            // An operator removes a static member by its instance ID alone.
            let by_instance = instance_id.filter(|_| leaver.member_id.is_empty());
            let member_id = by_instance.and_then(|id| self.static_member_id(id)).unwrap_or(&leaver.member_id);
            let member_id = member_id.clone();
            self.member(&member_id, instance_id)?;
            self.remove(&member_id, turn);
        }
        self.try_complete_join(turn);
        Ok(())
    }

    pub fn subscribed_topics(&self) -> Option<BTreeSet<String>> {
        let mut topics = BTreeSet::new();
        for member in self.members.values() {
            let metadata = member.metadata(self.protocol.as_deref());
            let metadata = metadata.filter(|_| self.protocol_type == CONSUMER_PROTOCOL_TYPE)?;
            // Every version of a subscription starts with its number and the topics.
            let mut decoder = Decoder::new(metadata.clone(), 0, false);
            i16::decode(&mut decoder).ok()?;
            topics.extend(Vec::<String>::decode(&mut decoder).ok()?);
        }
        Some(topics)
    }

    pub fn describe(&self) -> DescribedGroup {
        let is_stable = self.state == State::Stable;
        let protocol = self.protocol.as_deref().filter(|_| is_stable);
        let describe = |(id, member): (&String, &Member)| DescribedGroupMember {
            member_id: id.clone(),
            group_instance_id: member.instance_id.clone(),
            client_id: member.client.id.clone(),
            client_host: member.client.host.clone(),
            member_metadata: member.metadata(protocol).cloned().unwrap_or_default(),
            member_assignment: if is_stable { member.assignment.clone() } else { Bytes::new() },
        };
        DescribedGroup {
            group_id: self.id.clone(),
            group_state: self.state_name().to_owned(),
            protocol_type: self.protocol_type.clone(),
            protocol_data: protocol.unwrap_or_default().to_owned(),
            members: self.members.iter().map(describe).collect(),
            ..Default::default()
        }
    }
}

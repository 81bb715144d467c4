//! The two rounds of a rebalance, and the timers that bound them.

use std::collections::BTreeMap;

use bytes::Bytes;
use odraz_wire::ErrorCode;
use odraz_wire::messages::join_group::JoinGroupResponse;
use odraz_wire::messages::sync_group::{SyncGroupRequest, SyncGroupResponse};

use super::{ClassicGroup, Member, State, refused_join};
use crate::{Responder, Turn};

pub fn refused_sync(error_code: ErrorCode) -> SyncGroupResponse {
    SyncGroupResponse { error_code, ..Default::default() }
}

impl ClassicGroup {
    fn rebalance_deadline_ms(&self, turn: &Turn<'_>) -> i64 {
        turn.after(self.members.values().map(|member| member.rebalance_timeout_ms).max().unwrap_or(0))
    }

    /// Lets members that start together share the first generation.
    pub(super) fn hold_for_more_members(&mut self, delay_ms: i32, turn: &Turn<'_>) {
        let deadline_ms = match self.state {
            State::Empty => self.rebalance_deadline_ms(turn),
            State::Preparing { deadline_ms, hold_until_ms: Some(_) } => deadline_ms,
            _ => return,
        };
        self.state = State::Preparing { deadline_ms, hold_until_ms: Some(turn.after(delay_ms)) };
    }

    fn prepare(&mut self, turn: &mut Turn<'_>) {
        if matches!(self.state, State::Preparing { .. }) {
            return;
        }
        for member in self.members.values_mut() {
            member.sync_deadline_ms = None;
            if let Some(responder) = member.syncing.take() {
                member.keep_alive(turn);
                turn.reply(responder, refused_sync(ErrorCode::REBALANCE_IN_PROGRESS));
            }
        }
        self.state = State::Preparing { deadline_ms: self.rebalance_deadline_ms(turn), hold_until_ms: None };
    }

    pub(super) fn await_generation(
        &mut self,
        member_id: &str,
        responder: Responder<JoinGroupResponse>,
        turn: &mut Turn<'_>,
    ) {
        self.prepare(turn);
        if let Some(earlier) =
            self.members.get_mut(member_id).and_then(|member| member.joining.replace(responder))
        {
            turn.reply(earlier, refused_join(member_id, ErrorCode::REBALANCE_IN_PROGRESS));
        }
        self.try_complete_join(turn);
    }

    pub(super) fn remove(&mut self, member_id: &str, turn: &mut Turn<'_>) {
        if let Some(mut member) = self.members.remove(member_id) {
            member.refuse_waiting(member_id, ErrorCode::UNKNOWN_MEMBER_ID, turn);
            self.prepare(turn);
        }
    }

    pub(super) fn try_complete_join(&mut self, turn: &mut Turn<'_>) {
        let State::Preparing { deadline_ms, hold_until_ms } = self.state else { return };
        let hold_until_ms = hold_until_ms.filter(|&until_ms| until_ms > turn.now_ms);
        self.state = State::Preparing { deadline_ms, hold_until_ms };
        let have_all_joined =
            self.invited.is_empty() && self.members.values().all(|member| member.joining.is_some());
        if turn.now_ms >= deadline_ms {
            // A static member keeps its place until its session ends.
            self.members.retain(|_, member| member.joining.is_some() || member.instance_id.is_some());
        } else if self.has_members() && (hold_until_ms.is_some() || !have_all_joined) {
            return;
        }
        let joined = self.members.iter().filter(|(_, member)| member.joining.is_some()).map(|(id, _)| id);
        let leader = joined.min_by_key(|id| !self.is_led_by(id)).cloned();
        if leader.is_none() && self.has_members() {
            // Nobody could lead, so wait until one joins or the last session ends.
            let last_session_ms = self.members.values().map(|member| member.session_deadline_ms).max();
            let deadline_ms = self.rebalance_deadline_ms(turn).max(last_session_ms.unwrap_or(0));
            self.state = State::Preparing { deadline_ms, hold_until_ms: None };
            return;
        }
        self.leader = leader;
        self.start_generation(turn);
    }

    fn start_generation(&mut self, turn: &mut Turn<'_>) {
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        self.protocol = self.choose_protocol();
        if self.members.is_empty() {
            self.state = State::Empty;
            return self.store(turn);
        }
        self.state = State::Completing;
        let sync_deadline_ms = self.rebalance_deadline_ms(turn);
        let mut waiting = Vec::new();
        for (id, member) in &mut self.members {
            if let Some(responder) = member.joining.take() {
                member.keep_alive(turn);
                member.sync_deadline_ms = Some(sync_deadline_ms);
                waiting.push((id.clone(), responder));
            }
        }
        for (id, responder) in waiting {
            turn.reply(responder, self.joined(&id));
        }
    }

    /// Each member votes for its favourite among the protocols that all support.
    pub(super) fn choose_protocol(&self) -> Option<String> {
        let common = self.common_protocols();
        let mut votes = BTreeMap::<&str, usize>::new();
        for member in self.members.values() {
            if let Some(favourite) = member.protocols.iter().find(|known| common.contains(&*known.name)) {
                *votes.entry(&favourite.name).or_default() += 1;
            }
        }
        let winner =
            votes.into_iter().max_by_key(|&(name, count)| (count, self.protocol.as_deref() == Some(name)));
        winner.map(|(name, _)| name.to_owned())
    }

    pub fn sync(
        &mut self,
        request: SyncGroupRequest,
        responder: Responder<SyncGroupResponse>,
        turn: &mut Turn<'_>,
    ) {
        if let Err(code) = self.check_sync(&request, turn) {
            return turn.reply(responder, refused_sync(code));
        }
        let Some(member) = self.members.get_mut(&request.member_id) else { return };
        member.sync_deadline_ms = None;
        if let Some(earlier) = member.syncing.replace(responder) {
            turn.reply(earlier, refused_sync(ErrorCode::REBALANCE_IN_PROGRESS));
        }
        if self.state == State::Completing && self.is_led_by(&request.member_id) {
            let mut given: BTreeMap<String, Bytes> =
                request.assignments.into_iter().map(|given| (given.member_id, given.assignment)).collect();
            for (id, member) in &mut self.members {
                member.assignment = given.remove(id).unwrap_or_default();
            }
            self.state = State::Stable;
            self.store(turn);
        }
        if self.state == State::Stable {
            self.hand_out_assignments(turn);
        }
    }

    fn check_sync(&mut self, request: &SyncGroupRequest, turn: &Turn<'_>) -> Result<(), ErrorCode> {
        self.hear_from(
            &request.member_id,
            request.group_instance_id.as_deref(),
            request.generation_id,
            turn,
        )?;
        if request.protocol_type.as_ref().is_some_and(|given| *given != self.protocol_type)
            || (request.protocol_name.is_some() && request.protocol_name != self.protocol)
        {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        match self.state {
            State::Preparing { .. } => Err(ErrorCode::REBALANCE_IN_PROGRESS),
            _ => Ok(()),
        }
    }

    fn hand_out_assignments(&mut self, turn: &mut Turn<'_>) {
        for member in self.members.values_mut() {
            let Some(responder) = member.syncing.take() else { continue };
            member.keep_alive(turn);
            let response = SyncGroupResponse {
                protocol_type: Some(self.protocol_type.clone()),
                protocol_name: self.protocol.clone(),
                assignment: member.assignment.clone(),
                ..Default::default()
            };
            turn.reply(responder, response);
        }
    }

    pub fn next_deadline_ms(&self) -> Option<i64> {
        let join_ms = match self.state {
            State::Preparing { deadline_ms, hold_until_ms } => {
                Some(deadline_ms.min(hold_until_ms.unwrap_or(i64::MAX)))
            }
            _ => None,
        };
        self.members
            .values()
            .filter_map(Member::deadline_ms)
            .chain(self.invited.values().copied())
            .chain(join_ms)
            .min()
    }

    pub fn tick(&mut self, turn: &mut Turn<'_>) {
        self.invited.retain(|_, until_ms| *until_ms > turn.now_ms);
        let is_overdue = |member: &Member| member.deadline_ms().is_some_and(|at_ms| at_ms <= turn.now_ms);
        let overdue: Vec<String> =
            self.members.iter().filter(|(_, member)| is_overdue(member)).map(|(id, _)| id.clone()).collect();
        for id in overdue {
            self.remove(&id, turn);
        }
        self.try_complete_join(turn);
    }
}

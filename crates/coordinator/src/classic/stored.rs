//! A classic group to and from its record.

use odraz_wire::messages::join_group::JoinGroupRequestProtocol;

use super::{ClassicGroup, Member, State};
use crate::records::{self, ClassicMemberValue, ClassicValue};
use crate::{Client, Turn};

impl ClassicGroup {
    pub(super) fn store(&mut self, turn: &mut Turn<'_>) {
        let stored = |(id, member): (&String, &Member)| ClassicMemberValue {
            member_id: id.clone(),
            instance_id: member.instance_id.clone(),
            client_id: member.client.id.clone(),
            client_host: member.client.host.clone(),
            rebalance_timeout_ms: member.rebalance_timeout_ms,
            session_timeout_ms: member.session_timeout_ms,
            subscription: member.metadata(self.protocol.as_deref()).cloned().unwrap_or_default(),
            assignment: member.assignment.clone(),
        };
        let value = ClassicValue {
            protocol_type: self.protocol_type.clone(),
            generation: self.generation,
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            changed_at_ms: turn.wall_ms,
            members: self.members.iter().map(stored).collect(),
        };
        self.stored_at_ms = Some(turn.wall_ms);
        turn.write(records::classic(self.id.clone(), Some(&value)));
    }

    pub fn erase(&self, turn: &mut Turn<'_>) {
        if self.stored_at_ms.is_some() {
            turn.write(records::classic(self.id.clone(), None));
        }
    }

    pub fn restore(id: &str, value: ClassicValue) -> Self {
        let protocol = value.protocol.clone().unwrap_or_default();
        let restored = |stored: ClassicMemberValue| {
            let member = Member {
                instance_id: stored.instance_id,
                client: Client { id: stored.client_id, host: stored.client_host, ..Client::default() },
                rebalance_timeout_ms: stored.rebalance_timeout_ms,
                session_timeout_ms: stored.session_timeout_ms,
                protocols: vec![JoinGroupRequestProtocol {
                    name: protocol.clone(),
                    metadata: stored.subscription,
                }],
                assignment: stored.assignment,
                ..Member::default()
            };
            (stored.member_id, member)
        };
        Self {
            state: if value.members.is_empty() { State::Empty } else { State::Stable },
            protocol_type: value.protocol_type,
            protocol: value.protocol,
            generation: value.generation,
            leader: value.leader,
            members: value.members.into_iter().map(restored).collect(),
            stored_at_ms: Some(value.changed_at_ms),
            ..Self::new(id)
        }
    }

    pub fn resume(&mut self, turn: &Turn<'_>) {
        self.members.values_mut().for_each(|member| member.keep_alive(turn));
    }
}

//! ConsumerGroupHeartbeat: joining, leaving, and moving one member towards its target.

use odraz_settings::GroupSettings;
use odraz_wire::messages::consumer_group_heartbeat::{
    Assignment, ConsumerGroupHeartbeatRequest as Request, ConsumerGroupHeartbeatResponse as Response,
    ResponseTopicPartitions,
};
use odraz_wire::messages::leave_group::MemberIdentity;
use odraz_wire::{ApiError, ErrorCode};

use super::ConsumerGroup;
use super::targets::compile;
use crate::records::{Gain, MemberValue, Partitions};
use crate::{Client, Turn};

const JOIN_EPOCH: i32 = 0;
/// A static member that leaves with this epoch keeps its partitions for its next start.
const AWAY_EPOCH: i32 = -2;

/// The checks that need no group.
pub fn check_heartbeat(request: &Request, version: i16, settings: &GroupSettings) -> Result<(), ApiError> {
    let is_blank = |text: &Option<String>| text.as_ref().is_some_and(|text| text.trim().is_empty());
    let joins = request.member_epoch == JOIN_EPOCH;
    let has_subscription =
        request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some();
    let faults = [
        (request.member_id.trim().is_empty() && (version > 0 || !joins), "the member ID is empty"),
        (request.group_id.trim().is_empty(), "the group ID is empty"),
        (is_blank(&request.instance_id), "the instance ID is empty"),
        (is_blank(&request.rack_id), "the rack ID is empty"),
        (request.member_epoch < AWAY_EPOCH, "the member epoch is below -2"),
        (
            request.member_epoch == AWAY_EPOCH && request.instance_id.is_none(),
            "epoch -2 needs an instance ID",
        ),
        (joins && request.rebalance_timeout_ms < 0, "a member that joins must give its rebalance timeout"),
        (
            joins && request.topic_partitions.as_ref().is_none_or(|owned| !owned.is_empty()),
            "a member that joins must give an empty list of partitions",
        ),
        (joins && !has_subscription, "a member that joins must give topics or a pattern"),
    ];
    if let Some((_, fault)) = faults.iter().find(|(applies, _)| *applies) {
        return Err(ErrorCode::INVALID_REQUEST.because(fault));
    }
    if let Some(name) = request.server_assignor.as_ref().filter(|name| !settings.assignors.contains(name)) {
        let known = settings.assignors.join(", ");
        return Err(ErrorCode::UNSUPPORTED_ASSIGNOR
            .because(format!("there is no assignor {name:?}; use one of {known}")));
    }
    request.subscribed_topic_regex.as_deref().map_or(Ok(()), |pattern| compile(pattern).map(drop))
}

impl ConsumerGroup {
    pub fn heartbeat(
        &mut self,
        request: Request,
        client: Client,
        settings: &GroupSettings,
        turn: &mut Turn<'_>,
    ) -> Result<Response, ApiError> {
        if request.member_epoch < JOIN_EPOCH {
            return self.leave(request, settings, turn);
        }
        let id = if request.member_id.is_empty() {
            (turn.random_id)().to_string()
        } else {
            request.member_id.clone()
        };
        let owned = request.topic_partitions.as_ref().map(|topics| {
            Partitions::from_topics(topics.iter().map(|topic| (topic.topic_id, &topic.partitions)))
        });
        let known = if request.member_epoch == JOIN_EPOCH {
            self.admit(&id, request.instance_id.as_deref(), settings, turn)?
        } else {
            Some(self.current_member(&request, owned.as_ref())?.clone())
        };
        // A client sends every field after an error, when it may have missed its assignment.
        let is_full = request.rebalance_timeout_ms >= 0
            && owned.is_some()
            && (request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some());
        let member = updated(known.clone().unwrap_or_default(), request, client);
        let wants_other = known.is_none_or(|known| {
            (&known.topics, &known.pattern, &known.assignor, &known.identity)
                != (&member.topics, &member.pattern, &member.assignor, &member.identity)
        });
        self.write_member(&id, Some(member), turn);
        self.retarget(wants_other, settings, turn);

        let before = self.member(&id)?;
        let after = self.reconciled(before, owned.as_ref());
        let response = Response {
            member_id: Some(id.clone()),
            member_epoch: after.epoch,
            heartbeat_interval_ms: settings.consumer_heartbeat_interval_ms,
            assignment: (is_full || after.assigned != before.assigned).then(|| assignment(&after.assigned)),
            ..Default::default()
        };
        let revokes_other = after.revoking != before.revoking;
        self.write_member(&id, Some(after), turn);
        if let Some(member) = self.members.get_mut(&id) {
            member.revocation_deadline_ms.take_if(|_| revokes_other);
            member.keep_alive(settings, turn);
        }
        Ok(response)
    }

    fn static_member(&self, instance_id: &str) -> Option<(&String, &MemberValue)> {
        let mut members = self.members.iter().map(|(id, member)| (id, &member.stored));
        members.find(|(_, member)| member.instance_id.as_deref() == Some(instance_id))
    }

    /// What a joining member starts from: its own earlier state, that of the instance it replaces, or nothing.
    fn admit(
        &mut self,
        member_id: &str,
        instance_id: Option<&str>,
        settings: &GroupSettings,
        turn: &mut Turn<'_>,
    ) -> Result<Option<MemberValue>, ApiError> {
        let own = self.member(member_id).ok();
        match instance_id.and_then(|id| self.static_member(id)) {
            Some((old_id, old)) if old_id != member_id => {
                if old.epoch != AWAY_EPOCH || own.is_some() {
                    return Err(ErrorCode::UNRELEASED_INSTANCE_ID.because(format!(
                        "member {old_id} still has this group.instance.id; stop it, or wait until its session ends"
                    )));
                }
                let (old_id, old) = (old_id.clone(), old.clone());
                self.write_member(&old_id, None, turn);
                Ok(Some(old))
            }
            _ if own.is_none() && self.members.len() >= settings.consumer_max_size => {
                let limit = settings.consumer_max_size;
                let message =
                    format!("the group has {limit} members, all that group.consumer.max.size allows");
                Err(ErrorCode::GROUP_MAX_SIZE_REACHED.because(message))
            }
            _ => Ok(own.cloned()),
        }
    }

    fn identified_member(
        &self,
        member_id: &str,
        instance_id: Option<&str>,
    ) -> Result<&MemberValue, ErrorCode> {
        match instance_id.map(|id| self.static_member(id)) {
            Some(None) => Err(ErrorCode::UNKNOWN_MEMBER_ID),
            Some(Some((id, _))) if id != member_id => Err(ErrorCode::FENCED_INSTANCE_ID),
            _ => self.member(member_id),
        }
    }

    fn current_member(
        &self,
        request: &Request,
        owned: Option<&Partitions>,
    ) -> Result<&MemberValue, ApiError> {
        let member = self.identified_member(&request.member_id, request.instance_id.as_deref())?;
        let has_missed_a_reply = request.member_epoch == member.previous_epoch
            && member.epoch != AWAY_EPOCH
            && owned.is_some_and(|owned| owned.0.is_subset(&member.assigned.0));
        if request.member_epoch == member.epoch || has_missed_a_reply {
            return Ok(member);
        }
        Err(ErrorCode::FENCED_MEMBER_EPOCH.because(format!(
            "the member is in epoch {}, not {}; it must give up its partitions and join again",
            member.epoch, request.member_epoch
        )))
    }

    fn leave(
        &mut self,
        request: Request,
        settings: &GroupSettings,
        turn: &mut Turn<'_>,
    ) -> Result<Response, ApiError> {
        let member = self.identified_member(&request.member_id, request.instance_id.as_deref())?;
        let kept = (request.member_epoch == AWAY_EPOCH).then(|| MemberValue {
            epoch: AWAY_EPOCH,
            revoking: Partitions::default(),
            ..member.clone()
        });
        let is_gone = kept.is_none();
        self.write_member(&request.member_id, kept, turn);
        if let Some(member) = self.members.get_mut(&request.member_id) {
            member.keep_alive(settings, turn);
        }
        self.retarget(is_gone, settings, turn);
        Ok(Response {
            member_id: Some(request.member_id),
            member_epoch: request.member_epoch,
            ..Default::default()
        })
    }

    /// Removes a member at an operator's word.
    pub fn evict(
        &mut self,
        leaver: &MemberIdentity,
        settings: &GroupSettings,
        turn: &mut Turn<'_>,
    ) -> Result<(), ErrorCode> {
        let instance_id = leaver.group_instance_id.as_deref();
        let by_instance =
            instance_id.filter(|_| leaver.member_id.is_empty()).and_then(|id| self.static_member(id));
        let member_id = by_instance.map_or(&leaver.member_id, |(id, _)| id).clone();
        self.identified_member(&member_id, instance_id)?;
        self.write_member(&member_id, None, turn);
        self.retarget(true, settings, turn);
        Ok(())
    }

    /// One step towards the target. A member first gives up what it loses; only then does it enter the group's
    /// epoch, and get those of its new partitions that nobody holds any more.
    fn reconciled(&self, member: &MemberValue, owned: Option<&Partitions>) -> MemberValue {
        let still_owns = |partitions: &Partitions| {
            !partitions.0.is_empty() && owned.is_none_or(|owned| !owned.0.is_disjoint(&partitions.0))
        };
        let mut next = member.clone();
        if member.is_settled(self.epoch()) || still_owns(&member.revoking) {
            return next;
        }
        next.assigned = Partitions(&member.assigned.0 & &member.target.0);
        next.revoking = Partitions(&member.assigned.0 - &member.target.0);
        if still_owns(&next.revoking) {
            return next;
        }
        next.revoking = Partitions::default();
        if member.epoch != self.epoch() {
            (next.previous_epoch, next.epoch) = (member.epoch, self.epoch());
        }
        let kept = next.assigned.0.clone();
        for partition in member.target.0.difference(&member.assigned.0) {
            if !self.holders.contains_key(partition) || member.revoking.0.contains(partition) {
                next.assigned.0.insert(*partition);
            }
        }
        next.gains.iter_mut().for_each(|gain| gain.partitions.0.retain(|id| kept.contains(id)));
        next.gains.push(Gain { epoch: next.epoch, partitions: Partitions(&next.assigned.0 - &kept) });
        next.gains.retain(|gain| !gain.partitions.0.is_empty());
        next
    }
}

/// A field that a heartbeat leaves out has not changed, except that a member that joins says all there is.
fn updated(mut member: MemberValue, request: Request, client: Client) -> MemberValue {
    if request.member_epoch == JOIN_EPOCH {
        (member.topics, member.pattern, member.assignor) = (Vec::new(), None, None);
        member.instance_id = request.instance_id;
    }
    if let Some(mut topics) = request.subscribed_topic_names {
        topics.sort();
        topics.dedup();
        member.topics = topics;
    }
    if request.rebalance_timeout_ms >= 0 {
        member.rebalance_timeout_ms = request.rebalance_timeout_ms;
    }
    let pattern = request.subscribed_topic_regex.or(member.pattern).filter(|pattern| !pattern.is_empty());
    MemberValue {
        rack_id: request.rack_id.or(member.rack_id),
        identity: client.identity.filter(|_| pattern.is_some()).unwrap_or_default(),
        pattern,
        assignor: request.server_assignor.or(member.assignor),
        client_id: client.id,
        client_host: client.host,
        ..member
    }
}

fn assignment(partitions: &Partitions) -> Assignment {
    let topics =
        partitions.by_topic().map(|(topic_id, partitions)| ResponseTopicPartitions { topic_id, partitions });
    Assignment { topic_partitions: topics.collect() }
}

//! Share groups (KIP-932). Members share partitions, so none has to give one up before another gets it.

mod deliveries;
pub(crate) mod stored;

use std::collections::{BTreeMap, BTreeSet};

use odraz_metadata::{Image, PartitionId};
use odraz_settings::ShareSettings;
use odraz_wire::messages::share_group_describe as describe;
use odraz_wire::messages::share_group_heartbeat::{
    Assignment, ShareGroupHeartbeatRequest as Request, ShareGroupHeartbeatResponse as Response,
    TopicPartitions,
};
use odraz_wire::{ApiError, ErrorCode};

use crate::offsets::Offsets;
use crate::records::{self, MemberKey, Partitions};
use crate::{Client, Turn};
pub use deliveries::{Acknowledgement, BatchSpan, Deliveries, Demand};
use stored::{ShareMemberValue, ShareValue};
pub use stored::{ShareProgress, StoredRun};

const JOIN_EPOCH: i32 = 0;
const LEAVE_EPOCH: i32 = -1;

pub struct ShareGroup {
    id: String,
    stored: Option<ShareValue>,
    members: BTreeMap<String, ShareMemberValue>,
    deadlines_ms: BTreeMap<String, i64>,
    /// The image version for which the assignment is known to be right.
    checked_version: Option<u64>,
    /// The start offset in each partition, and what is known of the records after it.
    pub starts: Offsets,
}

/// The checks that need no group.
pub fn check_heartbeat(request: &Request) -> Result<(), ApiError> {
    let has_topics = request.subscribed_topic_names.as_ref().is_some_and(|topics| !topics.is_empty());
    let faults = [
        (request.member_id.trim().is_empty(), "the member ID is empty"),
        (request.group_id.trim().is_empty(), "the group ID is empty"),
        (request.rack_id.as_ref().is_some_and(|rack| rack.trim().is_empty()), "the rack ID is empty"),
        (request.member_epoch < LEAVE_EPOCH, "the member epoch is below -1"),
        (request.member_epoch == JOIN_EPOCH && !has_topics, "a member that joins must give its topics"),
    ];
    let fault = faults.iter().find(|(applies, _)| *applies);
    fault.map_or(Ok(()), |(_, fault)| Err(ErrorCode::INVALID_REQUEST.because(fault)))
}

impl ShareGroup {
    pub fn new(id: &str) -> Self {
        Self {
            id: id.to_owned(),
            stored: None,
            members: BTreeMap::new(),
            deadlines_ms: BTreeMap::new(),
            checked_version: None,
            starts: Offsets::of_share_group(id),
        }
    }

    pub fn has_members(&self) -> bool {
        !self.members.is_empty()
    }

    pub fn is_blank(&self) -> bool {
        self.members.is_empty() && self.stored.is_none() && self.starts.is_empty()
    }

    fn epoch(&self) -> i32 {
        self.stored.as_ref().map_or(0, |stored| stored.epoch)
    }

    pub fn state_name(&self) -> &'static str {
        if self.members.is_empty() { "Empty" } else { "Stable" }
    }

    pub fn apply_group(&mut self, value: Option<ShareValue>) {
        self.stored = value;
    }

    pub fn apply_member(&mut self, member_id: &str, value: Option<ShareMemberValue>) {
        match value {
            Some(value) => drop(self.members.insert(member_id.to_owned(), value)),
            None => drop((self.members.remove(member_id), self.deadlines_ms.remove(member_id))),
        }
    }

    fn write_member(&mut self, member_id: &str, value: Option<ShareMemberValue>, turn: &mut Turn<'_>) {
        if self.members.get(member_id) != value.as_ref() {
            let key = MemberKey { group: self.id.clone(), member_id: member_id.to_owned() };
            turn.write(records::share_member(key, value.as_ref()));
            self.apply_member(member_id, value);
        }
    }

    pub fn erase(&mut self, turn: &mut Turn<'_>) {
        self.starts.remove_where(|_, _| true, turn);
        if self.stored.take().is_some() {
            turn.write(records::share(self.id.clone(), None));
        }
    }

    pub fn resume(&mut self, settings: &ShareSettings, turn: &Turn<'_>) {
        let deadline_ms = turn.after(settings.session_timeout_ms);
        self.deadlines_ms = self.members.keys().map(|id| (id.clone(), deadline_ms)).collect();
    }

    pub fn next_deadline_ms(&self) -> Option<i64> {
        self.deadlines_ms.values().copied().min()
    }

    pub fn tick(&mut self, turn: &mut Turn<'_>) {
        let overdue: Vec<_> = self.deadlines_ms.extract_if(.., |_, at_ms| *at_ms <= turn.now_ms).collect();
        overdue.iter().for_each(|(id, _)| self.write_member(id, None, turn));
        self.reassign(!overdue.is_empty(), turn);
    }

    pub fn heartbeat(
        &mut self,
        request: Request,
        client: Client,
        settings: &ShareSettings,
        turn: &mut Turn<'_>,
    ) -> Result<Response, ApiError> {
        let (id, sent_epoch) = (request.member_id, request.member_epoch);
        let known = self.admit(&id, sent_epoch, settings)?;
        let mut response =
            Response { member_id: Some(id.clone()), member_epoch: sent_epoch, ..Default::default() };
        if sent_epoch == LEAVE_EPOCH {
            self.write_member(&id, None, turn);
            self.reassign(true, turn);
            return Ok(response);
        }
        // A client sends its topics again after an error, when it may have missed its assignment.
        let is_full = request.subscribed_topic_names.is_some();
        let mut member = known.clone().unwrap_or_default();
        if let Some(topics) = request.subscribed_topic_names {
            member.topics = BTreeSet::from_iter(topics).into_iter().collect();
        }
        (member.client_id, member.client_host) = (client.id, client.host);
        member.rack_id = request.rack_id.or(member.rack_id);
        let wants_other = known.is_none_or(|known| known.topics != member.topics);
        self.write_member(&id, Some(member), turn);
        self.reassign(wants_other, turn);

        let mut member = self.members.get(&id).cloned().unwrap_or_default();
        if member.epoch != self.epoch() {
            (member.previous_epoch, member.epoch) = (sent_epoch, self.epoch());
        }
        let topics =
            member.assigned.by_topic().map(|(topic_id, partitions)| TopicPartitions { topic_id, partitions });
        response.assignment = (is_full || member.epoch != sent_epoch)
            .then(|| Assignment { topic_partitions: topics.collect() });
        (response.member_epoch, response.heartbeat_interval_ms) =
            (member.epoch, settings.heartbeat_interval_ms);
        self.write_member(&id, Some(member), turn);
        self.deadlines_ms.insert(id, turn.after(settings.session_timeout_ms));
        Ok(response)
    }

    /// What is known of the member, if it may go on.
    fn admit(
        &self,
        id: &str,
        epoch: i32,
        settings: &ShareSettings,
    ) -> Result<Option<ShareMemberValue>, ApiError> {
        match self.members.get(id) {
            None if epoch != JOIN_EPOCH => {
                Err(ErrorCode::UNKNOWN_MEMBER_ID.because("the group has no such member; join again"))
            }
            None if self.members.len() >= settings.max_size => Err(ErrorCode::GROUP_MAX_SIZE_REACHED
                .because(format!(
                    "the group has {} members, all that group.share.max.size allows",
                    settings.max_size
                ))),
            Some(member) if epoch > JOIN_EPOCH && ![member.epoch, member.previous_epoch].contains(&epoch) => {
                Err(ErrorCode::FENCED_MEMBER_EPOCH.because(format!(
                    "the member is in epoch {}, not {epoch}; it must join again",
                    member.epoch
                )))
            }
            known => Ok(known.cloned()),
        }
    }

    /// Starts a new epoch, if the members or their partitions have changed.
    fn reassign(&mut self, mut is_changed: bool, turn: &mut Turn<'_>) {
        if self.checked_version.replace(turn.image.version) == Some(turn.image.version) && !is_changed {
            return;
        }
        let hands = assign(&self.members.values().collect::<Vec<_>>(), turn.image);
        for ((id, member), assigned) in self.members.clone().into_iter().zip(hands) {
            is_changed |= member.assigned != assigned;
            self.write_member(&id, Some(ShareMemberValue { assigned, ..member }), turn);
        }
        if is_changed {
            self.raise_epoch(turn);
        }
    }

    fn raise_epoch(&mut self, turn: &mut Turn<'_>) {
        self.stored = Some(ShareValue { epoch: self.epoch().checked_add(1).unwrap_or(1) });
        turn.write(records::share(self.id.clone(), self.stored.as_ref()));
    }

    /// Makes a group that began with offsets alone outlive them.
    pub fn establish(&mut self, turn: &mut Turn<'_>) {
        if self.stored.is_none() && !self.is_blank() {
            self.raise_epoch(turn);
        }
    }

    pub fn describe(&self, image: &Image) -> describe::DescribedGroup {
        let described = |(id, member): (&String, &ShareMemberValue)| {
            let topics = member.assigned.by_topic().filter_map(|(topic_id, partitions)| {
                let topic_name = image.topics.get(&topic_id)?.name().to_owned();
                Some(describe::TopicPartitions { topic_id, topic_name, partitions })
            });
            describe::Member {
                member_id: id.clone(),
                rack_id: member.rack_id.clone(),
                member_epoch: member.epoch,
                client_id: member.client_id.clone(),
                client_host: member.client_host.clone(),
                subscribed_topic_names: member.topics.clone(),
                assignment: describe::Assignment { topic_partitions: topics.collect() },
            }
        };
        describe::DescribedGroup {
            group_id: self.id.clone(),
            group_state: self.state_name().to_owned(),
            group_epoch: self.epoch(),
            assignment_epoch: self.epoch(),
            assignor_name: "simple".to_owned(),
            members: self.members.iter().map(described).collect(),
            ..Default::default()
        }
    }
}

/// Deals each topic round its subscribers, until every partition has a member and every member a partition.
fn assign(members: &[&ShareMemberValue], image: &Image) -> Vec<Partitions> {
    let mut subscribers = BTreeMap::<&str, Vec<usize>>::new();
    for (position, member) in members.iter().enumerate() {
        member.topics.iter().for_each(|name| subscribers.entry(name).or_default().push(position));
    }
    let mut hands = vec![Partitions::default(); members.len()];
    for (name, mut takers) in subscribers {
        let Some(topic) = image.topic(name) else { continue };
        takers.sort_by_key(|&taker| hands[taker].0.len());
        let count = topic.partitions.len();
        let pairs = takers.iter().cycle().zip((0..count as i32).cycle());
        for (&taker, index) in pairs.take(count.max(takers.len())) {
            hands[taker].0.insert(PartitionId { topic_id: topic.record.id, index });
        }
    }
    hands
}

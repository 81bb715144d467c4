//! Groups of the consumer protocol (KIP-848), where the coordinator assigns and each member catches up by itself.

mod assignors;
mod heartbeat;
mod targets;

use std::collections::BTreeMap;

use odraz_metadata::{Image, PartitionId};
use odraz_settings::GroupSettings;
use odraz_wire::ErrorCode;
use odraz_wire::messages::consumer_group_describe as describe;
use regex::Regex;

use crate::Turn;
use crate::records::{self, ConsumerValue, MemberKey, MemberValue, Partitions};
pub use heartbeat::check_heartbeat;

/// The `member_type` of a member that speaks this protocol.
const CONSUMER_MEMBER_TYPE: i8 = 1;

#[derive(Default)]
pub struct ConsumerGroup {
    id: String,
    stored: Option<ConsumerValue>,
    members: BTreeMap<String, Member>,
    /// How many members hold each partition. Only in the middle of a replay can it be more than one.
    holders: BTreeMap<PartitionId, usize>,
    /// The image version for which the targets are known to be right.
    checked_version: Option<u64>,
    patterns: BTreeMap<String, Regex>,
}

#[derive(Default)]
struct Member {
    stored: MemberValue,
    session_deadline_ms: i64,
    revocation_deadline_ms: Option<i64>,
}

impl Member {
    fn deadline_ms(&self) -> i64 {
        self.session_deadline_ms.min(self.revocation_deadline_ms.unwrap_or(i64::MAX))
    }

    fn keep_alive(&mut self, settings: &GroupSettings, turn: &Turn<'_>) {
        self.session_deadline_ms = turn.after(settings.consumer_session_timeout_ms);
        let deadline_ms = self.revocation_deadline_ms.unwrap_or(turn.after(self.stored.rebalance_timeout_ms));
        self.revocation_deadline_ms = (!self.stored.revoking.0.is_empty()).then_some(deadline_ms);
    }
}

impl MemberValue {
    fn held(&self) -> impl Iterator<Item = &PartitionId> {
        self.assigned.0.union(&self.revoking.0)
    }

    fn is_settled(&self, group_epoch: i32) -> bool {
        self.epoch == group_epoch && self.revoking.0.is_empty() && self.assigned == self.target
    }
}

impl ConsumerGroup {
    pub fn new(id: &str) -> Self {
        Self { id: id.to_owned(), ..Self::default() }
    }

    pub fn has_members(&self) -> bool {
        !self.members.is_empty()
    }

    pub fn is_blank(&self) -> bool {
        self.members.is_empty() && self.stored.is_none()
    }

    pub fn changed_at_ms(&self) -> i64 {
        self.stored.as_ref().map_or(0, |stored| stored.changed_at_ms)
    }

    fn epoch(&self) -> i32 {
        self.stored.as_ref().map_or(0, |stored| stored.epoch)
    }

    pub fn state_name(&self) -> &'static str {
        if self.members.is_empty() {
            "Empty"
        } else if self.members.values().all(|member| member.stored.is_settled(self.epoch())) {
            "Stable"
        } else {
            "Reconciling"
        }
    }

    pub fn apply_group(&mut self, value: Option<ConsumerValue>) {
        self.stored = value;
    }

    pub fn apply_member(&mut self, member_id: &str, value: Option<MemberValue>) {
        let old = self.members.remove(member_id).unwrap_or_default();
        for partition in old.stored.held() {
            if let Some(count) = self.holders.remove(partition).filter(|&count| count > 1) {
                self.holders.insert(*partition, count - 1);
            }
        }
        if let Some(stored) = value {
            stored.held().for_each(|partition| *self.holders.entry(*partition).or_default() += 1);
            self.members.insert(member_id.to_owned(), Member { stored, ..old });
        }
    }

    /// Stores a member, unless that changes nothing.
    fn write_member(&mut self, member_id: &str, value: Option<MemberValue>, turn: &mut Turn<'_>) {
        if self.members.get(member_id).map(|member| &member.stored) != value.as_ref() {
            let key = MemberKey { group: self.id.clone(), member_id: member_id.to_owned() };
            turn.write(records::member(key, value.as_ref()));
            self.apply_member(member_id, value);
        }
    }

    pub fn erase(&self, turn: &mut Turn<'_>) {
        if self.stored.is_some() {
            turn.write(records::consumer(self.id.clone(), None));
        }
    }

    pub fn resume(&mut self, settings: &GroupSettings, turn: &Turn<'_>) {
        self.members.values_mut().for_each(|member| member.keep_alive(settings, turn));
    }

    pub fn next_deadline_ms(&self) -> Option<i64> {
        self.members.values().map(Member::deadline_ms).min()
    }

    pub fn tick(&mut self, settings: &GroupSettings, turn: &mut Turn<'_>) {
        let overdue = self.members.iter().filter(|(_, member)| member.deadline_ms() <= turn.now_ms);
        let overdue: Vec<String> = overdue.map(|(id, _)| id.clone()).collect();
        overdue.iter().for_each(|id| self.write_member(id, None, turn));
        self.retarget(!overdue.is_empty(), settings, turn);
    }

    fn member(&self, member_id: &str) -> Result<&MemberValue, ErrorCode> {
        self.members.get(member_id).map(|member| &member.stored).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)
    }

    pub fn check_fetch(&self, member_id: &str, epoch: i32) -> Result<(), ErrorCode> {
        if self.member(member_id)?.epoch == epoch { Ok(()) } else { Err(ErrorCode::STALE_MEMBER_EPOCH) }
    }

    /// A commit that crossed a heartbeat counts, if the member has held its partitions ever since that epoch.
    pub fn check_commit(
        &self,
        member_id: &str,
        epoch: i32,
        mut partitions: impl Iterator<Item = PartitionId>,
    ) -> Result<(), ErrorCode> {
        let member = self.member(member_id)?;
        let has_held =
            |id| member.gains.iter().any(|gain| gain.epoch <= epoch && gain.partitions.0.contains(&id));
        if epoch == member.epoch || (epoch < member.epoch && partitions.all(has_held)) {
            Ok(())
        } else {
            Err(ErrorCode::STALE_MEMBER_EPOCH)
        }
    }

    pub fn describe(&self, image: &Image) -> describe::DescribedGroup {
        let named = |partitions: &Partitions| {
            let topics = partitions.by_topic().filter_map(|(topic_id, partitions)| {
                let topic_name = image.topics.get(&topic_id)?.name().to_owned();
                Some(describe::TopicPartitions { topic_id, topic_name, partitions })
            });
            describe::Assignment { topic_partitions: topics.collect() }
        };
        let described = |(id, Member { stored, .. }): (&String, &Member)| describe::Member {
            member_id: id.clone(),
            instance_id: stored.instance_id.clone(),
            rack_id: stored.rack_id.clone(),
            member_epoch: stored.epoch,
            client_id: stored.client_id.clone(),
            client_host: stored.client_host.clone(),
            subscribed_topic_names: stored.topics.clone(),
            subscribed_topic_regex: stored.pattern.clone(),
            assignment: named(&stored.assigned),
            target_assignment: named(&stored.target),
            member_type: CONSUMER_MEMBER_TYPE,
        };
        describe::DescribedGroup {
            group_id: self.id.clone(),
            group_state: self.state_name().to_owned(),
            group_epoch: self.epoch(),
            assignment_epoch: self.epoch(),
            assignor_name: self.stored.as_ref().map(|stored| stored.assignor.clone()).unwrap_or_default(),
            members: self.members.iter().map(described).collect(),
            ..Default::default()
        }
    }
}

//! The groups of one partition of `__consumer_offsets`: finding them, their timers, and replay.

mod admin;
mod members;
mod offsets;
mod share;
mod staged;

use std::collections::{BTreeMap, BTreeSet};

use odraz_metadata::Image;
use odraz_settings::GroupSettings;
use odraz_wire::{ApiError, ErrorCode};

use crate::classic::ClassicGroup;
use crate::consumer::ConsumerGroup;
use crate::group::{Group, Membership};
use crate::offsets::has_new_cut;
use crate::records::Record;
use crate::{FormatError, Shard, Turn};
pub use staged::Stager;

pub struct GroupShard {
    settings: GroupSettings,
    groups: BTreeMap<String, Group>,
    /// The next deadline of each group that has one.
    deadlines: BTreeSet<(i64, String)>,
    next_expiry_ms: i64,
    /// By producer ID, the groups in which it may have staged offsets.
    stagers: BTreeSet<(i64, String)>,
}

impl GroupShard {
    pub fn new(settings: GroupSettings) -> Self {
        Self {
            settings,
            groups: BTreeMap::new(),
            deadlines: BTreeSet::new(),
            next_expiry_ms: 0,
            stagers: BTreeSet::new(),
        }
    }

    /// Every change to a group goes through here. One that does not exist is blank, and is kept only if it changes.
    fn change<T>(
        &mut self,
        id: &str,
        turn: &mut Turn<'_>,
        change: impl FnOnce(&mut Group, &GroupSettings, &mut Turn<'_>) -> T,
    ) -> T {
        let group = self.groups.entry(id.to_owned()).or_insert_with(|| Group::new(id));
        let (had_members, old_deadline_ms) = (group.has_members(), group.next_deadline_ms());
        let result = change(group, &turn.image.group_settings(id, &self.settings), turn);
        if had_members && !group.has_members() {
            group.positions_mut().apply_pending(turn);
        }
        if let Some(at_ms) = old_deadline_ms {
            self.deadlines.remove(&(at_ms, id.to_owned()));
        }
        self.deadlines.extend(group.next_deadline_ms().map(|at_ms| (at_ms, id.to_owned())));
        if group.is_blank() {
            self.groups.remove(id);
        }
        result
    }

    fn change_all(
        &mut self,
        turn: &mut Turn<'_>,
        change: impl Fn(&mut Group, &GroupSettings, &mut Turn<'_>),
    ) {
        for id in self.groups.keys().cloned().collect::<Vec<_>>() {
            self.change(&id, turn, &change);
        }
    }

    fn check_room(&self, id: &str) -> Result<(), ApiError> {
        if self.groups.len() < self.settings.max_groups_per_partition || self.groups.contains_key(id) {
            return Ok(());
        }
        let message = "there are as many groups as group.max.per.partition allows; delete some, or raise it";
        Err(ErrorCode::POLICY_VIOLATION.because(message))
    }

    fn restore(&mut self, id: &str, restore: impl FnOnce(&mut Group)) {
        let group = self.groups.entry(id.to_owned()).or_insert_with(|| Group::new(id));
        restore(group);
        if matches!(&group.membership, Membership::Consumer(consumer) if consumer.is_blank()) {
            group.membership = Membership::Classic(ClassicGroup::new(id));
        }
        if group.is_blank() {
            self.groups.remove(id);
        }
    }

    /// Compaction can leave a group's records in any order, and a tombstone may be for the type it had before.
    fn restore_consumer(&mut self, id: &str, is_tombstone: bool, restore: impl FnOnce(&mut ConsumerGroup)) {
        self.restore(id, |group| match &mut group.membership {
            Membership::Consumer(consumer) => restore(consumer),
            _ if is_tombstone => {}
            other => {
                let mut consumer = ConsumerGroup::new(id);
                restore(&mut consumer);
                *other = Membership::Consumer(consumer);
            }
        });
    }
}

impl Shard for GroupShard {
    fn replay(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), FormatError> {
        match Record::decode(key, value)? {
            Record::Offset(key, value) => {
                self.restore(&key.group, |group| group.offsets.apply(&key.topic, key.partition, value));
            }
            Record::Classic(id, value) => self.restore(&id, |group| match (value, &mut group.membership) {
                (Some(value), membership) => {
                    *membership = Membership::Classic(ClassicGroup::restore(&id, value))
                }
                (None, Membership::Classic(classic)) => *classic = ClassicGroup::new(&id),
                (None, _) => {}
            }),
            Record::Consumer(id, value) => {
                self.restore_consumer(&id, value.is_none(), |group| group.apply_group(value))
            }
            Record::Member(key, value) => {
                self.restore_consumer(&key.group, value.is_none(), |group| {
                    group.apply_member(&key.member_id, value)
                });
            }
            Record::Share(id, value) => {
                self.restore_share(&id, value.is_none(), |group| group.apply_group(value))
            }
            Record::ShareMember(key, value) => self.restore_share(&key.group, value.is_none(), |group| {
                group.apply_member(&key.member_id, value)
            }),
            Record::ShareStart(key, value) => self.restore_share(&key.group, value.is_none(), |group| {
                group.starts.apply(&key.topic, key.partition, value)
            }),
        }
        Ok(())
    }

    fn resume(&mut self, turn: &mut Turn<'_>) {
        let stagers = self
            .groups
            .values()
            .flat_map(|group| group.offsets.staging_producers().map(|id| (id, group.id.clone())));
        self.stagers = stagers.collect();
        self.next_expiry_ms = turn.now_ms.saturating_add(self.settings.offsets_retention_check_interval_ms);
        self.change_all(turn, |group, settings, turn| {
            group.positions_mut().follow_cuts(turn);
            group.resume(settings, turn);
            group.positions_mut().forget_deleted_topics(turn);
            if !group.has_members() {
                group.positions_mut().apply_pending(turn);
            }
        });
    }

    fn image_changed(&mut self, previous: &Image, turn: &mut Turn<'_>) {
        if has_new_cut(previous, turn.image) {
            self.change_all(turn, |group, _, turn| group.positions_mut().follow_cuts(turn));
        }
        let has_lost_a_topic = previous.topics.iter().any(|(id, old)| {
            turn.image.topics.get(id).is_none_or(|new| new.record.incarnation != old.record.incarnation)
        });
        if has_lost_a_topic {
            self.change_all(turn, |group, _, turn| group.positions_mut().forget_deleted_topics(turn));
        }
    }

    fn next_deadline_ms(&self) -> i64 {
        self.deadlines.first().map_or(i64::MAX, |(at_ms, _)| *at_ms).min(self.next_expiry_ms)
    }

    fn tick(&mut self, turn: &mut Turn<'_>) {
        let due = self.deadlines.iter().take_while(|(at_ms, _)| *at_ms <= turn.now_ms);
        for id in due.map(|(_, id)| id.clone()).collect::<Vec<_>>() {
            self.change(&id, turn, Group::tick);
        }
        if turn.now_ms >= self.next_expiry_ms {
            self.next_expiry_ms =
                turn.now_ms.saturating_add(self.settings.offsets_retention_check_interval_ms);
            self.change_all(turn, |group, settings, turn| {
                group.positions_mut().forget_deleted_topics(turn);
                group.expire(settings, turn);
            });
        }
    }
}

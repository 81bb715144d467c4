//! One name in the space of groups: its offsets, and its members under whichever protocol they speak.

use std::collections::BTreeSet;

use odraz_metadata::Image;
use odraz_settings::GroupSettings;
use odraz_wire::messages::list_groups::ListedGroup;

use crate::Turn;
use crate::classic::ClassicGroup;
use crate::consumer::ConsumerGroup;
use crate::offsets::Offsets;
use crate::share::ShareGroup;

pub const CONSUMER_PROTOCOL_TYPE: &str = "consumer";

pub struct Group {
    pub id: String,
    pub membership: Membership,
    pub offsets: Offsets,
}

pub enum Membership {
    /// Also a group that only has offsets.
    Classic(ClassicGroup),
    Consumer(ConsumerGroup),
    Share(ShareGroup),
}

impl Group {
    pub fn new(id: &str) -> Self {
        Self {
            id: id.to_owned(),
            membership: Membership::Classic(ClassicGroup::new(id)),
            offsets: Offsets::new(id),
        }
    }

    pub fn has_members(&self) -> bool {
        match &self.membership {
            Membership::Classic(group) => group.has_members(),
            Membership::Consumer(group) => group.has_members(),
            Membership::Share(group) => group.has_members(),
        }
    }

    /// Its committed offsets, or the start offsets of a share group.
    pub fn positions(&self) -> &Offsets {
        if let Membership::Share(group) = &self.membership { &group.starts } else { &self.offsets }
    }

    pub fn positions_mut(&mut self) -> &mut Offsets {
        if let Membership::Share(group) = &mut self.membership {
            &mut group.starts
        } else {
            &mut self.offsets
        }
    }

    /// Whether nothing is left that tells it from a group that never was.
    pub fn is_blank(&self) -> bool {
        self.offsets.is_empty()
            && match &self.membership {
                Membership::Classic(group) => group.is_blank(),
                Membership::Consumer(group) => group.is_blank(),
                Membership::Share(group) => group.is_blank(),
            }
    }

    /// Removes the stored membership of a group without members, which frees it to take another type.
    pub fn clear_membership(&mut self, turn: &mut Turn<'_>) {
        match &mut self.membership {
            Membership::Share(group) => group.erase(turn),
            Membership::Classic(group) => group.erase(turn),
            Membership::Consumer(group) => group.erase(turn),
        }
        self.membership = Membership::Classic(ClassicGroup::new(&self.id));
    }

    /// The topics that its members read. `None` if their protocol does not say.
    pub fn subscribed_topics(&self, image: &Image) -> Option<BTreeSet<String>> {
        match &self.membership {
            Membership::Classic(group) => group.subscribed_topics(),
            Membership::Consumer(group) => Some(group.subscribed_topics(image)),
            Membership::Share(_) => None,
        }
    }

    /// Expires offsets, and then the group itself if nothing else is left.
    pub fn expire(&mut self, settings: &GroupSettings, turn: &mut Turn<'_>) {
        let (changed_at_ms, is_awaited) = match &self.membership {
            Membership::Classic(group) => (group.changed_at_ms(), group.next_deadline_ms().is_some()),
            Membership::Consumer(group) => (group.changed_at_ms(), false),
            // As in Kafka, a share group stays until it is deleted.
            Membership::Share(_) => return,
        };
        let empty_since_ms = if self.has_members() { 0 } else { changed_at_ms };
        if let Some(subscribed) = self.subscribed_topics(turn.image) {
            self.offsets.expire(&subscribed, empty_since_ms, settings.offsets_retention_ms, turn);
        }
        if self.offsets.is_empty() && !self.has_members() && !is_awaited {
            self.clear_membership(turn);
        }
    }

    pub fn resume(&mut self, settings: &GroupSettings, turn: &Turn<'_>) {
        match &mut self.membership {
            Membership::Classic(group) => group.resume(turn),
            Membership::Consumer(group) => group.resume(settings, turn),
            Membership::Share(group) => group.resume(&settings.share, turn),
        }
    }

    pub fn next_deadline_ms(&self) -> Option<i64> {
        match &self.membership {
            Membership::Classic(group) => group.next_deadline_ms(),
            Membership::Consumer(group) => group.next_deadline_ms(),
            Membership::Share(group) => group.next_deadline_ms(),
        }
    }

    pub fn tick(&mut self, settings: &GroupSettings, turn: &mut Turn<'_>) {
        match &mut self.membership {
            Membership::Classic(group) => group.tick(turn),
            Membership::Consumer(group) => group.tick(settings, turn),
            Membership::Share(group) => group.tick(turn),
        }
    }

    pub fn listed(&self) -> ListedGroup {
        let (group_type, protocol_type, state) = match &self.membership {
            Membership::Classic(group) => ("classic", group.protocol_type(), group.state_name()),
            Membership::Consumer(group) => ("consumer", CONSUMER_PROTOCOL_TYPE, group.state_name()),
            Membership::Share(group) => ("share", "share", group.state_name()),
        };
        ListedGroup {
            group_id: self.id.clone(),
            protocol_type: protocol_type.to_owned(),
            group_state: state.to_owned(),
            group_type: group_type.to_owned(),
        }
    }
}

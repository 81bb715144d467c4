//! Listing, describing and deleting groups.

use odraz_metadata::Image;
use odraz_wire::messages::list_groups::{ListGroupsRequest, ListedGroup};
use odraz_wire::messages::{consumer_group_describe, describe_groups};
use odraz_wire::{ApiError, ErrorCode};

use super::GroupShard;
use crate::Turn;
use crate::group::{Group, Membership};

impl GroupShard {
    pub(super) fn existing(&self, id: &str) -> Result<&Group, ApiError> {
        self.groups
            .get(id)
            .ok_or_else(|| ErrorCode::GROUP_ID_NOT_FOUND.because(format!("Group {id} not found.")))
    }

    pub fn list(&self, request: &ListGroupsRequest) -> Vec<ListedGroup> {
        let passes = |filter: &[String], value: &str| {
            filter.is_empty() || filter.iter().any(|wanted| wanted.trim().eq_ignore_ascii_case(value))
        };
        let listed = self.groups.values().map(Group::listed);
        listed
            .filter(|group| {
                passes(&request.states_filter, &group.group_state)
                    && passes(&request.types_filter, &group.group_type)
            })
            .collect()
    }

    pub fn describe_classic(&self, id: &str) -> Result<describe_groups::DescribedGroup, ApiError> {
        match &self.existing(id)?.membership {
            Membership::Classic(group) => Ok(group.describe()),
            _ => Err(ErrorCode::GROUP_ID_NOT_FOUND.because(format!("Group {id} is not a classic group."))),
        }
    }

    pub fn describe_consumer(
        &self,
        id: &str,
        image: &Image,
    ) -> Result<consumer_group_describe::DescribedGroup, ApiError> {
        match &self.existing(id)?.membership {
            Membership::Consumer(group) => Ok(group.describe(image)),
            _ => Err(ErrorCode::GROUP_ID_NOT_FOUND.because(format!("Group {id} is not a consumer group."))),
        }
    }

    pub fn delete(&mut self, id: &str, turn: &mut Turn<'_>) -> Result<(), ApiError> {
        if self.existing(id)?.has_members() {
            return Err(ErrorCode::NON_EMPTY_GROUP.because("the group has members; stop them first"));
        }
        self.change(id, turn, |group, _, turn| {
            group.offsets.remove_where(|_, _| true, turn);
            group.clear_membership(turn);
        });
        Ok(())
    }
}

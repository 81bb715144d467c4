//! Membership in groups, and their administration.

use odraz_wire::messages::*;

use super::prelude::*;
use super::refusal;
use crate::api::groups::find_coordinator::{
    FIRST_VERSION_WITH_MANY_KEYS, GROUP_KEY_TYPE, TRANSACTION_KEY_TYPE,
};

whole! {
    JoinGroupRequest: READ on |request| Resource::group(&request.group_id);
    SyncGroupRequest: READ on |request| Resource::group(&request.group_id);
    HeartbeatRequest: READ on |request| Resource::group(&request.group_id);
    LeaveGroupRequest: READ on |request| Resource::group(&request.group_id);
}

impl Guard for FindCoordinatorRequest {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
        use find_coordinator::Coordinator;
        let check = |key: &String| match self.key_type {
            GROUP_KEY_TYPE => call.access.require(Operation::DESCRIBE, Resource::group(key)),
            TRANSACTION_KEY_TYPE => call.access.require(Operation::DESCRIBE, Resource::transaction(key)),
            _ => call.access.require(Operation::CLUSTER_ACTION, Resource::CLUSTER),
        };
        if call.version < FIRST_VERSION_WITH_MANY_KEYS {
            return Verdict::unless(check(&self.key), |error| FindCoordinatorResponse {
                node_id: -1,
                port: -1,
                ..refusal!(FindCoordinatorResponse, error, error_message)
            });
        }
        let coordinators = take_denied(&mut self.coordinator_keys, check, |key, error| Coordinator {
            key,
            node_id: -1,
            port: -1,
            ..refusal!(Coordinator, error, error_message)
        });
        if self.coordinator_keys.is_empty() {
            return Verdict::Refuse(FindCoordinatorResponse { coordinators, ..Default::default() });
        }
        Verdict::amend(|response: &mut Self::Response, _| response.coordinators.extend(coordinators))
    }
}

/// The coordinator leaves out of a pattern's topics those that the member may not describe.
macro_rules! heartbeats {
    ($($type:ty),*) => {$(
        impl Guard for $type {
            fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
                let checked = call.access.require(Operation::READ, Resource::group(&self.group_id)).and_then(|()| {
                    let mut topics = self.subscribed_topic_names.iter().flatten();
                    topics.try_for_each(|name| call.access.require(Operation::DESCRIBE, Resource::topic(name)))
                });
                Verdict::unless(checked, |error| refusal!(<$type as odraz_wire::Request>::Response, error, error_message))
            }
        }
    )*};
}

heartbeats!(ConsumerGroupHeartbeatRequest, ShareGroupHeartbeatRequest);

impl Guard for ListGroupsRequest {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
        if call.access.allows(Operation::DESCRIBE, Resource::CLUSTER) {
            return Verdict::Pass;
        }
        Verdict::amend(|response: &mut Self::Response, access| {
            response
                .groups
                .retain(|group| access.allows(Operation::DESCRIBE, Resource::group(&group.group_id)));
        })
    }
}

/// A group whose members hold a topic that the caller may not describe is refused as a whole.
macro_rules! descriptions {
    ($($type:ty: $ids:ident => $group:ty, [$($assignment:ident),*];)*) => {$(
        impl Guard for $type {
            fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
                type Group = $group;
                let refuse = |group_id, error: ApiError| Group { group_id, ..refusal!($group, error, error_message) };
                let check = |id: &String| call.access.require(Operation::DESCRIBE, Resource::group(id));
                let denied = take_denied(&mut self.$ids, check, refuse);
                Verdict::amend(move |response: &mut Self::Response, access| {
                    for group in &mut response.groups {
                        access.narrow(&mut group.authorized_operations, Resource::group(&group.group_id));
                        $(if (group.members.iter())
                            .flat_map(|member| &member.$assignment.topic_partitions)
                            .any(|topic| access.require(Operation::DESCRIBE, Resource::topic(&topic.topic_name)).is_err())
                        {
                            let error = ErrorCode::TOPIC_AUTHORIZATION_FAILED
                                .because("the group reads a topic on which you lack DESCRIBE");
                            *group = refuse(group.group_id.clone(), error);
                        })*
                    }
                    response.groups.extend(denied);
                })
            }
        }
    )*};
}

descriptions! {
    DescribeGroupsRequest: groups => describe_groups::DescribedGroup, [];
    ConsumerGroupDescribeRequest: group_ids => consumer_group_describe::DescribedGroup, [assignment, target_assignment];
    ShareGroupDescribeRequest: group_ids => share_group_describe::DescribedGroup, [assignment];
}

impl Guard for DeleteGroupsRequest {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
        use delete_groups::DeletableGroupResult as Group;
        let denied = take_denied(
            &mut self.groups_names,
            |id| call.access.require(Operation::DELETE, Resource::group(id)),
            |group_id, error| Group { group_id, ..refusal!(Group, error, error_message) },
        );
        Verdict::amend(|response: &mut Self::Response, _| response.results.extend(denied))
    }
}

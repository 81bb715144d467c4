//! The offsets of consumer groups and share groups. Each needs a right on the group, and one on its topic.

use odraz_wire::messages::*;

use super::prelude::*;
use super::refusal;
use crate::access::Access;
use crate::api::groups::offsets::{self, FIRST_VERSION_WITH_MANY_GROUPS};
use crate::replicas::TopicRef;

const FIRST_VERSION_WITH_IDS: i16 = 10;

impl Guard for OffsetCommitRequest {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
        let may_commit = call.access.require(Operation::READ, Resource::group(&self.group_id));
        let by_id = call.version >= FIRST_VERSION_WITH_IDS;
        let topics = take_denied(
            &mut self.topics,
            |topic| {
                may_commit.clone()?;
                call.access.require_topic(Operation::READ, TopicRef::new(by_id, &topic.name, topic.topic_id))
            },
            |topic, error| offsets::refused(&topic, error.code),
        );
        if self.topics.is_empty() {
            return Verdict::Refuse(OffsetCommitResponse { topics, ..Default::default() });
        }
        Verdict::amend(|response: &mut Self::Response, _| response.topics.extend(topics))
    }
}

/// Whether a topic stays in a reply. One that was asked for by name stays, with an error in place of its offsets.
fn keeps(access: &Access, topic: &str, is_named: bool, blank: impl FnOnce(ErrorCode)) -> bool {
    if !is_named {
        return access.allows(Operation::DESCRIBE, Resource::topic(topic));
    }
    if let Err(error) = access.require(Operation::DESCRIBE, Resource::topic(topic)) {
        blank(error.code);
    }
    true
}

/// The two layouts of OffsetFetch differ in the names of their types.
macro_rules! cut_down {
    ($topics:expr, $access:expr, $is_named:expr) => {
        $topics.retain_mut(|topic| {
            // An unknown ID has no name, and no offsets.
            topic.name.is_empty()
                || keeps($access, &topic.name, $is_named, |code| {
                    for found in &mut topic.partitions {
                        (found.committed_offset, found.committed_leader_epoch) = (-1, -1);
                        (found.metadata, found.error_code) = (Some(String::new()), code);
                    }
                })
        })
    };
}

impl Guard for OffsetFetchRequest {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
        use offset_fetch::OffsetFetchResponseGroup as Group;
        let check = |id: &str| call.access.require(Operation::DESCRIBE, Resource::group(id));
        if call.version < FIRST_VERSION_WITH_MANY_GROUPS {
            let is_named = self.topics.is_some();
            return match check(&self.group_id) {
                Ok(()) => Verdict::amend(move |response: &mut Self::Response, access| {
                    cut_down!(response.topics, access, is_named);
                }),
                Err(error) => {
                    Verdict::Refuse(offsets::refused_single(self.topics.take(), call.version, error.code))
                }
            };
        }
        let denied = take_denied(
            &mut self.groups,
            |group| check(&group.group_id),
            |group, error| Group { group_id: group.group_id, ..refusal!(Group, error) },
        );
        // The handler answers the first request of each group.
        let are_named: std::collections::BTreeMap<_, _> =
            self.groups.iter().rev().map(|group| (group.group_id.clone(), group.topics.is_some())).collect();
        Verdict::amend(move |response: &mut Self::Response, access| {
            for group in &mut response.groups {
                cut_down!(group.topics, access, are_named.get(&group.group_id) == Some(&true));
            }
            response.groups.extend(denied);
        })
    }
}

impl Guard for OffsetDeleteRequest {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
        use offset_delete::*;
        if let Err(error) = call.access.require(Operation::DELETE, Resource::group(&self.group_id)) {
            return Verdict::Refuse(refusal!(OffsetDeleteResponse, error));
        }
        let denied = take_denied(
            &mut self.topics,
            |topic| call.access.require(Operation::READ, Resource::topic(&topic.name)),
            |topic, error| {
                let partitions = topic.partitions.iter().map(|wanted| OffsetDeleteResponsePartition {
                    partition_index: wanted.partition_index,
                    error_code: error.code,
                });
                OffsetDeleteResponseTopic { partitions: partitions.collect(), name: topic.name }
            },
        );
        Verdict::amend(|response: &mut Self::Response, _| {
            response.topics.extend(denied.into_iter().filter(|_| !response.error_code.is_error()));
        })
    }
}

impl Guard for DescribeShareGroupOffsetsRequest {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
        use describe_share_group_offsets::{
            DescribeShareGroupOffsetsResponseGroup as Group,
            DescribeShareGroupOffsetsResponsePartition as Partition,
        };
        let denied = take_denied(
            &mut self.groups,
            |group| call.access.require(Operation::DESCRIBE, Resource::group(&group.group_id)),
            |group, error| Group { group_id: group.group_id, ..refusal!(Group, error, error_message) },
        );
        let are_named: std::collections::BTreeMap<_, _> =
            self.groups.iter().rev().map(|group| (group.group_id.clone(), group.topics.is_some())).collect();
        Verdict::amend(move |response: &mut Self::Response, access| {
            for group in &mut response.groups {
                let is_named = are_named.get(&group.group_id) == Some(&true);
                group.topics.retain_mut(|topic| {
                    keeps(access, &topic.topic_name, is_named, |error_code| {
                        topic.topic_id = Default::default();
                        for found in &mut topic.partitions {
                            let partition_index = found.partition_index;
                            *found = Partition {
                                partition_index,
                                start_offset: -1,
                                error_code,
                                ..Default::default()
                            };
                        }
                    })
                });
            }
            response.groups.extend(denied);
        })
    }
}

impl Guard for AlterShareGroupOffsetsRequest {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
        use alter_share_group_offsets::{
            AlterShareGroupOffsetsResponsePartition as Partition,
            AlterShareGroupOffsetsResponseTopic as Topic,
        };
        if let Err(error) = call.access.require(Operation::READ, Resource::group(&self.group_id)) {
            return Verdict::Refuse(refusal!(AlterShareGroupOffsetsResponse, error, error_message));
        }
        let denied = take_denied(
            &mut self.topics,
            |topic| call.access.require(Operation::READ, Resource::topic(&topic.topic_name)),
            |topic, error| {
                let partitions = (topic.partitions.iter()).map(|wanted| Partition {
                    partition_index: wanted.partition_index,
                    ..refusal!(Partition, error)
                });
                let topic_id =
                    call.node.view().image.topic_ids.get(&topic.topic_name).copied().unwrap_or_default();
                Topic { partitions: partitions.collect(), topic_name: topic.topic_name, topic_id }
            },
        );
        Verdict::amend(|response: &mut Self::Response, _| {
            response.responses.extend(denied.into_iter().filter(|_| !response.error_code.is_error()));
        })
    }
}

impl Guard for DeleteShareGroupOffsetsRequest {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
        use delete_share_group_offsets::DeleteShareGroupOffsetsResponseTopic as Topic;
        if let Err(error) = call.access.require(Operation::DELETE, Resource::group(&self.group_id)) {
            return Verdict::Refuse(refusal!(DeleteShareGroupOffsetsResponse, error, error_message));
        }
        let denied = take_denied(
            &mut self.topics,
            |topic| call.access.require(Operation::READ, Resource::topic(&topic.topic_name)),
            |topic, error| Topic { topic_name: topic.topic_name, ..refusal!(Topic, error, error_message) },
        );
        Verdict::amend(|response: &mut Self::Response, _| {
            response.responses.extend(denied.into_iter().filter(|_| !response.error_code.is_error()));
        })
    }
}

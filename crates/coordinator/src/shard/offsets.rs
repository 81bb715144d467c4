//! Who may commit, read and delete a group's offsets.

use std::collections::BTreeSet;
use std::sync::Arc;

use odraz_metadata::{Image, PartitionId, Topic};
use odraz_settings::GroupSettings;
use odraz_wire::ErrorCode;
use odraz_wire::messages::offset_commit::*;
use odraz_wire::messages::offset_delete::*;
use odraz_wire::messages::offset_fetch::OffsetFetchRequestGroup;

use super::{GroupShard, Stager};
use crate::group::{CONSUMER_PROTOCOL_TYPE, Group, Membership};
use crate::offsets::Offsets;
use crate::records::{OffsetValue, StagedOffset};
use crate::{ExportedGroup, FetchedOffsets, SourceOffset, SyncOutcome, Turn};

/// These hold for OffsetCommit and OffsetFetch alike.
pub(super) const FIRST_VERSION_WITH_MEMBER_EPOCH: i16 = 9;
pub(super) const FIRST_VERSION_WITH_TOPIC_ID: i16 = 10;
/// Each record repeats the group's name, so a commit can be far larger than its request.
const MAX_COMMIT_BYTES: usize = 8 << 20;
const OFFSET_RECORD_OVERHEAD_BYTES: usize = 100;

impl GroupShard {
    /// An error is that of every partition.
    pub fn commit(
        &mut self,
        request: &OffsetCommitRequest,
        version: i16,
        turn: &mut Turn<'_>,
    ) -> Result<Vec<OffsetCommitResponseTopic>, ErrorCode> {
        self.commit_as(request, version, None, turn)
    }

    pub(super) fn commit_as(
        &mut self,
        request: &OffsetCommitRequest,
        version: i16,
        stager: Option<Stager>,
        turn: &mut Turn<'_>,
    ) -> Result<Vec<OffsetCommitResponseTopic>, ErrorCode> {
        let partitions = request.topics.iter().flat_map(|topic| &topic.partitions);
        check_commit_size(&request.group_id, partitions.count())?;
        self.check_not_shared(&request.group_id).map_err(|error| error.code)?;
        self.check_room(&request.group_id).map_err(|error| error.code)?;
        self.change(&request.group_id, turn, |group, settings, turn| {
            // A producer that predates KIP-447 names no member, and is fenced by its own epoch alone.
            let is_anonymous = request.generation_id_or_member_epoch < 0 && request.member_id.is_empty();
            match check_committer(group, request, version, turn) {
                Err(ErrorCode::REBALANCE_IN_PROGRESS) if stager.is_some() => {}
                Err(_) if stager.is_some() && is_anonymous => {}
                checked => checked?,
            }
            let commit = |topic| {
                commit_topic(
                    &mut group.offsets,
                    topic,
                    request.retention_time_ms,
                    stager,
                    version,
                    settings,
                    turn,
                )
            };
            Ok(request.topics.iter().map(commit).collect())
        })
    }

    pub fn fetch(
        &self,
        request: &OffsetFetchRequestGroup,
        version: i16,
        image: &Image,
    ) -> Result<FetchedOffsets, ErrorCode> {
        let blank = Group::new(&request.group_id);
        let group = self.groups.get(&request.group_id).unwrap_or(&blank);
        let member_id = request.member_id.as_deref().unwrap_or_default();
        if let Membership::Consumer(consumer) = &group.membership
            && (request.member_epoch >= 0 || !member_id.is_empty())
        {
            consumer.check_fetch(member_id, request.member_epoch)?;
        }
        Ok(match &request.topics {
            Some(wanted) => group.offsets.fetch(wanted, version >= FIRST_VERSION_WITH_TOPIC_ID, image),
            None => group.offsets.fetch_all(),
        })
    }

    pub fn delete_offsets(
        &mut self,
        request: OffsetDeleteRequest,
        turn: &mut Turn<'_>,
    ) -> Result<Vec<OffsetDeleteResponseTopic>, ErrorCode> {
        self.check_not_shared(&request.group_id).map_err(|error| error.code)?;
        let group = self.existing(&request.group_id).map_err(|error| error.code)?;
        if group.has_members() && group.listed().protocol_type != CONSUMER_PROTOCOL_TYPE {
            return Err(ErrorCode::NON_EMPTY_GROUP);
        }
        let subscribed = group.subscribed_topics(turn.image);
        self.change(&request.group_id, turn, |group, _, turn| {
            let delete_topic = |OffsetDeleteRequestTopic { name, partitions }| {
                let delete = |OffsetDeleteRequestPartition { partition_index }| {
                    let error_code = if turn
                        .image
                        .topic(&name)
                        .and_then(|topic| topic.partition(partition_index))
                        .is_none()
                    {
                        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
                    } else if subscribed.as_ref().is_none_or(|topics| topics.contains(&name)) {
                        ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC
                    } else {
                        group.offsets.write(&name, partition_index, None, turn);
                        ErrorCode::NONE
                    };
                    OffsetDeleteResponsePartition { partition_index, error_code }
                };
                OffsetDeleteResponseTopic { partitions: partitions.into_iter().map(delete).collect(), name }
            };
            Ok(request.topics.into_iter().map(delete_topic).collect())
        })
    }

    /// Takes in what a mirror has read at its source. `previous_round_wall_ms` is when it last looked.
    pub fn sync_offsets(
        &mut self,
        group_id: &str,
        offsets: Vec<SourceOffset>,
        previous_round_wall_ms: Option<i64>,
        turn: &mut Turn<'_>,
    ) -> Result<SyncOutcome, ErrorCode> {
        if self.check_not_shared(group_id).is_err() {
            return Ok(SyncOutcome::NameTaken);
        }
        self.check_room(group_id).map_err(|error| error.code)?;
        self.change(group_id, turn, |group, _, turn| {
            let has_members = group.has_members();
            group.offsets.sync(offsets, previous_round_wall_ms, has_members, turn);
            Ok(if has_members { SyncOutcome::ActiveHere } else { SyncOutcome::Synced })
        })
    }

    /// The groups that have offsets in these topics.
    pub fn export(&self, topics: &BTreeSet<String>) -> Vec<ExportedGroup> {
        self.groups
            .values()
            .filter_map(|group| group.positions().export(&group.id, group.has_members(), topics))
            .collect()
    }

    /// Each offset that is still as a source had it, with its group.
    pub fn synced_offsets(&self) -> Vec<(String, SourceOffset)> {
        let groups = self.groups.values();
        groups.flat_map(|group| group.positions().synced().map(|offset| (group.id.clone(), offset))).collect()
    }
}

pub(super) fn check_commit_size(group_id: &str, partition_count: usize) -> Result<(), ErrorCode> {
    if partition_count.saturating_mul(group_id.len() + OFFSET_RECORD_OVERHEAD_BYTES) > MAX_COMMIT_BYTES {
        return Err(ErrorCode::INVALID_COMMIT_OFFSET_SIZE);
    }
    Ok(())
}

fn find_topic<'a>(
    image: &'a Image,
    topic: &OffsetCommitRequestTopic,
    version: i16,
) -> Result<&'a Arc<Topic>, ErrorCode> {
    if version >= FIRST_VERSION_WITH_TOPIC_ID {
        image.topics.get(&topic.topic_id).ok_or(ErrorCode::UNKNOWN_TOPIC_ID)
    } else {
        image.topic(&topic.name).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
    }
}

fn check_committer(
    group: &mut Group,
    request: &OffsetCommitRequest,
    version: i16,
    turn: &Turn<'_>,
) -> Result<(), ErrorCode> {
    let epoch = request.generation_id_or_member_epoch;
    // Tools, and consumers that choose their own partitions.
    if epoch < 0 && !group.has_members() {
        return Ok(());
    }
    if group.is_blank() && version < FIRST_VERSION_WITH_MEMBER_EPOCH {
        return Err(ErrorCode::ILLEGAL_GENERATION);
    }
    match &mut group.membership {
        Membership::Classic(classic) => classic.check_commit(request, turn),
        Membership::Share(_) => Err(ErrorCode::GROUP_ID_NOT_FOUND),
        Membership::Consumer(consumer) => {
            let known = request
                .topics
                .iter()
                .filter_map(|topic| Some((find_topic(turn.image, topic, version).ok()?, topic)));
            let partitions = known.flat_map(|(known, topic)| {
                topic.partitions.iter().map(|partition| PartitionId {
                    topic_id: known.record.id,
                    index: partition.partition_index,
                })
            });
            consumer.check_commit(&request.member_id, epoch, partitions)?;
            if version < FIRST_VERSION_WITH_MEMBER_EPOCH {
                Err(ErrorCode::UNSUPPORTED_VERSION)
            } else {
                Ok(())
            }
        }
    }
}

fn commit_topic(
    offsets: &mut Offsets,
    wanted: &OffsetCommitRequestTopic,
    retention_ms: i64,
    stager: Option<Stager>,
    version: i16,
    settings: &GroupSettings,
    turn: &mut Turn<'_>,
) -> OffsetCommitResponseTopic {
    let topic = find_topic(turn.image, wanted, version);
    let mut commit = |partition: &OffsetCommitRequestPartition| {
        let topic = topic?;
        topic.partition(partition.partition_index).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
        let metadata = partition.committed_metadata.clone().unwrap_or_default();
        // Kafka counts as Java does, whatever the key's name says.
        if metadata.encode_utf16().count() > settings.offset_metadata_max_bytes {
            return Err(ErrorCode::OFFSET_METADATA_TOO_LARGE);
        }
        if let Some(Stager { producer, coordinator_epoch }) = stager {
            let (offset, leader_epoch) = (partition.committed_offset, partition.committed_leader_epoch);
            let staged = StagedOffset {
                producer_id: producer.id,
                producer_epoch: producer.epoch,
                coordinator_epoch,
                offset,
                leader_epoch,
                metadata,
            };
            offsets.stage(topic, partition.partition_index, staged, turn);
            return Ok(());
        }
        let value = OffsetValue {
            offset: partition.committed_offset,
            leader_epoch: partition.committed_leader_epoch,
            metadata,
            expires_at_ms: if retention_ms < 0 { -1 } else { turn.wall_ms.saturating_add(retention_ms) },
            ..OffsetValue::blank(topic, turn)
        };
        offsets.commit(topic.name(), partition.partition_index, value, turn);
        Ok(())
    };
    let partitions = wanted.partitions.iter().map(|partition| OffsetCommitResponsePartition {
        partition_index: partition.partition_index,
        error_code: commit(partition).err().unwrap_or_default(),
    });
    OffsetCommitResponseTopic {
        name: wanted.name.clone(),
        topic_id: wanted.topic_id,
        partitions: partitions.collect(),
    }
}

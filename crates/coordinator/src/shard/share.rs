//! Brings requests to share groups. Unlike the two kinds of consumer group, they never take over another's name.

use odraz_metadata::{Image, PartitionId};
use odraz_settings::ShareSettings;
use odraz_wire::messages::alter_share_group_offsets::*;
use odraz_wire::messages::delete_share_group_offsets::*;
use odraz_wire::messages::share_group_describe::DescribedGroup;
use odraz_wire::messages::share_group_heartbeat::{ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse};
use odraz_wire::{ApiError, ErrorCode, Uuid};

use super::GroupShard;
use crate::group::Membership;
use crate::records::OffsetValue;
use crate::share::{ShareGroup, check_heartbeat};
use crate::{Client, SharePosition, ShareProgress, SourceOffset, SyncOutcome, Turn};

fn not_a_share_group(id: &str) -> ApiError {
    ErrorCode::GROUP_ID_NOT_FOUND.because(format!("Group {id} is not a share group."))
}

fn check_empty(group: &ShareGroup) -> Result<(), ApiError> {
    if group.has_members() {
        return Err(ErrorCode::NON_EMPTY_GROUP.because("the group has members; stop them first"));
    }
    Ok(())
}

impl GroupShard {
    fn share_group(&self, id: &str) -> Result<&ShareGroup, ApiError> {
        match &self.existing(id)?.membership {
            Membership::Share(group) => Ok(group),
            _ => Err(not_a_share_group(id)),
        }
    }

    /// Refuses a consumer's request that names a share group.
    pub(super) fn check_not_shared(&self, id: &str) -> Result<(), ApiError> {
        if self.share_group(id).is_err() {
            return Ok(());
        }
        Err(ErrorCode::GROUP_ID_NOT_FOUND.because(format!("Group {id} is not a consumer group.")))
    }

    /// A name that is free becomes a share group, if the change leaves anything in it.
    fn change_share<T>(
        &mut self,
        id: &str,
        turn: &mut Turn<'_>,
        change: impl FnOnce(&mut ShareGroup, &ShareSettings, &mut Turn<'_>) -> Result<T, ApiError>,
    ) -> Result<T, ApiError> {
        self.check_room(id)?;
        self.change(id, turn, |group, settings, turn| {
            if group.is_blank() {
                group.membership = Membership::Share(ShareGroup::new(id));
            }
            match &mut group.membership {
                Membership::Share(share) => {
                    change(share, &settings.share, turn).inspect(|_| share.establish(turn))
                }
                _ => Err(not_a_share_group(id)),
            }
        })
    }

    /// A tombstone may be for a share group whose name another kind has taken since.
    pub(super) fn restore_share(
        &mut self,
        id: &str,
        is_tombstone: bool,
        restore: impl FnOnce(&mut ShareGroup),
    ) {
        self.restore(id, |group| {
            if !is_tombstone && !matches!(group.membership, Membership::Share(_)) {
                group.membership = Membership::Share(ShareGroup::new(id));
            }
            if let Membership::Share(share) = &mut group.membership {
                restore(share);
            }
        });
    }

    pub fn share_heartbeat(
        &mut self,
        request: ShareGroupHeartbeatRequest,
        client: Client,
        turn: &mut Turn<'_>,
    ) -> Result<ShareGroupHeartbeatResponse, ApiError> {
        check_heartbeat(&request)?;
        self.change_share(&request.group_id.clone(), turn, |group, settings, turn| {
            group.heartbeat(request, client, settings, turn)
        })
    }

    pub fn describe_share(&self, id: &str, image: &Image) -> Result<DescribedGroup, ApiError> {
        Ok(self.share_group(id)?.describe(image))
    }

    /// Empty for a name that is no share group's.
    pub fn share_positions(&self, id: &str) -> Vec<SharePosition> {
        self.share_group(id).map(|group| group.starts.positions()).unwrap_or_default()
    }

    /// Makes the leader of `leader_epoch` the only one who may store the group's progress in a partition.
    pub fn claim_share(
        &mut self,
        id: &str,
        (partition, incarnation): (PartitionId, u64),
        leader_epoch: i32,
        turn: &mut Turn<'_>,
    ) -> Result<(Uuid, SharePosition), ApiError> {
        self.share_group(id)?;
        let topic = turn.image.topics.get(&partition.topic_id);
        let topic = topic
            .filter(|topic| topic.record.incarnation == incarnation)
            .ok_or(ErrorCode::UNKNOWN_TOPIC_ID)?;
        let known = topic.partition(partition.index).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
        if leader_epoch < known.leader_epoch.0 {
            return Err(ErrorCode::FENCED_LEADER_EPOCH.into());
        }
        self.change_share(id, turn, |group, _, turn| {
            Ok(group.starts.claim(topic, partition.index, leader_epoch, turn)?)
        })
    }

    /// `write` is the claim's token, and a number that rises with each write under it.
    pub fn advance_share(
        &mut self,
        id: &str,
        partition: (&str, i32),
        write: (Uuid, i64),
        progress: Option<ShareProgress>,
        turn: &mut Turn<'_>,
    ) -> Result<(), ApiError> {
        self.share_group(id).map_err(|_| ErrorCode::FENCED_STATE_EPOCH)?;
        self.change_share(id, turn, |group, _, turn| {
            Ok(group.starts.advance(partition, write, progress, turn)?)
        })
    }

    pub fn alter_share_offsets(
        &mut self,
        request: AlterShareGroupOffsetsRequest,
        turn: &mut Turn<'_>,
    ) -> Result<Vec<AlterShareGroupOffsetsResponseTopic>, ApiError> {
        let count = request.topics.iter().map(|topic| topic.partitions.len()).sum();
        super::offsets::check_commit_size(&request.group_id, count)?;
        self.change_share(&request.group_id, turn, |group, _, turn| {
            check_empty(group)?;
            let alter_topic = |AlterShareGroupOffsetsRequestTopic { topic_name, partitions }| {
                let topic = turn.image.topic(&topic_name);
                let alter = |AlterShareGroupOffsetsRequestPartition { partition_index, start_offset }| {
                    let result = match topic.filter(|topic| topic.partition(partition_index).is_some()) {
                        None => Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.into()),
                        Some(_) if start_offset < -1 => {
                            Err(ErrorCode::INVALID_REQUEST.because("the offset is negative"))
                        }
                        Some(topic) => {
                            let value =
                                OffsetValue { offset: start_offset, ..OffsetValue::blank(topic, turn) };
                            group.starts.commit(&topic_name, partition_index, value, turn);
                            Ok(())
                        }
                    };
                    let (error_code, error_message) = ApiError::fields(&result);
                    AlterShareGroupOffsetsResponsePartition { partition_index, error_code, error_message }
                };
                AlterShareGroupOffsetsResponseTopic {
                    partitions: partitions.into_iter().map(alter).collect(),
                    topic_id: topic.map(|topic| topic.record.id).unwrap_or_default(),
                    topic_name,
                }
            };
            Ok(request.topics.into_iter().map(alter_topic).collect())
        })
    }

    pub fn delete_share_offsets(
        &mut self,
        request: DeleteShareGroupOffsetsRequest,
        turn: &mut Turn<'_>,
    ) -> Result<Vec<DeleteShareGroupOffsetsResponseTopic>, ApiError> {
        check_empty(self.share_group(&request.group_id)?)?;
        self.change_share(&request.group_id, turn, |group, _, turn| {
            let delete = |DeleteShareGroupOffsetsRequestTopic { topic_name }| {
                let written = turn.output.records.len();
                group.starts.remove_where(|topic, _| *topic == topic_name, turn);
                let result = (turn.output.records.len() > written).then_some(()).ok_or_else(|| {
                    ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.because("the group has no offsets for this topic")
                });
                let (error_code, error_message) = ApiError::fields(&result);
                let topic_id = turn.image.topic_ids.get(&topic_name).copied().unwrap_or_default();
                DeleteShareGroupOffsetsResponseTopic { topic_name, topic_id, error_code, error_message }
            };
            Ok(request.topics.into_iter().map(delete).collect())
        })
    }

    /// As [`Self::sync_offsets`], for the start offsets of a share group.
    pub fn sync_share_offsets(
        &mut self,
        id: &str,
        offsets: Vec<SourceOffset>,
        previous_round_wall_ms: Option<i64>,
        turn: &mut Turn<'_>,
    ) -> Result<SyncOutcome, ErrorCode> {
        if self.existing(id).is_ok() && self.share_group(id).is_err() {
            return Ok(SyncOutcome::NameTaken);
        }
        let synced = self.change_share(id, turn, |group, _, turn| {
            let has_members = group.has_members();
            group.starts.sync(offsets, previous_round_wall_ms, has_members, turn);
            Ok(if has_members { SyncOutcome::ActiveHere } else { SyncOutcome::Synced })
        });
        synced.map_err(|error| error.code)
    }
}

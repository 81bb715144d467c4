//! Offset commits that are part of a transaction.

use odraz_wire::ErrorCode;
use odraz_wire::messages::offset_commit::{OffsetCommitRequest, OffsetCommitResponseTopic};

use super::GroupShard;
use super::offsets::{FIRST_VERSION_WITH_MEMBER_EPOCH, FIRST_VERSION_WITH_TOPIC_ID};
use crate::{Marker, Producer, Turn};

/// A producer that its coordinator has cleared to commit offsets.
#[derive(Debug, Clone, Copy)]
pub struct Stager {
    pub producer: Producer,
    pub coordinator_epoch: i32,
}

impl GroupShard {
    /// As [`Self::commit`], but the offsets count only once the transaction commits.
    pub fn stage(
        &mut self,
        request: &OffsetCommitRequest,
        by_id: bool,
        stager: Stager,
        turn: &mut Turn<'_>,
    ) -> Result<Vec<OffsetCommitResponseTopic>, ErrorCode> {
        let version = if by_id { FIRST_VERSION_WITH_TOPIC_ID } else { FIRST_VERSION_WITH_MEMBER_EPOCH };
        let topics = self.commit_as(request, version, Some(stager), turn)?;
        self.stagers.insert((stager.producer.id, request.group_id.clone()));
        Ok(topics)
    }

    pub fn end_transaction(&mut self, marker: Marker, turn: &mut Turn<'_>) {
        let (producer_id, written_before) = (marker.producer_id, turn.output.records.len());
        let own = self.stagers.range((producer_id, String::new())..).take_while(|(id, _)| *id == producer_id);
        for entry in own.cloned().collect::<Vec<_>>() {
            let is_done = self.change(&entry.1, turn, |group, _, turn| {
                group.offsets.end_transaction(marker, turn);
                group.offsets.staging_producers().all(|id| id != producer_id)
            });
            if is_done {
                self.stagers.remove(&entry);
            }
        }
        // Only a committed write proves that no newer coordinator holds offsets of this transaction. This one is the
        // removal of a group that cannot exist.
        if turn.output.records.len() == written_before {
            turn.write(crate::records::consumer(String::new(), None));
        }
    }
}

//! OffsetForLeaderEpoch, by which a consumer learns whether the log still holds what it has read.

use odraz_wire::messages::offset_for_leader_epoch::*;

use super::Call;
use crate::replicas::{Replica, TopicRef};

pub async fn handle(call: &Call<'_>, request: OffsetForLeaderEpochRequest) -> OffsetForLeaderEpochResponse {
    let view = call.node.view();
    let topics = request.topics.into_iter().map(|OffsetForLeaderTopic { topic, partitions }| {
        let answer = |wanted: OffsetForLeaderPartition| {
            let unknown = EpochEndOffset { partition: wanted.partition, ..Default::default() };
            let replica = view.leader(TopicRef::Name(&topic), wanted.partition, wanted.current_leader_epoch);
            match replica.map(|replica| epoch_end(replica, wanted.leader_epoch)) {
                Ok(Some((leader_epoch, end_offset))) => {
                    EpochEndOffset { leader_epoch, end_offset, ..unknown }
                }
                Ok(None) => unknown,
                Err(error_code) => EpochEndOffset { error_code, ..unknown },
            }
        };
        OffsetForLeaderTopicResult { partitions: partitions.into_iter().map(answer).collect(), topic }
    });
    OffsetForLeaderEpochResponse { topics: topics.collect(), ..Default::default() }
}

/// The greatest epoch up to `epoch` that the log knows, and where it ends.
///
/// A mirror's log knows only the epochs that have batches, while a client may hold a later one, from metadata or from
/// a commit made at the source. Nothing has been written since in either case, so the log's end is the answer.
pub fn epoch_end(replica: &Replica, epoch: i32) -> Option<(i32, i64)> {
    if !(0..=replica.role().partition.leader_epoch.0).contains(&epoch) {
        return None;
    }
    let (end, latest) = (replica.reader.offsets().end, replica.reader.latest_epoch());
    replica.reader.end_offset_for_epoch(epoch).or(Some((latest.unwrap_or(epoch), end)))
}

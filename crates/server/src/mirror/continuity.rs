//! Finds the partitions whose source log is known to continue the copy.
//!
//! A group's offset means nothing in a log that has diverged, and would make the group skip records. A fetcher that
//! is being answered vouches for its partition. For one that is paused or still reconnecting, the copy's last batch
//! is compared here.

use std::collections::BTreeMap;
use std::time::Duration;

use odraz_client::{ClientError, Connection};
use odraz_metadata::mirror_topics::EARLIEST;
use odraz_metadata::{MirrorState, PartitionId, Topic};
use odraz_records::BatchHeader;
use odraz_replica::{Cursor, RemotePartition, Step};
use odraz_wire::messages::fetch::PartitionData;
use odraz_wire::messages::metadata::{MetadataResponsePartition, MetadataResponseTopic};
use odraz_wire::{ErrorCode, Records};
use tokio::time::{Instant, timeout_at};

use super::clamp::ask_leaders;
use super::sync::Round;
use crate::cluster::rpc::LogBounds;
use crate::copy::{fetch_once, list_offsets};

/// A round compares for this long at most. The next one goes on from there.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Continues,
    /// It has diverged or failed, or the source refuses to show it.
    Unusable,
    /// There was no answer this time.
    Unknown,
}

/// By topic and partition.
pub(super) type Verdicts = BTreeMap<String, BTreeMap<i32, Verdict>>;

#[derive(Default)]
pub(super) struct Continuity {
    /// The source's leader and epoch under which each matched. Whatever was wrong may be put right at any time,
    /// and is not remembered.
    matched: BTreeMap<PartitionId, (i32, i32)>,
}

impl Continuity {
    /// For when contact was lost, as the source may have been restored meanwhile.
    pub fn forget(&mut self) {
        self.matched.clear();
    }

    pub async fn judge(&mut self, round: &Round<'_>, topics: &[(&Topic, MetadataResponseTopic)]) -> Verdicts {
        let mut partitions = Vec::new();
        for (topic, listed) in topics {
            let is_known = |found: &&MetadataResponsePartition| {
                let id = PartitionId { topic_id: topic.record.id, index: found.partition_index };
                self.matched.get(&id) == Some(&(found.leader_id, found.leader_epoch))
            };
            let unknown = listed.partitions.iter().filter(|found| !is_known(found));
            partitions.extend(unknown.filter_map(|found| Some(&**topic.partition(found.partition_index)?)));
        }
        let bounds = ask_leaders(round.node, &round.node.view(), partitions).await;
        let (deadline, mut connections, mut verdicts) =
            (Instant::now() + PATIENCE, BTreeMap::new(), Verdicts::new());
        for (topic, listed) in topics {
            let verdicts = verdicts.entry(topic.name().to_owned()).or_default();
            for found in &listed.partitions {
                let Some(partition) = topic.partition(found.partition_index) else { continue };
                let (id, leadership) = (partition.id(), (found.leader_id, found.leader_epoch));
                let has_matched = self.matched.get(&id) == Some(&leadership);
                let verdict = match bounds.get(&id) {
                    _ if partition.mirror_state() == Some(MirrorState::Failed) => Verdict::Unusable,
                    _ if partition.alignment().is_some() => match partition.mirror_state() {
                        Some(state) if state.is_copying() => Verdict::Unknown,
                        _ => Verdict::Unusable,
                    },
                    _ if has_matched => Verdict::Continues,
                    Some(log) if log.is_vouched_for => Verdict::Continues,
                    Some(log) => {
                        let remote = RemotePartition {
                            topic: topic.name().into(),
                            topic_id: listed.topic_id,
                            index: id.index,
                        };
                        let compared = timeout_at(
                            deadline,
                            compare(round, &mut connections, found.leader_id, &remote, log),
                        )
                        .await;
                        compared.ok().and_then(Result::ok).unwrap_or(Verdict::Unknown)
                    }
                    None => Verdict::Unknown,
                };
                if verdict != Verdict::Continues {
                    self.matched.remove(&id);
                } else if !has_matched {
                    self.matched.insert(id, leadership);
                }
                verdicts.insert(id.index, verdict);
            }
        }
        verdicts
    }
}

async fn compare(
    round: &Round<'_>,
    connections: &mut BTreeMap<i32, Connection>,
    leader: i32,
    remote: &RemotePartition,
    log: &LogBounds,
) -> Result<Verdict, ClientError> {
    let Ok(last_batch) = BatchHeader::parse(&log.last_batch_header) else { return Ok(Verdict::Continues) };
    // It is put back only after a whole exchange.
    let mut connection = match connections.remove(&leader) {
        Some(connection) => connection,
        None => round.source.cluster.connect_broker(leader).await?,
    };
    let mut cursor = Cursor::new(last_batch.next_offset(), Some(last_batch), -1);
    let verdict = match fetch_once(&mut connection, remote, last_batch.last_offset(), 1).await? {
        Ok((bytes, high_watermark)) => match cursor.advance(PartitionData {
            high_watermark,
            records: Some(Records::Inline(bytes)),
            ..Default::default()
        }) {
            Step::Append(_) => Verdict::Continues,
            _ => Verdict::Unusable,
        },
        Err(ErrorCode::OFFSET_OUT_OF_RANGE) => {
            match list_offsets(&mut connection, &[(remote.clone(), -1, EARLIEST)]).await?.pop() {
                Some(Ok(start)) if cursor.check_log_start(start).is_ok() => Verdict::Continues,
                Some(Ok(_)) => Verdict::Unusable,
                _ => Verdict::Unknown,
            }
        }
        Err(code) if code.is_retriable() => Verdict::Unknown,
        Err(_) => Verdict::Unusable,
    };
    connections.insert(leader, connection);
    Ok(verdict)
}

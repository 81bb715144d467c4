//! What this cluster knows of a mirror at one moment, without asking the source.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use odraz_metadata::{Image, Mirror, MirrorState, PartitionRecord, Topic};
use odraz_wire::ApiError;
use odraz_wire::mirror::{DescribedPartition, DescribedSync};
use odraz_wire::write_back::WriteBackStatus;
use tokio::time::Instant;

use super::nodes::{self, Reports};
use super::rpc::{LedCopy, ReadNodeReadiness};
use crate::cluster::rpc::ReadNodeMirrorState;
use crate::mirror::{gather, stored_status};
use crate::node::Node;

pub(super) struct Facts {
    pub image: Arc<Image>,
    pub mirror: Arc<Mirror>,
    /// No answer in them is older.
    pub asked: Instant,
    pub now_ms: i64,
    pub has_quorum: bool,
    /// Also those that have been failed over, unless they are written back.
    pub partitions: Vec<Partition>,
    pub written_back: Vec<WrittenBack>,
    pub syncs: BTreeMap<String, DescribedSync>,
    pub nodes: Reports,
}

pub(super) struct Partition {
    pub topic: Arc<Topic>,
    pub record: Arc<PartitionRecord>,
    pub state: MirrorState,
    pub status: DescribedPartition,
    pub leader_answers: bool,
    pub past: LedCopy,
}

pub(super) struct WrittenBack {
    pub topic: Arc<Topic>,
    pub record: Arc<PartitionRecord>,
    pub status: WriteBackStatus,
    pub leader_answers: bool,
}

impl Facts {
    pub async fn collect(node: &Arc<Node>, name: &str) -> Result<Self, ApiError> {
        let (asked, image) = (Instant::now(), node.view().image.clone());
        let mirror = image.mirror(name)?.clone();
        let request = ReadNodeReadiness { mirror_name: name.to_owned(), ..Default::default() };
        let (has_quorum, gathered, mut nodes) = futures_util::future::join3(
            has_quorum(node),
            gather(node, ReadNodeMirrorState { mirror_name: name.to_owned(), ..Default::default() }),
            nodes::ask_all(node, &image, &request),
        )
        .await;
        let led = nodes.values_mut().flatten().flat_map(|report| std::mem::take(&mut report.copies));
        let mut pasts: BTreeMap<_, _> = led.map(|copy| (copy.partition.id(), copy)).collect();
        let status_and_whether_answered = |record: &PartitionRecord| {
            let is_described = gathered.partitions.contains_key(&record.id());
            // A node that is there may not have heard yet that it leads.
            match !is_described && nodes.get(&record.leader).is_some_and(Result::is_ok) {
                true => (stored_status(&image, record), true),
                false => (gathered.status(record), is_described),
            }
        };
        let (mut partitions, mut written_back) = (Vec::new(), Vec::new());
        for topic in image.topics_of(name) {
            if topic.write_back().is_some() {
                written_back.extend(topic.partitions.iter().filter_map(|record| {
                    let (status, leader_answers) = status_and_whether_answered(record);
                    // The leader may not have heard yet of the write-back.
                    let status = status.write_back.or_else(|| stored_status(&image, record).write_back)?;
                    Some(WrittenBack { topic: topic.clone(), record: record.clone(), status, leader_answers })
                }));
                continue;
            }
            partitions.extend(topic.partitions.iter().filter_map(|record| {
                let (mut status, leader_answers) = status_and_whether_answered(record);
                let past = pasts.remove(&record.id());
                // Until a copy has caught up once, its lag is the age of a record, whose time may lie ahead.
                let has_never_caught_up = past.as_ref().is_some_and(|past| past.behind_ms < 0);
                if has_never_caught_up
                    && status.lag_ms == 0
                    && status.source_offset > status.destination_offset
                {
                    status.lag_ms = -1;
                }
                Some(Partition {
                    topic: topic.clone(),
                    record: record.clone(),
                    state: record
                        .mirror_state()
                        .or(topic.was_written_back().then_some(MirrorState::Stopped))?,
                    status,
                    leader_answers,
                    past: past.unwrap_or_default(),
                })
            }));
        }
        Ok(Self {
            image,
            mirror,
            asked,
            now_ms: node.env.wall_ms(),
            has_quorum,
            partitions,
            written_back,
            syncs: gathered.syncs,
            nodes,
        })
    }

    pub fn name(&self) -> &str {
        &self.mirror.record.name
    }

    pub fn writes_back(&self) -> bool {
        !self.written_back.is_empty()
    }

    /// Whether the way back is the only question, as nothing is left to fail over.
    pub fn only_writes_back(&self) -> bool {
        self.writes_back() && self.copies().next().is_none()
    }

    /// Whether the source has answered a fetch of every partition that is being copied since then.
    pub fn has_heard_since(&self, then: Instant) -> bool {
        let passed_ms = self.asked.saturating_duration_since(then).as_millis() as i64;
        let mut copying = self.copies().filter(|copy| copy.is_copying()).peekable();
        copying.peek().is_some()
            && copying.all(|copy| {
                copy.status.source_offset >= 0 && (0..passed_ms).contains(&copy.status.last_contact_ms)
            })
    }

    /// The partitions that a failover would open.
    pub fn copies(&self) -> impl Iterator<Item = &Partition> {
        self.partitions
            .iter()
            .filter(|copy| !matches!(copy.state, MirrorState::Stopping | MirrorState::Stopped))
    }
}

/// One slow answer, or an election, is no loss of the quorum.
async fn has_quorum(node: &Node) -> bool {
    node.catch_up().await || (!node.is_cut_off.load(Ordering::Relaxed) && node.catch_up().await)
}

pub(super) fn known(value: i64) -> Option<i64> {
    (value >= 0).then_some(value)
}

impl WrittenBack {
    pub fn name(&self) -> String {
        format!("{}-{}", self.topic.name(), self.record.index)
    }
}

impl Partition {
    pub fn name(&self) -> String {
        format!("{}-{}", self.topic.name(), self.record.index)
    }

    pub fn is_copying(&self) -> bool {
        self.state.is_copying()
    }

    /// Only while the source vouches for its end.
    pub fn lag_ms(&self) -> Option<i64> {
        known(self.status.source_offset).and(known(self.status.lag_ms))
    }

    /// The end of what is known to be a copy.
    pub fn end(&self) -> Option<i64> {
        known(self.status.destination_offset).filter(|_| self.record.alignment().is_none())
    }

    /// Time since it last held all that the source did.
    pub fn behind_ms(&self, now_ms: i64) -> Option<i64> {
        let sighting = self.record.progress.as_ref().and_then(|progress| progress.last_sighting.as_ref());
        let level = sighting.filter(|seen| Some(seen.source_end) <= self.end());
        let since_sighting_ms = level.map(|seen| now_ms.saturating_sub(seen.at_ms).max(0));
        // What a failed partition lacks may be older than its last contact.
        let behind_ms = self.lag_ms().or(known(self.past.behind_ms)).or(since_sighting_ms);
        behind_ms.filter(|_| self.state != MirrorState::Failed && self.end().is_some())
    }

    /// How far the source was beyond the copy when it last said so.
    pub fn known_missing_offsets(&self) -> i64 {
        let sighting = self.record.progress.as_ref().and_then(|progress| progress.last_sighting.as_ref());
        let source_end = known(self.status.source_offset)
            .or(known(self.past.last_source_end))
            .or(sighting.map(|seen| seen.source_end));
        source_end.zip(self.end()).map_or(0, |(source_end, end)| source_end.saturating_sub(end).max(0))
    }
}

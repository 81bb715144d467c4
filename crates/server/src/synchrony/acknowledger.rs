//! Tells a mirror's source how far the copies that this node leads are safe.
//!
//! Its connections are its own, as those of the fetchers are held by long polls.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use odraz_metadata::{Image, MirrorState, PartitionId};
use odraz_replica::RemotePartition;
use odraz_wire::ErrorCode;
use odraz_wire::synchrony::*;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::departures::{Attempt, Departures};
use super::line::{Fault, Line, Outcome};
use super::standing::{Heard, out_of_sync};
use super::{is_synchronous, obstacles};
use crate::append::{needs_sync, synced};
use crate::mirror::Source;
use crate::node::Node;
use crate::replicas::{Replica, View};

/// An acknowledgement is repeated this often, which tells the source that an idle mirror is alive.
const HEARTBEAT_MS: i64 = 250;
const RETRY_MS: i64 = 50;
/// After an answer that only a person can change.
const REFUSAL_PAUSE_MS: i64 = 3000;
const SYNC_RETRY: Duration = Duration::from_secs(1);

struct Acknowledger<'a> {
    node: &'a Node,
    source: Arc<Source>,
    id: MirrorId,
    wake: Arc<Notify>,
    partitions: BTreeMap<PartitionId, Partition>,
    lines: BTreeMap<i32, Line>,
    departures: Departures,
    is_departing: bool,
    pending: FuturesUnordered<BoxFuture<'a, Done>>,
}

struct Partition {
    replica: Arc<Replica>,
    remote: RemotePartition,
    sent: Option<AcknowledgedPartition>,
    quiet_until_ms: i64,
    is_syncing: bool,
}

enum Done {
    Call { ids: Vec<PartitionId>, asked_ms: i64, outcome: Outcome },
    Sync(PartitionId),
    Departure(Attempt),
}

pub(super) fn own_id(node: &Node, mirror: &str) -> MirrorId {
    MirrorId { cluster_id: node.view().image.cluster.cluster_id, name: mirror.to_owned() }
}

/// The partitions of a topic must follow each other.
pub(super) fn by_topic<'a>(
    partitions: impl Iterator<Item = (&'a RemotePartition, AcknowledgedPartition)>,
) -> Vec<AcknowledgedTopic> {
    let mut topics = Vec::<AcknowledgedTopic>::new();
    for (remote, partition) in partitions {
        match topics
            .last_mut()
            .filter(|last| (&*last.name, last.topic_id) == (&*remote.topic, remote.topic_id))
        {
            Some(last) => last.partitions.push(partition),
            None => topics.push(AcknowledgedTopic {
                name: remote.topic.to_string(),
                topic_id: remote.topic_id,
                partitions: vec![partition],
            }),
        }
    }
    topics
}

/// Ends once the mirror is gone or asynchronous, and the source has been told.
pub(super) async fn run(node: &Node, source: Arc<Source>) {
    let mut views = node.views.subscribe();
    let mut acknowledger = Acknowledger {
        node,
        id: own_id(node, &source.name),
        source,
        wake: Arc::default(),
        partitions: BTreeMap::new(),
        lines: BTreeMap::new(),
        departures: Departures::default(),
        is_departing: false,
        pending: FuturesUnordered::new(),
    };
    let mut view = views.borrow_and_update().clone();
    acknowledger.follow(&view);
    // All partitions beat together, so that one request covers them.
    let mut next_beat_ms = 0;
    while is_synchronous(&view.image, &acknowledger.id.name) || !acknowledger.departures.is_empty() {
        let now_ms = node.env.uptime_ms();
        if now_ms >= next_beat_ms {
            next_beat_ms = now_ms + HEARTBEAT_MS;
            acknowledger.partitions.values_mut().for_each(|partition| partition.sent = None);
        }
        acknowledger.send(now_ms);
        let pause = Duration::from_millis((next_beat_ms - now_ms) as u64);
        tokio::select! {
            biased;
            changed = views.changed() => {
                if changed.is_err() {
                    return;
                }
                view = views.borrow_and_update().clone();
                acknowledger.follow(&view);
            }
            Some(done) = acknowledger.pending.next() => acknowledger.finish(done),
            () = acknowledger.wake.notified() => {}
            () = sleep(pause), if !acknowledger.partitions.is_empty() => {}
        }
    }
}

/// Whether the source should wait for this partition, whichever node leads it.
fn is_copied(image: &Image, mirror: &str, id: PartitionId) -> bool {
    let link = image.topics.get(&id.topic_id).and_then(|topic| topic.active_link());
    is_synchronous(image, mirror)
        && link.is_some_and(|link| link.mirror == mirror)
        && image.partition(id).is_some_and(|partition| {
            partition.mirror_state().is_some_and(MirrorState::is_copying) && partition.alignment().is_none()
        })
}

impl Acknowledger<'_> {
    fn follow(&mut self, view: &View) {
        let (image, name) = (&view.image, &self.id.name);
        if let Ok(source) = self.node.sources.get(self.node, name)
            && !Arc::ptr_eq(&source, &self.source)
        {
            self.source = source;
            self.lines.clear();
        }
        let mut old = std::mem::take(&mut self.partitions);
        for (topic, link) in image.topics_of(name).filter_map(|topic| Some((topic, topic.active_link()?))) {
            let copied = view.replicas_of(topic).filter(|replica| is_copied(image, name, replica.id));
            for replica in copied.filter(|replica| replica.role().leads) {
                let known = old.remove(&replica.id).filter(|known| Arc::ptr_eq(&known.replica, replica));
                let partition = known.unwrap_or_else(|| {
                    replica.signal.watch(&self.wake);
                    let (topic, index) = (replica.topic.clone(), replica.id.index);
                    Partition {
                        replica: replica.clone(),
                        remote: RemotePartition { topic, topic_id: link.source_topic_id, index },
                        sent: None,
                        quiet_until_ms: 0,
                        is_syncing: false,
                    }
                });
                self.partitions.insert(replica.id, partition);
            }
        }
        for (id, Partition { replica, remote, .. }) in old {
            replica.signal.unwatch(&self.wake);
            *replica.heard.lock() = None;
            self.departures.add(id, remote);
        }
        self.departures.cancel(|id| is_copied(image, name, id));
    }

    fn send(&mut self, now_ms: i64) {
        let node = self.node;
        let mut due = BTreeMap::<i32, Vec<(PartitionId, AcknowledgedPartition)>>::new();
        for (&id, partition) in self.partitions.iter_mut().filter(|(_, one)| one.quiet_until_ms <= now_ms) {
            let Some(Safe { broker, acknowledged, unsynced_end }) =
                safe_part(node, &partition.replica, now_ms)
            else {
                continue;
            };
            if let Some(end) = unsynced_end.filter(|_| !partition.is_syncing) {
                partition.is_syncing = true;
                let replica = partition.replica.clone();
                self.pending.push(Box::pin(async move {
                    if synced(node, &replica, end).await.is_err() {
                        sleep(SYNC_RETRY).await;
                    }
                    Done::Sync(id)
                }));
            }
            let line =
                self.lines.entry(broker).or_insert_with(|| Line::open(node, self.source.clone(), broker));
            if partition.sent != Some(acknowledged) && line.has_room() {
                partition.sent = Some(acknowledged);
                due.entry(broker).or_default().push((id, acknowledged));
            }
        }
        for (broker, due) in due {
            let topics =
                by_topic(due.iter().map(|(id, acknowledged)| (&self.partitions[id].remote, *acknowledged)));
            let request = AcknowledgeCopyRequest { mirror: self.id.clone(), leaves: false, topics };
            let ids = due.into_iter().map(|(id, _)| id).collect();
            let call = self.lines[&broker].call(request);
            self.pending.push(Box::pin(call.map(move |outcome| Done::Call {
                ids,
                asked_ms: now_ms,
                outcome,
            })));
        }
        if !self.is_departing && !self.departures.is_empty() {
            self.is_departing = true;
            let attempt = self.departures.attempt(self.source.clone(), self.id.clone());
            self.pending.push(Box::pin(attempt.map(Done::Departure)));
        }
    }

    fn finish(&mut self, done: Done) {
        match done {
            Done::Sync(id) => {
                self.partitions.entry(id).and_modify(|partition| partition.is_syncing = false);
            }
            Done::Departure(attempt) => {
                self.is_departing = false;
                self.departures.finish(attempt);
            }
            Done::Call { ids, asked_ms, outcome } => {
                for (topic_position, ids) in ids.chunk_by(|a, b| a.topic_id == b.topic_id).enumerate() {
                    let topic = outcome.as_ref().map(|response| response.topics.get(topic_position));
                    for (position, id) in ids.iter().enumerate() {
                        self.hear(*id, topic, position, asked_ms);
                    }
                }
            }
        }
    }

    fn hear(
        &mut self,
        id: PartitionId,
        topic: Result<Option<&TopicStanding>, &Fault>,
        position: usize,
        asked_ms: i64,
    ) {
        let Some(partition) = self.partitions.get_mut(&id) else { return };
        let (status, pause_ms) = match topic {
            Err(Fault::Unsupported) => (out_of_sync(obstacles::unsupported(&self.id.name)), REFUSAL_PAUSE_MS),
            Err(Fault::Unreachable(problem)) => (out_of_sync(problem), RETRY_MS),
            Ok(None) => (out_of_sync("the source's answer leaves it out"), REFUSAL_PAUSE_MS),
            Ok(Some(topic)) if topic.error_code.is_error() => (
                out_of_sync(obstacles::refused(&partition.remote.topic, topic)),
                if topic.error_code.is_retriable() { RETRY_MS } else { REFUSAL_PAUSE_MS },
            ),
            Ok(Some(topic)) => (status_of(topic, position), 0),
        };
        if pause_ms > 0 {
            (partition.sent, partition.quiet_until_ms) = (None, self.node.env.uptime_ms() + pause_ms);
        }
        let mut heard = partition.replica.heard.lock();
        if heard.as_ref().is_none_or(|heard| heard.asked_ms <= asked_ms) {
            *heard = Some(Heard { status, asked_ms });
        }
    }
}

fn status_of(topic: &TopicStanding, position: usize) -> SynchronyStatus {
    let status = match topic.partitions.get(position) {
        Some(PartitionStanding { error_code: ErrorCode::NONE, is_in_sync: true }) => {
            SynchronyStatus { is_in_sync: true, ..Default::default() }
        }
        Some(PartitionStanding { error_code: ErrorCode::NONE, .. }) => out_of_sync("it is catching up"),
        Some(PartitionStanding { error_code, .. }) => {
            out_of_sync(format!("the source answered {error_code}"))
        }
        None => out_of_sync("the source's answer leaves it out"),
    };
    SynchronyStatus { min_insync_mirrors: topic.min_insync_mirrors, ..status }
}

/// What may be acknowledged of one copy, and to which broker.
struct Safe {
    broker: i32,
    acknowledged: AcknowledgedPartition,
    /// More could be, once it is synced up to here.
    unsynced_end: Option<i64>,
}

fn safe_part(node: &Node, replica: &Replica, now_ms: i64) -> Option<Safe> {
    let (role, high_watermark) = (replica.role(), replica.reader.offsets().high_watermark);
    let agreement = replica.copy_status.lock().agreement(now_ms)?;
    let durable = replica.reader.durable_offset();
    let lacks_sync = durable < high_watermark && needs_sync(node, replica, &role, high_watermark);
    let end_offset = if lacks_sync { durable } else { high_watermark };
    let has_batch = replica.reader.last_batch().is_some_and(|batch| batch.next_offset() >= end_offset);
    let last_epoch = replica.reader.epoch_at(end_offset - 1).filter(|_| has_batch).unwrap_or(-1);
    // The role is read again: under another, these offsets can hold records that are not the source's.
    let is_copy = [role, replica.role()].iter().all(|role| {
        role.copies()
            && role.partition.leader_epoch == agreement.local_epoch
            && role.partition.alignment().is_none()
    });
    let acknowledged = AcknowledgedPartition {
        index: replica.id.index,
        current_leader_epoch: agreement.remote_epoch,
        end_offset,
        last_epoch,
    };
    is_copy.then_some(Safe {
        broker: agreement.broker,
        acknowledged,
        unsynced_end: lacks_sync.then_some(high_watermark),
    })
}

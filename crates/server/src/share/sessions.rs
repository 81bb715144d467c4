//! Share sessions: which member fetches which partitions from this node, and the queues behind them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use odraz_metadata::PartitionId;
use odraz_settings::ShareSettings;
use odraz_wire::acl::Operation;
use odraz_wire::{ApiError, ErrorCode};
use parking_lot::Mutex;

use super::queue::Queue;
use crate::access::Access;
use crate::node::Node;
use crate::replicas::TopicRef;

const UPKEEP_INTERVAL: Duration = Duration::from_millis(250);
pub const OPENING_EPOCH: i32 = 0;
pub const CLOSING_EPOCH: i32 = -1;

#[derive(Default)]
pub struct Shares {
    groups: Mutex<BTreeMap<String, Readers>>,
}

/// One group on this node. Its queues outlive a session, as a member may acknowledge in a partition it has left.
#[derive(Default)]
struct Readers {
    sessions: BTreeMap<Arc<str>, Arc<Session>>,
    queues: BTreeMap<PartitionId, Arc<Queue>>,
}

pub struct Session {
    group: String,
    pub member: Arc<str>,
    /// The session ends with the connection that opened it.
    connection: Weak<()>,
    is_closed: AtomicBool,
    state: Mutex<SessionState>,
}

struct SessionState {
    next_epoch: i32,
    partitions: BTreeSet<PartitionId>,
}

fn settings_of(node: &Node, group: &str) -> ShareSettings {
    node.view().image.group_settings(group, &node.settings.groups).share.clone()
}

impl Readers {
    fn close(&mut self, session: &Session, settings: &ShareSettings) {
        if !session.is_closed.swap(true, Ordering::AcqRel) {
            self.sessions.remove(&session.member);
            self.queues.values().for_each(|queue| queue.release_member(&session.member, settings));
        }
    }
}

impl Shares {
    /// Starts a member's session, in place of any that it had.
    pub fn open(
        &self,
        node: &Node,
        group: &str,
        member: &str,
        connection: &Arc<()>,
    ) -> Result<Arc<Session>, ApiError> {
        let (settings, mut groups) = (settings_of(node, group), self.groups.lock());
        let count: usize = groups.values().map(|readers| readers.sessions.len()).sum();
        let readers = groups.entry(group.to_owned()).or_default();
        match readers.sessions.get(member).cloned() {
            Some(old) if old.connection.strong_count() == 0 => readers.close(&old, &settings),
            // The member may still acknowledge what it holds.
            Some(old) => old.is_closed.store(true, Ordering::Release),
            None if count >= settings.max_sessions => {
                return Err(ErrorCode::SHARE_SESSION_LIMIT_REACHED.because(
                    "the node has as many share sessions as group.share.max.share.sessions allows",
                ));
            }
            None => {}
        }
        let session = Arc::new(Session {
            group: group.to_owned(),
            member: member.into(),
            connection: Arc::downgrade(connection),
            is_closed: AtomicBool::new(false),
            state: Mutex::new(SessionState { next_epoch: 1, partitions: BTreeSet::new() }),
        });
        readers.sessions.insert(session.member.clone(), session.clone());
        Ok(session)
    }

    /// The member's session, if `epoch` is its next or the closing one.
    pub fn resume(&self, group: &str, member: &str, epoch: i32) -> Result<Arc<Session>, ApiError> {
        let found = self.groups.lock().get(group).and_then(|readers| readers.sessions.get(member).cloned());
        let session = found.ok_or(ErrorCode::SHARE_SESSION_NOT_FOUND)?;
        let mut state = session.state.lock();
        if ![CLOSING_EPOCH, state.next_epoch].contains(&epoch) {
            return Err(ErrorCode::INVALID_SHARE_SESSION_EPOCH.into());
        }
        state.next_epoch = state.next_epoch.checked_add(1).unwrap_or(1);
        drop(state);
        Ok(session)
    }
}

impl Session {
    pub fn settings(&self, node: &Node) -> ShareSettings {
        settings_of(node, &self.group)
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Acquire)
    }

    /// Returns the partitions that are new to the session. Those that do not exist are not kept.
    pub fn update(
        &self,
        node: &Node,
        named: impl Iterator<Item = PartitionId>,
        forgotten: &BTreeSet<PartitionId>,
    ) -> Vec<PartitionId> {
        let (image, mut state) = (node.view().image.clone(), self.state.lock());
        state.partitions.retain(|id| !forgotten.contains(id) && image.partition(*id).is_some());
        named.filter(|id| !forgotten.contains(id) && state.partitions.insert(*id)).collect()
    }

    /// Each request begins with another, so that a busy partition starves none.
    pub(super) fn partitions(&self) -> Vec<PartitionId> {
        let state = self.state.lock();
        let mut partitions = Vec::from_iter(state.partitions.iter().copied());
        let first = state.next_epoch as usize % partitions.len().max(1);
        partitions.rotate_left(first);
        partitions
    }

    pub(super) fn queue(
        &self,
        node: &Node,
        access: &Access,
        id: PartitionId,
    ) -> Result<Arc<Queue>, ErrorCode> {
        access.require_topic(Operation::READ, TopicRef::Id(id.topic_id)).map_err(|error| error.code)?;
        let mut groups = node.shares.groups.lock();
        // Read under the lock, so that an older view never undoes what a newer one started.
        let view = node.view();
        let replica = view.leader(TopicRef::Id(id.topic_id), id.index, -1)?;
        let queues = &mut groups.entry(self.group.clone()).or_default().queues;
        if let Some(queue) =
            queues.get(&id).filter(|queue| Arc::ptr_eq(&queue.replica, replica) && queue.is_current())
        {
            return Ok(queue.clone());
        }
        let queue = Arc::new(Queue::new(&self.group, replica));
        queues.insert(id, queue.clone());
        Ok(queue)
    }

    /// Releases what the member holds.
    pub fn close(&self, node: &Node) {
        if let Some(readers) = node.shares.groups.lock().get_mut(&self.group) {
            readers.close(self, &self.settings(node));
        }
    }
}

/// Ends the sessions of lost connections and the locks that have run out, and drops what nobody reads.
pub async fn run_upkeep(node: Arc<Node>) {
    loop {
        let is_idle = node.shares.groups.lock().is_empty();
        node.env.tick(if is_idle { UPKEEP_INTERVAL * 4 } else { UPKEEP_INTERVAL }).await;
        node.shares.groups.lock().retain(|group, readers| {
            let settings = settings_of(&node, group);
            let lost = readers.sessions.values().filter(|session| session.connection.strong_count() == 0);
            for session in lost.cloned().collect::<Vec<_>>() {
                readers.close(&session, &settings);
            }
            let is_read = !readers.sessions.is_empty();
            readers
                .queues
                .retain(|_, queue| queue.is_current() && (!queue.tend(&node, &settings) || is_read));
            is_read || !readers.queues.is_empty()
        });
    }
}

//! One partition as one share group reads it, for one leader epoch and one claim.
//!
//! Changes apply in memory first, and are stored whole afterwards. If that fails, the queue is lost with its locks,
//! and a new one starts from what the coordinator has.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use odraz_coordinator::{Acknowledgement, Deliveries, Demand, ShareProgress};
use odraz_log::{ReadLimit, ReadRequest};
use odraz_metadata::LocalEpoch;
use odraz_settings::{ShareReset, ShareSettings};
use odraz_wire::messages::share_fetch::AcquiredRecords;
use odraz_wire::{ApiError, ErrorCode, Uuid};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::read::find_batches;
use super::sessions::Session;
use super::store;
use crate::api::read_error;
use crate::cluster::rpc::PartitionKey;
use crate::cluster::share_rpc::{ClaimShareState, WriteShareState};
use crate::net::Stored;
use crate::node::Node;
use crate::replicas::{Replica, Signal};

/// An idle queue would otherwise never learn that its offsets have been reset.
const CONFIRM_INTERVAL_MS: i64 = 5000;
const MAX_READ_BYTES: usize = 1 << 20;

pub struct Queue {
    group: String,
    pub(super) replica: Arc<Replica>,
    epoch: LocalEpoch,
    /// Raised when records may have become available.
    pub(super) signal: Signal,
    loaded: OnceCell<Loaded>,
    is_lost: AtomicBool,
    /// Two members that read at once would find the same records.
    read_turn: tokio::sync::Mutex<()>,
}

struct Loaded {
    deliveries: Mutex<Deliveries>,
    /// Held by whoever stores on behalf of all who wait.
    writer: tokio::sync::Mutex<Writer>,
}

struct Writer {
    token: Uuid,
    sequence: i64,
    stored: ShareProgress,
    confirmed_at_ms: i64,
}

pub struct Delivery {
    pub acquired: Vec<AcquiredRecords>,
    pub batches: Stored,
}

fn read_limit(settings: &ShareSettings) -> ReadLimit {
    if settings.reads_committed { ReadLimit::LastStable } else { ReadLimit::HighWatermark }
}

impl Queue {
    pub(super) fn new(group: &str, replica: &Arc<Replica>) -> Self {
        Self {
            group: group.to_owned(),
            replica: replica.clone(),
            epoch: replica.role().partition.leader_epoch,
            signal: Signal::default(),
            loaded: OnceCell::new(),
            is_lost: AtomicBool::new(false),
            read_turn: tokio::sync::Mutex::default(),
        }
    }

    pub(super) fn is_current(&self) -> bool {
        let role = self.replica.role();
        role.leads && role.partition.leader_epoch == self.epoch && !self.is_lost.load(Ordering::Acquire)
    }

    /// Claims the group's progress, unless that has been done.
    pub(super) async fn open(&self, node: &Arc<Node>, settings: &ShareSettings) -> Result<(), ErrorCode> {
        self.loaded.get_or_try_init(|| self.load(node, settings)).await.map(drop)
    }

    async fn load(&self, node: &Arc<Node>, settings: &ShareSettings) -> Result<Loaded, ErrorCode> {
        let replica = &self.replica;
        // A late claim would take the token from the queue that has replaced this one.
        if !self.is_current() {
            return Err(ErrorCode::NOT_LEADER_OR_FOLLOWER);
        }
        let request = ClaimShareState {
            group_id: self.group.clone(),
            partition: PartitionKey { topic_id: replica.id.topic_id, index: replica.id.index },
            topic_incarnation: replica.incarnation,
            leader_epoch: self.epoch.0,
        };
        let claimed = store::claim(node, request).await?;
        let mut progress = claimed.progress.clone();
        if progress.start_offset < 0 {
            progress.start_offset = self.first_offset(node, settings).await?;
        }
        let partition = replica.role().partition.clone();
        // A failover raises the leader epoch before it lets records in, so a queue that waits beyond the copy ends.
        let log_end = match partition.progress.as_ref().and_then(|progress| progress.stop.as_ref()) {
            Some(stop) if claimed.is_synced => stop.last_mirror_offset,
            None if partition.is_read_only() => i64::MAX,
            _ => replica.reader.offsets().end,
        };
        let deliveries = Deliveries::restore(&progress, log_end);
        // A synced offset stays the source's until the group moves on, so that the failover report can name it.
        let stored = if claimed.is_synced { deliveries.progress() } else { claimed.progress };
        let writer =
            Writer { token: claimed.token, sequence: 0, stored, confirmed_at_ms: node.env.uptime_ms() };
        let loaded = Loaded { deliveries: Mutex::new(deliveries), writer: writer.into() };
        // Where the group began must be stored before any record goes out, or a new leader would begin later.
        self.write(node, &loaded, false).await?;
        Ok(loaded)
    }

    async fn first_offset(&self, node: &Node, settings: &ShareSettings) -> Result<i64, ErrorCode> {
        let (reader, limit) = (self.replica.reader.clone(), read_limit(settings));
        let offsets = reader.offsets();
        match settings.reset {
            ShareReset::Earliest => Ok(offsets.start),
            _ if self.replica.is_catching_up() => Err(ErrorCode::OFFSET_NOT_AVAILABLE),
            ShareReset::Latest => Ok(offsets.limit(limit)),
            ShareReset::ByDuration { age_ms } => {
                let since_ms = node.env.wall_ms().saturating_sub(age_ms).max(0);
                let found = node.workers.aside(move || reader.offset_for_timestamp(since_ms, limit)).await;
                let found = found.map_err(|error| read_error(&self.replica, &error))?;
                Ok(found.map_or(offsets.limit(limit), |found| found.offset))
            }
        }
    }

    /// Returns once every change so far is committed. With `confirm` it asks the coordinator even if there is none.
    pub(super) async fn store(&self, node: &Arc<Node>, confirm: bool) -> Result<(), ErrorCode> {
        let Some(loaded) = self.loaded.get() else { return Ok(()) };
        self.write(node, loaded, confirm).await
    }

    async fn write(&self, node: &Arc<Node>, loaded: &Loaded, confirm: bool) -> Result<(), ErrorCode> {
        let mut writer = loaded.writer.lock().await;
        if self.is_lost.load(Ordering::Acquire) {
            return Err(ErrorCode::NOT_LEADER_OR_FOLLOWER);
        }
        let progress = loaded.deliveries.lock().progress();
        if progress == writer.stored && !confirm {
            return Ok(());
        }
        writer.sequence += 1;
        let request = WriteShareState {
            group_id: self.group.clone(),
            topic_name: self.replica.topic.to_string(),
            partition_index: self.replica.id.index,
            token: writer.token,
            sequence: writer.sequence,
            progress: (progress != writer.stored).then(|| progress.clone()),
        };
        store::write(node, request).await.inspect_err(|_| {
            self.is_lost.store(true, Ordering::Release);
            self.signal.raise();
        })?;
        (writer.stored, writer.confirmed_at_ms) = (progress, node.env.uptime_ms());
        Ok(())
    }

    /// Locks records for a member, if there are any to be had now.
    pub(super) async fn acquire(
        &self,
        node: &Node,
        session: &Session,
        demand: &Demand,
        (max_bytes, at_least_one_batch): (usize, bool),
    ) -> Result<Option<Delivery>, ErrorCode> {
        let Some(loaded) = self.loaded.get() else { return Ok(None) };
        let settings = &session.settings(node);
        let _turn = self.read_turn.lock().await;
        let (max_bytes, up_to) = (max_bytes.min(MAX_READ_BYTES), read_limit(settings));
        let mut previous = None;
        loop {
            self.catch_up(node, settings);
            let next = loaded.deliveries.lock().next_offset(settings);
            let limit = self.replica.reader.offsets().limit(up_to);
            let Some(offset) = next.filter(|offset| *offset < limit && previous != next) else {
                return Ok(None);
            };
            previous = next;
            let request = ReadRequest { offset, max_bytes, at_least_one_batch, up_to };
            let (replica, max_records, hot) =
                (self.replica.clone(), demand.max_records, self.replica.reader.is_hot(offset));
            let found = match node.workers.aside(move || find_batches(&replica, request, max_records)).await {
                // The log's start has just moved.
                Err(ErrorCode::OFFSET_OUT_OF_RANGE) => continue,
                found => found?,
            };
            let mut deliveries = loaded.deliveries.lock();
            // Checked under the lock, as nobody would release what a closed session gets.
            if session.is_closed() || !self.is_current() {
                return Ok(None);
            }
            let acquired = deliveries.acquire(offset, &found.batches, demand, settings, node.env.uptime_ms());
            if !acquired.is_empty() {
                let batches = Stored { ranges: found.ranges_of(&acquired), hot };
                return Ok(Some(Delivery { acquired, batches }));
            }
        }
    }

    /// Returns once the acknowledgements are committed.
    pub(super) async fn acknowledge(
        &self,
        node: &Arc<Node>,
        session: &Session,
        acknowledgements: &[Acknowledgement],
        may_renew: bool,
    ) -> Result<(), ApiError> {
        let loaded = self.loaded.get().ok_or_else(|| {
            ErrorCode::INVALID_RECORD_STATE
                .because("this leader has given out no records; they will come again")
        })?;
        let (settings, now_ms) = (session.settings(node), node.env.uptime_ms());
        loaded.deliveries.lock().acknowledge(
            &session.member,
            acknowledgements,
            may_renew,
            &settings,
            now_ms,
        )?;
        self.signal.raise();
        Ok(self.store(node, false).await?)
    }

    pub(super) fn release_member(&self, member: &str, settings: &ShareSettings) {
        if self.loaded.get().is_some_and(|loaded| loaded.deliveries.lock().release_member(member, settings)) {
            self.signal.raise();
        }
    }

    fn catch_up(&self, node: &Node, settings: &ShareSettings) {
        let (log_start, now_ms) = (self.replica.reader.offsets().start, node.env.uptime_ms());
        if self
            .loaded
            .get()
            .is_some_and(|loaded| loaded.deliveries.lock().catch_up(log_start, settings, now_ms))
        {
            self.signal.raise();
        }
    }

    /// Ends locks that have run out, and starts to store what no request waits for. Says whether all is stored.
    pub(super) fn tend(self: &Arc<Self>, node: &Arc<Node>, settings: &ShareSettings) -> bool {
        self.catch_up(node, settings);
        let Some(loaded) = self.loaded.get() else { return true };
        let Ok(writer) = loaded.writer.try_lock() else { return false };
        let is_stored = loaded.deliveries.lock().progress() == writer.stored;
        if !is_stored || node.env.uptime_ms() - writer.confirmed_at_ms >= CONFIRM_INTERVAL_MS {
            let (queue, own_node) = (self.clone(), node.clone());
            // A failure marks the queue as lost, which is all there is to do about it.
            node.tasks.spawn(async move { queue.store(&own_node, true).await.unwrap_or_default() });
        }
        is_stored
    }
}

impl Delivery {
    pub fn size_bytes(&self) -> usize {
        self.batches.ranges.iter().map(|range| range.len).sum()
    }
}

//! One partition on this node: its log, and what the metadata says that it is.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use odraz_log::{Log, LogConfig, LogError, LogReader};
use odraz_metadata::progress::{Event, Report};
use odraz_metadata::topics::is_internal;
use odraz_metadata::{Image, MirrorState, PartitionId, PartitionRecord, Topic};
use odraz_replica::config_sync::follows_source_retention;
use odraz_replica::{Clearances, CopyStatus, DelayedStarts, Followers, Postponed};
use odraz_settings::{Properties, TopicSettings};
use odraz_wire::ApiError;
use odraz_wire::synchrony::MirrorId;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::signal::Signal;
use crate::data_dirs::LogDir;
use crate::metrics::TopicTraffic;
use crate::synchrony::{Copies, Heard};

/// What holds for all partitions of a topic.
#[derive(Debug, PartialEq)]
pub struct TopicRules {
    pub settings: TopicSettings,
    /// The mirror that the topic belongs to, or did until it was stopped.
    pub mirror: Option<String>,
    /// How long after the source the log start moves. `None` if it does not follow the source's.
    pub follow_start_delay_ms: Option<i64>,
    /// What a producer is told while a switchover keeps new records out. Transactions can still end.
    pub fence: Option<String>,
}

impl TopicRules {
    pub fn new(topic: &Topic, image: &Image, broker: &Properties) -> Self {
        let mirror = topic.record.link.as_ref().map(|link| link.mirror.clone());
        let mirror_settings =
            mirror.as_ref().and_then(|name| image.mirrors.get(name)?.settings.as_ref().ok());
        let mut settings = TopicSettings::resolve(&topic.record.configs.0, broker);
        if is_internal(topic.name()) {
            settings.min_insync_mirrors = 0;
        }
        Self {
            settings,
            follow_start_delay_ms: mirror_settings
                .filter(|settings| follows_source_retention(settings))
                .map(|settings| settings.deletion_delay.as_millis() as i64),
            mirror,
            fence: topic.record.fence.refusal(topic.name()),
        }
    }

    pub fn log_config(&self) -> LogConfig {
        LogConfig {
            segment_bytes: self.settings.segment_bytes.max(1) as u64,
            segment_ms: self.settings.segment_ms.max(1),
            index_interval_bytes: self.settings.index_interval_bytes.max(0) as u64,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Role {
    pub partition: Arc<PartitionRecord>,
    pub rules: Arc<TopicRules>,
    /// False, whatever the metadata says, while it owes a cut.
    pub leads: bool,
    pub owes_cut: bool,
    pub min_isr: usize,
}

impl Role {
    /// Whether this replica fetches from a mirror's source.
    pub fn copies(&self) -> bool {
        self.leads && self.partition.mirror_state().is_some_and(MirrorState::is_copying)
    }

    pub fn is_under_min_isr(&self) -> bool {
        self.partition.isr.len() < self.min_isr
    }

    /// The mirrors that the high watermark waits for.
    pub fn insync_mirrors(&self) -> &[MirrorId] {
        if self.partition.is_read_only() { &[] } else { &self.partition.insync_mirrors.members }
    }

    /// It holds until the cut of a failback, as what was held back so far is about to be taken away.
    pub fn min_mirrors(&self) -> usize {
        if self.partition.is_read_only() && !self.partition.alignment().is_some_and(|it| it.was_writable) {
            0
        } else {
            self.rules.settings.min_insync_mirrors.max(0) as usize
        }
    }

    pub fn is_under_min_mirrors(&self) -> bool {
        self.insync_mirrors().len() < self.min_mirrors()
    }

    pub fn waits_for_mirrors(&self) -> bool {
        self.min_mirrors() > 0 || !self.insync_mirrors().is_empty()
    }

    pub fn takes_writes(&self) -> bool {
        self.leads && !self.partition.is_read_only()
    }

    pub fn report(&self, event: Event) -> Report {
        let partition = &self.partition;
        Report {
            partition: partition.id(),
            leader: partition.leader,
            leader_epoch: partition.leader_epoch,
            event,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    /// The partition has changed since the write was planned, or is gone.
    #[error("the partition has changed meanwhile")]
    Fenced,
    #[error("{0}{advice}", advice = if .0.is_disk_full() { "; the disk is full, and writing goes on once there is room" } else { "" })]
    Log(#[from] LogError),
}

#[derive(Default)]
pub struct Counters {
    pub copied_bytes: AtomicU64,
    pub copied_records: AtomicU64,
    pub refused_writes: AtomicU64,
    pub failed_writes: AtomicU64,
}

pub(super) struct Duty {
    pub role: Arc<Role>,
    pub term: Option<Term>,
}

/// What a leader knows of its followers and mirrors in this epoch.
pub(super) struct Term {
    pub followers: Followers,
    pub copies: Copies,
    /// What the in-sync replicas have come to hold. The high watermark follows it as far as the mirrors allow.
    pub replicated: i64,
}

impl Term {
    fn new(log_end: i64) -> Self {
        Self { followers: Followers::new(log_end), copies: Copies::default(), replicated: 0 }
    }
}

pub struct Replica {
    pub id: PartitionId,
    pub topic: Arc<str>,
    pub incarnation: u64,
    pub dir: Arc<LogDir>,
    /// Writes with this key keep their order.
    pub lane: usize,
    pub reader: LogReader,
    pub signal: Signal,
    pub copy_status: Mutex<CopyStatus>,
    /// What the source last said of this copy, if its mirror is synchronous.
    pub heard: Mutex<Option<Heard>>,
    pub write_back: Mutex<crate::write_back::Progress>,
    pub delayed_starts: Mutex<DelayedStarts>,
    pub postponed: Mutex<Postponed>,
    pub clearances: Mutex<Clearances>,
    /// Held by whoever syncs on behalf of all who wait for a sync.
    pub sync_turn: tokio::sync::Mutex<()>,
    pub counters: Counters,
    pub traffic: Arc<TopicTraffic>,
    /// Held during I/O, so only worker threads take it. `None` once the log is closed.
    log: Mutex<Option<Log>>,
    /// The role changes only while `log` is held, so a write is judged by the role that it lands under.
    pub(super) duty: Mutex<Duty>,
    /// Set when the disk under the log has failed.
    pub disk_failure: OnceLock<String>,
    needs_flush: AtomicBool,
    pub(super) unflushed_bytes: AtomicU64,
}

impl Replica {
    pub fn new(
        log: Log,
        dir: Arc<LogDir>,
        topic: &Topic,
        role: Role,
        lane: usize,
        traffic: Arc<TopicTraffic>,
    ) -> Self {
        dir.replica_count.fetch_add(1, Ordering::Relaxed);
        let replica = Self {
            dir,
            id: role.partition.id(),
            topic: topic.name().into(),
            incarnation: topic.record.incarnation,
            lane,
            reader: log.reader(),
            signal: Signal::default(),
            copy_status: Mutex::default(),
            heard: Mutex::default(),
            write_back: Mutex::default(),
            delayed_starts: Mutex::default(),
            postponed: Mutex::default(),
            clearances: Mutex::default(),
            sync_turn: tokio::sync::Mutex::default(),
            counters: Counters::default(),
            traffic,
            log: Mutex::new(Some(log)),
            duty: Mutex::new(Duty { role: Arc::new(role.clone()), term: None }),
            disk_failure: OnceLock::new(),
            needs_flush: AtomicBool::new(false),
            unflushed_bytes: AtomicU64::new(0),
        };
        replica.assume(role);
        replica
    }

    pub fn role(&self) -> Arc<Role> {
        self.duty.lock().role.clone()
    }

    /// Takes a new role. No write that was judged by the old one lands afterwards. Blocks.
    pub fn assume(&self, role: Role) {
        let mut log = self.log.lock();
        let Some(log) = log.as_mut() else { return };
        log.set_config(role.rules.log_config());
        // A mirror's epochs are those of its batches.
        if role.takes_writes() {
            log.assign_epoch(role.partition.leader_epoch.0);
        }
        if !role.copies() || !self.role().copies() {
            self.copy_status.lock().rest(log.offsets().end);
        }
        if self.role().partition.leader_epoch != role.partition.leader_epoch {
            self.clearances.lock().void_all();
        }
        let mut duty = self.duty.lock();
        let same_term =
            duty.term.take().filter(|_| duty.role.partition.leader_epoch == role.partition.leader_epoch);
        let term = role.leads.then(|| same_term.unwrap_or_else(|| Term::new(log.offsets().end)));
        *duty = Duty { role: Arc::new(role), term };
        drop(duty);
        self.commit();
        self.signal.raise();
    }

    /// Changes the log, and shows readers the result. Blocks.
    pub fn write<T>(
        &self,
        change: impl FnOnce(&mut Log, &Role) -> Result<T, WriteError>,
    ) -> Result<T, WriteError> {
        let mut log = self.log.lock();
        let log = log.as_mut().ok_or(WriteError::Fenced)?;
        let (role, before) = (self.role(), log.offsets());
        let result = change(log, &role);
        if let Err(WriteError::Log(error)) = &result {
            self.note_error(error);
        }
        // A failover can cut a leader's log. What its followers had fetched then counts for nothing.
        if log.offsets().end < before.end && role.leads {
            self.duty.lock().term = Some(Term::new(log.offsets().end));
        }
        if log.offsets() != before {
            self.commit();
            self.unflushed_bytes.store(log.unflushed_bytes(), Ordering::Relaxed);
            self.needs_flush.store(true, Ordering::Release);
            self.signal.raise();
        }
        result
    }

    fn note_error(&self, error: &LogError) {
        const EIO: i32 = rustix::io::Errno::IO.raw_os_error();
        let is_fatal = match error {
            LogError::Io { source, .. } => {
                source.raw_os_error() == Some(EIO) || source.kind() == std::io::ErrorKind::ReadOnlyFilesystem
            }
            other => matches!(other, LogError::Failed { .. }),
        };
        if is_fatal {
            self.disk_failure.get_or_init(|| error.to_string());
        }
    }

    /// Waits until `probe` gives something. It is asked again whenever the log, the role or a follower's start changes.
    pub async fn wait_for<T>(&self, probe: impl Fn() -> Option<T>) -> T {
        let mut wake: Option<Arc<Notify>> = None;
        loop {
            match (probe(), &wake) {
                (Some(found), _) => return found,
                (None, Some(wake)) => wake.notified().await,
                (None, None) => self.signal.watch(wake.insert(Arc::default())),
            }
        }
    }

    /// Makes the records so far survive a power cut, usually with one system call. Blocks.
    pub fn sync(&self) -> Result<(), WriteError> {
        let end = self.reader.offsets().end;
        let durable = self.reader.sync_data().inspect_err(|error| self.note_error(error))?;
        // Recovery finds the records after a jump of the log's end only through a checkpoint.
        if durable < end { self.flush() } else { Ok(()) }
    }

    /// What a client is told of a write that failed. A failing disk is also logged, less and less often.
    pub fn refusal(&self, error: WriteError) -> ApiError {
        let is_disk = matches!(error, WriteError::Log(_));
        if is_disk && (self.counters.failed_writes.fetch_add(1, Ordering::Relaxed) + 1).is_power_of_two() {
            tracing::error!("{self}: {error}");
        }
        error.into()
    }

    pub fn needs_flush(&self) -> bool {
        self.needs_flush.load(Ordering::Acquire)
    }

    /// Makes what has been written durable, without holding up appends. Blocks.
    pub fn flush(&self) -> Result<(), WriteError> {
        self.needs_flush.store(false, Ordering::Release);
        let Some(flush) = self.write(|log, _| Ok(log.begin_flush()))? else { return Ok(()) };
        let flushed = flush.run().inspect_err(|error| {
            self.note_error(error);
            self.needs_flush.store(true, Ordering::Release);
        })?;
        let garbage = self.write(|log, _| {
            log.finish_flush(flushed);
            Ok(log.take_garbage())
        })?;
        Ok(garbage.remove()?)
    }

    /// Takes the log away, so that every later write is fenced. Blocks.
    pub fn close(&self) -> Option<Log> {
        let log = self.log.lock().take();
        self.dir.replica_count.fetch_sub(usize::from(log.is_some()), Ordering::Relaxed);
        let mut duty = self.duty.lock();
        *duty = Duty { role: Arc::new(Role { leads: false, ..Role::clone(&duty.role) }), term: None };
        drop(duty);
        self.signal.raise();
        log
    }
}

impl fmt::Display for Replica {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.topic, self.id.index)
    }
}

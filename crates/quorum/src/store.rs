//! openraft's log storage. Reads come from memory, and every write is synced before it returns.

use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use odraz_wire::{DecodeError, Wire};
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{EntryPayload, LogState, RaftLogReader};
use parking_lot::Mutex;

use crate::error::Fate;
use crate::format::Record;
use crate::journal::{self, Journal};
use crate::stored::{Identity, Stored};
use crate::types::{Entry, LogId, MemberId, Snapshot, Types, Vote, draw};
use crate::{Blocking, QuorumConfig, QuorumError};

/// Only commands up to this size may use the reserve.
const SMALL_COMMAND_BYTES: usize = 16 << 10;
/// The part of the reserve that is kept for elections, on a follower. A leader keeps twice as much.
const ELECTION_ROOM_BYTES: usize = 32 << 10;
/// Replication sends no more than this at once, unless a single command is larger.
const BATCH_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    path: PathBuf,
    blocking: Blocking,
    fate: Fate,
    /// Held during file work, and taken before `stored`. `None` once closed or failed.
    journal: Mutex<Option<Journal>>,
    stored: Mutex<Stored>,
}

async fn run<T: Send + 'static>(
    blocking: Blocking,
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    match blocking {
        Blocking::Inline => work(),
        Blocking::Threads => tokio::task::spawn_blocking(work).await?,
    }
}

fn load(config: &QuorumConfig, check: impl Fn(&[u8]) -> Result<(), String>) -> io::Result<(Journal, Stored)> {
    let node = config.node.id;
    if !config.disk.exists(&journal::path_in(&config.dir))? {
        let member = MemberId { node, directory: draw(config.seed, ("directory", node)) };
        let stored = Stored { identity: Identity { member, founding: None }, ..Stored::default() };
        return Ok((
            Journal::create(config.disk.clone(), &config.dir, &encode(&stored.to_records()))?,
            stored,
        ));
    }
    let (mut journal, payloads) = Journal::read(config.disk.clone(), &config.dir)?;
    // A frame with a good checksum is as its writer meant it.
    let is_newer =
        |payload: &Bytes| matches!(Record::from_bytes(payload.clone()), Err(DecodeError::UnknownVariant(_)));
    let stored = Stored::replay(payloads.clone()).map_err(|what| match payloads.iter().any(is_newer) {
        true => io::Error::other(format!("a newer Odraz wrote it ({what}); run that release")),
        false => journal::damaged(what),
    })?;
    let commands = stored.entries.values().filter_map(|entry| match &entry.payload {
        EntryPayload::Normal(command) if !command.bytes.is_empty() => Some(&command.bytes),
        _ => None,
    });
    let snapshot = stored.snapshot.iter().map(|snapshot| &snapshot.snapshot.bytes);
    snapshot.chain(commands).try_for_each(|bytes| check(bytes)).map_err(io::Error::other)?;
    let owner = stored.identity.member.node;
    if owner != node {
        return Err(io::Error::other(format!(
            "it belongs to node {owner} and this is node {node}; set node.id to {owner}, or use another data folder"
        )));
    }
    journal.recover()?;
    Ok((journal, stored))
}

fn encode(records: &[Record]) -> Vec<Vec<u8>> {
    records.iter().map(Wire::to_bytes).collect()
}

fn commit(journal: &mut Journal, stored: &Mutex<Stored>, record: Record) -> io::Result<()> {
    journal.append(&record.to_bytes())?;
    stored.lock().apply(record).map_err(io::Error::other)
}

impl Store {
    pub async fn open(
        config: &QuorumConfig,
        fate: Fate,
        check: impl Fn(&[u8]) -> Result<(), String> + Send + 'static,
    ) -> Result<Self, QuorumError> {
        let (path, blocking, config) = (journal::path_in(&config.dir), config.blocking, config.clone());
        let loaded = run(blocking, move || load(&config, check)).await;
        let (journal, stored) =
            loaded.map_err(|error| QuorumError::Storage(format!("{}: {error}", path.display())))?;
        let (journal, stored) = (Mutex::new(Some(journal)), Mutex::new(stored));
        Ok(Self(Arc::new(Shared { path, blocking, fate, journal, stored })))
    }

    /// Any error stops the quorum: after a failed write or sync, the file's contents are unknown.
    async fn with_journal<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Journal, &Mutex<Stored>) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let shared = self.0.clone();
        run(self.0.blocking, move || {
            let mut slot = shared.journal.lock();
            let journal = slot.as_mut().ok_or_else(|| io::Error::other(QuorumError::Stopped))?;
            work(journal, &shared.stored).map_err(|error| {
                *slot = None;
                shared.fate.fail(QuorumError::Storage(format!("{}: {error}", shared.path.display())))
            })
        })
        .await
    }

    async fn write(&self, record: Record) -> io::Result<()> {
        self.with_journal(|journal, stored| commit(journal, stored, record)).await
    }

    /// Waits for file work under way, and allows no more.
    pub async fn close(&self) {
        let shared = self.0.clone();
        // This fails only when the runtime is going away.
        let _ = run(self.0.blocking, move || Ok(shared.journal.lock().take())).await;
    }

    pub fn identity(&self) -> Identity {
        self.0.stored.lock().identity
    }

    /// Binds this directory to a cluster, unless it has one. Returns the one that it has now.
    pub async fn adopt(&self, founding: u64) -> Result<u64, QuorumError> {
        let adopted = self.with_journal(move |journal, stored| {
            let identity = stored.lock().identity;
            if identity.founding.is_none() {
                commit(journal, stored, Identity { founding: Some(founding), ..identity }.into())?;
            }
            Ok(identity.founding.unwrap_or(founding))
        });
        adopted.await.map_err(|error| self.0.fate.explain(error))
    }

    pub fn snapshot(&self) -> Option<Snapshot> {
        self.0.stored.lock().snapshot.clone()
    }

    /// Keeps a snapshot of the local log. It reaches the disk when the entries behind it are purged.
    pub fn keep_snapshot(&self, snapshot: Snapshot) {
        self.0.stored.lock().keep_snapshot(snapshot);
    }

    pub async fn install_snapshot(&self, snapshot: Snapshot) -> io::Result<()> {
        self.write(Record::Snapshot(snapshot.into())).await
    }

    /// Makes room for a new command. openraft stops at any failed write, so refusal must come first.
    pub async fn admit_command(&self, bytes: usize) -> Result<(), QuorumError> {
        self.admit(bytes, (bytes <= SMALL_COMMAND_BYTES).then_some(2 * ELECTION_ROOM_BYTES)).await
    }

    /// Makes room for what the leader sent.
    pub async fn admit_replicated(&self, bytes: usize) -> Result<(), QuorumError> {
        self.admit(bytes, Some(ELECTION_ROOM_BYTES)).await
    }

    /// On a full disk, `bytes` may use the reserve down to `floor_bytes`, if there is such a floor.
    async fn admit(&self, bytes: usize, floor_bytes: Option<usize>) -> Result<(), QuorumError> {
        let fits = self.with_journal(move |journal, _| {
            Ok(journal.reserve(bytes)?
                || floor_bytes.is_some_and(|floor| journal.room_bytes() >= (bytes + floor) as u64))
        });
        if fits.await.map_err(|error| self.0.fate.explain(error))? {
            return Ok(());
        }
        Err(QuorumError::DiskFull(format!(
            "the disk of node {} that holds {} is full; free some space there",
            self.identity().member.node,
            self.0.path.display()
        )))
    }
}

impl RaftLogReader<Types> for Store {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        let stored = self.0.stored.lock();
        let from_start = stored.entries.range((range.start_bound(), std::ops::Bound::Unbounded));
        Ok(from_start
            .take_while(|(index, _)| range.contains(index))
            .map(|(_, entry)| entry.clone())
            .collect())
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        let mut entries = self.try_get_log_entries(start..end).await?;
        let mut total_bytes = 0;
        let fitting = entries.iter().take_while(|entry| {
            if let EntryPayload::Normal(command) = &entry.payload {
                total_bytes += command.bytes.len();
            }
            total_bytes <= BATCH_BYTES
        });
        entries.truncate(fitting.count().max(1));
        Ok(entries)
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.0.stored.lock().vote)
    }
}

impl RaftLogStorage<Types> for Store {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let stored = self.0.stored.lock();
        let last = stored.entries.last_key_value().map(|(_, entry)| entry.log_id);
        Ok(LogState { last_purged_log_id: stored.purged, last_log_id: last.or(stored.purged) })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.write(Record::Vote((*vote).into())).await
    }

    /// Durable before anything is applied, so that a restart never takes the state backwards.
    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        self.write(Record::Committed(committed.map(Into::into))).await
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        Ok(self.0.stored.lock().committed)
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
        I::IntoIter: Send,
    {
        self.write(Record::Entries(entries.into_iter().map(Into::into).collect())).await?;
        callback.io_completed(Ok(()));
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        self.write(Record::TruncateAfter(last.map(Into::into))).await
    }

    async fn purge(&mut self, through: LogId) -> io::Result<()> {
        self.with_journal(move |journal, stored| {
            commit(journal, stored, Record::PurgeThrough(through.into()))?;
            let records = stored.lock().to_records();
            journal.rewrite_if_room(&encode(&records))
        })
        .await
    }
}

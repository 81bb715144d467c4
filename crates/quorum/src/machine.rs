//! Feeds committed entries to the caller's state machine, deciding each compare-and-set.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::{EntryPayload, RaftSnapshotBuilder};
use tokio::sync::watch;

use crate::error::Fate;
use crate::store::Store;
use crate::types::{Command, Image, LogId, Snapshot, SnapshotMeta, StoredMembership, Types};
use crate::{QuorumError, StateMachine};

const REMEMBERED_TOKENS: usize = 1024;

/// How far the local machine has come.
#[derive(Default)]
pub struct Applied {
    pub log_id: Option<LogId>,
    pub version: u64,
    /// The tokens of the latest commands, newest first.
    tokens: VecDeque<u64>,
}

impl Applied {
    pub fn index(&self) -> u64 {
        self.log_id.map_or(0, |id| id.index)
    }

    /// The token of the command that was applied on `base_version`, if it is still remembered.
    pub fn token_applied_on(&self, base_version: u64) -> Option<u64> {
        let age = self.version.checked_sub(base_version)?.checked_sub(1)?;
        self.tokens.get(usize::try_from(age).ok()?).copied()
    }
}

pub struct Machine {
    state: Arc<dyn StateMachine>,
    store: Store,
    fate: Fate,
    applied: watch::Sender<Applied>,
    membership: StoredMembership,
}

impl Machine {
    /// Restores the stored snapshot. openraft then replays the committed entries after it.
    pub fn open(state: Arc<dyn StateMachine>, store: Store, fate: Fate) -> Result<Self, QuorumError> {
        let snapshot = store.snapshot();
        let mut machine =
            Self { state, store, fate, applied: watch::Sender::default(), membership: Default::default() };
        if let Some(snapshot) = snapshot {
            machine.restore(&snapshot)?;
        }
        Ok(machine)
    }

    pub fn watch(&self) -> watch::Receiver<Applied> {
        self.applied.subscribe()
    }

    fn restore(&mut self, Snapshot { meta, snapshot: image }: &Snapshot) -> Result<(), QuorumError> {
        self.state.restore(image.version, &image.bytes).map_err(QuorumError::Machine)?;
        self.membership = meta.last_membership.clone();
        let applied = Applied { log_id: meta.last_log_id, version: image.version, tokens: VecDeque::new() };
        self.applied.send_replace(applied);
        Ok(())
    }

    fn compare_and_apply(&self, command: &Command) -> io::Result<bool> {
        if command.base_version != self.applied.borrow().version {
            return Ok(false);
        }
        let version = command.base_version.saturating_add(1);
        self.state.apply(version, &command.bytes).map_err(|why| self.fate.fail(QuorumError::Machine(why)))?;
        Ok(true)
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Image;
    type SnapshotBuilder = Captured;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        Ok((self.applied.borrow().log_id, self.membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            let token = match entry.payload {
                EntryPayload::Blank => None,
                EntryPayload::Normal(command) => self.compare_and_apply(&command)?.then_some(command.token),
                EntryPayload::Membership(membership) => {
                    self.membership = StoredMembership::new(Some(entry.log_id), membership);
                    None
                }
            };
            self.applied.send_modify(|applied| {
                applied.log_id = Some(entry.log_id);
                if let Some(token) = token {
                    applied.version = applied.version.saturating_add(1);
                    applied.tokens.push_front(token);
                    applied.tokens.truncate(REMEMBERED_TOKENS);
                }
            });
            if let Some(responder) = responder {
                responder.send(token.is_some());
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Captured {
        let bytes = self.state.snapshot().into();
        let applied = self.applied.borrow();
        let meta = SnapshotMeta { last_log_id: applied.log_id, last_membership: self.membership.clone() };
        let snapshot = Snapshot { meta, snapshot: Image { version: applied.version, bytes } };
        Captured { snapshot, store: self.store.clone() }
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMeta, image: Image) -> io::Result<()> {
        let snapshot = Snapshot { meta: meta.clone(), snapshot: image };
        self.store.install_snapshot(snapshot.clone()).await?;
        self.restore(&snapshot).map_err(|error| self.fate.fail(error))
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        Ok(self.store.snapshot())
    }
}

/// A snapshot taken between two commands.
pub struct Captured {
    snapshot: Snapshot,
    store: Store,
}

impl RaftSnapshotBuilder<Types> for Captured {
    type SnapshotData = Image;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        self.store.keep_snapshot(self.snapshot.clone());
        Ok(self.snapshot.clone())
    }
}

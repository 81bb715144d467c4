//! What the caller provides: its state machine, a way to reach peers, and settings.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use odraz_disk::Disk;
use openraft::SnapshotPolicy;

use crate::QuorumError;

/// The replicated state. It starts empty and must behave alike on every node.
///
/// A version counts applied commands, so 0 is the empty state. An error stops the quorum.
pub trait StateMachine: Send + Sync + 'static {
    /// Applies the command that brings the state to `version`. The first command has version 1.
    fn apply(&self, version: u64, command: &[u8]) -> Result<(), String>;
    /// The whole state. Never called during `apply` or `restore`.
    fn snapshot(&self) -> Vec<u8>;
    /// Replaces the whole state with a snapshot taken at `version`.
    fn restore(&self, version: u64, snapshot: &[u8]) -> Result<(), String>;
    /// Sees each stored command and snapshot at a start, while nothing has been written. An error refuses the start.
    fn check_stored(&self, _bytes: &[u8]) -> Result<(), String> {
        Ok(())
    }
}

/// Carries a message to [`crate::Quorum::handle`] on a peer and brings back its answer.
///
/// Calls to one peer overlap and may be dropped. A slow call must not hold up the others.
/// A snapshot travels as one message.
pub trait Transport: Send + Sync + 'static {
    fn call(&self, peer: &Peer, message: Bytes) -> BoxFuture<'static, io::Result<Bytes>>;
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Peer {
    pub id: i32,
    pub address: String,
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "node {} at {}", self.id, self.address.escape_debug())
    }
}

/// Where file work runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blocking {
    /// Off the async workers.
    Threads,
    /// In the calling task, for a deterministic simulation.
    Inline,
}

#[derive(Clone)]
pub struct QuorumConfig {
    pub node: Peer,
    /// Who founds the cluster, and whom to ask to join it. Just `node` for a cluster of one.
    pub voters: Vec<Peer>,
    pub dir: PathBuf,
    pub disk: Arc<dyn Disk>,
    pub transport: Arc<dyn Transport>,
    pub blocking: Blocking,
    /// The source of all randomness. It must differ at every start, as it names a new directory.
    pub seed: u64,
    /// A follower stands for election once its leader has been silent for the maximum (the leader's
    /// lease) plus a random time between the minimum and the maximum.
    pub election_timeout_min: Duration,
    pub election_timeout_max: Duration,
    /// The longest that a proposal or a change of voters may take.
    pub request_timeout: Duration,
    pub entries_per_snapshot: u64,
}

impl QuorumConfig {
    pub fn new(
        node: Peer,
        voters: Vec<Peer>,
        dir: PathBuf,
        disk: Arc<dyn Disk>,
        transport: Arc<dyn Transport>,
        seed: u64,
    ) -> Self {
        Self {
            node,
            voters,
            dir,
            disk,
            transport,
            blocking: Blocking::Threads,
            seed,
            election_timeout_min: Duration::from_secs(1),
            election_timeout_max: Duration::from_secs(2),
            request_timeout: Duration::from_secs(10),
            entries_per_snapshot: 1000,
        }
    }

    pub(crate) fn heartbeat_interval(&self) -> Duration {
        self.election_timeout_min / 4
    }

    pub(crate) fn voter_ids(&self) -> Vec<i32> {
        let mut ids: Vec<i32> = self.voters.iter().map(|voter| voter.id).collect();
        ids.sort_unstable();
        ids
    }

    pub(crate) fn check_voters(&self) -> Result<(), QuorumError> {
        if self.voters.is_empty() {
            return Err(QuorumError::Config("the voter list is empty; name at least one node".into()));
        }
        for (position, voter) in self.voters.iter().enumerate() {
            let mut earlier = self.voters.iter().take(position);
            if let Some(twin) = earlier.find(|other| other.id == voter.id || other.address == voter.address) {
                return Err(QuorumError::Config(format!(
                    "the voter list has both {twin} and {voter}; give each voter its own ID and address"
                )));
            }
        }
        Ok(())
    }

    pub(crate) fn to_raft(&self) -> Result<openraft::Config, QuorumError> {
        let millis = |duration: Duration| u64::try_from(duration.as_millis()).unwrap_or(u64::MAX);
        openraft::Config {
            cluster_name: "odraz".into(),
            election_timeout_min: millis(self.election_timeout_min),
            election_timeout_max: millis(self.election_timeout_max),
            heartbeat_interval: millis(self.heartbeat_interval()),
            install_snapshot_timeout: 60_000,
            snapshot_policy: SnapshotPolicy::LogsSinceLast(self.entries_per_snapshot.max(1)),
            max_in_snapshot_log_to_keep: self.entries_per_snapshot / 4,
            // Proposals come one at a time, so waiting for a batch would only delay each.
            api_batch_capacity: 1,
            enable_pre_vote: Some(true),
            // A restarted leader has usually been replaced, and must not claim otherwise.
            enable_leader_restore: Some(false),
            ..openraft::Config::default()
        }
        .validate()
        .map_err(|error| QuorumError::Config(error.to_string()))
    }
}

//! The types that openraft is instantiated with.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use bytes::Bytes;
use openraft_rt::deterministic_rng::DeterministicRng;

/// Draws election timeouts from a seed. Calls into openraft must run inside `Runtime::scope`.
pub type Runtime = DeterministicRng<openraft::TokioRuntime>;

openraft::declare_raft_types!(
    pub Types:
        D = Command,
        R = bool,
        NodeId = MemberId,
        Node = Member,
        AsyncRuntime = Runtime,
);

pub type Raft = openraft::Raft<Types, crate::machine::Machine>;
pub type Metrics = openraft::RaftMetrics<Types>;
pub type Entry = openraft::Entry<LeaderId, openraft::EntryPayload<Command, MemberId, Member>>;
pub type LeaderId = openraft::impls::leader_id_adv::LeaderId<u64, MemberId>;
pub type LogId = openraft::LogId<LeaderId>;
pub type Vote = openraft::Vote<LeaderId>;
pub type Membership = openraft::Membership<MemberId, Member>;
pub type StoredMembership = openraft::StoredMembership<LeaderId, MemberId, Member>;
pub type SnapshotMeta = openraft::SnapshotMeta<LeaderId, MemberId, Member>;
pub type Snapshot = openraft::Snapshot<LeaderId, MemberId, Member, Image>;

/// Raft's identity of a node. Wiping a node changes its directory, and so its identity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MemberId {
    pub node: i32,
    pub directory: u64,
}

impl fmt::Display for MemberId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{:016x}", self.node, self.directory)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Member {
    pub address: String,
    /// The leader makes this member a voter once it has caught up.
    pub should_vote: bool,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Command {
    pub base_version: u64,
    /// Lets a proposer whose answer was lost recognise its own command.
    pub token: u64,
    pub bytes: Bytes,
}

/// Leaves out the bytes, which may hold secrets.
impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes on version {}", self.bytes.len(), self.base_version)
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The caller's state at one version.
#[derive(Clone)]
pub struct Image {
    pub version: u64,
    pub bytes: Bytes,
}

/// Leaves out the bytes, which may hold secrets.
impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes at version {}", self.bytes.len(), self.version)
    }
}

/// A random number for one purpose. Never 0, which stands for "none" in files and messages.
pub fn draw(seed: u64, purpose: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    (seed, purpose).hash(&mut hasher);
    hasher.finish().max(1)
}

//! The encodings of Raft's values, shared by the file and by messages.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use odraz_wire::{wire_enum, wire_struct};
use openraft::EntryPayload;

use crate::types::{
    Command, Entry, Image, LeaderId, LogId, Member, MemberId, Membership, Snapshot, SnapshotMeta,
    StoredMembership, Vote,
};

wire_struct! {
    #[derive(Copy)]
    pub struct WireMemberId { node: i32, directory: u64 }
}
wire_struct! {
    #[derive(Copy)]
    pub struct WireLogId { term: u64, leader: WireMemberId, index: u64 }
}
wire_struct! { pub struct WireVote { term: u64, leader: WireMemberId, committed: bool } }
wire_struct! { pub struct WireMember { id: WireMemberId, address: String, should_vote: bool } }
wire_struct! {
    /// There are two sets of voters while they change.
    pub struct WireMembership { voter_sets: Vec<Vec<WireMemberId>>, members: Vec<WireMember> }
}
wire_struct! { pub struct WireCommand { base_version: u64, token: u64, bytes: Bytes } }
wire_struct! {
    /// An entry with neither a command nor a membership opens a leader's term.
    pub struct WireEntry { id: WireLogId, command: Option<WireCommand>, membership: Option<WireMembership> }
}
wire_struct! {
    pub struct WireSnapshot {
        last: Option<WireLogId>,
        membership_id: Option<WireLogId>,
        membership: WireMembership,
        version: u64,
        bytes: Bytes,
    }
}
wire_struct! { pub struct WireIdentity { member: WireMemberId, founding: u64 } }

wire_enum! {
    /// One change to the stored state.
    pub enum Record {
        Identity(WireIdentity) = 0,
        Vote(WireVote) = 1,
        Entries(Vec<WireEntry>) = 2,
        Committed(Option<WireLogId>) = 3,
        TruncateAfter(Option<WireLogId>) = 4,
        PurgeThrough(WireLogId) = 5,
        Snapshot(WireSnapshot) = 6,
    }
}

/// Keeps terms and indexes that come from outside far from overflow.
fn counter(value: u64) -> u64 {
    value.min(u64::MAX / 2)
}

impl From<MemberId> for WireMemberId {
    fn from(MemberId { node, directory }: MemberId) -> Self {
        Self { node, directory }
    }
}

impl From<WireMemberId> for MemberId {
    fn from(WireMemberId { node, directory }: WireMemberId) -> Self {
        Self { node, directory }
    }
}

impl From<LogId> for WireLogId {
    fn from(id: LogId) -> Self {
        Self { term: id.leader_id.term, leader: id.leader_id.node_id.into(), index: id.index }
    }
}

impl From<WireLogId> for LogId {
    fn from(id: WireLogId) -> Self {
        Self::new(LeaderId { term: counter(id.term), node_id: id.leader.into() }, counter(id.index))
    }
}

impl From<Vote> for WireVote {
    fn from(vote: Vote) -> Self {
        Self { term: vote.leader_id.term, leader: vote.leader_id.node_id.into(), committed: vote.committed }
    }
}

impl From<WireVote> for Vote {
    fn from(vote: WireVote) -> Self {
        let leader_id = LeaderId { term: counter(vote.term), node_id: vote.leader.into() };
        Self { leader_id, committed: vote.committed }
    }
}

impl From<&Membership> for WireMembership {
    fn from(membership: &Membership) -> Self {
        let voter_sets = membership.get_joint_config().iter();
        let members = membership.nodes().map(|(&id, member)| WireMember {
            id: id.into(),
            address: member.address.clone(),
            should_vote: member.should_vote,
        });
        Self {
            voter_sets: voter_sets.map(|voters| voters.iter().map(|&id| id.into()).collect()).collect(),
            members: members.collect(),
        }
    }
}

impl TryFrom<WireMembership> for Membership {
    type Error = String;

    fn try_from(wire: WireMembership) -> Result<Self, String> {
        let voter_set =
            |voters: Vec<WireMemberId>| voters.into_iter().map(Into::into).collect::<BTreeSet<_>>();
        let members = wire.members.into_iter().map(|WireMember { id, address, should_vote }| {
            (MemberId::from(id), Member { address, should_vote })
        });
        Self::new(wire.voter_sets.into_iter().map(voter_set).collect(), members.collect::<BTreeMap<_, _>>())
            .map_err(|error| error.to_string())
    }
}

impl From<Command> for WireCommand {
    fn from(Command { base_version, token, bytes }: Command) -> Self {
        Self { base_version, token, bytes }
    }
}

impl From<WireCommand> for Command {
    fn from(WireCommand { base_version, token, bytes }: WireCommand) -> Self {
        Self { base_version, token, bytes }
    }
}

impl From<Entry> for WireEntry {
    fn from(entry: Entry) -> Self {
        let (command, membership) = match entry.payload {
            EntryPayload::Blank => (None, None),
            EntryPayload::Normal(command) => (Some(command.into()), None),
            EntryPayload::Membership(membership) => (None, Some((&membership).into())),
        };
        Self { id: entry.log_id.into(), command, membership }
    }
}

impl TryFrom<WireEntry> for Entry {
    type Error = String;

    fn try_from(wire: WireEntry) -> Result<Self, String> {
        let payload = match (wire.command, wire.membership) {
            (None, None) => EntryPayload::Blank,
            (Some(command), None) => EntryPayload::Normal(command.into()),
            (None, Some(membership)) => EntryPayload::Membership(membership.try_into()?),
            (Some(_), Some(_)) => return Err("an entry is both a command and a membership".into()),
        };
        Ok(Self { log_id: wire.id.into(), payload })
    }
}

impl From<Snapshot> for WireSnapshot {
    fn from(Snapshot { meta, snapshot: image }: Snapshot) -> Self {
        Self {
            last: meta.last_log_id.map(Into::into),
            membership_id: meta.last_membership.log_id().map(Into::into),
            membership: meta.last_membership.membership().into(),
            version: image.version,
            bytes: image.bytes,
        }
    }
}

impl TryFrom<WireSnapshot> for Snapshot {
    type Error = String;

    fn try_from(wire: WireSnapshot) -> Result<Self, String> {
        let last_membership =
            StoredMembership::new(wire.membership_id.map(Into::into), wire.membership.try_into()?);
        let meta = SnapshotMeta { last_log_id: wire.last.map(Into::into), last_membership };
        Ok(Self { meta, snapshot: Image { version: wire.version, bytes: wire.bytes } })
    }
}

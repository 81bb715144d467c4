//! What nodes say to each other. A message is a version byte, then a header and a body.

use bytes::Bytes;
use odraz_wire::{DecodeError, Decoder, Wire, wire_enum, wire_struct};
use openraft::LogIdOptionExt;
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, TransferLeaderRequest, VoteRequest, VoteResponse,
};

use crate::format::{WireCommand, WireEntry, WireLogId, WireMemberId, WireSnapshot, WireVote};
use crate::types::{Entry, MemberId, Types};
use crate::{Peer, QuorumError};

const VERSION: u8 = 1;

wire_struct! {
    pub struct Header {
        from: WireMemberId,
        from_address: String,
        /// 0 if the sender belongs to no cluster yet.
        founding: u64,
        /// `None` if the sender knows only the receiver's address.
        to: Option<WireMemberId>,
    }
}
wire_struct! { pub struct Nothing {} }
wire_struct! { pub struct WirePeer { id: i32, address: String } }
wire_struct! {
    pub struct Append {
        vote: WireVote,
        previous: Option<WireLogId>,
        entries: Vec<WireEntry>,
        committed: Option<WireLogId>,
    }
}
wire_struct! { pub struct Candidacy { vote: WireVote, last: Option<WireLogId>, is_handed_over: bool } }
wire_struct! { pub struct Install { vote: WireVote, snapshot: WireSnapshot } }
wire_struct! { pub struct TakeOver { vote: WireVote, heir: WireMemberId, last: Option<WireLogId> } }
wire_struct! { pub struct Join { member: WireMemberId, address: String, is_new: bool } }

wire_enum! {
    /// Work that only the leader can do.
    pub enum Task {
        Propose(WireCommand) = 0,
        Join(Join) = 1,
        AddVoter(WirePeer) = 2,
        RemoveVoter(i32) = 3,
    }
}

wire_enum! {
    pub enum Request {
        Probe(Nothing) = 0,
        Append(Append) = 1,
        Vote(Candidacy) = 2,
        PreVote(Candidacy) = 3,
        Snapshot(Install) = 4,
        TakeOver(TakeOver) = 5,
        Task(Task) = 6,
    }
}

wire_struct! {
    /// What a node says about itself.
    pub struct Report {
        member: WireMemberId,
        /// 0 if the node belongs to no cluster yet.
        founding: u64,
        voter_ids: Vec<i32>,
        leader: Option<WirePeer>,
    }
}
wire_struct! {
    /// The outcome of a task, and the point of the log at which it holds.
    pub struct Decision { applied: bool, index: u64 }
}
wire_struct! { pub struct Ballot { vote: WireVote, granted: bool, last: Option<WireLogId> } }

wire_enum! {
    pub enum Appended {
        All(Nothing) = 0,
        Through(Option<WireLogId>) = 1,
        Conflict(Nothing) = 2,
        HigherVote(WireVote) = 3,
    }
}

wire_enum! {
    pub enum Failure {
        NoLeader(String) = 0,
        Unavailable(String) = 1,
        DiskFull(String) = 2,
        Config(String) = 3,
        Refused(String) = 4,
    }
}

wire_enum! {
    pub enum Reply {
        Failed(Failure) = 0,
        Done(Nothing) = 1,
        Report(Report) = 2,
        Append(Appended) = 3,
        Vote(Ballot) = 4,
        Snapshot(WireVote) = 5,
        Decided(Decision) = 6,
    }
}

pub fn encode_request(header: &Header, request: &Request) -> Bytes {
    [vec![VERSION], header.to_bytes(), request.to_bytes()].concat().into()
}

pub fn decode_request(message: Bytes) -> Result<(Header, Request), QuorumError> {
    let mut decoder = Decoder::new(after_version(message)?, 0, true);
    let header = Header::decode(&mut decoder).map_err(unreadable)?;
    Ok((header, Request::from_bytes(decoder.into_rest()).map_err(unreadable)?))
}

pub fn encode_answer(answer: Result<Reply, QuorumError>) -> Bytes {
    let reply = answer.unwrap_or_else(|error| {
        Reply::Failed(match error {
            QuorumError::NoLeader(why) => Failure::NoLeader(why),
            QuorumError::Unavailable(why) => Failure::Unavailable(why),
            QuorumError::DiskFull(why) => Failure::DiskFull(why),
            QuorumError::Config(why) => Failure::Config(why),
            QuorumError::Refused(why) => Failure::Refused(why),
            other => Failure::Unavailable(format!("a peer failed: {other}")),
        })
    });
    [vec![VERSION], reply.to_bytes()].concat().into()
}

pub fn decode_answer(message: Bytes) -> Result<Reply, QuorumError> {
    // The peer may have acted, whatever became of its answer.
    let reply = after_version(message).and_then(|body| Reply::from_bytes(body).map_err(unreadable));
    match reply.map_err(|error| QuorumError::Unavailable(error.to_string()))? {
        Reply::Failed(Failure::NoLeader(why)) => Err(QuorumError::NoLeader(why)),
        Reply::Failed(Failure::Unavailable(why)) => Err(QuorumError::Unavailable(why)),
        Reply::Failed(Failure::DiskFull(why)) => Err(QuorumError::DiskFull(why)),
        Reply::Failed(Failure::Config(why)) => Err(QuorumError::Config(why)),
        Reply::Failed(Failure::Refused(why)) => Err(QuorumError::Refused(why)),
        reply => Ok(reply),
    }
}

fn after_version(message: Bytes) -> Result<Bytes, QuorumError> {
    match message.first() {
        Some(&VERSION) => Ok(message.slice(1..)),
        Some(other) => Err(QuorumError::BadMessage(format!(
            "it has version {other} and this node knows version {VERSION}; run the same release on both nodes"
        ))),
        None => Err(unreadable(DecodeError::Truncated)),
    }
}

fn unreadable(error: DecodeError) -> QuorumError {
    QuorumError::BadMessage(error.to_string())
}

pub fn wrong_reply() -> QuorumError {
    QuorumError::Unavailable("a peer's answer does not fit the question".into())
}

impl Report {
    pub fn id(&self) -> MemberId {
        self.member.into()
    }
}

impl From<WirePeer> for Peer {
    fn from(WirePeer { id, address }: WirePeer) -> Self {
        Self { id, address }
    }
}

impl From<AppendEntriesRequest<Types>> for Append {
    fn from(request: AppendEntriesRequest<Types>) -> Self {
        Self {
            vote: request.vote.into(),
            previous: request.prev_log_id.map(Into::into),
            entries: request.entries.into_iter().map(Into::into).collect(),
            committed: request.leader_commit.map(Into::into),
        }
    }
}

impl TryFrom<Append> for AppendEntriesRequest<Types> {
    type Error = String;

    /// openraft takes the checks below for granted.
    fn try_from(append: Append) -> Result<Self, String> {
        let request = Self {
            vote: append.vote.into(),
            prev_log_id: append.previous.map(Into::into),
            entries: append.entries.into_iter().map(Entry::try_from).collect::<Result<_, _>>()?,
            leader_commit: append.committed.map(Into::into),
        };
        let mut last = request.prev_log_id;
        for entry in &request.entries {
            if entry.log_id.index != last.next_index() || Some(entry.log_id) < last {
                return Err("its entries are out of order".into());
            }
            last = Some(entry.log_id);
        }
        if !request.vote.committed || last.is_some_and(|id| id.leader_id > request.vote.leader_id) {
            return Err("its entries do not come from their leader".into());
        }
        Ok(request)
    }
}

impl From<AppendEntriesResponse<Types>> for Appended {
    fn from(response: AppendEntriesResponse<Types>) -> Self {
        match response {
            AppendEntriesResponse::Success => Self::All(Nothing {}),
            AppendEntriesResponse::PartialSuccess(last) => Self::Through(last.map(Into::into)),
            AppendEntriesResponse::Conflict => Self::Conflict(Nothing {}),
            AppendEntriesResponse::HigherVote(vote) => Self::HigherVote(vote.into()),
        }
    }
}

impl From<Appended> for AppendEntriesResponse<Types> {
    fn from(appended: Appended) -> Self {
        match appended {
            Appended::All(_) => Self::Success,
            Appended::Through(last) => Self::PartialSuccess(last.map(Into::into)),
            Appended::Conflict(_) => Self::Conflict,
            Appended::HigherVote(vote) => Self::HigherVote(vote.into()),
        }
    }
}

impl From<VoteRequest<Types>> for Candidacy {
    fn from(request: VoteRequest<Types>) -> Self {
        let last = request.last_log_id.map(Into::into);
        Self { vote: request.vote.into(), last, is_handed_over: request.leadership_transfer }
    }
}

impl From<Candidacy> for VoteRequest<Types> {
    fn from(Candidacy { vote, last, is_handed_over }: Candidacy) -> Self {
        Self { vote: vote.into(), last_log_id: last.map(Into::into), leadership_transfer: is_handed_over }
    }
}

impl From<VoteResponse<Types>> for Ballot {
    fn from(VoteResponse { vote, vote_granted, last_log_id }: VoteResponse<Types>) -> Self {
        Self { vote: vote.into(), granted: vote_granted, last: last_log_id.map(Into::into) }
    }
}

impl From<Ballot> for VoteResponse<Types> {
    fn from(Ballot { vote, granted, last }: Ballot) -> Self {
        Self { vote: vote.into(), vote_granted: granted, last_log_id: last.map(Into::into) }
    }
}

impl From<TransferLeaderRequest<Types>> for TakeOver {
    fn from(request: TransferLeaderRequest<Types>) -> Self {
        let last = request.last_log_id().map(|&id| id.into());
        Self { vote: (*request.from_leader()).into(), heir: (*request.to_node_id()).into(), last }
    }
}

impl From<TakeOver> for TransferLeaderRequest<Types> {
    fn from(TakeOver { vote, heir, last }: TakeOver) -> Self {
        Self::new(vote.into(), heir.into(), last.map(Into::into))
    }
}

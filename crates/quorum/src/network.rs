//! Sends requests to peers over the caller's transport.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::{RaftNetworkFactory, RaftNetworkV2};
use parking_lot::Mutex;
use tokio::time::timeout;

use crate::message::{self, Appended, Header, Install, Reply, Request};
use crate::store::Store;
use crate::types::{Image, Member, MemberId, Snapshot, Types, Vote};
use crate::{Peer, QuorumConfig, QuorumError};

#[derive(Clone)]
pub struct Network {
    config: Arc<QuorumConfig>,
    store: Store,
    /// Where each node last said it was. Moved voters need this to elect the leader that records the move.
    heard: Arc<Mutex<BTreeMap<i32, (MemberId, String)>>>,
}

impl Network {
    pub fn new(config: &QuorumConfig, store: Store) -> Self {
        Self { config: Arc::new(config.clone()), store, heard: Arc::default() }
    }

    pub fn learn_address(&self, member: MemberId, address: &str) {
        self.heard.lock().insert(member.node, (member, address.into()));
    }

    pub async fn call_member(
        &self,
        member: MemberId,
        listed_address: &str,
        request: Request,
        limit: Duration,
    ) -> Result<Reply, QuorumError> {
        let heard = self.heard.lock().get(&member.node).filter(|(id, _)| *id == member).cloned();
        let address = heard.map_or_else(|| listed_address.into(), |(_, address)| address);
        self.call(&Peer { id: member.node, address }, Some(member), request, limit).await
    }

    pub async fn call(
        &self,
        peer: &Peer,
        to: Option<MemberId>,
        request: Request,
        limit: Duration,
    ) -> Result<Reply, QuorumError> {
        let me = self.store.identity();
        let header = Header {
            from: me.member.into(),
            from_address: self.config.node.address.clone(),
            founding: me.founding.unwrap_or(0),
            to: to.map(Into::into),
        };
        match timeout(limit, self.config.transport.call(peer, message::encode_request(&header, &request)))
            .await
        {
            Ok(Ok(answer)) => message::decode_answer(answer),
            Ok(Err(error)) => Err(QuorumError::Unavailable(format!("cannot reach {peer}: {error}"))),
            Err(_) => Err(QuorumError::Unavailable(format!("{peer} does not answer"))),
        }
    }
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Link;

    async fn new_client(&mut self, target: MemberId, member: &Member) -> Link {
        Link { network: self.clone(), target, address: member.address.clone() }
    }
}

/// openraft's way to one member.
pub struct Link {
    network: Network,
    target: MemberId,
    address: String,
}

fn unreachable(error: QuorumError) -> RPCError<Types> {
    RPCError::Unreachable(Unreachable::new(&error))
}

impl Link {
    async fn call(&self, request: Request, limit: Duration) -> Result<Reply, RPCError<Types>> {
        self.network.call_member(self.target, &self.address, request, limit).await.map_err(unreachable)
    }

    async fn ask_vote(
        &self,
        request: Request,
        limit: Duration,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        match self.call(request, limit).await? {
            Reply::Vote(ballot) => Ok(ballot.into()),
            _ => Err(unreachable(message::wrong_reply())),
        }
    }
}

impl RaftNetworkV2<Types> for Link {
    type SnapshotData = Image;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendEntriesResponse<Types>, RPCError<Types>> {
        let can_conflict = request.prev_log_id.is_some();
        // openraft suggests one heartbeat interval, which is too little for a sync on a busy disk.
        match self.call(Request::Append(request.into()), self.network.config.election_timeout_max).await? {
            Reply::Append(appended) if can_conflict || !matches!(appended, Appended::Conflict(_)) => {
                Ok(appended.into())
            }
            _ => Err(unreachable(message::wrong_reply())),
        }
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        option: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask_vote(Request::Vote(request.into()), option.hard_ttl()).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        option: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask_vote(Request::PreVote(request.into()), option.hard_ttl()).await
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        option: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let install = Install { vote: vote.into(), snapshot: snapshot.into() };
        tokio::select! {
            biased;
            closed = cancel => Err(closed.into()),
            reply = self.call(Request::Snapshot(install), option.hard_ttl()) => match reply? {
                Reply::Snapshot(vote) => Ok(SnapshotResponse::new(vote.into())),
                _ => Err(unreachable(message::wrong_reply()).into()),
            },
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        option: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        self.call(Request::TakeOver(request.into()), option.hard_ttl()).await.map(|_| Ok(()))
    }
}

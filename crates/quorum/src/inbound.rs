//! Answers peers, after checking that a message is meant for this cluster and this directory.

use bytes::Bytes;
use openraft::raft::{AppendEntriesRequest, AppendEntriesResponse};
use tokio::time::{Instant, timeout};

use crate::QuorumError;
use crate::message::{self, Append, Header, Install, Nothing, Reply, Report, Request, WirePeer};
use crate::node::Node;
use crate::types::Snapshot;

impl Node {
    pub async fn handle(&self, message: Bytes) -> Result<Bytes, QuorumError> {
        let size_bytes = message.len();
        let (header, request) = message::decode_request(message)?;
        let answer = async {
            self.accept(&header, &request).await?;
            self.answer(request, size_bytes).await
        };
        match answer.await {
            Err(error @ QuorumError::BadMessage(_)) => Err(error),
            answer => Ok(message::encode_answer(answer)),
        }
    }

    async fn accept(&self, header: &Header, request: &Request) -> Result<(), QuorumError> {
        let mut founding = self.store.identity().founding;
        if founding == Some(header.founding) {
            self.network.learn_address(header.from.into(), &header.from_address);
        }
        let me = &self.config.node;
        match (request, header.to) {
            (Request::Probe(_), _) => return Ok(()),
            // A node that asks to join knows neither the leader's directory nor the founding ID.
            (Request::Task(_), None) if header.founding == 0 => return Ok(()),
            (Request::Task(_), None) => {}
            (_, to) if to != Some(self.id.into()) => {
                return Err(QuorumError::NoLeader(format!(
                    "{me} is not the member that was meant: it has another ID, or its data folder was replaced"
                )));
            }
            // Only a cluster that has listed this very directory can address it.
            _ if founding.is_none() && header.founding != 0 => {
                founding = Some(self.store.adopt(header.founding).await?);
            }
            _ => {}
        }
        if founding != Some(header.founding) {
            return Err(QuorumError::Refused(format!(
                "{me} belongs to another cluster than node {}; check their voter lists and data folders",
                header.from.node
            )));
        }
        Ok(())
    }

    async fn answer(&self, request: Request, size_bytes: usize) -> Result<Reply, QuorumError> {
        let stopped = |error| self.fate.explain(error);
        match request {
            Request::Probe(_) => Ok(Reply::Report(self.describe())),
            Request::Append(append) => self.append(append, size_bytes).await,
            Request::Vote(candidacy) => {
                Ok(Reply::Vote(self.raft.vote(candidacy.into()).await.map_err(stopped)?.into()))
            }
            Request::PreVote(candidacy) => {
                Ok(Reply::Vote(self.raft.pre_vote(candidacy.into()).await.map_err(stopped)?.into()))
            }
            Request::Snapshot(install) => self.install(install, size_bytes).await,
            Request::TakeOver(request) => {
                let taken = self.raft.handle_transfer_leader(request.into()).await;
                let taken = taken.map_err(|fatal| self.fate.explain(fatal))?;
                taken
                    .map(|()| Reply::Done(Nothing {}))
                    .map_err(|error| QuorumError::Refused(error.to_string()))
            }
            Request::Task(task) => match timeout(self.config.request_timeout, self.lead(task)).await {
                Ok(decision) => decision.map(Reply::Decided),
                Err(_) => Err(QuorumError::Unavailable("a majority did not answer in time".into())),
            },
        }
    }

    async fn append(&self, append: Append, size_bytes: usize) -> Result<Reply, QuorumError> {
        let request = AppendEntriesRequest::try_from(append).map_err(QuorumError::BadMessage)?;
        if !request.entries.is_empty() {
            self.store.admit_replicated(size_bytes).await?;
        }
        let response = self.raft.append_entries(request).await.map_err(|error| self.fate.explain(error))?;
        if !matches!(response, AppendEntriesResponse::HigherVote(_)) {
            *self.leader_heard_at.lock() = Some(Instant::now());
        }
        Ok(Reply::Append(response.into()))
    }

    async fn install(&self, install: Install, size_bytes: usize) -> Result<Reply, QuorumError> {
        if !install.vote.committed {
            return Err(QuorumError::BadMessage("its snapshot does not come from a leader".into()));
        }
        let snapshot = Snapshot::try_from(install.snapshot).map_err(QuorumError::BadMessage)?;
        self.store.admit_replicated(size_bytes).await?;
        let installed = self.raft.install_full_snapshot(install.vote.into(), snapshot).await;
        Ok(Reply::Snapshot(installed.map_err(|fatal| self.fate.explain(fatal))?.vote.into()))
    }

    fn describe(&self) -> Report {
        let metrics = self.metrics();
        let leader = self.live_leader(&metrics).and_then(|leader| {
            let address = metrics.membership_config.get_node(&leader)?.address.clone();
            Some(WirePeer { id: leader.node, address })
        });
        let founding = self.store.identity().founding.unwrap_or(0);
        Report { member: self.id.into(), founding, voter_ids: self.config.voter_ids(), leader }
    }
}

//! What only the leader does: deciding proposals and changing the membership.

use std::collections::{BTreeMap, BTreeSet};

use openraft::errors::RaftError;
use openraft::{ChangeMembers, Precondition, ReadPolicy, ServerState};
use tokio::time::timeout;

use crate::message::{Decision, Join, Task};
use crate::node::Node;
use crate::types::{Command, Member, MemberId, Metrics, Types};
use crate::{Peer, QuorumError};

type Change = ChangeMembers<MemberId, Member>;

pub fn matched_index(metrics: &Metrics, member: &MemberId) -> Option<u64> {
    metrics.replication.as_ref()?.get(member)?.map(|id| id.index)
}

fn voters(metrics: &Metrics) -> BTreeSet<MemberId> {
    metrics.membership_config.voter_ids().collect()
}

fn set_member(id: MemberId, address: &str, should_vote: bool) -> Change {
    Change::SetNodes(BTreeMap::from([(id, Member { address: address.into(), should_vote })]))
}

impl Node {
    pub async fn lead(&self, task: Task) -> Result<Decision, QuorumError> {
        if self.live_leader(&self.metrics()) != Some(self.id) {
            return Err(QuorumError::NoLeader(format!("node {} does not lead", self.id.node)));
        }
        match task {
            Task::Propose(command) if command.bytes.is_empty() => {
                return self.check(command.base_version).await;
            }
            Task::Propose(command) => return self.write(command.into()).await,
            Task::Join(Join { member, address, is_new }) => {
                let is_listed = self.config.voters.iter().any(|voter| voter.id == member.node);
                self.admit(member.into(), &address, is_new && is_listed).await?;
            }
            Task::AddVoter(peer) => self.add_voter(&peer.into()).await?,
            Task::RemoveVoter(node) => {
                self.remove(node).await?;
                // A removed node hears no more from the leader, so it has nothing to catch up with.
                return Ok(Decision { applied: true, index: 0 });
            }
        }
        Ok(Decision { applied: true, index: self.applied.borrow().index() })
    }

    /// The decision on `base_version` by the state as it is now.
    fn compare(&self, base_version: u64) -> Decision {
        let applied = self.applied.borrow();
        Decision { applied: applied.version == base_version, index: applied.index() }
    }

    async fn check(&self, base_version: u64) -> Result<Decision, QuorumError> {
        match self.raft.ensure_linearizable(ReadPolicy::ReadIndex).await {
            Ok(_) => Ok(self.compare(base_version)),
            Err(RaftError::Fatal(fatal)) => Err(self.fate.explain(fatal)),
            Err(RaftError::APIError(error)) => Err(QuorumError::NoLeader(error.to_string())),
        }
    }

    async fn write(&self, command: Command) -> Result<Decision, QuorumError> {
        let _turn = self.proposing.lock().await;
        // Versions only grow, so even a deposed leader is right to refuse an old one.
        if self.applied.borrow().version > command.base_version {
            return Ok(self.compare(command.base_version));
        }
        self.store.admit_command(command.bytes.len()).await?;
        let written = self.raft.client_write(command).await.map_err(|error| self.in_doubt(error))?;
        Ok(Decision { applied: written.data, index: written.log_id.index })
    }

    fn in_doubt(&self, error: RaftError<Types, impl ToString>) -> QuorumError {
        match error {
            RaftError::Fatal(fatal) => self.fate.explain(fatal),
            RaftError::APIError(error) => QuorumError::Unavailable(error.to_string()),
        }
    }

    /// Changes the membership, unless it has changed since `seen`. Returns the metrics after it.
    async fn change(&self, seen: &Metrics, change: Change) -> Result<Metrics, QuorumError> {
        let last_membership_log_id = *seen.membership_config.log_id();
        let unchanged = Precondition::LastMembershipLogId { last_membership_log_id };
        let changed = self.raft.change_membership_if(change, false, [unchanged]).await;
        let log_id = Some(changed.map_err(|error| self.in_doubt(error))?.log_id);
        self.wait_until(|metrics| *metrics.membership_config.log_id() >= log_id).await?;
        Ok(self.metrics())
    }

    /// Lists a node as an observer, or records its new address.
    async fn admit(&self, id: MemberId, address: &str, should_vote: bool) -> Result<(), QuorumError> {
        let _turn = self.changing_members.lock().await;
        let mut metrics = self.metrics();
        let membership = metrics.membership_config.clone();
        let voters = voters(&metrics);
        let known = membership.get_node(&id);
        let mut should_vote = should_vote || known.is_some_and(|member| member.should_vote);
        for (&old, member) in membership.nodes().filter(|(old, _)| old.node == id.node && **old != id) {
            let peer = Peer { id: old.node, address: member.address.clone() };
            if old == self.id || self.probe(&peer).await.is_ok_and(|report| report.id() == old) {
                return Err(QuorumError::Config(format!(
                    "{peer} is running, and the node at {address:?} has the same ID; give each its own node.id"
                )));
            }
            should_vote |= member.should_vote;
            if !voters.contains(&old) {
                metrics = self.change(&metrics, Change::RemoveNodes([old].into())).await?;
            }
        }
        if known.is_none_or(|member| member.address != address || member.should_vote != should_vote) {
            self.change(&metrics, set_member(id, address, should_vote)).await?;
        }
        Ok(())
    }

    async fn add_voter(&self, peer: &Peer) -> Result<(), QuorumError> {
        let refused = |why: String| QuorumError::Refused(format!("{peer} cannot become a voter: {why}"));
        let report = self.probe(peer).await.map_err(refused)?;
        if report.founding != 0 && Some(report.founding) != self.store.identity().founding {
            return Err(refused("it belongs to another cluster; empty its data folder first".into()));
        }
        self.admit(report.id(), &peer.address, true).await?;
        self.wait_until(|metrics| {
            let committed = metrics.committed_membership_config.membership().get_joint_config();
            let votes = matches!(committed.as_slice(), [voters] if voters.contains(&report.id()));
            votes || metrics.state != ServerState::Leader
        })
        .await?;
        match self.metrics().state {
            ServerState::Leader => Ok(()),
            _ => Err(QuorumError::Unavailable("the leader changed".into())),
        }
    }

    async fn remove(&self, node: i32) -> Result<(), QuorumError> {
        let _turn = self.changing_members.lock().await;
        let mut metrics = self.metrics();
        let (leaving, staying): (BTreeSet<_>, BTreeSet<_>) =
            voters(&metrics).into_iter().partition(|voter| voter.node == node);
        let running = staying.iter().filter(|voter| self.is_running(&metrics, voter)).count();
        if !leaving.is_empty() && running * 2 <= staying.len() {
            return Err(QuorumError::Refused(format!(
                "without node {node} there would be no majority of running voters; add or start one first"
            )));
        }
        let observers = metrics.membership_config.membership().learner_ids();
        let observers: BTreeSet<_> = observers.filter(|observer| observer.node == node).collect();
        if !observers.is_empty() {
            metrics = self.change(&metrics, Change::RemoveNodes(observers)).await?;
        }
        if !leaving.is_empty() {
            self.change(&metrics, Change::ReplaceAllVoters(staying)).await?;
        }
        Ok(())
    }

    fn is_running(&self, metrics: &Metrics, member: &MemberId) -> bool {
        self.silence(metrics, member).is_some_and(|silence| silence < self.config.election_timeout_min)
    }

    /// Takes one step towards the wanted membership. A step that fails is tried again next time.
    pub async fn tend_members(&self) {
        let step = async {
            let _turn = self.changing_members.lock().await;
            let metrics = self.metrics();
            match self.next_change(&metrics) {
                Some(change) => self.change(&metrics, change).await.map(drop),
                None => Ok(()),
            }
        };
        if let Ok(Err(error)) = timeout(self.config.request_timeout, step).await {
            tracing::debug!(%error, "the metadata quorum's members could not be changed yet");
        }
    }

    fn next_change(&self, metrics: &Metrics) -> Option<Change> {
        let membership = metrics.membership_config.membership();
        if let [_, goal] = membership.get_joint_config().as_slice() {
            // An earlier change stopped halfway.
            return Some(Change::ReplaceAllVoters(goal.clone()));
        }
        if membership.get_node(&self.id)?.address != self.config.node.address {
            return Some(set_member(self.id, &self.config.node.address, true));
        }
        // One entry of slack, so that a busy leader does not keep an observer waiting for ever.
        let needed_index = metrics.local_committed?.index.saturating_sub(1);
        let ready = membership.learner_ids().find(|id| {
            membership.get_node(id).is_some_and(|member| member.should_vote)
                && self.is_running(metrics, id)
                && matched_index(metrics, id) >= Some(needed_index)
        })?;
        // A node that lost its directory takes the seat of its former self.
        let others = membership.voter_ids().filter(|voter| voter.node != ready.node);
        Some(Change::ReplaceAllVoters(others.chain([ready]).collect()))
    }

    pub async fn hand_over(&self) -> Result<(), QuorumError> {
        let metrics = self.metrics();
        let others = voters(&metrics).into_iter().filter(|voter| *voter != self.id);
        let heir = others.max_by_key(|id| (self.is_running(&metrics, id), matched_index(&metrics, id)));
        let Some(heir) = heir.filter(|_| metrics.state == ServerState::Leader) else {
            return Ok(());
        };
        if !self.is_running(&metrics, &heir) {
            return Err(QuorumError::Refused("no other voter is running to take over".into()));
        }
        self.raft.trigger().transfer_leader(heir).await.map_err(|fatal| self.fate.explain(fatal))?;
        self.wait_until(|metrics| self.live_leader(metrics).is_some_and(|leader| leader != self.id)).await
    }
}

//! How a node without a leader founds a cluster or finds its own.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use openraft::errors::RaftError;

use crate::message::{Join, Nothing, Reply, Report, Request, Task};
use crate::node::Node;
use crate::types::Member;
use crate::{Peer, QuorumError};

impl Node {
    /// Asks a node who it is. The error says in words what went wrong.
    pub async fn probe(&self, peer: &Peer) -> Result<Report, String> {
        match self
            .network
            .call(peer, None, Request::Probe(Nothing {}), self.config.election_timeout_min)
            .await
        {
            Ok(Reply::Report(report)) if report.member.node == peer.id => Ok(report),
            Ok(Reply::Report(report)) => {
                Err(format!("expected {peer}, but found node {}; correct the voter list", report.member.node))
            }
            Ok(_) => Err(crate::message::wrong_reply().to_string()),
            Err(QuorumError::Unavailable(why)) => Err(why),
            Err(error) => Err(error.to_string()),
        }
    }

    /// One attempt to found or join. An error means that this node can never take part.
    pub async fn seek_cluster(&self) -> Result<(), QuorumError> {
        let metrics = self.metrics();
        let members = metrics.membership_config.nodes();
        let members = members.map(|(id, member)| Peer { id: id.node, address: member.address.clone() });
        let mut contacts: BTreeSet<Peer> = members.chain(self.config.voters.iter().cloned()).collect();
        contacts.remove(&self.config.node);
        let answers = join_all(contacts.iter().map(|peer| self.probe(peer))).await;
        let mut reports = Vec::new();
        let mut problem = None;
        for (peer, answer) in contacts.into_iter().zip(answers) {
            match answer {
                Ok(report) if report.id() == self.id => {}
                Ok(report) => reports.push((peer, report)),
                Err(why) => problem = problem.or(Some(why)),
            }
        }
        problem = self.drop_strangers(&mut reports)?.or(problem);
        let is_new = metrics.last_log_index.is_none();
        if let Some(leader) = pick_leader(&reports) {
            return self.join(&leader, is_new).await;
        }
        if is_new && self.found(&reports).await? {
            return Ok(());
        }
        let ids = self.config.voter_ids();
        let disagreeing = reports.iter().find(|(_, report)| is_new && report.voter_ids != ids);
        let disagreement = disagreeing.map(|(peer, report)| {
            format!(
                "{peer} lists the voters {:?} and this node {ids:?}; give both one list",
                report.voter_ids
            )
        });
        self.report(disagreement.or(problem));
        Ok(())
    }

    /// A sole voter needs nobody to lead, so it would never notice that its folder is not of the listed cluster.
    pub async fn check_listed_voters(&self) -> Result<(), QuorumError> {
        let others = self.config.voters.iter().filter(|voter| voter.id != self.id.node);
        let probes = others.map(|peer| async { Some((peer.clone(), self.probe(peer).await.ok()?)) });
        let mut reports = join_all(probes).await.into_iter().flatten().collect();
        self.drop_strangers(&mut reports).map(drop)
    }

    /// Leaves out nodes of other clusters and names one. Fails if this node is the odd one out.
    fn drop_strangers(&self, reports: &mut Vec<(Peer, Report)>) -> Result<Option<String>, QuorumError> {
        let Some(own) = self.store.identity().founding else {
            return Ok(None);
        };
        let is_foreign = |report: &Report| report.founding != 0 && report.founding != own;
        let strangers: Vec<_> = reports.extract_if(.., |(_, report)| is_foreign(report)).collect();
        let Some((stranger, _)) = strangers.first() else {
            return Ok(None);
        };
        let listed = strangers.iter().filter(|(peer, _)| self.config.voters.contains(peer));
        if listed.count() * 2 > self.config.voters.len() {
            return Err(QuorumError::Config(format!(
                "{} belongs to another cluster than {stranger} and most of the voters; \
                 correct the voter list, or start this node with an empty data folder",
                self.config.dir.display()
            )));
        }
        Ok(Some(format!("{stranger} belongs to another cluster")))
    }

    async fn join(&self, leader: &Peer, is_new: bool) -> Result<(), QuorumError> {
        let task =
            Task::Join(Join { member: self.id.into(), address: self.config.node.address.clone(), is_new });
        match self.network.call(leader, None, Request::Task(task), self.config.election_timeout_max).await {
            Ok(_) => self.report(None),
            Err(error @ QuorumError::Config(_)) => return Err(error),
            Err(error) => self.report(Some(format!("cannot join through {leader}: {error}"))),
        }
        Ok(())
    }

    /// Founds the cluster if this node has the lowest listed ID and every other voter is empty.
    ///
    /// The founding ID is the founder's directory ID, so a founder that crashed halfway may try again.
    pub async fn found(&self, reports: &[(Peer, Report)]) -> Result<bool, QuorumError> {
        let ids = self.config.voter_ids();
        // A node that answers at this node's listed address has the better claim to its ID.
        if ids.first() != Some(&self.id.node) || reports.iter().any(|(peer, _)| peer.id == self.id.node) {
            return Ok(false);
        }
        let voter = |peer: &Peer| Member { address: peer.address.clone(), should_vote: true };
        let mut members = BTreeMap::from([(self.id, voter(&self.config.node))]);
        for listed in self.config.voters.iter().filter(|listed| listed.id != self.id.node) {
            let is_empty = |report: &Report| report.founding == 0 && report.voter_ids == ids;
            let Some((_, report)) = reports.iter().find(|(peer, report)| peer == listed && is_empty(report))
            else {
                return Ok(false);
            };
            members.insert(report.id(), voter(listed));
        }
        if self.store.adopt(self.id.directory).await? != self.id.directory {
            return Ok(false);
        }
        match self.raft.initialize(members).await {
            Ok(()) => Ok(true),
            Err(RaftError::APIError(_)) => Ok(false),
            Err(RaftError::Fatal(fatal)) => Err(self.fate.explain(fatal)),
        }
    }
}

/// Prefers the address at which the leader itself answered to one that others have for it.
fn pick_leader(reports: &[(Peer, Report)]) -> Option<Peer> {
    let leads =
        |report: &Report| report.leader.as_ref().is_some_and(|leader| leader.id == report.member.node);
    let answered = reports.iter().find(|(_, report)| leads(report)).map(|(peer, _)| peer.clone());
    answered.or_else(|| reports.iter().find_map(|(_, report)| report.leader.clone().map(Peer::from)))
}

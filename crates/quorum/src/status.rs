//! The quorum as one node sees it.

use crate::Peer;
use crate::node::Node;
use crate::types::{Member, MemberId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QuorumStatus {
    pub leader: Option<i32>,
    pub term: u64,
    pub commit_index: u64,
    /// The version of the local state machine.
    pub version: u64,
    /// The same on every node of one cluster. `None` until this node has founded or joined one.
    pub founding_id: Option<u64>,
    pub voters: Vec<MemberStatus>,
    pub observers: Vec<MemberStatus>,
    /// What keeps this node from its cluster, if that is known.
    pub problem: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemberStatus {
    pub peer: Peer,
    pub directory_id: u64,
    /// The last entry that the member is known to hold. Only the leader knows.
    pub matched_index: Option<u64>,
    /// The time since the member last answered. Only the leader knows.
    pub silent_ms: Option<u64>,
}

impl Node {
    pub fn status(&self) -> QuorumStatus {
        let metrics = self.metrics();
        let membership = metrics.membership_config.membership();
        let describe = |(id, member): (&MemberId, &Member)| MemberStatus {
            peer: Peer { id: id.node, address: member.address.clone() },
            directory_id: id.directory,
            matched_index: crate::leading::matched_index(&metrics, id),
            silent_ms: self.silence(&metrics, id).and_then(|time| time.as_millis().try_into().ok()),
        };
        let (voters, observers): (Vec<_>, Vec<_>) =
            membership.nodes().partition(|(id, _)| membership.voter_ids().any(|voter| voter == **id));
        QuorumStatus {
            leader: self.live_leader(&metrics).map(|leader| leader.node),
            term: metrics.current_term,
            commit_index: metrics.local_committed.map_or(0, |id| id.index),
            version: self.applied.borrow().version,
            founding_id: self.store.identity().founding,
            voters: voters.into_iter().map(describe).collect(),
            observers: observers.into_iter().map(describe).collect(),
            problem: self.problem.lock().clone(),
        }
    }
}

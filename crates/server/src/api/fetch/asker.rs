//! Who fetches, and what follows from that: which replica may answer, and how far it reads.

use std::net::IpAddr;
use std::sync::Arc;

use odraz_log::ReadLimit;
use odraz_metadata::LocalEpoch;
use odraz_replica::Position;
use odraz_wire::ErrorCode;
use odraz_wire::acl::Operation;
use odraz_wire::messages::fetch::{FetchPartition, FetchRequest, ReplicaState};

use super::read_limit;
use crate::access::{Access, Resource};
use crate::api::Call;
use crate::api::synchrony::reads_ahead;
use crate::node::Node;
use crate::replicas::{Replica, TopicRef, View};

pub struct Asker<'a> {
    node: &'a Node,
    pub limit: ReadLimit,
    pub follower: Option<ReplicaState>,
    /// A consumer's, if it may be sent to a follower there.
    rack: Option<String>,
    access: Access,
    client_id: &'a str,
    /// Whoever does needs the right of a broker, and then none on topics.
    claims_to_follow: bool,
}

/// What the rights of a session's partitions depend on, besides the metadata.
pub type Standing = Option<(Arc<str>, IpAddr, bool)>;

impl<'a> Asker<'a> {
    pub fn new(call: &Call<'a>, request: &FetchRequest) -> Self {
        let follower = Some(request.replica_state.clone())
            .filter(|state| state.replica_id >= 0 && call.peer.is_for_nodes);
        let has_rack = follower.is_none()
            && !request.rack_id.is_empty()
            && call.node.settings.cluster.reads_from_followers;
        let limit = if follower.is_some() { ReadLimit::End } else { read_limit(request.isolation_level) };
        Self {
            node: call.node,
            limit,
            follower,
            rack: has_rack.then(|| request.rack_id.clone()),
            access: call.access.clone(),
            client_id: call.client_id,
            claims_to_follow: request.replica_id >= 0 || request.replica_state.replica_id >= 0,
        }
    }

    pub fn standing(&self) -> Standing {
        self.access.identity().map(|(principal, address)| (principal, address, self.claims_to_follow))
    }

    /// How far it reads this replica, if that is not the same for all.
    pub fn own_limit(&self, replica: &Replica) -> Option<i64> {
        let is_mirror = self.limit == ReadLimit::HighWatermark
            && reads_ahead(self.client_id, &self.access, &replica.topic);
        is_mirror.then(|| replica.replicated_offset())
    }

    /// The replica that may answer. A follower that has fallen out of sync sends its consumers back to the leader.
    pub fn replica<'v>(
        &self,
        view: &'v View,
        topic: TopicRef<'_>,
        wanted: &FetchPartition,
    ) -> Result<&'v Arc<Replica>, ErrorCode> {
        if self.claims_to_follow {
            (self.access.require(Operation::CLUSTER_ACTION, Resource::CLUSTER))
                .or(Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED))?;
        } else {
            self.access.require_topic(Operation::READ, topic).map_err(|error| error.code)?;
        }
        let replica = view.replica(topic, wanted.partition, wanted.current_leader_epoch)?;
        let role = replica.role();
        let may_answer = match &self.follower {
            Some(follower) => role.leads && role.partition.replicas.contains(&follower.replica_id),
            None => {
                role.leads
                    || (self.rack.is_some()
                        && self.rack == self.node.settings.rack
                        && !role.owes_cut
                        && role.partition.isr.contains(&self.node.id()))
            }
        };
        if may_answer { Ok(replica) } else { Err(ErrorCode::NOT_LEADER_OR_FOLLOWER) }
    }

    /// A leader forgets where a follower is when it leaves the ISR. If the follower has caught up meanwhile, its
    /// session has no new offset to tell. Nor has it after the follower has registered again.
    pub fn is_forgotten_by(&self, replica: &Replica) -> bool {
        self.follower.as_ref().is_some_and(|asking| {
            replica
                .follower_position(asking.replica_id)
                .is_none_or(|known| known.broker_epoch < asking.replica_epoch)
        })
    }

    /// Takes a follower's fetch offset as its acknowledgement.
    pub fn acknowledge(&self, view: &View, replica: &Replica, wanted: &FetchPartition) {
        let Some(follower) = &self.follower else { return };
        let position = Position {
            broker_epoch: follower.replica_epoch,
            start: wanted.log_start_offset,
            end: wanted.fetch_offset,
        };
        if replica.follower_fetched(
            &view.image,
            LocalEpoch(wanted.current_leader_epoch),
            follower.replica_id,
            position,
        ) {
            self.node.follower_caught_up.notify_one();
        }
    }

    /// Whether this follower's empty log began past the end of a failover, while it led the mirror. No epoch shows
    /// that, and it would miss the records written here since.
    pub fn has_overshot(&self, replica: &Replica, wanted: &FetchPartition) -> bool {
        let is_empty = self.follower.is_some() && wanted.log_start_offset == wanted.fetch_offset;
        let copy_end = || Some(replica.role().partition.progress.as_ref()?.stop.as_ref()?.last_mirror_offset);
        is_empty
            && copy_end()
                .is_some_and(|end| (replica.reader.offsets().start..wanted.fetch_offset).contains(&end))
    }

    /// An in-sync follower in the consumer's rack that has this offset, unless the leader is in that rack itself.
    pub fn nearer_replica(&self, view: &View, replica: &Replica, offset: i64) -> Option<i32> {
        self.rack.as_ref().filter(|_| self.rack != self.node.settings.rack)?;
        let is_near = |id: &i32| view.image.brokers.get(id).is_some_and(|broker| broker.rack == self.rack);
        let has_offset = |id: &i32| {
            replica
                .follower_position(*id)
                .is_some_and(|position| (position.start..=position.end).contains(&offset))
        };
        replica.role().partition.isr.iter().copied().find(|id| is_near(id) && has_offset(id))
    }
}

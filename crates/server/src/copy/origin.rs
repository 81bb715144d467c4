//! What a fetcher copies from. The loop and the append path are the same for both; the trust is not.

use std::sync::Arc;
use std::time::Duration;

use odraz_client::{ClientError, Connection};
use odraz_metadata::LocalEpoch;
use odraz_wire::messages::fetch::{FetchRequest, ReplicaState};

use crate::cluster::membership::own_record;
use crate::mirror::{Source, reply_limit};
use crate::node::Node;
use crate::replicas::{Role, WriteError};

const FOLLOWER_MAX_BACKOFF: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub enum Origin {
    /// Another cluster, read as a consumer. Where its log differs from the copy, the copy stays.
    Source(Arc<Source>),
    /// This cluster's leader of the partition. Where its log differs, it is right.
    Leader,
}

pub(super) struct Tuning {
    pub max_wait: Duration,
    pub max_backoff: Duration,
    pub min_bytes: i32,
    pub partition_max_bytes: i32,
    pub response_max_bytes: i32,
}

impl Origin {
    pub(super) fn source(&self) -> Option<&Arc<Source>> {
        match self {
            Self::Source(source) => Some(source),
            Self::Leader => None,
        }
    }

    pub(super) fn is_leader(&self) -> bool {
        matches!(self, Self::Leader)
    }

    pub(super) fn tuning(&self, node: &Node) -> Tuning {
        match (self.source().map(|source| &source.settings), &node.settings.cluster) {
            (Some(mirror), _) => Tuning {
                max_wait: mirror.fetch_wait_max,
                max_backoff: mirror.fetch_backoff_max,
                // Producers at the source would wait for the rest.
                min_bytes: if mirror.is_synchronous {
                    mirror.fetch_min_bytes.min(1)
                } else {
                    mirror.fetch_min_bytes
                },
                // It asks for nothing that it would refuse. A stretch of a backlog can be eight times the first.
                partition_max_bytes: mirror.fetch_partition_max_bytes.min(reply_limit(node) as i32 / 16),
                response_max_bytes: mirror.fetch_response_max_bytes.min(reply_limit(node) as i32 / 2),
            },
            (None, cluster) => Tuning {
                max_wait: cluster.replica_fetch_wait_max,
                max_backoff: FOLLOWER_MAX_BACKOFF,
                min_bytes: 1,
                partition_max_bytes: cluster.replica_fetch_max_bytes,
                response_max_bytes: cluster.replica_fetch_response_max_bytes,
            },
        }
    }

    pub(super) async fn connect(&self, node: &Node, broker: i32) -> Result<Connection, ClientError> {
        match self {
            Self::Source(source) => source.cluster.connect_broker(broker).await,
            Self::Leader => node.peers.connect_broker(&node.view().image, broker).await,
        }
    }

    pub(super) fn empty_request(&self, node: &Node) -> FetchRequest {
        let view = node.view();
        let own = own_record(node, &view.image).filter(|_| self.is_leader());
        let replica_state =
            own.map(|broker| ReplicaState { replica_id: broker.id, replica_epoch: broker.epoch });
        FetchRequest { replica_state: replica_state.unwrap_or_default(), ..Default::default() }
    }

    /// A reply that arrives after a pause, a failover or a change of leader is dropped.
    pub(super) fn check_fence(&self, role: &Role, local_epoch: LocalEpoch) -> Result<(), WriteError> {
        let has_the_role = if self.is_leader() { !role.leads } else { role.copies() };
        if has_the_role && role.partition.leader_epoch == local_epoch {
            Ok(())
        } else {
            Err(WriteError::Fenced)
        }
    }

    /// A follower hears of new leaders through the metadata log.
    pub(super) fn refresh_leaders(&self) {
        self.source().inspect(|source| source.refresh_leaders());
    }
}

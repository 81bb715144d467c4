//! The APIs that a node serves: one table, and one file for each handler.

mod acls;
mod admin;
mod answer;
mod api_versions;
mod cluster_admin;
mod describe_cluster;
mod describe_topic_partitions;
mod fetch;
mod groups;
mod guard;
mod internal;
mod list_offsets;
mod metadata;
mod mirror_admin;
mod mirror_failover;
mod mirror_status;
mod offset_for_leader_epoch;
mod page;
mod produce;
mod readiness;
#[cfg(test)]
mod reference;
mod sasl;
mod share;
mod switchover;
mod synchrony;
mod transactions;
mod users;
mod verification;
mod write_back;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use odraz_wire::acl::{ListAclsRequest, Operation};
use odraz_wire::cluster::DescribeClusterStatusRequest;
use odraz_wire::frame::{self, RequestHeader};
use odraz_wire::messages::*;
use odraz_wire::mirror::*;
use odraz_wire::readiness::CheckMirrorRequest;
use odraz_wire::switchover::*;
use odraz_wire::synchrony::*;
use odraz_wire::verification::VerifyMirrorRequest;
use odraz_wire::write_back::WriteBackRequest;
use odraz_wire::{Api, DecodeError, Request};

use crate::access::{Access, Resource};
use crate::cluster::rpc::*;
use crate::cluster::share_rpc::*;
use crate::mirror::alignment::rpc::*;
use crate::node::Node;
use crate::page::rpc::ReadNodeGroups;
use crate::readiness::rpc::ReadNodeReadiness;
use crate::switchover::rpc::*;
use crate::verification::rpc::VerifyOnNode;
use crate::write_back::rpc::WriteBackStepRequest;
pub use admin::TOPIC_RESOURCE_TYPE;
use answer::Answer;
pub use answer::Outcome;
pub use cluster_admin::status::partitions_at_risk;
pub use fetch::{FetchSessions, read_error};

const START_PATIENCE: std::time::Duration = std::time::Duration::from_secs(2);

/// The other end of a connection.
pub struct Peer {
    pub node: Arc<Node>,
    /// The name of the listener that it came in on.
    pub listener: String,
    pub address: SocketAddr,
    pub is_for_clients: bool,
    pub is_for_nodes: bool,
    /// The calls between nodes that belong on another listener.
    pub withheld_apis: &'static [i16],
    /// It has called as another node, and has the right to.
    pub is_node: AtomicBool,
    pub opened: tokio::time::Instant,
    /// What must end with the connection holds this weakly.
    pub lifeline: Arc<()>,
    /// Who has proved to be there, by a certificate or a login. It never changes afterwards.
    pub identity: std::sync::OnceLock<Arc<str>>,
}

impl Peer {
    /// As ACLs name it, such as `User:alice`.
    pub fn principal(&self) -> Arc<str> {
        static ANONYMOUS: std::sync::LazyLock<Arc<str>> =
            std::sync::LazyLock::new(|| "User:ANONYMOUS".into());
        self.identity.get().unwrap_or_else(|| &ANONYMOUS).clone()
    }

    /// An IPv4 client of an IPv6 socket has its IPv4 address.
    pub fn ip(&self) -> std::net::IpAddr {
        self.address.ip().to_canonical()
    }

    /// What its requests other than Produce draw on.
    pub fn read_memory(&self) -> &crate::memory::Share {
        let memory = &self.node.request_memory;
        if self.is_for_clients && !self.is_node.load(Ordering::Relaxed) {
            &memory.other
        } else {
            &memory.of_nodes
        }
    }

    /// The APIs of its listener.
    fn apis(&self) -> impl Iterator<Item = &'static Api> {
        SERVED.iter().filter(|api| match api.key {
            FIRST_INTERNAL_KEY.. => self.is_for_nodes && !self.withheld_apis.contains(&api.key),
            key => self.is_for_clients || is_always_served(key),
        })
    }
}

/// Whether a node answers this on every listener, and before it has joined its cluster.
fn is_always_served(key: i16) -> bool {
    [
        ApiVersionsRequest::API.key,
        DescribeClusterStatusRequest::API.key,
        SaslHandshakeRequest::API.key,
        SaslAuthenticateRequest::API.key,
    ]
    .contains(&key)
}

/// What a handler knows besides the request's body.
pub struct Call<'a> {
    pub node: &'a Arc<Node>,
    pub peer: &'a Peer,
    pub version: i16,
    pub client_id: &'a str,
    pub access: Access,
}

/// Kafka has no reply for these. It closes the connection.
#[derive(Debug, thiserror::Error)]
pub enum BadRequest {
    #[error("its request header is malformed: {0}")]
    Header(DecodeError),
    #[error("its {api} request of version {version} is malformed: {cause}")]
    Body { api: &'static str, version: i16, cause: DecodeError },
    #[error("it sent API key {0}, which this node does not serve")]
    UnknownApi(i16),
    #[error(
        "it sent {} version {version}, and this node serves {} to {}; clients from Kafka 2.1 on work, with \
         message format 2", .api.name, .api.min_version, .api.max_version
    )]
    UnsupportedVersion { api: Api, version: i16 },
}

macro_rules! apis {
    ($($request:ident $min:literal..=$max:literal => $handler:path,)*) => {
        /// Each API with the versions that are served.
        pub const SERVED: &[Api] = &[$(Api { min_version: $min, max_version: $max, ..$request::API },)*];

        /// A key that is listed twice does not compile, as its second handler would never run.
        #[allow(dead_code)]
        enum Key { $($request = $request::API.key as isize,)* }

        async fn route(call: &Call<'_>, header: &RequestHeader, body: Bytes) -> Result<Outcome, BadRequest> {
            $(if header.api_key == $request::API.key {
                let request = decode::<$request>(body, header.version)?;
                // Boxed, or each connection would hold room for the largest handler.
                let answer = Box::pin(guard::guarded(call, request, |request| $handler(call, request))).await;
                return Ok(answer.encode::<$request>(header.version, header.correlation_id));
            })*
            Err(BadRequest::UnknownApi(header.api_key))
        }
    };
}

apis! {
    ProduceRequest 3..=13 => produce::handle,
    FetchRequest 4..=18 => fetch::handle,
    ListOffsetsRequest 1..=11 => list_offsets::handle,
    MetadataRequest 0..=13 => metadata::handle,
    ApiVersionsRequest 0..=4 => api_versions::handle,
    SaslHandshakeRequest 0..=1 => sasl::handshake,
    SaslAuthenticateRequest 0..=2 => sasl::authenticate,
    DescribeUserScramCredentialsRequest 0..=0 => users::describe,
    AlterUserScramCredentialsRequest 0..=0 => users::alter,
    DescribeClientQuotasRequest 0..=1 => users::describe_quotas,
    InitProducerIdRequest 0..=5 => transactions::producer::init,
    AddPartitionsToTxnRequest 0..=3 => transactions::producer::add_partitions,
    AddOffsetsToTxnRequest 0..=4 => transactions::producer::add_offsets,
    EndTxnRequest 0..=5 => transactions::producer::end,
    TxnOffsetCommitRequest 0..=6 => transactions::offsets::commit,
    WriteTxnMarkersRequest 1..=2 => transactions::admin::write_markers,
    ListTransactionsRequest 0..=2 => transactions::admin::list,
    DescribeTransactionsRequest 0..=0 => transactions::admin::describe,
    OffsetForLeaderEpochRequest 2..=4 => offset_for_leader_epoch::handle,
    DescribeConfigsRequest 1..=4 => admin::describe_configs::handle,
    IncrementalAlterConfigsRequest 0..=1 => admin::alter_configs::incremental,
    AlterConfigsRequest 0..=2 => admin::alter_configs::replace,
    CreateTopicsRequest 2..=7 => admin::create_topics::create,
    CreatePartitionsRequest 0..=3 => admin::create_topics::grow,
    DeleteTopicsRequest 1..=6 => admin::delete_topics::handle,
    DeleteRecordsRequest 0..=2 => admin::delete_records::handle,
    ListConfigResourcesRequest 0..=1 => admin::inspect::config_resources,
    DescribeLogDirsRequest 1..=5 => admin::inspect::log_dirs,
    DescribeProducersRequest 0..=0 => admin::inspect::producers,
    DescribeAclsRequest 1..=3 => acls::describe,
    CreateAclsRequest 1..=3 => acls::create,
    DeleteAclsRequest 1..=3 => acls::delete,
    ListAclsRequest 0..=0 => acls::list,
    DescribeClusterRequest 0..=2 => describe_cluster::handle,
    DescribeTopicPartitionsRequest 0..=0 => describe_topic_partitions::handle,
    ElectLeadersRequest 0..=2 => cluster_admin::elect_leaders::handle,
    AlterPartitionReassignmentsRequest 0..=1 => cluster_admin::reassignments::alter,
    ListPartitionReassignmentsRequest 0..=0 => cluster_admin::reassignments::list,
    DescribeQuorumRequest 0..=2 => cluster_admin::quorum::describe,
    AddRaftVoterRequest 0..=1 => cluster_admin::members::add_voter,
    RemoveRaftVoterRequest 0..=0 => cluster_admin::members::remove_voter,
    UnregisterBrokerRequest 0..=0 => cluster_admin::members::unregister_broker,
    DescribeClusterStatusRequest 0..=0 => cluster_admin::status::handle,
    FindCoordinatorRequest 0..=6 => groups::find_coordinator::handle,
    JoinGroupRequest 0..=9 => groups::members::join,
    SyncGroupRequest 0..=5 => groups::members::sync,
    HeartbeatRequest 0..=4 => groups::members::heartbeat,
    LeaveGroupRequest 0..=5 => groups::members::leave,
    ConsumerGroupHeartbeatRequest 0..=1 => groups::members::consumer_heartbeat,
    OffsetCommitRequest 2..=10 => groups::offsets::commit,
    OffsetFetchRequest 1..=10 => groups::offsets::fetch,
    OffsetDeleteRequest 0..=0 => groups::offsets::delete,
    ListGroupsRequest 0..=5 => groups::admin::list,
    DescribeGroupsRequest 0..=6 => groups::admin::describe_classic,
    ConsumerGroupDescribeRequest 0..=1 => groups::admin::describe_consumer,
    DeleteGroupsRequest 0..=3 => groups::admin::delete,
    ShareGroupHeartbeatRequest 1..=1 => share::groups::heartbeat,
    ShareGroupDescribeRequest 1..=1 => share::groups::describe,
    ShareFetchRequest 1..=2 => share::consume::fetch,
    ShareAcknowledgeRequest 1..=2 => share::consume::acknowledge,
    DescribeShareGroupOffsetsRequest 0..=1 => share::groups::describe_offsets,
    AlterShareGroupOffsetsRequest 0..=0 => share::groups::alter_offsets,
    DeleteShareGroupOffsetsRequest 0..=0 => share::groups::delete_offsets,
    ClaimShareState 0..=0 => share::claim_state,
    WriteShareState 0..=0 => share::write_state,
    CreateClusterMirrorRequest 0..=0 => mirror_admin::create,
    StartMirrorTopicsRequest 0..=0 => mirror_admin::start,
    StopMirrorTopicsRequest 0..=0 => mirror_failover::stop,
    DeleteClusterMirrorRequest 0..=0 => mirror_failover::delete,
    ReadFailoverReportRequest 0..=0 => mirror_failover::report,
    PauseMirrorTopicsRequest 0..=0 => mirror_admin::pause,
    ResumeMirrorTopicsRequest 0..=0 => mirror_admin::resume,
    RecoverMirrorTopicsRequest 0..=0 => mirror_admin::recover,
    ListClusterMirrorsRequest 0..=0 => mirror_status::list,
    DescribeClusterMirrorsRequest 0..=0 => mirror_status::describe,
    ReadSourceOffsetsRequest 0..=0 => mirror_status::read_source_offsets,
    SwitchOverRequest 0..=0 => switchover::switch_over,
    HandOverRequest 0..=0 => switchover::hand_over,
    AcknowledgeCopyRequest 0..=0 => synchrony::acknowledge,
    DescribeSynchronyRequest 0..=0 => synchrony::describe,
    CheckMirrorRequest 0..=0 => readiness::check,
    VerifyMirrorRequest 0..=0 => verification::verify,
    WriteBackRequest 0..=0 => write_back::handle,
    QuorumMessage 0..=0 => internal::quorum_message,
    NodeHeartbeat 0..=0 => internal::heartbeat,
    ReadNodeMirrorState 0..=0 => internal::mirror_state,
    ReadLogBounds 0..=0 => internal::log_bounds,
    ReadQuorumState 0..=0 => cluster_admin::quorum::read_own_state,
    PreviewCuts 0..=0 => internal::preview_cuts,
    AppendRescued 0..=0 => internal::append_rescued,
    JoinTransaction 0..=0 => internal::join_transaction,
    SwitchoverStepRequest 0..=0 => switchover::between_nodes,
    ReadNodeGroups 0..=0 => page::between_nodes,
    VerifyOnNode 0..=0 => verification::between_nodes,
    ReadNodeReadiness 0..=0 => readiness::between_nodes,
    WriteBackStepRequest 0..=0 => write_back::between_nodes,
}

pub async fn dispatch(peer: &Peer, frame: Bytes) -> Result<Outcome, BadRequest> {
    let (header, body) = RequestHeader::decode(frame).map_err(BadRequest::Header)?;
    let version = header.version;
    let api =
        *peer.apis().find(|api| api.key == header.api_key).ok_or(BadRequest::UnknownApi(header.api_key))?;
    if !(api.min_version..=api.max_version).contains(&version) {
        if api.key == ApiVersionsRequest::API.key {
            return Ok(Answer::from(api_versions::unsupported(&api))
                .encode::<ApiVersionsRequest>(0, header.correlation_id));
        }
        return Err(BadRequest::UnsupportedVersion { api, version });
    }
    if api.key < FIRST_INTERNAL_KEY && !is_always_served(api.key) && !peer.node.views.borrow().is_ready() {
        // A node that is still joining knows nothing that a client should act on. One that gives up goes elsewhere.
        let mut views = peer.node.views.subscribe();
        if tokio::time::timeout(START_PATIENCE, views.wait_for(|view| view.is_ready())).await.is_err() {
            return Ok(Outcome::Hangup);
        }
    }
    let access = Access::of(&peer.node, || peer.principal(), peer.ip(), api.name);
    if api.key >= FIRST_INTERNAL_KEY && access.require(Operation::CLUSTER_ACTION, Resource::CLUSTER).is_err()
    {
        return Ok(Outcome::Hangup);
    }
    let client_id = header.client_id.as_deref().unwrap_or_default();
    if peer.is_for_nodes && client_id.starts_with(NODE_CLIENT_PREFIX) && !peer.is_node.load(Ordering::Relaxed)
    {
        peer.is_node.store(access.allows(Operation::CLUSTER_ACTION, Resource::CLUSTER), Ordering::Relaxed);
    }
    let call = Call { node: &peer.node, peer, version, client_id, access };
    route(&call, &header, body).await
}

fn decode<R: Request>(body: Bytes, version: i16) -> Result<R, BadRequest> {
    frame::decode_request(body, version).map_err(|cause| BadRequest::Body {
        api: R::API.name,
        version,
        cause,
    })
}

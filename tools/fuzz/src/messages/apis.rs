//! Every API that `odraz-wire` has a layout for.

use bytes::Bytes;
use odraz_wire::frame::{self, RequestHeader};
use odraz_wire::{Api, Request};
use odraz_wire::{
    acl::*, cluster::*, messages::*, mirror::*, readiness::*, switchover::*, synchrony::*, verification::*,
    write_back::*,
};

use crate::codec::filled;

/// A frame is taken and given without its size.
pub struct Codec {
    pub api: Api,
    pub recode_request: fn(&Bytes) -> Option<Bytes>,
    pub recode_response: fn(&Bytes, i16) -> Option<Bytes>,
    pub requests: fn(i16) -> [Bytes; 2],
    pub responses: fn(i16) -> [Bytes; 2],
}

impl Codec {
    const fn of<R: Request<Response: Default> + Default>() -> Self {
        Self {
            api: R::API,
            recode_request: |sent| {
                let (header, body) = RequestHeader::decode(sent.clone()).ok()?;
                let request = frame::decode_request::<R>(body, header.version).ok()?;
                Some(request_frame(&request, header.version, &header.client_id.unwrap_or_default()))
            },
            recode_response: |sent, version| {
                let (_, response) = frame::decode_response::<R>(sent.clone(), version).ok()?;
                Some(response_frame::<R>(&response, version))
            },
            requests: |version| {
                [None, filled::<R>(version)].map(|it| request_frame(&it.unwrap_or_default(), version, "id"))
            },
            responses: |version| {
                [None, filled(version)].map(|it| response_frame::<R>(&it.unwrap_or_default(), version))
            },
        }
    }

    pub fn versions(&self) -> std::ops::RangeInclusive<i16> {
        self.api.min_version..=self.api.max_version
    }
}

fn request_frame(request: &impl Request, version: i16, client_id: &str) -> Bytes {
    Bytes::from(frame::encode_request(request, version, 1, client_id)).slice(4..)
}

fn response_frame<R: Request>(response: &R::Response, version: i16) -> Bytes {
    Bytes::from(frame::encode_response::<R>(response, version, 1).bytes).slice(4..)
}

/// The codec for the key and the version at the front of `input`, where a request has them.
pub fn addressed(input: &[u8]) -> Option<(&'static Codec, i16)> {
    let &[a, b, c, d] = input.first_chunk()?;
    let (key, version) = (i16::from_be_bytes([a, b]), i16::from_be_bytes([c, d]));
    let codec = CODECS.iter().find(|codec| codec.api.key == key)?;
    codec.versions().contains(&version).then_some((codec, version))
}

pub fn api_names() -> impl Iterator<Item = &'static str> {
    CODECS.iter().map(|codec| codec.api.name)
}

macro_rules! codecs {
    ($($request:ident,)*) => { pub static CODECS: &[Codec] = &[$(Codec::of::<$request>(),)*]; };
}

codecs! {
    AcknowledgeCopyRequest, AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, AddRaftVoterRequest,
    AlterConfigsRequest, AlterPartitionReassignmentsRequest, AlterShareGroupOffsetsRequest,
    AlterUserScramCredentialsRequest, ApiVersionsRequest, CheckMirrorRequest, ConsumerGroupDescribeRequest,
    ConsumerGroupHeartbeatRequest, CreateAclsRequest, CreateClusterMirrorRequest, CreatePartitionsRequest,
    CreateTopicsRequest, DeleteAclsRequest, DeleteClusterMirrorRequest, DeleteGroupsRequest,
    DeleteRecordsRequest, DeleteShareGroupOffsetsRequest, DeleteTopicsRequest, DescribeAclsRequest,
    DescribeClientQuotasRequest, DescribeClusterMirrorsRequest, DescribeClusterRequest,
    DescribeClusterStatusRequest, DescribeConfigsRequest, DescribeGroupsRequest, DescribeLogDirsRequest,
    DescribeProducersRequest, DescribeQuorumRequest, DescribeShareGroupOffsetsRequest,
    DescribeSynchronyRequest, DescribeTopicPartitionsRequest, DescribeTransactionsRequest,
    DescribeUserScramCredentialsRequest, ElectLeadersRequest, EndTxnRequest, FetchRequest,
    FindCoordinatorRequest, HandOverRequest, HeartbeatRequest, IncrementalAlterConfigsRequest,
    InitProducerIdRequest, JoinGroupRequest, LeaveGroupRequest, ListAclsRequest, ListClusterMirrorsRequest,
    ListConfigResourcesRequest, ListGroupsRequest, ListOffsetsRequest, ListPartitionReassignmentsRequest,
    ListTransactionsRequest, MetadataRequest, OffsetCommitRequest, OffsetDeleteRequest, OffsetFetchRequest,
    OffsetForLeaderEpochRequest, PauseMirrorTopicsRequest, ProduceRequest, ReadFailoverReportRequest,
    ReadSourceOffsetsRequest, RecoverMirrorTopicsRequest, RemoveRaftVoterRequest, ResumeMirrorTopicsRequest,
    SaslAuthenticateRequest, SaslHandshakeRequest, ShareAcknowledgeRequest, ShareFetchRequest,
    ShareGroupDescribeRequest, ShareGroupHeartbeatRequest, StartMirrorTopicsRequest,
    StopMirrorTopicsRequest, SwitchOverRequest, SyncGroupRequest, TxnOffsetCommitRequest,
    UnregisterBrokerRequest, VerifyMirrorRequest, WriteBackRequest, WriteTxnMarkersRequest,
}

//! The codec against an independent one, and against input that no client would send.

/// Calls `$check!(SomeRequest)` for each of Kafka's APIs that the codec has.
macro_rules! for_each_kafka_api {
    ($check:ident) => {
        for_each_kafka_api!($check:
            AlterConfigsRequest, ApiVersionsRequest, ConsumerGroupDescribeRequest,
            ConsumerGroupHeartbeatRequest, CreatePartitionsRequest, CreateTopicsRequest,
            DeleteGroupsRequest, DeleteRecordsRequest, DeleteTopicsRequest, DescribeClusterRequest,
            DescribeConfigsRequest, DescribeGroupsRequest, DescribeLogDirsRequest,
            DescribeProducersRequest, DescribeTopicPartitionsRequest, FetchRequest, FindCoordinatorRequest,
            HeartbeatRequest, IncrementalAlterConfigsRequest, InitProducerIdRequest, JoinGroupRequest,
            LeaveGroupRequest, ListConfigResourcesRequest, ListGroupsRequest, ListOffsetsRequest,
            ListPartitionReassignmentsRequest, MetadataRequest, OffsetCommitRequest, OffsetDeleteRequest,
            OffsetFetchRequest, OffsetForLeaderEpochRequest, ProduceRequest, SyncGroupRequest,
            AlterUserScramCredentialsRequest, CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest,
            DescribeUserScramCredentialsRequest, SaslAuthenticateRequest, SaslHandshakeRequest,
            DescribeClientQuotasRequest, AddOffsetsToTxnRequest, AddPartitionsToTxnRequest,
            AddRaftVoterRequest, AlterPartitionReassignmentsRequest, AlterShareGroupOffsetsRequest,
            DeleteShareGroupOffsetsRequest, DescribeQuorumRequest, DescribeShareGroupOffsetsRequest,
            DescribeTransactionsRequest, ElectLeadersRequest, EndTxnRequest, ListTransactionsRequest,
            RemoveRaftVoterRequest, ShareAcknowledgeRequest, ShareFetchRequest, ShareGroupDescribeRequest,
            ShareGroupHeartbeatRequest, TxnOffsetCommitRequest, UnregisterBrokerRequest,
            WriteTxnMarkersRequest,
        );
    };
    ($check:ident: $($request:ident,)*) => { $($check!($request);)* };
}

mod bad_input;
mod holes;
mod reference;
mod samples;
mod tagged_fields;

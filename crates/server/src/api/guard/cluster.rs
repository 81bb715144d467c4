//! The APIs that need a right on the cluster, the calls between nodes among them.

use odraz_wire::acl::ListAclsRequest;
use odraz_wire::cluster::DescribeClusterStatusRequest;
use odraz_wire::messages::*;

use super::prelude::*;
use super::{passes, refusal};
use crate::access::explained_once;
use crate::cluster::rpc::*;
use crate::cluster::share_rpc::*;
use crate::mirror::alignment::rpc::*;
use crate::page::rpc::ReadNodeGroups;
use crate::readiness::rpc::ReadNodeReadiness;
use crate::verification::rpc::VerifyOnNode;

passes!(ApiVersionsRequest, SaslHandshakeRequest, SaslAuthenticateRequest);

whole! {
    DescribeClusterStatusRequest: DESCRIBE on |_| Resource::CLUSTER, with error_message;
    DescribeQuorumRequest: DESCRIBE on |_| Resource::CLUSTER, with error_message;
    DescribeLogDirsRequest: DESCRIBE on |_| Resource::CLUSTER;
    DescribeAclsRequest: DESCRIBE on |_| Resource::CLUSTER, with error_message;
    DescribeClientQuotasRequest: DESCRIBE_CONFIGS on |_| Resource::CLUSTER, with error_message;
    ListAclsRequest: DESCRIBE on |_| Resource::CLUSTER, with error_message;
    ListPartitionReassignmentsRequest: DESCRIBE on |_| Resource::CLUSTER, with error_message;
    AddRaftVoterRequest: ALTER on |_| Resource::CLUSTER, with error_message;
    RemoveRaftVoterRequest: ALTER on |_| Resource::CLUSTER, with error_message;
    UnregisterBrokerRequest: ALTER on |_| Resource::CLUSTER, with error_message;
}

// `dispatch` asks CLUSTER_ACTION for the calls between nodes, before it decodes them.
passes!(QuorumMessage, NodeHeartbeat, ReadNodeMirrorState, ReadLogBounds, ReadQuorumState);
passes!(JoinTransaction, ClaimShareState, WriteShareState, PreviewCuts, AppendRescued);
passes!(ReadNodeReadiness, VerifyOnNode, ReadNodeGroups);

pub(super) fn may_alter(call: &Call<'_>) -> Result<(), ApiError> {
    call.access.require(Operation::ALTER, Resource::CLUSTER)
}

/// As in Kafka, whoever may not describe the cluster is told of no right on it.
pub(super) fn narrow_cluster_operations(operations: &mut i32, access: &crate::access::Access) {
    access.narrow(operations, Resource::CLUSTER);
    if *operations > 0 && !access.allows(Operation::DESCRIBE, Resource::CLUSTER) {
        *operations = 0;
    }
}

impl Guard for DescribeClusterRequest {
    fn screen(&mut self, _: &Call<'_>) -> Verdict<Self::Response> {
        Verdict::amend(|response: &mut Self::Response, access| {
            narrow_cluster_operations(&mut response.cluster_authorized_operations, access);
        })
    }
}

impl Guard for ElectLeadersRequest {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
        use elect_leaders::*;
        Verdict::unless(may_alter(call), |error| {
            let partition =
                |&partition_id: &i32| PartitionResult { partition_id, ..refusal!(PartitionResult, error) };
            let topics = self.topic_partitions.iter().flatten().map(|topic| ReplicaElectionResult {
                topic: topic.topic.clone(),
                partition_result: topic.partitions.iter().map(partition).collect(),
            });
            let replica_election_results = topics.collect();
            ElectLeadersResponse { replica_election_results, ..refusal!(ElectLeadersResponse, error) }
        })
    }
}

impl Guard for CreateAclsRequest {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
        Verdict::unless(may_alter(call), |error| CreateAclsResponse {
            results: (explained_once(error).take(self.creations.len()))
                .map(|error| refusal!(create_acls::AclCreationResult, error, error_message))
                .collect(),
            ..Default::default()
        })
    }
}

impl Guard for DeleteAclsRequest {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
        Verdict::unless(may_alter(call), |error| DeleteAclsResponse {
            filter_results: (explained_once(error).take(self.filters.len()))
                .map(|error| refusal!(delete_acls::DeleteAclsFilterResult, error, error_message))
                .collect(),
            ..Default::default()
        })
    }
}

impl Guard for AlterUserScramCredentialsRequest {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
        use alter_user_scram_credentials::AlterUserScramCredentialsResult as User;
        Verdict::unless(may_alter(call), |error| {
            let users =
                self.deletions.iter().map(|own| &own.name).chain(self.upsertions.iter().map(|own| &own.name));
            let results = std::collections::BTreeSet::from_iter(users).into_iter();
            let results = results
                .zip(explained_once(error))
                .map(|(user, error)| User { user: user.clone(), ..refusal!(User, error, error_message) })
                .collect();
            AlterUserScramCredentialsResponse { results, ..Default::default() }
        })
    }
}

impl Guard for DescribeUserScramCredentialsRequest {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
        use describe_user_scram_credentials::DescribeUserScramCredentialsResult as User;
        Verdict::unless(call.access.require(Operation::DESCRIBE, Resource::CLUSTER), |error| {
            let results = vec![refusal!(User, error); self.users.as_ref().map_or(0, Vec::len)];
            DescribeUserScramCredentialsResponse {
                results,
                ..refusal!(DescribeUserScramCredentialsResponse, error, error_message)
            }
        })
    }
}

impl Guard for AlterPartitionReassignmentsRequest {
    fn screen(&mut self, call: &Call<'_>) -> Verdict<Self::Response> {
        use alter_partition_reassignments::*;
        Verdict::unless(may_alter(call), |error| {
            let partition = |wanted: &ReassignablePartition| ReassignablePartitionResponse {
                partition_index: wanted.partition_index,
                ..refusal!(ReassignablePartitionResponse, error)
            };
            let topics = self.topics.iter().map(|topic| ReassignableTopicResponse {
                name: topic.name.clone(),
                partitions: topic.partitions.iter().map(partition).collect(),
            });
            let responses = topics.collect();
            AlterPartitionReassignmentsResponse {
                responses,
                ..refusal!(AlterPartitionReassignmentsResponse, error, error_message)
            }
        })
    }
}

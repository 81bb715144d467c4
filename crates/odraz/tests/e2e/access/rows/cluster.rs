//! What concerns the whole cluster. Each change is one that cannot be made.

use super::*;

pub fn ask(caller: &mut Caller) {
    caller.view(0..=0, "", &ApiVersionsRequest::default(), |reply| reply.api_keys.clear());
    caller.ask(
        "",
        &with!(DescribeClusterRequest { include_cluster_authorized_operations: true, endpoint_type: 1 }),
    );
    caller.ask("", &DescribeLogDirsRequest { topics: Some(Vec::new()) });
    let topics = vec![describe_quorum::TopicData {
        topic_name: "absent".into(),
        partitions: vec![Default::default()],
    }];
    caller.view(0..=2, "", &DescribeQuorumRequest { topics }, |reply| reply.nodes.clear());
    let topic_partitions =
        Some(vec![elect_leaders::TopicPartitions { topic: "shut".into(), partitions: vec![0] }]);
    caller.ask("", &with!(ElectLeadersRequest { topic_partitions }));
    let topics = vec![alter_partition_reassignments::ReassignableTopic {
        name: "shut".into(),
        partitions: vec![Default::default()],
    }];
    caller.ask("", &with!(AlterPartitionReassignmentsRequest { topics }));
    caller.ask("", &ListPartitionReassignmentsRequest::default());
    let cluster_id = || Some(Uuid([9; 16]).to_string());
    caller.ask("", &with!(AddRaftVoterRequest { cluster_id: cluster_id(), voter_id: 99, timeout_ms: 1000 }));
    caller.ask("", &with!(RemoveRaftVoterRequest { cluster_id: cluster_id(), voter_id: 99 }));
    caller.ask("", &UnregisterBrokerRequest { broker_id: 99 });

    caller.ask("", &DescribeAclsRequest { principal_filter: Some("User:*".into()), ..any_acl() });
    caller.ask("", &CreateAclsRequest { creations: vec![acl("DENY * ALL Topic:shut*").into()] });
    caller.ask("", &DeleteAclsRequest { filters: vec![acl("DENY * ALL Topic:absent").into()] });
    let users = Some(vec![describe_user_scram_credentials::UserName { name: "absent".into() }]);
    caller.ask("", &DescribeUserScramCredentialsRequest { users });
    let deletions =
        vec![alter_user_scram_credentials::ScramCredentialDeletion { name: "absent".into(), mechanism: 1 }];
    caller.ask("", &with!(AlterUserScramCredentialsRequest { deletions }));
    caller.ask("", &DescribeClientQuotasRequest::default());
    caller.ask_in(1..=1, "", &SaslAuthenticateRequest::default());
    caller.ask_in(0..=0, "", &SaslHandshakeRequest { mechanism: "NONE".into() });
}

//! Kafka's tools and `odraz cluster status` on a cluster.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use odraz_wire::messages::alter_partition_reassignments::*;
use odraz_wire::messages::describe_quorum::{DescribeQuorumRequest, PartitionData, TopicData};
use odraz_wire::messages::elect_leaders::{ElectLeadersRequest, TopicPartitions};
use odraz_wire::messages::{RemoveRaftVoterRequest, UnregisterBrokerRequest};
use serde_json::json;

use crate::cluster_admin_support::*;
use crate::support::*;

const REASSIGN: &str = "reassign.ReassignPartitionsCommand";

/// Runs the reassignment tool with a plan that puts the topic on `replicas`.
fn run_plan(node: &OdrazNode, action: &str, replicas: &[i32]) -> Outcome<Output> {
    let dir = temp_dir("plan");
    let file = dir.path().join("plan.json");
    let partition = json!({"topic": TOPIC, "partition": 0, "replicas": replicas});
    fs::write(&file, json!({"version": 1, "partitions": [partition]}).to_string())?;
    Ok(run_tool(node, REASSIGN, &format!("{action} --reassignment-json-file {}", file.display())))
}

#[test]
fn kafkas_tools_move_a_partition_elect_its_leader_and_describe_the_quorum() -> Outcome {
    let cluster = OdrazCluster::start(ODRAZ, 3, &[]);
    fill_topic(&cluster.bootstrap(), &[1, 2])?;
    run_plan(cluster.node(2), "--execute", &[3, 1])?.success();
    assert_becomes(vec![3, 1], || cluster.replicas(TOPIC, 0));
    let verified = run_plan(cluster.node(3), "--verify", &[3, 1])?.success();
    assert_mentions(&verified, &["orders-0 is completed", "Clearing broker-level throttles"]);
    assert_eq!(cluster.partitions_on(1, TOPIC).map(|all| all[0].leader_id), Some(1));
    run_tool(cluster.node(1), "LeaderElectionCommand", "--election-type preferred --all-topic-partitions")
        .success();
    assert_becomes(3, || cluster.leader(TOPIC, 0));
    assert_holds(&cluster.bootstrap(), 100)?;

    let leader = status(cluster.node(1))["quorum"]["leader"].as_i64().ok_or("no leader")? as i32;
    let described =
        run_tool(cluster.node(leader % 3 + 1), "MetadataQuorumCommand", "describe --status").success();
    assert_mentions(&described, &["LeaderId:", &format!("CONTROLLER://{}", cluster.voter_address(3))]);
    Ok(())
}

#[test]
#[ignore = "full matrix"]
fn kafkas_tools_plan_list_and_cancel_a_move_and_are_refused_a_throttle() -> Outcome {
    let (mut cluster, dir) = (OdrazCluster::start(ODRAZ, 3, &[]), temp_dir("plan"));
    fill_topic(&cluster.bootstrap(), &[1])?;
    let replication = run_tool(cluster.node(2), "MetadataQuorumCommand", "describe --replication").success();
    assert_eq!(replication.matches("Follower").count(), 2, "{replication}");
    let topics = dir.path().join("topics.json");
    fs::write(&topics, json!({"version": 1, "topics": [{"topic": TOPIC}]}).to_string())?;
    let generate = format!("--generate --broker-list 2 --topics-to-move-json-file {}", topics.display());
    assert_mentions(&run_tool(cluster.node(1), REASSIGN, &generate).success(), &["\"replicas\":[2]"]);
    let throttled = run_plan(cluster.node(1), "--execute --throttle 5000000", &[2])?;
    assert_eq!(throttled.code(), 1);
    assert_mentions(&(throttled.stdout + &throttled.stderr), &["leave out --throttle"]);

    cluster.terminate(3);
    java().admin(&cluster.bootstrap(), &[]).reassign(TOPIC, 0, &[3])?;
    let listed = run_tool(cluster.node(2), REASSIGN, "--list").success();
    assert_mentions(&listed, &["orders-0", "adding: 3", "removing: 1"]);
    // The tool would otherwise wait for the stopped broker, to clear its throttles.
    let cancelled = run_plan(cluster.node(2), "--cancel --preserve-throttles", &[3])?.success();
    assert_mentions(&cancelled, &["cancelled"]);
    assert_becomes(vec![1], || cluster.replicas(TOPIC, 0));
    assert_holds(&cluster.bootstrap(), 100)
}

#[test]
#[ignore = "full matrix"]
fn unclean_election_gives_up_what_only_the_dead_replica_holds() -> Outcome {
    let mut cluster = OdrazCluster::start(ODRAZ, 3, &[]);
    let last = cluster.add_node(&[]);
    fill_topic(&cluster.bootstrap(), &[last, 2])?;
    cluster.terminate(2);
    write(&cluster.bootstrap(), 100..150)?;
    cluster.kill(last);
    cluster.restart(2);
    assert_becomes(true, || {
        cluster.node(1).cli(&["cluster", "status"]).stdout.contains("--election-type unclean")
    });
    run_tool(
        cluster.node(1),
        "LeaderElectionCommand",
        "--election-type unclean --topic orders --partition 0",
    )
    .success();
    assert_holds(&cluster.bootstrap(), 100)
}

#[test]
fn status_tells_each_stage_of_decay_and_what_to_do() -> Outcome {
    let mut cluster = OdrazCluster::start(ODRAZ, 3, &["min.insync.replicas=2"]);
    let admin = java().admin(&cluster.bootstrap(), &[]);
    admin.create_topic(&NewTopic::assigned("three", &[&[1, 2, 3]]))?;
    let healthy = cluster.node(2).cli(&["cluster", "status"]).success();
    assert_mentions(
        &healthy,
        &[&admin.cluster_id()?, "feature level 4", "broker,controller", "1, none at risk"],
    );
    assert_eq!(column(&status(cluster.node(3))["nodes"], "leaders"), json!([1, 0, 0]));
    for (topic, replicas) in [("two", &[1, 3][..]), ("one", &[3]), ("moved", &[1])] {
        admin.create_topic(&NewTopic::assigned(topic, &[replicas]))?;
    }

    cluster.kill(3);
    assert_becomes(json!(["ACTIVE", "ACTIVE", "FENCED"]), || {
        column(&status(cluster.node(1))["nodes"], "state")
    });
    let admin = java().admin(&cluster.bootstrap(), &[]);
    admin.reassign("moved", 0, &[3])?;
    let at_risk = status(cluster.node(1))["partitionsAtRisk"].clone();
    assert_eq!(column(&at_risk, "topic"), json!(["one", "two", "three", "moved"]));
    let gravest: Vec<_> = (0..4).map(|index| at_risk[index]["risks"][0].clone()).collect();
    assert_eq!(gravest, ["NO_LEADER", "BELOW_MIN_ISR", "UNDER_REPLICATED", "OFFLINE_REPLICAS"]);
    let degraded = cluster.node(1).cli(&["cluster", "status"]);
    assert_fails(&degraded, 1, &["1 partition without a leader", "2 partitions below min.insync.replicas"]);
    assert_mentions(&degraded.stdout, &["moving to 3", "Start node 3", "--topic two --add-config"]);
    let gauges = [
        "leaderless_partitions",
        "below_min_isr_partitions",
        "under_replicated_partitions",
        "active_brokers",
    ];
    let gauge = |name: &str| metric(cluster.node(1), &format!("odraz_cluster_{name}"), "");
    assert_becomes([1.0, 2.0, 3.0, 2.0].map(Some), || gauges.map(gauge));
    assert_eq!(metric(cluster.node(1), "odraz_failed_log_dirs", ""), Some(0.0));
    admin.grow_topic("moved", 2)?;
    assert_eq!(cluster.replicas("moved", 1).len(), 1, "a move must not raise the factor of new partitions");

    cluster.kill(2);
    assert_becomes(Some(0.0), || metric(cluster.node(1), "odraz_cluster_quorum_has_leader", ""));
    // A node that restarts without a quorum never becomes ready, and still answers.
    cluster.launch(1);
    let stuck = wait_until("a status", || {
        Some(cluster.node(1).cli(&["cluster", "status"])).filter(|output| !output.stdout.is_empty())
    });
    assert_fails(&stuck, 1, &["quorum has no leader"]);
    assert_mentions(&stuck.stdout, &["needs 2 of its 3 voters", "(2,3)", "UNREACHABLE"]);
    cluster.restart_all(&[2, 3]);
    assert_becomes_healthy(cluster.node(1));
    Ok(())
}

#[test]
fn replicas_spread_over_racks_and_pass_over_a_node_that_only_votes() -> Outcome {
    let cluster = OdrazCluster::builder(ODRAZ, 4)
        .node_settings(1, &["process.roles=controller"])
        .node_settings(2, &["process.roles=broker", "broker.rack=east"])
        .node_settings(3, &["process.roles=broker", "broker.rack=east"])
        .node_settings(4, &["process.roles=broker", "broker.rack=west"])
        .start();
    java().admin(&cluster.bootstrap(), &[]).create_topic(&NewTopic::new(TOPIC, 6).replication(2))?;
    let placed: BTreeSet<BTreeSet<i32>> =
        (0..6).map(|index| cluster.replicas(TOPIC, index).into_iter().collect()).collect();
    assert_eq!(placed, [[2, 4].into(), [3, 4].into()].into());
    write(&cluster.bootstrap(), 0..10)?;

    let through_voter = ["cluster", "status", "--json", "-b", &cluster.voter_address(1)];
    let seen: serde_json::Value =
        serde_json::from_str(&run(Command::new(ODRAZ).args(through_voter)).success())?;
    assert_eq!(column(&seen["nodes"], "roles"), json!([["controller"], ["broker"], ["broker"], ["broker"]]));
    assert_eq!(column(&seen["nodes"], "rack"), json!([null, "east", "east", "west"]));
    assert_eq!(column(&seen["quorum"]["members"], "isVoter"), json!([true, false, false, false]));
    Ok(())
}

#[test]
fn wrong_requests_get_kafkas_codes() -> Outcome {
    let node = OdrazNode::start(ODRAZ, &[]);
    fill_topic(&node.bootstrap(), &[1])?;
    let mut connection = RawConnection::connect(&node.bootstrap());
    for (name, replicas, allow_replication_factor_change, expected) in [
        ("absent", Some(vec![1]), true, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        (TOPIC, None, true, ErrorCode::NO_REASSIGNMENT_IN_PROGRESS),
        (TOPIC, Some(vec![9]), true, ErrorCode::INVALID_REPLICA_ASSIGNMENT),
        (TOPIC, Some(vec![]), true, ErrorCode::INVALID_REPLICA_ASSIGNMENT),
        (TOPIC, Some(vec![1, 2]), false, ErrorCode::INVALID_REPLICATION_FACTOR),
    ] {
        let partitions = vec![ReassignablePartition { partition_index: 0, replicas }];
        let topics = vec![ReassignableTopic { name: name.to_owned(), partitions }];
        let request =
            AlterPartitionReassignmentsRequest { topics, allow_replication_factor_change, timeout_ms: 0 };
        assert_eq!(connection.call(&request, 1).responses[0].partitions[0].error_code, expected);
    }
    let topic_partitions = Some(vec![TopicPartitions { topic: TOPIC.to_owned(), partitions: vec![0, -1] }]);
    let elected = connection.call(&ElectLeadersRequest { topic_partitions, ..Default::default() }, 2);
    let codes: Vec<_> =
        elected.replica_election_results[0].partition_result.iter().map(|one| one.error_code).collect();
    assert_eq!(codes, [ErrorCode::ELECTION_NOT_NEEDED, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION]);
    for (name, expected) in
        [(TOPIC, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION), ("__cluster_metadata", ErrorCode::NONE)]
    {
        let topics =
            vec![TopicData { topic_name: name.to_owned(), partitions: vec![PartitionData::default()] }];
        assert_eq!(
            connection.call(&DescribeQuorumRequest { topics }, 2).topics[0].partitions[0].error_code,
            expected
        );
    }
    for (voter_id, cluster_id, expected) in [
        (9, None, ErrorCode::VOTER_NOT_FOUND),
        (1, Some("another".to_owned()), ErrorCode::INCONSISTENT_CLUSTER_ID),
        (1, None, ErrorCode::INVALID_REQUEST),
    ] {
        let request = RemoveRaftVoterRequest { voter_id, cluster_id, ..Default::default() };
        assert_eq!(connection.call(&request, 0).error_code, expected);
    }
    let unregistered = connection.call(&UnregisterBrokerRequest { broker_id: 9 }, 0);
    assert_eq!(unregistered.error_code, ErrorCode::BROKER_ID_NOT_REGISTERED);
    Ok(())
}

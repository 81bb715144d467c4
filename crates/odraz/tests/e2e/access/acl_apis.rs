//! Managing ACLs, and what they mean, beside Kafka 4.4.

use odraz_wire::acl::{Acl, Operation, PatternType, Permission, ResourceType};
use odraz_wire::messages::delete_acls::DeleteAclsFilter;
use odraz_wire::messages::fetch::{FetchPartition, FetchTopic};
use odraz_wire::messages::*;

use super::support::*;
use crate::differential::outline::{difference, outline};
use crate::differential::side::{metadata_request, new_topic};

const OPEN_BY_DEFAULT: &str = "allow.everyone.if.no.acl.found=true";

const ACLS: [&str; 13] = [
    "ALLOW alice READ Topic:orders",
    "ALLOW alice WRITE Topic:or*",
    "DENY * WRITE Topic:orders-eu*",
    "ALLOW bob ALL Topic:bobs",
    "ALLOW * ALTER_CONFIGS Topic:common",
    "ALLOW alice READ Topic:near 127.0.0.1",
    "ALLOW alice READ Topic:far 10.0.0.1",
    "ALLOW alice READ Topic:named localhost",
    "ALLOW alice ALL Topic:range 127.0.0.0/8",
    "DENY alice DELETE Topic:range 127.0.0.0/31",
    "DENY alice ALTER Topic:range 127.0.0.2/31",
    "ALLOW alice READ Group:*",
    "ALLOW bob DESCRIBE Cluster",
];
const TOPICS: [&str; 10] =
    ["orders", "orders-eu-1", "other", "bobs", "common", "near", "far", "named", "range", "free"];

fn script(bootstrap: &str, address: &str) -> Vec<(String, Vec<String>)> {
    let (mut admin, mut steps) = (RawConnection::connect(bootstrap), Vec::new());
    admin.call(
        &CreateTopicsRequest {
            topics: TOPICS.map(|name| new_topic(name, 1, &[])).into(),
            ..Default::default()
        },
        7,
    );
    grant(bootstrap, &ACLS);
    for user in ["alice", "bob"] {
        let mut connection = RawConnection::connect_as(address, user, &password(user));
        let request =
            MetadataRequest { include_topic_authorized_operations: true, ..metadata_request(&TOPICS, false) };
        let topics = connection.call(&request, 12).topics.into_iter();
        let rights: Vec<_> =
            topics.map(|topic| format!("{:?} {:b}", topic.name, topic.topic_authorized_operations)).collect();
        steps.push((format!("the rights of {user}"), outline(&rights)));
        steps.push((
            format!("the pattern of {user}"),
            vec![subscribed_by_pattern(&mut connection, user).to_string()],
        ));
    }
    for pattern_type_filter in 1..=4 {
        for name in [None, Some("orders"), Some("or"), Some("orders-eu-1"), Some("*")] {
            let request = DescribeAclsRequest {
                pattern_type_filter,
                resource_name_filter: name.map(str::to_owned),
                ..any_acl()
            };
            steps.push((format!("{request:?}"), outline(&admin.call(&request, 3))));
        }
    }
    for request in [
        DescribeAclsRequest { principal_filter: Some("User:alice".into()), operation: 3, ..any_acl() },
        DescribeAclsRequest { host_filter: Some("*".into()), permission_type: 2, ..any_acl() },
        DescribeAclsRequest { resource_type_filter: 4, operation: 2, ..any_acl() },
    ] {
        steps.push((format!("{request:?}"), outline(&admin.call(&request, 3))));
    }
    let valid = || acl("ALLOW carol READ Topic:new");
    for wrong in [
        Acl { resource_name: String::new(), ..valid() },
        Acl { resource_type: ResourceType::CLUSTER, ..valid() },
        Acl { principal: "carol".into(), ..valid() },
        Acl { host: "10.0.0.0/33".into(), ..valid() },
    ] {
        let request = CreateAclsRequest { creations: vec![wrong.clone().into(), valid().into()] };
        steps.push((format!("{wrong:?}"), outline(&admin.call(&request, 3))));
    }
    let covering = DeleteAclsFilter::from(Acl {
        pattern_type: PatternType::MATCH,
        operation: Operation::ANY,
        ..acl("ALLOW alice READ Topic:orders")
    });
    let denials = delete_acls::DeleteAclsFilter {
        resource_name_filter: None,
        host_filter: None,
        ..DeleteAclsFilter::from(Acl { permission: Permission::DENY, ..acl("DENY alice ANY Topic:x") })
    };
    let request = DeleteAclsRequest { filters: vec![covering.clone(), denials, covering] };
    steps.push(("deletion".to_owned(), outline(&admin.call(&request, 3))));
    steps
}

/// How many topics a member is given for `.*`. Bob may not join, as an ACL covers every group.
fn subscribed_by_pattern(connection: &mut RawConnection, user: &str) -> usize {
    let request = ConsumerGroupHeartbeatRequest {
        group_id: user.into(),
        member_id: "member".into(),
        rebalance_timeout_ms: 60_000,
        subscribed_topic_regex: Some("[a-z].*".into()),
        topic_partitions: Some(Vec::new()),
        ..Default::default()
    };
    wait_until("an assignment", || {
        connection.call(&FindCoordinatorRequest { key: user.into(), ..Default::default() }, 1);
        let reply = connection.call(&request, 1);
        let count = reply.assignment.map_or(0, |own| own.topic_partitions.len());
        (count > 0 || reply.error_code == ErrorCode::GROUP_AUTHORIZATION_FAILED).then_some(count)
    })
}

#[test]
fn acls_mean_and_are_managed_as_on_kafka() {
    let kafka = guarded_kafka(Release::V4_4, &["alice", "bob"], &[OPEN_BY_DEFAULT]);
    let mut node = guarded_node(&["alice", "bob"], &[OPEN_BY_DEFAULT]);
    let expected = script(&kafka.bootstrap(), &kafka.listener(LISTENER));
    let actual = script(&node.bootstrap(), &node.address(LISTENER));
    let differing = expected.iter().zip(&actual).filter(|(expected, actual)| expected != actual);
    let report: String = differing
        .map(|((label, expected), (_, actual))| format!("{label}\n{}", difference(expected, actual)))
        .collect();
    assert!(report.is_empty(), "\n{report}");
    node.restart();
    assert_becomes(listed(&node.bootstrap()), || listed(&kafka.bootstrap()));
}

#[test]
fn a_revocation_reaches_a_fetch_session_and_no_other_principal_inherits_one() {
    let node = guarded_node(&["alice", "bob"], &[]);
    RawConnection::connect(&node.bootstrap()).call(&metadata_request(&["orders"], true), 12);
    grant(&node.bootstrap(), &["ALLOW alice READ Topic:orders"]);
    let [mut alice, mut bob] = ["alice", "bob"]
        .map(|user| RawConnection::connect_as(&node.address(LISTENER), user, &password(user)));
    let topics = vec![FetchTopic {
        topic: "orders".into(),
        partitions: vec![FetchPartition::default()],
        ..Default::default()
    }];
    let opened = alice.call(&FetchRequest { session_epoch: 0, topics, ..Default::default() }, 12);
    assert_eq!(opened.responses[0].partitions[0].error_code, ErrorCode::NONE);
    let next = |session_epoch, max_wait_ms| FetchRequest {
        session_id: opened.session_id,
        session_epoch,
        max_wait_ms,
        min_bytes: 1,
        ..Default::default()
    };
    let code = |reply: FetchResponse| reply.responses[0].partitions[0].error_code;
    assert_eq!(code(bob.call(&next(1, 0), 12)), ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    assert_eq!(code(alice.call(&next(2, 0), 12)), ErrorCode::NONE);
    revoke(&node.bootstrap(), &["ALLOW alice READ Topic:orders"]);
    assert_eq!(code(alice.call(&next(3, 60_000), 12)), ErrorCode::TOPIC_AUTHORIZATION_FAILED);
}

#[test]
fn the_command_line_adds_lists_and_removes() {
    let node = guarded_node(&["alice"], &[]);
    let cli = |line: &str| node.cli(&line.split(' ').collect::<Vec<_>>());
    let rights = "alice Topic:orders*:read,write ClusterMirror:dr:DESCRIBE --host 10.1.0.0/16";
    assert_mentions(
        &cli(&format!("acl add {rights}")).success(),
        &["Added: ALLOW User:alice READ on Topic:orders* from 10.1.0.0/16"],
    );
    assert!(!cli(&format!("acl add {rights}")).success().contains("Added"));
    assert_eq!(
        listed(&node.bootstrap()),
        acls(&["ALLOW alice READ Topic:orders* 10.1.0.0/16", "ALLOW alice WRITE Topic:orders* 10.1.0.0/16"])
    );
    let shown: serde_json::Value =
        serde_json::from_str(&cli("acl list --type cluster-mirror --json").success()).unwrap();
    let expected = serde_json::json!([{
        "resourceType": "ClusterMirror", "resourceName": "dr", "patternType": "LITERAL", "principal": "User:alice",
        "host": "10.1.0.0/16", "operation": "DESCRIBE", "permission": "ALLOW", "local": true, "mirrors": [],
    }]);
    assert_eq!(shown, expected);
    assert_eq!(cli(&format!("acl remove {rights}")).success().matches("Removed").count(), 3);
    assert_eq!(cli("acl list").success().trim(), "No ACLs found");
    assert_fails(&cli("acl add alice Topic:a:READ --host example.org"), 2, &["would match no client"]);
    assert_fails(&cli("acl add alice Topic:a:REED"), 2, &["is no operation", "READ"]);

    assert_fails(&cli("acl add alice Topic:a,b:READ --deny"), 2, &["nothing can be named Topic:a,b"]);
    assert_mentions(&cli("acl add alice Topic:orders.*:READ").stderr, &["no patterns", "dot included"]);

    let open = OdrazNode::start(ODRAZ, &[]);
    assert_fails(&open.cli(&["acl", "add", "alice", "Topic:a:READ"]), 1, &["authorizer.class.name"]);
    assert_eq!(
        RawConnection::connect(&open.bootstrap()).call(&any_acl(), 3).error_code,
        ErrorCode::SECURITY_DISABLED
    );
}

#[test]
#[ignore = "full matrix"]
fn kafkas_tool_works_beside_rights_on_mirrors() {
    let node = guarded_node(&["alice"], &[]);
    node.cli(&["acl", "add", "alice", "ClusterMirror:*:ALL"]).success();
    let tool = |line: &str| {
        let line = format!("--bootstrap-server {} {line}", node.bootstrap());
        kafka_tool("AclCommand", &line.split(' ').collect::<Vec<_>>()).success()
    };
    tool("--add --allow-principal User:alice --consumer --topic orders --group billing");
    let shown = tool("--list");
    assert!(shown.contains("name=billing") && !shown.contains("UNKNOWN"), "{shown}");
    tool("--remove --topic orders --force");
    assert_eq!(listed(&node.bootstrap()), acls(&["ALLOW alice READ Group:billing"]));
}

#[test]
fn a_denial_is_not_much_larger_than_its_request() {
    fn check<R: odraz_wire::Request>(connection: &mut RawConnection, request: R, version: i16) {
        connection.send(&request, version).unwrap();
        let size = connection.receive_frame().unwrap().unwrap().len();
        assert!(size < COUNT * 50, "{}: {size} bytes", R::API.name);
    }
    const COUNT: usize = 20_000;
    let node = guarded_node(&["alice"], &[]);
    let connection = &mut RawConnection::connect_as(&node.address(LISTENER), "alice", &password("alice"));
    let topics = vec![elect_leaders::TopicPartitions { topic: "a".into(), partitions: vec![0; COUNT] }];
    check(connection, ElectLeadersRequest { topic_partitions: Some(topics), ..Default::default() }, 2);
    let topic =
        produce::TopicProduceData { partition_data: vec![Default::default(); COUNT], ..Default::default() };
    check(connection, ProduceRequest { acks: 1, topic_data: vec![topic], ..Default::default() }, 12);
    check(connection, CreateAclsRequest { creations: vec![Default::default(); COUNT] }, 3);
    check(connection, DeleteGroupsRequest { groups_names: vec!["a".into(); COUNT] }, 3);
}

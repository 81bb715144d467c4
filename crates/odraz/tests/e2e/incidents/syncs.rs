//! Group offsets under several faults at once, and every form of ACL on groups and transactional IDs.

use odraz_wire::messages::FindCoordinatorRequest;

use crate::access::support::*;
use crate::failover_support::{QUICK_GROUPS, commit, committed};

const TOPIC: &str = "orders";

#[test]
#[ignore = "full matrix"]
fn unreachable_coordinator_deleted_topic_and_forbidden_group_all_show_and_stop_no_other_group() -> Outcome {
    const LOST_BROKER: &str = "groups of source broker 1";
    let kafka = KafkaCluster::builder(Release::V4_4)
        .brokers(3)
        .behind_proxies()
        .property("offsets.topic.num.partitions", "6")
        .property("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")
        .property("allow.everyone.if.no.acl.found", "true")
        .start();
    let (admin, direct) = (kafka.admin(), kafka.direct_bootstrap());
    let groups = Vec::from_iter((0..10).map(|number| format!("group-{number}")));
    for topic in [TOPIC, "deleted"] {
        admin.create_topic(&NewTopic::assigned(topic, &[&[2]]))?;
        admin.wait_for_leaders(topic, 1);
        produce(&kafka, topic, 0, 0..10);
        groups.iter().for_each(|group| commit(admin, group, topic, 1));
    }
    let is_on_broker_1 = |group: &String| {
        let request = FindCoordinatorRequest { key: group.clone(), ..Default::default() };
        RawConnection::connect(&direct).call(&request, 2).node_id == 1
    };
    let (stranded, mut others): (Vec<String>, Vec<String>) = groups.iter().cloned().partition(is_on_broker_1);
    assert!(!stranded.is_empty() && others.len() > 1, "broker 1 coordinates {stranded:?}");
    let forbidden = others.remove(0);

    let standby = Standby::start(&kafka.broker_address(1), &format!("{TOPIC},deleted"), &[QUICK_GROUPS]);
    standby.catch_up(".*");
    groups.iter().for_each(|group| standby.assert_commit_becomes(group, TOPIC, 1));

    // A broker that is killed soon leaves the metadata, and others take its groups. This one keeps them.
    kafka.proxy(1).cut();
    assert_status_comes_to_mention(&standby, &["Sync of groups in mirror dr failed", LOST_BROKER]);
    admin.delete_topic("deleted")?;
    assert_mentions(&standby.failure("deleted"), &["has been deleted"]);
    // The grant lets the test commit. The denial keeps the mirror from reading the commits.
    let rules =
        ["ALLOW ANONYMOUS READ", "DENY ANONYMOUS DESCRIBE"].map(|rule| format!("{rule} Group:{forbidden}"));
    grant(&direct, &rules);
    stranded.iter().chain(&others).for_each(|group| commit(admin, group, TOPIC, 2));
    others.iter().for_each(|group| standby.assert_commit_becomes(group, TOPIC, 2));
    assert_eq!(committed(&standby.admin(), &stranded[0], TOPIC), Some(1));
    // No fault hides another.
    assert_status_comes_to_mention(&standby, &[LOST_BROKER, "has been deleted", &forbidden]);

    kafka.proxy(1).heal();
    stranded.iter().for_each(|group| standby.assert_commit_becomes(group, TOPIC, 2));
    revoke(&direct, &rules);
    commit(admin, &forbidden, TOPIC, 2);
    standby.assert_commit_becomes(&forbidden, TOPIC, 2);
    assert_becomes(None, || {
        let output = standby.cli(&["mirror", "describe"]);
        let status = output.stdout + &output.stderr;
        (status.contains(LOST_BROKER) || status.contains(&forbidden)).then_some(status)
    });
    Ok(())
}

/// Each name, and whether the ACLs let `app` use it as a group and as a transactional ID.
const NAMES: [(&str, bool); 5] =
    [("exact", true), ("exactly", false), ("team-a", true), ("team-secret", false), ("team-old-a", false)];

#[track_caller]
fn is_allowed(result: ClientResult<()>, denial: &str) -> bool {
    if let Err(error) = &result {
        assert_mentions(&error.0, &[denial]);
    }
    result.is_ok()
}

#[track_caller]
fn assert_rights_on_names(address: &str) {
    let credentials = login("app");
    for (name, expected) in NAMES {
        let [as_group, as_transaction] = ["group.id", "transactional.id"].map(|key| {
            let pairs = credentials.iter().map(|(key, value)| (*key, value.as_str()));
            Vec::from_iter(pairs.chain([(key, name)]))
        });
        let offset_commit = java().consumer(address, &as_group).commit_offsets(&[(TOPIC, 0, 1)]);
        assert_eq!(is_allowed(offset_commit, "GroupAuthorizationException"), expected, "group {name}");
        let transaction = java().try_producer(address, &as_transaction).and_then(|producer| {
            producer.begin()?;
            producer.send(TOPIC, &[Record::new(name)])?;
            producer.commit()
        });
        assert_eq!(is_allowed(transaction, "TransactionalIdAuthorizationException"), expected, "ID {name}");
    }
}

#[test]
#[ignore = "full matrix"]
fn literal_prefixed_and_denying_acls_on_groups_and_transactional_ids_hold_after_a_failover() {
    const USERS: [&str; 2] = ["mirror", "app"];
    let (mut kafka, node) = (guarded_kafka(Release::V4_4, &USERS, &[]), guarded_node(&USERS, &[]));
    kafka.create_topic(TOPIC, 1, &[]);
    produce(&kafka, TOPIC, 0, 0..3);
    let mut rules = mirror_rights("mirror");
    rules.push(format!("ALLOW app ALL Topic:{TOPIC}"));
    for right in ["READ Group", "WRITE TransactionalId"] {
        rules.extend(["exact", "team-*"].map(|name| format!("ALLOW app {right}:{name}")));
        rules.extend(["team-secret", "team-old-*"].map(|name| format!("DENY app {right}:{name}")));
    }
    grant(&kafka.bootstrap(), &rules);
    assert_rights_on_names(&kafka.listener(LISTENER));

    create_mirror_as(&node, &kafka.listener(LISTENER), "mirror", TOPIC, &[]).success();
    catch_up(&node, MIRROR, TOPIC);
    kafka.kill_broker(1);
    node.cli(&["mirror", "failover", MIRROR, "--all"]).success();
    assert_rights_on_names(&node.address(LISTENER));
}

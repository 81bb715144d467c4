//! Consumer groups, with real clients and Kafka's own tools.

use std::collections::BTreeSet;

use odraz_wire::messages::offset_fetch::OffsetFetchRequestTopic;
use odraz_wire::messages::*;

use crate::support::*;

const TOPIC: &str = "orders";
const PARTITIONS: i32 = 6;
const SETTINGS: [&str; 4] =
    ["--set", "group.initial.rebalance.delay.ms=0", "--set", "group.consumer.heartbeat.interval.ms=200"];
const CLASSIC: [(&str, &str); 1] = [("heartbeat.interval.ms", "200")];
const MODERN: [(&str, &str); 1] = [("group.protocol", "consumer")];

fn start() -> Outcome<OdrazNode> {
    let node = OdrazNode::start(ODRAZ, &SETTINGS);
    add_topic(&node, TOPIC)?;
    Ok(node)
}

/// With two records in each partition.
fn add_topic(node: &OdrazNode, topic: &str) -> Outcome {
    java().admin(&node.bootstrap(), &[]).create_topic(&NewTopic::new(topic, PARTITIONS))?;
    let records: Vec<_> =
        (0..PARTITIONS).flat_map(|partition| Record::generate(partition, 0..2, 20)).collect();
    java().producer(&node.bootstrap(), &[]).send(topic, &records)?;
    Ok(())
}

fn member(node: &OdrazNode, kind: ClientKind, group: &str, properties: &[(&str, &str)]) -> Outcome<Consumer> {
    let properties = [&[("group.id", group)], properties].concat();
    let mut consumer = Client::shared(kind).consumer(&node.bootstrap(), &properties);
    consumer.subscribe(&[TOPIC])?;
    Ok(consumer)
}

/// Polls until each member has an equal part of the topic.
fn share_evenly(members: &mut [Consumer]) {
    let share = PARTITIONS as usize / members.len();
    assert_becomes((vec![share; members.len()], PARTITIONS as usize), || {
        members.iter_mut().for_each(|member| drop(member.poll().unwrap()));
        let distinct: BTreeSet<_> = members.iter().flat_map(Consumer::assignment).collect();
        (members.iter().map(|member| member.assignment().len()).collect(), distinct.len())
    });
}

fn committed(node: &OdrazNode, group: &str) -> Outcome<Vec<i64>> {
    Ok(java().admin(&node.bootstrap(), &[]).group_offsets(group)?.into_values().collect())
}

fn member_ids(node: &OdrazNode, group: &str) -> BTreeSet<String> {
    let request = DescribeGroupsRequest { groups: vec![group.into()], ..Default::default() };
    let group = RawConnection::connect(&node.bootstrap()).call(&request, 5).groups.remove(0);
    group.members.into_iter().map(|member| member.member_id).collect()
}

fn read_commit_and_rebalance(
    node: &OdrazNode,
    kind: ClientKind,
    group: &str,
    properties: &[(&str, &str)],
) -> Outcome {
    let mut members = vec![member(node, kind, group, properties)?];
    assert_eq!(members[0].read_at_least(12)?.len(), 12, "{group}");
    members[0].commit()?;
    assert_eq!(committed(node, group)?, [2; 6], "{group}");
    members.push(member(node, kind, group, properties)?);
    share_evenly(&mut members);
    members.remove(0);
    share_evenly(&mut members);
    Ok(())
}

#[test]
fn every_client_reads_commits_and_rebalances_with_both_protocols() -> Outcome {
    let node = start()?;
    for kind in ClientKind::ALL {
        read_commit_and_rebalance(&node, kind, &format!("classic-{kind:?}"), &CLASSIC)?;
        read_commit_and_rebalance(&node, kind, &format!("modern-{kind:?}"), &MODERN)?;
    }
    Ok(())
}

/// It is franz-go's default, and so covered above.
#[test]
fn cooperative_members_hand_partitions_over() -> Outcome {
    let node = start()?;
    for (kind, assignor) in [
        (ClientKind::Java, "org.apache.kafka.clients.consumer.CooperativeStickyAssignor"),
        (ClientKind::Librdkafka, "cooperative-sticky"),
    ] {
        let properties = [CLASSIC[0], ("partition.assignment.strategy", assignor)];
        read_commit_and_rebalance(&node, kind, &format!("{kind:?}"), &properties)?;
    }
    Ok(())
}

#[test]
fn new_group_has_no_offsets_and_its_static_member_restarts_without_a_rebalance() -> Outcome {
    let node = start()?;
    let mut connection = RawConnection::connect(&node.bootstrap());
    let found = connection.call(&FindCoordinatorRequest { key: "g".into(), ..Default::default() }, 0);
    assert_eq!(
        (found.error_code, format!("{}:{}", found.host, found.port)),
        (ErrorCode::NONE, node.bootstrap())
    );
    let topics = Some(vec![OffsetFetchRequestTopic {
        name: TOPIC.into(),
        partition_indexes: (0..PARTITIONS).collect(),
    }]);
    let fetched =
        connection.call(&OffsetFetchRequest { group_id: "g".into(), topics, ..Default::default() }, 1);
    let offsets: Vec<_> =
        fetched.topics[0].partitions.iter().map(|found| (found.committed_offset, found.error_code)).collect();
    assert_eq!(offsets, [(-1, ErrorCode::NONE); 6]);

    let fixed = [CLASSIC[0], ("group.instance.id", "fixed")];
    let mut members = vec![
        member(&node, ClientKind::Java, "g", &CLASSIC)?,
        member(&node, ClientKind::Librdkafka, "g", &CLASSIC)?,
        member(&node, ClientKind::Java, "g", &fixed)?,
    ];
    share_evenly(&mut members);
    let member_id = member_ids(&node, "g").into_iter().find(|id| !id.starts_with("fixed")).unwrap();
    let mut generation = || {
        (1..100).find(|&generation_id| {
            let request = HeartbeatRequest {
                group_id: "g".into(),
                member_id: member_id.clone(),
                generation_id,
                ..Default::default()
            };
            connection.call(&request, 4).error_code == ErrorCode::NONE
        })
    };
    let before = (generation().unwrap(), members.pop().unwrap().assignment().to_vec());
    members.push(member(&node, ClientKind::Java, "g", &fixed)?);
    share_evenly(&mut members);
    assert_eq!((generation().unwrap(), members[2].assignment().to_vec()), before);
    Ok(())
}

#[test]
fn pattern_subscription_takes_in_a_new_topic() -> Outcome {
    let node = start()?;
    let mut consumer =
        Client::shared(ClientKind::Librdkafka).consumer(&node.bootstrap(), &[("group.id", "g"), MODERN[0]]);
    consumer.subscribe(&["^ord.*"])?;
    consumer.read_at_least(12)?;
    add_topic(&node, "other")?;
    add_topic(&node, "ordinals")?;
    assert!(consumer.read_at_least(12)?.iter().all(|record| record.topic == "ordinals"));
    assert_eq!(consumer.assignment().len(), 12);
    Ok(())
}

#[test]
fn commits_and_members_outlive_a_killed_node() -> Outcome {
    let mut node = start()?;
    let mut members = [
        member(&node, ClientKind::Java, "classic", &CLASSIC)?,
        member(&node, ClientKind::Java, "modern", &MODERN)?,
    ];
    for member in &mut members {
        member.read_at_least(12)?;
        member.commit()?;
    }
    let before = member_ids(&node, "classic");
    node.restart();
    assert_eq!((before.len(), member_ids(&node, "classic")), (1, before));
    for (member, group) in members.iter().zip(["classic", "modern"]) {
        assert_eq!(committed(&node, group)?, [2; 6]);
        member.commit_offsets(&[(TOPIC, 0, 1)])?;
    }
    Ok(())
}

#[test]
#[ignore = "full matrix"]
fn kafkas_tools_list_describe_reset_decode_and_delete_groups() -> Outcome {
    let node = start()?;
    let run = |name: &str, line: &str| {
        let line = format!("--bootstrap-server {} {line}", node.bootstrap());
        kafka_tool(name, &line.split(' ').collect::<Vec<_>>()).success()
    };
    let tool = |line: &str| run("consumer.group.ConsumerGroupCommand", line);
    let mut members =
        [member(&node, ClientKind::Java, "old", &CLASSIC)?, member(&node, ClientKind::Java, "new", &MODERN)?];
    for member in &mut members {
        member.read_at_least(12)?;
        member.commit()?;
    }
    assert_mentions(&tool("--list --type --state"), &["old", "new", "Classic", "Consumer", "Stable"]);
    assert_eq!(tool("--describe --all-groups").matches("/127.0.0.1").count(), 12);
    drop(members);
    tool("--reset-offsets --all-groups --topic orders --to-offset 1 --execute");
    assert_eq!([committed(&node, "old")?, committed(&node, "new")?], [[1; 6]; 2]);
    // Java's hash of "old" puts it into this partition.
    let stored = java().admin(&node.bootstrap(), &[]).end_offsets("__consumer_offsets", 16)?[7];
    for (formatter, count, phrase) in
        [("Offsets", 12, r#""topic":"orders""#), ("GroupMetadata", 2, r#""protocol":"range""#)]
    {
        let line = format!(
            "--topic __consumer_offsets --partition 7 --offset earliest --max-messages {stored} --formatter \
             org.apache.kafka.tools.consumer.{formatter}MessageFormatter"
        );
        let printed = run("consumer.ConsoleConsumer", &line);
        assert_mentions(&printed, &[phrase]);
        assert_eq!(printed.matches(r#""group":"old""#).count(), count, "{printed}");
    }
    tool("--delete-offsets --group old --topic orders:0");
    assert_eq!(committed(&node, "old")?, [1; 5]);
    tool("--delete --all-groups");
    assert_eq!(tool("--list").trim(), "");
    Ok(())
}

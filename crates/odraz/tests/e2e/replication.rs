//! What clients see of replicas: elections, epochs, racks, log starts and coordinators.

use std::collections::BTreeSet;

use odraz_wire::messages::list_offsets::{ListOffsetsPartition, ListOffsetsTopic};
use odraz_wire::messages::offset_for_leader_epoch::{OffsetForLeaderPartition, OffsetForLeaderTopic};
use odraz_wire::messages::{
    ConsumerGroupDescribeRequest, DescribeGroupsRequest, FindCoordinatorRequest, ListOffsetsRequest,
    OffsetFetchRequest, OffsetForLeaderEpochRequest,
};

use crate::cluster_faults_support::*;
use crate::failover_support::member;
use crate::franz_go_suite::{QUICK, assert_suite_passes};
use crate::support::*;

const TOPIC: &str = "orders";

#[test]
fn a_replica_that_lacks_records_leads_only_when_the_topic_allows_it() -> Outcome {
    let (mut cluster, mut kept) = (brokers_with_a_controller(&[]), TrafficReport::default());
    create_replicated(&cluster, TOPIC, &[&[1, 2]], "1");
    write_acknowledged(&cluster, TOPIC, 0, &mut kept);
    cluster.assert_same_replicas(TOPIC, 0);
    cluster.terminate(2);
    java().producer(&cluster.bootstrap(), &[]).send(TOPIC, &[Record::new("given up")])?;
    cluster.kill(1);
    cluster.restart(2);
    cluster.wait_for_brokers();
    assert_eq!(cluster.partitions_on(2, TOPIC).unwrap()[0].leader_id, -1);

    admin_of(&cluster).alter_topic_configs(TOPIC, &[("unclean.leader.election.enable", Some("true"))])?;
    assert_eq!(cluster.leader(TOPIC, 0), 2);
    write_acknowledged(&cluster, TOPIC, 0, &mut kept);
    cluster.restart(1);
    assert_eq!(assert_nothing_lost(&cluster, TOPIC, 1, &[kept]).len(), 20);
    Ok(())
}

#[test]
fn a_consumer_reads_in_its_rack_and_follows_every_change() -> Outcome {
    const PARTITIONS: i32 = 20;
    const VALUE_BYTES: usize = 20_000;
    let mut cluster = three_nodes(&[]);
    create_replicated(&cluster, TOPIC, &[SPREAD[0]; PARTITIONS as usize], "2");
    let producer = impatient_producer(ClientKind::Java, &cluster.bootstrap());
    let reader = reader_near(&cluster, 3, TOPIC, PARTITIONS);
    let mut end = 0;
    let mut write_and_read = || {
        let round = (0..PARTITIONS).flat_map(|index| Record::generate(index, end..end + 1, VALUE_BYTES));
        producer.send(TOPIC, &round.collect::<Vec<_>>()).unwrap();
        end += 1;
        (0..PARTITIONS).for_each(|index| reader.wait_for_position(TOPIC, index, end as i64));
    };
    let mut read_from_follower = |cluster: &OdrazCluster| {
        wait_until("a whole round to be read from node 3", || {
            let before_bytes = cluster.broker_link(3).reply_bytes();
            write_and_read();
            let read_bytes = (cluster.broker_link(3).reply_bytes() - before_bytes) as usize;
            (read_bytes >= PARTITIONS as usize * VALUE_BYTES).then_some(())
        })
    };
    read_from_follower(&cluster);
    admin_of(&cluster).delete_records(TOPIC, 0, 1)?;
    read_from_follower(&cluster);
    // First the leader changes, then the follower forgets the consumer's fetch session.
    for id in [1, 3] {
        cluster.terminate(id);
        cluster.restart(id);
        cluster.wait_for_full_isr(TOPIC);
        read_from_follower(&cluster);
    }
    cluster.kill(3);
    write_and_read();
    let reading = reader.stop();
    assert_eq!((reading.records.len(), reading.rewinds().len()), (end * PARTITIONS as usize, 0));
    Ok(())
}

#[test]
fn deleted_records_are_gone_from_every_replica_and_from_one_that_was_away() -> Outcome {
    let mut cluster = three_nodes(&[]);
    create_replicated(&cluster, TOPIC, &SPREAD[..1], "2");
    java().producer(&cluster.bootstrap(), &[]).send(TOPIC, &Record::generate(0, 0..100, 100))?;
    cluster.terminate(3);
    admin_of(&cluster).delete_records(TOPIC, 0, 37)?;
    cluster.restart(3);
    assert_bounds_on_every_replica(&cluster, TOPIC, 37..100);
    Ok(())
}

/// The coordinator of a group, once it is a healthy broker.
fn coordinator(cluster: &OdrazCluster, group: &str) -> i32 {
    let request = FindCoordinatorRequest { key: group.to_owned(), ..Default::default() };
    wait_until("a healthy coordinator", || {
        let found = RawConnection::connect(&cluster.bootstrap()).call(&request, 2);
        Some(found.node_id).filter(|id| cluster.healthy_brokers().contains(id))
    })
}

fn assert_epochs_match_batches(cluster: &OdrazCluster, batches: &[StoredBatch]) {
    let epoch_of = |batch: &StoredBatch| batch.header.partition_leader_epoch;
    let (first_epoch, last) = (epoch_of(&batches[0]), batches.last().unwrap());
    let leader = || RawConnection::to_leader(&cluster.bootstrap(), TOPIC, 0).ok();
    for leader_epoch in first_epoch..=epoch_of(last) {
        let partitions = vec![OffsetForLeaderPartition { leader_epoch, ..Default::default() }];
        let topics = vec![OffsetForLeaderTopic { topic: TOPIC.to_owned(), partitions }];
        let request = OffsetForLeaderEpochRequest { replica_id: -1, topics };
        let next = batches.iter().find(|batch| epoch_of(batch) > leader_epoch);
        let end = next.map_or(last.header.next_offset(), |batch| batch.header.base_offset);
        assert_becomes(Some(end), || Some(leader()?.call(&request, 3).topics[0].partitions[0].end_offset));
    }
    let partitions = vec![ListOffsetsPartition { timestamp: -2, ..Default::default() }];
    let topics = vec![ListOffsetsTopic { name: TOPIC.to_owned(), partitions }];
    let request = ListOffsetsRequest { replica_id: -1, topics, ..Default::default() };
    assert_becomes(Some((0, first_epoch)), || {
        let earliest = leader()?.call(&request, 4).topics.remove(0).partitions.remove(0);
        Some((earliest.offset, earliest.leader_epoch))
    });
}

#[test]
fn epochs_of_records_and_commits_outlive_restarts_and_no_consumer_goes_back() -> Outcome {
    let (mut cluster, mut report) = (three_nodes(&[]), TrafficReport::default());
    create_replicated(&cluster, TOPIC, &SPREAD[..1], "2");
    let readers = ClientKind::ALL.map(|kind| {
        let mut consumer = Client::shared(kind).consumer(&cluster.bootstrap(), &[]);
        consumer.assign(TOPIC, [0], Start::Earliest).unwrap();
        consumer.start_reading()
    });
    write_acknowledged(&cluster, TOPIC, 0, &mut report);
    let mut committer = member(&java(), &cluster.bootstrap(), "billing", TOPIC, &[]);
    let committed_epoch = committer.read_at_least(10)?[9].leader_epoch.unwrap();
    committer.commit()?;
    drop(committer);
    for is_idle in [false, true, false] {
        let leader = cluster.leader(TOPIC, 0);
        cluster.terminate(leader);
        cluster.restart(leader);
        cluster.wait_for_full_isr(TOPIC);
        if !is_idle {
            write_acknowledged(&cluster, TOPIC, 0, &mut report);
        }
    }
    let batches = cluster.assert_same_replicas(TOPIC, 0);
    let request = OffsetFetchRequest { group_id: "billing".to_owned(), topics: None, ..Default::default() };
    for id in cluster.ids() {
        cluster.terminate(id);
        cluster.restart(id);
        cluster.wait_for_full_isr(TOPIC);
        assert_epochs_match_batches(&cluster, &batches);
        assert_becomes(Some((10, committed_epoch)), || {
            let address = cluster.node(coordinator(&cluster, "billing")).bootstrap();
            let commit = RawConnection::connect(&address).call(&request, 7).topics.pop()?.partitions.pop()?;
            Some((commit.committed_offset, commit.committed_leader_epoch))
        });
    }
    write_acknowledged(&cluster, TOPIC, 0, &mut report);
    let all = assert_nothing_lost(&cluster, TOPIC, 1, &[report]);
    readers.into_iter().for_each(|reader| assert_saw_exactly(reader, &all));
    Ok(())
}

/// The IDs of a stable group's members. The group is named after its protocol.
fn stable_members(cluster: &OdrazCluster, group: &str) -> Option<BTreeSet<String>> {
    let mut connection = RawConnection::connect(&cluster.node(coordinator(cluster, group)).bootstrap());
    let names = vec![group.to_owned()];
    let (state, members) = if group == "classic" {
        let request = DescribeGroupsRequest { groups: names, ..Default::default() };
        let found = connection.call(&request, 4).groups.pop()?;
        (found.group_state, found.members.into_iter().map(|member| member.member_id).collect())
    } else {
        let request = ConsumerGroupDescribeRequest { group_ids: names, ..Default::default() };
        let found = connection.call(&request, 0).groups.pop()?;
        (found.group_state, found.members.into_iter().map(|member| member.member_id).collect())
    };
    (state == "Stable").then_some(members)
}

#[test]
fn groups_keep_their_members_and_commits_when_the_coordinator_dies() {
    const GROUPS: [&str; 2] = ["classic", "consumer"];
    let (mut cluster, mut report) = (three_nodes(&[]), TrafficReport::default());
    create_replicated(&cluster, TOPIC, &SPREAD[..2], "2");
    let readers = GROUPS.map(|group| {
        let properties =
            [("group.protocol", group), ("enable.auto.commit", "true"), ("auto.commit.interval.ms", "200")];
        [(); 2].map(|()| member(&java(), &cluster.bootstrap(), group, TOPIC, &properties).start_reading())
    });
    readers.iter().flatten().for_each(|one| one.wait_for("a share", |reading| reading.assignment.len() == 1));
    let members = GROUPS.map(|group| {
        wait_until("two members", || stable_members(&cluster, group).filter(|members| members.len() == 2))
    });
    let commits = |cluster: &OdrazCluster, group| {
        admin_of(cluster).group_offsets(group).unwrap().into_values().collect::<Vec<_>>()
    };
    let mut write_and_commit = |cluster: &OdrazCluster| {
        (0..2).for_each(|partition| write_acknowledged(cluster, TOPIC, partition, &mut report));
        let ends = vec![report.acknowledged.len() as i64 / 2; 2];
        GROUPS.iter().for_each(|group| assert_becomes(ends.clone(), || commits(cluster, group)));
        ends
    };
    for group in GROUPS {
        let ends = write_and_commit(&cluster);
        let dead = coordinator(&cluster, group);
        cluster.kill(dead);
        wait_until_dropped(&cluster, "__consumer_offsets", dead);
        assert_eq!(commits(&cluster, group), ends);
        cluster.restart(dead);
        cluster.wait_for_full_isr("__consumer_offsets");
    }
    write_and_commit(&cluster);
    assert_eq!(GROUPS.map(|group| wait_until("a stable group", || stable_members(&cluster, group))), members);
    for pair in readers {
        assert_eq!(pair.map(|reader| reader.stop().records.len()), [30, 30]);
    }
}

#[test]
fn a_choice_of_franz_gos_tests_passes_with_three_replicas() {
    let cluster = OdrazCluster::start(ODRAZ, 3, &[]);
    assert_eq!(assert_suite_passes(&cluster.bootstrap(), 3, |test| QUICK.contains(&test)), QUICK.len());
}

#[test]
#[ignore = "full matrix"]
fn all_of_franz_gos_broker_tests_pass_with_three_replicas() {
    let cluster = OdrazCluster::start(ODRAZ, 3, &[]);
    assert!(assert_suite_passes(&cluster.bootstrap(), 3, |_| true) > QUICK.len());
}

//! A mirror of real Kafka on three nodes, one of which fails.

use std::process::Command;

use serde_json::Value;

use crate::cluster_faults_support::*;
use crate::failover_support::*;
use crate::support::*;

/// Mirrors the topics, and waits until the first has three replicas in sync.
#[track_caller]
fn mirror_on_three_nodes(source: &str, topics: &[&str], settings: &[&str]) -> OdrazCluster {
    let cluster = three_nodes(settings);
    create_mirror(cluster.node(1), MIRROR, source, &topics.join(","), &[QUICK_GROUPS]).success();
    cluster.wait_for_full_isr(topics[0]);
    assert_eq!(cluster.replicas(topics[0], 0).len(), 3);
    cluster
}

#[track_caller]
fn assert_exact_replicas(cluster: &OdrazCluster, source: &str, topic: &str, partitions: i32) {
    catch_up(cluster.healthy_node(), MIRROR, topic);
    for partition in 0..partitions {
        let expected = fetch_all_batches(source, topic, partition);
        assert!(!expected.is_empty());
        assert_same_batches(&expected, &cluster.assert_same_replicas(topic, partition));
    }
}

fn stays_exact(partitions: i32, faults: &[(Fault, Victim)]) {
    let kafka = kafka();
    let topic = kafka.unique_topic("replicated", partitions, &[]);
    let traffic = java().producer(&kafka.bootstrap(), &[]).start_traffic(&topic, partitions);
    let mut cluster = mirror_on_three_nodes(&kafka.bootstrap(), &[&topic], &[EAGER_REBALANCE]);
    for &(fault, victim) in faults {
        let id = victim.find(&cluster, &topic);
        fault.strike(&mut cluster, id);
        wait_until_dropped(&cluster, &topic, id);
        traffic.wait_for_more(30);
        catch_up(cluster.healthy_node(), MIRROR, &topic);
        fault.end(&mut cluster, id);
        cluster.wait_for_full_isr(&topic);
    }
    traffic.stop();
    assert_exact_replicas(&cluster, &kafka.bootstrap(), &topic, partitions);
}

#[test]
#[ignore = "slow"]
fn every_replica_stays_exact_through_each_fault() {
    stays_exact(3, &each_fault(&[Victim::Leader]));
}

#[test]
#[ignore = "full matrix"]
fn every_replica_stays_exact_through_each_fault_of_each_role() {
    stays_exact(1, &each_fault(&[Victim::Leader, Victim::Follower, Victim::QuorumLeader]));
}

#[test]
fn syncs_move_from_a_dead_node_and_any_node_tells_the_true_lag() -> Outcome {
    let kafka = kafka();
    let (idle, family, group) = (filled_topic(&kafka, "idle", 10), unique_name("late"), unique_name("moved"));
    let mut cluster = mirror_on_three_nodes(&kafka.bootstrap(), &[&idle, &format!("{family}-.*")], &[]);
    // One of the three runs the syncs, one coordinates the group, and one leads the idle topic.
    for id in cluster.ids() {
        cluster.kill(id);
        let (late, retention) = (format!("{family}-{id}"), format!("{id}00000000"));
        kafka.create_topic(&late, 1, &[]);
        produce(&kafka, &late, 0, 0..5);
        kafka.admin().alter_topic_configs(&idle, &[("retention.ms", Some(&retention))])?;
        commit(kafka.admin(), &group, &idle, id.into());
        wait_until_dropped(&cluster, &idle, id);
        let admin = admin_of(&cluster);
        assert_becomes(Some(0..5), || bounds(&cluster.bootstrap(), &late));
        assert_becomes(Some(retention), || admin.topic_configs(&idle).unwrap()["retention.ms"].value.clone());
        assert_becomes(Some(id.into()), || committed(&admin, &group, &idle));
        for asked in cluster.healthy_brokers() {
            catch_up(cluster.node(asked), MIRROR, &idle);
            cluster.node(asked).wait_for_row(MIRROR, (&idle, 0), |row| {
                (row.source_offset, row.destination_offset, row.lag) == (Some(10), Some(10), Some(0))
            });
        }
        cluster.restart(id);
        cluster.wait_for_full_isr(&idle);
    }
    // Topics that were made while a node was down are no less safe.
    (1..=3).for_each(|id| assert_eq!(cluster.replicas(&format!("{family}-{id}"), 0).len(), 3));
    Ok(())
}

#[test]
fn every_replica_starts_where_the_source_does_after_a_leader_change() -> Outcome {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "trimmed", 4000);
    let mut cluster = mirror_on_three_nodes(&kafka.bootstrap(), &[&topic], &[]);
    catch_up(cluster.node(1), MIRROR, &topic);
    let leader = cluster.leader(&topic, 0);
    cluster.terminate(leader);
    cluster.restart(leader);
    kafka.admin().delete_records(&topic, 0, 1000)?;
    assert_bounds_on_every_replica(&cluster, &topic, 1000..4000);

    // This trim lies beyond what has been copied, and beyond what one replica has.
    cluster.node(1).cli(&["mirror", "pause", MIRROR, "--topics", &topic]).success();
    cluster.node(1).wait_for_row(MIRROR, (&topic, 0), |row| row.state == "PAUSED");
    let leader = cluster.leader(&topic, 0);
    cluster.terminate(leader);
    produce(&kafka, &topic, 0, 4000..8000);
    kafka.admin().delete_records(&topic, 0, 5000)?;
    cluster.healthy_node().cli(&["mirror", "resume", MIRROR, "--topics", &topic]).success();
    cluster.restart(leader);
    assert_bounds_on_every_replica(&cluster, &topic, 5000..8000);
    assert_exact_replicas(&cluster, &kafka.bootstrap(), &topic, 1);
    Ok(())
}

#[test]
fn a_consumer_on_a_follower_learns_that_a_transaction_has_ended() -> Outcome {
    let kafka = kafka();
    let topic = kafka.unique_topic("stable", 1, &[]);
    let producer = write_transactions(&kafka, &topic)?;
    let cluster = mirror_on_three_nodes(&kafka.bootstrap(), &[&topic], &[]);
    let rack = format!("rack-{}", Victim::Follower.find(&cluster, &topic));
    let mut consumer = java()
        .consumer(&cluster.bootstrap(), &[("client.rack", &rack), ("isolation.level", "read_committed")]);
    consumer.assign(&topic, [0], Start::Earliest)?;
    assert_eq!(offsets(&consumer.read_at_least(4)?), [0, 1, 6, 7]);
    producer.commit()?;
    assert_eq!(offsets(&consumer.read_at_least(2)?), [8, 9]);
    Ok(())
}

#[track_caller]
fn fail_over(cluster: &OdrazCluster) -> Value {
    let printed = cluster.healthy_node().cli(&["mirror", "failover", MIRROR, "--all", "--json"]).success();
    serde_json::from_str(&printed).unwrap()
}

/// Asserts that a topic of [`write_transactions`] takes writes, has lost its open transaction, and begins with
/// the `copied` batches on every replica, once the `dead` node is back.
fn assert_taken_over(cluster: &mut OdrazCluster, topic: &str, copied: &[StoredBatch], dead: i32) {
    let (report, mut written) = (fail_over(cluster), TrafficReport::default());
    assert_eq!(copied_end(&report, 0), 10);
    assert_eq!(report["partitions"][0]["abortedTransactions"].as_array().unwrap().len(), 1);
    write_acknowledged(cluster, topic, 0, &mut written);
    let committed = read_all(&cluster.bootstrap(), topic, 1, "read_committed");
    let new_offsets = written.acknowledged.iter().map(|sent| sent.offset);
    assert_eq!(offsets(&committed), [0, 1, 6, 7].into_iter().chain(new_offsets).collect::<Vec<_>>());
    cluster.restart(dead);
    assert_nothing_lost(cluster, topic, 1, &[written]);
    assert_same_batches(copied, &cluster.assert_same_replicas(topic, 0)[..copied.len()]);
}

#[test]
fn failover_works_with_the_source_and_a_node_dead_and_groups_resume() -> Outcome {
    let (mut kafka, topic) = (KafkaCluster::start(Release::V4_4), "orders");
    kafka.create_topic(topic, 1, &[]);
    let _open = write_transactions(&kafka, topic)?;
    commit(kafka.admin(), "billing", topic, 6);
    let copied = fetch_all_batches(&kafka.bootstrap(), topic, 0);
    let mut cluster = mirror_on_three_nodes(&kafka.bootstrap(), &[topic], &[]);
    assert_exact_replicas(&cluster, &kafka.bootstrap(), topic, 1);
    assert_eq!(committed(&admin_of(&cluster), "billing", topic), Some(6));

    let leader = cluster.leader(topic, 0);
    kafka.kill_broker(1);
    cluster.kill(leader);
    fail_over(&cluster);
    let properties = [("isolation.level", "read_committed")];
    let resumed = member(&java(), &cluster.bootstrap(), "billing", topic, &properties).read_to_end()?;
    assert_eq!(offsets(&resumed), [6, 7]);
    assert_taken_over(&mut cluster, topic, &copied, leader);
    Ok(())
}

#[test]
fn a_new_leader_finishes_a_failover_that_waited_for_followers() -> Outcome {
    let kafka = kafka();
    let topic = kafka.unique_topic("stopping", 1, &[]);
    let _open = write_transactions(&kafka, &topic)?;
    let mut cluster = mirror_on_three_nodes(&kafka.bootstrap(), &[&topic], &[]);
    assert_exact_replicas(&cluster, &kafka.bootstrap(), &topic, 1);
    let (copied, leader) = (fetch_all_batches(&kafka.bootstrap(), &topic, 0), cluster.leader(&topic, 0));

    cluster
        .broker_link(leader)
        .hold_callers(cluster.ids().into_iter().map(OdrazCluster::client_id).collect());
    let (dir, address) = (temp_dir("failover"), cluster.node(leader).bootstrap());
    let arguments = ["mirror", "failover", MIRROR, "--all", "-b", &address];
    let _interrupted = Process::spawn(Command::new(ODRAZ).args(arguments), &dir.path().join("log"));
    cluster.node(leader).wait_for_row(MIRROR, (&topic, 0), |row| row.state == "STOPPING");
    cluster.kill(leader);
    cluster.broker_link(leader).hold_callers([].into());
    cluster.healthy_node().wait_for_row(MIRROR, (&topic, 0), |row| row.state == "STOPPED");
    assert_taken_over(&mut cluster, &topic, &copied, leader);
    Ok(())
}

#[test]
#[ignore = "full matrix"]
fn withdrawn_read_access_shows_on_every_node_after_leaders_move() {
    let kafka = KafkaCluster::builder(Release::V4_4)
        .property("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")
        .property("allow.everyone.if.no.acl.found", "true")
        .start();
    let (idle, busy) = (filled_topic(&kafka, "idle", 7), filled_topic(&kafka, "busy", 10));
    let mut cluster = mirror_on_three_nodes(&kafka.bootstrap(), &[&idle, &busy], &[]);
    for topic in [&idle, &busy] {
        let leader = cluster.leader(topic, 0);
        cluster.terminate(leader);
        cluster.restart(leader);
        cluster.wait_for_full_isr(topic);
    }
    catch_up(cluster.node(1), MIRROR, ".*");
    let rule = "--allow-principal User:ANONYMOUS --deny-principal User:ANONYMOUS --operation Read --force";
    let line = format!("--bootstrap-server {} --add --topic {busy} {rule}", kafka.bootstrap());
    kafka_tool("AclCommand", &Vec::from_iter(line.split(' '))).success();
    for node in cluster.ids().into_iter().map(|id| cluster.node(id)) {
        let is_refused = |row: &MirrorRow| row.error_message.iter().any(|why| why.contains("READ"));
        let row = node.wait_for_row(MIRROR, (&busy, 0), is_refused);
        assert!(row.lag.is_none() && row.last_contact_ms.is_some(), "{row:?}");
        node.wait_for_row(MIRROR, (&idle, 0), |row| (row.source_offset, row.lag) == (Some(7), Some(0)));
    }
}

#[test]
fn batch_above_every_size_limit_reaches_every_replica() -> Outcome {
    let kafka = kafka();
    let topic = kafka.unique_topic("large", 1, &[("max.message.bytes", "8000000")]);
    let producer = java().producer(&kafka.bootstrap(), &[("max.request.size", "8000000")]);
    producer.send(&topic, &Record::generate(0, 0..1, 5_000_000))?;
    kafka.admin().alter_topic_configs(&topic, &[("max.message.bytes", Some("1000000"))])?;
    produce(&kafka, &topic, 0, 1..5);
    let settings = ["replica.fetch.response.max.bytes=1048576"];
    let cluster = mirror_on_three_nodes(&kafka.bootstrap(), &[&topic], &settings);
    assert_exact_replicas(&cluster, &kafka.bootstrap(), &topic, 1);
    Ok(())
}

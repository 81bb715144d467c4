//! Cuts that are hard to get right: after an unclean election, within one epoch, and below the compacted point.

use super::support::*;
use crate::cluster_faults_support::*;
use crate::elections::three_brokers;
use crate::failover_support::*;
use crate::support::*;

for_releases!(unclean_election_is_followed_when_allowed_or_asked_for: V4_4; V2_1, V2_8, V3_9);

fn unclean_election_is_followed_when_allowed_or_asked_for(release: Release) -> Outcome {
    let mut turn = three_brokers(release);
    let kafka = turn.as_mut().unwrap();
    // After the election the source is longer than the copy, or shorter.
    let topics = ["allowed-longer", "allowed-shorter", "asked-longer", "asked-shorter"].map(unique_name);
    let (allowed, asked) = topics.split_at(2);
    for topic in &topics {
        create_unclean_topic(kafka, topic)?;
        produce(kafka, topic, 0, 0..10);
    }
    let standby = Standby::start(&kafka.bootstrap(), &topics.join(","), &[]);
    let here = standby.bootstrap();
    kafka.stop_broker(2);
    let lost = topics.each_ref().map(|topic| {
        produce(kafka, topic, 0, 10..20);
        standby.assert_exact(topic, 1);
        tail(&here, topic, 1, 10)
    });
    for topic in allowed {
        standby
            .admin()
            .alter_topic_configs(topic, &[("mirror.unclean.leader.election.enable", Some("true"))])?;
    }

    // These must not look before the source has grown past them.
    let longer = [&allowed[0], &asked[0]];
    longer.iter().for_each(|topic| standby.pause_topic(topic));
    kafka.stop_broker(1);
    kafka.restart_broker(2);
    for (topic, count) in topics.iter().zip([25, 3, 25, 3]) {
        kafka.admin().wait_for_leaders(topic, 1);
        produce(kafka, topic, 0, 100..100 + count);
    }
    longer.iter().for_each(|topic| drop(standby.steer("resume", topic)));

    for (topic, lost) in asked.iter().zip(&lost[2..]) {
        assert_mentions(&standby.failure(topic), &["diverged", "mirror start"]);
        assert_fails(&start(&standby, MIRROR, topic, &[]), 1, &["10 record", "--yes"]);
        assert_eq!(&tail(&here, topic, 1, 10), lost);
        start(&standby, MIRROR, topic, &["--yes"]).success();
    }
    for (topic, lost) in topics.iter().zip(&lost) {
        produce(kafka, topic, 0, 200..202);
        standby.assert_exact(topic, 1);
        assert_eq!(&rescued(&here, topic), lost, "{topic}");
    }
    kafka.restart_broker(1);
    Ok(())
}

/// Three nodes that have copied a topic, and failed it over.
#[track_caller]
fn failed_over_cluster(kafka: &KafkaCluster, topic: &str, settings: &[&str]) -> OdrazCluster {
    let cluster = three_nodes(settings);
    create_mirror(cluster.node(1), MIRROR, &kafka.bootstrap(), topic, &[]).success();
    cluster.wait_for_full_isr(topic);
    catch_up(cluster.node(1), MIRROR, topic);
    cluster.node(1).cli(&["mirror", "failover", MIRROR, "--all"]).success();
    cluster
}

#[track_caller]
fn kill_a_follower(cluster: &mut OdrazCluster, topic: &str) -> i32 {
    let follower = Victim::Follower.find(cluster, topic);
    cluster.kill(follower);
    wait_until_dropped(cluster, topic, follower);
    follower
}

#[test]
fn replica_that_was_away_drops_a_tail_whose_epoch_the_new_source_has_used_too() -> Outcome {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "twins", 10);
    let mut cluster = failed_over_cluster(&kafka, &topic, &[]);
    let mut twin = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    twin.fail_over();
    // A start raises the epoch by one, so the one that is behind can draw level.
    let epoch = |bootstrap: &str| leader_epoch(bootstrap, &topic).unwrap();
    while epoch(&twin.bootstrap()) < epoch(&cluster.bootstrap()) {
        twin.restart();
    }
    assert_eq!(epoch(&twin.bootstrap()), epoch(&cluster.bootstrap()));
    assert_eq!(write(&cluster.bootstrap(), &topic, 100..105), write(&twin.bootstrap(), &topic, 200..205));
    write(&twin.bootstrap(), &topic, 205..210);
    cluster.assert_same_replicas(&topic, 0);
    let lost = tail(&cluster.bootstrap(), &topic, 1, 10);

    let away = kill_a_follower(&mut cluster, &topic);
    create_idle_mirror(cluster.healthy_node(), BACK, &twin.bootstrap());
    start_and_cut(cluster.healthy_node(), BACK, &topic);
    cluster.restart(away);
    cluster.wait_for_full_isr(&topic);
    assert_same_batches(&twin.batches(&topic), &cluster.assert_same_replicas(&topic, 0));
    assert_eq!(rescued(&cluster.bootstrap(), &topic), lost);
    assert_eq!(cluster.replicas(&rescue_topic(&topic), 0).len(), 3);
    Ok(())
}

#[test]
fn cut_below_the_compacted_point_brings_the_older_value_back_on_every_replica() -> Outcome {
    let kafka = kafka();
    let topic = kafka.unique_topic("overwritten", 1, &[("cleanup.policy", "compact")]);
    send(&kafka, &topic, &[Record::new("older").key("changed")]);
    produce(&kafka, &topic, 0, 1..10);
    let mut cluster = failed_over_cluster(&kafka, &topic, &["log.cleaner.backoff.ms=50"]);
    let at_once = [("min.cleanable.dirty.ratio", Some("0")), ("max.compaction.lag.ms", Some("100"))];
    admin_of(&cluster).alter_topic_configs(&topic, &at_once)?;
    java().producer(&cluster.bootstrap(), &[]).send(&topic, &[Record::new("newer").key("changed")])?;
    for id in cluster.ids() {
        wait_until("the older value to be cleaned away", || {
            let first = cluster.stored_batches(id, &topic, 0)?.first()?.header;
            (first.base_offset > 0 || first.record_count == 0).then_some(())
        });
    }
    let lost = tail(&cluster.bootstrap(), &topic, 1, 10);
    produce(&kafka, &topic, 0, 10..20);

    let away = kill_a_follower(&mut cluster, &topic);
    assert_eq!(announced_cuts(cluster.healthy_node(), MIRROR, &topic)[0]["copiedAfresh"], true);
    start_and_cut(cluster.healthy_node(), MIRROR, &topic);
    cluster.restart(away);
    cluster.wait_for_full_isr(&topic);
    let expected = fetch_all_batches(&kafka.bootstrap(), &topic, 0);
    assert_same_batches(&expected, &cluster.assert_same_replicas(&topic, 0));
    assert_eq!(read_all(&cluster.bootstrap(), &topic, 1, "read_committed")[0].text(), "older");
    assert_eq!(rescued(&cluster.bootstrap(), &topic), lost);
    Ok(())
}

#[test]
fn leader_that_dies_during_a_rescue_loses_no_record_and_saves_none_twice() -> Outcome {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "interrupted", 10);
    let mut cluster = failed_over_cluster(&kafka, &topic, &[]);
    let producer = java().producer(&cluster.bootstrap(), &[]);
    let written = producer.send(&topic, &Record::generate(0, 0..200, 20_000))?;
    let (leader, uncut) = (cluster.leader(&topic, 0), cluster.assert_same_replicas(&topic, 0));

    // While the other two cannot fetch, the rescue begins but cannot end.
    let hold = |cluster: &OdrazCluster, held: &[i32]| {
        for id in cluster.ids() {
            cluster.broker_link(id).hold_callers(held.iter().copied().map(OdrazCluster::client_id).collect());
        }
    };
    hold(&cluster, &Vec::from_iter(cluster.ids().into_iter().filter(|id| *id != leader)));
    start(cluster.node(leader), MIRROR, &topic, &["--yes"]).success();
    wait_until("the first rescued record", || {
        cluster.ids().into_iter().find_map(|id| cluster.stored_batches(id, &rescue_topic(&topic), 0)?.pop())
    });
    cluster.kill(leader);
    assert_same_batches(&uncut, &cluster.stored_batches(leader, &topic, 0).unwrap());
    hold(&cluster, &[]);
    wait_until_dropped(&cluster, &topic, leader);
    produce(&kafka, &topic, 0, 10..20);
    catch_up(cluster.healthy_node(), MIRROR, &topic);
    cluster.restart(leader);
    cluster.wait_for_full_isr(&topic);
    let expected = fetch_all_batches(&kafka.bootstrap(), &topic, 0);
    assert_same_batches(&expected, &cluster.assert_same_replicas(&topic, 0));
    assert_eq!(offsets(&rescued(&cluster.bootstrap(), &topic)), written);
    Ok(())
}

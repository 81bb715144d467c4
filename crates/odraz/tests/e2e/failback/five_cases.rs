//! Active-passive, failback, fan-out, fan-in and a chain, each with producer IDs that collide, and with restarts
//! after the reset record.

use super::colliding_producers::*;
use super::support::*;
use crate::failover_support::*;
use crate::support::*;
use crate::transactions_support::*;

/// A topic in which real producers have committed, aborted and written plainly. Returns it with the values that count.
fn topic_with_history(kafka: &KafkaCluster, prefix: &str) -> Outcome<(String, Vec<String>)> {
    let topic = kafka.unique_topic(prefix, 1, &[]);
    write_transactions(kafka, &topic)?.commit()?;
    let values = settled_values(&kafka.bootstrap(), &topic, 1);
    assert_eq!(values.len(), 6);
    Ok((topic, values))
}

/// A node without a mirror, and its applications.
fn site(kind: ClientKind) -> Outcome<(OdrazNode, Applications)> {
    let node = OdrazNode::start(ODRAZ, &[]);
    let applications = Applications::start(kind, &node.bootstrap())?;
    Ok((node, applications))
}

#[track_caller]
fn exact_standby(node: OdrazNode, source: &str, topic: &str) -> Standby {
    let standby = Standby::on(node, source, topic, &[]);
    standby.assert_exact(topic, 1);
    standby
}

#[track_caller]
fn assert_holds(node: &OdrazNode, topic: &str, expected: &[String]) {
    assert_eq!(settled_values(&node.bootstrap(), topic, 1), expected);
}

#[test]
fn passive_cluster_takes_every_write_of_colliding_producers() -> Outcome {
    let kafka = trusting_kafka();
    let (topic, mut expected) = topic_with_history(kafka, "passive")?;
    let node = OdrazNode::start(ODRAZ, &[]);
    let mut all = Vec::new();
    for kind in ClientKind::ALL {
        let applications = Applications::start(kind, &node.bootstrap())?;
        expected.extend(applications.forge_at_kafka(kafka, &topic));
        all.push(applications);
    }
    let mut standby = exact_standby(node, &kafka.bootstrap(), &topic);
    let copied = standby.batches(&topic);
    let report = standby.fail_over();
    assert_eq!(report["partitions"][0]["abortedTransactions"].as_array().map(Vec::len), Some(3));

    // They meet the state that the failover left, that which a crash leaves, and that of a clean stop.
    expected.extend(all[0].write(&topic)?);
    standby.restart();
    expected.extend(all[1].write(&topic)?);
    assert!(standby.terminate().success());
    standby.restart();
    expected.extend(all[2].write(&topic)?);
    expected.extend(all[0].write(&topic)?);
    assert_holds(&standby, &topic, &expected);
    assert_same_batches(&copied, &standby.batches(&topic)[..copied.len()]);
    Ok(())
}

#[test]
fn old_source_takes_every_write_of_colliding_producers_after_a_failback() -> Outcome {
    let kafka = trusting_kafka();
    let (topic, mut expected) = topic_with_history(kafka, "returning")?;
    let ((first, at_first), (second, at_second)) = (site(ClientKind::Java)?, site(ClientKind::Java)?);
    expected.extend(at_first.forge_at_kafka(kafka, &topic));
    let mut first = exact_standby(first, &kafka.bootstrap(), &topic);
    first.fail_over();
    expected.extend(at_first.write(&topic)?);
    expected.extend(at_second.forge_at_odraz(&first, &topic));
    let mut second = exact_standby(second, &first.bootstrap(), &topic);

    // Both sides go on, so the old source's producers have sequences in a tail that is cut.
    let common_end = copied_end(&second.fail_over(), 0);
    at_first.write(&topic)?;
    let lost = tail(&first.bootstrap(), &topic, 1, common_end);
    first.kill();
    second.restart();
    expected.extend(at_second.write(&topic)?);
    expected.extend(at_first.forge_at_odraz(&second, &topic));
    first.restart();
    create_idle_mirror(&first, BACK, &second.bootstrap());
    start_and_cut(&first, BACK, &topic);
    first.restart();
    assert_same_topic(&second.bootstrap(), &first.bootstrap(), &topic, 1);
    assert_eq!(rescued(&first.bootstrap(), &topic), lost);

    first.cli(&["mirror", "failover", BACK, "--all"]).success();
    first.restart();
    expected.extend(at_first.write(&topic)?);
    assert_holds(&first, &topic, &expected);
    start(&second, MIRROR, &topic, &[]).success();
    second.assert_exact(&topic, 1);
    assert_holds(&second, &topic, &expected);
    Ok(())
}

#[test]
fn each_copy_of_a_fan_out_fails_over_alone_with_colliding_producers() -> Outcome {
    let kafka = trusting_kafka();
    let (topic, mut common) = topic_with_history(kafka, "fan-out")?;
    let ((left, at_left), (right, at_right)) = (site(ClientKind::Java)?, site(ClientKind::Librdkafka)?);
    common.extend(at_left.forge_at_kafka(kafka, &topic));
    common.extend(at_right.forge_at_kafka(kafka, &topic));
    let [mut left, mut right] = [left, right].map(|node| exact_standby(node, &kafka.bootstrap(), &topic));

    left.fail_over();
    left.restart();
    let only_left = at_left.write(&topic)?;
    send(kafka, &topic, &[Record::new("later")]);
    right.assert_exact(&topic, 1);
    right.fail_over();
    right.restart();
    let only_right = [vec!["later".to_owned()], at_right.write(&topic)?].concat();
    assert_holds(&left, &topic, &[common.clone(), only_left].concat());
    assert_holds(&right, &topic, &[common, only_right].concat());
    Ok(())
}

#[test]
fn fan_in_keeps_apart_two_sources_that_used_the_same_producer_ids() -> Outcome {
    let (new, old) = (trusting_kafka(), KafkaCluster::shared(Release::V2_1));
    let (first, mut in_first) = topic_with_history(new, "fan-in")?;
    let (second, mut in_second) = topic_with_history(&old, "fan-in")?;
    let (node, applications) = site(ClientKind::Librdkafka)?;
    in_first.extend(applications.forge_at_kafka(new, &first));
    in_second.extend(applications.forge_at_kafka(&old, &second));
    let mut standby = exact_standby(node, &new.bootstrap(), &first);
    create_mirror(&standby, "legacy", &old.bootstrap(), &second, &[]).success();

    standby.fail_over();
    standby.restart();
    in_first.extend(applications.write(&first)?);
    // Neither that reset nor that commit has ended the same producer's transaction in the other topic.
    send(&old, &second, &[Record::new("later")]);
    in_second.push("later".to_owned());
    catch_up(&standby, "legacy", &second);
    assert_same_topic(&old.bootstrap(), &standby.bootstrap(), &second, 1);
    assert_eq!(watermarks(&standby.bootstrap(), &second, 0), Some((21, 32)));

    standby.cli(&["mirror", "failover", "legacy", "--all"]).success();
    standby.restart();
    in_second.extend(applications.write(&second)?);
    assert_holds(&standby, &first, &in_first);
    assert_holds(&standby, &second, &in_second);
    Ok(())
}

#[test]
fn chain_passes_the_reset_on_and_each_link_takes_colliding_producers() -> Outcome {
    let kafka = trusting_kafka();
    let (topic, mut expected) = topic_with_history(kafka, "chained")?;
    let ((middle, at_middle), (last, at_last)) = (site(ClientKind::FranzGo)?, site(ClientKind::Java)?);
    expected.extend(at_middle.forge_at_kafka(kafka, &topic));
    expected.extend(at_last.forge_at_kafka(kafka, &topic));
    let mut middle = exact_standby(middle, &kafka.bootstrap(), &topic);
    let mut last = exact_standby(last, &middle.bootstrap(), &topic);

    middle.fail_over();
    last.assert_exact(&topic, 1);
    middle.restart();
    last.restart();
    expected.extend(at_middle.write(&topic)?);
    expected.extend(at_last.forge_at_odraz(&middle, &topic));
    last.assert_exact(&topic, 1);
    assert_holds(&last, &topic, &expected);

    last.fail_over();
    last.restart();
    expected.extend(at_last.write(&topic)?);
    assert_holds(&last, &topic, &expected);
    Ok(())
}

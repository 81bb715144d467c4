//! An old source comes back, and follows the cluster that took over.

use super::support::*;
use crate::failover_support::*;
use crate::support::*;
use crate::transactions_support::*;

const TOPIC: &str = "orders";

/// Fails back onto 8 MB of common records, and checks by the counter and on the wire that they stay where they are.
fn copies_only_the_missing_bytes(prepare_new_source: impl Fn(&OdrazNode)) -> Outcome {
    let mut old = node_with(TOPIC, 1);
    java().producer(&old.bootstrap(), &[]).send(TOPIC, &Record::generate(0, 0..800, 10_000))?;
    let new = OdrazCluster::builder(ODRAZ, 1).proxied().start();
    create_mirror(new.node(1), MIRROR, &old.bootstrap(), TOPIC, &[]).success();
    catch_up(new.node(1), MIRROR, TOPIC);
    new.node(1).cli(&["mirror", "failover", MIRROR, "--all"]).success();
    write(&old.bootstrap(), TOPIC, 800..830);
    write(&new.bootstrap(), TOPIC, 1000..1050);
    prepare_new_source(new.node(1));
    let (lost, missing_bytes) =
        (tail(&old.bootstrap(), TOPIC, 1, 800), bytes_from(&new.bootstrap(), TOPIC, 800));

    old.restart();
    let (link, common_bytes) = (new.broker_link(1), bytes_from(&old.bootstrap(), TOPIC, 0));
    let sent_before = link.reply_bytes();
    create_idle_mirror(&old, BACK, &link.address());
    assert_eq!(announced_counts(&old, BACK, TOPIC), [[0, 800, 30]]);
    start_and_cut(&old, BACK, TOPIC);
    let sent_bytes = (link.reply_bytes() - sent_before) as usize;
    assert_eq!(copied_bytes(&old, BACK), Some(missing_bytes));
    // Finding the common point reads some batches too.
    assert!((missing_bytes..common_bytes / 8).contains(&sent_bytes), "{sent_bytes} bytes were sent");
    assert_same_topic(&new.bootstrap(), &old.bootstrap(), TOPIC, 1);
    assert_eq!(rescued(&old.bootstrap(), TOPIC), lost);
    Ok(())
}

#[test]
fn failback_copies_only_the_missing_bytes() -> Outcome {
    copies_only_the_missing_bytes(|_| ())
}

#[test]
fn failback_copies_no_more_when_the_other_side_has_deleted_its_mirror() -> Outcome {
    copies_only_the_missing_bytes(|new| drop(new.cli(&["mirror", "delete", MIRROR]).success()))
}

#[test]
fn groups_come_back_to_the_cut_and_take_the_new_sources_offsets() {
    let (old, new) = primary_and_standby(TOPIC);
    let admin = java().admin(&old.bootstrap(), &[]);
    commit(&admin, "stayed", TOPIC, 3);
    new.catch_up(TOPIC);
    new.fail_over();
    write(&old.bootstrap(), TOPIC, 10..20);
    for (group, offset) in [("stayed", 18), ("moved", 18), ("beyond", 18), ("below", 7)] {
        commit(&admin, group, TOPIC, offset);
    }
    new.write(TOPIC, 30);
    commit(&new.admin(), "moved", TOPIC, 14);

    create_idle_mirror(&old, BACK, &new.bootstrap());
    start_and_cut(&old, BACK, TOPIC);
    let commits = ["stayed", "moved", "beyond", "below"].map(|group| committed(&admin, group, TOPIC));
    assert_eq!(commits, [3, 14, 10, 7].map(Some));
}

#[test]
fn transaction_that_ends_at_the_old_source_too_late_is_aborted_on_both_sides() -> Outcome {
    let mut old = node_with(TOPIC, 2);
    let [done, late] = ["done", "late"].map(|name| transactional(ClientKind::Java, &old.bootstrap(), name));
    let in_both = |value: &str| [0, 1].map(|partition| Record::new(value).partition(partition));
    begin_with(&done, TOPIC, 2, "committed")?;
    begin_with(&late, TOPIC, 2, "open")?;
    done.send(TOPIC, &in_both("committed"))?;
    done.commit()?;
    late.send(TOPIC, &in_both("open"))?;
    assert_becomes([Some((1, 5)); 2], || [0, 1].map(|index| watermarks(&old.bootstrap(), TOPIC, index)));
    let new = Standby::start(&old.bootstrap(), TOPIC, &[]);
    new.assert_exact(TOPIC, 2);

    old.kill();
    new.fail_over();
    java().producer(&new.bootstrap(), &[]).send(TOPIC, &[Record::new("new")])?;
    let expected = ["committed", "committed", "new", "committed", "committed"];
    assert_eq!(settled_values(&new.bootstrap(), TOPIC, 2), expected);

    old.restart();
    late.send(TOPIC, &in_both("not copied"))?;
    late.commit()?;
    assert_eq!(settled_values(&old.bootstrap(), TOPIC, 2).len(), 10);
    let lost = tail(&old.bootstrap(), TOPIC, 2, 5);
    create_idle_mirror(&old, BACK, &new.bootstrap());
    assert_eq!(announced_counts(&old, BACK, TOPIC), [[0, 5, 1], [1, 5, 1]]);
    start_and_cut(&old, BACK, TOPIC);
    assert_same_topic(&new.bootstrap(), &old.bootstrap(), TOPIC, 2);
    assert_eq!(settled_values(&old.bootstrap(), TOPIC, 2), expected);
    old.restart();
    assert_eq!(settled_values(&old.bootstrap(), TOPIC, 2), expected);
    let saved = lost.into_iter().map(|record| Rescued { record, transaction: "committed".into() });
    assert_eq!(rescued_by(&java(), &old.bootstrap(), TOPIC), Vec::from_iter(saved));
    Ok(())
}

#[test]
fn transaction_that_is_open_during_a_failback_writes_nothing_into_the_copy() -> Outcome {
    let (old, new) = primary_and_standby(TOPIC);
    create(&old.bootstrap(), "local", 1, &[]);
    let producer = transactional(ClientKind::Java, &old.bootstrap(), "straddling");
    begin_with(&producer, TOPIC, 1, "open")?;
    producer.send("local", &[Record::new("open")])?;
    new.catch_up(TOPIC);
    new.fail_over();
    create_idle_mirror(&old, BACK, &new.bootstrap());
    start(&old, BACK, TOPIC, &[]).success();
    catch_up(&old, BACK, TOPIC);

    // A new instance makes the coordinator abort it, which must neither hang nor add a marker.
    let successor = transactional(ClientKind::Java, &old.bootstrap(), "straddling");
    begin_with(&successor, "local", 1, "after")?;
    successor.commit()?;
    assert_eq!(settled_values(&old.bootstrap(), "local", 1), ["after"]);
    new.write(TOPIC, 1);
    catch_up(&old, BACK, TOPIC);
    assert_same_topic(&new.bootstrap(), &old.bootstrap(), TOPIC, 1);
    assert_eq!(settled_values(&old.bootstrap(), TOPIC, 1).len(), 11);
    Ok(())
}

#[test]
fn other_copy_of_the_old_source_fails_at_its_cut_until_it_is_started_again() {
    let (old, new) = primary_and_standby(TOPIC);
    new.fail_over();
    new.write(TOPIC, 20);
    write(&old.bootstrap(), TOPIC, 10..15);
    let other = Standby::with_copy(&old.bootstrap(), TOPIC, &[]);
    let (copied, lost) = (other.batches(TOPIC), tail(&other.bootstrap(), TOPIC, 1, 10));

    create_idle_mirror(&old, BACK, &new.bootstrap());
    start_and_cut(&old, BACK, TOPIC);
    assert_mentions(&other.failure(TOPIC), &["diverged", "mirror start"]);
    assert_same_batches(&copied, &other.batches(TOPIC));
    start_and_cut(&other, MIRROR, TOPIC);
    assert_same_topic(&new.bootstrap(), &other.bootstrap(), TOPIC, 1);
    assert_eq!(rescued(&other.bootstrap(), TOPIC), lost);
}

#[test]
#[ignore = "full matrix"]
fn consumers_that_read_through_a_cut_go_back_to_it_and_skip_nothing() {
    let (old, new) = primary_and_standby(TOPIC);
    new.fail_over();
    new.write(TOPIC, 30);
    write(&old.bootstrap(), TOPIC, 10..20);
    let readers = ClientKind::ALL.map(|kind| {
        let group = format!("{kind:?}");
        let reader = member(&Client::shared(kind), &old.bootstrap(), &group, TOPIC, &[]).start_reading();
        reader.wait_for_position(TOPIC, 0, 20);
        (kind, reader)
    });
    create_idle_mirror(&old, BACK, &new.bootstrap());
    start_and_cut(&old, BACK, TOPIC);
    for (kind, reader) in readers {
        reader.wait_for_position(TOPIC, 0, 41);
        assert_eq!(offsets(&reader.stop().records), Vec::from_iter((0..20).chain(11..41)), "{kind:?}");
    }
}

#[test]
fn failback_brings_the_topics_partitions_and_configs_of_the_time_between() -> Outcome {
    let (old, new) = primary_and_standby(TOPIC);
    java().admin(&old.bootstrap(), &[]).alter_topic_configs(TOPIC, &[("max.message.bytes", Some("5000"))])?;
    new.catch_up(TOPIC);
    new.fail_over();
    let changes = [("max.message.bytes", None), ("retention.ms", Some("90000000"))];
    new.admin().alter_topic_configs(TOPIC, &changes)?;
    new.admin().grow_topic(TOPIC, 2)?;
    java().producer(&new.bootstrap(), &[]).send(TOPIC, &Record::generate(1, 0..5, 100))?;
    create(&new.bootstrap(), "newer", 1, &[]);
    new.write("newer", 5);

    create_mirror(&old, BACK, &new.bootstrap(), ".*", &[]).success();
    catch_up(&old, BACK, ".*");
    assert_same_topic(&new.bootstrap(), &old.bootstrap(), TOPIC, 2);
    assert_same_topic(&new.bootstrap(), &old.bootstrap(), "newer", 1);
    let configs = java().admin(&old.bootstrap(), &[]).topic_configs(TOPIC)?;
    for (key, _) in changes {
        assert_eq!(configs[key].value, Some(new.config(TOPIC, key)), "{key}");
    }
    Ok(())
}

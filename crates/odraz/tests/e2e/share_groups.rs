//! Share groups, with Java's share consumer and Kafka's tools.

use odraz_wire::messages::list_config_resources::ListConfigResourcesRequest;

use crate::failover_support::member;
use crate::share_support::*;
use crate::support::Acknowledge::{Accept, Reject, Release as GiveBack, Renew};
use crate::support::*;

fn verdicts_decide_what_comes_again(bootstrap: &str) {
    let (topic, group) = (new_topic(bootstrap, 1), configured_group(bootstrap, &[EARLIEST]));
    write(bootstrap, &topic, 0..4);
    let consumer = java().share_consumer(bootstrap, &group, &topic, &[]);
    let seen = consumer.work(9, |record| match (record.offset, record.delivery_count) {
        (1, _) | (2, 1) => GiveBack,
        (3, _) => Reject,
        _ => Accept,
    });
    assert_eq!(counted(&seen), [(0, 1), (1, 1), (1, 2), (1, 3), (1, 4), (1, 5), (2, 1), (2, 2), (3, 1)]);
    assert_becomes(Some(0), || lag(bootstrap, &group));

    write(bootstrap, &topic, 4..6);
    assert_eq!(counted(&consumer.receive()), first_deliveries(4..6));
    drop(consumer);
    assert_eq!(accept(bootstrap, &group, &topic, 2), [(4, 2), (5, 2)]);
}

#[test]
fn accepted_and_rejected_records_end_and_released_ones_return_up_to_the_limit() {
    verdicts_decide_what_comes_again(&OdrazNode::start(ODRAZ, &[]).bootstrap());
}

#[test]
#[ignore = "full matrix"]
fn kafka_treats_verdicts_the_same() {
    verdicts_decide_what_comes_again(&kafka().bootstrap());
}

#[test]
fn a_lock_can_be_renewed_and_passes_to_another_member_when_it_runs_out() {
    let node = OdrazNode::start(ODRAZ, &["--set", "group.share.record.lock.duration.ms=5000"]);
    let bootstrap = &node.bootstrap();
    let (topic, group) = (new_topic(bootstrap, 1), configured_group(bootstrap, &[EARLIEST]));
    write(bootstrap, &topic, 0..3);
    let strict = [("share.acquire.mode", "record_limit"), ("max.poll.records", "2")];
    let slow = java().share_consumer(bootstrap, &group, &topic, &strict);
    assert_eq!(counted(&slow.receive()), first_deliveries(0..2));
    slow.acknowledge(&[Accept, Renew]).unwrap();
    assert_eq!(counted(&slow.receive()), [(1, 1)]);

    let other = java().share_consumer(bootstrap, &group, &topic, &[]);
    // The first member may have fetched the last record too.
    assert!(matches!(counted(&other.work(2, |_| Accept))[..], [(1, 2), (2, 1 | 2)]));
    assert_eq!(position(bootstrap, &group), Some((3, 0)));
}

#[test]
fn acknowledgements_and_delivery_counts_survive_a_kill() {
    let mut node = OdrazNode::start(ODRAZ, &[]);
    let bootstrap = &node.bootstrap();
    let (topic, group) = (new_topic(bootstrap, 1), configured_group(bootstrap, &[EARLIEST]));
    write(bootstrap, &topic, 0..6);
    let consumer = java().share_consumer(bootstrap, &group, &topic, &[]);
    consumer.work(6, |record| if [1, 4].contains(&record.offset) { GiveBack } else { Accept });
    node.restart();
    assert_eq!(position(bootstrap, &group), Some((1, 2)));
    assert_eq!(group_config(bootstrap, &group, EARLIEST.0).0, EARLIEST.1);
    assert_eq!(counted(&consumer.receive()), [(1, 2), (4, 2)]);
}

#[test]
fn progress_survives_the_loss_of_each_of_three_nodes() {
    let mut cluster = OdrazCluster::start(ODRAZ, 3, &["offsets.topic.num.partitions=1"]);
    let bootstrap = &cluster.bootstrap();
    let first = &cluster.node(1).bootstrap();
    let (topic, group) =
        (new_topic(bootstrap, 3), configured_group(first, &[EARLIEST, ("share.delivery.count.limit", "10")]));
    for id in cluster.ids() {
        assert_becomes(EARLIEST.1.to_owned(), || {
            group_config(&cluster.node(id).bootstrap(), &group, EARLIEST.0).0
        });
    }
    // Offset 0 stays unfinished, so everything after it is remembered record by record.
    let verdict = |record: &Delivered| if record.offset == 0 { GiveBack } else { Accept };
    write(bootstrap, &topic, 0..5);
    assert_eq!(
        counted(&java().share_consumer(bootstrap, &group, &topic, &[]).work(5, verdict)),
        first_deliveries(0..5)
    );
    let mut last_count = 1;
    for id in cluster.ids() {
        let first_new = id as usize * 5;
        write(bootstrap, &topic, first_new..first_new + 5);
        cluster.kill(id);
        assert_becomes(Some((0, 6)), || position(&cluster.healthy_node().bootstrap(), &group));
        let mut seen = counted(&java().share_consumer(bootstrap, &group, &topic, &[]).work(6, verdict));
        let (offset, count) = seen.remove(0);
        assert!(offset == 0 && count > last_count, "{offset} came with count {count} after {last_count}");
        last_count = count;
        assert_eq!(seen, first_deliveries(first_new as i64..first_new as i64 + 5));
        cluster.restart(id);
        cluster.wait_for_full_isr(&topic);
        cluster.wait_for_full_isr("__consumer_offsets");
    }
    assert_becomes(Some((0, 1)), || position(first, &group));
}

#[test]
#[ignore = "slow"]
fn kafkas_tool_lists_describes_resets_and_deletes() {
    let node = OdrazNode::start(ODRAZ, &[]);
    let bootstrap = &node.bootstrap();
    let (topic, group) = (new_topic(bootstrap, 1), configured_group(bootstrap, &[EARLIEST]));
    write(bootstrap, &topic, 0..7);
    let on_group = |args: &[&str]| share_tool(bootstrap, &[&["--group", &group], args].concat());
    let consumer = java().share_consumer(bootstrap, &group, &topic, &[("client.id", "worker")]);
    consumer.work(7, |_| Accept);
    assert_mentions(&share_tool(bootstrap, &["--list", "--state"]), &[&group, "Stable"]);
    assert_mentions(&on_group(&["--describe", "--members"]), &["worker", &format!("{topic}:0")]);
    drop(consumer);

    on_group(&["--reset-offsets", "--topic", &topic, "--to-earliest", "--execute"]);
    let described = on_group(&["--describe", "--offsets"]);
    let row = described.lines().find(|line| line.starts_with(&group)).unwrap();
    assert_eq!(row.split_whitespace().collect::<Vec<_>>(), [&group, &topic, "0", "0", "7"]);
    assert_eq!(accept(bootstrap, &group, &topic, 7), first_deliveries(0..7));
    on_group(&["--delete-offsets", "--topic", &topic]);
    assert_eq!(position(bootstrap, &group), None);
    assert_mentions(&on_group(&["--delete"]), &["successful"]);
}

fn configs_are_checked(bootstrap: &str) {
    let group = configured_group(
        bootstrap,
        &[("share.record.lock.duration.ms", "20000"), ("consumer.session.timeout.ms", "50000")],
    );
    assert_eq!(group_config(bootstrap, &group, "share.record.lock.duration.ms"), ("20000".into(), 8));
    assert_eq!(group_config(bootstrap, &group, "share.isolation.level"), ("read_uncommitted".into(), 5));
    for refused in [
        ("share.record.lock.duration.ms", "14999"),
        ("share.delivery.count.limit", "11"),
        ("share.auto.offset.reset", "none"),
        ("share.auto.offset.reset", "by_duration:1h"),
        ("share.isolation.level", "some"),
        ("consumer.heartbeat.interval.ms", "1"),
        ("share.unknown", "1"),
    ] {
        assert_eq!(try_configure(bootstrap, &group, &[refused]), ErrorCode::INVALID_CONFIG, "{refused:?}");
    }
    let request = ListConfigResourcesRequest { resource_types: vec![GROUP_RESOURCE] };
    let listed = RawConnection::connect(bootstrap).call(&request, 1).config_resources;
    assert!(listed.iter().any(|resource| resource.resource_name == group));
}

#[test]
fn group_configs_are_checked_described_and_listed() {
    configs_are_checked(&OdrazNode::start(ODRAZ, &[]).bootstrap());
}

#[test]
#[ignore = "full matrix"]
fn kafka_checks_group_configs_the_same() {
    configs_are_checked(&kafka().bootstrap());
}

#[test]
fn a_new_group_begins_at_the_end_or_at_an_age() {
    let node = OdrazNode::start(ODRAZ, &[]);
    let bootstrap = &node.bootstrap();
    let topic = new_topic(bootstrap, 1);
    let records = [3, 2, 0].map(|hours| Record::new("value").timestamp_ms(now_ms() - hours * HOUR_MS));
    java().producer(bootstrap, &[]).send(&topic, &records).unwrap();
    let aged = configured_group(bootstrap, &[("share.auto.offset.reset", "by_duration:PT2H30M")]);
    assert_eq!(accept(bootstrap, &aged, &topic, 2), first_deliveries(1..3));

    let consumer = java().share_consumer(bootstrap, "fresh", &topic, &[]);
    assert_becomes((Vec::new(), Some((3, 0))), || (consumer.poll().unwrap(), position(bootstrap, "fresh")));
    write(bootstrap, &topic, 3..4);
    assert_eq!(counted(&consumer.receive()), [(3, 1)]);
}

fn a_name_has_one_kind(bootstrap: &str) {
    let (topic, shared) = (new_topic(bootstrap, 1), configured_group(bootstrap, &[EARLIEST]));
    write(bootstrap, &topic, 0..1);
    accept(bootstrap, &shared, &topic, 1);
    for (protocol, error) in [("classic", "InconsistentGroupProtocol"), ("consumer", "not a consumer group")]
    {
        let mut consumer = member(&java(), bootstrap, &shared, &topic, &[("group.protocol", protocol)]);
        assert_mentions(&consumer.read_at_least(1).unwrap_err().0, &[error]);
    }
    let taken = unique_name("taken");
    java().admin(bootstrap, &[]).alter_group_offsets(&taken, &[(&topic, 0, 0)]).unwrap();
    let consumer = java().share_consumer(bootstrap, &taken, &topic, &[]);
    assert_mentions(&wait_until("a refusal", || consumer.poll().err()).0, &["not a share group"]);
}

#[test]
fn share_groups_and_consumer_groups_refuse_each_others_names() {
    a_name_has_one_kind(&OdrazNode::start(ODRAZ, &[]).bootstrap());
}

#[test]
#[ignore = "full matrix"]
fn kafka_refuses_the_same_names() {
    a_name_has_one_kind(&kafka().bootstrap());
}

//! Clients that meet the place where a mirror's log ends and this cluster's begins.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::failover_support::*;
use crate::support::*;

#[test]
#[ignore = "slow"]
fn five_client_libraries_read_across_the_reset_record() -> Outcome {
    let kafka = kafka();
    let topic = kafka.unique_topic("across", 1, &[]);
    let _open = write_transactions(&kafka, &topic)?;
    let standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    let bootstrap = standby.bootstrap();
    let waiting = ClientKind::ALL.map(|kind| {
        let mut consumer =
            Client::shared(kind).consumer(&bootstrap, &[("isolation.level", "read_committed")]);
        consumer.assign(&topic, [0], Start::Earliest).unwrap();
        let reader = consumer.start_reading();
        reader.wait_for_position(&topic, 0, 8);
        reader
    });
    standby.fail_over();
    // The reset is the last record for now, and none may stop short of it.
    waiting.iter().for_each(|reader| reader.wait_for_position(&topic, 0, 12));
    java().producer(&bootstrap, &[]).send(&topic, &Record::generate(0, 12..14, 100))?;
    for reader in waiting {
        reader.wait_for_position(&topic, 0, 14);
        assert_eq!(offsets(&reader.stop().records), [0, 1, 6, 7, 12, 13]);
    }

    let visible: [&[i64]; 2] = [&[0, 1, 3, 4, 6, 7, 8, 9, 12, 13], &[0, 1, 6, 7, 12, 13]];
    for (isolation, visible) in ISOLATION_LEVELS.into_iter().zip(visible) {
        let expected =
            Vec::from_iter(visible.iter().map(|&at| (at, format!("{:.<100}", format!("value-{at}")))));
        for kind in ClientKind::ALL {
            let records = read(&Client::shared(kind), &bootstrap, &topic, isolation, Start::Earliest)?;
            let seen = Vec::from_iter(records.iter().map(|record| (record.offset, record.text())));
            assert_eq!(seen, expected, "{kind:?}, {isolation}");
        }
        for reader in [OneShotReader::Sarama, OneShotReader::KafkaJs] {
            assert_eq!(reader.read(&bootstrap, &topic, isolation, 13), expected, "{reader:?}, {isolation}");
        }
    }
    Ok(())
}

const TOPIC: &str = "switched";
const PARTITIONS: i32 = 2;

#[test]
fn running_clients_go_on_when_their_address_turns_from_kafka_into_odraz() {
    survive_switch(Order::FailoverFirst);
}

#[test]
#[ignore = "full matrix"]
fn running_clients_go_on_when_the_address_turns_before_the_failover() {
    survive_switch(Order::AddressFirst);
}

#[derive(PartialEq)]
enum Order {
    FailoverFirst,
    /// Writes are refused in between.
    AddressFirst,
}

fn start_traffic(bootstrap: &str) -> [Traffic; 3] {
    ClientKind::ALL.map(|kind| Client::shared(kind).producer(bootstrap, &[]).start_traffic(TOPIC, PARTITIONS))
}

/// A group of each protocol for each client, with its name.
fn start_groups(bootstrap: &str) -> Vec<(String, Reader)> {
    let pairs = ClientKind::ALL.into_iter().flat_map(|kind| [(kind, "classic"), (kind, "consumer")]);
    let start = |(kind, protocol)| {
        let group = format!("{kind:?}-{protocol}");
        let properties = [("group.protocol", protocol), ("enable.auto.commit", "true")];
        let reader = member(&Client::shared(kind), bootstrap, &group, TOPIC, &properties).start_reading();
        (group, reader)
    };
    pairs.map(start).collect()
}

fn survive_switch(order: Order) {
    let mut kafka = KafkaCluster::builder(Release::V4_4).behind_proxies().start();
    kafka.create_topic(TOPIC, PARTITIONS, &[]);
    let standby = Standby::start(&kafka.direct_bootstrap(), TOPIC, &[]);
    let address = kafka.bootstrap();
    let (survivors, groups) = (start_traffic(&address), start_groups(&address));
    survivors.iter().for_each(|traffic| traffic.wait_for_more(50));
    groups.iter().for_each(|(group, reader)| reader.wait_for(group, |reading| !reading.records.is_empty()));

    // Kafka acknowledges nothing that the copy lacks, so nothing acknowledged may be missing in the end.
    kafka.proxy(1).cut();
    standby.catch_up(TOPIC);
    kafka.kill_broker(1);
    if order == Order::FailoverFirst {
        standby.fail_over();
    }
    kafka.proxy(1).retarget(&standby.bootstrap());
    kafka.proxy(1).heal();
    if order == Order::AddressFirst {
        wait_until("refused writes", || {
            metric(&standby, "odraz_mirror_refused_writes_total", TOPIC).filter(|&count| count > 20.0)
        });
    }
    let report = standby.fail_over();

    let all_traffic = Vec::from_iter(survivors.into_iter().chain(start_traffic(&address)));
    all_traffic.iter().for_each(|traffic| traffic.wait_for_more(100));
    let sent = Vec::from_iter(all_traffic.into_iter().map(Traffic::stop));
    let all = read_all(&standby.bootstrap(), TOPIC, PARTITIONS, "read_committed");
    for sent in sent {
        assert!(order == Order::AddressFirst || sent.failed.is_empty(), "{:?}", sent.failed);
        sent.assert_all_in(&without_repeats(&all, &sent, &report));
    }
    let values = |records: &[ConsumedRecord]| BTreeSet::from_iter(records.iter().map(ConsumedRecord::text));
    let last_offsets = BTreeMap::from_iter(all.iter().map(|record| (record.partition, record.offset)));
    for (group, reader) in groups {
        eprintln!("waiting for {group}");
        last_offsets
            .iter()
            .for_each(|(&partition, last)| reader.wait_for_position(TOPIC, partition, last + 1));
        assert!(values(&reader.stop().records) == values(&all), "{group} skipped records");
    }
}

/// Leaves out the mirrored records that Kafka never acknowledged, and that were sent here again.
fn without_repeats(all: &[ConsumedRecord], sent: &TrafficReport, report: &Value) -> Vec<ConsumedRecord> {
    let acknowledged_here =
        sent.acknowledged.iter().filter(|sent| sent.offset > copied_end(report, sent.partition));
    let values = BTreeSet::from_iter(acknowledged_here.map(|sent| &sent.value));
    let is_repeat = |record: &ConsumedRecord| {
        record.offset < copied_end(report, record.partition) && values.contains(&record.text())
    };
    all.iter().filter(|record| !is_repeat(record)).cloned().collect()
}

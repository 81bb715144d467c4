//! What the tests of share groups have in common.

use std::ops::Range;

use odraz_wire::messages::FindCoordinatorRequest;
use odraz_wire::messages::describe_configs::*;
use odraz_wire::messages::describe_share_group_offsets::*;
use odraz_wire::messages::incremental_alter_configs::*;

use crate::support::*;

pub const GROUP_RESOURCE: i8 = 32;
pub const EARLIEST: (&str, &str) = ("share.auto.offset.reset", "earliest");

pub fn try_configure(bootstrap: &str, group: &str, configs: &[(&str, &str)]) -> ErrorCode {
    let set = |&(name, value): &(&str, &str)| AlterableConfig {
        name: name.into(),
        config_operation: 0,
        value: Some(value.into()),
    };
    let configs = configs.iter().map(set).collect();
    let resources =
        vec![AlterConfigsResource { resource_type: GROUP_RESOURCE, resource_name: group.into(), configs }];
    let request = IncrementalAlterConfigsRequest { resources, validate_only: false };
    RawConnection::connect(bootstrap).call(&request, 1).responses[0].error_code
}

/// A key's value and source.
pub fn group_config(bootstrap: &str, group: &str, key: &str) -> (String, i8) {
    let configuration_keys = Some(vec![key.to_owned()]);
    let resources = vec![DescribeConfigsResource {
        resource_type: GROUP_RESOURCE,
        resource_name: group.into(),
        configuration_keys,
    }];
    let response = RawConnection::connect(bootstrap)
        .call(&DescribeConfigsRequest { resources, ..Default::default() }, 4);
    let entry = &response.results[0].configs[0];
    (entry.value.clone().unwrap(), entry.config_source)
}

/// A new name, for which these configs are in force.
#[track_caller]
pub fn configured_group(bootstrap: &str, configs: &[(&str, &str)]) -> String {
    let group = unique_name("share");
    assert_eq!(try_configure(bootstrap, &group, configs), ErrorCode::NONE);
    for (key, value) in configs {
        assert_becomes((*value).to_owned(), || group_config(bootstrap, &group, key).0);
    }
    group
}

/// A group's start offset and lag in partition 0 of its one topic, if its coordinator knows them now.
pub fn position(bootstrap: &str, group: &str) -> Option<(i64, i64)> {
    let find = FindCoordinatorRequest { key: group.into(), ..Default::default() };
    let found = RawConnection::connect(bootstrap).call(&find, 3);
    let mut coordinator = RawConnection::try_connect(&format!("{}:{}", found.host, found.port)).ok()?;
    let groups = vec![DescribeShareGroupOffsetsRequestGroup { group_id: group.into(), topics: None }];
    let response = coordinator.try_call(&DescribeShareGroupOffsetsRequest { groups }, 1).ok()?;
    let partition = response.groups.first()?.topics.first()?.partitions.first()?;
    Some((partition.start_offset, partition.lag))
}

/// Kafka's lag is exact, while the start offset that it reports may be one acknowledgement behind.
pub fn lag(bootstrap: &str, group: &str) -> Option<i64> {
    position(bootstrap, group).map(|(_, lag)| lag)
}

pub fn share_tool(bootstrap: &str, args: &[&str]) -> String {
    kafka_tool("consumer.group.ShareGroupCommand", &[&["--bootstrap-server", bootstrap], args].concat())
        .success()
}

/// It has one partition.
pub fn new_topic(bootstrap: &str, replicas: i32) -> String {
    let (topic, admin) = (unique_name("queue"), java().admin(bootstrap, &[]));
    admin.create_topic(&NewTopic::new(&topic, 1).replication(replicas)).unwrap();
    admin.wait_for_leaders(&topic, 1);
    topic
}

pub fn write(bootstrap: &str, topic: &str, numbers: Range<usize>) {
    // The records are flushed together, and so make one batch.
    let producer = java().producer(bootstrap, &[("linger.ms", "20000")]);
    producer.send(topic, &Record::generate(0, numbers, 100)).unwrap();
}

/// Offsets with their delivery counts, sorted.
pub fn counted(records: &[Delivered]) -> Vec<(i64, i16)> {
    let mut counted: Vec<_> = records.iter().map(|record| (record.offset, record.delivery_count)).collect();
    counted.sort_unstable();
    counted
}

pub fn first_deliveries(offsets: impl IntoIterator<Item = i64>) -> Vec<(i64, i16)> {
    offsets.into_iter().map(|offset| (offset, 1)).collect()
}

/// Joins, accepts at least `count` records, and leaves.
#[track_caller]
pub fn accept(bootstrap: &str, group: &str, topic: &str, count: usize) -> Vec<(i64, i16)> {
    counted(&java().share_consumer(bootstrap, group, topic, &[]).work(count, |_| Acknowledge::Accept))
}

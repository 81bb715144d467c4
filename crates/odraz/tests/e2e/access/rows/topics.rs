//! Records, metadata, topics and configs.

use odraz_records::BatchBuilder;
use odraz_wire::Records;

use super::*;
use crate::differential::side::{UNKNOWN_ID, batch};

pub fn ask(caller: &mut Caller) {
    records(caller);
    listings(caller);
    changes(caller);
    configs(caller);
}

pub fn produce_to_both(caller: &Caller, builder: impl Fn() -> BatchBuilder) -> ProduceRequest {
    let topic_data = both(|name| {
        let records = Some(Records::Inline(batch(builder(), &[now_ms()]).into()));
        let partition_data = vec![produce::PartitionProduceData { index: 0, records }];
        produce::TopicProduceData { topic_id: caller.id(&name), name, partition_data }
    });
    ProduceRequest { acks: 1, timeout_ms: 30_000, topic_data, transactional_id: None }
}

fn records(caller: &mut Caller) {
    caller.ask_in(3..=13, "", &produce_to_both(caller, || BatchBuilder::new(0)));
    let partitions = vec![with!(fetch::FetchPartition { partition_max_bytes: 1 })];
    let mut topics = both(|topic| fetch::FetchTopic {
        topic_id: caller.id(&topic),
        topic,
        partitions: partitions.clone(),
    });
    topics.push(fetch::FetchTopic { topic: "absent".into(), topic_id: UNKNOWN_ID, partitions });
    caller.ask("", &with!(FetchRequest { topics: topics.clone() }));
    // An allowed stranger is no replica, which the two say in their own ways.
    let replica_state = with!(fetch::ReplicaState { replica_id: 99 });
    caller.view(
        4..=18,
        "as a replica",
        &with!(FetchRequest { topics: topics[..2].into(), replica_id: 99, replica_state }),
        |reply| {
            reply
                .responses
                .retain(|topic| topic.partitions[0].error_code == ErrorCode::TOPIC_AUTHORIZATION_FAILED);
            reply.node_endpoints.clear();
        },
    );
    let partitions = vec![with!(list_offsets::ListOffsetsPartition { timestamp: -2 })];
    let topics = both(|name| list_offsets::ListOffsetsTopic { name, partitions: partitions.clone() });
    caller.ask("", &with!(ListOffsetsRequest { replica_id: -1, topics }));
    let topics = both(|topic| offset_for_leader_epoch::OffsetForLeaderTopic {
        topic,
        partitions: vec![Default::default()],
    });
    caller.ask("", &with!(OffsetForLeaderEpochRequest { replica_id: -1, topics }));
    let topics = both(|name| describe_producers::TopicRequest { name, partition_indexes: vec![7] });
    caller.ask("", &DescribeProducersRequest { topics });
    let topics =
        both(|name| delete_records::DeleteRecordsTopic { name, partitions: vec![Default::default()] });
    caller.ask("", &DeleteRecordsRequest { topics, timeout_ms: 30_000 });
}

fn listings(caller: &mut Caller) {
    let with_operations = |request| MetadataRequest {
        include_topic_authorized_operations: true,
        include_cluster_authorized_operations: true,
        ..request
    };
    let is_prepared = |name: &Option<String>| BOTH.contains(&name.as_deref().unwrap());
    caller.ask_in(
        4..=13,
        "by name",
        &with_operations(metadata_request(&["open", "shut", "absent", "shut-absent"], false)),
    );
    caller.ask_in(10..=10, "of the cluster", &with_operations(metadata_request(&[], false)));
    let everything = with_operations(with!(MetadataRequest { topics: None }));
    caller.view(1..=13, "of all", &everything, |reply| reply.topics.retain(|topic| is_prepared(&topic.name)));
    let by_id = [caller.id("open"), caller.id("shut"), UNKNOWN_ID]
        .map(|topic_id| metadata::MetadataRequestTopic { topic_id, name: None });
    caller.ask_in(12..=13, "by ID", &with!(MetadataRequest { topics: Some(by_id.into()) }));
    // Kafka answers before the topic exists.
    let automatic = metadata_request(&[&format!("automatic-{}", caller.user), "shut-automatic"], true);
    caller.view(13..=13, "that creates", &automatic, |reply| {
        reply.topics.retain(|topic| topic.error_code == ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    });
    let topics = both(|name| describe_topic_partitions::TopicRequest { name });
    caller.ask("by name", &with!(DescribeTopicPartitionsRequest { topics }));
    caller.view(0..=0, "of all", &DescribeTopicPartitionsRequest::default(), |reply| {
        reply.topics.retain(|topic| is_prepared(&topic.name));
    });
}

fn changes(caller: &mut Caller) {
    let topics = both(|name| new_topic(&format!("{name}-new"), 1, &[]));
    caller.view(2..=7, "", &with!(CreateTopicsRequest { topics, validate_only: true }), |reply| {
        reply.topics.iter_mut().for_each(|topic| topic.topic_id = Uuid::ZERO);
    });
    let topics = both(|name| create_partitions::CreatePartitionsTopic { name, count: 2, assignments: None });
    caller.ask("", &CreatePartitionsRequest { topics, timeout_ms: 30_000, validate_only: true });

    // A right on the cluster covers even the topic that is denied to everyone.
    let is_protected = !["all", "only_cluster_delete"].contains(&&*caller.user)
        && (!caller.user.starts_with("but_") || caller.user == "but_cluster_delete");
    let shut = is_protected.then_some("shut");
    let topic_names = ["absent".to_owned(), format!("doomed-{}-name", caller.user)]
        .into_iter()
        .chain(shut.map(str::to_owned));
    caller.ask_in(
        5..=5,
        "by name",
        &with!(DeleteTopicsRequest { topic_names: topic_names.collect(), timeout_ms: 30_000 }),
    );
    let ids = [UNKNOWN_ID, caller.id(&format!("doomed-{}-id", caller.user))]
        .into_iter()
        .chain(shut.map(|name| caller.id(name)));
    let topics = ids.map(|topic_id| delete_topics::DeleteTopicState { name: None, topic_id }).collect();
    caller.ask_in(6..=6, "by ID", &with!(DeleteTopicsRequest { topics, timeout_ms: 30_000 }));
}

fn configs(caller: &mut Caller) {
    let named = [both(|name| (2, name)), both(|name| (32, name))].concat();
    let all = named.iter().cloned().chain([(4, caller.broker.to_string())]);
    let resources = all.clone().map(|(resource_type, resource_name)| {
        describe_configs::DescribeConfigsResource { resource_type, resource_name, configuration_keys: None }
    });
    caller.ask("", &with!(DescribeConfigsRequest { resources: resources.collect() }));
    let resources = all.map(|(resource_type, resource_name)| {
        with!(incremental_alter_configs::AlterConfigsResource { resource_type, resource_name })
    });
    caller.ask("", &IncrementalAlterConfigsRequest { resources: resources.collect(), validate_only: true });
    let resources = named.into_iter().map(|(resource_type, resource_name)| {
        with!(alter_configs::AlterConfigsResource { resource_type, resource_name })
    });
    caller.ask("", &AlterConfigsRequest { resources: resources.collect(), validate_only: true });
    caller.ask("", &ListConfigResourcesRequest { resource_types: vec![4] });
}

//! Clients that are too new or too old, and replies that mix records with errors or hold no records.

use odraz_wire::messages::ApiVersionsRequest;
use odraz_wire::messages::fetch::{FetchPartition, FetchRequest, FetchTopic, PartitionData};
use odraz_wire::{Records, Request, Uuid, frame};

use crate::access::support::{LISTENER, guarded_node, password};
use crate::cluster_faults_support::{admin_of, create_replicated};
use crate::differential::side::{UNKNOWN_ID, metadata_request};
use crate::failover_support::read_all;
use crate::support::*;
use crate::transactions_faults::COMPACT_AT_ONCE;
use crate::transactions_support::{OK, begin_with, create, transactional};

const TOPIC: &str = "orders";

/// The lowest and the highest version that a node advertises.
fn advertised<R: Request>(address: &str) -> (i16, i16) {
    let apis = RawConnection::connect(address).call(&ApiVersionsRequest::default(), 0).api_keys;
    let api = apis.iter().find(|api| api.api_key == R::API.key).expect("the API is not advertised");
    (api.min_version, api.max_version)
}

/// Reads a response, which must have the layout of this version up to its last byte.
#[track_caller]
fn receive_whole<R: Request>(connection: &mut RawConnection, version: i16) -> R::Response {
    let received = connection.receive_frame().unwrap().expect("the connection was closed");
    let (id, response) = frame::decode_response::<R>(received.clone(), version).unwrap();
    let encoded = frame::encode_response::<R>(&response, version, id);
    assert_eq!(encoded.bytes[4..], received[..], "version {version}");
    response
}

#[test]
fn too_new_api_versions_request_before_a_login_is_answered_and_the_login_follows() -> Outcome {
    let node = guarded_node(&["alice"], &[]);
    let address = node.address(LISTENER);
    let (lowest, highest) = advertised::<ApiVersionsRequest>(&address);
    let request = ApiVersionsRequest {
        client_software_name: "test".into(),
        client_software_version: "1".into(),
        ..Default::default()
    };
    let mut connection = RawConnection::connect(&address);
    connection.send(&request, highest + 1)?;
    let refusal = receive_whole::<ApiVersionsRequest>(&mut connection, 0);
    assert_eq!(refusal.error_code, ErrorCode::UNSUPPORTED_VERSION);
    let range = refusal.api_keys.iter().find(|api| api.api_key == ApiVersionsRequest::API.key).unwrap();
    assert_eq!((range.min_version, range.max_version), (lowest, highest));

    assert_eq!(connection.call(&request, highest).error_code, OK);
    connection.log_in("alice", &password("alice"))?;
    assert_eq!(connection.metadata(&[])?.brokers.len(), 1);
    Ok(())
}

#[test]
fn sarama_pinned_to_format_1_fails_stores_nothing_and_the_log_says_why() {
    let node = OdrazNode::start(ODRAZ, &[]);
    let bootstrap = node.bootstrap();
    write_with_sarama(&bootstrap, TOPIC, "none");
    let before = fetch_all_batches(&bootstrap, TOPIC, 0);
    assert_eq!(before.len(), 1);

    let mut pinned = OneShotReader::Sarama.command();
    pinned.args([bootstrap.as_str(), TOPIC, "none"]).env("SARAMA_KAFKA_VERSION", "0.10.2.0");
    let output = run(&mut pinned);
    assert_eq!(output.code(), 1, "{output:#?}");
    assert_mentions(&node.stderr(), &["Produce version 2", "message format 2"]);
    assert_same_batches(&before, &fetch_all_batches(&bootstrap, TOPIC, 0));
}

fn from_the_start(topic: &str, topic_id: Uuid, partitions: &[i32]) -> FetchTopic {
    let position =
        |&partition: &i32| FetchPartition { partition, partition_max_bytes: 1 << 20, ..Default::default() };
    FetchTopic { topic: topic.to_owned(), topic_id, partitions: partitions.iter().map(position).collect() }
}

/// Partition 0 is filled, 1 is empty, and 2 is led by another node.
fn assert_mixed_fetch_decodes_at_every_version(address: &str) -> Outcome {
    let mut connection = RawConnection::connect(address);
    let topic_id = connection.try_call(&metadata_request(&[TOPIC], false), 12)?.topics[0].topic_id;
    let topics =
        vec![from_the_start(TOPIC, topic_id, &[0, 1, 2, 9]), from_the_start("absent", UNKNOWN_ID, &[0])];
    let request = FetchRequest { topics, ..Default::default() };
    let outline = |data: PartitionData| {
        assert_eq!((data.records.is_some(), data.preferred_read_replica), (true, -1));
        (data.partition_index, data.error_code, !Records::bytes(data.records).is_empty())
    };
    let (lowest, highest) = advertised::<FetchRequest>(address);
    for version in lowest..=highest {
        let unknown = ErrorCode::UNKNOWN_TOPIC_OR_PARTITION;
        let expected = vec![
            (0, OK, true),
            (1, OK, false),
            (2, ErrorCode::NOT_LEADER_OR_FOLLOWER, false),
            (9, unknown, false),
            (0, if version < 13 { unknown } else { ErrorCode::UNKNOWN_TOPIC_ID }, false),
        ];
        assert_becomes(expected, || {
            connection.send(&request, version).unwrap();
            let topics = receive_whole::<FetchRequest>(&mut connection, version).responses;
            topics.into_iter().flat_map(|topic| topic.partitions).map(outline).collect()
        });
    }
    Ok(())
}

#[test]
#[ignore = "full matrix"]
fn librdkafka_reads_on_beside_partitions_that_are_empty_deleted_or_led_elsewhere() -> Outcome {
    const REPLICAS: &[i32] = &[1, 2];
    let cluster = OdrazCluster::start(ODRAZ, 3, &["auto.create.topics.enable=false"]);
    create_replicated(&cluster, TOPIC, &[REPLICAS; 3], "1");
    create_replicated(&cluster, "doomed", &[REPLICAS], "1");
    let mut consumer = Client::shared(ClientKind::Librdkafka).consumer(&cluster.bootstrap(), &[]);
    let partitions = [(TOPIC, 0), (TOPIC, 1), (TOPIC, 2), ("doomed", 0)];
    consumer.assign_each(&partitions.map(|(topic, index)| (topic, index, Start::Offset(0))))?;
    let (reader, producer) = (consumer.start_reading(), java().producer(&cluster.bootstrap(), &[]));
    let write_and_read = |topic: &str, index: i32| {
        let written = producer.send(topic, &Record::generate(index, 0..1, 100)).unwrap();
        reader.wait_for_position(topic, index, written[0] + 1);
    };
    for (topic, index) in [(TOPIC, 0), (TOPIC, 2), ("doomed", 0)] {
        write_and_read(topic, index);
    }

    let admin = admin_of(&cluster);
    admin.move_leader(TOPIC, 2, 2)?;
    admin.delete_topic("doomed")?;
    assert_mixed_fetch_decodes_at_every_version(&cluster.node(1).bootstrap())?;
    (0..3).for_each(|index| write_and_read(TOPIC, index));

    let seen = reader.stop();
    let kept = seen.records.iter().filter(|record| record.topic == TOPIC);
    let mut places = Vec::from_iter(kept.map(|record| (record.partition, record.offset)));
    places.sort_unstable();
    assert_eq!(places, [(0, 0), (0, 1), (1, 0), (2, 0), (2, 1)]);
    let is_parse_error =
        |error: &&ClientError| ["BAD_MSG", "UNDERFLOW"].iter().any(|code| error.0.contains(code));
    assert_eq!(seen.errors.iter().find(is_parse_error), None);
    Ok(())
}

#[test]
#[ignore = "full matrix"]
fn kafkajs_and_sarama_read_past_transactions_that_were_cleaned_away() -> Outcome {
    let settings = ["--set", "log.cleaner.backoff.ms=50", "--set", "group.initial.rebalance.delay.ms=0"];
    let node = OdrazNode::start(ODRAZ, &settings);
    let bootstrap = node.bootstrap();
    create(&bootstrap, TOPIC, 1, &COMPACT_AT_ONCE);
    let producer = transactional(ClientKind::Java, &bootstrap, "writer");
    for _version in 0..2 {
        begin_with(&producer, TOPIC, 1, "kept")?;
        producer.commit()?;
    }
    for _pass in 0..2 {
        begin_with(&producer, TOPIC, 1, "aborted")?;
        producer.abort()?;
        assert_becomes(vec![2], || offsets(&read_all(&bootstrap, TOPIC, 1, "read_uncommitted")));
    }
    assert!(fetch_all_batches(&bootstrap, TOPIC, 0).last().unwrap().header.is_control());

    // Neither tells its position, so a later record shows that it has passed the marker.
    let last = java().producer(&bootstrap, &[]).send(TOPIC, &[Record::new("later").key("later")])?[0];
    let expected = [(2, "kept".to_owned()), (last, "later".to_owned())];
    for reader in [OneShotReader::KafkaJs, OneShotReader::Sarama] {
        for isolation in ISOLATION_LEVELS {
            assert_eq!(reader.read(&bootstrap, TOPIC, isolation, last), expected, "{reader:?}, {isolation}");
        }
    }
    Ok(())
}

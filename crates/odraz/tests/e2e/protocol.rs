//! Replies that clients depend on, request by request. Where it can, Kafka's own reply is the judge.

use odraz_records::BatchBuilder;
use odraz_wire::messages::fetch::{FetchPartition, FetchTopic};
use odraz_wire::messages::list_offsets::{ListOffsetsPartition, ListOffsetsTopic};
use odraz_wire::messages::produce::{PartitionProduceData, TopicProduceData};
use odraz_wire::messages::*;
use odraz_wire::{Records, Request, Uuid};

use crate::support::*;

fn served_versions<R: Request>(connection: &mut RawConnection) -> std::ops::RangeInclusive<i16> {
    let apis = connection.call(&ApiVersionsRequest::default(), 0).api_keys;
    let api = apis.iter().find(|api| api.api_key == R::API.key).expect("the API is not advertised");
    api.min_version.max(R::API.min_version)..=api.max_version
}

fn topic_id(connection: &mut RawConnection, topic: &str) -> Uuid {
    let topics = connection.call(&MetadataRequest { topics: None, ..Default::default() }, 12).topics;
    topics.iter().find(|found| found.name.as_deref() == Some(topic)).unwrap().topic_id
}

fn fetch_topic(topic: &str, topic_id: Uuid, positions: &[(i32, i64)]) -> FetchTopic {
    let position = |&(partition, fetch_offset): &(i32, i64)| FetchPartition {
        partition,
        fetch_offset,
        partition_max_bytes: 1 << 20,
        ..Default::default()
    };
    FetchTopic { topic: topic.to_owned(), topic_id, partitions: positions.iter().map(position).collect() }
}

#[test]
fn too_new_api_versions_request_is_answered_in_the_oldest_layout() -> Outcome {
    let node = OdrazNode::start(ODRAZ, &[]);
    let mut connection = RawConnection::connect(&node.bootstrap());
    let highest = *served_versions::<ApiVersionsRequest>(&mut connection).end();
    let request = ApiVersionsRequest {
        client_software_name: "test".into(),
        client_software_version: "1".into(),
        ..Default::default()
    };
    connection.send(&request, highest + 1)?;
    let (_, refusal) = connection.receive::<ApiVersionsRequest>(0)?;
    assert_eq!(refusal.error_code, ErrorCode::UNSUPPORTED_VERSION);
    let range = refusal.api_keys.iter().find(|api| api.api_key == ApiVersionsRequest::API.key).unwrap();
    assert_eq!((range.min_version, range.max_version), (0, highest));
    assert_eq!(connection.call(&request, highest).error_code, ErrorCode::NONE);
    Ok(())
}

#[test]
fn fetch_of_filled_empty_and_unknown_partitions_equals_kafkas_at_every_version() -> Outcome {
    let kafka = kafka();
    let topic = kafka.unique_topic("layouts", 3, &[]);
    let _open = write_transactions(&kafka, &topic)?;
    let standby = Standby::start(&kafka.bootstrap(), &topic, &[]);
    standby.assert_exact(&topic, 3);
    let (mut source, mut copy) =
        (RawConnection::connect(&kafka.bootstrap()), RawConnection::connect(&standby.bootstrap()));
    let topics = vec![
        fetch_topic(&topic, topic_id(&mut copy, &topic), &[(0, 0), (1, 0), (2, 50), (9, 0)]),
        fetch_topic("no-such-topic", Uuid([7; 16]), &[(0, 0)]),
    ];
    for (version, isolation_level) in
        served_versions::<FetchRequest>(&mut copy).flat_map(|at| [(at, 0), (at, 1)])
    {
        let request = FetchRequest { isolation_level, topics: topics.clone(), ..Default::default() };
        let [expected, served] = [&mut source, &mut copy].map(|connection| {
            let topics = connection.call(&request, version).responses;
            let mut partitions: Vec<_> = topics.into_iter().flat_map(|topic| topic.partitions).collect();
            partitions.sort_by_key(|partition| (partition.partition_index, partition.error_code.0));
            partitions
        });
        assert_eq!(served.len(), 5);
        assert!(served.iter().all(|partition| partition.records.is_some()));
        for (served, expected) in served.iter().zip(&expected) {
            assert_eq!(served, expected, "version {version}, isolation level {isolation_level}");
        }
    }
    Ok(())
}

#[test]
fn open_transaction_bounds_what_committed_readers_are_told() -> Outcome {
    let kafka = kafka();
    let (topic, later_ms) = (filled_topic(&kafka, "watermarks", 10), now_ms() + 60_000);
    let properties = [("transactional.id", &*topic), ("transaction.timeout.ms", "900000")];
    let producer = java().producer(&kafka.bootstrap(), &properties);
    producer.begin()?;
    producer.send(&topic, &vec![Record::new("open").timestamp_ms(later_ms); 5])?;
    let standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    let mut copy = RawConnection::connect(&standby.bootstrap());

    for (read_committed, latest, at_time) in [(false, 15, 10), (true, 10, -1)] {
        let reply = copy.fetch(&topic, 0, 10, read_committed)?;
        assert_eq!((reply.high_watermark, reply.last_stable_offset), (15, 10));
        assert_eq!(Records::bytes(reply.records).is_empty(), read_committed);
        let found = [-1, later_ms].map(|timestamp| {
            let partitions = vec![ListOffsetsPartition { timestamp, ..Default::default() }];
            let request = ListOffsetsRequest {
                replica_id: -1,
                isolation_level: read_committed.into(),
                topics: vec![ListOffsetsTopic { name: topic.clone(), partitions }],
                ..Default::default()
            };
            copy.call(&request, 7).topics[0].partitions[0].offset
        });
        assert_eq!(found, [latest, at_time]);
    }
    Ok(())
}

#[test]
fn incremental_long_poll_brings_only_the_partition_with_news() -> Outcome {
    let kafka = kafka();
    let topic = kafka.unique_topic("sessions", 3, &[]);
    let standby = Standby::start(&kafka.bootstrap(), &topic, &[]);
    standby.catch_up(&topic);
    let mut copy = RawConnection::connect(&standby.bootstrap());
    let topics = vec![fetch_topic(&topic, topic_id(&mut copy, &topic), &[(0, 0), (1, 0), (2, 0)])];
    let full = copy.call(&FetchRequest { session_epoch: 0, topics, ..Default::default() }, 16);
    assert_eq!(full.responses[0].partitions.len(), 3);
    assert_ne!(full.session_id, 0);

    // It would outlast the test's deadline, so only the new record can end it.
    let poll = FetchRequest {
        session_id: full.session_id,
        session_epoch: 1,
        min_bytes: 1,
        max_wait_ms: 600_000,
        ..Default::default()
    };
    copy.send(&poll, 16)?;
    produce(&kafka, &topic, 1, 0..1);
    let (_, mut news) = copy.receive::<FetchRequest>(16)?;
    let partitions = news.responses.remove(0).partitions;
    assert_eq!(Vec::from_iter(partitions.iter().map(|partition| partition.partition_index)), [1]);
    assert_eq!(
        Records::bytes(partitions[0].records.clone()),
        fetch_all_batches(&kafka.bootstrap(), &topic, 1)[0].bytes
    );
    assert_eq!(copy.call(&poll, 16).error_code, ErrorCode::INVALID_FETCH_SESSION_EPOCH);
    Ok(())
}

#[test]
fn writes_are_refused_in_the_mirrors_name() -> Outcome {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "read-only", 10);
    let standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);

    let batch = BatchBuilder::new(0).push(now_ms(), None, Some(b"intruder")).build()?;
    let partition_data =
        vec![PartitionProduceData { index: 0, records: Some(Records::Inline(batch.into())) }];
    let topic_data = vec![TopicProduceData { name: topic.clone(), partition_data, ..Default::default() }];
    let request = ProduceRequest { acks: -1, timeout_ms: 30_000, topic_data, ..Default::default() };
    let mut reply = RawConnection::connect(&standby.bootstrap()).call(&request, 9);
    let refusal = reply.responses.remove(0).partition_responses.remove(0);
    assert_eq!(refusal.error_code, ErrorCode::POLICY_VIOLATION);
    assert_mentions(&refusal.error_message.unwrap(), &["mirror dr"]);

    assert_producers_are_refused(&standby, &topic, "1");
    let admin = standby.admin();
    for outcome in
        [admin.delete_records(&topic, 0, 5), admin.grow_topic(&topic, 2), admin.delete_topic(&topic)]
    {
        assert_mentions(&outcome.unwrap_err().0, &["PolicyViolation"]);
    }
    standby.assert_exact(&topic, 1);
    assert!(metric(&standby, "odraz_mirror_refused_writes_total", "") >= Some(7.0));
    assert_mentions(&standby.stderr(), &["refused"]);
    Ok(())
}

#[test]
fn idempotent_producers_are_refused_like_any_other() {
    let kafka = kafka();
    let topic = filled_topic(&kafka, "read-only", 10);
    let standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    assert_producers_are_refused(&standby, &topic, "all");
    standby.assert_exact(&topic, 1);
}

fn assert_producers_are_refused(standby: &Standby, topic: &str, acks: &str) {
    for client in ClientKind::ALL.map(Client::shared) {
        let producer = client.producer(&standby.bootstrap(), &[("acks", acks)]);
        assert_mentions(&producer.send(topic, &[Record::new("x")]).unwrap_err().0, &["policy"]);
    }
}

#[test]
fn sarama_with_its_defaults_keeps_each_codec() {
    let node = OdrazNode::start(ODRAZ, &[]);
    CODECS.iter().for_each(|codec| write_with_sarama(&node.bootstrap(), "codecs", codec));
    let batches = fetch_all_batches(&node.bootstrap(), "codecs", 0);
    assert_eq!(Vec::from_iter(batches.iter().map(|batch| batch.header.attributes & 7)), [0, 1, 2, 3, 4]);
    let values = OneShotReader::Sarama.read(&node.bootstrap(), "codecs", "read_committed", 4);
    assert_eq!(Vec::from_iter(values.iter().map(|(_, value)| value)), CODECS);
}

#[test]
fn produce_below_version_3_is_refused_with_its_cause() -> Outcome {
    let node = OdrazNode::start(ODRAZ, &[]);
    for version in 0..3 {
        let mut connection = RawConnection::connect(&node.bootstrap());
        connection.send(&ProduceRequest { acks: 1, ..Default::default() }, version)?;
        assert_eq!(connection.receive_frame()?, None);
        assert_mentions(&node.stderr(), &[&format!("Produce version {version}"), "message format 2"]);
    }
    Ok(())
}

#[test]
fn fetch_of_a_partition_led_elsewhere_decodes_at_every_version() {
    let cluster = OdrazCluster::start(ODRAZ, 3, &[]);
    crate::cluster_faults_support::create_replicated(&cluster, "away", &[&[1, 2]], "1");
    for asked in [2, 3] {
        let mut connection = RawConnection::connect(&cluster.node(asked).bootstrap());
        wait_until("the topic", || {
            connection.metadata(&["away"]).ok()?.topics[0].partitions.first().map(drop)
        });
        let topics = vec![fetch_topic("away", topic_id(&mut connection, "away"), &[(0, 0)])];
        for version in served_versions::<FetchRequest>(&mut connection) {
            let reply =
                connection.call(&FetchRequest { topics: topics.clone(), ..Default::default() }, version);
            let data = &reply.responses[0].partitions[0];
            assert_eq!(
                (data.error_code, data.preferred_read_replica, data.records.is_some()),
                (ErrorCode::NOT_LEADER_OR_FOLLOWER, -1, true)
            );
        }
    }
}

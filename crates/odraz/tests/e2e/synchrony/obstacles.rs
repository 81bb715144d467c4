//! Sources that cannot or will not wait, and callers that have no right to make them.

use odraz_testkit::secured::jaas;
use odraz_wire::frame;
use odraz_wire::messages::fetch::{FetchPartition, FetchRequest, FetchTopic};
use odraz_wire::messages::list_offsets::{ListOffsetsPartition, ListOffsetsTopic};
use odraz_wire::messages::{ListOffsetsRequest, MetadataRequest};
use odraz_wire::synchrony::*;
use odraz_wire::{Records, Request, Uuid};

use super::pair::*;

const LISTENER: &str = "SASL_PLAINTEXT";

#[track_caller]
fn assert_reason_comes_to_mention(node: &OdrazNode, phrase: &str) {
    assert_becomes(None, || Some(format!("{:?}", standings(node))).filter(|text| !text.contains(phrase)));
}

#[test]
fn kafka_is_copied_asynchronously_with_a_warning() {
    let (kafka, node) = (kafka(), OdrazNode::start(ODRAZ, &[]));
    let topic = filled_topic(&kafka, "synchrony", 10);
    let created = create_mirror(&node, MIRROR, &kafka.bootstrap(), &topic, &["mode=sync"]);
    assert_mentions(&created.stderr, &["it is Apache Kafka", "asynchronously", "--set mode=async"]);
    created.success();
    catch_up(&node, MIRROR, &topic);
    assert_same_topic(&kafka.bootstrap(), &node.bootstrap(), &topic, 1);
    assert_reason_comes_to_mention(&node, "it is Apache Kafka");
    assert_eq!(node.describe(MIRROR)[0].error_message, None);
}

fn grant(node: &OdrazNode, operations: &str) {
    node.cli(&["acl", "add", "User:copier", &format!("Topic:{TOPIC}:{operations}")]).success();
}

fn call_as_mirror<R: Request>(connection: &mut RawConnection, request: &R, version: i16) -> R::Response {
    connection
        .send_bytes(&frame::encode_request(request, version, 0, &format!("any{SYNC_CLIENT_SUFFIX}")))
        .unwrap();
    connection.receive::<R>(version).unwrap().1
}

/// The end that ListOffsets gives a caller who claims to be a mirror, and whether Fetch gives it anything from there.
fn reach(connection: &mut RawConnection, offset: i64) -> (i64, bool) {
    let partitions = vec![ListOffsetsPartition { timestamp: -1, ..Default::default() }];
    let topics = vec![ListOffsetsTopic { name: TOPIC.to_owned(), partitions }];
    let listed =
        call_as_mirror(connection, &ListOffsetsRequest { replica_id: -1, topics, ..Default::default() }, 4);
    let partitions =
        vec![FetchPartition { fetch_offset: offset, partition_max_bytes: 1000, ..Default::default() }];
    let topics = vec![FetchTopic { topic: TOPIC.to_owned(), partitions, ..Default::default() }];
    let mut fetched = call_as_mirror(connection, &FetchRequest { topics, ..Default::default() }, 11);
    let records = Records::bytes(fetched.responses[0].partitions[0].records.take());
    (listed.topics[0].partitions[0].offset, !records.is_empty())
}

fn topic_id(connection: &mut RawConnection) -> Uuid {
    connection.call(&MetadataRequest { topics: None, ..Default::default() }, 12).topics[0].topic_id
}

fn acknowledgement(topic_id: Uuid, leaves: bool, partition: AcknowledgedPartition) -> AcknowledgeCopyRequest {
    AcknowledgeCopyRequest {
        mirror: MirrorId { name: "other".to_owned(), ..Default::default() },
        leaves,
        topics: vec![AcknowledgedTopic { name: TOPIC.to_owned(), topic_id, partitions: vec![partition] }],
    }
}

#[test]
fn joining_and_reading_ahead_need_alter_configs() -> Outcome {
    let mut settings = plain_settings(LISTENER, &[("copier", "secret")]);
    settings.push("authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer".to_owned());
    settings.push("super.users=User:ANONYMOUS".to_owned());
    let source = OdrazNode::start_with_listeners(ODRAZ, &[LISTENER], &settings);
    let (admin, producer) =
        (java().admin(&source.bootstrap(), &[]), java().producer(&source.bootstrap(), &[("acks", "1")]));
    admin.create_topic(&NewTopic::new(TOPIC, 1))?;
    producer.send(TOPIC, &[Record::new("shown")])?;
    admin.alter_topic_configs(TOPIC, &[(REQUIRED.0, Some("1"))])?;
    producer.send(TOPIC, &[Record::new("held back")])?;
    grant(&source, "READ,DESCRIBE_CONFIGS");

    let mut copier = RawConnection::connect_as(&source.address(LISTENER), "copier", "secret");
    let topic_id = topic_id(&mut copier);
    assert_eq!(reach(&mut copier, 1), (1, false));
    for leaves in [false, true] {
        let request =
            acknowledgement(topic_id, leaves, AcknowledgedPartition { end_offset: 2, ..Default::default() });
        assert_eq!(copier.call(&request, 0).topics[0].error_code, ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    }
    let refusals = [None, Some(MIRROR.to_owned())]
        .map(|mirror_name| copier.call(&DescribeSynchronyRequest { mirror_name }, 0).error_code);
    assert_eq!(
        refusals,
        [ErrorCode::CLUSTER_AUTHORIZATION_FAILED, ErrorCode::CLUSTER_MIRROR_AUTHORIZATION_FAILED]
    );

    let standby = OdrazNode::start(ODRAZ, &[]);
    let login = format!("sasl.jaas.config={}", jaas("PLAIN", "copier", "secret"));
    let include = format!("topics.include={TOPIC}");
    let settings =
        ["mode=sync", "security.protocol=SASL_PLAINTEXT", "sasl.mechanism=PLAIN", &login, &include];
    let created = create_mirror(&standby, MIRROR, &source.address(LISTENER), "", &settings);
    assert_mentions(&created.stderr, &["asynchronously", "ALTER_CONFIGS on topic orders"]);
    created.success();
    assert_reason_comes_to_mention(&standby, "ALTER_CONFIGS on topic orders");
    assert_becomes(Some(0..1), || bounds(&standby.bootstrap(), TOPIC));

    standby.cli(&["mirror", "pause", MIRROR, "--all"]).success();
    grant(&source, "ALTER_CONFIGS");
    assert_eq!((reach(&mut copier, 1), bounds(&source.bootstrap(), TOPIC)), ((2, true), Some(0..1)));
    standby.cli(&["mirror", "resume", MIRROR, "--all"]).success();
    assert_becomes(Some(0..2), || bounds(&source.bootstrap(), TOPIC));
    Ok(())
}

#[test]
fn acknowledgement_that_does_not_fit_the_log_counts_for_nothing() -> Outcome {
    let source = OdrazNode::start(ODRAZ, &[]);
    java().admin(&source.bootstrap(), &[]).create_topic(&NewTopic::new(TOPIC, 1).configs(&[REQUIRED]))?;
    java().producer(&source.bootstrap(), &[("acks", "1")]).send(TOPIC, &[Record::new("held back")])?;
    let mut connection = RawConnection::connect(&source.bootstrap());
    let (topic_id, epoch) = (topic_id(&mut connection), leader_epoch(&source.bootstrap(), TOPIC)?);
    let good =
        AcknowledgedPartition { index: 0, current_leader_epoch: epoch, end_offset: 1, last_epoch: epoch };
    for (bad, code) in [
        (AcknowledgedPartition { index: -1, ..good }, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        (AcknowledgedPartition { current_leader_epoch: epoch + 1, ..good }, ErrorCode::UNKNOWN_LEADER_EPOCH),
        (AcknowledgedPartition { current_leader_epoch: -1, ..good }, ErrorCode::NOT_LEADER_OR_FOLLOWER),
        (
            AcknowledgedPartition { end_offset: i64::MAX, last_epoch: -1, ..good },
            ErrorCode::OFFSET_OUT_OF_RANGE,
        ),
        (AcknowledgedPartition { end_offset: i64::MIN, ..good }, ErrorCode::OFFSET_OUT_OF_RANGE),
        (AcknowledgedPartition { last_epoch: epoch + 1, ..good }, ErrorCode::OFFSET_OUT_OF_RANGE),
    ] {
        let response = connection.call(&acknowledgement(topic_id, false, bad), 0);
        assert_eq!(response.topics[0].partitions[0].error_code, code, "{bad:?}");
    }
    let other_topic = connection.call(&acknowledgement(Uuid([7; 16]), false, good), 0);
    assert_eq!(other_topic.topics[0].error_code, ErrorCode::UNKNOWN_TOPIC_ID);
    let nameless =
        AcknowledgeCopyRequest { mirror: MirrorId::default(), ..acknowledgement(topic_id, false, good) };
    assert_eq!(connection.call(&nameless, 0).topics[0].error_code, ErrorCode::INVALID_REQUEST);
    assert_eq!(metric(&source, "odraz_partition_insync_mirrors", TOPIC), Some(0.0));

    assert_becomes(true, || {
        connection.call(&acknowledgement(topic_id, false, good), 0).topics[0].partitions[0].is_in_sync
    });
    assert_eq!(bounds(&source.bootstrap(), TOPIC), Some(0..1));
    Ok(())
}

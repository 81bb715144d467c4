//! Kafka's own tools and other clients, unchanged, against a writable node.

use std::fs;
use std::process::Command;

use odraz_records::Compression;
use odraz_wire::messages::describe_producers::{DescribeProducersRequest, TopicRequest};

use crate::support::*;

/// Runs a tool, which must succeed. `arguments` are split at spaces.
#[track_caller]
fn tool(node: &OdrazNode, name: &str, arguments: &str) -> String {
    let line = format!("--bootstrap-server {} {arguments}", node.bootstrap());
    kafka_tool(name, &line.split(' ').collect::<Vec<_>>()).success()
}

#[test]
fn topic_and_config_commands_manage_a_topic() -> Outcome {
    let node = OdrazNode::start(ODRAZ, &[]);
    tool(&node, "TopicCommand", "--create --topic orders --partitions 2 --config segment.ms=700000");
    tool(&node, "ConfigCommand", "--alter --topic orders --add-config retention.ms=900000");
    let described = tool(&node, "TopicCommand", "--describe --topic orders");
    assert_mentions(&described, &["PartitionCount: 2", "segment.ms=700000", "retention.ms=900000"]);
    Ok(())
}

#[test]
#[ignore = "full matrix"]
fn commands_grow_trim_measure_and_delete_a_topic() -> Outcome {
    let (node, dir) = (OdrazNode::start(ODRAZ, &[]), temp_dir("tools"));
    java().producer(&node.bootstrap(), &[]).send("orders", &Record::generate(0, 0..10, 100))?;
    tool(&node, "TopicCommand", "--alter --topic orders --partitions 3");
    assert_mentions(&tool(&node, "LogDirsCommand", "--describe"), &["\"orders-2\"", "\"error\":null"]);
    let file = dir.path().join("offsets.json");
    fs::write(&file, r#"{"version": 1, "partitions": [{"topic": "orders", "partition": 0, "offset": 4}]}"#)?;
    let trimmed = tool(&node, "DeleteRecordsCommand", &format!("--offset-json-file {}", file.display()));
    assert_mentions(&trimmed, &["low_watermark: 4"]);
    tool(&node, "TopicCommand", "--delete --topic orders");
    assert!(!tool(&node, "TopicCommand", "--list").contains("orders"));
    Ok(())
}

#[test]
fn console_consumer_prints_what_the_console_producer_read() -> Outcome {
    let (node, dir) = (OdrazNode::start(ODRAZ, &[]), temp_dir("tools"));
    let input = dir.path().join("input");
    fs::write(&input, "one\ntwo\n")?;
    let mut producer = Jvm::FastStart.command(&Release::V4_4.classpath());
    producer.args(["org.apache.kafka.tools.ConsoleProducer", "--topic", "lines", "--bootstrap-server"]);
    let output = producer.arg(node.bootstrap()).stdin(fs::File::open(input)?).output()?;
    assert!(output.status.success(), "{output:?}");
    let printed = tool(&node, "consumer.ConsoleConsumer", "--topic lines --from-beginning --max-messages 2");
    assert!(printed.ends_with("one\ntwo\n"), "{printed}");
    Ok(())
}

#[test]
#[ignore = "full matrix"]
fn verifiable_consumer_gets_all_that_the_verifiable_producer_sent() {
    let node = OdrazNode::start(ODRAZ, &[]);
    assert_mentions(
        &tool(&node, "VerifiableProducer", "--topic checked --max-messages 50"),
        &["\"acked\":50"],
    );
    let events = tool(&node, "VerifiableConsumer", "--topic checked --group-id checker --max-messages 50");
    assert_mentions(&events, &["\"maxOffset\":49", "\"success\":true"]);
}

#[test]
#[ignore = "full matrix"]
fn performance_tools_move_every_record() {
    let node = OdrazNode::start(ODRAZ, &[]);
    let sent = tool(
        &node,
        "ProducerPerformance",
        "--topic load --num-records 5000 --record-size 100 --throughput -1",
    );
    assert_mentions(&sent, &["5000 records sent"]);
    assert_mentions(&tool(&node, "ConsumerPerformance", "--topic load --num-records 5000"), &[", 5000, "]);
}

/// librdkafka sends data uncompressed if it does not like the advertised versions.
#[test]
fn old_and_new_librdkafka_use_the_codec_that_they_are_given() -> Outcome {
    let (node, dir) = (OdrazNode::start(ODRAZ, &[]), temp_dir("tools"));
    let (value, input) = ("x".repeat(5000), dir.path().join("input"));
    fs::write(&input, &value)?;
    let mut wrong = Vec::new();
    for (name, codec) in ["none", "gzip", "snappy", "lz4", "zstd"].into_iter().zip(Compression::ALL) {
        let producer =
            Client::shared(ClientKind::Librdkafka).producer(&node.bootstrap(), &[("compression.type", name)]);
        producer.send(name, &[Record::new(value.clone())])?;
        run(Command::new("kcat").args(["-P", "-b", &node.bootstrap(), "-t", name, "-z", name]).arg(&input))
            .success();
        let batches = fetch_all_batches(&node.bootstrap(), name, 0);
        let stored: Vec<_> = batches.iter().map(|batch| batch.header.compression().unwrap()).collect();
        wrong.extend((stored != [codec; 2]).then_some((codec, stored)));
    }
    assert_eq!(wrong, []);
    Ok(())
}

#[test]
fn producer_goes_on_after_the_partition_has_forgotten_it() -> Outcome {
    let expiry =
        ["--set", "producer.id.expiration.ms=200", "--set", "producer.id.expiration.check.interval.ms=50"];
    let node = OdrazNode::start(ODRAZ, &expiry);
    let producer =
        Client::shared(ClientKind::Librdkafka).producer(&node.bootstrap(), &[("enable.idempotence", "true")]);
    assert_eq!(producer.send("idle", &Record::generate(0, 0..2, 100))?, [0, 1]);
    let request = DescribeProducersRequest {
        topics: vec![TopicRequest { name: "idle".into(), partition_indexes: vec![0] }],
    };
    let mut connection = RawConnection::connect(&node.bootstrap());
    assert_becomes(0, || connection.call(&request, 0).topics[0].partitions[0].active_producers.len());
    assert_eq!(producer.send("idle", &Record::generate(0, 2..4, 100))?, [2, 3]);
    let sequences: Vec<_> = fetch_all_batches(&node.bootstrap(), "idle", 0)
        .iter()
        .map(|batch| batch.header.last_sequence())
        .collect();
    assert_eq!(sequences.last(), Some(&3));
    Ok(())
}

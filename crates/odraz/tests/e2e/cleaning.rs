//! Retention and compaction, on a node's own topics and on mirrored ones.

use std::collections::BTreeMap;

use crate::support::*;

const COMPACT_AT_ONCE: [(&str, &str); 4] = [
    ("cleanup.policy", "compact"),
    ("min.cleanable.dirty.ratio", "0"),
    ("max.compaction.lag.ms", "100"),
    ("delete.retention.ms", "0"),
];

/// A node whose periodic jobs run often.
pub fn cleaning_node(settings: &[&str]) -> OdrazNode {
    let quick = ["log.retention.check.interval.ms=100", "log.cleaner.backoff.ms=50"];
    OdrazNode::start(
        ODRAZ,
        &quick.iter().chain(settings).flat_map(|setting| ["--set", setting]).collect::<Vec<_>>(),
    )
}

/// A standby that compacts its copy at once, whatever the source's topic says.
fn compacting_standby(kafka: &KafkaCluster, topic: &str) -> Standby {
    let node = cleaning_node(&[
        "log.cleanup.policy=compact",
        "log.cleaner.min.cleanable.ratio=0",
        "log.cleaner.max.compaction.lag.ms=100",
        "log.cleaner.delete.retention.ms=0",
    ]);
    let excluded = format!("topic.properties.exclude={}", COMPACT_AT_ONCE.map(|(key, _)| key).join(","));
    Standby::on(node, &kafka.bootstrap(), topic, &[&excluded])
}

fn create(node: &OdrazNode, topic: &str, configs: &[(&str, &str)]) -> Outcome<Producer> {
    java().admin(&node.bootstrap(), &[]).create_topic(&NewTopic::new(topic, 1).configs(configs))?;
    Ok(java().producer(&node.bootstrap(), &[]))
}

/// `key=value` for a record, and a bare key for its tombstone.
fn records(text: &str) -> Vec<Record> {
    let record = |word: &str| match word.split_once('=') {
        Some((key, value)) => Record::new(value).key(key),
        None => Record::tombstone(word),
    };
    text.split(' ').map(record).collect()
}

/// What a `read_committed` consumer gets on its way to the end: offsets, and records as [`records`] takes them.
fn committed(client: &Client, bootstrap: &str, topic: &str) -> Vec<(i64, String)> {
    let show = |record: ConsumedRecord| {
        let words: Vec<_> = [record.key, record.value].into_iter().flatten().collect();
        (record.offset, String::from_utf8(words.join(&b'=')).unwrap())
    };
    read(client, bootstrap, topic, "read_committed", Start::Earliest).unwrap().into_iter().map(show).collect()
}

/// The first offset and the number of records of each batch below `end`.
fn layout(bootstrap: &str, topic: &str, end: i64) -> Vec<(i64, i32)> {
    let headers = fetch_all_batches(bootstrap, topic, 0).into_iter().map(|batch| batch.header);
    headers.map(|header| (header.base_offset, header.record_count)).filter(|(base, _)| *base < end).collect()
}

fn stored_records(bootstrap: &str, topic: &str) -> i32 {
    layout(bootstrap, topic, i64::MAX).iter().map(|(_, count)| count).sum()
}

#[test]
fn old_segments_go_and_an_expired_active_one_too() -> Outcome {
    let mut node = cleaning_node(&[]);
    let aged = |age_ms| [Record::new(vec![1; 600_000]).timestamp_ms(now_ms() - age_ms)];
    let configs = [("retention.ms", "3600000"), ("segment.bytes", "1048576")];
    for (topic, ages_in_hours, expected) in [("mixed", [2, 0, 2], 1..3), ("expired", [2, 2, 2], 3..3)] {
        let producer = create(&node, topic, &configs)?;
        for hours in ages_in_hours {
            producer.send(topic, &aged(hours * HOUR_MS))?;
        }
        assert_becomes(Some(expected), || bounds(&node.bootstrap(), topic));
    }
    assert_becomes(1, || segment_files(&node.partition_dir("expired", 0)).len());
    node.restart();
    assert_eq!(java().producer(&node.bootstrap(), &[]).send("expired", &aged(0))?, [3]);
    assert_eq!(bounds(&node.bootstrap(), "mixed"), Some(1..3));
    Ok(())
}

#[test]
fn a_size_limit_keeps_at_least_that_much() -> Outcome {
    let node = cleaning_node(&[]);
    let producer = create(&node, "sized", &[("retention.bytes", "1000000"), ("segment.bytes", "1048576")])?;
    for _ in 0..5 {
        producer.send("sized", &[Record::new(vec![1; 600_000])])?;
    }
    assert_becomes(Some(3..5), || bounds(&node.bootstrap(), "sized"));
    assert_becomes(2, || segment_files(&node.partition_dir("sized", 0)).len());
    Ok(())
}

#[test]
fn an_idle_producer_is_forgotten_and_its_empty_batch_goes() -> Outcome {
    let node =
        cleaning_node(&["producer.id.expiration.ms=60000", "producer.id.expiration.check.interval.ms=50"]);
    create(&node, "idle", &COMPACT_AT_ONCE)?.send("idle", &records("a=live"))?;
    let open = || java().producer(&node.bootstrap(), &[]);
    open().send("idle", &[Record::new("idle").key("a").timestamp_ms(now_ms() - HOUR_MS)])?;
    let busy = open();
    assert_becomes(vec![(0, 0)], || {
        busy.send("idle", &records("a=busy")).unwrap();
        layout(&node.bootstrap(), "idle", 2)
    });
    Ok(())
}

#[test]
fn a_mirrored_topic_is_compacted_here_and_keeps_the_latest_values() -> Outcome {
    let kafka = kafka();
    let topic = kafka.unique_topic("latest", 1, &[("cleanup.policy", "compact")]);
    let mut standby = compacting_standby(&kafka, &topic);
    for (round, codec) in ["none", "gzip", "snappy", "lz4", "zstd"].into_iter().enumerate() {
        let words = (0..300).map(|number| format!("k{}={codec}{number}", number % (50 - round * 10)));
        let producer = java().producer(&kafka.bootstrap(), &[("compression.type", codec)]);
        producer.send(&topic, &records(&words.collect::<Vec<_>>().join(" ")))?;
    }
    standby.catch_up(&topic);
    assert_becomes(50, || stored_records(&standby.bootstrap(), &topic));
    standby.restart();
    send(&kafka, &topic, &records("k0=last"));
    standby.assert_bounds_become(&topic, 0..1501);
    assert_becomes(50, || stored_records(&standby.bootstrap(), &topic));

    let by_key = |records: Vec<ConsumedRecord>| -> BTreeMap<_, _> {
        let entry = |record: ConsumedRecord| (record.key, (record.offset, record.timestamp_ms, record.value));
        records.into_iter().map(entry).collect()
    };
    let [expected, found] = [kafka.bootstrap(), standby.bootstrap()].map(|bootstrap| {
        by_key(read(&java(), &bootstrap, &topic, "read_committed", Start::Earliest).unwrap())
    });
    assert_eq!(found, expected);
    assert!(standby.terminate().success());
    assert_kafka_reads_the_files(&standby, &topic, &["payload: last", "payload: gzip"]);
    Ok(())
}

fn assert_kafka_reads_the_files(node: &OdrazNode, topic: &str, phrases: &[&str]) {
    let logs = segment_files(&node.partition_dir(topic, 0));
    let files = logs
        .iter()
        .flat_map(|log| ["log", "index", "timeindex", "txnindex"].map(|kind| log.with_extension(kind)));
    let files = files.filter(|file| file.metadata().is_ok_and(|metadata| metadata.len() > 0));
    let files: Vec<_> = files.map(|file| file.display().to_string()).collect();
    let output = kafka_tool("DumpLogSegments", &["--print-data-log", "--files", &files.join(",")]);
    assert!(!output.stderr.contains("ismatch") && !output.stdout.contains("isvalid: false"), "{output:#?}");
    assert_mentions(&output.success(), phrases);
}

/// Writes one batch in a transaction, and waits for its marker.
fn transact(kafka: &KafkaCluster, producer: &Producer, topic: &str, text: &str, commits: bool) -> Outcome {
    producer.begin()?;
    let end = producer.send(topic, &records(text))?.last().unwrap() + 2;
    if commits { producer.commit() } else { producer.abort() }?;
    assert_becomes(Some(0..end), || bounds(&kafka.bootstrap(), topic));
    Ok(())
}

/// Offsets 0 to 16, which end in a marker. Only `c=1` at 2, `a=3` at 11 and `d=1` at 12 count.
fn write_history(kafka: &KafkaCluster, topic: &str) -> Outcome<Producer> {
    let properties = [("transactional.id", topic), ("linger.ms", "20000")];
    let producer = java().producer(&kafka.bootstrap(), &properties);
    let history = [
        ("a=1 b=1 c=1", true),
        ("c=no e=no", false),
        ("a=2", true),
        ("b", true),
        ("a=3 d=1", true),
        ("a=no d", false),
    ];
    for (text, commits) in history {
        transact(kafka, &producer, topic, text, commits)?;
    }
    Ok(producer)
}

#[test]
fn every_client_reads_to_the_end_of_a_log_that_was_cleaned_twice() -> Outcome {
    let kafka = kafka();
    let topic = kafka.unique_topic("tail", 1, &[]);
    let producer = write_history(&kafka, &topic)?;
    let mut standby = compacting_standby(&kafka, &topic);
    standby.catch_up(&topic);
    assert_becomes(true, || !layout(&standby.bootstrap(), &topic, 17).contains(&(4, 2)));
    transact(&kafka, &producer, &topic, "c=no", false)?;
    // The log now ends in an empty batch and a marker.
    assert_becomes(true, || layout(&standby.bootstrap(), &topic, 19).ends_with(&[(18, 1)]));
    assert_becomes(false, || layout(&standby.bootstrap(), &topic, 19).contains(&(17, 1)));

    let expected = [(2, "c=1"), (11, "a=3"), (12, "d=1")].map(|(offset, text)| (offset, text.to_owned()));
    for client in ClientKind::ALL.map(Client::shared) {
        assert_eq!(committed(&client, &standby.bootstrap(), &topic), expected, "{:?}", client.kind());
        let uncommitted = read(&client, &standby.bootstrap(), &topic, "read_uncommitted", Start::Earliest)?;
        assert_eq!(offsets(&uncommitted), [2, 11, 12], "{:?}", client.kind());
    }
    send(&kafka, &topic, &records("e=after"));
    standby.catch_up(&topic);
    let by_sarama = OneShotReader::Sarama.read(&standby.bootstrap(), &topic, "read_committed", 19);
    assert_eq!(Vec::from_iter(by_sarama.iter().map(|(offset, _)| *offset)), [2, 11, 12, 19]);
    assert!(standby.terminate().success());
    assert_kafka_reads_the_files(
        &standby,
        &topic,
        &["endTxnMarker: ABORT", "deleteHorizonMs: OptionalLong["],
    );
    Ok(())
}

#[test]
fn kafka_and_its_mirror_clean_a_transactional_history_alike() -> Outcome {
    let kafka = kafka();
    let topic = kafka.unique_topic("alike", 1, &[]);
    write_history(&kafka, &topic)?;
    let standby = compacting_standby(&kafka, &topic);
    standby.catch_up(&topic);
    kafka.admin().alter_topic_configs(&topic, &COMPACT_AT_ONCE.map(|(key, value)| (key, Some(value))))?;

    // Each side needs three passes to drop a marker, and each pass needs a new segment.
    let filler = java().producer(&kafka.bootstrap(), &[]);
    let expected = vec![(0, 1), (3, 1), (11, 2), (13, 1)];
    assert_becomes([expected.clone(), expected], || {
        filler.send(&topic, &records("z=filler")).unwrap();
        [kafka.bootstrap(), standby.bootstrap()].map(|bootstrap| layout(&bootstrap, &topic, 14))
    });
    let [theirs, ours] = [kafka.bootstrap(), standby.bootstrap()].map(|bootstrap| {
        let mut view = committed(&java(), &bootstrap, &topic);
        view.retain(|(offset, _)| *offset < 17);
        (view, fetch_all_batches(&bootstrap, &topic, 0).swap_remove(0).bytes)
    });
    assert_eq!((ours.0.len(), &ours), (3, &theirs));
    Ok(())
}

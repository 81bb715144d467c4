//! The copy holds the source's batches, byte for byte.

use crate::support::*;

for_releases!(every_codec_arrives_unchanged: V4_4, V2_1; V2_8, V3_9);
for_releases!(transactions_arrive_unchanged: V4_4; V2_1, V2_8, V3_9);
for_releases!(compacted_log_keeps_its_gaps: V4_4; V2_1, V2_8, V3_9);
for_releases!(old_message_format_fails_until_it_is_skipped: V2_1; V2_8);

fn produce_every_codec(client: &Client, kafka: &KafkaCluster, topic: &str, partition: i32) -> Outcome {
    for codec in CODECS {
        let producer = client.producer(&kafka.bootstrap(), &[("compression.type", codec)]);
        producer.send(topic, &Record::generate(partition, 0..20, 200))?;
    }
    let batches = fetch_all_batches(&kafka.bootstrap(), topic, partition);
    let mut codecs: Vec<_> = batches.iter().map(|batch| batch.header.attributes & 7).collect();
    codecs.dedup();
    assert_eq!(codecs, [0, 1, 2, 3, 4]);
    Ok(())
}

fn every_codec_arrives_unchanged(release: Release) -> Outcome {
    let kafka = KafkaCluster::shared(release);
    let topic = kafka.unique_topic("codecs", 2, &[]);
    produce_every_codec(&java(), &kafka, &topic, 0)?;
    let mut standby = Standby::start(&kafka.bootstrap(), &topic, &[]);
    produce_every_codec(&java(), &kafka, &topic, 1)?;
    standby.assert_exact(&topic, 2);

    let (source, copy) = (kafka.admin().describe_topic(&topic)?, standby.admin().describe_topic(&topic)?);
    assert_eq!(copy.partitions.len(), 2);
    assert!(copy.id.is_some());
    if release.has_topic_ids() {
        assert_eq!(copy.id, source.id);
    }
    assert_ne!(standby.admin().cluster_id()?, kafka.admin().cluster_id()?);

    assert!(standby.terminate().success());
    let stored_at_source = segment_batches(&kafka.log_dir(1).join(format!("{topic}-1")));
    assert_same_batches(&stored_at_source, &segment_batches(&standby.partition_dir(&topic, 1)));
    Ok(())
}

#[test]
#[ignore = "full matrix"]
fn every_client_reads_every_codec_from_every_client() -> Outcome {
    let kafka = kafka();
    for writer in ClientKind::ALL.map(Client::shared) {
        let topic = kafka.unique_topic("pairs", 1, &[]);
        produce_every_codec(&writer, &kafka, &topic, 0)?;
        let standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
        for reader in ClientKind::ALL.map(Client::shared) {
            let from = |bootstrap: &str| read(&reader, bootstrap, &topic, "read_committed", Start::Earliest);
            let copied = from(&standby.bootstrap())?;
            assert_eq!(copied.len(), 100);
            assert_eq!(copied, from(&kafka.bootstrap())?, "{:?} to {:?}", writer.kind(), reader.kind());
        }
    }
    Ok(())
}

fn transactions_arrive_unchanged(release: Release) -> Outcome {
    let kafka = KafkaCluster::shared(release);
    let topic = kafka.unique_topic("transactions", 1, &[]);
    let producer = write_transactions(&kafka, &topic)?;
    let mut standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    let address = standby.bootstrap();
    let visible =
        |isolation| read(&java(), &address, &topic, isolation, Start::Earliest).map(|all| offsets(&all));
    assert_eq!(visible("read_uncommitted")?, [0, 1, 3, 4, 6, 7, 8, 9]);
    assert_eq!(visible("read_committed")?, [0, 1, 6, 7]);

    standby.restart();
    standby.assert_exact(&topic, 1);
    assert_eq!(visible("read_committed")?, [0, 1, 6, 7]);

    producer.commit()?;
    standby.assert_bounds_become(&topic, 0..11);
    standby.assert_exact(&topic, 1);
    assert_eq!(visible("read_committed")?, [0, 1, 6, 7, 8, 9]);
    Ok(())
}

fn compacted_log_keeps_its_gaps(release: Release) -> Outcome {
    let kafka = KafkaCluster::shared(release);
    let topic = compacted_topic(&kafka)?;
    let mut standby = Standby::start(&kafka.bootstrap(), &topic, &["fetch.max.bytes=1"]);
    standby.row(&topic, |row| row.destination_offset > Some(0));
    standby.restart();
    standby.assert_exact(&topic, 1);
    let row = standby.row(&topic, |row| row.lag == Some(0));
    assert_eq!((row.destination_offset, row.skipped), (Some(211), vec![]));
    Ok(())
}

#[test]
fn batch_above_every_size_limit_arrives_once() -> Outcome {
    let kafka = kafka();
    let large = kafka.unique_topic("large", 1, &[("max.message.bytes", "8000000")]);
    let producer = java().producer(&kafka.bootstrap(), &[("max.request.size", "8000000")]);
    producer.send(&large, &Record::generate(0, 0..1, 5_000_000))?;
    kafka.admin().alter_topic_configs(&large, &[("max.message.bytes", Some("1000000"))])?;
    produce(&kafka, &large, 0, 1..5);
    let normal = filled_topic(&kafka, "normal", 10);

    let topics = format!("{large},{normal}");
    let standby = Standby::start(&kafka.bootstrap(), &topics, &["fetch.response.max.bytes=1048576"]);
    standby.assert_exact(&large, 1);
    produce(&kafka, &normal, 0, 10..20);
    standby.assert_exact(&normal, 1);
    let records = read(&java(), &standby.bootstrap(), &large, "read_committed", Start::Earliest)?;
    assert_eq!(offsets(&records), [0, 1, 2, 3, 4]);
    Ok(())
}

fn old_message_format_fails_until_it_is_skipped(release: Release) -> Outcome {
    const FORMAT: &str = "message.format.version";
    let kafka = KafkaCluster::shared(release);
    let topic = kafka.unique_topic("legacy", 1, &[(FORMAT, "0.10.2")]);
    java().producer(&kafka.bootstrap(), &[("acks", "1")]).send(&topic, &Record::generate(0, 0..7, 100))?;
    kafka.admin().alter_topic_configs(&topic, &[(FORMAT, None)])?;
    // Kafka describes a change before the log has it. Until then, the log refuses an idempotent producer.
    wait_until("the new format", || {
        java().producer(&kafka.bootstrap(), &[]).send(&topic, &Record::generate(0, 7..8, 100)).ok()
    });
    produce(&kafka, &topic, 0, 8..12);

    let standby = Standby::start(&kafka.bootstrap(), &topic, &[]);
    assert_mentions(&standby.failure(&topic), &["format 1", "offset 0", "skip.old.message.formats"]);
    assert_eq!(standby.batches(&topic), []);

    standby.alter("skip.old.message.formats=true");
    standby.steer("recover", &topic);
    standby.catch_up(&topic);
    assert_eq!(standby.row(&topic, |row| row.lag == Some(0)).skipped, [(0, 6)]);
    let expected = read(&java(), &kafka.bootstrap(), &topic, "read_uncommitted", Start::Offset(7))?;
    assert_eq!(offsets(&expected), [7, 8, 9, 10, 11]);
    assert_eq!(read(&java(), &standby.bootstrap(), &topic, "read_uncommitted", Start::Earliest)?, expected);
    Ok(())
}

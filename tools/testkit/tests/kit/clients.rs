//! Each client does the same things through the same calls.

use odraz_testkit::*;

const COMMITTED: (&str, &str) = ("isolation.level", "read_committed");

macro_rules! for_each_client {
    ($($test:ident),*) => {$(
        mod $test {
            use super::*;

            #[test]
            fn java() -> ClientResult<()> {
                $test(&Client::shared(ClientKind::Java), &KafkaCluster::shared(Release::V4_4))
            }

            #[test]
            fn librdkafka() -> ClientResult<()> {
                $test(&Client::shared(ClientKind::Librdkafka), &KafkaCluster::shared(Release::V4_4))
            }

            #[test]
            fn franz_go() -> ClientResult<()> {
                $test(&Client::shared(ClientKind::FranzGo), &KafkaCluster::shared(Release::V4_4))
            }
        }
    )*};
}

for_each_client!(
    records_keep_every_field,
    transactions_end_or_stay_open,
    failures_are_reported,
    groups_resume
);

fn records_keep_every_field(client: &Client, kafka: &KafkaCluster) -> ClientResult<()> {
    let topic = kafka.unique_topic("fields", 3, &[("retention.ms", "-1")]);
    let sent = [
        Record::new([0, 255, b'\n']).key("é").header("a", Some(b"1")).header("a", None).timestamp_ms(1_000),
        Record::tombstone("").timestamp_ms(2_000),
        Record::new("").partition(1).timestamp_ms(3_000),
    ];
    assert_eq!(client.producer(&kafka.bootstrap(), &[]).send(&topic, &sent)?, [0, 1, 0]);

    let mut consumer = client.consumer(&kafka.bootstrap(), &[]);
    consumer.assign(&topic, 0..3, Start::Earliest)?;
    let read = consumer.read_to_end()?;
    assert!(read.iter().all(|record| record.leader_epoch == Some(0)), "{read:?}");
    let as_sent = |ConsumedRecord { partition, key, value, headers, timestamp_ms, .. }| Record {
        partition,
        key,
        value,
        headers,
        timestamp_ms: Some(timestamp_ms),
    };
    assert_eq!(read.into_iter().map(as_sent).collect::<Vec<_>>(), sent);

    assert_eq!(consumer.offset_for_time(&topic, 0, 2_001)?, None);
    consumer.assign(&topic, [0], Start::TimestampMs(1_500))?;
    assert_eq!(offsets(&consumer.read_to(&topic, 0, 2)?), [1]);
    consumer.assign(&topic, [0], Start::Latest)?;
    assert_eq!(consumer.read_to_end()?, []);
    Ok(())
}

fn transactions_end_or_stay_open(client: &Client, kafka: &KafkaCluster) -> ClientResult<()> {
    let topic = kafka.unique_topic("transactions", 1, &[]);
    let producer = client.producer(&kafka.bootstrap(), &[("transactional.id", &topic)]);
    for end in [Producer::commit, Producer::abort, |_: &Producer| Ok(())] {
        producer.begin()?;
        producer.send(&topic, &Record::generate(0, 0..2, 10))?;
        end(&producer)?;
    }
    for (properties, expected) in [(&[COMMITTED][..], &[0, 1][..]), (&[], &[0, 1, 3, 4, 6, 7])] {
        let mut consumer = client.consumer(&kafka.bootstrap(), properties);
        consumer.assign(&topic, [0], Start::Offset(0))?;
        assert_eq!(offsets(&consumer.read_to_end()?), expected);
    }
    Ok(())
}

fn failures_are_reported(client: &Client, kafka: &KafkaCluster) -> ClientResult<()> {
    let topic = kafka.unique_topic("failures", 1, &[("max.message.bytes", "1000")]);
    let producer = client.producer(&kafka.bootstrap(), &[("acks", "1")]);
    let error = producer.send(&topic, &Record::generate(0, 0..1, 2_000)).unwrap_err();
    assert!(error.0.to_lowercase().contains("large"), "{error}");

    let mut consumer = client.consumer(&kafka.bootstrap(), &[]);
    consumer.assign(&topic, [0], Start::Offset(50))?;
    let reader = consumer.start_reading();
    reader.wait_for("an error", |reading| !reading.errors.is_empty());
    let error = reader.stop().errors.remove(0);
    assert!(error.0.to_lowercase().contains("range"), "{error}");
    Ok(())
}

fn groups_resume(client: &Client, kafka: &KafkaCluster) -> ClientResult<()> {
    for protocol in ["classic", "consumer"] {
        let topic = kafka.unique_topic("groups", 1, &[]);
        let member = || -> ClientResult<_> {
            let mut member =
                client.consumer(&kafka.bootstrap(), &[("group.id", &topic), ("group.protocol", protocol)]);
            member.subscribe(&[&topic])?;
            Ok(member)
        };
        client.producer(&kafka.bootstrap(), &[]).send(&topic, &Record::generate(0, 0..3, 10))?;

        let mut first = member()?;
        assert_eq!(offsets(&first.read_to_end()?), [0, 1, 2]);
        assert_eq!(first.assignment(), [(topic.clone(), 0)]);
        assert_eq!(first.committed(&topic, 0)?, None);
        first.commit()?;
        assert_eq!(first.committed(&topic, 0)?, Some(3));
        first.commit_offsets(&[(&topic, 0, 2)])?;
        drop(first);

        assert_eq!(kafka.admin().group_offsets(&topic)?, Offsets::from([((topic.clone(), 0), 2)]));
        assert_eq!(offsets(&member()?.read_at_least(1)?), [2]);
    }
    Ok(())
}

#[test]
#[ignore = "full matrix"]
fn every_client_works_with_every_release() -> ClientResult<()> {
    for release in Release::ALL {
        let kafka = KafkaCluster::shared(release);
        for client in ClientKind::ALL.map(Client::shared) {
            eprintln!("{:?} with Kafka {release}", client.kind());
            codecs_reach_the_log(&client, &kafka)?;
            records_keep_every_field(&client, &kafka)?;
            transactions_end_or_stay_open(&client, &kafka)?;
        }
    }
    Ok(())
}

fn codecs_reach_the_log(client: &Client, kafka: &KafkaCluster) -> ClientResult<()> {
    let topic = kafka.unique_topic("codecs", 1, &[]);
    for codec in CODECS {
        let producer = client.producer(&kafka.bootstrap(), &[("compression.type", codec)]);
        producer.send(&topic, &Record::generate(0, 0..20, 200))?;
    }
    let fetched = fetch_all_batches(&kafka.bootstrap(), &topic, 0);
    let mut codecs: Vec<_> = fetched.iter().map(|batch| batch.header.attributes & 7).collect();
    codecs.dedup();
    assert_eq!(codecs, [0, 1, 2, 3, 4]);
    Ok(())
}

fn offsets(records: &[ConsumedRecord]) -> Vec<i64> {
    records.iter().map(|record| record.offset).collect()
}

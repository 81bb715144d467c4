mod common;

use common::{assert_refused, properties};
use odraz_settings::*;

/// The rows of one kind among the answers that `data/Record.java` took from a Kafka 4.4 broker.
fn kafka(kind: &str) -> Vec<Vec<&'static str>> {
    let rows = include_str!("data/kafka-4.4.tsv").lines().map(|line| line.split('\t').collect::<Vec<_>>());
    rows.filter(|row| row[0] == kind).map(|row| row[1..].to_vec()).collect()
}

fn source_name(source: ConfigSource) -> &'static str {
    match source.code() {
        1 => "DYNAMIC_TOPIC_CONFIG",
        4 => "STATIC_BROKER_CONFIG",
        5 => "DEFAULT_CONFIG",
        other => panic!("unexpected source {other}"),
    }
}

#[test]
fn accepts_the_values_that_kafka_accepts() {
    let probes = kafka("probes")[0][0];
    assert_eq!(kafka("accepts").len() + 4, TOPIC_KEYS.len());
    for row in kafka("accepts") {
        let is_valid =
            |probe: &&str| validate_topic_configs(&[(row[0].into(), (*probe).into())].into()).is_ok();
        assert_eq!(probes.split('|').filter(is_valid).collect::<Vec<_>>().join("|"), row[1], "{}", row[0]);
    }
}

#[test]
fn describes_a_topic_as_kafka_does() {
    let own = properties("cleanup.policy=compact, delete;min.cleanable.dirty.ratio=1;segment.ms=7");
    let node =
        properties("log.retention.hours=2;log.roll.ms=5000;log.roll.hours=3;message.max.bytes=2000000");
    let mut described = describe_topic(&own, &node);
    described.retain(|key| !key.def.name.contains("mirror"));
    assert_eq!(described.len(), kafka("describes").len());
    for (key, row) in described.into_iter().zip(kafka("describes")) {
        let kind = format!("{:?}", key.def.kind).to_uppercase();
        assert_eq!([key.def.name, &kind, &key.value.unwrap()], row[..3]);
        // Kafka's controller stores a cluster-wide value for this key by itself.
        if key.def.name != "min.insync.replicas" {
            let synonym = |s: Synonym| format!("{}:{}={}", source_name(s.source), s.name, s.value.unwrap());
            let synonyms =
                format!("[{}]", key.synonyms.into_iter().map(synonym).collect::<Vec<_>>().join(", "));
            assert_eq!([source_name(key.source), &synonyms], row[3..], "{}", key.def.name);
        }
    }
}

#[test]
fn a_topics_value_wins_over_the_nodes_and_the_finest_unit_wins_there() {
    let retention_ms = |own, node| TopicSettings::resolve(&properties(own), &properties(node)).retention_ms;
    assert_eq!(retention_ms("", ""), 604_800_000);
    assert_eq!(retention_ms("", "log.retention.hours=-1"), -1);
    assert_eq!(retention_ms("", "log.retention.hours=1;log.retention.minutes=2"), 120_000);
    assert_eq!(retention_ms("", "log.retention.minutes=2;log.retention.ms=5"), 5);
    assert_eq!(retention_ms("retention.ms=9", "log.retention.ms=5"), 9);
    assert_eq!(retention_ms("retention.ms=soon", "log.retention.ms=5"), 5);
}

#[test]
fn values_from_an_older_source_are_stored_and_honoured() {
    let own = properties(
        "segment.bytes=1024;cleanup.policy=compact;compression.type=lz4;message.timestamp.type=LogAppendTime",
    );
    assert_refused(
        validate_topic_configs(&own),
        "segment.bytes: '1024' is not valid; write at least 1048576",
    );
    assert!(own.iter().all(|(key, value)| is_storable_topic_config(key, value)));
    let expected = TopicSettings {
        segment_bytes: 1024,
        delete: false,
        compact: true,
        compression: Compression::Lz4,
        log_append_time: true,
        ..TopicSettings::default()
    };
    assert_eq!(TopicSettings::resolve(&own, &Properties::new()), expected);
    let unfit =
        "remote.storage.enable=TRUE;message.format.version=2.1;segment.bytes=big;cleanup.policy=shred";
    assert!(!properties(unfit).iter().any(|(key, value)| is_storable_topic_config(key, value)));
}

#[test]
fn compaction_lags_must_be_in_order() {
    let configs = properties("min.compaction.lag.ms=2;max.compaction.lag.ms=1");
    assert_refused(validate_topic_configs(&configs), "above max.compaction.lag.ms");
}

#[test]
fn keys_that_decide_which_data_lives_are_topic_keys() {
    assert_eq!(TOPIC_KEYS.iter().filter(|def| decides_which_data_lives(def.name)).count(), 8);
    assert!(decides_which_data_lives("retention.ms") && !decides_which_data_lives("flush.ms"));
}

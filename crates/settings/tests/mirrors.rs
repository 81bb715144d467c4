mod common;

use std::time::Duration;

use common::{assert_refused, properties};
use odraz_settings::*;

fn mirror(text: &str) -> Result<MirrorSettings, SettingsError> {
    MirrorSettings::parse(&properties(&format!("bootstrap.servers=source:9092;{text}")))
}

#[test]
fn a_new_mirror_copies_nothing_until_told() {
    let settings = mirror("").unwrap();
    assert!(settings.topics_include.is_empty() && settings.topics_exclude.matches("__consumer_offsets"));
    assert!(settings.groups_include.matches("any group") && settings.groups_exclude.is_empty());
    let unsynced = &settings.topic_properties_exclude;
    assert!(unsynced.matches("unclean.leader.election.enable") && unsynced.items().len() == 8);
    assert!(!unsynced.matches("min.insync.replicas") && !unsynced.matches("message.timestamp.type"));
    assert_eq!(
        (settings.start_from, settings.fetch_wait_max),
        (StartFrom::Earliest, Duration::from_millis(500))
    );
    let bootstrap = vec![Address::new("source", 9092)];
    assert_eq!(settings.client, ClientSettings { bootstrap, ..ClientSettings::default() });
    assert_eq!(settings.client.receive_buffer_bytes, None);
}

#[test]
fn given_values_are_read() {
    let settings = mirror(
        "start.from=1970-01-01T01:00:01+01:00;mode=ASYNC;security.protocol=plaintext;receive.buffer.bytes=4096;\
         deletion.delay.ms=7;fetch.max.bytes=9;source.cluster.id=abc",
    )
    .unwrap();
    assert_eq!(settings.start_from, StartFrom::Timestamp(1000));
    assert_eq!(settings.client.receive_buffer_bytes, Some(4096));
    assert_eq!((settings.deletion_delay, settings.fetch_partition_max_bytes), (Duration::from_millis(7), 9));
    assert_eq!(settings.source_cluster_id.as_deref(), Some("abc"));
}

#[test]
fn an_existing_client_file_is_accepted_with_notices_and_shows_no_secret() {
    let given = properties(
        "bootstrap.servers=a:1;acks=all;group.id=g;security.protocol=PLAINTEXT;ssl.key.password=hunter2;\
         basic.auth.user.info=me:hunter2;hunter2=",
    );
    let settings = MirrorSettings::parse(&given).unwrap();
    assert_eq!(
        settings.client.notices,
        [
            "these Kafka settings have no effect here: acks, group.id, ssl.key.password",
            "these unknown keys are ignored: basic.auth.user.info, (a line that is not a setting)"
        ]
    );
    let described = describe_mirror(&given);
    assert_eq!((described[0].value.as_deref(), described[0].source), (Some("a:1"), ConfigSource::Topic));
    assert!(!format!("{settings:?}{described:?}").contains("hunter2"));
}

#[test]
fn what_a_mirror_cannot_honour_is_refused() {
    for (text, words) in [
        ("security.protocol=sasl_ssl", "security.protocol: TLS and SASL are not supported yet"),
        ("security.protocol=tls", "one of PLAINTEXT"),
        ("security_protocol=SSL", "did you mean 'security.protocol'"),
        ("sasl.jaas.config=hunter2", "sasl.jaas.config: TLS and SASL"),
        ("mode=Sync", "not supported yet"),
        ("topic.include=a", "did you mean 'topics.include'"),
        ("mirror.topics.exclude=a", "did you mean 'topics.exclude'"),
        ("topics.include=*", "topics.include: '*'"),
        ("start.from=2026-01-31T09:00:00", "with its zone"),
        ("start.from=1969-12-31T23:59:59.999Z", "start.from"),
        ("request.timeout.ms=400", "below request.timeout.ms"),
        ("fetch.max.bytes=1 # small", "comment on a line of its own"),
        ("bootstrap.servers=", "needs its source"),
    ] {
        assert_refused(mirror(text), words);
    }
}

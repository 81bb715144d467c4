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
    assert!(!settings.is_synchronous && mirror("mode=Sync").unwrap().is_synchronous);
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
        ("security.protocol=sasl_ssl", "sasl.mechanism: set it to one of"),
        ("security.protocol=tls", "one of PLAINTEXT"),
        ("security_protocol=SSL", "did you mean 'security.protocol'"),
        ("sasl.jaas.config=hunter2", "sasl.jaas.config: it has no effect until you set security.protocol"),
        ("security.protocol=SSL;ssl.truststore.locaton=a", "did you mean 'ssl.truststore.location'"),
        ("security.protocol=SSL;ssl.crl.location=a", "unknown key 'ssl.crl.location'"),
        ("security.protocol=SSL;ssl.enabled.protocols=TLSv1,TLSv1.1", "add TLSv1.2 or TLSv1.3"),
        ("security.protocol=SSL;ssl.engine.factory.class=my.Factory", "cannot run here"),
        ("security.protocol=SSL;ssl.truststore.location=a;ssl.truststore.certificates=b", "keep only one"),
        ("security.protocol=SSL;ssl.keystore.certificate.chain=b", "needs its private key"),
        ("security.protocol=SSL;ssl.endpoint.identification.algorithm=\"\"", "nothing at all after the ="),
        ("mode=semi", "sync"),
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

#[test]
fn only_a_change_that_could_show_credentials_to_others_counts_as_exposure() {
    let plain = "bootstrap.servers=a:1,b:1;security.protocol=SASL_SSL;sasl.mechanism=PLAIN;sasl.username=u;sasl.password=p";
    let oauth = format!(
        "{plain};sasl.mechanism=OAUTHBEARER;sasl.oauthbearer.token.endpoint.url=https://a.example;\
         sasl.oauthbearer.client.id=i;sasl.oauthbearer.client.secret=s"
    );
    let unchecked = format!("{plain};ssl.endpoint.identification.algorithm=");
    for (old, change, exposure) in [
        (plain, "bootstrap.servers=b:1", None),
        (plain, "sasl.username=v;request.timeout.ms=900;topics.include=a", None),
        (&unchecked, "ssl.endpoint.identification.algorithm=https", None),
        (&oauth, "sasl.login.read.timeout.ms=5", None),
        (plain, "bootstrap.servers=a:2", Some("the address")),
        (plain, "security.protocol=SSL", Some("security.protocol")),
        (plain, "sasl.mechanism=SCRAM-SHA-256", Some("sasl.mechanism")),
        (plain, "ssl.ca.location=/a", Some("the trust store")),
        (&oauth, "sasl.oauthbearer.token.endpoint.url=http://a.example", Some("the token server")),
    ] {
        let (old, new) = (mirror(old).unwrap(), mirror(&format!("{old};{change}")).unwrap());
        assert_eq!(security::new_exposure(&old.client, &new.client), exposure, "{change}");
    }
}

#[test]
fn a_long_value_travels_in_parts_and_comes_back_whole() {
    let whole = Properties::from([("a".into(), "ž".repeat(200_000)), ("a.b".into(), String::new())]);
    let split = parts::split_long_values(&whole);
    assert!(split.values().all(|part| part.len() <= 32_767));
    assert!(parts::join_long_values(&split) == whole);
}

#[test]
fn unreadable_acl_rules_are_refused_but_do_not_stop_a_stored_mirror() {
    let pairs = [("bootstrap.servers", "source:9092"), ("acls.include", "*")];
    let properties = pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
    let refusal = MirrorSettings::parse(&properties).unwrap_err();
    let stored = MirrorSettings::parse_stored(&properties).unwrap();
    assert!(refusal.to_string().starts_with("acls.include") && stored.acls_include.is_empty());
    assert_eq!(stored.acl_fault, Some(refusal));
}

#[test]
fn an_address_may_have_a_scheme_that_the_protocol_lives_up_to() {
    let parse = |servers: &str| {
        let pairs = [("bootstrap.servers", servers), ("security.protocol", "SSL")];
        MirrorSettings::parse(&pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).into())
    };
    assert_eq!(parse("SSL://a:1,b:2").unwrap(), parse("a:1,b:2").unwrap());
    assert!(parse("SASL_SSL://a:1").unwrap_err().to_string().contains("security.protocol is SSL"));
}

#[test]
fn another_spelling_is_the_same_value_except_in_a_secret() {
    use odraz_settings::is_same_mirror_value as is_same;
    assert!(is_same("security.protocol", "sasl_ssl", "SASL_SSL"));
    assert!(is_same("skip.old.message.formats", "TRUE", "true"));
    assert!(!is_same("security.protocol", "SSL", "SASL_SSL"));
    assert!(!is_same("sasl.password", "secret", "secret "));
    assert!(!is_same("fetch.min.bytes", "one", "two"));
}

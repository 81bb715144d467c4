mod common;

use std::path::PathBuf;

use common::{assert_refused, properties};
use odraz_settings::*;

/// The keys with which Kafka ships for a single node.
const SINGLE_KAFKA: &str = "process.roles=broker,controller;node.id=1;\
    controller.quorum.bootstrap.servers=localhost:9093;listeners=PLAINTEXT://:9092,CONTROLLER://:9093;\
    inter.broker.listener.name=PLAINTEXT;controller.listener.names=CONTROLLER;\
    advertised.listeners=PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093;\
    listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL;\
    num.network.threads=3;num.io.threads=8;log.dirs=/tmp/kraft-combined-logs;num.partitions=1;\
    offsets.topic.replication.factor=1;log.retention.hours=168;log.segment.bytes=1073741824;";

fn node(text: &str) -> Result<NodeSettings, SettingsError> {
    NodeSettings::parse(&properties(text))
}

#[test]
fn without_settings_a_node_stays_on_loopback() {
    let settings = node("").unwrap();
    let bind = Address::new("127.0.0.1", 9092);
    assert_eq!(settings.listeners, [Listener { name: "PLAINTEXT".into(), bind, advertised: None }]);
    assert_eq!(settings.http, Some(Address::new("127.0.0.1", 8092)));
    assert_eq!(settings.log_dirs, [PathBuf::from("./odraz-data")]);
    assert_eq!((settings.node_id, settings.default_replication_factor), (1, None));
    assert!(settings.notices.is_empty() && (1..=4).contains(&settings.disk_threads));
}

#[test]
fn kafkas_single_node_file_gives_one_listener_and_one_notice() {
    let settings = node(&format!("{SINGLE_KAFKA}controller.quorum.voters=1@localhost:9093")).unwrap();
    let (bind, advertised) = (Address::new("0.0.0.0", 9092), Some(Address::new("localhost", 9092)));
    assert_eq!(settings.listeners, [Listener { name: "PLAINTEXT".into(), bind, advertised }]);
    let unused = "num.network.threads, offsets.topic.replication.factor";
    assert_eq!(settings.notices, [format!("these Kafka settings have no effect here: {unused}")]);
}

#[test]
fn flags_override_the_file() {
    let flags = ServeOverrides {
        data_dir: Some("d".into()),
        listen: Some("[::1]:0".into()),
        http: Some("OFF".into()),
    };
    let with_flags = |text| {
        let mut given = properties(text);
        flags.apply(&mut given);
        NodeSettings::parse(&given)
    };
    for text in ["", SINGLE_KAFKA] {
        let settings = with_flags(text).unwrap();
        assert_eq!((settings.listeners.len(), &settings.listeners[0].bind), (1, &Address::new("::1", 0)));
        assert_eq!((settings.http, settings.log_dirs), (None, vec!["d".into()]));
    }
    assert_refused(with_flags("listeners=SSL://:9093"), "listener.name.ssl.ssl.keystore.location");
}

#[test]
fn what_a_node_cannot_honour_is_refused() {
    for (text, words) in [
        ("listeners=A://:1", "write A:PLAINTEXT"),
        ("listeners=localhost:9092", "NAME://HOST:PORT"),
        ("listeners=C://:1;controller.listener.names=C", "none is for clients"),
        ("advertised.listeners=PLAINTEXT://0.0.0.0:9092", "clients cannot connect"),
        ("advertised.listeners=OTHER://a:1", "not in listeners"),
        ("authorizer.class.name=x", "cannot run here"),
        ("super.users=User:a", "everyone may do everything"),
        ("principal.builder.class=x", "Java classes"),
        ("authoriser.class.name=x", "did you mean 'authorizer.class.name'"),
        ("listener.name.a.ssl.key.password=hunter2", "no listener has this name"),
        ("controller.quorum.voters=1@a:1,2@b:1", "a voter needs a listener of its own"),
        ("controller.quorum.bootstrap.servers=a:1,b:1", "controller.quorum.voters instead"),
        ("process.roles=broker", "needs the list of voters"),
        ("log.dirs=a,b,a", "names a folder twice"),
        ("log.dirs=\"a\"", "without quotes"),
        ("log.retention.huors=1", "did you mean 'log.retention.hours'"),
        ("retention.ms=1", "did you mean 'log.retention.ms'"),
        ("log.retention.hours=0", "-1 for no limit"),
        ("message.max.bytes=1MB", "digits only"),
        ("node.id=1;broker.id=2", "differs from node.id"),
        ("http.listen=8092", "or off"),
    ] {
        assert_refused(node(text), words);
    }
}

#[test]
fn describes_the_values_in_force_and_keeps_no_foreign_value() {
    let settings =
        node("broker.id=7;compression.type=ZSTD;log.retention.hours=1;vendor.license=hunter2").unwrap();
    assert!(!format!("{settings:?}").contains("hunter2"));
    let described = describe_node(&settings);
    let entry = |name| {
        let key = described.iter().find(|key| key.def.name == name).unwrap();
        (key.value.as_deref(), key.source)
    };
    assert_eq!(entry("node.id").0, Some("7"));
    assert_eq!(entry("compression.type"), (Some("zstd"), ConfigSource::StaticBroker));
    assert_eq!(entry("log.retention.hours"), (Some("1"), ConfigSource::StaticBroker));
    assert_eq!(entry("log.retention.ms"), (None, ConfigSource::Default));
    assert_eq!(entry("message.max.bytes"), (Some("1048588"), ConfigSource::Default));
}

#[test]
fn every_node_key_that_a_topic_inherits_is_defined_once() {
    for name in TOPIC_KEYS.iter().flat_map(|def| def.broker_keys) {
        assert_eq!(NODE_KEYS.iter().filter(|def| def.name == *name).count(), 1, "{name}");
    }
}

#[test]
fn a_small_memory_limit_lowers_only_the_bounds_that_are_not_set() {
    let parse = |pairs: &[(&str, &str)]| {
        let pairs = pairs.iter().map(|(key, value)| (key.to_string(), value.to_string()));
        odraz_settings::NodeSettings::parse(&pairs.collect()).unwrap()
    };
    let small = parse(&[("memory.limit.bytes", "536870912"), ("mirror.backlog.memory.bytes", "268435456")]);
    assert_eq!((small.socket_request_max_bytes, small.largest_item_bytes), (64 << 20, 64 << 20));
    assert_eq!((small.request_memory_bytes, small.backlog_memory_bytes), (32 << 20, 256 << 20));
    assert_eq!(small.max_connections, 4096);
    let large = parse(&[("memory.limit.bytes", "17179869184")]);
    assert_eq!((large.socket_request_max_bytes, large.request_memory_bytes), (100 << 20, 256 << 20));
    assert_eq!(parse(&[("memory.limit.bytes", "33554432")]).backlog_memory_bytes, 4 << 20);
}

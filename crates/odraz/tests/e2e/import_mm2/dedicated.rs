//! The mm2.properties of the dedicated mode.

use serde_json::json;

use super::{Desk, assert_left};
use crate::support::*;

pub const SAMPLE: &str = include_str!("mm2.properties");

#[test]
fn each_flow_becomes_a_mirror_and_each_other_key_gets_its_reason() {
    let report = Desk::with(&[("file", SAMPLE)]).report(&["file"]);
    let [east, west] = &report["mirrors"].as_array().unwrap()[..] else { panic!("{report:#}") };
    assert_eq!([&east["name"], &west["name"]], ["east-to-dr", "west-to-dr"]);
    let expected = json!({
        "bootstrap.servers": "east-1:9093, east-2:9093",
        "security.protocol": "SSL",
        "ssl.keystore.location": "/etc/east-consumer.jks",
        "ssl.protocol": "TLSv1.2",
        "ssl.truststore.location": "/etc/all.jks",
        "topics.include": r"orders\..*|(audit|logs)-\d+",
        "topics.exclude": r"orders\.tmp,__.*,\..*,mm2.*\.internal,.*\.checkpoints\.internal,(.*\.)?dr\..+",
        "groups.include": ".*",
        "groups.exclude": "console-consumer-.*,connect-.*,__.*",
        "sync.groups.interval.ms": "10000",
        "topic.properties.exclude": r"min\.insync\.replicas",
    });
    assert_eq!(east["config"], expected);
    let expected = json!({
        "bootstrap.servers": "west-1:9092",
        "security.protocol": "PLAINTEXT",
        "fetch.max.bytes": "300000",
        "fetch.response.max.bytes": "2000000",
        "fetch.wait.max.ms": "200",
        "start.from": "latest",
        "topics.include": ".*",
        "topics.exclude": r"mm2.*\.internal,.*\.replica,__.*,\..*,mm2.*_internal,.*_checkpoints_internal",
        "groups.include": "billing,connect-.*",
        "groups.exclude": "console-consumer-.*,connect-.*,__.*",
        "acls.include": "",
        "sync.groups.interval.ms": "10000",
        "topic.properties.exclude": r"min\.insync\.replicas",
    });
    assert_eq!(west["config"], expected);
    assert_mentions(&east["differences"][0].to_string(), &["keep their names", "east.orders"]);
    assert_mentions(&east["differences"].to_string(), &["All ACLs", "Several clusters feed dr"]);
    assert!(!west["differences"].to_string().contains("names"));
    assert_left(
        &report,
        &[
            ("(line 48)", "spelling"),
            ("checkpoints.topic.replication.factor", "no checkpoints"),
            ("consumer.fetch.min.bytes", "lacks the prefix"),
            ("dr->east.topics", "not enabled"),
            ("dr.bootstrap.servers", "destination"),
            ("east->dr.consumer.ssl.truststore.location", "overrides"),
            ("east.admin.ssl.keystore.location", "one login"),
            ("east.request.timeout.ms", "does not pass it"),
            ("east.ssl.keystore.location", "overrides"),
            ("emit.heartbeats.interval.seconds", "heartbeats"),
            ("north.bootstrap.servers", "does not list"),
            ("offset.storage.replication.factor", "workers"),
            ("replication.factor", "default.replication.factor"),
            ("tasks.max", "tasks"),
            ("west->dr.consumer.fetch.max.bytes", "overrides"),
            ("west->dr.consumer.isolation.level", "transactions"),
            ("west->dr.producer.compression.type", "no producer"),
            ("west->dr.sync.topic.configs.enabled", "always follows"),
            ("west.consumer.client.rack", "leader"),
        ],
    );
}

#[test]
fn old_names_count_unless_the_new_one_is_there_and_references_stay_references() {
    let file = "clusters=A,B\nA.bootstrap.servers=a:1\nA->B.enabled=true\nB->A.enabled=true\nB.bootstrap.servers=b:1\n\
                topics.whitelist=x\ngroups.blacklist=y\nconfig.properties.blacklist=z\nconfig.properties.exclude=w\n\
                B->A.sync.group.offsets.enabled=false\n\
                config.providers=secrets\n\
                config.providers.secrets.class=org.apache.kafka.common.config.provider.FileConfigProvider\n\
                A.security.protocol=SASL_SSL\nA.sasl.jaas.config=${secrets:/run/absent:jaas}";
    let report = Desk::with(&[("file", file)]).report(&["file"]);
    let (there, back) = (&report["mirrors"][0], &report["mirrors"][1]);
    let keys = ["topics.include", "groups.exclude", "topic.properties.exclude", "sasl.jaas.config"];
    assert_eq!(keys.map(|key| &there["config"][key]), ["x", "y", "w", "${file:/run/absent:jaas}"]);
    assert_mentions(
        &there["differences"].to_string(),
        &["topics.whitelist is taken as topics", "B->A is enabled too"],
    );
    assert_eq!(back["config"]["groups.include"], "");
    assert_mentions(&back["differences"].to_string(), &["No group can resume"]);
    assert_left(&report, &[("config.properties.blacklist", "overrides")]);
}

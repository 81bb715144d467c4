//! Connectors of Kafka Connect.

use serde_json::{Value, json};

use super::{Desk, assert_left};
use crate::support::*;

fn connector(class: &str, more: Value) -> Value {
    let mut config = json!({
        "connector.class": format!("org.apache.kafka.connect.mirror.{class}"),
        "source.cluster.alias": "old",
        "target.cluster.alias": "new",
        "source.cluster.bootstrap.servers": "old:9092",
    });
    config.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    config
}

#[test]
fn the_source_and_checkpoint_connectors_make_one_mirror_however_connect_wraps_them() {
    let source = connector(
        "MirrorSourceConnector",
        json!({
            "topics": ["a", "b"], "tasks.max": 4, "sync.topic.acls.enabled": false, "errors.tolerance": null,
            "source.cluster.security.protocol": "SASL_SSL", "consumer.security.protocol": "SSL",
            "source.cluster.sasl.mechanism": "PLAIN", "source.consumer.ssl.truststore.password": "hunter2",
            "source.cluster.ssl.truststore.location": "/etc/trust.jks", "target.cluster.bootstrap.servers": "new:9092",
            "transforms": "mask", "replication.policy.separator": "-",
        }),
    );
    let groups =
        connector("MirrorCheckpointConnector", json!({"groups": "g.*", "sync.group.offsets.enabled": true}));
    let wrapped = |config: &Value| json!({"name": "any", "config": config, "tasks": []});
    let as_text =
        |(key, value): (&String, &Value)| format!("{key}={}\n", value.to_string().trim_matches('"'));
    let desk = Desk::with(&[
        ("others", &connector("MirrorCheckpointConnector", json!({"groups": "h.*"})).to_string()),
        ("bare", &source.to_string()),
        ("posted", &format!("\u{feff}{:#}", wrapped(&source)).replace('\n', "\r\n")),
        ("groups", &groups.as_object().unwrap().iter().map(as_text).collect::<String>()),
        ("array", &json!([wrapped(&groups), wrapped(&source)]).to_string()),
        ("joined", &format!("{source}\n{groups}\n")),
        ("expanded", &json!({"s": {"info": wrapped(&source)}, "c": {"info": wrapped(&groups)}}).to_string()),
    ]);
    let report = desk.report(&["bare", "groups"]);
    for files in [&["groups", "posted"][..], &["array"], &["joined"], &["expanded"]] {
        assert_eq!(desk.report(files), report, "{files:?}");
    }
    let [mirror] = &report["mirrors"].as_array().unwrap()[..] else { panic!("{report:#}") };
    let keys = ["bootstrap.servers", "security.protocol", "topics.include", "groups.include", "acls.include"];
    assert_eq!(keys.map(|key| &mirror["config"][key]), ["old:9092", "SSL", "a,b", "g.*", ""]);
    assert_eq!(mirror["hidden"], json!(["ssl.truststore.password"]));
    assert_mentions(&mirror["differences"].to_string(), &["old-orders", "No transform runs"]);
    assert_left(
        &report,
        &[
            ("replication.policy.separator", "never renames"),
            ("source.cluster.sasl.mechanism", "does not use it"),
            ("source.cluster.security.protocol", "overrides"),
            ("target.cluster.bootstrap.servers", "destination"),
            ("tasks.max", "tasks"),
            ("transforms", "never changes"),
        ],
    );
    assert_fails(&desk.import(&["bare", "groups", "others"]), 2, &["others", "two checkpoint connectors"]);
    let twice = desk.report(&["bare", "posted"]);
    assert_eq!([0, 1].map(|index| &twice["mirrors"][index]["name"]), ["old-to-new", "old-to-new-2"]);
}

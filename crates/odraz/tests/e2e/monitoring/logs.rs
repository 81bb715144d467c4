//! The log as JSON.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::support::*;

/// Every line must be an object with the three fixed keys.
#[track_caller]
fn parse(log: &str) -> Vec<Value> {
    let parse_line = |line| {
        let object: Value = serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"));
        assert!(["time", "level", "message"].iter().all(|key| object[key].is_string()), "{line}");
        object
    };
    log.lines().map(parse_line).collect()
}

#[test]
fn every_line_is_json_and_each_change_of_state_has_its_cause() -> Outcome {
    let (kafka, dir) = (kafka(), temp_dir("logs"));
    let (topic, file) = (filled_topic(&kafka, "logged", 10), dir.path().join("server.properties"));
    fs::write(&file, "num.network.threads=3\npassword.encoder.secret=hunter2\n")?;
    fs::set_permissions(&file, fs::Permissions::from_mode(0o644))?;
    let node = OdrazNode::start(ODRAZ, &["--log-format", "json", "--config", file.to_str().unwrap()]);
    let mut standby = Standby::on(node, &kafka.bootstrap(), &topic, &[]);
    standby.catch_up(&topic);
    standby.pause_topic(&topic);
    standby.steer("resume", &topic);
    standby.alter("mirror.replication.throttled.rate=5000000");
    standby.steer("failover", &topic);
    assert!(standby.terminate().success());

    let log = standby.stderr();
    assert_mentions(&log, &["chmod 600", "num.network.threads", "SIGTERM"]);
    assert!(!log.contains("hunter2"));
    let lines = parse(&log);
    let events = |name: &'static str| lines.iter().filter(move |line| line["event"] == name);
    assert!(
        events("mirror_altered").any(|line| line["keys"] == "mirror.replication.throttled.rate"),
        "{log}"
    );
    let changes: Vec<_> = events("partition_state").collect();
    for (before, change) in changes.iter().zip(&changes[1..]) {
        assert_eq!(change["from"], before["to"]);
        assert!(
            change["mirror"] == MIRROR && change["topic"] == *topic && change["partition"] == 0,
            "{change}"
        );
    }
    let mut causes =
        changes.iter().map(|change| (change["to"].as_str().unwrap(), change["cause"].as_str().unwrap()));
    let story = [
        ("MIRRORING", "aligned"),
        ("PAUSING", "paused"),
        ("MIRRORING", "resumed"),
        ("STOPPING", "failover"),
        ("STOPPED", "writes"),
    ];
    for (state, word) in story {
        assert!(
            causes.any(|(to, cause)| to == state && cause.contains(word)),
            "no {state} for {word}: {log}"
        );
    }
    Ok(())
}

#[test]
fn a_start_that_fails_says_so_in_json_and_a_wrong_format_is_refused() {
    let node = OdrazNode::new(ODRAZ, &["--set", "num.partitions=\"many\"\n"]);
    let failed = run(node.serve_command().env("ODRAZ_LOG_FORMAT", "JSON").env("ODRAZ_LOG", "off"));
    assert_fails(&failed, 2, &["num.partitions"]);
    assert_eq!(Vec::from_iter(parse(&failed.stderr).iter().map(|line| line["level"].clone())), ["error"]);

    let overridden = run(node.serve_command().env("ODRAZ_LOG_FORMAT", "json").args(["--log-format", "text"]));
    assert!(overridden.stderr.starts_with("error: "), "{overridden:?}");
    assert_fails(
        &run(node.serve_command().env("ODRAZ_LOG_FORMAT", "xml")),
        2,
        &["ODRAZ_LOG_FORMAT", "text or json"],
    );
    assert_fails(&run(node.serve_command().args(["--log-format", "xml"])), 2, &["text, json"]);
}

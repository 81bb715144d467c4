//! A source that is down, silent or forbidding never looks healthy, and copying goes on unaided afterwards.

use crate::support::*;

/// Waits for a problem in the status, which must leave the lag unknown and the last contact ageing.
#[track_caller]
fn wait_for_trouble(standby: &Standby, topic: &str) -> String {
    let row = standby.row(topic, |row| row.error_message.is_some());
    assert_eq!((&*row.state, row.lag, row.source_offset), ("MIRRORING", None, None));
    let age_ms = row.last_contact_ms.expect("the last contact is not shown");
    standby.row(topic, |row| row.last_contact_ms > Some(age_ms + 500)).error_message.unwrap()
}

#[test]
#[ignore = "slow"]
fn withdrawn_read_access_shows_beside_an_idle_healthy_topic() {
    let kafka = KafkaCluster::builder(Release::V4_4)
        .property("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")
        .property("allow.everyone.if.no.acl.found", "true")
        .start();
    let (idle, busy) = (filled_topic(&kafka, "idle", 7), filled_topic(&kafka, "busy", 10));
    let mut standby = Standby::start(&kafka.bootstrap(), ".*", &[]);
    standby.catch_up(".*");
    standby.restart();
    standby.row(&busy, |row| row.lag == Some(0));

    let change_acls = |change: &str| {
        // The grant keeps the topic visible. The denial wins over it for reading.
        let rule =
            "--allow-principal User:ANONYMOUS --deny-principal User:ANONYMOUS --operation Read --force";
        let line = format!("--bootstrap-server {} {change} --topic {busy} {rule}", kafka.bootstrap());
        kafka_tool("AclCommand", &Vec::from_iter(line.split(' '))).success();
    };
    change_acls("--add");
    assert_mentions(&wait_for_trouble(&standby, &busy), &["authorization", "READ", &busy]);
    let row = standby.row(&idle, |row| row.lag.is_some());
    assert_eq!((row.source_offset, row.lag, row.error_message), (Some(7), Some(0), None));

    change_acls("--remove");
    produce(&kafka, &busy, 0, 10..20);
    standby.assert_exact(&busy, 1);
    assert_eq!(standby.row(&busy, |row| row.lag == Some(0)).error_message, None);
}

#[test]
fn copy_is_served_while_the_source_is_down_cut_off_or_silent() {
    let mut kafka = KafkaCluster::builder(Release::V4_4).behind_proxies().start();
    let topic = filled_topic(&kafka, "outage", 10);
    let mut standby = Standby::with_copy(&kafka.bootstrap(), &topic, &[]);
    for (fault, numbers) in [(Proxy::cut as fn(&Proxy), 10..20), (Proxy::hold, 20..30)] {
        standby.row(&topic, |row| row.lag == Some(0));
        fault(kafka.proxy(1));
        produce(&kafka, &topic, 0, numbers);
        wait_for_trouble(&standby, &topic);
        kafka.proxy(1).heal();
        standby.assert_exact(&topic, 1);
    }

    let copied = standby.batches(&topic);
    kafka.kill_broker(1);
    assert_mentions(&wait_for_trouble(&standby, &topic), &[&kafka.bootstrap()]);
    assert_fails(&standby.cli(&["mirror", "wait", MIRROR, "--timeout", "1s"]), 1, &["timed out"]);
    assert!(standby.terminate().success());
    standby.restart();
    assert_same_batches(&copied, &standby.batches(&topic));
    assert_eq!(standby.row(&topic, |row| row.error_message.is_some()).lag, None);

    kafka.restart_broker(1);
    produce(&kafka, &topic, 0, 30..40);
    standby.assert_exact(&topic, 1);
}

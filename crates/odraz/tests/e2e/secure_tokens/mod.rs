//! Sources that want a token or a ticket: OAuth, and Kerberos in a build with the feature `gssapi`.

#[cfg(feature = "gssapi")]
mod kerberos;
mod oauth;

use crate::support::*;

/// Makes a broker log each login, and say whether it is a connection's first.
const LOG_LOGINS: &str = "-Dorg.slf4j.simpleLogger.log.org.apache.kafka.common.network.Selector=debug";

fn count_in_log(kafka: &KafkaCluster, text: &str) -> usize {
    kafka.log(1).matches(text).count()
}

/// Keeps records flowing into a topic until `is_done`.
fn produce_until(kafka: &KafkaCluster, topic: &str, description: &str, mut is_done: impl FnMut() -> bool) {
    let producer = java().producer(&kafka.direct_bootstrap(), &[]);
    wait_until(description, || {
        producer.send(topic, &Record::generate(0, 0..2, 100)).unwrap();
        is_done().then_some(())
    });
}

fn assert_copied(kafka: &KafkaCluster, node: &OdrazNode, mirror: &str, topic: &str) {
    catch_up(node, mirror, topic);
    assert_same_topic(&kafka.bootstrap(), &node.bootstrap(), topic, 1);
}

fn create(node: &OdrazNode, name: &str, source: &str, topic: &str, settings: &[String]) -> Output {
    create_mirror(node, name, source, topic, &settings.iter().map(String::as_str).collect::<Vec<_>>())
}

fn wait_for_error(node: &OdrazNode, mirror: &str, topic: &str, text: &str) {
    node.wait_for_row(mirror, (topic, 0), |row| {
        row.error_message.as_ref().is_some_and(|error| error.contains(text))
    });
}

#[cfg(not(feature = "gssapi"))]
#[test]
fn a_build_without_kerberos_says_how_to_get_it() {
    let node = OdrazNode::start(ODRAZ, &["--set", "mirror.allow.node.identity=true"]);
    let settings = ["security.protocol=SASL_PLAINTEXT", "sasl.kerberos.service.name=kafka"];
    let output = create_mirror(&node, MIRROR, &kafka().bootstrap(), "orders", &settings);
    assert_fails(&output, 1, &["no Kerberos", "--features gssapi"]);
}

//! The ways to reach a source that work.

use std::process::Command;
use std::time::{Duration, Instant};

use odraz_testkit::pki::STORE_PASSWORD;
use odraz_wire::messages::describe_configs::{DescribeConfigsRequest, DescribeConfigsResource};
use odraz_wire::mirror::MIRROR_RESOURCE_TYPE;

use super::*;

/// How long a login lasts on the listener `RENEWING`.
pub const SESSION: Duration = Duration::from_millis(1500);

pub fn each_kind_works_beside_the_others(kafka: &SecuredKafka, node: &OdrazNode) -> Outcome {
    let (authority, own) = (&kafka.authority, kafka.authority.client("mirror"));
    let mutual = || Settings::of(kafka, "SSL");
    let stores = |kind: &str, keys: &Path, trusted: &Path| {
        (mutual().with("ssl.keystore.type", kind).with("ssl.truststore.type", kind))
            .with_file("ssl.keystore.location", keys)
            .with("ssl.keystore.password", STORE_PASSWORD)
            .with_file("ssl.truststore.location", trusted)
            .with("ssl.truststore.password", STORE_PASSWORD)
    };
    // More than a string of the protocol holds, as when Java's own list is the base.
    let many: String = Authority::new("Another").certificate_pem.repeat(400);
    assert!(many.len() > 5 * i16::MAX as usize);
    let (token_id, hmac) = kafka.create_delegation_token();
    let token = jaas("SCRAM-SHA-512", &token_id, &hmac).replace(';', " tokenauth=\"true\";");
    let kinds = [
        ("pem", mutual().with_file("ssl.keystore.location", &own.pem_file).with("ssl.keystore.type", "PEM")),
        (
            "inline",
            Settings::new(&kafka.listener("SSL"), "ssl")
                .with("ssl.keystore.key", own.key_pem.trim())
                .with("ssl.keystore.certificate.chain", own.certificate_pem.trim())
                .with("ssl.truststore.certificates", (many + &authority.certificate_pem).trim()),
        ),
        ("pkcs12", stores("PKCS12", &own.pkcs12(), &authority.pkcs12()).with("ssl.protocol", "TLSv1.2")),
        (
            "jks",
            stores("JKS", &own.jks("key-secret"), &authority.jks()).with("ssl.key.password", "key-secret"),
        ),
        (
            "unchecked-host",
            (Settings::new(&kafka.listener("MISNAMED"), "SSL").trusting(authority))
                .with("ssl.endpoint.identification.algorithm", ""),
        ),
        ("plain", Settings::of(kafka, "SASL_SSL").by_alice()),
        ("scram-256", Settings::of(kafka, "SASL_PLAINTEXT").login("SCRAM-SHA-256", SCRAM_USER)),
        ("scram-512", Settings::of(kafka, "SASL_SSL").login("SCRAM-SHA-512", SCRAM_USER)),
        (
            "token",
            Settings::of(kafka, "SASL_SSL")
                .with("sasl.mechanism", "SCRAM-SHA-512")
                .with("sasl.jaas.config", &token),
        ),
    ];
    let mut mirrors = Vec::new();
    for (name, settings) in &kinds {
        let topic = filled_topic(kafka, name, 500);
        settings.create(node, name, &topic);
        mirrors.push((name, topic));
    }
    kinds[1].1.run(node, &["alter", "inline"]).success();
    for (name, topic) in &mirrors {
        assert_copied(kafka, node, name, topic);
        assert_hides_secrets(&described(node, name));
    }
    assert!(!described(node, "token").contains(&hmac));
    assert_mentions(&described(node, "token"), &["SCRAM-SHA-512"]);
    for (name, _) in mirrors {
        node.cli(&["mirror", "failover", name, "--all"]).success();
    }
    Ok(())
}

fn described(node: &OdrazNode, mirror: &str) -> String {
    let resource = DescribeConfigsResource {
        resource_type: MIRROR_RESOURCE_TYPE,
        resource_name: mirror.to_owned(),
        configuration_keys: None,
    };
    let request =
        DescribeConfigsRequest { resources: vec![resource], include_synonyms: true, ..Default::default() };
    format!("{:?}", RawConnection::connect(&node.bootstrap()).call(&request, 4))
}

pub fn credentials_change_under_traffic(kafka: &SecuredKafka, node: &OdrazNode) {
    let topic = kafka.unique_topic("rotating", 1, &[]);
    let librdkafka_style = |(user, password): (&str, &str)| {
        let settings = Settings::of(kafka, "SASL_SSL").with("sasl.mechanisms", "SCRAM-SHA-256");
        settings.with("sasl.username", user).with("sasl.password", password)
    };
    kafka.set_scram_user("dave", "first-secret");
    librdkafka_style(("dave", "first-secret")).create(node, "rotating", &topic);
    let traffic = java().producer(&kafka.bootstrap(), &[]).start_traffic(&topic, 1);
    traffic.wait_for_more(50);
    catch_up(node, "rotating", &topic);

    // The old password stops working, so only connections with the new one can finish the copy.
    kafka.set_scram_user("dave", "second-secret");
    let alter = [
        "mirror",
        "alter",
        "rotating",
        "--set",
        "sasl.password=${env:NEW_PASSWORD}",
        "-b",
        &node.bootstrap(),
    ];
    run(Command::new(ODRAZ).args(alter).env("NEW_PASSWORD", "second-secret")).success();
    traffic.wait_for_more(50);
    catch_up(node, "rotating", &topic);
    librdkafka_style(SCRAM_USER).run(node, &["alter", "rotating"]).success();
    traffic.wait_for_more(50);
    traffic.stop();
    assert_copied(kafka, node, "rotating", &topic);
}

pub struct Renewing {
    topic: String,
    since: Instant,
}

pub fn start_renewing(kafka: &SecuredKafka, node: &OdrazNode) -> Renewing {
    let topic = filled_topic(kafka, "renewing", 10);
    let settings = Settings::new(&kafka.listener("RENEWING"), "SASL_SSL").trusting(&kafka.authority);
    settings.login("SCRAM-SHA-256", SCRAM_USER).create(node, "renewing", &topic);
    catch_up(node, "renewing", &topic);
    Renewing { topic, since: Instant::now() }
}

impl Renewing {
    /// The broker cuts off a connection that fetches after its session, and the node logs each that it loses.
    pub fn assert_never_cut_off(&self, kafka: &SecuredKafka, node: &OdrazNode) {
        wait_until("three sessions to pass", || (self.since.elapsed() > SESSION * 3).then_some(()));
        produce(kafka, &self.topic, 0, 10..20);
        assert_copied(kafka, node, "renewing", &self.topic);
        let log = node.stderr();
        let losses: Vec<_> = log.lines().filter(|line| line.contains("mirror renewing: lost")).collect();
        assert_eq!(losses, [""; 0]);
    }
}

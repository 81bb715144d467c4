//! Real clients on each kind of listener.

use odraz_testkit::logins::CLIENT_SECRET;
use odraz_testkit::secured::jaas;
use serde_json::json;

use super::*;

/// A listener, and the mechanism if it has SASL.
type Way = (&'static str, &'static str);

const WAYS: [Way; 6] = [
    ("SSL", ""),
    ("MUTUAL", ""),
    ("SASL_SSL", PLAIN),
    ("SASL_SSL", SCRAM_256),
    ("SASL_SSL", SCRAM_512),
    ("SASL_SSL", OAUTH),
];

struct ClientProperties(Vec<(&'static str, String)>);

impl ClientProperties {
    fn new(node: &Secured, kind: ClientKind, (listener, mechanism): Way, password: &str) -> Self {
        let is_java = kind == ClientKind::Java;
        let mut all = Vec::new();
        let mut set = |key, value: &str| all.push((key, value.to_owned()));
        set("security.protocol", if listener == "MUTUAL" { "SSL" } else { listener });
        let (authority, own) = (text(&node.authority.certificate_file), node.authority.client("app"));
        match (listener, is_java) {
            ("SASL_PLAINTEXT", _) => {}
            (_, false) => set("ssl.ca.location", authority),
            (_, true) => {
                set("ssl.truststore.type", "PEM");
                set("ssl.truststore.location", authority);
            }
        }
        if listener == "MUTUAL" && is_java {
            set("ssl.keystore.type", "PEM");
            set("ssl.keystore.location", text(&own.pem_file));
        } else if listener == "MUTUAL" {
            set("ssl.key.location", text(&own.key_file));
            set("ssl.certificate.location", text(&own.certificate_file));
        }
        match (mechanism, kind) {
            ("", _) => return Self(all),
            (OAUTH, ClientKind::FranzGo) => set("sasl.oauthbearer.token", &node.tokens.mint(USER, json!({}))),
            (OAUTH, ClientKind::Librdkafka) => {
                set("sasl.oauthbearer.method", "oidc");
                set("sasl.oauthbearer.token.endpoint.url", &node.tokens.token_url());
                set("sasl.oauthbearer.client.id", USER);
                set("sasl.oauthbearer.client.secret", CLIENT_SECRET);
            }
            (OAUTH, ClientKind::Java) => {
                let package = "org.apache.kafka.common.security.oauthbearer";
                let options =
                    format!("clientId=\"{USER}\" clientSecret=\"{CLIENT_SECRET}\" extension_trace=\"7\"");
                set("sasl.jaas.config", &format!("{package}.OAuthBearerLoginModule required {options};"));
                set(
                    "sasl.login.callback.handler.class",
                    &format!("{package}.OAuthBearerLoginCallbackHandler"),
                );
                set("sasl.oauthbearer.token.endpoint.url", &node.tokens.token_url());
            }
            (_, ClientKind::Java) => set("sasl.jaas.config", &jaas(mechanism, USER, password)),
            _ => {
                set("sasl.username", USER);
                set("sasl.password", password);
            }
        }
        set("sasl.mechanism", mechanism);
        Self(all)
    }

    fn pairs(&self) -> Vec<(&str, &str)> {
        self.0.iter().map(|(key, value)| (*key, value.as_str())).collect()
    }
}

fn new_topic(node: &OdrazNode) -> ClientResult<String> {
    let topic = unique_name("secured");
    java().admin(&node.bootstrap(), &[]).create_topic(&NewTopic::new(&topic, 1))?;
    Ok(topic)
}

/// The records fill several of the pieces in which a reply is encrypted.
fn assert_round_trip(node: &Secured, client: &Client, way: Way) -> Outcome {
    eprintln!("{:?} on {way:?}", client.kind());
    let (properties, address) =
        (ClientProperties::new(node, client.kind(), way, PASSWORD), node.address(way.0));
    let (topic, records) = (new_topic(node)?, Record::generate(0, 0..30, 20_000));
    client.producer(&address, &properties.pairs()).send(&topic, &records)?;
    let mut consumer = client.consumer(&address, &properties.pairs());
    consumer.assign(&topic, [0], Start::Earliest)?;
    let read = consumer.read_at_least(records.len())?;
    assert!(read.iter().map(|record| &record.value).eq(records.iter().map(|record| &record.value)));
    Ok(())
}

#[test]
fn each_way_in_works_with_one_client() -> Outcome {
    let node = Secured::start(&[]);
    for (way, kind) in WAYS.into_iter().zip(ClientKind::ALL.into_iter().rev().cycle()) {
        assert_round_trip(&node, &Client::shared(kind), way)?;
    }
    Ok(())
}

#[test]
#[ignore = "full matrix"]
fn each_way_in_works_with_every_client_and_with_tls_1_2() -> Outcome {
    let without_tls = [PLAIN, SCRAM_256, SCRAM_512, OAUTH].map(|mechanism| ("SASL_PLAINTEXT", mechanism));
    let (node, older) = (Secured::start(&[]), Secured::start(&["ssl.enabled.protocols=TLSv1.2"]));
    for client in ClientKind::ALL.map(Client::shared) {
        WAYS.into_iter().chain(without_tls).try_for_each(|way| assert_round_trip(&node, &client, way))?;
        assert_round_trip(&older, &client, ("MUTUAL", ""))?;
    }
    Ok(())
}

#[test]
fn librdkafka_that_repeats_its_nonce_logs_in() -> Outcome {
    let (node, client) = (Secured::start(&[]), Client::start_librdkafka("2.6.0"));
    for mechanism in [PLAIN, SCRAM_256, SCRAM_512] {
        let properties = ClientProperties::new(&node, client.kind(), ("SASL_PLAINTEXT", mechanism), PASSWORD);
        client.producer(&node.sasl(), &properties.pairs()).send(&new_topic(&node)?, &[Record::new("in")])?;
    }
    Ok(())
}

#[test]
fn java_reports_a_wrong_password_instead_of_retrying() {
    let node = Secured::start(&[]);
    for mechanism in [PLAIN, SCRAM_512] {
        let properties =
            ClientProperties::new(&node, ClientKind::Java, ("SASL_PLAINTEXT", mechanism), "wrong");
        let error = java().admin(&node.sasl(), &properties.pairs()).list_topics().unwrap_err();
        assert_mentions(&error.0, &["SaslAuthenticationException", "Invalid username or password"]);
    }
}

#[test]
#[ignore = "full matrix"]
fn every_client_renews_its_session_under_traffic() -> Outcome {
    let mut node = Secured::start(&["connections.max.reauth.ms=3000"]);
    let mut command = node.serve_command();
    command.env("ODRAZ_LOG", "debug");
    node.launch(command);
    node.wait_until_ready();
    for (kind, mechanism) in ClientKind::ALL.into_iter().zip([OAUTH, SCRAM_512, SCRAM_256]) {
        let properties = ClientProperties::new(&node, kind, ("SASL_SSL", mechanism), PASSWORD);
        let topic = new_topic(&node)?;
        let traffic = Client::shared(kind)
            .producer(&node.address("SASL_SSL"), &properties.pairs())
            .start_traffic(&topic, 1);
        wait_until("three logins on one connection", || {
            let log = node.stderr();
            let logins = log
                .lines()
                .filter(|line| line.ends_with(mechanism))
                .filter_map(|line| line.split_once(" logged in "));
            let addresses: Vec<_> = logins.filter_map(|(start, _)| start.rsplit(' ').next()).collect();
            addresses
                .iter()
                .any(|one| addresses.iter().filter(|other| *other == one).count() >= 3)
                .then_some(())
        });
        traffic.stop().assert_all_in(&read(
            &java(),
            &node.bootstrap(),
            &topic,
            "read_uncommitted",
            Start::Earliest,
        )?);
    }
    Ok(())
}

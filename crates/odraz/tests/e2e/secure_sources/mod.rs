//! Mirrors of sources that are behind TLS and SASL.

mod commands;
mod guards;
mod logins;
mod mistakes;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use odraz_testkit::pki::{Authority, text};
use odraz_testkit::secured::{PLAIN_USERS, SecuredKafka, jaas};

use crate::support::*;

/// Every password of these tests has it, so that one search finds any that gets out.
const MARK: &str = "-secret";
const SCRAM_USER: (&str, &str) = ("carol", "carol-scram-secret");

for_releases!(a_secured_kafka_is_mirrored: V4_4; V3_9, V2_8, V2_1);

/// One test, as the parts share a broker that is costly to start.
fn a_secured_kafka_is_mirrored(release: Release) -> Outcome {
    let kafka = start_kafka(release);
    let mut node = OdrazNode::new(ODRAZ, &[]);
    let mut command = node.serve_command();
    command.env("ODRAZ_LOG", "debug");
    node.launch(command);
    node.wait_until_ready();

    let renewing = logins::start_renewing(&kafka, &node);
    logins::each_kind_works_beside_the_others(&kafka, &node)?;
    logins::credentials_change_under_traffic(&kafka, &node);
    mistakes::each_has_its_own_message(&kafka, &node);
    guards::stored_credentials_stay_with_their_source(&kafka, &node);
    guards::nodes_read_stores_only_where_allowed(&kafka)?;
    guards::the_startup_line_keeps_credentials_and_address_together(&kafka)?;
    renewing.assert_never_cut_off(&kafka, &node);
    assert_no_secret_shows(&node);
    Ok(())
}

fn start_kafka(release: Release) -> SecuredKafka {
    let builder = SecuredKafka::builder(release);
    let (expired, misnamed) = (builder.authority().expired(), builder.authority().wrong_host());
    let token_key = if release == Release::V2_1 { "master" } else { "secret" };
    let kafka = builder
        .property(&format!("delegation.token.{token_key}.key"), "for-tests")
        .property("connection.failed.authentication.delay.ms", "0")
        .listener("EXPIRED", "SSL")
        .certificate("EXPIRED", &expired)
        .listener("MISNAMED", "SSL")
        .certificate("MISNAMED", &misnamed)
        .listener("RENEWING", "SASL_SSL")
        .on_listener("RENEWING", "sasl.enabled.mechanisms", "SCRAM-SHA-256")
        .on_listener(
            "RENEWING",
            "scram-sha-256.connections.max.reauth.ms",
            &logins::SESSION.as_millis().to_string(),
        )
        .start();
    kafka.set_scram_user(SCRAM_USER.0, SCRAM_USER.1);
    kafka
}

/// A client's settings, as `KEY=VALUE`. A later one wins.
#[derive(Clone)]
struct Settings(Vec<String>);

impl Settings {
    fn new(address: &str, protocol: &str) -> Self {
        Self(Vec::new()).with("bootstrap.servers", address).with("security.protocol", protocol)
    }

    /// For a listener that is named after its protocol.
    fn of(kafka: &SecuredKafka, protocol: &str) -> Self {
        Self::new(&kafka.listener(protocol), protocol).trusting(&kafka.authority)
    }

    fn with(mut self, key: &str, value: &str) -> Self {
        self.0.push(format!("{key}={value}"));
        self
    }

    fn with_file(self, key: &str, path: &Path) -> Self {
        self.with(key, text(path))
    }

    fn trusting(self, authority: &Authority) -> Self {
        self.with_file("ssl.truststore.location", &authority.certificate_file)
    }

    fn login(self, mechanism: &str, (user, password): (&str, &str)) -> Self {
        self.with("sasl.mechanism", mechanism).with("sasl.jaas.config", &jaas(mechanism, user, password))
    }

    fn by_alice(self) -> Self {
        self.login("PLAIN", PLAIN_USERS[0])
    }

    fn address(&self) -> &str {
        self.0.iter().rev().find_map(|line| line.strip_prefix("bootstrap.servers=")).unwrap()
    }

    /// As saved on Windows, and private.
    fn file(&self) -> tempfile::NamedTempFile {
        let file = tempfile::NamedTempFile::new().unwrap();
        let lines: String = self.0.iter().map(|line| line.replace('\n', " \\\r\n  ") + " \r\n").collect();
        fs::write(&file, format!("\u{feff}{lines}")).unwrap();
        file
    }

    /// Runs `odraz mirror ARGS --config FILE`. What it prints must hold no secret.
    fn run(&self, node: &OdrazNode, args: &[&str]) -> Output {
        let output = node.cli(&[&["mirror"], args, &["--config", text(self.file().path())]].concat());
        assert_hides_secrets(&format!("{output:?}"));
        output
    }

    /// A broker takes up a new user or token a moment after it has confirmed it.
    fn create(&self, node: &OdrazNode, name: &str, topic: &str) {
        let quick = self.clone().with("fetch.backoff.ms", "200");
        let last = wait_until("the source to know the login", || {
            let output = quick.run(node, &["create", name, "--topics", topic]);
            (!output.stderr.contains("login (")).then_some(output)
        });
        last.success();
    }
}

#[track_caller]
fn assert_hides_secrets(text: &str) {
    for mark in [MARK, "PRIVATE KEY", "MIGHAgEAMBMGByqGSM49"] {
        assert!(!text.contains(mark), "{mark} shows in: {text}");
    }
}

#[track_caller]
fn assert_copied(kafka: &SecuredKafka, node: &OdrazNode, mirror: &str, topic: &str) {
    catch_up(node, mirror, topic);
    assert_same_topic(&kafka.bootstrap(), &node.bootstrap(), topic, 1);
}

fn assert_no_secret_shows(node: &OdrazNode) {
    let printed = [&["mirror", "list"][..], &["mirror", "describe"], &["mirror", "describe", "--json"]]
        .map(|args| format!("{:?}", node.cli(args)));
    let pages = ["/", "/metrics"].map(|path| node.http_get(path).body);
    printed.iter().chain(&pages).chain([&node.stderr()]).for_each(|text| assert_hides_secrets(text));
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

//! Listeners with TLS and SASL, for clients and between nodes.

mod certificates;
mod clients;
mod cluster;
mod example;
mod limits;
mod logins;
pub mod talk;
mod tokens;
mod users;

use std::ops::{Deref, DerefMut};

use odraz_testkit::logins::{AUDIENCE, Algorithm, TokenServer};
use odraz_testkit::pki::{Authority, Identity, text};

use crate::support::*;

/// Of PLAIN and of both kinds of SCRAM.
const USER: &str = "alice";
const PASSWORD: &str = "alice-plain-secret";
const OTHER_PLAIN_USER: (&str, &str) = ("bob", "bob-plain-secret");

const PLAIN: &str = "PLAIN";
const SCRAM_256: &str = "SCRAM-SHA-256";
const SCRAM_512: &str = "SCRAM-SHA-512";
const OAUTH: &str = "OAUTHBEARER";

/// A node with the listeners SSL, MUTUAL, SASL_SSL and SASL_PLAINTEXT. The last two offer every mechanism.
struct Secured {
    node: OdrazNode,
    authority: Authority,
    identity: Identity,
    tokens: TokenServer,
}

impl Deref for Secured {
    type Target = OdrazNode;

    fn deref(&self) -> &OdrazNode {
        &self.node
    }
}

impl DerefMut for Secured {
    fn deref_mut(&mut self) -> &mut OdrazNode {
        &mut self.node
    }
}

impl Secured {
    /// `more` overrides the usual settings.
    fn start(more: &[&str]) -> Secured {
        let (authority, tokens) =
            (Authority::new("The nodes' authority"), TokenServer::start(Algorithm::Es256));
        let identity = authority.server();
        let mut settings = store_settings(&authority, &identity);
        for listener in ["SASL_SSL", "SASL_PLAINTEXT"] {
            let mut plain = plain_settings(listener, &[(USER, PASSWORD), OTHER_PLAIN_USER]);
            plain.retain(|setting| setting.contains("jaas"));
            settings.extend(plain);
        }
        settings.extend(token_settings(&tokens));
        settings.extend([
            "listener.security.protocol.map=MUTUAL:SSL".to_owned(),
            "listener.name.mutual.ssl.client.auth=required".to_owned(),
            format!("sasl.enabled.mechanisms={PLAIN},{SCRAM_256},{SCRAM_512},{OAUTH}"),
            format!("sasl.scram.first.user={USER}"),
            format!("sasl.scram.first.password={PASSWORD}"),
            "connection.failed.authentication.delay.ms=0".to_owned(),
        ]);
        settings.extend(more.iter().map(|&setting| setting.to_owned()));
        let node = OdrazNode::start_with_listeners(
            ODRAZ,
            &["SSL", "MUTUAL", "SASL_SSL", "SASL_PLAINTEXT"],
            &settings,
        );
        Secured { node, authority, identity, tokens }
    }

    /// The address of SASL_PLAINTEXT.
    fn sasl(&self) -> String {
        self.address("SASL_PLAINTEXT")
    }
}

fn store_settings(authority: &Authority, identity: &Identity) -> Vec<String> {
    vec![
        format!("ssl.keystore.location={}", text(&identity.pem_file)),
        format!("ssl.truststore.location={}", text(&authority.certificate_file)),
    ]
}

fn token_settings(tokens: &TokenServer) -> Vec<String> {
    vec![
        format!("sasl.oauthbearer.jwks.endpoint.url={}", tokens.jwks_url()),
        format!("sasl.oauthbearer.expected.issuer={}", tokens.issuer()),
        format!("sasl.oauthbearer.expected.audience=other,{AUDIENCE}"),
    ]
}

/// Runs `odraz ARGS` against an address, with these lines as its `--command-config`.
fn cli_with(address: &str, lines: &[String], args: &[&str]) -> Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, lines.join("\n")).unwrap();
    run(std::process::Command::new(ODRAZ)
        .args(args)
        .args(["-b", address, "--command-config"])
        .arg(file.path()))
}

/// Waits until the node's log holds each phrase.
#[track_caller]
fn assert_logs(node: &OdrazNode, phrases: &[&str]) {
    for phrase in phrases {
        wait_until(&format!("`{phrase}` in the log"), || node.stderr().contains(phrase).then_some(()));
    }
}

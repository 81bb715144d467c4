//! Which of a connection's keys are credentials, and which changes would send them somewhere new.

use super::client::PROTOCOL_KEY;
use super::sasl::{Login, TokenSource};
use super::tls::TlsSettings;
use crate::key::find;
use crate::{CLIENT_KEYS, ClientSettings, Properties};

/// Hidden, as in Kafka, although nobody can log in with them.
const PUBLIC: [&str; 3] =
    ["ssl.truststore.certificates", "ssl.truststore.password", "ssl.keystore.certificate.chain"];

/// The keys that hold something to log in with, whether or not the protocol uses it now.
pub fn credential_keys(properties: &Properties) -> impl Iterator<Item = &str> {
    let given = properties.iter().filter(|(_, value)| !value.trim().is_empty()).map(|(key, _)| key.as_str());
    given.filter(|key| find(CLIENT_KEYS, key).is_some_and(|def| def.sensitive) && !PUBLIC.contains(key))
}

/// Whether a key says where to connect, how the connection is protected, or who logs in.
pub fn is_access_key(key: &str) -> bool {
    ["bootstrap.servers", PROTOCOL_KEY].contains(&key) || key.starts_with("ssl.") || key.starts_with("sasl.")
}

/// What, of all that differs in `new`, could show the credentials of `old` to someone else.
pub fn new_exposure(old: &ClientSettings, new: &ClientSettings) -> Option<&'static str> {
    if new.bootstrap.iter().any(|address| !old.bootstrap.contains(address)) {
        return Some("the address");
    }
    let (old, new) = (&old.security, &new.security);
    if old.protocol() != new.protocol() {
        return Some(PROTOCOL_KEY);
    }
    let of_tls = old.tls.as_ref().zip(new.tls.as_ref()).and_then(|(old, new)| weaker_tls(old, new));
    of_tls.or_else(|| old.login.as_ref().zip(new.login.as_ref()).and_then(|(old, new)| other_login(old, new)))
}

fn weaker_tls(old: &TlsSettings, new: &TlsSettings) -> Option<&'static str> {
    let trusted = |tls: &TlsSettings| tls.trust_store.clone().map(|store| store.certificates);
    if trusted(old) != trusted(new) {
        Some("the trust store")
    } else {
        (old.checks_host_name && !new.checks_host_name).then_some("the check of host names")
    }
}

fn other_login(old: &Login, new: &Login) -> Option<&'static str> {
    match (old, new) {
        _ if std::mem::discriminant(old) != std::mem::discriminant(new) => Some("sasl.mechanism"),
        (Login::OAuth(old), Login::OAuth(new)) => {
            let server = |source: &TokenSource| match source {
                TokenSource::Endpoint(server) => Some((server.url.clone(), server.tls.clone())),
                TokenSource::File(_) => None,
            };
            (server(&old.source) != server(&new.source)).then_some("the token server")
        }
        (Login::AwsMskIam(old), Login::AwsMskIam(new))
        | (Login::AwsOverOAuth(old), Login::AwsOverOAuth(new)) => {
            (old.role != new.role || old.region != new.region).then_some("the AWS role or region")
        }
        _ => None,
    }
}

//! What a listener asks of an OAUTHBEARER token.

use std::path::PathBuf;
use std::time::Duration;

use crate::SettingsError;
use crate::key::list_items;
use crate::security::sasl::{Jaas, file_of_url};
use crate::security::tls::TlsSettings;
use crate::values::Values;

const URL: &str = "sasl.oauthbearer.jwks.endpoint.url";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TokenRules {
    pub keys: KeySource,
    /// `None` takes any.
    pub issuer: Option<String>,
    /// Empty takes any.
    pub audiences: Vec<String>,
    pub subject_claim: String,
    pub clock_skew: Duration,
}

/// Where the JWKS is, and how often it is read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeySource {
    pub place: KeyPlace,
    pub refresh: Duration,
    pub backoff: Duration,
    pub max_backoff: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeyPlace {
    File(PathBuf),
    /// As in Kafka, its TLS is set by the `ssl.*` options of the login module, not by the listener's keys.
    Server {
        url: String,
        tls: Box<TlsSettings>,
    },
}

impl TokenRules {
    pub(super) fn parse(values: &Values, jaas: Option<&Jaas>) -> Result<Self, SettingsError> {
        let keys = KeySource {
            place: key_place(values.text(URL), jaas)?,
            refresh: values.millis("sasl.oauthbearer.jwks.endpoint.refresh.ms")?,
            backoff: values.millis("sasl.oauthbearer.jwks.endpoint.retry.backoff.ms")?,
            max_backoff: values.millis("sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms")?,
        };
        Ok(Self {
            keys,
            issuer: expected(values, "issuer")?.map(str::to_owned),
            audiences: expected(values, "audience")?
                .into_iter()
                .flat_map(list_items)
                .map(str::to_owned)
                .collect(),
            subject_claim: values.get("sasl.oauthbearer.sub.claim.name")?,
            clock_skew: Duration::from_secs(values.get("sasl.oauthbearer.clock.skew.seconds")?),
        })
    }
}

/// A provider signs tokens for many services, and often for many tenants, with the same keys.
fn expected<'a>(values: &Values<'a>, claim: &str) -> Result<Option<&'a str>, SettingsError> {
    let (key, waiver) =
        (format!("sasl.oauthbearer.expected.{claim}"), format!("sasl.oauthbearer.allow.unverified.{claim}"));
    match values.text(&key) {
        text if list_items(text).next().is_some() => Ok(Some(text)),
        _ if values.text(&waiver).eq_ignore_ascii_case("true") => Ok(None),
        _ => {
            Err(SettingsError::invalid(&key, format!("name the {claim} of the tokens, or set {waiver}=true")))
        }
    }
}

fn key_place(url: &str, jaas: Option<&Jaas>) -> Result<KeyPlace, SettingsError> {
    if let Some(path) = file_of_url(url) {
        return Ok(KeyPlace::File(path));
    }
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let host = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let is_web = ["http", "https"].iter().any(|known| known.eq_ignore_ascii_case(scheme));
    if !is_web || host.is_empty() || host.contains('@') || !url.bytes().all(|byte| byte.is_ascii_graphic()) {
        // The URL is not repeated, as it may hold a password.
        let problem = "no unsigned token is accepted, so name the provider's keys as https://HOST/PATH, without a \
                       user or spaces, or as file:PATH";
        return Err(SettingsError::invalid(URL, problem));
    }
    let options = jaas.into_iter().flat_map(|jaas| jaas.prefixed("ssl."));
    let options = options
        .map(|(name, value)| (format!("ssl.{}", name.to_ascii_lowercase()), value.expose().to_owned()));
    let tls =
        TlsSettings::parse(&options.collect()).map_err(|error| SettingsError::invalid(super::JAAS, error))?;
    Ok(KeyPlace::Server { url: url.to_owned(), tls: tls.into() })
}

//! An OAUTHBEARER login: where tokens come from, and when they are replaced.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::jaas::without_prefix;
use super::options::{Options, invalid};
use super::{JAAS_KEY, either};
use crate::key::list_items;
use crate::security::Secret;
use crate::security::tls::TlsSettings;
use crate::values::Values;
use crate::{Properties, SettingsError};

const URL_KEY: &str = "sasl.oauthbearer.token.endpoint.url";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OAuthLogin {
    pub source: TokenSource,
    /// Sent to the broker beside the token.
    pub extensions: BTreeMap<String, Secret>,
    pub refresh: Refresh,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TokenSource {
    Endpoint(Box<ClientCredentials>),
    /// A file that another program keeps fresh.
    File(PathBuf),
}

/// A token server, and how to ask it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientCredentials {
    pub url: String,
    pub client_id: String,
    pub client_secret: Secret,
    pub scope: Option<String>,
    /// Whether the ID and the secret are URL-encoded inside the `Authorization` header.
    pub encode_header: bool,
    /// The module's `ssl.*` options.
    pub tls: TlsSettings,
    pub connect_timeout: Duration,
    pub read_timeout: Duration,
}

/// Kafka's `sasl.login.refresh.*` and `sasl.login.retry.*`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refresh {
    /// Thousandths of a token's life after which it is replaced.
    pub window: u32,
    /// Up to so many thousandths are added at random.
    pub jitter: u32,
    pub min_period: Duration,
    pub buffer: Duration,
    pub backoff: Duration,
    pub max_backoff: Duration,
}

impl OAuthLogin {
    pub(super) fn parse<'a>(
        properties: &Properties,
        values: &Values<'a>,
        options: Options<'a>,
    ) -> Result<Self, SettingsError> {
        refuse_other_grants(properties, options)?;
        options.refuse_others(&["clientId", "clientSecret", "scope"], &["extension_", "ssl."])?;
        let url = values.text(URL_KEY);
        let source = match file_of_url(url) {
            Some(path) => TokenSource::File(path),
            None => TokenSource::Endpoint(ClientCredentials::parse(url, values, options)?.into()),
        };
        Ok(Self { source, extensions: extensions(values, options)?, refresh: Refresh::parse(values)? })
    }

    pub(super) fn files(&self) -> Vec<(&'static str, &Path)> {
        match &self.source {
            TokenSource::File(path) => vec![(URL_KEY, path)],
            TokenSource::Endpoint(endpoint) => {
                endpoint.tls.files().map(|(_, path)| (JAAS_KEY, path)).collect()
            }
        }
    }
}

/// The path of a `file:` URL. As in Kafka, percent signs stay as they are.
pub fn file_of_url(url: &str) -> Option<PathBuf> {
    let path = without_prefix(url.trim(), "file:")?;
    let after_host = without_prefix(path, "//localhost").filter(|rest| rest.starts_with('/'));
    Some(after_host.or(path.strip_prefix("//")).unwrap_or(path).into())
}

fn refuse_other_grants(properties: &Properties, options: Options) -> Result<(), SettingsError> {
    let instead = format!("use a client ID and secret, or put a token in a file and set {URL_KEY}=file:PATH");
    if options.prefixed("unsecuredLogin").next().is_some() {
        return Err(SettingsError::unsupported(
            JAAS_KEY,
            format!("Odraz makes no unsigned tokens; {instead}"),
        ));
    }
    let is_other = |key: &str, value: &str| match key.strip_prefix("sasl.oauthbearer.") {
        Some("grant.type") => !value.eq_ignore_ascii_case("client_credentials"),
        Some("config" | "metadata.authentication.type") => true,
        Some(rest) => rest.starts_with("assertion."),
        None => false,
    };
    match properties.iter().find(|(key, value)| is_other(key, value.trim())) {
        Some((key, _)) => Err(SettingsError::unsupported(
            key,
            format!("this way to get a token is not supported; {instead}"),
        )),
        None => Ok(()),
    }
}

impl ClientCredentials {
    fn parse<'a>(url: &str, values: &Values<'a>, options: Options<'a>) -> Result<Self, SettingsError> {
        // The URL is not repeated, as it may hold a password.
        let rest = without_prefix(url, "https://").or_else(|| without_prefix(url, "http://"));
        let authority = rest.and_then(|rest| rest.split(['/', '?', '#']).next()).unwrap_or_default();
        if authority.is_empty() || authority.contains('@') || !url.bytes().all(|byte| byte.is_ascii_graphic())
        {
            let problem =
                "set it to the token server as https://HOST/PATH, without a user or spaces, or to file:PATH";
            return Err(SettingsError::invalid(URL_KEY, problem));
        }
        // As in Kafka, a key wins over the module's option.
        let required = |key, librdkafka, name| {
            let given = either(values, key, librdkafka, |a, b| a == b)?.map(|(_, value)| value);
            given.or(options.text(name)).map(str::trim).ok_or_else(|| {
                SettingsError::invalid(key, format!("set it, or give {name}=\"...\" in {JAAS_KEY}"))
            })
        };
        let id = required(
            "sasl.oauthbearer.client.credentials.client.id",
            "sasl.oauthbearer.client.id",
            "clientId",
        )?;
        let secret = required(
            "sasl.oauthbearer.client.credentials.client.secret",
            "sasl.oauthbearer.client.secret",
            "clientSecret",
        )?;
        Ok(Self {
            url: url.to_owned(),
            client_id: id.to_owned(),
            client_secret: Secret::new(secret),
            scope: scope(values, options),
            encode_header: values.text("sasl.oauthbearer.header.urlencode").eq_ignore_ascii_case("true"),
            tls: endpoint_tls(options)?,
            connect_timeout: values.millis("sasl.login.connect.timeout.ms")?,
            read_timeout: values.millis("sasl.login.read.timeout.ms")?,
        })
    }
}

/// Only a plain space parts two scopes for a server.
fn scope<'a>(values: &Values<'a>, options: Options<'a>) -> Option<String> {
    let key = Some(values.text("sasl.oauthbearer.scope")).filter(|scope| !scope.is_empty());
    key.or(options.text("scope")).map(|scope| scope.split_whitespace().collect::<Vec<_>>().join(" "))
}

fn endpoint_tls(options: Options) -> Result<TlsSettings, SettingsError> {
    let key = |name: &str| format!("ssl.{}", name.to_ascii_lowercase());
    let properties = options.prefixed("ssl.").map(|(name, value)| (key(name), value.to_owned())).collect();
    TlsSettings::parse(&properties).map_err(invalid)
}

fn extensions<'a>(
    values: &Values<'a>,
    options: Options<'a>,
) -> Result<BTreeMap<String, Secret>, SettingsError> {
    const KEY: &str = "sasl.oauthbearer.extensions";
    let listed = list_items(values.text(KEY)).map(|item| (KEY, item.split_once('=').unwrap_or((item, ""))));
    let all = options.prefixed("extension_").map(|pair| (JAAS_KEY, pair)).chain(listed);
    all.map(|(key, (name, value))| {
        let (name, value) = (name.trim(), value.trim());
        // RFC 7628, section 3.1.
        let is_name =
            !name.is_empty() && name != "auth" && name.bytes().all(|byte| byte.is_ascii_alphabetic());
        let is_value = !value.is_empty() && value.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ');
        if is_name && is_value {
            return Ok((name.to_owned(), Secret::new(value)));
        }
        let problem = "an extension needs a name of letters only, other than 'auth', and a value in ASCII";
        Err(if key == KEY { SettingsError::invalid(KEY, problem) } else { invalid(problem) })
    })
    .collect()
}

impl Refresh {
    fn parse(values: &Values) -> Result<Self, SettingsError> {
        let thousandths = |key, min: f64, max: f64| match values.get::<f64>(key)? {
            share if (min..=max).contains(&share) => Ok((share * 1000.0).round() as u32),
            _ => Err(SettingsError::invalid(key, format!("write a number from {min} to {max}"))),
        };
        Ok(Self {
            window: thousandths("sasl.login.refresh.window.factor", 0.5, 1.0)?,
            jitter: thousandths("sasl.login.refresh.window.jitter", 0.0, 0.25)?,
            min_period: Duration::from_secs(values.get("sasl.login.refresh.min.period.seconds")?),
            buffer: Duration::from_secs(values.get("sasl.login.refresh.buffer.seconds")?),
            backoff: values.millis("sasl.login.retry.backoff.ms")?,
            max_backoff: values.millis("sasl.login.retry.backoff.max.ms")?,
        })
    }
}

//! How a client logs in with SASL: Kafka's `sasl.*` keys, and librdkafka's where they differ.

mod aws;
mod classes;
mod jaas;
mod kerberos;
mod keys;
mod oauth;
mod options;
mod password;

use std::fmt;
use std::path::Path;
use std::str::FromStr;

pub use aws::{AwsKeys, AwsLogin, AwsRole, is_aws_region};
pub use jaas::Jaas;
pub use kerberos::{KerberosLogin, Tickets};
pub use keys::SASL_CLIENT_KEYS;
pub use oauth::{ClientCredentials, OAuthLogin, Refresh, TokenSource, file_of_url};
pub use password::PasswordLogin;

use self::classes::{Handler, Module};
use self::options::Options;
use crate::error::quoted;
use crate::values::Values;
use crate::{Properties, SettingsError};

const JAAS_KEY: &str = "sasl.jaas.config";

/// A SASL mechanism.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mechanism {
    Plain,
    ScramSha256,
    ScramSha512,
    OAuthBearer,
    AwsMskIam,
    Gssapi,
}

impl Mechanism {
    pub const NAMES: &[&str] =
        &["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM", "GSSAPI"];

    /// As in a SaslHandshake request.
    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

impl fmt::Display for Mechanism {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl FromStr for Mechanism {
    type Err = SettingsError;

    fn from_str(text: &str) -> Result<Self, SettingsError> {
        [Self::Plain, Self::ScramSha256, Self::ScramSha512, Self::OAuthBearer, Self::AwsMskIam, Self::Gssapi]
            .into_iter()
            .find(|mechanism| mechanism.name().eq_ignore_ascii_case(text.trim()))
            .ok_or_else(|| {
                let names = Self::NAMES.join(", ");
                SettingsError::Malformed(format!("{} is no mechanism; write one of {names}", quoted(text)))
            })
    }
}

/// A mechanism with all that it needs to log in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Login {
    Plain(PasswordLogin),
    ScramSha256(PasswordLogin),
    ScramSha512(PasswordLogin),
    OAuth(Box<OAuthLogin>),
    AwsMskIam(Box<AwsLogin>),
    /// MSK's signed request, sent as an OAUTHBEARER token.
    AwsOverOAuth(Box<AwsLogin>),
    Kerberos(KerberosLogin),
}

impl Login {
    /// Reads the `sasl.*` keys, and no others. It reads no file and no environment variable.
    pub fn parse(properties: &Properties) -> Result<Self, SettingsError> {
        // Templates leave the keys that they have no value for empty.
        let mut properties = properties.clone();
        properties.retain(|_, value| !value.trim().is_empty());
        let values = Values::checked(SASL_CLIENT_KEYS, &properties)?;
        let jaas = match values.text(JAAS_KEY) {
            "" => None,
            text => Some(Jaas::parse(text).map_err(|error| SettingsError::invalid(JAAS_KEY, error))?),
        };
        let module = jaas.as_ref().map(Module::of).transpose()?;
        let handler = Handler::of(&values)?;
        let mechanism = mechanism(&values, module)?;
        classes::check_fit(mechanism, module, handler)?;
        let options = Options::new(jaas.as_ref());
        Ok(match mechanism {
            Mechanism::Plain => Self::Plain(PasswordLogin::parse(&values, options, mechanism)?),
            Mechanism::ScramSha256 => Self::ScramSha256(PasswordLogin::parse(&values, options, mechanism)?),
            Mechanism::ScramSha512 => Self::ScramSha512(PasswordLogin::parse(&values, options, mechanism)?),
            Mechanism::OAuthBearer if handler == Some(Handler::AwsOverOAuth) => {
                Self::AwsOverOAuth(AwsLogin::parse(&values, options)?.into())
            }
            Mechanism::OAuthBearer => Self::OAuth(OAuthLogin::parse(&properties, &values, options)?.into()),
            Mechanism::AwsMskIam => Self::AwsMskIam(AwsLogin::parse(&values, options)?.into()),
            Mechanism::Gssapi => Self::Kerberos(KerberosLogin::parse(&values, options)?),
        })
    }

    pub fn mechanism(&self) -> Mechanism {
        match self {
            Self::Plain(_) => Mechanism::Plain,
            Self::ScramSha256(_) => Mechanism::ScramSha256,
            Self::ScramSha512(_) => Mechanism::ScramSha512,
            Self::OAuth(_) | Self::AwsOverOAuth(_) => Mechanism::OAuthBearer,
            Self::AwsMskIam(_) => Mechanism::AwsMskIam,
            Self::Kerberos(_) => Mechanism::Gssapi,
        }
    }

    /// The files that the settings name and that a login would read, each with the key that names it.
    pub fn files(&self) -> Vec<(&'static str, &Path)> {
        match self {
            Self::OAuth(login) => login.files(),
            Self::Kerberos(login) => login.files(),
            _ => Vec::new(),
        }
    }

    /// If a login would use an identity of the machine and not one that the settings hold: which, in words.
    pub fn machine_identity(&self) -> Option<&'static str> {
        match self {
            Self::AwsMskIam(login) | Self::AwsOverOAuth(login) if login.keys.is_none() => {
                Some("the machine's AWS credentials")
            }
            Self::Kerberos(login) => login.machine_identity(),
            _ => None,
        }
    }

    /// The `http:` or `https:` address to which a login would send the client's secret.
    pub fn token_endpoint(&self) -> Option<&str> {
        match self {
            Self::OAuth(login) => match &login.source {
                TokenSource::Endpoint(endpoint) => Some(&endpoint.url),
                TokenSource::File(_) => None,
            },
            _ => None,
        }
    }
}

/// Kafka's default is GSSAPI whatever the module, which can only fail with another module.
fn mechanism(values: &Values, module: Option<Module>) -> Result<Mechanism, SettingsError> {
    if let Some((key, name)) = either(values, "sasl.mechanism", "sasl.mechanisms", str::eq_ignore_ascii_case)?
    {
        return name.parse().map_err(|error| SettingsError::invalid(key, error));
    }
    let missing = |choice| Err(SettingsError::invalid("sasl.mechanism", format!("set it to {choice}")));
    match module {
        Some(Module::Plain) => Ok(Mechanism::Plain),
        Some(Module::Scram) => missing("SCRAM-SHA-256 or SCRAM-SHA-512"),
        Some(Module::OAuth) => Ok(Mechanism::OAuthBearer),
        Some(Module::Aws) => Ok(Mechanism::AwsMskIam),
        Some(Module::Kerberos) => Ok(Mechanism::Gssapi),
        None if !values.text("sasl.kerberos.service.name").is_empty() => Ok(Mechanism::Gssapi),
        None => missing(&format!("one of {}, and give the login in {JAAS_KEY}", Mechanism::NAMES.join(", "))),
    }
}

/// The key that is set and its value, of two spellings of one setting.
fn either<'a>(
    values: &Values<'a>,
    java: &'static str,
    librdkafka: &'static str,
    same: fn(&str, &str) -> bool,
) -> Result<Option<(&'static str, &'a str)>, SettingsError> {
    match (values.text(java), values.text(librdkafka)) {
        ("", "") => Ok(None),
        ("", value) => Ok(Some((librdkafka, value))),
        (value, other) if other.is_empty() || same(value, other) => Ok(Some((java, value))),
        _ => {
            Err(SettingsError::invalid(librdkafka, format!("it differs from {java}; remove one of the two")))
        }
    }
}

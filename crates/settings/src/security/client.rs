//! How a client protects its connections, and proves who it is.

use std::path::Path;

use super::SecurityProtocol;
use super::sasl::Login;
use super::tls::TlsSettings;
use crate::spelling::{is_tls_or_sasl, normalised};
use crate::{Properties, SettingsError};

pub(crate) const PROTOCOL_KEY: &str = "security.protocol";

/// The default is plaintext without a login.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClientSecurity {
    pub tls: Option<TlsSettings>,
    pub login: Option<Login>,
}

impl ClientSecurity {
    /// Reads `security.protocol`, and the keys of what that switches on. It reads no file.
    pub fn parse(properties: &Properties) -> Result<Self, SettingsError> {
        let protocol = protocol_of(properties)?;
        Ok(Self {
            tls: protocol.uses_tls().then(|| TlsSettings::parse(properties)).transpose()?,
            login: protocol.uses_sasl().then(|| Login::parse(properties)).transpose()?,
        })
    }

    pub fn protocol(&self) -> SecurityProtocol {
        match (&self.tls, &self.login) {
            (None, None) => SecurityProtocol::Plaintext,
            (Some(_), None) => SecurityProtocol::Ssl,
            (None, Some(_)) => SecurityProtocol::SaslPlaintext,
            (Some(_), Some(_)) => SecurityProtocol::SaslSsl,
        }
    }

    /// Each file that connecting would read, after the key that names it.
    pub fn files(&self) -> impl Iterator<Item = (&'static str, &Path)> {
        self.tls.iter().flat_map(TlsSettings::files).chain(self.login.iter().flat_map(Login::files))
    }

    /// Whether `key` belongs to TLS or SASL, and the protocol leaves that out.
    pub(crate) fn leaves_out(&self, key: &str) -> bool {
        key.starts_with("ssl.") && self.tls.is_none() || key.starts_with("sasl.") && self.login.is_none()
    }
}

/// TLS and SASL keys are left over, not wanted, only where the file itself says PLAINTEXT.
fn protocol_of(properties: &Properties) -> Result<SecurityProtocol, SettingsError> {
    if let Some(name) = properties.get(PROTOCOL_KEY) {
        return name.parse().map_err(|error| SettingsError::invalid(PROTOCOL_KEY, error));
    }
    let mut given = properties.iter().filter(|(key, value)| is_tls_or_sasl(key) && !value.trim().is_empty());
    let Some((key, _)) = given.next() else { return Ok(SecurityProtocol::Plaintext) };
    let choice =
        if normalised(key).contains("sasl") { "SASL_SSL or SASL_PLAINTEXT" } else { "SSL or SASL_SSL" };
    Err(SettingsError::invalid(key, format!("it has no effect until you set {PROTOCOL_KEY} to {choice}")))
}

//! Kafka's `ssl.*` keys, which mean the same for a client and for a listener.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use super::Secret;
use crate::Kind::{List, Password, String as Text};
use crate::Validator::{Any, OneOf, SomeOf};
use crate::error::quoted;
use crate::key::{find, key, list_items, optional};
use crate::spelling::{names, nearest, normalised};
use crate::values::Values;
use crate::{KeyDef, Properties, SettingsError};

const STORE_TYPES: &[&str] = &["JKS", "PKCS12", "PEM"];
const PROTOCOLS: &[&str] = &["TLSv1.3", "TLSv1.2", "TLSv1.1", "TLSv1", "SSLv3", "SSLv2Hello"];

/// The keys that [`TlsSettings`] reads.
#[rustfmt::skip]
pub const TLS_KEYS: &[KeyDef] = &[
    optional("ssl.truststore.location", Text, Any, "The file of the certificates to trust. Without any, a client trusts those of the system."),
    optional("ssl.truststore.password", Password, Any, "The password of that file."),
    optional("ssl.truststore.type", Text, OneOf(STORE_TYPES), "The file's content decides, whichever of these is named."),
    optional("ssl.truststore.certificates", Password, Any, "The certificates to trust as PEM text, in place of a file."),
    optional("ssl.keystore.location", Text, Any, "The file of the own private key and its certificates."),
    optional("ssl.keystore.password", Password, Any, "The password of that file."),
    optional("ssl.keystore.type", Text, OneOf(STORE_TYPES), "The file's content decides, whichever of these is named."),
    optional("ssl.keystore.key", Password, Any, "The private key as PEM text, in place of a file."),
    optional("ssl.keystore.certificate.chain", Password, Any, "The certificates of that key as PEM text."),
    optional("ssl.key.password", Password, Any, "The password of the private key, if it has its own."),
    optional("ssl.ca.location", Text, Any, "librdkafka's name for `ssl.truststore.location`."),
    optional("ssl.key.location", Text, Any, "As in librdkafka, a PEM file in place of `ssl.keystore.key`."),
    optional("ssl.certificate.location", Text, Any, "As in librdkafka, a PEM file in place of `ssl.keystore.certificate.chain`."),
    key("ssl.endpoint.identification.algorithm", Text, "https", Any, "`https` checks that a broker's certificate names its host. Empty or `none` does not."),
    key("ssl.enabled.protocols", List, "TLSv1.2,TLSv1.3", SomeOf(PROTOCOLS), "The versions to allow. None before 1.2 is ever spoken."),
    key("ssl.protocol", Text, "TLSv1.3", OneOf(&["TLSv1.3", "TLSv1.2", "TLS", "SSL"]), "`TLSv1.2` keeps a client from offering 1.3."),
    optional("ssl.cipher.suites", List, Any, "The suites to allow, by Java's names. Only those with AES-GCM or ChaCha20 and forward secrecy are ever used."),
];

/// Keys that pick a part of Java, each with the values that mean what happens here anyway.
const JAVA_PARTS: &[(&str, &[&str])] = &[
    ("ssl.keymanager.algorithm", &["SunX509", "NewSunX509", "PKIX"]),
    ("ssl.trustmanager.algorithm", &["SunX509", "PKIX"]),
    ("ssl.provider", &["SunJSSE"]),
    ("ssl.secure.random.implementation", &["SHA1PRNG", "NativePRNG", "NativePRNGNonBlocking", "DRBG"]),
    ("ssl.engine.factory.class", &["org.apache.kafka.common.security.ssl.DefaultSslEngineFactory"]),
];

/// A listener reads these itself. Client files often carry them along, where Kafka ignores them too.
const LISTENER_KEYS: [&str; 4] =
    ["ssl.client.auth", "ssl.principal.mapping.rules", "ssl.allow.dn.changes", "ssl.allow.san.changes"];

/// The keys that say whom to trust.
pub const TRUST_STORE_KEYS: [&str; 5] = [
    "ssl.truststore.location",
    "ssl.truststore.password",
    "ssl.truststore.type",
    "ssl.truststore.certificates",
    "ssl.ca.location",
];

/// The keys that give the own key and certificates.
pub const KEY_STORE_KEYS: [&str; 8] = [
    "ssl.keystore.location",
    "ssl.keystore.password",
    "ssl.keystore.type",
    "ssl.keystore.key",
    "ssl.keystore.certificate.chain",
    "ssl.key.password",
    "ssl.key.location",
    "ssl.certificate.location",
];

/// Where keys or certificates are, and the setting that says so.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Material {
    pub setting: &'static str,
    pub place: Place,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    File(PathBuf),
    Inline(Secret),
}

/// The own private key and its certificates.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyStore {
    pub key: Material,
    /// `None` when the certificates are with the key.
    pub chain: Option<Material>,
    pub password: Option<Secret>,
    pub key_password: Option<Secret>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TrustStore {
    pub certificates: Material,
    pub password: Option<Secret>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TlsVersion {
    V1_2,
    V1_3,
}

/// Whether a listener asks for the certificates of its clients: `ssl.client.auth`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ClientAuth {
    #[default]
    None,
    Requested,
    Required,
}

impl FromStr for ClientAuth {
    type Err = SettingsError;

    fn from_str(text: &str) -> Result<Self, SettingsError> {
        match text.trim().to_ascii_lowercase().as_str() {
            "none" => Ok(Self::None),
            "requested" => Ok(Self::Requested),
            "required" => Ok(Self::Required),
            _ => Err(SettingsError::Malformed(format!(
                "{} is not valid; write none, requested or required",
                quoted(text)
            ))),
        }
    }
}

/// One end of TLS. Parsing reads no file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TlsSettings {
    pub key_store: Option<KeyStore>,
    /// `None` trusts what the system trusts.
    pub trust_store: Option<TrustStore>,
    pub checks_host_name: bool,
    /// Never empty.
    pub versions: Vec<TlsVersion>,
    pub client_offers_1_3: bool,
    /// Java's names in upper case. Empty allows all.
    pub cipher_suites: Vec<String>,
}

impl Default for TlsSettings {
    fn default() -> Self {
        Self::parse(&Properties::new()).expect("the defaults in the table are valid")
    }
}

impl TlsSettings {
    /// Reads the keys that start with `ssl.`, and refuses those that it cannot honour. Others are left alone.
    pub fn parse(properties: &Properties) -> Result<Self, SettingsError> {
        refuse_unknown(properties)?;
        // Templates leave the keys that they have no value for empty.
        let mut properties = properties.clone();
        properties.retain(|key, value| key.ends_with("identification.algorithm") || !value.trim().is_empty());
        let values = Values::checked(TLS_KEYS, &properties)?;
        let trusted =
            one_of(&values, &["ssl.truststore.location", "ssl.ca.location"], "ssl.truststore.certificates")?;
        let password = secret(&values, "ssl.truststore.password");
        Ok(Self {
            key_store: key_store(&values)?,
            trust_store: trusted.map(|certificates| TrustStore { certificates, password }),
            checks_host_name: checks_host_name(&values)?,
            versions: versions(&values)?,
            client_offers_1_3: !values.text("ssl.protocol").eq_ignore_ascii_case("TLSv1.2"),
            cipher_suites: list_items(values.text("ssl.cipher.suites"))
                .map(str::to_ascii_uppercase)
                .collect(),
        })
    }

    /// Each file that the settings name, after the key that names it.
    pub fn files(&self) -> impl Iterator<Item = (&'static str, &Path)> {
        let own = self.key_store.iter().flat_map(|store| [&store.key].into_iter().chain(&store.chain));
        own.chain(self.trust_store.iter().map(|store| &store.certificates)).filter_map(|material| {
            let Place::File(path) = &material.place else { return None };
            Some((material.setting, path.as_path()))
        })
    }
}

fn refuse_unknown(properties: &Properties) -> Result<(), SettingsError> {
    for (key, value) in properties.iter().filter(|(key, _)| normalised(key).starts_with("ssl.")) {
        let value = value.trim();
        if value.is_empty() || find(TLS_KEYS, key).is_some() || LISTENER_KEYS.contains(&key.as_str()) {
            continue;
        }
        match JAVA_PARTS.iter().find(|(name, _)| name == key) {
            Some((_, usual)) if usual.iter().any(|usual| usual.eq_ignore_ascii_case(value)) => {}
            Some(_) => {
                let problem =
                    format!("{} is a part of Java, and cannot run here; remove the key", quoted(value));
                return Err(SettingsError::unsupported(key, problem));
            }
            None => {
                let known = names(TLS_KEYS).chain(LISTENER_KEYS).chain(JAVA_PARTS.iter().map(|part| part.0));
                return Err(SettingsError::UnknownKey { key: key.clone(), suggestion: nearest(key, known) });
            }
        }
    }
    Ok(())
}

fn secret(values: &Values, key: &str) -> Option<Secret> {
    values.is_set(key).then(|| Secret::new(values.text(key)))
}

/// The one of several ways to give the same thing that is used, if any is.
fn one_of(
    values: &Values,
    files: &[&'static str],
    inline: &'static str,
) -> Result<Option<Material>, SettingsError> {
    let mut given = files.iter().copied().chain([inline]).filter(|key| values.is_set(key));
    let Some(setting) = given.next() else { return Ok(None) };
    if let Some(other) = given.next() {
        return Err(SettingsError::invalid(setting, format!("{other} is set too; keep only one of them")));
    }
    let text = values.text(setting);
    let place = match setting == inline {
        true => Place::Inline(Secret::new(text)),
        // An error about the file would show the text, which may be a private key.
        false if text.contains("-----BEGIN") => {
            return Err(SettingsError::invalid(
                setting,
                format!("this takes a path; give PEM text as {inline}"),
            ));
        }
        false => Place::File(text.into()),
    };
    Ok(Some(Material { setting, place }))
}

fn key_store(values: &Values) -> Result<Option<KeyStore>, SettingsError> {
    let key = one_of(values, &["ssl.keystore.location", "ssl.key.location"], "ssl.keystore.key")?;
    let chain = one_of(values, &["ssl.certificate.location"], "ssl.keystore.certificate.chain")?;
    if let (None, Some(chain)) = (&key, &chain) {
        let problem = "a certificate needs its private key; set ssl.keystore.key or ssl.key.location";
        return Err(SettingsError::invalid(chain.setting, problem));
    }
    let (password, key_password) =
        (secret(values, "ssl.keystore.password"), secret(values, "ssl.key.password"));
    Ok(key.map(|key| KeyStore { key, chain, password, key_password }))
}

fn checks_host_name(values: &Values) -> Result<bool, SettingsError> {
    const KEY: &str = "ssl.endpoint.identification.algorithm";
    match values.text(KEY).to_ascii_lowercase().as_str() {
        "https" => Ok(true),
        "" | "none" => Ok(false),
        _ => Err(SettingsError::invalid(
            KEY,
            format!("{} is not valid; write https, or nothing at all after the =", quoted(values.text(KEY))),
        )),
    }
}

fn versions(values: &Values) -> Result<Vec<TlsVersion>, SettingsError> {
    let enabled = list_items(values.text("ssl.enabled.protocols"));
    let versions: Vec<_> = [("TLSv1.3", TlsVersion::V1_3), ("TLSv1.2", TlsVersion::V1_2)]
        .into_iter()
        .filter(|(name, _)| enabled.clone().any(|item| item.eq_ignore_ascii_case(name)))
        .map(|(_, version)| version)
        .collect();
    if versions.is_empty() {
        let problem = "no version before 1.2 is spoken here; add TLSv1.2 or TLSv1.3";
        return Err(SettingsError::unsupported("ssl.enabled.protocols", problem));
    }
    Ok(versions)
}

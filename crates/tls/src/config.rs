//! rustls's configs from Kafka's settings.

use std::sync::Arc;

use odraz_settings::security::tls::{ClientAuth, KeyStore, TlsSettings, TlsVersion};
use rustls::client::Resumption;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::ServerName;
use rustls::server::NoServerSessionStorage;
use rustls::sign::SingleCertAndKey;
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, ServerConfig, SupportedCipherSuite, SupportedProtocolVersion};

use crate::TlsError;
use crate::stores::{Identity, trusted_certificates};
use crate::verify::{ClientVerifier, ServerVerifier, Trust};

/// For the end that connects.
pub fn client_config(settings: &TlsSettings) -> Result<Arc<ClientConfig>, TlsError> {
    let mut versions = settings.versions.clone();
    versions.retain(|version| settings.client_offers_1_3 || *version != TlsVersion::V1_3);
    if versions.is_empty() {
        return Err(TlsError::new(
            "ssl.protocol",
            "ssl.enabled.protocols leaves TLSv1.2 out; remove one key",
        ));
    }
    let (provider, versions) = provider(settings, &versions)?;
    let trust = match &settings.trust_store {
        Some(store) => Trust::of_store(trusted_certificates(store)?),
        None => Trust::of_system(),
    };
    let verifier = ServerVerifier { trust, checks_host_name: settings.checks_host_name };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(&versions)
        .map_err(no_suite)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match &settings.key_store {
        Some(store) => builder.with_client_cert_resolver(own_certificate(store)?),
        None => builder.with_no_client_auth(),
    };
    // A resumed session would skip the checks of a certificate that has expired since.
    config.resumption = Resumption::disabled();
    Ok(Arc::new(config))
}

/// For a listener. Call it again to take up renewed files.
pub fn server_config(settings: &TlsSettings, client_auth: ClientAuth) -> Result<Arc<ServerConfig>, TlsError> {
    let key_store = settings.key_store.as_ref().ok_or_else(|| {
        let problem = "a listener with TLS needs a private key and its certificate; name their file here";
        TlsError::new("ssl.keystore.location", problem)
    })?;
    let (provider, versions) = provider(settings, &settings.versions)?;
    let builder =
        ServerConfig::builder_with_provider(provider).with_protocol_versions(&versions).map_err(no_suite)?;
    let builder = match (client_auth, &settings.trust_store) {
        (ClientAuth::None, _) => builder.with_no_client_auth(),
        (_, Some(store)) => {
            let trust = Trust::of_store(trusted_certificates(store)?);
            builder.with_client_cert_verifier(Arc::new(ClientVerifier::new(trust, client_auth)))
        }
        // The system's authorities would let in anyone who has a public certificate.
        (_, None) => {
            let problem = "ssl.client.auth needs the authorities that sign the clients' certificates; name their file here";
            return Err(TlsError::new("ssl.truststore.location", problem));
        }
    };
    let mut config = builder.with_cert_resolver(own_certificate(key_store)?);
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    Ok(Arc::new(config))
}

/// A host name or an IP address, as a handshake wants it. `None` if no certificate could name it.
pub fn server_name(host: &str) -> Option<ServerName<'static>> {
    ServerName::try_from(host.trim_matches(['[', ']']).to_owned()).ok()
}

/// ring has no post-quantum key exchange, but it builds without CMake and its AES-GCM costs less.
#[allow(deprecated)]
pub(crate) fn cryptography() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn own_certificate(store: &KeyStore) -> Result<Arc<SingleCertAndKey>, TlsError> {
    Ok(Arc::new(Identity::load(store)?.certified.into()))
}

/// The allowed suites, and the allowed versions that have one.
fn provider(
    settings: &TlsSettings,
    versions: &[TlsVersion],
) -> Result<(Arc<CryptoProvider>, Vec<&'static SupportedProtocolVersion>), TlsError> {
    let mut provider = cryptography();
    let mut versions: Vec<_> =
        versions.iter().map(|version| if *version == TlsVersion::V1_3 { &TLS13 } else { &TLS12 }).collect();
    provider.cipher_suites.retain(|suite| versions.contains(&suite.version()));
    if !settings.cipher_suites.is_empty() {
        let offered = std::mem::take(&mut provider.cipher_suites);
        let named = |name: &String| offered.iter().copied().find(|suite| java_name(suite) == *name);
        provider.cipher_suites = settings.cipher_suites.iter().filter_map(named).collect();
        if provider.cipher_suites.is_empty() {
            let names = offered.iter().map(java_name).collect::<Vec<_>>().join(", ");
            let problem =
                format!("none of these is spoken here with the enabled protocols; add one of {names}");
            return Err(TlsError::new("ssl.cipher.suites", problem));
        }
    }
    versions.retain(|version| provider.cipher_suites.iter().any(|suite| suite.version() == *version));
    Ok((Arc::new(provider), versions))
}

fn java_name(suite: &SupportedCipherSuite) -> String {
    suite.suite().as_str().unwrap_or_default().replace("TLS13_", "TLS_")
}

fn no_suite(error: rustls::Error) -> TlsError {
    TlsError::new("ssl.cipher.suites", error.to_string())
}

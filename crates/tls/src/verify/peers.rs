//! The two verifiers that rustls calls during a handshake.

use odraz_settings::security::tls::ClientAuth;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::verify_tls13_signature_with_raw_key;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};

use super::plain_chain::limits_names;
use super::{ALGORITHMS, Role, Trust, has_signed, host, is_authority, parse};

const MAX_HINT_BYTES: usize = 16 << 10;

/// rustls's own checks of a handshake's signature would refuse a certificate of version 1.
macro_rules! signature_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let of_scheme = ALGORITHMS.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
            let algorithms = of_scheme.flat_map(|(_, algorithms)| *algorithms);
            match has_signed(&parse(certificate)?, algorithms, message, signed.signature()) {
                true => Ok(HandshakeSignatureValid::assertion()),
                false => Err(CertificateError::BadSignature.into()),
            }
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let key = parse(certificate)?.public_key().raw.to_vec();
            verify_tls13_signature_with_raw_key(message, &key.into(), signed, &ALGORITHMS)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            ALGORITHMS.supported_schemes()
        }
    };
}

#[derive(Debug)]
pub(crate) struct ServerVerifier {
    pub trust: Trust,
    pub checks_host_name: bool,
}

impl ServerVerifier {
    /// An authority's limits on names do not reach a common name, and public authorities do not check one.
    fn common_name_counts(&self, leaf: &CertificateDer, issuers: &[CertificateDer]) -> bool {
        let sent: Vec<_> = issuers.iter().chain([leaf]).map(|der| parse(der)).collect();
        let Ok(sent) = sent.into_iter().collect::<Result<Vec<_>, _>>() else { return false };
        let limiting_roots = self.trust.listed.iter().filter_map(|der| parse(der).ok()).filter(limits_names);
        let mut limiting_names = limiting_roots.map(|root| root.subject().as_raw().to_vec());
        !self.trust.listed.is_empty()
            && !sent.iter().any(limits_names)
            && !limiting_names.any(|root| sent.iter().any(|issued| issued.issuer().as_raw() == root))
    }
}

impl ServerCertVerifier for ServerVerifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.trust.check(leaf, issuers, Role::Server, now)?;
        if self.checks_host_name {
            host::check(&parse(leaf)?, host, self.common_name_counts(leaf, issuers))?;
        }
        Ok(ServerCertVerified::assertion())
    }

    signature_checks!();
}

#[derive(Debug)]
pub(crate) struct ClientVerifier {
    trust: Trust,
    is_required: bool,
    /// A Java client sends its certificate only if one of these has issued it.
    authorities: Vec<DistinguishedName>,
}

impl ClientVerifier {
    pub fn new(trust: Trust, client_auth: ClientAuth) -> Self {
        let mut authorities = Vec::new();
        for listed in trust.listed.iter().filter_map(|der| parse(der).ok()) {
            let name = if is_authority(&listed) { listed.subject() } else { listed.issuer() };
            authorities.push(DistinguishedName::from(name.as_raw().to_vec()));
        }
        // A handshake has room for 64 KiB of names. With none, a client sends whatever it has.
        if authorities.iter().map(|name| name.as_ref().len()).sum::<usize>() > MAX_HINT_BYTES {
            authorities.clear();
        }
        Self { authorities, trust, is_required: client_auth == ClientAuth::Required }
    }
}

impl ClientCertVerifier for ClientVerifier {
    fn client_auth_mandatory(&self) -> bool {
        self.is_required
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.authorities
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.trust.check(leaf, issuers, Role::Client, now).map(|()| ClientCertVerified::assertion())
    }

    signature_checks!();
}

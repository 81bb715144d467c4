//! Checks the certificate of the other end.
//!
//! webpki decides wherever it can. It knows only the certificates of the public web, so those that private
//! clusters also have, and that Java takes, are checked in [`plain_chain`].

mod host;
mod peers;
mod plain_chain;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::{CertificateDer, SignatureVerificationAlgorithm, UnixTime};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{CertificateError, Error, RootCertStore};
use x509_parser::asn1_rs::FromDer;
use x509_parser::certificate::X509Certificate;
use x509_parser::time::ASN1Time;
use x509_parser::x509::X509Version;

use crate::config::cryptography;

pub(crate) use peers::{ClientVerifier, ServerVerifier};

static ALGORITHMS: LazyLock<WebPkiSupportedAlgorithms> =
    LazyLock::new(|| cryptography().signature_verification_algorithms);

pub(crate) fn parse(der: &[u8]) -> Result<X509Certificate<'_>, CertificateError> {
    match X509Certificate::from_der(der) {
        Ok(([], certificate)) => Ok(certificate),
        _ => Err(CertificateError::BadEncoding),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Server,
    Client,
}

/// The certificates that one end trusts.
#[derive(Debug)]
pub(crate) struct Trust {
    roots: Arc<RootCertStore>,
    /// Those of a trust store. Empty for the system's, which vouch only for what webpki accepts.
    listed: Vec<CertificateDer<'static>>,
}

impl Trust {
    pub fn of_store(listed: Vec<CertificateDer<'static>>) -> Self {
        let authorities = listed.iter().filter(|der| parse(der).is_ok_and(|listed| is_authority(&listed)));
        Self { roots: roots(authorities.cloned().collect()), listed }
    }

    pub fn of_system() -> Self {
        static SYSTEM: LazyLock<Arc<RootCertStore>> =
            LazyLock::new(|| roots(rustls_native_certs::load_native_certs().certs));
        Self { roots: SYSTEM.clone(), listed: Vec::new() }
    }

    fn check(
        &self,
        der: &CertificateDer,
        issuers: &[CertificateDer],
        role: Role,
        now: UnixTime,
    ) -> Result<(), Error> {
        let leaf = parse(der)?;
        check_dates(&leaf, now)?;
        if self.listed.contains(der) {
            return Ok(plain_chain::check_purpose(&leaf, role)?);
        }
        if leaf.version() == X509Version::V1 || leaf.is_ca() {
            return Ok(plain_chain::check(&leaf, issuers, &self.listed, role, now)?);
        }
        match role {
            Role::Server => {
                let leaf = ParsedCertificate::try_from(der)?;
                verify_server_cert_signed_by_trust_anchor(&leaf, &self.roots, issuers, now, ALGORITHMS.all)
            }
            Role::Client => {
                let provider = Arc::new(cryptography());
                let verifier =
                    WebPkiClientVerifier::builder_with_provider(self.roots.clone(), provider).build();
                let verifier = verifier.map_err(|_| CertificateError::UnknownIssuer)?;
                verifier.verify_client_cert(der, issuers, now).map(drop)
            }
        }
    }
}

/// As in Java, a trusted certificate vouches only for itself unless it is marked as an authority, or is too old
/// to have marks.
fn is_authority(trusted: &X509Certificate) -> bool {
    trusted.version() == X509Version::V1 || trusted.is_ca()
}

fn roots(certificates: Vec<CertificateDer<'static>>) -> Arc<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    Arc::new(roots)
}

fn check_dates(certificate: &X509Certificate, time: UnixTime) -> Result<(), CertificateError> {
    let unix =
        |time: ASN1Time| UnixTime::since_unix_epoch(Duration::from_secs(time.timestamp().max(0) as u64));
    let (not_before, not_after) =
        (unix(certificate.validity().not_before), unix(certificate.validity().not_after));
    if time > not_after {
        Err(CertificateError::ExpiredContext { time, not_after })
    } else if time < not_before {
        Err(CertificateError::NotValidYetContext { time, not_before })
    } else {
        Ok(())
    }
}

/// Whether the key of `signer` made `signature` with one of `algorithms`.
fn has_signed<'a>(
    signer: &X509Certificate,
    algorithms: impl IntoIterator<Item = &'a &'static dyn SignatureVerificationAlgorithm>,
    message: &[u8],
    signature: &[u8],
) -> bool {
    let key = signer.public_key();
    let kind = crate::der::field(key.raw, 0);
    algorithms.into_iter().any(|algorithm| {
        kind == Some(algorithm.public_key_alg_id().as_ref())
            && algorithm.verify_signature(&key.subject_public_key.data, message, signature).is_ok()
    })
}

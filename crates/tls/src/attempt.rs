//! One handshake of a client, watched for whether the server asks for a certificate.
//!
//! Java gives the same alert for a certificate that is missing, has expired or is not trusted, and Kafka before 3.0
//! garbles even that. So the question, and a look at the own certificate, tell what went wrong.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustls::client::ResolvesClientCert;
use rustls::sign::CertifiedKey;
use rustls::{ClientConfig, SignatureScheme};
use tokio_rustls::TlsConnector;
use x509_parser::prelude::FromDer;
use x509_parser::time::ASN1Time;
use x509_parser::x509::X509Name;

use crate::Failure;
use crate::verify::parse;

pub struct Attempt {
    pub connector: TlsConnector,
    watch: Arc<Watch>,
}

#[derive(Debug)]
struct Watch {
    own: Arc<dyn ResolvesClientCert>,
    was_asked: AtomicBool,
}

impl ResolvesClientCert for Watch {
    fn resolve(&self, authorities: &[&[u8]], schemes: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.was_asked.store(true, Ordering::Relaxed);
        // As in Java. A broker that only requests a certificate refuses one that it does not know, and takes none.
        let own = self.own.resolve(authorities, schemes)?;
        (authorities.is_empty() || is_from_one_of(&own, authorities)).then_some(own)
    }

    fn has_certs(&self) -> bool {
        self.own.has_certs()
    }
}

/// The subject counts too, for a server that trusts the certificate itself.
fn is_from_one_of(own: &CertifiedKey, authorities: &[&[u8]]) -> bool {
    let text = |name: &X509Name| name.to_string().to_lowercase();
    let wanted: Vec<_> = authorities
        .iter()
        .filter_map(|der| X509Name::from_der(der).ok())
        .map(|(_, name)| text(&name))
        .collect();
    let mut chain = own.cert.iter().filter_map(|der| parse(der).ok());
    chain.any(|own| [own.issuer(), own.subject()].into_iter().any(|name| wanted.contains(&text(name))))
}

impl Attempt {
    pub fn new(config: &ClientConfig) -> Self {
        let watch =
            Arc::new(Watch { own: config.client_auth_cert_resolver.clone(), was_asked: false.into() });
        let mut config = config.clone();
        config.client_auth_cert_resolver = watch.clone();
        Self { connector: Arc::new(config).into(), watch }
    }

    pub fn was_asked_for_certificate(&self) -> bool {
        self.watch.was_asked.load(Ordering::Relaxed)
    }

    /// As [`Failure::of`], for an error of the handshake or of the first reply after it.
    pub fn failure(&self, error: &io::Error) -> Option<Failure> {
        use Failure::*;
        let failure = Failure::of(error)?;
        if !self.was_asked_for_certificate()
            || !matches!(failure, WantsCertificate | OursRefused | NothingInCommon | NotTls | Other(_))
        {
            return Some(failure);
        }
        let Some(own) = self.watch.own.resolve(&[], &[]) else { return Some(WantsCertificate) };
        let leaf = own.cert.first().and_then(|der| parse(der).ok());
        Some(if leaf.is_some_and(|leaf| leaf.validity().not_after < ASN1Time::now()) {
            OursExpired
        } else {
            OursRefused
        })
    }
}

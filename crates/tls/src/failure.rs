//! Why a handshake failed, in words that name the way out.

use std::io;

use rustls::pki_types::UnixTime;
use rustls::{AlertDescription, CertificateError, Error};
use x509_parser::time::ASN1Time;

const MAX_NAMES_SHOWN: usize = 8;

/// What went wrong, seen from either end. "Its" is the other end's.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("its certificate expired{0}; renew it, or check this machine's clock")]
    Expired(String),
    #[error("its certificate is not valid yet{0}; check the clocks of both machines")]
    NotValidYet(String),
    #[error(
        "its certificate is not trusted; put the authority that signed it into the trust store \
         (ssl.truststore.location)"
    )]
    Untrusted,
    #[error(
        "its certificate does not name the host {host}, but {names}; connect by a name that it has, or set \
         ssl.endpoint.identification.algorithm= (empty) to skip this check"
    )]
    WrongHost { host: String, names: String },
    #[error(
        "its certificate is not meant for this end of TLS; issue one with the usages serverAuth and clientAuth"
    )]
    WrongPurpose,
    #[error(
        "its certificate cannot be checked ({0}); issue an X.509 v3 certificate signed with SHA-256, \
         for an RSA key of at least 2048 bits or a P-256 key"
    )]
    Uncheckable(String),
    #[error("it sent no certificate, which ssl.client.auth=required asks for; give it a key store")]
    SentNoCertificate,
    #[error("it asks for a client certificate; set ssl.keystore.location to a key store that it trusts")]
    WantsCertificate,
    #[error("it refused our certificate, which has expired; renew the one in the key store")]
    OursExpired,
    #[error(
        "it refused our certificate; use one of an authority that it trusts, or add ours to its trust store"
    )]
    OursRefused,
    #[error(
        "the two ends share no TLS version or cipher suite; compare ssl.enabled.protocols and \
         ssl.cipher.suites, and allow TLSv1.2 or later with an ECDHE and AES-GCM suite"
    )]
    NothingInCommon,
    #[error("it does not speak TLS; check the port, and security.protocol")]
    NotTls,
    #[error("{0}")]
    Other(String),
}

impl Failure {
    /// The failure behind an error of a TLS stream. `None` for an error of the socket beneath it.
    pub fn of(error: &io::Error) -> Option<Self> {
        Some(match error.get_ref()?.downcast_ref::<Error>()? {
            Error::InvalidCertificate(problem) => Self::of_certificate(problem),
            Error::AlertReceived(alert) => Self::of_alert(*alert),
            Error::NoCertificatesPresented => Self::SentNoCertificate,
            Error::PeerIncompatible(_) => Self::NothingInCommon,
            Error::InvalidMessage(
                rustls::InvalidMessage::InvalidContentType | rustls::InvalidMessage::UnknownProtocolVersion,
            ) => Self::NotTls,
            other => Self::Other(other.to_string()),
        })
    }

    fn of_certificate(problem: &CertificateError) -> Self {
        use CertificateError::*;
        match problem {
            Expired => Self::Expired(String::new()),
            ExpiredContext { not_after, .. } => Self::Expired(format!(" on {}", date(*not_after))),
            NotValidYet => Self::NotValidYet(String::new()),
            NotValidYetContext { not_before, .. } => {
                Self::NotValidYet(format!(", only from {}", date(*not_before)))
            }
            // The signature is bad where another authority goes by the same name.
            UnknownIssuer | BadSignature => Self::Untrusted,
            NotValidForNameContext { expected, presented } => {
                let shown = presented
                    .iter()
                    .take(MAX_NAMES_SHOWN)
                    .map(|name| format!("{:.260}", name.escape_debug().to_string()));
                let names =
                    if presented.is_empty() { "none".into() } else { shown.collect::<Vec<_>>().join(", ") };
                Self::WrongHost { host: expected.to_str().into_owned(), names }
            }
            InvalidPurpose | InvalidPurposeContext { .. } => Self::WrongPurpose,
            UnsupportedSignatureAlgorithmContext { .. }
            | UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => {
                Self::Uncheckable("its signature is of a weak or unknown kind".into())
            }
            other => Self::Uncheckable(other.to_string()),
        }
    }

    fn of_alert(alert: AlertDescription) -> Self {
        use AlertDescription::*;
        match alert {
            CertificateRequired => Self::WantsCertificate,
            CertificateExpired => Self::OursExpired,
            BadCertificate
            | CertificateUnknown
            | CertificateRevoked
            | UnknownCA
            | UnsupportedCertificate
            | DecryptError => Self::OursRefused,
            HandshakeFailure | ProtocolVersion | InsufficientSecurity => Self::NothingInCommon,
            _ => Self::Other(format!("it ended TLS with the alert {alert:?}; its log may say why")),
        }
    }
}

fn date(time: UnixTime) -> String {
    let Ok(time) = ASN1Time::from_timestamp(time.as_secs() as i64) else { return "an unknown day".into() };
    let time = time.to_datetime();
    format!("{} {:02}:{:02} UTC", time.date(), time.hour(), time.minute())
}

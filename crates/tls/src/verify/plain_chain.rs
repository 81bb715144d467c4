//! Chains that end in a certificate which webpki will not look at: one of X.509 version 1, as `openssl x509 -req`
//! makes them, or one that is marked as an authority.
//!
//! Only plain chains pass. A constraint that is not checked here fails the chain.

use rustls::CertificateError;
use rustls::pki_types::{CertificateDer, UnixTime};
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::ParsedExtension;
use x509_parser::oid_registry::OID_X509_EXT_NAME_CONSTRAINTS;

use super::{ALGORITHMS, Role, check_dates, has_signed, is_authority, parse};

/// As in webpki. It bounds the signatures that a stranger can have checked.
const MAX_ISSUERS: usize = 6;

pub(super) fn check(
    leaf: &X509Certificate,
    issuers: &[CertificateDer],
    trusted: &[CertificateDer],
    role: Role,
    now: UnixTime,
) -> Result<(), CertificateError> {
    let trusted: Vec<_> = trusted.iter().filter_map(|der| parse(der).ok()).filter(is_authority).collect();
    let issuers: Vec<_> = issuers.iter().take(MAX_ISSUERS).filter_map(|der| parse(der).ok()).collect();
    let mut current = leaf;
    for authorities_below in 0..MAX_ISSUERS as u32 {
        check_dates(current, now)?;
        check_purpose(current, role)?;
        if let Some(root) = trusted.iter().find(|root| has_issued(root, current)) {
            return if limits_names(root) {
                Err(CertificateError::UnhandledCriticalExtension)
            } else {
                Ok(())
            };
        }
        current = (issuers.iter())
            .find(|issuer| may_issue(issuer, authorities_below) && has_issued(issuer, current))
            .ok_or(CertificateError::UnknownIssuer)?;
        if limits_names(current) {
            return Err(CertificateError::UnhandledCriticalExtension);
        }
    }
    Err(CertificateError::UnknownIssuer)
}

/// Refuses a certificate that is meant for something else, or that insists on what is not understood.
pub(super) fn check_purpose(certificate: &X509Certificate, role: Role) -> Result<(), CertificateError> {
    for extension in certificate.extensions() {
        match extension.parsed_extension() {
            ParsedExtension::ExtendedKeyUsage(usage) => {
                let has_role = if role == Role::Server { usage.server_auth } else { usage.client_auth };
                if !has_role && !usage.any {
                    return Err(CertificateError::InvalidPurpose);
                }
            }
            ParsedExtension::BasicConstraints(_)
            | ParsedExtension::KeyUsage(_)
            | ParsedExtension::SubjectAlternativeName(_) => {}
            ParsedExtension::ParseError { .. } => return Err(CertificateError::BadEncoding),
            _ if extension.critical => return Err(CertificateError::UnhandledCriticalExtension),
            _ => {}
        }
    }
    Ok(())
}

pub(super) fn limits_names(authority: &X509Certificate) -> bool {
    authority.extensions().iter().any(|extension| extension.oid == OID_X509_EXT_NAME_CONSTRAINTS)
}

fn may_issue(issuer: &X509Certificate, authorities_below: u32) -> bool {
    let Ok(Some(constraints)) = issuer.basic_constraints() else { return false };
    constraints.value.ca
        && constraints.value.path_len_constraint.is_none_or(|most| authorities_below <= most)
        && issuer.key_usage().is_ok_and(|usage| usage.is_none_or(|usage| usage.value.key_cert_sign()))
}

fn has_issued(issuer: &X509Certificate, certificate: &X509Certificate) -> bool {
    issuer.subject().as_raw() == certificate.issuer().as_raw()
        && has_signed(
            issuer,
            ALGORITHMS.all,
            certificate.tbs_certificate.as_ref(),
            &certificate.signature_value.data,
        )
}

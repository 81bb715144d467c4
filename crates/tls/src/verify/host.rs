//! Whether a certificate names the host that was dialled.

use std::net::IpAddr;

use rustls::CertificateError;
use rustls::pki_types::ServerName;
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::GeneralName;

use crate::subject::text;

/// As in Java, the common name stands in for a host name only, and only where no DNS name is listed.
/// That, and a `*` right under a top-level domain, count only for an authority that the user has chosen.
pub(super) fn check(
    certificate: &X509Certificate,
    host: &ServerName,
    is_private: bool,
) -> Result<(), CertificateError> {
    let listed = certificate.subject_alternative_name().map_err(|_| CertificateError::BadEncoding)?;
    let (mut names, mut addresses) = (Vec::new(), Vec::new());
    for name in listed.iter().flat_map(|listed| &listed.value.general_names) {
        match *name {
            GeneralName::DNSName(name) => names.push(name.to_owned()),
            GeneralName::IPAddress(bytes) => addresses.extend(address(bytes)),
            _ => {}
        }
    }
    if names.is_empty() && is_private {
        names
            .extend(certificate.subject().iter_common_name().last().and_then(|name| text(name.attr_value())));
    }
    let is_named = match host {
        ServerName::DnsName(host) => names.iter().any(|name| covers(name, host.as_ref(), is_private)),
        ServerName::IpAddress(host) => addresses.contains(&IpAddr::from(*host)),
        _ => false,
    };
    if is_named {
        return Ok(());
    }
    let names = names.into_iter().map(|name| format!("DNS:{name}"));
    let presented = names.chain(addresses.iter().map(|address| format!("IP:{address}"))).collect();
    Err(CertificateError::NotValidForNameContext { expected: host.to_owned(), presented })
}

fn address(bytes: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(bytes)
        .map(IpAddr::from)
        .or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from))
        .ok()
}

/// A `*` stands for the whole first label.
fn covers(name: &str, host: &str, is_private: bool) -> bool {
    let host = host.strip_suffix('.').unwrap_or(host);
    match (name.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((_, rest))) => {
            (is_private || domain.contains('.')) && domain.eq_ignore_ascii_case(rest)
        }
        _ => name.eq_ignore_ascii_case(host),
    }
}

#[cfg(test)]
mod tests {
    use super::covers;

    #[test]
    fn a_wildcard_covers_one_label() {
        assert!(covers("*.kafka.example", "B1.Kafka.Example.", false));
        assert!(covers("b1", "B1", false));
        for host in ["kafka.example", "a.b1.kafka.example", "b1.kafka.example.org", "b1"] {
            assert!(!covers("*.kafka.example", host, false), "{host}");
        }
        assert!(!covers("*.example", "kafka.example", false));
        assert!(covers("*.kafka", "b0.kafka", true));
        assert!(!covers("*", "b1", true));
    }
}

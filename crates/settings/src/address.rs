//! Host and port pairs, as people write them for Kafka.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

use crate::SettingsError;
use crate::error::quoted;
use crate::security::SecurityProtocol;

const MAX_HOST_BYTES: usize = 255;
const ANY_HOST: &str = "0.0.0.0";

/// A host name or IP address (IPv6 without brackets) and a port.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    pub fn new(host: impl Into<String>, port: u16) -> Self {
        Self { host: host.into(), port }
    }

    /// Whether the host stands for every interface, which can be bound but not advertised.
    pub fn is_wildcard(&self) -> bool {
        self.host.parse::<IpAddr>().is_ok_and(|ip| ip.is_unspecified())
    }

    /// Parses an address to listen on, where an empty host means every interface.
    pub(crate) fn parse_bind(text: &str) -> Result<Self, SettingsError> {
        match text.trim().strip_prefix(':') {
            Some(port) if !port.contains(':') => {
                Ok(Self::new(ANY_HOST, parse_port(port).map_err(|fix| not_an_address(text, fix))?))
            }
            _ => text.parse(),
        }
    }
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        Self::new(address.ip().to_string(), address.port())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}

impl FromStr for Address {
    type Err = SettingsError;

    fn from_str(text: &str) -> Result<Self, SettingsError> {
        split_host_and_port(text.trim()).map_err(|fix| not_an_address(text, fix))
    }
}

fn not_an_address(text: &str, fix: &str) -> SettingsError {
    // What stands before an `@` may be a password.
    let shown = text.rsplit_once('@').map_or(text.to_owned(), |(_, rest)| format!("...@{rest}"));
    SettingsError::Malformed(format!("{} is not an address: {fix}", quoted(shown.trim())))
}

fn split_host_and_port(text: &str) -> Result<Address, &'static str> {
    const IPV6_FIX: &str = "write an IPv6 address in brackets and add the port, as in [::1]:9092";
    if text.contains("://") || text.contains('@') {
        return Err("write only HOST:PORT, as in localhost:9092");
    }
    if let Some(rest) = text.strip_prefix('[') {
        let (host, port) = rest.split_once("]:").ok_or(IPV6_FIX)?;
        let (ip, zone) = host.split_once('%').unwrap_or((host, "0"));
        if ip.parse::<Ipv6Addr>().is_err() || !is_host_name(zone) {
            return Err(IPV6_FIX);
        }
        return Ok(Address::new(host, parse_port(port)?));
    }
    let (host, port) = text.rsplit_once(':').ok_or("write HOST:PORT, as in localhost:9092")?;
    if host.contains(':') {
        return Err(if host.contains([',', ';']) { "separate addresses with commas" } else { IPV6_FIX });
    }
    if !is_host_name(host.trim()) {
        return Err("put a host name or an IP address, without quotes, before the colon");
    }
    Ok(Address::new(host.trim(), parse_port(port)?))
}

fn is_host_name(host: &str) -> bool {
    (1..=MAX_HOST_BYTES).contains(&host.len()) && host.chars().all(crate::names::is_name_char)
}

fn parse_port(text: &str) -> Result<u16, &'static str> {
    text.trim().parse().map_err(|_| "the port must be a number up to 65535")
}

/// Parses addresses to connect to, separated by commas or spaces, each with an optional `PLAINTEXT://`.
pub fn parse_address_list(text: &str) -> Result<Vec<Address>, SettingsError> {
    parse_addresses_for(text, SecurityProtocol::Plaintext)
}

/// As [`parse_address_list`], where an address may also begin with a scheme that `protocol` lives up to.
pub fn parse_addresses_for(text: &str, protocol: SecurityProtocol) -> Result<Vec<Address>, SettingsError> {
    let mut addresses = Vec::new();
    for item in text.split(',').flat_map(str::split_whitespace) {
        let address: Address = without_scheme(item, protocol)?.parse()?;
        if address.port == 0 {
            return Err(not_an_address(item, "nothing can be reached on port 0; give the broker's port"));
        }
        addresses.push(address);
    }
    if addresses.is_empty() {
        return Err(SettingsError::Malformed("no address is given: write HOST:PORT[,HOST:PORT...]".into()));
    }
    Ok(addresses)
}

/// Kafka's clients accept any listener name here. One that asks for security must not be dropped.
fn without_scheme(item: &str, protocol: SecurityProtocol) -> Result<&str, SettingsError> {
    let Some((scheme, address)) = item.split_once("://") else { return Ok(item) };
    let scheme = scheme.to_ascii_lowercase();
    let asks_for_tls = ["ssl", "tls", "https"].iter().any(|secure| scheme.contains(secure));
    if (asks_for_tls && !protocol.uses_tls()) || (scheme.contains("sasl") && !protocol.uses_sasl()) {
        let fix = format!(
            "security.protocol is {}; set it in a file of client properties, or leave the scheme out",
            protocol.name()
        );
        return Err(not_an_address(item, &fix));
    }
    Ok(address.trim_end_matches('/'))
}

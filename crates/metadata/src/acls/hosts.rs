//! The host of an ACL: `*`, one address, or a range in CIDR notation.

use std::net::IpAddr;

use odraz_wire::acl::WILDCARD;

/// As in Kafka, any text without a slash is taken. One that is no address matches nobody.
pub fn is_valid(host: &str) -> bool {
    !host.contains('/') || range(host).is_some()
}

pub fn matches(host: &str, address: IpAddr) -> bool {
    let address = address.to_canonical();
    match (range(host), address) {
        _ if host == WILDCARD => true,
        (Some((base, prefix_bits)), _) => {
            let differences = left_aligned(base) ^ left_aligned(address);
            base.is_ipv4() == address.is_ipv4() && differences.leading_zeros() >= prefix_bits
        }
        (None, IpAddr::V4(address)) => host.parse() == Ok(address),
        // Kafka compares texts, and Java writes all eight groups. An ACL for `::1` has never applied there.
        (None, IpAddr::V6(address)) => host == address.segments().map(|group| format!("{group:x}")).join(":"),
    }
}

fn range(host: &str) -> Option<(IpAddr, u32)> {
    let (base, prefix_bits) = host.split_once('/')?;
    let (base, prefix_bits): (IpAddr, u32) = (base.parse().ok()?, prefix_bits.parse().ok()?);
    (prefix_bits <= if base.is_ipv4() { 32 } else { 128 }).then_some((base, prefix_bits))
}

fn left_aligned(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => u128::from(address.to_bits()) << 96,
        IpAddr::V6(address) => address.to_bits(),
    }
}

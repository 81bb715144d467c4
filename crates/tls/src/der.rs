//! The little of DER that no crate in use offers.

use x509_parser::asn1_rs::{Any, FromDer};

pub const INTEGER: u8 = 0x02;
pub const BIT_STRING: u8 = 0x03;
pub const OCTET_STRING: u8 = 0x04;
pub const SEQUENCE: u8 = 0x30;
/// Add the number of the field.
pub const EXPLICIT: u8 = 0xa0;

/// One value, whose content is `parts` in a row.
pub fn encode(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    let length = content.len().to_be_bytes();
    let length = &length[content.len().leading_zeros() as usize / 8..];
    match content.len() {
        short @ 0..0x80 => [&[tag, short as u8], &content[..]].concat(),
        _ => [&[tag, 0x80 | length.len() as u8], length, &content].concat(),
    }
}

/// The content of a field of a sequence, counted from 0.
pub fn field(sequence: &[u8], index: usize) -> Option<&[u8]> {
    let mut rest = Any::from_der(sequence).ok()?.1.data;
    for _ in 0..index {
        rest = Any::from_der(rest).ok()?.0;
    }
    Some(Any::from_der(rest).ok()?.1.data)
}

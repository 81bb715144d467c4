//! Requests and replies of any API and version, and the payloads of the consumer protocol.

use bytes::Bytes;
use odraz_wire::frame::RequestHeader;
use odraz_wire::{Decoder, Wire};

use super::apis::{CODECS, addressed};
use crate::codec::{check_round_trip, encode, filled};

pub fn request(input: &[u8]) {
    let frame = Bytes::copy_from_slice(input);
    match addressed(input) {
        Some((codec, _)) => check_round_trip(&frame, &codec.recode_request),
        None => drop(RequestHeader::decode(frame)),
    }
}

pub fn request_seeds() -> Vec<Vec<u8>> {
    CODECS.iter().flat_map(|codec| codec.versions().flat_map(codec.requests)).map(Vec::from).collect()
}

/// The key and the version that were asked for, then the frame.
pub fn reply(input: &[u8]) {
    if let Some((codec, version)) = addressed(input) {
        check_round_trip(&Bytes::copy_from_slice(&input[4..]), &|sent| {
            (codec.recode_response)(sent, version)
        });
    }
}

pub fn reply_seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for codec in CODECS {
        for version in codec.versions() {
            let asked = [codec.api.key.to_be_bytes(), version.to_be_bytes()].concat();
            seeds.extend((codec.responses)(version).map(|frame| [&asked[..], &frame].concat()));
        }
    }
    seeds
}

/// A version, then the body.
pub fn payload<T: Wire>(input: &[u8]) {
    let Some((&version, body)) = input.split_first() else { return };
    check_round_trip(&body.to_vec(), &|body| {
        let value = T::decode(&mut Decoder::new(body.clone().into(), version.into(), false)).ok()?;
        Some(encode(&value, version.into(), false))
    });
}

pub fn payload_seeds<T: Wire>() -> Vec<Vec<u8>> {
    let seed =
        |version: u8| [vec![version], encode(&filled::<T>(3).unwrap(), version.into(), false)].concat();
    (0..=3).map(seed).collect()
}

//! Bad input gives an error: never a panic, and never an allocation of the size that it claims.

use bytes::Bytes;
use odraz_wire::messages::{self, FetchRequest, MetadataRequest};
use odraz_wire::{DecodeError, Request, frame, mirror};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::samples::Format;

fn metadata_error(version: i16, body: &[u8]) -> DecodeError {
    let format = Format { version, flexible: MetadataRequest::API.is_flexible(version) };
    format.decode::<MetadataRequest>(body).0.map(drop).unwrap_err()
}

#[test]
fn an_array_longer_than_the_message_is_refused() {
    assert_eq!(metadata_error(1, &i32::MAX.to_be_bytes()), DecodeError::BadLength(i32::MAX.into()));
    assert_eq!(metadata_error(12, &[0xff, 0xff, 0xff, 0xff, 0x0f]), DecodeError::BadLength(0xffff_fffe));
}

#[test]
fn an_overlong_varint_is_refused() {
    assert_eq!(metadata_error(12, &[0xff, 0xff, 0xff, 0xff, 0x1f]), DecodeError::BadVarint);
    assert_eq!(metadata_error(12, &[0x80; 16]), DecodeError::BadVarint);
}

#[test]
fn a_request_that_would_swell_in_memory_is_refused() {
    const EMPTY_NAMES: u32 = 4_000_000;
    let body = [EMPTY_NAMES.to_be_bytes().to_vec(), vec![0; 2 * EMPTY_NAMES as usize]].concat();
    assert_eq!(metadata_error(1, &body), DecodeError::OverBudget);
}

#[test]
fn tagged_fields_beyond_the_message_are_refused() {
    let no_topics = [1, 0, 0];
    for tags in [&[0xff, 0xff, 0xff, 0xff, 0x0f][..], &[1, 0, 0xff, 0xff, 0xff, 0xff, 0x0f]] {
        assert_eq!(metadata_error(12, &[&no_topics, tags].concat()), DecodeError::Truncated);
    }
}

#[test]
fn a_request_cut_anywhere_is_refused() {
    for (version, flexible) in [(11, false), (17, true)] {
        let request: FetchRequest = Format { version, flexible }.sample(1);
        let whole = Bytes::from(frame::encode_request(&request, version, 1, "client")).slice(4..);
        for length in 0..=whole.len() {
            let read = frame::RequestHeader::decode(whole.slice(..length))
                .and_then(|(_, rest)| frame::decode_request::<FetchRequest>(rest, version));
            assert_eq!(read.is_ok(), length == whole.len(), "{length} bytes of version {version}");
        }
    }
}

/// What decodes must encode again, since a reply echoes parts of its request.
fn decode_at_every_version<R: Request>(input: &Bytes) {
    for version in R::API.min_version..=R::API.max_version {
        if let Ok(request) = frame::decode_request::<R>(input.clone(), version) {
            let format = Format { version, flexible: R::API.is_flexible(version) };
            assert!(format.decode::<R>(&format.encode(&request)).0.is_ok(), "{} {version}", R::API.name);
        }
        let _ = frame::decode_response::<R>(input.clone(), version);
    }
}

proptest! {
    /// Most bytes are small, or decoding would end at the first length.
    #[test]
    fn arbitrary_bytes_never_panic_a_decoder(input in vec(prop_oneof![4 => Just(0), 4 => 1..4u8, 1 => any::<u8>()], 0..200)) {
        let input = Bytes::from(input);
        let _ = frame::RequestHeader::decode(input.clone());
        macro_rules! decode {
            ($request:ident) => { decode_at_every_version::<messages::$request>(&input) };
        }
        for_each_kafka_api!(decode);
        decode_at_every_version::<mirror::CreateClusterMirrorRequest>(&input);
        decode_at_every_version::<mirror::StartMirrorTopicsRequest>(&input);
        decode_at_every_version::<mirror::PauseMirrorTopicsRequest>(&input);
        decode_at_every_version::<mirror::ResumeMirrorTopicsRequest>(&input);
        decode_at_every_version::<mirror::RecoverMirrorTopicsRequest>(&input);
        decode_at_every_version::<mirror::ListClusterMirrorsRequest>(&input);
        decode_at_every_version::<mirror::DescribeClusterMirrorsRequest>(&input);
        decode_at_every_version::<mirror::ReadSourceOffsetsRequest>(&input);
    }
}

/// It would be cut when it is stored or echoed, and so become another name.
#[test]
fn a_string_that_outgrows_the_protocol_when_it_is_repaired_is_refused() {
    let decode = |length: u16| {
        let input = [length.to_be_bytes().to_vec(), vec![0xff; length.into()]].concat();
        Format { version: 0, flexible: false }.decode::<String>(&input).0.map(|text| text.len())
    };
    assert_eq!((decode(10_922), decode(10_923)), (Ok(32_766), Err(DecodeError::BadLength(32_769))));
}

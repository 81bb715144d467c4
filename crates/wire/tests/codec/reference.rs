//! Every API and version that the `kafka-protocol` crate also knows has the same bytes in both codecs.

use std::collections::BTreeSet;

use bytes::{Buf, Bytes};
use kafka_protocol::messages as theirs;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Message};
use odraz_wire::{Request, Wire, frame, messages as ours};

use crate::samples::Format;

const SAMPLES_PER_VERSION: u64 = 8;

pub fn reference_bytes(message: &impl Encodable, version: i16) -> Vec<u8> {
    let mut bytes = Vec::new();
    message.encode(&mut bytes, version).unwrap();
    bytes
}

fn assert_same_bodies<Ours: Wire, Theirs: Decodable + Encodable>(format: Format) {
    let context = format!("{} {format:?}", std::any::type_name::<Ours>());
    let samples: BTreeSet<Bytes> =
        (0..SAMPLES_PER_VERSION).map(|seed| format.encode(&format.sample::<Ours>(seed))).collect();
    // Some early requests have no field at all.
    assert!(samples.len() > 1 || samples.iter().all(|bytes| bytes.len() <= 1), "{context} is never filled");
    for bytes in samples {
        let mut rest = bytes.clone();
        let read =
            Theirs::decode(&mut rest, format.version).unwrap_or_else(|error| panic!("{context}: {error}"));
        assert!(rest.is_empty(), "{context}: bytes are left over");
        assert_eq!(reference_bytes(&read, format.version), bytes, "{context}");
        let (again, length) = format.decode::<Ours>(&bytes);
        assert_eq!((format.encode(&again.unwrap()), length), (bytes.clone(), bytes.len()), "{context}");
    }
}

fn assert_same_headers<Ours: Request, Theirs: kafka_protocol::protocol::Request>(format: Format) {
    let Format { version, .. } = format;
    let request: Ours = format.sample(0);
    let mut sent = Bytes::from(frame::encode_request(&request, version, 7, "client"));
    assert_eq!(sent.get_u32() as usize, sent.len());
    let header = theirs::RequestHeader::default()
        .with_request_api_key(Theirs::KEY)
        .with_request_api_version(version)
        .with_correlation_id(7)
        .with_client_id(Some("client".into()));
    let header = reference_bytes(&header, Theirs::header_version(version));
    assert_eq!(sent, [&header[..], &format.encode(&request)].concat(), "{} {format:?}", Ours::API.name);
    let (_, rest) = frame::RequestHeader::decode(sent).unwrap();
    assert_eq!(
        format.encode(&frame::decode_request::<Ours>(rest, version).unwrap()),
        format.encode(&request)
    );

    let response: Ours::Response = format.sample(0);
    let mut sent = Bytes::from(frame::encode_response::<Ours>(&response, version, 7).bytes);
    assert_eq!(sent.get_u32() as usize, sent.len());
    let header = theirs::ResponseHeader::default().with_correlation_id(7);
    let header = reference_bytes(&header, Theirs::Response::header_version(version));
    assert_eq!(sent, [&header[..], &format.encode(&response)].concat(), "{} {format:?}", Ours::API.name);
    let (correlation_id, read) = frame::decode_response::<Ours>(sent, version).unwrap();
    assert_eq!((correlation_id, format.encode(&read)), (7, format.encode(&response)));
}

fn assert_same_api<Ours: Request, Theirs: kafka_protocol::protocol::Request>() {
    let shared =
        Ours::API.min_version.max(Theirs::VERSIONS.min)..=Ours::API.max_version.min(Theirs::VERSIONS.max);
    assert!(!shared.is_empty(), "{} has no version to compare", Ours::API.name);
    for version in shared {
        let format = Format { version, flexible: Ours::API.is_flexible(version) };
        assert_same_bodies::<Ours, Theirs>(format);
        assert_same_bodies::<Ours::Response, Theirs::Response>(format);
        assert_same_headers::<Ours, Theirs>(format);
    }
}

#[test]
fn requests_and_responses_match_the_reference() {
    macro_rules! compare {
        ($request:ident) => {
            assert_same_api::<ours::$request, theirs::$request>()
        };
    }
    for_each_kafka_api!(compare);
}

#[test]
fn the_consumer_protocol_matches_the_reference() {
    for version in 0..=theirs::ConsumerProtocolSubscription::VERSIONS.max {
        let format = Format { version, flexible: false };
        assert_same_bodies::<ours::ConsumerProtocolSubscription, theirs::ConsumerProtocolSubscription>(
            format,
        );
        assert_same_bodies::<ours::ConsumerProtocolAssignment, theirs::ConsumerProtocolAssignment>(format);
    }
}

#[test]
fn samples_reach_the_innermost_fields() {
    for (version, flexible) in [(11, false), (17, true)] {
        let partitions: Vec<_> = (0..SAMPLES_PER_VERSION)
            .flat_map(|seed| Format { version, flexible }.sample::<ours::FetchResponse>(seed).responses)
            .flat_map(|topic| topic.partitions)
            .collect();
        let mut aborted =
            partitions.iter().flat_map(|partition| partition.aborted_transactions.iter().flatten());
        assert!(aborted.any(|transaction| transaction.first_offset != 0), "version {version}");
    }
}

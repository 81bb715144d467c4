//! Records sent from files make the same frame as records held in memory.

use odraz_wire::messages::fetch::{FetchRequest, FetchResponse, FetchableTopicResponse, PartitionData};
use odraz_wire::{Records, Request, frame};

fn response(records: impl Iterator<Item = Records>) -> FetchResponse {
    let partitions =
        records.map(|records| PartitionData { records: Some(records), ..Default::default() }).collect();
    FetchResponse {
        responses: vec![FetchableTopicResponse { partitions, ..Default::default() }],
        ..Default::default()
    }
}

#[test]
fn filled_holes_equal_inline_records() {
    // Sizes on both sides of each step in the width of a variable-length integer.
    let batches: Vec<Vec<u8>> =
        (1..).zip([0, 1, 126, 127, 16_382, 16_383]).map(|(byte, len)| vec![byte; len]).collect();
    let inline = response(batches.iter().map(|batch| Records::Inline(batch.clone().into())));
    let external = response(
        batches.iter().enumerate().map(|(token, batch)| Records::External { token, len: batch.len() }),
    );
    for version in FetchRequest::API.min_version..=FetchRequest::API.max_version {
        let mut filled = frame::encode_response::<FetchRequest>(&external, version, 1);
        for hole in filled.holes.iter().rev() {
            assert_eq!(hole.len, batches[hole.token].len());
            filled.bytes.splice(hole.position..hole.position, batches[hole.token].iter().copied());
        }
        assert!(
            filled.bytes == frame::encode_response::<FetchRequest>(&inline, version, 1).bytes,
            "{version}"
        );
    }
}

/// Kafka 3.9 and older can send them.
#[test]
fn null_records_read_as_no_batches() {
    let mut sent = response([Records::default()].into_iter());
    sent.responses[0].partitions[0].records = None;
    for version in 4..=FetchRequest::API.max_version {
        let bytes = frame::encode_response::<FetchRequest>(&sent, version, 1).bytes[4..].to_vec();
        let (_, mut read) = frame::decode_response::<FetchRequest>(bytes.into(), version).unwrap();
        assert!(Records::bytes(read.responses[0].partitions.remove(0).records).is_empty());
    }
}

//! Clients that send too much, or too little.

use std::io::{Read, Write};
use std::net::TcpStream;

use odraz_records::{BatchBuilder, Compression};
use odraz_wire::Records;
use odraz_wire::frame::encode_request;
use odraz_wire::messages::MetadataRequest;
use odraz_wire::messages::produce::*;

use crate::support::*;

pub const TOPIC: &str = "bombed";
const LARGE_FRAME_BYTES: usize = 60 << 20;

/// Connections that fall silent: at once, within a size, and within requests small and large.
pub fn stall(address: &str, count: usize) -> Vec<TcpStream> {
    let begun = |size: u32, key: u8, sent_bytes: usize| {
        let mut bytes = [&size.to_be_bytes()[..], &[0, key]].concat();
        bytes.resize(sent_bytes, 0);
        bytes
    };
    let starts = [
        Vec::new(),
        vec![0, 0],
        begun(10_000, 0, 5000),
        begun(1 << 20, 0, 60_000),
        begun(50 << 20, 3, 20_000),
    ];
    let open = |start: &Vec<u8>| {
        let mut stream = TcpStream::connect(address).unwrap();
        stream.set_nonblocking(true).unwrap();
        // It may have been refused already.
        let _ = stream.write(start);
        stream
    };
    starts.iter().cycle().take(count).map(open).collect()
}

/// Frames above the limit, and frames just below it that are junk or would decode to a gigabyte.
pub fn send_oversized_frames(address: &str) {
    let mut many_topics =
        encode_request(&MetadataRequest { topics: Some(Vec::new()), ..Default::default() }, 1, 1, "");
    many_topics.truncate(many_topics.len() - 4);
    many_topics.extend((LARGE_FRAME_BYTES as u32 / 2 - 100).to_be_bytes());
    let large = |mut frame: Vec<u8>, filler: u8| {
        frame.resize(LARGE_FRAME_BYTES + 4, filler);
        frame[..4].copy_from_slice(&(LARGE_FRAME_BYTES as u32).to_be_bytes());
        frame
    };
    let junk_produce = large(vec![0, 0, 0, 0, 0, 0, 0, 9], 0x7f);
    let above = [100_u32 << 20, u32::MAX >> 1].map(|size| size.to_be_bytes().to_vec());
    for frame in above.into_iter().chain([junk_produce, large(many_topics, 0)]) {
        let mut stream = admitted(address);
        let _ = stream.write_all(&frame);
        assert!(!matches!(stream.read(&mut [0]), Ok(1)), "a frame of {} bytes was answered", frame.len());
    }
}

/// A connection that has had a reply, and so was not refused as one too many.
fn admitted(address: &str) -> TcpStream {
    let request = encode_request(&odraz_wire::messages::ApiVersionsRequest::default(), 0, 1, "");
    wait_until("a place among the connections", || {
        let (mut stream, mut size) = (TcpStream::connect(address).ok()?, [0; 4]);
        stream.set_read_timeout(Some(DEADLINE)).ok()?;
        stream.write_all(&request).and_then(|()| stream.read_exact(&mut size)).ok()?;
        stream.read_exact(&mut vec![0; u32::from_be_bytes(size) as usize]).ok()?;
        Some(stream)
    })
}

pub fn zeros(codec: Compression, size_bytes: usize) -> Vec<u8> {
    let mut batch = BatchBuilder::new(0).compression(codec);
    batch.push(now_ms(), None, Some(&vec![0; size_bytes]));
    batch.build().unwrap()
}

/// Each is within `max.message.bytes`. Snappy cannot compress that well.
pub fn bombs() -> Vec<Vec<u8>> {
    [(Compression::Gzip, 130), (Compression::Lz4, 130), (Compression::Zstd, 600)]
        .map(|(codec, mebibytes)| zeros(codec, mebibytes << 20))
        .into()
}

pub fn send_bombs(address: &str, bombs: &[Vec<u8>]) {
    for bomb in bombs {
        let partition =
            PartitionProduceData { index: 0, records: Some(Records::Inline(bomb.clone().into())) };
        let topic =
            TopicProduceData { name: TOPIC.into(), partition_data: vec![partition; 2], ..Default::default() };
        let request =
            ProduceRequest { transactional_id: None, acks: -1, timeout_ms: 60_000, topic_data: vec![topic] };
        let reply =
            wait_until("a place for a bomb", || RawConnection::connect(address).try_call(&request, 11).ok());
        for refusal in &reply.responses[0].partition_responses {
            assert_eq!(refusal.error_code, ErrorCode::MESSAGE_TOO_LARGE);
            assert_mentions(refusal.error_message.as_deref().unwrap(), &["67108864"]);
        }
    }
}

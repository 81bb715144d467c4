//! A producer and a consumer that cost little: they speak the protocol and never open a batch.

use std::io::{Read, Write};
use std::net::TcpStream;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::BytesMut;
use odraz_records::{Batch, Compression};
use odraz_testkit::{DEADLINE, RawConnection};
use odraz_wire::messages::fetch::{FetchPartition, FetchResponse, FetchTopic};
use odraz_wire::messages::produce::{PartitionProduceData, TopicProduceData};
use odraz_wire::messages::{FetchRequest, ProduceRequest};
use odraz_wire::{Records, frame};

use crate::events::Batches;
use crate::topic::{PARTITIONS, Topic};

const PRODUCE_VERSION: i16 = 9;
const FETCH_VERSION: i16 = 11;
const REQUESTS_IN_FLIGHT: u64 = 5;
/// Data repeats only after 1 MiB in a partition, so that no larger batch can gain from the repeats.
const DISTINCT_REQUESTS: usize = 64;
const PARTITION_FETCH_BYTES: i32 = 1 << 20;
const RESPONSE_BUFFER_BYTES: usize = (PARTITIONS as usize + 1) * PARTITION_FETCH_BYTES as usize;

/// Sends ready-made requests, each with one batch for every partition.
pub struct Producer {
    batches: Batches,
}

impl Producer {
    pub fn new(codec: Compression) -> Result<Producer> {
        Ok(Producer { batches: Batches::build(codec, DISTINCT_REQUESTS * PARTITIONS as usize)? })
    }

    /// Encodes the requests that put about `size_bytes` into a topic.
    pub fn prepare(&self, topic: &Topic, size_bytes: u64) -> Result<Requests> {
        let encode = |batches: &[bytes::Bytes]| {
            let partition_data = (0..)
                .zip(batches)
                .map(|(index, batch)| PartitionProduceData {
                    index,
                    records: Some(Records::Inline(batch.clone())),
                })
                .collect();
            let data = TopicProduceData { name: topic.name.clone(), partition_data, ..Default::default() };
            let request = ProduceRequest {
                transactional_id: None,
                acks: -1,
                timeout_ms: 60_000,
                topic_data: vec![data],
            };
            frame::encode_request(&request, PRODUCE_VERSION, 0, "odraz-bench")
        };
        let frames: Vec<_> = self.batches.bytes.chunks(PARTITIONS as usize).map(encode).collect();
        let count = size_bytes.div_ceil(frames[0].len() as u64);
        let record_count = count * (PARTITIONS as usize * self.batches.events_per_batch) as u64;
        Ok(Requests { connection: topic.connect()?, frames, count, record_count })
    }
}

pub struct Requests {
    connection: RawConnection,
    frames: Vec<Vec<u8>>,
    count: u64,
    pub record_count: u64,
}

impl Requests {
    /// Returns when every request is acknowledged without an error.
    pub fn send(&mut self) -> Result<()> {
        let mut unsent = self.frames.iter().cycle().take(self.count as usize);
        for frame in unsent.by_ref().take(REQUESTS_IN_FLIGHT as usize) {
            self.connection.send_bytes(frame)?;
        }
        for _ in 0..self.count {
            let (_, response) = self.connection.receive::<ProduceRequest>(PRODUCE_VERSION)?;
            for answer in response.responses.into_iter().flat_map(|topic| topic.partition_responses) {
                answer.error_code.into_result(answer.error_message).context("a batch was refused")?;
            }
            if let Some(frame) = unsent.next() {
                self.connection.send_bytes(frame)?;
            }
        }
        Ok(())
    }
}

/// Fetches a whole topic into one reused buffer, and returns the number of records.
/// `take` gets a partition's index and the whole batches of each reply.
pub fn fetch_to_end(topic: &Topic, take: impl FnMut(usize, &[u8]) -> Result<()>) -> Result<u64> {
    fetch_over(connect(topic)?, topic, take)
}

pub fn connect(topic: &Topic) -> Result<TcpStream> {
    let stream = TcpStream::connect(&topic.address)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(DEADLINE))?;
    Ok(stream)
}

/// As [`fetch_to_end`], on the caller's connection.
pub fn fetch_over(
    mut stream: impl Read + Write,
    topic: &Topic,
    mut take: impl FnMut(usize, &[u8]) -> Result<()>,
) -> Result<u64> {
    let mut buffer = BytesMut::zeroed(RESPONSE_BUFFER_BYTES);
    let mut offsets = [0; PARTITIONS as usize];
    loop {
        stream.write_all(&fetch_request(topic, &offsets))?;
        let mut size = [0; 4];
        stream.read_exact(&mut size)?;
        let size_bytes = u32::from_be_bytes(size) as usize;
        stream.read_exact(buffer.get_mut(..size_bytes).context("a reply is larger than was asked for")?)?;
        let shared = buffer.freeze();
        let (_, response) =
            frame::decode_response::<FetchRequest>(shared.slice(..size_bytes), FETCH_VERSION)?;
        let before = offsets;
        if advance(response, &mut offsets, &mut take)? {
            return Ok(offsets.iter().sum::<i64>().try_into()?);
        }
        ensure!(offsets != before, "the broker gives nothing at offsets {offsets:?}");
        buffer = shared.try_into_mut().map_err(|_| anyhow!("the reply is still in use"))?;
    }
}

fn fetch_request(topic: &Topic, offsets: &[i64]) -> Vec<u8> {
    let asked = |(partition, &fetch_offset)| FetchPartition {
        partition,
        fetch_offset,
        partition_max_bytes: PARTITION_FETCH_BYTES,
        ..Default::default()
    };
    let partitions = (0..).zip(offsets).map(asked).collect();
    let topics = vec![FetchTopic { topic: topic.name.clone(), partitions, ..Default::default() }];
    let request = FetchRequest { max_wait_ms: 500, min_bytes: 1, topics, ..Default::default() };
    frame::encode_request(&request, FETCH_VERSION, 0, "odraz-bench")
}

/// Hands over a reply's batches, and says whether every partition is at its end.
fn advance(
    response: FetchResponse,
    offsets: &mut [i64],
    take: &mut impl FnMut(usize, &[u8]) -> Result<()>,
) -> Result<bool> {
    response.error_code.into_result(None)?;
    let mut finished = 0;
    for answer in response.responses.into_iter().flat_map(|topic| topic.partitions) {
        answer.error_code.into_result(None).context("a fetch was refused")?;
        let index = usize::try_from(answer.partition_index)?;
        let offset = offsets.get_mut(index).context("a reply names a partition that was not asked for")?;
        let bytes = Records::bytes(answer.records);
        let mut whole_bytes = 0;
        for batch in odraz_records::batches(&bytes) {
            let Batch { header, bytes } = batch?;
            *offset = header.next_offset();
            whole_bytes += bytes.len();
        }
        take(index, &bytes[..whole_bytes])?;
        finished += usize::from(*offset >= answer.high_watermark);
    }
    Ok(finished == offsets.len())
}

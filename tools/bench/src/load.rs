//! A producer and a consumer that cost little: they speak the protocol and never open a batch.

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use bytes::{Bytes, BytesMut};
use odraz_records::{Batch, Compression};
use odraz_testkit::{DEADLINE, RawConnection};
use odraz_wire::messages::fetch::{FetchPartition, FetchResponse, FetchTopic};
use odraz_wire::messages::produce::{PartitionProduceData, TopicProduceData};
use odraz_wire::messages::{FetchRequest, ProduceRequest, ProduceResponse};
use odraz_wire::{Records, frame};

use crate::events::{Batches, EVENT_BYTES, single};
use crate::topic::{PARTITIONS, Topic};

pub const ACKS_ALL: i16 = -1;
pub const PRODUCE_VERSION: i16 = 9;
pub const FETCH_VERSION: i16 = 11;
const REQUESTS_IN_FLIGHT: usize = 5;
/// Data repeats only after 1 MiB in a partition, so that no larger batch can gain from the repeats.
const DISTINCT_BATCHES: usize = 64 * PARTITIONS as usize;
pub const PARTITION_FETCH_BYTES: i32 = 1 << 20;
const RESPONSE_BUFFER_BYTES: usize = (PARTITIONS as usize + 1) * PARTITION_FETCH_BYTES as usize;

/// Sends ready-made requests, each with one batch for every partition.
pub struct Producer {
    batches: Batches,
    codec: Compression,
}

impl Producer {
    pub fn new(codec: Compression) -> Result<Producer> {
        Ok(Producer { batches: Batches::build(codec, DISTINCT_BATCHES)?, codec })
    }

    pub fn of_one_event_batches() -> Result<Producer> {
        Ok(Producer { batches: Batches::of_one_event(DISTINCT_BATCHES)?, codec: Compression::None })
    }

    pub fn codec(&self) -> Compression {
        self.codec
    }

    /// Encodes the requests that put about `size_bytes` into a topic.
    pub fn prepare(&self, topic: &Topic, size_bytes: u64) -> Result<Requests> {
        let encode = |batches: &[Bytes]| {
            let request = produce_request(&topic.name, ACKS_ALL, (0..).zip(batches.iter().cloned()));
            frame::encode_request(&request, PRODUCE_VERSION, 0, "odraz-bench")
        };
        let frames: Vec<_> = self.batches.bytes.chunks_exact(topic.partitions as usize).map(encode).collect();
        let count = size_bytes.div_ceil(frames[0].len() as u64);
        let record_count = count * (topic.partitions as usize * self.batches.events_per_batch) as u64;
        Ok(Requests { connection: topic.connect()?, frames, count, record_count })
    }

    /// Puts about `size_bytes` into a topic, and returns the number of records.
    pub fn fill(&self, topic: &Topic, size_bytes: u64) -> Result<u64> {
        let mut requests = self.prepare(topic, size_bytes)?;
        requests.send().context("cannot fill a topic")?;
        Ok(requests.record_count)
    }
}

pub struct Requests {
    connection: RawConnection,
    frames: Vec<Vec<u8>>,
    count: u64,
    pub record_count: u64,
}

impl Requests {
    /// Returns when every request is acknowledged without an error, with how long each took.
    pub fn send(&mut self) -> Result<Vec<Duration>> {
        let mut unsent = self.frames.iter().cycle().take(self.count as usize);
        let (mut in_flight, mut waits) = (VecDeque::new(), Vec::new());
        for _ in 0..self.count {
            for frame in unsent.by_ref().take(REQUESTS_IN_FLIGHT - in_flight.len()) {
                in_flight.push_back(Instant::now());
                self.connection.send_bytes(frame)?;
            }
            let (_, response) = self.connection.receive::<ProduceRequest>(PRODUCE_VERSION)?;
            waits.extend(in_flight.pop_front().map(|sent| sent.elapsed()));
            check_written(response)?;
        }
        Ok(waits)
    }

    /// Sends as fast as the broker reads, and takes no reply, until the connection fails.
    pub fn flood(&self, connection: &mut RawConnection) {
        let _ = self.frames.iter().cycle().try_for_each(|frame| connection.send_bytes(frame));
    }
}

pub fn produce_request(
    topic: &str,
    acks: i16,
    batches: impl IntoIterator<Item = (i32, Bytes)>,
) -> ProduceRequest {
    let data = |(index, batch)| PartitionProduceData { index, records: Some(Records::Inline(batch)) };
    let partition_data = batches.into_iter().map(data).collect();
    let topic_data = vec![TopicProduceData { name: topic.to_owned(), partition_data, ..Default::default() }];
    ProduceRequest { transactional_id: None, acks, timeout_ms: 60_000, topic_data }
}

pub fn check_written(response: ProduceResponse) -> Result<()> {
    for answer in response.responses.into_iter().flat_map(|topic| topic.partition_responses) {
        answer.error_code.into_result(answer.error_message).context("a batch was refused")?;
    }
    Ok(())
}

/// Writes batches to their partitions, in one request.
pub fn write(
    connection: &mut RawConnection,
    topic: &Topic,
    acks: i16,
    batches: impl IntoIterator<Item = (i32, Bytes)>,
) -> Result<()> {
    check_written(connection.try_call(&produce_request(&topic.name, acks, batches), PRODUCE_VERSION)?)
}

/// Writes one event to every partition of these topics, which are on one broker.
pub fn write_to_all(topics: &[Topic], acks: i16) -> Result<()> {
    let (mut connection, batch) = (topics[0].connect()?, single(None, &[b'x'; EVENT_BYTES])?);
    let each = |topic: &Topic| (0..topic.partitions).map(|index| (index, batch.clone()));
    topics.iter().try_for_each(|topic| write(&mut connection, topic, acks, each(topic)))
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
    let mut offsets = vec![0; topic.partitions as usize];
    loop {
        stream.write_all(&fetch_request(topic, &offsets))?;
        let mut size = [0; 4];
        stream.read_exact(&mut size)?;
        let size_bytes = u32::from_be_bytes(size) as usize;
        stream.read_exact(buffer.get_mut(..size_bytes).context("a reply is larger than was asked for")?)?;
        let shared = buffer.freeze();
        let (_, response) =
            frame::decode_response::<FetchRequest>(shared.slice(..size_bytes), FETCH_VERSION)?;
        let before = offsets.clone();
        if advance(response, &mut offsets, &mut take)? {
            return Ok(offsets.iter().sum::<i64>().try_into()?);
        }
        ensure!(offsets != before, "the broker gives nothing at offsets {offsets:?}");
        buffer = shared.try_into_mut().map_err(|_| anyhow!("the reply is still in use"))?;
    }
}

pub fn fetch_request(topic: &Topic, offsets: &[i64]) -> Vec<u8> {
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

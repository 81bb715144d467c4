//! Reads the log here as Kafka is to get it.

use std::sync::Arc;

use bytes::BytesMut;
use odraz_log::{Fetched, LogError, LogReader, ReadLimit, ReadRequest};
use odraz_records::BatchHeader;
use odraz_replica::write_back::{Aborts, Limits, flatten, needs_codec};
use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;

use super::Shared;
use crate::write_back::setback::Setback;

const CHUNK_BYTES: usize = 1 << 20;
/// A smaller chunk would hold far more of a spare buffer than it has taken from the pool of memory.
const LARGE_CHUNK_BYTES: usize = CHUNK_BYTES / 2;
const MAX_SPARE_BUFFERS: usize = 24;

/// Buffers for use again. Fresh pages would cost more than filling them.
#[derive(Default)]
pub struct Spares {
    /// These keep their length, which spares the zeroing too.
    for_reading: Pile,
    for_sending: Pile,
}

#[derive(Default)]
struct Pile(Mutex<Vec<Vec<u8>>>);

impl Pile {
    fn take(&self) -> Vec<u8> {
        self.0.lock().pop().unwrap_or_default()
    }

    fn put(&self, buffer: Vec<u8>) {
        let mut pile = self.0.lock();
        if pile.len() < MAX_SPARE_BUFFERS && buffer.capacity() <= 3 * CHUNK_BYTES {
            pile.push(buffer);
        }
    }
}

pub struct Chunk {
    batches: BytesMut,
    /// The offsets below it that no batch has are to be filled.
    pub end: i64,
    spares: Arc<Spares>,
    _memory: OwnedSemaphorePermit,
}

impl Chunk {
    pub fn next_batch(&mut self) -> Option<(BatchHeader, BytesMut)> {
        let header = BatchHeader::parse(&self.batches).ok()?;
        Some((header, self.batches.split_to(header.size_bytes())))
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        self.batches.clear();
        let buffer = Vec::from(std::mem::take(&mut self.batches));
        if buffer.capacity() >= LARGE_CHUNK_BYTES {
            self.spares.for_sending.put(buffer);
        }
    }
}

fn unreadable(cause: impl std::fmt::Display) -> Setback {
    Setback::Passing(format!("the log here cannot be read: {cause}"))
}

fn find(reader: &LogReader, offset: i64, max_bytes: usize) -> Result<Fetched, Setback> {
    match reader.read(ReadRequest {
        offset,
        max_bytes,
        at_least_one_batch: true,
        up_to: ReadLimit::LastStable,
    }) {
        Err(LogError::OffsetOutOfRange { start, .. }) if offset < start => {
            Err(Setback::Overtaken { next: offset, start })
        }
        Ok(fetched) if fetched.ranges.is_empty() => {
            Err(unreadable(format!("nothing from offset {offset} on is committed yet")))
        }
        found => found.map_err(unreadable),
    }
}

/// Stored batches in memory.
struct Loaded {
    fetched: Fetched,
    buffer: Vec<u8>,
}

impl Loaded {
    fn new(fetched: Fetched, spares: &Spares) -> Result<Self, Setback> {
        let (mut buffer, mut position) = (spares.for_reading.take(), 0);
        buffer.resize(buffer.len().max(fetched.size_bytes()), 0);
        for range in &fetched.ranges {
            range.read_over(&mut buffer[position..][..range.len]).map_err(unreadable)?;
            position += range.len;
        }
        Ok(Self { fetched, buffer })
    }

    fn stored(&self) -> &[u8] {
        &self.buffer[..self.fetched.size_bytes()]
    }

    /// The batches from `from` on, and where the next begin.
    fn flatten(self, from: i64, limits: Limits, spares: &Spares) -> Result<(Vec<u8>, i64), Setback> {
        let aborts = Aborts::new(self.fetched.aborted.iter().map(|it| (it.first_offset, it.producer_id)));
        let mut flat =
            if self.stored().len() < LARGE_CHUNK_BYTES { Vec::new() } else { spares.for_sending.take() };
        flatten(self.stored(), from, aborts, limits, &mut flat).map_err(unreadable)?;
        spares.for_reading.put(self.buffer);
        Ok((flat, self.fetched.next_offset))
    }
}

/// The batches from `from` on, and where the next begin. Blocks.
pub fn read(
    reader: &LogReader,
    from: i64,
    max_bytes: usize,
    limits: Limits,
) -> Result<(Vec<u8>, i64), Setback> {
    let spares = &Spares::default();
    Loaded::new(find(reader, from, max_bytes)?, spares)?.flatten(from, limits, spares)
}

pub async fn next_chunk(
    shared: &Shared,
    reader: &LogReader,
    from: i64,
    limits: Limits,
) -> Result<Chunk, Setback> {
    let (workers, spares) = (&shared.node.workers, shared.spares.clone());
    let (_memory, (flat, end)) = if reader.is_hot(from) {
        // What has just been written is in memory, and handing it to a thread would cost more than the work.
        let fetched = find(reader, from, CHUNK_BYTES)?;
        let (memory, loaded) =
            (shared.memory.take(fetched.size_bytes()).await, Loaded::new(fetched, &spares)?);
        match needs_codec(loaded.stored(), from) {
            true => (memory, workers.aside(move || loaded.flatten(from, limits, &spares)).await?),
            false => (memory, loaded.flatten(from, limits, &spares)?),
        }
    } else {
        let (memory, reader) = (shared.memory.take(CHUNK_BYTES).await, reader.clone());
        let read =
            move || Loaded::new(find(&reader, from, CHUNK_BYTES)?, &spares)?.flatten(from, limits, &spares);
        (memory, workers.aside(read).await?)
    };
    Ok(Chunk { batches: bytes::Bytes::from(flat).into(), end, spares: shared.spares.clone(), _memory })
}

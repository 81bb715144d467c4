//! Reads the log here as Kafka is to get it.

use odraz_log::{Fetched, LogError, LogReader, ReadLimit, ReadRequest};
use odraz_replica::write_back::{Aborts, Limits, flatten, needs_codec};
use tokio::sync::OwnedSemaphorePermit;

use super::Shared;
use crate::write_back::setback::Setback;

const CHUNK_BYTES: usize = 1 << 20;

pub struct Chunk {
    /// At their offsets. All others below `end` are to be filled.
    pub batches: Vec<Vec<u8>>,
    pub end: i64,
    _memory: OwnedSemaphorePermit,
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

fn load(fetched: &Fetched) -> Result<(Vec<u8>, Aborts), Setback> {
    let aborts = Aborts::new(fetched.aborted.iter().map(|it| (it.first_offset, it.producer_id)));
    Ok((fetched.to_vec().map_err(unreadable)?, aborts))
}

/// The batches from `from` on, and where the next begin. Blocks.
pub fn read(
    reader: &LogReader,
    from: i64,
    max_bytes: usize,
    limits: Limits,
) -> Result<(Vec<Vec<u8>>, i64), Setback> {
    let fetched = find(reader, from, max_bytes)?;
    let (stored, aborts) = load(&fetched)?;
    Ok((flatten(&stored, from, aborts, limits).map_err(unreadable)?, fetched.next_offset))
}

pub async fn next_chunk(
    shared: &Shared,
    reader: &LogReader,
    from: i64,
    limits: Limits,
) -> Result<Chunk, Setback> {
    let workers = &shared.node.workers;
    if !reader.is_hot(from) {
        let (_memory, reader) = (shared.memory.take(CHUNK_BYTES).await, reader.clone());
        let (batches, end) = workers.aside(move || read(&reader, from, CHUNK_BYTES, limits)).await?;
        return Ok(Chunk { batches, end, _memory });
    }
    // What has just been written is in memory, and handing it to a thread would cost more than the work.
    let fetched = find(reader, from, CHUNK_BYTES)?;
    let _memory = shared.memory.take(fetched.size_bytes()).await;
    let (stored, aborts) = load(&fetched)?;
    let batches = match needs_codec(&stored, from) {
        true => workers.aside(move || flatten(&stored, from, aborts, limits)).await,
        false => flatten(&stored, from, aborts, limits),
    };
    Ok(Chunk { batches: batches.map_err(unreadable)?, end: fetched.next_offset, _memory })
}

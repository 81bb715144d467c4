//! Reads a local log to its end, whatever is committed. All of it blocks.

use odraz_log::{LogReader, ReadLimit, ReadRequest};
use odraz_records::{BatchHeader, HEADER_BYTES, batches};

const CHUNK_BYTES: usize = 1 << 20;

fn read(reader: &LogReader, offset: i64, max_bytes: usize) -> Result<odraz_log::Fetched, String> {
    let offset = offset.max(reader.offsets().start);
    let request = ReadRequest { offset, max_bytes, at_least_one_batch: true, up_to: ReadLimit::End };
    reader.read(request).map_err(|error| error.to_string())
}

/// That of the first batch that ends after `offset`.
pub fn header_at(reader: &LogReader, offset: i64) -> Result<Option<BatchHeader>, String> {
    let Some(mut range) = read(reader, offset, 0)?.ranges.into_iter().next() else { return Ok(None) };
    let mut bytes = Vec::new();
    range.len = range.len.min(HEADER_BYTES);
    range.read_into(&mut bytes).map_err(|error| error.to_string())?;
    BatchHeader::parse(&bytes).map(Some).map_err(|error| error.to_string())
}

/// Some whole batches from `offset` on, and where the next begin. `None` at the log's end.
pub fn chunk_at(reader: &LogReader, offset: i64) -> Result<Option<(Vec<u8>, i64)>, String> {
    let fetched = read(reader, offset, CHUNK_BYTES)?;
    let bytes = fetched.to_vec().map_err(|error| error.to_string())?;
    Ok((!bytes.is_empty()).then_some((bytes, fetched.next_offset)))
}

/// Markers do not count.
pub fn count_records(reader: &LogReader, mut offset: i64) -> Result<i64, String> {
    let mut count = 0;
    while let Some((bytes, next_offset)) = chunk_at(reader, offset)? {
        let data = batches(&bytes).flatten().filter(|batch| !batch.header.is_control());
        count += data.map(|batch| i64::from(batch.header.record_count)).sum::<i64>();
        offset = next_offset;
    }
    Ok(count)
}

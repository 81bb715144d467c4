//! Rebuilds a shard from its log.

use odraz_coordinator::{FormatError, Shard};
use odraz_log::{LogError, LogReader, ReadLimit, ReadRequest};
use odraz_records::{BatchError, batches};

const READ_BYTES: usize = 1 << 20;
const MAX_DECOMPRESSED_BYTES: usize = 128 << 20;

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Log(#[from] LogError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Batch(#[from] BatchError),
    #[error("at offset {0}, {1}")]
    Record(i64, FormatError),
}

/// Replays the log up to `end_offset`. Blocks.
pub fn replay(shard: &mut impl Shard, reader: &LogReader, end_offset: i64) -> Result<(), LoadError> {
    let mut offset = reader.offsets().start;
    while offset < end_offset {
        let request =
            ReadRequest { offset, max_bytes: READ_BYTES, at_least_one_batch: true, up_to: ReadLimit::End };
        let fetched = reader.read(request)?;
        for batch in batches(&fetched.to_vec()?) {
            let batch = batch?;
            // Once the log knows of the damage, it is repaired.
            batch.check_crc().inspect_err(|_| drop(reader.recheck(batch.header.base_offset)))?;
            if batch.header.is_control() {
                continue;
            }
            for record in &batch.records(MAX_DECOMPRESSED_BYTES)? {
                let record = record?;
                let replayed = shard.replay(record.key.unwrap_or_default(), record.value);
                replayed.map_err(|cause| LoadError::Record(record.offset, cause))?;
            }
        }
        // Compaction may have left nothing between here and the end.
        if fetched.next_offset <= offset {
            break;
        }
        offset = fetched.next_offset;
    }
    Ok(())
}

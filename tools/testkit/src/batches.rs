//! Whole batches, from a broker or from segment files, and their comparison.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;
use bytes::Bytes;
use odraz_records::BatchHeader;
use odraz_wire::Records;

use crate::{DEADLINE, RawConnection, wait_within};

/// A batch exactly as it is stored. `odraz_records::Batch::parse(&bytes)` gives its records.
#[derive(Clone, PartialEq, Eq)]
pub struct StoredBatch {
    pub header: BatchHeader,
    pub bytes: Bytes,
}

impl fmt::Debug for StoredBatch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "offsets {}..={} {:?}",
            self.header.base_offset,
            self.header.last_offset(),
            self.header
        )
    }
}

/// The whole batches at the front of `bytes`, and how many bytes follow them.
pub fn split_batches(bytes: &Bytes) -> Result<(Vec<StoredBatch>, usize)> {
    let mut found = Vec::new();
    let mut batches = odraz_records::batches(bytes);
    for batch in &mut batches {
        let batch = batch?;
        found.push(StoredBatch { header: batch.header, bytes: bytes.slice_ref(batch.bytes) });
    }
    Ok((found, batches.remainder().len()))
}

/// Every batch from the log start to the high watermark, read from the leader as an uncommitted reader.
/// Failures, such as a leader that moves, are retried until [`DEADLINE`].
#[track_caller]
pub fn fetch_all_batches(bootstrap: &str, topic: &str, partition: i32) -> Vec<StoredBatch> {
    let start = Instant::now();
    let attempt = || match try_fetch_all_batches(bootstrap, topic, partition) {
        Err(_) if start.elapsed() < DEADLINE => None,
        outcome => Some(outcome),
    };
    let outcome = wait_within(DEADLINE * 2, "a partition's batches", attempt);
    outcome.unwrap_or_else(|error| panic!("cannot fetch {topic}-{partition} from {bootstrap}: {error:#}"))
}

/// One attempt at [`fetch_all_batches`].
pub fn try_fetch_all_batches(bootstrap: &str, topic: &str, partition: i32) -> Result<Vec<StoredBatch>> {
    let mut leader = RawConnection::to_leader(bootstrap, topic, partition)?;
    let mut offset = leader.list_offset(topic, partition, -2)?;
    let end = leader.list_offset(topic, partition, -1)?;
    let mut all = Vec::new();
    while offset < end {
        let fetched = leader.fetch(topic, partition, offset, false)?;
        fetched.error_code.into_result(None)?;
        let (batches, _cut_off_bytes) = split_batches(&Records::bytes(fetched.records))?;
        // Compaction can leave nothing between an offset and the end.
        let Some(last) = batches.last() else { break };
        anyhow::ensure!(last.header.next_offset() > offset, "a fetch at {offset} gave only {last:?}");
        offset = last.header.next_offset();
        all.extend(batches);
    }
    Ok(all)
}

/// The `.log` files of a partition's folder, oldest first.
pub fn segment_files(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).unwrap_or_else(|error| panic!("cannot list {}: {error}", dir.display()));
    let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    files.retain(|path| path.extension().is_some_and(|extension| extension == "log"));
    files.sort();
    files
}

/// Every batch in a partition's folder, also those below the log start. Panics on a torn or damaged
/// batch, so nothing may be writing there.
pub fn segment_batches(dir: &Path) -> Vec<StoredBatch> {
    let read = |path: &Path| -> Result<_> {
        let (batches, torn_bytes) = split_batches(&fs::read(path)?.into())?;
        anyhow::ensure!(torn_bytes == 0, "{torn_bytes} bytes follow the last whole batch");
        for batch in &batches {
            odraz_records::Batch::parse(&batch.bytes)?.check_crc()?;
        }
        Ok(batches)
    };
    let read_or_panic =
        |path: &PathBuf| read(path).unwrap_or_else(|error| panic!("{}: {error:#}", path.display()));
    segment_files(dir).iter().flat_map(read_or_panic).collect()
}

/// Describes where two sequences of batches first differ, if they do.
pub fn first_difference(left: &[StoredBatch], right: &[StoredBatch]) -> Option<String> {
    let index = (0..left.len().max(right.len())).find(|&index| left.get(index) != right.get(index))?;
    let byte = left.get(index).zip(right.get(index)).and_then(|(left, right)| {
        left.bytes.iter().zip(&right.bytes).position(|(left, right)| left != right)
    });
    let show =
        |side: &[StoredBatch]| side.get(index).map_or("nothing".to_owned(), |batch| format!("{batch:?}"));
    Some(format!(
        "batch {index} differs{} (left has {} batches, right {})\n left: {}\nright: {}",
        byte.map_or(String::new(), |byte| format!(" at byte {byte}")),
        left.len(),
        right.len(),
        show(left),
        show(right)
    ))
}

/// Asserts that two sequences are the same, byte for byte. Two empty ones are.
#[track_caller]
pub fn assert_same_batches(left: &[StoredBatch], right: &[StoredBatch]) {
    if let Some(difference) = first_difference(left, right) {
        panic!("{difference}");
    }
}

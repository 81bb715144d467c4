//! Makes the checksums of a partition's files fit, so that the fuzzer reaches what they guard.

use std::collections::BTreeMap;

use crc32c::crc32c;

use crate::batches::with_right_crcs;

pub const CHECKPOINT: &str = "recovery-point.";

/// Where a checkpoint counts its segments, and the sizes of what it stores of each.
const SEGMENT_COUNT_AT: usize = 60;
const SUMMARY_BYTES: usize = 65;
const DIGEST_BYTES: usize = 12;
const SEGMENT_BYTES: usize = SUMMARY_BYTES + 4 + 3 * DIGEST_BYTES;

type Files<'a> = BTreeMap<&'a str, Vec<u8>>;

pub fn correct(files: &mut Files) {
    let found = files.clone();
    for (name, bytes) in files {
        if name.ends_with(".log") {
            *bytes = with_right_crcs(bytes);
        } else if name.ends_with(".snapshot") && bytes.len() >= 6 {
            let crc = crc32c(&bytes[6..]);
            bytes[2..6].copy_from_slice(&crc.to_be_bytes());
        } else if name.starts_with(CHECKPOINT) && bytes.len() >= 8 {
            correct_digests(bytes, &found);
            let (head, body) = bytes.split_at_mut(8);
            head.copy_from_slice([crc32c(body), body.len() as u32].map(u32::to_be_bytes).as_flattened());
        }
    }
}

/// The digest of an index that has no file stays as it is.
fn correct_digests(checkpoint: &mut [u8], files: &Files) -> Option<()> {
    let (count, segments) = checkpoint.get_mut(SEGMENT_COUNT_AT..)?.split_first_chunk_mut()?;
    for segment in segments.chunks_exact_mut(SEGMENT_BYTES).take(u32::from_be_bytes(*count) as usize) {
        let base = i64::from_be_bytes(*segment.first_chunk()?);
        let digests = segment[SUMMARY_BYTES + 4..].chunks_exact_mut(DIGEST_BYTES);
        for (digest, extension) in digests.zip(["index", "timeindex", "txnindex"]) {
            if let Some(index) = files.get(format!("{base:020}.{extension}").as_str()) {
                digest[..8].copy_from_slice(&(index.len() as u64).to_be_bytes());
                digest[8..].copy_from_slice(&crc32c(index).to_be_bytes());
            }
        }
    }
    Some(())
}

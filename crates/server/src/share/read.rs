//! Finds the batches that a share fetch may hand out. Only their headers are read; the rest is sent from the files.

use std::collections::BTreeSet;

use odraz_coordinator::BatchSpan;
use odraz_log::{FileRange, ReadRequest};
use odraz_records::{BatchHeader, HEADER_BYTES};
use odraz_wire::ErrorCode;
use odraz_wire::messages::share_fetch::AcquiredRecords;

use crate::api::read_error;
use crate::replicas::Replica;

#[derive(Default)]
pub(super) struct Found {
    pub batches: Vec<BatchSpan>,
    /// Where each of them lies.
    places: Vec<FileRange>,
}

/// Stops once the batches hold `max_records` offsets from the requested one on. Blocks.
pub(super) fn find_batches(
    replica: &Replica,
    request: ReadRequest,
    max_records: i64,
) -> Result<Found, ErrorCode> {
    let fetched = replica.reader.read(request).map_err(|error| read_error(replica, &error))?;
    let mut aborted = fetched.aborted;
    aborted.sort_by_key(|transaction| transaction.first_offset);
    let (mut aborted, mut aborting) = (aborted.into_iter().peekable(), BTreeSet::new());
    let (mut found, mut wanted) = (Found::default(), max_records);
    for mut rest in fetched.ranges {
        while rest.len > 0 && wanted > 0 {
            let header = header_at(&rest)?;
            while let Some(begun) = aborted.next_if(|next| next.first_offset <= header.last_offset()) {
                aborting.insert(begun.producer_id);
            }
            let is_aborted = header.is_transactional() && aborting.contains(&header.producer_id);
            if header.is_control() {
                aborting.remove(&header.producer_id);
            }
            let is_deliverable = !(header.is_control() || header.is_empty() || is_aborted);
            let offsets = header.base_offset..header.next_offset();
            if is_deliverable {
                wanted -= offsets.end - offsets.start.max(request.offset);
            }
            let mut place = rest.clone();
            place.len = header.size_bytes();
            rest.len = rest.len.checked_sub(place.len).ok_or(ErrorCode::CORRUPT_MESSAGE)?;
            rest.position += place.len as u64;
            found.batches.push(BatchSpan { offsets, is_deliverable });
            found.places.push(place);
        }
    }
    Ok(found)
}

fn header_at(range: &FileRange) -> Result<BatchHeader, ErrorCode> {
    let (mut head, mut bytes) = (range.clone(), Vec::new());
    head.len = HEADER_BYTES;
    head.read_into(&mut bytes).map_err(|_| ErrorCode::KAFKA_STORAGE_ERROR)?;
    BatchHeader::parse(&bytes).map_err(|_| ErrorCode::CORRUPT_MESSAGE)
}

impl Found {
    /// The batches that hold any of these records.
    pub fn ranges_of(self, acquired: &[AcquiredRecords]) -> Vec<FileRange> {
        let mut ranges = Vec::<FileRange>::new();
        for (BatchSpan { offsets, .. }, place) in self.batches.into_iter().zip(self.places) {
            let next = acquired.get(acquired.partition_point(|records| records.last_offset < offsets.start));
            if next.is_none_or(|records| records.first_offset >= offsets.end) {
                continue;
            }
            match ranges.last_mut() {
                Some(last)
                    if std::sync::Arc::ptr_eq(&last.file, &place.file)
                        && last.position + last.len as u64 == place.position =>
                {
                    last.len += place.len
                }
                _ => ranges.push(place),
            }
        }
        ranges
    }
}

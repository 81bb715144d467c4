//! A borrowed view of stored batches.

use crate::header::{PREFIX_BYTES, TRANSACTIONAL};
use crate::{BatchError, BatchHeader, CRC_START, Compression, HEADER_BYTES, Records};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Batch<'a> {
    pub header: BatchHeader,
    /// The whole batch, header included.
    pub bytes: &'a [u8],
}

impl<'a> Batch<'a> {
    /// The batch at the front of `bytes`. Its CRC is not checked.
    #[inline(always)]
    pub fn parse(bytes: &'a [u8]) -> Result<Self, BatchError> {
        let header = BatchHeader::parse(bytes)?;
        Ok(Self { header, bytes: bytes.get(..header.size_bytes()).ok_or(BatchError::Incomplete)? })
    }

    pub fn check_crc(&self) -> Result<(), BatchError> {
        let computed = crc32c::crc32c(self.bytes.get(CRC_START..).unwrap_or_default());
        if computed == self.header.crc {
            return Ok(());
        }
        Err(BatchError::Crc { offset: self.header.base_offset, stored: self.header.crc, computed })
    }

    /// Opens the records, decompressing to at most `max_bytes`.
    pub fn records(&self, max_bytes: usize) -> Result<Records<'a>, BatchError> {
        let stored = self.bytes.get(HEADER_BYTES..).unwrap_or_default();
        // An empty batch can name a codec and yet have no compressed stream.
        let bytes = if stored.is_empty() {
            stored.into()
        } else {
            self.header.compression()?.decompress(stored, max_bytes)?
        };
        Ok(Records { header: self.header, bytes })
    }
}

/// The batches in `bytes`. A partial batch at the end, as fetch replies have, is left out.
/// Nothing follows an error.
pub fn batches(bytes: &[u8]) -> Batches<'_> {
    Batches { rest: bytes }
}

#[derive(Clone, Debug)]
pub struct Batches<'a> {
    rest: &'a [u8],
}

impl<'a> Batches<'a> {
    /// The bytes not yet returned. At the end, that is the partial batch.
    pub fn remainder(&self) -> &'a [u8] {
        self.rest
    }
}

impl<'a> Iterator for Batches<'a> {
    type Item = Result<Batch<'a>, BatchError>;

    // A backlog of one-record batches walks millions of headers a second, and most walks need few fields.
    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let parsed = Batch::parse(self.rest);
        self.rest = match &parsed {
            Ok(batch) => self.rest.get(batch.bytes.len()..).unwrap_or_default(),
            Err(BatchError::Incomplete) => return None,
            Err(_) => &[],
        };
        Some(parsed)
    }
}

/// Gives the batch at the front of `bytes` its place in a log. The CRC stays valid.
pub fn stamp(bytes: &mut [u8], base_offset: i64, leader_epoch: i32) -> Result<(), BatchError> {
    let front = bytes.first_chunk_mut::<HEADER_BYTES>().ok_or(BatchError::Incomplete)?;
    let header = BatchHeader::parse(front)?;
    *front = BatchHeader { base_offset, partition_leader_epoch: leader_epoch, ..header }.to_bytes();
    Ok(())
}

/// Makes the one batch in `bytes` a producer's, outside any transaction and with no place in a log yet. It gets a new
/// CRC, so the old one must have been checked.
pub fn reassign(bytes: &mut [u8], producer_id: i64, epoch: i16, sequence: i32) -> Result<(), BatchError> {
    let (front, records) = bytes.split_first_chunk_mut::<HEADER_BYTES>().ok_or(BatchError::Incomplete)?;
    let old = BatchHeader::parse(front)?;
    let mut header = BatchHeader {
        base_offset: 0,
        partition_leader_epoch: -1,
        attributes: old.attributes & !TRANSACTIONAL,
        producer_id,
        producer_epoch: epoch,
        base_sequence: sequence,
        ..old
    };
    header.crc = header.crc_with(records);
    *front = header.to_bytes();
    Ok(())
}

/// Adds one batch with the records of these, which are neighbours with create times and no holes. It has the first
/// one's header otherwise, and lacks a CRC until it is [reassigned](reassign).
pub fn join(parts: &[Records<'_>], output: &mut Vec<u8>) -> Result<(), BatchError> {
    let (mut header, start) = (parts.first().ok_or(BatchError::Incomplete)?.header, output.len());
    let (offset, timestamp, compression) = (header.base_offset, header.base_timestamp, header.compression()?);
    let append_all = |records: &mut Vec<u8>| {
        parts.iter().try_for_each(|part| part.append_rebased(records, offset, timestamp))
    };
    output.extend([0; HEADER_BYTES]);
    if compression == Compression::None {
        append_all(output)?;
    } else {
        let mut records = Vec::new();
        append_all(&mut records)?;
        compression.compress(&records, output)?;
    }
    let invalid = |field| BatchError::InvalidHeader { offset, field };
    for part in &parts[1..] {
        header.record_count =
            header.record_count.checked_add(part.header.record_count).ok_or(invalid("record count"))?;
        header.max_timestamp = header.max_timestamp.max(part.header.max_timestamp);
    }
    header.last_offset_delta = header.record_count - 1;
    header.batch_length =
        i32::try_from(output.len() - start - PREFIX_BYTES).map_err(|_| invalid("length"))?;
    output[start..][..HEADER_BYTES].copy_from_slice(&header.to_bytes());
    Ok(())
}

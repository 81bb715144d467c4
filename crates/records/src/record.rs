//! The records inside a batch.

use std::borrow::Cow;

use crate::{BatchError, BatchHeader, varint};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header<'a> {
    pub key: &'a [u8],
    pub value: Option<&'a [u8]>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record<'a> {
    pub offset: i64,
    /// The time that a consumer sees: the batch's own, if the log stamped it.
    pub timestamp: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// In stored order. Keys may repeat.
    pub headers: Vec<Header<'a>>,
}

/// Headers take 16 times more memory than their smallest stored form, so their number is bounded.
const MAX_HEADERS: i32 = 1 << 20;

/// A batch's records, decompressed.
#[derive(Clone, Debug)]
pub struct Records<'a> {
    pub(crate) header: BatchHeader,
    pub(crate) bytes: Cow<'a, [u8]>,
}

impl Records<'_> {
    pub fn size_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// Adds the records as a batch with this base offset and base time stores them. Only their first fields are read.
    pub fn append_rebased(
        &self,
        output: &mut Vec<u8>,
        base_offset: i64,
        base_timestamp: i64,
    ) -> Result<(), BatchError> {
        let offset_shift = self.header.base_offset.wrapping_sub(base_offset);
        let time_shift = self.header.base_timestamp.wrapping_sub(base_timestamp);
        let mut rest = &*self.bytes;
        let mut append = || {
            let body = &mut varint::read_bytes(&mut rest)??;
            let attributes = *body.split_off_first()?;
            let time = varint::read_i64(body)?.wrapping_add(time_shift);
            let offset = varint::read_i64(body)?.wrapping_add(offset_shift);
            varint::write_i64(
                output,
                (1 + varint::size_bytes(time) + varint::size_bytes(offset) + body.len()) as i64,
            );
            output.push(attributes);
            varint::write_i64(output, time);
            varint::write_i64(output, offset);
            output.extend_from_slice(body);
            Some(())
        };
        let is_whole = (0..self.header.record_count).all(|_| append().is_some()) && rest.is_empty();
        is_whole.then_some(()).ok_or(BatchError::InvalidRecord { offset: self.header.base_offset })
    }

    /// Nothing follows an error. Bytes after the last record are one.
    pub fn iter(&self) -> RecordIter<'_> {
        RecordIter { header: &self.header, rest: &self.bytes, records_left: self.header.record_count }
    }
}

impl<'a> IntoIterator for &'a Records<'_> {
    type Item = Result<Record<'a>, BatchError>;
    type IntoIter = RecordIter<'a>;

    fn into_iter(self) -> RecordIter<'a> {
        self.iter()
    }
}

#[derive(Clone, Debug)]
pub struct RecordIter<'a> {
    header: &'a BatchHeader,
    rest: &'a [u8],
    records_left: i32,
}

impl<'a> RecordIter<'a> {
    #[inline(always)]
    fn read(&mut self) -> Option<Record<'a>> {
        self.records_left = self.records_left.checked_sub(1).filter(|left| *left >= 0)?;
        let body = &mut varint::read_bytes(&mut self.rest)??;
        let _attributes = body.split_off_first()?;
        let created = self.header.base_timestamp.wrapping_add(varint::read_i64(body)?);
        let mut record = Record {
            offset: self.header.base_offset.checked_add(varint::read_i32(body)?.into())?,
            timestamp: if self.header.is_log_append_time() { self.header.max_timestamp } else { created },
            key: varint::read_bytes(body)?,
            value: varint::read_bytes(body)?,
            headers: Vec::new(),
        };
        for _ in 0..varint::read_i32(body).filter(|count| (0..=MAX_HEADERS).contains(count))? {
            record.headers.push(Header { key: varint::read_bytes(body)??, value: varint::read_bytes(body)? });
        }
        body.is_empty().then_some(record)
    }
}

impl<'a> Iterator for RecordIter<'a> {
    type Item = Result<Record<'a>, BatchError>;

    // A leader walks every record that is produced, and inlining spares it the fields that it ignores.
    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.records_left == 0 && self.rest.is_empty() {
            return None;
        }
        Some(self.read().ok_or_else(|| {
            (self.records_left, self.rest) = (0, &[]);
            BatchError::InvalidRecord { offset: self.header.base_offset }
        }))
    }
}

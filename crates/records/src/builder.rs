//! Writing batches.

use crate::header::{CODEC_MASK, CONTROL, DELETE_HORIZON, LOG_APPEND_TIME, PREFIX_BYTES, TRANSACTIONAL};
use crate::{BatchError, BatchHeader, Compression, HEADER_BYTES, MAGIC, NO_PRODUCER_ID, Record, varint};

#[derive(Clone, Debug)]
pub struct BatchBuilder {
    header: BatchHeader,
    compression: Compression,
    append_time_ms: Option<i64>,
    records: Vec<u8>,
    /// The record being written. It is kept for its memory.
    body: Vec<u8>,
    next_offset: i64,
    last_offset: i64,
    offsets_rise: bool,
}

impl BatchBuilder {
    /// An uncompressed batch with no producer and a leader epoch of -1.
    pub fn new(base_offset: i64) -> Self {
        Self {
            header: BatchHeader {
                base_offset,
                batch_length: 0,
                partition_leader_epoch: -1,
                magic: MAGIC,
                crc: 0,
                attributes: 0,
                last_offset_delta: 0,
                base_timestamp: -1,
                max_timestamp: -1,
                producer_id: NO_PRODUCER_ID,
                producer_epoch: -1,
                base_sequence: -1,
                record_count: 0,
            },
            compression: Compression::None,
            append_time_ms: None,
            records: Vec::new(),
            body: Vec::new(),
            next_offset: base_offset,
            last_offset: base_offset,
            offsets_rise: true,
        }
    }

    /// A batch to hold some of the records of another. It has the same offsets, producer, codec and flags.
    pub fn replacing(original: &BatchHeader, delete_horizon_ms: Option<i64>) -> Self {
        let flags = original.attributes & !(CODEC_MASK | DELETE_HORIZON);
        Self {
            header: BatchHeader {
                attributes: flags | delete_horizon_ms.map_or(0, |_| DELETE_HORIZON),
                base_timestamp: delete_horizon_ms.unwrap_or(-1),
                record_count: 0,
                ..*original
            },
            compression: original.compression().unwrap_or_default(),
            append_time_ms: original.is_log_append_time().then_some(original.max_timestamp),
            last_offset: original.last_offset(),
            ..Self::new(original.base_offset)
        }
    }

    pub fn leader_epoch(mut self, epoch: i32) -> Self {
        self.header.partition_leader_epoch = epoch;
        self
    }

    pub fn compression(mut self, compression: Compression) -> Self {
        self.compression = compression;
        self
    }

    pub fn producer(mut self, id: i64, epoch: i16, base_sequence: i32) -> Self {
        self.header.producer_id = id;
        self.header.producer_epoch = epoch;
        self.header.base_sequence = base_sequence;
        self
    }

    pub fn transactional(mut self) -> Self {
        self.header.attributes |= TRANSACTIONAL;
        self
    }

    pub(crate) fn control(mut self) -> Self {
        self.header.attributes |= CONTROL;
        self
    }

    /// Makes `timestamp` the time of every record.
    pub fn log_append_time(mut self, timestamp: i64) -> Self {
        self.header.attributes |= LOG_APPEND_TIME;
        self.append_time_ms = Some(timestamp);
        self
    }

    /// Makes the batch span at least to `offset`, as one does whose last records were compacted.
    pub fn last_offset(mut self, offset: i64) -> Self {
        self.last_offset = self.last_offset.max(offset);
        self
    }

    /// Adds a record without headers at the next offset.
    pub fn push(&mut self, timestamp: i64, key: Option<&[u8]>, value: Option<&[u8]>) -> &mut Self {
        self.push_record(&Record { offset: self.next_offset, timestamp, key, value, headers: Vec::new() })
    }

    /// Adds a record at its own offset, which may leave a gap.
    pub fn push_record(&mut self, record: &Record<'_>) -> &mut Self {
        if self.header.is_empty() {
            self.header.base_timestamp = self.header.delete_horizon_ms().unwrap_or(record.timestamp);
            self.header.max_timestamp = -1;
        }
        self.header.max_timestamp = self.header.max_timestamp.max(record.timestamp);
        self.header.record_count = self.header.record_count.saturating_add(1);
        self.offsets_rise &= record.offset >= self.next_offset;
        self.next_offset = record.offset.saturating_add(1);
        self.last_offset = self.last_offset.max(record.offset);

        let body = &mut self.body;
        body.clear();
        body.push(0);
        varint::write_i64(body, record.timestamp.wrapping_sub(self.header.base_timestamp));
        varint::write_i64(body, record.offset.wrapping_sub(self.header.base_offset));
        varint::write_bytes(body, record.key);
        varint::write_bytes(body, record.value);
        varint::write_i64(body, record.headers.len() as i64);
        for header in &record.headers {
            varint::write_bytes(body, Some(header.key));
            varint::write_bytes(body, header.value);
        }
        varint::write_bytes(&mut self.records, Some(body));
        self
    }

    /// The size that the batch would have without compression.
    pub fn uncompressed_bytes(&self) -> usize {
        HEADER_BYTES + self.records.len()
    }

    pub fn build(&self) -> Result<Vec<u8>, BatchError> {
        let mut header = self.header;
        let invalid = |field| BatchError::InvalidHeader { offset: self.header.base_offset, field };
        let span = i32::try_from(self.last_offset.saturating_sub(header.base_offset));
        header.last_offset_delta = span.ok().filter(|_| self.offsets_rise).ok_or(invalid("record offset"))?;
        header.max_timestamp = self.append_time_ms.unwrap_or(header.max_timestamp);

        let mut bytes = vec![0; HEADER_BYTES];
        if !header.is_empty() {
            header.attributes |= self.compression as i16;
            self.compression.compress(&self.records, &mut bytes)?;
        }
        header.batch_length = i32::try_from(bytes.len() - PREFIX_BYTES).map_err(|_| invalid("length"))?;
        header.crc = header.crc_with(&bytes[HEADER_BYTES..]);
        bytes[..HEADER_BYTES].copy_from_slice(&header.to_bytes());
        Ok(bytes)
    }
}

//! The fixed part of a batch in message format 2.

use crate::{BatchError, Compression};

pub const HEADER_BYTES: usize = 61;
/// The CRC covers a batch from this byte on, which leaves out its base offset and leader epoch.
pub const CRC_START: usize = 21;
pub const MAGIC: i8 = 2;
pub const NO_PRODUCER_ID: i64 = -1;

/// The base offset and the length, which `batch_length` does not count.
pub(crate) const PREFIX_BYTES: usize = 12;
pub(crate) const CODEC_MASK: i16 = 0x07;
pub(crate) const LOG_APPEND_TIME: i16 = 0x08;
pub(crate) const TRANSACTIONAL: i16 = 0x10;
pub(crate) const CONTROL: i16 = 0x20;
pub(crate) const DELETE_HORIZON: i16 = 0x40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchHeader {
    pub base_offset: i64,
    pub batch_length: i32,
    pub partition_leader_epoch: i32,
    pub magic: i8,
    pub crc: u32,
    pub attributes: i16,
    pub last_offset_delta: i32,
    pub base_timestamp: i64,
    pub max_timestamp: i64,
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub base_sequence: i32,
    pub record_count: i32,
}

#[inline(always)]
fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], BatchError> {
    let (field, rest) = bytes.split_first_chunk().ok_or(BatchError::Incomplete)?;
    *bytes = rest;
    Ok(*field)
}

impl BatchHeader {
    /// Reads the header at the front of `bytes`. The records need not follow.
    #[inline(always)]
    pub fn parse(mut bytes: &[u8]) -> Result<Self, BatchError> {
        let bytes = &mut bytes;
        let offset = i64::from_be_bytes(take(bytes)?);
        let batch_length = i32::from_be_bytes(take(bytes)?);
        let partition_leader_epoch = i32::from_be_bytes(take(bytes)?);
        // Every format has its number here, and an old message may be shorter than this header.
        let magic = match i8::from_be_bytes(take(bytes)?) {
            MAGIC => MAGIC,
            magic @ (0 | 1) => return Err(BatchError::OldFormat { magic, offset }),
            magic => return Err(BatchError::UnknownFormat { magic, offset }),
        };
        let invalid = |field| Err(BatchError::InvalidHeader { offset, field });
        if batch_length < (HEADER_BYTES - PREFIX_BYTES) as i32 {
            return invalid("length");
        }
        let header = Self {
            base_offset: offset,
            batch_length,
            partition_leader_epoch,
            magic,
            crc: u32::from_be_bytes(take(bytes)?),
            attributes: i16::from_be_bytes(take(bytes)?),
            last_offset_delta: i32::from_be_bytes(take(bytes)?),
            base_timestamp: i64::from_be_bytes(take(bytes)?),
            max_timestamp: i64::from_be_bytes(take(bytes)?),
            producer_id: i64::from_be_bytes(take(bytes)?),
            producer_epoch: i16::from_be_bytes(take(bytes)?),
            base_sequence: i32::from_be_bytes(take(bytes)?),
            record_count: i32::from_be_bytes(take(bytes)?),
        };
        if header.last_offset_delta < 0 || header.next_offset() == i64::MAX {
            return invalid("last offset");
        }
        if header.record_count < 0 {
            return invalid("record count");
        }
        Ok(header)
    }

    pub fn to_bytes(&self) -> [u8; HEADER_BYTES] {
        let fields: [&[u8]; 13] = [
            &self.base_offset.to_be_bytes(),
            &self.batch_length.to_be_bytes(),
            &self.partition_leader_epoch.to_be_bytes(),
            &self.magic.to_be_bytes(),
            &self.crc.to_be_bytes(),
            &self.attributes.to_be_bytes(),
            &self.last_offset_delta.to_be_bytes(),
            &self.base_timestamp.to_be_bytes(),
            &self.max_timestamp.to_be_bytes(),
            &self.producer_id.to_be_bytes(),
            &self.producer_epoch.to_be_bytes(),
            &self.base_sequence.to_be_bytes(),
            &self.record_count.to_be_bytes(),
        ];
        let (mut bytes, mut position) = ([0; HEADER_BYTES], 0);
        for field in fields {
            bytes[position..][..field.len()].copy_from_slice(field);
            position += field.len();
        }
        bytes
    }

    pub(crate) fn crc_with(&self, records: &[u8]) -> u32 {
        crc32c::crc32c_append(crc32c::crc32c(&self.to_bytes()[CRC_START..]), records)
    }

    /// The last offset that the batch spans. Compaction may have removed the record there.
    pub fn last_offset(&self) -> i64 {
        self.base_offset.saturating_add(self.last_offset_delta.into())
    }

    pub fn next_offset(&self) -> i64 {
        self.last_offset().saturating_add(1)
    }

    /// The size of the whole batch, header included.
    pub fn size_bytes(&self) -> usize {
        PREFIX_BYTES + usize::try_from(self.batch_length).unwrap_or(0)
    }

    /// Sequences wrap from `i32::MAX` to 0. A batch without them gives -1.
    pub fn last_sequence(&self) -> i32 {
        if self.base_sequence < 0 {
            -1
        } else {
            self.base_sequence.wrapping_add(self.last_offset_delta) & i32::MAX
        }
    }

    pub fn compression(&self) -> Result<Compression, BatchError> {
        Compression::from_id(self.attributes & CODEC_MASK)
    }

    /// Whether compaction has left only the header.
    pub fn is_empty(&self) -> bool {
        self.record_count == 0
    }

    pub fn has_producer_id(&self) -> bool {
        self.producer_id > NO_PRODUCER_ID
    }

    pub fn is_control(&self) -> bool {
        self.attributes & CONTROL != 0
    }

    pub fn is_transactional(&self) -> bool {
        self.attributes & TRANSACTIONAL != 0
    }

    /// Whether `max_timestamp` stands for the time of every record.
    pub fn is_log_append_time(&self) -> bool {
        self.attributes & LOG_APPEND_TIME != 0
    }

    /// When compaction may remove the batch's tombstones or marker, if it has decided that.
    pub fn delete_horizon_ms(&self) -> Option<i64> {
        (self.attributes & DELETE_HORIZON != 0).then_some(self.base_timestamp)
    }
}

//! The checks that a producer's batch must pass, and the changes that a leader makes to it. Copied batches skip
//! all of this.

use odraz_records::{
    Batch, BatchBuilder, BatchError, BatchHeader, CRC_START, Compression, HEADER_BYTES, Records,
};
use odraz_settings::TopicSettings;
use odraz_wire::{ApiError, ErrorCode};

/// Far above what a client compresses into one batch, and it stops a compression bomb.
pub const MAX_DECOMPRESSED_BYTES: usize = 128 << 20;
const FIRST_VERSION_WITH_ZSTD: i16 = 7;
const MAX_RECORD_ERRORS: usize = 1000;
const NO_TIMESTAMP: i64 = -1;
const LOG_APPEND_TIME_BIT: i16 = 0x08;

/// A batch that only lacks its offset and leader epoch.
#[derive(Debug)]
pub struct Admitted {
    pub bytes: Vec<u8>,
    pub header: BatchHeader,
}

#[derive(Debug)]
pub struct Refusal {
    pub error: ApiError,
    /// The records at fault, by their place in the batch.
    pub records: Vec<(i32, String)>,
}

impl From<ApiError> for Refusal {
    fn from(error: ApiError) -> Self {
        Self { error, records: Vec::new() }
    }
}

impl From<BatchError> for Refusal {
    fn from(error: BatchError) -> Self {
        let code = match error {
            BatchError::Crc { .. }
            | BatchError::InvalidHeader { field: "length", .. }
            | BatchError::UnknownFormat { .. }
            | BatchError::Codec { .. } => ErrorCode::CORRUPT_MESSAGE,
            BatchError::TooLarge { .. } => ErrorCode::MESSAGE_TOO_LARGE,
            _ => ErrorCode::INVALID_RECORD,
        };
        code.because(error).into()
    }
}

/// Checks that a request holds one batch, of a kind that its version allows. It reads only headers.
pub fn check_framing(bytes: &[u8], version: i16) -> Result<(), ApiError> {
    let batch = match Batch::parse(bytes) {
        // The frame is whole, and `admit` refuses what is in it.
        Err(BatchError::InvalidHeader { field, .. }) if field != "length" => return Ok(()),
        parsed => parsed.map_err(|error| Refusal::from(error).error)?,
    };
    if batch.header.compression() == Ok(Compression::Zstd) && version < FIRST_VERSION_WITH_ZSTD {
        return Err(ErrorCode::UNSUPPORTED_COMPRESSION_TYPE.because("zstd needs Produce version 7 or later"));
    }
    if Batch::parse(&bytes[batch.bytes.len()..]).is_ok() {
        return Err(ErrorCode::INVALID_RECORD.because("a request may hold only one batch for each partition"));
    }
    Ok(())
}

/// Judges the first batch in `bytes`, which has passed [`check_framing`].
pub fn admit(bytes: &[u8], topic: &TopicSettings, now_ms: i64) -> Result<Admitted, Refusal> {
    admit_within(bytes, topic, now_ms, MAX_DECOMPRESSED_BYTES)
}

/// As [`admit`], with another limit on the decompressed records.
pub fn admit_within(
    bytes: &[u8],
    topic: &TopicSettings,
    now_ms: i64,
    max_bytes: usize,
) -> Result<Admitted, Refusal> {
    let mut batch = Batch::parse(bytes)?;
    check_header(&batch.header, topic)?;
    batch.check_crc()?;
    // As in Kafka, a claim of append time is dropped where the topic has none, and refused where it has.
    if !topic.log_append_time {
        batch.header.attributes &= !LOG_APPEND_TIME_BIT;
    }
    let records = batch.records(max_bytes)?;
    let summary = check_records(&batch.header, &records, topic, now_ms)?;
    let own_codec = batch.header.compression()?;
    let codec = stored_codec(topic, own_codec);
    let mut stored = if codec == own_codec && summary.is_dense {
        batch.bytes.to_vec()
    } else {
        rebuild(&batch.header, &records, codec)?
    };
    let mut header = BatchHeader::parse(&stored)?;
    check_size(&header, topic)?;
    let untouched = header;
    header.max_timestamp = if topic.log_append_time { now_ms } else { summary.max_timestamp };
    header.attributes &= !LOG_APPEND_TIME_BIT;
    header.attributes |= if topic.log_append_time { LOG_APPEND_TIME_BIT } else { 0 };
    if header != untouched {
        header.crc =
            crc32c::crc32c_append(crc32c::crc32c(&header.to_bytes()[CRC_START..]), &stored[HEADER_BYTES..]);
        stored[..HEADER_BYTES].copy_from_slice(&header.to_bytes());
    }
    Ok(Admitted { bytes: stored, header })
}

fn check_header(header: &BatchHeader, topic: &TopicSettings) -> Result<(), Refusal> {
    let fault = if header.base_offset != 0 {
        "a produced batch must have base offset 0"
    } else if header.is_control() {
        "a client may not write control records"
    } else if header.record_count <= 0
        || i64::from(header.record_count) != i64::from(header.last_offset_delta) + 1
    {
        "the batch's record count does not match its offsets"
    } else if header.has_producer_id() && header.base_sequence < 0 {
        "a batch with a producer ID needs a sequence number"
    } else {
        return check_size(header, topic);
    };
    Err(ErrorCode::INVALID_RECORD.because(fault).into())
}

fn check_size(header: &BatchHeader, topic: &TopicSettings) -> Result<(), Refusal> {
    let size = header.size_bytes() as i64;
    let (code, key, limit) = if size > topic.max_message_bytes.into() {
        (ErrorCode::MESSAGE_TOO_LARGE, "max.message.bytes", topic.max_message_bytes)
    } else if size > topic.segment_bytes.into() {
        (ErrorCode::RECORD_LIST_TOO_LARGE, "segment.bytes", topic.segment_bytes)
    } else {
        return Ok(());
    };
    Err(code.because(format!("the batch has {size} bytes, and the topic's {key} is {limit}")).into())
}

struct Summary {
    max_timestamp: i64,
    /// The records are numbered 0, 1, 2 and so on.
    is_dense: bool,
}

fn check_records(
    header: &BatchHeader,
    records: &Records<'_>,
    topic: &TopicSettings,
    now_ms: i64,
) -> Result<Summary, Refusal> {
    let allowed = now_ms.saturating_sub(topic.timestamp_before_max_ms)
        ..=now_ms.saturating_add(topic.timestamp_after_max_ms);
    let mut summary = Summary { max_timestamp: NO_TIMESTAMP, is_dense: true };
    let (mut faults, mut code) = (Vec::new(), ErrorCode::INVALID_RECORD);
    for (index, record) in (0..).zip(records) {
        let record = record?;
        summary.max_timestamp = summary.max_timestamp.max(record.timestamp);
        summary.is_dense &= record.offset == i64::from(index);
        let fault = if topic.compact && record.key.is_none() {
            "a compacted topic takes no record without a key".to_owned()
        } else if !topic.log_append_time
            && record.timestamp != NO_TIMESTAMP
            && !allowed.contains(&record.timestamp)
        {
            code = ErrorCode::INVALID_TIMESTAMP;
            format!(
                "timestamp {} is outside the topic's range of {} to {}",
                record.timestamp,
                allowed.start(),
                allowed.end()
            )
        } else if header.is_log_append_time() {
            code = ErrorCode::INVALID_TIMESTAMP;
            "a producer may not set the timestamp type to LogAppendTime".to_owned()
        } else {
            continue;
        };
        if faults.len() < MAX_RECORD_ERRORS {
            faults.push((index, fault));
        }
    }
    match faults.first() {
        Some((index, fault)) => {
            Err(Refusal { error: code.because(format!("record {index}: {fault}")), records: faults })
        }
        None => Ok(summary),
    }
}

fn stored_codec(topic: &TopicSettings, own_codec: Compression) -> Compression {
    match topic.compression {
        odraz_settings::Compression::Producer => own_codec,
        odraz_settings::Compression::Uncompressed => Compression::None,
        odraz_settings::Compression::Gzip => Compression::Gzip,
        odraz_settings::Compression::Snappy => Compression::Snappy,
        odraz_settings::Compression::Lz4 => Compression::Lz4,
        odraz_settings::Compression::Zstd => Compression::Zstd,
    }
}

fn rebuild(header: &BatchHeader, records: &Records<'_>, codec: Compression) -> Result<Vec<u8>, BatchError> {
    let mut builder = BatchBuilder::new(0).compression(codec).producer(
        header.producer_id,
        header.producer_epoch,
        header.base_sequence,
    );
    if header.is_transactional() {
        builder = builder.transactional();
    }
    for (offset, record) in (0..).zip(records) {
        builder.push_record(&odraz_records::Record { offset, ..record? });
    }
    builder.build()
}

use crate::Compression;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BatchError {
    #[error("the batch is cut short")]
    Incomplete,
    #[error("offset {offset} is in message format {magic}, and only format 2 is supported")]
    OldFormat { magic: i8, offset: i64 },
    #[error("the batch at offset {offset} has the unknown message format {magic}")]
    UnknownFormat { magic: i8, offset: i64 },
    #[error("the batch at offset {offset} has an invalid {field}")]
    InvalidHeader { offset: i64, field: &'static str },
    #[error("the batch at offset {offset} is damaged: its CRC is {computed:#010x}, not {stored:#010x}")]
    Crc { offset: i64, stored: u32, computed: u32 },
    #[error("compression codec {0} is unknown")]
    UnknownCompression(i16),
    #[error("the {codec} codec failed: {reason}")]
    Codec { codec: Compression, reason: String },
    #[error("the batch's records take more than the limit of {max_bytes} bytes")]
    TooLarge { max_bytes: usize },
    #[error("the batch at offset {offset} holds a malformed record")]
    InvalidRecord { offset: i64 },
}

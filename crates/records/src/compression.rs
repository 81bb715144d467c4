//! Kafka's codecs, in the framing that its clients use.

use std::borrow::Cow;
use std::fmt;
use std::io::{self, BufRead, ErrorKind, Read, Write};

use lz4_flex::frame::{BlockMode, BlockSize, FrameDecoder, FrameEncoder, FrameInfo};

use crate::BatchError;

/// Java frames snappy as the xerial library does: a magic, two versions, then sized blocks.
const XERIAL_HEADER: &[u8; 16] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const XERIAL_MAGIC_BYTES: usize = 8;
const XERIAL_BLOCK_BYTES: usize = 32 * 1024;
/// Snappy's densest element takes three bytes, and stands for 64.
const MAX_SNAPPY_RATIO: usize = 22;
const FIRST_READ_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compression {
    #[default]
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

impl fmt::Display for Compression {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::None => "none",
            Self::Gzip => "gzip",
            Self::Snappy => "snappy",
            Self::Lz4 => "lz4",
            Self::Zstd => "zstd",
        })
    }
}

impl Compression {
    pub const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    pub fn from_id(id: i16) -> Result<Self, BatchError> {
        Self::ALL.into_iter().find(|codec| *codec as i16 == id).ok_or(BatchError::UnknownCompression(id))
    }

    pub(crate) fn compress(self, input: &[u8], output: &mut Vec<u8>) -> Result<(), BatchError> {
        let written = match self {
            Self::None => output.write_all(input),
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(output, flate2::Compression::default());
                encoder.write_all(input).and_then(|()| encoder.try_finish())
            }
            Self::Snappy => compress_snappy(input, output),
            Self::Lz4 => {
                // Java refuses linked blocks.
                let frame =
                    FrameInfo::new().block_size(BlockSize::Max64KB).block_mode(BlockMode::Independent);
                let mut encoder = FrameEncoder::with_frame_info(frame, output);
                encoder.write_all(input).and_then(|()| Ok(encoder.try_finish()?))
            }
            Self::Zstd => zstd::stream::copy_encode(input, output, zstd::DEFAULT_COMPRESSION_LEVEL),
        };
        written.map_err(|error| BatchError::Codec { codec: self, reason: error.to_string() })
    }

    pub(crate) fn decompress(self, input: &[u8], max_bytes: usize) -> Result<Cow<'_, [u8]>, BatchError> {
        let output = match self {
            Self::None => return Ok(input.into()),
            Self::Gzip => read_bounded(flate2::bufread::MultiGzDecoder::new(input), max_bytes),
            Self::Snappy => decompress_snappy(input, max_bytes),
            Self::Lz4 => decompress_lz4(input, max_bytes),
            Self::Zstd => {
                zstd::Decoder::with_buffer(input).and_then(|stream| read_bounded(stream, max_bytes))
            }
        };
        output.map(Cow::Owned).map_err(|error| match error.kind() {
            ErrorKind::FileTooLarge => BatchError::TooLarge { max_bytes },
            _ => BatchError::Codec { codec: self, reason: error.to_string() },
        })
    }
}

/// Doubles the room as a `Vec` would, but never beyond the limit.
fn make_room(output: &mut Vec<u8>, more_bytes: usize, max_bytes: usize) -> io::Result<()> {
    let needed = output.len().saturating_add(more_bytes);
    if needed > max_bytes {
        return Err(ErrorKind::FileTooLarge.into());
    }
    if needed > output.capacity() {
        output.reserve_exact((2 * output.capacity()).clamp(needed, max_bytes) - output.len());
    }
    Ok(())
}

fn read_bounded(mut stream: impl Read, max_bytes: usize) -> io::Result<Vec<u8>> {
    // One byte more tells a stream that ends at the limit from a longer one.
    let limit = max_bytes.saturating_add(1);
    let mut output = Vec::with_capacity(FIRST_READ_BYTES.min(limit));
    loop {
        make_room(&mut output, 1, limit)?;
        let room = output.capacity().min(limit) - output.len();
        if stream.by_ref().take(room as u64).read_to_end(&mut output)? < room {
            return Ok(output);
        }
    }
}

/// Takes whole blocks. Most batches have one, and `read_to_end` would zero and grow its buffer several times for it.
fn decompress_lz4(input: &[u8], max_bytes: usize) -> io::Result<Vec<u8>> {
    let (mut blocks, mut output) = (FrameDecoder::new(input), Vec::new());
    loop {
        let block = blocks.fill_buf()?;
        match block.len() {
            0 => return Ok(output),
            len => {
                make_room(&mut output, len, max_bytes)?;
                output.extend_from_slice(block);
                blocks.consume(len);
            }
        }
    }
}

fn compress_snappy(input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
    output.extend_from_slice(XERIAL_HEADER);
    let mut encoder = snap::raw::Encoder::new();
    for chunk in input.chunks(XERIAL_BLOCK_BYTES) {
        let block = encoder.compress_vec(chunk)?;
        output.extend_from_slice(&(block.len() as u32).to_be_bytes());
        output.extend_from_slice(&block);
    }
    Ok(())
}

fn decompress_snappy(mut input: &[u8], max_bytes: usize) -> io::Result<Vec<u8>> {
    let magic = &XERIAL_HEADER[..XERIAL_MAGIC_BYTES];
    let mut output = Vec::new();
    if !input.starts_with(magic) {
        // librdkafka sends one bare block.
        append_snappy_block(input, &mut output, max_bytes)?;
        return Ok(output);
    }
    while !input.is_empty() {
        if input.starts_with(magic) {
            input = input.get(XERIAL_HEADER.len()..).ok_or(ErrorKind::UnexpectedEof)?;
            continue;
        }
        let mut len = [0; 4];
        input.read_exact(&mut len)?;
        let block = input.split_off(..u32::from_be_bytes(len) as usize).ok_or(ErrorKind::UnexpectedEof)?;
        append_snappy_block(block, &mut output, max_bytes)?;
    }
    Ok(output)
}

fn append_snappy_block(block: &[u8], output: &mut Vec<u8>, max_bytes: usize) -> io::Result<()> {
    let (start, claimed) = (output.len(), snap::raw::decompress_len(block)?);
    if claimed > block.len().saturating_mul(MAX_SNAPPY_RATIO) {
        return Err(io::Error::other("a block claims more bytes than it can hold"));
    }
    make_room(output, claimed, max_bytes)?;
    output.resize(start + claimed, 0);
    snap::raw::Decoder::new().decompress(block, &mut output[start..])?;
    Ok(())
}

#[test]
fn the_output_may_fill_its_limit_and_takes_no_more_room() {
    let input = vec![7; 150_000];
    for codec in &Compression::ALL[1..] {
        let mut compressed = Vec::new();
        codec.compress(&input, &mut compressed).unwrap();
        let output = codec.decompress(&compressed, input.len()).unwrap().into_owned();
        assert!(output == input && output.capacity() <= input.len() + 1, "{codec}");
        assert!(matches!(codec.decompress(&compressed, input.len() - 1), Err(BatchError::TooLarge { .. })));
    }
}

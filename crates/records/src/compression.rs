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
/// Its densest element takes 3 bytes for 64.
const MAX_SNAPPY_RATIO: usize = 22;
/// Nearly every batch decompresses to less. A larger one is measured first, so that a bomb fills no buffer.
pub const ORDINARY_RECORDS_BYTES: usize = 16 << 20;
/// zstd allocates the window that a frame asks for: 8 MiB up to level 19, and 128 MiB at level 22.
const ORDINARY_WINDOW_LOG: u32 = 23;
const MAX_WINDOW_LOG: u32 = 27;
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
            Self::Gzip => {
                inflate(|| Ok(flate2::bufread::MultiGzDecoder::new(input)), read_bounded, max_bytes)
            }
            Self::Snappy => decompress_snappy(input, max_bytes),
            Self::Lz4 => inflate(|| Ok(FrameDecoder::new(input)), read_blocks, max_bytes),
            Self::Zstd => decompress_zstd(input, max_bytes),
        };
        output.map(Cow::Owned).map_err(|error| match error.kind() {
            ErrorKind::FileTooLarge => BatchError::TooLarge { max_bytes },
            _ => BatchError::Codec { codec: self, reason: error.to_string() },
        })
    }
}

fn inflate<S: Read>(
    open: impl Fn() -> io::Result<S>,
    read: fn(S, usize) -> io::Result<Vec<u8>>,
    max_bytes: usize,
) -> io::Result<Vec<u8>> {
    match read(open()?, max_bytes.min(ORDINARY_RECORDS_BYTES)) {
        Err(error) if error.kind() == ErrorKind::FileTooLarge && max_bytes > ORDINARY_RECORDS_BYTES => {}
        outcome => return outcome,
    }
    let size_bytes = io::copy(&mut open()?.take((max_bytes as u64).saturating_add(1)), &mut io::sink())?;
    let mut output = Vec::new();
    if size_bytes > max_bytes as u64 || output.try_reserve_exact(size_bytes as usize).is_err() {
        return Err(ErrorKind::FileTooLarge.into());
    }
    output.resize(size_bytes as usize, 0);
    open()?.read_exact(&mut output)?;
    Ok(output)
}

fn decompress_zstd(input: &[u8], max_bytes: usize) -> io::Result<Vec<u8>> {
    let open = || {
        let mut stream = zstd::Decoder::with_buffer(input)?;
        stream.window_log_max(if max_bytes > ORDINARY_RECORDS_BYTES {
            MAX_WINDOW_LOG
        } else {
            ORDINARY_WINDOW_LOG
        })?;
        Ok(stream)
    };
    // The crate gives only the text of zstd's error.
    let is_too_wide = |error: &io::Error| error.to_string().contains("too much memory");
    inflate(open, read_bounded, max_bytes)
        .map_err(|error| if is_too_wide(&error) { ErrorKind::FileTooLarge.into() } else { error })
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
fn read_blocks(mut blocks: impl BufRead, max_bytes: usize) -> io::Result<Vec<u8>> {
    let mut output = Vec::new();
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

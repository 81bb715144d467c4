//! Reads size-prefixed replies into buffers that are used again.

use std::io;

use bytes::{BufMut, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};

/// Memory is taken in steps of this size, as the bytes really arrive.
const GROWTH_BYTES: usize = 16 << 20;
/// One reply is being written to disk while the next is read.
const KEPT_BUFFERS: usize = 2;
/// Smaller replies get a buffer of their own, so that an idle connection holds no large one.
const REUSE_FROM_BYTES: usize = 64 << 10;
/// After this many small replies in a row the kept buffers are given back.
const SMALL_REPLIES_UNTIL_RELEASE: u32 = 16;

#[derive(Debug, Default)]
pub(crate) struct FrameBuffers {
    kept: Vec<Bytes>,
    small_replies_in_a_row: u32,
}

impl FrameBuffers {
    pub(crate) async fn read(
        &mut self,
        stream: &mut (impl AsyncRead + Unpin),
        size: usize,
    ) -> io::Result<Bytes> {
        let reusable = size >= REUSE_FROM_BYTES;
        self.small_replies_in_a_row =
            if reusable { 0 } else { self.small_replies_in_a_row.saturating_add(1) };
        if self.small_replies_in_a_row == SMALL_REPLIES_UNTIL_RELEASE {
            self.kept.clear();
        }
        let mut buffer = if reusable { self.reclaim() } else { BytesMut::new() };
        while buffer.len() < size {
            let missing = size - buffer.len();
            buffer.reserve(missing.min(GROWTH_BYTES));
            if stream.read_buf(&mut (&mut buffer).limit(missing)).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let frame = buffer.freeze();
        if reusable && size <= GROWTH_BYTES && self.kept.len() < KEPT_BUFFERS {
            self.kept.push(frame.clone());
        }
        Ok(frame)
    }

    /// A kept buffer that nobody reads any more. Fresh memory would cost a page fault for every 4 KiB.
    fn reclaim(&mut self) -> BytesMut {
        let free = self.kept.iter().position(Bytes::is_unique).map(|index| self.kept.swap_remove(index));
        let mut buffer = free.and_then(|bytes| bytes.try_into_mut().ok()).unwrap_or_default();
        buffer.clear();
        buffer
    }
}

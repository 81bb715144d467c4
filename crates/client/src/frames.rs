//! Reads size-prefixed replies into buffers that are used again.

use std::io;
use std::sync::Arc;

use bytes::{BufMut, Bytes};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::Semaphore;

/// Memory is taken in steps of this size, as the bytes really arrive.
const GROWTH_BYTES: usize = 16 << 20;
/// A reply up to this size takes none of the [`ReplyRoom`], so it never waits behind a large one.
const FREE_BYTES: usize = 256 << 10;
/// One reply is being written to disk while the next is read.
const KEPT_BUFFERS: usize = 2;
/// Smaller replies get a buffer of their own, so that an idle connection holds no large one.
const REUSE_FROM_BYTES: usize = 64 << 10;
/// After this many small replies in a row the kept buffers are given back.
const SMALL_REPLIES_UNTIL_RELEASE: u32 = 16;

/// Above any batch that a broker can store with its default request limit, several times over.
pub(crate) const MAX_REPLY_BYTES: usize = 1 << 30;

/// The memory for the large replies that are arriving from one cluster. A broker can announce any size.
#[derive(Debug)]
pub(crate) struct ReplyRoom {
    pub size_bytes: usize,
    free: Semaphore,
}

impl ReplyRoom {
    pub(crate) fn new(size_bytes: usize) -> Arc<Self> {
        let size_bytes = size_bytes.min(MAX_REPLY_BYTES);
        Arc::new(Self { size_bytes, free: Semaphore::new(size_bytes) })
    }
}

#[derive(Debug)]
pub(crate) struct FrameBuffers {
    pub room: Arc<ReplyRoom>,
    kept: Vec<Bytes>,
    small_replies_in_a_row: u32,
}

impl FrameBuffers {
    pub(crate) fn new(room: Arc<ReplyRoom>) -> Self {
        Self { room, kept: Vec::new(), small_replies_in_a_row: 0 }
    }

    pub(crate) fn release(&mut self) {
        self.kept.clear();
    }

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
        let room = self.room.clone();
        if size > room.size_bytes {
            let limit = room.size_bytes;
            return Err(io::Error::other(format!(
                "it announced a reply of {size} bytes, and the limit is {limit}; if it does hold batches of that \
                 size, raise memory.limit.bytes"
            )));
        }
        let _taken = if size > FREE_BYTES { room.free.acquire_many(size as u32).await.ok() } else { None };
        let mut buffer = if reusable { self.reclaim() } else { Vec::new() };
        while buffer.len() < size {
            let missing = size - buffer.len();
            if buffer.capacity() - buffer.len() < missing.min(GROWTH_BYTES) {
                // Replies differ a little in size, and a kept buffer should fit the next.
                buffer.reserve_exact(match size {
                    ..=GROWTH_BYTES if reusable => missing.next_power_of_two(),
                    _ => missing.min(buffer.len().max(GROWTH_BYTES)),
                });
            }
            if stream.read_buf(&mut (&mut buffer).limit(missing)).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let frame = Bytes::from(buffer);
        if reusable && size <= GROWTH_BYTES && self.kept.len() < KEPT_BUFFERS {
            self.kept.push(frame.clone());
        }
        Ok(frame)
    }

    /// A kept buffer that nobody reads any more. Fresh memory would cost a page fault for every 4 KiB.
    fn reclaim(&mut self) -> Vec<u8> {
        let free = self.kept.iter().position(Bytes::is_unique).map(|index| self.kept.swap_remove(index));
        let mut buffer = free.map(Vec::from).unwrap_or_default();
        buffer.clear();
        buffer
    }
}

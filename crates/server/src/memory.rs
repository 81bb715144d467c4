//! Bounds on the memory that all connections and mirrors of a node take together.

use std::sync::Arc;

use odraz_records::ORDINARY_RECORDS_BYTES;
use odraz_replica::admission::{Admitted, MAX_DECOMPRESSED_BYTES, Refusal, admit_within};
use odraz_settings::TopicSettings;
use odraz_wire::ErrorCode;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub const SMALLEST_STEP_BYTES: usize = 16 << 10;
const LARGEST_STEP_BYTES: usize = 2 << 20;

/// Bytes that are handed out in the order of asking, and come back when their permit is dropped.
pub struct MemoryPool {
    size_bytes: usize,
    free: Arc<Semaphore>,
}

impl MemoryPool {
    pub fn new(size_bytes: usize) -> Self {
        let size_bytes = size_bytes.clamp(1, Semaphore::MAX_PERMITS);
        Self { size_bytes, free: Arc::new(Semaphore::new(size_bytes)) }
    }

    /// Who asks for more than the pool has gets all of it.
    pub fn take(&self, size_bytes: usize) -> impl Future<Output = OwnedSemaphorePermit> + use<> {
        let count = size_bytes.min(self.size_bytes).try_into().unwrap_or(u32::MAX);
        let taking = self.free.clone().acquire_many_owned(count);
        async { taking.await.expect("the pool is never closed") }
    }
}

/// For requests that are too large to be read without asking.
pub struct RequestMemory {
    /// Held until the reply.
    pub produce: Share,
    /// For small Produce requests that have arrived whole. Clients that stall half way cannot hold it.
    small_produce: MemoryPool,
    /// Held only while a request is read. A producer's reply waits for followers, who must never wait for that.
    pub other: Share,
    /// As `other`, for other nodes, so that clients cannot hold up the quorum or a follower.
    pub of_nodes: Share,
}

pub struct Share {
    pool: MemoryPool,
    /// Half-read requests could fill the pool and wait for each other. So one at a time goes on without it.
    bypass: MemoryPool,
}

/// What one request holds of [`RequestMemory`].
#[derive(Default)]
pub struct Charge {
    paid: Option<OwnedSemaphorePermit>,
    bypass: Option<OwnedSemaphorePermit>,
}

impl Charge {
    pub fn is_empty(&self) -> bool {
        self.paid.is_none() && self.bypass.is_none()
    }
}

impl RequestMemory {
    pub fn new(size_bytes: usize) -> Self {
        Self {
            produce: Share::new(size_bytes),
            small_produce: MemoryPool::new(size_bytes / 8),
            other: Share::new(size_bytes / 4),
            of_nodes: Share::new(size_bytes / 4),
        }
    }

    pub async fn charge_small_produce(&self, size_bytes: usize) -> Charge {
        let paid = tokio::select! {
            biased;
            paid = self.small_produce.take(size_bytes) => paid,
            paid = self.produce.pool.take(size_bytes) => paid,
        };
        Charge { paid: Some(paid), bypass: None }
    }
}

impl Share {
    fn new(size_bytes: usize) -> Self {
        Self { pool: MemoryPool::new(size_bytes), bypass: MemoryPool::new(1) }
    }

    /// Whoever waits for memory has been given all that was free.
    pub fn is_exhausted(&self) -> bool {
        self.pool.free.available_permits() == 0
    }

    /// How much more to read at once. When memory is short, a request gets only as much again as it has really sent.
    pub fn next_step(&self, read_bytes: usize) -> usize {
        let is_short = self.pool.free.available_permits() < self.pool.size_bytes / 2 + LARGEST_STEP_BYTES;
        if is_short { read_bytes.clamp(SMALLEST_STEP_BYTES, LARGEST_STEP_BYTES) } else { LARGEST_STEP_BYTES }
    }

    pub async fn charge(&self, charge: &mut Charge, size_bytes: usize) {
        if charge.bypass.is_some() {
            return;
        }
        tokio::select! {
            biased;
            more = self.pool.take(size_bytes) => match &mut charge.paid {
                Some(paid) => paid.merge(more),
                None => charge.paid = Some(more),
            },
            bypass = self.bypass.take(1) => charge.bypass = Some(bypass),
        }
    }
}

/// Lets one disk thread at a time decompress a batch of an extraordinary size.
pub struct Decompression {
    max_bytes: usize,
    turn: Mutex<()>,
}

impl Decompression {
    pub fn new(largest_item_bytes: usize) -> Self {
        Self { max_bytes: largest_item_bytes.min(MAX_DECOMPRESSED_BYTES), turn: Mutex::default() }
    }

    /// Blocks.
    pub fn admit(&self, bytes: &[u8], topic: &TopicSettings, now_ms: i64) -> Result<Admitted, Refusal> {
        match admit_within(bytes, topic, now_ms, self.max_bytes.min(ORDINARY_RECORDS_BYTES)) {
            Err(refusal) if refusal.error.code == ErrorCode::MESSAGE_TOO_LARGE => {
                let _turn = self.turn.lock();
                admit_within(bytes, topic, now_ms, self.max_bytes)
            }
            outcome => outcome,
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn one_request_at_a_time_passes_a_full_pool() {
        let memory = Share::new(100);
        let [mut first, mut second, mut third] = [(); 3].map(|()| Charge::default());
        let is_granted =
            |charge: &mut Charge, size_bytes| memory.charge(charge, size_bytes).now_or_never().is_some();
        assert!(is_granted(&mut first, 60) && is_granted(&mut second, 40));
        assert!(is_granted(&mut first, 500) && is_granted(&mut first, 500));
        assert!(!is_granted(&mut second, 1) && !is_granted(&mut third, 1));
        drop(first);
        assert!(is_granted(&mut second, 60) && is_granted(&mut third, 1));
    }
}

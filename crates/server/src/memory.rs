//! Bounds on the memory that all connections and mirrors of a node take together.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const SMALLEST_STEP_BYTES: usize = 16 << 10;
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

/// For Produce requests, from their first byte until their reply.
pub struct RequestMemory {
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
        Self { pool: MemoryPool::new(size_bytes), bypass: MemoryPool::new(1) }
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

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn one_request_at_a_time_passes_a_full_pool() {
        let memory = RequestMemory::new(100);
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

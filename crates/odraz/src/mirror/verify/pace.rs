//! Keeps all jobs together to `--rate`.

use std::cell::Cell;
use std::time::Duration;

use tokio::time::Instant;

const UNLIMITED_STEP_BYTES: u64 = 64 << 20;
/// Each of the jobs may take a step at once, so a step is a small part of a second's worth.
const STEPS_PER_SECOND: u64 = 20;
/// Time spent reading counts towards the pause. A longer stall earns no burst.
const MAX_CREDIT: Duration = Duration::from_millis(250);

pub struct Pace {
    rate: Option<u64>,
    /// When all that has been read is paid for.
    paid_at: Cell<Instant>,
}

impl Pace {
    pub fn new(rate: Option<u64>) -> Self {
        Self { rate, paid_at: Cell::new(Instant::now()) }
    }

    pub fn step_bytes(&self) -> i64 {
        self.rate
            .map_or(UNLIMITED_STEP_BYTES, |rate| (rate / STEPS_PER_SECOND).clamp(1, UNLIMITED_STEP_BYTES))
            as i64
    }

    /// When the job that has read this much may read again.
    pub fn charge(&self, bytes: i64) -> Instant {
        let now = Instant::now();
        let Some(rate) = self.rate else { return now };
        let cost = Duration::from_secs_f64(bytes.clamp(0, u32::MAX.into()) as f64 / rate as f64);
        self.paid_at.set(self.paid_at.get().max(now.checked_sub(MAX_CREDIT).unwrap_or(now)) + cost);
        self.paid_at.get()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn jobs_share_the_rate_and_a_stall_earns_no_burst() {
        let (pace, began) = (Pace::new(Some(1000)), Instant::now());
        assert_eq!([500, 1500].map(|bytes| (pace.charge(bytes) - began).as_millis()), [500, 2000]);
        tokio::time::advance(Duration::from_secs(60)).await;
        assert_eq!((pace.charge(1000) - began).as_millis(), 60_750);
    }
}

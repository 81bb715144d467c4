//! The one source of chance in a run.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

/// Clones draw from the same sequence.
#[derive(Clone, Debug)]
pub struct Dice(Arc<Mutex<StdRng>>);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(StdRng::seed_from_u64(seed))))
    }

    pub fn seed(&self) -> u64 {
        self.0.lock().random()
    }

    pub fn within(&self, range: Range<u64>) -> u64 {
        self.0.lock().random_range(range)
    }

    pub fn chance(&self, probability: f64) -> bool {
        self.0.lock().random_bool(probability)
    }

    pub fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.within(0..choices.len() as u64) as usize].clone()
    }

    pub fn millis(&self, range_ms: Range<u64>) -> Duration {
        Duration::from_millis(self.within(range_ms))
    }

    pub async fn pause(&self, range_ms: Range<u64>) {
        tokio::time::sleep(self.millis(range_ms)).await;
    }
}

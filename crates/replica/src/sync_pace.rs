//! Keeps a periodic sync a small load on a big source.

use std::collections::VecDeque;
use std::time::Duration;

/// A sync pauses at least this many times as long as a round keeps the source busy.
const STRETCH: u32 = 11;
const MAX_PAUSE: Duration = Duration::from_secs(60);
/// The quickest recent round counts. A stall of either side makes rounds slow without being their work.
const RECENT_MS: i64 = 60_000;
const RECENT_ROUNDS: usize = 3;

#[derive(Debug)]
pub struct SyncPace {
    /// When each ended, and how long it kept the source busy.
    rounds: VecDeque<(i64, Duration)>,
}

impl SyncPace {
    /// The first rounds compete with the first copy, so they stretch nothing.
    pub fn new(now_ms: i64) -> Self {
        Self { rounds: [(now_ms, Duration::ZERO)].into() }
    }

    /// The least pause after a round that has just ended.
    pub fn pause_after(&mut self, source_time: Duration, now_ms: i64) -> Duration {
        self.rounds.push_back((now_ms, source_time));
        while self.rounds.len() > RECENT_ROUNDS && now_ms - self.rounds[0].0 > RECENT_MS {
            self.rounds.pop_front();
        }
        let quickest = self.rounds.iter().map(|(_, time)| *time).min().unwrap_or_default();
        quickest.saturating_mul(STRETCH).min(MAX_PAUSE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lasting_slowness_stretches_the_pause() {
        let mut pace = SyncPace::new(0);
        let mut pause_ms = |busy_ms, second: i64| {
            pace.pause_after(Duration::from_millis(busy_ms), second * 1000).as_millis()
        };
        assert!((1..=60).all(|second| pause_ms(100, second) == 0));
        assert_eq!(pause_ms(100, 61), 1100);
        assert!((62..=121).all(|second| pause_ms(500, second) == 1100));
        assert_eq!(pause_ms(500, 122), 5500);
        assert_eq!([200, 300, 400].map(|second| pause_ms(9000, second)), [5500, 5500, 60_000]);
    }
}

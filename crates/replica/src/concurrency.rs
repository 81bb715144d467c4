//! How many fetches to keep on their way to one broker: enough to fill the line, and few enough to leave its queue
//! short for the records that are urgent.
//!
//! The fetches that end while one is on its way give the line's rate. That rate, times the shortest time that such a
//! fetch has taken, is how many the line holds without a queue.

use std::collections::BTreeMap;
use std::time::Duration;

const GAIN: f64 = 1.15;
/// Until the first sign of a queue.
const OPENING_GAIN: f64 = 2.0;
/// A fetch that takes this many times the shortest is such a sign.
const QUEUE_SIGN: f64 = 1.1;
/// These cover the pauses between a reply and the next request.
const SPARE_FETCHES: f64 = 2.0;
const SMOOTHING: f64 = 4.0;
/// Short fetches tell nothing about the line, and this many suit most.
const WITH_SHORT_FETCHES: f64 = 4.0;
/// Fetches start a little closer together than they end, so that their spacing never sets the rate.
const SPACING_SHARE: f64 = 0.92;
/// Timers cannot keep a shorter one, and a short line needs none.
const MIN_SPACING: Duration = Duration::from_millis(3);
/// A route or a source can become slower for good, so the shortest times are learnt anew.
const MEMORY_MS: i64 = 30_000;

#[derive(Debug)]
pub struct Concurrency {
    limit: f64,
    is_opening: bool,
    ended: u64,
    /// By the size of the fetch.
    shortest: BTreeMap<usize, Duration>,
    learning_since_ms: i64,
    /// What `ended` was then. Fetches that began earlier have met the old queue.
    learning_from: u64,
    /// The time of a fetch lately, smoothed.
    usual: Duration,
}

/// One fetch that has ended.
#[derive(Debug, Clone, Copy)]
pub struct Trip {
    /// What [`Concurrency::ended`] was when it began.
    pub ended_before: u64,
    /// `None` unless it had the size of a whole stretch.
    pub size_bytes: Option<usize>,
    pub elapsed: Duration,
}

impl Concurrency {
    /// The first fetch goes alone, and so shows the time without a queue.
    pub fn new(now_ms: i64) -> Self {
        Self {
            limit: 1.0,
            is_opening: true,
            ended: 0,
            shortest: BTreeMap::new(),
            learning_since_ms: now_ms,
            learning_from: 0,
            usual: Duration::ZERO,
        }
    }

    pub fn limit(&self) -> usize {
        self.limit.round() as usize
    }

    /// The time to leave between two starts, for at most `ceiling` fetches. Fetches that start together also pause
    /// together, and leave the line idle although they have queued.
    pub fn spacing(&self, ceiling: usize) -> Duration {
        let spacing = self.usual.mul_f64(SPACING_SHARE / self.limit().min(ceiling).max(1) as f64);
        let is_long_line = self.shortest.values().any(|shortest| *shortest >= MIN_SPACING * 4);
        if is_long_line && spacing >= MIN_SPACING { spacing } else { Duration::ZERO }
    }

    pub fn ended(&self) -> u64 {
        self.ended
    }

    pub fn note(&mut self, trip: Trip, now_ms: i64) {
        self.ended += 1;
        let Some(size_bytes) = trip.size_bytes else {
            self.limit = self.limit.max(WITH_SHORT_FETCHES);
            return;
        };
        if now_ms - self.learning_since_ms > MEMORY_MS {
            // Halving empties the queue, which would otherwise become part of the new times.
            (self.limit, self.learning_since_ms) = (self.limit / 2.0 + 0.5, now_ms);
            self.learning_from = self.ended;
            self.shortest.clear();
        }
        if trip.ended_before < self.learning_from {
            return;
        }
        let elapsed = trip.elapsed.max(Duration::from_micros(1));
        let shortest = self.shortest.entry(size_bytes).or_insert(elapsed);
        *shortest = elapsed.min(*shortest);
        let delay = elapsed.div_duration_f64(*shortest);
        let held = self.ended.saturating_sub(trip.ended_before) as f64 / delay;
        // A stall of the source must not slow what follows it.
        let plausible = elapsed.min(*shortest * 2);
        self.usual = if self.is_opening { plausible } else { self.usual.mul_f64(0.875) + plausible / 8 };
        self.is_opening &= delay < QUEUE_SIGN;
        let smoothed = self.limit + (GAIN * held + SPARE_FETCHES - self.limit) / SMOOTHING;
        self.limit = match delay {
            _ if self.is_opening => self.limit.max(OPENING_GAIN * held + SPARE_FETCHES),
            // Without a queue, few fetches only show that few were started.
            ..QUEUE_SIGN => self.limit.max(smoothed),
            _ => smoothed,
        };
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    /// A line that sends one reply at a time. Returns the share of its rate that was used in the second half, and the
    /// longest time that a reply waited for its turn then.
    fn run(round_trip_ms: impl Fn(i64) -> i64, sending_ms: i64, total_ms: i64) -> (f64, i64) {
        let (mut concurrency, mut trips) = (Concurrency::new(0), VecDeque::new());
        let (mut now_ms, mut busy_until_ms, mut count, mut longest_wait_ms) = (0, 0, 0, 0);
        while now_ms < total_ms {
            while trips.len() < concurrency.limit().min(64) {
                let wait_ms = (busy_until_ms - now_ms).max(0);
                busy_until_ms = now_ms + wait_ms + sending_ms;
                trips.push_back((now_ms, concurrency.ended(), busy_until_ms + round_trip_ms(now_ms)));
                if now_ms > total_ms / 2 {
                    (count, longest_wait_ms) = (count + 1, longest_wait_ms.max(wait_ms));
                }
            }
            let (began_ms, ended_before, end_ms) = trips.pop_front().unwrap();
            now_ms = end_ms;
            let elapsed = Duration::from_millis((end_ms - began_ms) as u64);
            concurrency.note(Trip { ended_before, size_bytes: Some(1), elapsed }, now_ms);
        }
        ((count * sending_ms) as f64 / (total_ms / 2) as f64, longest_wait_ms)
    }

    #[test]
    fn it_fills_short_and_long_lines_and_keeps_their_queues_short() {
        for round_trip_ms in [0, 50, 150, 300] {
            let (used, wait_ms) = run(|_| round_trip_ms, 10, 600_000);
            assert!(used > 0.97 && wait_ms <= 50 + round_trip_ms / 4, "{round_trip_ms}: {used}, {wait_ms}");
        }
    }

    #[test]
    fn it_fills_a_line_that_has_become_longer() {
        let (used, _) = run(|now_ms| if now_ms < 5000 { 20 } else { 200 }, 10, 120_000);
        assert!(used > 0.95, "{used}");
    }
}

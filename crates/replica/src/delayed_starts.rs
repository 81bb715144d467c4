//! The source's log starts that the copy has seen, and will follow once `deletion.delay.ms` has passed.

use std::collections::VecDeque;

/// A start waits at most this fraction of the delay longer than it must, which bounds the queue.
const STEPS_PER_DELAY: i64 = 32;

#[derive(Debug, Default)]
pub struct DelayedStarts {
    waiting: VecDeque<Waiting>,
}

#[derive(Debug)]
struct Waiting {
    offset: i64,
    first_seen_ms: i64,
    last_seen_ms: i64,
}

impl DelayedStarts {
    pub fn push(&mut self, offset: i64, delay_ms: i64, now_ms: i64) {
        match self.waiting.back_mut() {
            Some(last) if offset <= last.offset => {}
            Some(last) if now_ms - last.first_seen_ms < delay_ms / STEPS_PER_DELAY => {
                (last.offset, last.last_seen_ms) = (offset, now_ms);
            }
            _ => self.waiting.push_back(Waiting { offset, first_seen_ms: now_ms, last_seen_ms: now_ms }),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// The highest start that has waited long enough.
    pub fn take_due(&mut self, delay_ms: i64, now_ms: i64) -> Option<i64> {
        let due = self.waiting.iter().take_while(|waiting| now_ms - waiting.last_seen_ms >= delay_ms).count();
        self.waiting.drain(..due).next_back().map(|waiting| waiting.offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_start_is_followed_early_and_the_queue_stays_short() {
        let mut starts = DelayedStarts::default();
        for now_ms in 0..10_000 {
            starts.push(now_ms, 3200, now_ms);
            assert!(starts.take_due(3200, now_ms).is_none_or(|offset| offset <= now_ms - 3200));
            assert!(starts.waiting.len() <= 34);
        }
        assert_eq!(starts.take_due(3200, 13_199), Some(9999));
    }
}

//! Keeps a client that retries without end from filling the log.

use std::collections::HashMap;
use std::mem::{Discriminant, discriminant};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::frames::ReadError;

const PERIOD: Duration = Duration::from_secs(60);
const LINES_PER_PERIOD: u64 = 10;

/// Each kind of fault has its own allowance, so that a flood of one hides no other.
#[derive(Default)]
pub struct Complaints(Mutex<HashMap<Discriminant<ReadError>, Period>>);

struct Period {
    began: Instant,
    count: u64,
}

impl Complaints {
    /// What to log about this fault, if anything.
    pub fn line(&self, fault: &ReadError) -> Option<String> {
        let fresh = || Period { began: Instant::now(), count: 0 };
        let mut periods = self.0.lock();
        let period = periods.entry(discriminant(fault)).or_insert_with(fresh);
        let mut unlogged = 0;
        if period.began.elapsed() >= PERIOD {
            unlogged = std::mem::replace(period, fresh()).count.saturating_sub(LINES_PER_PERIOD);
        }
        period.count += 1;
        match period.count {
            _ if unlogged > 0 => Some(format!("{fault} ({unlogged} before it were not logged)")),
            ..LINES_PER_PERIOD => Some(fault.to_string()),
            LINES_PER_PERIOD => Some(format!("{fault} (more like it are not logged for up to a minute)")),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_flood_is_counted_and_hides_no_other_fault() {
        let complaints = Complaints::default();
        assert_eq!((0..25).filter_map(|_| complaints.line(&ReadError::Tls)).count(), 10);
        assert!(complaints.line(&ReadError::Slow).is_some());
        tokio::time::advance(PERIOD).await;
        assert!(complaints.line(&ReadError::Tls).unwrap().ends_with("(15 before it were not logged)"));
    }
}

//! Waiting on conditions.

use std::time::{Duration, Instant};

/// How long the kit waits for anything. Generous, because a busy machine must not fail a test.
pub const DEADLINE: Duration = Duration::from_secs(120);

const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// Calls `check` until it gives a value. Panics after [`DEADLINE`], naming what was awaited.
#[track_caller]
pub fn wait_until<T>(description: &str, check: impl FnMut() -> Option<T>) -> T {
    wait_within(DEADLINE, description, check)
}

/// [`wait_until`] with a limit of the caller's choice.
#[track_caller]
pub fn wait_within<T>(limit: Duration, description: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    let mut pause = Duration::from_millis(2);
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(start.elapsed() < limit, "waited {limit:?} in vain for {description}");
        std::thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

//! How long to wait before trying again.

const FIRST_DELAY_MS: u64 = 50;

/// Doubles with each failure up to `max_ms`. `random` takes up to a fifth off, so that retries do not bunch.
pub fn backoff_ms(failures: u32, max_ms: u64, random: u64) -> u64 {
    let delay_ms = (FIRST_DELAY_MS << failures.saturating_sub(1).min(24)).min(max_ms.max(FIRST_DELAY_MS));
    delay_ms - random % (delay_ms / 5 + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_up_to_the_cap_and_never_reaches_zero() {
        assert_eq!(
            [1, 2, 3, 6, u32::MAX].map(|failures| backoff_ms(failures, 1000, 0)),
            [50, 100, 200, 1000, 1000]
        );
        assert_eq!(backoff_ms(9, 1000, 200), 800);
        assert_eq!(backoff_ms(9, 0, 10), 40);
    }
}

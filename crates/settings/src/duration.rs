//! Durations as people write and read them.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

use crate::SettingsError;
use crate::error::quoted;

/// Parses a duration such as `500ms`, `90s`, `5m`, `1h30m` or `2d`. Only `0` needs no unit.
pub fn parse_duration(text: &str) -> Result<Duration, SettingsError> {
    let lower = text.trim().to_ascii_lowercase();
    if lower == "0" {
        return Ok(Duration::ZERO);
    }
    lower
        .parse::<Span>()
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
        .and_then(Duration::try_from)
        .map_err(|_| {
            SettingsError::Malformed(format!(
                "{} is not a duration: write a number and a unit, as in 500ms, 90s, 5m, 2h or 1d",
                quoted(text)
            ))
        })
}

/// A span of time in at most two units.
pub fn span(ms: i64) -> String {
    let (seconds, minutes, hours) = (ms / 1_000, ms / 60_000, ms / 3_600_000);
    match seconds {
        ..1 => format!("{ms}ms"),
        1..60 => format!("{seconds}.{}s", ms % 1_000 / 100),
        60..3_600 => format!("{minutes}m{:02}s", seconds % 60),
        3_600..86_400 => format!("{hours}h{:02}m", minutes % 60),
        86_400.. => format!("{}d{:02}h", hours / 24, hours % 24),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_use_the_units_that_fit() {
        let spans = [0, 999, 1_000, 59_999, 61_000, 3_660_000, 90_000_000].map(span);
        assert_eq!(spans, ["0ms", "999ms", "1.0s", "59.9s", "1m01s", "1h01m", "1d01h"]);
    }
}

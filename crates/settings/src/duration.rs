//! Durations on the command line.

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

//! The settings of retention, compaction, the scrub and producer expiry.

use std::time::Duration;

use super::A_CENTURY;
use crate::SettingsError;
use crate::values::Values;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CleanerSettings {
    pub retention_check_interval: Duration,
    pub backoff: Duration,
    pub dedupe_buffer_bytes: usize,
    pub scrub_interval: Duration,
    pub scrub_bytes_per_second: u64,
    pub producer_expiration_ms: i64,
    pub producer_expiration_check_interval: Duration,
}

impl CleanerSettings {
    pub(super) fn parse(values: &Values) -> Result<Self, SettingsError> {
        let interval = |key| values.get(key).map(|ms: u64| Duration::from_millis(ms.max(1)).min(A_CENTURY));
        Ok(Self {
            retention_check_interval: interval("log.retention.check.interval.ms")?,
            backoff: interval("log.cleaner.backoff.ms")?,
            dedupe_buffer_bytes: values.get("log.cleaner.dedupe.buffer.size")?,
            scrub_interval: interval("log.scrub.interval.ms")?,
            scrub_bytes_per_second: values.get("log.scrub.max.bytes.per.second")?,
            producer_expiration_ms: values.get("producer.id.expiration.ms")?,
            producer_expiration_check_interval: interval("producer.id.expiration.check.interval.ms")?,
        })
    }
}

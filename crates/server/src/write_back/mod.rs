//! Keeps an Apache Kafka source current, at the same offsets, after its topics have moved here.

mod status;

pub use status::{Progress, describe, stored_status};

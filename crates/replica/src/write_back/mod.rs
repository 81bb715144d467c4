//! What write-back sends to Kafka, so that each record gets its own offset there, and gets it once.

mod flatten;
mod hold;
mod turns;

pub use flatten::{Aborts, Limits, flatten, needs_codec, padding};
pub use hold::{may_compaction_wait, retention_limit};
pub use turns::{Landed, MAX_MARKERS, Markers};

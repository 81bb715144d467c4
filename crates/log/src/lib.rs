//! One partition's log, in Kafka's segment format.
//!
//! A [`Log`] is the one writer, and hands out [`LogReader`]s. They share one state behind a lock
//! that nobody holds during I/O. Nothing here reads a clock or starts a thread.
//!
//! Beside Kafka's files, the folder holds a checkpoint in two copies, `recovery-point.0` and `.1`.
//! It says how much of each segment is durable and what the log knew at that point, and has a CRC
//! of each index. Recovery rests on these rules:
//!
//! - Segments are synced before the checkpoint that counts them. So bad bytes below the recovery
//!   point are damage, which is reported, and bad bytes above it are a torn write, which is cut.
//! - A new segment is named for the end of the log before it. So a lost write cannot pass for a gap.
//! - A log with data in more than one segment has a checkpoint.
//! - A file is cut, replaced or removed only after both copies of the checkpoint have let go of it.

mod append;
mod checkpoint;
mod codec;
mod compaction;
mod cursor;
mod durable;
mod epochs;
mod error;
mod flush;
mod folder;
mod identity;
mod index;
mod log;
mod producers;
mod read;
mod reader;
mod recovery;
mod retention;
mod rewrite;
mod scan;
mod scrub;
mod segment;
mod snapshot;
mod state;
mod timestamps;

pub use append::Appended;
pub use compaction::{Compaction, CompactionPolicy};
pub use error::{Damage, LogError};
pub use flush::{Flush, Flushed, Garbage};
pub use identity::stored_topic_id;
pub use log::{Log, LogConfig};
pub use producers::{Commit, OpenTransaction, ProducerBatch, ProducerState, TransactionHistory};
pub use read::{AbortedTransaction, Fetched, FileRange, ReadRequest};
pub use reader::{LogReader, Offsets, ReadLimit, SegmentInfo};
pub use recovery::Recovery;
pub use retention::Retention;
pub use scrub::Scrubbed;
pub use timestamps::TimestampedOffset;

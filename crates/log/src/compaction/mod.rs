//! Keeping only the latest record of each key.
//!
//! A pass is planned under the writer's lock. Without the lock, it maps the keys of the dirty part, and then
//! copies one run of segments after another into a file of its own. Each is swapped in under the lock, with no I/O.
//!
//! The checkpoint decides a swap. It names the new file, which takes the first segment's name only afterwards,
//! so a crash leaves the old run or the new one. Runs are swapped oldest first, so no tombstone or marker goes
//! before the records that it rules out.

mod filter;
mod key_map;
mod output;
mod pass;
mod plan;
mod swap;

pub use pass::Compaction;
pub use plan::CompactionPolicy;
pub(crate) use swap::{Swap, Swaps, name_files};

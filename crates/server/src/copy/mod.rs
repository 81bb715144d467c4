//! Copies partitions from another broker into local logs.

mod fetcher;
mod lookups;
mod prepare;
mod setback;
mod write;

pub use fetcher::{Assignment, Assignments, run_fetcher};
pub use lookups::{fetch_once, list_offsets};
pub use setback::{explain, note_problem};

//! Copies partitions from another broker into local logs.

mod backlog;
mod fetcher;
mod fetchers;
mod following;
mod lookups;
mod origin;
mod prepare;
mod setback;
mod write;

pub use fetcher::Assignment;
pub use fetchers::Fetchers;
pub use lookups::{LATEST, end_of_old_format, epoch_ends, fetch_once, first_batches, list_offsets};
pub use origin::Origin;
pub use setback::{explain, note_problem};

//! Replication and mirroring decisions, free of I/O.
//!
//! The server feeds these state machines with replies and times, and carries out what they return.

pub mod admission;
mod backoff;
mod batch_identity;
mod clearances;
mod common_point;
mod concurrency;
pub mod config_sync;
mod copy_status;
mod cursor;
mod delayed_starts;
mod fetch_session;
mod followers;
mod read_ahead;
mod sequences;
mod sync_pace;
pub mod write_back;

pub use backoff::backoff_ms;
pub use clearances::Clearances;
pub use common_point::CommonPointSearch;
pub use concurrency::{Concurrency, Trip};
pub use copy_status::{Contact, CopyHealth, CopyStatus};
pub use cursor::{Copied, Cursor, Divergence, Step};
pub use delayed_starts::DelayedStarts;
pub use fetch_session::{FetchSession, RemotePartition};
pub use followers::{Followers, LeaderLog, Position};
pub use read_ahead::{Density, FetchSizes, ReadAhead, Stretch};
pub use sequences::{Postponed, check_sequence};
pub use sync_pace::SyncPace;

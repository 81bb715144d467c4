//! Replication inside the cluster. Followers use the same fetcher as mirrors.

mod dispatch;
mod standing;

pub use dispatch::follow_leaders;
pub use standing::report_standing;

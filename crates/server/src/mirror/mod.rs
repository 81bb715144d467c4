//! The tasks of each mirror, and the work behind its commands.

mod clamp;
mod config_sync;
mod continuity;
mod create;
mod dispatch;
mod failover;
mod failover_report;
mod gather;
mod group_sync;
mod leaders;
mod lifecycle;
mod repair;
mod second_opinion;
mod source;
mod source_ends;
mod source_groups;
mod start;
mod status;
mod supervisor;
mod sync;
mod topic_sync;
mod torn;

pub use clamp::{ask_leaders, clamp_synced, own_log_bounds};
pub use create::{create, ensure};
pub use failover_report::{failover_report, keep_clamps};
pub use gather::{Gathered, gather, own_state};
pub use leaders::recreated_topic;
pub use lifecycle::run_lifecycle;
pub use source::{Source, Sources, wrong_cluster};
pub use source_ends::source_ends;
pub use start::start;
pub use status::{describe_partition, describe_syncs};
pub use supervisor::supervise;

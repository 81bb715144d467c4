//! Keeps an Apache Kafka source current, at the same offsets, after its topics have moved here.

mod admin;
mod command;
pub mod fence;
mod groups;
mod hold;
mod kafka;
mod partition;
mod plan;
pub mod rpc;
mod setback;
mod status;
mod tail;
mod topics;

pub use command::write_back;
pub use groups::{Commits, GroupSync, require_group_rights, uncommitted};
pub use hold::{Hold, follow_ends};
pub use partition::supervise;
pub use plan::local_starts;
pub use status::{Progress, describe, stored_status};
pub use topics::TopicSync;

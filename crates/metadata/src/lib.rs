//! Metadata records, the image they build and the decisions that write them.
//!
//! A decision is a function on a [`Draft`]. It reads no clock and does no I/O, so any node can make it on its own
//! image, and make it again if another node's change got into the log first.

pub mod acls;
pub mod alignment;
pub mod cluster;
pub mod config_changes;
mod draft;
pub mod elections;
pub mod failover;
mod image;
pub mod mirror_topics;
pub mod mirrors;
pub mod progress;
pub mod reassignment;
pub mod recopy;
mod records;
pub mod rescue;
mod state;
pub mod switchover;
pub mod synchrony;
pub mod throttle;
pub mod topic_admin;
pub mod topics;
pub mod users;
pub mod write_back;

pub use draft::Draft;
pub use image::{FormatError, Image, Mirror, PartitionId, Topic, decode_command};
pub use records::*;
pub use state::{BrokerState, DesiredState, LocalEpoch, MirrorState, SourceEpoch};

//! A replicated state machine on Raft. Commands are opaque bytes, and no other crate knows openraft.
//!
//! A member is a node ID together with the random ID of its directory. A node that lost its disk is
//! therefore a stranger: it neither votes nor counts until it has caught up and been promoted.

mod config;
mod error;
mod format;
#[doc(hidden)]
pub mod fuzzing;
mod inbound;
mod joining;
mod journal;
mod leading;
mod machine;
mod message;
mod network;
mod node;
mod quorum;
mod status;
#[cfg(test)]
mod storage_suite;
mod store;
mod stored;
mod types;

pub use config::{Blocking, Peer, QuorumConfig, StateMachine, Transport};
pub use error::QuorumError;
pub use futures_util::future::BoxFuture;
pub use quorum::{MAX_COMMAND_BYTES, Proposed, Quorum};
pub use status::{MemberStatus, QuorumStatus};

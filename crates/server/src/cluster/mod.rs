//! This node among the others: joining and leaving, heartbeats, and the work of the quorum's leader.

pub mod controller;
pub mod membership;
mod peers;
pub mod rpc;
pub mod share_rpc;

pub use peers::Peers;

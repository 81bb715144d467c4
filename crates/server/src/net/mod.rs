//! Client connections: accepting them, reading requests and sending replies in order.

mod connection;
mod listener;
mod outlet;

pub use listener::{Listener, serve};
pub use outlet::{Frame, Stored};

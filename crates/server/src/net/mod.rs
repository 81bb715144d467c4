//! Client connections: accepting them, reading requests and sending replies in order.

mod connection;
mod listener;
mod outlet;
mod ports;

pub use listener::{Listener, serve};
pub use outlet::{Frame, Stored};
pub use ports::{Port, Ports, Socket, TcpPorts};

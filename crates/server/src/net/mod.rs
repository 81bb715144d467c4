//! Client connections: accepting and authenticating them, reading requests and sending replies in order.

mod complaints;
mod connection;
mod crowding;
mod frames;
mod gate;
mod listener;
mod login;
mod mechanisms;
mod outlet;
mod ports;
mod tls;

pub use crowding::Crowding;
pub use listener::{Listener, serve};
pub use outlet::{Frame, Stored};
pub use ports::{Port, Ports, Socket, TcpPorts};

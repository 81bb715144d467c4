//! Connections to Kafka brokers: version negotiation, identity checks and errors that name their likely cause.

mod cluster;
mod connection;
mod error;
mod frames;
mod network;

pub use cluster::Cluster;
pub use connection::{Connection, Connector};
pub use error::ClientError;
pub use network::{Network, Stream, TcpNetwork};

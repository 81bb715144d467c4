//! Connections to Kafka brokers: TLS, logins, version negotiation, identity checks and errors that name their likely cause.

mod cluster;
mod connection;
mod connector;
mod error;
mod frames;
mod login;
mod network;
mod protection;

pub use cluster::Cluster;
pub use connection::{Connection, Replies, Requests};
pub use connector::Connector;
pub use error::ClientError;
pub use network::{Network, Stream, TcpNetwork};

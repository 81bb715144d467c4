//! The node: listeners, request handlers and the tasks that drive the other crates.

mod api;
mod append;
mod cleaner;
mod cluster;
mod coordination;
mod copy;
mod data_dirs;
mod environment;
mod groups;
mod http;
mod metadata_store;
mod metrics;
mod mirror;
mod net;
mod node;
mod producer_ids;
mod replicas;
mod replication;
mod server;
mod share;
mod transactions;
mod workers;

pub use environment::Environment;
pub use net::{Port, Ports, Socket};
pub use server::{Server, StartError};

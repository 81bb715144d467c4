//! The node: listeners, request handlers and the tasks that drive the other crates.

mod access;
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
mod memory;
mod metadata_store;
mod metrics;
mod mirror;
mod net;
mod node;
mod page;
mod producer_ids;
mod readiness;
mod repair;
mod replicas;
mod replication;
mod server;
mod share;
mod shell;
mod switchover;
mod synchrony;
mod throttle;
mod transactions;
mod users;
mod verification;
mod workers;

pub use environment::Environment;
pub use net::{Port, Ports, Socket};
pub use server::{Server, StartError};

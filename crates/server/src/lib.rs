//! The node: listeners, request handlers and the tasks that drive the other crates.

mod api;
mod append;
mod cleaner;
mod coordination;
mod copy;
mod data_dir;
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
mod server;
mod workers;

pub use server::{Server, StartError};

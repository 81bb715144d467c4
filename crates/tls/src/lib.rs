//! Key stores, trust stores and the TLS settings built from them.
//!
//! What Java accepts works here too, where that is safe. Building a config reads files, and so blocks.

mod attempt;
mod config;
mod der;
mod error;
mod failure;
mod stores;
mod subject;
mod verify;

pub use attempt::Attempt;
pub use config::{client_config, server_config, server_name};
pub use error::TlsError;
pub use failure::Failure;
pub use stores::inline_stores;
pub use subject::subject;
pub use {rustls, tokio_rustls};

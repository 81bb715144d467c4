//! The servers that hand out credentials, on loopback.

mod kdc;
mod token_server;
mod web_server;

pub use kdc::{Kdc, REALM};
pub use token_server::{AUDIENCE, Algorithm, CLIENT_SECRET, SigningKey, TokenServer};
pub use web_server::{WebRequest, WebServer};

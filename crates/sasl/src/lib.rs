//! The SASL mechanisms, for both ends of a login.

#![cfg_attr(not(feature = "gssapi"), forbid(unsafe_code))]

pub mod client;
pub mod http;
pub mod scram;
pub mod server;

//! Kafka's wire protocol, with every length bounded.
//!
//! Messages are plain structs. Record batches inside them stay opaque bytes.

pub mod acl;
mod api;
pub mod cluster;
mod decoder;
mod encoder;
mod error_code;
pub mod frame;
mod macros;
pub mod messages;
pub mod mirror;
mod primitives;
pub mod readiness;
pub mod switchover;
pub mod synchrony;
mod uuid;
pub mod verification;
pub mod write_back;

pub use api::{Api, Request};
pub use decoder::{DecodeError, Decoder};
pub use encoder::{Encoded, Encoder, Hole};
pub use error_code::{ApiError, ErrorCode};
pub use primitives::{Nullable, Records, Wire};
pub use uuid::Uuid;

/// What a file of `wire_struct!` definitions needs.
pub mod prelude {
    pub use bytes::Bytes;

    pub use crate::{ErrorCode, Records, Uuid, wire_api, wire_choices, wire_struct};
}

//! Why a comparison cannot go on.

use odraz_client::ClientError;
use odraz_wire::{ApiError, ErrorCode};

use crate::copy::explain;
use crate::mirror::Source;

#[derive(Debug, PartialEq)]
pub enum Halt {
    /// The same step may work later.
    Passing(String),
    Lasting(String),
}

impl Halt {
    pub fn unreachable(source: &Source, error: &ClientError) -> Self {
        source.refusal(error).into()
    }

    /// The source's answer about one partition.
    pub fn refused(code: ErrorCode, topic: &str) -> Self {
        code.because(explain(code, topic, "READ")).into()
    }
}

impl From<ApiError> for Halt {
    fn from(ApiError { code, message }: ApiError) -> Self {
        if code.is_retriable() || code == ErrorCode::BROKER_NOT_AVAILABLE {
            Self::Passing(message)
        } else {
            Self::Lasting(message)
        }
    }
}

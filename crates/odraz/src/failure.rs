//! Why a command did not succeed, and the exit code that says so.

use std::process::ExitCode;

use odraz_client::ClientError;
use odraz_settings::SettingsError;
use odraz_wire::{ApiError, ErrorCode};

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The command line is wrong.
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Settings(#[from] SettingsError),
    #[error(
        "{0} is not an Odraz node, or is too old for this command; point -b at the Odraz cluster that holds the copy, not at its source"
    )]
    NotOdraz(odraz_settings::Address),
    #[error(transparent)]
    Unreachable(ClientError),
    #[error(transparent)]
    Refused(#[from] ApiError),
    #[error("{0}")]
    Work(String),
}

impl Failure {
    pub fn tell(&self) {
        crate::output::note(&format!("error: {self}"));
    }

    /// The call may have taken effect all the same.
    pub fn leaves_doubt(&self) -> bool {
        match self {
            Self::Refused(error) => error.code == ErrorCode::REQUEST_TIMED_OUT,
            other => matches!(other, Self::Unreachable(_)),
        }
    }

    pub fn exit_code(&self) -> ExitCode {
        match self {
            Self::Usage(_) | Self::Settings(_) => ExitCode::from(2),
            Self::NotOdraz(_) | Self::Unreachable(_) | Self::Refused(_) | Self::Work(_) => ExitCode::FAILURE,
        }
    }
}

impl From<ClientError> for Failure {
    fn from(error: ClientError) -> Self {
        match error {
            ClientError::Unsupported { address, .. } => Self::NotOdraz(address),
            error => Self::Unreachable(error),
        }
    }
}

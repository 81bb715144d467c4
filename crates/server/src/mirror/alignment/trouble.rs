//! Why an alignment did not get to its cut.

use odraz_client::ClientError;
use odraz_wire::ApiError;

#[derive(Clone, thiserror::Error, Debug)]
pub enum Trouble {
    #[error("{0}")]
    Passing(String),
    /// It needs a person.
    #[error("{0}")]
    Lasting(String),
}

impl From<String> for Trouble {
    fn from(problem: String) -> Self {
        Self::Passing(problem)
    }
}

impl From<ClientError> for Trouble {
    fn from(error: ClientError) -> Self {
        Self::Passing(error.to_string())
    }
}

impl From<ApiError> for Trouble {
    fn from(error: ApiError) -> Self {
        Self::Passing(error.message)
    }
}

//! Why a call failed, and why a quorum stopped.

use std::io;

use tokio::sync::watch;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuorumError {
    /// Nothing was changed.
    #[error("the metadata quorum has no leader: {0}")]
    NoLeader(String),
    /// The change may or may not take effect.
    #[error("the metadata quorum did not confirm the change, which may still take effect: {0}")]
    Unavailable(String),
    /// Nothing was changed, and the quorum keeps running.
    #[error("the metadata log has no room: {0}")]
    DiskFull(String),
    #[error("the metadata log cannot be used: {0}")]
    Storage(String),
    /// The state machine returned this error.
    #[error("the metadata cannot be applied: {0}")]
    Machine(String),
    #[error("the metadata quorum is set up wrongly: {0}")]
    Config(String),
    /// Nothing was changed, and asking again will not help.
    #[error("the metadata quorum refused the request: {0}")]
    Refused(String),
    #[error("a message of the metadata quorum cannot be read: {0}")]
    BadMessage(String),
    #[error("the metadata quorum has stopped")]
    Stopped,
}

/// The first reason to stop. It is kept apart from openraft, which reduces errors to text.
#[derive(Clone, Default)]
pub(crate) struct Fate(watch::Sender<Option<QuorumError>>);

impl Fate {
    pub fn stop(&self, reason: QuorumError) {
        self.0.send_modify(|first| {
            first.get_or_insert(reason);
        });
    }

    /// Stops, and gives the error that makes openraft stop too.
    pub fn fail(&self, reason: QuorumError) -> io::Error {
        self.stop(reason.clone());
        io::Error::other(reason)
    }

    pub fn reason(&self) -> Option<QuorumError> {
        self.0.borrow().clone()
    }

    /// The error for a call that found openraft stopped.
    pub fn explain(&self, fatal: impl ToString) -> QuorumError {
        self.reason().unwrap_or_else(|| QuorumError::Storage(fatal.to_string()))
    }

    pub async fn stopped(&self) -> QuorumError {
        let mut reasons = self.0.subscribe();
        let reason = reasons.wait_for(Option::is_some).await.ok().and_then(|reason| reason.clone());
        reason.unwrap_or(QuorumError::Stopped)
    }
}

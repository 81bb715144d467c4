//! What a handler returns, and what the connection makes of it.

use futures_util::future::BoxFuture;
use odraz_wire::{Request, frame};

use crate::net::{Frame, Stored};

pub enum Answer<T> {
    /// A response, and the batches for its `Records::External` fields.
    Now(T, Vec<Stored>),
    /// The connection goes on to its next request meanwhile.
    Later(BoxFuture<'static, Answer<T>>),
    /// For `acks=0`.
    Nothing,
    /// The only way to refuse a request that has no reply.
    Hangup,
}

pub enum Outcome {
    Send(Frame),
    Later(BoxFuture<'static, Outcome>),
    Nothing,
    Hangup,
}

impl<T> From<T> for Answer<T> {
    fn from(response: T) -> Self {
        Self::Now(response, Vec::new())
    }
}

impl<T: Send + 'static> Answer<T> {
    pub fn encode<R: Request<Response = T>>(self, version: i16, correlation_id: i32) -> Outcome {
        match self {
            Self::Now(response, stored) => Outcome::Send(Frame {
                encoded: frame::encode_response::<R>(&response, version, correlation_id),
                stored,
            }),
            Self::Later(pending) => {
                Outcome::Later(Box::pin(async move { pending.await.encode::<R>(version, correlation_id) }))
            }
            Self::Nothing => Outcome::Nothing,
            Self::Hangup => Outcome::Hangup,
        }
    }
}

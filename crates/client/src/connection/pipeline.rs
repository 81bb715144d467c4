//! Calls that do not wait for the replies to earlier ones.

use std::io;
use std::marker::PhantomData;
use std::time::Duration;

use odraz_settings::Address;
use odraz_wire::{Request, frame};
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf, split};
use tokio::time::{Instant, timeout};

use super::Connection;
use crate::frames::FrameBuffers;
use crate::{ClientError, Stream};

/// The sending half of [`Connection::pipeline`].
pub struct Requests<'a, R> {
    stream: WriteHalf<&'a mut Box<dyn Stream>>,
    terms: Terms<'a, R>,
    client_id: &'a str,
    last_correlation_id: &'a mut i32,
    renew_at: Option<Instant>,
}

/// The receiving half of [`Connection::pipeline`].
pub struct Replies<'a, R> {
    stream: ReadHalf<&'a mut Box<dyn Stream>>,
    terms: Terms<'a, R>,
    buffers: &'a mut FrameBuffers,
    last_correlation_id: i32,
}

struct Terms<'a, R> {
    address: &'a Address,
    version: i16,
    patience: Duration,
    api: PhantomData<fn(R)>,
}

impl Connection {
    /// The connection can be used again once each request has had its reply.
    pub async fn pipeline<R: Request>(
        &mut self,
        version: i16,
    ) -> Result<(Requests<'_, R>, Replies<'_, R>), ClientError> {
        if self.session.as_ref().is_some_and(|session| session.renew_at <= Instant::now()) {
            Box::pin(self.renew_login()).await?;
        }
        let (address, patience) = (&self.address, self.request_timeout);
        let terms = || Terms { address, version, patience, api: PhantomData };
        let (inlet, outlet) = split(&mut self.stream);
        let replies = Replies {
            stream: inlet,
            terms: terms(),
            buffers: &mut self.buffers,
            last_correlation_id: self.last_correlation_id,
        };
        let requests = Requests {
            stream: outlet,
            terms: terms(),
            client_id: &self.client_id,
            last_correlation_id: &mut self.last_correlation_id,
            renew_at: self.session.as_ref().map(|session| session.renew_at),
        };
        Ok((requests, replies))
    }
}

impl<R: Request> Requests<'_, R> {
    /// Whether the pipeline must end, so that the login can be renewed.
    pub fn is_expiring(&self) -> bool {
        self.renew_at.is_some_and(|at| at <= Instant::now())
    }

    pub async fn send(&mut self, request: &R) -> Result<(), ClientError> {
        *self.last_correlation_id = self.last_correlation_id.wrapping_add(1);
        let bytes =
            frame::encode_request(request, self.terms.version, *self.last_correlation_id, self.client_id);
        let stream = &mut self.stream;
        let written = async {
            stream.write_all(&bytes).await?;
            stream.flush().await
        };
        self.terms.in_time(written).await
    }
}

impl<R: Request> Replies<'_, R> {
    /// The reply to the oldest request that has had none.
    pub async fn receive(&mut self) -> Result<R::Response, ClientError> {
        self.last_correlation_id = self.last_correlation_id.wrapping_add(1);
        let Self { stream, buffers, terms, .. } = self;
        let read = async {
            let size = stream.read_u32().await?;
            buffers.read(stream, size as usize).await
        };
        let (reply, address) = (terms.in_time(read).await?, terms.address);
        match frame::decode_response_within::<R>(reply, terms.version, buffers.room.size_bytes) {
            Ok((id, response)) if id == self.last_correlation_id => Ok(response),
            Ok(_) => Err(ClientError::Lost {
                address: address.clone(),
                cause: io::Error::other("it answered another request"),
            }),
            Err(cause) => Err(ClientError::Malformed { address: address.clone(), api: R::API.name, cause }),
        }
    }
}

impl<R> Terms<'_, R> {
    async fn in_time<T>(&self, work: impl Future<Output = io::Result<T>>) -> Result<T, ClientError> {
        let (address, waited) = (self.address, self.patience);
        let done = timeout(waited, work)
            .await
            .map_err(|_| ClientError::Timeout { address: address.clone(), waited })?;
        done.map_err(|cause| {
            let closed = cause.kind() == io::ErrorKind::UnexpectedEof;
            let cause = if closed { io::Error::other("the broker closed it") } else { cause };
            ClientError::Lost { address: address.clone(), cause }
        })
    }
}

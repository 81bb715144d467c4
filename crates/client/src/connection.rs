//! One connection to one broker.

mod pipeline;

use std::collections::BTreeMap;
use std::io::{self, IoSlice};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use odraz_settings::Address;
use odraz_wire::messages::{ApiVersionsRequest, MetadataRequest};
use odraz_wire::{Request, frame};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, timeout};

use crate::frames::{FrameBuffers, MAX_REPLY_BYTES, ReplyRoom};
use crate::login::Session;
use crate::{ClientError, Stream};
pub use pipeline::{Replies, Requests};

/// For the versions and the login.
const MAX_GREETING_BYTES: usize = 1 << 20;

/// After an error, or a call that was dropped half way, the connection must be dropped too.
pub struct Connection {
    stream: Box<dyn Stream>,
    address: Address,
    client_id: String,
    request_timeout: Duration,
    versions: BTreeMap<i16, (i16, i16)>,
    cluster_id: Option<String>,
    last_correlation_id: i32,
    buffers: FrameBuffers,
    pub(crate) session: Option<Session>,
}

impl Connection {
    pub(crate) fn new(
        stream: Box<dyn Stream>,
        address: &Address,
        client_id: &str,
        patience: Duration,
        room: Arc<ReplyRoom>,
    ) -> Self {
        Self {
            stream,
            address: address.clone(),
            client_id: client_id.to_owned(),
            request_timeout: patience,
            versions: BTreeMap::new(),
            cluster_id: None,
            last_correlation_id: 0,
            buffers: FrameBuffers::new(room),
            session: None,
        }
    }

    pub(crate) fn start_serving(&mut self, request_timeout: Duration) {
        self.request_timeout = request_timeout;
    }

    /// Frees the memory that it keeps for large replies.
    pub fn release_buffers(&mut self) {
        self.buffers.release();
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    pub fn cluster_id(&self) -> Option<&str> {
        self.cluster_id.as_deref()
    }

    /// The highest version of `R` that both sides know.
    pub fn version<R: Request>(&self) -> Result<i16, ClientError> {
        self.versions
            .get(&R::API.key)
            .map(|&(min, max)| (min.max(R::API.min_version), max.min(R::API.max_version)))
            .and_then(|(min, max)| (min <= max).then_some(max))
            .ok_or_else(|| ClientError::Unsupported { address: self.address.clone(), api: R::API.name })
    }

    pub async fn call<R: Request>(&mut self, request: &R) -> Result<R::Response, ClientError> {
        self.call_at(request, self.version::<R>()?, Duration::ZERO).await
    }

    /// `held` is how long the broker may rightly hold the request, on top of the request timeout.
    pub async fn call_at<R: Request>(
        &mut self,
        request: &R,
        version: i16,
        held: Duration,
    ) -> Result<R::Response, ClientError> {
        self.keep_login().await?;
        self.send(request, version, held, MAX_REPLY_BYTES, &[]).await
    }

    /// Sends large batches without copying them. The token of each hole in the request is a position in `fillings`.
    pub async fn call_with_holes<R: Request>(
        &mut self,
        request: &R,
        fillings: &[&[u8]],
    ) -> Result<R::Response, ClientError> {
        self.keep_login().await?;
        self.send(request, self.version::<R>()?, Duration::ZERO, MAX_REPLY_BYTES, fillings).await
    }

    async fn keep_login(&mut self) -> Result<(), ClientError> {
        if self.session.as_ref().is_some_and(|session| session.renew_at <= Instant::now()) {
            Box::pin(self.renew_login()).await?;
        }
        Ok(())
    }

    /// For the requests of a login.
    pub(crate) async fn send_newest<R: Request>(&mut self, request: &R) -> Result<R::Response, ClientError> {
        self.send(request, self.version::<R>()?, Duration::ZERO, MAX_GREETING_BYTES, &[]).await
    }

    async fn send<R: Request>(
        &mut self,
        request: &R,
        version: i16,
        held: Duration,
        limit: usize,
        fillings: &[&[u8]],
    ) -> Result<R::Response, ClientError> {
        self.last_correlation_id = self.last_correlation_id.wrapping_add(1);
        let encoded =
            frame::encode_request_with_holes(request, version, self.last_correlation_id, &self.client_id);
        let (mut pieces, mut position) = (Vec::new(), 0);
        for hole in &encoded.holes {
            pieces.extend([&encoded.bytes[position..hole.position], fillings[hole.token]].map(IoSlice::new));
            position = hole.position;
        }
        pieces.push(IoSlice::new(&encoded.bytes[position..]));
        let waited = self.request_timeout + held;
        let reply = timeout(waited, self.exchange(&mut pieces, limit))
            .await
            .map_err(|_| ClientError::Timeout { address: self.address.clone(), waited })??;
        let (correlation_id, response) =
            frame::decode_response_within::<R>(reply, version, self.buffers.room.size_bytes).map_err(
                |cause| ClientError::Malformed { address: self.address.clone(), api: R::API.name, cause },
            )?;
        if correlation_id != self.last_correlation_id {
            return Err(self.lost(io::Error::other("it answered another request")));
        }
        Ok(response)
    }

    async fn exchange(
        &mut self,
        mut request: &mut [IoSlice<'_>],
        max_reply_bytes: usize,
    ) -> Result<Bytes, ClientError> {
        while !request.is_empty() {
            match self.stream.write_vectored(request).await.map_err(|cause| self.lost(cause))? {
                0 => return Err(self.lost(io::ErrorKind::WriteZero.into())),
                written => IoSlice::advance_slices(&mut request, written),
            }
        }
        self.stream.flush().await.map_err(|cause| self.lost(cause))?;
        let size = self.stream.read_u32().await.map_err(|cause| self.lost(cause))?;
        if size as usize > max_reply_bytes {
            let address = self.address.clone();
            return Err(match size.to_be_bytes() {
                // A TLS alert or handshake record.
                [0x15 | 0x16, 0x03, ..] => ClientError::SpeaksTls { address },
                _ => ClientError::NotKafka { address },
            });
        }
        self.buffers.read(&mut self.stream, size as usize).await.map_err(|cause| self.lost(cause))
    }

    fn lost(&self, cause: io::Error) -> ClientError {
        let closed = cause.kind() == io::ErrorKind::UnexpectedEof;
        let cause = if closed { io::Error::other("the broker closed it") } else { cause };
        ClientError::Lost { address: self.address.clone(), cause }
    }

    /// Version 0 is the one that every broker answers, which saves the round trip of a refusal.
    pub(crate) async fn negotiate_versions(&mut self) -> Result<(), ClientError> {
        let offered =
            match self.send(&ApiVersionsRequest::default(), 0, Duration::ZERO, MAX_GREETING_BYTES, &[]).await
            {
                Ok(response) => response.api_keys,
                Err(ClientError::Malformed { address, .. }) => {
                    return Err(ClientError::NotKafka { address });
                }
                Err(error) => return Err(error),
            };
        self.versions = offered.iter().map(|api| (api.api_key, (api.min_version, api.max_version))).collect();
        Ok(())
    }

    pub(crate) async fn identify_cluster(&mut self) -> Result<(), ClientError> {
        let no_topics = MetadataRequest { topics: Some(Vec::new()), ..Default::default() };
        self.cluster_id = self.call(&no_topics).await?.cluster_id;
        Ok(())
    }
}

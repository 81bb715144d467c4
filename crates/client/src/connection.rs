//! One connection to one broker.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use odraz_settings::{Address, ClientSettings};
use odraz_wire::messages::{ApiVersionsRequest, MetadataRequest};
use odraz_wire::{Request, frame};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use crate::frames::FrameBuffers;
use crate::{ClientError, Network, Stream};

/// Above any batch that a broker can store with its default request limit, several times over.
const MAX_REPLY_BYTES: usize = 1 << 30;
const MAX_API_VERSIONS_REPLY_BYTES: usize = 1 << 20;

/// Everything needed to open connections to the brokers of one cluster.
#[derive(Debug, Clone)]
pub struct Connector {
    network: Arc<dyn Network>,
    settings: ClientSettings,
    client_id: String,
    expected_cluster_id: Option<String>,
    asks_identity: bool,
}

impl Connector {
    /// `client_id` is used unless the settings name one.
    pub fn new(network: Arc<dyn Network>, settings: ClientSettings, client_id: &str) -> Self {
        let client_id = settings.client_id.clone().unwrap_or_else(|| client_id.to_owned());
        Self { network, settings, client_id, expected_cluster_id: None, asks_identity: true }
    }

    /// Makes every new connection fail unless the broker belongs to this cluster.
    #[must_use]
    pub fn expecting(self, cluster_id: Option<String>) -> Self {
        Self { expected_cluster_id: cluster_id, ..self }
    }

    /// For listeners that serve no Metadata.
    #[must_use]
    pub fn without_identity(self) -> Self {
        Self { asks_identity: false, ..self }
    }

    pub fn settings(&self) -> &ClientSettings {
        &self.settings
    }

    pub async fn connect(&self, address: &Address) -> Result<Connection, ClientError> {
        let stream = timeout(self.settings.connect_timeout, self.network.connect(address, &self.settings))
            .await
            .unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
            .map_err(|cause| ClientError::Connect { address: address.clone(), cause })?;
        let mut connection = Connection {
            stream,
            address: address.clone(),
            client_id: self.client_id.clone(),
            request_timeout: self.settings.connect_timeout,
            versions: BTreeMap::new(),
            cluster_id: None,
            last_correlation_id: 0,
            buffers: FrameBuffers::default(),
        };
        connection.negotiate_versions().await?;
        if self.asks_identity {
            connection.identify_cluster().await?;
        }
        connection.request_timeout = self.settings.request_timeout;
        match (&self.expected_cluster_id, &connection.cluster_id) {
            (Some(expected), found) if Some(expected) != found.as_ref() => Err(ClientError::WrongCluster {
                address: address.clone(),
                expected: expected.clone(),
                found: found.clone().unwrap_or_else(|| "(no ID)".to_owned()),
            }),
            _ => Ok(connection),
        }
    }
}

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
}

impl Connection {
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
        self.last_correlation_id = self.last_correlation_id.wrapping_add(1);
        let bytes = frame::encode_request(request, version, self.last_correlation_id, &self.client_id);
        let limit = if self.versions.is_empty() { MAX_API_VERSIONS_REPLY_BYTES } else { MAX_REPLY_BYTES };
        let waited = self.request_timeout + held;
        let reply = timeout(waited, self.exchange(&bytes, limit))
            .await
            .map_err(|_| ClientError::Timeout { address: self.address.clone(), waited })??;
        let (correlation_id, response) = frame::decode_response::<R>(reply, version).map_err(|cause| {
            ClientError::Malformed { address: self.address.clone(), api: R::API.name, cause }
        })?;
        if correlation_id != self.last_correlation_id {
            return Err(self.lost(io::Error::other("it answered another request")));
        }
        Ok(response)
    }

    async fn exchange(&mut self, request: &[u8], max_reply_bytes: usize) -> Result<Bytes, ClientError> {
        self.stream.write_all(request).await.map_err(|cause| self.lost(cause))?;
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
    async fn negotiate_versions(&mut self) -> Result<(), ClientError> {
        let offered = match self.call_at(&ApiVersionsRequest::default(), 0, Duration::ZERO).await {
            Ok(response) => response.api_keys,
            Err(ClientError::Lost { address, .. } | ClientError::Malformed { address, .. }) => {
                return Err(ClientError::NotKafka { address });
            }
            Err(error) => return Err(error),
        };
        self.versions = offered.iter().map(|api| (api.api_key, (api.min_version, api.max_version))).collect();
        Ok(())
    }

    async fn identify_cluster(&mut self) -> Result<(), ClientError> {
        let no_topics = MetadataRequest { topics: Some(Vec::new()), ..Default::default() };
        self.cluster_id = match self.call(&no_topics).await {
            Ok(response) => response.cluster_id,
            Err(ClientError::Lost { address, .. }) => return Err(ClientError::ExpectsLogin { address }),
            Err(error) => return Err(error),
        };
        Ok(())
    }
}

//! Opens connections: the socket, TLS, the versions, the login, and the check of the cluster.

use std::io;
use std::sync::Arc;

use odraz_settings::{Address, ClientSettings};
use odraz_tls::{Attempt, Failure};
use tokio::io::BufReader;
use tokio::time::timeout;

use crate::frames::ReplyRoom;
use crate::protection::{Permit, Protection};
use crate::{ClientError, Connection, Network, Stream};

/// rustls by itself asks the socket for 4 KiB at a time.
const TLS_READ_BYTES: usize = 128 << 10;

/// Everything needed to open connections to the brokers of one cluster. Clones share keys and tokens.
#[derive(Debug, Clone)]
pub struct Connector {
    network: Arc<dyn Network>,
    settings: ClientSettings,
    protection: Arc<Protection>,
    client_id: String,
    expected_cluster_id: Option<String>,
    asks_identity: bool,
    reply_room: Arc<ReplyRoom>,
}

impl Connector {
    /// `client_id` is used unless the settings name one. No file is read before the first connection.
    pub fn new(network: Arc<dyn Network>, settings: ClientSettings, client_id: &str) -> Self {
        let client_id = settings.client_id.clone().unwrap_or_else(|| client_id.to_owned());
        let protection = Arc::new(Protection::new(settings.security.clone(), None));
        Self {
            network,
            settings,
            protection,
            client_id,
            expected_cluster_id: None,
            asks_identity: true,
            reply_room: ReplyRoom::new(usize::MAX),
        }
    }

    /// Makes every new connection fail unless the broker belongs to this cluster.
    #[must_use]
    pub fn expecting(self, cluster_id: Option<String>) -> Self {
        Self { expected_cluster_id: cluster_id, ..self }
    }

    /// Bounds one reply, what it decodes to, and all large replies that are arriving at once.
    #[must_use]
    pub fn with_reply_limit(self, size_bytes: usize) -> Self {
        Self { reply_room: ReplyRoom::new(size_bytes), ..self }
    }

    /// For listeners that serve no Metadata.
    #[must_use]
    pub fn without_identity(self) -> Self {
        Self { asks_identity: false, ..self }
    }

    /// The same keys and tokens, for other addresses.
    #[must_use]
    pub fn with_bootstrap(mut self, bootstrap: Vec<Address>) -> Self {
        self.settings.bootstrap = bootstrap;
        self
    }

    /// Asks `permit` each time before a store is read or a login begins. It may block.
    #[must_use]
    pub fn permitted_by(self, permit: impl Fn() -> Result<(), String> + Send + Sync + 'static) -> Self {
        let permit: Permit = Arc::new(permit);
        Self { protection: Arc::new(Protection::new(self.settings.security.clone(), Some(permit))), ..self }
    }

    pub fn settings(&self) -> &ClientSettings {
        &self.settings
    }

    pub async fn connect(&self, address: &Address) -> Result<Connection, ClientError> {
        let mut connection = self.open(address).await?;
        if self.settings.security.login.is_some() {
            Box::pin(connection.log_in(self.protection.clone())).await?;
        }
        if self.asks_identity
            && let Err(error) = connection.identify_cluster().await
        {
            return Err(Box::pin(self.explain(error)).await);
        }
        connection.start_serving(self.settings.request_timeout);
        match (&self.expected_cluster_id, connection.cluster_id()) {
            (Some(expected), found) if Some(expected.as_str()) != found => Err(ClientError::WrongCluster {
                address: address.clone(),
                expected: expected.clone(),
                found: found.unwrap_or("(no ID)").to_owned(),
            }),
            _ => Ok(connection),
        }
    }

    /// A listener that wants a login just hangs up on any other request, so this asks it on a new connection.
    pub async fn explain(&self, error: ClientError) -> ClientError {
        let (ClientError::Lost { address, .. }, None) = (&error, &self.settings.security.login) else {
            return error;
        };
        let Ok(mut connection) = self.open(address).await else { return error };
        match connection.offered_mechanisms().await {
            Some(offered) => {
                let protocol =
                    if self.settings.security.tls.is_some() { "SASL_SSL" } else { "SASL_PLAINTEXT" };
                ClientError::ExpectsLogin { address: address.clone(), protocol, offered }
            }
            None => error,
        }
    }

    /// A connection that knows the broker's versions.
    async fn open(&self, address: &Address) -> Result<Connection, ClientError> {
        if self.settings.security.tls.is_some() {
            return Box::pin(self.open_tls(address)).await;
        }
        self.greet(self.dial(address).await?, address, &self.client_id).await.map_err(|error| match error {
            ClientError::Lost { address, .. } => ClientError::NotKafka { address },
            error => error,
        })
    }

    async fn open_tls(&self, address: &Address) -> Result<Connection, ClientError> {
        let attempt = Attempt::new(&*self.protection.tls_config().await?);
        let name = odraz_tls::server_name(&address.host).ok_or_else(|| {
            ClientError::Setup(format!(
                "no certificate can name the host of {address}; use another of its names"
            ))
        })?;
        let stream = BufReader::with_capacity(TLS_READ_BYTES, self.dial(address).await?);
        let (address, waited) = (address.clone(), self.settings.connect_timeout);
        let Ok(handshake) = timeout(waited, attempt.connector.connect(name, stream)).await else {
            return Err(ClientError::Timeout { address, waited });
        };
        let has_shaken_hands = handshake.is_ok();
        // In TLS 1.3 the verdict on a client's certificate comes after the handshake.
        let cause = match handshake {
            Err(cause) => cause,
            Ok(stream) => match self.greet(Box::new(stream), &address, &self.client_id).await {
                Err(ClientError::Lost { cause, .. }) => cause,
                Err(ClientError::NotKafka { address }) => return Err(ClientError::NotKafkaInTls { address }),
                other => return other,
            },
        };
        Err(match attempt.failure(&cause) {
            None if has_shaken_hands || attempt.was_asked_for_certificate() => {
                ClientError::ClosedAfterTls { address }
            }
            None | Some(Failure::NotTls) if self.answers_in_plaintext(&address).await => {
                let protocol =
                    if self.settings.security.login.is_some() { "SASL_PLAINTEXT" } else { "PLAINTEXT" };
                ClientError::SpeaksPlaintext { address, protocol }
            }
            None => ClientError::ClosedDuringTls { address },
            Some(failure) => ClientError::Tls { address, failure },
        })
    }

    /// Only asks for the versions, and gives no name.
    async fn answers_in_plaintext(&self, address: &Address) -> bool {
        let Ok(stream) = self.dial(address).await else { return false };
        self.greet(stream, address, "").await.is_ok()
    }

    async fn dial(&self, address: &Address) -> Result<Box<dyn Stream>, ClientError> {
        timeout(self.settings.connect_timeout, self.network.connect(address, &self.settings))
            .await
            .unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
            .map_err(|cause| ClientError::Connect { address: address.clone(), cause })
    }

    async fn greet(
        &self,
        stream: Box<dyn Stream>,
        address: &Address,
        client_id: &str,
    ) -> Result<Connection, ClientError> {
        let mut connection = Connection::new(
            stream,
            address,
            client_id,
            self.settings.connect_timeout,
            self.reply_room.clone(),
        );
        connection.negotiate_versions().await?;
        Ok(connection)
    }
}

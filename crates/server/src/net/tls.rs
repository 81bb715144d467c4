//! A listener's TLS, which takes up renewed certificates as it runs.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::Duration;

use odraz_client::Stream;
use odraz_settings::ListenerTls;
use odraz_settings::security::tls::TlsSettings;
use odraz_tls::rustls::ServerConfig;
use odraz_tls::tokio_rustls::TlsAcceptor;
use odraz_tls::{Failure, TlsError};
use parking_lot::Mutex;
use tokio::io::BufReader;
use tracing::{info, warn};

use super::frames::ReadError;
use super::ports::Socket;
use crate::api::Peer;
use crate::workers::Workers;

/// rustls by itself asks the socket for 4 KiB at a time.
const READ_BYTES: usize = 32 << 10;
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

/// Notices that the stores of some TLS settings have changed, also behind a link that was pointed elsewhere.
pub struct StoreWatch {
    settings: TlsSettings,
    seen: Vec<Option<[i64; 4]>>,
}

impl StoreWatch {
    /// Begin it before the stores are read, so that no change is missed.
    pub fn begin(settings: &TlsSettings) -> Self {
        // The time of the last change of status also moves when a file is made readable.
        let stamp =
            |file: std::fs::Metadata| [file.ino() as i64, file.len() as i64, file.ctime(), file.ctime_nsec()];
        let seen = settings.files().map(|(_, path)| path.metadata().ok().map(stamp)).collect();
        Self { settings: settings.clone(), seen }
    }

    pub async fn changed(&mut self, workers: &Workers) {
        loop {
            tokio::time::sleep(LOOK_INTERVAL).await;
            let settings = self.settings.clone();
            let now = workers.aside(move || Self::begin(&settings)).await;
            if std::mem::replace(self, now).seen != self.seen {
                return;
            }
        }
    }
}

pub struct TlsGate {
    settings: ListenerTls,
    config: Mutex<Arc<ServerConfig>>,
}

impl TlsGate {
    pub fn open(settings: &ListenerTls) -> Result<Self, TlsError> {
        Ok(Self { config: Mutex::new(load(settings)?), settings: settings.clone() })
    }

    /// Connections that are open go on as they began.
    pub async fn reload(&self, listener: &str, workers: &Workers) {
        let settings = self.settings.clone();
        match workers.aside(move || load(&settings)).await {
            Ok(config) => {
                *self.config.lock() = config;
                info!("listener {listener} has reloaded its certificates");
            }
            Err(error) => warn!("listener {listener} keeps its old certificates: {error}"),
        }
    }

    pub async fn accept(&self, socket: Socket, peer: &Peer) -> Result<Socket, ReadError> {
        let stream: Box<dyn Stream> = match socket {
            Socket::Tcp(stream) => Box::new(stream),
            Socket::Other(stream) => stream,
        };
        let acceptor = TlsAcceptor::from(self.config.lock().clone());
        let stream = acceptor.accept(BufReader::with_capacity(READ_BYTES, stream)).await.map_err(explain)?;
        let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        if let (Some(rules), Some(certificate)) = (&self.settings.principal_rules, certificate) {
            let subject = odraz_tls::subject(certificate)
                .ok_or_else(|| ReadError::Handshake("its certificate's subject cannot be read".to_owned()))?;
            let user = rules.user(&subject).ok_or_else(|| {
                ReadError::Handshake(format!("no rule of ssl.principal.mapping.rules matches {subject:?}"))
            })?;
            peer.identity.get_or_init(|| format!("User:{user}").into());
        }
        Ok(Socket::Other(Box::new(stream)))
    }
}

fn load(tls: &ListenerTls) -> Result<Arc<ServerConfig>, TlsError> {
    odraz_tls::server_config(&tls.settings, tls.client_auth)
}

fn explain(error: io::Error) -> ReadError {
    match Failure::of(&error) {
        Some(Failure::NotTls) => ReadError::Plaintext,
        Some(failure) => ReadError::Handshake(failure.to_string()),
        None => error.into(),
    }
}

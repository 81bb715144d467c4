//! What the connections to one cluster share: the TLS config and the credentials, made when first needed.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use odraz_sasl::client::Credentials;
use odraz_settings::security::ClientSecurity;
use odraz_settings::security::sasl::Login;
use odraz_tls::rustls::ClientConfig;
use parking_lot::Mutex;

use crate::ClientError;

pub(crate) type Permit = Arc<dyn Fn() -> Result<(), String> + Send + Sync>;

/// The time of each store's last change, and its size.
type Stamps = Vec<Option<(SystemTime, u64)>>;

pub(crate) struct Protection {
    security: ClientSecurity,
    permit: Option<Permit>,
    tls: Mutex<Option<(Stamps, Arc<ClientConfig>)>>,
    credentials: Mutex<Option<Credentials>>,
}

impl fmt::Debug for Protection {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.security.protocol().name())
    }
}

impl Protection {
    pub fn new(security: ClientSecurity, permit: Option<Permit>) -> Self {
        Self { security, permit, tls: Mutex::default(), credentials: Mutex::default() }
    }

    /// It takes up a store that was renewed.
    pub async fn tls_config(self: &Arc<Self>) -> Result<Arc<ClientConfig>, ClientError> {
        self.off_the_runtime(|this| {
            let settings = this.security.tls.as_ref().ok_or("the protocol has no TLS")?;
            let stamp =
                |path| std::fs::metadata(path).and_then(|file| Ok((file.modified()?, file.len()))).ok();
            let stamps: Stamps = settings.files().map(|(_, path)| stamp(path)).collect();
            let mut known = this.tls.lock();
            if let Some((_, config)) = known.as_ref().filter(|(known, _)| *known == stamps) {
                return Ok(config.clone());
            }
            match (odraz_tls::client_config(settings), &*known) {
                (Ok(config), _) => Ok(known.insert((stamps, config)).1.clone()),
                // A renewal may be half written.
                (Err(_), Some((_, config))) => Ok(config.clone()),
                (Err(error), None) => Err(error.to_string()),
            }
        })
        .await
    }

    pub async fn credentials(self: &Arc<Self>) -> Result<Credentials, ClientError> {
        self.off_the_runtime(|this| {
            let login = this.security.login.as_ref().ok_or("the protocol has no login")?;
            let mut known = this.credentials.lock();
            let credentials = known.clone().map_or_else(|| Credentials::new(login), Ok);
            Ok(known.insert(credentials.map_err(|error| error.to_string())?).clone())
        })
        .await
    }

    pub fn uses_tls(&self) -> bool {
        self.security.tls.is_some()
    }

    pub fn login(&self) -> Option<&Login> {
        self.security.login.as_ref()
    }

    async fn off_the_runtime<T: Send + 'static>(
        self: &Arc<Self>,
        work: fn(&Self) -> Result<T, String>,
    ) -> Result<T, ClientError> {
        let this = self.clone();
        let done = tokio::task::spawn_blocking(move || {
            this.permit.as_ref().map_or(Ok(()), |permit| permit())?;
            work(&this)
        });
        done.await
            .unwrap_or_else(|_| Err("the stores and the login could not be read".into()))
            .map_err(ClientError::Setup)
    }
}

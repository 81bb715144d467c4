//! An identity provider's public keys, as last read.

use std::time::Duration;

use odraz_settings::security::tls::TlsSettings;
use odraz_settings::{KeyPlace, KeySource};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::jwt::PublicKey;
use crate::http::{HttpClient, read_file};

const KEY: &str = "sasl.oauthbearer.jwks.endpoint.url";
/// For a connection, and again for the reply. A login may be waiting.
const PATIENCE: Duration = Duration::from_secs(5);
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);

pub struct KeySet {
    source: KeySource,
    /// They outlast an outage of the provider.
    keys: Mutex<Vec<PublicKey>>,
    /// When a token last caused a read. It is held during each read, so that a slow one undoes no later one.
    hastened: tokio::sync::Mutex<Option<Instant>>,
    is_failing: Mutex<bool>,
}

impl KeySet {
    pub async fn open(source: &KeySource) -> Result<Self, String> {
        let keys = match &source.place {
            KeyPlace::File(_) => read(&source.place).await.map_err(|problem| format!("{KEY}: {problem}"))?,
            KeyPlace::Server { tls, .. } => {
                if **tls != TlsSettings::default() {
                    odraz_tls::client_config(tls).map_err(|error| format!("sasl.jaas.config: {error}"))?;
                }
                Vec::new()
            }
        };
        let (hastened, is_failing) = Default::default();
        Ok(Self { source: source.clone(), keys: Mutex::new(keys), hastened, is_failing })
    }

    pub async fn keep_fresh(&self) {
        let mut backoff = self.source.backoff;
        loop {
            let turn = self.hastened.lock().await;
            let is_fresh = self.refresh().await;
            drop(turn);
            sleep(if is_fresh { self.source.refresh } else { backoff }.max(SHORTEST_PAUSE)).await;
            backoff = if is_fresh { self.source.backoff } else { (backoff * 2).min(self.source.max_backoff) };
        }
    }

    /// The keys that may have signed a token with this ID. Anyone can make up an ID, so it seldom causes a read.
    pub async fn named(&self, id: Option<&str>) -> Result<Vec<PublicKey>, String> {
        if self.find(id).is_empty() {
            let mut hastened = self.hastened.lock().await;
            let is_due = hastened.is_none_or(|time| time.elapsed() >= self.source.max_backoff);
            if is_due && self.find(id).is_empty() {
                *hastened = Some(Instant::now());
                self.refresh().await;
            }
        }
        match self.find(id) {
            found if found.is_empty() && *self.is_failing.lock() => {
                Err(format!("the token's key is not known, and {KEY} cannot be read"))
            }
            found => Ok(found),
        }
    }

    fn find(&self, id: Option<&str>) -> Vec<PublicKey> {
        let keys = self.keys.lock();
        keys.iter().filter(|key| id.is_none() || key.id.as_deref() == id).cloned().collect()
    }

    async fn refresh(&self) -> bool {
        let result = read(&self.source.place).await;
        let was_failing = std::mem::replace(&mut *self.is_failing.lock(), result.is_err());
        match &result {
            Ok(_) if was_failing => info!("{KEY} can be read again"),
            Err(problem) if !was_failing => {
                warn!("cannot read {KEY}, so the keys stay as they were: {problem}")
            }
            _ => {}
        }
        result.map(|keys| *self.keys.lock() = keys).is_ok()
    }
}

async fn read(place: &KeyPlace) -> Result<Vec<PublicKey>, String> {
    let document = match place {
        KeyPlace::File(path) => {
            read_file(path).await.map_err(|error| format!("cannot read {path:?}: {error}"))?
        }
        KeyPlace::Server { url, tls } => {
            let client =
                HttpClient { tls: (**tls).clone(), connect_timeout: PATIENCE, read_timeout: PATIENCE };
            client.fetch(url).await.map_err(|error| error.to_string())?
        }
    };
    PublicKey::all_in(&document)
}

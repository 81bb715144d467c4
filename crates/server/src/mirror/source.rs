//! This node's line to one mirror's source.

use std::collections::BTreeMap;
use std::sync::Arc;

use odraz_client::{ClientError, Cluster, Connector};
use odraz_metadata::Mirror;
use odraz_settings::MirrorSettings;
use odraz_wire::synchrony::SYNC_CLIENT_SUFFIX;
use odraz_wire::{ApiError, ErrorCode};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tracing::warn;

use super::leaders::Leaders;
use super::permit;
use super::sync::SyncStatus;
use crate::node::Node;

pub struct Source {
    pub name: String,
    /// As when the connections were made. Filters and intervals may be stale: read those from the image.
    pub settings: MirrorSettings,
    pub cluster: Cluster,
    pub commits: tokio::sync::Mutex<crate::write_back::Commits>,
    pub(super) leaders: watch::Sender<Arc<Leaders>>,
    pub(super) leaders_wanted: Notify,
    pub(super) syncs: Mutex<BTreeMap<&'static str, SyncStatus>>,
    pub(super) syncs_wanted: watch::Sender<()>,
    /// What has been logged since the source last answered.
    troubles: Mutex<Vec<String>>,
    cluster_id: Option<String>,
}

impl Source {
    pub fn new(
        node: &Node,
        name: &str,
        settings: &MirrorSettings,
        recorded_cluster_id: Option<&String>,
    ) -> Self {
        let cluster_id = settings.source_cluster_id.as_ref().or(recorded_cluster_id).cloned();
        let mut client = settings.client.clone();
        let mut client_id = client.client_id.take().unwrap_or_else(|| format!("odraz-mirror-{name}"));
        if settings.is_synchronous {
            client_id.push_str(SYNC_CLIENT_SUFFIX);
        }
        let connector =
            Connector::new(node.env.network.clone(), client, &client_id).with_reply_limit(reply_limit(node));
        let (access, mirror, client) =
            (node.settings.access.clone(), name.to_owned(), settings.client.clone());
        let connector = connector.permitted_by(move || permit::check(&access, &mirror, &client));
        Self {
            name: name.to_owned(),
            settings: settings.clone(),
            cluster: Cluster::new(connector.expecting(cluster_id.clone())),
            commits: Default::default(),
            leaders: watch::Sender::default(),
            leaders_wanted: Notify::new(),
            syncs: Mutex::default(),
            syncs_wanted: watch::Sender::default(),
            troubles: Mutex::default(),
            cluster_id,
        }
    }

    /// Whether the connections and fetchers can stay as they are.
    fn suits(&self, mirror: &Mirror, new: &MirrorSettings) -> bool {
        let fetching = |settings: &MirrorSettings| {
            let sizes = (
                settings.fetch_min_bytes,
                settings.fetch_partition_max_bytes,
                settings.fetch_response_max_bytes,
                settings.backlog_connections,
            );
            (sizes, settings.fetch_wait_max, settings.fetch_backoff_max, settings.skip_old_message_formats)
        };
        self.settings.client.connects_like(&new.client)
            && self.settings.is_synchronous == new.is_synchronous
            && fetching(&self.settings) == fetching(new)
            && self.cluster_id.as_ref()
                == new.source_cluster_id.as_ref().or(mirror.record.source_cluster_id.as_ref())
    }

    pub fn refresh_leaders(&self) {
        self.leaders_wanted.notify_one();
    }

    pub fn leader_of(&self, topic: &str, index: i32) -> Option<i32> {
        Some(self.leaders.borrow().topics.get(topic)?.as_ref().ok()?.partitions.get(&index)?.0)
    }

    /// Logs a trouble with the whole source, unless it is one that goes on.
    pub fn note_trouble(&self, trouble: &str) {
        const REMEMBERED: usize = 16;
        let mut troubles = self.troubles.lock();
        if troubles.len() < REMEMBERED && !troubles.iter().any(|known| known == trouble) {
            warn!(event = "source_trouble", mirror = self.name, "mirror {}: {trouble}", self.name);
            troubles.push(trouble.to_owned());
        }
    }

    pub(super) fn forget_troubles(&self) {
        self.troubles.lock().clear();
    }

    pub fn refusal(&self, error: &ClientError) -> ApiError {
        match wrong_cluster(error, &self.name) {
            Some(message) => ErrorCode::INCONSISTENT_CLUSTER_ID.because(message),
            None if error.is_lasting() => {
                ErrorCode::INVALID_CONFIG.because(format!("the source cannot be used: {error}"))
            }
            None => ErrorCode::BROKER_NOT_AVAILABLE.because(format!("the source cannot be reached: {error}")),
        }
    }
}

/// The words for the one connection error that needs a person.
pub fn wrong_cluster(error: &ClientError, mirror: &str) -> Option<String> {
    matches!(error, ClientError::WrongCluster { .. }).then(|| {
        format!(
            "another cluster answers at the source's address: {error}. The copy is kept as it is. Correct the address \
             with `odraz mirror alter {mirror} --set bootstrap.servers=HOST:PORT`, then run `odraz mirror recover \
             {mirror} --all`"
        )
    })
}

#[derive(Default)]
pub struct Sources(Mutex<BTreeMap<String, Arc<Source>>>);

impl Sources {
    /// The mirror's source. It is replaced when a setting of its connections has changed.
    pub fn get(&self, node: &Node, name: &str) -> Result<Arc<Source>, ApiError> {
        // The view is read under the lock, so that a slow caller cannot bring old settings back.
        let mut sources = self.0.lock();
        let mirror = node.view().image.mirror(name)?.clone();
        let settings = mirror.valid_settings()?;
        if let Some(source) = sources.get(name).filter(|source| source.suits(&mirror, settings)) {
            return Ok(source.clone());
        }
        let source = Arc::new(Source::new(node, name, settings, mirror.record.source_cluster_id.as_ref()));
        sources.insert(name.to_owned(), source.clone());
        Ok(source)
    }

    pub(super) fn forget(&self, name: &str) {
        self.0.lock().remove(name);
    }
}

/// What a source may send at once. Requests of a fixed size ask for up to half of the least.
pub fn reply_limit(node: &Node) -> usize {
    node.settings.largest_item_bytes.clamp(32 << 20, 1 << 30)
}

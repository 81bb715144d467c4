//! The metadata image, kept by the quorum.
//!
//! There is no controller to forward decisions to. Any node decides on its own image and proposes the records,
//! which apply only if that image was still the latest. Otherwise it decides again.

use std::path::PathBuf;
use std::sync::Arc;

use odraz_metadata::{Draft, Image};
use odraz_quorum::{Blocking, Peer, Proposed, Quorum, QuorumConfig, QuorumError, StateMachine, Transport};
use odraz_settings::{Address, NodeSettings};
use odraz_wire::{ApiError, ErrorCode};
use tokio::sync::{Mutex, watch};

use crate::environment::Environment;
use crate::net::Listener;

pub struct MetadataStore {
    pub quorum: Quorum,
    images: watch::Receiver<Arc<Image>>,
    /// Local proposals take turns, or they would only make each other stale.
    turn: Mutex<()>,
}

impl MetadataStore {
    pub async fn open(
        env: &Environment,
        settings: &NodeSettings,
        listeners: &[Listener],
        dir: PathBuf,
        transport: Arc<dyn Transport>,
    ) -> Result<Self, QuorumError> {
        let (id, cluster) = (settings.node_id, &settings.cluster);
        let mut voters: Vec<Peer> = cluster
            .voters
            .iter()
            .map(|(id, address)| Peer { id: *id, address: address.to_string() })
            .collect();
        // A node that does not vote has no controller listener, so the leader sends it the log on the brokers' one.
        let own_listener =
            listeners.iter().find(|listener| listener.is_for_nodes).map(|listener| &listener.endpoint);
        let address = own_listener
            .map(|endpoint| Address::new(&endpoint.host, endpoint.port).to_string())
            .unwrap_or_default();
        let node = voters.iter().find(|voter| voter.id == id).cloned().unwrap_or(Peer { id, address });
        if voters.is_empty() {
            voters.push(node.clone());
        }
        let config = QuorumConfig {
            blocking: if env.has_threads() { Blocking::Threads } else { Blocking::Inline },
            election_timeout_min: cluster.election_timeout * 3 / 5,
            election_timeout_max: cluster.election_timeout,
            ..QuorumConfig::new(node, voters, dir, env.disk.clone(), transport, env.random())
        };
        let (sender, images) = watch::channel(Arc::default());
        let quorum = Quorum::start(config, Arc::new(ImageMachine(sender))).await?;
        Ok(Self { quorum, images, turn: Mutex::new(()) })
    }

    pub fn images(&self) -> watch::Receiver<Arc<Image>> {
        self.images.clone()
    }

    /// An image version that shows every change committed before this call.
    pub async fn latest_version(&self) -> Result<u64, QuorumError> {
        let known = self.images.borrow().version;
        Box::pin(self.quorum.propose(known, Vec::new().into())).await?;
        Ok(self.images.borrow().version)
    }

    /// Commits what `decide` drafts, and returns its result with the image version that shows it. A refusal is
    /// also checked against the latest image before it is believed.
    pub async fn update<T>(
        &self,
        mut decide: impl FnMut(&mut Draft) -> Result<T, ApiError>,
    ) -> Result<(T, u64), ApiError> {
        let _turn = self.turn.lock().await;
        loop {
            let image = self.images.borrow().clone();
            let mut draft = Draft::new(&image);
            let decision = decide(&mut draft);
            let command = if decision.is_ok() { draft.into_command() } else { Vec::new() };
            if Box::pin(self.quorum.propose(image.version, command.into())).await.map_err(refusal)?
                == Proposed::Applied
            {
                return decision.map(|result| (result, self.images.borrow().version));
            }
        }
    }
}

pub fn refusal(error: QuorumError) -> ApiError {
    let code = match error {
        QuorumError::DiskFull { .. } | QuorumError::Storage { .. } => ErrorCode::KAFKA_STORAGE_ERROR,
        QuorumError::Refused { .. } => ErrorCode::POLICY_VIOLATION,
        _ => ErrorCode::REQUEST_TIMED_OUT,
    };
    code.because(error)
}

struct ImageMachine(watch::Sender<Arc<Image>>);

impl ImageMachine {
    fn publish(&self, mut image: Image, version: u64, command: &[u8]) -> Result<(), String> {
        image.replay(version, command).map_err(|error| error.to_string())?;
        self.0.send_replace(Arc::new(image));
        Ok(())
    }
}

impl StateMachine for ImageMachine {
    fn apply(&self, version: u64, command: &[u8]) -> Result<(), String> {
        let image = Image::clone(&self.0.borrow());
        self.publish(image, version, command)
    }

    fn snapshot(&self) -> Vec<u8> {
        let image = self.0.borrow().clone();
        image.snapshot()
    }

    fn restore(&self, version: u64, snapshot: &[u8]) -> Result<(), String> {
        self.publish(Image::default(), version, snapshot)
    }

    fn check_stored(&self, bytes: &[u8]) -> Result<(), String> {
        odraz_metadata::decode_command(bytes).map(drop).map_err(|error| error.to_string())
    }
}

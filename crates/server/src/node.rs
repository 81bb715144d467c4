//! What the tasks and request handlers of one node share.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use futures_util::FutureExt;
use odraz_metadata::Draft;
use odraz_metadata::progress::{self, Report};
use odraz_settings::NodeSettings;
use odraz_wire::{ApiError, Uuid};
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::access::Denials;
use crate::api::FetchSessions;
use crate::cluster::Peers;
use crate::cluster::controller::Liveness;
use crate::data_dirs::DataDirs;
use crate::environment::Environment;
use crate::groups::Groups;
use crate::memory::{Decompression, MemoryPool, RequestMemory};
use crate::metadata_store::MetadataStore;
use crate::mirror::Sources;
use crate::net::Listener;
use crate::producer_ids::ProducerIds;
use crate::replicas::View;
use crate::server::StartError;
use crate::share::Shares;
use crate::workers::Workers;

const CATCH_UP_PATIENCE: std::time::Duration = std::time::Duration::from_secs(2);

pub struct Node {
    pub settings: NodeSettings,
    pub env: Environment,
    /// Names this start of the node.
    pub incarnation: Uuid,
    pub data_dirs: DataDirs,
    pub peers: Arc<Peers>,
    pub liveness: Liveness,
    pub denials: Denials,
    /// It reaches no majority of the voters, so its metadata may be old.
    pub is_cut_off: AtomicBool,
    pub follower_caught_up: Notify,
    pub workers: Workers,
    pub backlog_memory: MemoryPool,
    pub request_memory: RequestMemory,
    pub decompression: Decompression,
    pub crowding: crate::net::Crowding,
    pub scrub: crate::repair::Totals,
    pub metadata: MetadataStore,
    pub views: watch::Sender<Arc<View>>,
    pub sources: Sources,
    pub fetch_sessions: FetchSessions,
    pub shares: Shares,
    pub producer_ids: ProducerIds,
    pub groups: Groups,
    pub transactions: crate::transactions::Transactions,
    pub readiness: crate::readiness::Readiness,
    pub verifications: crate::verification::Verifications,
    pub page: crate::page::Page,
    pub throttles: crate::throttle::Throttles,
    pub traffic: crate::metrics::Traffic,
    pub tasks: Tasks,
}

impl Node {
    pub async fn open(
        settings: NodeSettings,
        env: Environment,
        data_dirs: DataDirs,
        listeners: &[Listener],
    ) -> Result<Self, StartError> {
        let peers = Arc::new(Peers::new(env.network.clone(), &settings));
        let thread_count = if env.has_threads() { settings.disk_threads } else { 0 };
        Ok(Self {
            metadata: MetadataStore::open(
                &env,
                &settings,
                listeners,
                data_dirs.metadata_dir(),
                peers.clone(),
            )
            .await?,
            workers: Workers::start(thread_count).map_err(StartError::Threads)?,
            backlog_memory: MemoryPool::new(settings.backlog_memory_bytes),
            request_memory: RequestMemory::new(settings.request_memory_bytes),
            decompression: Decompression::new(settings.largest_item_bytes),
            crowding: Default::default(),
            scrub: Default::default(),
            incarnation: env.random_id(),
            liveness: Liveness::default(),
            denials: Denials::default(),
            is_cut_off: AtomicBool::new(false),
            follower_caught_up: Notify::new(),
            views: watch::Sender::default(),
            sources: Sources::default(),
            fetch_sessions: FetchSessions::new(settings.max_fetch_sessions),
            shares: Shares::default(),
            producer_ids: ProducerIds::default(),
            groups: crate::groups::coordinator(&settings.groups),
            transactions: crate::transactions::coordinator(&settings.transactions),
            readiness: Default::default(),
            verifications: Default::default(),
            page: Default::default(),
            throttles: Default::default(),
            traffic: Default::default(),
            tasks: Tasks::default(),
            settings,
            env,
            data_dirs,
            peers,
        })
    }

    pub fn id(&self) -> i32 {
        self.settings.node_id
    }

    pub fn view(&self) -> Arc<View> {
        self.views.borrow().clone()
    }

    /// Changes the metadata, and returns once this node's view shows the change.
    pub async fn update<T>(
        &self,
        decide: impl FnMut(&mut Draft) -> Result<T, ApiError>,
    ) -> Result<T, ApiError> {
        let (result, version) = self.metadata.update(decide).await?;
        // The sender is a field of this node, so it outlives the wait.
        let _ = self.views.subscribe().wait_for(|view| view.image.version >= version).await;
        Ok(result)
    }

    /// Whether the view has come to show every change made before this call. A leader that was replaced without
    /// hearing of it has an old log, so it asks this before a refusal that would make a client give up or reset.
    pub async fn catch_up(&self) -> bool {
        let caught_up = async {
            let version = self.metadata.latest_version().await.ok()?;
            self.views.subscribe().wait_for(|view| view.image.version >= version).await.ok().map(drop)
        };
        matches!(tokio::time::timeout(CATCH_UP_PATIENCE, caught_up).await, Ok(Some(())))
    }

    /// Stores what this node has seen as a leader. Says of each report whether it still counted.
    pub async fn report(&self, reports: &[Report]) -> Result<Vec<bool>, ApiError> {
        if reports.is_empty() {
            return Ok(Vec::new());
        }
        self.update(|draft| Ok(reports.iter().map(|report| progress::apply(draft, report)).collect())).await
    }
}

/// The node's tasks. They end together, and the node does not go on without one of its own.
#[derive(Default)]
pub struct Tasks {
    tracker: TaskTracker,
    stop: CancellationToken,
    failure: watch::Sender<Option<String>>,
}

impl Tasks {
    /// Runs a task whose panic concerns only its own client.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tracker.spawn(self.stop.clone().run_until_cancelled_owned(task));
    }

    /// Runs a task that the node cannot do without, until the returned guard is dropped.
    pub fn spawn_vital(
        &self,
        name: &'static str,
        task: impl Future<Output = ()> + Send + 'static,
    ) -> TaskGuard {
        let (stop, failure) = (self.stop.child_token(), self.failure.clone());
        let guard = TaskGuard(stop.clone().drop_guard());
        self.tracker.spawn(stop.run_until_cancelled_owned(async move {
            if std::panic::AssertUnwindSafe(task).catch_unwind().await.is_err() {
                failure.send_replace(Some(format!(
                    "the {name} task has crashed, which is a bug; restart the node"
                )));
            }
        }));
        guard
    }

    /// Ends the node, for a reason that it cannot go on with.
    pub fn fail(&self, reason: String) {
        self.failure.send_replace(Some(reason));
    }

    pub fn cancel(&self) {
        self.stop.cancel();
    }

    pub async fn failure(&self) -> String {
        let mut failures = self.failure.subscribe();
        failures.wait_for(Option::is_some).await.ok().and_then(|failure| failure.clone()).unwrap_or_default()
    }

    pub async fn stop(&self) {
        self.stop.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }
}

#[must_use]
pub struct TaskGuard(tokio_util::sync::DropGuard);

impl TaskGuard {
    /// Lets the task run until the node stops.
    pub fn detach(self) {
        self.0.disarm();
    }
}

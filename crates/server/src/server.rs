//! Starts and stops a node.

use std::io;
use std::sync::Arc;

use odraz_metadata::{BrokerRecord, cluster};
use odraz_quorum::QuorumError;
use odraz_settings::{Address, NodeSettings, Properties};
use odraz_wire::ApiError;
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::api::FetchSessions;
use crate::data_dir::{DataDir, DataDirError};
use crate::environment::Environment;
use crate::metadata_store::MetadataStore;
use crate::net::Listener;
use crate::node::{Node, Tasks};
use crate::workers::Workers;
use crate::{http, mirror, replicas};

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot listen on {address}: {}; choose another address with {flag}", bind_advice(.cause))]
    Listen { address: Address, flag: &'static str, cause: io::Error },
    #[error(transparent)]
    DataDir(#[from] DataDirError),
    #[error(transparent)]
    Quorum(#[from] QuorumError),
    #[error("cannot join the cluster: {0}")]
    Register(#[from] ApiError),
    #[error("cannot start the disk threads: {0}")]
    Threads(io::Error),
    #[error("{0}")]
    Failed(String),
}

fn bind_advice(cause: &io::Error) -> String {
    match cause.kind() {
        io::ErrorKind::AddrInUse => "the port is in use by another process".to_owned(),
        io::ErrorKind::AddrNotAvailable => "this machine has no such address".to_owned(),
        _ => cause.to_string(),
    }
}

/// A running node.
pub struct Server {
    node: Arc<Node>,
    kafka_address: Address,
    http_address: Option<Address>,
}

impl Server {
    /// Returns once the node serves.
    pub async fn start(settings: NodeSettings) -> Result<Self, StartError> {
        let env = Environment::real();
        let data_dir = DataDir::open(&*env.disk, &settings.log_dirs[0], settings.node_id)?;
        let mut listeners = Vec::new();
        for listener in &settings.listeners {
            let (socket, bound) = bind(&listener.bind, "--listen").await?;
            listeners.push(Listener::new(listener, socket, bound));
        }
        let http = match &settings.http {
            Some(address) => Some(bind(address, "--http").await?),
            None => None,
        };
        let node = Arc::new(Node {
            metadata: MetadataStore::open(&env, settings.node_id, data_dir.metadata_dir()).await?,
            workers: Workers::start(settings.disk_threads).map_err(StartError::Threads)?,
            views: watch::Sender::default(),
            sources: mirror::Sources::default(),
            fetch_sessions: FetchSessions::new(settings.max_fetch_sessions),
            producer_ids: Default::default(),
            groups: crate::groups::coordinator(&settings.groups),
            tasks: Tasks::default(),
            settings,
            env,
            data_dir,
        });
        let (kafka_address, http_address) =
            (listeners[0].bound.clone(), http.as_ref().map(|(_, bound)| bound.clone()));
        let server = Self { node, kafka_address, http_address };
        tokio::select! {
            biased;
            failure = server.failure() => return Err(StartError::Failed(failure)),
            joined = join(&server.node, &listeners) => joined?,
        }
        let node = &server.node;
        node.tasks.spawn_vital("upkeep", replicas::run_upkeep(node.clone())).detach();
        crate::cleaner::start(node);
        node.tasks.spawn_vital("group coordinator", crate::groups::run(node.clone())).detach();
        node.tasks.spawn_vital("mirror supervisor", mirror::supervise(node.clone())).detach();
        node.tasks.spawn_vital("mirror lifecycle", mirror::run_lifecycle(node.clone())).detach();
        crate::net::serve(node, listeners);
        if let Some((socket, _)) = http {
            node.tasks.spawn_vital("HTTP", http::serve(node.clone(), socket)).detach();
        }
        Ok(server)
    }

    pub fn kafka_address(&self) -> Address {
        self.kafka_address.clone()
    }

    pub fn http_address(&self) -> Option<Address> {
        self.http_address.clone()
    }

    /// Makes sure that the mirror exists. A source that cannot be reached is logged, and tried for ever.
    pub async fn ensure_mirror(&self, name: &str, properties: Properties) -> Result<(), ApiError> {
        mirror::ensure(&self.node, name, &properties).await
    }

    /// Resolves only if the node stops by itself, and says why.
    pub async fn failure(&self) -> String {
        tokio::select! {
            biased;
            failure = self.node.tasks.failure() => failure,
            error = self.node.metadata.quorum.failure() => error.to_string(),
        }
    }

    /// Stops serving and makes every log durable.
    pub async fn shutdown(self) {
        self.node.tasks.stop().await;
        replicas::close_all(&self.node).await;
        self.node.metadata.quorum.shutdown().await;
    }
}

async fn bind(address: &Address, flag: &'static str) -> Result<(TcpListener, Address), StartError> {
    let failed = |cause| StartError::Listen { address: address.clone(), flag, cause };
    let socket = TcpListener::bind((address.host.as_str(), address.port)).await.map_err(failed)?;
    let port = socket.local_addr().map_err(failed)?.port();
    Ok((socket, Address::new(&address.host, port)))
}

/// Registers this start of the broker, and opens its logs.
async fn join(node: &Arc<Node>, listeners: &[Listener]) -> Result<(), ApiError> {
    let broker = BrokerRecord {
        id: node.id(),
        rack: node.settings.rack.clone(),
        endpoints: listeners.iter().map(|listener| listener.endpoint.clone()).collect(),
        ..Default::default()
    };
    let cluster_id = node.env.random_id();
    node.tasks.spawn_vital("replica", replicas::reconcile(node.clone())).detach();
    node.update(|draft| {
        cluster::found(draft, cluster_id);
        cluster::register_broker(draft, broker.clone());
        Ok(())
    })
    .await?;
    tracing::info!("node {} of cluster {} is serving", node.id(), node.view().image.cluster.cluster_id);
    Ok(())
}

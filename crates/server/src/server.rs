//! Starts and stops a node.

use std::io;
use std::sync::Arc;

use odraz_quorum::QuorumError;
use odraz_settings::{Address, NodeSettings, Properties};
use odraz_wire::ApiError;
use tokio::net::TcpListener;
use tracing::{info, warn};

use crate::cluster::{controller, membership};
use crate::data_dirs::{DataDirError, DataDirs};
use crate::environment::Environment;
use crate::net::Listener;
use crate::node::Node;
use crate::{http, mirror, replicas, replication};

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot listen on {address}: {}; choose another address with {flag}", bind_advice(.cause))]
    Listen { address: Address, flag: &'static str, cause: io::Error },
    #[error("cannot secure listener {listener}: {problem}")]
    Secure { listener: String, problem: String },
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

/// A running node. Dropping it stops the node as a crash would.
pub struct Server {
    node: Arc<Node>,
    kafka_address: Address,
    http_address: Option<Address>,
}

impl Server {
    /// Returns once the node serves, which takes a quorum.
    pub async fn start(settings: NodeSettings) -> Result<Self, StartError> {
        Self::start_in(Environment::real(), settings).await
    }

    pub async fn start_in(env: Environment, settings: NodeSettings) -> Result<Self, StartError> {
        let data_dirs = DataDirs::open(&env, &settings)?;
        let listeners = Listener::bind_all(&env, &settings).await?;
        let http = match &settings.http {
            Some(address) => Some(bind_http(address).await?),
            None => None,
        };
        let node = Arc::new(Node::open(settings, env, data_dirs, &listeners).await?);
        let http_address = http.as_ref().map(|(_, bound)| bound.clone());
        let server = Self { node: node.clone(), kafka_address: listeners[0].bound.clone(), http_address };
        let endpoints = listeners
            .iter()
            .filter(|listener| listener.is_for_clients)
            .map(|listener| listener.endpoint.clone())
            .collect();
        // The quorum needs the listeners. Clients that come now wait until the node is ready.
        crate::net::serve(&node, listeners);
        if let Some((socket, _)) = http {
            node.tasks.spawn_vital("HTTP", http::serve(node.clone(), socket)).detach();
        }
        node.tasks.spawn_vital("liveness", controller::count_silence(node.clone())).detach();
        node.tasks.spawn_vital("controller", controller::run(node.clone())).detach();
        node.tasks.spawn(controller::log_leaders(node.clone()));
        let serving = async {
            membership::join(&node, endpoints).await?;
            crate::users::add_first(&node).await;
            open_for_clients(&node).await;
            Ok::<(), StartError>(())
        };
        tokio::select! {
            biased;
            failure = server.failure() => return Err(StartError::Failed(failure)),
            result = serving => result?,
        }
        Ok(server)
    }

    /// That of the first listener.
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

    /// Hands leadership over, stops serving and makes every log durable.
    pub async fn shutdown(self) {
        let node = &self.node;
        membership::leave(node).await;
        node.tasks.stop().await;
        let view = node.view();
        if replicas::close_all(node).await
            && let Some(broker) = membership::own_record(node, &view.image)
            && let Err(error) = node.data_dirs.mark_clean_stop(broker.epoch)
        {
            warn!("cannot note the clean stop, so the next start will catch up as after a crash: {error}");
        }
        node.metadata.quorum.shutdown().await;
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.node.tasks.cancel();
    }
}

async fn bind_http(address: &Address) -> Result<(TcpListener, Address), StartError> {
    let failed = |cause| StartError::Listen { address: address.clone(), flag: "--http", cause };
    let socket = TcpListener::bind((address.host.as_str(), address.port)).await.map_err(failed)?;
    let port = socket.local_addr().map_err(failed)?.port();
    Ok((socket, Address::new(&address.host, port)))
}

/// Opens the logs of a node that has joined, and starts its work.
async fn open_for_clients(node: &Arc<Node>) {
    let (tasks, is_broker) = (&node.tasks, node.settings.cluster.is_broker);
    if is_broker {
        tasks.spawn_vital("heartbeat", membership::send_heartbeats(node.clone())).detach();
        membership::await_founders(node).await;
    }
    tasks.spawn_vital("replica", replicas::reconcile(node.clone())).detach();
    let _ = node.views.subscribe().wait_for(|view| view.is_ready()).await;
    tasks.spawn_vital("upkeep", replicas::run_upkeep(node.clone())).detach();
    if is_broker {
        tasks.spawn_vital("replication", replication::follow_leaders(node.clone())).detach();
        tasks.spawn_vital("ISR", replication::report_standing(node.clone())).detach();
        crate::cleaner::start(node);
        crate::repair::start(node);
        tasks.spawn_vital("group coordinator", crate::groups::run(node.clone())).detach();
        tasks.spawn_vital("transaction coordinator", crate::transactions::run(node.clone())).detach();
        tasks.spawn_vital("share upkeep", crate::share::run_upkeep(node.clone())).detach();
        tasks.spawn_vital("mirror supervisor", mirror::supervise(node.clone())).detach();
        tasks.spawn_vital("switchover", crate::switchover::run(node.clone())).detach();
        tasks.spawn_vital("synchrony", crate::synchrony::run(node.clone())).detach();
        tasks.spawn_vital("mirror lifecycle", mirror::run_lifecycle(node.clone())).detach();
    }
    tasks.spawn_vital("readiness", crate::readiness::run(node.clone())).detach();
    tasks.spawn_vital("status page", crate::page::run(node.clone())).detach();
    info!("node {} of cluster {} is serving", node.id(), node.view().image.cluster.cluster_id);
}

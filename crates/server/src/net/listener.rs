//! Accepts connections, up to the node's limit.

use std::sync::Arc;
use std::time::Duration;

use odraz_metadata::Endpoint;
use odraz_settings::Address;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tracing::warn;

use super::connection;
use crate::api::Peer;
use crate::node::Node;

/// Accepting fails when descriptors run out, and would fail again at once.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

pub struct Listener {
    socket: TcpListener,
    pub bound: Address,
    /// What clients are told to connect to.
    pub endpoint: Endpoint,
}

impl Listener {
    pub fn new(settings: &odraz_settings::Listener, socket: TcpListener, bound: Address) -> Self {
        let Address { host, port } = settings.advertised.clone().unwrap_or_else(|| bound.clone());
        let host = if Address::new(&host, port).is_wildcard() {
            rustix::system::uname().nodename().to_string_lossy().into_owned()
        } else {
            host
        };
        let port = if port == 0 { bound.port } else { port };
        Self { socket, bound, endpoint: Endpoint { listener: settings.name.clone(), host, port } }
    }
}

pub fn serve(node: &Arc<Node>, listeners: Vec<Listener>) {
    let seats = Arc::new(Semaphore::new(node.settings.max_connections.min(Semaphore::MAX_PERMITS)));
    for listener in listeners {
        node.tasks.spawn_vital("listener", accept(node.clone(), listener, seats.clone())).detach();
    }
}

async fn accept(node: Arc<Node>, listener: Listener, seats: Arc<Semaphore>) {
    loop {
        let (stream, address) = match listener.socket.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                warn!("cannot accept a connection on {}: {error}", listener.bound);
                tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
                continue;
            }
        };
        let Ok(seat) = seats.clone().try_acquire_owned() else {
            warn!("refused a connection from {address}: the node has max.connections of them");
            continue;
        };
        let peer =
            Arc::new(Peer { node: node.clone(), listener: listener.endpoint.listener.clone(), address });
        node.tasks.spawn(async move {
            connection::serve(peer, stream).await;
            drop(seat);
        });
    }
}

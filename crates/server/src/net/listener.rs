//! Accepts connections, up to the node's limit.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use odraz_metadata::Endpoint;
use odraz_settings::{Address, NodeSettings};
use tokio::sync::Semaphore;
use tracing::warn;

use super::connection;
use super::gate::Gate;
use super::ports::Port;
use crate::api::Peer;
use crate::environment::Environment;
use crate::node::Node;
use crate::server::StartError;

/// Accepting fails when descriptors run out, and would fail again at once.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// A connection that makes way first sends the replies that it owes.
const DISPLACEMENT_PATIENCE: Duration = Duration::from_millis(100);

const STRANGERS_AT_CONTROLLER: usize = 256;

pub struct Listener {
    port: Box<dyn Port>,
    gate: Gate,
    pub bound: Address,
    /// What others are told to connect to.
    pub endpoint: Endpoint,
    pub is_for_clients: bool,
    /// Whether the other nodes use it, and so may make internal calls on it.
    pub is_for_nodes: bool,
}

impl Listener {
    /// Those for clients come first.
    pub async fn bind_all(env: &Environment, node: &NodeSettings) -> Result<Vec<Self>, StartError> {
        let mut listeners = Vec::new();
        for settings in node.listeners.iter().chain(&node.controller_listeners) {
            let is_for_clients = node.listeners.contains(settings);
            let flag =
                if listeners.is_empty() && is_for_clients { "--listen" } else { "the listeners setting" };
            let failed = |cause| StartError::Listen { address: settings.bind.clone(), flag, cause };
            let gate = Gate::open(node, &settings.name).await;
            let gate =
                gate.map_err(|problem| StartError::Secure { listener: settings.name.clone(), problem })?;
            let port = env.ports.listen(&settings.bind).await.map_err(failed)?;
            let bound = Address::new(&settings.bind.host, port.number().map_err(failed)?);
            // A node that names no voters has no peers, and takes no internal call from anyone.
            let is_inter_broker = !node.cluster.voters.is_empty()
                && node.cluster.inter_broker_listener.as_ref() == Some(&settings.name);
            let endpoint = advertised(settings, &bound);
            listeners.push(Self {
                port,
                gate,
                bound,
                endpoint,
                is_for_clients,
                is_for_nodes: !is_for_clients || is_inter_broker,
            });
        }
        Ok(listeners)
    }
}

fn advertised(settings: &odraz_settings::Listener, bound: &Address) -> Endpoint {
    let address = settings.advertised.as_ref().unwrap_or(bound);
    let host_name = || rustix::system::uname().nodename().to_string_lossy().into_owned();
    Endpoint {
        listener: settings.name.clone(),
        host: if address.is_wildcard() { host_name() } else { address.host.clone() },
        port: if address.port == 0 { bound.port } else { address.port },
    }
}

pub fn serve(node: &Arc<Node>, listeners: Vec<Listener>) {
    let seats = |count: usize| Arc::new(Semaphore::new(count.min(Semaphore::MAX_PERMITS)));
    let client_seats = seats(node.settings.max_connections.min(node.env.max_connections));
    for listener in listeners {
        // Clients must not crowd the quorum out, so its listeners count apart, and only until a login.
        let seats =
            if listener.is_for_clients { client_seats.clone() } else { seats(STRANGERS_AT_CONTROLLER) };
        node.tasks.spawn_vital("listener", accept(node.clone(), listener, seats)).detach();
    }
}

async fn accept(node: Arc<Node>, mut listener: Listener, seats: Arc<Semaphore>) {
    listener.gate.keep_fresh(&node, &listener.endpoint.listener);
    let (gate, mut refused) = (Arc::new(listener.gate), 0_u64);
    let traffic = node.traffic.of_listener(&listener.endpoint.listener);
    loop {
        let (socket, address) = match listener.port.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                warn!("cannot accept a connection on {}: {error}", listener.bound);
                tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
                continue;
            }
        };
        let seat = match seats.clone().try_acquire_owned() {
            Err(_) if listener.is_for_clients && node.crowding.displace_one() => {
                tokio::time::timeout(DISPLACEMENT_PATIENCE, seats.clone().acquire_owned())
                    .await
                    .ok()
                    .and_then(Result::ok)
            }
            seat => seat.ok(),
        };
        let Some(seat) = seat else {
            refused += 1;
            traffic.refused.fetch_add(1, Ordering::Relaxed);
            if refused < 100 || refused.is_power_of_two() {
                let cause = match listener.is_for_clients {
                    true => "the node has as many as max.connections or its limit on open files allows",
                    false => "too many on the controller listener have not logged in",
                };
                warn!("refused a connection from {address}: {cause}");
            }
            continue;
        };
        let Listener { is_for_clients, is_for_nodes, .. } = listener;
        let peer = Peer {
            node: node.clone(),
            listener: listener.endpoint.listener.clone(),
            address,
            is_for_clients,
            is_for_nodes,
            withheld_apis: gate.withheld_apis,
            is_node: false.into(),
            opened: tokio::time::Instant::now(),
            lifeline: Arc::default(),
            identity: Default::default(),
        };
        let (gate, open) = (gate.clone(), traffic.accept());
        node.tasks.spawn(async move {
            let _open = open;
            let (_kept, until_login) = if is_for_clients { (Some(seat), None) } else { (None, Some(seat)) };
            connection::serve(Arc::new(peer), &gate, socket, until_login).await;
        });
    }
}

//! Pooled connections to the other nodes.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use odraz_client::{ClientError, Cluster, Connection, Connector, Network};
use odraz_metadata::Image;
use odraz_quorum::{BoxFuture, Peer, Transport};
use odraz_settings::{Address, ClientSettings, NodeSettings};
use odraz_wire::Request;
use parking_lot::Mutex;

use super::rpc::QuorumMessage;

/// Nodes are near each other, and a lost one should be noticed soon.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// Just above the longest that the quorum holds a forwarded proposal.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(12);

pub struct Peers {
    network: Arc<dyn Network>,
    client_id: String,
    inter_broker_listener: Option<String>,
    pools: Mutex<BTreeMap<Address, Arc<Cluster>>>,
}

impl Peers {
    pub fn new(network: Arc<dyn Network>, settings: &NodeSettings) -> Self {
        let inter_broker_listener = settings.cluster.inter_broker_listener.clone();
        Self {
            network,
            client_id: format!("odraz-node-{}", settings.node_id),
            inter_broker_listener,
            pools: Mutex::default(),
        }
    }

    fn connector(&self, address: &Address) -> Connector {
        let settings = ClientSettings {
            bootstrap: vec![address.clone()],
            connect_timeout: CONNECT_TIMEOUT,
            request_timeout: REQUEST_TIMEOUT,
            ..Default::default()
        };
        Connector::new(self.network.clone(), settings, &self.client_id)
    }

    fn pool(&self, address: &Address) -> Arc<Cluster> {
        // A node answers these calls before it knows its cluster, so they carry their own proof of identity.
        let new_pool = || Arc::new(Cluster::new(self.connector(address).without_identity()));
        self.pools.lock().entry(address.clone()).or_insert_with(new_pool).clone()
    }

    pub fn broker_address(&self, image: &Image, broker: i32) -> Result<Address, ClientError> {
        let endpoint = self
            .inter_broker_listener
            .as_ref()
            .and_then(|listener| image.brokers.get(&broker)?.endpoint(listener));
        endpoint
            .map(|endpoint| Address::new(&endpoint.host, endpoint.port))
            .ok_or(ClientError::UnknownBroker(broker))
    }

    /// The request must be safe to repeat.
    pub async fn call<R: Request>(&self, address: &Address, request: &R) -> Result<R::Response, ClientError> {
        self.pool(address).call_any(request).await
    }

    pub async fn call_broker<R: Request>(
        &self,
        image: &Image,
        broker: i32,
        request: &R,
    ) -> Result<R::Response, ClientError> {
        self.call(&self.broker_address(image, broker)?, request).await
    }

    /// A connection of the caller's own, to a broker that has proved to be of this cluster.
    pub async fn connect_broker(&self, image: &Image, broker: i32) -> Result<Connection, ClientError> {
        let address = self.broker_address(image, broker)?;
        self.connector(&address).expecting(Some(image.cluster.cluster_id.to_string())).connect(&address).await
    }
}

impl Transport for Peers {
    fn call(&self, peer: &Peer, message: Bytes) -> BoxFuture<'static, io::Result<Bytes>> {
        let pool = peer.address.parse().map(|address| self.pool(&address)).map_err(io::Error::other);
        Box::pin(async move {
            let pool = pool?;
            // A task of its own, so that a reply that comes too late for the quorum does not cost the connection.
            let call = tokio::spawn(async move { pool.call_any(&QuorumMessage { message }).await });
            let reply = call.await?.map_err(io::Error::other)?;
            reply.error_message.map_or(Ok(reply.message), |message| Err(io::Error::other(message)))
        })
    }
}

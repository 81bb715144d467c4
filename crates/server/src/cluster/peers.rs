//! Pooled connections to the other nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use odraz_client::{ClientError, Cluster, Connection, Connector, Network};
use odraz_metadata::Image;
use odraz_quorum::{BoxFuture, Peer, Transport};
use odraz_settings::{Address, ClientSettings, NodeSecurity, NodeSettings};
use odraz_wire::Request;
use parking_lot::Mutex;
use tracing::warn;

use super::rpc::{NODE_CLIENT_PREFIX, QuorumMessage};

/// Nodes are near each other, and a lost one should be noticed soon.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// Just above the longest that the quorum holds a forwarded proposal.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(12);

pub struct Peers {
    inter_broker_listener: Option<String>,
    pools: Arc<Pools>,
}

struct Pools {
    to_voters: Connector,
    /// `None` where the brokers' listener is secured as that of the voters.
    to_brokers: Option<Connector>,
    listed_voters: BTreeSet<Address>,
    /// Only those that have worked, so that no later failure can change how an address is spoken to.
    by_address: Mutex<BTreeMap<Address, Arc<Cluster>>>,
    /// Those whose refusal has been logged.
    refusing: Mutex<BTreeSet<Address>>,
}

impl Pools {
    fn to_brokers(&self) -> &Connector {
        self.to_brokers.as_ref().unwrap_or(&self.to_voters)
    }

    /// The quorum reaches a voter on its controller listener, and any other member on that of the brokers. An address
    /// that the voters' list lacks may be of either, as a voter can be added to a running cluster.
    async fn call_member<R: Request>(
        &self,
        address: &Address,
        request: &R,
    ) -> Result<R::Response, ClientError> {
        match self.to_brokers.as_ref().filter(|_| !self.listed_voters.contains(address)) {
            Some(to_brokers) => {
                let otherwise = Some(&self.to_voters).filter(|other| protects_as_well(other, to_brokers));
                self.call(address, request, to_brokers, otherwise).await
            }
            None => self.call(address, request, &self.to_voters, None).await,
        }
    }

    async fn call<R: Request>(
        &self,
        address: &Address,
        request: &R,
        connector: &Connector,
        otherwise: Option<&Connector>,
    ) -> Result<R::Response, ClientError> {
        let proven = self.by_address.lock().get(address).cloned();
        let result = match proven {
            Some(pool) => pool.call_any(request).await,
            None => {
                Box::pin(async {
                    match (self.try_new_pool(address, request, connector).await, otherwise) {
                        (Err(error), Some(other)) if !matches!(error, ClientError::Connect { .. }) => {
                            self.try_new_pool(address, request, other).await.or(Err(error))
                        }
                        (result, _) => result,
                    }
                })
                .await
            }
        };
        self.note(address, result)
    }

    async fn try_new_pool<R: Request>(
        &self,
        address: &Address,
        request: &R,
        connector: &Connector,
    ) -> Result<R::Response, ClientError> {
        // A node answers these calls before it knows its cluster, so they carry their own proof of identity.
        let pool = Cluster::new(connector.clone().with_bootstrap(vec![address.clone()]).without_identity());
        let response = pool.call_any(request).await?;
        self.by_address.lock().entry(address.clone()).or_insert_with(|| Arc::new(pool));
        Ok(response)
    }

    /// Callers take a failure for an outage and try again, but a refusal needs an operator.
    fn note<T>(&self, address: &Address, result: Result<T, ClientError>) -> Result<T, ClientError> {
        match &result {
            Ok(_) => drop(self.refusing.lock().remove(address)),
            Err(error) if error.is_lasting() && self.refusing.lock().insert(address.clone()) => {
                warn!("cannot talk to another node: {error}")
            }
            Err(_) => {}
        }
        result
    }
}

/// Whoever answers at an address can fail the first try on purpose, and would then be sent the metadata's secrets.
fn protects_as_well(second: &Connector, first: &Connector) -> bool {
    let checks_host =
        |connector: &Connector| connector.settings().security.tls.as_ref().map(|tls| tls.checks_host_name);
    checks_host(second) >= checks_host(first)
}

impl Peers {
    pub fn new(network: Arc<dyn Network>, settings: &NodeSettings) -> Self {
        let connector = |link: &ClientSettings| {
            let link = ClientSettings {
                connect_timeout: CONNECT_TIMEOUT,
                request_timeout: REQUEST_TIMEOUT,
                ..link.clone()
            };
            Connector::new(network.clone(), link, &format!("{NODE_CLIENT_PREFIX}{}", settings.node_id))
        };
        let NodeSecurity { to_voters, to_brokers, .. } = &settings.security;
        let pools = Pools {
            to_voters: connector(to_voters),
            to_brokers: (to_brokers != to_voters).then(|| connector(to_brokers)),
            listed_voters: settings.cluster.voters.iter().map(|(_, address)| address.clone()).collect(),
            by_address: Mutex::default(),
            refusing: Mutex::default(),
        };
        Self { inter_broker_listener: settings.cluster.inter_broker_listener.clone(), pools: Arc::new(pools) }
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

    /// Calls a member of the quorum. The request must be safe to repeat.
    pub async fn call<R: Request>(&self, address: &Address, request: &R) -> Result<R::Response, ClientError> {
        self.pools.call_member(address, request).await
    }

    pub async fn call_broker<R: Request>(
        &self,
        image: &Image,
        broker: i32,
        request: &R,
    ) -> Result<R::Response, ClientError> {
        self.pools.call(&self.broker_address(image, broker)?, request, self.pools.to_brokers(), None).await
    }

    /// A connection of the caller's own, to a broker that has proved to be of this cluster.
    pub async fn connect_broker(&self, image: &Image, broker: i32) -> Result<Connection, ClientError> {
        let address = self.broker_address(image, broker)?;
        let connector = self.pools.to_brokers().clone().expecting(Some(image.cluster.cluster_id.to_string()));
        self.pools.note(&address, connector.connect(&address).await)
    }
}

impl Transport for Peers {
    fn call(&self, peer: &Peer, message: Bytes) -> BoxFuture<'static, io::Result<Bytes>> {
        let (pools, address) = (self.pools.clone(), peer.address.parse().map_err(io::Error::other));
        Box::pin(async move {
            let address = address?;
            // A task of its own, so that a reply that comes too late for the quorum does not cost the connection.
            let call =
                tokio::spawn(async move { pools.call_member(&address, &QuorumMessage { message }).await });
            let reply = call.await?.map_err(io::Error::other)?;
            reply.error_message.map_or(Ok(reply.message), |message| Err(io::Error::other(message)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_try_is_never_less_protected() {
        let connector = |protocol: &str, host_check: &str| {
            let keys =
                [("security.protocol", protocol), ("ssl.endpoint.identification.algorithm", host_check)];
            let settings =
                ClientSettings::parse(&keys.map(|(key, value)| (key.to_owned(), value.to_owned())).into());
            Connector::new(Arc::new(odraz_client::TcpNetwork), settings.unwrap(), "test")
        };
        let rising = [connector("PLAINTEXT", ""), connector("SSL", ""), connector("SSL", "https")];
        for (rank, first) in rising.iter().enumerate() {
            let allowed = rising.iter().filter(|second| protects_as_well(second, first));
            assert_eq!(allowed.count(), rising.len() - rank);
        }
    }
}

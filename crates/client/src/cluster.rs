//! Calls to the brokers of one cluster, over pooled connections.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use odraz_settings::Address;
use odraz_wire::Request;
use odraz_wire::messages::metadata::{MetadataRequest, MetadataRequestTopic, MetadataResponse};
use parking_lot::Mutex;

use crate::{ClientError, Connection, Connector};

/// How long one address has to itself before the next is tried as well.
const HEAD_START: Duration = Duration::from_millis(250);
const IDLE_CONNECTIONS_PER_BROKER: usize = 4;

pub struct Cluster {
    connector: Connector,
    brokers: Mutex<BTreeMap<i32, Address>>,
    idle: Mutex<BTreeMap<Address, Vec<Connection>>>,
    preferred: Mutex<Option<Address>>,
}

impl Cluster {
    pub fn new(connector: Connector) -> Self {
        Self { connector, brokers: Mutex::default(), idle: Mutex::default(), preferred: Mutex::default() }
    }

    pub fn connector(&self) -> &Connector {
        &self.connector
    }

    /// The brokers as of the last [`Self::metadata`] call.
    pub fn brokers(&self) -> BTreeMap<i32, Address> {
        self.brokers.lock().clone()
    }

    /// Makes this broker the first choice of [`Self::call_any`].
    pub fn prefer(&self, id: i32) {
        let address = self.brokers.lock().get(&id).cloned();
        *self.preferred.lock() = address;
    }

    /// Closes the idle connections to the broker that [`Self::call_any`] turns to, which may hang. The next call then
    /// goes to whichever answers first.
    pub fn distrust_informant(&self) {
        let preferred = self.preferred.lock().clone();
        self.idle.lock().retain(|address, _| Some(address) != preferred.as_ref());
    }

    /// The broker that [`Self::call_any`] turns to, if it was reached at the address that it advertises.
    pub fn informant(&self) -> Option<i32> {
        let preferred = self.preferred.lock().clone()?;
        self.brokers.lock().iter().find(|(_, address)| **address == preferred).map(|(id, _)| *id)
    }

    /// What one broker knows of these topics.
    pub async fn metadata_at(&self, id: i32, topics: Vec<String>) -> Result<MetadataResponse, ClientError> {
        let request = metadata_request(Some(topics));
        self.call_broker(id, |_| request.clone()).await
    }

    /// Asks for the named topics, or for all. It never creates one.
    pub async fn metadata(&self, topics: Option<Vec<String>>) -> Result<MetadataResponse, ClientError> {
        let response = self.call_any(&metadata_request(topics)).await?;
        let brokers = response.brokers.iter().filter_map(|broker| {
            Some((broker.node_id, Address { host: broker.host.clone(), port: broker.port.try_into().ok()? }))
        });
        if !response.brokers.is_empty() {
            *self.brokers.lock() = brokers.collect();
        }
        Ok(response)
    }

    /// Calls whichever broker answers: one already connected, a bootstrap address, or one learnt since.
    /// The request must be safe to repeat.
    pub async fn call_any<R: Request>(&self, request: &R) -> Result<R::Response, ClientError> {
        let preferred = self.preferred.lock().clone();
        let idle = (self.idle.lock().iter_mut())
            .filter(|(address, _)| preferred.as_ref().is_none_or(|preferred| preferred == *address))
            .find_map(|(_, pool)| pool.pop());
        if let Some(connection) = idle {
            match self.call_on::<R, _>(connection, |_| request).await {
                Err(ClientError::Lost { .. }) => {}
                result => return result,
            }
        }
        let connection = self.connect_any().await?;
        *self.preferred.lock() = Some(connection.address().clone());
        self.call_on::<R, _>(connection, |_| request).await
    }

    /// Calls one broker. `build` gets the negotiated version, and its request must be safe to repeat.
    pub async fn call_broker<R: Request>(
        &self,
        id: i32,
        build: impl Fn(i16) -> R,
    ) -> Result<R::Response, ClientError> {
        let address = self.brokers.lock().get(&id).cloned().ok_or(ClientError::UnknownBroker(id))?;
        let idle = self.idle.lock().get_mut(&address).and_then(Vec::pop);
        if let Some(connection) = idle {
            match self.call_on::<R, _>(connection, &build).await {
                // The broker may have closed the connection while it was idle.
                Err(ClientError::Lost { .. }) => {}
                result => return result,
            }
        }
        self.call_on::<R, _>(self.connect_broker(id).await?, &build).await
    }

    /// A connection of the caller's own.
    pub async fn connect_broker(&self, id: i32) -> Result<Connection, ClientError> {
        let address = self.brokers.lock().get(&id).cloned().ok_or(ClientError::UnknownBroker(id))?;
        self.connector.connect(&address).await.map_err(|error| match error {
            // A load balancer accepts the connection even when nothing is behind it.
            ClientError::Connect { .. } | ClientError::Timeout { .. }
                if !self.connector.settings().bootstrap.contains(&address) =>
            {
                ClientError::Advertised { id, cause: Box::new(error) }
            }
            error => error,
        })
    }

    /// The first connection that succeeds. Otherwise the error of the first bootstrap address, unless another
    /// cluster answered somewhere, or a broker turned the connection down.
    pub async fn connect_any(&self) -> Result<Connection, ClientError> {
        let mut addresses = self.connector.settings().bootstrap.clone();
        let learnt: Vec<Address> =
            self.brokers().into_values().filter(|known| !addresses.contains(known)).collect();
        addresses.extend(learnt);
        let preferred = &self
            .preferred
            .lock()
            .clone()
            .filter(|preferred| addresses.iter().skip(1).any(|address| address == preferred));
        let mut attempts: FuturesUnordered<_> = (0u32..)
            .zip(&addresses)
            .map(|(rank, address)| async move {
                let turn = if preferred.as_ref() == Some(address) {
                    0
                } else {
                    rank + u32::from(preferred.is_some())
                };
                tokio::time::sleep(HEAD_START * turn.min(8)).await;
                self.connector.connect(address).await.map_err(|error| (rank, error))
            })
            .collect();
        let mut failures = Vec::new();
        while let Some(attempt) = attempts.next().await {
            match attempt {
                Ok(connection) => return Ok(connection),
                Err(failure) => failures.push(failure),
            }
        }
        let telling = failures.into_iter().min_by_key(|(rank, error)| {
            (!matches!(error, ClientError::WrongCluster { .. }), !error.is_lasting(), *rank)
        });
        Err(telling.map_or(ClientError::NoAddress, |(_, error)| error))
    }

    async fn call_on<R: Request, B: std::borrow::Borrow<R>>(
        &self,
        mut connection: Connection,
        build: impl Fn(i16) -> B,
    ) -> Result<R::Response, ClientError> {
        let request = build(connection.version::<R>()?);
        let result = connection.call(request.borrow()).await;
        let mut idle = self.idle.lock();
        let pool = idle.entry(connection.address().clone()).or_default();
        match result {
            Ok(_) if pool.len() < IDLE_CONNECTIONS_PER_BROKER => pool.push(connection),
            Ok(_) => {}
            // Its siblings lead to the same broker.
            Err(_) => pool.clear(),
        }
        result
    }
}

fn metadata_request(topics: Option<Vec<String>>) -> MetadataRequest {
    let by_name = |name| MetadataRequestTopic { name: Some(name), ..Default::default() };
    MetadataRequest {
        topics: topics.map(|names| names.into_iter().map(by_name).collect()),
        allow_auto_topic_creation: false,
        ..Default::default()
    }
}

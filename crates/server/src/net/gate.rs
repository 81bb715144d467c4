//! What stands between a listener's socket and its requests.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use odraz_settings::{ListenerSecurity, NodeSettings};
use odraz_wire::Request;
use tracing::{debug, warn};

use super::complaints::Complaints;
use super::frames::ReadError;
use super::mechanisms::{Check, SaslGate};
use super::tls::{StoreWatch, TlsGate};
use crate::api::Peer;
use crate::cluster::rpc::{NodeHeartbeat, QuorumMessage};
use crate::node::Node;

const CALLS_TO_VOTERS: &[i16] = &[QuorumMessage::API.key, NodeHeartbeat::API.key];

pub struct Gate {
    pub tls: Option<Arc<TlsGate>>,
    pub sasl: Option<SaslGate>,
    /// Refused although the listener is for nodes.
    pub withheld_apis: &'static [i16],
    stores: Option<StoreWatch>,
    complaints: Complaints,
}

impl Gate {
    pub async fn open(node: &NodeSettings, listener: &str) -> Result<Self, String> {
        let security = &node.security.listeners[listener];
        let stores = security.tls.as_ref().map(|tls| StoreWatch::begin(&tls.settings));
        let tls = security.tls.as_ref().map(TlsGate::open).transpose().map_err(|error| error.to_string())?;
        let sasl = match &security.sasl {
            Some(settings) => Some(SaslGate::open(settings).await?),
            None => None,
        };
        // Clients may share the brokers' listener, and a voter hears the quorum on a listener of its own.
        let is_secured = node.security.listeners.values().any(|other| *other != ListenerSecurity::default());
        let voters_listeners = &node.controller_listeners;
        let is_elsewhere =
            !voters_listeners.is_empty() && voters_listeners.iter().all(|own| own.name != listener);
        let withheld_apis = if is_secured && is_elsewhere { CALLS_TO_VOTERS } else { &[] };
        Ok(Self { tls: tls.map(Arc::new), sasl, withheld_apis, stores, complaints: Complaints::default() })
    }

    /// Starts to follow the changes of its certificates and of its token keys.
    pub fn keep_fresh(&mut self, node: &Arc<Node>, listener: &str) {
        if let (Some(tls), Some(mut stores)) = (self.tls.clone(), self.stores.take()) {
            let (owner, listener) = (node.clone(), listener.to_owned());
            let reloading = async move {
                loop {
                    stores.changed(&owner.workers).await;
                    tls.reload(&listener, &owner.workers).await;
                }
            };
            node.tasks.spawn_vital("certificate reload", reloading).detach();
        }
        for mechanism in self.sasl.iter().flat_map(|sasl| &sasl.mechanisms) {
            if let Check::Tokens(tokens) = &mechanism.check {
                let tokens = tokens.clone();
                node.tasks.spawn_vital("JWKS", async move { tokens.keep_keys_fresh().await }).detach();
            }
        }
    }

    pub fn complain(&self, peer: &Peer, fault: &ReadError) {
        let line = match fault {
            ReadError::Io(_) => None,
            _ => {
                let traffic = peer.node.traffic.of_listener(&peer.listener);
                let counter = if fault.is_of_authentication() {
                    &traffic.failed_logins
                } else {
                    &traffic.protocol_errors
                };
                counter.fetch_add(1, Ordering::Relaxed);
                self.complaints.line(fault)
            }
        };
        match line {
            Some(line) => warn!("closed the connection from {} to {}: {line}", peer.address, peer.listener),
            None => debug!("the connection from {} ended: {fault}", peer.address),
        }
    }
}

//! A broker's side of belonging to a cluster.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use odraz_metadata::cluster::{self, FEATURE_LEVEL, Start};
use odraz_metadata::{BrokerRecord, BrokerState, Draft, Endpoint, Image};
use odraz_settings::{Address, Properties, TopicSettings};
use odraz_wire::{ApiError, ErrorCode};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::{info, warn};

use super::rpc::NodeHeartbeat;
use crate::node::Node;
use crate::server::StartError;

const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// How long a new cluster waits for its other voters to register as brokers. Those that only vote never do.
const FOUNDING_PATIENCE: Duration = Duration::from_secs(3);
/// How long a stop waits for a quorum that may be stopping too.
const HANDOVER_PATIENCE: Duration = Duration::from_secs(3);
/// Lets the requests in flight be answered with the new leaders.
const DRAIN_TIME: Duration = Duration::from_millis(200);

/// Waits for the quorum, for as long as that takes, and registers this start of the broker.
pub async fn join(node: &Arc<Node>, endpoints: Vec<Endpoint>) -> Result<(), StartError> {
    let new_cluster_id = node.env.random_id();
    let found = |draft: &mut Draft| {
        cluster::found(draft, new_cluster_id);
        Ok(draft.image().cluster.cluster_id)
    };
    node.data_dirs.claim(insist(node, found).await?)?;
    if !node.settings.cluster.is_broker {
        return Ok(());
    }
    let broker = BrokerRecord {
        id: node.id(),
        rack: node.settings.rack.clone(),
        endpoints,
        incarnation: node.incarnation,
        directory_id: node.data_dirs.directory_id(),
        max_feature_level: FEATURE_LEVEL,
        ..Default::default()
    };
    let defaults = TopicSettings::resolve(&Properties::new(), &node.settings.raw);
    let start = Start {
        clean_stop_epoch: node.data_dirs.clean_stop_epoch(),
        default_min_isr: defaults.min_insync_replicas,
        default_unclean_election: defaults.unclean_leader_election,
    };
    // A predecessor with another data folder counts as running until it has been fenced.
    let patience = Instant::now() + node.settings.cluster.session_timeout * 3;
    loop {
        match insist(node, |draft| cluster::register_broker(draft, &broker, start)).await {
            Err(error)
                if error.code == ErrorCode::DUPLICATE_BROKER_REGISTRATION && Instant::now() < patience =>
            {
                sleep(RETRY_PAUSE).await
            }
            result => return Ok(result?),
        }
    }
}

/// Tries for as long as the quorum has no leader.
pub async fn insist<T>(
    node: &Node,
    decide: impl Fn(&mut Draft) -> Result<T, ApiError>,
) -> Result<T, ApiError> {
    loop {
        match node.metadata.update(&decide).await {
            Err(error) if error.code == ErrorCode::REQUEST_TIMED_OUT => {
                warn!("waiting to join the cluster: {error}")
            }
            result => return result.map(|(decision, _)| decision),
        }
        sleep(RETRY_PAUSE).await;
    }
}

/// The first topics of a new cluster would otherwise get too few replicas.
pub async fn await_founders(node: &Node) {
    let voter_count = node.settings.cluster.voters.len();
    let mut images = node.metadata.images();
    let _ = timeout(
        FOUNDING_PATIENCE,
        images.wait_for(|image| image.brokers.len() >= voter_count || !image.topics.is_empty()),
    )
    .await;
}

/// This start's own record, unless another process has taken its place.
pub fn own_record<'a>(node: &Node, image: &'a Image) -> Option<&'a BrokerRecord> {
    image.brokers.get(&node.id()).filter(|broker| broker.incarnation == node.incarnation)
}

/// Beats go to every voter, so that a new leader of the quorum knows at once who is alive.
pub async fn send_heartbeats(node: Arc<Node>) {
    let mut beating = BTreeMap::new();
    loop {
        let voters = node.metadata.quorum.status().voters;
        let others = voters.iter().filter(|voter| voter.peer.id != node.id());
        let addresses: Vec<Address> = others.filter_map(|voter| voter.peer.address.parse().ok()).collect();
        beating.retain(|address, _| addresses.contains(address));
        for address in addresses {
            beating.entry(address.clone()).or_insert_with(|| {
                let is_silent = Arc::<AtomicBool>::default();
                (
                    node.tasks.spawn_vital("heartbeat", beat(node.clone(), address, is_silent.clone())),
                    is_silent,
                )
            });
        }
        let silent = beating.values().filter(|(_, is_silent)| is_silent.load(Relaxed)).count();
        node.is_cut_off.store(silent > 0 && silent * 2 >= voters.len(), Relaxed);
        node.liveness.hear(&heartbeat(&node));
        node.env.tick(node.settings.cluster.heartbeat_interval).await;
    }
}

async fn beat(node: Arc<Node>, voter: Address, is_silent: Arc<AtomicBool>) {
    let settings = &node.settings.cluster;
    loop {
        let next = Instant::now() + settings.heartbeat_interval;
        let reply = timeout(settings.session_timeout / 2, node.peers.call(&voter, &heartbeat(&node))).await;
        is_silent.store(!matches!(reply, Ok(Ok(_))), Relaxed);
        sleep_until(next).await;
    }
}

fn heartbeat(node: &Node) -> NodeHeartbeat {
    let knows_it_is_fenced =
        own_record(node, &node.view().image).is_some_and(|broker| broker.state == BrokerState::Fenced);
    NodeHeartbeat { broker_id: node.id(), incarnation: node.incarnation, knows_it_is_fenced }
}

/// Hands what this node leads to others, before it stops.
pub async fn leave(node: &Node) {
    let image = node.view().image.clone();
    let handover = async {
        if let Some(broker) = own_record(node, &image).filter(|_| image.brokers.len() > 1) {
            node.update(|draft| {
                Ok(cluster::set_broker_state(draft, broker.id, broker.epoch, BrokerState::Stopped))
            })
            .await?;
            info!("handed the leadership of partitions over");
            sleep(DRAIN_TIME).await;
        }
        node.metadata
            .quorum
            .transfer_leadership()
            .await
            .map_err(|error| ErrorCode::REQUEST_TIMED_OUT.because(error))
    };
    match timeout(HANDOVER_PATIENCE, handover).await {
        Ok(Ok(())) => {}
        Ok(Err(error)) => warn!("stopping without a full handover: {error}"),
        Err(_) => warn!("stopping without a full handover, as too few voters answer"),
    }
}

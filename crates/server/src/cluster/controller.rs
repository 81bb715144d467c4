//! The decisions that only the quorum's leader makes: fencing silent brokers, and keeping the layout in order.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use odraz_metadata::reassignment::{finish_if_ready, widen_internal_topics};
use odraz_metadata::{BrokerRecord, BrokerState, Draft, Image, NO_LEADER, cluster, elections};
use odraz_wire::Uuid;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;
use tracing::{info, warn};

use super::rpc::NodeHeartbeat;
use crate::node::Node;

/// What each voter has heard from each registered broker.
///
/// Silence is counted in this node's own ticks, not read from a clock. A node that was itself paused then does not
/// take everyone else for dead.
#[derive(Default)]
pub struct Liveness(Mutex<BTreeMap<i32, Hearing>>);

#[derive(Clone, Copy)]
struct Hearing {
    incarnation: Uuid,
    silence: Duration,
    knows_it_is_fenced: bool,
}

impl Liveness {
    pub fn hear(&self, beat: &NodeHeartbeat) {
        if let Some(hearing) =
            self.0.lock().get_mut(&beat.broker_id).filter(|hearing| hearing.incarnation == beat.incarnation)
        {
            (hearing.silence, hearing.knows_it_is_fenced) = (Duration::ZERO, beat.knows_it_is_fenced);
        }
    }

    fn tick(&self, image: &Image, length: Duration) {
        let mut hearings = self.0.lock();
        hearings.retain(|id, hearing| {
            image.brokers.get(id).is_some_and(|broker| broker.incarnation == hearing.incarnation)
        });
        for broker in image.brokers.values() {
            let first = Hearing {
                incarnation: broker.incarnation,
                silence: Duration::ZERO,
                knows_it_is_fenced: false,
            };
            hearings.entry(broker.id).or_insert(first).silence += length;
        }
    }

    /// The state that the broker should have, if that is not the one it has.
    fn verdict(&self, broker: &BrokerRecord, session_timeout: Duration) -> Option<BrokerState> {
        let hearing =
            *self.0.lock().get(&broker.id).filter(|hearing| hearing.incarnation == broker.incarnation)?;
        match broker.state {
            BrokerState::Active if hearing.silence > session_timeout => Some(BrokerState::Fenced),
            BrokerState::Fenced if hearing.knows_it_is_fenced && hearing.silence < session_timeout / 2 => {
                Some(BrokerState::Active)
            }
            _ => None,
        }
    }
}

fn tick_length(node: &Node) -> Duration {
    node.settings.cluster.heartbeat_interval / 2
}

/// The only broker of a cluster has nobody to watch, once it is active.
async fn next_tick(node: &Node, images: &mut watch::Receiver<Arc<Image>>) {
    let _ = images.wait_for(|image| image.brokers.len() != 1 || !image.is_active(node.id())).await;
    node.env.tick(tick_length(node)).await;
}

/// Apart from [`run`], so that silence is also counted while a decision waits for the quorum.
pub async fn count_silence(node: Arc<Node>) {
    let mut images = node.metadata.images();
    loop {
        next_tick(&node, &mut images).await;
        let image = images.borrow().clone();
        node.liveness.tick(&image, tick_length(&node));
    }
}

pub async fn run(node: Arc<Node>) {
    let (mut images, leader) = (node.metadata.images(), node.metadata.quorum.watch_leader());
    let leads = || *leader.borrow() == Some(node.id());
    let settings = &node.settings.cluster;
    let (mut rebalanced, mut tidied_version) = (Instant::now(), 0);
    loop {
        next_tick(&node, &mut images).await;
        let image = images.borrow().clone();
        let rebalances =
            settings.leader_rebalance_interval.is_some_and(|interval| rebalanced.elapsed() >= interval);
        let has_verdicts = image
            .brokers
            .values()
            .any(|broker| node.liveness.verdict(broker, settings.session_timeout).is_some());
        let is_untidy = image.version != tidied_version && image.brokers.len() > 1;
        if !leads() || !(has_verdicts || rebalances || is_untidy) {
            continue;
        }
        // The verdicts are formed anew for each attempt. Those of a leader that was cut off must not outlive it.
        let decide =
            |draft: &mut Draft| Ok(if leads() { decide(&node, draft, rebalances) } else { Vec::new() });
        match node.metadata.update(decide).await {
            Ok((changes, _)) => {
                for (broker, state) in changes {
                    let (to, cause) = match state {
                        BrokerState::Active => (state.name(), "its heartbeats have come back"),
                        _ => (state.name(), "it was silent for broker.session.timeout.ms"),
                    };
                    info!(event = "broker_state", broker, to, cause, "broker {broker} is {to}");
                }
                tidied_version = image.version;
                rebalanced = if rebalances { Instant::now() } else { rebalanced };
            }
            Err(error) => warn!("cannot change the cluster's metadata: {error}"),
        }
    }
}

fn decide(node: &Node, draft: &mut Draft, rebalances: bool) -> Vec<(i32, BrokerState)> {
    let mut changes = Vec::new();
    for broker in draft.image().brokers.clone().values() {
        if let Some(state) = node.liveness.verdict(broker, node.settings.cluster.session_timeout) {
            cluster::set_broker_state(draft, broker.id, broker.epoch, state);
            changes.push((broker.id, state));
        }
    }
    widen_internal_topics(draft);
    for partition in draft.image().topics.clone().values().flat_map(|topic| &topic.partitions) {
        if partition.leader == NO_LEADER {
            // A changed config may now allow an election.
            elections::edit_partition(draft, partition.id(), elections::settle);
        } else if partition.reassignment.is_some() {
            // An election can complete a move, and no change of the ISR need follow it.
            elections::edit_partition(draft, partition.id(), finish_if_ready);
        } else if rebalances && partition.replicas.first() != Some(&partition.leader) {
            elections::edit_partition(draft, partition.id(), |partition, rules| {
                drop(elections::elect_preferred(partition, rules))
            });
        }
    }
    changes
}

/// The quorum's own log is too noisy to show, so its news is told here.
pub async fn log_leaders(node: Arc<Node>) {
    let mut leaders = node.metadata.quorum.watch_leader();
    while !node.settings.cluster.voters.is_empty() && leaders.changed().await.is_ok() {
        match *leaders.borrow_and_update() {
            Some(id) => info!(event = "quorum_leader", to = id, "node {id} leads the metadata quorum"),
            None => {
                warn!(event = "quorum_leader", "the metadata quorum has no leader that this node can hear")
            }
        }
    }
}

//! One running node: its parts, its start, and the task that watches over it.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::{Instant as _, ServerState};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::error::Fate;
use crate::machine::{Applied, Machine};
use crate::network::Network;
use crate::store::Store;
use crate::types::{MemberId, Metrics, Raft, Runtime, draw};
use crate::{QuorumConfig, QuorumError, StateMachine};

pub struct Node {
    pub id: MemberId,
    pub config: QuorumConfig,
    pub raft: Raft,
    pub store: Store,
    pub network: Network,
    pub fate: Fate,
    pub applied: watch::Receiver<Applied>,
    pub leader: watch::Sender<Option<i32>>,
    pub leader_heard_at: Mutex<Option<Instant>>,
    pub problem: Mutex<Option<String>>,
    pub next_token: AtomicU64,
    /// Proposals on one version exclude each other anyway, so the leader takes them in turn.
    pub proposing: tokio::sync::Mutex<()>,
    pub changing_members: tokio::sync::Mutex<()>,
    pub closed: watch::Sender<bool>,
}

impl Node {
    pub async fn open(config: QuorumConfig, state: Arc<dyn StateMachine>) -> Result<Self, QuorumError> {
        config.check_voters()?;
        let raft_config = Arc::new(config.to_raft()?);
        let fate = Fate::default();
        let checker = state.clone();
        let store = Store::open(&config, fate.clone(), move |bytes| checker.check_stored(bytes)).await?;
        let id = store.identity().member;
        let machine = Machine::open(state, store.clone(), fate.clone())?;
        let applied = machine.watch();
        let network = Network::new(&config, store.clone());
        let raft = Raft::new(id, raft_config, network.clone(), store.clone(), machine);
        let raft = Runtime::scope(draw(config.seed, ("elections", id)), raft).await;
        Ok(Self {
            raft: raft.map_err(|fatal| fate.explain(fatal))?,
            next_token: AtomicU64::new(draw(config.seed, ("tokens", id))),
            id,
            config,
            store,
            network,
            fate,
            applied,
            leader: watch::Sender::default(),
            leader_heard_at: Mutex::default(),
            problem: Mutex::default(),
            proposing: Default::default(),
            changing_members: Default::default(),
            closed: watch::Sender::default(),
        })
    }

    /// Runs `work` until it ends or the quorum stops, with the seed that openraft needs in scope.
    pub async fn run<T>(&self, work: impl Future<Output = Result<T, QuorumError>>) -> Result<T, QuorumError> {
        tokio::select! {
            biased;
            reason = self.fate.stopped() => Err(reason),
            result = Runtime::scope(self.config.seed, work) => result,
        }
    }

    pub fn metrics(&self) -> Metrics {
        self.raft.metrics().borrow_watched().clone()
    }

    pub async fn wait_until(&self, done: impl Fn(&Metrics) -> bool + Send) -> Result<(), QuorumError> {
        let mut metrics = self.raft.metrics();
        while !done(&metrics.borrow_watched()) {
            metrics.changed().await.map_err(|error| self.fate.explain(error))?;
        }
        Ok(())
    }

    /// A sole voter has nobody to wait for, so it leads, with its whole log applied, before start ends.
    pub async fn lead_if_sole_voter(&self) -> Result<(), QuorumError> {
        let voters = self
            .raft
            .with_raft_state(|state| state.membership_state.effective().voter_ids().collect::<Vec<_>>());
        let voters = voters.await.map_err(|fatal| self.fate.explain(fatal))?;
        if voters == [self.id] {
            self.check_listed_voters().await?;
            self.raft.trigger().elect(false).await.map_err(|fatal| self.fate.explain(fatal))?;
        } else if !(voters.is_empty() && self.found(&[]).await?) {
            return Ok(());
        }
        self.wait_until(|metrics| {
            let applied_term = metrics.last_applied.map(|id| id.leader_id.term);
            metrics.state == ServerState::Leader && applied_term == Some(metrics.current_term)
        })
        .await?;
        self.publish_leader(&self.metrics());
        Ok(())
    }

    /// The leader, unless it has gone silent or, if it is this node, lost its majority.
    pub fn live_leader(&self, metrics: &Metrics) -> Option<MemberId> {
        let leader = metrics.current_leader.filter(|_| self.fate.reason().is_none())?;
        let silence = if leader != self.id {
            self.leader_heard_at.lock().map(|at| at.elapsed())
        } else if metrics.membership_config.voter_ids().eq([self.id]) {
            Some(Duration::ZERO)
        } else {
            metrics.last_quorum_acked.map(|at| at.elapsed())
        };
        (silence? < self.config.election_timeout_max).then_some(leader)
    }

    /// The time since a member last answered this node, if this node leads.
    pub fn silence(&self, metrics: &Metrics, member: &MemberId) -> Option<Duration> {
        let answered_at = metrics.heartbeat.as_ref()?.get(member);
        if *member == self.id { Some(Duration::ZERO) } else { answered_at?.map(|at| at.elapsed()) }
    }

    /// Runs until the quorum stops, then releases its file.
    pub async fn supervise(self: Arc<Self>) {
        let running =
            self.run(async { tokio::try_join!(biased; self.follow_raft(), self.keep_membership()) });
        if let Err(reason) = running.await {
            self.fate.stop(reason);
        }
        self.leader.send_replace(None);
        if let Err(error) = self.raft.shutdown().await {
            tracing::warn!(%error, "the metadata quorum did not stop cleanly");
        }
        self.store.close().await;
        self.closed.send_replace(true);
    }

    async fn follow_raft(&self) -> Result<(), QuorumError> {
        let mut changes = self.raft.metrics();
        loop {
            let metrics = changes.borrow_watched().clone();
            metrics.running_state.clone().map_err(|fatal| self.fate.explain(fatal))?;
            self.publish_leader(&metrics);
            // Ticks only serve heartbeats and elections. They also bring this loop round.
            self.raft.runtime_config().tick(!self.is_alone(&metrics));
            changes.changed().await.map_err(|error| self.fate.explain(error))?;
        }
    }

    fn publish_leader(&self, metrics: &Metrics) {
        let leader = self.live_leader(metrics).map(|leader| leader.node);
        if self.leader.send_if_modified(|known| std::mem::replace(known, leader) != leader) {
            tracing::debug!(?leader, term = metrics.current_term, "the metadata quorum's leader changed");
        }
    }

    /// Whether this node leads a cluster of one whose membership needs no work.
    fn is_alone(&self, metrics: &Metrics) -> bool {
        let members = metrics.membership_config.nodes().map(|(id, member)| (id, &member.address));
        metrics.state == ServerState::Leader && members.eq([(&self.id, &self.config.node.address)])
    }

    async fn keep_membership(&self) -> Result<(), QuorumError> {
        loop {
            self.wait_until(|metrics| !self.is_alone(metrics)).await?;
            let metrics = self.metrics();
            let leader = self.live_leader(&metrics);
            let listed = metrics.membership_config.get_node(&self.id);
            if leader == Some(self.id) {
                self.report(None);
                self.tend_members().await;
            } else if leader.is_some() && listed.is_some_and(|me| me.address == self.config.node.address) {
                self.report(None);
            } else {
                self.seek_cluster().await?;
            }
            sleep(self.config.heartbeat_interval()).await;
        }
    }

    /// Records what keeps this node from its cluster, and logs it once.
    pub fn report(&self, problem: Option<String>) {
        let mut known = self.problem.lock();
        if let Some(new) = problem.as_ref().filter(|new| known.as_ref() != Some(new)) {
            tracing::warn!("the metadata quorum is waiting: {new}");
        }
        *known = problem;
    }
}

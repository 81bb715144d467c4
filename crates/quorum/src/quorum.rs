//! The public handle of a node.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use crate::format::WireCommand;
use crate::message::{Decision, Reply, Request, Task, WirePeer};
use crate::node::Node;
use crate::{Peer, QuorumConfig, QuorumError, QuorumStatus, StateMachine};

pub const MAX_COMMAND_BYTES: usize = 32 << 20;
const RETRY_PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proposed {
    Applied,
    /// The state was not at the base version, and the command had no effect.
    Stale,
}

/// One node of the quorum. It stops when the last clone is dropped.
#[derive(Clone)]
pub struct Quorum {
    node: Arc<Node>,
    _stop_on_drop: Arc<StopOnDrop>,
}

struct StopOnDrop(crate::error::Fate);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.stop(QuorumError::Stopped);
    }
}

impl Quorum {
    /// Returns once `machine`, which must be empty, holds all that this node knows to be committed.
    /// A sole voter is the leader by then. Other nodes find their cluster in the background.
    pub async fn start(config: QuorumConfig, machine: Arc<dyn StateMachine>) -> Result<Self, QuorumError> {
        let node = Arc::new(Node::open(config, machine).await?);
        let quorum = Self { node: node.clone(), _stop_on_drop: Arc::new(StopOnDrop(node.fate.clone())) };
        let started = node.run(node.lead_if_sole_voter()).await;
        tokio::spawn(node.supervise());
        if started.is_err() {
            quorum.shutdown().await;
        }
        started.map(|()| quorum)
    }

    /// Applies `command` on every node if the state is at `base_version` at that point of the log.
    ///
    /// Works on any node, and returns once the local machine has reached that point. An empty
    /// command writes nothing: it checks that `base_version` is the cluster's latest.
    pub async fn propose(&self, base_version: u64, command: Bytes) -> Result<Proposed, QuorumError> {
        if command.len() > MAX_COMMAND_BYTES {
            return Err(QuorumError::Refused(format!(
                "a change of {} bytes is over the limit of {MAX_COMMAND_BYTES}; make it in smaller steps",
                command.len()
            )));
        }
        let writes = !command.is_empty();
        let token = self.node.next_token.fetch_add(1, Ordering::Relaxed);
        let task = Task::Propose(WireCommand { base_version, token, bytes: command });
        let (decision, repeated) = self.node.run(self.node.submit(task)).await?;
        if decision.applied {
            return Ok(Proposed::Applied);
        }
        if !(writes && repeated) {
            return Ok(Proposed::Stale);
        }
        // The command may have lost to its own earlier attempt.
        match self.node.applied.borrow().token_applied_on(base_version) {
            Some(winner) if winner == token => Ok(Proposed::Applied),
            Some(_) => Ok(Proposed::Stale),
            None => Err(QuorumError::Unavailable("the leader's first answer was lost".into())),
        }
    }

    /// Answers a message that a peer sent through its [`crate::Transport`].
    pub async fn handle(&self, message: Bytes) -> Result<Bytes, QuorumError> {
        self.node.run(self.node.handle(message)).await
    }

    /// Makes a running node a voter, and returns once it has caught up and votes.
    pub async fn add_voter(&self, peer: Peer) -> Result<(), QuorumError> {
        self.node
            .run(self.node.submit(Task::AddVoter(WirePeer { id: peer.id, address: peer.address })))
            .await
            .map(drop)
    }

    /// Forgets a voter or an observer. If it still runs, it comes back as an observer.
    pub async fn remove_voter(&self, id: i32) -> Result<(), QuorumError> {
        self.node.run(self.node.submit(Task::RemoveVoter(id))).await.map(drop)
    }

    /// Hands leadership to the best placed voter. Does nothing unless this node leads other voters.
    pub async fn transfer_leadership(&self) -> Result<(), QuorumError> {
        let transfer = timeout(self.node.config.request_timeout, self.node.hand_over());
        let late = || QuorumError::Unavailable("no other voter took over in time".into());
        self.node.run(async { transfer.await.map_err(|_| late())? }).await
    }

    pub fn status(&self) -> QuorumStatus {
        self.node.status()
    }

    /// The leader's node ID, or `None` while there is none or it has gone silent.
    pub fn watch_leader(&self) -> watch::Receiver<Option<i32>> {
        self.node.leader.subscribe()
    }

    /// Resolves if the quorum stops by itself, and never after a plain [`Self::shutdown`].
    pub async fn failure(&self) -> QuorumError {
        match self.node.fate.stopped().await {
            QuorumError::Stopped => std::future::pending().await,
            reason => reason,
        }
    }

    /// Stops the node. Nothing is written to its directory after this returns.
    pub async fn shutdown(&self) {
        self.node.fate.stop(QuorumError::Stopped);
        // The node holds the sender, so the wait cannot fail.
        let _ = self.node.closed.subscribe().wait_for(|closed| *closed).await;
    }
}

impl Node {
    /// Has the leader do `task`, and catches up with it. Also tells whether that took several attempts.
    async fn submit(&self, task: Task) -> Result<(Decision, bool), QuorumError> {
        let deadline = Instant::now() + self.config.request_timeout;
        let mut doubt = None;
        while Instant::now() < deadline {
            let late = || Err(QuorumError::Unavailable("the leader did not answer in time".into()));
            match timeout_at(deadline, self.attempt(&task)).await.unwrap_or_else(|_| late()) {
                Ok(decision) => {
                    self.catch_up(decision.index, deadline).await?;
                    return Ok((decision, doubt.is_some()));
                }
                Err(QuorumError::NoLeader(_)) => {}
                Err(error @ QuorumError::Unavailable(_)) => doubt = Some(error),
                Err(error) => return Err(doubt.unwrap_or(error)),
            }
            sleep_until(deadline.min(Instant::now() + RETRY_PAUSE)).await;
        }
        let problem = self.problem.lock().clone();
        let advice = || "check that most of the voters run and can reach each other".into();
        Err(doubt.unwrap_or_else(|| QuorumError::NoLeader(problem.unwrap_or_else(advice))))
    }

    async fn attempt(&self, task: &Task) -> Result<Decision, QuorumError> {
        let metrics = self.metrics();
        let no_leader = || QuorumError::NoLeader("none is known".into());
        let leader = self.live_leader(&metrics).ok_or_else(no_leader)?;
        if leader == self.id {
            return self.lead(task.clone()).await;
        }
        let member = metrics.membership_config.get_node(&leader).ok_or_else(no_leader)?;
        let request = Request::Task(task.clone());
        let call = self.network.call_member(leader, &member.address, request, self.config.request_timeout);
        tokio::select! {
            biased;
            reply = call => match reply? {
                Reply::Decided(decision) => Ok(decision),
                _ => Err(crate::message::wrong_reply()),
            },
            // A leader that hangs must not use up the time in which its successor could answer.
            _ = self.wait_until(|metrics| self.live_leader(metrics) != Some(leader)) => {
                Err(QuorumError::Unavailable("the leader was lost before it answered".into()))
            }
        }
    }

    async fn catch_up(&self, index: u64, deadline: Instant) -> Result<(), QuorumError> {
        let mut applied = self.applied.clone();
        match timeout_at(deadline, applied.wait_for(|applied| applied.index() >= index)).await {
            Ok(reached) => reached.map(drop).map_err(|error| self.fate.explain(error)),
            Err(_) => Err(QuorumError::Unavailable("this node did not catch up with the leader".into())),
        }
    }
}

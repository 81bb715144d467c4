//! Takes one switchover through its phases. Each phase's work can be cut short at any point, and begun again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use odraz_metadata::Image;
use odraz_metadata::switchover::{self, Switchover};
use odraz_replica::backoff_ms;
use odraz_wire::switchover::{HandOverRequest, HandOverStep, Phase};
use odraz_wire::{ApiError, ErrorCode, Uuid};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout_at};
use tracing::{info, warn};

use super::remote::{self, Remote};
use super::{back, drain, finish};
use crate::node::Node;

/// An obstacle goes into the metadata at most this often.
const REPORT_INTERVAL: Duration = Duration::from_secs(1);
const UNDO_RETRY_DELAY: Duration = Duration::from_millis(200);
/// Producers are waiting meanwhile.
const MAX_FENCED_BACKOFF_MS: u64 = 200;
const MAX_BACKOFF_MS: u64 = 1000;

pub(super) struct Driver {
    pub node: Arc<Node>,
    pub mirror: String,
    pub id: Uuid,
    /// A request for the fence may still be on its way to the source.
    pub may_fence_late: AtomicBool,
    pub has_fenced: AtomicBool,
    obstacle: Mutex<Obstacle>,
}

#[derive(Default)]
struct Obstacle {
    /// Why the last try failed, which says more than what this one is waiting for.
    failure: Option<String>,
    awaited: Option<String>,
}

pub(super) async fn drive(node: Arc<Node>, mirror: String, id: Uuid) {
    let (may_fence_late, has_fenced) = (AtomicBool::new(true), AtomicBool::new(false));
    let driver = Driver { node, mirror, id, may_fence_late, has_fenced, obstacle: Mutex::default() };
    tokio::join!(driver.work(), driver.watch_limits(), driver.report_obstacles());
}

/// Whether it takes a person to put it right.
pub(super) fn is_final(error: &ApiError) -> bool {
    [
        ErrorCode::INVALID_CLUSTER_MIRROR_STATE,
        ErrorCode::CLUSTER_AUTHORIZATION_FAILED,
        ErrorCode::CLUSTER_MIRROR_AUTHORIZATION_FAILED,
        ErrorCode::GROUP_AUTHORIZATION_FAILED,
        ErrorCode::TOPIC_AUTHORIZATION_FAILED,
    ]
    .contains(&error.code)
}

impl Driver {
    pub fn image(&self) -> Arc<Image> {
        self.node.view().image.clone()
    }

    pub fn remote(&self) -> Result<Remote, ApiError> {
        Remote::of(&self.node, &self.mirror)
    }

    pub fn request(&self, step: HandOverStep, switchover: &Switchover) -> HandOverRequest {
        remote::hand_over_request(step, &self.image(), &self.mirror, switchover)
    }

    pub fn waits_for(&self, obstacle: String) {
        self.obstacle.lock().awaited = Some(obstacle);
    }

    fn obstacle(&self) -> Option<String> {
        let obstacle = self.obstacle.lock();
        obstacle.failure.clone().or(obstacle.awaited.clone())
    }

    pub fn phase(&self, image: &Image) -> Option<Phase> {
        switchover::find(image, &self.mirror, self.id).ok().map(|found| found.status.phase)
    }

    /// A source cannot always tell a request that comes late, so none is sent on old knowledge.
    pub async fn confirm(&self, phase: Phase) -> Result<(), ApiError> {
        if self.node.catch_up().await && self.phase(&self.image()) == Some(phase) {
            return Ok(());
        }
        Err(ErrorCode::REQUEST_TIMED_OUT.because("the quorum here does not answer"))
    }

    pub fn cluster_id(&self) -> String {
        self.image().cluster.cluster_id.to_string()
    }

    fn running(&self) -> Option<Switchover> {
        switchover::running(&self.image(), &self.mirror).filter(|found| found.status.id == self.id).cloned()
    }

    async fn work(&self) {
        let mut views = self.node.views.subscribe();
        while let Some(switchover) = self.running() {
            let phase = switchover.status.phase;
            *self.obstacle.lock() = Obstacle::default();
            if phase == Phase::CatchingUp {
                self.may_fence_late.store(false, Ordering::Relaxed);
            }
            tokio::select! {
                biased;
                _ = views.wait_for(|view| self.phase(&view.image) != Some(phase)) => {}
                () = self.persist(&switchover) => {}
            }
        }
    }

    async fn persist(&self, switchover: &Switchover) {
        let phase = switchover.status.phase;
        let (mirror, cause) = (self.mirror.as_str(), switchover.status.failure.as_deref());
        info!(event = "switchover_phase", mirror, to = ?phase, cause, "the switchover of mirror {mirror} is in phase {phase:?}");
        for failures in 1.. {
            let outcome = match phase {
                Phase::CatchingUp if switchover.status.is_back => back::catch_up(self, switchover).await,
                Phase::Draining if switchover.status.is_back => back::drain(self, switchover).await,
                Phase::Finishing if switchover.status.is_back => back::finish(self, switchover).await,
                Phase::CatchingUp => drain::catch_up(self, switchover).await,
                Phase::Draining => drain::drain(self, switchover).await,
                Phase::Finishing => finish::finish(self, switchover).await,
                Phase::Undoing => finish::lift(self, switchover).await,
                Phase::Done | Phase::Undone => Ok(()),
            };
            let Err(error) = outcome else { return };
            if phase.can_be_undone() && is_final(&error) {
                self.undo(&error.message).await;
            }
            self.obstacle.lock().failure = Some(error.message);
            let most_ms = if phase == Phase::Draining { MAX_FENCED_BACKOFF_MS } else { MAX_BACKOFF_MS };
            sleep(Duration::from_millis(backoff_ms(failures, most_ms, self.node.env.random()))).await;
        }
    }

    async fn undo(&self, reason: &str) {
        warn!("the switchover of mirror {} is to be undone: {reason}", self.mirror);
        if self.node.update(|draft| switchover::undo(draft, &self.mirror, self.id, reason)).await.is_err() {
            sleep(UNDO_RETRY_DELAY).await;
        }
    }

    /// Undoes it when its time is up, its caller is gone, or one of its topics is no longer copied.
    async fn watch_limits(&self) {
        let Some(first) = self.running() else { return };
        let span = |ms: i64| Duration::from_millis(ms.max(0) as u64);
        let spent = span(self.node.env.wall_ms() - first.began_at_ms);
        let deadline = Instant::now() + span(first.timeout_ms).saturating_sub(spent);
        let (mut renewed_at_ms, mut lease_end) = (first.renewed_at_ms, Instant::now() + span(first.lease_ms));
        let mut views = self.node.views.subscribe();
        while let Some(current) = self.running().filter(|current| current.status.phase.can_be_undone()) {
            let now = Instant::now();
            if current.renewed_at_ms != renewed_at_ms {
                (renewed_at_ms, lease_end) = (current.renewed_at_ms, now + span(current.lease_ms));
            }
            let lost = switchover::moving_topics(&self.image(), &self.mirror, &current.status).err();
            let reason = match lost {
                Some(error) => error.message,
                None if now >= deadline => {
                    let cause = self.obstacle().map(|obstacle| format!(": {obstacle}"));
                    format!("it did not finish in time{}", cause.unwrap_or_default())
                }
                None if now >= lease_end => "the command that began it is gone".to_owned(),
                None => {
                    let _ = timeout_at(deadline.min(lease_end), views.changed()).await;
                    continue;
                }
            };
            // The view may show the stop of the switchover itself by now.
            if self.phase(&self.image()).is_some_and(Phase::can_be_undone) {
                self.undo(&reason).await;
            }
        }
    }

    async fn report_obstacles(&self) {
        loop {
            sleep(REPORT_INTERVAL).await;
            let Some(current) = self.running() else { return };
            let obstacle = self.obstacle();
            let note = |stored: &mut Switchover| {
                if stored.status.phase == current.status.phase {
                    stored.status.obstacle.clone_from(&obstacle);
                }
            };
            if obstacle != current.status.obstacle {
                // The next round tries again.
                let _ = self.node.update(|draft| switchover::edit(draft, &self.mirror, self.id, note)).await;
            }
        }
    }
}

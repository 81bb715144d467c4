//! Runs a periodic sync, and keeps its outcome for status.

use std::sync::Arc;
use std::time::Duration;

use odraz_metadata::{Image, Mirror};
use odraz_replica::{SyncPace, backoff_ms};
use odraz_settings::MirrorSettings;
use odraz_wire::mirror::{DescribedSync, SkippedItem};
use odraz_wire::{ApiError, ErrorCode};
use tokio::time::{Instant, sleep, timeout};
use tracing::info;

use super::Source;
use crate::node::Node;

/// The longest that `sync_now` waits.
const ROUND_PATIENCE: Duration = Duration::from_secs(60);
const MAX_SKIPPED_ITEMS: usize = 1000;

pub struct Round<'a> {
    pub node: &'a Arc<Node>,
    pub source: &'a Source,
    pub mirror: &'a Mirror,
    pub settings: &'a MirrorSettings,
}

pub trait SyncTask: Send {
    const NAME: &str;

    /// Whether this node has a part in the sync now.
    fn runs_on(node: i32, image: &Image, mirror: &str) -> bool {
        sync_owner(image, mirror) == Some(node)
    }

    fn interval(settings: &MirrorSettings) -> Duration;

    /// How much of the last round's time was work for a broker of the source.
    fn source_time(&self, round_time: Duration) -> Duration {
        round_time
    }

    /// What a round that failed had passed over by then. One fault must not hide another.
    fn take_skipped_in_failure(&mut self) -> Vec<SkippedItem> {
        Vec::new()
    }

    /// Returns what it passed over. One such item never stops the others.
    fn round(&mut self, round: Round<'_>) -> impl Future<Output = Result<Vec<SkippedItem>, ApiError>> + Send;
}

#[derive(Debug, Clone, Default)]
pub(super) struct SyncStatus {
    pub error: Option<String>,
    /// When the last round that completed began.
    pub completed_round_ms: Option<i64>,
    pub skipped: Vec<SkippedItem>,
    error_code: ErrorCode,
    /// How many rounds have begun, and how many of them have ended.
    begun: u64,
    ended: u64,
}

impl Source {
    /// Has each sync of this node run a round that begins after this call, and gives their outcomes.
    pub async fn sync_now(&self, node: &Node) -> Result<Vec<(ErrorCode, DescribedSync)>, ApiError> {
        const GROUP_SYNC_COUNT: usize = 2;
        let (began, before) = (Instant::now(), self.syncs.lock().clone());
        self.syncs_wanted.send_replace(());
        while before.len() >= GROUP_SYNC_COUNT
            && node.sources.get(node, &self.name).is_ok_and(|it| std::ptr::eq(&*it, self))
        {
            let outcome = |(name, earlier): (&&str, &SyncStatus)| {
                let now = self.syncs.lock().get(name).filter(|now| now.ended > earlier.begun)?.clone();
                let (name, error_message, skipped) = ((*name).to_owned(), now.error, now.skipped);
                Some((now.error_code, DescribedSync { name, error_message, skipped, age_ms: 0 }))
            };
            if let Some(outcomes) = before.iter().map(outcome).collect() {
                return Ok(outcomes);
            }
            if began.elapsed() > ROUND_PATIENCE || !before.keys().eq(self.syncs.lock().keys()) {
                break;
            }
            sleep((began.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(100))).await;
        }
        Err(ErrorCode::REQUEST_TIMED_OUT.because(format!("the syncs on node {} have not run", node.id())))
    }
}

pub(super) async fn run<T: SyncTask>(node: Arc<Node>, source: Arc<Source>, mut task: T) {
    let (mut wanted, mut views) = (source.syncs_wanted.subscribe(), node.views.subscribe());
    let mut status = SyncStatus::default();
    let (mut failures, mut pace) = (0, SyncPace::new(node.env.uptime_ms()));
    let runs_here = |image: &Image| T::runs_on(node.id(), image, &source.name);
    loop {
        if !runs_here(&node.view().image) {
            source.syncs.lock().remove(T::NAME);
            status = SyncStatus { begun: status.begun, ended: status.ended, ..Default::default() };
            let _ = views.wait_for(|view| runs_here(&view.image)).await;
            pace = SyncPace::new(node.env.uptime_ms());
        }
        // In this order, whoever sees that the round has begun also gets another.
        wanted.mark_unchanged();
        status.begun += 1;
        source.syncs.lock().insert(T::NAME, status.clone());
        let Ok(mirror) = node.view().image.mirror(&source.name).cloned() else { return };
        let Ok(settings) = &mirror.settings else { return };
        let (began, began_ms) = (Instant::now(), node.env.uptime_ms());
        let pause = match task.round(Round { node: &node, source: &source, mirror: &mirror, settings }).await
        {
            Ok(mut skipped) => {
                skipped.sort_by_key(|item| !item.is_fault);
                skipped.truncate(MAX_SKIPPED_ITEMS);
                for item in skipped.iter().filter(|item| !status.skipped.contains(item)) {
                    info!(
                        "mirror {}: the sync of {} skips {}: {}",
                        source.name,
                        T::NAME,
                        item.name,
                        item.reason
                    );
                }
                failures = 0;
                status = SyncStatus {
                    completed_round_ms: Some(began_ms),
                    skipped,
                    begun: status.begun,
                    ..Default::default()
                };
                let least = pace.pause_after(task.source_time(began.elapsed()), node.env.uptime_ms());
                node.env.shortened_to_tick(T::interval(settings).saturating_sub(began.elapsed())).max(least)
            }
            Err(error) => {
                if status.error.replace(error.message.clone()).as_ref() != Some(&error.message) {
                    source.note_trouble(&error.message);
                }
                status.error_code = error.code;
                let mut more = task.take_skipped_in_failure();
                more.retain(|item| !status.skipped.contains(item));
                status.skipped.extend(more);
                status.skipped.truncate(MAX_SKIPPED_ITEMS);
                failures += 1;
                Duration::from_millis(backoff_ms(
                    failures,
                    T::interval(settings).as_millis() as u64,
                    node.env.random(),
                ))
            }
        };
        status.ended = status.begun;
        source.syncs.lock().insert(T::NAME, status.clone());
        let altered = views.wait_for(|view| {
            view.image.mirrors.get(&source.name).is_none_or(|new| new.record.configs != mirror.record.configs)
        });
        let woken = async {
            tokio::select! {
                biased;
                _ = wanted.changed() => {}
                _ = altered => {}
            }
        };
        let _ = timeout(pause, woken).await;
    }
}

/// The one running broker that syncs for this mirror. Most mirrors keep theirs when a broker comes or goes.
pub fn sync_owner(image: &Image, mirror: &str) -> Option<i32> {
    let weight = |id: &i32| {
        mirror.bytes().chain(id.to_be_bytes()).fold(0u64, |hash, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
        })
    };
    image.active_brokers().map(|broker| broker.id).max_by_key(weight)
}

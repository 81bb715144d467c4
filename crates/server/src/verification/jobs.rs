//! The comparisons under way on this node.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use odraz_wire::Uuid;
use odraz_wire::verification::*;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until, timeout};

use super::Halt;
use super::records::PartitionJob;
use super::synced::SyncedJob;
use crate::node::Node;

/// Each holds a few MiB of batches, and some tens for the keys of a compacted partition.
const MAX_JOBS: usize = 8;
/// A job that nobody asks after is dropped after the first, or after the second if another needs its place.
const EXPIRY: Duration = Duration::from_secs(120);
const EXPIRY_WHEN_FULL: Duration = Duration::from_secs(15);
/// No further read begins after this long.
const STEP_TIME: Duration = Duration::from_millis(500);
/// A step that takes longer goes on, and the next reply has its result.
const REPLY_PATIENCE: Duration = Duration::from_secs(4);

#[derive(Default)]
pub struct Verifications(Mutex<BTreeMap<Uuid, Arc<Job>>>);

struct Job {
    mirror: String,
    work: Arc<tokio::sync::Mutex<Work>>,
    /// What the latest step came to.
    reply: Mutex<VerifyMirrorResponse>,
    asked_at: Mutex<Instant>,
}

enum Work {
    Partition(Box<PartitionJob>),
    Synced(Box<SyncedJob>),
}

pub(super) fn failed(reason: String) -> VerifyMirrorResponse {
    let outcome = Outcome { omissions: vec![Omission::failure("", reason)], ..Default::default() };
    VerifyMirrorResponse { outcome: Some(outcome), ..Default::default() }
}

pub(super) async fn step(node: &Arc<Node>, request: VerifyMirrorRequest) -> VerifyMirrorResponse {
    let max_bytes = request.max_bytes;
    let Some((token, job)) = find(node, &request).or_else(|| begin(node, request)) else {
        return VerifyMirrorResponse { is_busy: true, ..Default::default() };
    };
    *job.asked_at.lock() = Instant::now();
    // The work is a task of its own, so that a caller who leaves cannot break it off halfway.
    if let Ok(mut work) = job.work.clone().try_lock_owned()
        && max_bytes > 0
        && job.reply.lock().outcome.is_none()
    {
        let (node_there, job_there) = (node.clone(), job.clone());
        node.tasks.spawn(async move {
            let reply = work.advance(&node_there, max_bytes).await;
            *job_there.reply.lock() = reply;
        });
    }
    let has_nothing_to_lose =
        timeout(REPLY_PATIENCE, job.work.lock()).await.is_ok_and(|work| work.is_blank());
    let mut reply = job.reply.lock().clone();
    if (reply.outcome.is_some() && max_bytes > 0) || has_nothing_to_lose {
        node.verifications.0.lock().remove(&token);
    } else {
        reply.job = Some(JobId { node_id: node.id(), token });
    }
    reply
}

fn find(node: &Node, request: &VerifyMirrorRequest) -> Option<(Uuid, Arc<Job>)> {
    let token = request.job.as_ref()?.token;
    // The caller's right is to this mirror alone.
    let job =
        node.verifications.0.lock().get(&token).filter(|job| job.mirror == request.mirror_name).cloned();
    Some((token, job?))
}

fn begin(node: &Arc<Node>, request: VerifyMirrorRequest) -> Option<(Uuid, Arc<Job>)> {
    let mut jobs = node.verifications.0.lock();
    if jobs.len() >= MAX_JOBS {
        jobs.retain(|_, job| job.asked_at.lock().elapsed() < EXPIRY_WHEN_FULL);
    }
    if jobs.len() >= MAX_JOBS {
        return None;
    }
    let (token, mirror) = (node.env.random_id(), request.mirror_name.clone());
    let work = match request.subject.as_deref() {
        Some(RECORDS) => Work::Partition(Box::new(PartitionJob::new(request))),
        _ => Work::Synced(Box::new(SyncedJob::new(request))),
    };
    let job = Arc::new(Job {
        mirror,
        work: Arc::new(work.into()),
        reply: Mutex::default(),
        asked_at: Mutex::new(Instant::now()),
    });
    jobs.insert(token, job.clone());
    node.tasks.spawn(expire(node.clone(), token));
    Some((token, job))
}

async fn expire(node: Arc<Node>, token: Uuid) {
    let due = || node.verifications.0.lock().get(&token).map(|job| *job.asked_at.lock() + EXPIRY);
    while let Some(at) = due().filter(|at| *at > Instant::now()) {
        sleep_until(at).await;
    }
    node.verifications.0.lock().remove(&token);
}

impl Work {
    /// One that could not even begin would only hold a place, on a node that may no longer be the right one.
    fn is_blank(&self) -> bool {
        matches!(self, Self::Partition(job) if !job.has_begun())
    }

    async fn advance(&mut self, node: &Arc<Node>, max_bytes: i64) -> VerifyMirrorResponse {
        let (result, read_bytes, progress) = match self {
            Self::Synced(job) => (job.advance(node).await, 0, 0.0),
            Self::Partition(job) => {
                let (began, limit) = (Instant::now(), job.read_bytes().saturating_add(max_bytes));
                let mut result = job.advance(node, max_bytes).await;
                while matches!(result, Ok(None)) && job.read_bytes() < limit && began.elapsed() < STEP_TIME {
                    result = job.advance(node, max_bytes).await;
                }
                (result, job.read_bytes(), job.progress())
            }
        };
        let reply = match result {
            Ok(outcome) => VerifyMirrorResponse { outcome, ..Default::default() },
            Err(Halt::Passing(obstacle)) => {
                VerifyMirrorResponse { obstacle: Some(obstacle), ..Default::default() }
            }
            Err(Halt::Lasting(reason)) => failed(reason),
        };
        VerifyMirrorResponse { read_bytes, progress, ..reply }
    }
}

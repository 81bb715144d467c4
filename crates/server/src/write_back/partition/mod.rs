//! One task for each partition that this node leads and writes back.

mod inspection;
mod local;
mod session;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub use inspection::inspect;
use odraz_metadata::write_back::{self, Failure, Term, WrittenPartition};
use odraz_replica::backoff_ms;
use odraz_wire::{ApiError, Uuid};
use tokio::sync::Semaphore;
use tokio::time::sleep;
use tracing::{error, warn};

use super::kafka::{Batcher, Kafka, Service};
use super::setback::Setback;
use crate::memory::MemoryPool;
use crate::mirror::Source;
use crate::node::{Node, TaskGuard};
use crate::replicas::{Replica, View};

const MAX_BACKOFF_MS: u64 = 1000;
const BLOCKED_RETRY_DELAY: Duration = Duration::from_secs(2);
/// For the batches that wait to be sent, of all partitions of a mirror.
const MEMORY_BYTES: usize = 64 << 20;
const CONCURRENT_INSPECTIONS: usize = 4;

struct Shared {
    node: Arc<Node>,
    kafka: Kafka,
    claims: Batcher<Claims>,
    memory: MemoryPool,
    spares: Arc<local::Spares>,
    inspections: Semaphore,
}

struct Claims(Arc<Node>);

impl Service for Claims {
    /// With the producer epoch that has landed at Kafka.
    type Question = (Term, i16);
    type Answer = Option<i16>;

    async fn serve(&mut self, questions: &[(Term, i16)]) -> Result<Vec<Option<i16>>, Setback> {
        let claim_all = self.0.update(|draft| {
            Ok(questions
                .iter()
                .map(|(term, landed)| write_back::claim_epoch(draft, *term, *landed))
                .collect())
        });
        Ok(claim_all.await?)
    }
}

/// What stays the same for a term.
struct Duty {
    replica: Arc<Replica>,
    term: Term,
    kafka_id: Uuid,
    producer_id: i64,
    written: WrittenPartition,
}

fn duties<'a>(view: &'a View, mirror: &'a str) -> impl Iterator<Item = Duty> {
    let replicas = write_back::topics(&view.image, mirror)
        .flat_map(|it| view.replicas_of(it).map(move |replica| (it, replica)));
    replicas.filter_map(|(topic, replica)| {
        let (role, write_back) =
            (Some(replica.role()).filter(|role| role.takes_writes())?, topic.write_back()?);
        Some(Duty {
            replica: replica.clone(),
            term: Term {
                partition: replica.id,
                number: write_back.number,
                leader_epoch: role.partition.leader_epoch,
            },
            kafka_id: topic.record.link.as_ref()?.source_topic_id,
            producer_id: write_back.producer_id,
            written: write_back.writable(replica.id.index)?.clone(),
        })
    })
}

pub async fn supervise(node: Arc<Node>, source: Arc<Source>) {
    let mut views = node.views.subscribe();
    let (mut running, mut shared) = (BTreeMap::<Term, (Arc<Replica>, TaskGuard)>::new(), None);
    let share = || Shared {
        kafka: Kafka::new(&node, source.clone()),
        claims: Batcher::start(&node, Claims(node.clone())),
        memory: MemoryPool::new(MEMORY_BYTES),
        spares: Arc::default(),
        inspections: Semaphore::new(CONCURRENT_INSPECTIONS),
        node: node.clone(),
    };
    loop {
        let (view, mut earlier) = (views.borrow_and_update().clone(), std::mem::take(&mut running));
        for duty in duties(&view, &source.name) {
            let (term, replica) = (duty.term, duty.replica.clone());
            let task = earlier.remove(&term).filter(|(worked_on, _)| Arc::ptr_eq(worked_on, &replica));
            let start = || {
                let shared = Arc::clone(shared.get_or_insert_with(|| Arc::new(share())));
                (replica, node.tasks.spawn_vital("write-back", write(shared, duty)))
            };
            running.insert(term, task.unwrap_or_else(start));
        }
        drop((view, earlier));
        shared.take_if(|_| running.is_empty());
        if views.changed().await.is_err() {
            return;
        }
    }
}

async fn write(shared: Arc<Shared>, duty: Duty) {
    let (replica, mirror) = (&duty.replica, &shared.kafka.source.name);
    replica.write_back.lock().begin();
    let mut writer = session::Writer::new(&shared, &duty);
    loop {
        let Err(setback) = writer.run().await;
        let backoff = Duration::from_millis(backoff_ms(
            writer.count_failure(),
            MAX_BACKOFF_MS,
            shared.node.env.random(),
        ));
        let (problem, is_blocked) = match setback {
            Setback::Passing(problem) => (problem, false),
            Setback::Blocked(problem) => (problem, true),
            lasting => match fail(&shared, &duty, lasting).await {
                Ok(()) => return,
                Err(error) => (error.message, false),
            },
        };
        replica.write_back.lock().sight(replica.reader.offsets().high_watermark, shared.node.env.uptime_ms());
        if replica.write_back.lock().note_problem(&problem, is_blocked) {
            warn!(event = "write_back_trouble", mirror, "{replica} is not written back for now: {problem}");
        }
        sleep(if is_blocked { BLOCKED_RETRY_DELAY } else { backoff }).await;
    }
}

/// A leader that has been replaced judges by an old log, and its verdict is dropped.
async fn fail(shared: &Shared, Duty { replica, term, .. }: &Duty, setback: Setback) -> Result<(), ApiError> {
    let (mirror, topic) = (&shared.kafka.source.name, &replica.topic);
    let has_diverged = !matches!(setback, Setback::Overtaken { .. });
    let has_lost_records = matches!(setback, Setback::LostHere(_));
    let command = format!("odraz mirror write-back {mirror} --topics {topic}");
    let way_out = match setback {
        Setback::Overtaken { .. } => {
            format!("delete the topic or all its records at Kafka, then run `{command}`")
        }
        _ => format!("`{command} --yes` saves here what only Kafka has, and recreates the topic there"),
    };
    let failure = Failure::new(&ApiError::from(setback).message, &way_out, has_diverged);
    let store = |partition: &mut WrittenPartition| {
        (partition.failure, partition.has_lost_records) = (Some(failure.clone()), has_lost_records);
    };
    let message = &failure.message;
    // The change ends this task, so the node's view is not waited for.
    if shared
        .node
        .metadata
        .update(|draft| Ok(write_back::edit_partition(draft, *term, store)))
        .await?
        .0
        .is_some()
    {
        error!(event = "write_back_failed", mirror, "the write-back of {replica} has failed: {message}");
    }
    Ok(())
}

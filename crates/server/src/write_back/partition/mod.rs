//! One task for each partition that this node leads and writes back.

mod inspection;
mod local;
mod session;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub use inspection::inspect;
use odraz_metadata::write_back::{self, Failure, Note, Term, WrittenPartition};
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
const NOTE_TICK: Duration = Duration::from_millis(50);
const CONCURRENT_INSPECTIONS: usize = 4;

struct Shared {
    node: Arc<Node>,
    kafka: Kafka,
    notes: Batcher<Notes>,
    memory: MemoryPool,
    spares: Arc<local::Spares>,
    inspections: Semaphore,
}

impl Shared {
    async fn note(&self, term: Term, note: Note) -> Result<Option<i16>, Setback> {
        // Each change stores the whole topic, so its partitions should share one.
        self.node.env.tick(NOTE_TICK).await;
        self.notes.ask((term, note)).await
    }
}

struct Notes {
    node: Arc<Node>,
    mirror: String,
}

impl Service for Notes {
    type Question = (Term, Note);
    type Answer = Option<i16>;
    const FULL_WEIGHT: usize = usize::MAX;

    async fn serve(&mut self, notes: &[(Term, Note)]) -> Result<Vec<Option<i16>>, Setback> {
        let (mirror, epochs) =
            (&self.mirror, self.node.update(|draft| Ok(write_back::note_all(draft, notes))).await?);
        // A failure ends its partition's task, so it is logged here.
        for ((term, note), _) in notes.iter().zip(&epochs).filter(|(_, epoch)| epoch.is_some()) {
            if let (Note::Failed { failure, .. }, Some(replica)) =
                (note, self.node.view().replicas.get(&term.partition))
            {
                error!(
                    event = "write_back_failed",
                    mirror, "the write-back of {replica} has failed: {}", failure.message
                );
            }
        }
        Ok(epochs)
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
        notes: Batcher::start(&node, Notes { node: node.clone(), mirror: source.name.clone() }),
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
        let is_new = replica.write_back.lock().note_problem(&problem, is_blocked);
        if is_new && is_blocked {
            warn!(event = "write_back_blocked", mirror, "the write-back of {replica} is blocked: {problem}");
        } else if is_new {
            // All partitions of a broker meet the same, and it is logged once.
            shared.kafka.source.note_trouble(&format!("write-back has to wait: {problem}"));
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
    shared.note(*term, Note::Failed { failure, has_lost_records }).await.map(drop).map_err(ApiError::from)
}

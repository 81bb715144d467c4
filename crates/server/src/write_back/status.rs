//! What a node knows of one partition's write-back.

use std::collections::VecDeque;

use odraz_metadata::Topic;
use odraz_metadata::write_back::WriteBack;
use odraz_wire::write_back::{WriteBackState, WriteBackStatus};

use crate::node::Node;
use crate::replicas::Replica;

/// Kafka is asked far more often than this, so a longer silence means that a call hangs.
const VOUCHED_FOR_MS: i64 = 10_000;
const MAX_SIGHTINGS: usize = 64;

#[derive(Default)]
pub struct Progress {
    /// The write-back that `kafka_end` is of.
    number: u64,
    kafka_end: Option<i64>,
    contact_ms: Option<i64>,
    /// With whether it takes a person.
    problem: Option<(String, bool)>,
    /// Whether the try under way has reached Kafka, and whether the last that failed had not.
    has_new_contact: bool,
    is_cut_off: bool,
    /// High watermarks here that Kafka has not reached, and when each was first seen.
    sightings: VecDeque<(i64, i64)>,
    pub written_bytes: i64,
    pub written_records: i64,
    pub filled_offsets: i64,
}

impl Progress {
    /// What Kafka was last seen to hold.
    pub fn kafka_end(&self, write_back: &WriteBack) -> Option<i64> {
        self.kafka_end.filter(|_| self.number == write_back.number)
    }

    /// As [`Self::kafka_end`], but found by this leader to continue its log.
    pub fn confirmed_end(&self, write_back: &WriteBack) -> Option<i64> {
        self.kafka_end(write_back).filter(|_| self.contact_ms.is_some() && self.problem.is_none())
    }

    pub fn note_end(&mut self, number: u64, kafka_end: i64) {
        (self.number, self.kafka_end) = (number, Some(kafka_end));
    }

    /// Kafka's log is found to continue this one, up to `kafka_end`.
    pub fn confirm(&mut self, number: u64, kafka_end: i64, now_ms: i64) {
        self.note_end(number, kafka_end);
        (self.contact_ms, self.has_new_contact, self.is_cut_off) = (Some(now_ms), true, false);
        self.sightings.retain(|(end, _)| *end > kafka_end);
    }

    pub fn sight(&mut self, local_end: i64, now_ms: i64) {
        let known = self.sightings.back().map(|(end, _)| *end).or(self.kafka_end);
        if known.is_some_and(|known| known >= local_end) {
            return;
        }
        if self.sightings.len() == MAX_SIGHTINGS {
            // Each pair keeps its older time, so the lag is never understated.
            let pairs = self.sightings.make_contiguous().chunks_exact(2);
            self.sightings = pairs.map(|pair| (pair[1].0, pair[0].1)).collect();
        }
        self.sightings.push_back((local_end, now_ms));
    }

    /// Says whether the problem is a new one.
    pub fn note_problem(&mut self, problem: &str, blocks: bool) -> bool {
        self.is_cut_off = !std::mem::take(&mut self.has_new_contact);
        self.problem.replace((problem.to_owned(), blocks)).is_none_or(|(old, _)| old != problem)
    }

    pub fn clear_problem(&mut self) {
        self.problem = None;
    }

    /// For a leader that begins its work: an earlier contact vouches for nothing.
    pub fn begin(&mut self) {
        (self.contact_ms, self.problem) = (None, None);
    }
}

/// What the metadata alone says. `None` unless the topic is written back.
pub fn stored_status(topic: &Topic, index: i32) -> Option<WriteBackStatus> {
    let write_back = topic.write_back()?;
    let failure = write_back.partition(index).and_then(|partition| partition.failure.as_ref());
    let state = match failure {
        Some(_) => WriteBackState::Failed,
        None if write_back.writable(index).is_some() => WriteBackState::Writing,
        None => WriteBackState::Preparing,
    };
    Some(WriteBackStatus { state, error_message: failure.map(|it| it.message.clone()), ..Default::default() })
}

/// The status as the partition's leader knows it.
pub fn describe(node: &Node, topic: &Topic, replica: &Replica) -> Option<WriteBackStatus> {
    let (mut status, now_ms) = (stored_status(topic, replica.id.index)?, node.env.uptime_ms());
    let (mut progress, local_end) = (replica.write_back.lock(), replica.reader.offsets().high_watermark);
    status.local_offset = local_end;
    status.last_contact_ms = progress.contact_ms.map_or(-1, |contact_ms| now_ms - contact_ms);
    (status.written_bytes, status.written_records) = (progress.written_bytes, progress.written_records);
    status.filled_offsets = progress.filled_offsets;
    if status.state != WriteBackState::Writing {
        return Some(status);
    }
    let (problem, is_blocked) = progress.problem.clone().map_or((None, false), |it| (Some(it.0), it.1));
    let is_vouched_for = (0..VOUCHED_FOR_MS).contains(&status.last_contact_ms) && !progress.is_cut_off;
    let is_silent = status.last_contact_ms >= VOUCHED_FOR_MS;
    status.error_message = problem.or(is_silent.then(|| "Kafka is slow to answer".to_owned()));
    if is_blocked {
        status.state = WriteBackState::Blocked;
    }
    if let Some(kafka_end) = progress.kafka_end(topic.write_back()?).filter(|_| is_vouched_for) {
        progress.sight(local_end, now_ms);
        status.kafka_offset = kafka_end;
        status.lag_ms = progress.sightings.front().map_or(0, |(_, seen_ms)| now_ms - seen_ms);
    }
    Some(status)
}

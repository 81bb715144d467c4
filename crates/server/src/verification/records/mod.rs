//! Compares one partition: this node's replica with the source's, and then each other in-sync replica with this one.
//!
//! Only committed offsets are compared, so the job can go on after this node has lost the lead.

mod chunk;
mod comparison;
mod latest;
mod ledger;
mod mismatch;
mod opening;
mod remedy;
mod replica_log;
mod rules;
mod scope;
mod source_log;
#[cfg(test)]
mod tests;
mod walk;
mod written;
#[cfg(test)]
mod written_tests;

use std::ops::Range;
use std::sync::Arc;

use odraz_metadata::progress::{Event, Report};
use odraz_metadata::{MirrorState, PartitionRecord};
use odraz_wire::verification::{ComparedLog, Difference, Omission, Outcome, VerifyMirrorRequest};
use tracing::{info, warn};

use super::Halt;
use crate::node::Node;
use chunk::Both;
use comparison::{Comparison, Log, inclusive};
use mismatch::{Kind, Mismatch, Stop};
use opening::{Subject, open};
pub use replica_log::read_own;
use replica_log::{MAX_READ_BYTES, ReplicaLog};

pub struct PartitionJob {
    request: VerifyMirrorRequest,
    running: Option<Running>,
    outcome: Outcome,
    /// Of the comparisons that are over.
    read_bytes: i64,
}

struct Running {
    subject: Subject,
    comparison: Comparison,
    /// The one being compared, and those still to come.
    follower: Option<i32>,
    followers: Vec<i32>,
    /// The higher of the copy's and the source's log start.
    floor: i64,
}

impl PartitionJob {
    pub fn new(request: VerifyMirrorRequest) -> Self {
        Self { request, running: None, outcome: Outcome::default(), read_bytes: 0 }
    }

    pub fn has_begun(&self) -> bool {
        self.running.is_some()
    }

    pub fn read_bytes(&self) -> i64 {
        self.read_bytes + self.running.as_ref().map_or(0, |running| running.comparison.read_bytes())
    }

    pub fn progress(&self) -> f64 {
        self.running.as_ref().map_or(0.0, |running| {
            let done = self.outcome.logs.len() as f64;
            (done + running.comparison.progress()) / (done + 1.0 + running.followers.len() as f64)
        })
    }

    /// Reads once.
    pub async fn advance(&mut self, node: &Arc<Node>, max_bytes: i64) -> Result<Option<Outcome>, Halt> {
        let Some(mut running) = self.running.take() else { return self.begin(node).await };
        let result = running.comparison.advance(node, max_bytes.min(MAX_READ_BYTES.into()) as i32).await;
        // Asked after the read, so that nothing is concluded from a log that was cut or a replica that fell behind.
        let Some(partition) = running.subject.still_held(node) else {
            self.read_bytes += running.comparison.read_bytes();
            return Err(Halt::Passing(
                "the partition has been cut or moved, so it is compared anew".to_owned(),
            ));
        };
        let has_left = running.follower.filter(|id| !partition.isr.contains(id));
        let result = match result {
            Ok(false) | Err(Stop::Halt(Halt::Passing(_))) if has_left.is_none() => {
                self.running = Some(running);
                return if let Err(Stop::Halt(halt)) = result { Err(halt) } else { Ok(None) };
            }
            result => result,
        };
        self.read_bytes += running.comparison.read_bytes();
        match has_left {
            Some(id) => self.outcome.omissions.push(opening::out_of_sync(id)),
            None => self.conclude(&running, &partition, result.map(drop)),
        }
        if running.follower.is_none() {
            running.floor = running.comparison.floor;
            running.subject.warning.take_if(|_| running.comparison.may_lack_marker);
        }
        let is_clean =
            self.outcome.differences.is_empty() && !self.outcome.omissions.iter().any(|it| it.is_failure);
        if is_clean && let Some(id) = running.followers.pop() {
            let subject = &running.subject;
            let logs =
                [node.id(), id].map(|node_id| Log::Replica(ReplicaLog { node_id, partition: subject.id }));
            let (windows, is_sample) = (subject.follower_windows.clone(), self.request.sample < 1.0);
            (running.comparison, running.follower) =
                (Comparison::new(Both(logs), windows, None, is_sample, true), Some(id));
            self.running = Some(running);
            return Ok(None);
        }
        if is_clean {
            self.outcome.has_cleared_warning = self.clear_warning(node, &running, &partition).await;
        }
        Ok(Some(std::mem::take(&mut self.outcome)))
    }

    async fn begin(&mut self, node: &Arc<Node>) -> Result<Option<Outcome>, Halt> {
        self.outcome = Outcome::default();
        match open(node, &self.request, &mut self.outcome.omissions).await {
            Ok(Some((subject, comparison, followers))) => {
                self.running = Some(Running { subject, comparison, follower: None, followers, floor: 0 });
                return Ok(None);
            }
            Ok(None) => {}
            Err(Stop::Halt(halt)) => return Err(halt),
            Err(Stop::Differs(mismatch)) => {
                let log = ComparedLog { node_id: node.id(), ..Default::default() };
                self.note_difference(MirrorState::Mirroring, &log, mismatch, 0..0);
            }
        }
        Ok(Some(std::mem::take(&mut self.outcome)))
    }

    fn conclude(&mut self, running: &Running, partition: &PartitionRecord, result: Result<(), Stop>) {
        let (log, deleted) = running.comparison.account(result.is_ok());
        let (name, state) = (running.follower.map(|id| format!("node {id}")), partition.mirror_state());
        let (name, state) = (name.unwrap_or_default(), state.unwrap_or_default());
        self.outcome.omissions.extend(deleted.iter().map(|range| Omission {
            offsets: Some(inclusive(range)),
            ..Omission::by_rule(&name, "one side deleted them before they were reached")
        }));
        let has_parted = running.follower.is_none()
            && !running.subject.writes_back
            && (log.by_record_from >= 0 || matches!(state, MirrorState::Stopping | MirrorState::Stopped));
        match result {
            Ok(()) if log.cleaned_batch_count > 0 && running.subject.has_unknown_policy => {
                let reason = "the two differ as compaction would make them, and the source does not tell its \
                              cleanup.policy; grant the mirror's principal DESCRIBE_CONFIGS on the topic";
                self.outcome.omissions.push(Omission::failure(name, reason));
            }
            Ok(()) => {}
            Err(Stop::Differs(Mismatch { kind: Kind::LatestValue, message, .. })) if has_parted => {
                let reason = format!("{message}; one side may have deleted that key since the failover");
                self.outcome.omissions.push(Omission::failure(name, reason));
            }
            Err(Stop::Differs(mismatch)) => {
                let archived = running.subject.replica.reader.offsets().start..running.subject.source_start;
                self.note_difference(state, &log, mismatch, archived)
            }
            Err(Stop::Halt(Halt::Passing(reason) | Halt::Lasting(reason))) => {
                self.outcome.omissions.push(Omission::failure(name, reason))
            }
        }
        self.outcome.logs.push(log);
    }

    fn note_difference(
        &mut self,
        state: MirrorState,
        log: &ComparedLog,
        mismatch: Mismatch,
        archived: Range<i64>,
    ) {
        let name = format!("{}-{}", self.request.topic_name, self.request.partition_index);
        let message = match log.original_node_id {
            ..0 => mismatch.message.clone(),
            leader => format!("on node {}, compared with node {leader}: {}", log.node_id, mismatch.message),
        };
        warn!("mirror {}: {name} fails its verification: {message}", self.request.mirror_name);
        self.outcome.differences.push(Difference {
            remedy: remedy::remedy(&self.request, state, log, &mismatch, archived),
            kind: mismatch.kind.code().to_owned(),
            name,
            offset: mismatch.offset,
            message,
            awaits_sync: false,
        });
    }

    /// A missed tombstone could be hiding in any replica, and in any offset that the source no longer has.
    async fn clear_warning(&self, node: &Node, running: &Running, partition: &PartitionRecord) -> bool {
        let Subject { warning: Some(warning), replica, covers_replicas: true, .. } = &running.subject else {
            return false;
        };
        if self.request.sample < 1.0
            || replica.reader.offsets().start < running.floor.max(running.subject.source_start)
        {
            return false;
        }
        let (leader, leader_epoch, event) =
            (partition.leader, partition.leader_epoch, Event::Verified(warning.clone()));
        let counted = node.report(&[Report { partition: partition.id(), leader, leader_epoch, event }]).await;
        let has_cleared = counted.is_ok_and(|counted| counted == [true]);
        if has_cleared {
            info!("{replica} is the same as the source's, so it has missed no tombstone or marker");
        }
        has_cleared
    }
}

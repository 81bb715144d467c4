//! Finds where each of Kafka's logs can be continued, or why it cannot.

use odraz_metadata::Stop;
use odraz_metadata::write_back::{WriteBack, WrittenPartition};
use odraz_records::{Batch, ControlType, batches};
use odraz_settings::TopicSettings;
use odraz_wire::{ApiError, ErrorCode};

use super::facts::Facts;
use crate::switchover::remote::Remote;
use crate::write_back::kafka::{TopicLimits, fetch};
use crate::write_back::partition::inspect;
use crate::write_back::setback::Setback;

/// Room for the markers of all the transactions that a failover lists.
const ABORTS_FETCH_BYTES: i32 = 128 << 10;

pub struct Logs<'a> {
    pub remote: &'a Remote,
    pub facts: &'a Facts,
    pub settings: &'a TopicSettings,
    pub now_ms: i64,
}

/// With a cause, the partition's `from_offset` is where its tail begins.
pub type Finding = (WrittenPartition, Option<String>);

/// For a log at Kafka that is empty, and ends at or below the start of the one here.
pub fn from_empty(kafka_end: i64, local_start: i64, limits: TopicLimits) -> WrittenPartition {
    let deletes_padding = kafka_end < local_start && limits.deletes;
    WrittenPartition {
        from_offset: kafka_end,
        first_offset: local_start,
        deletes_padding,
        ..Default::default()
    }
}

fn refusal<T>(problem: String) -> Result<T, ApiError> {
    Err(ErrorCode::INVALID_CLUSTER_MIRROR_STATE.because(problem))
}

impl Logs<'_> {
    fn name(&self, index: usize) -> String {
        format!("{}-{index}", self.facts.topic.name())
    }

    fn stop(&self, index: usize) -> Option<&Stop> {
        self.facts.topic.partitions[index].progress.as_ref()?.stop.as_ref()
    }

    fn if_empty(&self, index: usize) -> Option<WrittenPartition> {
        let (there, start) = (&self.facts.there[index], self.facts.starts[index]);
        (there.is_empty() && there.end <= start)
            .then(|| from_empty(there.end, start, TopicLimits::of(&self.facts.configs)))
    }

    fn may_miss_tombstones(&self, index: usize, unheld_since_ms: i64) -> Option<String> {
        (self.settings.compact && self.now_ms - unheld_since_ms >= self.settings.delete_retention_ms).then(
            || {
                format!(
                    "compaction may have removed tombstones of {} here that Kafka never got",
                    self.name(index)
                )
            },
        )
    }

    /// Kafka's topic is another one than was mirrored.
    pub fn of_namesake(&self, index: usize) -> Result<Finding, ApiError> {
        let name = self.facts.topic.name();
        self.if_empty(index).map(|partition| (partition, None)).map_or_else(
            || refusal(format!("Kafka has another topic named {name}, which has had records; delete it there, or leave it out")),
            Ok,
        )
    }

    pub async fn first(&self, index: usize) -> Result<Finding, ApiError> {
        if let Some(partition) = self.if_empty(index) {
            return Ok((partition, None));
        }
        let (there, cut, start) =
            (&self.facts.there[index], self.facts.cut(index)?, self.facts.starts[index]);
        if there.end < start {
            return self.require_gapless(index);
        }
        let partition =
            WrittenPartition { from_offset: cut.offset, first_offset: there.end, ..Default::default() };
        if cut.offset < there.end && !self.has_only_aborts(index, cut.offset).await? {
            let (from, last) = (cut.offset.max(there.start), there.end - 1);
            let cause = format!(
                "Kafka's {} has a tail, offsets {from} to {last}, that is not in the log here",
                self.name(index)
            );
            return Ok((partition, Some(cause)));
        }
        let since_ms = self.stop(index).map_or(0, |stop| stop.at_ms);
        Ok((partition, self.may_miss_tombstones(index, since_ms).filter(|_| cut.is_copied_afresh)))
    }

    fn require_gapless(&self, index: usize) -> Result<Finding, ApiError> {
        let (name, end, start) = (self.name(index), self.facts.there[index].end, self.facts.starts[index]);
        refusal(format!(
            "Kafka's {name} ends at offset {end}, and the offsets from there to {start} have been deleted here; delete \
             the topic or all its records at Kafka, and repeat the command"
        ))
    }

    /// Kafka aborts the transactions that a failover did, once they time out. That adds nothing for a reader, and the
    /// failover's own records take the same offsets here.
    async fn has_only_aborts(&self, index: usize, from: i64) -> Result<bool, ApiError> {
        let there = &self.facts.there[index];
        let stop = self.stop(index).filter(|stop| stop.last_mirror_offset == from && from >= there.start);
        if stop.is_none_or(|stop| there.end - from > stop.transactions.aborted.len() as i64 + 1) {
            return Ok(false);
        }
        let spot = self.facts.listed.spot(index as i32)?;
        let tail = fetch(&self.remote.source, &spot, from, ABORTS_FETCH_BYTES, false).await?.batches;
        let is_abort = |batch: &Batch<'_>| {
            batch.control().is_ok_and(|it| it.is_some_and(|it| it.kind == ControlType::Abort))
        };
        Ok(batches(&tail).flatten().take_while(is_abort).count() as i64 == there.end - from)
    }

    pub async fn again(
        &self,
        index: usize,
        earlier: &WriteBack,
        old: &WrittenPartition,
    ) -> Result<Finding, ApiError> {
        let (there, partition) =
            (self.facts.there[index].clone(), WrittenPartition { failure: None, ..old.clone() });
        let is_stopped = earlier.stopped_at_ms >= 0;
        match &old.failure {
            Some(failure) if failure.has_diverged => {
                return Ok((
                    partition,
                    Some(format!("the write-back of {} has failed: {}", self.name(index), failure.cause())),
                ));
            }
            None if !is_stopped => return Ok((partition, None)),
            _ => {}
        }
        if there.end.max(old.first_offset) < self.facts.starts[index] {
            return self
                .if_empty(index)
                .map_or_else(|| self.require_gapless(index), |partition| Ok((partition, None)));
        }
        let spot = self.facts.listed.spot(index as i32)?;
        let cause = match inspect(&self.remote.source, &spot, earlier.producer_id, old, there).await {
            Err(Setback::Diverged(cause)) => Some(format!("{}: {cause}", self.name(index))),
            Err(other) => return Err(other.into()),
            Ok(_) => self.may_miss_tombstones(index, earlier.stopped_at_ms).filter(|_| is_stopped),
        };
        Ok((partition, cause))
    }

    /// Refuses to delete a log at Kafka that has records which are neither here nor in its tail.
    pub fn require_all_here(&self, index: usize) -> Result<(), ApiError> {
        let (name, there, start) = (self.name(index), &self.facts.there[index], self.facts.starts[index]);
        let skipped =
            self.facts.topic.partitions[index].progress.iter().flat_map(|progress| &progress.skipped);
        let held_from = skipped.map(|range| range.last + 1).fold(start, i64::max);
        if there.is_empty() || there.start >= held_from {
            return Ok(());
        }
        refusal(format!(
            "Kafka's {name} has records below offset {held_from} that are not here, and recreating it would lose them; \
             keep what you need of them, delete them there with kafka-delete-records.sh, and repeat the command"
        ))
    }
}

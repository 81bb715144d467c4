//! The part of copying that runs on the disk threads.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use odraz_log::{Log, LogError};
use odraz_metadata::{LocalEpoch, PartitionId};
use odraz_records::batches;
use odraz_replica::{Contact, Copied};
use tracing::info;

use super::fetcher::Assignment;
use super::origin::Origin;
use super::setback::Setback;
use crate::node::Node;
use crate::replicas::{Replica, Role, WriteError};

/// The partition's setback, if it met one.
pub(super) type WriteOutcome = Option<(PartitionId, Setback)>;

/// What one reply said about one partition.
pub(super) struct Write {
    pub origin: Origin,
    pub replica: Arc<Replica>,
    pub local_epoch: LocalEpoch,
    pub broker: i32,
    pub remote_epoch: i32,
    pub copied: Copied,
    pub source_start: i64,
    pub source_end: i64,
    pub contact: Arc<Contact>,
    pub previous_reply_ms: i64,
}

impl Write {
    pub fn run(self, node: &Node) -> WriteOutcome {
        let replica = &self.replica;
        let result = replica.write(|log, role| {
            self.origin.check_fence(role, self.local_epoch)?;
            if log.offsets().end != self.copied.after_offset {
                return Err(WriteError::Fenced);
            }
            self.append(log, node.env.wall_ms())?;
            // A later cut below cleaned batches spoils this log as it would the one that was cleaned.
            if self.copied.has_gaps && role.rules.settings.compact {
                log.inherit_cleaning(self.source_end);
            }
            if self.origin.is_leader() {
                log.set_high_watermark(self.source_end);
                log.advance_start(self.source_start.min(log.offsets().end))?;
                replica.copy_status.lock().rest(log.offsets().end);
                return Ok(None);
            }
            self.follow_start(log, role, node)?;
            let ends = (self.copied.after_offset, log.offsets().end);
            let mut status = replica.copy_status.lock();
            if self.contact.is_closed() {
                return Ok(None);
            }
            let cleared = status.observe(&self.contact, self.source_end, ends, self.previous_reply_ms);
            if status.agree(self.broker, self.remote_epoch, self.local_epoch) {
                replica.signal.raise();
            }
            Ok(cleared)
        });
        if let Ok(Some(problem)) = &result {
            info!(
                event = "copy_resumed",
                mirror = self.origin.source().map(|source| source.name.as_str()),
                topic = &*replica.topic,
                partition = replica.id.index,
                after = problem.as_str(),
                "{replica} is being copied again"
            );
        }
        setback_of(replica, result.err()?)
    }

    fn append(&self, log: &mut Log, now_ms: i64) -> Result<(), LogError> {
        let bytes = &self.copied.batches;
        let (appended, result) = match log.append_copied(bytes, now_ms) {
            // The batches before a bad one are still worth having.
            Err(error @ LogError::Batch(_)) => {
                let good = batches(bytes).map_while(Result::ok).take_while(|batch| batch.check_crc().is_ok());
                (log.append_copied(&bytes[..good.map(|batch| batch.bytes.len()).sum()], now_ms)?, Err(error))
            }
            other => (other?, Ok(())),
        };
        self.replica.counters.copied_bytes.fetch_add(appended.bytes as u64, Ordering::Relaxed);
        self.replica.counters.copied_records.fetch_add(appended.records, Ordering::Relaxed);
        result
    }

    fn follow_start(&self, log: &mut Log, role: &Role, node: &Node) -> Result<(), LogError> {
        // No log starts beyond its own end, and a reply that says so must not empty the copy.
        if self.source_start > self.source_end {
            return Ok(());
        }
        let start = self.source_start.min(log.offsets().end);
        match role.rules.follow_start_delay_ms.filter(|_| start > log.offsets().start) {
            Some(0) => log.advance_start(start)?,
            Some(delay_ms) => self.replica.delayed_starts.lock().push(start, delay_ms, node.env.uptime_ms()),
            None => {}
        }
        Ok(())
    }
}

/// A move of the log's end, other than by appending.
#[derive(Clone, Copy)]
pub(super) enum Jump {
    /// To where the mirror is told to begin.
    ToStart(i64),
    AfterSourceStart(i64),
    PastOldFormat(i64),
    ToLeaderStart(i64),
    /// To where both logs still have this epoch.
    BackToEpochEnd {
        epoch: i32,
        end_offset: i64,
    },
    BackTo(i64),
}

pub(super) fn jump(origin: &Origin, assignment: &Assignment, jump: Jump) -> WriteOutcome {
    let replica = &assignment.replica;
    let result = replica.write(|log, role| {
        origin.check_fence(role, assignment.local_epoch)?;
        let is_empty = log.offsets().start == log.offsets().end;
        Ok(match jump {
            Jump::AfterSourceStart(start) if role.rules.follow_start_delay_ms == Some(0) => {
                log.start_over(start)
            }
            Jump::ToStart(end) | Jump::AfterSourceStart(end) | Jump::PastOldFormat(end) if !is_empty => {
                log.skip_to(end)
            }
            Jump::ToStart(start)
            | Jump::AfterSourceStart(start)
            | Jump::PastOldFormat(start)
            | Jump::ToLeaderStart(start) => log.start_over(start),
            Jump::BackToEpochEnd { epoch, end_offset } => {
                let own_end = replica.reader.end_offset_for_epoch(epoch).map_or(end_offset, |(_, end)| end);
                truncate(replica, log, own_end.min(end_offset))
            }
            Jump::BackTo(offset) => truncate(replica, log, offset),
        }?)
    });
    setback_of(replica, result.err()?)
}

fn truncate(replica: &Replica, log: &mut Log, offset: i64) -> Result<(), LogError> {
    info!("{replica}: cutting offsets {offset} to {}, which its leader does not have", log.offsets().end - 1);
    log.truncate_to(offset)
}

fn setback_of(replica: &Replica, error: WriteError) -> WriteOutcome {
    let setback = match error {
        WriteError::Fenced => Setback::Again,
        WriteError::Log(error @ (LogError::Batch(_) | LogError::OutOfOrder { .. })) => {
            Setback::Trouble(format!("the source sent a bad batch: {error}"))
        }
        error => Setback::Trouble(error.to_string()),
    };
    Some((replica.id, setback))
}

/// The source has cleaned offsets that the copy never saw. If the copy has been behind for longer than tombstones
/// and markers live there, some may have been among them.
pub(super) fn doubt_about_gaps(replica: &Replica, node: &Node) -> Option<String> {
    let role = replica.role();
    let progress = role.partition.progress.as_ref().filter(|progress| progress.warning.is_none())?;
    let last_batch = replica.reader.last_batch().filter(|_| role.rules.settings.compact)?;
    let health = replica.copy_status.lock().health(last_batch.next_offset(), node.env.uptime_ms());
    let since_last_known_ms =
        node.env.wall_ms().saturating_sub(progress.started_at_ms.max(last_batch.max_timestamp));
    (health.behind_ms.unwrap_or(since_last_known_ms) > role.rules.settings.delete_retention_ms).then(|| {
        format!(
            "it was behind for longer than delete.retention.ms, so it may have missed tombstones or transaction \
             markers after offset {}; `odraz mirror verify {}` finds out, and clears this warning if it has not",
            last_batch.last_offset(),
            role.rules.mirror.as_deref().unwrap_or_default()
        )
    })
}

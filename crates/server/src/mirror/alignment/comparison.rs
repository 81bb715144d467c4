//! The comparison of one partition with the source's: what it starts from, and what it comes to.

use std::ops::Range;
use std::sync::Arc;

use odraz_metadata::{Alignment, SourceEpoch};
use odraz_records::BatchHeader;
use odraz_replica::{CommonPointSearch, RemotePartition};
use odraz_wire::mirror::PlannedCut;

use super::reading::{count_records, header_at};
use crate::replicas::Replica;

/// One partition, at its leader there.
pub struct Subject {
    pub position: usize,
    pub replica: Arc<Replica>,
    pub alignment: Alignment,
    pub remote: RemotePartition,
    pub source_epoch: SourceEpoch,
    /// The LMO of the source's failover, if it had copied this log.
    pub source_copy_end: Option<i64>,
}

pub struct Comparison {
    pub subject: Subject,
    source_offsets: Range<i64>,
    pub search: CommonPointSearch,
    /// Doubles while the source's batch is too large for a reply that it shares with others.
    pub size_factor: usize,
}

#[derive(Clone)]
pub struct Finding {
    pub cut: PlannedCut,
    pub remote: RemotePartition,
    pub source_leader: i32,
    pub source_epoch: SourceEpoch,
    pub source_offsets: Range<i64>,
    /// Neither a topic ID nor a batch shows that the source's topic is the one that was copied.
    pub may_be_another_topic: bool,
    /// Write-back has brought the source all that the cut takes.
    pub is_written_back: bool,
}

impl Subject {
    /// Brokers without topic IDs can list a stale epoch.
    fn reliable_epoch(&self) -> i32 {
        if self.remote.topic_id.is_zero() { -1 } else { self.source_epoch.0 }
    }

    pub fn query<T>(&self, question: T) -> (RemotePartition, i32, T) {
        (self.remote.clone(), self.reliable_epoch(), question)
    }

    /// The latest local epoch that the source can know.
    pub fn epoch_to_ask(&self) -> i32 {
        let latest = self.replica.reader.last_batch().map_or(0, |batch| batch.partition_leader_epoch.max(0));
        if self.reliable_epoch() < 0 { latest } else { latest.min(self.reliable_epoch()) }
    }

    pub fn begin(self, source_offsets: Range<i64>, epoch_end: Option<(i32, i64)>) -> Comparison {
        let (reader, role) = (&self.replica.reader, self.replica.role());
        let local = reader.offsets();
        let own_end = |epoch| reader.end_offset_for_epoch(epoch).map_or(local.end, |(_, end)| end);
        let epochs_part_at =
            epoch_end.filter(|(_, end)| *end >= 0).map(|(epoch, end)| end.min(own_end(epoch)));
        let stop = role.partition.progress.as_ref().and_then(|progress| progress.stop.as_ref());
        let own_copy_end = stop.map(|stop| stop.last_mirror_offset);
        // Of two failovers between the same clusters, the newer one has the higher offset.
        let vouched_below = match self.alignment.was_writable {
            true => own_copy_end.filter(|_| self.alignment.stop_is_of_source).max(self.source_copy_end),
            // It parts from the source at or below the source's start, and nothing tells where.
            false if epochs_part_at.is_some_and(|end| end <= source_offsets.start && end < local.end) => {
                self.source_copy_end
            }
            false => Some(local.end),
        };
        let vouched_below = vouched_below.unwrap_or(0).min(epochs_part_at.unwrap_or(i64::MAX));
        let hints = [own_copy_end, self.source_copy_end, epochs_part_at].into_iter().flatten().collect();
        let search =
            CommonPointSearch::new(local.start..local.end, source_offsets.clone(), hints, vouched_below);
        Comparison { subject: self, source_offsets, search, size_factor: 1 }
    }
}

impl Comparison {
    /// Blocks.
    pub fn finding(self, source_leader: i32, follows_start: bool, now_ms: i64) -> Result<Finding, String> {
        let (offset, Subject { replica, alignment, .. }) = (self.search.common_point(), &self.subject);
        // Following the source's start is plain mirroring if the records came from there.
        let are_own = alignment.was_writable && !alignment.stop_is_of_source;
        let dropped_below = if follows_start && are_own { self.source_offsets.start.min(offset) } else { 0 };
        let is_written_back =
            alignment.is_written_back && self.source_offsets.end >= replica.reader.offsets().end;
        // Only a proposal has no epoch. One for write-back wants the offset alone, and counting reads the log.
        let is_counted = !(is_written_back || (alignment.is_written_back && alignment.epoch.0 == 0));
        let cut = PlannedCut {
            partition_index: replica.id.index,
            offset,
            record_count: if is_counted { count_records(&replica.reader, offset)? } else { 0 },
            older_offset_count: count_unexpired(replica, dropped_below, now_ms)?,
            is_copied_afresh: (1..replica.reader.cleaning_reach()).contains(&offset),
        };
        Ok(Finding {
            cut,
            is_written_back,
            may_be_another_topic: self.subject.remote.topic_id.is_zero()
                && !self.search.has_found_same_batch(),
            remote: self.subject.remote,
            source_leader,
            source_epoch: self.subject.source_epoch,
            source_offsets: self.source_offsets,
        })
    }
}

/// The offsets below `end`, unless the newest of them is past the topic's retention anyway.
fn count_unexpired(replica: &Replica, end: i64, now_ms: i64) -> Result<i64, String> {
    let (count, role) = (end - replica.reader.offsets().start, replica.role());
    let newest = if count > 0 { header_at(&replica.reader, end - 1)? } else { None };
    let settings = &role.rules.settings;
    let is_expired = |batch: &BatchHeader| {
        settings.delete && (0..now_ms.saturating_sub(batch.max_timestamp)).contains(&settings.retention_ms)
    };
    Ok(newest.filter(|batch| !is_expired(batch)).map_or(0, |_| count))
}

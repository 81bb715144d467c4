//! Where the copy of one partition stands, and what each reply means for it.
//!
//! A cursor does not trust that the other log continues the local one. It first fetches the last local batch again
//! and compares the two. That works on every Kafka version, and also catches what epochs cannot: a recreated topic
//! without an ID, or a tail that was lost and rewritten within one epoch.

use bytes::Bytes;
use odraz_metadata::SourceEpoch;
use odraz_records::{BatchError, BatchHeader, batches};
use odraz_wire::messages::fetch::{FetchPartition, PartitionData};
use odraz_wire::{ErrorCode, Records};

use crate::batch_identity::{is_cleaned, is_same_batch};

#[derive(Debug)]
pub struct Cursor {
    next_offset: i64,
    /// The last local batch. On a mirror, only if it ends at `next_offset`.
    last_batch: Option<BatchHeader>,
    /// The other log is known to continue the local one.
    confirmed: bool,
    /// The other side's high watermark has not reached the last batch, so it cannot be compared yet.
    remote_is_behind: bool,
    /// The other side's leader epoch, or -1 if it is not known reliably.
    leader_epoch: i32,
    /// What a follower tells its leader of its own log start. -1 on a mirror.
    log_start: i64,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Append(Copied),
    /// Nothing can be concluded yet.
    Unconfirmed,
    /// The other side has nothing at this offset. Its log start tells why.
    OutOfRange,
    Diverged(Divergence),
    Refused(ErrorCode),
    Unreadable(BatchError),
}

/// Whole batches that continue the local log. There may be none. Their CRCs are yet to be checked.
#[derive(Debug, PartialEq)]
pub struct Copied {
    /// Where the local log must end for them to fit.
    pub after_offset: i64,
    pub batches: Bytes,
    pub highest_epoch: SourceEpoch,
    /// The other side has cleaned among them.
    pub has_gaps: bool,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Divergence {
    #[error(
        "its leader epoch {epoch} ends at offset {end_offset}, but the copy has later records from that time"
    )]
    EpochEnds { epoch: i32, end_offset: i64 },
    #[error("it holds another batch than the copy at offset {0}")]
    OtherBatch(i64),
    #[error("it does not have the records that the copy holds before offset {0}")]
    Shorter(i64),
}

impl Cursor {
    pub fn new(log_end: i64, last_batch: Option<BatchHeader>, leader_epoch: i32) -> Self {
        let last_batch = last_batch.filter(|batch| batch.next_offset() == log_end);
        Self {
            next_offset: log_end,
            last_batch,
            confirmed: last_batch.is_none(),
            remote_is_behind: false,
            leader_epoch,
            log_start: -1,
        }
    }

    /// A cursor on this cluster's own leader. Epochs are enough there, and the leader is always right.
    pub fn of_follower(
        log_start: i64,
        log_end: i64,
        last_batch: Option<BatchHeader>,
        leader_epoch: i32,
    ) -> Self {
        Self { last_batch, log_start, ..Self::new(log_end, None, leader_epoch) }
    }

    pub fn next_offset(&self) -> i64 {
        self.next_offset
    }

    pub fn last_epoch(&self) -> Option<i32> {
        self.last_batch.map(|batch| batch.partition_leader_epoch).filter(|&epoch| epoch >= 0)
    }

    /// Whether a reply can be judged without knowing which offset was asked for.
    pub fn only_appends(&self) -> bool {
        self.confirmed && self.leader_epoch >= 0
    }

    pub fn remote_is_behind(&self) -> bool {
        self.remote_is_behind
    }

    /// Goes on without the comparison, because the other side has deleted the batch.
    pub fn waive_comparison(&mut self) {
        self.confirmed = true;
        self.remote_is_behind = false;
    }

    pub fn position(&self, index: i32, partition_max_bytes: i32) -> FetchPartition {
        // While the other side is behind, asking past the last batch shows whether its log reaches that far.
        let overlaps = !self.confirmed && !self.remote_is_behind;
        FetchPartition {
            partition: index,
            current_leader_epoch: self.leader_epoch,
            fetch_offset: self.next_offset - i64::from(overlaps),
            last_fetched_epoch: self.last_epoch().unwrap_or(-1),
            log_start_offset: self.log_start,
            partition_max_bytes,
            ..Default::default()
        }
    }

    /// Judges an answer to OffsetForLeaderEpoch for [`Self::last_epoch`], on sources whose Fetch cannot tell.
    pub fn check_epoch_end(&self, epoch: i32, end_offset: i64) -> Result<(), Divergence> {
        if end_offset < 0 {
            Err(Divergence::Shorter(self.next_offset))
        } else if end_offset < self.next_offset || Some(epoch) < self.last_epoch() {
            Err(Divergence::EpochEnds { epoch, end_offset })
        } else {
            Ok(())
        }
    }

    /// Explains [`Step::OutOfRange`]. `Ok` means that retention has reached the copy's end, or passed it.
    pub fn check_log_start(&self, remote_start: i64) -> Result<(), Divergence> {
        let epoch_went_back = self.leader_epoch >= 0 && Some(self.leader_epoch) < self.last_epoch();
        let asked_offset = self.position(0, 0).fetch_offset;
        if remote_start <= asked_offset || epoch_went_back {
            Err(Divergence::Shorter(self.next_offset))
        } else {
            Ok(())
        }
    }

    /// Takes the reply to the last [`Self::position`], and moves past what it says to append.
    pub fn advance(&mut self, reply: PartitionData) -> Step {
        match reply.error_code {
            ErrorCode::NONE => {}
            ErrorCode::OFFSET_OUT_OF_RANGE => return Step::OutOfRange,
            code => return Step::Refused(code),
        }
        if reply.diverging_epoch.end_offset >= 0 {
            let (epoch, end_offset) = (reply.diverging_epoch.epoch, reply.diverging_epoch.end_offset);
            return Step::Diverged(Divergence::EpochEnds { epoch, end_offset });
        }
        let mut bytes = Records::bytes(reply.records);
        let was_confirmed = self.confirmed;
        if let Some(last) = self.last_batch.filter(|_| !self.confirmed) {
            let overlapped = !self.remote_is_behind;
            self.remote_is_behind = reply.high_watermark < self.next_offset;
            match batches(&bytes).next().filter(|_| overlapped) {
                None => return Step::Unconfirmed,
                Some(Err(error)) => return Step::Unreadable(error),
                Some(Ok(first)) if is_same_batch(&last, &first.header) => {
                    bytes = bytes.slice(first.bytes.len()..)
                }
                // Compaction has removed it.
                Some(Ok(first)) if first.header.base_offset >= self.next_offset => {}
                Some(Ok(_)) => return Step::Diverged(Divergence::OtherBatch(last.last_offset())),
            }
            self.waive_comparison();
        }
        let step = self.take_batches(bytes, was_confirmed, reply.high_watermark);
        if self.log_start >= 0 {
            self.log_start = self.log_start.max(reply.log_start_offset.min(self.next_offset));
        }
        step
    }

    /// Takes a reply that was asked from `offset`, at or before the last batch, and may have come over any connection.
    /// `None` unless it has that batch too, or holds nothing new. The cursor must then be dropped.
    pub fn splice(&mut self, offset: i64, mut reply: PartitionData) -> Option<Copied> {
        let bytes = Records::bytes(reply.records.take());
        let earlier =
            batches(&bytes).map_while(Result::ok).take_while(|it| it.header.next_offset() < self.next_offset);
        let earlier_bytes: usize = earlier.map(|batch| batch.bytes.len()).sum();
        if offset >= self.next_offset || self.last_batch.is_none() {
            return None;
        }
        (self.confirmed, self.remote_is_behind) = (false, false);
        let records = Some(Records::Inline(bytes.slice(earlier_bytes..)));
        match self.advance(PartitionData { records, ..reply }) {
            Step::Append(copied) => Some(copied),
            Step::Unconfirmed if earlier_bytes > 0 && !self.remote_is_behind => Some(self.nothing()),
            _ => None,
        }
    }

    fn nothing(&self) -> Copied {
        let (after_offset, highest_epoch) = (self.next_offset, SourceEpoch::UNKNOWN);
        Copied { after_offset, batches: Bytes::new(), highest_epoch, has_gaps: false }
    }

    /// The CRC covers neither a batch's base offset nor its epoch. A source sends nothing beyond its own.
    fn plausible(&self, header: BatchHeader, high_watermark: i64) -> Result<BatchHeader, BatchError> {
        let invalid = |field| Err(BatchError::InvalidHeader { offset: self.next_offset, field });
        match self.log_start {
            0.. => Ok(header),
            _ if header.base_offset >= high_watermark => invalid("base offset"),
            _ if (0..header.partition_leader_epoch).contains(&self.leader_epoch) => invalid("leader epoch"),
            _ => Ok(header),
        }
    }

    fn take_batches(&mut self, bytes: Bytes, was_confirmed: bool, high_watermark: i64) -> Step {
        let (mut copied, mut taken_bytes) = (self.nothing(), 0);
        for batch in batches(&bytes) {
            let header = match batch.and_then(|batch| self.plausible(batch.header, high_watermark)) {
                Ok(header) => header,
                Err(error) if taken_bytes == 0 => return Step::Unreadable(error),
                // The good batches go first. The next fetch meets this one again.
                Err(_) => break,
            };
            if let Some(last) = self.last_batch.filter(|_| taken_bytes == 0) {
                if header.base_offset < last.next_offset() {
                    return Step::Diverged(Divergence::OtherBatch(header.base_offset));
                }
                // Without an epoch to fence the fetch, an election may have passed unseen.
                if was_confirmed
                    && self.leader_epoch < 0
                    && self.last_epoch().is_some_and(|last| last != header.partition_leader_epoch)
                {
                    self.confirmed = false;
                    return Step::Unconfirmed;
                }
            }
            copied.has_gaps |= header.base_offset > self.next_offset || is_cleaned(&header);
            copied.highest_epoch = copied.highest_epoch.max(SourceEpoch(header.partition_leader_epoch));
            taken_bytes += header.size_bytes();
            self.next_offset = header.next_offset();
            self.last_batch = Some(header);
        }
        Step::Append(Copied { batches: bytes.slice(..taken_bytes), ..copied })
    }
}

#[cfg(test)]
mod tests;

//! Control batches: transaction markers and MIRROR_PID_RESET.

use crate::{Batch, BatchBuilder, BatchError};

/// No broker compresses a control batch, but the format allows it.
const MAX_CONTROL_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ControlType {
    Abort,
    Commit,
    /// MIRROR_PID_RESET, which clears all of a partition's producer state.
    PidReset,
    Other(i16),
}

impl ControlType {
    pub fn from_id(id: i16) -> Self {
        [Self::Abort, Self::Commit, Self::PidReset]
            .into_iter()
            .find(|kind| kind.id() == id)
            .unwrap_or(Self::Other(id))
    }

    pub fn id(self) -> i16 {
        match self {
            Self::Abort => 0,
            Self::Commit => 1,
            Self::PidReset => 7,
            Self::Other(id) => id,
        }
    }

    fn key(self) -> [u8; 4] {
        let [high, low] = self.id().to_be_bytes();
        [0, 0, high, low]
    }
}

/// What a control batch says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Control {
    pub kind: ControlType,
    /// -1 unless this is a transaction marker.
    pub coordinator_epoch: i32,
}

impl Batch<'_> {
    /// `None` for a data batch, and for a control batch that compaction has emptied.
    pub fn control(&self) -> Result<Option<Control>, BatchError> {
        if !self.header.is_control() {
            return Ok(None);
        }
        let records = self.records(MAX_CONTROL_BYTES)?;
        let Some(record) = records.iter().next().transpose()? else { return Ok(None) };
        let invalid = Err(BatchError::InvalidRecord { offset: self.header.base_offset });
        // Key and value each begin with a version, and later versions only add fields.
        let Some(&[_, _, high, low, ..]) = record.key else { return invalid };
        let kind = ControlType::from_id(i16::from_be_bytes([high, low]));
        let coordinator_epoch = match (kind, record.value) {
            (ControlType::PidReset | ControlType::Other(_), _) => -1,
            (_, Some(&[_, _, a, b, c, d, ..])) => i32::from_be_bytes([a, b, c, d]),
            _ => return invalid,
        };
        Ok(Some(Control { kind, coordinator_epoch }))
    }
}

/// The batch that commits or aborts a producer's transaction.
pub fn transaction_marker(
    offset: i64,
    leader_epoch: i32,
    timestamp: i64,
    producer_id: i64,
    producer_epoch: i16,
    marker: Control,
) -> Result<Vec<u8>, BatchError> {
    let [a, b, c, d] = marker.coordinator_epoch.to_be_bytes();
    BatchBuilder::new(offset)
        .leader_epoch(leader_epoch)
        .producer(producer_id, producer_epoch, -1)
        .transactional()
        .control()
        .push(timestamp, Some(&marker.kind.key()), Some(&[0, 0, a, b, c, d]))
        .build()
}

/// The MIRROR_PID_RESET batch. It has no producer ID, or Kafka would take it for a marker.
pub fn pid_reset_batch(offset: i64, leader_epoch: i32, timestamp: i64) -> Result<Vec<u8>, BatchError> {
    BatchBuilder::new(offset)
        .leader_epoch(leader_epoch)
        .control()
        .push(timestamp, Some(&ControlType::PidReset.key()), Some(&[0, 0, 0]))
        .build()
}

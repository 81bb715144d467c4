//! Whether two logs hold the same batch.

use odraz_records::BatchHeader;

/// Compaction on either side changes a batch's records and CRC, but not where it lies or who wrote it.
pub fn is_same_batch(local: &BatchHeader, remote: &BatchHeader) -> bool {
    let identity = |batch: &BatchHeader| {
        let producer = (batch.producer_id, batch.producer_epoch, batch.base_sequence);
        (batch.base_offset, batch.last_offset_delta, batch.partition_leader_epoch, producer)
    };
    identity(local) == identity(remote)
        && (local.crc == remote.crc || is_cleaned(local) || is_cleaned(remote))
}

pub fn is_cleaned(batch: &BatchHeader) -> bool {
    batch.record_count <= batch.last_offset_delta || batch.delete_horizon_ms().is_some()
}

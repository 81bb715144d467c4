//! Has a replica drop its log and copy its leader's, when no other replica has the very bytes that it has lost.

use odraz_wire::ApiError;

use crate::cluster::require_failback_level;
use crate::{Draft, OwedCut, PartitionId, elections};

/// `whole` is a replica that has been read from end to end. Says whether the partition can spare `broker` now.
pub fn begin(draft: &mut Draft, id: PartitionId, broker: i32, whole: i32) -> Result<bool, ApiError> {
    require_failback_level(draft.image())?;
    let has_begun = elections::edit_partition(draft, id, |partition, rules| {
        let others = partition.isr.iter().filter(|other| **other != broker);
        let is_spare = others.clone().count() >= rules.min_isr(partition)
            && others.into_iter().any(|other| *other == whole)
            && rules.is_available(partition, whole)
            && partition.replicas.contains(&broker)
            && partition.owed_cuts.is_empty()
            && partition.alignment().is_none();
        if is_spare {
            elections::lose(partition, broker, rules);
            // Only that one is known to have all to copy. In a new epoch, it forgets how far this replica had come.
            elections::lead(partition, whole);
            let epoch = partition.leader_epoch;
            partition.owed_cuts.push(OwedCut { broker, epoch, offset: 0, has_fresh_copy: false });
        }
        is_spare
    });
    Ok(has_begun.unwrap_or(false))
}

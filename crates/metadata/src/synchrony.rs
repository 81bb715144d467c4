//! The mirrors that a partition waits for.

use odraz_wire::prelude::*;
use odraz_wire::synchrony::MirrorId;

use crate::PartitionRecord;
use crate::topics::is_internal;

/// Bounds what the clients of a topic can make the metadata hold.
pub const MAX_INSYNC_MIRRORS: usize = 16;

wire_struct! {
    pub struct InSyncMirrors {
        /// Each holds every record that was acknowledged or shown. Sorted.
        members: Vec<MirrorId>,
    }
}

/// What a leader asks for its set of in-sync mirrors.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct MirrorChange {
    pub add: Vec<MirrorId>,
    pub remove: Vec<MirrorId>,
}

/// A topic that is a mirror itself waits for none: its own failover must depend on no other cluster.
pub fn may_wait_for_mirrors(topic: &str, partition: &PartitionRecord) -> bool {
    !partition.is_read_only() && !is_internal(topic)
}

/// The caller has checked that additions come from the current leader, in its epoch. A removal is safe from anyone.
pub fn change_mirrors(partition: &mut PartitionRecord, change: &MirrorChange) {
    let may_join = !partition.is_read_only();
    let members = &mut partition.insync_mirrors.members;
    members.retain(|member| !change.remove.contains(member));
    for id in change.add.iter().filter(|_| may_join) {
        if let Err(place) = members.binary_search(id)
            && members.len() < MAX_INSYNC_MIRRORS
        {
            members.insert(place, id.clone());
        }
    }
}

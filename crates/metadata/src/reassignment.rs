//! Moves a partition to other brokers. The old replicas stay until the new ones are in sync.

use std::collections::BTreeSet;

use odraz_wire::{ApiError, ErrorCode};

use crate::elections::{self, Rules, edit_partition};
use crate::topics::{is_internal, wanted_internal_replicas, widen};
use crate::{Draft, PartitionId, PartitionRecord, Reassignment};

/// Starts a move to `target`, in place of any that is under way. `None` cancels the move.
pub fn reassign(draft: &mut Draft, id: PartitionId, target: Option<&[i32]>) -> Result<(), ApiError> {
    if let Some(target) = target {
        let invalid = |message: String| Err(ErrorCode::INVALID_REPLICA_ASSIGNMENT.because(message));
        if let Some(unknown) = target.iter().find(|id| !draft.image().brokers.contains_key(*id)) {
            return invalid(format!("there is no broker {unknown}"));
        }
        if target.is_empty() || target.iter().collect::<BTreeSet<_>>().len() < target.len() {
            return invalid("name at least one broker, and each only once".to_owned());
        }
    }
    let changed = edit_partition(draft, id, |partition, rules| match target {
        Some(target) => {
            begin(partition, target, rules);
            Ok(())
        }
        None => cancel(partition, rules),
    });
    changed
        .unwrap_or_else(|| Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.because("there is no such partition")))
}

fn begin(partition: &mut PartitionRecord, target: &[i32], rules: &Rules<'_>) {
    let original =
        partition.reassignment.take().map_or_else(|| partition.replicas.clone(), |earlier| earlier.original);
    for newcomer in target.iter().filter(|id| !partition.replicas.contains(id)).collect::<Vec<_>>() {
        crate::alignment::owe_as_newcomer(partition, *newcomer);
    }
    let leaving = partition.replicas.iter().filter(|id| !target.contains(id));
    partition.replicas = target.iter().chain(leaving).copied().collect();
    partition.reassignment = Some(Reassignment { original, target: target.to_vec() });
    finish_if_ready(partition, rules);
}

fn cancel(partition: &mut PartitionRecord, rules: &Rules<'_>) -> Result<(), ApiError> {
    let Some(Reassignment { original, .. }) = partition.reassignment.clone() else {
        return Err(ErrorCode::NO_REASSIGNMENT_IN_PROGRESS.because("the partition is not being moved"));
    };
    if !original.iter().any(|id| partition.isr.contains(id)) && !partition.isr.is_empty() {
        return Err(ErrorCode::INVALID_REPLICA_ASSIGNMENT
            .because("only new replicas are in sync, so going back would lose records"));
    }
    if partition.isr.is_empty()
        && partition.adding().iter().any(|id| partition.is_trusted(*id) || partition.doubted.contains(id))
    {
        return Err(ErrorCode::INVALID_REPLICA_ASSIGNMENT
            .because("a new replica that is down may hold the only copy of some records"));
    }
    keep_only(partition, original, rules);
    Ok(())
}

pub fn finish_if_ready(partition: &mut PartitionRecord, rules: &Rules<'_>) {
    let Some(target) = partition.reassignment.as_ref().map(|reassignment| reassignment.target.clone()) else {
        return;
    };
    let in_sync = target.iter().filter(|id| partition.isr.contains(id)).count();
    let is_caught_up = partition.adding().iter().all(|id| !target.contains(id) || partition.isr.contains(id));
    if is_caught_up && in_sync >= rules.min_isr(partition).min(target.len()) {
        keep_only(partition, target, rules);
    }
}

fn keep_only(partition: &mut PartitionRecord, replicas: Vec<i32>, rules: &Rules<'_>) {
    let has_lost_replicas = replicas.len() < partition.replicas.len();
    for list in [&mut partition.eligible, &mut partition.doubted, &mut partition.offline] {
        list.retain(|id| replicas.contains(id));
    }
    partition.owed_cuts.retain(|owed| replicas.contains(&owed.broker));
    let isr = replicas.iter().copied().filter(|id| partition.isr.contains(id)).collect();
    (partition.replicas, partition.reassignment) = (replicas, None);
    elections::set_isr(partition, isr, rules);
    // The new epoch makes the leader forget how far the departed replicas had come.
    if has_lost_replicas && partition.isr.contains(&partition.leader) {
        elections::lead(partition, partition.leader);
    }
    elections::settle(partition, rules);
}

/// Gives the cluster's own topics more replicas as the cluster grows. A broker that is down gets none, or it could
/// never be emptied and forgotten.
pub fn widen_internal_topics(draft: &mut Draft) {
    let image = draft.image().clone();
    let wanted = wanted_internal_replicas(&image);
    for topic in image.topics.values().filter(|topic| is_internal(topic.name())) {
        for partition in topic.partitions.iter().filter(|partition| partition.reassignment.is_none()) {
            let mut target = widen(&image, partition.replicas.clone(), wanted, partition.index as usize);
            target.retain(|id| image.is_active(*id) || partition.replicas.contains(id));
            if target.len() > partition.replicas.len() {
                edit_partition(draft, partition.id(), |partition, rules| begin(partition, &target, rules));
            }
        }
    }
}

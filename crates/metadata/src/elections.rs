//! Who leads a partition, and who may.
//!
//! Every committed record is on each in-sync replica, and on each eligible one (KIP-966): those left the ISR while
//! it was below its minimum, when the high watermark stands still. A replica that may have lost records is neither.
//! When no trusted replica is left, the replicas compare their logs and the longest leads.

use odraz_wire::{ApiError, ErrorCode};

use crate::{Draft, Image, LogEnd, NO_LEADER, PartitionId, PartitionRecord, Topic};

/// What elections in one topic depend on.
#[derive(Debug, Clone, Copy)]
pub struct Rules<'a> {
    image: &'a Image,
    min_isr: i32,
    allows_unclean: bool,
}

impl<'a> Rules<'a> {
    pub fn of(image: &'a Image, topic: &Topic) -> Self {
        let config = |key: &str| topic.record.configs.0.get(key).map(|value| value.trim());
        let unclean =
            config("unclean.leader.election.enable").map(|value| value.eq_ignore_ascii_case("true"));
        Self {
            image,
            min_isr: config("min.insync.replicas")
                .and_then(|value| value.parse().ok())
                .unwrap_or(image.cluster.default_min_isr),
            allows_unclean: unclean.unwrap_or(image.cluster.default_unclean_election),
        }
    }

    /// `min.insync.replicas` never counts for more than the replication factor.
    pub fn min_isr(&self, partition: &PartitionRecord) -> usize {
        (self.min_isr.max(1) as usize).min(partition.replication_factor()).max(1)
    }

    pub fn is_available(&self, partition: &PartitionRecord, broker: i32) -> bool {
        self.image.is_active(broker) && !partition.offline.contains(&broker)
    }

    fn first_available(&self, partition: &PartitionRecord, among: &[i32]) -> Option<i32> {
        partition.replicas.iter().copied().find(|id| among.contains(id) && self.is_available(partition, *id))
    }
}

/// Runs `edit` on one partition, if it exists.
pub fn edit_partition<T>(
    draft: &mut Draft,
    id: PartitionId,
    edit: impl FnOnce(&mut PartitionRecord, &Rules<'_>) -> T,
) -> Option<T> {
    let topic = draft.image().topics.get(&id.topic_id)?;
    let mut partition = PartitionRecord::clone(topic.partition(id.index)?);
    let result = edit(&mut partition, &Rules::of(draft.image(), topic));
    draft.edit_partition(id, |stored| *stored = partition);
    Some(result)
}

pub(crate) fn set_isr(partition: &mut PartitionRecord, isr: Vec<i32>, rules: &Rules<'_>) {
    let is_enough = isr.len() >= rules.min_isr(partition);
    let was_trusted = |id: &i32| partition.isr.contains(id) || partition.eligible.contains(id);
    partition.eligible = partition
        .replicas
        .iter()
        .copied()
        .filter(|id| !is_enough && was_trusted(id) && !isr.contains(id))
        .collect();
    partition.doubted.retain(|id| !isr.contains(id));
    partition.isr = isr;
}

/// For a replica that is away, with its log intact.
pub(crate) fn leave_isr(partition: &mut PartitionRecord, broker: i32, rules: &Rules<'_>) {
    let isr = partition.isr.iter().copied().filter(|id| *id != broker).collect();
    set_isr(partition, isr, rules);
    // While enough others go on, a later comparison of logs need not wait for this one.
    if partition.isr.len() >= rules.min_isr(partition) {
        partition.doubted.retain(|id| *id != broker);
    }
}

/// For a replica that may have lost records.
fn doubt(partition: &mut PartitionRecord, broker: i32, rules: &Rules<'_>) {
    if partition.is_trusted(broker) {
        leave_isr(partition, broker, rules);
        partition.eligible.retain(|id| *id != broker);
        partition.doubted.push(broker);
    }
    partition.log_ends.retain(|end| end.broker != broker);
    if partition.leader == broker {
        lead(partition, NO_LEADER);
    }
    settle(partition, rules);
}

/// For a replica that is known to have lost records. If no other is trusted, any of those that are away may hold the
/// best log, so the comparison waits for them all. Otherwise an empty log would lead, and they would follow it.
pub fn lose(partition: &mut PartitionRecord, broker: i32, rules: &Rules<'_>) {
    let others: Vec<i32> = partition.replicas.iter().copied().filter(|id| *id != broker).collect();
    let mattered = partition.is_trusted(broker) || partition.doubted.contains(&broker);
    if mattered && !others.iter().any(|id| partition.is_trusted(*id)) {
        partition.doubted.retain(|id| *id == broker);
        partition.doubted.extend(others);
    }
    doubt(partition, broker, rules);
}

pub(crate) fn restart(partition: &mut PartitionRecord, broker: i32, is_clean: bool, rules: &Rules<'_>) {
    partition.offline.retain(|id| *id != broker);
    if !is_clean {
        doubt(partition, broker, rules);
    } else if partition.leader == broker {
        lead(partition, broker);
    } else {
        settle(partition, rules);
    }
}

/// Notes that a broker has lost its copy of the partition, or has it again.
pub fn set_offline(partition: &mut PartitionRecord, broker: i32, is_offline: bool, rules: &Rules<'_>) {
    partition.offline.retain(|id| *id != broker);
    if is_offline && partition.replicas.contains(&broker) {
        partition.offline.push(broker);
        doubt(partition, broker, rules);
        leave_isr(partition, broker, rules);
    } else {
        settle(partition, rules);
    }
}

/// Notes how far a replica's log reaches, for a partition that [`PartitionRecord::compares_logs`].
pub fn offer_log(partition: &mut PartitionRecord, end: LogEnd, rules: &Rules<'_>) {
    if partition.compares_logs() && partition.replicas.contains(&end.broker) {
        partition.log_ends.retain(|known| known.broker != end.broker);
        partition.log_ends.push(end);
        settle(partition, rules);
    }
}

/// Elects a leader if the partition has none that is in sync.
pub fn settle(partition: &mut PartitionRecord, rules: &Rules<'_>) {
    if partition.isr.contains(&partition.leader) {
        return;
    }
    let trusted = rules
        .first_available(partition, &partition.isr)
        .or_else(|| rules.first_available(partition, &partition.eligible));
    if let Some(leader) = trusted {
        if !partition.isr.contains(&leader) {
            set_isr(partition, vec![leader], rules);
        }
        return lead(partition, leader);
    }
    if partition.leader != NO_LEADER {
        lead(partition, NO_LEADER);
    }
    let untrusted = match partition.compares_logs() {
        true => longest_log(partition, rules),
        false => rules.first_available(partition, &partition.replicas).filter(|_| rules.allows_unclean),
    };
    if let Some(leader) = untrusted {
        lead_alone(partition, leader);
    }
}

/// The replica with the longest log, once all that could hold a committed record have said where theirs ends.
fn longest_log(partition: &PartitionRecord, rules: &Rules<'_>) -> Option<i32> {
    let is_awaited = |id: &i32| {
        rules.is_available(partition, *id) || (partition.doubted.contains(id) && !rules.allows_unclean)
    };
    let awaited: Vec<i32> = partition.replicas.iter().copied().filter(is_awaited).collect();
    if !awaited.iter().all(|id| rules.is_available(partition, *id)) {
        return None;
    }
    if let [only] = awaited[..] {
        return Some(only);
    }
    let ends: Vec<&LogEnd> = awaited
        .iter()
        .map(|id| partition.log_ends.iter().find(|end| end.broker == *id))
        .collect::<Option<_>>()?;
    let reach = |end: &&&LogEnd| (end.epoch, end.offset);
    // What a doubted replica has is a prefix of the last leader's log. A replica that was out of sync may have a
    // later epoch at the same offsets, from a leader whose records were never committed.
    let surest = ends.iter().filter(|end| partition.doubted.contains(&end.broker)).max_by_key(reach);
    let contradicts =
        |end: &LogEnd| surest.is_some_and(|sure| end.epoch > sure.epoch && end.epoch_start < sure.offset);
    // Among equals, the last of the reversed list is the preferred replica.
    ends.iter().rev().filter(|end| !contradicts(end)).max_by_key(reach).map(|end| end.broker)
}

pub(crate) fn lead(partition: &mut PartitionRecord, leader: i32) {
    partition.leader = leader;
    partition.leader_epoch = partition.leader_epoch.next();
    partition.log_ends.clear();
}

/// The leader's log becomes the truth, whatever the others hold.
pub(crate) fn lead_alone(partition: &mut PartitionRecord, leader: i32) {
    partition.isr = vec![leader];
    partition.eligible.clear();
    partition.doubted.clear();
    lead(partition, leader);
}

pub fn elect_preferred(partition: &mut PartitionRecord, rules: &Rules<'_>) -> Result<(), ApiError> {
    match partition.replicas.first().copied() {
        Some(preferred) if preferred == partition.leader => {
            Err(ErrorCode::ELECTION_NOT_NEEDED.because("the preferred replica leads already"))
        }
        Some(preferred) if partition.isr.contains(&preferred) && rules.is_available(partition, preferred) => {
            lead(partition, preferred);
            Ok(())
        }
        _ => Err(ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE.because("the preferred replica is not in sync")),
    }
}

/// Gives a partition without a leader any running replica, at the cost of what that one lacks.
pub fn elect_unclean(partition: &mut PartitionRecord, rules: &Rules<'_>) -> Result<(), ApiError> {
    if partition.leader != NO_LEADER {
        return Err(ErrorCode::ELECTION_NOT_NEEDED.because("the partition has a leader"));
    }
    let longest = longest_log(partition, &Rules { allows_unclean: true, ..*rules });
    let leader = longest.or_else(|| rules.first_available(partition, &partition.replicas));
    lead_alone(
        partition,
        leader.ok_or_else(|| {
            ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE.because("none of its replicas is running")
        })?,
    );
    Ok(())
}

/// What a leader asks for its ISR.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct IsrChange {
    /// Each broker with the epoch in which it caught up. After a restart it may be empty again (KIP-903).
    pub add: Vec<(i32, i64)>,
    pub remove: Vec<i32>,
}

/// The caller has checked that the change comes from the current leader, in its epoch.
pub fn change_isr(partition: &mut PartitionRecord, change: &IsrChange, rules: &Rules<'_>) {
    let joins = |id: i32| {
        let epoch = rules.image.brokers.get(&id).map(|broker| broker.epoch);
        rules.is_available(partition, id) && epoch.is_some_and(|epoch| change.add.contains(&(id, epoch)))
    };
    let stays =
        |id: i32| partition.isr.contains(&id) && (id == partition.leader || !change.remove.contains(&id));
    let isr: Vec<i32> = partition.replicas.iter().copied().filter(|&id| stays(id) || joins(id)).collect();
    set_isr(partition, isr, rules);
    crate::reassignment::finish_if_ready(partition, rules);
}

#[cfg(test)]
mod tests;

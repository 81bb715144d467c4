//! Decisions that mirror a topic which has data, and cut its log to where it agrees with the source's.
//!
//! A start only makes the partitions read-only. Each leader then finds the common point, saves what lies beyond it
//! and reports a cut, which every replica owes from then on. Until that report, nothing has changed in any log.

use odraz_settings::Properties;
use odraz_wire::{ApiError, ErrorCode, Uuid};

use crate::cluster::require_failback_level;
use crate::mirror_topics::{self, Beginning, SourceTopic, check_same_topic, refuse_loop};
use crate::{
    Alignment, Cut, DesiredState, Draft, Link, LocalEpoch, MirrorState, OwedCut, PartitionRecord,
    SourceEpoch, Stop, Topic,
};

/// Beyond this many, the oldest two count as one.
const MAX_CUTS: usize = 16;

/// Where a leader has found that its log parts from the source's.
#[derive(Debug, Clone, PartialEq)]
pub struct CommonPoint {
    /// The first offset that goes. At 0 the partition begins as a new one does.
    pub offset: i64,
    pub log_start: i64,
    pub source_epoch: SourceEpoch,
    /// The leader has fetched all of the partition again, as compaction had gone past `offset`.
    pub has_fresh_copy: bool,
    /// The source has the records from `offset` on too, in other batches.
    pub is_written_back: bool,
}

/// Starts a topic that exists here, and says whether that changed anything.
pub fn start(
    draft: &mut Draft,
    mirror: &str,
    local: &Topic,
    source: &SourceTopic,
    configs: &Properties,
    beginning: Beginning,
    may_cut: bool,
) -> Result<bool, ApiError> {
    if let Some(link) = local.record.link.as_ref().filter(|_| local.write_back().is_some()) {
        let (name, mirror) = (local.name(), &link.mirror);
        return Err(ErrorCode::INVALID_CLUSTER_MIRROR_STATE.because(format!(
            "{name} is written back to the source; to return to that, run `odraz mirror switchover {mirror} --back \
             --topics {name}`, or first end it with `odraz mirror write-back {mirror} --stop --topics {name}`"
        )));
    }
    if local.active_link().is_none() {
        let alignment = Alignment { may_cut, ..Default::default() };
        return reopen(draft, mirror, local, source, configs, beginning, alignment).map(|()| true);
    }
    let has_moved = mirror_topics::start(draft, mirror, source, configs, Uuid::ZERO, beginning)?;
    let is_paused =
        !has_moved && local.active_link().is_some_and(|link| link.desired == DesiredState::Paused);
    if is_paused || require_failback_level(draft.image()).is_err() {
        return Ok(has_moved);
    }
    let has_retried = draft.edit_partitions(local.record.id, |partition| {
        let awaits_consent = partition.alignment().is_some_and(|alignment| !alignment.may_cut);
        let has_failed = partition.mirror_state() == Some(MirrorState::Failed);
        if has_moved || has_failed || (may_cut && awaits_consent) {
            let earlier = partition.alignment().cloned().unwrap_or_default();
            let stop_is_of_source = earlier.stop_is_of_source && !has_moved;
            begin(
                partition,
                MirrorState::LogAlignment,
                Alignment { may_cut, stop_is_of_source, is_automatic: false, ..earlier },
            );
        }
    });
    Ok(has_moved || has_retried)
}

/// Mirrors a topic that is writable here.
pub(crate) fn reopen(
    draft: &mut Draft,
    mirror: &str,
    local: &Topic,
    source: &SourceTopic,
    configs: &Properties,
    beginning: Beginning,
    alignment: Alignment,
) -> Result<(), ApiError> {
    let (name, here, there) = (local.name(), local.partitions.len(), source.leader_epochs.len());
    refuse_loop(draft.image(), source)?;
    check_same_topic(local, source)?;
    require_failback_level(draft.image())?;
    if local.partitions.iter().any(|partition| partition.is_read_only()) {
        return Err(ErrorCode::INVALID_CLUSTER_MIRROR_STATE
            .because(format!("{name} is still being failed over; start it once that has ended")));
    }
    if here > there {
        return Err(ErrorCode::INVALID_PARTITIONS.because(format!(
            "{name} has {here} partitions here and {there} at the source, and a topic cannot shrink; add the \
             missing ones at the source first"
        )));
    }
    let mut old_link = local.record.link.clone().unwrap_or_default();
    let write_back = old_link.write_back.take();
    let stop_is_of_source = old_link.upstream_cluster_ids.first() == source.upstream_cluster_ids.first();
    mirror_topics::grow(draft, local, source, beginning.now_ms)?;
    draft.edit_topic(local.record.id, |topic| {
        let configs_before = topic.configs.clone();
        topic.configs.0.extend(configs.clone());
        topic.fence.give_way_to_mirror();
        topic.link = Some(Link {
            mirror: mirror.to_owned(),
            desired: DesiredState::Mirroring,
            source_topic_id: source.id,
            upstream_cluster_ids: source.upstream_cluster_ids.clone(),
            configs_before,
            write_back: None,
            ..old_link
        });
    });
    for (partition, source_epoch) in local.partitions.iter().zip(&source.leader_epochs) {
        draft.edit_partition(partition.id(), |partition| {
            let progress = partition.progress.get_or_insert_default();
            // `started_at_ms` stays: the log may have been behind for long enough to miss tombstones.
            progress.start_timestamp = beginning.start_timestamp;
            // A topic that write-back has recreated holds none of the batches that were copied.
            let written = write_back.as_ref().and_then(|write_back| write_back.partition(partition.index));
            let is_intact = |stop: &Stop| written.is_none_or(|it| it.from_offset >= stop.last_mirror_offset);
            let stop_is_of_source = stop_is_of_source && progress.stop.as_ref().is_some_and(is_intact);
            partition.leader_epoch = partition.leader_epoch.clear_of(*source_epoch);
            partition.insync_mirrors = Default::default();
            let alignment = Alignment { was_writable: true, stop_is_of_source, ..alignment.clone() };
            begin(partition, MirrorState::LogAlignment, alignment);
        });
    }
    Ok(())
}

/// The new leader epoch drops whatever was about to be written.
pub(crate) fn begin(partition: &mut PartitionRecord, state: MirrorState, alignment: Alignment) {
    let Some(progress) = &mut partition.progress else { return };
    partition.leader_epoch = partition.leader_epoch.next();
    (progress.state, progress.error) = (state, None);
    progress.alignment = Some(Alignment { epoch: partition.leader_epoch, ..alignment });
}

/// For a failover. What was writable before its alignment simply is again, with the configs that it had: the
/// source's could delete records that it never held.
pub(crate) fn take_back(draft: &mut Draft, topic: &Topic) -> bool {
    if topic.partitions.iter().filter_map(|partition| partition.alignment()).any(|it| it.was_writable) {
        draft.edit_topic(topic.record.id, |topic| {
            topic.link.iter().for_each(|link| topic.configs.clone_from(&link.configs_before))
        });
    }
    draft.edit_partitions(topic.record.id, abandon)
}

fn abandon(partition: &mut PartitionRecord) {
    let Some(progress) = &mut partition.progress else { return };
    let Some(alignment) = progress.alignment.take() else { return };
    partition.leader_epoch = partition.leader_epoch.next();
    if alignment.was_writable {
        (progress.state, progress.error) = (MirrorState::Stopped, None);
    }
}

/// Ends an alignment. Even a cut that takes nothing from the leader's log is recorded: a replica that is away may
/// have more, under an epoch that the source has used too.
pub(crate) fn cut(partition: &mut PartitionRecord, point: &CommonPoint) {
    let Some(progress) = &mut partition.progress else { return };
    let Some(alignment) = progress.alignment.take() else { return };
    let (offset, epoch) = (point.offset, partition.leader_epoch.next().clear_of(point.source_epoch));
    let undoes_failover = progress.stop.take().is_some_and(|stop| offset <= stop.last_mirror_offset);
    (progress.state, progress.start_offset) = match offset {
        0 => (MirrorState::LogAlignment, -1),
        _ => (MirrorState::Mirroring, point.log_start.min(offset)),
    };
    (progress.earlier_failure, progress.last_sighting) = (None, None);
    progress.source_epoch = point.source_epoch;
    progress.warning.take_if(|_| offset == 0 || point.has_fresh_copy);
    progress.skipped.retain(|range| range.first < offset);
    progress.skipped.iter_mut().for_each(|range| range.last = range.last.min(offset - 1));

    partition.leader_epoch = epoch;
    partition.cuts.retain(|earlier| earlier.offset < offset);
    let (hands_back, moves_no_group) = (alignment.was_writable, point.is_written_back);
    partition.cuts.push(Cut { epoch, offset, hands_back, undoes_failover, moves_no_group });
    if partition.cuts.len() > MAX_CUTS {
        let oldest = partition.cuts.remove(0);
        partition.cuts[0].offset = oldest.offset;
    }
    for broker in partition.replicas.clone() {
        let has_fresh_copy = point.has_fresh_copy && broker == partition.leader;
        owe(partition, OwedCut { broker, epoch, offset, has_fresh_copy });
    }
}

fn owe(partition: &mut PartitionRecord, mut owed: OwedCut) {
    for earlier in partition.owed_cuts.extract_if(.., |earlier| earlier.broker == owed.broker) {
        owed.offset = owed.offset.min(earlier.offset);
    }
    partition.owed_cuts.push(owed);
}

/// A broker that is given the partition may have kept a folder from before a cut.
pub(crate) fn owe_as_newcomer(partition: &mut PartitionRecord, broker: i32) {
    if !partition.cuts.is_empty() {
        owe(partition, OwedCut { broker, epoch: partition.leader_epoch, offset: 0, has_fresh_copy: false });
    }
}

/// Notes that a broker has durably made the cut that it owed as of `epoch`.
pub(crate) fn settle(partition: &mut PartitionRecord, broker: i32, epoch: LocalEpoch) {
    partition.owed_cuts.retain(|owed| (owed.broker, owed.epoch) != (broker, epoch));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Progress;

    fn cut_at(partition: &mut PartitionRecord, offset: i64) -> LocalEpoch {
        begin(partition, MirrorState::LogAlignment, Alignment::default());
        let source_epoch = SourceEpoch::UNKNOWN;
        cut(
            partition,
            &CommonPoint {
                offset,
                log_start: 0,
                source_epoch,
                has_fresh_copy: false,
                is_written_back: false,
            },
        );
        partition.leader_epoch
    }

    fn partition() -> PartitionRecord {
        PartitionRecord { replicas: vec![1, 2], progress: Some(Progress::default()), ..Default::default() }
    }

    #[test]
    fn a_replica_that_misses_several_cuts_owes_the_lowest() {
        let mut partition = partition();
        let first = cut_at(&mut partition, 50);
        settle(&mut partition, 1, first);
        let second = cut_at(&mut partition, 80);
        settle(&mut partition, 2, first);
        assert_eq!([1, 2].map(|broker| partition.owed_cut(broker).unwrap().offset), [80, 50]);
        settle(&mut partition, 2, second);
        assert_eq!(partition.owed_cut(2), None);
    }

    #[test]
    fn the_history_of_cuts_is_bounded_and_never_forgets_the_lowest() {
        let mut partition = partition();
        (1..=40).for_each(|step| _ = cut_at(&mut partition, step * 10));
        assert_eq!((partition.cuts.len(), partition.cuts[0].offset), (MAX_CUTS, 10));
        cut_at(&mut partition, 15);
        assert_eq!(partition.cuts.iter().map(|cut| cut.offset).collect::<Vec<_>>(), [10, 15]);
    }
}

//! What a partition's leader reports about its mirroring, and how that changes the stored state.

use odraz_wire::mirror::OffsetRange;

use crate::alignment::{self, CommonPoint};
use crate::{
    Alignment, Draft, LocalEpoch, MirrorState, PartitionId, PartitionRecord, Progress, Sighting, SourceEpoch,
    Stop,
};

/// Beyond this many, the oldest ranges are merged. They then name some offsets that were copied.
const MAX_SKIPPED_RANGES: usize = 64;

#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    /// The source said where the copy begins.
    Aligned {
        start_offset: i64,
    },
    /// The source's metadata, or a batch, has this epoch.
    SawSourceEpoch(SourceEpoch),
    /// The work of a passing state is done.
    Finished(MirrorState),
    /// A failover has found where the copy ends.
    Measured(Stop),
    /// The source has lost records that the copy holds, and the topic allows following it.
    Diverged,
    /// What lies beyond this point is saved, and may go.
    Cut(CommonPoint),
    /// From any replica. The report names its broker, and the epoch of the cut that it owed.
    CutMade,
    Skipped(OffsetRange),
    LostContact(Sighting),
    Doubt(String),
    /// The whole log has been compared with the source's, which answers this doubt.
    Verified(String),
    Failed(String),
}

/// An event, with the leader that saw it.
#[derive(Debug, Clone, PartialEq)]
pub struct Report {
    pub partition: PartitionId,
    pub leader: i32,
    pub leader_epoch: LocalEpoch,
    pub event: Event,
}

/// Applies a report, and says whether it counted. One from a past leader, or about a past state, does not.
pub fn apply(draft: &mut Draft, report: &Report) -> bool {
    if report.event == Event::CutMade {
        return draft.edit_partition(report.partition, |partition| {
            alignment::settle(partition, report.leader, report.leader_epoch)
        });
    }
    let current = draft.image().partition(report.partition).is_some_and(|partition| {
        let state_fits = |state: MirrorState| match report.event {
            Event::Finished(finished) => state == finished,
            Event::Measured(_) => state == MirrorState::Stopping,
            Event::SawSourceEpoch(_) | Event::Failed(_) => {
                !matches!(state, MirrorState::Stopping | MirrorState::Stopped)
            }
            Event::Verified(_) => true,
            _ => state.is_copying(),
        };
        (partition.leader, partition.leader_epoch) == (report.leader, report.leader_epoch)
            && partition.mirror_state().is_some_and(state_fits)
    });
    if current {
        draft.edit_partition(report.partition, |partition| change(partition, &report.event));
    }
    current
}

fn change(partition: &mut PartitionRecord, event: &Event) {
    let Some(progress) = &mut partition.progress else { return };
    match event {
        Event::Aligned { start_offset }
            if progress.state == MirrorState::LogAlignment && progress.alignment.is_none() =>
        {
            progress.start_offset = *start_offset;
            progress.state = MirrorState::Mirroring;
        }
        Event::Aligned { .. } => {}
        Event::SawSourceEpoch(epoch) => {
            progress.source_epoch = progress.source_epoch.max(*epoch);
            let raised = partition.leader_epoch.clear_of(*epoch);
            if raised != partition.leader_epoch && progress.state == MirrorState::Mirroring {
                progress.state = MirrorState::EpochFencing;
            }
            partition.leader_epoch = raised;
        }
        Event::Finished(MirrorState::Pausing) => progress.state = MirrorState::Paused,
        Event::Finished(MirrorState::EpochFencing) => progress.state = MirrorState::Mirroring,
        Event::Finished(MirrorState::Stopping) => progress.state = MirrorState::Stopped,
        Event::Finished(_) | Event::CutMade => {}
        Event::Diverged => {
            let alignment = Alignment { may_cut: true, is_automatic: true, ..Default::default() };
            alignment::begin(partition, MirrorState::UleRecovery, alignment)
        }
        Event::Cut(point) => alignment::cut(partition, point),
        Event::Measured(stop) => crate::failover::fix_end(partition, stop),
        Event::Skipped(range) => add_skipped(progress, *range),
        Event::LostContact(sighting) => progress.last_sighting = Some(sighting.clone()),
        Event::Doubt(warning) => progress.warning = Some(warning.clone()),
        Event::Verified(doubt) => drop(progress.warning.take_if(|warning| warning == doubt)),
        Event::Failed(error) => {
            progress.state = MirrorState::Failed;
            progress.error.get_or_insert_with(|| error.clone());
        }
    }
}

fn add_skipped(progress: &mut Progress, range: OffsetRange) {
    let ranges = &mut progress.skipped;
    ranges.push(range);
    ranges.sort_by_key(|range| range.first);
    let mut surplus = ranges.len().saturating_sub(MAX_SKIPPED_RANGES);
    ranges.dedup_by(|later, earlier| {
        let merge = later.first <= earlier.last.saturating_add(1) || std::mem::take(&mut surplus) > 0;
        if merge {
            earlier.last = earlier.last.max(later.last);
        }
        merge
    });
}

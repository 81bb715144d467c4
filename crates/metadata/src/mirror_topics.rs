//! Decisions that start, pause, resume and recover a mirror's topics. Each returns whether it changed anything.

use odraz_settings::Properties;
use odraz_wire::{ApiError, ErrorCode, Uuid};

use crate::topics::{add_partitions, add_topic, is_internal, place};
use crate::{
    Configs, DesiredState, Draft, Image, Link, MirrorState, Progress, SourceEpoch, Topic, TopicRecord,
};

/// The ListOffsets timestamp of a log's start.
pub const EARLIEST: i64 = -2;

/// What the source says of one topic.
#[derive(Debug, Clone, Default)]
pub struct SourceTopic {
    pub name: String,
    /// Zero before Kafka 2.8.
    pub id: Uuid,
    /// By partition.
    pub leader_epochs: Vec<SourceEpoch>,
    /// The source's own ID, then those of the clusters from which it mirrors this topic.
    pub upstream_cluster_ids: Vec<String>,
}

/// How the partitions that a decision adds are to begin.
#[derive(Debug, Clone, Copy)]
pub struct Beginning {
    pub start_timestamp: i64,
    pub replication_factor: usize,
    pub now_ms: i64,
}

/// Creates the local topic with its configs in one step, so that no record arrives before them. `spare_id` is
/// used if the source has no topic IDs.
pub fn start(
    draft: &mut Draft,
    mirror: &str,
    source: &SourceTopic,
    configs: &Properties,
    spare_id: Uuid,
    beginning: Beginning,
) -> Result<bool, ApiError> {
    let name = &source.name;
    if is_internal(name) {
        let message = format!("{name} holds the source's own state, and cannot be mirrored as a topic");
        return Err(ErrorCode::INVALID_TOPIC_EXCEPTION.because(message));
    }
    refuse_loop(draft.image(), source)?;
    if let Some(local) = draft.image().topic(name).cloned() {
        return take_over(draft, mirror, source, &local);
    }
    let assignments = place(draft.image(), source.leader_epochs.len(), beginning.replication_factor)?;
    let id = if source.id.is_zero() { spare_id } else { source.id };
    let link = Link {
        mirror: mirror.to_owned(),
        desired: DesiredState::Mirroring,
        source_topic_id: source.id,
        synced_keys: configs.keys().cloned().collect(),
        upstream_cluster_ids: source.upstream_cluster_ids.clone(),
        ..Default::default()
    };
    let configs = Configs(configs.clone());
    add_topic(
        draft,
        TopicRecord { id, name: name.clone(), configs, link: Some(link), ..Default::default() },
    )?;
    add_mirrored_partitions(draft, id, source, assignments, beginning);
    Ok(true)
}

pub fn refuse_loop(image: &Image, source: &SourceTopic) -> Result<(), ApiError> {
    let name = &source.name;
    if source.upstream_cluster_ids.contains(&image.cluster.cluster_id.to_string()) {
        return Err(ErrorCode::INVALID_MIRROR.because(format!(
            "the source gets {name} from this cluster, so mirroring it back would be a loop; fail it over at the \
             source first"
        )));
    }
    Ok(())
}

pub(crate) fn check_same_topic(local: &Topic, source: &SourceTopic) -> Result<(), ApiError> {
    let name = local.name();
    let same_topic = match &local.record.link {
        Some(link) if link.source_topic_id.is_zero() => {
            source.id == local.record.id
                || link.upstream_cluster_ids.last() == source.upstream_cluster_ids.last()
        }
        // Write-back gives a topic that it creates at the source another ID.
        Some(link) if link.source_topic_id == source.id => true,
        // Its mirror has been deleted. The batches will tell.
        None if source.id.is_zero() => local.partitions.iter().any(|partition| partition.progress.is_some()),
        _ => source.id == local.record.id,
    };
    if !same_topic {
        return Err(ErrorCode::INCONSISTENT_TOPIC_ID.because(format!(
            "this cluster has another topic named {name}, which is left as it is; to copy the source's, exclude \
             or delete the one here"
        )));
    }
    Ok(())
}

/// Starts a topic that exists here: it may move from another mirror, and is never writable in between.
fn take_over(draft: &mut Draft, mirror: &str, source: &SourceTopic, local: &Topic) -> Result<bool, ApiError> {
    let name = local.name();
    check_same_topic(local, source)?;
    let Some(link) = local.active_link() else {
        return Err(ErrorCode::INVALID_CLUSTER_MIRROR_STATE.because(format!(
            "{name} is writable here and may hold records that the source lacks; to mirror it again, run \
             `odraz mirror start {mirror} --topics {name}`"
        )));
    };
    if link.mirror == mirror {
        return Ok(false);
    }
    let has_failed =
        local.partitions.iter().any(|partition| partition.mirror_state() == Some(MirrorState::Failed));
    if link.desired != DesiredState::Paused && !has_failed {
        let holder = &link.mirror;
        return Err(ErrorCode::TOPIC_ALREADY_IN_CLUSTER_MIRROR.because(format!(
            "mirror {holder} is copying {name}; to move it, first run `odraz mirror pause {holder} --topics {name}`"
        )));
    }
    edit_link(draft, local, |link| {
        link.mirror = mirror.to_owned();
        link.desired = DesiredState::Mirroring;
        link.source_topic_id = source.id;
        link.upstream_cluster_ids = source.upstream_cluster_ids.clone();
    });
    edit_progress(draft, local, go_on);
    Ok(true)
}

/// Adds the partitions that the source has gained.
pub fn grow(draft: &mut Draft, local: &Topic, source: &SourceTopic, now_ms: i64) -> Result<bool, ApiError> {
    let missing = source.leader_epochs.len().saturating_sub(local.partitions.len());
    let Some(first) = local.partitions.first().filter(|_| missing > 0) else { return Ok(false) };
    let replication_factor = first.replication_factor();
    let assignments = place(draft.image(), source.leader_epochs.len(), replication_factor)?
        .split_off(local.partitions.len());
    let beginning = Beginning { start_timestamp: EARLIEST, replication_factor, now_ms };
    add_mirrored_partitions(draft, local.record.id, source, assignments, beginning);
    if local.active_link().is_some_and(|link| link.desired == DesiredState::Paused) {
        edit_progress(draft, local, halt);
    }
    Ok(true)
}

fn add_mirrored_partitions(
    draft: &mut Draft,
    topic_id: Uuid,
    source: &SourceTopic,
    assignments: Vec<Vec<i32>>,
    beginning: Beginning,
) {
    add_partitions(draft, topic_id, assignments, |partition| {
        let source_epoch =
            source.leader_epochs.get(partition.index as usize).copied().unwrap_or(SourceEpoch::UNKNOWN);
        partition.leader_epoch = partition.leader_epoch.clear_of(source_epoch);
        partition.progress = Some(Progress {
            start_timestamp: beginning.start_timestamp,
            started_at_ms: beginning.now_ms,
            source_epoch,
            ..Default::default()
        });
    });
}

pub fn pause(draft: &mut Draft, topic: &Topic) -> Result<bool, ApiError> {
    refuse_stopped(topic)?;
    let changed = edit_link(draft, topic, |link| link.desired = DesiredState::Paused);
    Ok(edit_progress(draft, topic, halt) | changed)
}

pub fn resume(draft: &mut Draft, topic: &Topic) -> Result<bool, ApiError> {
    let (name, mirror) = (topic.name(), &refuse_stopped(topic)?.mirror);
    if draft.image().mirror(mirror)?.valid_settings()?.topics_exclude.matches(name) {
        return Err(ErrorCode::INVALID_CLUSTER_MIRROR_STATE.because(format!(
            "{name} matches the mirror's topics.exclude; change that first, with `odraz mirror alter {mirror}`"
        )));
    }
    let changed = edit_link(draft, topic, |link| link.desired = DesiredState::Mirroring);
    let unpause = |progress: &mut Progress| {
        if matches!(progress.state, MirrorState::Pausing | MirrorState::Paused) {
            go_on(progress);
        }
    };
    Ok(edit_progress(draft, topic, unpause) | changed)
}

/// Gives FAILED partitions another try. They fail again if the cause is still there.
pub fn recover(draft: &mut Draft, topic: &Topic) -> Result<bool, ApiError> {
    let paused = topic.active_link().is_some_and(|link| link.desired == DesiredState::Paused);
    Ok(edit_progress(draft, topic, |progress| {
        if progress.state == MirrorState::Failed {
            go_on(progress);
            if paused {
                halt(progress);
            }
        }
    }))
}

fn refuse_stopped(topic: &Topic) -> Result<&Link, ApiError> {
    topic.active_link().ok_or_else(|| {
        ErrorCode::INVALID_CLUSTER_MIRROR_STATE
            .because(format!("{} has been failed over, and is not mirrored", topic.name()))
    })
}

fn go_on(progress: &mut Progress) {
    let is_aligning = progress.start_offset < 0 || progress.alignment.is_some();
    progress.state = if is_aligning { MirrorState::LogAlignment } else { MirrorState::Mirroring };
    progress.error = None;
}

fn halt(progress: &mut Progress) {
    if progress.state.is_copying() {
        progress.state = MirrorState::Pausing;
    }
}

pub fn edit_link(draft: &mut Draft, topic: &Topic, edit: impl FnOnce(&mut Link)) -> bool {
    draft.edit_topic(topic.record.id, |topic| topic.link.as_mut().map_or((), edit))
}

pub(crate) fn edit_progress(draft: &mut Draft, topic: &Topic, edit: impl Fn(&mut Progress)) -> bool {
    draft.edit_partitions(topic.record.id, |partition| partition.progress.as_mut().map_or((), &edit))
}

//! Decisions that stop a mirror's topics, and that delete a mirror afterwards. None needs the source.

use odraz_wire::switchover::Phase;
use odraz_wire::{ApiError, ErrorCode};

use crate::mirror_topics::{edit_link, edit_progress};
use crate::{
    DesiredState, Draft, LocalEpoch, MirrorState, PartitionRecord, Record, RemoveMirrorRecord, Stop, Topic,
    switchover,
};

/// The source may have held elections that the mirror never saw.
const EPOCH_MARGIN: i32 = 1000;

/// Begins the failover of a topic, in whatever state it is. Its partitions' leaders do the rest.
pub fn stop(draft: &mut Draft, topic: &Topic) -> Result<bool, ApiError> {
    let image = draft.image().clone();
    let running = topic
        .record
        .link
        .as_ref()
        .and_then(|link| Some((&link.mirror, &switchover::running(&image, &link.mirror)?.status)));
    if let Some((mirror, back)) =
        running.filter(|(_, it)| it.is_back && it.topics.iter().any(|name| name == topic.name()))
    {
        switchover::undo(draft, mirror, back.id, "a failover was asked for")?;
    }
    edit_link(draft, topic, |link| link.desired = DesiredState::Stopped);
    let has_abandoned = crate::alignment::take_back(draft, topic);
    Ok(has_abandoned
        | edit_progress(draft, topic, |progress| {
            if progress.state != MirrorState::Stopped {
                progress.state = MirrorState::Stopping;
                progress.earlier_failure = progress.earlier_failure.take().or(progress.error.take());
            }
        }))
}

/// Fixes where the copy ends and raises the leader epoch, both at once and only once.
pub(crate) fn fix_end(partition: &mut PartitionRecord, measured: &Stop) {
    let Some(progress) = partition.progress.as_mut().filter(|progress| progress.stop.is_none()) else {
        return;
    };
    let highest = partition.leader_epoch.0.max(measured.last_mirror_epoch.0).max(progress.source_epoch.0);
    partition.leader_epoch = LocalEpoch(highest.saturating_add(EPOCH_MARGIN));
    progress.stop = Some(Stop { epoch: partition.leader_epoch, ..measured.clone() });
}

/// Removes a mirror whose topics are all stopped. They stay as ordinary topics, and keep where their copy ended, as
/// synced offsets are still clamped to that.
pub fn delete_mirror(draft: &mut Draft, name: &str) -> Result<(), ApiError> {
    let image = draft.image().clone();
    let startup_configs = image.mirror(name)?.record.startup_configs.clone();
    let is_stopped = |topic: &Topic| topic.partitions.iter().all(|partition| !partition.is_read_only());
    if let Some(topic) = image.topics_of(name).find(|topic| !is_stopped(topic)) {
        return Err(ErrorCode::INVALID_CLUSTER_MIRROR_STATE.because(format!(
            "topic {} of mirror {name} is not stopped; `odraz mirror failover {name} --all` stops them all, and makes \
             them writable",
            topic.name()
        )));
    }
    if let Some(topic) = crate::write_back::topics(&image, name).next() {
        return Err(ErrorCode::INVALID_CLUSTER_MIRROR_STATE.because(format!(
            "topic {} of mirror {name} is written back; `odraz mirror write-back {name} --all --stop` ends that",
            topic.name()
        )));
    }
    let is_fenced_in_vain = |topic: &String| !switchover::is_stopped(&image, topic);
    if let Some(running) = switchover::running(&image, name)
        && running.status.phase != Phase::Finishing
        && running.status.topics.iter().any(is_fenced_in_vain)
    {
        return Err(ErrorCode::INVALID_CLUSTER_MIRROR_STATE.because(format!(
            "a switchover of mirror {name} has yet to lift its fence at the source; see `odraz mirror describe {name}`"
        )));
    }
    for topic in image.topics_of(name) {
        draft.edit_topic(topic.record.id, |topic| topic.link = None);
    }
    if !startup_configs.0.is_empty() && crate::topic_admin::has_ended(&image, name) {
        let line = crate::Configs(crate::mirrors::without_security(&startup_configs.0));
        draft.edit_cluster(|cluster| cluster.retired_startup_configs = line);
    }
    crate::acls::adopt(draft, name);
    draft.put(Record::RemoveMirror(RemoveMirrorRecord { name: name.to_owned() }));
    Ok(())
}

//! The stored state of a switchover on both sides, and the decisions that change it.

pub mod acl_fence;
pub mod back;
pub mod fence;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use fence::Fence;
use odraz_wire::ApiError;
use odraz_wire::acl::Acl;
use odraz_wire::prelude::*;
use odraz_wire::switchover::{Phase, SwitchoverStatus};

use crate::cluster::require_failback_level;
use crate::topic_admin::has_ended;
use crate::{Configs, DesiredState, Draft, Image, MirrorState, Topic, acls, failover, mirrors};

wire_struct! {
    /// The destination's side.
    pub struct Switchover {
        status: SwitchoverStatus,
        /// The image version that began it.
        number: u64,
        /// The broker that works on it. Two may do so at once, while one has not heard that it was replaced.
        driver: i32,
        source_is_odraz: bool,
        began_at_ms: i64,
        timeout_ms: i64,
        lease_ms: i64,
        renewed_at_ms: i64,
        /// The ACLs that it may make at a Kafka source, and that were not there before.
        acls: Vec<Acl>,
        /// They can hold secrets, and go when it ends.
        reverse_configs: Configs,
        reverse_defaults: Configs,
    }
}

/// The mirror's latest switchover, if it has this ID.
pub fn find<'a>(image: &'a Image, mirror: &str, id: Uuid) -> Result<&'a Switchover, ApiError> {
    image.mirror(mirror)?.record.switchover.as_ref().filter(|found| found.status.id == id).ok_or_else(|| {
        ErrorCode::INVALID_CLUSTER_MIRROR_STATE.because(format!(
            "this is not the latest switchover of mirror {mirror}; see `odraz mirror describe {mirror}`"
        ))
    })
}

pub fn running<'a>(image: &'a Image, mirror: &str) -> Option<&'a Switchover> {
    image.mirrors.get(mirror)?.record.switchover.as_ref().filter(|found| !found.status.phase.has_ended())
}

pub fn edit(
    draft: &mut Draft,
    mirror: &str,
    id: Uuid,
    change: impl FnOnce(&mut Switchover),
) -> Result<(), ApiError> {
    find(draft.image(), mirror, id)?;
    mirrors::edit(draft, mirror, |record| record.switchover.as_mut().map_or((), change))
}

pub fn busy(mirror: &str, other: &Switchover) -> ApiError {
    let cause = other.status.obstacle.as_ref().map(|obstacle| format!(" ({obstacle})")).unwrap_or_default();
    ErrorCode::CONCURRENT_TRANSACTIONS
        .because(format!("another switchover of mirror {mirror} has not ended{cause}; try again when it has"))
}

/// Records the intent, before anything is done to the source.
pub fn begin(draft: &mut Draft, mirror: &str, planned: &Switchover) -> Result<(), ApiError> {
    if find(draft.image(), mirror, planned.status.id).is_ok() {
        return Ok(());
    }
    require_failback_level(draft.image())?;
    running(draft.image(), mirror).map_or(Ok(()), |other| Err(busy(mirror, other)))?;
    moving_topics(draft.image(), mirror, &planned.status)?;
    let begun = Switchover { number: draft.next_version(), ..planned.clone() };
    mirrors::edit(draft, mirror, |record| record.switchover = Some(begun))
}

/// The switchover's topics, unless one of them can no longer move.
pub fn moving_topics<'a>(
    image: &'a Image,
    mirror: &str,
    status: &SwitchoverStatus,
) -> Result<Vec<&'a Arc<Topic>>, ApiError> {
    let find = if status.is_back { crate::write_back::running_topics } else { copied_topics };
    find(image, mirror, &status.topics)
}

/// The topics, unless one of them has left the mirror or will not catch up by itself.
pub fn copied_topics<'a>(
    image: &'a Image,
    mirror: &str,
    names: &[String],
) -> Result<Vec<&'a Arc<Topic>>, ApiError> {
    let copied = |name: &String| {
        let topic = image.topic(name).filter(|topic| is_linked(topic, mirror));
        let topic = topic.ok_or_else(|| format!("{name} has been failed over, or has left the mirror"))?;
        if topic.active_link().is_some_and(|link| link.desired == DesiredState::Paused) {
            return Err(format!("{name} is paused; run `odraz mirror resume {mirror} --topics {name}`"));
        }
        match topic.partitions.iter().find(|partition| partition.mirror_state() == Some(MirrorState::Failed))
        {
            None => Ok(topic),
            Some(failed) => {
                let cause = failed.progress.as_ref().and_then(|progress| progress.error.as_deref());
                Err(format!("{name}-{} has failed: {}", failed.index, cause.unwrap_or_default()))
            }
        }
    };
    let topics = names.iter().map(copied).collect::<Result<_, _>>();
    topics.map_err(|problem| ErrorCode::INVALID_CLUSTER_MIRROR_STATE.because(problem))
}

fn is_linked(topic: &Topic, mirror: &str) -> bool {
    topic.active_link().is_some_and(|link| link.mirror == mirror)
}

/// Whether the topic is writable here, about to be, or has been deleted since.
pub fn is_stopped(image: &Image, topic: &str) -> bool {
    image.topic(topic).is_none_or(|topic| topic.active_link().is_none())
}

fn enter(switchover: &mut Switchover, phase: Phase) {
    switchover.status.phase = phase;
    switchover.status.obstacle = None;
    if phase.has_ended() {
        switchover.acls.clear();
        (switchover.reverse_configs, switchover.reverse_defaults) = Default::default();
    }
}

/// From here on the source may be fenced. Says whether this was the change.
pub fn start_draining(draft: &mut Draft, mirror: &str, id: Uuid, now_ms: i64) -> Result<bool, ApiError> {
    let is_due = find(draft.image(), mirror, id)?.status.phase == Phase::CatchingUp;
    if is_due {
        edit(draft, mirror, id, |switchover| {
            enter(switchover, Phase::Draining);
            switchover.status.fenced_at_ms = now_ms;
        })?;
    }
    Ok(is_due)
}

/// Does nothing past the point of no return.
pub fn undo(draft: &mut Draft, mirror: &str, id: Uuid, reason: &str) -> Result<(), ApiError> {
    let status = &find(draft.image(), mirror, id)?.status;
    if status.is_back && status.phase == Phase::Draining {
        back::lift(draft, mirror, id)?;
    }
    edit(draft, mirror, id, |switchover| {
        match switchover.status.phase {
            Phase::CatchingUp => enter(switchover, Phase::Undone),
            Phase::Draining if switchover.status.is_back => enter(switchover, Phase::Undone),
            Phase::Draining => enter(switchover, Phase::Undoing),
            _ => return,
        }
        switchover.status.failure = Some(reason.to_owned());
        switchover.status.notices.clear();
    })
}

/// The point of no return. `measured` is the image under which the copy was found complete.
pub fn commit(
    draft: &mut Draft,
    mirror: &str,
    id: Uuid,
    measured: &Image,
    notices: &[String],
) -> Result<(), ApiError> {
    let image = draft.image().clone();
    let status = &find(&image, mirror, id)?.status;
    if status.phase != Phase::Draining {
        return Ok(());
    }
    for topic in copied_topics(&image, mirror, &status.topics)? {
        if !measured.topic(topic.name()).is_some_and(|before| has_same_leaders(before, topic)) {
            return Err(ErrorCode::LEADER_NOT_AVAILABLE
                .because(format!("the partitions of {} here keep changing leaders", topic.name())));
        }
        failover::stop(draft, topic)?;
    }
    if has_ended(draft.image(), mirror) {
        acls::adopt(draft, mirror);
    }
    edit(draft, mirror, id, |switchover| {
        enter(switchover, Phase::Finishing);
        switchover.status.notices.extend_from_slice(notices);
    })
}

pub fn has_same_leaders(before: &Topic, after: &Topic) -> bool {
    let terms =
        |topic: &Topic| Vec::from_iter(topic.partitions.iter().map(|it| (it.leader, it.leader_epoch)));
    before.record.incarnation == after.record.incarnation && terms(before) == terms(after)
}

/// Ends a switchover that is `Finishing` or `Undoing`.
pub fn end(
    draft: &mut Draft,
    mirror: &str,
    id: Uuid,
    failure: Option<&str>,
    notices: &[String],
) -> Result<(), ApiError> {
    edit(draft, mirror, id, |switchover| {
        match switchover.status.phase {
            Phase::Finishing => enter(switchover, Phase::Done),
            Phase::Undoing => enter(switchover, Phase::Undone),
            _ => return,
        }
        let status = &mut switchover.status;
        status.failure = status.failure.take().or(failure.map(str::to_owned));
        status.notices.extend_from_slice(notices);
    })
}

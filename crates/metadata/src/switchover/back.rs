//! The decisions of a switchover back to Kafka. Its fence is here, so it rises and falls with the phase.

use odraz_settings::Properties;
use odraz_wire::switchover::{Phase, Ticket};
use odraz_wire::{ApiError, ErrorCode, Uuid};

use super::{edit, enter, fence, find, has_same_leaders};
use crate::mirror_topics::{Beginning, SourceTopic};
use crate::{Alignment, Draft, Image, alignment, write_back};

pub fn ticket(image: &Image, mirror: &str, id: Uuid) -> Result<Ticket, ApiError> {
    let cluster_id = image.mirror(mirror)?.record.source_cluster_id.clone().unwrap_or_default();
    Ok(Ticket { cluster_id, mirror: mirror.to_owned(), number: find(image, mirror, id)?.number })
}

pub fn start_draining(draft: &mut Draft, mirror: &str, id: Uuid, now_ms: i64) -> Result<(), ApiError> {
    if !super::start_draining(draft, mirror, id, now_ms)? {
        return Ok(());
    }
    let image = draft.image().clone();
    fence::raise(draft, &find(&image, mirror, id)?.status.topics, &ticket(&image, mirror, id)?)
}

pub(super) fn lift(draft: &mut Draft, mirror: &str, id: Uuid) -> Result<(), ApiError> {
    let image = draft.image().clone();
    fence::lift(draft, &find(&image, mirror, id)?.status.topics, &ticket(&image, mirror, id)?)
}

/// The point of no return: the topics are mirrored again. `measured` is the image under which Kafka was found to hold
/// all, and `sources` are Kafka's topics with their configs, in the switchover's order.
pub fn commit(
    draft: &mut Draft,
    (mirror, id): (&str, Uuid),
    measured: &Image,
    sources: &[(SourceTopic, Properties)],
    beginning: Beginning,
    notices: &[String],
) -> Result<(), ApiError> {
    let image = draft.image().clone();
    let (status, ticket) = (&find(&image, mirror, id)?.status, ticket(&image, mirror, id)?);
    if status.phase != Phase::Draining {
        return Ok(());
    }
    let topics = write_back::running_topics(&image, mirror, &status.topics)?;
    for (topic, (source, configs)) in topics.into_iter().zip(sources) {
        if !topic.record.fence.is_held_by(&ticket) {
            return Err(fence::lifted(topic.name()));
        }
        if !measured.topic(topic.name()).is_some_and(|before| has_same_leaders(before, topic)) {
            return Err(ErrorCode::LEADER_NOT_AVAILABLE
                .because(format!("the partitions of {} here keep changing leaders", topic.name())));
        }
        let alignment = Alignment { is_written_back: true, ..Default::default() };
        alignment::reopen(draft, mirror, topic, source, configs, beginning, alignment)?;
    }
    write_back::forget_idle_patterns(draft, mirror, &status.topics)?;
    edit(draft, mirror, id, |switchover| {
        enter(switchover, Phase::Finishing);
        switchover.status.notices.extend_from_slice(notices);
    })
}

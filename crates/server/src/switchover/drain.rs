//! The work before the point of no return: come close, fence, copy the rest, sync, and stop.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::try_join;
use odraz_metadata::switchover::{self, Switchover};
use odraz_metadata::{Image, MirrorState, PartitionRecord};
use odraz_wire::switchover::{FenceKind, HandOverStep, Phase, SwitchoverStatus, TopicEnds};
use odraz_wire::{ApiError, ErrorCode};
use tokio::time::{Instant, sleep, sleep_until};

use super::driver::Driver;
use super::remote::Remote;
use super::{acl_fence, ends, groups, last_sync, some_of};
use crate::mirror::ask_leaders;

/// A copy that reaches the source's ends this fast is close enough for the fence.
const CLOSE_ENOUGH: Duration = Duration::from_millis(250);
const MAX_CATCH_UP_ROUNDS: usize = 5;
const MAX_COPY_POLL_PAUSE: Duration = Duration::from_millis(100);
/// The source's ends are read again after this long, as they may have gone back.
const COPY_PATIENCE: Duration = Duration::from_secs(5);
/// A write may have been authorized just before the fence, and a super user's passes it.
const STILL_BEHIND_ACLS: Duration = Duration::from_millis(250);
const STILL_WITHOUT_FENCE: Duration = Duration::from_secs(2);

/// Keeps the time behind the fence short.
pub(super) async fn catch_up(driver: &Driver, switchover: &Switchover) -> Result<(), ApiError> {
    let remote = driver.remote()?;
    driver.waits_for("the source has not answered yet".to_owned());
    for _ in 0..MAX_CATCH_UP_ROUNDS {
        let began = Instant::now();
        copy_reaches(driver, switchover, &ends::visible(&remote, &switchover.status.topics).await?).await?;
        if began.elapsed() < CLOSE_ENOUGH {
            break;
        }
    }
    let Driver { node, mirror, id, .. } = driver;
    node.update(|draft| switchover::start_draining(draft, mirror, *id, node.env.wall_ms())).await.map(drop)
}

pub(super) async fn drain(driver: &Driver, switchover: &Switchover) -> Result<(), ApiError> {
    let (Driver { node, mirror, id, .. }, status) = (driver, &switchover.status);
    let remote = driver.remote()?;
    if !driver.has_fenced.load(Ordering::Relaxed) {
        driver.waits_for("the source has not confirmed the fence".to_owned());
        fence(driver, &remote, switchover).await?;
        driver.has_fenced.store(true, Ordering::Relaxed);
    }
    driver.waits_for("the source has not shown where its logs end".to_owned());
    let first = final_ends(driver, &remote, switchover).await?;
    let still_until = Instant::now()
        + match status.fence {
            FenceKind::ReadOnly => Duration::ZERO,
            FenceKind::Acls => STILL_BEHIND_ACLS,
            FenceKind::ProducersStopped => STILL_WITHOUT_FENCE,
        };
    let image = copy_reaches(driver, switchover, &first).await?;
    // The long wait comes before the sync, so that offsets are as new as they can be.
    if status.fence == FenceKind::ProducersStopped {
        driver.waits_for("the source's logs must stand still for a moment".to_owned());
        sleep_until(still_until).await;
        confirmed_ends(driver, &remote, switchover, &first).await?;
    }
    driver.waits_for("the last sync of offsets, configs and ACLs has not ended".to_owned());
    let topics = switchover::copied_topics(&image, mirror, &status.topics)?;
    let coordinators = groups::coordinators(&remote).await?;
    let survey = groups::survey(&remote, image.mirror(mirror)?.valid_settings()?, &topics).await?;
    survey.require_settled()?;
    let mut notices = last_sync::sync_everywhere(node, mirror, &status.topics).await?;
    if groups::coordinators(&remote).await? != coordinators {
        return Err(groups::unsteady_coordinators());
    }
    notices.extend(survey.notice());
    sleep_until(still_until).await;
    let last = confirmed_ends(driver, &remote, switchover, &first).await?;
    let measured = copy_reaches(driver, switchover, &last).await?;
    node.update(|draft| switchover::commit(draft, mirror, *id, &measured, &notices)).await
}

async fn fence(driver: &Driver, remote: &Remote, switchover: &Switchover) -> Result<(), ApiError> {
    match switchover.status.fence {
        FenceKind::ProducersStopped => Ok(()),
        FenceKind::ReadOnly => {
            remote.hand_over(&driver.request(HandOverStep::Fence, switchover)).await.map(drop)
        }
        FenceKind::Acls => {
            driver.confirm(Phase::Draining).await?;
            let acls = acl_fence::prepare(remote, &switchover.acls, &driver.cluster_id()).await?;
            driver.confirm(Phase::Draining).await?;
            let was_in_doubt = driver.may_fence_late.swap(true, Ordering::Relaxed);
            acl_fence::create(remote, &acls).await?;
            driver.may_fence_late.store(was_in_doubt, Ordering::Relaxed);
            acl_fence::require_in_force(remote, &switchover.status.topics).await
        }
    }
}

/// The source's true ends behind the fence, once all is committed and no transaction is open.
async fn final_ends(
    driver: &Driver,
    remote: &Remote,
    switchover: &Switchover,
) -> Result<Vec<TopicEnds>, ApiError> {
    let status = &switchover.status;
    let mut request = driver.request(HandOverStep::ReadEnds, switchover);
    if status.fence == FenceKind::ReadOnly {
        return Ok(remote.hand_over(&request).await?.ends);
    }
    request.ticket = None;
    let read = async {
        match switchover.source_is_odraz {
            true => Ok(remote.hand_over(&request).await?.ends),
            false => ends::settled(remote, &status.topics).await,
        }
    };
    // A marker that lands between the two shows when the ends are read again.
    Ok(try_join(read, ends::require_no_transaction(remote, &status.topics)).await?.0)
}

/// The ends a while after they were `first` found final.
async fn confirmed_ends(
    driver: &Driver,
    remote: &Remote,
    switchover: &Switchover,
    first: &[TopicEnds],
) -> Result<Vec<TopicEnds>, ApiError> {
    let SwitchoverStatus { fence, topics, .. } = &switchover.status;
    let last = match fence {
        // Nothing can have followed: this fence also leaves out the markers that would end nothing.
        FenceKind::ReadOnly => return final_ends(driver, remote, switchover).await,
        FenceKind::ProducersStopped => final_ends(driver, remote, switchover).await?,
        // No transaction can have joined behind the fence.
        FenceKind::Acls => {
            try_join(ends::latest(remote, topics), acl_fence::require_in_force(remote, topics)).await?.0
        }
    };
    require_still(first, &last, *fence).map(|()| last)
}

fn require_still(first: &[TopicEnds], last: &[TopicEnds], fence: FenceKind) -> Result<(), ApiError> {
    let moved = first.iter().zip(last).filter(|(first, last)| first != last);
    let moved: Vec<_> = moved.map(|(topic, _)| &topic.name).collect();
    if moved.is_empty() {
        return Ok(());
    }
    let advice = match fence {
        FenceKind::Acls => "stop the producers that log in as super users, whom no ACL binds",
        _ => "stop its producers",
    };
    Err(ErrorCode::OFFSET_NOT_AVAILABLE
        .because(format!("the source still takes writes to {}; {advice}", some_of(&moved))))
}

/// Waits until the in-sync replicas here hold all below these ends. Returns the image under which they did.
async fn copy_reaches(
    driver: &Driver,
    switchover: &Switchover,
    ends: &[TopicEnds],
) -> Result<Arc<Image>, ApiError> {
    let began = Instant::now();
    loop {
        let view = driver.node.view();
        let topics = switchover::copied_topics(&view.image, &driver.mirror, &switchover.status.topics)?;
        let mut targets: Vec<(&str, &PartitionRecord, i64)> = Vec::new();
        for (position, topic) in topics.iter().enumerate() {
            let (name, known_id) = (topic.name(), topic.active_link().map(|link| link.source_topic_id));
            let is_same = |found: &&TopicEnds| {
                found.name == name && known_id.is_some_and(|id| id.is_zero() || id == found.topic_id)
            };
            let found = ends.get(position).filter(is_same).ok_or_else(|| {
                ErrorCode::INCONSISTENT_TOPIC_ID.because(format!("the source's {name} is another topic now"))
            })?;
            if found.offsets.len() != topic.partitions.len() {
                last_sync::sync_everywhere(&driver.node, &driver.mirror, &switchover.status.topics).await?;
                return Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
                    .because(format!("{name} has another number of partitions at the source")));
            }
            targets.extend(topic.partitions.iter().zip(&found.offsets).map(|(it, end)| (name, &**it, *end)));
        }
        let logs = ask_leaders(&driver.node, &view, targets.iter().map(|(_, it, _)| *it).collect()).await;
        let is_behind = |(_, partition, end): &&(&str, &PartitionRecord, i64)| {
            let log = logs.get(&partition.id()).filter(|log| log.is_vouched_for);
            partition.mirror_state() != Some(MirrorState::Mirroring)
                || log.is_none_or(|log| log.high_watermark < *end)
        };
        let Some((name, partition, _)) = targets.iter().find(is_behind) else {
            return Ok(view.image.clone());
        };
        let (index, mirror) = (partition.index, &driver.mirror);
        let lag = format!("the copy of {name}-{index} is behind; see `odraz mirror describe {mirror}`");
        if began.elapsed() > COPY_PATIENCE {
            return Err(ErrorCode::OFFSET_NOT_AVAILABLE.because(lag));
        }
        driver.waits_for(lag);
        sleep((began.elapsed() / 4).clamp(Duration::from_millis(2), MAX_COPY_POLL_PAUSE)).await;
    }
}

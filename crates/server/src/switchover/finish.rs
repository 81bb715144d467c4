//! The two ways in which a switchover ends: past the stop, or with the fence lifted.

use std::time::Duration;

use odraz_metadata::switchover::{self, Switchover, acl_fence::topic_of};
use odraz_metadata::topic_admin::{has_ended, holding_mirror};
use odraz_metadata::{Image, PartitionRecord};
use odraz_settings::Patterns;
use odraz_wire::switchover::{FenceKind, HandOverRequest, HandOverStep, Phase, Reversal};
use odraz_wire::{ApiError, ErrorCode};
use tokio::time::{sleep, timeout};

use super::driver::{Driver, is_final};
use super::{acl_fence, ends, remote, some_of};
use crate::mirror::keep_clamps;

const LAST_LOOK_PATIENCE: Duration = Duration::from_secs(5);
const LAST_LOOK_RETRY_DELAY: Duration = Duration::from_millis(200);

pub(super) async fn finish(driver: &Driver, switchover: &Switchover) -> Result<(), ApiError> {
    let (Driver { node, mirror, id, .. }, status) = (driver, &switchover.status);
    let is_stopping = |image: &Image, name: &String| {
        switchover::is_stopped(image, name)
            && image.topic(name).is_some_and(|it| holding_mirror(it).is_some())
    };
    if switchover::find(&driver.image(), mirror, *id)?.status.writable_at_ms < 0 {
        driver.waits_for(format!(
            "some partitions here are still stopping; see `odraz mirror describe {mirror}`"
        ));
        let mut views = node.views.subscribe();
        let _ = views.wait_for(|view| !status.topics.iter().any(|name| is_stopping(&view.image, name))).await;
        let now_ms = node.env.wall_ms();
        node.update(|draft| switchover::edit(draft, mirror, *id, |it| it.status.writable_at_ms = now_ms))
            .await?;
        keep_clamps(
            node,
            mirror,
            &Patterns::parse(".*").map_err(|it| ErrorCode::INVALID_REQUEST.because(it))?,
        )
        .await?;
    }
    let mut notices = Vec::new();
    let failure = match status.fence {
        FenceKind::ReadOnly if status.reverse_name.is_none() => None,
        FenceKind::ReadOnly => reverse(driver, switchover).await?,
        _ => timeout(LAST_LOOK_PATIENCE, stray_writes(driver, switchover)).await.unwrap_or_else(|_| {
            notices.push("the source could not be asked whether it took writes after the stop".to_owned());
            None
        }),
    };
    failure.iter().for_each(|failure| tracing::warn!("the switchover of mirror {mirror}: {failure}"));
    if status.fence == FenceKind::Acls {
        notices.push(acl_fence::how_to_lift(&switchover.acls));
    }
    node.update(|draft| switchover::end(draft, mirror, *id, failure.as_deref(), &notices)).await
}

/// Says why the source will not mirror the topics. An error is to be tried again.
async fn reverse(driver: &Driver, switchover: &Switchover) -> Result<Option<String>, ApiError> {
    let (image, mirror) = (driver.image(), &driver.mirror);
    let settings = image.mirror(mirror)?.valid_settings()?;
    let later = if has_ended(&image, mirror) { settings.topics_include.items() } else { &[] };
    let mut request = HandOverRequest {
        reversal: Some(Reversal { later_topic_patterns: later.to_vec(), ..remote::reversal(switchover) }),
        ..driver.request(HandOverStep::Reverse, switchover)
    };
    request.topics.retain(|name| image.topic(name).is_some_and(|topic| topic.active_link().is_none()));
    if request.topics.is_empty() {
        return Ok(None);
    }
    driver.waits_for("the source has not confirmed the reversal".to_owned());
    match driver.remote()?.hand_over(&request).await {
        Ok(_) => Ok(None),
        Err(error) if is_final(&error) => {
            let name = switchover.status.reverse_name.as_deref().unwrap_or_default();
            Ok(Some(format!(
                "the mirror is not reversed: {error}. Once that is put right, run `odraz mirror start {name}` for \
                 these topics at the source"
            )))
        }
        Err(error) => Err(error),
    }
}

/// Says which of the source's logs have grown beyond the copy.
async fn stray_writes(driver: &Driver, switchover: &Switchover) -> Option<String> {
    let ends = loop {
        match async { ends::latest(&driver.remote()?, &switchover.status.topics).await }.await {
            Ok(ends) => break ends,
            Err(_) => sleep(LAST_LOOK_RETRY_DELAY).await,
        }
    };
    let copied_end =
        |partition: &PartitionRecord| Some(partition.progress.as_ref()?.stop.as_ref()?.last_mirror_offset);
    let (image, mut grown) = (driver.image(), Vec::new());
    for (found, topic) in ends.iter().filter_map(|found| Some((found, image.topic(&found.name)?))) {
        for (index, end) in (0..).zip(&found.offsets) {
            let copied = topic.partition(index).map_or(Some(0), |partition| copied_end(partition));
            if let Some(copied) = copied.filter(|copied| copied < end) {
                grown.push(format!("{}-{index} from offset {copied}", found.name));
            }
        }
    }
    (!grown.is_empty()).then(|| {
        format!(
            "the source took writes after the last check, which are not here: {}. Stop the producer that is still \
             running there, and read them at the source",
            some_of(&grown)
        )
    })
}

/// A topic that was failed over by force takes writes here, so its fence stays.
pub(super) async fn lift(driver: &Driver, switchover: &Switchover) -> Result<(), ApiError> {
    let (Driver { node, mirror, id, .. }, status) = (driver, &switchover.status);
    let is_kept = |image: &Image, name: &str| switchover::is_stopped(image, name);
    driver.confirm(Phase::Undoing).await?;
    let image = driver.image();
    let (kept, lifted): (Vec<_>, Vec<_>) = status.topics.iter().cloned().partition(|it| is_kept(&image, it));
    let (kept_acls, lifted_acls): (Vec<_>, Vec<_>) =
        switchover.acls.iter().cloned().partition(|acl| is_kept(&image, topic_of(acl)));
    driver.waits_for("the source has not confirmed that the fence is lifted".to_owned());
    let lifting = async {
        match status.fence {
            FenceKind::ReadOnly if !lifted.is_empty() => {
                let request = driver.request(HandOverStep::Lift, switchover);
                driver
                    .remote()?
                    .hand_over(&HandOverRequest { topics: lifted.clone(), ..request })
                    .await
                    .map(drop)
            }
            FenceKind::Acls if !lifted_acls.is_empty() => acl_fence::lift(driver, &lifted_acls).await,
            _ => Ok(()),
        }
    };
    let mut views = node.views.subscribe();
    tokio::select! {
        biased;
        _ = views.wait_for(|view| lifted.iter().any(|name| is_kept(&view.image, name))) => return Ok(()),
        outcome = lifting => outcome?,
    }
    let advice = match status.fence {
        _ if kept.is_empty() => None,
        FenceKind::ProducersStopped => None,
        FenceKind::ReadOnly => Some(format!(
            "To lift a fence, run `odraz mirror switchover {mirror} --all --lift-fence` at the source"
        )),
        FenceKind::Acls => Some(acl_fence::how_to_lift(&kept_acls)),
    };
    let notice = advice.map(|advice| {
        format!("the source may or may not be fenced for what was failed over meanwhile: {}. Stop its producers. {advice}", some_of(&kept))
    });
    node.update(|draft| switchover::end(draft, mirror, *id, None, notice.as_slice())).await
}

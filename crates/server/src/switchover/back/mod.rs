//! The switchover back: topics that are written back return to Kafka, and are mirrored again.

mod checks;

use std::sync::Arc;
use std::time::Duration;

pub(super) use checks::{plan, select};
use odraz_metadata::mirror_topics::{EARLIEST, SourceTopic};
use odraz_metadata::switchover::{self, Switchover, back};
use odraz_metadata::{Topic, write_back};
use odraz_settings::Properties;
use odraz_wire::switchover::*;
use odraz_wire::{ApiError, ErrorCode};
use tokio::time::{Instant, sleep};

use super::driver::{Driver, is_final};
use super::remote::Remote;
use super::{ends, last_sync, source_side};
use crate::mirror::config_sync::{TOPICS_PER_CALL, read_configs};
use crate::mirror::{ask_leaders, beginning, list_source_topics};
use crate::node::Node;
use crate::write_back::fence::{self, Acls};
use crate::write_back::rpc::{Step, ask_all};

/// A copy that reaches the ends here this fast is close enough for the fence.
const CLOSE_ENOUGH: Duration = Duration::from_millis(250);
const MAX_CATCH_UP_ROUNDS: usize = 5;
const MAX_POLL_PAUSE: Duration = Duration::from_millis(100);
/// The ends here are read again after this long, as leaders may have changed.
const COPY_PATIENCE: Duration = Duration::from_secs(5);

/// Kafka's side of each topic, with the configs that a mirror takes. Unless `all_exist`, some may be in the making.
async fn kafka_topics(
    node: &Node,
    remote: &Remote,
    topics: &[&Arc<Topic>],
    all_exist: bool,
) -> Result<Vec<(SourceTopic, Properties)>, ApiError> {
    let (listed, mut found) = (list_source_topics(node, &remote.source).await?, Vec::new());
    let mirror = node.view().image.mirror(&remote.source.name)?.clone();
    let is_made = |topic: &&&Arc<Topic>| {
        all_exist || topic.write_back().is_some_and(|it| it.stage == write_back::Stage::Writing)
    };
    for chunk in Vec::from_iter(topics.iter().filter(is_made)).chunks(TOPICS_PER_CALL) {
        let names = Vec::from_iter(chunk.iter().map(|topic| topic.name()));
        for (topic, selection) in
            chunk.iter().zip(read_configs(&remote.source, mirror.valid_settings()?, &names).await?)
        {
            let (name, kafka_id) =
                (topic.name(), topic.record.link.as_ref().map(|link| link.source_topic_id));
            let position = listed.binary_search_by(|it| it.name.as_str().cmp(name)).ok();
            let source = position.map(|position| &listed[position]).filter(|it| Some(it.id) == kafka_id).ok_or_else(|| {
                let problem = format!("Kafka does not list the topic {name} that was written back; see `odraz mirror describe`");
                ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.because(problem)
            })?;
            found.push((source.clone(), selection?.configs));
        }
    }
    Ok(found)
}

/// Keeps the time behind the fence short.
pub(super) async fn catch_up(
    driver: &Driver,
    Switchover { status, .. }: &Switchover,
) -> Result<(), ApiError> {
    let Driver { node, mirror, id, .. } = driver;
    for _ in 0..MAX_CATCH_UP_ROUNDS {
        let (began, view) = (Instant::now(), node.view());
        let topics = write_back::running_topics(&view.image, mirror, &status.topics)?;
        let logs = ask_leaders(
            node,
            &view,
            topics.iter().flat_map(|topic| &topic.partitions).map(|it| &**it).collect(),
        )
        .await;
        let ends = topics.iter().map(|topic| TopicEnds {
            offsets: topic
                .partitions
                .iter()
                .map(|it| logs.get(&it.id()).map_or(i64::MAX, |log| log.last_stable))
                .collect(),
            ..Default::default()
        });
        kafka_reaches(driver, &status.topics, &Vec::from_iter(ends)).await?;
        if began.elapsed() < CLOSE_ENOUGH {
            break;
        }
    }
    node.update(|draft| back::start_draining(draft, mirror, *id, node.env.wall_ms())).await
}

pub(super) async fn drain(driver: &Driver, Switchover { status, .. }: &Switchover) -> Result<(), ApiError> {
    let (Driver { node, mirror, id, .. }, remote, names) = (driver, driver.remote()?, &status.topics);
    let ticket = back::ticket(&driver.image(), mirror, *id)?;
    // The commit makes sure that no partition has had another leader since.
    let measured = driver.image();
    let ends = source_side::read_ends(node, names, Some(&ticket)).await?;
    kafka_reaches(driver, names, &ends).await?;
    driver.waits_for("the groups' offsets have not been committed at Kafka".to_owned());
    let committed = ask_all(node, &measured, (mirror, names), Step::CommitGroups).await?;
    last_sync::require_same_coordinators(node, &measured).await?;
    let topics = write_back::running_topics(&measured, mirror, names)?;
    let sources = kafka_topics(node, &remote, &topics, true).await?;
    ends::require_no_transaction(&remote, names).await?;
    let there = ends::settled(&remote, names).await?;
    if let Some((here, _)) =
        ends.iter().zip(&there).find(|(here, there)| !there.offsets.starts_with(&here.offsets))
    {
        let problem =
            format!("Kafka's {} does not end where the topic here does; stop any writer there", here.name);
        return Err(ErrorCode::OFFSET_NOT_AVAILABLE.because(problem));
    }
    let skipped =
        committed.skipped.iter().map(|item| format!("group {}: {}", item.name.escape_debug(), item.reason));
    let mut notices = Vec::from_iter(checks::members_notice(&committed.groups).into_iter().chain(skipped));
    notices.extend(checks::older_records(node, &remote, &topics).await?);
    notices.extend(checks::left_behind(&driver.image(), mirror, None)?);
    let commit = |draft: &mut odraz_metadata::Draft| {
        let beginning = beginning(node, draft.image(), EARLIEST);
        back::commit(draft, (mirror, *id), &measured, &sources, beginning, &notices)
    };
    node.update(commit).await
}

/// Waits until the partitions' leaders have found Kafka to hold all below these ends.
async fn kafka_reaches(driver: &Driver, names: &[String], ends: &[TopicEnds]) -> Result<(), ApiError> {
    let (Driver { node, mirror, .. }, began) = (driver, Instant::now());
    loop {
        let image = driver.image();
        let topics = write_back::running_topics(&image, mirror, names)?;
        let reached = ask_all(node, &image, (mirror, names), Step::ReadKafkaEnds).await?.by_partition();
        let behind = topics.iter().zip(ends).find_map(|(topic, ends)| {
            let mut partitions = topic.partitions.iter().zip(&ends.offsets);
            let (partition, _) =
                partitions.find(|(it, end)| reached.get(&it.id()).is_none_or(|reached| reached < end))?;
            Some(format!("{}-{}", topic.name(), partition.index))
        });
        let Some(behind) = behind else { return Ok(()) };
        let lag = format!("the write-back of {behind} is behind; see `odraz mirror describe {mirror}`");
        if began.elapsed() > COPY_PATIENCE {
            return Err(ErrorCode::OFFSET_NOT_AVAILABLE.because(lag));
        }
        driver.waits_for(lag);
        sleep((began.elapsed() / 4).clamp(Duration::from_millis(2), MAX_POLL_PAUSE)).await;
    }
}

pub(super) async fn finish(driver: &Driver, Switchover { status, .. }: &Switchover) -> Result<(), ApiError> {
    let Driver { node, mirror, id, .. } = driver;
    driver.waits_for("Kafka has not confirmed that its fence is lifted".to_owned());
    let lift = async {
        let remote = driver.remote()?;
        let acls = Acls::read(&remote, driver.cluster_id()).await?;
        driver.confirm(Phase::Finishing).await?;
        // One that was failed over meanwhile takes writes here, so its fence stays.
        let mirrored = Vec::from_iter(
            status.topics.iter().filter(|it| !switchover::is_stopped(&driver.image(), it)).cloned(),
        );
        for part in acls.parts_of(&mirrored)? {
            fence::remove(&remote, &part).await?;
        }
        Ok::<_, ApiError>(
            acls.are_hidden()
                .then(|| "the mirror may not see Kafka's ACLs, so any fence there stays".to_owned()),
        )
    };
    let mut views = node.views.subscribe();
    let lifted = tokio::select! {
        biased;
        _ = views.wait_for(|view| status.topics.iter().all(|name| switchover::is_stopped(&view.image, name))) => Ok(None),
        lifted = lift => lifted,
    };
    let (failure, notice) = match lifted {
        Ok(notice) => (None, notice),
        Err(error) if is_final(&error) => {
            let advice =
                "Remove the ACLs that deny Write on each TOPIC there, and those on TOPIC:odraz-fence";
            (Some(format!("Kafka is still fenced: {error}. {advice}")), None)
        }
        Err(error) => return Err(error),
    };
    let now_ms = node.env.wall_ms();
    node.update(|draft| {
        switchover::edit(draft, mirror, *id, |it| it.status.writable_at_ms = now_ms)?;
        switchover::end(draft, mirror, *id, failure.as_deref(), notice.as_slice())
    })
    .await
}

//! What would stop a switchover back, and what it would change or leave behind.

use std::sync::Arc;

use odraz_metadata::mirrors::parse_patterns;
use odraz_metadata::{Image, PartitionId, Topic, write_back};
use odraz_settings::{Patterns, Properties, TopicSettings};
use odraz_wire::switchover::*;
use odraz_wire::write_back::GROUPS_SYNC;
use odraz_wire::{ApiError, ErrorCode};

use super::kafka_topics;
use crate::cluster::rpc::ReadNodeMirrorState;
use crate::mirror::config_sync::describe_configs;
use crate::mirror::gather;
use crate::node::Node;
use crate::switchover::remote::Remote;
use crate::switchover::{ends, some_of};
use crate::write_back::fence::Acls;
use crate::write_back::rpc::{FoundGroup, Step, ask_all};
use crate::write_back::{local_starts, require_group_rights, uncommitted};

/// Whether any topic of the mirror is chosen, and those that are writable here, by name.
pub fn select(image: &Image, mirror: &str, chosen: &Patterns) -> Result<(bool, Vec<String>), ApiError> {
    image.mirror(mirror)?;
    let topics: Vec<_> = image.topics_of(mirror).filter(|topic| chosen.matches(topic.name())).collect();
    let writable = topics.iter().filter(|topic| topic.active_link().is_none());
    Ok((!topics.is_empty(), writable.map(|topic| topic.name().to_owned()).collect()))
}

/// Finds whatever would stop it, before anything changes.
pub async fn plan(
    node: &Arc<Node>,
    request: &SwitchOverRequest,
    topics: Vec<String>,
) -> Result<SwitchoverStatus, ApiError> {
    let (image, mirror) = (node.view().image.clone(), &request.mirror_name);
    let remote = Remote::of(node, mirror)?;
    let running = write_back::running_topics(&image, mirror, &topics)?;
    if let Some(problem) = left_behind(&image, mirror, Some(&parse_patterns(&request.topic_patterns)?))? {
        return Err(
            ErrorCode::INVALID_CLUSTER_MIRROR_STATE.because(format!("{problem}, or name the topics to move"))
        );
    }
    kafka_topics(node, &remote, &running, false).await?;
    let older = older_records(node, &remote, &running).await?;
    let groups = ask_all(node, &image, (mirror, &topics), Step::ListGroups).await?.groups;
    let committed =
        Vec::from_iter(groups.iter().filter(|group| group.has_own_offsets).map(|group| group.id.clone()));
    require_group_rights(&remote, &committed).await?;
    let asked = ReadNodeMirrorState { mirror_name: mirror.clone(), ..Default::default() };
    // A round that failed keeps the list of an earlier one.
    let round =
        gather(node, asked).await.syncs.remove(GROUPS_SYNC).filter(|round| round.error_message.is_none());
    let skipped = round.unwrap_or_default().skipped;
    if let Some(item) = skipped.iter().find(|item| committed.contains(&item.name)) {
        return Err(uncommitted(&item.name, &item.reason));
    }
    let acls = Acls::read(&remote, image.cluster.cluster_id.to_string()).await?;
    let mut changes = vec![
        format!("refuse writes to {} here", some_of(&topics)),
        "write the rest of their records back, and compare the ends".to_owned(),
    ];
    changes.extend(
        committed
            .iter()
            .map(|group| format!("commit the offsets of group {} at Kafka", group.escape_debug())),
    );
    changes.push(
        "mirror them again, with Kafka's configs: the logs here are cut back to where write-back began, and copied from Kafka"
            .to_owned(),
    );
    let lifted = acls.parts_of(&topics)?.concat();
    changes.extend(
        lifted.iter().map(|acl| format!("remove the ACL {} at Kafka", acl.to_string().escape_debug())),
    );
    let notices = Vec::from_iter(members_notice(&groups).into_iter().chain(older));
    Ok(SwitchoverStatus {
        id: request.id,
        fence: FenceKind::ReadOnly,
        topics,
        is_back: true,
        changes,
        notices,
        ..Default::default()
    })
}

pub fn members_notice(groups: &[FoundGroup]) -> Option<String> {
    let running = Vec::from_iter(groups.iter().filter(|group| group.has_members).map(|group| &group.id));
    (!running.is_empty()).then(|| {
        format!(
            "groups still have members here: {}. What they commit here after the switchover is not carried over, so \
             they may read some records again",
            some_of(&running)
        )
    })
}

/// Names the new topics here that write-back should have taken on, and has not.
pub fn left_behind(
    image: &Image,
    mirror: &str,
    chosen: Option<&Patterns>,
) -> Result<Option<String>, ApiError> {
    let names = write_back::followed(image, mirror)?.into_iter().map(|topic| topic.name());
    let names = Vec::from_iter(names.filter(|name| chosen.is_none_or(|chosen| chosen.matches(name))));
    Ok((!names.is_empty()).then(|| {
        format!("new topics are not written back yet, and would stay here: {}. See `odraz mirror describe {mirror}`", some_of(&names))
    }))
}

/// A mirror keeps no more than its source, so what Kafka has deleted goes here too. That is refused unless retention
/// here was about to take it anyway.
pub async fn older_records(
    node: &Arc<Node>,
    remote: &Remote,
    topics: &[&Arc<Topic>],
) -> Result<Option<String>, ApiError> {
    let is_made =
        |topic: &&Topic| topic.write_back().is_some_and(|it| it.stage == write_back::Stage::Writing);
    let topics = Vec::from_iter(topics.iter().map(|topic| &***topic).filter(is_made));
    let names = Vec::from_iter(topics.iter().map(|topic| topic.name().to_owned()));
    let (there, mut dropped) = (ends::starts(remote, &names).await?, Vec::new());
    for ((topic, here), there) in topics.iter().zip(local_starts(node, &topics).await).zip(there) {
        let starts = topic.partitions.iter().zip(here?.into_iter().zip(there.offsets));
        let older = Vec::from_iter(
            starts.filter(|(_, (here, there))| here < there).map(|(it, (_, start))| (it.id(), start)),
        );
        if let Some((id, kafka_start)) = first_unexpired(node, remote, topic, &older).await? {
            return Err(ErrorCode::INVALID_CLUSTER_MIRROR_STATE.because(format!(
                "Kafka has deleted the records of {}-{} below offset {kafka_start}, which retention here would keep, and \
                 a switchover back would delete them here too. Save what you need of them, then delete them here with \
                 kafka-delete-records.sh, or shorten the retention here",
                topic.name(),
                id.index
            )));
        }
        dropped.extend(
            older.iter().map(|(id, start)| format!("{}-{} below offset {start}", topic.name(), id.index)),
        );
    }
    Ok((!dropped.is_empty())
        .then(|| format!("records that Kafka has already deleted go here too: {}", some_of(&dropped))))
}

/// The first of these partitions that is meant to keep a record below Kafka's start.
async fn first_unexpired(
    node: &Arc<Node>,
    remote: &Remote,
    topic: &Topic,
    kafka_starts: &[(PartitionId, i64)],
) -> Result<Option<(PartitionId, i64)>, ApiError> {
    if kafka_starts.is_empty() {
        return Ok(None);
    }
    let configs = describe_configs(&remote.source, &[topic.name()]).await?.remove(0)?;
    let configs: Properties = configs.into_iter().filter_map(|it| Some((it.name, it.value?))).collect();
    let there = TopicSettings::resolve(&configs, &Properties::new());
    let here = TopicSettings::resolve(&topic.record.configs.0, &node.settings.raw);
    // Each side counts its own bytes and segments, so a limit of size falls at other offsets.
    let is_cut_by_size = here.delete && (0..=there.retention_bytes).contains(&here.retention_bytes);
    if is_cut_by_size || !(here.delete || there.delete) {
        return Ok(None);
    }
    let (image, asked) = (node.view().image.clone(), [topic.name().to_owned()]);
    let kept_from =
        ask_all(node, &image, (&remote.source.name, &asked), Step::ReadFirstUnexpired).await?.by_partition();
    Ok(kafka_starts
        .iter()
        .copied()
        .find(|(id, start)| kept_from.get(id).is_none_or(|kept_from| kept_from < start)))
}

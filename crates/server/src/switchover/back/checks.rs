//! What would stop a switchover back, and what it would change or leave behind.

use std::sync::Arc;

use odraz_metadata::mirrors::parse_patterns;
use odraz_metadata::{Image, Topic, write_back};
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
    let skipped = gather(node, asked).await.syncs.remove(GROUPS_SYNC).unwrap_or_default().skipped;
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
    let followed = parse_patterns(&image.mirror(mirror)?.record.write_back_patterns)?;
    let names = write_back::unlinked(image, mirror, &followed)?.into_iter().map(|topic| topic.name());
    let names = Vec::from_iter(names.filter(|name| chosen.is_none_or(|chosen| chosen.matches(name))));
    Ok((!names.is_empty()).then(|| {
        format!("new topics are not written back yet, and would stay here: {}. See `odraz mirror describe {mirror}`", some_of(&names))
    }))
}

/// A mirror keeps no more than its source, so what Kafka has deleted goes here too. That is refused if the topic here
/// was set to keep it. Otherwise it was about to go anyway, and only gets a notice.
pub async fn older_records(
    node: &Node,
    remote: &Remote,
    topics: &[&Arc<Topic>],
) -> Result<Option<String>, ApiError> {
    let is_made =
        |topic: &&Topic| topic.write_back().is_some_and(|it| it.stage == write_back::Stage::Writing);
    let topics = Vec::from_iter(topics.iter().map(|topic| &***topic).filter(is_made));
    let names = Vec::from_iter(topics.iter().map(|topic| topic.name().to_owned()));
    let (there, mut dropped) = (ends::starts(remote, &names).await?, Vec::new());
    for ((topic, here), there) in topics.iter().zip(local_starts(node, &topics).await).zip(there) {
        let starts = here?.into_iter().zip(there.offsets).enumerate();
        let (name, older) = (topic.name(), Vec::from_iter(starts.filter(|(_, (here, there))| here < there)));
        let Some((index, (_, kafka_start))) = older.first() else { continue };
        let configs = describe_configs(&remote.source, &[name]).await?.remove(0)?;
        let configs: Properties = configs.into_iter().filter_map(|it| Some((it.name, it.value?))).collect();
        let at_kafka = TopicSettings::resolve(&configs, &Properties::new());
        if keeps_more(&TopicSettings::resolve(&topic.record.configs.0, &node.settings.raw), &at_kafka) {
            return Err(ErrorCode::INVALID_CLUSTER_MIRROR_STATE.because(format!(
                "Kafka has deleted the records of {name}-{index} below offset {kafka_start}, as its retention is shorter, \
                 and a switchover back would delete them here too. Save what you need of them, then delete them here or \
                 give both topics the same retention"
            )));
        }
        dropped
            .extend(older.iter().map(|(index, (_, start))| format!("{name}-{index} below offset {start}")));
    }
    Ok((!dropped.is_empty())
        .then(|| format!("records that Kafka has already deleted go here too: {}", some_of(&dropped))))
}

fn keeps_more(here: &TopicSettings, there: &TopicSettings) -> bool {
    // A negative limit means none.
    let limits = |it: &TopicSettings| {
        [it.retention_ms, it.retention_bytes].map(|limit| if it.delete { limit as u64 } else { u64::MAX })
    };
    limits(here).into_iter().zip(limits(there)).any(|(here, there)| here > there)
}

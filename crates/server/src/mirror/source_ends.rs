//! Asks the source where its partitions end at this moment, for `mirror wait`.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use odraz_replica::RemotePartition;
use odraz_settings::Patterns;
use odraz_wire::messages::metadata::MetadataResponseTopic;
use odraz_wire::mirror::SourceOffset;
use odraz_wire::{ApiError, ErrorCode, Uuid};

use super::leaders::is_same_topic;
use super::second_opinion::{self, Opinion};
use super::topic_sync::{has_ended, is_selected};
use super::{Source, gather};
use crate::cluster::rpc::ReadNodeMirrorState;
use crate::copy::{explain, list_offsets};
use crate::node::Node;

const LATEST: i64 = -1;

pub async fn source_ends(
    node: &Arc<Node>,
    mirror: &str,
    chosen: Option<&Patterns>,
) -> Result<Vec<SourceOffset>, ApiError> {
    let source = node.sources.get(node, mirror)?;
    gather(
        node,
        ReadNodeMirrorState { mirror_name: mirror.to_owned(), hurry_syncs: true, ..Default::default() },
    )
    .await;
    let image = node.view().image.clone();
    let settings = image.mirror(mirror)?.valid_settings()?;
    let is_chosen = |name: &str| chosen.is_none_or(|patterns| patterns.matches(name));
    let list = async || source.cluster.metadata(None).await.map_err(|error| source.refusal(&error));
    let mut listing = list().await?;
    // A leader that was replaced unawares would give an end that is too low.
    if second_opinion::on(&source, &Default::default()).await == Opinion::Overrules {
        source.refresh_leaders();
        listing = list().await?;
    }
    let mut listed: BTreeMap<String, MetadataResponseTopic> =
        listing.topics.into_iter().filter_map(|topic| Some((topic.name.clone()?, topic))).collect();
    let (mut targets, mut ends) = (Vec::new(), Vec::new());
    let copied = image
        .topics_of(mirror)
        .filter(|topic| is_chosen(topic.name()) && !settings.topics_exclude.matches(topic.name()));
    for (local, link) in copied.filter_map(|topic| Some((topic, topic.active_link()?))) {
        match listed.remove_entry(local.name()) {
            Some(found)
                if is_same_topic(link.source_topic_id, found.1.topic_id)
                    && !found.1.partitions.is_empty() =>
            {
                targets.push(found)
            }
            _ => ends.extend((0..local.partitions.len() as i32).map(|index| {
                end_of(
                    local.name(),
                    index,
                    Err("the source does not list this topic to the mirror".to_owned()),
                )
            })),
        }
    }
    if !has_ended(&image, mirror) {
        targets.extend(listed.into_iter().filter(|(name, _)| {
            is_chosen(name) && is_selected(settings, name) && image.topic(name).is_none()
        }));
    }
    let mut by_leader = BTreeMap::<i32, Vec<(RemotePartition, i32, i64)>>::new();
    for (name, topic) in targets {
        for partition in topic.partitions {
            let remote = RemotePartition {
                topic: name.as_str().into(),
                topic_id: Uuid::ZERO,
                index: partition.partition_index,
            };
            by_leader.entry(partition.leader_id).or_default().push((remote, -1, LATEST));
        }
    }
    ends.extend(
        join_all(by_leader.iter().map(|(leader, queries)| ask(&source, *leader, queries)))
            .await
            .into_iter()
            .flatten(),
    );
    Ok(ends)
}

async fn ask(source: &Source, leader: i32, queries: &[(RemotePartition, i32, i64)]) -> Vec<SourceOffset> {
    let answers = match leader {
        0.. => async { list_offsets(&mut source.cluster.connect_broker(leader).await?, queries).await }.await,
        _ => Ok(vec![Err(ErrorCode::LEADER_NOT_AVAILABLE); queries.len()]),
    };
    let end = |(position, (remote, ..)): (usize, &(RemotePartition, i32, i64))| {
        let found = match &answers {
            Ok(answers) => answers[position].map_err(|code| explain(code, &remote.topic, "DESCRIBE")),
            Err(error) => Err(error.to_string()),
        };
        end_of(&remote.topic, remote.index, found)
    };
    queries.iter().enumerate().map(end).collect()
}

fn end_of(topic: &str, partition_index: i32, found: Result<i64, String>) -> SourceOffset {
    let end_offset = *found.as_ref().unwrap_or(&-1);
    SourceOffset { topic_name: topic.to_owned(), partition_index, end_offset, error_message: found.err() }
}

//! The offsets of consumer groups, and the start offsets of share groups.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::future::join_all;
use odraz_coordinator::GroupShard;
use odraz_metadata::{Image, MirrorState};
use odraz_wire::ErrorCode;
use odraz_wire::messages::offset_fetch::OffsetFetchRequestGroup;
use odraz_wire::verification::Omission;

use super::look::{Drift, Look, Scene};
use crate::groups::{OFFSETS_TOPIC, SourceOffset};
use crate::mirror::source_groups::*;
use crate::node::Node;
use crate::shell::quoted;
use crate::verification::rpc::{HeldGroup, HeldOffset, VerifyOnNode};
use crate::verification::{Halt, ask_node};

pub async fn look(scene: &Scene<'_>, is_share: bool) -> Result<Look, Halt> {
    let (Scene { source, settings, .. }, mut look) = (*scene, Look::default());
    if settings.groups_include.is_empty() {
        look.omissions.push(Omission::by_rule("", "groups.include selects none"));
        return Ok(look);
    }
    let mut partitions = BTreeSet::new();
    for topic in scene.synced_topics(&mut look.omissions).await? {
        for partition in &topic.partitions {
            if partition.mirror_state() == Some(MirrorState::Failed) {
                let name = format!("{}-{}", topic.name(), partition.index);
                look.omissions.push(Omission::by_rule(name, "it has failed, and is not synced"));
            } else {
                partitions.insert((topic.name(), partition.index));
            }
        }
    }
    if partitions.is_empty() {
        return Ok(look);
    }
    look.heeds_faults = true;
    let unreachable = |error| Halt::unreachable(source, &error);
    // No broker lists a group whose coordinator is down.
    let listing = source.cluster.metadata(Some(vec![OFFSETS_TOPIC.to_owned()])).await.map_err(unreachable)?;
    if listing.topics.iter().flat_map(|topic| &topic.partitions).any(|partition| partition.leader_id < 0) {
        return Err(Halt::Passing("some of the source's groups have no coordinator".to_owned()));
    }
    for broker in source.cluster.brokers().into_keys() {
        let connection = &mut source.cluster.connect_broker(broker).await.map_err(unreachable)?;
        let mut listed =
            if is_share { list_share_groups(connection).await } else { list_groups(connection).await }?;
        listed.retain(|group| {
            settings.groups_include.matches(group) && !settings.groups_exclude.matches(group)
        });
        for chunk in listed.chunks(groups_per_step(connection)) {
            let read = match is_share {
                true => read_start_offsets(connection, chunk).await,
                false => read_offsets(connection, chunk).await,
            };
            let mut wanted = BTreeMap::new();
            for (group, offsets) in read? {
                match offsets {
                    Ok(mut offsets) => {
                        offsets.retain(|it| {
                            it.offset >= 0 && partitions.contains(&(it.topic.as_str(), it.partition))
                        });
                        wanted.extend((!offsets.is_empty()).then_some((group, offsets)));
                    }
                    Err(code) if code.is_retriable() => {
                        return Err(Halt::Passing(format!("the source cannot show its groups now ({code})")));
                    }
                    Err(code) => {
                        look.omissions.push(Omission::failure(group, format!("the source answered {code}")))
                    }
                }
            }
            let mut held = read_groups(scene.node, wanted.keys().cloned().collect()).await?;
            for (group, offsets) in wanted {
                let held = held.remove(&group).unwrap_or(HeldGroup { id: group, ..Default::default() });
                compare(scene, &held, &offsets, is_share, &mut look);
            }
        }
    }
    Ok(look)
}

fn compare(scene: &Scene<'_>, held: &HeldGroup, wanted: &[SourceOffset], is_share: bool, look: &mut Look) {
    let group = &held.id;
    if held.exists && held.is_share != is_share {
        let reason =
            "a group of the other type has this name here; delete it, or add the name to groups.exclude";
        return look.omissions.push(Omission::failure(group, reason));
    }
    if held.has_members {
        return look.omissions.push(Omission::by_rule(group, "it has members here, and owns its offsets"));
    }
    let own: BTreeMap<_, _> = held.offsets.iter().map(|it| ((it.topic.as_str(), it.partition), it)).collect();
    for SourceOffset { topic, partition, offset, leader_epoch, metadata } in wanted {
        look.item_count += 1;
        let own = own.get(&(topic.as_str(), *partition)).filter(|own| own.offset >= 0);
        let is_own_commit = own.is_some_and(|own| !own.is_synced);
        let message = match own {
            None => format!("its offset is {offset} at the source, and it has none here"),
            Some(own) if own.offset != *offset => {
                let origin = if is_own_commit { ", where it was committed" } else { "" };
                format!("its offset is {offset} at the source, and {} here{origin}", own.offset)
            }
            Some(own) if own.is_synced && (own.leader_epoch, &own.metadata) != (*leader_epoch, metadata) => {
                format!("its offset is {offset} on both sides, with another leader epoch or metadata")
            }
            Some(_) => continue,
        };
        let remedy = if is_own_commit {
            let (tool, place) = match is_share {
                true => ("kafka-share-groups.sh", topic.clone()),
                false => ("kafka-consumer-groups.sh", format!("{topic}:{partition}")),
            };
            format!(
                "to take the source's offset again: `{tool} --bootstrap-server ODRAZ:PORT --delete-offsets --group {} \
                 --topic {place}`",
                quoted(group)
            )
        } else {
            scene.describe_command()
        };
        let drift = Drift {
            kind: "group-offset",
            there: format!("{offset} {leader_epoch} {metadata}"),
            here: own
                .map(|own| format!("{} {} {}", own.offset, own.leader_epoch, own.metadata))
                .unwrap_or_default(),
            message,
            remedy,
            is_beyond_sync: is_own_commit,
        };
        look.drifts.insert(format!("{group} in {topic}-{partition}"), drift);
    }
}

/// From their coordinators. Until this cluster has any, it has no groups.
async fn read_groups(node: &Arc<Node>, groups: Vec<String>) -> Result<BTreeMap<String, HeldGroup>, Halt> {
    let (image, mut by_coordinator) = (node.view().image.clone(), BTreeMap::<i32, Vec<String>>::new());
    for group in groups {
        if let Some(partition) = node.groups.partition_of(&image, &group) {
            by_coordinator.entry(partition.leader).or_default().push(group);
        }
    }
    let mut all = BTreeMap::new();
    for (id, groups) in by_coordinator {
        let held = match id {
            ..0 => return Err(Halt::Passing("some groups have no coordinator here".to_owned())),
            _ if id == node.id() => read_own_groups(node, groups).await,
            _ => ask_node(node, id, VerifyOnNode { groups, ..Default::default() }).await?.groups,
        };
        if let Some(code) = held.iter().map(|group| group.error_code).find(|code| code.is_error()) {
            return Err(Halt::Passing(format!("node {id} cannot show its groups now ({code})")));
        }
        all.extend(held.into_iter().map(|group| (group.id.clone(), group)));
    }
    Ok(all)
}

pub async fn read_own_groups(node: &Arc<Node>, groups: Vec<String>) -> Vec<HeldGroup> {
    let read = |id: String| {
        let id_there = id.clone();
        let held = node.groups.ask(node, &id, move |shard, turn| describe(shard, id_there, turn.image));
        async move { held.await.unwrap_or_else(|error_code| HeldGroup { id, error_code, ..Default::default() }) }
    };
    join_all(groups.into_iter().map(read)).await
}

fn describe(shard: &GroupShard, id: String, image: &Image) -> Result<HeldGroup, ErrorCode> {
    let share = shard.describe_share(&id, image).map(|group| group.members.len());
    let is_share = share.is_ok();
    let member_count = share
        .or_else(|_| shard.describe_classic(&id).map(|group| group.members.len()))
        .or_else(|_| shard.describe_consumer(&id, image).map(|group| group.members.len()));
    let starts = shard.share_positions(&id).into_iter().map(|start| HeldOffset {
        topic: start.topic,
        partition: start.partition,
        offset: start.progress.start_offset,
        is_synced: start.is_synced,
        ..Default::default()
    });
    let mut offsets: Vec<HeldOffset> = starts.collect();
    let request = OffsetFetchRequestGroup { group_id: id.clone(), topics: None, ..Default::default() };
    let fetched = shard.fetch(&request, 0, image)?;
    for topic in fetched.topics {
        offsets.extend(topic.partitions.into_iter().map(|found| HeldOffset {
            topic: topic.name.clone(),
            partition: found.partition_index,
            offset: found.committed_offset,
            leader_epoch: found.committed_leader_epoch,
            metadata: found.metadata.unwrap_or_default(),
            is_synced: fetched.synced.contains(&(topic.name.clone(), found.partition_index)),
        }));
    }
    let (exists, has_members) = (member_count.is_ok(), member_count.is_ok_and(|count| count > 0));
    Ok(HeldGroup { id, error_code: ErrorCode::NONE, exists, is_share, has_members, offsets })
}

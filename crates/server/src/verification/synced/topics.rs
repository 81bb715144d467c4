//! Topic IDs, partition counts, and topics that the mirror selects but does not have.

use std::collections::BTreeMap;

use odraz_metadata::topic_admin::has_ended;
use odraz_wire::verification::Omission;

use super::look::{Drift, Look, Scene, why_unsynced};
use crate::mirror::recreated_topic;
use crate::mirror::topic_sync::is_selected;
use crate::verification::Halt;
use crate::verification::plan::is_chosen;

pub async fn look(scene: &Scene<'_>) -> Result<Look, Halt> {
    let (mirror, mut look) = (&scene.source.name, Look::default());
    let listing = scene.source.cluster.metadata(None).await;
    let listing = listing.map_err(|error| Halt::unreachable(scene.source, &error))?;
    let mut listed: BTreeMap<String, _> =
        listing.topics.into_iter().filter_map(|topic| Some((topic.name.clone()?, topic))).collect();
    for topic in scene.topics() {
        let (name, found) = (topic.name(), listed.remove(topic.name()));
        let Some(link) = topic.active_link() else {
            look.omissions.push(Omission::by_rule(name, why_unsynced(topic)));
            continue;
        };
        if let Some(code) = found.as_ref().map(|found| found.error_code).filter(|code| code.is_error()) {
            return Err(Halt::refused(code, name));
        }
        look.item_count += 1;
        let (known_id, count) = (link.source_topic_id, topic.partitions.len());
        let has_ids = found.as_ref().is_some_and(|found| !found.topic_id.is_zero() && !known_id.is_zero());
        let drift = match &found {
            None => Some(Drift {
                kind: "extra-topic",
                here: known_id.to_string(),
                message: "the source has deleted this topic, or hides it from the mirror".to_owned(),
                remedy: format!("the copy is kept; see `odraz mirror describe {mirror}`"),
                is_beyond_sync: true,
                ..Default::default()
            }),
            Some(found) if has_ids && found.topic_id != known_id => Some(Drift {
                kind: "topic-id",
                there: found.topic_id.to_string(),
                here: known_id.to_string(),
                message: format!("its ID is {} at the source, and the copy is of {known_id}", found.topic_id),
                remedy: recreated_topic(name, found.topic_id),
                is_beyond_sync: true,
            }),
            Some(found) if found.partitions.len() != count => Some(Drift {
                kind: "partition-count",
                there: found.partitions.len().to_string(),
                here: count.to_string(),
                message: format!(
                    "it has {} partitions at the source, and {count} here",
                    found.partitions.len()
                ),
                remedy: scene.describe_command(),
                is_beyond_sync: false,
            }),
            Some(_) => None,
        };
        if found.is_some() && !has_ids {
            look.omissions.push(Omission::by_rule(format!("{name}: topic ID"), "the source gave it none"));
        }
        look.drifts.extend(drift.map(|drift| (name.to_owned(), drift)));
    }
    let discovers = !has_ended(scene.image, mirror);
    look.heeds_faults = discovers;
    let source_of = |mirror: &str| scene.image.mirrors.get(mirror)?.record.source_cluster_id.as_ref();
    let is_wanted = |name: &str| is_chosen(scene.patterns, name) && is_selected(scene.settings, name);
    listed.retain(|name, _| discovers && is_wanted(name));
    for (name, found) in listed {
        let namesake = scene.image.topic(&name);
        let has_other_mirror = namesake
            .and_then(|local| local.record.link.as_ref())
            .is_some_and(|link| source_of(&link.mirror) == source_of(mirror));
        if has_other_mirror || namesake.is_some_and(|local| local.record.id == found.topic_id) {
            look.omissions
                .push(Omission::by_rule(name, "this cluster has that topic, but not through this mirror"));
            continue;
        }
        look.item_count += 1;
        let mut drift = Drift {
            kind: "missing-topic",
            there: name.clone(),
            message: "the mirror selects this topic of the source, and has no copy of it".to_owned(),
            remedy: scene.describe_command(),
            ..Default::default()
        };
        if namesake.is_some() {
            drift.remedy =
                "an unrelated topic has its name here; delete that, or add the name to topics.exclude"
                    .to_owned();
            drift.is_beyond_sync = true;
        }
        look.drifts.insert(name, drift);
    }
    Ok(look)
}

//! The source's topics that have no copy here.

use std::collections::BTreeMap;

use odraz_metadata::Topic;
use odraz_wire::readiness::Code;

use super::Case;
use super::syncs::TOPICS;
use crate::mirror::topic_sync::is_selected;
use crate::readiness::words::{counted, topics_flag};

pub(super) fn judge(case: &mut Case<'_>) {
    let (facts, settings, image) = (case.facts, case.settings, &case.facts.image);
    // Several mirrors may share a source's topics between them.
    let is_copy = |topic: &Topic| {
        let mirror = topic.record.link.as_ref().and_then(|link| image.mirrors.get(&link.mirror));
        mirror.is_some_and(|it| it.record.source_cluster_id == facts.mirror.record.source_cluster_id)
    };
    let has_copy = |name: &str| image.topic(name).is_some_and(|topic| is_copy(topic));
    let skipped = facts.syncs.get(TOPICS).into_iter().flat_map(|sync| &sync.skipped);
    let mut missing: BTreeMap<&str, String> = skipped
        .filter(|item| item.is_fault || !has_copy(&item.name))
        .map(|item| (item.name.as_str(), item.reason.clone()))
        .collect();
    let (mut uncovered, keeps_up) = (Vec::new(), case.keeps_up(TOPICS));
    for (name, count) in case.answers.into_iter().flat_map(|answers| &answers.topics) {
        let reason = match image.topic(name).filter(|topic| is_copy(topic)) {
            Some(local) if local.active_link().is_some() && local.partitions.len() < *count => {
                format!("it has {} of the source's {count} partitions", local.partitions.len())
            }
            Some(_) => continue,
            None if is_selected(settings, name) => "it has not been started".to_owned(),
            None if settings.topics_exclude.matches(name) => continue,
            None => {
                uncovered.push(name.as_str());
                continue;
            }
        };
        if !keeps_up {
            missing.entry(name).or_insert(reason);
        }
    }
    let start = |case: &Case<'_>, names: Vec<&str>| {
        let flag = topics_flag(names.into_iter()).unwrap_or_else(|| "--all --dry-run".to_owned());
        case.private(case.command("start", &flag))
    };
    let remedy = start(case, missing.keys().copied().collect());
    let things = missing.iter().map(|(name, reason)| format!("{name}: {reason}"));
    let message =
        |count| format!("The mirror should copy {} in full, and does not.", counted(count, "more topic"));
    case.report(Code::TopicsMissing, things, message, remedy);

    let remedy = start(case, uncovered.clone());
    let message = |count| {
        format!(
            "The source has {} that no mirror copies. Start each, or add it to topics.exclude.",
            counted(count, "topic")
        )
    };
    case.report(Code::TopicsNotCovered, uncovered.into_iter().map(str::to_owned), message, remedy);
}

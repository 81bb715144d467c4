//! Topic configs.

use std::collections::BTreeSet;

use odraz_metadata::Topic;
use odraz_replica::config_sync::{RetentionDelay, Selection, apply};
use odraz_wire::verification::Omission;

use super::look::{Drift, Look, Scene};
use crate::mirror::config_sync::{TOPICS_PER_CALL, read_configs};
use crate::verification::Halt;

pub async fn look(scene: &Scene<'_>) -> Result<Look, Halt> {
    let mut look = Look::default();
    let topics = scene.synced_topics(&mut look.omissions).await?;
    for chunk in topics.chunks(TOPICS_PER_CALL) {
        let names: Vec<&str> = chunk.iter().map(|topic| topic.name()).collect();
        let selections = read_configs(scene.source, scene.settings, &names).await?;
        for (topic, selection) in chunk.iter().zip(selections) {
            match selection {
                Ok(selection) => compare(scene, topic, selection, &mut look),
                Err(error) => look.omissions.push(Omission::failure(topic.name(), error.message)),
            }
        }
    }
    Ok(look)
}

fn compare(scene: &Scene<'_>, topic: &Topic, mut selection: Selection, look: &mut Look) {
    let name = |key: &str| format!("{}: {key}", topic.name());
    // How long a shorter retention has waited is known only to the sync, so none counts as overdue.
    let delay_ms = scene.settings.deletion_delay.as_millis() as i64;
    RetentionDelay::default().hold(&topic.record, &mut selection, delay_ms, 0);
    let mut expected = topic.record.clone();
    apply(&mut expected, &selection.configs, scene.settings);
    let (wanted, held) = (&expected.configs.0, &topic.record.configs.0);
    look.omissions.extend(selection.skipped.iter().map(|(key, reason)| Omission::by_rule(name(key), reason)));
    let is_skipped = |key: &&String| selection.skipped.iter().any(|(skipped, _)| skipped == *key);
    for key in BTreeSet::from_iter(wanted.keys().chain(held.keys()).filter(|key| !is_skipped(key))) {
        if wanted.contains_key(key) && !selection.configs.contains_key(key) {
            look.omissions.push(Omission::by_rule(name(key), "it is set here, and not synced"));
            continue;
        }
        look.item_count += 1;
        if wanted.get(key) != held.get(key) {
            let [there, here] = [wanted, held]
                .map(|configs| configs.get(key).map_or("not set".to_owned(), |value| format!("{value:?}")));
            let (message, remedy) =
                (format!("it is {there} at the source, and {here} here"), scene.describe_command());
            let drift = Drift { kind: "config", there, here, message, remedy, is_beyond_sync: false };
            look.drifts.insert(name(key), drift);
        }
    }
}

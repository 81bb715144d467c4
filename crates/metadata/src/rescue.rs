//! The topic that keeps the records which a cut takes out of another.

use odraz_wire::{ApiError, ErrorCode, Uuid};

use crate::topics::{add_partitions, add_topic, place};
use crate::{Draft, TopicRecord};

const PREFIX: &str = "__rescue.";
const MAX_NAME_BYTES: usize = 249;
/// The cut that follows is synced, so the rescue must be too.
const CONFIGS: [(&str, &str); 4] = [
    ("cleanup.policy", "delete"),
    ("retention.ms", "-1"),
    ("retention.bytes", "-1"),
    ("flush.messages", "1"),
];

/// A name that would be too long ends in the topic's ID instead.
pub fn rescue_topic_name(topic: &str, id: Uuid) -> String {
    let (mut name, suffix) = (format!("{PREFIX}{topic}"), format!(".{id}"));
    if name.len() > MAX_NAME_BYTES {
        name = name.chars().take(MAX_NAME_BYTES - suffix.len()).chain(suffix.chars()).collect();
    }
    name
}

pub fn is_rescue_topic(name: &str) -> bool {
    name.starts_with(PREFIX)
}

/// Creates the rescue topic with `spare_id`, or makes sure that the one which exists keeps all. Returns its ID.
pub fn ensure(draft: &mut Draft, topic_id: Uuid, spare_id: Uuid) -> Result<Uuid, ApiError> {
    let topic = draft.image().topics.get(&topic_id).cloned().ok_or(ErrorCode::UNKNOWN_TOPIC_ID)?;
    let name = rescue_topic_name(topic.name(), topic_id);
    let id = match draft.image().topic(&name) {
        Some(rescue) if rescue.partitions.iter().any(|partition| partition.is_read_only()) => {
            return Err(ErrorCode::POLICY_VIOLATION
                .because(format!("{name} is mirrored, and so takes no records; fail it over")));
        }
        Some(rescue) => rescue.record.id,
        None => {
            let replication_factor = topic.partitions.first().map_or(1, |first| first.replication_factor());
            let assignments = place(draft.image(), 1, replication_factor)?;
            let mut record = TopicRecord { id: spare_id, name, ..Default::default() };
            let min_isr = topic.record.configs.0.get_key_value("min.insync.replicas");
            record.configs.0.extend(min_isr.map(|(key, value)| (key.clone(), value.clone())));
            add_topic(draft, record)?;
            add_partitions(draft, spare_id, assignments, |_| {});
            spare_id
        }
    };
    let configs = CONFIGS.map(|(key, value)| (key.to_owned(), value.to_owned()));
    draft.edit_topic(id, |rescue| rescue.configs.0.extend(configs));
    Ok(id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_topic_name_still_gets_a_valid_one_of_its_own() {
        assert_eq!(rescue_topic_name("orders", Uuid([1; 16])), "__rescue.orders");
        let names = [1, 2].map(|byte| rescue_topic_name(&"a".repeat(MAX_NAME_BYTES), Uuid([byte; 16])));
        assert!(names.iter().all(|name| odraz_settings::validate_name("topic", name).is_ok()));
        assert_ne!(names[0], names[1]);
    }
}

//! Decisions that create and grow topics.

use odraz_settings::validate_name;
use odraz_wire::{ApiError, ErrorCode, Uuid};

use crate::{Draft, Image, NO_LEADER, PartitionRecord, Record, TopicRecord};

pub const MAX_PARTITIONS_PER_TOPIC: usize = 100_000;
const PREFERRED_REPLICATION_FACTOR: usize = 3;

/// Topics that hold a cluster's own state. They are never mirrored.
pub fn is_internal(name: &str) -> bool {
    ["__consumer_offsets", "__transaction_state", "__share_group_state", "__cluster_metadata"].contains(&name)
}

/// The replication factor of a topic that does not name one.
pub fn default_replication_factor(image: &Image, configured: Option<i16>) -> usize {
    let automatic = image.brokers.len().min(PREFERRED_REPLICATION_FACTOR);
    configured.and_then(|factor| usize::try_from(factor).ok()).unwrap_or(automatic)
}

/// Chooses the replicas of `count` new partitions.
pub fn place(image: &Image, count: usize, replication_factor: usize) -> Result<Vec<Vec<i32>>, ApiError> {
    if count > MAX_PARTITIONS_PER_TOPIC {
        let message =
            format!("{count} partitions are more than the {MAX_PARTITIONS_PER_TOPIC} that a topic may have");
        return Err(ErrorCode::INVALID_PARTITIONS.because(message));
    }
    let brokers: Vec<i32> = image.brokers.keys().copied().collect();
    if replication_factor == 0 || replication_factor > brokers.len() {
        return Err(ErrorCode::INVALID_REPLICATION_FACTOR.because(format!(
            "a replication factor of {replication_factor} is not possible with {} broker(s)",
            brokers.len()
        )));
    }
    // Topics start on different brokers, so that those with one partition spread out too.
    let first = image.topics.len();
    let replicas =
        |index| brokers.iter().cycle().skip((first + index) % brokers.len()).take(replication_factor);
    Ok((0..count).map(|index| replicas(index).copied().collect()).collect())
}

/// Adds a topic without partitions. Its incarnation is filled in here.
pub fn add_topic(draft: &mut Draft, topic: TopicRecord) -> Result<(), ApiError> {
    validate_name("topic", &topic.name).map_err(|error| ErrorCode::INVALID_TOPIC_EXCEPTION.because(error))?;
    let image = draft.image();
    if let Some(existing) = image.topic(&topic.name).or(image.topics.get(&topic.id)) {
        return Err(
            ErrorCode::TOPIC_ALREADY_EXISTS.because(format!("Topic '{}' already exists.", existing.name()))
        );
    }
    draft.put(Record::Topic(TopicRecord { incarnation: draft.next_version(), ..topic }));
    Ok(())
}

/// Appends one partition for each list of replicas. `finish` may adjust each before it is written.
pub fn add_partitions(
    draft: &mut Draft,
    topic_id: Uuid,
    assignments: Vec<Vec<i32>>,
    finish: impl Fn(&mut PartitionRecord),
) {
    let existing = draft.image().topics.get(&topic_id).map_or(0, |topic| topic.partitions.len());
    for (index, replicas) in (existing as i32..).zip(assignments) {
        let leader = replicas.first().copied().unwrap_or(NO_LEADER);
        let mut partition = PartitionRecord {
            topic_id,
            index,
            isr: replicas.clone(),
            replicas,
            leader,
            ..Default::default()
        };
        finish(&mut partition);
        draft.put(Record::Partition(partition));
    }
}

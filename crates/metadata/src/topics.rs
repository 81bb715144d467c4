//! Decisions that create and grow topics.

use std::collections::BTreeMap;

use odraz_settings::validate_name;
use odraz_wire::{ApiError, ErrorCode, Uuid};

use crate::{BrokerRecord, Draft, Image, NO_LEADER, PartitionRecord, Record, TopicRecord};

pub const MAX_PARTITIONS_PER_TOPIC: usize = 100_000;
const PREFERRED_REPLICATION_FACTOR: usize = 3;

/// Topics that hold a cluster's own state. They are never mirrored.
pub fn is_internal(name: &str) -> bool {
    ["__consumer_offsets", "__transaction_state", "__share_group_state", "__cluster_metadata"].contains(&name)
}

/// The replication factor of a topic that does not name one.
pub fn default_replication_factor(image: &Image, configured: Option<i16>) -> usize {
    configured.and_then(|factor| usize::try_from(factor).ok()).unwrap_or(wanted_internal_replicas(image))
}

/// The cluster's own topics follow its size.
pub fn wanted_internal_replicas(image: &Image) -> usize {
    image.brokers.len().min(PREFERRED_REPLICATION_FACTOR)
}

/// Chooses the replicas of `count` new partitions.
pub fn place(image: &Image, count: usize, replication_factor: usize) -> Result<Vec<Vec<i32>>, ApiError> {
    if count > MAX_PARTITIONS_PER_TOPIC {
        let message =
            format!("{count} partitions are more than the {MAX_PARTITIONS_PER_TOPIC} that a topic may have");
        return Err(ErrorCode::INVALID_PARTITIONS.because(message));
    }
    let brokers = &image.brokers;
    if replication_factor == 0 || replication_factor > brokers.len() {
        return Err(ErrorCode::INVALID_REPLICATION_FACTOR.because(format!(
            "a replication factor of {replication_factor} is not possible with {} broker(s)",
            brokers.len()
        )));
    }
    let leaders: Vec<i32> = by_alternating_racks(image)
        .into_iter()
        .map(|broker| broker.id)
        .filter(|id| image.is_active(*id))
        .collect();
    if leaders.is_empty() {
        return Err(ErrorCode::INVALID_REPLICATION_FACTOR.because("no broker is running"));
    }
    // Topics start on different brokers, so that those with one partition spread out too.
    let first = image.topics.len();
    Ok((0..count)
        .map(|index| {
            widen(
                image,
                vec![leaders[(first + index) % leaders.len()]],
                replication_factor,
                (first + index - first % leaders.len()) / leaders.len(),
            )
        })
        .collect())
}

/// Adds brokers until there are `count` replicas: running ones first, from the racks with the fewest so far.
/// `shift` varies the choice, so that a broker's partitions do not all fail over to the same neighbour.
pub(crate) fn widen(image: &Image, mut replicas: Vec<i32>, count: usize, shift: usize) -> Vec<i32> {
    let mut ring = by_alternating_racks(image);
    let first = ring.iter().position(|broker| Some(&broker.id) == replicas.first()).unwrap_or(0);
    ring.rotate_left(first);
    ring.retain(|broker| !replicas.contains(&broker.id));
    let turn = shift.checked_rem(ring.len()).unwrap_or(0);
    ring.rotate_left(turn);
    while replicas.len() < count {
        let rack_mates = |broker: &BrokerRecord| {
            replicas
                .iter()
                .filter(|id| image.brokers.get(*id).is_some_and(|other| other.rack == broker.rack))
                .count()
        };
        let free = ring.iter().filter(|broker| !replicas.contains(&broker.id));
        let Some(next) = free.min_by_key(|broker| (!image.is_active(broker.id), rack_mates(broker))) else {
            break;
        };
        replicas.push(next.id);
    }
    replicas
}

fn by_alternating_racks(image: &Image) -> Vec<&BrokerRecord> {
    let mut seen = BTreeMap::<&Option<String>, usize>::new();
    let mut brokers: Vec<_> = image
        .brokers
        .values()
        .map(|broker| (*seen.entry(&broker.rack).and_modify(|count| *count += 1).or_default(), broker))
        .collect();
    brokers.sort_by_key(|(place, broker)| (*place, &broker.rack));
    brokers.into_iter().map(|(_, broker)| broker).collect()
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
        let isr: Vec<i32> = replicas.iter().copied().filter(|id| draft.image().is_active(*id)).collect();
        let leader = isr.first().copied().unwrap_or(NO_LEADER);
        let mut partition = PartitionRecord { topic_id, index, isr, replicas, leader, ..Default::default() };
        finish(&mut partition);
        draft.put(Record::Partition(partition));
    }
}

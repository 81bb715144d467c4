//! The committed offsets of one group.

mod cuts;
mod export;
mod fetch;
mod share;
mod staged;
mod sync;

use std::collections::{BTreeMap, BTreeSet};

use odraz_metadata::{Image, Topic};

use crate::Turn;
use crate::records::{self, OffsetKey, OffsetValue};
pub use cuts::has_new_cut;
pub use export::{ExportedGroup, ExportedOffset};
pub use fetch::FetchedOffsets;
pub use share::SharePosition;
pub use staged::Marker;
pub use sync::{SourceOffset, SyncOutcome};

#[derive(Default)]
pub struct Offsets {
    group: String,
    is_of_share_group: bool,
    topics: BTreeMap<String, BTreeMap<i32, OffsetValue>>,
}

impl OffsetValue {
    /// No offset yet, for a partition of `topic`.
    pub fn blank(topic: &Topic, turn: &Turn<'_>) -> Self {
        Self {
            committed_at_ms: turn.wall_ms,
            topic_id: topic.record.id,
            topic_incarnation: topic.record.incarnation,
            ..Self::default()
        }
    }

    /// An image from before the topic was created, as a lagging node has, says nothing about it.
    fn has_lost_its_topic(&self, image: &Image) -> bool {
        let topic = image.topics.get(&self.topic_id);
        image.version >= self.topic_incarnation
            && topic.is_none_or(|topic| topic.record.incarnation != self.topic_incarnation)
    }

    fn is_mirrored(&self, image: &Image) -> bool {
        image.topics.get(&self.topic_id).is_some_and(|topic| topic.active_link().is_some())
    }
}

impl Offsets {
    pub fn new(group: &str) -> Self {
        Self { group: group.to_owned(), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.topics.is_empty()
    }

    fn get(&self, topic: &str, partition: i32) -> Option<&OffsetValue> {
        self.topics.get(topic)?.get(&partition)
    }

    fn iter(&self) -> impl Iterator<Item = (&String, i32, &OffsetValue)> {
        let topics = self.topics.iter();
        topics.flat_map(|(topic, partitions)| {
            partitions.iter().map(move |(index, value)| (topic, *index, value))
        })
    }

    pub fn apply(&mut self, topic: &str, partition: i32, value: Option<OffsetValue>) {
        let partitions = self.topics.entry(topic.to_owned()).or_default();
        match value {
            Some(value) => partitions.insert(partition, value),
            None => partitions.remove(&partition),
        };
        if partitions.is_empty() {
            self.topics.remove(topic);
        }
    }

    /// Stores or removes an offset, unless that changes nothing.
    pub fn write(&mut self, topic: &str, partition: i32, value: Option<OffsetValue>, turn: &mut Turn<'_>) {
        let value = value.map(|value| value.dated(partition, turn.image));
        if self.get(topic, partition) != value.as_ref() {
            let key = OffsetKey { group: self.group.clone(), topic: topic.to_owned(), partition };
            let record = if self.is_of_share_group { records::share_start } else { records::offset };
            turn.write(record(key, value.as_ref()));
            self.apply(topic, partition, value);
        }
    }

    /// A commit made here. It keeps the memory of the source's value.
    /// It is also later than whatever a transaction has staged.
    pub fn commit(&mut self, topic: &str, partition: i32, value: OffsetValue, turn: &mut Turn<'_>) {
        let old = self.get(topic, partition);
        let mut value = OffsetValue { source: old.and_then(|old| old.source.clone()), ..value };
        value.note_own_commit(old.is_some_and(|old| old.is_handed_back), turn.image);
        self.write(topic, partition, Some(value), turn);
    }

    pub fn remove_where(&mut self, is_over: impl Fn(&String, &OffsetValue) -> bool, turn: &mut Turn<'_>) {
        let over = self.iter().filter(|(topic, _, value)| is_over(topic, value));
        for (topic, partition) in
            over.map(|(topic, partition, _)| (topic.clone(), partition)).collect::<Vec<_>>()
        {
            self.write(&topic, partition, None, turn);
        }
    }

    fn replace_where(
        &mut self,
        replacement: impl Fn(&OffsetValue) -> Option<OffsetValue>,
        turn: &mut Turn<'_>,
    ) {
        let changes =
            self.iter().filter_map(|(topic, index, old)| Some((topic.clone(), index, replacement(old)?)));
        for (topic, partition, value) in changes.collect::<Vec<_>>() {
            self.write(&topic, partition, Some(value), turn);
        }
    }

    pub fn forget_deleted_topics(&mut self, turn: &mut Turn<'_>) {
        let image = turn.image;
        self.remove_where(|_, value| value.has_lost_its_topic(image), turn);
    }

    /// Removes the offsets of topics that no member reads, once they have been unused for `retention_ms`.
    pub fn expire(
        &mut self,
        subscribed: &BTreeSet<String>,
        empty_since_ms: i64,
        retention_ms: i64,
        turn: &mut Turn<'_>,
    ) {
        self.note_ended_mirrors(turn);
        let wall_ms = turn.wall_ms;
        let is_expired = |value: &OffsetValue| {
            if value.expires_at_ms >= 0 {
                return wall_ms >= value.expires_at_ms;
            }
            let used_at_ms = value.committed_at_ms.max(value.released_at_ms).max(empty_since_ms);
            let is_held_by_mirror = value.synced && value.released_at_ms < 0;
            !is_held_by_mirror && wall_ms.saturating_sub(used_at_ms) >= retention_ms
        };
        self.remove_where(
            |topic, value| !subscribed.contains(topic) && value.staged.is_empty() && is_expired(value),
            turn,
        );
    }
}

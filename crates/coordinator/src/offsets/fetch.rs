//! A group's part of an OffsetFetch reply.

use std::collections::BTreeSet;

use odraz_metadata::Image;
use odraz_wire::messages::offset_fetch::{
    OffsetFetchRequestTopics, OffsetFetchResponsePartitions as Partition, OffsetFetchResponseTopics as Topic,
};
use odraz_wire::{ErrorCode, Uuid};

use super::Offsets;
use crate::records::OffsetValue;

#[derive(Debug, Default, PartialEq)]
pub struct FetchedOffsets {
    pub topics: Vec<Topic>,
    /// The topics and partitions whose offset came from a source, and may lie beyond the log here.
    pub synced: BTreeSet<(String, i32)>,
    /// Those whose offset a transaction is about to change.
    unstable: BTreeSet<(String, i32)>,
}

impl FetchedOffsets {
    /// For a consumer that would rather ask again than start from an offset that is about to change.
    pub fn withhold_unstable(&mut self) {
        for Topic { name, partitions, .. } in self.topics.iter_mut().filter(|_| !self.unstable.is_empty()) {
            for found in partitions
                .iter_mut()
                .filter(|found| self.unstable.contains(&(name.clone(), found.partition_index)))
            {
                self.synced.remove(&(name.clone(), found.partition_index));
                (found.committed_offset, found.committed_leader_epoch, found.metadata) =
                    (-1, -1, Some(String::new()));
                found.error_code = ErrorCode::UNSTABLE_OFFSET_COMMIT;
            }
        }
    }

    fn push<'a>(
        &mut self,
        name: &str,
        topic_id: Uuid,
        found: impl Iterator<Item = (i32, Option<&'a OffsetValue>)>,
        error_code: ErrorCode,
    ) {
        let none = OffsetValue::default();
        let partitions = found.map(|(partition_index, value)| {
            let value = value.unwrap_or(&none);
            if value.synced {
                self.synced.insert((name.to_owned(), partition_index));
            }
            if !value.staged.is_empty() {
                self.unstable.insert((name.to_owned(), partition_index));
            }
            Partition {
                partition_index,
                committed_offset: value.offset,
                committed_leader_epoch: value.leader_epoch,
                metadata: Some(value.metadata.clone()),
                error_code,
            }
        });
        let partitions = partitions.collect();
        self.topics.push(Topic { name: name.to_owned(), topic_id, partitions });
    }
}

impl Offsets {
    pub fn fetch_all(&self) -> FetchedOffsets {
        let mut fetched = FetchedOffsets::default();
        for (name, partitions) in &self.topics {
            let mut committed = partitions.iter().filter(|(_, value)| !value.is_placeholder()).peekable();
            if let Some(topic_id) = committed.peek().map(|(_, value)| value.topic_id) {
                fetched.push(
                    name,
                    topic_id,
                    committed.map(|(index, value)| (*index, Some(value))),
                    ErrorCode::NONE,
                );
            }
        }
        fetched
    }

    /// A partition without a commit is answered too, with -1.
    pub fn fetch(&self, wanted: &[OffsetFetchRequestTopics], by_id: bool, image: &Image) -> FetchedOffsets {
        let mut fetched = FetchedOffsets::default();
        // A repeated partition is answered once, or a small request could ask for its metadata without end.
        let mut seen = BTreeSet::new();
        for topic in wanted {
            let (name, error_code) = match image.topics.get(&topic.topic_id) {
                _ if !by_id => (&*topic.name, ErrorCode::NONE),
                Some(known) => (known.name(), ErrorCode::NONE),
                None => ("", ErrorCode::UNKNOWN_TOPIC_ID),
            };
            let found = topic.partition_indexes.iter().map(|&index| (index, self.get(name, index)));
            let found = found.filter(|(index, value)| value.is_none() || seen.insert((name, *index)));
            fetched.push(name, topic.topic_id, found, error_code);
        }
        fetched
    }
}

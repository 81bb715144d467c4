//! A change in the making: the records so far, and the image that they would give.

use odraz_wire::Uuid;

use crate::image::encode_command;
use crate::{ClusterRecord, Image, PartitionId, PartitionRecord, Record, TopicRecord};

#[derive(Debug)]
pub struct Draft {
    image: Image,
    records: Vec<Record>,
}

impl Draft {
    pub fn new(image: &Image) -> Self {
        Self { image: image.clone(), records: Vec::new() }
    }

    pub fn image(&self) -> &Image {
        &self.image
    }

    /// The version that the image will have once this change is applied.
    pub fn next_version(&self) -> u64 {
        self.image.version + 1
    }

    pub fn put(&mut self, record: Record) {
        self.image.apply(record.clone());
        self.records.push(record);
    }

    pub fn edit_cluster(&mut self, edit: impl FnOnce(&mut ClusterRecord)) {
        if let Some(cluster) = edited(&self.image.cluster, edit) {
            self.put(Record::Cluster(cluster));
        }
    }

    /// Writes the topic if `edit` changes it, and says whether it did.
    pub fn edit_topic(&mut self, id: Uuid, edit: impl FnOnce(&mut TopicRecord)) -> bool {
        let Some(edited) = self.image.topics.get(&id).and_then(|topic| edited(&topic.record, edit)) else {
            return false;
        };
        self.put(Record::Topic(edited));
        true
    }

    /// Writes the partition if `edit` changes it, and says whether it did.
    pub fn edit_partition(&mut self, id: PartitionId, edit: impl FnOnce(&mut PartitionRecord)) -> bool {
        let Some(edited) = self.image.partition(id).and_then(|partition| edited(&**partition, edit)) else {
            return false;
        };
        self.put(Record::Partition(edited));
        true
    }

    /// [`Self::edit_partition`] for each partition of a topic.
    pub fn edit_partitions(&mut self, topic_id: Uuid, mut edit: impl FnMut(&mut PartitionRecord)) -> bool {
        let count = self.image.topics.get(&topic_id).map_or(0, |topic| topic.partitions.len());
        (0..count as i32)
            .filter(|&index| self.edit_partition(PartitionId { topic_id, index }, &mut edit))
            .count()
            > 0
    }

    /// The command for the metadata log. It is empty if nothing changed.
    pub fn into_command(self) -> Vec<u8> {
        if self.records.is_empty() { Vec::new() } else { encode_command(self.records) }
    }
}

pub(crate) fn edited<T: Clone + PartialEq>(original: &T, edit: impl FnOnce(&mut T)) -> Option<T> {
    let mut copy = original.clone();
    edit(&mut copy);
    (copy != *original).then_some(copy)
}

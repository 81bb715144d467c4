//! A group's offsets as write-back takes them to another cluster.

use std::collections::BTreeSet;

use super::Offsets;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ExportedGroup {
    pub id: String,
    pub has_members: bool,
    pub is_share: bool,
    /// A transaction is about to change one of the offsets.
    pub is_unstable: bool,
    pub offsets: Vec<ExportedOffset>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ExportedOffset {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    pub metadata: String,
    /// It came from a mirror's source, and the group has not committed here since.
    pub is_synced: bool,
}

impl Offsets {
    /// `None` if the group has nothing in these topics.
    pub fn export(&self, id: &str, has_members: bool, topics: &BTreeSet<String>) -> Option<ExportedGroup> {
        let values = || self.iter().filter(|(topic, ..)| topics.contains(*topic));
        let committed = values().filter(|(.., value)| value.offset >= 0);
        let offsets = Vec::from_iter(committed.map(|(topic, partition, value)| ExportedOffset {
            topic: topic.clone(),
            partition,
            offset: value.offset,
            metadata: value.metadata.clone(),
            is_synced: value.synced,
        }));
        let is_unstable = values().any(|(.., value)| !value.staged.is_empty());
        (is_unstable || !offsets.is_empty()).then(|| ExportedGroup {
            id: id.to_owned(),
            has_members,
            is_share: self.is_of_share_group,
            is_unstable,
            offsets,
        })
    }
}

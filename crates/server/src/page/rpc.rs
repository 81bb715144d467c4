//! The call between nodes.

use odraz_wire::prelude::*;

wire_api! { ReadNodeGroups: ReadNodeGroups => NodeGroups, key 21132, versions 0..=0, flexible 0 }

wire_struct! {
    /// Asks a coordinator where its synced groups stand. The ends travel, as there are fewer of them than of offsets.
    pub struct ReadNodeGroups {
        topics: Vec<TopicEnds>,
    }
}

wire_struct! {
    pub struct TopicEnds {
        name: String,
        /// The copy's high watermarks by partition, with -1 for unknown.
        ends: Vec<i64>,
    }
}

wire_struct! {
    pub struct NodeGroups {
        groups: Vec<GroupStanding>,
        /// Some of its groups could not be read.
        is_incomplete: bool,
    }
}

wire_struct! {
    pub struct GroupStanding {
        name: String,
        /// The first few.
        topics: Vec<String>,
        topic_count: i32,
        partition_count: i32,
        /// Offsets between the group and the copy's end, or -1.
        unread: i64,
        /// Offsets that the group has passed at the source and that the copy lacks, or -1.
        ahead: i64,
    }
}

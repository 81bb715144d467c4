//! What is stored in the metadata log. Each record replaces the whole of one entity.
//!
//! These layouts are a stored format. A field may only be added with a tag, and a kind only with a new number.

use std::fmt;

use odraz_settings::{Properties, is_secret};
use odraz_wire::mirror::OffsetRange;
use odraz_wire::prelude::*;
use odraz_wire::{DecodeError, Decoder, Encoder, Wire, wire_enum};

use crate::{DesiredState, LocalEpoch, MirrorState, SourceEpoch};

pub const NO_LEADER: i32 = -1;

wire_enum! {
    pub enum Record {
        Cluster(ClusterRecord) = 0,
        Broker(BrokerRecord) = 1,
        Topic(TopicRecord) = 2,
        Partition(PartitionRecord) = 3,
        RemoveTopic(RemoveTopicRecord) = 4,
        Mirror(MirrorRecord) = 5,
        RemoveMirror(RemoveMirrorRecord) = 6,
    }
}

wire_struct! {
    pub struct ClusterRecord {
        cluster_id: Uuid,
    }
}

wire_struct! {
    pub struct BrokerRecord {
        id: i32,
        /// Rises with each start of the broker.
        epoch: i64,
        rack: Option<String>,
        endpoints: Vec<Endpoint>,
    }
}

wire_struct! {
    pub struct Endpoint {
        listener: String,
        host: String,
        port: u16,
    }
}

wire_struct! {
    pub struct TopicRecord {
        id: Uuid,
        name: String,
        /// The image version that created it. A topic that is deleted and mirrored again has the same ID.
        incarnation: u64,
        configs: Configs,
        link: Option<Link>,
    }
}

wire_struct! {
    /// What makes a topic a mirror topic.
    pub struct Link {
        mirror: String,
        desired: DesiredState,
        /// Zero if the source has no topic IDs.
        source_topic_id: Uuid,
        /// The configs that came from the source, and go when it drops them.
        synced_keys: Vec<String>,
        /// The clusters that the records pass on their way here, nearest first.
        upstream_cluster_ids: Vec<String>,
    }
}

wire_struct! {
    pub struct PartitionRecord {
        topic_id: Uuid,
        index: i32,
        replicas: Vec<i32>,
        isr: Vec<i32>,
        leader: i32 = NO_LEADER,
        leader_epoch: LocalEpoch,
        /// Present if the topic has a link.
        progress: Option<Progress>,
    }
}

wire_struct! {
    /// The slow-changing facts about one mirrored partition. Offsets and lag are never stored here.
    pub struct Progress {
        state: MirrorState,
        /// Why the partition is FAILED.
        error: Option<String>,
        warning: Option<String>,
        /// Where to begin, as a ListOffsets timestamp.
        start_timestamp: i64,
        /// What `start_timestamp` came to, or -1 during alignment. Nothing below it counts as missed.
        start_offset: i64 = -1,
        started_at_ms: i64,
        /// The highest epoch known of the source.
        source_epoch: SourceEpoch = SourceEpoch::UNKNOWN,
        /// Offsets that were never copied.
        skipped: Vec<OffsetRange>,
    }
}

wire_struct! {
    pub struct RemoveTopicRecord {
        id: Uuid,
    }
}

wire_struct! {
    pub struct MirrorRecord {
        name: String,
        configs: Configs,
        /// Recorded at first contact, and checked on every later connection.
        source_cluster_id: Option<String>,
        /// What `serve --mirror` last asked for, so that the same line does not undo a later `mirror alter`.
        startup_configs: Configs,
        /// The `topics.include` that discovery has been through. Topics that appear later are copied whole,
        /// whatever `start.from` says.
        discovered_include: Option<String>,
    }
}

wire_struct! {
    pub struct RemoveMirrorRecord {
        name: String,
    }
}

/// Stored settings, whose `Debug` hides secrets.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Configs(pub Properties);

wire_struct! {
    struct ConfigEntry {
        key: String,
        /// Bytes, as a certificate chain can be longer than a string may be.
        value: Bytes,
    }
}

impl Wire for Configs {
    fn encode(&self, encoder: &mut Encoder) {
        let entry =
            |(key, value): (&String, &String)| ConfigEntry { key: key.clone(), value: value.clone().into() };
        self.0.iter().map(entry).collect::<Vec<_>>().encode(encoder);
    }

    fn decode(decoder: &mut Decoder) -> Result<Self, DecodeError> {
        let entries = Vec::<ConfigEntry>::decode(decoder)?.into_iter();
        Ok(Self(
            entries.map(|entry| (entry.key, String::from_utf8_lossy(&entry.value).into_owned())).collect(),
        ))
    }
}

impl fmt::Debug for Configs {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = self.0.iter().map(|(key, value)| (key, if is_secret(key) { "[hidden]" } else { value }));
        formatter.debug_map().entries(shown).finish()
    }
}

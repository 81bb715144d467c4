//! What is stored in the metadata log. Each record replaces the whole of one entity.
//!
//! These layouts are a stored format. A field may only be added with a tag, and a kind only with a new number.

use std::fmt;

use odraz_settings::{Properties, is_secret};
use odraz_wire::acl::AclRecord;
use odraz_wire::mirror::{ClampedOffset, OffsetRange, TransactionsAtEnd};
use odraz_wire::prelude::*;
use odraz_wire::{DecodeError, Decoder, Encoder, Wire, wire_enum};

use crate::switchover::{Fence, Switchover};
use crate::synchrony::InSyncMirrors;
use crate::write_back::WriteBack;
use crate::{BrokerState, DesiredState, LocalEpoch, MirrorState, SourceEpoch};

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
        Remains(RemainsRecord) = 7,
        /// A broker has started, and leads the partitions that it alone stores, in a new epoch. This stands for
        /// a record of each, so that a node with many partitions can start on a full disk.
        Restart(BrokerId) = 8,
        RemoveBroker(BrokerId) = 9,
        GroupConfigs(GroupConfigsRecord) = 10,
        Scram(ScramRecord) = 11,
        /// It goes once it is neither local nor any mirror's.
        Acl(AclRecord) = 12,
        /// The ACLs of this mirror become local. One record stands for all, so that a failover stays small.
        AdoptAcls(MirrorName) = 13,
        BrokerConfigs(BrokerConfigsRecord) = 14,
    }
}

wire_struct! {
    pub struct ClusterRecord {
        cluster_id: Uuid,
        /// The first producer ID that no node has reserved, or 0 before the first reservation.
        next_producer_id: i64,
        feature_level: i16,
        /// Elections and leaders must agree on these, so they do not come from each node's own file.
        default_min_isr: i32 = 1,
        default_unclean_election: bool,
        /// What `serve --mirror` had asked for, if that mirror has been failed over and deleted.
        retired_startup_configs: Configs,
    }
}

wire_struct! {
    pub struct BrokerRecord {
        id: i32,
        /// Rises with each start of the broker.
        epoch: i64,
        rack: Option<String>,
        endpoints: Vec<Endpoint>,
        /// Random for each start, and for each data folder.
        incarnation: Uuid,
        directory_id: Uuid,
        state: BrokerState,
        max_feature_level: i16,
    }
}

wire_struct! {
    pub struct BrokerId {
        id: i32,
    }
}

wire_struct! {
    pub struct MirrorName {
        name: String,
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
        /// What the switchovers of other clusters' mirrors have done to it.
        fence: Fence => tag(0),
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
        /// For the failover report.
        clamped: Vec<ClampedOffset>,
        /// Those of a writable topic when it was started, in case that is taken back.
        configs_before: Configs => tag(0),
        /// Only while the topic is writable here.
        write_back: Option<WriteBack> => tag(1),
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
        /// Present if the partition is mirrored, or ever was.
        progress: Option<Progress>,
        /// Out of sync, yet sure to hold every committed record.
        eligible: Vec<i32>,
        /// Were trusted until they may have lost records, and have not caught up since.
        doubted: Vec<i32>,
        /// Running brokers that cannot open their copy.
        offline: Vec<i32>,
        /// Collected while no replica is trusted.
        log_ends: Vec<LogEnd>,
        /// `replicas` has both the old and the new ones meanwhile.
        reassignment: Option<Reassignment>,
        /// The cuts that a group's offset may have missed. Their offsets rise with their epochs.
        cuts: Vec<Cut> => tag(0),
        /// A replica that owes one takes no part in anything, whatever its role.
        owed_cuts: Vec<OwedCut> => tag(1),
        insync_mirrors: InSyncMirrors => tag(2),
    }
}

wire_struct! {
    /// The log was brought back to where it agrees with a source's.
    pub struct Cut {
        /// The leader epoch that began with it.
        epoch: LocalEpoch,
        offset: i64,
        /// The topic was writable before, so its groups' offsets go back to the mirror.
        hands_back: bool,
        /// It ended a drill: the source has nothing that was written here since the failover.
        undoes_failover: bool,
        /// The same records come back to the same offsets.
        moves_no_group: bool => tag(0),
    }
}

wire_struct! {
    pub struct OwedCut {
        broker: i32,
        /// That of the latest cut. `offset` is the lowest of those that the broker has yet to make.
        epoch: LocalEpoch,
        offset: i64,
        /// The broker has fetched a fresh copy, which is to replace its log.
        has_fresh_copy: bool,
    }
}

wire_struct! {
    pub struct LogEnd {
        broker: i32,
        /// That of the last batch, and where it begins.
        epoch: i32,
        epoch_start: i64,
        offset: i64,
    }
}

wire_struct! {
    pub struct Reassignment {
        original: Vec<i32>,
        target: Vec<i32>,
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
        /// Why it had failed when its failover began.
        earlier_failure: Option<String>,
        /// The source's end when contact was last lost. It outlives a restart of the leader.
        last_sighting: Option<Sighting>,
        /// Set once, by the first step of a failover.
        stop: Option<Stop>,
        /// Present until a log that has data is cut to where it agrees with the source's.
        alignment: Option<Alignment> => tag(0),
    }
}

wire_struct! {
    pub struct Alignment {
        /// The leader epoch in which it began, which tells it from others.
        epoch: LocalEpoch,
        /// Records that the source lacks may be moved to the rescue topic.
        may_cut: bool,
        /// A failover then has nothing to close, and only takes the start back.
        was_writable: bool,
        /// `stop` is where a copy of this same source ended.
        stop_is_of_source: bool,
        /// No person has asked for it.
        is_automatic: bool,
        /// What differs from the source's bytes has been written back there, and so needs no rescue.
        is_written_back: bool => tag(0),
    }
}

wire_struct! {
    pub struct Sighting {
        source_end: i64,
        at_ms: i64,
    }
}

wire_struct! {
    /// Where a failover ended the copy.
    pub struct Stop {
        last_mirror_epoch: SourceEpoch = SourceEpoch::UNKNOWN,
        /// The first offset that was not copied.
        last_mirror_offset: i64 = -1,
        /// The leader epoch and the time of the closing records.
        epoch: LocalEpoch,
        at_ms: i64,
        /// The source's end as of the last contact, and when that was.
        source_end: i64 = -1,
        source_seen_at_ms: i64 = -1,
        transactions: TransactionsAtEnd,
    }
}

wire_struct! {
    pub struct RemoveTopicRecord {
        id: Uuid,
    }
}

wire_struct! {
    /// The folders of a deleted topic.
    pub struct RemainsRecord {
        topic_id: Uuid,
        incarnation: u64,
        name: String,
        partition_count: i32,
        /// Those that have yet to remove them. With the last one the record goes.
        brokers: Vec<i32>,
    }
}

impl RemainsRecord {
    pub fn key(&self) -> (Uuid, u64) {
        (self.topic_id, self.incarnation)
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
        /// Whether one of its topics has been failed over and then deleted.
        had_stopped_topic: bool => tag(0),
        /// The latest, running or ended.
        switchover: Option<Switchover> => tag(1),
        /// Topics that are created here and match are written back too.
        write_back_patterns: Vec<String> => tag(2),
    }
}

wire_struct! {
    pub struct RemoveMirrorRecord {
        name: String,
    }
}

wire_struct! {
    /// Without configs, the record goes. It does not depend on whether the group exists.
    pub struct GroupConfigsRecord {
        group: String,
        configs: Configs,
    }
}

wire_struct! {
    /// What was set while the brokers ran. Without configs, or with its broker, the record goes.
    pub struct BrokerConfigsRecord {
        /// -1 for the default of all brokers.
        broker: i32,
        configs: Configs,
    }
}

wire_struct! {
    /// Without credentials, the record goes.
    pub struct ScramRecord {
        user: String,
        credentials: Vec<ScramCredential>,
    }
}

wire_struct! {
    /// What RFC 5802 has a server keep. It is not enough to log in with.
    pub struct ScramCredential {
        /// Kafka's code: 1 for SHA-256, 2 for SHA-512.
        mechanism: i8,
        iterations: i32,
        salt: Bytes,
        stored_key: Bytes,
        server_key: Bytes,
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

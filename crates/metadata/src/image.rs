//! The cluster's metadata at one point of the log. Cloning is cheap, and shares what did not change.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use imbl::OrdMap;
use odraz_settings::{GroupSettings, MirrorSettings, SettingsError};
use odraz_wire::{ApiError, DecodeError, Decoder, ErrorCode, Uuid, Wire};

use crate::acls::Acls;
use crate::cluster::FEATURE_LEVEL;
use crate::records::*;
use crate::{BrokerState, DesiredState, MirrorState};

/// The first field of every command and snapshot.
const FORMAT_VERSION: i16 = 1;

#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error("the metadata has format {0}, which a newer Odraz wrote; run that release")]
    Newer(i16),
    #[error("the metadata has a record of kind {0}, which a newer Odraz wrote; run that release")]
    NewerRecord(i16),
    #[error(
        "the cluster is at feature level {0}, and this release knows only {FEATURE_LEVEL}; run the newer release"
    )]
    NewerLevel(i16),
    #[error("the metadata cannot be read: {0}")]
    Unreadable(#[from] DecodeError),
}

/// The records of a command or a snapshot. A higher feature level may bring fields that this release would drop.
pub fn decode_command(command: &[u8]) -> Result<Vec<Record>, FormatError> {
    let mut decoder = Decoder::new(Bytes::copy_from_slice(command), 0, true);
    let records = match i16::decode(&mut decoder)? {
        FORMAT_VERSION => Vec::<Record>::from_bytes(decoder.into_rest()).map_err(|error| match error {
            DecodeError::UnknownVariant(kind) => FormatError::NewerRecord(kind),
            other => other.into(),
        })?,
        other => return Err(FormatError::Newer(other)),
    };
    let newer_level = records.iter().find_map(|record| match record {
        Record::Cluster(cluster) if cluster.feature_level > FEATURE_LEVEL => Some(cluster.feature_level),
        _ => None,
    });
    newer_level.map_or(Ok(records), |level| Err(FormatError::NewerLevel(level)))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct PartitionId {
    pub topic_id: Uuid,
    pub index: i32,
}

#[derive(Debug, Clone, Default)]
pub struct Image {
    /// The number of commands applied.
    pub version: u64,
    pub cluster: ClusterRecord,
    pub brokers: OrdMap<i32, BrokerRecord>,
    pub topics: OrdMap<Uuid, Arc<Topic>>,
    pub topic_ids: OrdMap<String, Uuid>,
    pub mirrors: OrdMap<String, Arc<Mirror>>,
    pub remains: OrdMap<(Uuid, u64), RemainsRecord>,
    pub group_configs: OrdMap<String, GroupConfigsRecord>,
    pub broker_configs: OrdMap<i32, BrokerConfigsRecord>,
    pub users: OrdMap<String, ScramRecord>,
    pub acls: Acls,
}

#[derive(Debug, Clone)]
pub struct Topic {
    pub record: TopicRecord,
    pub partitions: Vec<Arc<PartitionRecord>>,
}

#[derive(Debug)]
pub struct Mirror {
    pub record: MirrorRecord,
    /// Stored settings were valid when they were written. Should they not be now, only this mirror stops.
    pub settings: Result<MirrorSettings, SettingsError>,
}

impl PartitionRecord {
    pub fn id(&self) -> PartitionId {
        PartitionId { topic_id: self.topic_id, index: self.index }
    }

    /// Whether this replica is sure to hold every committed record.
    pub fn is_trusted(&self, broker: i32) -> bool {
        self.isr.contains(&broker) || self.eligible.contains(&broker)
    }

    /// Whether no replica is trusted, so that the next leader is chosen by the length of its log.
    pub fn compares_logs(&self) -> bool {
        self.isr.is_empty() && self.eligible.is_empty()
    }

    /// As in Kafka, the replicas that a reassignment brings count only once it has ended.
    pub fn replication_factor(&self) -> usize {
        self.reassignment.as_ref().map_or(self.replicas.len(), |moving| moving.original.len())
    }

    /// The replicas that a reassignment has brought.
    pub fn adding(&self) -> Vec<i32> {
        self.reassignment.as_ref().map(|moving| self.replicas_outside(&moving.original)).unwrap_or_default()
    }

    /// The replicas that a reassignment will take away.
    pub fn removing(&self) -> Vec<i32> {
        self.reassignment.as_ref().map(|moving| self.replicas_outside(&moving.target)).unwrap_or_default()
    }

    fn replicas_outside(&self, others: &[i32]) -> Vec<i32> {
        self.replicas.iter().copied().filter(|id| !others.contains(id)).collect()
    }

    /// Whether it is mirrored, and has not finished a failover.
    pub fn is_read_only(&self) -> bool {
        self.mirror_state().is_some_and(|state| state != MirrorState::Stopped)
    }

    pub fn owed_cut(&self, broker: i32) -> Option<&OwedCut> {
        self.owed_cuts.iter().find(|owed| owed.broker == broker)
    }

    /// Present while its log may have records that the source lacks.
    pub fn alignment(&self) -> Option<&Alignment> {
        self.progress.as_ref()?.alignment.as_ref()
    }

    pub fn mirror_state(&self) -> Option<MirrorState> {
        self.progress.as_ref().map(|progress| progress.state)
    }
}

impl Topic {
    pub fn name(&self) -> &str {
        &self.record.name
    }

    pub fn partition(&self, index: i32) -> Option<&Arc<PartitionRecord>> {
        self.partitions.get(usize::try_from(index).ok()?)
    }

    /// The link, unless the topic has been stopped.
    pub fn active_link(&self) -> Option<&Link> {
        self.record.link.as_ref().filter(|link| link.desired != DesiredState::Stopped)
    }
}

impl Mirror {
    pub fn valid_settings(&self) -> Result<&MirrorSettings, ApiError> {
        self.settings.as_ref().map_err(|error| {
            let name = &self.record.name;
            ErrorCode::INVALID_CONFIG.because(format!("{error}; correct it with `odraz mirror alter {name}`"))
        })
    }
}

impl BrokerRecord {
    pub fn endpoint(&self, listener: &str) -> Option<&Endpoint> {
        self.endpoints.iter().find(|endpoint| endpoint.listener == listener)
    }
}

impl Image {
    pub fn is_active(&self, broker: i32) -> bool {
        self.brokers.get(&broker).is_some_and(|broker| broker.state == BrokerState::Active)
    }

    pub fn active_brokers(&self) -> impl Iterator<Item = &BrokerRecord> {
        self.brokers.values().filter(|broker| broker.state == BrokerState::Active)
    }

    /// The replicas that cannot serve now.
    pub fn offline_replicas(&self, partition: &PartitionRecord) -> Vec<i32> {
        partition
            .replicas
            .iter()
            .copied()
            .filter(|id| !self.is_active(*id) || partition.offline.contains(id))
            .collect()
    }

    pub fn topic(&self, name: &str) -> Option<&Arc<Topic>> {
        self.topics.get(self.topic_ids.get(name)?)
    }

    pub fn partition(&self, id: PartitionId) -> Option<&Arc<PartitionRecord>> {
        self.topics.get(&id.topic_id)?.partition(id.index)
    }

    pub fn topics_by_name(&self) -> impl Iterator<Item = &Arc<Topic>> {
        self.topic_ids.values().filter_map(|id| self.topics.get(id))
    }

    /// The topics of one mirror by name, stopped ones included.
    pub fn topics_of<'a>(&'a self, mirror: &'a str) -> impl Iterator<Item = &'a Arc<Topic>> {
        self.topics_by_name()
            .filter(move |topic| topic.record.link.as_ref().is_some_and(|link| link.mirror == mirror))
    }

    pub fn mirror(&self, name: &str) -> Result<&Arc<Mirror>, ApiError> {
        self.mirrors.get(name).ok_or_else(|| {
            ErrorCode::UNKNOWN_CLUSTER_MIRROR.because(format!(
                "there is no mirror named {name:?}; `odraz mirror list` shows those that exist"
            ))
        })
    }

    /// The node's settings, with those that the group has set for itself.
    pub fn group_settings<'a>(&self, group: &str, node: &'a GroupSettings) -> Cow<'a, GroupSettings> {
        let own = self.group_configs.get(group);
        own.map_or(Cow::Borrowed(node), |own| Cow::Owned(node.with_configs(&own.configs.0)))
    }

    /// Applies a command of the metadata log, or a snapshot to an empty image.
    pub fn replay(&mut self, version: u64, command: &[u8]) -> Result<(), FormatError> {
        decode_command(command)?.into_iter().for_each(|record| self.apply(record));
        self.version = version;
        Ok(())
    }

    pub fn snapshot(&self) -> Vec<u8> {
        let mut records = vec![Record::Cluster(self.cluster.clone())];
        records.extend(self.brokers.values().cloned().map(Record::Broker));
        records.extend(self.mirrors.values().map(|mirror| Record::Mirror(mirror.record.clone())));
        records.extend(self.remains.values().cloned().map(Record::Remains));
        records.extend(self.group_configs.values().cloned().map(Record::GroupConfigs));
        records.extend(self.broker_configs.values().cloned().map(Record::BrokerConfigs));
        records.extend(self.users.values().cloned().map(Record::Scram));
        records.extend(self.acls.iter().cloned().map(Record::Acl));
        for topic in self.topics.values() {
            records.push(Record::Topic(topic.record.clone()));
            records.extend(topic.partitions.iter().map(|partition| Record::Partition((**partition).clone())));
        }
        encode_command(records)
    }

    pub(crate) fn apply(&mut self, record: Record) {
        match record {
            Record::Cluster(cluster) => self.cluster = cluster,
            Record::Broker(broker) => drop(self.brokers.insert(broker.id, broker)),
            Record::RemoveBroker(BrokerId { id }) => {
                self.brokers.remove(&id);
                self.broker_configs.remove(&id);
            }
            Record::BrokerConfigs(record) if record.configs.0.is_empty() => {
                drop(self.broker_configs.remove(&record.broker))
            }
            Record::BrokerConfigs(record) => drop(self.broker_configs.insert(record.broker, record)),
            Record::Restart(BrokerId { id }) => {
                for topic in self.topics.clone().values() {
                    for partition in topic.partitions.iter().filter(|partition| partition.replicas == [id]) {
                        let mut partition = PartitionRecord { offline: Vec::new(), ..(**partition).clone() };
                        crate::elections::lead_alone(&mut partition, id);
                        self.apply(Record::Partition(partition));
                    }
                }
            }
            Record::Topic(record) => {
                self.topic_ids.insert(record.name.clone(), record.id);
                let partitions =
                    self.topics.get(&record.id).map(|old| old.partitions.clone()).unwrap_or_default();
                self.topics.insert(record.id, Arc::new(Topic { record, partitions }));
            }
            Record::Partition(partition) => {
                let Some(topic) = self.topics.get_mut(&partition.topic_id) else { return };
                let partitions = &mut Arc::make_mut(topic).partitions;
                match partitions.get_mut(partition.index as usize) {
                    Some(slot) => *slot = Arc::new(partition),
                    None => partitions.push(Arc::new(partition)),
                }
            }
            Record::RemoveTopic(RemoveTopicRecord { id }) => {
                if let Some(topic) = self.topics.remove(&id) {
                    self.topic_ids.remove(topic.name());
                }
            }
            Record::Remains(remains) if remains.brokers.is_empty() => {
                drop(self.remains.remove(&remains.key()))
            }
            Record::Remains(remains) => drop(self.remains.insert(remains.key(), remains)),
            Record::GroupConfigs(record) if record.configs.0.is_empty() => {
                drop(self.group_configs.remove(&record.group))
            }
            Record::GroupConfigs(record) => drop(self.group_configs.insert(record.group.clone(), record)),
            Record::Scram(record) if record.credentials.is_empty() => drop(self.users.remove(&record.user)),
            Record::Scram(record) => drop(self.users.insert(record.user.clone(), record)),
            Record::Acl(record) => self.acls.put(record),
            Record::AdoptAcls(MirrorName { name }) => self.acls.adopt(&name),
            Record::Mirror(record) => {
                let settings = MirrorSettings::parse_stored(&record.configs.0);
                self.mirrors.insert(record.name.clone(), Arc::new(Mirror { record, settings }));
            }
            Record::RemoveMirror(RemoveMirrorRecord { name }) => drop(self.mirrors.remove(&name)),
        }
    }
}

pub(crate) fn encode_command(records: Vec<Record>) -> Vec<u8> {
    [FORMAT_VERSION.to_bytes(), records.to_bytes()].concat()
}

//! Decisions that create, grow and delete topics at a user's request. A refusal leaves the draft as it was.

use std::collections::{BTreeMap, BTreeSet};

use odraz_settings::{Properties, validate_name, validate_topic_configs};
use odraz_wire::messages::create_partitions::CreatePartitionsTopic;
use odraz_wire::messages::create_topics::CreatableTopic;
use odraz_wire::{ApiError, ErrorCode, Uuid};

use crate::topics::{add_partitions, add_topic, default_replication_factor, is_internal, place};
use crate::{
    Configs, Draft, Image, MirrorRecord, MirrorState, Record, RemainsRecord, RemoveTopicRecord, Topic,
    TopicRecord,
};

/// Kafka's limit.
pub const MAX_PARTITIONS_PER_REQUEST: usize = 10_000;
/// Mirrors may go beyond this, as a copy has to be whole.
pub const MAX_PARTITIONS_PER_CLUSTER: usize = 200_000;

/// What a topic gets if its request says -1.
#[derive(Debug, Clone, Copy)]
pub struct Defaults {
    pub partitions: i32,
    pub replication_factor: Option<i16>,
}

impl Defaults {
    /// Refuses a request that is too large as a whole.
    pub fn check_total(self, topics: &[CreatableTopic]) -> Result<(), ApiError> {
        let count = |topic: &CreatableTopic| match (topic.assignments.len(), topic.num_partitions) {
            (0, -1) => self.partitions.max(0) as usize,
            (0, given) => given.max(0) as usize,
            (assigned, _) => assigned,
        };
        check_request_size(topics.iter().map(count).fold(0, usize::saturating_add))
    }
}

/// Creates and grows the topics of one request, with one pass over those that exist.
pub struct Builder<'a> {
    draft: &'a mut Draft,
    partition_count: usize,
    /// The names with `.` or `_`, by the spelling that they have in metrics.
    by_metric_name: BTreeMap<String, String>,
}

impl<'a> Builder<'a> {
    pub fn new(draft: &'a mut Draft) -> Self {
        let image = draft.image();
        let ambiguous = image.topic_ids.keys().filter(|name| name.contains(['.', '_']));
        Self {
            partition_count: image.topics.values().map(|topic| topic.partitions.len()).sum(),
            by_metric_name: ambiguous.map(|name| (metric_name(name), name.clone())).collect(),
            draft,
        }
    }

    pub fn create(
        &mut self,
        wanted: &CreatableTopic,
        defaults: Defaults,
        id: Uuid,
    ) -> Result<Topic, ApiError> {
        let name = &wanted.name;
        self.check_new_name(name)?;
        let configs = Configs(given_configs(wanted)?);
        let image = self.draft.image();
        crate::cluster::require_level_for_configs(image, &configs.0)?;
        let assignments = if wanted.assignments.is_empty() {
            automatic_assignments(image, wanted, defaults)?
        } else {
            manual_assignments(image, wanted)?
        };
        self.reserve(assignments.len())?;
        add_topic(self.draft, TopicRecord { id, name: name.clone(), configs, ..Default::default() })?;
        add_partitions(self.draft, id, assignments, |_| {});
        self.by_metric_name.insert(metric_name(name), name.clone());
        existing(self.draft.image(), name).cloned()
    }

    pub fn grow(&mut self, wanted: &CreatePartitionsTopic) -> Result<(), ApiError> {
        let image = self.draft.image();
        let topic = existing(image, &wanted.name)?;
        check_changeable(topic)?;
        let (id, current) = (topic.record.id, topic.partitions.len());
        let total = usize::try_from(wanted.count).unwrap_or(0);
        if total <= current {
            return Err(ErrorCode::INVALID_PARTITIONS.because(format!(
                "{} has {current} partition(s) already; give a higher count than that",
                wanted.name
            )));
        }
        let added = total - current;
        let replication_factor = topic.partitions.first().map_or(1, |first| first.replication_factor());
        let assignments = match &wanted.assignments {
            None => {
                check_request_size(added)?;
                place(image, total, replication_factor)?.split_off(current)
            }
            Some(given) if given.len() == added => (given.iter())
                .map(|given| checked_replicas(image, &given.broker_ids, replication_factor))
                .collect::<Result<_, _>>()?,
            Some(given) => {
                return Err(bad_assignment(format!(
                    "{added} new partition(s) have {} assignment(s)",
                    given.len()
                )));
            }
        };
        self.reserve(added)?;
        add_partitions(self.draft, id, assignments, |_| {});
        Ok(())
    }

    fn check_new_name(&self, name: &str) -> Result<(), ApiError> {
        check_name(name)?;
        if self.draft.image().topic(name).is_some() {
            return Err(ErrorCode::TOPIC_ALREADY_EXISTS.because(format!("Topic '{name}' already exists.")));
        }
        if is_internal(name) {
            let message = format!("the name {name} is reserved for the cluster's own state; choose another");
            return Err(ErrorCode::INVALID_REQUEST.because(message));
        }
        match self.by_metric_name.get(&metric_name(name)) {
            None => Ok(()),
            Some(other) => Err(ErrorCode::INVALID_TOPIC_EXCEPTION.because(format!(
                "{name} collides with the topic {other}, as '.' and '_' count as the same; choose another name"
            ))),
        }
    }

    fn reserve(&mut self, count: usize) -> Result<(), ApiError> {
        if self.partition_count + count > MAX_PARTITIONS_PER_CLUSTER {
            return Err(ErrorCode::POLICY_VIOLATION.because(format!(
                "the cluster has {} partitions and may have {MAX_PARTITIONS_PER_CLUSTER}; ask for fewer than \
                 {count}, or delete topics",
                self.partition_count
            )));
        }
        self.partition_count += count;
        Ok(())
    }
}

/// Removes the topic, and notes which brokers still have to remove its folders.
pub fn delete(draft: &mut Draft, topic: &Topic) -> Result<(), ApiError> {
    check_changeable(topic)?;
    let TopicRecord { id, incarnation, .. } = topic.record;
    let brokers: BTreeSet<i32> =
        topic.partitions.iter().flat_map(|partition| partition.replicas.iter().copied()).collect();
    let mirror = topic.record.link.as_ref().and_then(|link| draft.image().mirrors.get(&link.mirror));
    if let Some(mirror) = mirror.filter(|mirror| !mirror.record.had_stopped_topic) {
        draft.put(Record::Mirror(MirrorRecord { had_stopped_topic: true, ..mirror.record.clone() }));
    }
    draft.put(Record::RemoveTopic(RemoveTopicRecord { id }));
    draft.put(Record::Remains(RemainsRecord {
        topic_id: id,
        incarnation,
        name: topic.name().to_owned(),
        partition_count: topic.partitions.len() as i32,
        brokers: brokers.into_iter().collect(),
    }));
    Ok(())
}

/// Notes that a broker has durably removed the folders of a deleted topic.
pub fn confirm_removal(draft: &mut Draft, removed: &RemainsRecord, broker: i32) {
    if let Some(mut remains) = draft.image().remains.get(&removed.key()).cloned() {
        remains.brokers.retain(|other| *other != broker);
        draft.put(Record::Remains(remains));
    }
}

/// Refuses to delete from, grow or remove a topic that is not the user's to change.
pub fn check_changeable(topic: &Topic) -> Result<(), ApiError> {
    let name = topic.name();
    if is_internal(name) {
        let message = format!("{name} holds the cluster's own state; only its configs can be changed");
        return Err(ErrorCode::INVALID_TOPIC_EXCEPTION.because(message));
    }
    match holding_mirror(topic) {
        None => {
            topic.record.fence.refusal(name).map_or(Ok(()), |it| Err(ErrorCode::POLICY_VIOLATION.because(it)))
        }
        Some(mirror) => Err(ErrorCode::POLICY_VIOLATION.because(format!(
            "{name} is read-only while mirror {mirror} copies it; change it at the source, or first run \
             `odraz mirror failover {mirror} --topics {name}`"
        ))),
    }
}

/// The mirror that keeps the topic read-only, until its last partition has stopped.
pub fn holding_mirror(topic: &Topic) -> Option<&str> {
    let link = topic.record.link.as_ref()?;
    let mut states = topic.partitions.iter().filter_map(|partition| partition.mirror_state());
    states.any(|state| state != MirrorState::Stopped).then_some(&link.mirror)
}

/// Whether a client's mere mention of this name may create a topic. A local topic would block the copy of the
/// source's for good, so the names that a mirror selects are kept free.
pub fn may_create_automatically(image: &Image, name: &str) -> bool {
    let is_awaited = image.mirrors.iter().any(|(mirror_name, mirror)| {
        let selects = mirror.settings.as_ref().map_or(true, |settings| {
            settings.topics_include.matches(name) && !settings.topics_exclude.matches(name)
        });
        selects && !has_ended(image, mirror_name)
    });
    !is_awaited && !is_internal(name) && check_name(name).is_ok()
}

/// Whether all of the mirror's topics are stopped. A source that comes back must then change nothing here, even
/// once those topics are deleted.
pub fn has_ended(image: &Image, mirror: &str) -> bool {
    let had_topic = image.mirrors.get(mirror).is_some_and(|mirror| mirror.record.had_stopped_topic);
    // A topic that is only written back says nothing of those that the mirror still awaits.
    let settings = image.mirrors.get(mirror).and_then(|mirror| mirror.settings.as_ref().ok());
    let awaits_none = settings.is_none_or(|settings| settings.topics_include.is_empty());
    let counts =
        |topic: &Topic| awaits_none || topic.partitions.iter().any(|partition| partition.progress.is_some());
    (had_topic || image.topics_of(mirror).any(|topic| counts(topic)))
        && image.topics_of(mirror).all(|topic| topic.active_link().is_none())
}

pub fn existing<'a>(image: &'a Image, name: &str) -> Result<&'a Topic, ApiError> {
    let topic = image.topic(name).map(|topic| &**topic);
    topic.ok_or_else(|| ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.because("there is no topic of this name"))
}

pub(crate) fn check_name(name: &str) -> Result<(), ApiError> {
    validate_name("topic", name).map_err(|error| ErrorCode::INVALID_TOPIC_EXCEPTION.because(error))
}

fn metric_name(name: &str) -> String {
    name.replace('.', "_")
}

fn check_request_size(partition_count: usize) -> Result<(), ApiError> {
    if partition_count > MAX_PARTITIONS_PER_REQUEST {
        return Err(ErrorCode::POLICY_VIOLATION.because(format!(
            "one request may add {MAX_PARTITIONS_PER_REQUEST} partitions, not {partition_count}; add them in steps"
        )));
    }
    Ok(())
}

fn given_configs(wanted: &CreatableTopic) -> Result<Properties, ApiError> {
    let mut configs = Properties::new();
    for config in &wanted.configs {
        let missing =
            || ErrorCode::INVALID_CONFIG.because("a config has no value; give one, or leave it out");
        configs.insert(config.name.clone(), config.value.clone().ok_or_else(missing)?);
    }
    validate_topic_configs(&configs).map_err(|error| ErrorCode::INVALID_CONFIG.because(error))?;
    Ok(configs)
}

fn automatic_assignments(
    image: &Image,
    wanted: &CreatableTopic,
    defaults: Defaults,
) -> Result<Vec<Vec<i32>>, ApiError> {
    let advice = |what: &str| format!("the {what} must be at least 1, or -1 for the default");
    let replication_factor = match wanted.replication_factor {
        -1 => default_replication_factor(image, defaults.replication_factor),
        given @ 1.. => given as usize,
        _ => return Err(ErrorCode::INVALID_REPLICATION_FACTOR.because(advice("replication factor"))),
    };
    let count = match wanted.num_partitions {
        -1 => defaults.partitions,
        given @ 1.. => given,
        _ => return Err(ErrorCode::INVALID_PARTITIONS.because(advice("partition count"))),
    };
    place(image, count as usize, replication_factor)
}

fn manual_assignments(image: &Image, wanted: &CreatableTopic) -> Result<Vec<Vec<i32>>, ApiError> {
    if (wanted.num_partitions, wanted.replication_factor) != (-1, -1) {
        return Err(ErrorCode::INVALID_REQUEST
            .because("with assignments, the partition count and the replication factor must be -1"));
    }
    let mut given: Vec<_> = wanted.assignments.iter().collect();
    given.sort_by_key(|assignment| assignment.partition_index);
    if !given.iter().zip(0..).all(|(assignment, index)| assignment.partition_index == index) {
        return Err(bad_assignment("number the partitions from 0, without a gap or a repeat"));
    }
    let replication_factor = given.first().map_or(0, |first| first.broker_ids.len());
    given
        .iter()
        .map(|assignment| checked_replicas(image, &assignment.broker_ids, replication_factor))
        .collect()
}

fn checked_replicas(
    image: &Image,
    replicas: &[i32],
    replication_factor: usize,
) -> Result<Vec<i32>, ApiError> {
    if let Some(unknown) = replicas.iter().find(|id| !image.brokers.contains_key(*id)) {
        return Err(bad_assignment(format!("there is no broker {unknown}")));
    }
    let distinct = replicas.iter().collect::<BTreeSet<_>>().len();
    if distinct == 0 || distinct != replicas.len() || distinct != replication_factor {
        return Err(bad_assignment("give each partition the same number of different brokers, at least one"));
    }
    Ok(replicas.to_vec())
}

fn bad_assignment(message: impl ToString) -> ApiError {
    ErrorCode::INVALID_REPLICA_ASSIGNMENT.because(message)
}

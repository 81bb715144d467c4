//! Decisions about the cluster and its brokers.

use std::ops::Range;

use odraz_settings::Properties;
use odraz_wire::{ApiError, ErrorCode, Uuid};

use crate::elections::{self, Rules};
use crate::{BrokerId, BrokerRecord, BrokerState, Draft, Image, Record};

/// The highest feature level that this release knows. A record, a field or an internal call of a later level may be
/// used only once the cluster's level has reached it.
pub const FEATURE_LEVEL: i16 = 4;
/// The level that brought the records of ACLs and users.
const SECURITY_LEVEL: i16 = 2;
/// The level that brought cuts, switchovers and in-sync mirrors.
const FAILBACK_LEVEL: i16 = 3;
/// The level that brought the throttle, and the record of brokers' configs.
const THROTTLE_LEVEL: i16 = 3;
const WRITE_BACK_LEVEL: i16 = 4;

/// Refuses to store an ACL or a user while a broker could not read it.
pub fn require_security_level(image: &Image) -> Result<(), ApiError> {
    require_level(image, SECURITY_LEVEL, "ACLs and users")
}

/// Refuses to store a cut, a switchover or an in-sync mirror while a broker would overlook it.
pub fn require_failback_level(image: &Image) -> Result<(), ApiError> {
    require_level(image, FAILBACK_LEVEL, "failback, switchover and synchronous mirroring")
}

/// Refuses to store a rate while a broker would not keep to it.
pub(crate) fn require_throttle_level(image: &Image) -> Result<(), ApiError> {
    require_level(image, THROTTLE_LEVEL, "throttling")
}

/// Refuses to store a write-back while a leader would not carry it out.
pub fn require_write_back_level(image: &Image) -> Result<(), ApiError> {
    require_level(image, WRITE_BACK_LEVEL, "write-back")
}

/// A leader of an older release would acknowledge writes without waiting for any mirror.
pub(crate) fn require_level_for_configs(image: &Image, topic_configs: &Properties) -> Result<(), ApiError> {
    let minimum = topic_configs.get("min.insync.mirrors").and_then(|value| value.trim().parse::<i32>().ok());
    if minimum > Some(0) { require_failback_level(image) } else { Ok(()) }
}

fn require_level(image: &Image, level: i16, features: &str) -> Result<(), ApiError> {
    let older = image.brokers.values().find(|broker| broker.max_feature_level < level);
    older.map_or(Ok(()), |broker| {
        Err(ErrorCode::UNSUPPORTED_VERSION.because(format!(
            "broker {} runs a release without {features}; upgrade it, or remove it with `odraz cluster forget`",
            broker.id
        )))
    })
}

/// Gives a new cluster its identity.
pub fn found(draft: &mut Draft, cluster_id: Uuid) {
    if draft.image().cluster.cluster_id.is_zero() {
        draft.edit_cluster(|cluster| cluster.cluster_id = cluster_id);
    }
}

/// What a broker that starts says about itself, beside its record.
#[derive(Debug, Clone, Copy)]
pub struct Start {
    /// Its epoch when it last stopped, if it made every log durable then.
    pub clean_stop_epoch: Option<i64>,
    /// Its `min.insync.replicas`, which becomes the cluster's default.
    pub default_min_isr: i32,
    pub default_unclean_election: bool,
}

/// Records a new start of a broker. After an unclean stop it may have lost records, so it is trusted with nothing
/// until it has caught up.
pub fn register_broker(draft: &mut Draft, broker: &BrokerRecord, start: Start) -> Result<(), ApiError> {
    let (id, level) = (broker.id, draft.image().cluster.feature_level);
    let previous = draft.image().brokers.get(&id).cloned();
    if level > broker.max_feature_level {
        return Err(ErrorCode::UNSUPPORTED_VERSION.because(format!(
            "the cluster is at feature level {level}, and this release knows only {}; run the release of the other nodes",
            broker.max_feature_level
        )));
    }
    match &previous {
        Some(previous) if previous.incarnation == broker.incarnation => return Ok(()),
        Some(previous)
            if previous.state == BrokerState::Active && previous.directory_id != broker.directory_id =>
        {
            return Err(ErrorCode::DUPLICATE_BROKER_REGISTRATION.because(format!(
                "another running node has node.id={id}; give each node its own ID, or stop the other one first"
            )));
        }
        _ => {}
    }
    let is_clean = previous.is_some_and(|previous| Some(previous.epoch) == start.clean_stop_epoch);
    draft.put(Record::Broker(BrokerRecord {
        epoch: draft.next_version() as i64,
        state: BrokerState::Active,
        ..broker.clone()
    }));
    draft.put(Record::Restart(BrokerId { id }));
    draft.edit_cluster(|cluster| {
        (cluster.default_min_isr, cluster.default_unclean_election) =
            (start.default_min_isr, start.default_unclean_election);
    });
    raise_feature_level(draft);
    edit_partitions_of(draft, id, |partition, rules| {
        if partition.replicas.len() > 1 {
            elections::restart(partition, id, is_clean, rules);
        }
    });
    Ok(())
}

/// Moves a broker, as of one of its starts, to `state`. What it led moves away unless that is `Active`.
pub fn set_broker_state(draft: &mut Draft, id: i32, epoch: i64, state: BrokerState) -> bool {
    // Only a new start brings back a broker that has said it is stopping.
    let may_change = |broker: &&BrokerRecord| {
        broker.epoch == epoch && broker.state != state && broker.state != BrokerState::Stopped
    };
    let Some(broker) = draft.image().brokers.get(&id).filter(may_change).cloned() else { return false };
    draft.put(Record::Broker(BrokerRecord { state, ..broker }));
    edit_partitions_of(draft, id, |partition, rules| {
        if state != BrokerState::Active {
            elections::leave_isr(partition, id, rules);
        }
        elections::settle(partition, rules);
    });
    true
}

/// Forgets a broker that is down and holds no replica.
pub fn unregister_broker(draft: &mut Draft, id: i32) -> Result<(), ApiError> {
    let image = draft.image();
    let Some(broker) = image.brokers.get(&id) else {
        return Err(ErrorCode::BROKER_ID_NOT_REGISTERED.because(format!("there is no broker {id}")));
    };
    if broker.state == BrokerState::Active {
        return Err(ErrorCode::INVALID_REQUEST.because(format!("broker {id} is running; stop it first")));
    }
    if let Some(topic) = image
        .topics_by_name()
        .find(|topic| topic.partitions.iter().any(|partition| partition.replicas.contains(&id)))
    {
        let name = topic.name();
        return Err(ErrorCode::INVALID_REQUEST
            .because(format!("broker {id} still has replicas, of {name} for one; reassign them first")));
    }
    for remains in image.remains.clone().values().filter(|remains| remains.brokers.contains(&id)) {
        crate::topic_admin::confirm_removal(draft, remains, id);
    }
    draft.put(Record::RemoveBroker(BrokerId { id }));
    raise_feature_level(draft);
    Ok(())
}

/// The level follows the oldest release among the brokers, running or not, and never falls.
fn raise_feature_level(draft: &mut Draft) {
    let common = draft.image().brokers.values().map(|broker| broker.max_feature_level).min().unwrap_or(0);
    draft.edit_cluster(|cluster| cluster.feature_level = cluster.feature_level.max(common));
}

fn edit_partitions_of(
    draft: &mut Draft,
    broker: i32,
    edit: impl Fn(&mut crate::PartitionRecord, &Rules<'_>),
) {
    let image: Image = draft.image().clone();
    for topic in image.topics.values() {
        let rules = Rules::of(&image, topic);
        for partition in topic.partitions.iter().filter(|partition| partition.replicas.contains(&broker)) {
            draft.edit_partition(partition.id(), |partition| edit(partition, &rules));
        }
    }
}

/// Sets a block of producer IDs aside. A cluster counts from a random base, far above Kafka's IDs, because a producer
/// that outlives a failover keeps the ID that the source gave it, and two producers with one ID lose records.
pub fn reserve_producer_ids(draft: &mut Draft, random: u64) -> Range<i64> {
    const BLOCK_SIZE: i64 = 10_000;
    const BASES: Range<u64> = 1 << 40..(1 << 52) - (1 << 40);
    let first = match draft.image().cluster.next_producer_id {
        0 => (BASES.start + random % (BASES.end - BASES.start)) as i64,
        next => next,
    };
    draft.edit_cluster(|cluster| cluster.next_producer_id = first + BLOCK_SIZE);
    first..first + BLOCK_SIZE
}

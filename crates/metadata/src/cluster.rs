//! Decisions about the cluster and its brokers.

use std::ops::Range;

use odraz_wire::Uuid;

use crate::{BrokerRecord, ClusterRecord, Draft, Record};

/// Gives a new cluster its identity.
pub fn found(draft: &mut Draft, cluster_id: Uuid) {
    if draft.image().cluster.cluster_id.is_zero() {
        draft.put(Record::Cluster(ClusterRecord { cluster_id, ..Default::default() }));
    }
}

/// Records a new start of a broker. It may have lost unsynced records, so what it leads gets a new epoch, by which
/// consumers notice.
pub fn register_broker(draft: &mut Draft, broker: BrokerRecord) {
    let id = broker.id;
    draft.put(Record::Broker(BrokerRecord { epoch: draft.next_version() as i64, ..broker }));
    for topic_id in draft.image().topics.clone().keys() {
        draft.edit_partitions(*topic_id, |partition| {
            if partition.leader == id {
                partition.leader_epoch = partition.leader_epoch.next();
            }
        });
    }
}

/// Sets a block of producer IDs aside. A cluster counts from a random base, far above Kafka's IDs, because a producer
/// that outlives a failover keeps the ID that the source gave it, and two producers with one ID lose records.
pub fn reserve_producer_ids(draft: &mut Draft, random: u64) -> Range<i64> {
    const BLOCK_SIZE: i64 = 10_000;
    const BASES: Range<u64> = 1 << 40..(1 << 52) - (1 << 40);
    let mut cluster = draft.image().cluster.clone();
    let first = match cluster.next_producer_id {
        0 => (BASES.start + random % (BASES.end - BASES.start)) as i64,
        next => next,
    };
    cluster.next_producer_id = first + BLOCK_SIZE;
    draft.put(Record::Cluster(cluster));
    first..first + BLOCK_SIZE
}

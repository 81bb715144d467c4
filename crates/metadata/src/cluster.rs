//! Decisions about the cluster and its brokers.

use odraz_wire::Uuid;

use crate::{BrokerRecord, ClusterRecord, Draft, Record};

/// Gives a new cluster its identity.
pub fn found(draft: &mut Draft, cluster_id: Uuid) {
    if draft.image().cluster.cluster_id.is_zero() {
        draft.put(Record::Cluster(ClusterRecord { cluster_id }));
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

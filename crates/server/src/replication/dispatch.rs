//! Hands each partition that this node follows to the fetcher of its leader.

use std::sync::Arc;

use odraz_metadata::NO_LEADER;
use odraz_replica::RemotePartition;

use crate::copy::{Assignment, Fetchers, Origin};
use crate::node::Node;

pub async fn follow_leaders(node: Arc<Node>) {
    let mut views = node.views.subscribe();
    let mut fetchers = Fetchers::new(Origin::Leader, node.settings.cluster.replica_fetchers);
    loop {
        let view = views.borrow_and_update().clone();
        let assignments = view.replicas.values().filter_map(|replica| {
            let role = replica.role();
            let (leader, epoch) = (role.partition.leader, role.partition.leader_epoch);
            let remote = RemotePartition {
                topic: replica.topic.clone(),
                topic_id: replica.id.topic_id,
                index: replica.id.index,
            };
            (!role.leads && !role.owes_cut && leader != NO_LEADER).then(|| {
                (
                    leader,
                    Assignment {
                        replica: replica.clone(),
                        remote,
                        remote_epoch: epoch.0,
                        local_epoch: epoch,
                    },
                )
            })
        });
        fetchers.assign(&node, assignments);
        if views.changed().await.is_err() {
            return;
        }
    }
}

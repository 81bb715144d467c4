//! How far the copy at Kafka has come, by the word of Odraz.

use std::collections::BTreeMap;

use odraz_wire::mirror::DescribeClusterMirrorsRequest;
use odraz_wire::write_back::{WriteBackState, WriteBackStatus};

use super::clusters::{Clusters, Side};
use crate::support::*;

/// Of each partition that is written back; `None` if the node gives no answer.
pub fn statuses(clusters: &Clusters) -> Option<BTreeMap<(String, i32), WriteBackStatus>> {
    let request = DescribeClusterMirrorsRequest {
        mirror_names: Some(vec![MIRROR.to_owned()]),
        include_mirror_state: true,
        include_mirror_offset: true,
        ..Default::default()
    };
    let mut connection = RawConnection::try_connect(&clusters.bootstrap(Side::Odraz)).ok()?;
    let mut all = BTreeMap::new();
    for topic in connection.try_call(&request, 0).ok()?.mirrors.pop()?.topics {
        for partition in topic.partitions {
            let key = (topic.topic_name.clone(), partition.partition_index);
            all.extend(partition.write_back.map(|status| (key, status)));
        }
    }
    Some(all)
}

/// Waits until Kafka has reached the ends that Odraz has now, and returns those. No partition may have failed.
pub fn wait_for_copy(clusters: &Clusters) -> Offsets {
    let ends = clusters.ends(Side::Odraz);
    wait_until(&format!("the copy at Kafka to reach {ends:?}"), || {
        let statuses = statuses(clusters)?;
        for ((topic, index), status) in &statuses {
            assert!(status.state != WriteBackState::Failed, "{topic}-{index} has failed: {status:?}");
        }
        let is_reached = |(partition, end)| statuses.get(partition).is_some_and(|it| it.kafka_offset >= end);
        ends.iter().map(|(partition, &end)| (partition, end)).all(is_reached).then_some(())
    });
    ends
}

//! Collects a mirror's status from the nodes that know it: each partition's leader, and whoever runs a sync.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use odraz_metadata::{Image, PartitionId, PartitionRecord, switchover};
use odraz_settings::Patterns;
use odraz_wire::mirror::{DescribedPartition, DescribedSync, SkippedItem};
use odraz_wire::switchover::Phase;

use super::failover_report::preview;
use super::status::{describe_partition, describe_syncs, stored_status};
use crate::cluster::rpc::{NodeMirrorState, NodePartitionState, ReadNodeMirrorState, SyncedOffset};
use crate::groups;
use crate::node::Node;

/// Status must come even while a node hangs.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Gathered {
    image: Arc<Image>,
    pub partitions: BTreeMap<PartitionId, NodePartitionState>,
    pub syncs: BTreeMap<String, DescribedSync>,
    pub synced_offsets: Vec<SyncedOffset>,
}

impl Gathered {
    pub fn status(&self, partition: &PartitionRecord) -> DescribedPartition {
        let mut status = stored_status(&self.image, partition);
        match self.partitions.get(&partition.id()) {
            // The other node's metadata may be a moment older or newer.
            Some(found) if found.status.state_value == status.state_value => return found.status.clone(),
            Some(found) => status.destination_offset = found.status.destination_offset,
            None if partition.leader < 0 => drop(
                status
                    .error_message
                    .get_or_insert("it has no leader here; see `odraz cluster status`".to_owned()),
            ),
            None => drop(
                status
                    .error_message
                    .get_or_insert(format!("its leader, node {}, does not answer", partition.leader)),
            ),
        }
        if let Some(write_back) = &mut status.write_back {
            write_back.error_message = write_back.error_message.take().or(status.error_message.clone());
        }
        status
    }

    /// A sync that runs on several nodes is as old as its oldest part.
    fn add_sync(&mut self, part: DescribedSync) {
        let Some(whole) = self.syncs.get_mut(&part.name) else {
            return drop(self.syncs.insert(part.name.clone(), part));
        };
        whole.age_ms = if whole.age_ms.min(part.age_ms) < 0 { -1 } else { whole.age_ms.max(part.age_ms) };
        whole.error_message = whole.error_message.take().or(part.error_message);
        let new_items: Vec<_> =
            part.skipped.into_iter().filter(|item| !whole.skipped.contains(item)).collect();
        whole.skipped.extend(new_items);
    }
}

pub async fn gather(node: &Arc<Node>, request: ReadNodeMirrorState) -> Gathered {
    let (image, request) = (&node.view().image, &request);
    let ask = |id: i32| async move {
        match id == node.id() {
            true => (id, Some(own_state(node, request).await)),
            false => (
                id,
                tokio::time::timeout(PATIENCE, node.peers.call_broker(image, id, request))
                    .await
                    .ok()
                    .and_then(Result::ok),
            ),
        }
    };
    let asked = image.brokers.keys().copied().filter(|id| *id == node.id() || image.is_active(*id));
    let mut gathered = Gathered { image: image.clone(), ..Default::default() };
    for (id, state) in join_all(asked.map(ask)).await {
        let Some(NodeMirrorState { partitions, syncs, synced_offsets }) = state else {
            let error_message = Some(format!("node {id}, which syncs some of the groups, does not answer"));
            let writes_back = odraz_metadata::write_back::is_on(image, &request.mirror_name);
            for name in
                ["groups"].into_iter().chain(writes_back.then_some(odraz_wire::write_back::GROUPS_SYNC))
            {
                let (name, error_message) = (name.to_owned(), error_message.clone());
                gathered.add_sync(DescribedSync { name, error_message, ..Default::default() });
            }
            continue;
        };
        for state in partitions {
            let partition = PartitionId { topic_id: state.topic_id, index: state.status.partition_index };
            if image.partition(partition).is_some_and(|partition| partition.leader == id)
                || !gathered.partitions.contains_key(&partition)
            {
                gathered.partitions.insert(partition, state);
            }
        }
        syncs.into_iter().for_each(|sync| gathered.add_sync(sync));
        gathered.synced_offsets.extend(synced_offsets);
    }
    gathered.syncs.extend(describe_switchover(image, &request.mirror_name).map(|it| (it.name.clone(), it)));
    gathered
}

/// One that runs. It counts as failing only while it cannot lift its fence or reverse the mirror.
fn describe_switchover(image: &Image, mirror: &str) -> Option<DescribedSync> {
    let status = &switchover::running(image, mirror)?.status;
    let doing = match status.phase {
        Phase::Draining if status.is_back => {
            "a switchover back refuses writes here, and writes the rest back"
        }
        Phase::Finishing if status.is_back => {
            "a switchover back has them mirrored again, and is lifting Kafka's fence"
        }
        Phase::CatchingUp => "a switchover waits for the copy to come close",
        Phase::Draining => "a switchover is fencing the source and copying the rest",
        Phase::Finishing | Phase::Done => "a switchover has stopped them, and is finishing",
        Phase::Undoing | Phase::Undone => "a switchover is being undone, and the source may still be fenced",
    };
    let reason = status.obstacle.as_ref().map_or(doing.to_owned(), |obstacle| format!("{doing}: {obstacle}"));
    let mut described = DescribedSync { name: "switchover".to_owned(), ..Default::default() };
    if status.obstacle.is_some() && !status.phase.can_be_undone() {
        described.error_message = Some(reason);
    } else {
        let item =
            |name: &String| SkippedItem { name: name.clone(), reason: reason.clone(), is_fault: false };
        described.skipped = status.topics.iter().map(item).collect();
    }
    Some(described)
}

pub async fn own_state(node: &Arc<Node>, request: &ReadNodeMirrorState) -> NodeMirrorState {
    let (view, mirror) = (node.view(), &request.mirror_name);
    if let Some(source) = node.sources.get(node, mirror).ok().filter(|_| request.hurry_syncs) {
        source.syncs_wanted.send_replace(());
    }
    let reported = Patterns::from_list(&request.report_patterns).ok().filter(|patterns| !patterns.is_empty());
    let is_reported = |topic: &str| reported.as_ref().is_some_and(|patterns| patterns.matches(topic));
    let mut state = NodeMirrorState { syncs: describe_syncs(node, mirror), ..Default::default() };
    for topic in view.image.topics_of(mirror) {
        for partition in topic
            .partitions
            .iter()
            .filter(|partition| partition.leader == node.id() || view.offline.contains_key(&partition.id()))
        {
            // A transaction can be torn between a reported topic and any other.
            let replica = view.replicas.get(&partition.id()).filter(|_| reported.is_some());
            let preview = match replica {
                Some(replica) => preview(node, replica).await,
                None => None,
            };
            state.partitions.push(NodePartitionState {
                topic_id: partition.topic_id,
                status: describe_partition(node, &view, partition),
                preview,
            });
        }
    }
    if reported.is_some() {
        let synced =
            groups::synced_offsets(node).await.into_iter().filter(|(_, synced)| is_reported(&synced.topic));
        state.synced_offsets.extend(synced.map(|(group_id, synced)| SyncedOffset {
            group_id,
            topic_name: synced.topic,
            partition_index: synced.partition,
            offset: synced.offset,
        }));
    }
    state
}

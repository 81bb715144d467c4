//! Tells a start what its alignments would cut, before it changes anything.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use odraz_metadata::rescue::rescue_topic_name;
use odraz_metadata::{PartitionId, PartitionRecord};
use odraz_wire::Uuid;
use odraz_wire::mirror::PlannedCut;

use super::rpc::{PreviewCuts, PreviewedCut, PreviewedCuts, ProposedAlignment};
use super::survey::survey;
use crate::cluster::rpc::PartitionKey;
use crate::node::Node;

/// Asks the leaders. `partitions` are as they would be after the start.
pub async fn preview(
    node: &Arc<Node>,
    mirror: &str,
    partitions: impl Iterator<Item = &PartitionRecord>,
) -> BTreeMap<PartitionId, Result<PlannedCut, String>> {
    let mut by_leader = BTreeMap::<i32, Vec<ProposedAlignment>>::new();
    for partition in partitions {
        let key = PartitionKey { topic_id: partition.topic_id, index: partition.index };
        let proposed =
            partition.alignment().map(|it| ProposedAlignment { partition: key, alignment: it.clone() });
        by_leader.entry(partition.leader).or_default().extend(proposed);
    }
    let ask = |(leader, partitions): (i32, Vec<ProposedAlignment>)| async move {
        let request = PreviewCuts { mirror_name: mirror.to_owned(), partitions };
        let answer = match leader {
            _ if request.partitions.is_empty() => Ok(PreviewedCuts::default()),
            ..0 => Err("it has no leader here; see `odraz cluster status`".to_owned()),
            _ if leader == node.id() => Ok(preview_own(node, &request).await),
            _ => (node.peers.call_broker(&node.view().image, leader, &request).await)
                .map_err(|error| format!("its leader, node {leader}, does not answer: {error}")),
        };
        let result = |position: usize| {
            let found = answer.as_ref()?.partitions.get(position).cloned().unwrap_or_default();
            found.error_message.map_or(Ok(found.cut), Err)
        };
        let ids = request.partitions.iter().map(|proposed| proposed.partition.id());
        ids.enumerate().map(|(position, id)| (id, result(position))).collect::<Vec<_>>()
    };
    join_all(by_leader.into_iter().map(ask)).await.into_iter().flatten().collect()
}

/// The leader's side.
pub async fn preview_own(node: &Arc<Node>, request: &PreviewCuts) -> PreviewedCuts {
    if node.view().image.mirror(&request.mirror_name).is_err() {
        node.catch_up().await;
    }
    let view = node.view();
    let led = |proposed: &ProposedAlignment| {
        let replica = view.replicas.get(&proposed.partition.id()).filter(|replica| replica.role().leads)?;
        Some((replica.clone(), proposed.alignment.clone()))
    };
    let led: Vec<_> = request.partitions.iter().filter_map(led).collect();
    let findings = match node.sources.get(node, &request.mirror_name) {
        Ok(source) => survey(node, &source, &led).await,
        Err(error) => vec![Err(error.into()); led.len()],
    };
    let mut findings: BTreeMap<_, _> = led.iter().map(|(replica, _)| replica.id).zip(findings).collect();
    let refusal = |problem| PreviewedCut { error_message: Some(problem), ..Default::default() };
    let partitions =
        request.partitions.iter().map(|proposed| match findings.remove(&proposed.partition.id()) {
            Some(Ok(finding)) => PreviewedCut { error_message: None, cut: finding.cut },
            Some(Err(trouble)) => refusal(trouble.to_string()),
            None => refusal("its leader here is changing".to_owned()),
        });
    PreviewedCuts { partitions: partitions.collect() }
}

/// Why these cuts need `--yes`, if they do.
pub fn consent_needed(mirror: &str, topic: &str, topic_id: Uuid, cuts: &[PlannedCut]) -> Option<String> {
    let records: i64 = cuts.iter().map(|cut| cut.record_count).sum();
    let older: i64 = cuts.iter().map(|cut| cut.older_offset_count).sum();
    let rescue = rescue_topic_name(topic, topic_id);
    let losses = [
        (records > 0).then(|| format!("move {records} record(s) that the source lacks to the topic {rescue}")),
        (older > 0).then(|| {
            format!(
                "delete {older} offset(s) below the source's log start, unless `retention\\..*` is added to the \
                 mirror's topic.properties.exclude"
            )
        }),
    ];
    let losses = losses.into_iter().flatten().collect::<Vec<_>>().join(", and ");
    (!losses.is_empty()).then(|| {
        format!("mirroring {topic} would {losses}. To do that, run `odraz mirror start {mirror} --topics {topic} --yes`")
    })
}

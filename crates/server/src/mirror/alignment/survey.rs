//! Compares local logs with the source's, and works out what a cut would take. It changes nothing.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use futures_util::future::join_all;
use odraz_client::{ClientError, Connection};
use odraz_metadata::mirror_topics::{EARLIEST, SourceTopic, refuse_loop};
use odraz_metadata::{Alignment, MirrorState, SourceEpoch};
use odraz_records::{BatchError, BatchHeader};
use odraz_replica::RemotePartition;
use odraz_replica::config_sync::follows_source_retention;
use odraz_wire::ErrorCode;
use odraz_wire::messages::metadata::MetadataResponse;
use odraz_wire::mirror::{DescribeClusterMirrorsRequest, DescribedPartition, TopicFilter};

use super::comparison::{Comparison, Finding, Subject};
use super::reading::header_at;
use super::trouble::Trouble;
use crate::copy::{LATEST, epoch_ends, explain, first_batches, list_offsets};
use crate::mirror::leaders::is_same_topic;
use crate::mirror::upstreams::list_upstreams;
use crate::mirror::{Source, recreated_topic};
use crate::node::Node;
use crate::replicas::Replica;

/// One result for each partition, in their order.
pub async fn survey(
    node: &Arc<Node>,
    source: &Source,
    partitions: &[(Arc<Replica>, Alignment)],
) -> Vec<Result<Finding, Trouble>> {
    let mut names: Vec<String> = partitions.iter().map(|(replica, _)| replica.topic.to_string()).collect();
    names.dedup();
    let listed =
        async { source.cluster.metadata(Some(names.clone())).await.map_err(|error| source.refusal(&error)) };
    let (listed, upstreams, copies) =
        tokio::join!(listed, list_upstreams(source, names.clone()), copies_at_source(node, source, &names));
    let (listed, upstreams) = match listed.and_then(|listed| Ok((listed, upstreams?))) {
        Ok(both) => both,
        Err(error) => return vec![Err(error.into()); partitions.len()],
    };
    let (mut results, mut by_leader) = (BTreeMap::new(), BTreeMap::<i32, Vec<Subject>>::new());
    for (position, (replica, alignment)) in partitions.iter().enumerate() {
        // Two clusters that are started from each other at once both pass the check of the start.
        let name = replica.topic.to_string();
        let upstream_cluster_ids = upstreams.get(&name).cloned().unwrap_or_default();
        let is_no_loop = refuse_loop(
            &node.view().image,
            &SourceTopic { name, upstream_cluster_ids, ..Default::default() },
        );
        let located = is_no_loop
            .map_err(|error| Trouble::Lasting(error.message))
            .and_then(|()| locate(node, replica, &listed));
        match located {
            Ok((leader, remote, source_epoch)) => {
                let copy = copies.get(&(replica.topic.to_string(), replica.id.index));
                let is_of_this_log = |copy: &&DescribedPartition| {
                    replica.reader.epoch_at(copy.last_mirror_offset - 1) == Some(copy.last_mirror_epoch)
                };
                let source_copy_end = copy.filter(is_of_this_log).map(|copy| copy.last_mirror_offset);
                let (replica, alignment) = (replica.clone(), alignment.clone());
                let subject = Subject { position, replica, alignment, remote, source_epoch, source_copy_end };
                by_leader.entry(leader).or_default().push(subject);
            }
            Err(trouble) => drop(results.insert(position, Err(trouble))),
        }
    }
    let surveys = by_leader.into_iter().map(|(leader, subjects)| async move {
        let (positions, mut results) =
            (subjects.iter().map(|one| one.position).collect::<Vec<_>>(), BTreeMap::new());
        if let Err(error) = survey_at(node, source, leader, subjects, &mut results).await {
            for position in positions {
                results.entry(position).or_insert_with(|| Err(Trouble::Passing(error.to_string())));
            }
        }
        results
    });
    results.extend(join_all(surveys).await.into_iter().flatten());
    results.into_values().collect()
}

/// The partitions that an Odraz source once copied from this cluster, and has failed over. They only spare
/// comparisons, so a source that will not tell is no obstacle.
async fn copies_at_source(
    node: &Node,
    source: &Source,
    names: &[String],
) -> BTreeMap<(String, i32), DescribedPartition> {
    let own_id = Some(node.view().image.cluster.cluster_id.to_string());
    let topics = names.iter().map(|name| TopicFilter { topic_name: name.clone(), partitions: None });
    let request = DescribeClusterMirrorsRequest {
        topics: Some(topics.collect()),
        cluster_id: own_id.clone(),
        ..Default::default()
    };
    let mirrors =
        source.cluster.call_any(&request).await.map(|response| response.mirrors).unwrap_or_default();
    let topics = mirrors
        .into_iter()
        .filter(|mirror| mirror.source_cluster_id == own_id)
        .flat_map(|mirror| mirror.topics);
    let mut copies = BTreeMap::new();
    for topic in topics {
        let stopped = (topic.partitions.into_iter())
            .filter(|copy| copy.state_value == MirrorState::Stopped.name() && copy.last_mirror_offset > 0);
        copies.extend(stopped.map(|copy| ((topic.topic_name.clone(), copy.partition_index), copy)));
    }
    copies
}

fn locate(
    node: &Node,
    replica: &Replica,
    listed: &MetadataResponse,
) -> Result<(i32, RemotePartition, SourceEpoch), Trouble> {
    let (name, index) = (&*replica.topic, replica.id.index);
    let refusal = |code| Trouble::Passing(explain(code, name, "READ"));
    let topic = listed.topics.iter().find(|topic| topic.name.as_deref() == Some(name));
    let topic = topic.ok_or_else(|| refusal(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION))?;
    if topic.error_code.is_error() {
        return Err(refusal(topic.error_code));
    }
    let view = node.view();
    let link = view.image.topics.get(&replica.id.topic_id).and_then(|local| local.record.link.as_ref());
    if link.is_some_and(|link| !is_same_topic(link.source_topic_id, topic.topic_id)) {
        return Err(Trouble::Passing(recreated_topic(name, topic.topic_id)));
    }
    let partition =
        topic.partitions.iter().find(|found| found.partition_index == index && found.leader_id >= 0);
    let partition = partition.ok_or_else(|| refusal(ErrorCode::LEADER_NOT_AVAILABLE))?;
    let remote = RemotePartition { topic: replica.topic.clone(), topic_id: topic.topic_id, index };
    Ok((partition.leader_id, remote, SourceEpoch(partition.leader_epoch)))
}

async fn survey_at(
    node: &Arc<Node>,
    source: &Source,
    leader: i32,
    subjects: Vec<Subject>,
    results: &mut BTreeMap<usize, Result<Finding, Trouble>>,
) -> Result<(), ClientError> {
    let connection = &mut source.cluster.connect_broker(leader).await?;
    let refusal =
        |subject: &Subject, code| Err(Trouble::Passing(explain(code, &subject.remote.topic, "READ")));
    let mut going = Vec::new();
    let bounds = read_bounds(connection, &subjects).await?;
    let asked: Vec<_> = subjects.iter().map(|subject| subject.query(subject.epoch_to_ask())).collect();
    for ((subject, bounds), epoch_end) in
        subjects.into_iter().zip(bounds).zip(epoch_ends(connection, &asked).await?)
    {
        match (bounds, epoch_end) {
            // Kafka before 2.3 keeps this call for brokers.
            (Ok(bounds), Ok(_) | Err(ErrorCode::CLUSTER_AUTHORIZATION_FAILED)) => {
                going.push(subject.begin(bounds, epoch_end.ok()))
            }
            (Err(code), _) | (_, Err(code)) => {
                drop(results.insert(subject.position, refusal(&subject, code)))
            }
        }
    }
    let view = node.view();
    let settings = view.image.mirrors.get(&source.name).and_then(|mirror| mirror.settings.as_ref().ok());
    let (follows_start, now_ms) = (settings.is_none_or(follows_source_retention), node.env.wall_ms());
    while !going.is_empty() {
        let step = move |mut comparison: Comparison| {
            let reader = comparison.subject.replica.reader.clone();
            match comparison.search.next_question(|offset| header_at(&reader, offset)) {
                Ok(Some(question)) => Ok((comparison, question)),
                Ok(None) => {
                    Err((comparison.subject.position, comparison.finding(leader, follows_start, now_ms)))
                }
                Err(problem) => Err((comparison.subject.position, Err(problem))),
            }
        };
        let stepped = std::mem::take(&mut going);
        let mut asking = Vec::new();
        for stepped in node.workers.aside(move || stepped.into_iter().map(step).collect::<Vec<_>>()).await {
            match stepped {
                Ok(question) => asking.push(question),
                Err((position, result)) => drop(results.insert(position, result.map_err(Trouble::Passing))),
            }
        }
        let queries: Vec<_> = (asking.iter())
            .map(|(one, (offset, batch))| {
                one.subject.query((*offset, batch.size_bytes().saturating_mul(one.size_factor)))
            })
            .collect();
        let answers = first_batches(connection, &queries).await?;
        for (rank, ((mut one, (_, local)), answer)) in asking.into_iter().zip(answers).enumerate() {
            match answer.map(|bytes| BatchHeader::parse(&bytes)) {
                Ok(Ok(remote)) => one.search.answer(&local, Some(&remote)),
                // Only the first partition of a request is sure to get a batch if there is one.
                Ok(Err(BatchError::Incomplete)) if rank > 0 => {
                    one.size_factor = one.size_factor.saturating_mul(4)
                }
                Ok(Err(BatchError::Incomplete | BatchError::OldFormat { .. })) => {
                    one.search.answer(&local, None)
                }
                Ok(Err(error)) => {
                    let problem = format!("the source sent a bad batch: {error}");
                    results.insert(one.subject.position, Err(problem.into()));
                    continue;
                }
                Err(code) => {
                    results.insert(one.subject.position, refusal(&one.subject, code));
                    continue;
                }
            }
            going.push(one);
        }
    }
    Ok(())
}

async fn read_bounds(
    connection: &mut Connection,
    subjects: &[Subject],
) -> Result<Vec<Result<Range<i64>, ErrorCode>>, ClientError> {
    let queries = |timestamp| subjects.iter().map(|subject| subject.query(timestamp)).collect::<Vec<_>>();
    let starts = list_offsets(connection, &queries(EARLIEST)).await?;
    let ends = list_offsets(connection, &queries(LATEST)).await?;
    let known = |offset: Result<i64, ErrorCode>| {
        offset.and_then(|offset| if offset >= 0 { Ok(offset) } else { Err(ErrorCode::OFFSET_NOT_AVAILABLE) })
    };
    Ok(starts.into_iter().zip(ends).map(|(start, end)| Ok(known(start)?..known(end)?)).collect())
}

//! Where a source's logs end, and whether they may still grow, as far as Kafka's protocol can tell.

use std::collections::BTreeMap;

use futures_util::future::{try_join, try_join_all};
use odraz_metadata::mirror_topics::EARLIEST;
use odraz_wire::messages::list_offsets::{ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic};
use odraz_wire::messages::{DescribeTransactionsRequest, ListTransactionsRequest};
use odraz_wire::switchover::TopicEnds;
use odraz_wire::{ApiError, ErrorCode};

use super::remote::Remote;
use crate::copy::{LATEST, explain};

const UNFINISHED_STATES: [&str; 4] = ["Ongoing", "PrepareCommit", "PrepareAbort", "PrepareEpochFence"];

/// A replica ID, an isolation level and a timestamp.
type Reader = (i32, i8, i64);
const LOG_START: Reader = (-1, 0, EARLIEST);
const HIGH_WATERMARK: Reader = (-1, 0, LATEST);
const LAST_STABLE: Reader = (-1, 1, LATEST);
/// Kafka shows a debugging reader what is not replicated yet.
const LOG_END: Reader = (-2, 0, LATEST);

pub async fn starts(remote: &Remote, topics: &[String]) -> Result<Vec<TopicEnds>, ApiError> {
    read(remote, topics, LOG_START).await
}

pub async fn visible(remote: &Remote, topics: &[String]) -> Result<Vec<TopicEnds>, ApiError> {
    read(remote, topics, HIGH_WATERMARK).await
}

pub async fn latest(remote: &Remote, topics: &[String]) -> Result<Vec<TopicEnds>, ApiError> {
    read(remote, topics, LOG_END).await
}

/// The true ends, if all below them is replicated and in no open transaction.
pub async fn settled(remote: &Remote, topics: &[String]) -> Result<Vec<TopicEnds>, ApiError> {
    let (stable, ends) = try_join(read(remote, topics, LAST_STABLE), latest(remote, topics)).await?;
    match stable.iter().zip(&ends).find(|(stable, ends)| stable != ends) {
        None => Ok(ends),
        Some((TopicEnds { name, .. }, _)) => Err(ErrorCode::OFFSET_NOT_AVAILABLE.because(format!(
            "the source still takes writes to {name}, replicates them, or has a transaction open there"
        ))),
    }
}

/// In the order of `topics`.
async fn read(remote: &Remote, topics: &[String], reader: Reader) -> Result<Vec<TopicEnds>, ApiError> {
    let listing = remote.source.cluster.metadata(Some(topics.to_vec())).await;
    let listing = listing.map_err(|error| remote.unreachable(&error))?;
    let listed: BTreeMap<_, _> =
        listing.topics.iter().filter_map(|it| Some((it.name.as_ref()?, it))).collect();
    let refusal = |code: ErrorCode, name: &str| code.because(explain(code, name, "DESCRIBE"));
    let ((replica_id, isolation_level, timestamp), mut shapes) = (reader, Vec::new());
    let mut by_leader = BTreeMap::<i32, BTreeMap<&String, Vec<ListOffsetsPartition>>>::new();
    for name in topics {
        let topic = listed.get(name).ok_or_else(|| refusal(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, name))?;
        if topic.error_code.is_error() {
            return Err(refusal(topic.error_code, name));
        }
        for found in &topic.partitions {
            if found.leader_id < 0 {
                return Err(refusal(ErrorCode::LEADER_NOT_AVAILABLE, name));
            }
            by_leader.entry(found.leader_id).or_default().entry(name).or_default().push(
                ListOffsetsPartition {
                    partition_index: found.partition_index,
                    current_leader_epoch: found.leader_epoch,
                    timestamp,
                },
            );
        }
        shapes.push((name, topic.topic_id, topic.partitions.len() as i32));
    }
    let answers = by_leader.into_iter().map(|(leader, led)| async move {
        let topics =
            led.into_iter().map(|(name, partitions)| ListOffsetsTopic { name: name.clone(), partitions });
        let request = ListOffsetsRequest {
            replica_id,
            isolation_level,
            topics: topics.collect(),
            ..Default::default()
        };
        remote.call_broker(leader, &request).await
    });
    let answers = try_join_all(answers).await?;
    let found: BTreeMap<_, _> = (answers.iter().flat_map(|answer| &answer.topics))
        .flat_map(|topic| topic.partitions.iter().map(move |it| ((&topic.name, it.partition_index), it)))
        .collect();
    let ends = shapes.into_iter().map(|(name, topic_id, count)| {
        let end = |index| match found.get(&(name, index)) {
            Some(found) if found.error_code.is_error() => Err(refusal(found.error_code, name)),
            Some(found) if found.offset >= 0 => Ok(found.offset),
            _ => Err(refusal(ErrorCode::OFFSET_NOT_AVAILABLE, name)),
        };
        Ok(TopicEnds {
            name: name.clone(),
            topic_id,
            offsets: (0..count).map(end).collect::<Result<_, _>>()?,
        })
    });
    ends.collect()
}

/// A transaction without records in a partition does not show there, yet its marker will move the end. Kafka lists
/// them from 3.0 on, and only those whose ID the mirror may describe.
pub async fn require_no_transaction(remote: &Remote, topics: &[String]) -> Result<(), ApiError> {
    let state_filters = UNFINISHED_STATES.map(str::to_owned).into();
    let list = &ListTransactionsRequest { state_filters, ..Default::default() };
    let check = |broker| async move {
        let Some(listed) = remote.try_broker(broker, list).await? else { return Ok(()) };
        listed.error_code.into_result(Some("the source cannot list its transactions".to_owned()))?;
        if listed.transaction_states.is_empty() {
            return Ok(());
        }
        let transactional_ids = listed.transaction_states.into_iter().map(|it| it.transactional_id).collect();
        let described =
            remote.call_broker(broker, &DescribeTransactionsRequest { transactional_ids }).await?;
        let open = described.transaction_states.iter().find(|transaction| {
            transaction.error_code.is_retriable()
                || (UNFINISHED_STATES.contains(&transaction.transaction_state.as_str())
                    && transaction
                        .topics
                        .iter()
                        .any(|included| topics.binary_search(&included.topic).is_ok()))
        });
        open.map_or(Ok(()), |open| {
            let id = &open.transactional_id;
            Err(ErrorCode::CONCURRENT_TRANSACTIONS
                .because(format!("transaction {id:?} is open at the source")))
        })
    };
    remote.at_each_broker(check).await.map(drop)
}

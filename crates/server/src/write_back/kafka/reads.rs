//! Where a partition's log stands at Kafka, and what is in it.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use odraz_replica::write_back::{Aborts, Landed};
use odraz_wire::messages::describe_producers::{DescribeProducersRequest, TopicRequest};
use odraz_wire::messages::fetch::{FetchPartition, FetchRequest, FetchTopic};
use odraz_wire::messages::list_offsets::{ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic};
use odraz_wire::{ErrorCode, Records};

use super::{Service, Spot, by_topic};
use crate::mirror::Source;
use crate::write_back::setback::Setback;

/// A replica ID and a timestamp.
type Bound = (i32, i64);
const START: Bound = (-1, -2);
const HIGH_WATERMARK: Bound = (-1, -1);
/// Kafka shows a debugging reader what is not replicated yet.
const LOG_END: Bound = (-2, -1);

type Answers<T> = Vec<Result<T, Setback>>;

fn answer<T>(spot: &Spot, found: Option<(ErrorCode, T)>, right: &str) -> Result<T, Setback> {
    match found {
        Some((ErrorCode::NONE, answer)) => Ok(answer),
        Some((code, _)) => Err(Setback::of_code(code, &spot.topic, right)),
        None => Err(Setback::of_code(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, &spot.topic, right)),
    }
}

/// The spots have one leader.
async fn offsets(
    source: &Source,
    spots: &[&Spot],
    (replica_id, timestamp): Bound,
) -> Result<Answers<i64>, Setback> {
    let topics = by_topic(spots.iter().map(|spot| (*spot, ())), |spot, ()| ListOffsetsPartition {
        partition_index: spot.index,
        current_leader_epoch: spot.leader_epoch,
        timestamp,
    });
    let topics =
        topics.map(|(spot, partitions)| ListOffsetsTopic { name: spot.topic.to_string(), partitions });
    let request = ListOffsetsRequest { replica_id, topics: topics.collect(), ..Default::default() };
    let response = source.cluster.call_broker(spots[0].leader, |_| request.clone()).await?;
    let found: BTreeMap<_, _> = (response.topics.iter())
        .flat_map(|topic| topic.partitions.iter().map(move |it| ((&*topic.name, it.partition_index), it)))
        .collect();
    let offset = |spot: &&Spot| {
        let found = found.get(&(&*spot.topic, spot.index)).map(|it| match it.error_code {
            ErrorCode::NONE if it.offset < 0 => (ErrorCode::OFFSET_NOT_AVAILABLE, 0),
            code => (code, it.offset),
        });
        answer(spot, found, "Describe")
    };
    Ok(spots.iter().map(offset).collect())
}

pub struct Ends(pub Arc<Source>);

impl Service for Ends {
    type Question = Spot;
    type Answer = Result<i64, Setback>;

    async fn serve(&mut self, spots: &[Spot]) -> Result<Answers<i64>, Setback> {
        offsets(&self.0, &Vec::from_iter(spots), LOG_END).await
    }
}

#[derive(Debug, Clone, Copy)]
pub struct LogState {
    pub start: i64,
    /// The high watermark.
    pub end: i64,
    /// Nothing lies beyond `end`, so `landed` is as of that.
    pub is_settled: bool,
    /// `None` if the producer has not written, or Kafka has forgotten it.
    pub landed: Option<Landed>,
}

pub struct States(pub Arc<Source>);

impl Service for States {
    /// With the producer's ID.
    type Question = (Spot, i64);
    type Answer = Result<LogState, Setback>;

    async fn serve(&mut self, questions: &[(Spot, i64)]) -> Result<Answers<LogState>, Setback> {
        let (source, spots) = (&*self.0, Vec::from_iter(questions.iter().map(|(spot, _)| spot)));
        let topics = by_topic(spots.iter().map(|spot| (*spot, ())), |spot, ()| spot.index);
        let topics = topics.map(|(spot, partition_indexes)| TopicRequest {
            name: spot.topic.to_string(),
            partition_indexes,
        });
        let request = DescribeProducersRequest { topics: topics.collect() };
        let starts = offsets(source, &spots, START).await?;
        // Nothing has landed in between, if the later end is the earlier high watermark.
        let replicated = offsets(source, &spots, HIGH_WATERMARK).await?;
        let described = source.cluster.call_broker(spots[0].leader, |_| request.clone()).await?;
        let ends = offsets(source, &spots, LOG_END).await?;
        let described: BTreeMap<_, _> = (described.topics.iter())
            .flat_map(|topic| topic.partitions.iter().map(move |it| ((&*topic.name, it.partition_index), it)))
            .collect();
        let state = |(position, (spot, producer_id)): (usize, &(Spot, i64))| {
            let (start, end) = (starts[position].clone()?, replicated[position].clone()?);
            let found =
                described.get(&(&*spot.topic, spot.index)).map(|it| (it.error_code, &it.active_producers));
            let own = answer(spot, found, "Read")?.iter().find(|it| it.producer_id == *producer_id);
            let landed = own.map(|it| {
                Landed::new(it.producer_epoch.max(0) as i16, it.last_sequence, it.coordinator_epoch)
            });
            Ok(LogState { start, end, is_settled: ends[position].clone()? == end, landed })
        };
        Ok(questions.iter().enumerate().map(state).collect())
    }
}

pub struct Stretch {
    pub batches: Bytes,
    /// Only of a read of what is committed.
    pub aborts: Aborts,
}

/// At least one batch from `offset` on, if there is one.
pub async fn fetch(
    source: &Source,
    spot: &Spot,
    offset: i64,
    max_bytes: i32,
    is_committed: bool,
) -> Result<Stretch, Setback> {
    let wanted = FetchPartition {
        partition: spot.index,
        current_leader_epoch: spot.leader_epoch,
        fetch_offset: offset,
        partition_max_bytes: max_bytes,
        ..Default::default()
    };
    let topics =
        vec![FetchTopic { topic: spot.topic.to_string(), topic_id: spot.topic_id, partitions: vec![wanted] }];
    let request =
        FetchRequest { topics, max_bytes, isolation_level: is_committed.into(), ..Default::default() };
    let response = source.cluster.call_broker(spot.leader, |_| request.clone()).await?;
    let found = response.responses.into_iter().flat_map(|topic| topic.partitions).next();
    let data = answer(spot, found.map(|data| (data.error_code, data)), "Read")?;
    let aborted = data.aborted_transactions.iter().flatten().map(|it| (it.first_offset, it.producer_id));
    Ok(Stretch { aborts: Aborts::new(aborted), batches: Records::bytes(data.records) })
}

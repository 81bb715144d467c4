//! The calls that change a partition's log at Kafka.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use odraz_client::Connection;
use odraz_replica::write_back::Markers;
use odraz_wire::messages::delete_records::{
    DeleteRecordsPartition, DeleteRecordsRequest, DeleteRecordsTopic,
};
use odraz_wire::messages::produce::*;
use odraz_wire::messages::write_txn_markers::*;
use odraz_wire::{ErrorCode, Records, Request};
use tokio::time::Instant;

use super::{Service, Spot, by_topic};
use crate::mirror::Source;
use crate::write_back::setback::Setback;

const ALL_REPLICAS: i16 = -1;
/// How long Kafka waits for its followers.
const REPLICATION_TIMEOUT_MS: i32 = 10_000;
/// Kafka closes idle connections, and a write that is sent on one would be in doubt.
const MAX_IDLE_TIME: Duration = Duration::from_secs(30);
/// No topic can have this name, so a call about it only tries the right to the call.
pub const NO_TOPIC: &str = "odraz:probe";

/// A connection of a writer's own. A pooled call is repeated when its connection is lost, however much later that is.
pub struct Line {
    source: Arc<Source>,
    idle: Option<(Connection, Instant)>,
}

impl Line {
    pub fn new(source: Arc<Source>) -> Self {
        Self { source, idle: None }
    }

    /// The outer error means that nothing was sent.
    async fn call<R: Request>(
        &mut self,
        broker: i32,
        request: &R,
        fillings: &[&[u8]],
    ) -> Result<Result<R::Response, Setback>, Setback> {
        let mut connection = match self.idle.take().filter(|(_, since)| since.elapsed() < MAX_IDLE_TIME) {
            Some((connection, _)) => connection,
            None => self.source.cluster.connect_broker(broker).await?,
        };
        let response = connection.call_with_holes(request, fillings).await;
        self.idle = response.is_ok().then(|| (connection, Instant::now()));
        Ok(response.map_err(Setback::from))
    }
}

pub struct Batches(pub Line);

impl Service for Batches {
    type Question = (Spot, Bytes);
    type Answer = PartitionProduceResponse;
    const FULL_WEIGHT: usize = 4 << 20;

    fn weight((_, batch): &(Spot, Bytes)) -> usize {
        batch.len()
    }

    async fn serve(&mut self, questions: &[(Spot, Bytes)]) -> Result<Vec<PartitionProduceResponse>, Setback> {
        let request = {
            let holes = questions
                .iter()
                .enumerate()
                .map(|(token, (spot, batch))| (spot, Records::External { token, len: batch.len() }));
            let topics =
                by_topic(holes, |spot, hole| PartitionProduceData { index: spot.index, records: Some(hole) });
            let topics = topics.map(|(spot, partition_data)| TopicProduceData {
                name: spot.topic.to_string(),
                topic_id: spot.topic_id,
                partition_data,
            });
            let topic_data = topics.collect();
            ProduceRequest {
                transactional_id: None,
                acks: ALL_REPLICAS,
                timeout_ms: REPLICATION_TIMEOUT_MS,
                topic_data,
            }
        };
        let batches = Vec::from_iter(questions.iter().map(|(_, batch)| &batch[..]));
        let response = self.0.call(questions[0].0.leader, &request, &batches).await??;
        // A version has either the names or the IDs.
        let found: BTreeMap<_, _> = (response.responses.iter())
            .flat_map(|topic| {
                topic.partition_responses.iter().map(move |it| ((&*topic.name, topic.topic_id, it.index), it))
            })
            .collect();
        let answer = |(spot, _): &(Spot, Bytes)| {
            let keys = [(&*spot.topic, Default::default(), spot.index), ("", spot.topic_id, spot.index)];
            let unanswered = || PartitionProduceResponse {
                error_code: ErrorCode::REQUEST_TIMED_OUT,
                ..Default::default()
            };
            keys.iter().find_map(|key| found.get(key)).map_or_else(unanswered, |it| (*it).clone())
        };
        Ok(questions.iter().map(answer).collect())
    }
}

pub struct MarkerWriter(pub Line);

fn abort(
    topic: &str,
    index: i32,
    producer_id: i64,
    producer_epoch: i16,
    coordinator_epoch: i32,
) -> WritableTxnMarker {
    let topics = vec![WritableTxnMarkerTopic { name: topic.to_owned(), partition_indexes: vec![index] }];
    WritableTxnMarker { producer_id, producer_epoch, topics, coordinator_epoch, ..Default::default() }
}

impl Service for MarkerWriter {
    /// With the producer's ID.
    type Question = (Spot, i64, Markers);
    /// Kafka gives one code for all the markers of a partition, so success may hide that some were refused. An error
    /// here means that nothing was sent.
    type Answer = Result<ErrorCode, Setback>;

    fn weight((.., markers): &Self::Question) -> usize {
        markers.coordinator_epochs.len()
    }

    async fn serve(&mut self, questions: &[Self::Question]) -> Result<Vec<Self::Answer>, Setback> {
        let markers = questions.iter().flat_map(|(spot, producer_id, markers)| {
            let marker =
                |epoch: &i32| abort(&spot.topic, spot.index, *producer_id, markers.producer_epoch, *epoch);
            markers.coordinator_epochs.iter().map(marker)
        });
        let request = WriteTxnMarkersRequest { markers: markers.collect() };
        let response = match self.0.call(questions[0].0.leader, &request, &[]).await {
            Ok(response) => response?,
            Err(unsent) => return Ok(vec![Err(unsent); questions.len()]),
        };
        let mut codes = BTreeMap::new();
        for topic in response.markers.iter().flat_map(|marker| &marker.topics) {
            for partition in &topic.partitions {
                let code = codes.entry((&*topic.name, partition.partition_index)).or_insert(ErrorCode::NONE);
                *code = if code.is_error() { *code } else { partition.error_code };
            }
        }
        let code = |(spot, ..): &Self::Question| codes.get(&(&*spot.topic, spot.index)).copied();
        Ok(questions
            .iter()
            .map(|question| Ok(code(question).unwrap_or(ErrorCode::REQUEST_TIMED_OUT)))
            .collect())
    }
}

/// Changes nothing.
pub async fn may_write_markers(source: &Source) -> Result<bool, odraz_client::ClientError> {
    let response = source
        .cluster
        .call_any(&WriteTxnMarkersRequest { markers: vec![abort(NO_TOPIC, 0, 0, 0, 0)] })
        .await?;
    let mut partitions =
        response.markers.iter().flat_map(|marker| &marker.topics).flat_map(|topic| &topic.partitions);
    Ok(partitions.all(|it| it.error_code != ErrorCode::CLUSTER_AUTHORIZATION_FAILED))
}

pub async fn delete_below(source: &Source, spot: &Spot, offset: i64) -> Result<(), Setback> {
    let partitions = vec![DeleteRecordsPartition { partition_index: spot.index, offset }];
    let topics = vec![DeleteRecordsTopic { name: spot.topic.to_string(), partitions }];
    let request = DeleteRecordsRequest { topics, timeout_ms: REPLICATION_TIMEOUT_MS };
    let response = source.cluster.call_broker(spot.leader, |_| request.clone()).await?;
    match response.topics.iter().flat_map(|topic| &topic.partitions).map(|it| it.error_code).next() {
        Some(ErrorCode::NONE) => Ok(()),
        Some(ErrorCode::POLICY_VIOLATION) => Err(Setback::Blocked(format!(
            "Kafka will not delete the padding of {}; add `delete` to its cleanup.policy there",
            spot.topic
        ))),
        code => Err(Setback::of_code(code.unwrap_or(ErrorCode::REQUEST_TIMED_OUT), &spot.topic, "Delete")),
    }
}

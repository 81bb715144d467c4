//! A second broker of the source, which is given the partitions and then loses them again.

use anyhow::{Context, Result};
use odraz_testkit::{KafkaCluster, wait_until};
use odraz_wire::prelude::*;

use super::{Backlog, Copier};
use crate::meter::Sample;
use crate::topic::{LEADER_ID, PARTITIONS, Topic};

pub struct Follower {
    pub id: i32,
}

impl Copier for Follower {
    fn name(&self) -> &'static str {
        "Kafka follower"
    }

    fn copy(&self, source: &KafkaCluster, backlog: &Backlog) -> Result<Sample> {
        let (topic, data_dir) = (&backlog.topic, source.log_dir(self.id));
        reassign(topic, &[LEADER_ID, self.id])?;
        let sample = backlog.watch_exact_copy(source.pid(self.id), &data_dir, || Ok(true))?;

        let mut connection = topic.connect()?;
        wait_until("the follower to be in sync", || {
            let topics = connection.metadata(&[&topic.name]).ok()?.topics;
            topics.first()?.partitions.iter().all(|found| found.isr_nodes.contains(&self.id)).then_some(())
        });
        reassign(topic, &[LEADER_ID])?;
        topic.wait_until_gone_from(&data_dir);
        Ok(sample)
    }
}

/// Moves all partitions in one request, so that the follower does not idle between them.
fn reassign(topic: &Topic, replicas: &[i32]) -> Result<()> {
    let partitions =
        (0..PARTITIONS).map(|index| MovedPartition { index, replicas: replicas.to_vec() }).collect();
    let topics = vec![MovedTopic { name: topic.name.clone(), partitions }];
    let response = topic.connect()?.try_call(&ReassignRequest { timeout_ms: 60_000, topics }, 0)?;
    response.error_code.into_result(response.error_message)?;
    for result in response.topics.into_iter().flat_map(|topic| topic.partitions) {
        result.error_code.into_result(result.error_message).context("cannot reassign a partition")?;
    }
    Ok(())
}

wire_api! {
    AlterPartitionReassignments: ReassignRequest => ReassignResponse,
    key 45, versions 0..=0, flexible 0
}

wire_struct! {
    pub struct ReassignRequest {
        timeout_ms: i32,
        topics: Vec<MovedTopic>,
    }
}

wire_struct! {
    pub struct MovedTopic {
        name: String,
        partitions: Vec<MovedPartition>,
    }
}

wire_struct! {
    pub struct MovedPartition {
        index: i32,
        replicas: Vec<i32>,
    }
}

wire_struct! {
    pub struct ReassignResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
        topics: Vec<TopicResult>,
    }
}

wire_struct! {
    pub struct TopicResult {
        name: String,
        partitions: Vec<PartitionResult>,
    }
}

wire_struct! {
    pub struct PartitionResult {
        index: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
    }
}

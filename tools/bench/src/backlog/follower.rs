//! More brokers of the source, which are given the partitions and then lose them again.

use anyhow::{Context, Result};
use odraz_testkit::{KafkaCluster, wait_until};
use odraz_wire::prelude::*;

use super::{Backlog, Copier};
use crate::meter::Sample;
use crate::topic::{LEADER_ID, Topic};

/// Their broker IDs.
pub struct Followers(pub Vec<i32>);

impl Copier for Followers {
    fn name(&self) -> &'static str {
        if self.0.len() == 1 { "Kafka follower" } else { "Kafka followers" }
    }

    fn copy_count(&self) -> u64 {
        self.0.len() as u64
    }

    fn copy(&self, source: &KafkaCluster, backlog: &Backlog) -> Result<Sample> {
        let (topic, replicas) = (&backlog.topic, [&[LEADER_ID], &self.0[..]].concat());
        let (pids, data_dirs): (Vec<_>, Vec<_>) =
            self.0.iter().map(|id| (source.pid(*id), source.log_dir(*id))).unzip();
        reassign(topic, &replicas)?;
        let sample = backlog.watch_exact_copy(&pids, &data_dirs, || true)?;

        let mut connection = topic.connect()?;
        wait_until("the followers to be in sync", || {
            let topics = connection.metadata(&[&topic.name]).ok()?.topics;
            topics
                .first()?
                .partitions
                .iter()
                .all(|found| found.isr_nodes.len() == replicas.len())
                .then_some(())
        });
        reassign(topic, &[LEADER_ID])?;
        data_dirs.iter().for_each(|dir| topic.wait_until_gone_from(dir));
        Ok(sample)
    }
}

/// Moves all partitions in one request, so that the follower does not idle between them.
fn reassign(topic: &Topic, replicas: &[i32]) -> Result<()> {
    let partitions =
        (0..topic.partitions).map(|index| MovedPartition { index, replicas: replicas.to_vec() }).collect();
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

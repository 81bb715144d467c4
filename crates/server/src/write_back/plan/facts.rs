//! What a plan needs to know of both clusters, gathered for many topics at once.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use odraz_metadata::{Alignment, PartitionRecord, Topic};
use odraz_wire::messages::describe_configs::DescribeConfigsResourceResult;
use odraz_wire::mirror::PlannedCut;
use odraz_wire::{ApiError, ErrorCode};

use crate::mirror::alignment::preview;
use crate::mirror::config_sync::describe_configs;
use crate::mirror::{ask_leaders, is_same_topic};
use crate::node::Node;
use crate::switchover::ends;
use crate::switchover::remote::Remote;
use crate::write_back::admin::{self, Listed};
use crate::write_back::setback::lacks_right;

pub struct Facts {
    pub topic: Arc<Topic>,
    pub listed: Listed,
    /// Kafka's topic is the one that was mirrored, or written back.
    pub is_same: bool,
    pub configs: Vec<DescribeConfigsResourceResult>,
    /// The offsets of Kafka's logs.
    pub there: Vec<Range<i64>>,
    /// Where the logs here start.
    pub starts: Vec<i64>,
    /// Where each log here parts from Kafka's. Empty for a write-back that is going well.
    cuts: Vec<Result<PlannedCut, String>>,
}

impl Facts {
    pub fn cut(&self, index: usize) -> Result<&PlannedCut, ApiError> {
        let found = self
            .cuts
            .get(index)
            .map_or(Err("it has just changed"), |cut| cut.as_ref().map_err(String::as_str));
        found.map_err(|problem| {
            let name = self.topic.name();
            ErrorCode::LEADER_NOT_AVAILABLE
                .because(format!("{name}-{index} cannot be compared with Kafka's now: {problem}"))
        })
    }
}

pub async fn local_starts(node: &Node, topics: &[&Topic]) -> Vec<Result<Vec<i64>, ApiError>> {
    let partitions = topics.iter().flat_map(|topic| &topic.partitions).map(|it| &**it).collect();
    let logs = ask_leaders(node, &node.view(), partitions).await;
    let starts = |topic: &&Topic| {
        let start = |partition: &Arc<PartitionRecord>| {
            logs.get(&partition.id()).map(|log| log.start).ok_or_else(|| {
                let problem = format!(
                    "{}-{} has no leader here; see `odraz cluster status`",
                    topic.name(),
                    partition.index
                );
                ErrorCode::LEADER_NOT_AVAILABLE.because(problem)
            })
        };
        topic.partitions.iter().map(start).collect()
    };
    topics.iter().map(starts).collect()
}

fn is_same(topic: &Topic, listed: &Listed) -> bool {
    let found_id = listed.0.topic_id;
    listed.exists()
        && match &topic.record.link {
            Some(link) if link.write_back.is_some() => link.source_topic_id == found_id,
            Some(link) => is_same_topic(link.source_topic_id, found_id),
            None => topic.record.id == found_id,
        }
}

/// The topics are sorted by name.
pub async fn gather(
    node: &Arc<Node>,
    remote: &Remote,
    topics: &[Arc<Topic>],
) -> Result<Vec<Result<Facts, ApiError>>, ApiError> {
    let names: Vec<String> = topics.iter().map(|topic| topic.name().to_owned()).collect();
    let listed = admin::list(remote, &names).await?;
    let starts = local_starts(node, &Vec::from_iter(topics.iter().map(|it| &**it))).await;
    let configs = describe_configs(&remote.source, &Vec::from_iter(names.iter().map(String::as_str))).await?;
    let begin = |topic: &Arc<Topic>,
                 listed: Result<Listed, _>,
                 starts: Result<_, _>,
                 configs: Result<_, ApiError>| {
        let listed = listed?;
        let configs = match configs {
            _ if !listed.exists() => Vec::new(),
            Err(error) if error.code == ErrorCode::TOPIC_AUTHORIZATION_FAILED => {
                return Err(error.code.because(lacks_right("DescribeConfigs", topic.name())));
            }
            configs => configs?,
        };
        let (is_same, topic) = (is_same(topic, &listed), topic.clone());
        Ok(Facts { topic, listed, is_same, configs, there: Vec::new(), starts: starts?, cuts: Vec::new() })
    };
    let mut all: Vec<Result<Facts, ApiError>> = topics
        .iter()
        .zip(listed)
        .zip(starts)
        .zip(configs)
        .map(|(((a, b), c), d)| begin(a, b, c, d))
        .collect();
    let mut existing: Vec<&mut Facts> =
        all.iter_mut().flatten().filter(|facts| facts.listed.exists()).collect();
    read_logs(remote, &mut existing).await?;
    let is_going_well = |topic: &Topic| {
        topic.write_back().is_some_and(|it| it.partitions.iter().all(|it| it.failure.is_none()))
    };
    existing.retain(|facts| facts.is_same && !is_going_well(&facts.topic));
    let proposed: Vec<_> = existing.iter().flat_map(|facts| proposals(facts)).collect();
    let mut cuts = preview(node, &remote.source.name, proposed.iter()).await;
    for facts in existing {
        facts.cuts =
            facts.topic.partitions.iter().map_while(|partition| cuts.remove(&partition.id())).collect();
    }
    Ok(all)
}

async fn read_logs(remote: &Remote, existing: &mut [&mut Facts]) -> Result<(), ApiError> {
    let name = |facts: &&mut Facts| facts.topic.name().to_owned();
    let names: Vec<String> = existing.iter().map(name).collect();
    let unwritten: Vec<String> =
        existing.iter().filter(|facts| facts.topic.write_back().is_none()).map(name).collect();
    if !unwritten.is_empty() {
        let require_still = async {
            ends::settled(remote, &unwritten).await?;
            ends::require_no_transaction(remote, &unwritten).await
        };
        require_still.await.map_err(|error| {
            error.code.because(format!(
                "{error}; stop Kafka's producers, let their transactions end, and repeat the command"
            ))
        })?;
    }
    if names.is_empty() {
        return Ok(());
    }
    let (starts, ends) = (ends::starts(remote, &names).await?, ends::latest(remote, &names).await?);
    let logs = starts.into_iter().zip(ends).map(|(starts, ends)| {
        (
            ends.name,
            Vec::from_iter(starts.offsets.into_iter().zip(ends.offsets).map(|(start, end)| start..end)),
        )
    });
    let mut logs = BTreeMap::from_iter(logs);
    existing.iter_mut().for_each(|facts| facts.there = logs.remove(facts.topic.name()).unwrap_or_default());
    Ok(())
}

/// The partitions that Kafka has too, as they would be if they were mirrored again.
fn proposals(facts: &Facts) -> Vec<PartitionRecord> {
    let propose = |partition: &Arc<PartitionRecord>| {
        let mut proposed = PartitionRecord::clone(partition);
        let progress = proposed.progress.get_or_insert_default();
        let stop_is_of_source = facts.topic.record.link.is_some() && progress.stop.is_some();
        progress.alignment = Some(Alignment {
            was_writable: true,
            stop_is_of_source,
            is_written_back: true,
            ..Default::default()
        });
        proposed
    };
    facts.topic.partitions.iter().take(facts.there.len()).map(propose).collect()
}

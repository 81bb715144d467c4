//! Works out what the write-back of a topic would change at Kafka, or why it is refused. It changes nothing.

mod facts;
mod logs;

use std::sync::Arc;

use facts::Facts;
pub use facts::local_starts;
use futures_util::future::join_all;
pub use logs::from_empty;
use logs::{Finding, Logs};
use odraz_client::ClientError;
use odraz_metadata::rescue::rescue_topic_name;
use odraz_metadata::write_back::{Stage, WriteBack};
use odraz_metadata::{Configs, Topic};
use odraz_settings::{ConfigSource, MirrorSettings, TopicSettings, decides_which_data_lives, describe_topic};
use odraz_wire::acl::Operation;
use odraz_wire::messages::DescribeProducersRequest;
use odraz_wire::switchover::HandOverRequest;
use odraz_wire::{ApiError, ErrorCode, Uuid};

use super::admin;
use super::fence::{self, Acls};
use super::kafka::{TopicLimits, may_write_markers};
use super::setback::{lacks_marker_right, lacks_right, stamps_times};
use crate::mirror::config_sync::TOPICS_PER_CALL;
use crate::node::Node;
use crate::switchover::remote::Remote;

const CONCURRENT_TOPICS: usize = 8;
const USUAL_REPLICATION_FACTOR: usize = 3;

pub struct Plan {
    pub topic: Arc<Topic>,
    pub kafka_id: Uuid,
    /// `None` if it is running as asked.
    pub write_back: Option<WriteBack>,
    pub fence: fence::Change,
    pub recreation_cause: Option<String>,
    pub changes: Vec<String>,
}

struct Planner<'a> {
    node: &'a Node,
    remote: &'a Remote,
    settings: &'a MirrorSettings,
    acls: Acls,
    broker_count: usize,
}

/// One for each topic. They are sorted by name, and writable here.
pub async fn plan(
    node: &Arc<Node>,
    remote: &Remote,
    topics: &[Arc<Topic>],
) -> Result<Vec<Result<Plan, ApiError>>, ApiError> {
    require_fit_source(remote).await?;
    let image = node.view().image.clone();
    let acls = Acls::read(remote, image.cluster.cluster_id.to_string()).await?;
    let settings = image.mirror(&remote.source.name)?.valid_settings()?;
    let mut planner = Planner { node, remote, settings, acls, broker_count: 0 };
    let mut plans = Vec::new();
    for chunk in topics.chunks(TOPICS_PER_CALL) {
        let gathered = facts::gather(node, remote, chunk).await?;
        planner.broker_count = remote.source.cluster.brokers().len();
        for step in gathered.chunks(CONCURRENT_TOPICS) {
            plans.extend(join_all(step.iter().map(|facts| planner.plan(facts))).await);
        }
    }
    Ok(plans)
}

async fn require_fit_source(remote: &Remote) -> Result<(), ApiError> {
    let unreachable = |error: ClientError| remote.unreachable(&error);
    let (connection, mirror) =
        (remote.source.cluster.connect_any().await.map_err(unreachable)?, &remote.source.name);
    if connection.version::<HandOverRequest>().is_ok() {
        return Err(ErrorCode::INVALID_REQUEST.because(format!(
            "the source of mirror {mirror} is an Odraz cluster, which can keep an exact copy by itself; mirror this \
             cluster there, as `odraz mirror switchover` sets up"
        )));
    }
    if connection.version::<DescribeProducersRequest>().is_err() {
        return Err(ErrorCode::UNSUPPORTED_VERSION.because(format!(
            "write-back needs Kafka 2.8 or later, and the source of mirror {mirror} is older; upgrade it first"
        )));
    }
    match may_write_markers(&remote.source).await.map_err(unreachable)? {
        true => Ok(()),
        false => Err(ErrorCode::CLUSTER_AUTHORIZATION_FAILED.because(lacks_marker_right())),
    }
}

fn refusal<T>(problem: String) -> Result<T, ApiError> {
    Err(ErrorCode::INVALID_CLUSTER_MIRROR_STATE.because(problem))
}

fn require_right(facts: &Facts, operation: Operation, name: &str) -> Result<(), ApiError> {
    match facts.listed.allows(operation) {
        true => Ok(()),
        false => Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED.because(lacks_right(name, facts.topic.name()))),
    }
}

impl Planner<'_> {
    async fn plan(&self, facts: &Result<Facts, ApiError>) -> Result<Plan, ApiError> {
        let facts = facts.as_ref().map_err(ApiError::clone)?;
        let (topic, name) = (&facts.topic, facts.topic.name());
        require_right(facts, Operation::READ, "Read")?;
        require_right(facts, Operation::DESCRIBE_CONFIGS, "DescribeConfigs")?;
        let fence = self.acls.plan(self.settings, name, facts.listed.allows(Operation::WRITE))?;
        let (changes, kafka_id) = (fence.describe(name), facts.listed.0.topic_id);
        let mut plan =
            Plan { topic: topic.clone(), kafka_id, write_back: None, fence, recreation_cause: None, changes };
        if topic.write_back().is_some_and(|running| running.stage != Stage::Writing) {
            return Ok(plan);
        }
        let settings = TopicSettings::resolve(&topic.record.configs.0, &self.node.settings.raw);
        match facts.listed.exists() {
            true => self.plan_existing(facts, &settings, &mut plan).await?,
            false => self.plan_creation(facts, self.like_local(topic), settings.delete, &mut plan).await?,
        }
        if plan.write_back.is_some() {
            plan.changes.push(format!(
                "append the records of {} partition(s) at their offsets, and an ABORT marker at each offset without one",
                topic.partitions.len()
            ));
        }
        Ok(plan)
    }

    async fn plan_existing(
        &self,
        facts: &Facts,
        settings: &TopicSettings,
        plan: &mut Plan,
    ) -> Result<(), ApiError> {
        let (topic, name, limits) = (&facts.topic, facts.topic.name(), TopicLimits::of(&facts.configs));
        let (here, there) = (topic.partitions.len(), facts.there.len());
        if limits.stamps_times {
            return refusal(stamps_times(name));
        }
        if limits.max_message_bytes < settings.max_message_bytes.max(0) as usize {
            return refusal(format!(
                "Kafka's {name} has max.message.bytes={}, and would refuse batches that are allowed here; raise it to {} there",
                limits.max_message_bytes, settings.max_message_bytes
            ));
        }
        if there > here {
            return refusal(format!(
                "{name} has {there} partitions at Kafka and {here} here; add the missing ones here first"
            ));
        }
        let earlier =
            topic.record.link.as_ref().and_then(|link| link.write_back.as_ref()).filter(|_| facts.is_same);
        let logs = Logs { remote: self.remote, facts, settings, now_ms: self.node.env.wall_ms() };
        let mut findings: Vec<Finding> = Vec::new();
        for index in 0..there {
            findings.push(match earlier.map(|earlier| (earlier, earlier.partitions.get(index))) {
                Some((earlier, Some(old))) if earlier.stage != Stage::Writing => {
                    (old.clone(), Some(format!("the recreation of {name} was stopped half way")))
                }
                Some((earlier, Some(old))) => logs.again(index, earlier, old).await?,
                Some((_, None)) => (logs::from_empty(0, facts.starts[index], limits), None),
                None if facts.is_same => logs.first(index).await?,
                None => logs.of_namesake(index)?,
            });
        }
        plan.recreation_cause = findings.iter().find_map(|(_, cause)| cause.clone());
        let partitions = findings.into_iter().map(|(partition, _)| partition).collect();
        let planned = WriteBack {
            producer_id: earlier.map_or(-1, |it| it.producer_id),
            partitions,
            ..Default::default()
        };
        if plan.recreation_cause.is_some() {
            return self.plan_recreation(&logs, planned, plan).await;
        }
        if earlier
            .is_some_and(|it| it.stopped_at_ms < 0 && it.partitions.iter().all(|it| it.failure.is_none()))
        {
            return Ok(());
        }
        if here > there {
            admin::grow(self.remote, name, here, true).await?;
            plan.changes.push(format!("add partitions, from {there} to {here}"));
        }
        let ends = facts.there.iter().map(|log| log.end).chain(std::iter::repeat(0));
        plan.changes.extend(describe_padding(facts, ends, limits.deletes)?);
        plan.write_back = Some(planned);
        Ok(())
    }

    async fn plan_recreation(
        &self,
        logs: &Logs<'_>,
        mut planned: WriteBack,
        plan: &mut Plan,
    ) -> Result<(), ApiError> {
        let (facts, name) = (logs.facts, logs.facts.topic.name());
        let with_cause = |error: ApiError| {
            error.code.because(format!("{}; {error}", plan.recreation_cause.as_deref().unwrap_or_default()))
        };
        (0..facts.there.len()).try_for_each(|index| logs.require_all_here(index)).map_err(with_cause)?;
        require_right(facts, Operation::DELETE, "Delete").map_err(with_cause)?;
        let replication_factor =
            facts.listed.0.partitions.iter().map(|it| it.replica_nodes.len()).min().unwrap_or(1);
        if plan.kafka_id.is_zero() || replication_factor > self.broker_count {
            return Err(with_cause(ErrorCode::INVALID_CLUSTER_MIRROR_STATE.because(format!(
                "recreating {name} takes topic IDs, and {replication_factor} running broker(s) at Kafka"
            ))));
        }
        for (index, partition) in planned.partitions.iter_mut().enumerate() {
            partition.from_offset = facts.cut(index).map_or(0, |cut| cut.offset.min(partition.from_offset));
        }
        let own = facts.configs.iter().filter(|config| config.config_source == ConfigSource::Topic.code());
        planned.configs =
            Configs(own.filter_map(|config| Some((config.name.clone(), config.value.clone()?))).collect());
        (planned.stage, planned.replication_factor) = (Stage::Replacing, replication_factor as i16);
        plan.changes.extend([
            format!(
                "save the records that only Kafka has in the topic {} here",
                rescue_topic_name(name, facts.topic.record.id)
            ),
            "delete the topic, and with it all groups' offsets in it; those known here are committed again"
                .to_owned(),
        ]);
        self.plan_creation(facts, planned, TopicLimits::of(&facts.configs).deletes, plan).await
    }

    async fn plan_creation(
        &self,
        facts: &Facts,
        planned: WriteBack,
        deletes: bool,
        plan: &mut Plan,
    ) -> Result<(), ApiError> {
        let count = facts.topic.partitions.len();
        let (name, first) = (
            facts.topic.name(),
            if facts.listed.exists() { "save what you need of it, delete it, and " } else { "" },
        );
        let with_way_out = |error: ApiError| {
            error
                .code
                .because(format!("{error}. To do without that, {first}create {name} empty at Kafka yourself"))
        };
        admin::create(self.remote, name, count, &planned, true).await.map_err(with_way_out)?;
        if facts.listed.exists() {
            // Kafka looks no further than a name that is taken, and a refusal after the deletion would come too late.
            let free_name = format!("{:.200}-odraz-trial", facts.topic.name());
            let trial = admin::create(self.remote, &free_name, count, &planned, true).await;
            trial.or_else(|error| {
                if error.code == ErrorCode::TOPIC_AUTHORIZATION_FAILED {
                    Ok(())
                } else {
                    Err(with_way_out(error))
                }
            })?;
        }
        let configs: String = planned
            .configs
            .0
            .iter()
            .map(|(key, value)| format!(", {key}={}", value.escape_debug()))
            .collect();
        plan.changes.push(format!(
            "create the topic with {count} partition(s), {} replica(s){configs}",
            planned.replication_factor
        ));
        plan.changes.extend(describe_padding(facts, std::iter::repeat(0), deletes)?);
        plan.write_back = Some(planned);
        Ok(())
    }

    fn like_local(&self, topic: &Topic) -> WriteBack {
        let here = topic.partitions.first().map_or(1, |first| first.replication_factor());
        let replication_factor = here.max(USUAL_REPLICATION_FACTOR).min(self.broker_count.max(1));
        let mut configs = Configs::default();
        for key in describe_topic(&topic.record.configs.0, &self.node.settings.raw) {
            let (name, Some(value)) = (key.def.name, key.value) else { continue };
            let is_for_here = name.contains("mirror")
                || name.ends_with("throttled.replicas")
                || (name == "min.insync.replicas"
                    && value.parse().is_ok_and(|least: usize| least > replication_factor));
            if (key.source == ConfigSource::Topic || decides_which_data_lives(name)) && !is_for_here {
                configs.0.insert(name.to_owned(), value);
            }
        }
        configs.0.insert("message.timestamp.type".to_owned(), "CreateTime".to_owned());
        WriteBack {
            stage: Stage::Creating,
            replication_factor: replication_factor as i16,
            configs,
            ..Default::default()
        }
    }
}

fn describe_padding(
    facts: &Facts,
    kafka_ends: impl Iterator<Item = i64>,
    deletes: bool,
) -> Result<Vec<String>, ApiError> {
    let padded = facts.starts.iter().zip(kafka_ends).enumerate().filter(|(_, (start, end))| *start > end);
    let filling =
        if deletes { "with empty records, and delete those" } else { "with markers of 78 bytes each" };
    let changes = Vec::from_iter(
        padded.map(|(index, (start, _))| format!("pad partition {index} up to offset {start} {filling}")),
    );
    if deletes && !changes.is_empty() {
        require_right(facts, Operation::DELETE, "Delete")?;
    }
    Ok(changes)
}

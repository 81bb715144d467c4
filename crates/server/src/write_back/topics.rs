//! Creates, replaces and grows Kafka's topics, and takes on those that appear here.

use std::sync::Arc;
use std::time::Duration;

use odraz_metadata::rescue::rescue_topic_name;
use odraz_metadata::write_back::{self, Stage, WriteBack, WrittenPartition};
use odraz_metadata::{Draft, Image, Topic};
use odraz_settings::{ConfigSource, MirrorSettings};
use odraz_wire::mirror::SkippedItem;
use odraz_wire::write_back::TOPICS_SYNC;
use odraz_wire::{ApiError, ErrorCode, Uuid};
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::admin::{self, Listed};
use super::kafka::TopicLimits;
use super::plan::{Plan, from_empty, local_starts, plan};
use super::{command, tail};
use crate::mirror::config_sync::describe_configs;
use crate::mirror::sync::{Round, SyncTask, sync_owner};
use crate::node::Node;
use crate::switchover::ends;
use crate::switchover::remote::Remote;

/// A round asks Kafka nothing unless a topic needs it, so it can be frequent.
const MAX_INTERVAL: Duration = Duration::from_secs(1);
/// How long a change of a topic is given to reach the broker that is asked about it.
const SPREAD_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct TopicSync {
    /// The new topics that were refused, and when. They are tried at the pace of the mirror's topic sync.
    refused: Option<(Vec<SkippedItem>, Instant)>,
}

impl SyncTask for TopicSync {
    const NAME: &str = TOPICS_SYNC;

    fn runs_on(node: i32, image: &Image, mirror: &str) -> bool {
        write_back::is_on(image, mirror) && sync_owner(image, mirror) == Some(node)
    }

    fn interval(settings: &MirrorSettings) -> Duration {
        settings.topic_sync_interval.min(MAX_INTERVAL)
    }

    async fn round(
        &mut self,
        Round { node, source, settings, .. }: Round<'_>,
    ) -> Result<Vec<SkippedItem>, ApiError> {
        let remote = Remote::of(node, &source.name)?;
        self.refused.take_if(|(_, at)| at.elapsed() >= settings.topic_sync_interval);
        let (mut skipped, mut failure) = (Vec::new(), None);
        match self.take_on_new(node, &remote).await {
            Ok(refused) => skipped = refused,
            Err(error) => failure = Some(error),
        }
        let image = node.view().image.clone();
        for topic in write_back::topics(&image, &source.name) {
            match prepare(node, &remote, topic.record.id).await {
                Ok(()) => {}
                Err(error) if error.code == ErrorCode::BROKER_NOT_AVAILABLE => return Err(error),
                Err(error) => skipped.push(fault(topic, error)),
            }
        }
        failure.map_or(Ok(skipped), Err)
    }
}

fn fault(topic: &Topic, error: ApiError) -> SkippedItem {
    SkippedItem { name: topic.name().to_owned(), reason: error.message, is_fault: true }
}

impl TopicSync {
    async fn take_on_new(&mut self, node: &Arc<Node>, remote: &Remote) -> Result<Vec<SkippedItem>, ApiError> {
        let (image, mirror) = (node.view().image.clone(), &remote.source.name);
        let mut new: Vec<_> = write_back::followed(&image, mirror)?.into_iter().cloned().collect();
        let (mut refused, at) = self.refused.take().unwrap_or((Vec::new(), Instant::now()));
        refused.retain(|item| new.iter().any(|topic| topic.name() == item.name));
        new.retain(|topic| {
            topic.record.fence.holder.is_none() && refused.iter().all(|item| item.name != topic.name())
        });
        if !new.is_empty() && write_back::require_no_switchover(&image, mirror).is_ok() {
            let mut plans = Vec::new();
            for (topic, planned) in new.iter().zip(plan_each(node, remote, &new).await?) {
                match planned.map(|plan| (plan.recreation_cause.clone(), plan)) {
                    Ok((None, plan)) => plans.push(plan),
                    Ok((Some(cause), _)) => {
                        let advice = format!(
                            "see `odraz mirror write-back {mirror} --topics {} --dry-run`",
                            topic.name()
                        );
                        refused.push(fault(
                            topic,
                            ErrorCode::INVALID_CLUSTER_MIRROR_STATE.because(format!("{cause}; {advice}")),
                        ));
                    }
                    Err(error) => refused.push(fault(topic, error)),
                }
            }
            command::apply(node, remote, plans, None).await?;
        }
        self.refused = Some((refused.clone(), at));
        Ok(refused)
    }
}

/// A busy namesake at Kafka fails the plan of all, and must not keep the others out.
async fn plan_each(
    node: &Arc<Node>,
    remote: &Remote,
    topics: &[Arc<Topic>],
) -> Result<Vec<Result<Plan, ApiError>>, ApiError> {
    match plan(node, remote, topics).await {
        Err(error) if error.code != ErrorCode::BROKER_NOT_AVAILABLE => {
            let mut plans = Vec::new();
            for topic in topics {
                plans.push(
                    plan(node, remote, std::slice::from_ref(topic)).await.and_then(|mut one| one.remove(0)),
                );
            }
            Ok(plans)
        }
        outcome => outcome,
    }
}

/// Takes the topic through its stages. Each can be cut short, and begun again by any node.
async fn prepare(node: &Arc<Node>, remote: &Remote, topic_id: Uuid) -> Result<(), ApiError> {
    loop {
        let Some(topic) = node.view().image.topics.get(&topic_id).cloned() else { return Ok(()) };
        let (Some(write_back), Some(link)) = (topic.write_back(), &topic.record.link) else { return Ok(()) };
        let job = Job { node, remote, topic: &topic, write_back, kafka_id: link.source_topic_id };
        match write_back.stage {
            Stage::Replacing => job.replace().await?,
            Stage::Creating => job.create().await?,
            Stage::Writing if write_back.partitions.len() < topic.partitions.len() => job.grow().await?,
            Stage::Writing => return Ok(()),
        }
    }
}

struct Job<'a> {
    node: &'a Arc<Node>,
    remote: &'a Remote,
    topic: &'a Topic,
    write_back: &'a WriteBack,
    kafka_id: Uuid,
}

fn obstacle<T>(problem: String) -> Result<T, ApiError> {
    Err(ErrorCode::INVALID_CLUSTER_MIRROR_STATE.because(problem))
}

impl Job<'_> {
    /// Kafka is not changed on old knowledge.
    async fn confirm(&self) -> Result<(), ApiError> {
        let essence = |write_back: &WriteBack| (write_back.number, write_back.stage);
        let is_current = self.node.catch_up().await;
        match self.node.view().image.topics.get(&self.topic.record.id).and_then(|topic| topic.write_back()) {
            Some(now) if is_current && essence(now) == essence(self.write_back) => Ok(()),
            _ => obstacle(format!("the write-back of {} is changing", self.topic.name())),
        }
    }

    async fn store(&self, change: impl Fn(&mut WriteBack, &mut Uuid)) -> Result<(), ApiError> {
        let seen = (self.write_back.stage, self.write_back.partitions.len());
        let edit = |write_back: &mut WriteBack, kafka_id: &mut Uuid| {
            if (write_back.stage, write_back.partitions.len()) == seen {
                change(write_back, kafka_id);
            }
        };
        let (topic_id, number) = (self.topic.record.id, self.write_back.number);
        let decide = |draft: &mut Draft| {
            write_back::edit(draft, topic_id, number, edit);
            Ok(())
        };
        self.node.update(decide).await
    }

    async fn await_listed(&self, is_ready: impl Fn(&Listed) -> bool) -> Result<Listed, ApiError> {
        let began = Instant::now();
        loop {
            let listed = admin::list_one(self.remote, self.topic.name()).await?;
            if is_ready(&listed) {
                return Ok(listed);
            }
            if began.elapsed() > SPREAD_PATIENCE {
                return obstacle(format!("Kafka does not show the change of {} yet", self.topic.name()));
            }
            sleep((began.elapsed() / 4).max(Duration::from_millis(10))).await;
        }
    }

    async fn replace(&self) -> Result<(), ApiError> {
        let (remote, name) = (self.remote, self.topic.name());
        let (names, listed) = ([name.to_owned()], admin::list_one(remote, name).await?);
        if listed.exists() && listed.0.topic_id == self.kafka_id {
            let (ends, starts) = (ends::settled(remote, &names).await?, ends::starts(remote, &names).await?);
            let logs = starts.iter().flat_map(|it| &it.offsets).zip(ends.iter().flat_map(|it| &it.offsets));
            let mut saved = 0;
            for (index, (start, end)) in (0..).zip(logs) {
                let (spot, job) = (listed.spot(index)?, (self.topic, self.write_back));
                saved += tail::save(self.node, &remote.source, job, &spot, *start..*end).await?;
            }
            self.confirm().await?;
            if ends::latest(remote, &names).await? != ends {
                return obstacle(format!(
                    "Kafka's {name} still takes writes, and is not deleted until its writer stops"
                ));
            }
            admin::delete(remote, name, self.kafka_id).await?;
            let rescue = rescue_topic_name(name, self.topic.record.id);
            warn!(
                "Kafka's {name} is deleted, to be recreated; {saved} record(s) that only it had are saved in {rescue}"
            );
        }
        self.store(|write_back, _| write_back.stage = Stage::Creating).await
    }

    async fn create(&self) -> Result<(), ApiError> {
        let (remote, name, count) = (self.remote, self.topic.name(), self.topic.partitions.len());
        let is_new = |listed: &Listed| {
            listed.exists() && (listed.0.topic_id != self.kafka_id || self.kafka_id.is_zero())
        };
        let listed = self.await_listed(|listed| is_new(listed) || !listed.exists()).await;
        if let Err(error) = &listed
            && error.code == ErrorCode::INVALID_CLUSTER_MIRROR_STATE
        {
            // A broker that had just started may have denied the old topic, which then was never deleted.
            self.store(|write_back, _| write_back.stage = Stage::Replacing).await?;
        }
        if !listed?.exists() {
            self.confirm().await?;
            admin::create(remote, name, count, self.write_back, false).await?;
        }
        let listed = self.await_listed(is_new).await?;
        let configs = describe_configs(&remote.source, &[name]).await?.remove(0)?;
        let is_set = |key: &String| {
            configs.iter().any(|it| it.name == *key && it.config_source == ConfigSource::Topic.code())
        };
        let has_too_few = listed
            .0
            .partitions
            .iter()
            .any(|it| it.replica_nodes.len() < self.write_back.replication_factor as usize);
        if has_too_few || listed.0.partitions.len() > count || !self.write_back.configs.0.keys().all(is_set) {
            return obstacle(format!(
                "another client has created {name} at Kafka, with other configs; delete it there"
            ));
        }
        let partitions = self.new_partitions(0..listed.0.partitions.len(), TopicLimits::of(&configs)).await?;
        let producer_id = admin::new_producer_id(remote).await?;
        info!("Kafka's {name} is created, and is written back");
        self.store(|write_back, kafka_id| {
            let (number, partitions) = (write_back.number, partitions.clone());
            (*write_back, *kafka_id) =
                (WriteBack { number, producer_id, partitions, ..Default::default() }, listed.0.topic_id);
        })
        .await
    }

    async fn grow(&self) -> Result<(), ApiError> {
        let (remote, name, count) = (self.remote, self.topic.name(), self.topic.partitions.len());
        let listed = admin::list_one(remote, name).await?;
        if !listed.exists() || listed.0.topic_id != self.kafka_id {
            return obstacle(format!("Kafka's {name} has been deleted; repeat `odraz mirror write-back`"));
        }
        if listed.0.partitions.len() < count {
            self.confirm().await?;
            admin::grow(remote, name, count, false).await?;
            self.await_listed(|listed| listed.0.partitions.len() >= count).await?;
        }
        let limits = TopicLimits::of(&describe_configs(&remote.source, &[name]).await?.remove(0)?);
        let added = self.new_partitions(self.write_back.partitions.len()..count, limits).await?;
        self.store(|write_back, _| write_back.partitions.extend_from_slice(&added)).await
    }

    async fn new_partitions(
        &self,
        indexes: std::ops::Range<usize>,
        limits: TopicLimits,
    ) -> Result<Vec<WrittenPartition>, ApiError> {
        let starts = local_starts(self.node, &[self.topic]).await.remove(0)?;
        Ok(starts[indexes].iter().map(|start| from_empty(0, *start, limits)).collect())
    }
}

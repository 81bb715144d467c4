//! Which broker leads a partition at Kafka, and what its topic takes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use odraz_wire::ErrorCode;
use odraz_wire::messages::describe_configs::DescribeConfigsResourceResult;
use odraz_wire::messages::metadata::MetadataResponseTopic;
use tokio::time::{Instant, timeout};

use super::{Service, Spot};
use crate::mirror::Source;
use crate::mirror::config_sync::describe_configs;
use crate::write_back::setback::Setback;

/// A broker that hangs must not keep the news of its successor away for a whole request timeout.
const FIRST_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, Copy)]
pub struct TopicLimits {
    pub max_message_bytes: usize,
    pub segment_bytes: usize,
    pub stamps_times: bool,
    /// Its policy lets records be deleted on request.
    pub deletes: bool,
}

impl TopicLimits {
    pub fn of(configs: &[DescribeConfigsResourceResult]) -> Self {
        let text = |key: &str| configs.iter().find(|it| it.name == key).and_then(|it| it.value.as_deref());
        let size = |key: &str| text(key).and_then(|it| it.trim().parse().ok()).unwrap_or(usize::MAX);
        Self {
            max_message_bytes: size("max.message.bytes"),
            segment_bytes: size("segment.bytes"),
            stamps_times: text("message.timestamp.type") == Some("LogAppendTime"),
            deletes: text("cleanup.policy").is_some_and(|policy| policy.contains("delete")),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Place {
    pub spot: Spot,
    pub limits: TopicLimits,
    pub read_at: Instant,
}

type Described = Result<(MetadataResponseTopic, TopicLimits), Setback>;

pub struct Places {
    source: Arc<Source>,
    known: BTreeMap<Arc<str>, (Instant, Described)>,
}

impl Places {
    pub fn new(source: Arc<Source>) -> Self {
        Self { source, known: BTreeMap::new() }
    }

    async fn describe(&self, names: &[&str]) -> Result<Vec<Described>, Setback> {
        let listed =
            self.source.cluster.metadata(Some(names.iter().map(|it| (*it).to_owned()).collect())).await?;
        let mut listed: BTreeMap<_, _> =
            listed.topics.into_iter().filter_map(|it| Some((it.name.clone()?, it))).collect();
        let described = names.iter().zip(describe_configs(&self.source, names).await?).map(|(name, configs)| {
            let topic = listed.remove(*name).unwrap_or_default();
            match topic.error_code {
                ErrorCode::NONE => {}
                ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => {
                    return Err(Setback::Passing(format!(
                        "Kafka has no topic {name} now; if it was deleted there, repeat `odraz mirror write-back`"
                    )));
                }
                code => return Err(Setback::of_code(code, name, "Describe")),
            }
            let configs = configs.map_err(|error| Setback::of_code(error.code, name, "DescribeConfigs"))?;
            Ok((topic, TopicLimits::of(&configs)))
        });
        Ok(described.collect())
    }

    fn place(&self, topic: &Arc<str>, index: i32) -> Result<Place, Setback> {
        let leaderless = || Setback::Passing("Kafka has no leader for it now".to_owned());
        let (read_at, described) = self.known.get(topic).ok_or_else(leaderless)?;
        let (listed, limits) = described.as_ref().map_err(Setback::clone)?;
        let found = listed.partitions.iter().find(|it| it.partition_index == index && it.leader_id >= 0);
        let (leader, leader_epoch) =
            found.map(|it| (it.leader_id, it.leader_epoch)).ok_or_else(leaderless)?;
        let spot = Spot { topic: topic.clone(), topic_id: listed.topic_id, index, leader, leader_epoch };
        Ok(Place { spot, limits: *limits, read_at: *read_at })
    }
}

impl Service for Places {
    /// A topic, a partition, and how new the answer must be.
    type Question = (Arc<str>, i32, Instant);
    type Answer = Result<Place, Setback>;
    const FULL_WEIGHT: usize = 500;

    async fn serve(&mut self, questions: &[Self::Question]) -> Result<Vec<Self::Answer>, Setback> {
        let is_stale =
            |(topic, _, since): &&Self::Question| self.known.get(topic).is_none_or(|(at, _)| at < since);
        let stale: BTreeSet<&str> = questions.iter().filter(is_stale).map(|(topic, ..)| &**topic).collect();
        if !stale.is_empty() {
            let (names, read_at) = (Vec::from_iter(stale), Instant::now());
            let described = match timeout(FIRST_PATIENCE, self.describe(&names)).await {
                Ok(described) => described?,
                Err(_) => {
                    self.source.cluster.distrust_informant();
                    self.describe(&names).await?
                }
            };
            self.known
                .extend(names.into_iter().zip(described).map(|(name, it)| (name.into(), (read_at, it))));
        }
        Ok(questions.iter().map(|(topic, index, _)| self.place(topic, *index)).collect())
    }
}

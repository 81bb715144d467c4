//! An operator's commands about one topic in one cluster. Each is one attempt, at any node.

use std::sync::Arc;
use std::time::Duration;

use odraz_wire::messages::create_topics::{CreatableTopic, CreatableTopicConfig, CreateTopicsRequest};
use odraz_wire::messages::incremental_alter_configs::{
    AlterConfigsResource, AlterableConfig, IncrementalAlterConfigsRequest,
};
use odraz_wire::mirror::*;
use odraz_wire::switchover::{SwitchOverRequest, SwitchOverResponse};
use odraz_wire::{ErrorCode, Request};

use super::Client;
use crate::cluster::{BROKERS, CONSOLE_HOST, PARTITIONS, Site, Topic};
use crate::world::World;

/// Longer than a node works on any request.
const TIMEOUT: Duration = Duration::from_secs(60);
const TOPIC_RESOURCE_TYPE: i8 = 2;

#[derive(Debug, Default)]
pub struct Refusal {
    /// `None` if no answer came.
    pub code: Option<ErrorCode>,
    pub message: String,
    /// A start was refused, as it would take records out of the topic.
    pub would_cut: bool,
}

pub type Answer = Result<(), Refusal>;

pub struct Console {
    client: Client,
    topic: Topic,
}

impl Console {
    pub fn new(world: &Arc<World>, site: Site, topic: Topic) -> Self {
        Self { client: Client::on(CONSOLE_HOST, TIMEOUT, world, site), topic }
    }

    pub async fn create_topic(&mut self) -> Result<(), String> {
        let topic = CreatableTopic {
            name: self.topic.into(),
            num_partitions: PARTITIONS.len() as i32,
            replication_factor: BROKERS.len() as i16,
            configs: vec![CreatableTopicConfig { name: "segment.ms".into(), value: Some("5000".into()) }],
            ..Default::default()
        };
        let request = CreateTopicsRequest { topics: vec![topic], ..Default::default() };
        match self.client.call_any(7, &request).await {
            Some(reply) if reply.topics.iter().all(|topic| !topic.error_code.is_error()) => Ok(()),
            reply => Err(format!("cannot create {}: {reply:?}", self.topic)),
        }
    }

    pub async fn configure_topic(&mut self, name: &str, value: &str) -> Result<(), String> {
        let resource = AlterConfigsResource {
            resource_type: TOPIC_RESOURCE_TYPE,
            resource_name: self.topic.into(),
            configs: vec![AlterableConfig {
                name: name.into(),
                config_operation: 0,
                value: Some(value.into()),
            }],
        };
        let request = IncrementalAlterConfigsRequest { resources: vec![resource], validate_only: false };
        match self.client.call_any(1, &request).await {
            Some(reply) if reply.responses.iter().all(|topic| !topic.error_code.is_error()) => Ok(()),
            reply => Err(format!("cannot set {name} of {}: {reply:?}", self.topic)),
        }
    }

    pub async fn create_mirror(&mut self, source: Site, mode: &str) -> Result<(), String> {
        let config =
            [("bootstrap.servers", &*source.bootstrap()), ("request.timeout.ms", "4000"), ("mode", mode)];
        let config = config.into_iter().filter(|setting| *setting != ("mode", "async"));
        // With small fetches, what an outage leaves is a backlog of many stretches.
        let has_small_fetches = mode == "async" && self.client.world.dice.chance(0.5);
        let config = config.chain(has_small_fetches.then_some(("fetch.max.bytes", "400")));
        let config =
            config.map(|(name, value)| MirrorConfig { name: name.into(), value: Some(value.into()) });
        let request = CreateClusterMirrorRequest {
            mirror_name: source.mirror(),
            config: config.collect(),
            ..Default::default()
        };
        let reply = self.client.call_any(0, &request).await;
        // The other nodes hear of it a little later.
        self.client.back_off().await;
        match reply {
            Some(reply) if !reply.error_code.is_error() => Ok(()),
            reply => Err(format!("cannot create a mirror of {source:?}: {reply:?}")),
        }
    }

    pub async fn start(&mut self, source: Site, may_cut: bool) -> Answer {
        let (mirror_name, topic_patterns) = self.select(source);
        self.command(&StartMirrorTopicsRequest { mirror_name, topic_patterns, may_cut, ..Default::default() })
            .await
    }

    /// Succeeds once the topic is writable.
    pub async fn stop(&mut self, source: Site) -> Answer {
        let (mirror_name, topic_patterns) = self.select(source);
        let request =
            StopMirrorTopicsRequest { mirror_name, topic_patterns, timeout_ms: 1000, ..Default::default() };
        let broker = self.any_broker();
        self.command_at(broker, &request).await?;
        // The answer is the same after a timeout. Only this broker is sure to know of the stop, and naming a
        // cluster keeps it from asking the others.
        let request =
            DescribeClusterMirrorsRequest { cluster_id: Some(String::new()), ..self.description(source) };
        let partitions = self.describe_at(broker, &request).await;
        match partitions.iter().filter(|found| found.state_value == "STOPPED").count() {
            count if count == PARTITIONS.len() => Ok(()),
            _ => Err(Refusal {
                message: format!("it is not writable yet: {partitions:?}"),
                ..Default::default()
            }),
        }
    }

    pub async fn pause(&mut self, source: Site) -> Answer {
        let (mirror_name, topic_patterns) = self.select(source);
        self.command(&PauseMirrorTopicsRequest { mirror_name, topic_patterns, ..Default::default() }).await
    }

    pub async fn resume(&mut self, source: Site) -> Answer {
        let (mirror_name, topic_patterns) = self.select(source);
        self.command(&ResumeMirrorTopicsRequest { mirror_name, topic_patterns, ..Default::default() }).await
    }

    pub async fn switch_over(&mut self, request: &SwitchOverRequest) -> Option<SwitchOverResponse> {
        let reply = self.client.call_any(0, request).await;
        tracing::debug!("{:?} of the switchover of {}: {reply:?}", request.action, self.topic);
        reply
    }

    /// The topic's partitions, as some node sees them.
    pub async fn describe(&mut self, source: Site) -> Vec<DescribedPartition> {
        self.describe_at(self.any_broker(), &self.description(source)).await
    }

    fn any_broker(&self) -> i32 {
        self.client.world.dice.pick(&BROKERS)
    }

    fn description(&self, source: Site) -> DescribeClusterMirrorsRequest {
        DescribeClusterMirrorsRequest {
            mirror_names: Some(vec![source.mirror()]),
            topics: Some(vec![TopicFilter { topic_name: self.topic.into(), partitions: None }]),
            include_mirror_state: true,
            ..Default::default()
        }
    }

    async fn describe_at(
        &mut self,
        broker: i32,
        request: &DescribeClusterMirrorsRequest,
    ) -> Vec<DescribedPartition> {
        let mirrors = self.client.call(broker, 0, request).await.into_iter().flat_map(|reply| reply.mirrors);
        mirrors.flat_map(|mirror| mirror.topics).flat_map(|topic| topic.partitions).collect()
    }

    fn select(&self, source: Site) -> (String, Option<Vec<String>>) {
        (source.mirror(), Some(vec![self.topic.into()]))
    }

    async fn command(&mut self, request: &impl Request<Response = MirrorTopicsResponse>) -> Answer {
        self.command_at(self.any_broker(), request).await
    }

    async fn command_at(
        &mut self,
        broker: i32,
        request: &impl Request<Response = MirrorTopicsResponse>,
    ) -> Answer {
        let mut reply = self.client.call(broker, 0, request).await.ok_or_else(Refusal::default)?;
        let (code, message, cuts) = match reply.topics.pop() {
            Some(topic) if !topic.error_code.is_error() => return Ok(()),
            Some(topic) => (topic.error_code, topic.error_message, topic.cuts),
            None => (reply.error_code, reply.error_message, Vec::new()),
        };
        let message = message.unwrap_or_else(|| "no topic is selected".into());
        tracing::debug!("{:?} refuses a command about {}: {code:?}: {message}", self.client.site, self.topic);
        Err(Refusal { code: Some(code), message, would_cut: !cuts.is_empty() })
    }
}

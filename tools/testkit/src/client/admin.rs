//! Kafka's Java admin client.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::ensure;
use odraz_wire::ErrorCode;
use odraz_wire::messages::alter_configs::{AlterConfigsRequest, AlterConfigsResource, AlterableConfig};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::record::PartitionOffset;
use super::{ClientError, ClientResult, Handle, Offsets};
use crate::{RawConnection, wait_until};

/// Changes return when the controller has accepted them; brokers learn of them a moment later.
pub struct Admin {
    pub(super) handle: Handle,
    pub(super) bootstrap: String,
}

#[derive(Debug, Clone, Serialize)]
pub struct NewTopic {
    name: String,
    partitions: i32,
    replication: i32,
    assignment: Vec<Vec<i32>>,
    configs: BTreeMap<String, String>,
}

impl NewTopic {
    /// A topic with one replica.
    pub fn new(name: &str, partitions: i32) -> NewTopic {
        NewTopic {
            name: name.to_owned(),
            partitions,
            replication: 1,
            assignment: Vec::new(),
            configs: BTreeMap::new(),
        }
    }

    /// A topic with these brokers for each partition, the preferred leader first.
    pub fn assigned(name: &str, assignment: &[&[i32]]) -> NewTopic {
        NewTopic {
            assignment: assignment.iter().map(|replicas| replicas.to_vec()).collect(),
            ..NewTopic::new(name, 0)
        }
    }

    pub fn replication(self, replication: i32) -> NewTopic {
        NewTopic { replication, ..self }
    }

    pub fn configs(mut self, configs: &[(&str, &str)]) -> NewTopic {
        self.configs.extend(configs.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())));
        self
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct TopicInfo {
    /// As Kafka prints it; `None` before 2.8.
    pub id: Option<String>,
    pub partitions: Vec<PartitionInfo>,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct PartitionInfo {
    pub leader: Option<i32>,
    pub replicas: Vec<i32>,
    pub isr: Vec<i32>,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct ConfigEntry {
    pub value: Option<String>,
    /// Java's name for it, such as `DYNAMIC_TOPIC_CONFIG` or `DEFAULT_CONFIG`.
    pub source: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Election {
    Preferred,
    Unclean,
}

impl Admin {
    pub fn cluster_id(&self) -> ClientResult<String> {
        self.handle.call("clusterId", ())
    }

    /// Follow it with [`Admin::wait_for_leaders`] before producing.
    pub fn create_topic(&self, topic: &NewTopic) -> ClientResult<()> {
        self.handle.call("createTopic", topic)
    }

    pub fn delete_topic(&self, topic: &str) -> ClientResult<()> {
        self.handle.call("deleteTopic", json!({"name": topic}))
    }

    /// Raises the partition count to `partitions`.
    pub fn grow_topic(&self, topic: &str, partitions: i32) -> ClientResult<()> {
        self.handle.call("growTopic", json!({"name": topic, "partitions": partitions}))
    }

    /// Without the internal topics.
    pub fn list_topics(&self) -> ClientResult<BTreeSet<String>> {
        self.handle.call("listTopics", ())
    }

    pub fn describe_topic(&self, topic: &str) -> ClientResult<TopicInfo> {
        self.handle.call("describeTopic", json!({"name": topic}))
    }

    /// The high watermarks of the first `partitions` partitions.
    pub fn end_offsets(&self, topic: &str, partitions: i32) -> ClientResult<Vec<i64>> {
        let asked: Vec<_> =
            (0..partitions).map(|partition| PartitionOffset::new(topic, partition, 0)).collect();
        Ok(PartitionOffset::known(self.handle.call("endOffsets", asked)?).into_values().collect())
    }

    /// Waits until each of the first `partitions` partitions has a leader that answers.
    #[track_caller]
    pub fn wait_for_leaders(&self, topic: &str, partitions: i32) {
        wait_until(&format!("the leaders of {topic}"), || self.end_offsets(topic, partitions).ok());
    }

    pub fn topic_configs(&self, topic: &str) -> ClientResult<BTreeMap<String, ConfigEntry>> {
        self.handle.call("describeConfigs", json!({"type": "TOPIC", "name": topic}))
    }

    pub fn broker_configs(&self, broker: i32) -> ClientResult<BTreeMap<String, ConfigEntry>> {
        self.handle.call("describeConfigs", json!({"type": "BROKER", "name": broker.to_string()}))
    }

    /// Sets keys, or removes those whose value is `None`, and keeps the others. Works on every release.
    pub fn alter_topic_configs(&self, topic: &str, changes: &[(&str, Option<&str>)]) -> ClientResult<()> {
        match self.alter_configs("TOPIC", topic, changes) {
            Err(error) if error.0.contains("UnsupportedVersionException") => {
                self.replace_topic_configs(topic, changes).map_err(|error| ClientError(format!("{error:#}")))
            }
            outcome => outcome,
        }
    }

    /// Changes the dynamic defaults of all brokers. Needs Kafka 2.3.
    pub fn alter_broker_defaults(&self, changes: &[(&str, Option<&str>)]) -> ClientResult<()> {
        self.alter_configs("BROKER", "", changes)
    }

    /// Moves the log start up to `offset`.
    pub fn delete_records(&self, topic: &str, partition: i32, offset: i64) -> ClientResult<()> {
        self.handle.call("deleteRecords", [PartitionOffset::new(topic, partition, offset)])
    }

    /// Starts a reassignment. Needs Kafka 2.4.
    pub fn reassign(&self, topic: &str, partition: i32, replicas: &[i32]) -> ClientResult<()> {
        self.handle.call("reassign", json!({"topic": topic, "partition": partition, "replicas": replicas}))
    }

    /// An election that is not needed is no error. Needs Kafka 2.4.
    pub fn elect_leader(&self, topic: &str, partition: i32, election: Election) -> ClientResult<()> {
        self.handle.call("electLeader", json!({"topic": topic, "partition": partition, "type": election}))
    }

    /// Makes `leader`, one of the replicas, the preferred one, and waits until it leads. Needs Kafka 2.4.
    pub fn move_leader(&self, topic: &str, partition: i32, leader: i32) -> ClientResult<()> {
        let describe = || -> ClientResult<_> {
            let found = self.describe_topic(topic)?.partitions.into_iter().nth(partition as usize);
            found.ok_or_else(|| ClientError(format!("{topic} has no partition {partition}")))
        };
        let mut replicas = describe()?.replicas;
        assert!(replicas.contains(&leader), "broker {leader} holds no replica of {topic}-{partition}");
        replicas.sort_by_key(|&replica| replica != leader);
        self.reassign(topic, partition, &replicas)?;
        wait_until(&format!("broker {leader} to lead {topic}-{partition}"), || {
            self.elect_leader(topic, partition, Election::Preferred).ok()?;
            (describe().ok()?.leader == Some(leader)).then_some(())
        });
        Ok(())
    }

    pub fn group_offsets(&self, group: &str) -> ClientResult<Offsets> {
        self.handle.call("groupOffsets", json!({"name": group})).map(PartitionOffset::known)
    }

    /// Commits these `(topic, partition, offset)` for a group without members.
    pub fn alter_group_offsets(&self, group: &str, offsets: &[(&str, i32, i64)]) -> ClientResult<()> {
        self.handle
            .call("alterGroupOffsets", json!({"name": group, "offsets": PartitionOffset::list(offsets)}))
    }

    fn alter_configs(&self, kind: &str, name: &str, changes: &[(&str, Option<&str>)]) -> ClientResult<()> {
        let changes: BTreeMap<_, _> = changes.iter().copied().collect();
        self.handle.call("alterConfigs", json!({"type": kind, "name": name, "changes": changes}))
    }

    /// Before 2.3 there is only the call that replaces all keys, which the Java client no longer has.
    fn replace_topic_configs(&self, topic: &str, changes: &[(&str, Option<&str>)]) -> anyhow::Result<()> {
        const TOPIC_RESOURCE: i8 = 2;
        let own = self
            .topic_configs(topic)?
            .into_iter()
            .filter(|(_, entry)| entry.source == "DYNAMIC_TOPIC_CONFIG");
        let mut values: BTreeMap<_, _> = own.map(|(key, entry)| (key, entry.value)).collect();
        values.extend(changes.iter().map(|&(key, value)| (key.to_owned(), value.map(str::to_owned))));
        values.retain(|_, value| value.is_some());
        let resource = AlterConfigsResource {
            resource_type: TOPIC_RESOURCE,
            resource_name: topic.to_owned(),
            configs: values.into_iter().map(|(name, value)| AlterableConfig { name, value }).collect(),
        };
        let request = AlterConfigsRequest { resources: vec![resource], validate_only: false };
        for response in RawConnection::try_connect(&self.bootstrap)?.try_call(&request, 1)?.responses {
            ensure!(response.error_code == ErrorCode::NONE, "{response:?}");
        }
        Ok(())
    }
}

//! The part of `odraz cluster status` about the topics that wait for mirrors.

use std::collections::BTreeMap;

use odraz_settings::validate_name;
use odraz_wire::synchrony::{DescribeSynchronyRequest, SynchronousTopic};
use serde::Serialize;

use crate::admin::Admin;
use crate::table::{self, cell};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Topic {
    pub topic: String,
    pub min_insync_mirrors: i32,
    pub partitions: Vec<Partition>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Partition {
    pub partition: i32,
    pub insync_mirrors: Vec<Mirror>,
    pub is_below_minimum: bool,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Mirror {
    pub cluster_id: String,
    pub mirror: String,
}

/// `None` from a controller's listener or an older node. The rest of the status is still worth having.
pub async fn read(admin: &Admin) -> Option<Vec<Topic>> {
    let response = admin.call(&DescribeSynchronyRequest::default()).await.ok()?;
    (!response.error_code.is_error()).then(|| response.topics.into_iter().map(Topic::from).collect())
}

impl From<SynchronousTopic> for Topic {
    fn from(SynchronousTopic { name, min_insync_mirrors, partitions }: SynchronousTopic) -> Self {
        let partitions = partitions.into_iter().map(|partition| Partition {
            partition: partition.index,
            is_below_minimum: (partition.insync_mirrors.len() as i64) < min_insync_mirrors.into(),
            insync_mirrors: (partition.insync_mirrors.into_iter())
                .map(|id| Mirror { cluster_id: id.cluster_id.to_string(), mirror: id.name })
                .collect(),
        });
        Self { topic: name, min_insync_mirrors, partitions: partitions.collect() }
    }
}

impl Topic {
    pub fn below_minimum_count(&self) -> usize {
        self.partitions.iter().filter(|partition| partition.is_below_minimum).count()
    }

    /// One row for each mirror.
    fn rows(&self) -> Vec<[String; 6]> {
        let mut counts = BTreeMap::<&Mirror, usize>::new();
        for mirror in self.partitions.iter().flat_map(|partition| &partition.insync_mirrors) {
            *counts.entry(mirror).or_default() += 1;
        }
        let row = |mirror: Option<&Mirror>, count: usize| {
            [
                self.topic.clone(),
                self.min_insync_mirrors.to_string(),
                self.below_minimum_count().to_string(),
                cell(mirror.map(|mirror| &mirror.mirror)),
                cell(mirror.map(|mirror| &mirror.cluster_id)),
                format!("{count}/{}", self.partitions.len()),
            ]
        };
        let rows: Vec<_> = counts.into_iter().map(|(mirror, count)| row(Some(mirror), count)).collect();
        if rows.is_empty() { vec![row(None, 0)] } else { rows }
    }
}

pub fn render(topics: &[Topic]) -> Option<String> {
    let header = ["TOPIC", "MIN-MIRRORS", "BELOW-MIN", "MIRROR", "OF-CLUSTER", "IN-SYNC"];
    let rows = table::render(header, topics.iter().flat_map(Topic::rows));
    (!topics.is_empty()).then(|| format!("Synchronous mirrors, by partitions:\n{rows}"))
}

/// `server` is the flag that names this cluster to Kafka's tools.
pub fn next_step(topics: &[Topic], server: &str) -> Option<String> {
    let topic = &topics.iter().find(|topic| topic.below_minimum_count() > 0)?.topic;
    Some(format!(
        "A partition below min.insync.mirrors refuses acks=all writes. `odraz mirror describe` at the destination says \
         why its mirror is not in sync. To take writes without it: kafka-configs.sh {server} --alter --topic {} \
         --add-config min.insync.mirrors=0",
        validate_name("topic", topic).map_or("TOPIC", |()| topic)
    ))
}

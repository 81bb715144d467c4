//! Metrics, worked out from the node's state at each scrape. An unknown value has no sample, never a zero.
//!
//! No label takes its values from clients: they are names of mirrors, topics, listeners and folders, or fixed words.

mod cluster;
mod mirrors;
mod process;
#[cfg(test)]
mod reference;
mod storage;
mod table;
mod traffic;
mod write_back;

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, prometheus_text, text};
use prometheus_client::registry::Registry;

pub use self::traffic::{ApiCall, TopicTraffic, Traffic};
use crate::node::Node;

#[derive(Debug, Clone, Copy)]
pub enum Format {
    Text,
    OpenMetrics,
}

impl Format {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Text => prometheus_text::CONTENT_TYPE,
            Self::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
        }
    }
}

pub async fn render(node: &Arc<Node>, format: Format) -> Result<String, fmt::Error> {
    let (verdicts, groups, space) =
        tokio::join!(mirrors::verdicts(node), cluster::count_groups(node), storage::measure_space(node));
    let scrape = Scrape { node: node.clone(), verdicts, groups, space };
    let encode = move || {
        let (mut registry, mut body) = (Registry::default(), String::new());
        registry.register_collector(Box::new(scrape));
        match format {
            Format::Text => prometheus_text::encode(&mut body, &registry)?,
            Format::OpenMetrics => text::encode(&mut body, &registry)?,
        }
        Ok(body)
    };
    node.workers.aside(encode).await
}

/// With the parts that had to be waited for. Each is given up after a while, as a scrape must come when all else hangs.
struct Scrape {
    node: Arc<Node>,
    verdicts: mirrors::Verdicts,
    groups: table::Rows<f64>,
    space: table::Rows<odraz_disk::Space>,
}

impl fmt::Debug for Scrape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Scrape")
    }
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let (encoder, node, view) = (&mut encoder, &self.node, &self.node.view());
        mirrors::encode(encoder, node, view, &self.verdicts)?;
        write_back::encode(encoder, node, view)?;
        cluster::encode(encoder, node, view, &self.groups)?;
        storage::encode(encoder, node, view, &self.space)?;
        traffic::encode(encoder, &node.traffic)?;
        process::encode(encoder)
    }
}

//! Whether the topics of `mirror start --dry-run` would fit on the disks.

use indicatif::HumanBytes;
use odraz_wire::readiness::{NodeForecast, SpaceForecast};
use serde::Serialize;

use super::report::known;
use crate::failure::Failure;
use crate::output::escaped;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Space {
    source_bytes: Option<i64>,
    error_message: Option<String>,
    upper_bound: bool,
    fits: Option<bool>,
    nodes: Vec<Node>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Node {
    node: i32,
    needed_bytes: Option<i64>,
    free_bytes: Option<i64>,
    oversized_partition: bool,
}

impl Node {
    fn fits(&self) -> Option<bool> {
        Some(self.needed_bytes? <= self.free_bytes? && !self.oversized_partition)
    }
}

impl From<SpaceForecast> for Space {
    fn from(forecast: SpaceForecast) -> Self {
        let node = |node: &NodeForecast| Node {
            node: node.node_id,
            needed_bytes: known(node.needed_bytes),
            free_bytes: known(node.free_bytes),
            oversized_partition: node.has_oversized_partition,
        };
        let nodes: Vec<Node> = forecast.nodes.iter().map(node).collect();
        let fits = if nodes.iter().any(|node| node.fits() == Some(false)) {
            (!forecast.is_upper_bound).then_some(false)
        } else {
            nodes.iter().all(|node| node.fits().is_some()).then_some(true)
        };
        Self {
            source_bytes: known(forecast.source_bytes),
            error_message: forecast.error_message,
            upper_bound: forecast.is_upper_bound,
            fits,
            nodes,
        }
    }
}

fn size(bytes: Option<i64>) -> String {
    bytes.map_or("an unknown amount".to_owned(), |bytes| HumanBytes(bytes.unsigned_abs()).to_string())
}

impl Space {
    pub fn lines(&self) -> Vec<String> {
        let answer = match self.fits {
            Some(true) => "They fit here",
            Some(false) => "They do not fit here",
            None => "Whether they fit here is unknown",
        };
        let first = match &self.error_message {
            Some(reason) => format!("{answer}, as their size is: {}", escaped(reason)),
            None => {
                format!("They take {} at the source, without replicas. {answer}:", size(self.source_bytes))
            }
        };
        let needs = if self.upper_bound { "needs at most" } else { "needs" };
        let line = |node: &Node| match node.needed_bytes {
            Some(_) => format!(
                "  node {} {needs} {}, and has {} free{}",
                node.node,
                size(node.needed_bytes),
                size(node.free_bytes),
                if node.oversized_partition { "; one partition fits on none of its disks" } else { "" }
            ),
            None => format!("  node {} has {} free", node.node, size(node.free_bytes)),
        };
        [first].into_iter().chain(self.nodes.iter().map(line)).collect()
    }

    pub fn require_room(&self) -> Result<(), Failure> {
        if self.fits == Some(false) {
            let advice = "add disk space or nodes, select fewer topics, or set start.from to a later time";
            return Err(Failure::Work(format!("the topics do not fit on this cluster's disks; {advice}")));
        }
        Ok(())
    }
}

//! Whether the topics of a start would fit on this cluster's disks.

use std::collections::BTreeMap;
use std::time::Duration;

use odraz_metadata::Image;
use odraz_replica::config_sync::follows_source_retention;
use odraz_settings::StartFrom;
use odraz_wire::ApiError;
use odraz_wire::readiness::{NodeForecast, SpaceForecast};
use tokio::time::timeout;

use super::nodes;
use super::rpc::ReadNodeReadiness;
use super::survey::{Sizes, source_sizes};
use crate::node::Node;

const PATIENCE: Duration = Duration::from_secs(10);

/// `planned` is the metadata as the start would leave it.
pub async fn forecast(
    node: &Node,
    mirror: &str,
    planned: &Image,
    topics: Vec<String>,
) -> Result<SpaceForecast, ApiError> {
    let (source, settings) = (node.sources.get(node, mirror)?, planned.mirror(mirror)?.valid_settings()?);
    let request = ReadNodeReadiness { topics, ..Default::default() };
    let chosen: Vec<_> = request.topics.iter().filter_map(|name| planned.topic(name)).collect();
    let wanted: Vec<(String, i32)> = (chosen.iter())
        .flat_map(|topic| topic.partitions.iter().map(|it| (topic.name().to_owned(), it.index)))
        .collect();
    let (sizes, reports) = futures_util::future::join(
        timeout(PATIENCE, source_sizes(&source, &wanted)),
        nodes::ask_all(node, planned, &request),
    )
    .await;
    let complete = |sizes: Sizes| match wanted.iter().find(|key| !sizes.contains_key(key)) {
        Some((topic, index)) => Err(format!("no broker of the source gives the size of {topic}-{index}")),
        None => Ok(sizes),
    };
    let sizes = sizes.unwrap_or_else(|_| Err("the source does not answer".to_owned())).and_then(complete);
    let (mut total, mut by_node) = (0i64, BTreeMap::<i32, i64>::new());
    let (present, mut largest) = (node.view().image.clone(), BTreeMap::<i32, i64>::new());
    for topic in chosen {
        let is_new = present.topic(topic.name()).is_none();
        for partition in &topic.partitions {
            let key = (topic.name().to_owned(), partition.index);
            let bytes = sizes.as_ref().ok().and_then(|sizes| sizes.get(&key)).copied().unwrap_or_default();
            total = total.saturating_add(bytes);
            for id in &partition.replicas {
                let sum = by_node.entry(*id).or_default();
                *sum = sum.saturating_add(bytes);
                if is_new {
                    let most = largest.entry(*id).or_default();
                    *most = bytes.max(*most);
                }
            }
        }
    }
    let of_node = |(node_id, bytes): (i32, i64)| {
        let report = reports.get(&node_id).and_then(|report| report.as_ref().ok());
        let needed = bytes.saturating_sub(report.map_or(0, |report| report.held_bytes)).max(0);
        NodeForecast {
            node_id,
            needed_bytes: if sizes.is_ok() { needed } else { -1 },
            free_bytes: report.map_or(-1, |report| report.free_bytes()),
            has_oversized_partition: report
                .zip(largest.get(&node_id))
                .is_some_and(|(report, bytes)| *bytes > report.most_free_bytes()),
        }
    };
    Ok(SpaceForecast {
        source_bytes: if sizes.is_ok() { total } else { -1 },
        is_upper_bound: settings.start_from != StartFrom::Earliest || !follows_source_retention(settings),
        nodes: by_node.into_iter().map(of_node).collect(),
        error_message: sizes.err(),
    })
}

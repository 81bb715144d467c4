//! The part of a snapshot that one tab shows. Its size does not grow with the number of partitions.

use std::cmp::Reverse;

use odraz_wire::readiness::{AT_RISK, FAILED_OVER, NOT_READY, READY};
use serde::Serialize;

use super::events::Event;
use super::failovers::Report;
use super::groups::Group;
use super::history::{Plotted, RANGES};
use super::partitions::Partition;
use super::query::Query;
use super::snapshot::{Broker, Mirror, Snapshot};
use super::topics::Topic;

const TOPICS_PER_PAGE: usize = 12;
const PARTITIONS_PER_PAGE: usize = 16;
const GROUPS_PER_PAGE: usize = 8;
const EVENTS_PER_PAGE: usize = 7;
const FAILOVERS_PER_PAGE: usize = 3;

/// `assets/types.d.ts` has the same layout.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reply<'a> {
    version: &'static str,
    node_id: i32,
    at_ms: i64,
    is_cut_off: bool,
    cluster_id: &'a str,
    brokers: &'a [Broker],
    /// The name and the verdict of each, and whether that is about the way back alone.
    mirrors: Vec<(&'a str, Option<&'a str>, bool)>,
    mirror: Option<Shown<'a>>,
    failovers: Paged<'a, Report>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Shown<'a> {
    #[serde(flatten)]
    mirror: &'a Mirror,
    span_ms: i64,
    history: Vec<Plotted>,
    topic_count: usize,
    topics: Paged<'a, Topic>,
    open_topic: Option<OpenTopic<'a>>,
    group_count: usize,
    groups: Paged<'a, Group>,
    lacks_groups: bool,
    events: Paged<'a, Event>,
}

#[derive(Serialize)]
struct OpenTopic<'a> {
    topic: &'a Topic,
    partitions: Paged<'a, Partition>,
}

#[derive(Serialize)]
struct Paged<'a, T> {
    rows: Vec<&'a T>,
    page: usize,
    size: usize,
    total: usize,
}

/// A page beyond the last gives the last.
fn paged<'a, T>(rows: impl Iterator<Item = &'a T>, page: usize, size: usize) -> Paged<'a, T> {
    let all: Vec<_> = rows.collect();
    let page = page.min(all.len().saturating_sub(1) / size);
    Paged { total: all.len(), rows: all.into_iter().skip(page * size).take(size).collect(), page, size }
}

fn passes(name: &str, filter: &str) -> bool {
    filter.is_empty() || name.to_lowercase().contains(filter)
}

fn verdict(mirror: &Mirror) -> Option<&str> {
    mirror.verdict.as_ref().map(|verdict| verdict.name.as_str())
}

impl<'a> Reply<'a> {
    pub fn new(node_id: i32, snapshot: &'a Snapshot, query: &Query) -> Self {
        // A wall screen that names no mirror shows the one that needs a look.
        let urgency = |mirror: &&Mirror| {
            let order = [Some(FAILED_OVER), Some(READY), None, Some(AT_RISK), Some(NOT_READY)];
            Reverse(order.iter().position(|name| *name == verdict(mirror)))
        };
        let mirror = snapshot.mirror(&query.mirror).or_else(|| snapshot.mirrors.iter().min_by_key(urgency));
        // Those of a deleted mirror have no other place.
        let failovers = snapshot.failovers.iter().filter(|report| {
            let owner = report.mirror.as_ref().and_then(|name| snapshot.mirror(name));
            owner.zip(mirror).is_none_or(|(owner, shown)| owner.name == shown.name)
        });
        Self {
            version: env!("CARGO_PKG_VERSION"),
            node_id,
            at_ms: snapshot.wall_ms,
            is_cut_off: snapshot.is_cut_off,
            cluster_id: &snapshot.cluster_id,
            brokers: &snapshot.brokers,
            mirrors: snapshot
                .mirrors
                .iter()
                .map(|it| (it.name.as_str(), verdict(it), it.only_writes_back))
                .collect(),
            mirror: mirror.map(|mirror| Shown::new(mirror, snapshot.uptime_ms, query)),
            failovers: paged(failovers, query.failover_page, FAILOVERS_PER_PAGE),
        }
    }
}

impl<'a> Shown<'a> {
    fn new(mirror: &'a Mirror, uptime_ms: i64, query: &Query) -> Self {
        let topics = mirror.topics.worst_first().filter(|topic| passes(&topic.name, &query.topic_filter));
        let groups = mirror.groups.rows.iter().filter(|group| passes(&group.name, &query.group_filter));
        Self {
            mirror,
            span_ms: RANGES[query.range].1,
            history: mirror.history.plotted(query.range, uptime_ms),
            topic_count: mirror.topics.rows.len(),
            topics: paged(topics, query.topic_page, TOPICS_PER_PAGE),
            open_topic: mirror.topics.named(&query.topic).map(|topic| OpenTopic {
                topic,
                partitions: paged(topic.partitions.worst_first(), query.partition_page, PARTITIONS_PER_PAGE),
            }),
            group_count: mirror.groups.rows.len(),
            groups: paged(groups, query.group_page, GROUPS_PER_PAGE),
            lacks_groups: mirror.groups.is_incomplete,
            events: paged(mirror.events.iter(), query.event_page, EVENTS_PER_PAGE),
        }
    }
}

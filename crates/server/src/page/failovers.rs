//! The reports of past failovers. The metadata has them while a topic stays writable, and the node's memory after that.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use odraz_metadata::{Image, MirrorState, Topic};
use odraz_settings::Patterns;
use odraz_wire::switchover::Phase;
use serde::Serialize;

use super::{clipped, known};
use crate::node::Node;

/// Topics that stop closer together than this count as one failover.
const SAME_FAILOVER_MS: i64 = 30_000;
const MAX_REMEMBERED_TOPICS: usize = 10_000;
const LISTED_TOPICS: usize = 10;
const LISTED_GROUPS: usize = 5;

/// What the failover of one topic did.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
struct Stopped {
    topic: String,
    partition_count: usize,
    /// As far as is known. The source may have taken more after it was last seen.
    not_copied: Option<i64>,
    source_seen_at_ms: Option<i64>,
    aborted: i64,
    earlier_failure: Option<String>,
    #[serde(skip)]
    mirror: Option<String>,
    #[serde(skip)]
    is_switchover: bool,
    #[serde(skip)]
    is_writable: bool,
    /// The producers whose aborted transaction may have been committed elsewhere.
    #[serde(skip)]
    torn: Option<BTreeSet<i64>>,
    #[serde(skip)]
    clamped_groups: Option<BTreeSet<String>>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    at_ms: i64,
    /// `None` if it was deleted before this node started.
    pub mirror: Option<String>,
    is_switchover: bool,
    topic_count: usize,
    /// The others have been mirrored again, or deleted.
    writable_count: usize,
    partition_count: usize,
    not_copied: Option<i64>,
    aborted: i64,
    torn: Option<usize>,
    clamped_group_count: Option<usize>,
    clamped_groups: Vec<String>,
    /// The first few, with the worst first.
    topics: Vec<Stopped>,
}

#[derive(Default)]
pub struct Failovers {
    /// By the time of the stop, and the topic.
    stops: BTreeMap<(i64, String), Stopped>,
    image_version: u64,
    /// The newest first.
    reports: Arc<Vec<Report>>,
}

impl Failovers {
    pub async fn reports(&mut self, node: &Arc<Node>, image: &Image) -> Arc<Vec<Report>> {
        if std::mem::replace(&mut self.image_version, image.version) != image.version {
            self.follow(image);
            for mirror in image.mirrors.keys() {
                self.find_torn(node, image, mirror).await;
            }
            self.reports = Arc::new(self.grouped());
        }
        self.reports.clone()
    }

    fn follow(&mut self, image: &Image) {
        self.stops.values_mut().for_each(|stop| stop.is_writable = false);
        for (at_ms, found) in image.topics_by_name().filter_map(|topic| stopped(image, topic)) {
            let kept = self.stops.entry((at_ms, found.topic.clone())).or_insert_with(|| found.clone());
            kept.is_writable = true;
            kept.is_switchover |= found.is_switchover;
            kept.clamped_groups = found.clamped_groups.or(kept.clamped_groups.take());
        }
        let past = self.stops.values().filter(|stop| !stop.is_writable).count();
        let excess = past.saturating_sub(MAX_REMEMBERED_TOPICS);
        self.stops.extract_if(.., |_, stop| !stop.is_writable).take(excess).for_each(drop);
    }

    /// It looks into every log of the mirror, so it is done once, and not while a failover is under way.
    async fn find_torn(&mut self, node: &Arc<Node>, image: &Image, mirror: &str) {
        let is_open = |stop: &&mut Stopped| {
            stop.torn.is_none() && stop.is_writable && stop.mirror.as_deref() == Some(mirror)
        };
        let open: Vec<_> = self.stops.values_mut().filter(is_open).collect();
        let is_stopping = |topic: &Arc<Topic>| {
            topic.partitions.iter().any(|it| it.mirror_state() == Some(MirrorState::Stopping))
        };
        if open.is_empty() || image.topics_of(mirror).any(is_stopping) {
            return;
        }
        let Ok(all) = Patterns::parse(".*") else { return };
        let Ok(report) = crate::mirror::failover_report(node, mirror, &all).await else { return };
        for stop in open.into_iter().filter(|_| !report.torn_is_incomplete) {
            let torn =
                report.torn.iter().filter(|torn| torn.aborted.iter().any(|it| it.topic_name == stop.topic));
            stop.torn = Some(torn.map(|torn| torn.producer_id).collect());
        }
    }

    fn grouped(&self) -> Vec<Report> {
        let mut stops: Vec<_> = self.stops.iter().map(|((at_ms, _), stop)| (*at_ms, stop)).collect();
        stops.sort_by_key(|&(at_ms, stop)| (&stop.mirror, at_ms));
        let (mut reports, mut start, mut topics) = (Vec::new(), 0, BTreeSet::new());
        for (position, &(at_ms, stop)) in stops.iter().enumerate() {
            topics.insert(&stop.topic);
            let goes_on = stops.get(position + 1).is_some_and(|(next_ms, next)| {
                (&next.mirror, next.is_switchover) == (&stop.mirror, stop.is_switchover)
                    && next_ms - at_ms < SAME_FAILOVER_MS
                    && !topics.contains(&next.topic)
            });
            if !goes_on {
                reports.push(report(stops[start].0, stops[start..=position].iter().map(|it| it.1).collect()));
                (start, topics) = (position + 1, BTreeSet::new());
            }
        }
        reports.sort_by_key(|report| Reverse(report.at_ms));
        reports
    }
}

/// `None` unless all of the topic has been failed over, and takes writes.
fn stopped(image: &Image, topic: &Topic) -> Option<(i64, Stopped)> {
    let progresses = topic.partitions.iter().filter_map(|partition| partition.progress.as_ref());
    let stops = progresses
        .map(|progress| {
            let stop = progress.stop.as_ref().filter(|_| progress.state == MirrorState::Stopped)?;
            Some((stop, progress.earlier_failure.as_deref()))
        })
        .collect::<Option<Vec<_>>>()?;
    let at_ms = stops.iter().map(|(stop, _)| stop.at_ms).min()?;
    let link = topic.record.link.as_ref();
    let switchover = link.and_then(|link| image.mirrors.get(&link.mirror)?.record.switchover.as_ref());
    let is_switchover = switchover.is_some_and(|it| {
        let status = &it.status;
        (status.phase == Phase::Finishing
            || (status.phase == Phase::Done && at_ms <= status.writable_at_ms + SAME_FAILOVER_MS))
            && status.topics.binary_search(&topic.record.name).is_ok()
    });
    let not_copied = stops.iter().try_fold(0i64, |sum, (stop, failure)| {
        let missing = known(stop.source_end)? - known(stop.last_mirror_offset)?;
        failure.is_none().then(|| sum.saturating_add(missing.max(0)))
    });
    let aborted = stops.iter().map(|(stop, _)| &stop.transactions);
    let aborted: i64 = aborted.map(|it| it.aborted.len() as i64 + i64::from(it.unlisted_aborts)).sum();
    let stopped = Stopped {
        topic: topic.name().to_owned(),
        partition_count: stops.len(),
        not_copied,
        source_seen_at_ms: stops.iter().map(|(stop, _)| stop.source_seen_at_ms).min().and_then(known),
        aborted,
        earlier_failure: stops.iter().find_map(|(_, failure)| failure.map(clipped)),
        mirror: link.map(|link| link.mirror.clone()),
        is_switchover,
        is_writable: true,
        torn: (aborted == 0).then(BTreeSet::new),
        clamped_groups: link.map(|link| link.clamped.iter().map(|it| clipped(&it.group_id)).collect()),
    };
    Some((at_ms, stopped))
}

/// `stops` is not empty.
fn report(at_ms: i64, mut stops: Vec<&Stopped>) -> Report {
    fn union<'a, T: Ord>(sets: impl Iterator<Item = &'a Option<BTreeSet<T>>>) -> Option<BTreeSet<&'a T>> {
        Some(sets.map(Option::as_ref).collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
    }
    stops.sort_by_key(|&stop| (Reverse((stop.not_copied.unwrap_or(i64::MAX), stop.aborted)), &stop.topic));
    let clamped = union(stops.iter().map(|stop| &stop.clamped_groups));
    Report {
        at_ms,
        mirror: stops[0].mirror.clone(),
        is_switchover: stops[0].is_switchover,
        topic_count: stops.len(),
        writable_count: stops.iter().filter(|stop| stop.is_writable).count(),
        partition_count: stops.iter().map(|stop| stop.partition_count).sum(),
        not_copied: stops.iter().try_fold(0i64, |sum, stop| Some(sum.saturating_add(stop.not_copied?))),
        aborted: stops.iter().map(|stop| stop.aborted).sum(),
        torn: union(stops.iter().map(|stop| &stop.torn)).map(|producers| producers.len()),
        clamped_group_count: clamped.as_ref().map(BTreeSet::len),
        clamped_groups: clamped.into_iter().flatten().take(LISTED_GROUPS).cloned().collect(),
        topics: stops.into_iter().take(LISTED_TOPICS).cloned().collect(),
    }
}

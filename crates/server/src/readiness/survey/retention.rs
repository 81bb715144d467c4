//! Measures what the source holds beyond the copy, for the partitions that are behind.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use odraz_client::ClientError;
use odraz_metadata::mirror_topics::EARLIEST;
use odraz_records::BatchHeader;
use odraz_replica::RemotePartition;
use odraz_wire::messages::describe_configs::DescribeConfigsResourceResult as Described;
use odraz_wire::{ApiError, Uuid};

use super::{Listing, Sizes, source_sizes};
use crate::copy::{LATEST, explain, fetch_once, list_offsets};
use crate::mirror::Source;
use crate::readiness::facts::{Facts, Partition, known};

/// A copy that is closer than this follows the source, and is not asked about.
const FOLLOWING_MS: i64 = 5000;
/// Each costs the source one batch, so only the partitions with the least time left get an exact answer.
const PROBES_PER_BROKER: usize = 8;

/// `None` stands for no limit.
#[derive(Debug, Clone, Copy, Default)]
pub struct Retention {
    pub ms: Option<i64>,
    pub bytes: Option<i64>,
    pub compacts: bool,
}

impl Retention {
    pub(super) fn of(described: &[Described]) -> Self {
        let value = |key: &str| described.iter().find(|config| config.name == key)?.value.as_deref();
        let deletes = value("cleanup.policy").is_none_or(|policy| policy.contains("delete"));
        let limit = |key| value(key)?.parse().ok().and_then(known).filter(|_| deletes);
        let compacts = value("cleanup.policy").is_some_and(|policy| policy.contains("compact"));
        Self { ms: limit("retention.ms"), bytes: limit("retention.bytes"), compacts }
    }
}

#[derive(Default)]
pub struct Backlogs {
    pub measured: Vec<Backlog>,
    /// One line for each partition that may be behind, with the reason why nothing more is known.
    pub unknown: Vec<String>,
}

/// The records of one partition that only the source has.
#[derive(Debug, Default)]
pub struct Backlog {
    pub name: String,
    pub source_end: i64,
    pub replicas: Vec<i32>,
    pub is_copying: bool,
    pub retention: Retention,
    /// The source has deleted some of them already.
    pub is_overtaken: bool,
    /// The time of the oldest, or an earlier one.
    pub oldest_ms: Option<i64>,
    /// Since when they have been piling up.
    pub since_ms: Option<i64>,
    pub bytes: Option<i64>,
}

pub(super) async fn backlogs(
    source: &Source,
    facts: &Facts,
    listing: &Listing,
    retentions: &BTreeMap<String, Retention>,
) -> Result<Backlogs, ApiError> {
    let (mut all, mut by_leader) = (Backlogs::default(), BTreeMap::<i32, Vec<_>>::new());
    let leaders: BTreeMap<(&str, i32), i32> = (listing.iter())
        .flat_map(|(name, topic)| {
            topic.partitions.iter().map(move |it| ((&**name, it.partition_index), it.leader_id))
        })
        .collect();
    let mut keys = Vec::new();
    for copy in facts.copies().filter(|copy| copy.lag_ms().is_none_or(|lag_ms| lag_ms > FOLLOWING_MS)) {
        // A topic that the source has lost, or a copy without an end, is the matter of another finding.
        let leader = leaders.get(&(copy.topic.name(), copy.record.index));
        let Some(leader) = leader.filter(|_| copy.end().is_some()) else { continue };
        let Some(retention) = retentions.get(copy.topic.name()) else {
            all.unknown.push(format!("{}: the source does not give its topic's configs", copy.name()));
            continue;
        };
        by_leader.entry(*leader).or_default().push((copy, *retention));
        keys.push((copy.topic.name().to_owned(), copy.record.index));
    }
    if keys.is_empty() {
        return Ok(all);
    }
    // Without the right to them, the copy's own records give the size of an offset.
    let sizes = source_sizes(source, &keys).await.unwrap_or_default();
    let asked =
        by_leader.iter().map(|(leader, copies)| measure(source, *leader, copies, &sizes, facts.now_ms));
    for (answer, copies) in join_all(asked).await.into_iter().zip(by_leader.values()) {
        match answer {
            Ok(part) => {
                all.measured.extend(part.measured);
                all.unknown.extend(part.unknown);
            }
            Err(error) => {
                all.unknown.extend(copies.iter().map(|(copy, _)| format!("{}: {error}", copy.name())))
            }
        }
    }
    Ok(all)
}

async fn measure(
    source: &Source,
    leader: i32,
    copies: &[(&Partition, Retention)],
    sizes: &Sizes,
    now_ms: i64,
) -> Result<Backlogs, ClientError> {
    let remote = |copy: &Partition| RemotePartition {
        topic: copy.topic.name().into(),
        topic_id: Uuid::ZERO,
        index: copy.record.index,
    };
    let queries = |timestamp| Vec::from_iter(copies.iter().map(|(copy, _)| (remote(copy), -1, timestamp)));
    let mut connection = source.cluster.connect_broker(leader).await?;
    let starts = list_offsets(&mut connection, &queries(EARLIEST)).await?;
    let ends = list_offsets(&mut connection, &queries(LATEST)).await?;
    let (mut all, mut behind) = (Backlogs::default(), Vec::new());
    for ((copy, retention), (start, end)) in copies.iter().zip(starts.into_iter().zip(ends)) {
        let (start, end) = match start.and_then(|start| Ok((start.max(0), end?.max(0)))) {
            Ok(bounds) => bounds,
            Err(code) => {
                all.unknown.push(format!(
                    "{}: {}",
                    copy.name(),
                    explain(code, copy.topic.name(), "DESCRIBE")
                ));
                continue;
            }
        };
        // One that has not found its start yet misses nothing below the source's.
        let has_begun = copy.record.progress.as_ref().is_some_and(|progress| progress.start_offset >= 0);
        let copied = copy.end().filter(|_| has_begun).unwrap_or(start);
        if end <= copied {
            continue;
        }
        let (next, size) = (copied.max(start), sizes.get(&(copy.topic.name().to_owned(), copy.record.index)));
        let at_source = size.map(|size| *size as f64 / (end - start).max(1) as f64);
        let bytes_per_offset = at_source.or(Some(copy.past.bytes_per_offset).filter(|bytes| *bytes >= 0.0));
        let by_average = bytes_per_offset.map(|bytes| (bytes * (end - next) as f64) as i64);
        // The average misses records that have grown. The sizes tell more if the copy has all that went before.
        let is_whole = !retention.compacts && copy.past.log_start <= start && copy.status.skipped.is_empty();
        let by_difference =
            size.zip(known(copy.past.size_bytes)).filter(|_| is_whole).map(|(there, here)| there - here);
        let since_ms = copy.behind_ms(now_ms).map(|behind_ms| now_ms.saturating_sub(behind_ms));
        let backlog = Backlog {
            name: copy.name(),
            source_end: end,
            replicas: copy.record.replicas.clone(),
            is_copying: copy.is_copying() && copy.lag_ms().is_some(),
            retention: *retention,
            is_overtaken: start > copied,
            oldest_ms: known(copy.past.newest_timestamp).or(since_ms),
            since_ms,
            bytes: by_average.max(by_difference),
        };
        behind.push((backlog, *copy, next));
    }
    behind.sort_by_key(|(backlog, ..)| match backlog.retention.ms {
        Some(retention_ms) => backlog.oldest_ms.unwrap_or(0).saturating_add(retention_ms),
        None => i64::MAX,
    });
    for (backlog, copy, next) in behind.iter_mut().take(PROBES_PER_BROKER) {
        if let Ok((bytes, _)) = fetch_once(&mut connection, &remote(copy), *next, 1).await? {
            let first_ms = BatchHeader::parse(&bytes).ok().and_then(|header| known(header.max_timestamp));
            backlog.oldest_ms = first_ms.or(backlog.oldest_ms);
        }
    }
    // The others are judged by the copy's newest record, which is far too old in a topic that was idle for long.
    for (backlog, ..) in behind.iter_mut().skip(PROBES_PER_BROKER).filter(|(it, ..)| !it.is_copying) {
        backlog.oldest_ms = backlog.oldest_ms.max(backlog.since_ms);
    }
    all.measured = behind.into_iter().map(|(backlog, ..)| backlog).collect();
    Ok(all)
}

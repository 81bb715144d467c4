//! The whole result, as `--json` prints it and `--report` stores it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use odraz_wire::verification::{self as wire, Outcome, Plan, RECORDS};
use serde::Serialize;

use super::driver::Task;
use super::{Part, SYNCED, Verify};

/// From the best to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Same,
    /// The mirror's rules, or the command's flags, leave all of it out.
    NotCompared,
    Incomplete,
    Different,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub mirror: String,
    pub verdict: Verdict,
    started_at: String,
    finished_at: String,
    pub elapsed_ms: i64,
    /// As the cluster knows the caller.
    principal: String,
    os_user: Option<String>,
    host: String,
    cluster_id: String,
    source_cluster_id: Option<String>,
    version: &'static str,
    node_version: String,
    topic_patterns: Vec<String>,
    pub sample_percent: Option<f64>,
    pub leaders_only: bool,
    pub records: Totals,
    /// By the name of the sync.
    pub synced: BTreeMap<&'static str, Findings>,
    pub partitions: Vec<Partition>,
}

/// Of the comparisons with the source, but for the last field.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Totals {
    pub verdict: Verdict,
    pub partitions: usize,
    pub batches: i64,
    pub records: i64,
    pub bytes: i64,
    pub cleaned_batches: i64,
    pub followers: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Partition {
    pub topic: String,
    pub partition: i32,
    #[serde(flatten)]
    pub findings: Findings,
    replicas: Vec<Replica>,
    pub warning_cleared: bool,
    /// Present if it was written back.
    pub by_record_from: Option<i64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Findings {
    pub verdict: Verdict,
    /// For a partition, offsets.
    pub compared: i64,
    pub differences: Vec<Difference>,
    pub not_compared: Vec<Omission>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Replica {
    node: i32,
    /// `None` for the source.
    compared_with_node: Option<i32>,
    ranges: Vec<[i64; 2]>,
    batches: i64,
    records: i64,
    bytes: i64,
    cleaned_batches: i64,
    sha256: Option<String>,
    other_sha256: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Difference {
    kind: String,
    pub name: String,
    pub offset: Option<i64>,
    pub message: String,
    pub remedy: String,
    awaits_sync: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Omission {
    pub name: Option<String>,
    pub offsets: Option<[i64; 2]>,
    pub reason: String,
    pub is_failure: bool,
}

impl Report {
    pub(super) fn new(
        command: &Verify,
        plan: Plan,
        started_at: Timestamp,
        outcomes: impl Iterator<Item = (Task, Outcome)>,
    ) -> Self {
        let (mut partitions, mut synced) = (Vec::new(), BTreeMap::new());
        for (task, outcome) in outcomes {
            if task.subject == RECORDS {
                partitions.push(Partition::new(task, outcome));
            } else {
                synced.insert(task.subject, Findings::new(outcome));
            }
        }
        let records = Totals::new(&partitions);
        // Leaving some things out is no failure. Leaving out the main thing that was asked for is.
        let of_synced = together(synced.values());
        let verdict = match if command.includes(Part::Records) { records.verdict } else { of_synced } {
            Verdict::NotCompared => Verdict::Incomplete.max(of_synced),
            main if of_synced == Verdict::NotCompared => main,
            main => main.max(of_synced),
        };
        for (_, subject) in SYNCED {
            let omissions = vec![wire::Omission::by_rule("", "--only leaves them out")];
            synced
                .entry(subject)
                .or_insert_with(|| Findings::new(Outcome { omissions, ..Default::default() }));
        }
        let finished_at = Timestamp::now();
        Self {
            mirror: command.name.clone(),
            verdict,
            started_at: format!("{started_at:.3}"),
            finished_at: format!("{finished_at:.3}"),
            elapsed_ms: (finished_at.as_millisecond() - started_at.as_millisecond()).max(0),
            principal: plan.principal,
            os_user: ["USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok()),
            host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            cluster_id: plan.cluster_id,
            source_cluster_id: plan.source_cluster_id,
            version: env!("CARGO_PKG_VERSION"),
            node_version: plan.node_version,
            topic_patterns: command.select.patterns(),
            sample_percent: command.sample.filter(|percent| *percent < 100.0),
            leaders_only: command.leaders_only,
            records,
            synced,
            partitions,
        }
    }
}

/// Parts that are merely empty do not make the whole the same, while others were left out.
fn together<'a>(parts: impl Iterator<Item = &'a Findings> + Clone) -> Verdict {
    match parts.clone().map(|part| part.verdict).max().unwrap_or(Verdict::NotCompared) {
        Verdict::NotCompared if parts.into_iter().any(|part| part.compared > 0) => Verdict::Same,
        worst => worst,
    }
}

impl Totals {
    fn new(partitions: &[Partition]) -> Self {
        let replicas = || partitions.iter().flat_map(|partition| &partition.replicas);
        let leaders = || replicas().filter(|replica| replica.compared_with_node.is_none());
        Self {
            verdict: together(partitions.iter().map(|partition| &partition.findings)),
            partitions: leaders().count(),
            batches: leaders().map(|leader| leader.batches).sum(),
            records: leaders().map(|leader| leader.records).sum(),
            bytes: leaders().map(|leader| leader.bytes).sum(),
            cleaned_batches: leaders().map(|leader| leader.cleaned_batches).sum(),
            followers: replicas().count() - leaders().count(),
        }
    }
}

impl Partition {
    fn new(task: Task, mut outcome: Outcome) -> Self {
        let ranges = outcome.logs.iter().take(1).flat_map(|log| &log.ranges);
        outcome.item_count = ranges.map(|range| range.last - range.first + 1).sum();
        let by_record_from = outcome.logs.first().map(|log| log.by_record_from).filter(|first| *first >= 0);
        let hex = |digest: &[u8]| {
            (!digest.is_empty()).then(|| digest.iter().map(|it| format!("{it:02x}")).collect())
        };
        let replicas = std::mem::take(&mut outcome.logs).into_iter().map(|log| Replica {
            node: log.node_id,
            compared_with_node: Some(log.original_node_id).filter(|id| *id >= 0),
            ranges: log.ranges.iter().map(|range| [range.first, range.last]).collect(),
            batches: log.batch_count,
            records: log.record_count,
            bytes: log.byte_count,
            cleaned_batches: log.cleaned_batch_count,
            sha256: hex(&log.digest),
            other_sha256: hex(&log.original_digest),
        });
        Self {
            topic: task.topic,
            partition: task.partition,
            replicas: replicas.collect(),
            warning_cleared: outcome.has_cleared_warning,
            by_record_from,
            findings: Findings::new(outcome),
        }
    }
}

impl Findings {
    fn new(Outcome { item_count, differences, omissions, .. }: Outcome) -> Self {
        let verdict = match (differences.is_empty(), omissions.iter().any(|omission| omission.is_failure)) {
            (false, _) => Verdict::Different,
            (true, true) => Verdict::Incomplete,
            (true, false) if item_count == 0 && !omissions.is_empty() => Verdict::NotCompared,
            (true, false) => Verdict::Same,
        };
        let differences = differences.into_iter().map(|found| Difference {
            kind: found.kind,
            name: found.name,
            offset: Some(found.offset).filter(|offset| *offset >= 0),
            message: found.message,
            remedy: found.remedy,
            awaits_sync: found.awaits_sync,
        });
        let omissions = omissions.into_iter().map(|omission| Omission {
            name: Some(omission.name).filter(|name| !name.is_empty()),
            offsets: omission.offsets.map(|range| [range.first, range.last]),
            reason: omission.reason,
            is_failure: omission.is_failure,
        });
        Self {
            verdict,
            compared: item_count,
            differences: differences.collect(),
            not_compared: omissions.collect(),
        }
    }
}

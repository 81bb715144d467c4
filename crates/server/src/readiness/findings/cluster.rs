//! The quorum, the replicas and the disks of this cluster.

use std::collections::BTreeMap;

use odraz_metadata::elections::Rules;
use odraz_metadata::topics::is_internal;
use odraz_metadata::{MirrorState, NO_LEADER};
use odraz_wire::readiness::Code;

use super::Case;
use crate::readiness::rpc::Folder;
use crate::readiness::words::{counted, size};

/// With less, the next batch may not fit.
const FULL_BYTES: i64 = 1 << 20;
const STATUS: &str = "odraz cluster status";
const LOG_DIRS: &str = "kafka-log-dirs.sh --bootstrap-server STANDBY --describe";

/// Says whether a failover, or a switchover back, would finish as far as this cluster goes.
pub(super) fn judge(case: &mut Case<'_>) -> bool {
    let lost = (!case.facts.has_quorum).then(|| "no majority of the voters answers this node".to_owned());
    let message = "This cluster has no quorum, or this node is cut off from it. No state can change, and all else \
        that is said here may be out of date.";
    case.report(Code::NoQuorum, lost, |_| message.to_owned(), STATUS.to_owned());
    replicas(case);
    disks(case);
    [Code::NoQuorum, Code::Unavailable, Code::DiskFull].iter().all(|code| !case.findings.contains_key(code))
}

/// Groups and transactions need the cluster's own topics as much as the mirror's.
fn replicas(case: &mut Case<'_>) {
    let (facts, image) = (case.facts, &case.facts.image);
    let answering = facts.partitions.iter().map(|copy| (copy.record.id(), copy.leader_answers));
    let written_back = facts.written_back.iter().map(|it| (it.record.id(), it.leader_answers));
    let answering: BTreeMap<_, _> = answering.chain(written_back).collect();
    let own = image.topics_by_name().filter(|topic| is_internal(topic.name()));
    let (mut unavailable, mut thin) = (Vec::new(), Vec::new());
    for topic in image.topics_of(facts.name()).chain(own) {
        let rules = Rules::of(image, topic);
        let matters = |state| state != Some(MirrorState::Stopped) || topic.write_back().is_some();
        for partition in topic.partitions.iter().filter(|it| matters(it.mirror_state())) {
            let name = || format!("{}-{}", topic.name(), partition.index);
            let (in_sync, factor) = (partition.isr.len(), partition.replication_factor());
            if partition.leader == NO_LEADER {
                unavailable.push(format!("{}: it has no leader", name()));
            } else if answering.get(&partition.id()) == Some(&false) {
                unavailable.push(format!(
                    "{}: its leader, node {}, does not answer",
                    name(),
                    partition.leader
                ));
            } else if in_sync < rules.min_isr(partition) {
                unavailable.push(format!(
                    "{}: {in_sync} in sync, and it needs {}",
                    name(),
                    rules.min_isr(partition)
                ));
            } else if in_sync < factor {
                thin.push(format!("{}: {in_sync} of {factor} replicas are in sync", name()));
            }
        }
    }
    let message = |count| {
        format!(
            "{} here cannot take writes, for want of a leader or of replicas.",
            counted(count, "partition")
        )
    };
    case.report(Code::Unavailable, unavailable, message, STATUS.to_owned());
    let message = |count| format!("Replicas are out of sync in {} here.", counted(count, "partition"));
    case.report(Code::UnderReplicated, thin, message, STATUS.to_owned());
}

fn disks(case: &mut Case<'_>) {
    let backlogs = case.answers.and_then(|answers| answers.backlogs.as_ref().ok());
    let (mut full, mut low, mut silent, mut percents) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (id, report) in &case.facts.nodes {
        let report = match report {
            Ok(report) => report,
            Err(reason) => {
                silent.push(format!("node {id} {reason}"));
                continue;
            }
        };
        for Folder { path, total_bytes, free_bytes, failure, .. } in &report.folders {
            if let Some(failure) = failure {
                low.push(format!("node {id}, {path}: {failure}"));
                continue;
            }
            let percent = (*free_bytes as f64 * 100.0 / (*total_bytes).max(1) as f64) as i64;
            let line = format!(
                "node {id}, {path}: {} of {} free ({percent}%)",
                size(*free_bytes),
                size(*total_bytes)
            );
            percents.push(percent);
            if *free_bytes < FULL_BYTES {
                full.push(line);
            } else if percent < case.limits.min_disk_free_percent {
                low.push(line);
            }
        }
        let own = backlogs.iter().flat_map(|it| &it.measured).filter(|backlog| backlog.replicas.contains(id));
        let to_copy = own.filter_map(|backlog| backlog.bytes).fold(0, i64::saturating_add);
        if to_copy > report.free_bytes() {
            low.push(format!(
                "node {id}: about {} is yet to be copied, and {} is free",
                size(to_copy),
                size(report.free_bytes())
            ));
        }
    }
    case.figures.disk_free_percent = percents.into_iter().min().filter(|_| silent.is_empty()).unwrap_or(-1);
    let message = |count| {
        format!(
            "No room is left in {}. Copying and a failover both wait for room there.",
            counted(count, "data folder")
        )
    };
    case.report(Code::DiskFull, full, message, LOG_DIRS.to_owned());
    let message =
        |_| "Disk space is short here. Grow or repair the disk, or move partitions off it.".to_owned();
    case.report(Code::DiskLow, low, message, LOG_DIRS.to_owned());
    case.gap(Code::Unchecked, "the disks and logins of some nodes", silent, Some(STATUS.to_owned()));
}

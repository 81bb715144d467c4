//! The states of the partitions, and the doubts that they have recorded.

use odraz_metadata::MirrorState::{self, *};
use odraz_wire::readiness::Code;

use super::Case;
use crate::readiness::facts::{Facts, Partition};
use crate::readiness::words::{counted, topics_flag};

pub(super) fn judge(case: &mut Case<'_>) {
    let facts = case.facts;
    case.figures.partition_count = facts.copies().count() as i32;
    case.figures.topic_count =
        facts.image.topics_of(facts.name()).filter_map(|it| it.active_link()).count() as i32;
    let nothing =
        (facts.partitions.is_empty() && !facts.writes_back()).then(|| "it has no topics".to_owned());
    case.report(
        Code::NoTopics,
        nothing,
        |_| "The mirror copies nothing.".to_owned(),
        case.command("start", "--all"),
    );
    states(case);
    doubts(case);
}

/// A new partition passes through alignment on its way to the first record, which is no reason for alarm.
pub(super) fn is_aligning(case: &Case<'_>, copy: &Partition) -> bool {
    let started_at_ms = copy.record.progress.as_ref().map_or(0, |progress| progress.started_at_ms);
    let is_new = copy.record.alignment().is_none()
        && case.facts.now_ms.saturating_sub(started_at_ms) <= case.limits.max_lag_ms;
    copy.state == UleRecovery || (copy.state == LogAlignment && !is_new)
}

pub(super) fn with_error(copy: &Partition) -> String {
    match &copy.status.error_message {
        Some(error) => format!("{}: {error}", copy.name()),
        None => copy.name(),
    }
}

fn in_states<'a>(facts: &'a Facts, states: &[MirrorState]) -> Vec<&'a Partition> {
    facts.partitions.iter().filter(|partition| states.contains(&partition.state)).collect()
}

/// Reports these partitions. `message` is given their number in words.
fn report(
    case: &mut Case<'_>,
    code: Code,
    copies: &[&Partition],
    message: fn(String) -> String,
    remedy: String,
) {
    let things = copies.iter().map(|copy| with_error(copy));
    case.report(code, things, |count| message(counted(count, "partition")), remedy);
}

fn states(case: &mut Case<'_>) {
    let facts = case.facts;
    let select = |copies: &[&Partition], otherwise: &str| {
        topics_flag(copies.iter().map(|copy| copy.topic.name())).unwrap_or_else(|| otherwise.to_owned())
    };

    let failed = in_states(facts, &[Failed]);
    let remedy = case.command("recover", &select(&failed, "--all"));
    let message = |some| format!("Copying has failed for {some}. Remove the cause, then try again.");
    report(case, Code::Failed, &failed, message, remedy);

    let paused = in_states(facts, &[Pausing, Paused]);
    let remedy = case.command("resume", &select(&paused, "--all"));
    let line = |copy: &&Partition| match case.settings.topics_exclude.matches(copy.topic.name()) {
        true => format!("{}: it stays paused while topics.exclude matches it", copy.name()),
        false => with_error(copy),
    };
    let things: Vec<String> = paused.iter().map(line).collect();
    case.report(
        Code::Paused,
        things,
        |count| format!("Copying is paused for {}.", counted(count, "partition")),
        remedy,
    );

    let aligning: Vec<_> = facts.copies().filter(|copy| is_aligning(case, copy)).collect();
    let message = |some| {
        format!("Copying has not begun for {some}, whose log is still being aligned with the source's.")
    };
    report(case, Code::Aligning, &aligning, message, case.command("wait", ""));

    let stopping = in_states(facts, &[Stopping]);
    let remedy = case.command("failover", &select(&stopping, "--topics PATTERNS"));
    report(
        case,
        Code::Stopping,
        &stopping,
        |some| format!("The failover of {some} has not finished."),
        remedy,
    );

    let stopped = in_states(facts, &[Stopped]);
    if facts.only_writes_back() {
        let flags = format!("{} --dry-run", select(&stopped, "--topics PATTERNS"));
        let message = |some| {
            format!("What is written here to {some} does not reach Kafka, and cannot be switched back.")
        };
        return report(case, Code::NotWrittenBack, &stopped, message, case.command("write-back", &flags));
    }
    let remedy = case.command("start", &format!("{} --dry-run", select(&stopped, "--topics PATTERNS")));
    let message = |some| format!("The source's new records no longer reach {some}, after a failover.");
    report(case, Code::Stopped, &stopped, message, remedy);
}

fn doubts(case: &mut Case<'_>) {
    let facts = case.facts;
    // While the source answers, an error is about the copy itself.
    let is_troubled =
        |copy: &&Partition| copy.status.source_offset >= 0 && copy.status.error_message.is_some();
    let troubled: Vec<_> = facts.copies().filter(is_troubled).collect();
    let message = |some| format!("The source answers, but the copy of {some} has an error.");
    report(case, Code::PartitionError, &troubled, message, case.command("describe", ""));

    let gaps = facts.copies().filter(|copy| !copy.status.skipped.is_empty()).map(|copy| {
        let ranges = copy.status.skipped.iter().map(|range| format!("{}-{}", range.first, range.last));
        format!("{}: offsets {}", copy.name(), Vec::from_iter(ranges).join(", "))
    });
    let message = |count| {
        format!(
            "Some offsets of {} were never copied, and will not be. Accept that if no consumer needs them.",
            counted(count, "partition")
        )
    };
    case.report(Code::NeverCopied, gaps, message, case.acceptance(Code::NeverCopied));

    let warned =
        facts.copies().filter_map(|copy| Some(format!("{}: {}", copy.name(), copy.status.warning.as_ref()?)));
    let message = |count| format!("There is a doubt about the copy of {}.", counted(count, "partition"));
    case.report(Code::PartitionWarning, warned, message, case.command("verify", ""));

    let unconfirmed = facts.copies().filter(|_| case.settings.is_synchronous).filter_map(|copy| {
        let standing = copy.status.synchrony.as_ref();
        let reason =
            standing.and_then(|it| it.reason.as_deref()).unwrap_or("the source has not confirmed it");
        standing.is_none_or(|it| !it.is_in_sync).then(|| format!("{}: {reason}", copy.name()))
    });
    let unconfirmed: Vec<String> = unconfirmed.collect();
    let message = |count| {
        format!(
            "The mirror is synchronous, but the source is not known to wait for {}.",
            counted(count, "partition")
        )
    };
    case.report(Code::OutOfSync, unconfirmed, message, case.command("describe", ""));
}

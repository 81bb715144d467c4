//! Whether the topics that are written back could return to Kafka now.

#[cfg(test)]
mod tests;

use std::cmp::Reverse;

use odraz_metadata::write_back;
use odraz_wire::readiness::{Code, WriteBackFigures};
use odraz_wire::write_back::{GROUPS_SYNC, TOPICS_SYNC, WriteBackState};

use super::Case;
use super::lag::worst;
use super::syncs::{Standings, line};
use crate::readiness::facts::{Facts, WrittenBack, known};
use crate::readiness::words::{counted, span, topics_flag};

/// These count even where they are accepted. A lag only makes a switchover back take longer.
const OBSTACLES: [Code; 7] = [
    Code::WriteBackTopics,
    Code::WriteBackFailed,
    Code::WriteBackBlocked,
    Code::WriteBackPreparing,
    Code::WriteBackContact,
    Code::WriteBackLagUnknown,
    Code::WriteBackGroups,
];

pub(super) fn judge(case: &mut Case<'_>, is_cluster_able: bool) {
    states(case);
    lag(case);
    syncs(case);
    let facts = case.facts;
    let all = || facts.written_back.iter().map(|partition| &partition.status);
    let lag = all().try_fold(0i64, |sum, status| Some(sum.saturating_add(status.lag()?)));
    case.write_back = Some(WriteBackFigures {
        can_switch_back: is_cluster_able && OBSTACLES.iter().all(|code| !case.findings.contains_key(code)),
        topic_count: write_back::topics(&facts.image, facts.name()).count() as i32,
        partition_count: facts.written_back.len() as i32,
        lag: lag.unwrap_or(-1),
        lag_ms: worst(all().map(|status| known(status.lag_ms))).unwrap_or(-1),
        contact_age_ms: worst(all().map(|status| known(status.last_contact_ms))).unwrap_or(-1),
        group_age_ms: case.age_ms(GROUPS_SYNC).filter(|_| syncs_groups(case)).unwrap_or(-1),
    });
}

fn syncs_groups(case: &Case<'_>) -> bool {
    !case.settings.groups_include.is_empty()
}

fn in_state(facts: &Facts, state: WriteBackState) -> Vec<&WrittenBack> {
    facts.written_back.iter().filter(|partition| partition.status.state == state).collect()
}

/// Reports these partitions. `message` is given their number in words.
fn report(
    case: &mut Case<'_>,
    code: Code,
    partitions: &[&WrittenBack],
    message: impl FnOnce(String) -> String,
    remedy: String,
) {
    let things = partitions.iter().map(|partition| match &partition.status.error_message {
        Some(error) => format!("{}: {error}", partition.name()),
        None => partition.name(),
    });
    case.report(code, things, |count| message(counted(count, "partition")), remedy);
}

fn states(case: &mut Case<'_>) {
    let failed = in_state(case.facts, WriteBackState::Failed);
    let flag = topics_flag(failed.iter().map(|partition| partition.topic.name()));
    let flags = format!("{} --dry-run", flag.as_deref().unwrap_or("--topics PATTERNS"));
    let message = |some| {
        format!(
            "Write-back has failed for {some}. Remove the cause, then start it again; this shows the changes first."
        )
    };
    report(case, Code::WriteBackFailed, &failed, message, case.command("write-back", &flags));

    let blocked = in_state(case.facts, WriteBackState::Blocked);
    let message = |some| {
        format!(
            "Kafka refuses the next write to {some}. Remove the cause there, and write-back goes on by itself."
        )
    };
    report(case, Code::WriteBackBlocked, &blocked, message, case.command("describe", ""));

    let preparing = in_state(case.facts, WriteBackState::Preparing);
    let message =
        |some| format!("Write-back has not begun for {some}, which Kafka has yet to create or replace.");
    report(case, Code::WriteBackPreparing, &preparing, message, case.command("wait", ""));
}

fn lag(case: &mut Case<'_>) {
    let (mut silent, mut unknown, mut behind) = (Vec::new(), Vec::new(), Vec::new());
    // A leader here that does not answer is no fault of Kafka's, and has its own finding.
    for partition in in_state(case.facts, WriteBackState::Writing).into_iter().filter(|it| it.leader_answers)
    {
        let status = &partition.status;
        let is_silent = match known(status.last_contact_ms) {
            Some(age_ms) => age_ms > case.limits.max_contact_age_ms,
            // A leader that has just taken over has had no contact either, but has no error.
            None => status.error_message.is_some(),
        };
        if is_silent {
            silent.push(partition);
        } else if status.lag().is_none() {
            unknown.push(partition);
        } else if status.lag_ms > case.limits.max_lag_ms {
            behind.push(partition);
        }
    }

    let since = worst(silent.iter().map(|partition| known(partition.status.last_contact_ms)));
    let since = since.map(|age_ms| format!(" for up to {}", span(age_ms))).unwrap_or_default();
    let message =
        |some| format!("Kafka has confirmed nothing of {some}{since}, so what it lacks is unknown.");
    report(case, Code::WriteBackContact, &silent, message, case.command("describe", ""));

    let message =
        |some| format!("What Kafka lacks of {some} is unknown, as it is not confirming writes now.");
    report(case, Code::WriteBackLagUnknown, &unknown, message, case.command("describe", ""));

    behind.sort_by_key(|partition| Reverse(partition.status.lag_ms));
    let things = behind.iter().map(|partition| {
        let offsets = counted(partition.status.lag().unwrap_or_default() as usize, "offset");
        format!("{}: {} and {offsets} behind", partition.name(), span(partition.status.lag_ms))
    });
    let message = |count| {
        format!(
            "Kafka is too far behind in {}, by up to {}. A transaction that is open here holds write-back up too.",
            counted(count, "partition"),
            span(behind[0].status.lag_ms)
        )
    };
    case.report(Code::WriteBackLag, things, message, case.command("wait", ""));
}

fn syncs(case: &mut Case<'_>) {
    let facts = case.facts;
    let skipped = |name: &str, is_fault: bool| {
        let items = facts.syncs.get(name).into_iter().flat_map(|sync| &sync.skipped);
        Vec::from_iter(items.filter(|item| item.is_fault == is_fault).map(line))
    };
    let (mut topics, mut groups) = (Standings::default(), Standings::default());
    topics.add_other(case, TOPICS_SYNC);
    if syncs_groups(case) {
        groups.add_groups(case, GROUPS_SYNC);
    }

    let message =
        |_| "Some group offsets do not reach Kafka, so consumers would repeat records there.".to_owned();
    let failing = [groups.failing, skipped(GROUPS_SYNC, true)].concat();
    case.report(Code::WriteBackGroups, failing, message, case.command("describe", ""));
    let subject = "the age of the group offsets at Kafka";
    case.gap(Code::WriteBackGroups, subject, groups.starting, Some(case.command("wait", "")));

    let message = |_| "Some new topics or partitions do not reach Kafka.".to_owned();
    let failing = [topics.failing, skipped(TOPICS_SYNC, true)].concat();
    case.report(Code::WriteBackTopics, failing, message, case.command("describe", ""));
    let subject = "whether new topics reach Kafka";
    case.gap(Code::WriteBackTopics, subject, topics.starting, Some(case.command("describe", "")));

    let (groups, topics) = (skipped(GROUPS_SYNC, false), skipped(TOPICS_SYNC, false));
    let tallies = [(groups.len(), "group"), (topics.len(), "topic")].into_iter().filter(|it| it.0 > 0);
    let tallies = Vec::from_iter(tallies.map(|(count, noun)| counted(count, noun)));
    let message = |_| format!("Write-back passes over {}.", tallies.join(" and "));
    case.report(Code::WriteBackSkipped, [groups, topics].concat(), message, case.command("describe", ""));
}

//! How far the copy is behind, and whether that is known at all.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use odraz_wire::readiness::Code;

use super::Case;
use super::copies::{is_aligning, with_error};
use crate::readiness::facts::{Partition, known};
use crate::readiness::survey::Backlog;
use crate::readiness::words::{counted, span};

/// The largest, if all are known.
pub(super) fn worst(mut values: impl Iterator<Item = Option<i64>>) -> Option<i64> {
    values.try_fold(-1, |worst, value| Some(value?.max(worst))).and_then(known)
}

pub(super) fn judge(case: &mut Case<'_>) {
    let (facts, limits) = (case.facts, case.limits);
    let measured = case.answers.and_then(|answers| answers.backlogs.as_ref().ok());
    let backlogs: BTreeMap<&str, &Backlog> =
        measured.into_iter().flat_map(|it| &it.measured).map(|it| (it.name.as_str(), it)).collect();
    // No fetch tells of the source's end for a partition that is halted, but the survey does.
    let missing_offsets = |copy: &Partition| {
        let surveyed = backlogs.get(copy.name().as_str()).zip(copy.end());
        copy.known_missing_offsets().max(surveyed.map_or(0, |(backlog, end)| backlog.source_end - end))
    };
    let (mut silent, mut unknown, mut behind) = (Vec::new(), Vec::new(), Vec::new());
    for copy in
        facts.copies().filter(|copy| copy.is_copying() && copy.leader_answers && !is_aligning(case, copy))
    {
        let is_silent = match known(copy.status.last_contact_ms) {
            Some(age_ms) => age_ms > limits.max_contact_age_ms,
            // A leader that has just taken over has had no contact either, but has no error.
            None => copy.status.error_message.is_some(),
        };
        if is_silent {
            silent.push(copy);
        } else if copy.status.source_offset < 0 {
            let was_behind = was_too_far_behind(case, copy, backlogs.get(copy.name().as_str()).copied());
            if was_behind { behind.push(copy) } else { unknown.push(copy) }
        } else if copy.lag_ms().is_none_or(|lag_ms| lag_ms > limits.max_lag_ms) {
            behind.push(copy);
        }
    }
    let is_in_touch = silent.is_empty() && case.source_trouble.is_none();
    let copying = || facts.copies().filter(|copy| copy.is_copying());
    case.figures.contact_age_ms =
        worst(copying().map(|copy| known(copy.status.last_contact_ms))).unwrap_or(-1);
    case.figures.lag_ms = worst(facts.copies().map(Partition::lag_ms)).filter(|_| is_in_touch).unwrap_or(-1);
    // A lag that is small says nothing of the time since the source's last word.
    let exposure_ms = |copy: &Partition| {
        let behind_ms = copy.behind_ms(facts.now_ms)?;
        Some(if is_in_touch { behind_ms } else { behind_ms.max(copy.status.last_contact_ms) })
    };
    case.figures.exposure_ms = worst(facts.copies().map(exposure_ms)).unwrap_or(-1);
    case.figures.known_missing_offsets = facts.copies().map(missing_offsets).fold(0, i64::saturating_add);

    contact(case, &silent);
    if case.source_trouble.is_none() {
        let message = |count| {
            format!(
                "The lag of {} is unknown, as the source is not answering for it now.",
                counted(count, "partition")
            )
        };
        case.report(
            Code::LagUnknown,
            unknown.into_iter().map(with_error),
            message,
            case.command("describe", ""),
        );
    }
    behind.sort_by_key(|copy| Reverse(copy.lag_ms().unwrap_or(i64::MAX)));
    let line = |copy: &&Partition| {
        let time = copy.lag_ms().map_or("an unknown time".to_owned(), span);
        format!("{}: {time} and {} behind", copy.name(), counted(missing_offsets(copy) as usize, "offset"))
    };
    let by = worst(behind.iter().map(|copy| copy.lag_ms())).map(|ms| format!(", by up to {}", span(ms)));
    let message = |count| {
        format!("The copy of {} is too far behind{}.", counted(count, "partition"), by.unwrap_or_default())
    };
    case.report(Code::Lag, behind.iter().map(line), message, case.command("wait", ""));
}

/// A copy does not come closer when its fetch fails, so what was last known of it still counts.
fn was_too_far_behind(case: &Case<'_>, copy: &Partition, backlog: Option<&Backlog>) -> bool {
    let (now_ms, limit_ms) = (case.facts.now_ms, case.limits.max_lag_ms);
    if let Some(behind_ms) = known(copy.past.behind_ms) {
        return behind_ms > limit_ms;
    }
    let oldest_ms = backlog.and_then(|it| it.oldest_ms).or(known(copy.past.newest_timestamp));
    let is_recent = oldest_ms.is_some_and(|time_ms| (0..=limit_ms).contains(&now_ms.saturating_sub(time_ms)));
    (backlog.is_some() || copy.known_missing_offsets() > 0) && !is_recent
}

fn contact(case: &mut Case<'_>, silent: &[&Partition]) {
    if let Some(trouble) = case.source_trouble {
        let ages = case.facts.copies().filter_map(|copy| known(copy.status.last_contact_ms));
        let last = ages.min().map(|age_ms| format!(" Its last answer to a fetch came {} ago.", span(age_ms)));
        let message = format!(
            "The source cannot be reached, so the lag is unknown.{} If it is lost, fail over; this shows the cost first.",
            last.unwrap_or_default()
        );
        return case.report(
            Code::Contact,
            [trouble.to_owned()],
            |_| message,
            case.command("failover", "--all --dry-run"),
        );
    }
    let since = worst(silent.iter().map(|copy| known(copy.status.last_contact_ms)));
    let since = since.map(|age_ms| format!(" for up to {}", span(age_ms))).unwrap_or_default();
    let message = |count| {
        format!(
            "Nothing has come from the source for {}{since}, so the lag is unknown.",
            counted(count, "partition")
        )
    };
    case.report(
        Code::Contact,
        silent.iter().map(|copy| with_error(copy)),
        message,
        case.command("describe", ""),
    );
}

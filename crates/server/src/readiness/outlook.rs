//! Says in plain words whether a failover or a switchover back would work, and what it would cost.

use odraz_settings::MirrorSettings;
use odraz_wire::readiness::{Figures, WriteBackFigures};

use super::facts::{Facts, known};
use super::words::{counted, span};

pub(super) fn after_failover(mirror: &str) -> String {
    format!(
        "All of its topics have been failed over, so they are writable and nothing is copied. `odraz mirror report \
         {mirror}` shows what that cost."
    )
}

pub(super) fn describe(
    facts: &Facts,
    settings: &MirrorSettings,
    figures: &Figures,
    can_fail_over: bool,
    is_source_lost: bool,
) -> String {
    if figures.partition_count == 0 {
        return "No partition is waiting for a failover.".to_owned();
    }
    let works = match (can_fail_over, is_source_lost) {
        (false, _) => "A failover may not finish, or not serve its clients, until this cluster is mended.",
        (true, true) => "A failover still works: it does not need the source.",
        (true, false) => "A failover would work now.",
    };
    let groups = match known(figures.group_age_ms) {
        _ if settings.groups_include.is_empty() => "Groups would have no offsets.".to_owned(),
        Some(age_ms) => format!("Groups would go on from their commits of {} ago.", span(age_ms)),
        None => "Groups would go on from commits of unknown age.".to_owned(),
    };
    format!("{works} {} {groups}", loss(facts, settings, figures))
}

pub(super) fn way_back(settings: &MirrorSettings, figures: &WriteBackFigures) -> String {
    let works = match figures.can_switch_back {
        true => "A switchover back would work now for what is written back.",
        false => "A switchover back may not finish now, and would then undo itself.",
    };
    let records = match known(figures.lag).zip(known(figures.lag_ms)) {
        Some((0, _)) => "Kafka has every record.".to_owned(),
        Some((lag, lag_ms)) => {
            format!("Kafka lacks {} of the last {}.", counted(lag as usize, "offset"), span(lag_ms))
        }
        None => "How much Kafka lacks is unknown.".to_owned(),
    };
    let groups = match known(figures.group_age_ms) {
        _ if settings.groups_include.is_empty() => "It gets no group offsets.".to_owned(),
        Some(age_ms) => format!("Its group offsets are {} old.", span(age_ms)),
        None => "Its group offsets are of unknown age.".to_owned(),
    };
    format!("{works} {records} {groups}")
}

fn loss(facts: &Facts, settings: &MirrorSettings, figures: &Figures) -> String {
    if facts.copies().all(|copy| copy.status.synchrony.as_ref().is_some_and(|standing| standing.is_in_sync)) {
        return "It would lose no record that was acknowledged with acks=all.".to_owned();
    }
    let known_part = match figures.known_missing_offsets {
        0 => String::new(),
        count => format!(", at least {}", counted(count as usize, "offset")),
    };
    let what = match known(figures.exposure_ms) {
        Some(0) => format!("only the records that are on their way{known_part}"),
        Some(exposure_ms) => format!("what the source took in the last {}{known_part}", span(exposure_ms)),
        None => format!("all that has not been copied, and how much that is cannot be known{known_part}"),
    };
    let exception = if settings.is_synchronous {
        " Topics with min.insync.mirrors at the source lose no acknowledged record."
    } else {
        ""
    };
    format!("It would lose {what}.{exception}")
}

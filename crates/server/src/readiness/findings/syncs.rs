//! The age of the group offsets, and the syncs that fail.

use std::time::Duration;

use odraz_metadata::switchover::running;
use odraz_wire::mirror::{DescribedSync, SkippedItem};
use odraz_wire::readiness::Code;
use odraz_wire::write_back::{GROUPS_SYNC, TOPICS_SYNC};

use super::Case;
use super::lag::worst;
use crate::readiness::facts::known;
use crate::readiness::words::{counted, span};

pub(super) const TOPICS: &str = "topics";
pub(super) const CONFIGS: &str = "configs";
pub(super) const ACLS: &str = "acls";
const GROUPS: [&str; 2] = ["groups", "share-groups"];

impl Case<'_> {
    fn interval(&self, sync: &str) -> Duration {
        match sync {
            TOPICS | TOPICS_SYNC => self.settings.topic_sync_interval,
            CONFIGS => self.settings.config_sync_interval,
            _ => self.settings.acl_sync_interval,
        }
    }

    pub(super) fn age_ms(&self, sync: &str) -> Option<i64> {
        known(self.facts.syncs.get(sync)?.age_ms)
    }

    /// A round leaves no difference, so none is older than the last. While that is recent and the next is due soon,
    /// what differs is on its way here, and is no drift. A sync in its first round gets the same credit, and
    /// [`judge`] says that it is unchecked.
    pub(super) fn keeps_up(&self, name: &str) -> bool {
        let limit_ms = self.limits.max_sync_age_ms;
        let is_recent = |sync: &DescribedSync| {
            known(sync.age_ms).map_or(sync.error_message.is_none(), |age_ms| age_ms <= limit_ms)
        };
        self.interval(name).as_millis() <= limit_ms as u128
            && self.facts.syncs.get(name).is_none_or(is_recent)
    }
}

pub(super) fn line(item: &SkippedItem) -> String {
    format!("{}: {}", item.name, item.reason)
}

pub(super) fn judge(case: &mut Case<'_>) {
    if !case.settings.groups_include.is_empty() {
        groups(case);
    }
    others(case);
}

pub(super) fn switchover(case: &mut Case<'_>) {
    let switchover = case.facts.syncs.get("switchover");
    let doing = switchover
        .and_then(|it| it.error_message.clone().or(it.skipped.first().map(|item| item.reason.clone())));
    let message = match running(&case.facts.image, case.facts.name()).is_some_and(|it| it.status.is_back) {
        true => "A switchover back is under way, and this cluster may refuse writes.",
        false => "A switchover is under way, and the source may be fenced.",
    };
    case.report(Code::Switchover, doing, |_| message.to_owned(), case.command("describe", ""));
}

/// What is amiss with some syncs, a line for each.
#[derive(Default)]
pub(super) struct Standings {
    pub failing: Vec<String>,
    pub starting: Vec<String>,
}

impl Standings {
    /// For a sync of groups, whose age is what consumers would repeat.
    pub fn add_groups(&mut self, case: &Case<'_>, name: &str) {
        let sync = case.facts.syncs.get(name);
        let error = sync.and_then(|it| it.error_message.as_ref());
        let cause = error.map(|error| format!("; {error}")).unwrap_or_default();
        match case.age_ms(name) {
            Some(age_ms) if age_ms <= case.limits.max_group_age_ms => {}
            Some(age_ms) => self.failing.push(format!("{name}: last synced {} ago{cause}", span(age_ms))),
            None if error.is_some() => {
                self.failing.push(format!("{name}: no complete round is known{cause}"))
            }
            None => self.starting.push(format!("the sync of {name} is in its first round")),
        }
    }

    /// For any other sync, which may rest for its interval.
    pub fn add_other(&mut self, case: &Case<'_>, name: &str) {
        let interval_ms = i64::try_from(case.interval(name).as_millis()).unwrap_or(i64::MAX);
        let limit_ms = case.limits.max_sync_age_ms;
        match (case.age_ms(name), case.facts.syncs.get(name).and_then(|it| it.error_message.as_ref())) {
            (None, None) => self.starting.push(format!("the sync of {name} is in its first round")),
            (age_ms, Some(error)) if age_ms.is_none_or(|age_ms| age_ms > limit_ms) => {
                self.failing.push(format!("{name}: {error}"));
            }
            (Some(age_ms), None) if age_ms > limit_ms.saturating_add(interval_ms) => {
                self.failing.push(format!("{name}: its last complete round began {} ago", span(age_ms)));
            }
            _ => {}
        }
    }
}

fn groups(case: &mut Case<'_>) {
    let (facts, mut standings) = (case.facts, Standings::default());
    let age_ms = worst(GROUPS.into_iter().map(|name| case.age_ms(name)));
    case.figures.group_age_ms = age_ms.unwrap_or(-1);
    GROUPS.into_iter().for_each(|name| standings.add_groups(case, name));
    let Standings { failing: stale, starting } = standings;
    let age = age_ms.map_or("of unknown age".to_owned(), |age_ms| format!("{} old", span(age_ms)));
    let message = |_| {
        format!("The group offsets here are {age}. After a failover, consumers would repeat all since then.")
    };
    case.report(Code::GroupOffsets, stale, message, case.command("describe", ""));
    case.gap(Code::GroupOffsets, "the age of the group offsets", starting, Some(case.command("wait", "")));

    let syncs = GROUPS.into_iter().filter_map(|name| facts.syncs.get(name));
    let skipped = syncs.flat_map(|sync| &sync.skipped).filter(|item| !item.is_fault);
    let message = |count| format!("The offsets of {} do not follow the source's.", counted(count, "group"));
    case.report(Code::GroupsSkipped, skipped.map(line), message, case.command("describe", ""));
}

fn others(case: &mut Case<'_>) {
    let (facts, mut standings) = (case.facts, Standings::default());
    // These have a finding that says more.
    let is_explained =
        |name: &str| case.source_trouble.is_some() || (name == ACLS && super::acls::is_refused(case));
    for name in [TOPICS, CONFIGS, ACLS].into_iter().filter(|name| !is_explained(name)) {
        standings.add_other(case, name);
    }
    let Standings { mut failing, starting } = standings;
    for sync in
        facts.syncs.values().filter(|sync| ![TOPICS, TOPICS_SYNC, GROUPS_SYNC].contains(&sync.name.as_str()))
    {
        let faults = sync.skipped.iter().filter(|item| item.is_fault);
        failing.extend(faults.map(|item| format!("{}: {}", sync.name, line(item))));
    }
    let message = |count| {
        format!("The syncs have {}, so some changes at the source do not arrive.", counted(count, "failure"))
    };
    case.report(Code::SyncFailing, failing, message, case.command("describe", ""));
    case.gap(Code::SyncFailing, "whether the syncs work", starting, Some(case.command("wait", "")));
}

//! The age of the group offsets, and the syncs that fail.

use std::time::Duration;

use odraz_wire::mirror::{DescribedSync, SkippedItem};
use odraz_wire::readiness::Code;

use super::Case;
use crate::readiness::facts::known;
use crate::readiness::words::{counted, span};

pub(super) const TOPICS: &str = "topics";
pub(super) const CONFIGS: &str = "configs";
pub(super) const ACLS: &str = "acls";
const GROUPS: [&str; 2] = ["groups", "share-groups"];

impl Case<'_> {
    fn interval(&self, sync: &str) -> Duration {
        match sync {
            TOPICS => self.settings.topic_sync_interval,
            CONFIGS => self.settings.config_sync_interval,
            _ => self.settings.acl_sync_interval,
        }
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

fn line(item: &SkippedItem) -> String {
    format!("{}: {}", item.name, item.reason)
}

pub(super) fn judge(case: &mut Case<'_>) {
    if !case.settings.groups_include.is_empty() {
        groups(case);
    }
    others(case);
    let switchover = case.facts.syncs.get("switchover");
    let doing = switchover
        .and_then(|it| it.error_message.clone().or(it.skipped.first().map(|item| item.reason.clone())));
    let message = |_| "A switchover is under way, and the source may be fenced.".to_owned();
    case.report(Code::Switchover, doing, message, case.command("describe", ""));
}

fn groups(case: &mut Case<'_>) {
    let syncs = GROUPS.map(|name| {
        case.facts
            .syncs
            .get(name)
            .cloned()
            .unwrap_or_else(|| DescribedSync { name: name.to_owned(), ..Default::default() })
    });
    let age_ms = known(syncs[0].age_ms).zip(known(syncs[1].age_ms)).map(|(first, second)| first.max(second));
    case.figures.group_age_ms = age_ms.unwrap_or(-1);
    let (mut stale, mut starting) = (Vec::new(), Vec::new());
    for DescribedSync { name, age_ms, error_message, .. } in &syncs {
        let cause = error_message.as_ref().map(|error| format!("; {error}")).unwrap_or_default();
        match known(*age_ms) {
            Some(age_ms) if age_ms <= case.limits.max_group_age_ms => {}
            Some(age_ms) => stale.push(format!("{name}: last synced {} ago{cause}", span(age_ms))),
            None if error_message.is_some() => {
                stale.push(format!("{name}: no complete round is known{cause}"))
            }
            None => starting.push(format!("the sync of {name} is in its first round")),
        }
    }
    let age = age_ms.map_or("of unknown age".to_owned(), |age_ms| format!("{} old", span(age_ms)));
    let message = |_| {
        format!("The group offsets here are {age}. After a failover, consumers would repeat all since then.")
    };
    case.report(Code::GroupOffsets, stale, message, case.command("describe", ""));
    case.gap(Code::GroupOffsets, "the age of the group offsets", starting, Some(case.command("wait", "")));

    let skipped = syncs.iter().flat_map(|sync| &sync.skipped).filter(|item| !item.is_fault);
    let message = |count| format!("The offsets of {} do not follow the source's.", counted(count, "group"));
    case.report(Code::GroupsSkipped, skipped.map(line), message, case.command("describe", ""));
}

fn others(case: &mut Case<'_>) {
    let (facts, mut failing, mut starting) = (case.facts, Vec::new(), Vec::new());
    // These have a finding that says more.
    let is_explained =
        |name: &str| case.source_trouble.is_some() || (name == ACLS && super::acls::is_refused(case));
    for name in [TOPICS, CONFIGS, ACLS].into_iter().filter(|name| !is_explained(name)) {
        let sync = facts.syncs.get(name);
        let interval_ms = i64::try_from(case.interval(name).as_millis()).unwrap_or(i64::MAX);
        let limit_ms = case.limits.max_sync_age_ms;
        match (sync.and_then(|it| known(it.age_ms)), sync.and_then(|it| it.error_message.as_ref())) {
            (None, None) => starting.push(format!("the sync of {name} is in its first round")),
            (age_ms, Some(error)) if age_ms.is_none_or(|age_ms| age_ms > limit_ms) => {
                failing.push(format!("{name}: {error}"));
            }
            (Some(age_ms), None) if age_ms > limit_ms.saturating_add(interval_ms) => {
                failing.push(format!("{name}: its last complete round began {} ago", span(age_ms)));
            }
            _ => {}
        }
    }
    for sync in facts.syncs.values().filter(|sync| sync.name != TOPICS) {
        let faults = sync.skipped.iter().filter(|item| item.is_fault);
        failing.extend(faults.map(|item| format!("{}: {}", sync.name, line(item))));
    }
    let message = |count| {
        format!("The syncs have {}, so some changes at the source do not arrive.", counted(count, "failure"))
    };
    case.report(Code::SyncFailing, failing, message, case.command("describe", ""));
    case.gap(Code::SyncFailing, "whether the syncs work", starting, Some(case.command("wait", "")));
}

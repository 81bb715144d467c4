//! The checkers of the story in which topics move. A partition's final log is that of its topic's last home.

mod groups;
mod handovers;
mod records;
mod rescue;

use std::collections::BTreeSet;

use super::logs::{Log, difference, values};
use super::{Logs, Verdict, Violation, replicas, transactions, violations};
use crate::clients::consumer::MIRRORED_GROUP;
use crate::cluster::{Partition, Topic, partitions};
use crate::history::{Ending, History, Sighting};
use crate::tenures::Opening;
use crate::world::World;

/// `stall` is what the run waited for in vain.
pub fn run_all(world: &World, stall: Option<String>) -> Vec<Violation> {
    let (history, logs, rescue_logs) = (&*world.history.lock(), &Logs::read(world), &rescue::read(world));
    let rescued = rescue::records(rescue_logs);
    let verdicts = [
        ("rescue", rescued.as_ref().map_err(String::clone).and_then(|all| rescue::check(history, all))),
        ("no-loss", records::none_lost(history, logs, &rescued.unwrap_or_default())),
        ("no-double", records::none_doubled(history, logs)),
        ("replicas-equal", replicas::check(logs).and(replicas::check(rescue_logs))),
        ("copies-equal", copies_are_equal(history, logs)),
        ("switchover", handovers::check(history, Opening::Switchover)),
        ("sync-failover", handovers::check(history, Opening::SyncFailover)),
        ("all-or-nothing", records::all_or_nothing(history, logs)),
        ("read-committed", records::only_commits_were_read(history)),
        ("group-resume", groups::check(history)),
    ];
    violations(verdicts, history, stall)
}

fn final_log<'a>(history: &History, logs: &'a Logs, partition: Partition) -> &'a Log {
    logs.of((history.tenures.home(partition.topic).1, partition))
}

fn final_logs<'a>(history: &History, logs: &'a Logs) -> impl Iterator<Item = (Partition, &'a Log)> {
    let partitions: BTreeSet<_> = logs.replicas().map(|((_, partition), _)| partition).collect();
    partitions.into_iter().map(move |partition| (partition, final_log(history, logs, partition)))
}

fn copies_are_equal(history: &History, logs: &Logs) -> Verdict {
    for (place, _) in logs.replicas() {
        if let Some(difference) = difference(final_log(history, logs, place.1), logs.of(place), i64::MAX) {
            return Err(format!("the home and {place:?} differ {difference}"));
        }
    }
    Ok(())
}

pub fn home_takes_writes(history: &History, topic: Topic, since_ms: u64) -> Verdict {
    for place in partitions(topic).map(|partition| (history.tenures.home(topic).1, partition)) {
        let mut recent = history.acknowledged.iter().rev().take_while(|write| write.at_ms > since_ms);
        if !recent.any(|write| write.place == place) {
            return Err(format!("{place:?} takes no writes"));
        }
    }
    Ok(())
}

/// Each topic's home takes writes, transactions and the group's commits.
pub fn clients_are_served(world: &World, since_ms: u64) -> Verdict {
    let history = world.history.lock();
    for partition in world.partitions() {
        let (id, site) = history.tenures.home(partition.topic);
        let place = (site, partition);
        home_takes_writes(&history, partition.topic, since_ms)?;
        let mut endings = history.transactions.iter().filter(|found| found.tenure == Some(id));
        if !endings.any(|found| matches!(found.ending, Ending::Committed { at_ms } if at_ms > since_ms)) {
            return Err(format!("{site:?} commits no transaction in {}", partition.topic));
        }
        let commits = history.commits.get(&(MIRRORED_GROUP, place));
        if commits.and_then(|commits| commits.last_acknowledged_ms) <= Some(since_ms) {
            return Err(format!("{MIRRORED_GROUP} cannot commit in {place:?}"));
        }
    }
    Ok(())
}

/// With the producers gone, the replicas, the copies and the group reach the end.
pub fn data_has_arrived(history: &History, logs: &Logs) -> Verdict {
    replicas::check(logs)?;
    copies_are_equal(history, logs)?;
    transactions::none_open(logs)?;
    let consumed: BTreeSet<_> = history.consumed.iter().map(Sighting::record).collect();
    for (partition, log) in final_logs(history, logs) {
        let stored = values(log);
        if let Some(unread) =
            stored.iter().find(|(offset, value)| !consumed.contains(&(partition, **offset, value)))
        {
            return Err(format!("{MIRRORED_GROUP} has not read {unread:?} of {partition:?}"));
        }
    }
    Ok(())
}

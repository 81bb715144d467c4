//! Readers get what they may see, in order, and nothing else.

use std::collections::{BTreeMap, BTreeSet};

use super::{Anomalies, Kind, Outcome};
use crate::history::{Ending, History, PARTITIONS, Read};

pub(super) fn check_order(history: &History, found: &mut Anomalies) {
    // A member of a group can lose a partition and get it back at any time, even within one poll.
    for reader in history.readers.iter().filter(|reader| reader.group.is_none()) {
        let mut last = [-1; PARTITIONS];
        for Read { partition, offset, .. } in reader.reads() {
            let before = std::mem::replace(&mut last[*partition], *offset);
            if *offset <= before {
                found.add(
                    Kind::BackwardPoll,
                    format!("{} read {partition}@{offset} after {before}", reader.name),
                );
            }
        }
    }
}

pub(super) fn check_gaps(history: &History, outcome: Option<&Outcome<'_>>, found: &mut Anomalies) {
    for reader in history.readers.iter().filter(|reader| reader.group.is_none()) {
        let mut due = BTreeSet::new();
        for (partition, log) in outcome.iter().flat_map(|outcome| outcome.logs).enumerate() {
            let offsets = log.iter().filter(|it| it.is_visible(reader.reads_committed)).map(|it| it.offset);
            let shared =
                offsets.take_while(|offset| history.left_behind(reader.era, partition, *offset).is_none());
            due.extend(shared.map(|offset| (partition, offset)));
        }
        // These cover the tail that a failover left behind.
        for round in history.rounds.iter().filter(|round| round.era == reader.era) {
            if !reader.reads_committed || matches!(round.ending, None | Some(Ending::Committed)) {
                due.extend(round.writes.iter().filter_map(|write| Some((write.partition, write.offset?))));
            }
        }
        let mut next = [0; PARTITIONS];
        for &Read { partition, offset, .. } in reader.reads() {
            let from = std::mem::replace(&mut next[partition], offset + 1).min(offset);
            if let Some((_, missed)) = due.range((partition, from)..(partition, offset)).next() {
                found.add(
                    Kind::SkippingPoll,
                    format!("{} read {partition}@{offset}, and not {missed}", reader.name),
                );
            }
        }
    }
}

pub(super) fn check_isolation(history: &History, outcome: Option<&Outcome<'_>>, found: &mut Anomalies) {
    let aborted_rounds = history.rounds.iter().filter(|round| round.ending == Some(Ending::Aborted));
    let aborted: BTreeSet<&str> =
        aborted_rounds.flat_map(|round| &round.writes).map(|it| &*it.value).collect();
    for reader in history.readers.iter().filter(|reader| reader.reads_committed) {
        for Read { partition, offset, value } in reader.reads() {
            let stored = outcome.and_then(|outcome| outcome.by_value.get(&**value));
            let is_hidden = stored.is_some_and(|(_, stored)| {
                !stored.is_visible(true) && !history.is_aborted_by_failover(reader.era, *partition, stored)
            });
            if is_hidden || aborted.contains(&**value) {
                found.add(Kind::AbortedRead, format!("{} read {value} at {partition}@{offset}", reader.name));
            }
        }
    }
}

/// Over all eras, a group reads each record that it may see, up to the last that it has read.
pub(super) fn check_groups(history: &History, outcome: &Outcome<'_>, found: &mut Anomalies) {
    let mut groups = BTreeMap::<(&str, bool), BTreeSet<&str>>::new();
    for reader in &history.readers {
        let Some(group) = &reader.group else { continue };
        groups
            .entry((group, reader.reads_committed))
            .or_default()
            .extend(reader.reads().map(|read| &*read.value));
    }
    for ((group, reads_committed), read) in groups {
        for (partition, log) in outcome.logs.iter().enumerate() {
            let passed = log.iter().rposition(|it| read.contains(&*it.value)).unwrap_or(0);
            for missed in
                log[..passed].iter().filter(|it| it.is_visible(reads_committed) && !read.contains(&*it.value))
            {
                found.add(Kind::GroupSkipped, format!("{group} never read {partition}@{}", missed.offset));
            }
        }
    }
}

pub(super) fn check_bookmarks(history: &History, found: &mut Anomalies) {
    for mark in history.bookmarks.iter().filter(|mark| mark.found != mark.committed.map(Some)) {
        found.add(
            Kind::LostCommit,
            format!("{:?} was committed, and after {} it is {:?}", mark.committed, mark.scene, mark.found),
        );
    }
}

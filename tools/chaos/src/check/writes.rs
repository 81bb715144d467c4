//! What was written stays, once, where it was put.

use std::collections::BTreeMap;

use super::{Anomalies, Kind, Outcome};
use crate::history::{Ending, Fate, History, PARTITIONS, Site};

/// Someone's word that a value was at an offset.
#[derive(Clone, Copy)]
struct Sighting<'a> {
    era: usize,
    partition: usize,
    offset: i64,
    value: &'a str,
    witness: &'a str,
}

fn sightings_of_clients(history: &History) -> impl Iterator<Item = Sighting<'_>> {
    let acknowledged = history.rounds.iter().flat_map(|round| {
        round.writes.iter().filter_map(|write| {
            let (era, partition, value) = (round.era, write.partition, write.value.as_str());
            Some(Sighting { era, partition, offset: write.offset?, value, witness: "its producer" })
        })
    });
    let read = history.readers.iter().flat_map(|reader| {
        reader.reads().map(|read| Sighting {
            era: reader.era,
            partition: read.partition,
            offset: read.offset,
            value: &read.value,
            witness: &reader.name,
        })
    });
    acknowledged.chain(read)
}

pub(super) fn check_places(history: &History, found: &mut Anomalies) {
    let in_logs = history.logs.iter().flatten().enumerate().flat_map(|(partition, log)| {
        let era = history.eras.len();
        log.iter().map(move |it| Sighting {
            era,
            partition,
            offset: it.offset,
            value: &it.value,
            witness: "the log",
        })
    });
    let (mut by_value, mut by_place) = (BTreeMap::new(), BTreeMap::new());
    for seen in sightings_of_clients(history).chain(in_logs) {
        let Sighting { era, partition, offset, value, witness } = seen;
        let first = *by_value.entry(value).or_insert(seen);
        if (first.partition, first.offset) != (partition, offset) {
            let case = format!(
                "{value} is at {}@{} for {}, and at {partition}@{offset} for {witness}",
                first.partition, first.offset, first.witness
            );
            found.add(Kind::Duplicate, case);
        }
        // A tail that was left behind and the log that went on use the same offsets.
        let first =
            *by_place.entry((partition, offset, history.left_behind(era, partition, offset))).or_insert(seen);
        if first.value != value {
            let case = format!(
                "{partition}@{offset} is {} for {}, and {value} for {witness}",
                first.value, first.witness
            );
            found.add(Kind::TwoValues, case);
        }
    }
}

pub(super) fn check_kept(history: &History, outcome: &Outcome<'_>, found: &mut Anomalies) {
    let was_on_odraz = |era: usize| history.eras[era].home != Site::Kafka;
    for Sighting { era, partition, offset, value, witness } in sightings_of_clients(history) {
        let problem = match history.left_behind(era, partition, offset) {
            _ if outcome.by_value.contains_key(value) => continue,
            None => "is gone",
            Some(_) if was_on_odraz(era) && !history.rescued.contains(value) => "was cut, and not rescued",
            Some(_) => continue,
        };
        found.add(Kind::LostWrite, format!("{value}, at {partition}@{offset} for {witness}, {problem}"));
    }
    for round in &history.rounds {
        for write in round.writes.iter().filter(|write| write.is_acknowledged && write.offset.is_none()) {
            let may_be_on_kafka =
                !was_on_odraz(round.era) && history.cuts(round.era, write.partition).next().is_some();
            let is_kept =
                outcome.by_value.contains_key(&*write.value) || history.rescued.contains(&write.value);
            if !is_kept && !may_be_on_kafka {
                found.add(Kind::LostWrite, format!("{} was acknowledged, and is gone", write.value));
            }
        }
    }
    for failover in history.eras.iter().filter_map(|era| era.failover.as_ref()) {
        for partition in 0..PARTITIONS {
            let (shown, kept) = (failover.shown_ends[partition], failover.copy_ends[partition]);
            if kept < shown {
                let case = format!(
                    "a failover ended partition {partition} at {kept}, though its copy had shown {shown}"
                );
                found.add(Kind::LostWrite, case);
            }
        }
    }
}

pub(super) fn check_guarded(history: &History, outcome: &Outcome<'_>, found: &mut Anomalies) {
    let confirmed = history
        .rounds
        .iter()
        .filter(|it| it.is_guarded && matches!(it.ending, None | Some(Ending::Committed)));
    for write in confirmed.flat_map(|round| &round.writes).filter(|write| write.is_acknowledged) {
        if !outcome.by_value.get(&*write.value).is_some_and(|(_, stored)| stored.is_visible(true)) {
            found.add(
                Kind::LostWrite,
                format!("{} was confirmed under min.insync.mirrors=1, and is gone", write.value),
            );
        }
    }
}

pub(super) fn check_transactions(history: &History, outcome: &Outcome<'_>, found: &mut Anomalies) {
    for round in &history.rounds {
        let Some(ending) = round.ending else { continue };
        let stored = || round.writes.iter().filter_map(|write| outcome.by_value.get(&*write.value));
        let committed = stored().find(|(_, it)| it.fate == Fate::Committed).map(|(_, it)| &it.value);
        let aborted = stored().find(|(partition, it)| {
            matches!(it.fate, Fate::Aborted { .. })
                && !history.is_aborted_by_failover(round.era, *partition, it)
        });
        match (ending, committed, aborted.map(|(_, it)| &it.value)) {
            (Ending::Committed, _, Some(value)) => {
                found.add(Kind::LostWrite, format!("{value} was committed, and the log has it as aborted"))
            }
            (Ending::Aborted, Some(value), _) => {
                found.add(Kind::AbortedRead, format!("{value} was aborted, and the log has it as committed"))
            }
            (Ending::Unknown, Some(one), Some(other)) => {
                found.add(Kind::TornTransaction, format!("{one} is committed, and {other} is aborted"))
            }
            _ => {}
        }
    }
}

//! Each transaction is visible in all of its partitions or in none, as its producer was told.

use std::collections::BTreeMap;

use odraz_records::ControlType;

use super::logs::{Log, batch_values, parse};
use super::{Logs, Verdict};
use crate::cluster::{PARTITIONS, Site};
use crate::history::{CommittedRead, Ending, History, Transaction};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Open,
    Aborted,
    Committed,
}

/// The fate of each transactional value: that of the next marker of its producer.
pub fn fates(log: &Log) -> BTreeMap<String, Fate> {
    let mut fates = BTreeMap::new();
    let mut open: BTreeMap<i64, Vec<String>> = BTreeMap::new();
    for batch in log.values().map(|bytes| parse(bytes)).filter(|batch| batch.header.is_transactional()) {
        let values = open.entry(batch.header.producer_id).or_default();
        values.extend(batch_values(batch.bytes).into_iter().map(|(_, value)| value));
        let fate = match batch.control().ok().flatten().map(|control| control.kind) {
            Some(ControlType::Commit) => Fate::Committed,
            Some(ControlType::Abort) => Fate::Aborted,
            _ => continue,
        };
        fates.extend(values.drain(..).map(|value| (value, fate)));
    }
    fates.extend(open.into_values().flatten().map(|value| (value, Fate::Open)));
    fates
}

/// An open transaction holds up every `read_committed` reader.
pub fn none_open(logs: &Logs) -> Verdict {
    for (place, _) in logs.replicas() {
        if let Some((value, _)) = fates(logs.of(place)).iter().find(|(_, fate)| **fate == Fate::Open) {
            return Err(format!("{value} stays open in {place:?}"));
        }
    }
    Ok(())
}

pub fn all_or_nothing(history: &History, logs: &Logs) -> Verdict {
    let stored: BTreeMap<_, _> = logs.replicas().map(|(place, _)| (place, fates(logs.of(place)))).collect();
    for Transaction { site, value, ending, .. } in &history.transactions {
        let fates_in = |site| PARTITIONS.map(|partition| stored[&(site, partition)].get(value).copied());
        let (own, copied) = (fates_in(*site), fates_in(Site::DESTINATION));
        if !is_atomic(*ending, &own) {
            return Err(format!("{value} of the {site:?} is {ending:?}, and its partitions hold {own:?}"));
        }
        // A failover may abort what the source has committed, but never the reverse.
        if copied.contains(&Some(Fate::Committed)) && !own.contains(&Some(Fate::Committed)) {
            return Err(format!("{value} is committed in the copy alone: {copied:?} against {own:?}"));
        }
    }
    Ok(())
}

/// A `read_committed` consumer gets all that is committed in the end, and nothing else.
pub fn reads_match(history: &History, logs: &Logs) -> Verdict {
    let stored: BTreeMap<_, _> = logs.replicas().map(|(place, _)| (place, fates(logs.of(place)))).collect();
    for (place, CommittedRead { batch, is_delivered }) in &history.committed_reads {
        for (offset, value) in batch_values(batch) {
            let fate = stored[place].get(&value);
            if *is_delivered != (fate == Some(&Fate::Committed)) {
                let outcome = if *is_delivered { "got" } else { "skipped" };
                return Err(format!(
                    "a consumer {outcome} {value} at {offset} of {place:?}, which is {fate:?}"
                ));
            }
        }
    }
    Ok(())
}

pub fn is_atomic(ending: Ending, fates: &[Option<Fate>]) -> bool {
    let committed = fates.iter().filter(|fate| **fate == Some(Fate::Committed)).count();
    let (is_all, is_nothing) = (committed == fates.len(), committed == 0);
    match ending {
        Ending::Committed { .. } => is_all,
        Ending::CommitUnanswered => is_all || is_nothing,
        Ending::NeverCommitted => is_nothing,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_torn_transaction_fits_no_ending() {
        let endings = [Ending::Committed { at_ms: 0 }, Ending::CommitUnanswered, Ending::NeverCommitted];
        let fitting = |fates: [Option<Fate>; 2]| endings.map(|ending| is_atomic(ending, &fates));
        assert_eq!(fitting([Some(Fate::Committed); 2]), [true, true, false]);
        assert_eq!(fitting([Some(Fate::Aborted), None]), [false, true, true]);
        assert_eq!(fitting([Some(Fate::Committed), Some(Fate::Aborted)]), [false; 3]);
        assert_eq!(fitting([Some(Fate::Committed), None]), [false; 3]);
    }
}

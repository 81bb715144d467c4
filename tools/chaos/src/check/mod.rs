//! Finds anomalies in a history, after the Kafka workload of Jepsen.
//!
//! A forced failover may cost the records at or above the end of its copy, and the transactions that were open there.
//! Groups may read again from their last synced commit. Nothing else is allowed.

mod copies;
mod reads;
mod writes;

use std::collections::BTreeMap;
use std::fmt;

use crate::history::{History, PARTITIONS, Stored};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    LostWrite,
    Duplicate,
    TwoValues,
    AbortedRead,
    TornTransaction,
    SkippingPoll,
    BackwardPoll,
    GroupSkipped,
    LostCommit,
    CopyDiffers,
    NoProgress,
    Crash,
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::LostWrite => "lost write",
            Self::Duplicate => "duplicate",
            Self::TwoValues => "two values at one offset",
            Self::AbortedRead => "aborted read",
            Self::TornTransaction => "torn transaction",
            Self::SkippingPoll => "skipping poll",
            Self::BackwardPoll => "backward poll",
            Self::GroupSkipped => "group that skipped",
            Self::LostCommit => "lost commit",
            Self::CopyDiffers => "copy that differs",
            Self::NoProgress => "no progress",
            Self::Crash => "crash",
        })
    }
}

/// The cases of each kind.
#[derive(Debug, Default)]
pub struct Anomalies(pub BTreeMap<Kind, Vec<String>>);

impl Anomalies {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn add(&mut self, kind: Kind, case: String) {
        self.0.entry(kind).or_default().push(case);
    }
}

/// The logs in the end, with their records by value.
struct Outcome<'a> {
    logs: &'a [Vec<Stored>; PARTITIONS],
    by_value: BTreeMap<&'a str, (usize, &'a Stored)>,
}

pub fn check(history: &History) -> Anomalies {
    let mut found = Anomalies::default();
    history.stalls.iter().for_each(|stall| found.add(Kind::NoProgress, stall.clone()));
    history.crashes.iter().for_each(|crash| found.add(Kind::Crash, crash.clone()));
    copies::check(history, &mut found);
    writes::check_places(history, &mut found);
    reads::check_order(history, &mut found);
    reads::check_bookmarks(history, &mut found);
    let outcome = history.logs.as_ref().map(|logs| {
        let all =
            logs.iter().enumerate().flat_map(|(partition, log)| log.iter().map(move |it| (partition, it)));
        Outcome { logs, by_value: all.map(|place| (place.1.value.as_str(), place)).collect() }
    });
    reads::check_isolation(history, outcome.as_ref(), &mut found);
    reads::check_gaps(history, outcome.as_ref(), &mut found);
    if let Some(outcome) = &outcome {
        writes::check_kept(history, outcome, &mut found);
        writes::check_guarded(history, outcome, &mut found);
        writes::check_transactions(history, outcome, &mut found);
        reads::check_groups(history, outcome, &mut found);
    }
    found
}

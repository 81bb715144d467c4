//! Finds the transactions that a failover aborted on some partitions while their commit had reached others.
//!
//! A log does not name its transactions, so they are matched by producer, epoch and time. Doubt counts as torn.

use std::cmp::{Ordering, Reverse};
use std::collections::BTreeMap;

use odraz_log::{Log, ProducerState};
use odraz_wire::mirror::{
    AbortedTransaction, LastCommit, ReportedPartition, ReportedTopic, TornPart, TornTransaction,
    TransactionsAtEnd,
};

/// The metadata keeps this many for each partition. All are aborted, however many.
const MAX_LISTED_ABORTS: usize = 1000;
const MAX_LISTED_COMMITS: usize = 200;
/// Markers that lie further apart are not taken for those of one transaction.
const MARKER_SPREAD_MS: i64 = 50;

pub(super) fn transactions_at_end(log: &Log) -> TransactionsAtEnd {
    let mut aborted: Vec<_> = log.producers().filter_map(open_transaction).collect();
    aborted.sort_by_key(|open| open.first_offset);
    bounded(aborted, log.producers().filter_map(last_commit).collect())
}

fn bounded(mut aborted: Vec<AbortedTransaction>, mut commits: Vec<LastCommit>) -> TransactionsAtEnd {
    commits.sort_by_key(|commit| Reverse(commit.marker_ms));
    let unlisted_aborts = aborted.len().saturating_sub(MAX_LISTED_ABORTS).try_into().unwrap_or(i32::MAX);
    let unlisted_commit_ms = commits.get(MAX_LISTED_COMMITS).map_or(-1, |commit| commit.marker_ms.max(0));
    aborted.truncate(MAX_LISTED_ABORTS);
    commits.truncate(MAX_LISTED_COMMITS);
    TransactionsAtEnd { aborted, unlisted_aborts, commits, unlisted_commit_ms }
}

fn open_transaction((producer_id, state): (i64, &ProducerState)) -> Option<AbortedTransaction> {
    let first_offset = state.transaction_first_offset?;
    Some(AbortedTransaction {
        producer_id,
        producer_epoch: state.epoch,
        first_offset,
        last_offset: state.batches.last().map_or(first_offset, |batch| batch.last_offset),
        first_batch_ms: state.history.first_batch_ms.unwrap_or(-1),
        previous_marker_ms: state.history.last_marker_ms.unwrap_or(-1),
    })
}

fn last_commit((producer_id, state): (i64, &ProducerState)) -> Option<LastCommit> {
    state.history.last_commit.map(|commit| LastCommit {
        producer_id,
        producer_epoch: commit.epoch,
        marker_epoch: commit.marker_epoch,
        first_offset: commit.first_offset,
        marker_offset: commit.marker_offset,
        began_ms: commit.began_ms,
        last_batch_ms: commit.last_batch_ms,
        marker_ms: commit.marker_ms,
    })
}

/// Whether a commit in another partition may be that of the aborted transaction, or of a later one.
fn may_include(commit: &LastCommit, aborted: &AbortedTransaction) -> bool {
    match commit.producer_epoch.cmp(&aborted.producer_epoch) {
        Ordering::Less => false,
        Ordering::Greater => true,
        Ordering::Equal if commit.marker_epoch > commit.producer_epoch => true,
        Ordering::Equal => !ends_before(commit, aborted) && !is_previous(commit, aborted),
    }
}

/// A producer's times can be event times, or come from a fast clock. They count only if they agree with the order
/// of events: the committed records, then the marker, then the aborted records.
fn ends_before(commit: &LastCommit, aborted: &AbortedTransaction) -> bool {
    commit.marker_ms <= aborted.previous_marker_ms
        || (commit.last_batch_ms <= commit.marker_ms && commit.marker_ms < aborted.first_batch_ms)
}

/// The markers of one transaction are written moments apart, and its producer does not wait for them. So a commit
/// is that of the previous transaction if that one's marker falls at the very end of its span.
fn is_previous(commit: &LastCommit, aborted: &AbortedTransaction) -> bool {
    let after_ms = commit.marker_ms.saturating_sub(aborted.previous_marker_ms);
    after_ms <= MARKER_SPREAD_MS && after_ms < aborted.previous_marker_ms.saturating_sub(commit.began_ms)
}

/// A partition with the name of its topic.
type Place<'a> = (&'a str, &'a ReportedPartition);

fn part((topic, partition): Place<'_>, producer_epoch: i16, first_offset: i64, last_offset: i64) -> TornPart {
    let (topic_name, partition_index) = (topic.to_owned(), partition.partition_index);
    TornPart { topic_name, partition_index, producer_epoch, first_offset, last_offset }
}

#[derive(Default)]
struct Traces<'a> {
    aborts: Vec<(Place<'a>, &'a AbortedTransaction)>,
    commits: Vec<(Place<'a>, &'a LastCommit)>,
}

impl Traces<'_> {
    fn torn(&self, producer_id: i64) -> TornTransaction {
        let tears = |(here, aborted): &(Place<'_>, &_), (there, commit): &(Place<'_>, &_)| {
            !std::ptr::eq(here.1, there.1) && may_include(commit, aborted)
        };
        let aborted =
            self.aborts.iter().filter(|abort| self.commits.iter().any(|commit| tears(abort, commit)));
        let committed =
            self.commits.iter().filter(|commit| self.aborts.iter().any(|abort| tears(abort, commit)));
        TornTransaction {
            producer_id,
            aborted: aborted
                .map(|(place, one)| part(*place, one.producer_epoch, one.first_offset, one.last_offset))
                .collect(),
            committed: committed
                .map(|(place, one)| part(*place, one.producer_epoch, one.first_offset, one.marker_offset))
                .collect(),
        }
    }
}

/// Takes all topics of a mirror. Gives the torn transactions that touch a chosen one, and whether more may be torn.
pub(super) fn find(
    topics: &[ReportedTopic],
    is_chosen: impl Fn(&str) -> bool,
) -> (Vec<TornTransaction>, bool) {
    let mut by_producer = BTreeMap::<i64, Traces<'_>>::new();
    let (mut lacks_aborts, mut unlisted_commit_ms) = (false, -1);
    for ReportedTopic { topic_name, partitions, .. } in topics {
        for partition in partitions {
            let (place, transactions) = ((topic_name.as_str(), partition), &partition.transactions);
            // A topic that goes on being mirrored aborts nothing.
            if is_chosen(topic_name) || partition.stopped_at_ms >= 0 {
                lacks_aborts |= transactions.unlisted_aborts > 0 || partition.last_mirror_offset < 0;
                for aborted in &transactions.aborted {
                    by_producer.entry(aborted.producer_id).or_default().aborts.push((place, aborted));
                }
            }
            for commit in &transactions.commits {
                by_producer.entry(commit.producer_id).or_default().commits.push((place, commit));
            }
            let is_unknown = partition.last_mirror_offset < 0;
            unlisted_commit_ms =
                unlisted_commit_ms.max(if is_unknown { i64::MAX } else { transactions.unlisted_commit_ms });
        }
    }
    let mut aborts = by_producer.values().flat_map(|traces| &traces.aborts);
    let lacks_commits = aborts.any(|(_, aborted)| aborted.previous_marker_ms < unlisted_commit_ms);
    let torn = by_producer.iter().map(|(producer_id, traces)| traces.torn(*producer_id));
    let torn = torn
        .filter(|torn| torn.aborted.iter().chain(&torn.committed).any(|part| is_chosen(&part.topic_name)));
    (torn.collect(), lacks_aborts || lacks_commits)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn aborted(previous_marker_ms: i64, first_batch_ms: i64) -> AbortedTransaction {
        AbortedTransaction { producer_epoch: 5, previous_marker_ms, first_batch_ms, ..Default::default() }
    }

    fn commit(began_ms: i64, last_batch_ms: i64, marker_ms: i64) -> LastCommit {
        LastCommit {
            producer_epoch: 5,
            marker_epoch: 5,
            began_ms,
            last_batch_ms,
            marker_ms,
            ..Default::default()
        }
    }

    fn topic(name: &str, aborted: Vec<AbortedTransaction>, commits: Vec<LastCommit>) -> ReportedTopic {
        let transactions = bounded(aborted, commits);
        let partition = ReportedPartition { last_mirror_offset: 9, transactions, ..Default::default() };
        ReportedTopic { topic_name: name.into(), partitions: vec![partition], ..Default::default() }
    }

    #[test]
    fn epochs_decide_whatever_the_times_say() {
        let with = |producer_epoch, marker_epoch, at_ms| {
            let commit = LastCommit { producer_epoch, marker_epoch, ..commit(at_ms, at_ms, at_ms) };
            may_include(&commit, &aborted(1000, 1000))
        };
        assert_eq!([with(4, 5, 9000), with(5, 6, 0), with(6, 6, 0)], [false, true, true]);
    }

    #[test]
    fn times_decide_within_one_epoch() {
        for (case, commit, aborted, is_torn) in [
            ("the same transaction", commit(1010, 1050, 1100), aborted(1000, 1010), true),
            ("begun before the previous marker", commit(998, 1020, 1030), aborted(1000, 998), true),
            ("the first in its partition", commit(1010, 1050, 1100), aborted(-1, 1010), true),
            ("event times in the past", commit(7, 8, 1100), aborted(1000, 7), true),
            ("event times in the future", commit(9000, 9001, 1100), aborted(1000, 9002), true),
            ("an earlier one elsewhere", commit(900, 950, 1000), aborted(-1, 1010), false),
            ("the previous one", commit(900, 950, 1000), aborted(1000, 7), false),
            ("the previous one, marked later", commit(900, 950, 1004), aborted(1000, 998), false),
        ] {
            assert_eq!(may_include(&commit, &aborted), is_torn, "{case}");
        }
    }

    #[test]
    fn topic_that_goes_on_being_mirrored_counts_only_with_its_commits() {
        let topics =
            [topic("open", vec![aborted(-1, 10)], vec![]), topic("done", vec![], vec![commit(10, 10, 20)])];
        assert_eq!(find(&topics, |name| name == "open").0.len(), 1);
        assert_eq!(find(&topics, |name| name == "done"), (vec![], false));
    }

    #[test]
    fn lists_that_were_cut_short_are_owned_up_to_if_it_matters() {
        let committers = |count: usize| {
            (1..=count as i64).map(|id| LastCommit { producer_id: id, ..commit(0, 0, 100 * id) }).collect()
        };
        let is_incomplete = |aborts, commits| {
            find(&[topic("a", aborts, vec![]), topic("b", vec![], committers(commits))], |_| true).1
        };
        assert!(!is_incomplete(vec![aborted(50, 60)], MAX_LISTED_COMMITS));
        assert!(is_incomplete(vec![aborted(50, 60)], MAX_LISTED_COMMITS + 1));
        assert!(!is_incomplete(vec![aborted(150, 160)], MAX_LISTED_COMMITS + 1));
        assert!(is_incomplete(vec![aborted(50, 60); MAX_LISTED_ABORTS + 1], 0));
    }
}

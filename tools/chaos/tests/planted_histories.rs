//! The checker passes a sound history, and names each anomaly that is planted in it.

use odraz_chaos::check::{Kind, check};
use odraz_chaos::history::*;

fn round(era: usize, ending: Option<Ending>, writes: &[(&str, usize, i64)]) -> Round {
    let write = |&(value, partition, offset): &(&str, usize, i64)| Write {
        value: value.to_owned(),
        partition,
        is_acknowledged: true,
        offset: Some(offset),
    };
    Round { era, writes: writes.iter().map(write).collect(), ending, is_guarded: false }
}

fn read(offset: i64, value: &str) -> Read {
    Read { partition: 0, offset, value: value.to_owned() }
}

fn reader(era: usize, group: Option<&str>, reads: &[(i64, &str)]) -> Reader {
    let polls = reads.iter().map(|(offset, value)| vec![read(*offset, value)]).collect();
    Reader {
        name: format!("reader-{era}"),
        era,
        group: group.map(str::to_owned),
        reads_committed: true,
        polls,
    }
}

fn stored(offset: i64, value: &str, fate: Fate) -> Stored {
    Stored { offset, value: value.to_owned(), fate }
}

fn copy(holder: &str, batches: &[(i64, u32)], shared_below: Option<i64>) -> Copy {
    Copy {
        holder: holder.to_owned(),
        topic: "t".to_owned(),
        partition: 0,
        batches: batches.to_vec(),
        shared_below,
    }
}

/// It has all that a forced failover may cost. Its copy of partition 0 ends at 7: `open` loses its commit, `tail` and
/// `late` are cut and rescued, and the group reads again from an earlier commit.
fn sound() -> History {
    let failover = Failover { shown_ends: [5, 0, 0], copy_ends: [7, 2, 0] };
    let before = [(0, "a"), (1, "b"), (4, "committed"), (6, "open"), (8, "tail"), (9, "late")];
    History {
        eras: vec![
            Era { home: Site::Odraz(0), failover: Some(failover) },
            Era { home: Site::Odraz(1), failover: None },
        ],
        rounds: vec![
            round(0, None, &[("a", 0, 0), ("b", 0, 1)]),
            round(0, Some(Ending::Aborted), &[("aborted", 0, 2)]),
            round(0, Some(Ending::Unknown), &[("committed", 0, 4), ("other", 1, 0)]),
            round(0, Some(Ending::Committed), &[("open", 0, 6)]),
            round(0, None, &[("tail", 0, 8), ("late", 0, 9)]),
            round(1, None, &[("new", 0, 9), ("last", 0, 10)]),
        ],
        readers: vec![
            reader(0, None, &before),
            reader(1, None, &[(0, "a"), (1, "b"), (4, "committed"), (9, "new"), (10, "last")]),
            reader(0, Some("group"), &before),
            reader(1, Some("group"), &[(4, "committed"), (9, "new"), (10, "last")]),
        ],
        logs: Some([
            vec![
                stored(0, "a", Fate::Plain),
                stored(1, "b", Fate::Plain),
                stored(2, "aborted", Fate::Aborted { marker_offset: 3 }),
                stored(4, "committed", Fate::Committed),
                stored(6, "open", Fate::Aborted { marker_offset: 7 }),
                stored(9, "new", Fate::Plain),
                stored(10, "last", Fate::Plain),
            ],
            vec![stored(0, "other", Fate::Committed)],
            vec![],
        ]),
        rescued: ["tail", "late"].map(str::to_owned).into(),
        copies: vec![
            copy("home", &[(0, 1), (7, 2)], None),
            copy("mirror", &[(0, 1), (7, 2)], None),
            copy("old source", &[(0, 1), (7, 3), (8, 4)], Some(7)),
        ],
        ..History::default()
    }
}

fn log(history: &mut History, partition: usize) -> &mut Vec<Stored> {
    &mut history.logs.as_mut().unwrap()[partition]
}

fn failover(history: &mut History) -> &mut Failover {
    history.eras[0].failover.as_mut().unwrap()
}

#[track_caller]
fn assert_finds(expected: &[Kind], plant: impl FnOnce(&mut History)) {
    let mut history = sound();
    plant(&mut history);
    let found = check(&history);
    assert_eq!(Vec::from_iter(found.0.keys().copied()), expected, "{found:#?}");
}

#[test]
fn what_a_forced_failover_may_cost_is_no_anomaly() {
    assert_finds(&[], |_| {});
}

#[test]
fn a_switchover_may_cost_none_of_that() {
    let all = [Kind::LostWrite, Kind::TwoValues, Kind::AbortedRead];
    assert_finds(&all, |history| history.eras[0].failover = None);
}

#[test]
fn lost_write() {
    let found = [Kind::LostWrite];
    assert_finds(&found, |history| drop(log(history, 0).remove(1)));
    assert_finds(&found, |history| drop(log(history, 0).pop()));
    assert_finds(&found, |history| _ = history.rescued.remove("tail"));
    assert_finds(&found, |history| failover(history).shown_ends[0] = 8);
    assert_finds(&found, |history| {
        history.rounds.push(round(1, None, &[("placeless", 2, 0)]));
        history.rounds.last_mut().unwrap().writes[0].offset = None;
    });
    // Only a reader has seen it.
    assert_finds(&found, |history| history.readers[1].polls.push(vec![read(11, "unacknowledged")]));
    // A confirmed commit, whose marker no failover has cut off.
    assert_finds(&[Kind::LostWrite, Kind::SkippingPoll], |history| {
        history.rounds[1].ending = Some(Ending::Committed)
    });
}

#[test]
fn duplicate() {
    assert_finds(&[Kind::Duplicate], |history| log(history, 2).push(stored(0, "last", Fate::Plain)));
    assert_finds(&[Kind::Duplicate], |history| history.readers[0].polls.push(vec![read(10, "late")]));
}

#[test]
fn two_values_at_one_offset() {
    assert_finds(&[Kind::TwoValues], |history| {
        history.readers[2].polls.push(vec![read(9, "rival")]);
        history.rescued.insert("rival".to_owned());
    });
    assert_finds(&[Kind::LostWrite, Kind::TwoValues], |history| {
        log(history, 0)[6].value = "rival".to_owned()
    });
}

#[test]
fn aborted_read() {
    let found = [Kind::AbortedRead];
    assert_finds(&found, |history| history.readers[0].polls.insert(2, vec![read(2, "aborted")]));
    // After the failover, what it aborted must stay hidden.
    assert_finds(&found, |history| history.readers[1].polls.insert(3, vec![read(6, "open")]));
    assert_finds(&found, |history| {
        history.rounds.push(round(1, Some(Ending::Aborted), &[("unwanted", 2, 0)]));
        log(history, 2).push(stored(0, "unwanted", Fate::Committed));
    });
}

#[test]
fn torn_transaction() {
    assert_finds(&[Kind::TornTransaction], |history| {
        log(history, 1)[0].fate = Fate::Aborted { marker_offset: 1 }
    });
    assert_finds(&[], |history| log(history, 1)[0].fate = Fate::Aborted { marker_offset: 2 });
}

#[test]
fn skipping_poll() {
    for (reader, poll) in [(1, 0), (1, 2), (1, 3), (0, 3), (0, 4)] {
        assert_finds(&[Kind::SkippingPoll], |history| drop(history.readers[reader].polls.remove(poll)));
    }
    assert_finds(&[Kind::SkippingPoll], |history| history.readers[1].reads_committed = false);
}

#[test]
fn backward_poll() {
    assert_finds(&[Kind::BackwardPoll], |history| history.readers[1].polls.push(vec![read(10, "last")]));
    assert_finds(&[Kind::BackwardPoll], |history| history.readers[1].polls[4].push(read(9, "new")));
}

#[test]
fn group_that_skipped() {
    // It has read another value at that offset, before the failover.
    assert_finds(&[Kind::GroupSkipped], |history| drop(history.readers[3].polls.remove(1)));
    assert_finds(&[Kind::GroupSkipped], |history| drop(history.readers[2].polls.remove(0)));
}

#[test]
fn copy_that_differs() {
    let found = [Kind::CopyDiffers];
    assert_finds(&found, |history| history.copies[1].batches[1].1 = 9);
    assert_finds(&found, |history| _ = history.copies[1].batches.pop());
    assert_finds(&found, |history| history.copies[1].batches.push((8, 1)));
    assert_finds(&found, |history| history.copies[2].batches[0].1 = 9);
}

#[test]
fn no_progress_and_a_crash_count_even_without_the_final_logs() {
    assert_finds(&[Kind::NoProgress, Kind::Crash], |history| {
        history.stalls.push("a producer cannot write".to_owned());
        history.crashes.push("a node ended".to_owned());
        history.logs = None;
    });
}

#[test]
fn under_a_synchronous_mirror_a_failover_may_cost_nothing_that_was_confirmed() {
    for (round, expected) in [(0, &[][..]), (1, &[]), (3, &[Kind::LostWrite]), (4, &[Kind::LostWrite])] {
        assert_finds(expected, |history| history.rounds[round].is_guarded = true);
    }
}

#[test]
fn lost_commit() {
    let mark = |found| Bookmark { scene: "a failover".to_owned(), committed: [5, 0, 0], found };
    assert_finds(&[], |history| history.bookmarks.push(mark([Some(5), Some(0), Some(0)])));
    for found in [[Some(4), Some(0), Some(0)], [Some(5), None, Some(0)]] {
        assert_finds(&[Kind::LostCommit], |history| history.bookmarks.push(mark(found)));
    }
}

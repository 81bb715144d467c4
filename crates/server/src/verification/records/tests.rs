//! The walk and the check of latest values, on logs in memory.

use odraz_records::{BatchBuilder, Record};

use super::chunk::{Both, Bounds, Chunk, Side, split};
use super::latest::LatestValues;
use super::ledger::Ledger;
use super::mismatch::{Kind, Stop};
use super::rules::Rules;
use super::scope::sample;
use super::walk::Walk;
use crate::verification::Halt;

const SAME: Option<(Kind, i64)> = None;
const UNDECIDED: Option<(Kind, i64)> = Some((Kind::LatestValue, -1));

/// A word for each offset, which is a batch of its own: `key=value`, a bare key for its tombstone, or `_` for a gap.
fn read(log: &str, offset: i64, cleaned_below: i64) -> Chunk {
    let end = log.split(' ').count() as i64;
    let bounds = Bounds { start: 0, last_stable: end, end, cleaned_below };
    let Some((offset, word)) = (0..).zip(log.split(' ')).find(|(at, word)| *at >= offset && *word != "_")
    else {
        return Chunk { next_offset: end.max(offset), bounds, ..Default::default() };
    };
    let (key, value) =
        word.split_once('=').map_or((word, None), |(key, value)| (key, Some(value.as_bytes())));
    let record = Record { offset, key: Some(key.as_bytes()), value, ..Default::default() };
    let bytes = BatchBuilder::new(offset).push_record(&record).build().unwrap();
    Chunk { batches: split(&bytes.into()).unwrap(), next_offset: offset + 1, bounds, ..Default::default() }
}

/// Walks `before`, as far as its copy reaches, and then judges by `after`. Gives the verdict and the number of passes.
fn compare_changing(
    before: [&str; 2],
    after: [&str; 2],
    cleaned_below: i64,
    capacity: usize,
) -> (Option<(Kind, i64)>, u32) {
    let (before, after, names) = (Both(before), Both(after), Both::<String>::default());
    let windows = Vec::from([0..before[Side::Copy].split(' ').count() as i64; 1]);
    let (mut ledger, mut passes) = (Some(Ledger::new(capacity)), 0);
    let mut run = || {
        while ledger.is_some() {
            passes += 1;
            let rules = Rules::new(names.clone(), false, ledger.take());
            let mut walk = Walk::new(&windows, None, rules);
            while let Some((side, offsets)) = walk.wanted() {
                walk.take(side, read(before[side], offsets.start, cleaned_below))?;
            }
            assert_eq!(walk.tally.compared, windows);
            let mut latest = LatestValues::new(walk.rules.ledger.unwrap(), names.clone(), windows.clone(), 0);
            while let Some((side, offset)) = latest.wanted() {
                latest.take(offset, &read(after[side], offset, cleaned_below))?;
            }
            latest.verdict()?;
            ledger = latest.ledger.for_next_pass();
        }
        Ok(())
    };
    let verdict = match run() {
        Ok(()) => None,
        Err(Stop::Differs(mismatch)) => Some((mismatch.kind, mismatch.offset)),
        Err(Stop::Halt(Halt::Lasting(_))) => UNDECIDED,
        Err(other) => panic!("{other:?}"),
    };
    (verdict, passes)
}

fn compare(source: &str, copy: &str) -> Option<(Kind, i64)> {
    compare_changing([source, copy], [source, copy], i64::MAX, 100).0
}

#[test]
fn a_gap_is_a_difference_where_nothing_was_cleaned() {
    let strictly = |logs| compare_changing(logs, logs, 1, 100).0;
    assert_eq!(strictly(["a=1 a=2 a=3", "_ a=2 a=3"]), SAME);
    assert_eq!(strictly(["a=1 a=2 a=3", "a=1 _ a=3"]), Some((Kind::Missing(Side::Copy), 1)));
    assert_eq!(strictly(["a=1 _ a=3", "a=1 a=2 a=3"]), Some((Kind::Missing(Side::Original), 1)));
    assert_eq!(compare("a=1 a=2 a=3", "_ a=x a=3"), Some((Kind::Changed, 1)));
}

#[test]
fn a_record_may_be_gone_only_for_a_later_one() {
    assert_eq!(compare("_ b=1 a=2 b=2", "a=1 _ a=2 b=2"), SAME);
    assert_eq!(compare("_ _ z=1", "a=1 a z=1"), SAME);
    assert_eq!(compare("_ z=1 y=1 a=2", "a=1 z=1"), SAME, "the later one is not copied yet");
    assert_eq!(
        compare("a=1 b=1 z=1 b=2", "a=1 _ z=1"),
        UNDECIDED,
        "the copy cannot have cleaned for that one"
    );
    let before = ["a=1 b=1 z=1", "a=1 _ z=1"];
    assert_eq!(compare_changing(before, ["a=1 b=1 z=1 b y=1", "a=1 _ z=1 _ y=1"], i64::MAX, 100).0, SAME);
    assert_eq!(compare("a=1 b=1 z=1", "a=1 _ z=1"), Some((Kind::LatestValue, 1)));
    assert_eq!(compare("_ _ z=1", "a=1 _ z=1"), Some((Kind::LatestValue, 0)), "a missed tombstone");
    assert_eq!(compare("_ a=2 z=1", "a=1 _ z=1"), Some((Kind::LatestValue, 1)));
}

#[test]
fn a_tombstone_may_be_gone_only_with_the_values_before_it() {
    assert_eq!(compare("a=1 a z=1", "a=1 _ z=1"), Some((Kind::LatestValue, 1)));
    assert_eq!(compare("_ a z=1", "a=1 _ z=1"), Some((Kind::LatestValue, 1)));
    assert_eq!(compare("a=1 a a z=1", "a=1 a _ z=1"), SAME);
    assert_eq!(compare("a=1 a a=2", "a=1 _ a=2"), SAME);
}

#[test]
fn what_is_cleaned_between_two_reads_raises_no_alarm() {
    let verdict = |before| compare_changing(before, ["_ _ z=1"; 2], i64::MAX, 100).0;
    assert_eq!([verdict(["_ _ z=1", "a=1 _ z=1"]), verdict(["a=1 a z=1", "a=1 _ z=1"])], [SAME; 2]);
}

#[test]
fn more_keys_than_fit_take_more_passes_and_hide_none() {
    let values = |round: u32| (0..40).map(|key| format!("{key}={round}")).collect::<Vec<_>>();
    let (gaps, source) = (["_"; 40].join(" "), [values(1), values(2)].concat().join(" "));
    let copy = format!("{gaps} {}", values(2).join(" "));
    assert_eq!(compare_changing([&source, &copy], [&source, &copy], i64::MAX, 4), (SAME, 10));
    for lost in 0..40 {
        let copy = copy.replace(&format!(" {lost}=2"), " _");
        let (verdict, _) = compare_changing([&source, &copy], [&source, &copy], i64::MAX, 4);
        assert_eq!(verdict, Some((Kind::LatestValue, 40 + lost)));
    }
}

#[test]
fn a_sample_is_spread_over_its_ranges_and_never_leaves_them() {
    for random in [0, 12_345, u64::MAX] {
        let windows = sample(&[7..8, 100..1_000_100], 0.01, || random);
        assert_eq!((&windows[0], windows.len()), (&(7..8), 11));
        for (part, window) in (0..).zip(&windows[1..]) {
            assert_eq!(window.end - window.start, 1000);
            assert!(window.start >= 100 + part * 100_000 && window.end <= 100_100 + part * 100_000);
        }
    }
}

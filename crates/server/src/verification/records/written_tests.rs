//! The comparison of what was written back, on logs in memory.

use std::ops::Range;

use odraz_metadata::write_back::WrittenPartition;
use odraz_records::{BatchBuilder, Compression, Control, ControlType, Header, Record, transaction_marker};

use super::chunk::{Both, Bounds, Chunk, Side, Stored, split};
use super::latest::LatestValues;
use super::ledger::Ledger;
use super::mismatch::{Kind, Stop};
use super::rules::Rules;
use super::scope::written_window;
use super::walk::{Tally, Walk};
use crate::verification::Halt;

const SAME: Option<(Kind, i64)> = None;
const NEVER_CLEANED: [i64; 2] = [0; 2];
const CLEANED: [i64; 2] = [i64::MAX; 2];

/// `key=value`, or a bare key for its tombstone. A `'` after it changes the time, and a `+` adds a header.
fn record(offset: i64, text: &str) -> Record<'_> {
    let headers = Vec::from_iter(text.ends_with('+').then_some(Header { key: b"h", value: None }));
    let (timestamp, text) =
        (1000 + offset + i64::from(text.ends_with('\'')), text.trim_end_matches(['+', '\'']));
    let (key, value) =
        text.split_once('=').map_or((text, None), |(key, value)| (key, Some(value.as_bytes())));
    Record { offset, timestamp, key: Some(key.as_bytes()), value, headers }
}

/// A word for each batch, with commas between its offsets. `_` is a gap and `#` a marker. A batch that begins with `!`
/// is aborted. From `written_from` on, Kafka's batches have another producer and codec.
fn batches(log: &str, side: Side, written_from: i64) -> Vec<Stored> {
    let (mut offset, mut found) = (0, Vec::new());
    for word in log.split(' ') {
        let (base, parts) = (offset, word.trim_start_matches('!').split(','));
        offset += parts.clone().count() as i64;
        let mut builder = BatchBuilder::new(base).last_offset(offset - 1);
        if side == Side::Original && base >= written_from {
            builder = builder.producer(7, 0, base as i32).compression(Compression::Lz4);
        }
        let bytes = match word {
            "_" => continue,
            "#" => transaction_marker(
                base,
                0,
                0,
                7,
                0,
                Control { kind: ControlType::Abort, coordinator_epoch: 0 },
            ),
            _ => {
                for (offset, text) in (base..).zip(parts).filter(|(_, text)| *text != "_") {
                    builder.push_record(&record(offset, text));
                }
                builder.build()
            }
        };
        let (stored, is_aborted) = (split(&bytes.unwrap().into()).unwrap().remove(0), word.starts_with('!'));
        found.push(Stored { is_committed: !is_aborted, is_aborted, ..stored });
    }
    found
}

fn end_of(log: &str) -> i64 {
    log.split([' ', ',']).count() as i64
}

struct Case<'a> {
    /// Kafka's, and this cluster's.
    logs: Both<&'a str>,
    windows: Vec<Range<i64>>,
    written_from: i64,
    cleaned_below: Both<i64>,
}

impl<'a> Case<'a> {
    fn new(kafka: &'a str, here: &'a str, cleaned_below: [i64; 2]) -> Self {
        let (logs, windows) = (Both([kafka, here]), Vec::from([0..end_of(kafka); 1]));
        Self { logs, windows, written_from: 0, cleaned_below: Both(cleaned_below) }
    }

    fn read(&self, side: Side, offset: i64, batches_per_read: usize) -> Chunk {
        let (end, cleaned_below) = (end_of(self.logs[side]), self.cleaned_below[side]);
        let all = batches(self.logs[side], side, self.written_from).into_iter();
        let batches: Vec<_> =
            all.filter(|it| it.header.next_offset() > offset).take(batches_per_read).collect();
        let next_offset = batches.last().map_or(end.max(offset), |last| last.header.next_offset());
        let bounds = Bounds { start: 0, last_stable: end, end, cleaned_below };
        Chunk { batches, next_offset, bounds, ..Default::default() }
    }

    fn run(&self, batches_per_read: usize) -> Result<Tally, Stop> {
        let rules = Rules::new(Both::default(), false, Some(Ledger::new(100)));
        let mut walk = Walk::new(&self.windows, Some(self.written_from), rules);
        while let Some((side, offsets)) = walk.wanted() {
            walk.take(side, self.read(side, offsets.start, batches_per_read))?;
        }
        let mut latest =
            LatestValues::new(walk.rules.ledger.unwrap(), Both::default(), self.windows.clone(), 0);
        while let Some((side, offset)) = latest.wanted() {
            latest.take(offset, &self.read(side, offset, batches_per_read))?;
        }
        latest.verdict().map(|()| walk.tally)
    }

    /// It must not depend on where the reads end.
    #[track_caller]
    fn verdict(&self) -> Option<(Kind, i64)> {
        let verdicts = [1, 2, 100].map(|batches_per_read| match self.run(batches_per_read) {
            Ok(_) => None,
            Err(Stop::Differs(mismatch)) => Some((mismatch.kind, mismatch.offset)),
            Err(other) => panic!("{other:?}"),
        });
        assert_eq!(verdicts, [verdicts[0]; 3]);
        verdicts[0]
    }
}

#[track_caller]
fn compare(kafka: &str, here: &str, cleaned_below: [i64; 2]) -> Option<(Kind, i64)> {
    Case::new(kafka, here, cleaned_below).verdict()
}

#[test]
fn records_are_the_same_however_they_are_batched() {
    let here = "# a=1 b=2+ c d=4,e=5,f=6 !x=1,y=2 # g=7,h=8";
    for kafka in [
        "# a=1 b=2+ c d=4,e=5,f=6 # # # g=7,h=8",
        "# a=1,b=2+,c,d=4,e=5,f=6 # # # g=7 h=8",
        "# a=1,b=2+ c,d=4 e=5 f=6 # # # g=7,h=8",
    ] {
        for batches_per_read in [1, 2, 100] {
            let tally = Case::new(kafka, here, NEVER_CLEANED).run(batches_per_read).unwrap();
            assert_eq!(tally.compared, [0..12; 1]);
            assert_eq!((tally.record_count, tally.batch_count, tally.cleaned_batch_count), (8, 8, 0));
            let [theirs, ours] = tally.digests.0.map(|digest| digest.finish());
            assert_eq!(theirs.as_ref(), ours.as_ref());
        }
    }
}

#[test]
fn the_first_changed_record_is_named_with_its_part_and_not_its_content() {
    for (second, part) in [
        ("secret=2", "key"),
        ("b=secret", "value"),
        ("b", "value"),
        ("b=2+", "headers"),
        ("b=2'", "timestamp"),
    ] {
        let kafka = format!("a=1,{second},c=x");
        let Err(Stop::Differs(found)) = Case::new(&kafka, "a=1 b=2 c=3", CLEANED).run(1) else {
            panic!("{kafka}")
        };
        assert_eq!((found.kind, found.offset), (Kind::ChangedRecord, 1));
        assert_eq!(found.message, format!("the record at offset 1 differs in its {part}"));
    }
}

#[test]
fn a_record_on_one_side_is_a_difference_where_nothing_was_cleaned() {
    let strictly = |kafka, here| compare(kafka, here, NEVER_CLEANED);
    assert_eq!(strictly("a=1 # a=3", "a=1,a=2,a=3"), Some((Kind::MissingRecord, 1)));
    assert_eq!(strictly("a=1 !a=2 a=3", "a=1 a=2 a=3"), Some((Kind::MissingRecord, 1)));
    assert_eq!(strictly("a=1,a=2 #", "a=1,a=2,a=3"), Some((Kind::MissingRecord, 2)));
    assert_eq!(strictly("a=1 a=2 a=3", "a=1 _ a=3"), Some((Kind::StrayRecord, 1)));
    assert_eq!(strictly("a=1 a=2", "a=1 _ a=3"), Some((Kind::StrayRecord, 1)));
    assert_eq!(compare("a=1 a=2 a=3", "a=1 _ a=3", [i64::MAX, 0]), Some((Kind::StrayRecord, 1)));
    assert_eq!(strictly("a=1 a=2", "a=1,a=2,a=3"), SAME, "the last is not written back yet");
}

#[test]
fn compaction_explains_no_record_in_the_place_of_a_marker_or_an_aborted_one() {
    assert_eq!(compare("a=1 a=2 a=3", "a=1 # a=3", CLEANED), Some((Kind::StrayRecord, 1)));
    assert_eq!(compare("a=1,a=2 # a=3", "a=1 !a=2 # a=3", CLEANED), Some((Kind::StrayRecord, 1)));
}

#[test]
fn either_side_may_have_cleaned_a_record_for_a_later_one() {
    assert_eq!(compare("a=1 # b=1 a=2", "a=1,_,b=1 a=2", CLEANED), SAME);
    assert_eq!(compare("_,b=1,a=2 b=2", "a=1 _ a=2,b=2", CLEANED), SAME);
    assert_eq!(compare("_ b=1 a=2", "a=1,b=1 a=2", [i64::MAX, 0]), SAME);
    assert_eq!(compare("a=1 z=1", "_ z=1 a=2", CLEANED), SAME, "the later one is not written back yet");
    assert_eq!(compare("a=1 # z=1", "a=1 b=1 z=1", CLEANED), Some((Kind::LatestValue, 1)));
    assert_eq!(compare("a=1 # z=1", "_ _ z=1", CLEANED), Some((Kind::LatestValue, 0)), "a missed tombstone");
    assert_eq!(compare("a=1 # z=1", "_ a z=1", CLEANED), Some((Kind::LatestValue, 1)));
    assert_eq!(Case::new("_ b=1 a=2", "a=1,b=1 a=2", CLEANED).run(100).unwrap().cleaned_batch_count, 1);
}

#[test]
fn what_was_mirrored_is_still_compared_by_bytes() {
    let after_two = |kafka, here, cleaned_below| {
        Case { windows: vec![0..2, 2..5], written_from: 2, ..Case::new(kafka, here, cleaned_below) }.verdict()
    };
    assert_eq!(after_two("a=1 b=1 # a=2,b=2", "a=1 b=1 # a=2 b=2", NEVER_CLEANED), SAME);
    assert_eq!(after_two("a=1,b=1 # a=2,b=2", "a=1 b=1 # a=2 b=2", NEVER_CLEANED), Some((Kind::Changed, 0)));
    assert_eq!(
        after_two("_ b=1 # a=2,b=2", "a=1 _ # a=2 b=2", CLEANED),
        SAME,
        "for records that were written back"
    );
}

#[test]
fn a_window_may_begin_and_end_inside_a_batch() {
    let within = |window| Case {
        windows: vec![window],
        ..Case::new("a=x,b=2,c=3 d=x", "a=1,b=2 c=3,d=4", NEVER_CLEANED)
    };
    assert_eq!(within(1..3).verdict(), SAME);
    assert_eq!(within(1..3).run(1).unwrap().record_count, 2);
    assert_eq!(within(1..4).verdict(), Some((Kind::ChangedRecord, 3)));
}

#[test]
fn a_batch_that_is_damaged_or_too_large_to_open_is_never_the_same() {
    let against = |bytes: Vec<u8>| {
        let mut walk = Walk::new(&[0..1; 1], Some(0), Rules::new(Both::default(), false, None));
        let batches = split(&bytes.into()).unwrap();
        walk.take(Side::Original, Chunk { batches, next_offset: 1, ..Default::default() })?;
        walk.take(Side::Copy, Case::new("a=1", "a=1", NEVER_CLEANED).read(Side::Copy, 0, 1))
    };
    let mut bytes = BatchBuilder::new(0).push_record(&record(0, "a=1")).build().unwrap();
    assert_eq!(against(bytes.clone()), Ok(()));
    *bytes.last_mut().unwrap() ^= 1;
    assert!(
        matches!(against(bytes), Err(Stop::Differs(found)) if found.kind == Kind::Damaged(Side::Original))
    );
    let bomb =
        BatchBuilder::new(0).compression(Compression::Lz4).push(0, None, Some(&vec![0; 65 << 20])).build();
    assert!(matches!(against(bomb.unwrap()), Err(Stop::Halt(Halt::Lasting(_)))));
}

#[test]
fn what_is_not_stable_waits() {
    let mut chunk = Case::new("a=1", "a=1,b=1 c=1 d=1", NEVER_CLEANED).read(Side::Copy, 0, 100);
    chunk.bounds.last_stable = 2;
    chunk.keep_stable();
    assert_eq!((chunk.batches.len(), chunk.next_offset), (1, 2));
}

#[test]
fn padding_retention_and_lag_are_left_out_and_a_longer_log_at_kafka_is_not() {
    let scope = |from_offset, first_offset, here: Range<i64>, kafka: Range<i64>| {
        let (written, mut omissions) =
            (WrittenPartition { from_offset, first_offset, ..Default::default() }, Vec::new());
        let window = written_window(&written, &here, &kafka, &mut omissions);
        let ranges = omissions.into_iter().filter_map(|omission| omission.offsets);
        (window, ranges.map(|range| (range.first, range.last)).collect::<Vec<_>>())
    };
    assert_eq!(scope(10, 10, 0..30, 0..30), (Some(10..30), vec![]));
    assert_eq!(scope(10, 10, 0..30, 0..10), (None, vec![(10, 29)]));
    assert_eq!(scope(10, 10, 15..30, 0..25), (Some(15..25), vec![(10, 14), (25, 29)]));
    assert_eq!(scope(10, 10, 0..30, 20..30), (Some(20..30), vec![(10, 19)]));
    assert_eq!(scope(0, 20, 20..30, 0..30), (Some(20..30), vec![(0, 19)]));
    assert_eq!(scope(0, 20, 20..30, 20..30), (Some(20..30), vec![]));
    assert_eq!(scope(10, 10, 0..30, 0..31), (Some(10..31), vec![]));
}

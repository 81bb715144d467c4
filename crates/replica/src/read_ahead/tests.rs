use std::collections::VecDeque;

use odraz_records::{BatchBuilder, BatchHeader};
use odraz_wire::Records;
use odraz_wire::messages::fetch::PartitionData;

use super::*;
use crate::Cursor;

const SIZES: FetchSizes = FetchSizes { partition: 20_000, response: 1 << 20 };

/// Batches of ten records, each with its value size and the offsets that are missing before it.
fn log(shapes: impl Iterator<Item = (usize, i64)>) -> Vec<Vec<u8>> {
    let mut next_offset = 0;
    let batch = |(value_bytes, gap): (usize, i64)| {
        let mut builder = BatchBuilder::new(next_offset + gap).leader_epoch(1);
        (0..10).for_each(|_| _ = builder.push(1, None, Some(&vec![7; value_bytes])));
        next_offset += gap + 10;
        builder.build().unwrap()
    };
    shapes.map(batch).collect()
}

fn header(batch: &[u8]) -> BatchHeader {
    BatchHeader::parse(batch).unwrap()
}

/// As a broker answers: from the batch with that offset or the next, and cut off at the size.
fn fetch(log: &[Vec<u8>], offset: i64, size_bytes: usize) -> PartitionData {
    let rest = &log[log.partition_point(|batch| header(batch).next_offset() <= offset)..];
    let bytes: Vec<u8> = rest.iter().flatten().copied().take(size_bytes.max(rest[0].len())).collect();
    let high_watermark = header(log.last().unwrap()).next_offset();
    PartitionData { high_watermark, records: Some(Records::Inline(bytes.into())), ..Default::default() }
}

/// Copies all but the first batch with as many open stretches as the plan allows. Returns the bytes fetched.
fn copy(log: &[Vec<u8>]) -> usize {
    let (first, end) = (header(&log[0]), header(log.last().unwrap()).next_offset());
    let mut cursor = Cursor::new(first.next_offset(), Some(first), 1);
    let mut plan = ReadAhead::begin(&log[0], end, SIZES).unwrap();
    let (mut open, mut copied, mut fetched_bytes) = (VecDeque::new(), log[0].clone(), 0);
    while !plan.is_finished() {
        open.extend(std::iter::from_fn(|| plan.plan(usize::MAX)));
        let stretch = open.pop_front().unwrap();
        let reply = fetch(log, stretch.from, stretch.size_bytes);
        let bytes = Records::bytes(reply.records.clone());
        fetched_bytes += bytes.len();
        plan.observe(end, Density::of(&bytes));
        copied.extend_from_slice(&cursor.splice(stretch.from, reply).unwrap().batches);
        if !plan.spliced(cursor.next_offset(), Density::of(&bytes)) {
            open.clear();
        }
    }
    assert!(copied == log.concat(), "the copy differs");
    fetched_bytes
}

#[test]
fn an_even_log_is_copied_with_little_overlap() {
    let log = log((0..3000).map(|_| (20, 0)));
    assert!(copy(&log) * 100 < log.concat().len() * 104);
}

#[test]
fn a_log_whose_sizes_and_gaps_change_is_copied_exactly() {
    let shape =
        |number: usize| ([5, 300, 40, 900][number / 170 % 4] + number % 7, [0, 0, 5000][number / 90 % 3]);
    copy(&log((0..2000).map(shape)));
}

#[test]
fn a_small_backlog_and_batches_near_the_fetch_size_are_left_to_ordinary_fetches() {
    let batch = &log([(20, 0)].into_iter())[0];
    assert!(ReadAhead::begin(batch, 100, SIZES).is_none());
    assert!(ReadAhead::begin(batch, 100_000, SIZES).is_some());
    assert!(ReadAhead::begin(batch, 100_000, FetchSizes { partition: 100, ..SIZES }).is_none());
}

#[test]
fn a_stretch_from_another_history_is_not_spliced() {
    let (ours, theirs) = (log((0..9).map(|_| (20, 0))), log((0..9).map(|_| (21, 0))));
    let cursor = || Cursor::new(50, Some(header(&ours[4])), 1);
    let spliced = |log, offset, size_bytes| {
        cursor().splice(offset, fetch(log, offset, size_bytes)).map(|it| it.batches)
    };
    assert_eq!(spliced(&ours, 25, 1 << 20), Some(ours[5..].concat().into()));
    assert_eq!(spliced(&ours, 5, 1), Some(Vec::new().into()), "it holds nothing new");
    assert_eq!(spliced(&theirs, 25, 1 << 20), None);
    assert_eq!(spliced(&ours, 50, 1 << 20), None, "it shares no batch with the copy");
}

use odraz_records::BatchBuilder;
use odraz_wire::messages::fetch::EpochEndOffset;

use super::*;

/// A batch of two records.
fn batch(base_offset: i64, epoch: i32, value: &str) -> Vec<u8> {
    let mut builder = BatchBuilder::new(base_offset).leader_epoch(epoch);
    builder.push(1, None, Some(value.as_bytes())).push(1, None, None);
    builder.build().unwrap()
}

fn reply(high_watermark: i64, batches: &[&[u8]]) -> PartitionData {
    PartitionData {
        high_watermark,
        records: Some(Records::Inline(batches.concat().into())),
        ..Default::default()
    }
}

/// A cursor on a log that ends with offsets 8 and 9, from epoch 2.
fn cursor(leader_epoch: i32) -> Cursor {
    Cursor::new(10, Some(BatchHeader::parse(&batch(8, 2, "last")).unwrap()), leader_epoch)
}

fn appended(step: Step) -> Copied {
    match step {
        Step::Append(copied) => copied,
        other => panic!("expected an append, got {other:?}"),
    }
}

#[test]
fn compares_the_last_batch_and_drops_a_partial_one() {
    let mut cursor = cursor(2);
    assert_eq!(cursor.position(0, 1).fetch_offset, 9);
    let new = batch(10, 2, "new");
    let copied =
        appended(cursor.advance(reply(14, &[&batch(8, 2, "last"), &new, &batch(12, 2, "cut")[..65]])));
    assert_eq!((copied.after_offset, &copied.batches[..], copied.has_gaps), (10, &new[..], false));
    assert_eq!(cursor.position(0, 1).fetch_offset, 12);
}

#[test]
fn other_bytes_at_the_same_offset_and_epoch_are_a_divergence() {
    assert_eq!(
        cursor(2).advance(reply(10, &[&batch(8, 2, "other")])),
        Step::Diverged(Divergence::OtherBatch(9))
    );
    assert_eq!(
        cursor(3).advance(reply(11, &[&batch(9, 3, "last")])),
        Step::Diverged(Divergence::OtherBatch(9))
    );
}

#[test]
fn compaction_of_the_last_batch_is_no_divergence() {
    let emptied = BatchBuilder::new(8).leader_epoch(2).last_offset(9).build().unwrap();
    assert!(appended(cursor(2).advance(reply(10, &[&emptied]))).batches.is_empty());
    assert!(appended(cursor(2).advance(reply(32, &[&batch(30, 2, "later")]))).has_gaps);
}

#[test]
fn takes_nothing_from_a_source_that_was_behind_until_it_has_compared() {
    let mut cursor = cursor(3);
    assert_eq!(cursor.advance(reply(9, &[])), Step::Unconfirmed);
    assert_eq!(cursor.position(0, 1).fetch_offset, 10);
    assert_eq!(cursor.advance(reply(12, &[&batch(10, 3, "new")])), Step::Unconfirmed);
    assert_eq!(cursor.position(0, 1).fetch_offset, 9);
}

#[test]
fn unfenced_fetch_compares_again_when_the_epoch_changes() {
    let mut cursor = cursor(-1);
    let (last, new) = (batch(8, 2, "last"), batch(10, 3, "new"));
    appended(cursor.advance(reply(10, &[&last])));
    assert_eq!(cursor.advance(reply(12, &[&new])), Step::Unconfirmed);
    assert_eq!(appended(cursor.advance(reply(12, &[&last, &new]))).highest_epoch, SourceEpoch(3));
}

#[test]
fn epochs_that_end_early_are_a_divergence() {
    let diverging =
        PartitionData { diverging_epoch: EpochEndOffset { epoch: 2, end_offset: 8 }, ..Default::default() };
    assert_eq!(
        cursor(3).advance(diverging),
        Step::Diverged(Divergence::EpochEnds { epoch: 2, end_offset: 8 })
    );
    assert!(cursor(3).check_epoch_end(2, 10).is_ok());
    assert!(cursor(3).check_epoch_end(2, 9).is_err());
    assert!(cursor(3).check_epoch_end(1, 10).is_err());
    assert!(cursor(3).check_epoch_end(-1, -1).is_err());
}

#[test]
fn out_of_range_is_retention_only_if_the_source_starts_later() {
    assert!(cursor(2).check_log_start(10).is_ok());
    assert!(cursor(2).check_log_start(9).is_err());
    assert!(cursor(0).check_log_start(50).is_err());
}

#[test]
fn damage_outside_the_crc_is_not_copied() {
    for damaged in [batch(1 << 40, 2, "new"), batch(10, 1 << 30, "new")] {
        let step = cursor(2).advance(reply(12, &[&batch(8, 2, "last"), &damaged]));
        assert!(matches!(step, Step::Unreadable(_)), "{step:?}");
    }
}

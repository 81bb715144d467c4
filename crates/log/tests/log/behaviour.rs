use odraz_records::pid_reset_batch;

use super::*;

#[test]
fn a_new_log_syncs_nothing_and_refuses_another_topic() {
    let disk = MemoryDisk::new();
    assert!(open(&disk).begin_flush().is_none());
    assert_eq!(disk.sync_count(), 0);
    let other = Log::open(Arc::new(disk), Path::new(DIR), [2; 16], CONFIG, 0);
    assert!(matches!(other, Err(LogError::TopicIdMismatch { stored: [1, ..], .. })));
}

#[test]
fn a_transaction_is_unstable_until_its_marker_is_replicated_and_a_reset_clears_producers() {
    let mut log = open(&MemoryDisk::new());
    log.append_copied(&[data(0), transactional(2, 7), marker(4, 7, ControlType::Abort)].concat(), 0).unwrap();
    log.set_high_watermark(4);
    assert_eq!(log.offsets().last_stable, 2);
    log.set_high_watermark(5);
    assert_eq!(log.offsets().last_stable, 5);
    assert_eq!(log.producer(7).unwrap().coordinator_epoch, 4);
    log.append_copied(&pid_reset_batch(5, 3, 0).unwrap(), 0).unwrap();
    assert_eq!(log.producers().count(), 0);
    let ends = [0, 1, 2, 3, 4].map(|epoch| log.reader().end_offset_for_epoch(epoch));
    assert_eq!(ends, [Some((0, 0)), Some((1, 5)), Some((1, 5)), Some((3, 6)), None]);
}

#[test]
fn a_first_batch_may_span_the_log_start() {
    let disk = MemoryDisk::new();
    let mut log = open(&disk);
    log.advance_start(101).unwrap();
    log.append_copied(&data(100), 0).unwrap();
    let log = open(&disk);
    assert_eq!((log.offsets().start, log.offsets().end, read_all(&log)), (101, 102, data(100)));
}

#[test]
fn a_full_disk_loses_nothing_and_can_be_emptied() {
    let disk = MemoryDisk::new();
    let mut log = open(&disk);
    log.append_copied(&data(0), 0).unwrap();
    log.flush().unwrap();
    disk.set_capacity(disk.used_bytes() + 4000);
    assert!(log.append_copied(&[data(2), data(4)].concat(), 0).unwrap_err().is_disk_full());
    disk.set_capacity(disk.used_bytes());
    let mut log = open(&disk);
    assert_eq!(read_all(&log), data(0));
    log.advance_start(2).unwrap();
    log.flush().unwrap();
    log.take_garbage().remove().unwrap();
    assert_eq!(log.append_copied(&data(2), 0).unwrap().end_offset, 4);
}

#[test]
fn a_failed_sync_ends_all_writing() {
    let disk = MemoryDisk::new();
    let mut log = open(&disk);
    log.append_copied(&data(0), 0).unwrap();
    disk.fail_syncs(true);
    log.flush().unwrap_err();
    disk.fail_syncs(false);
    assert!(matches!(log.append_copied(&data(2), 0), Err(LogError::Failed { .. })));
    assert_eq!(log.synced_offset(), 0);
}

#[test]
fn a_truncation_voids_ranges_and_a_begun_flush() {
    let mut log = open(&MemoryDisk::new());
    log.append_copied(&[data(0), data(2)].concat(), 0).unwrap();
    let (flush, fetched) = (log.begin_flush().unwrap(), read(&log, 0, 1, ReadLimit::End).unwrap());
    log.truncate_to(3).unwrap();
    log.finish_flush(flush.run().unwrap());
    assert_eq!((log.synced_offset(), fetched.ranges[0].is_current()), (2, false));
}

#[test]
fn a_data_sync_costs_one_sync_and_survives_a_power_cut() {
    for seed in 0..20 {
        let disk = MemoryDisk::new();
        let mut log = open(&disk);
        let mut syncs = Vec::new();
        for offset in (0..=seed * 4).step_by(2) {
            log.append_copied(&data(offset), 0).unwrap();
            let before = disk.sync_count();
            assert_eq!([(); 2].map(|()| log.reader().sync_data().unwrap()), [offset + 2; 2]);
            syncs.push(disk.sync_count() - before);
        }
        assert_eq!(syncs.iter().filter(|count| **count != 1).count(), log.reader().segments().len());
        disk.crash(seed as u64);
        assert_eq!(open(&disk).offsets().end, seed * 4 + 2);
    }
}

#[test]
fn starting_over_past_the_end_leaves_no_transaction_open() {
    let disk = MemoryDisk::new();
    let mut log = open(&disk);
    log.append_copied(&transactional(0, 7), 0).unwrap();
    log.start_over(100).unwrap();
    log.append_copied(&data(100), 0).unwrap();
    log.set_high_watermark(102);
    log.flush().unwrap();
    for log in [log, open(&disk)] {
        let offsets = log.offsets();
        assert_eq!((offsets.start, offsets.last_stable, log.producers().count()), (100, 102, 0));
    }
}

#[test]
fn a_cut_at_the_end_forgets_an_epoch_without_batches() {
    let mut log = open(&MemoryDisk::new());
    log.append_copied(&data(0), 0).unwrap();
    log.assign_epoch(1010);
    log.cut(2).unwrap();
    assert_eq!((log.reader().latest_epoch(), log.offsets().end), (Some(1), 2));
}

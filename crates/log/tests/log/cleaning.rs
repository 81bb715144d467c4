use odraz_disk::Disk;
use odraz_log::{CompactionPolicy, Retention};
use odraz_records::{Batch, BatchHeader, Compression, batches, pid_reset_batch};

use super::*;

pub fn eager() -> CompactionPolicy {
    CompactionPolicy { min_dirty_ratio: 0.0, delete_retention_ms: 100, ..CompactionPolicy::default() }
}

/// Runs passes until none is due, and counts them.
pub fn compact(log: &mut Log, policy: CompactionPolicy, now_ms: i64) -> Result<usize, LogError> {
    let mut passes = 0;
    while let Some(mut pass) = log.plan_compaction(&policy, now_ms)? {
        while pass.prepare(&|| true)? && log.swap(&mut pass) {
            log.flush()?;
            log.take_garbage().remove()?;
        }
        passes += 1;
    }
    log.flush().map(|()| passes)
}

/// A letter is a key, a capital its tombstone, and `-` a record without a key. Times are offsets.
fn keyed(mut builder: BatchBuilder, offset: i64, keys: &str) -> Vec<u8> {
    for (key, time) in keys.bytes().zip(offset..) {
        let value = (!key.is_ascii_uppercase()).then_some(&[7; 200][..]);
        builder.push(time, (key != b'-').then_some(&[key.to_ascii_lowercase()]), value);
    }
    builder.build().unwrap()
}

/// Appends a segment of its own, which the next append seals.
fn seal(log: &mut Log, build: impl FnOnce(i64) -> Vec<u8>) {
    let end = log.offsets().end;
    log.append_copied(&build(end), end * 2 * CONFIG.segment_ms).unwrap();
    log.set_high_watermark(i64::MAX);
}

fn add(log: &mut Log, segments: &[&str]) {
    segments.iter().for_each(|keys| seal(log, |offset| keyed(BatchBuilder::new(offset), offset, keys)));
}

fn add_transactional(log: &mut Log, producer: i64, keys: &str) {
    seal(log, |offset| {
        keyed(BatchBuilder::new(offset).producer(producer, 0, 0).transactional(), offset, keys)
    });
}

fn filled_log(segments: &[&str]) -> (MemoryDisk, Log) {
    let disk = MemoryDisk::new();
    let mut log = open(&disk);
    add(&mut log, segments);
    log.flush().unwrap();
    (disk, log)
}

/// The batches in the notation of [`keyed`], with `#` for a control batch and `_` for an empty one.
fn shape(log: &Log) -> String {
    let show = |batch: Batch<'_>| match batch.records(1 << 20).unwrap() {
        _ if batch.header.is_control() => "#".to_owned(),
        _ if batch.header.is_empty() => "_".to_owned(),
        records => (records.iter())
            .map(|record| {
                record.map_or(b'?', |record| {
                    record.key.map_or(b'-', |key| key[0] - record.value.map_or(32, |_| 0))
                })
            })
            .map(char::from)
            .collect(),
    };
    batches(&read_all(log)).map(|batch| show(batch.unwrap())).collect::<Vec<_>>().join(" ")
}

fn first_header(log: &Log) -> BatchHeader {
    BatchHeader::parse(&read_all(log)).unwrap()
}

#[test]
fn retention_deletes_whole_segments_below_the_high_watermark() {
    let (_, mut log) = filled_log(&["ab", "cd", "ef"]);
    let (reader, size) = (log.reader(), log.reader().size_bytes() as i64 / 3);
    let by_age = |max_age_ms| reader.retention_start(Retention { max_age_ms, max_bytes: -1 }, 10);
    assert_eq!([-1, 9, 8, 6, 4].map(by_age), [None, None, Some(2), Some(4), Some(6)]);
    let by_size = |max_bytes| reader.retention_start(Retention { max_age_ms: -1, max_bytes }, 10);
    assert_eq!([2 * size + 1, 2 * size, 1, 0].map(by_size), [None, Some(2), Some(4), Some(6)]);

    log.append_copied(&keyed(BatchBuilder::new(6), 6, "g"), 0).unwrap();
    let everything = Retention { max_age_ms: 0, max_bytes: 0 };
    log.apply_retention(everything, 10).unwrap();
    assert_eq!(shape(&log), "ef g");
    log.set_high_watermark(7);
    log.apply_retention(everything, 10).unwrap();
    assert_eq!((log.offsets().start, reader.size_bytes(), by_size(0)), (7, 0, None));
}

#[test]
fn the_latest_records_stay_in_one_segment_and_untouched_batches_keep_their_bytes() {
    let (disk, mut log) = filled_log(&["abc", "d", "xy", "acd-", "-", "a"]);
    let untouched = read(&log, 4, 1, ReadLimit::End).unwrap();
    assert_eq!(compact(&mut log, eager(), 0).unwrap(), 1);
    assert!(untouched.ranges[0].is_current());
    assert_eq!(untouched.to_vec().unwrap(), read(&log, 4, 1, ReadLimit::End).unwrap().to_vec().unwrap());

    let log = open(&disk);
    assert_eq!(log.recovery(), odraz_log::Recovery::default());
    assert_eq!((shape(&log).as_str(), log.cleaned_offset()), ("b xy acd _ a", 11));
    assert_eq!((first_header(&log).base_offset, first_header(&log).last_offset()), (0, 2));
    assert_eq!((log.reader().segments().len(), log.reader().compaction_need(&eager(), 0)), (2, None));
    assert_eq!(log.reader().offset_for_timestamp(2, ReadLimit::End).unwrap().unwrap().offset, 4);
}

#[test]
fn a_tombstone_stays_until_its_horizon_in_every_codec() {
    for codec in Compression::ALL {
        let (_, mut log) = filled_log(&[]);
        seal(&mut log, |offset| keyed(BatchBuilder::new(offset).compression(codec), offset, "abA"));
        add(&mut log, &["c"]);
        for (now_ms, next, expected) in [(1000, "d", "bA c"), (1099, "e", "bA c d"), (1100, "f", "b c d e")] {
            compact(&mut log, eager(), now_ms).unwrap();
            assert_eq!(shape(&log), expected);
            let header = first_header(&log);
            assert_eq!((header.delete_horizon_ms(), header.compression()), (Some(1100), Ok(codec)));
            assert_eq!(log.reader().offset_for_timestamp(0, ReadLimit::End).unwrap().unwrap().timestamp, 1);
            add(&mut log, &[next]);
        }
    }
}

#[test]
fn the_dirty_ratio_and_the_lags_decide_when_to_compact() {
    let (_, mut log) = filled_log(&["abc", "a", "a", "a"]);
    compact(&mut log, CompactionPolicy { min_lag_ms: 7, ..eager() }, 10).unwrap();
    assert_eq!(shape(&log), "bc a a a");
    let patient = CompactionPolicy { max_lag_ms: 100, ..CompactionPolicy::default() };
    assert_eq!(compact(&mut log, patient, 104).unwrap(), 0);
    compact(&mut log, patient, 105).unwrap();
    assert_eq!(shape(&log), "bc a a");
    compact(&mut log, patient, 1_000_000).unwrap();
    assert_eq!(shape(&log), "bc a");
}

#[test]
fn a_full_map_takes_several_passes_inside_one_batch() {
    let (_, mut log) = filled_log(&["abcdefghabcdefgh", "z"]);
    let policy = CompactionPolicy { key_map_bytes: 1, ..CompactionPolicy::default() };
    assert_eq!(compact(&mut log, policy, 0).unwrap(), 6);
    assert_eq!(shape(&log), "abcdefgh z");
}

#[test]
fn aborted_data_goes_and_then_its_marker_but_nothing_unstable() {
    let (_, mut log) = filled_log(&["a"]);
    add_transactional(&mut log, 7, "a");
    seal(&mut log, |offset| marker(offset, 7, ControlType::Abort));
    add_transactional(&mut log, 7, "b");
    seal(&mut log, |offset| marker(offset, 7, ControlType::Commit));
    for (now_ms, expected) in [(0, "a # b # x"), (1000, "a # b # x x"), (1100, "a b # x x")] {
        add(&mut log, &["x"]);
        compact(&mut log, eager(), now_ms).unwrap();
        assert_eq!(shape(&log), expected);
    }
    assert_eq!(read(&log, 0, usize::MAX, ReadLimit::LastStable).unwrap().aborted, []);
    add_transactional(&mut log, 8, "a");
    add(&mut log, &["b", "b", "b"]);
    compact(&mut log, eager(), 2000).unwrap();
    assert_eq!(shape(&log), "a b # x a b b b");
}

#[test]
fn a_reset_stays_and_parts_the_producers_that_share_an_id() {
    let (disk, mut log) = filled_log(&[]);
    add_transactional(&mut log, 8, "k");
    seal(&mut log, |offset| marker(offset, 8, ControlType::Commit));
    add_transactional(&mut log, 7, "a");
    seal(&mut log, |offset| pid_reset_batch(offset, 1, 0).unwrap());
    add_transactional(&mut log, 7, "a");
    seal(&mut log, |offset| marker(offset, 7, ControlType::Abort));
    for now_ms in [0, 1000, 2000] {
        add(&mut log, &["x"]);
        compact(&mut log, eager(), now_ms).unwrap();
    }
    assert_eq!(shape(&log), "k # a # _ # x x");
    for name in disk.list(Path::new(DIR)).unwrap().iter().filter(|name| !name.ends_with(".log")) {
        disk.remove_file(&Path::new(DIR).join(name)).unwrap();
    }
    let rebuilt = open(&disk);
    assert!(rebuilt.producers().eq(log.producers()) && log.producer(8).is_none());
}

#[test]
fn a_batch_that_cannot_be_opened_stays_and_so_do_later_tombstones() {
    let mut malformed = keyed(BatchBuilder::new(0), 0, "ab");
    malformed[60] = 3;
    let crc = crc32c::crc32c(&malformed[odraz_records::CRC_START..]);
    malformed[17..21].copy_from_slice(&crc.to_be_bytes());
    let large = |codec| keyed(BatchBuilder::new(0).compression(codec), 0, "aaaaaaaa");
    for batch in [malformed, large(Compression::None), large(Compression::Zstd)] {
        let (_, mut log) = filled_log(&[]);
        seal(&mut log, |_| batch.clone());
        add(&mut log, &["a", "A"]);
        for now_ms in [0, 1000, 2000] {
            add(&mut log, &["x"]);
            compact(&mut log, CompactionPolicy { max_batch_bytes: 1000, ..eager() }, now_ms).unwrap();
        }
        assert!(read_all(&log).starts_with(&batch));
        assert_eq!(shape(&log).split_once(' ').unwrap().1, "A x x");
    }
}

#[test]
fn a_damaged_segment_is_left_alone_until_it_is_repaired() {
    let (disk, mut log) = filled_log(&["ab", "A"]);
    let original = read_all(&log);
    disk.flip_byte(&Path::new(DIR).join(format!("{:020}.log", 0)), 100).unwrap();
    assert!(matches!(compact(&mut log, eager(), 0), Err(LogError::Damaged(_))));
    for now_ms in [0, 1000, 2000] {
        add(&mut log, &["x"]);
        compact(&mut log, eager(), now_ms).unwrap();
    }
    log.repair(&log.reader().damage().unwrap(), &original).unwrap();
    assert_eq!(shape(&log), "ab A x x");
    compact(&mut log, eager(), 3000).unwrap();
    assert_eq!(shape(&log), "b x x");
}

#[test]
fn a_full_disk_only_makes_compaction_wait() {
    let mut failures = 0;
    for room_bytes in (0..1500).step_by(50) {
        let (disk, mut log) = filled_log(&["abc", "ab", "z"]);
        disk.set_capacity(disk.used_bytes() + room_bytes);
        if let Err(error) = compact(&mut log, eager(), 0) {
            assert!(error.is_disk_full() && !log.has_failed());
            failures += 1;
        }
        disk.set_capacity(1 << 30);
        compact(&mut log, eager(), 0).unwrap();
        assert_eq!(shape(&open(&disk)), "c ab z");
    }
    assert!((1..30).contains(&failures));
}

#[test]
fn a_pass_that_is_stopped_or_overtaken_leaves_no_trace() {
    let has_output = |disk: &MemoryDisk| disk.list(Path::new(DIR)).unwrap().concat().contains("cleaned");
    let truncate = (|log| log.truncate_to(3)) as fn(&mut Log) -> _;
    for (overtake, expected) in [(truncate, "ab a"), (|log| log.advance_start(2), "a b z")] {
        let (disk, mut log) = filled_log(&["ab", "a", "b", "z"]);
        assert!(!log.plan_compaction(&eager(), 0).unwrap().unwrap().prepare(&|| false).unwrap());
        let mut pass = log.plan_compaction(&eager(), 0).unwrap().unwrap();
        assert!(pass.prepare(&|| true).unwrap() && has_output(&disk));
        overtake(&mut log).unwrap();
        assert!(!log.swap(&mut pass));
        drop(pass);
        assert_eq!((shape(&log).as_str(), has_output(&disk)), (expected, false));
    }
    let (disk, mut log) = filled_log(&["a", "a", "z"]);
    let mut pass = log.plan_compaction(&eager(), 0).unwrap().unwrap();
    log.delete().unwrap();
    assert!(!pass.prepare(&|| true).unwrap() && !disk.exists(Path::new(DIR)).unwrap());
}

#[test]
fn a_producers_last_commit_outlasts_a_truncation_and_a_restart() {
    let (disk, mut log) = filled_log(&[]);
    for kind in [ControlType::Commit, ControlType::Abort] {
        add_transactional(&mut log, 7, "ab");
        seal(&mut log, |offset| marker(offset, 7, kind));
    }
    add_transactional(&mut log, 7, "c");
    add_transactional(&mut log, 7, "d");
    let history = log.producer(7).unwrap().history;
    let commit = history.last_commit.unwrap();
    assert_eq!((commit.first_offset, commit.marker_offset, commit.marker_ms), (0, 2, 2));
    assert_eq!((history.last_marker_ms, history.first_batch_ms), (Some(5), Some(6)));

    log.flush().unwrap();
    log.truncate_to(7).unwrap();
    log.flush().unwrap();
    assert_eq!([log, open(&disk)].map(|log| log.producer(7).unwrap().history), [history; 2]);
}

#[test]
fn a_pass_that_broke_off_still_counts_for_how_far_cleaning_has_reached() {
    let (disk, mut log) = filled_log(&["ab", "a", "c"]);
    assert_eq!(log.reader().cleaning_reach(), 0);
    let mut pass = log.plan_compaction(&eager(), 0).unwrap().unwrap();
    assert!(pass.prepare(&|| true).unwrap() && log.swap(&mut pass));
    log.flush().unwrap();
    drop((pass, log));

    let mut log = open(&disk);
    assert_eq!((shape(&log).as_str(), log.cleaned_offset(), log.reader().cleaning_reach()), ("b a c", 0, 3));
    log.cut(0).unwrap();
    assert_eq!(log.reader().cleaning_reach(), 0);
}

#[test]
fn cleaning_reaches_the_marker_that_it_went_by() {
    let (_, mut log) = filled_log(&["a"]);
    add_transactional(&mut log, 7, "b");
    seal(&mut log, |offset| marker(offset, 7, ControlType::Abort));
    compact(&mut log, eager(), 0).unwrap();
    assert!(!shape(&log).contains('b'));
    assert_eq!((log.cleaned_offset(), log.reader().cleaning_reach()), (2, 3));
}

use odraz_disk::Disk;

use super::*;

const FIRST_SEGMENT: &str = "/topic-0/00000000000000000000.log";

/// Offsets 0 to 99 in three segments, with an aborted transaction at the front.
fn stored() -> (MemoryDisk, Vec<u8>) {
    let disk = MemoryDisk::new();
    let mut log = open(&disk);
    let mut bytes = [transactional(0, 7), marker(2, 7, ControlType::Abort)].concat();
    bytes.extend((2..50).flat_map(|number| data(number * 2)));
    log.append_copied(&bytes, 0).unwrap();
    log.set_high_watermark(100);
    log.flush().unwrap();
    (disk, bytes)
}

fn assert_whole(disk: &MemoryDisk, bytes: &[u8], case: &str) {
    let mut log = open(disk);
    log.set_high_watermark(100);
    assert!(read_all(&log) == bytes, "{case}");
    assert_eq!(read(&log, 0, 1, ReadLimit::LastStable).unwrap().aborted.len(), 1, "{case}");
    assert_eq!(log.reader().offset_for_timestamp(31, ReadLimit::End).unwrap().unwrap().offset, 31, "{case}");
    assert_eq!(log.reader().max_timestamp(ReadLimit::End).unwrap().unwrap().offset, 99, "{case}");
    log.flush().unwrap();
    assert_eq!(open(disk).recovery(), odraz_log::Recovery::default(), "{case}");
}

#[test]
fn every_file_but_the_segments_can_be_damaged_or_lost() {
    let (bare, bytes) = stored();
    for name in bare.list(Path::new(DIR)).unwrap().iter().filter(|name| !name.ends_with(".log")) {
        let (disk, path) = (stored().0, Path::new(DIR).join(name));
        disk.flip_byte(&path, 7).unwrap();
        assert_whole(&disk, &bytes, name);
        disk.remove_file(&path).unwrap();
        assert_whole(&disk, &bytes, name);
        bare.remove_file(&path).unwrap();
    }
    assert_whole(&bare, &bytes, "only segments");
}

#[test]
fn any_damaged_byte_of_a_batch_is_reported_passed_and_repaired() {
    let position =
        (transactional(0, 7).len() + marker(2, 7, ControlType::Abort).len() + data(4).len()) as u64;
    for byte in 0..70 {
        let (disk, bytes) = stored();
        disk.flip_byte(Path::new(FIRST_SEGMENT), position + byte).unwrap();
        let mut log = open(&disk);
        assert_eq!(read(&log, 0, usize::MAX, ReadLimit::End).unwrap().next_offset, 6, "byte {byte}");
        let Err(LogError::Damaged(damage)) = read(&log, 6, 1, ReadLimit::End) else { panic!("byte {byte}") };
        assert_eq!((damage.position, damage.first_offset, damage.next_good_offset), (position, 6, 8));
        assert_eq!(read(&log, 8, usize::MAX, ReadLimit::End).unwrap().next_offset, 100);
        assert!(matches!(log.repair(&damage, &data(8)), Err(LogError::RepairMismatch(_))));
        log.repair(&damage, &bytes).unwrap();
        assert!(log.reader().damage().is_none() && read_all(&log) == bytes);
    }
}

#[test]
fn a_missing_segment_is_damage_and_a_short_last_one_is_cut() {
    let (disk, bytes) = stored();
    let [_, middle, last] = open(&disk).reader().segments()[..] else { panic!("not three segments") };
    let last_path = format!("{DIR}/{:020}.log", last.base_offset);
    disk.open(Path::new(&last_path)).unwrap().set_len(last.size_bytes - 1).unwrap();
    disk.remove_file(Path::new(&format!("{DIR}/{:020}.log", middle.base_offset))).unwrap();
    let mut log = open(&disk);
    assert_eq!((log.offsets().end, log.recovery().lost_bytes), (98, data(98).len() as u64));
    log.repair(&log.reader().damage().unwrap(), &bytes).unwrap();
    log.append_copied(&data(98), 0).unwrap();
    assert_whole(&disk, &bytes, "repaired");
}

/// Returns how many bytes it read.
fn scrub_whole(log: &Log) -> u64 {
    let (mut offset, mut bytes) = (0, 0);
    while let Some(step) = log.reader().scrub(offset, 10_000).unwrap() {
        assert!(step.next_offset > offset);
        (offset, bytes) = (step.next_offset, bytes + step.bytes);
    }
    bytes
}

#[test]
fn a_scrub_finds_any_byte_that_changes_after_it_was_verified() {
    let (disk, bytes) = stored();
    let mut log = open(&disk);
    assert_eq!((scrub_whole(&log), log.reader().damage()), (bytes.len() as u64, None));
    for segment in log.reader().segments() {
        let path = format!("{DIR}/{:020}.log", segment.base_offset);
        for position in (0..61).chain((61..segment.size_bytes).step_by(1999)) {
            disk.flip_byte(Path::new(&path), position).unwrap();
            scrub_whole(&log);
            let [damage] = &log.reader().all_damage()[..] else { panic!("byte {position} of {path}") };
            assert!((damage.position..damage.position + damage.len).contains(&position), "{damage}");
            log.repair(damage, &bytes).unwrap();
            assert!(read_all(&log) == bytes, "byte {position} of {path}");
        }
    }
}

#[test]
fn a_read_checks_again_what_was_verified_long_ago() {
    let (disk, bytes) = stored();
    let log = open(&disk);
    assert!(read_all(&log) == bytes);
    disk.flip_byte(Path::new(FIRST_SEGMENT), 65).unwrap();
    log.reader().forget_checks();
    assert!(matches!(read(&log, 0, 1, ReadLimit::End), Err(LogError::Damaged(_))));
}

#[test]
fn a_batch_from_the_gap_before_the_damage_does_not_pass_for_the_lost_one() {
    let bytes = [data(0), data(8), data(10)].concat();
    for byte in 0..70 {
        let disk = MemoryDisk::new();
        let mut log = open(&disk);
        log.append_copied(&bytes, 0).unwrap();
        disk.flip_byte(Path::new(FIRST_SEGMENT), (data(0).len() + byte) as u64).unwrap();
        scrub_whole(&log);
        // No CRC covers a base offset, so one that moves within its gap cannot be told from a sound one.
        let Some(damage) = log.reader().damage() else {
            assert_eq!(byte, 7);
            continue;
        };
        assert_eq!((damage.first_offset, damage.len), (2, data(2).len() as u64), "byte {byte}");
        assert!(matches!(log.repair(&damage, &data(2)), Err(LogError::RepairMismatch(_))), "byte {byte}");
        log.repair(&damage, &bytes).unwrap();
        assert!(read_all(&log) == bytes, "byte {byte}");
    }
}

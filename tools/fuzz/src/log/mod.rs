//! A partition's folder with any contents: it is opened, read, written to, compacted, cut and opened again.

mod checksums;

use std::path::Path;
use std::sync::Arc;

use odraz_disk::{Disk, MemoryDisk, read_file};
use odraz_log::{CompactionPolicy, Log, LogConfig, LogError, ReadLimit, ReadRequest, Retention};
use odraz_records::{BatchBuilder, batches};

use crate::input::{fields, joined};

const DIR: &str = "/topic-0";
const CONFIG: LogConfig = LogConfig { segment_bytes: 30_000, segment_ms: 1000, index_interval_bytes: 64 };

/// The bits of the first byte.
const KEEPS_CHECKSUMS: u8 = 1;
const COMPACTS: u8 = 2;
const CUTS: u8 = 4;
const EXPIRES: u8 = 8;

/// One byte of choices, then the name and the contents of each file.
pub fn run(input: &[u8]) {
    let Some((&choices, input)) = input.split_first() else { return };
    let fields = fields(input);
    let named = fields.as_chunks().0.iter().filter_map(|[name, bytes]| {
        let name = str::from_utf8(name).ok().filter(|name| !name.contains('/') && !name.starts_with('.'))?;
        (!name.is_empty()).then(|| (name, bytes.to_vec()))
    });
    let mut files = named.collect();
    if choices & KEEPS_CHECKSUMS == 0 {
        checksums::correct(&mut files);
    }
    let disk = Arc::new(MemoryDisk::new());
    // This disk has no sparse files, so a write far beyond the end of one would take that much memory.
    disk.set_capacity(4 << 20);
    disk.create_dir_all(Path::new(DIR)).unwrap();
    for (name, bytes) in files {
        disk.create(&Path::new(DIR).join(name)).unwrap().write_all_at(&bytes, 0).unwrap();
    }

    let Ok(mut log) = open(&disk) else { return };
    look_at(&log);
    if change(&mut log, choices).is_ok() {
        look_at(&log);
        let end = log.offsets().end;
        drop(log);
        let reopened = open(&disk).expect("a log that was flushed opens again");
        assert!(reopened.offsets().end == end || reopened.recovery() != Default::default());
    }
}

pub(crate) fn open(disk: &Arc<MemoryDisk>) -> Result<Log, LogError> {
    Log::open(disk.clone(), Path::new(DIR), [1; 16], CONFIG, 0)
}

/// Every batch that is served, with the damage passed over.
pub(crate) fn read_all(log: &Log, up_to: ReadLimit) -> Vec<u8> {
    let (mut bytes, mut offset) = (Vec::new(), log.offsets().start);
    loop {
        let next = match log.reader().read(ReadRequest {
            offset,
            max_bytes: 200,
            at_least_one_batch: true,
            up_to,
        }) {
            Ok(fetched) if !fetched.ranges.is_empty() => {
                bytes.extend(fetched.to_vec().unwrap());
                fetched.next_offset
            }
            Err(LogError::Damaged(damage)) if damage.next_good_offset > offset => damage.next_good_offset,
            _ => return bytes,
        };
        assert!(next > offset, "a reader at {offset} gets no further");
        offset = next;
    }
}

fn look_at(log: &Log) {
    let (reader, offsets) = (log.reader(), log.offsets());
    assert!([0, offsets.start, offsets.last_stable, offsets.high_watermark, offsets.end].is_sorted());
    // Before the reads below leave marks, so that a search has only the index to go by.
    let _ = reader.recheck(offsets.start.midpoint(offsets.end));
    let _ = (reader.offset_for_timestamp(3, ReadLimit::End), reader.max_timestamp(ReadLimit::End));
    for up_to in [ReadLimit::End, ReadLimit::LastStable] {
        let served = read_all(log, up_to);
        let mut served = batches(&served);
        served.by_ref().for_each(|batch| batch.unwrap().check_crc().unwrap());
        assert!(served.remainder().is_empty(), "a part of a batch was served");
    }
    let _ = (reader.end_offset_for_epoch(1), reader.size_bytes(), reader.damage(), log.open_transactions());
}

fn change(log: &mut Log, choices: u8) -> Result<(), LogError> {
    let end = log.offsets().end;
    // Late enough to begin a new segment.
    log.append_copied(&BatchBuilder::new(end).leader_epoch(5).push(0, Some(b"k"), None).build()?, 2000)?;
    log.set_high_watermark(end);
    let policy = CompactionPolicy { key_map_bytes: 4096, max_batch_bytes: 1 << 20, ..Default::default() };
    if choices & COMPACTS != 0
        && let Some(mut pass) = log.plan_compaction(&policy, 2000)?
    {
        while pass.prepare(&|| true)? && log.swap(&mut pass) {}
    }
    if choices & CUTS != 0 {
        log.truncate_to(log.offsets().start.midpoint(end))?;
    }
    if choices & EXPIRES != 0 {
        log.apply_retention(Retention { max_age_ms: -1, max_bytes: 200 }, 2000)?;
    }
    log.flush()?;
    log.take_garbage().remove()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let (small, mut seeds) = (folder(4), Vec::new());
    let without = |endings: &[&str]| {
        let kept = small.iter().filter(|(name, _)| !endings.iter().any(|ending| name.ends_with(ending)));
        kept.cloned().collect::<Vec<_>>()
    };
    let folders = [
        without(&[]),
        without(&["index", "snapshot", "metadata", "checkpoint", "point.0"]),
        without(&["index", "point.0", "point.1"]),
        without(&["index", "point.0", "point.1", "00.log", "00.snapshot"]),
        // Only in a segment of some size does a read consult the index.
        folder(9000),
    ];
    for files in folders {
        let fields: Vec<&[u8]> = files.iter().flat_map(|(name, bytes)| [name.as_bytes(), bytes]).collect();
        seeds.extend([0, COMPACTS, CUTS | EXPIRES].map(|choices| [vec![choices], joined(&fields)].concat()));
    }
    seeds
}

/// Two segments, and one batch after the recovery point.
fn folder(value_bytes: usize) -> Vec<(String, Vec<u8>)> {
    let (disk, history) = (Arc::new(MemoryDisk::new()), crate::batches::history(value_bytes));
    let mut log = open(&disk).unwrap();
    log.append_copied(&history[..3].concat(), 0).unwrap();
    log.append_copied(&history[3..5].concat(), 1500).unwrap();
    log.set_high_watermark(5);
    log.flush().unwrap();
    log.append_copied(&history[5], 1500).unwrap();
    let read = |name: String| {
        let mut bytes = read_file(&*disk, &Path::new(DIR).join(&name), u64::MAX).unwrap();
        if name.starts_with(checksums::CHECKPOINT) {
            // Mutations of the padding would be wasted.
            bytes.truncate(8 + u32::from_be_bytes(bytes[4..8].try_into().unwrap()) as usize);
        }
        (name, bytes)
    };
    disk.list(Path::new(DIR)).unwrap().into_iter().map(read).collect()
}

mod behaviour;
mod cleaning;
mod cleaning_model;
mod damage;
mod model;

use std::path::Path;
use std::sync::Arc;

use odraz_disk::MemoryDisk;
use odraz_log::{Fetched, Log, LogConfig, LogError, ReadLimit, ReadRequest};
use odraz_records::{BatchBuilder, Control, ControlType, transaction_marker};

const DIR: &str = "/topic-0";
const CONFIG: LogConfig = LogConfig { segment_bytes: 60_000, segment_ms: 1000, index_interval_bytes: 4096 };

fn open(disk: &MemoryDisk) -> Log {
    Log::open(Arc::new(disk.clone()), Path::new(DIR), [1; 16], CONFIG, 0).unwrap()
}

/// Two records, whose times are their offsets.
fn filled(builder: BatchBuilder, offset: i64, value_bytes: usize) -> Vec<u8> {
    builder
        .clone()
        .push(offset, None, Some(&vec![9; value_bytes]))
        .push(offset + 1, None, None)
        .build()
        .unwrap()
}

fn data(offset: i64) -> Vec<u8> {
    filled(BatchBuilder::new(offset).leader_epoch(1), offset, 3000)
}

fn transactional(offset: i64, producer: i64) -> Vec<u8> {
    filled(BatchBuilder::new(offset).leader_epoch(1).producer(producer, 0, 0).transactional(), offset, 3000)
}

fn marker(offset: i64, producer: i64, kind: ControlType) -> Vec<u8> {
    transaction_marker(offset, 1, offset, producer, 0, Control { kind, coordinator_epoch: 4 }).unwrap()
}

fn read(log: &Log, offset: i64, max_bytes: usize, up_to: ReadLimit) -> Result<Fetched, LogError> {
    log.reader().read(ReadRequest { offset, max_bytes, at_least_one_batch: true, up_to })
}

fn read_all(log: &Log) -> Vec<u8> {
    let (mut bytes, mut offset) = (Vec::new(), log.offsets().start);
    while let fetched = read(log, offset, usize::MAX, ReadLimit::End).unwrap()
        && !fetched.ranges.is_empty()
    {
        bytes.extend(fetched.to_vec().unwrap());
        offset = fetched.next_offset;
    }
    bytes
}

//! Running the command, and spoiling a copy.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

use odraz_records::CRC_START;
pub use serde_json::{Value, json};

pub use crate::support::*;

pub const COMPACT_AT_ONCE: [(&str, &str); 5] = [
    ("cleanup.policy", "compact"),
    ("min.cleanable.dirty.ratio", "0"),
    ("max.compaction.lag.ms", "100"),
    ("segment.ms", "100"),
    ("delete.retention.ms", "0"),
];

pub fn verify(node: &OdrazNode, args: &[&str]) -> Output {
    node.cli(&[&["mirror", "verify", MIRROR], args].concat())
}

/// Runs with `--json`, and asserts the verdict and its exit code.
#[track_caller]
pub fn verified(node: &OdrazNode, args: &[&str], verdict: &str) -> Value {
    let output = verify(node, &[args, &["--json"]].concat());
    let report: Value = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:#?}"));
    assert_eq!(
        (&report["verdict"], output.code()),
        (&json!(verdict), i32::from(verdict != "same")),
        "{report:#}"
    );
    report
}

/// The kind and the offset of the difference in the first partition, and its words.
#[track_caller]
pub fn first_difference_in(report: &Value) -> ((&str, i64), String) {
    let found = &report["partitions"][0]["differences"][0];
    let place = found["kind"].as_str().zip(found["offset"].as_i64()).unwrap_or_else(|| panic!("{report:#}"));
    (place, format!("{} {}", found["message"], found["remedy"]))
}

pub fn ranges(report: &Value) -> &Value {
    &report["partitions"][0]["replicas"][0]["ranges"]
}

/// The reason why these offsets of the first partition were not compared.
#[track_caller]
pub fn why_left_out(report: &Value, offsets: [i64; 2]) -> &str {
    let omissions = report["partitions"][0]["notCompared"].as_array().unwrap();
    let omission = omissions.iter().find(|omission| omission["offsets"] == json!(offsets));
    omission.and_then(|omission| omission["reason"].as_str()).unwrap_or_else(|| panic!("{report:#}"))
}

/// Sends batches of ten records each.
pub fn write_batches(bootstrap: &str, topic: &str, numbers: std::ops::Range<usize>) {
    let producer = java().producer(bootstrap, &[("linger.ms", "20000")]);
    for number in numbers {
        producer.send(topic, &Record::generate(0, number * 10..number * 10 + 10, 100)).unwrap();
    }
}

/// Changes a byte of the last value in a batch of the first segment, in place. Returns its position in the batch.
pub fn change_byte(dir: &Path, number: usize, repairs_crc: bool) -> Outcome<usize> {
    let path = &segment_files(dir)[0];
    let (batches, _) = split_batches(&fs::read(path)?.into())?;
    let mut bytes = batches[number].bytes.to_vec();
    let position = bytes.len() - 5;
    bytes[position] ^= 1;
    if repairs_crc {
        let crc = crc32c::crc32c(&bytes[CRC_START..]);
        bytes[CRC_START - 4..CRC_START].copy_from_slice(&crc.to_be_bytes());
    }
    let before: usize = batches[..number].iter().map(|batch| batch.bytes.len()).sum();
    fs::File::options().write(true).open(path)?.write_all_at(&bytes, before as u64)?;
    Ok(position)
}

/// Takes a batch out of a log of one segment, and with it the files that would give that away.
pub fn remove_batch(node: &mut OdrazNode, topic: &str, number: usize) -> Outcome {
    assert!(node.terminate().success());
    let dir = node.partition_dir(topic, 0);
    let (segment, mut batches) = (segment_files(&dir).remove(0), segment_batches(&dir));
    batches.remove(number);
    for entry in fs::read_dir(&dir)? {
        fs::remove_file(entry?.path())?;
    }
    fs::write(segment, batches.iter().flat_map(|batch| batch.bytes.to_vec()).collect::<Vec<_>>())?;
    node.restart();
    Ok(())
}

/// `key=value` for a record, and a bare key for its tombstone.
pub fn keyed(text: &str) -> Vec<Record> {
    let record = |word: &str| match word.split_once('=') {
        Some((key, value)) => Record::new(value).key(key),
        None => Record::tombstone(word),
    };
    text.split(' ').map(record).collect()
}

/// Writes to a compacted topic until its cleaner has left no record at these offsets.
pub fn clean_away(bootstrap: &str, topic: &str, offsets: &[i64]) {
    let filler = java().producer(bootstrap, &[]);
    assert_becomes(false, || {
        filler.send(topic, &keyed("filler=1")).unwrap();
        let batches = fetch_all_batches(bootstrap, topic, 0);
        batches.iter().any(|batch| offsets.contains(&batch.header.base_offset) && !batch.header.is_empty())
    });
}

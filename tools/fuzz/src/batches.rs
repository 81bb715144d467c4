//! Record batches and their compression, as they are read and as a leader admits them.

use std::sync::LazyLock;

use odraz_records::{
    Batch, BatchBuilder, CRC_START, Compression, Control, ControlType, HEADER_BYTES, Header, Record, batches,
    pid_reset_batch, transaction_marker,
};
use odraz_replica::admission::{MAX_DECOMPRESSED_BYTES, admit, check_framing};
use odraz_settings::TopicSettings;

/// Keeps the round trip quick. Admission still meets its own limit.
const MAX_REBUILT_BYTES: usize = 64 << 10;

/// One byte chooses the topic's settings, and whether the length is made to fit the input. Batches follow.
pub fn run(input: &[u8]) {
    let Some((&choice, bytes)) = input.split_first() else { return };
    let mut bytes = bytes.to_vec();
    if choice & 0x80 == 0 && bytes.len() >= HEADER_BYTES {
        let length = bytes.len() as u32 - 12;
        bytes[8..12].copy_from_slice(&length.to_be_bytes());
    }
    let bytes = with_right_crcs(&bytes);
    for batch in batches(&bytes).flatten() {
        assert_eq!(batch.header.to_bytes(), batch.bytes[..HEADER_BYTES]);
        batch.check_crc().unwrap();
        let _ = (batch.control(), batch.header.last_sequence());
        rebuild(batch);
    }
    produce(&bytes, &TOPICS[usize::from(choice) % TOPICS.len()]);
}

static TOPICS: LazyLock<[TopicSettings; 4]> = LazyLock::new(|| {
    [
        ("compression.type", "producer"),
        ("compression.type", "lz4"),
        ("cleanup.policy", "compact"),
        ("message.timestamp.type", "LogAppendTime"),
    ]
    .map(|(key, value)| TopicSettings::resolve(&[(key.into(), value.into())].into(), &Default::default()))
});

/// As compaction does, when it keeps every record.
fn rebuild(batch: Batch) {
    let Ok(opened) = batch.records(MAX_REBUILT_BYTES) else { return };
    let Ok(records) = opened.iter().collect::<Result<Vec<_>, _>>() else { return };
    let mut builder = BatchBuilder::replacing(&batch.header, batch.header.delete_horizon_ms());
    for record in &records {
        builder.push_record(record);
    }
    // The builder refuses offsets that do not rise.
    let Ok(bytes) = builder.build() else { return };
    let rebuilt = Batch::parse(&bytes).unwrap();
    rebuilt.check_crc().unwrap();
    let opened = rebuilt.records(MAX_DECOMPRESSED_BYTES).unwrap();
    assert_eq!(opened.iter().collect::<Result<Vec<_>, _>>().unwrap(), records);
}

/// What a leader stores must be readable, with as many records as it claims, in a row.
fn produce(bytes: &[u8], topic: &TopicSettings) {
    if check_framing(bytes, 13).is_err() {
        return;
    }
    let Ok(admitted) = admit(bytes, topic, 1000) else { return };
    let batch = Batch::parse(&admitted.bytes).unwrap();
    assert_eq!(batch.header, admitted.header);
    batch.check_crc().unwrap();
    let records = batch.records(2 * MAX_DECOMPRESSED_BYTES).unwrap();
    assert!(records.iter().map(|record| record.unwrap().offset).eq(0..batch.header.next_offset()));
}

/// Corrects the CRC of each batch up to the first that has no valid header.
pub(crate) fn with_right_crcs(bytes: &[u8]) -> Vec<u8> {
    let (mut corrected, mut start) = (bytes.to_vec(), 0);
    for batch in batches(bytes).flatten() {
        let crc = crc32c::crc32c(&batch.bytes[CRC_START..]);
        corrected[start..][CRC_START - 4..CRC_START].copy_from_slice(&crc.to_be_bytes());
        start += batch.bytes.len();
    }
    corrected
}

fn two_records(mut builder: BatchBuilder, offset: i64, value_bytes: usize) -> Vec<u8> {
    let headers = vec![Header { key: b"h", value: Some(b"1") }, Header { key: b"h", value: None }];
    let value = vec![b'v'; value_bytes];
    builder.push_record(&Record { offset, timestamp: offset, key: Some(b"k"), value: Some(&value), headers });
    builder.push(offset + 1, Some(b"k"), None).build().unwrap()
}

/// The batches of a log with two epochs, a gap, and each thing that a producer can do.
pub(crate) fn history(value_bytes: usize) -> Vec<Vec<u8>> {
    let at = |offset, epoch| BatchBuilder::new(offset).leader_epoch(epoch);
    let marker = |offset, producer, kind| {
        transaction_marker(offset, 2, offset, producer, 0, Control { kind, coordinator_epoch: 1 }).unwrap()
    };
    vec![
        two_records(at(0, 1).producer(7, 0, 0).transactional(), 0, value_bytes),
        two_records(at(2, 1).producer(8, 0, 0).transactional(), 2, value_bytes),
        marker(4, 7, ControlType::Abort),
        marker(5, 8, ControlType::Commit),
        pid_reset_batch(6, 2, 6).unwrap(),
        two_records(at(10, 2).producer(9, 0, 0).transactional().compression(Compression::Snappy), 10, 4),
    ]
}

pub fn seeds() -> Vec<Vec<u8>> {
    let compressed =
        Compression::ALL.map(|codec| two_records(BatchBuilder::new(0).compression(codec), 0, 40));
    // Java frames its snappy blocks, and librdkafka sends a bare one.
    let framed = &compressed[Compression::Snappy as usize];
    let bare = [&framed[..HEADER_BYTES], &framed[HEADER_BYTES + 20..]].concat();
    let single = compressed.into_iter().chain([bare]).chain(history(4));
    let single = single.flat_map(|batch| (0..4).map(move |topic| [&[topic], &batch[..]].concat()));
    single.chain([[vec![0x80], history(4).concat()].concat()]).collect()
}

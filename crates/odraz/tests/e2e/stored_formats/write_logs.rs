//! Brings about every kind of batch and of file that a partition has without transactions and mirrors.

use odraz_records::{BatchBuilder, Compression};

use super::requests::*;
use crate::support::*;

pub fn write_all(node: &OdrazNode) {
    // Its second partition stays empty.
    create_topic(node, "codecs", 2, 1);
    configure(node, TOPIC_RESOURCE, "codecs", "index.interval.bytes", "0");
    for codec in Compression::ALL {
        append(node, "codecs", batch_of(BatchBuilder::new(0).compression(codec), &["a", "b", "c"])).unwrap();
    }
    configure(node, TOPIC_RESOURCE, "codecs", "message.timestamp.type", "LogAppendTime");
    write(node, "codecs", &["d"]);

    create_topic(node, "idempotent", 1, 1);
    let producer_id = new_producer(node);
    for sequence in 0..3 {
        append(node, "idempotent", numbered(producer_id, sequence, "a")).unwrap();
    }

    // Its start is inside a batch, which only the recovery point knows.
    create_filled(node, "trimmed");
    move_log_start(node, "trimmed", 1);

    // Its producer has no batch left, and lives on in the next segment's snapshot.
    create_topic(node, "rolled", 1, 1);
    append(node, "rolled", numbered(new_producer(node), 0, "a")).unwrap();
    move_log_start(node, "rolled", roll(node, "rolled"));

    compact(node, "compacted");
}

/// Leaves a batch that has lost records, one that has lost all, and a tombstone with a delete horizon.
fn compact(node: &OdrazNode, topic: &str) {
    let century = CENTURY_MS.to_string();
    create_topic(node, topic, 1, 1);
    configure(node, TOPIC_RESOURCE, topic, "delete.retention.ms", &century);
    write(node, topic, &["a", "b", "c"]);
    append(node, topic, numbered(new_producer(node), 0, "b")).unwrap();
    write(node, topic, &["a"]);
    let tombstone = BatchBuilder::new(0).push(now_ms(), Some(b"b".as_slice()), None).build().unwrap();
    append(node, topic, tombstone).unwrap();
    roll(node, topic);
    configure(node, TOPIC_RESOURCE, topic, "cleanup.policy", "compact");
    assert_becomes(1, || fetch_all_batches(&node.bootstrap(), topic, 0)[0].header.record_count);
    // No later release may find more to clean.
    configure(node, TOPIC_RESOURCE, topic, "min.compaction.lag.ms", &century);
}

/// Writes until a second segment begins, and returns its base offset.
fn roll(node: &OdrazNode, topic: &str) -> i64 {
    configure(node, TOPIC_RESOURCE, topic, "segment.ms", "1");
    let base_offset = wait_until("a second segment", || {
        let offset = write(node, topic, &["roll"]);
        (segment_files(&node.partition_dir(topic, 0)).len() > 1).then_some(offset)
    });
    configure(node, TOPIC_RESOURCE, topic, "segment.ms", &CENTURY_MS.to_string());
    base_offset
}

//! Records of every kind that write-back has to carry.

use crate::switchover::support::*;
use crate::transactions_support::watermarks;
use crate::verification::support::keyed;

/// The partitions that [`write_mixture`] writes to.
pub const PARTITIONS: i32 = 2;
/// The records of one [`write_mixture`] that a `read_committed` consumer finds in each topic.
pub const MIXTURE_RECORDS: usize = (CODECS.len() + 4) * RECORDS_PER_BATCH * PARTITIONS as usize;

const RECORDS_PER_BATCH: usize = 10;
const COMPACT_SOON: [(&str, &str); 2] =
    [("min.cleanable.dirty.ratio", "0.0"), ("max.compaction.lag.ms", "100")];

/// A batch for each partition, with headers, a tombstone, and create times that are out of order. No key comes
/// twice, so no cleaner makes the two clusters differ.
fn batches(label: &str) -> Vec<Record> {
    let (name, past_ms) = (unique_name(label), now_ms() - HOUR_MS);
    let record = |partition: i32, number: usize| {
        let key = format!("{name}-{partition}-{number}");
        let record = match number {
            3 => Record::tombstone(key),
            4 => Record::new("").key(key),
            _ => Record::new(format!("{key:.<200}")).key(key),
        };
        (record.partition(partition).timestamp_ms(past_ms + (number as i64 + 1) * 7 % 10 * 1000))
            .header("trace", Some(&[0, 255, number as u8]))
            .header("empty", None)
    };
    let places = (0..PARTITIONS).flat_map(|index| (0..RECORDS_PER_BATCH).map(move |number| (index, number)));
    places.map(|(partition, number)| record(partition, number)).collect()
}

/// Writes batches in every codec and from every client, and interleaved transactions of which two abort. Each
/// partition then ends in a marker.
pub fn write_mixture(bootstrap: &str, topics: &[&str]) -> Outcome {
    let send = |producer: &Producer, label: &str| {
        topics.iter().try_for_each(|topic| producer.send(topic, &batches(label)).map(drop))
    };
    for (codec, kind) in CODECS.into_iter().zip(ClientKind::ALL.into_iter().cycle()) {
        send(&Client::shared(kind).producer(bootstrap, &[("compression.type", codec)]), codec)?;
    }
    let [first, second] = ["none", "zstd"].map(|codec| {
        java().producer(
            bootstrap,
            &[("transactional.id", &unique_name("mixture")), ("compression.type", codec)],
        )
    });
    first.begin()?;
    send(&first, "committed")?;
    second.begin()?;
    send(&second, "aborted")?;
    send(&java().producer(bootstrap, &[("acks", "1")]), "plain")?;
    send(&first, "committed")?;
    second.abort()?;
    second.begin()?;
    send(&second, "committed")?;
    first.commit()?;
    first.begin()?;
    send(&first, "aborted")?;
    second.commit()?;
    first.abort()?;
    for topic in topics {
        (0..PARTITIONS).for_each(|partition| await_markers(bootstrap, topic, partition));
    }
    Ok(())
}

/// Commits one record in partition 0, and waits for its marker.
pub fn write_transaction(bootstrap: &str, topic: &str) -> Outcome {
    hold_open(bootstrap, &[], topic).commit()?;
    await_markers(bootstrap, topic, 0);
    Ok(())
}

#[track_caller]
pub fn await_markers(bootstrap: &str, topic: &str, partition: i32) {
    wait_until("the end of every transaction", || {
        watermarks(bootstrap, topic, partition).filter(|(stable, end)| stable == end)
    });
}

/// Sets keys of a topic, and waits until the broker shows them.
pub fn configure(admin: &Admin, topic: &str, configs: &[(&str, &str)]) -> Outcome {
    admin.alter_topic_configs(
        topic,
        &Vec::from_iter(configs.iter().map(|&(key, value)| (key, Some(value)))),
    )?;
    for &(key, value) in configs {
        assert_becomes(Some(value.to_owned()), || admin.topic_configs(topic).ok()?.remove(key)?.value);
    }
    Ok(())
}

/// Makes a node clean a compacted topic as soon as it may.
pub fn compact_soon(node: &Standby, topic: &str) -> Outcome {
    configure(&node.admin(), topic, &COMPACT_SOON)
}

/// Writes to partition 0 of a compacted topic, and lets the node clean it. In each codec, one batch loses its first,
/// middle and last record, one all of them, and one keeps a tombstone. Returns how many records are left.
pub fn write_holes(node: &Standby, topic: &str) -> Outcome<usize> {
    let count = || read_all(&node.bootstrap(), topic, 1, "read_committed").len();
    let (before, left) = (count(), CODECS.len() * 6);
    for codec in CODECS {
        let producer = java().producer(&node.bootstrap(), &[("compression.type", codec)]);
        for text in ["a=1 b=1 c=1 d=1 e=1", "f=1 f=2", "a=2 c e=2 f=3"] {
            let words = Vec::from_iter(text.split(' ').map(|word| format!("{codec}-{word}")));
            producer.send(topic, &keyed(&words.join(" ")))?;
        }
    }
    compact_soon(node, topic)?;
    assert_becomes(before + left, count);
    node.admin().alter_topic_configs(topic, &COMPACT_SOON.map(|(key, _)| (key, None)))?;
    Ok(left)
}

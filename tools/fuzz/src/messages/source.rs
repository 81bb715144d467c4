//! What a mirror makes of a source's replies: the batches that it copies, and the configs that it takes.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use odraz_disk::MemoryDisk;
use odraz_log::{Log, ReadLimit};
use odraz_replica::{Cursor, Step, config_sync};
use odraz_settings::{MirrorSettings, TopicSettings};
use odraz_wire::messages::describe_configs::DescribeConfigsResourceResult;
use odraz_wire::messages::fetch::PartitionData;
use odraz_wire::{Decoder, Records, Wire};

use crate::codec::encode;
use crate::input::{fields, joined};
use crate::{batches, log};

const FETCH_VERSION: i16 = 12;

/// Pairs of fields: a partition's part of a reply after a byte that says how it is taken, and its batches.
/// Whatever the cursor passes and the log accepts must read back byte for byte.
pub fn fetches(input: &[u8]) {
    let mut log = log::open(&Arc::new(MemoryDisk::new())).unwrap();
    let (mut cursor, mut copy) = (Cursor::new(0, None, 3), Vec::new());
    for [head, records] in fields(input).as_chunks().0 {
        let Some((&way, head)) = head.split_first() else { break };
        let mut decoder = Decoder::new(Bytes::copy_from_slice(head), FETCH_VERSION, true);
        let Ok(mut reply) = PartitionData::decode(&mut decoder) else { break };
        reply.records = Some(Records::Inline(batches::with_right_crcs(records).into()));
        reconnect(&mut cursor, &log, way);
        let _ = cursor.check_log_start(reply.log_start_offset);
        let _ = cursor.check_epoch_end(reply.diverging_epoch.epoch, reply.diverging_epoch.end_offset);
        let copied = match way {
            4 => cursor.splice(cursor.next_offset() - 1, reply),
            _ => match cursor.advance(reply) {
                Step::Append(copied) => Some(copied),
                _ => continue,
            },
        };
        let Some(copied) = copied else { break };
        assert_eq!(copied.after_offset, log.offsets().end);
        if log.append_copied(&copied.batches, 0).is_err() {
            break;
        }
        assert_eq!(cursor.next_offset(), log.offsets().end);
        copy.extend_from_slice(&copied.batches);
    }
    assert!(log::read_all(&log, ReadLimit::End) == copy, "the log differs from what was copied");
}

fn reconnect(cursor: &mut Cursor, log: &Log, way: u8) {
    let (end, last_batch) = (log.offsets().end, log.reader().last_batch());
    match way {
        1 => *cursor = Cursor::new(end, last_batch, 3),
        2 => *cursor = Cursor::new(end, last_batch, -1),
        3 => *cursor = Cursor::of_follower(0, end, last_batch, 3),
        _ => {}
    }
}

pub fn fetch_seeds() -> Vec<Vec<u8>> {
    let history = batches::history(4);
    let head = encode(&PartitionData { high_watermark: 100, ..Default::default() }, FETCH_VERSION, true);
    let seed = |way: u8| {
        // A mirror that has reconnected is sent its last batch again.
        let from = if matches!(way, 0 | 3) { 2 } else { 1 };
        let head = |way| [&[way], &head[..]].concat();
        joined(&[head(0), history[..2].concat(), head(way), history[from..].concat()])
    };
    (0..=4).map(seed).collect()
}

/// `KEY=VALUE` of a source's topic, on its way into the settings of the copy.
pub fn topic_config(input: &[u8]) {
    static MIRROR: LazyLock<MirrorSettings> = LazyLock::new(|| {
        MirrorSettings::parse(&[("bootstrap.servers".into(), "source.invalid:9092".into())].into()).unwrap()
    });
    let text = String::from_utf8_lossy(input);
    let Some((name, value)) = text.split_once('=') else { return };
    let (name, value) = (name.to_owned(), Some(value.to_owned()));
    let described = DescribeConfigsResourceResult { name, value, config_source: 1, ..Default::default() };
    TopicSettings::resolve(&config_sync::select(&[described], &MIRROR).configs, &Default::default());
}

pub fn topic_config_seeds() -> Vec<Vec<u8>> {
    crate::settings::lines_of(odraz_settings::TOPIC_KEYS).map(String::into_bytes).collect()
}

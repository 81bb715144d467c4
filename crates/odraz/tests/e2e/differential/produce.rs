//! Scripts that write, well and badly.

use odraz_records::{BatchBuilder, BatchHeader, CRC_START, Compression, HEADER_BYTES, Record};
use odraz_wire::messages::describe_producers::{DescribeProducersRequest, TopicRequest};
use odraz_wire::messages::{InitProducerIdRequest, ProduceRequest};

use super::side::*;
use crate::support::HOUR_MS;

const PLAIN_AND_COMPRESSED: [Compression; 2] = [Compression::None, Compression::Gzip];

fn builder(codec: Compression) -> BatchBuilder {
    BatchBuilder::new(0).compression(codec)
}

/// The batch with another header, and a length and a CRC that fit.
fn forged(mut bytes: Vec<u8>, edit: impl FnOnce(&mut BatchHeader)) -> Vec<u8> {
    let mut header = BatchHeader::parse(&bytes).unwrap();
    edit(&mut header);
    header.batch_length = bytes.len() as i32 - 12;
    header.crc = crc32c::crc32c(&[&header.to_bytes()[CRC_START..], &bytes[HEADER_BYTES..]].concat());
    bytes[..HEADER_BYTES].copy_from_slice(&header.to_bytes());
    bytes
}

fn malformed_batches(codec: Compression, now_ms: i64) -> Vec<(&'static str, Vec<u8>)> {
    let good = || batch(builder(codec), &[now_ms; 2]);
    let with_byte = |at: usize, byte: u8| [&good()[..at], &[byte], &good()[at + 1..]].concat();
    let counted = |count: i32| {
        forged(good(), |header| (header.record_count, header.last_offset_delta) = (count, count - 1))
    };
    let mut gapped = builder(codec);
    for offset in [0, 5] {
        gapped.push_record(&Record {
            offset,
            timestamp: now_ms,
            key: None,
            value: None,
            headers: Vec::new(),
        });
    }
    let gapped = gapped.build().unwrap();
    vec![
        ("good", good()),
        ("bad CRC", with_byte(30, 0x55)),
        ("format 1", with_byte(16, 1)),
        ("format 3", with_byte(16, 3)),
        ("negative length", with_byte(8, 0xff)),
        ("tiny length", with_byte(11, 3)),
        ("two batches", [good(), good()].concat()),
        ("cut short", good()[..70].to_vec()),
        ("cut in the header", good()[..10].to_vec()),
        ("half a second batch", [&good()[..], &good()[..30]].concat()),
        ("no bytes", Vec::new()),
        ("base offset", forged(good(), |header| header.base_offset = 5)),
        ("leader epoch", forged(good(), |header| header.partition_leader_epoch = 9)),
        ("no records", counted(0)),
        ("count too low", counted(1)),
        ("count too high", counted(3)),
        ("count against offsets", gapped.clone()),
        ("inner offsets", forged(gapped, |header| header.last_offset_delta = 1)),
        ("bytes after the records", forged([good(), vec![0; 3]].concat(), |_| {})),
        ("garbled records", forged([&good()[..HEADER_BYTES], &[0x7e; 20]].concat(), |_| {})),
        ("unknown codec", forged(good(), |header| header.attributes |= 7)),
        ("control", forged(good(), |header| header.attributes |= 0x20)),
        ("delete horizon", forged(good(), |header| header.attributes |= 0x40)),
        ("no sequence", batch(builder(codec).producer(5, 0, -1), &[now_ms])),
        ("no producer epoch", batch(builder(codec).producer(6, -1, 0), &[now_ms])),
        ("transactional without an ID", batch(builder(codec).producer(7, 0, 0).transactional(), &[now_ms])),
    ]
}

pub fn checks(side: &mut Side) {
    let now_ms = side.start_ms;
    for codec in PLAIN_AND_COMPRESSED {
        for (label, records) in malformed_batches(codec, now_ms) {
            let topic = side.topic(&format!("{codec:?}-{}", label.replace(' ', "-")), 1, &[]);
            side.produce(&format!("produce: {label}, {codec:?}"), &topic, records);
            side.note_stored(&format!("produce: {label}, {codec:?}"), &topic);
        }
    }
    let topic = side.topic("requests", 1, &[]);
    let good = |topic: &str| produce_request(topic, batch(BatchBuilder::new(0), &[now_ms]));
    for acks in [1, 2, -2] {
        side.ask(&format!("produce: acks {acks}"), &ProduceRequest { acks, ..good(&topic) }, 3);
    }
    side.ask("produce: unknown topic", &good(&side.name("absent")), 12);
    side.ask("produce: bad name", &good("a b"), 12);
    for (label, topic_id, index) in [
        ("by ID", side.topic_id(&topic), 0),
        ("unknown ID", UNKNOWN_ID, 0),
        ("unknown partition", side.topic_id(&topic), 9),
    ] {
        let mut request = good("");
        (request.topic_data[0].topic_id, request.topic_data[0].partition_data[0].index) = (topic_id, index);
        side.ask(&format!("produce: {label}"), &request, 13);
    }
    side.note_stored("produce: requests", &topic);
}

pub fn limits(side: &mut Side) {
    let now_ms = side.start_ms;
    let sized =
        |codec, bytes: usize| builder(codec).push(now_ms, None, Some(&vec![b'x'; bytes])).build().unwrap();
    let limit = sized(Compression::None, 500).len().to_string();
    let small = side.topic("small", 1, &[("max.message.bytes", &limit)]);
    let inflating =
        side.topic("inflating", 1, &[("max.message.bytes", &limit), ("compression.type", "uncompressed")]);
    let segmented =
        side.topic("segmented", 1, &[("max.message.bytes", "3000000"), ("segment.bytes", "1048576")]);
    let compacted = side.topic("compacted", 1, &[("cleanup.policy", "compact")]);
    let demanding = side.topic("demanding", 1, &[("min.insync.replicas", "2")]);
    side.produce("limits: exact size", &small, sized(Compression::None, 500));
    side.produce("limits: one byte more", &small, sized(Compression::None, 501));
    side.produce("limits: small when compressed", &small, sized(Compression::Gzip, 5000));
    side.produce("limits: large when stored", &inflating, sized(Compression::Gzip, 5000));
    side.produce("limits: larger than a segment", &segmented, sized(Compression::None, 1_100_000));
    side.produce("limits: more in sync than there are", &demanding, sized(Compression::None, 1));
    for codec in PLAIN_AND_COMPRESSED {
        let mut mixed = builder(codec);
        for key in [Some(&b"k"[..]), None, Some(b""), None] {
            mixed.push(now_ms, key, None);
        }
        side.produce(&format!("limits: no key, {codec:?}"), &compacted, mixed.build().unwrap());
    }
}

pub fn timestamps(side: &mut Side) {
    let now_ms = side.start_ms;
    for (kind, codec) in ["CreateTime", "LogAppendTime"]
        .into_iter()
        .flat_map(|kind| PLAIN_AND_COMPRESSED.map(|codec| (kind, codec)))
    {
        let configs = [("message.timestamp.type", kind), ("message.timestamp.before.max.ms", "3600000")];
        let topic = side.topic(&format!("{kind}-{codec:?}"), 1, &configs);
        let timed = |timestamps: &[i64]| batch(builder(codec), timestamps);
        let rows = [
            ("falling", timed(&[now_ms, now_ms - 5])),
            ("too old", timed(&[now_ms, now_ms - 2 * HOUR_MS])),
            ("too new", timed(&[now_ms + 2 * HOUR_MS, now_ms, now_ms + 2 * HOUR_MS])),
            ("none", timed(&[-1])),
            ("negative", timed(&[-5])),
            ("maximum too low", forged(timed(&[now_ms, now_ms + 9]), |header| header.max_timestamp = -1)),
            ("maximum too high", forged(timed(&[now_ms]), |header| header.max_timestamp += 5 * HOUR_MS)),
            ("append time from the client", batch(builder(codec).log_append_time(now_ms), &[now_ms])),
        ];
        for (label, records) in rows {
            side.produce(&format!("time: {label}, {kind}, {codec:?}"), &topic, records);
        }
        side.note_stored(&format!("time: {kind}, {codec:?}"), &topic);
    }
}

pub fn codecs(side: &mut Side) {
    let now_ms = side.start_ms;
    for stored in ["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"] {
        let topic = side.topic(stored, 1, &[("compression.type", stored)]);
        for (codec, producer_id) in Compression::ALL.into_iter().zip(1..) {
            let records =
                batch(builder(codec).producer(producer_id, 2, 0), &[now_ms + 3, now_ms, now_ms + 7]);
            side.produce(&format!("codec: {codec:?} to {stored}"), &topic, records);
        }
        for codec in [Compression::None, Compression::Zstd] {
            let request = produce_request(&topic, batch(builder(codec), &[now_ms]));
            side.ask(&format!("codec: old {codec:?} to {stored}"), &request, 6);
        }
        side.note_stored(&format!("codec: {stored}"), &topic);
    }
}

pub fn sequences(side: &mut Side) {
    let (topic, now_ms) = (side.topic("sequences", 1, &[]), side.start_ms);
    // Each batch has two records.
    let rows = [
        ("first", 1, 1, 0),
        ("next", 1, 1, 2),
        ("repeat", 1, 1, 2),
        ("earlier repeat", 1, 1, 0),
        ("overlap", 1, 1, 3),
        ("gap", 1, 1, 6),
        ("old epoch", 1, 0, 4),
        ("new epoch, not from 0", 1, 2, 4),
        ("new epoch", 1, 2, 0),
        ("repeat from the old epoch", 1, 1, 2),
        ("second", 1, 2, 2),
        ("third", 1, 2, 4),
        ("fourth", 1, 2, 6),
        ("fifth", 1, 2, 8),
        ("oldest remembered", 1, 2, 0),
        ("sixth", 1, 2, 10),
        ("forgotten", 1, 2, 0),
        ("unknown producer", 2, 3, 500),
        ("up to the highest", 3, 0, i32::MAX - 1),
        ("wrapped", 3, 0, 0),
        ("across the highest", 4, 0, i32::MAX),
        ("repeat across the highest", 4, 0, i32::MAX),
        ("after crossing", 4, 0, 1),
    ];
    let numbered =
        |id, epoch, sequence| batch(BatchBuilder::new(0).producer(id, epoch, sequence), &[now_ms; 2]);
    for (label, id, epoch, sequence) in rows {
        side.produce(&format!("sequence: {label}"), &topic, numbered(id, epoch, sequence));
    }
    side.note_stored("sequence", &topic);
    let topics = [&topic, "diff-absent", "a b"]
        .map(|name| TopicRequest { name: name.into(), partition_indexes: vec![0, 9] });
    side.ask("sequence: producers", &DescribeProducersRequest { topics: topics.into() }, 0);
    let empty = side.topic("empty", 1, &[]);
    side.produce("sequence: unknown producer on an empty log", &empty, numbered(1, 0, 500));
}

pub fn producer_ids(side: &mut Side) {
    let rows = [
        ("new", None, -1, -1),
        ("again", None, 5, 3),
        ("ID without epoch", None, 5, -1),
        ("epoch without ID", None, -1, 3),
        ("empty name", Some(""), -1, -1),
    ];
    for (label, name, producer_id, producer_epoch) in rows {
        let transactional_id = name.map(str::to_owned);
        let request = InitProducerIdRequest {
            transactional_id,
            producer_id,
            producer_epoch,
            transaction_timeout_ms: 60_000,
            ..Default::default()
        };
        let mut reply = crate::support::wait_until("a block of IDs", || {
            let reply = side.connection.call(&request, 5);
            (reply.error_code != odraz_wire::ErrorCode::COORDINATOR_LOAD_IN_PROGRESS).then_some(reply)
        });
        reply.producer_id = reply.producer_id.min(0);
        side.note(&format!("producer id: {label}"), &reply);
    }
}

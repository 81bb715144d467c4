//! Scripts that look up offsets and fetch.

use odraz_records::BatchBuilder;
use odraz_wire::Uuid;
use odraz_wire::messages::fetch::*;
use odraz_wire::messages::list_offsets::*;
use odraz_wire::messages::offset_for_leader_epoch::*;

use super::side::*;

pub fn list_offsets(side: &mut Side) {
    let (topic, start_ms) = (side.filled_topic("offsets", &[]), side.start_ms);
    let at = |partition_index, timestamp| ListOffsetsPartition {
        partition_index,
        timestamp,
        current_leader_epoch: -1,
    };
    let mut ask = |label: &str, name: &str, partitions, version| {
        let topics = vec![ListOffsetsTopic { name: name.into(), partitions }];
        let request = ListOffsetsRequest { replica_id: -1, isolation_level: 0, topics, timeout_ms: 0 };
        side.ask(&format!("offsets: {label}"), &request, version);
    };
    for version in [1, 4, 7, 8, 9, 11] {
        for timestamp in (-7..=0).chain([10, 25, 51].map(|after_ms| start_ms + after_ms)) {
            ask(&format!("time {timestamp}"), &topic, vec![at(0, timestamp), at(1, timestamp)], version);
        }
        ask("unknown partitions", &topic, vec![at(9, -1), at(-1, -1)], version);
        ask("unknown topic", "diff-absent", vec![at(0, -1)], version);
        ask("partition twice", &topic, vec![at(0, -1), at(0, -2)], version);
    }
    for current_leader_epoch in [-2, 0, 1] {
        let partitions = vec![ListOffsetsPartition { current_leader_epoch, ..at(0, -1) }];
        ask(&format!("epoch {current_leader_epoch}"), &topic, partitions, 11);
    }
}

pub fn epoch_ends(side: &mut Side) {
    let topic = side.filled_topic("epochs", &[]);
    for (current_leader_epoch, leader_epoch) in [(-1, -1), (-1, 0), (0, 0), (0, 1), (1, 0)] {
        let partitions = [0, 1, 9].map(|partition| OffsetForLeaderPartition {
            partition,
            current_leader_epoch,
            leader_epoch,
        });
        let topics = [&topic, "diff-absent"]
            .map(|topic| OffsetForLeaderTopic { topic: topic.into(), partitions: partitions.to_vec() });
        let request = OffsetForLeaderEpochRequest { topics: topics.into(), ..Default::default() };
        for version in [2, 4] {
            side.ask(&format!("epoch end: {leader_epoch} at {current_leader_epoch}"), &request, version);
        }
    }
}

fn position(partition: i32, fetch_offset: i64) -> FetchPartition {
    FetchPartition { partition, fetch_offset, partition_max_bytes: 1 << 20, ..Default::default() }
}

fn fetch(topic: &str, topic_id: Uuid, partitions: Vec<FetchPartition>) -> FetchRequest {
    FetchRequest {
        topics: vec![FetchTopic { topic: topic.into(), topic_id, partitions }],
        ..Default::default()
    }
}

pub fn fetch_errors(side: &mut Side) {
    let topic = side.filled_topic("fetched", &[]);
    let id = side.topic_id(&topic);
    let of = |partition| fetch(&topic, id, vec![partition]);
    let rows = [
        ("inside a batch", of(position(0, 3))),
        ("at the end", of(position(0, 6))),
        ("beyond the end", of(position(0, 7))),
        ("negative offset", of(position(0, -1))),
        ("unknown partition", of(position(9, 0))),
        ("unknown topic", fetch("diff-absent", UNKNOWN_ID, vec![position(0, 0)])),
        ("one byte for the partition", of(FetchPartition { partition_max_bytes: 1, ..position(0, 0) })),
        ("one byte in all", FetchRequest { max_bytes: 1, ..of(position(0, 0)) }),
        ("committed only", FetchRequest { isolation_level: 1, ..of(position(0, 4)) }),
        ("no partitions", FetchRequest::default()),
    ];
    for (label, request) in rows {
        for version in [4, 12, 18] {
            side.ask(&format!("fetch: {label}"), &request, version);
        }
    }
    let rows = [
        ("future epoch", FetchPartition { current_leader_epoch: 1, ..position(0, 4) }),
        ("agreeing history", FetchPartition { last_fetched_epoch: 0, ..position(0, 4) }),
        ("longer history", FetchPartition { last_fetched_epoch: 0, ..position(0, 9) }),
        ("unknown history", FetchPartition { last_fetched_epoch: 3, ..position(0, 4) }),
    ];
    for (label, partition) in rows {
        side.ask(&format!("fetch: {label}"), &of(partition), 18);
    }
}

pub fn fetch_sessions(side: &mut Side) {
    for version in [7, 18] {
        let topic = side.filled_topic(&format!("session-{version}"), &[]);
        let topic_id = side.topic_id(&topic);
        let opening = FetchRequest {
            session_epoch: 0,
            ..fetch(&topic, topic_id, vec![position(0, 4), position(1, 0)])
        };
        let session_id = side.ask("session: open", &opening, version).unwrap().session_id;
        let step = |session_epoch, partitions: Vec<_>| {
            let request = if partitions.is_empty() {
                FetchRequest::default()
            } else {
                fetch(&topic, topic_id, partitions)
            };
            FetchRequest { session_id, session_epoch, ..request }
        };
        side.ask("session: move on", &step(1, vec![position(0, 6)]), version);
        side.produce("session: write", &topic, batch(BatchBuilder::new(0), &[side.start_ms]));
        let forgotten = vec![ForgottenTopic { topic: topic.clone(), topic_id, partitions: vec![0] }];
        let rows = [
            ("new records", step(2, vec![])),
            ("repeated epoch", step(2, vec![])),
            ("forget", FetchRequest { forgotten_topics_data: forgotten, ..step(3, vec![]) }),
            ("add a bad partition", step(4, vec![position(9, 0)])),
            ("error again", step(5, vec![])),
            ("unknown session", FetchRequest { session_id: session_id ^ 0x5555, ..step(6, vec![]) }),
            ("close", step(-1, vec![position(1, 0)])),
            ("closed", step(6, vec![])),
        ];
        for (label, request) in rows {
            side.ask(&format!("session: {label}"), &request, version);
        }
    }
}

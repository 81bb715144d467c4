//! Scripts that try every transactional request, from every state, under right and wrong identities.

use super::side::*;
use crate::support::*;
use crate::transactions_support::{OK, Protocol, Transactor};

type Step<T> = (&'static str, fn(&mut Transactor, &str) -> T);

fn open(producer: &mut Transactor, topic: &str) {
    producer.write(topic, 0, 0, "value");
}

fn ended(producer: &mut Transactor, topic: &str, commits: bool) {
    open(producer, topic);
    assert_eq!(producer.end(commits), OK);
}

const STATES: [Step<()>; 4] = [
    ("empty", |_, _| {}),
    ("ongoing", open),
    ("committed", |producer, topic| ended(producer, topic, true)),
    ("aborted", |producer, topic| ended(producer, topic, false)),
];

const IDENTITIES: [Step<()>; 4] = [
    ("right", |_, _| {}),
    ("older epoch", |producer, _| producer.epoch -= 1),
    ("newer epoch", |producer, _| producer.epoch += 1),
    ("other ID", |producer, _| producer.id += 1 << 30),
];

const REQUESTS: [Step<ErrorCode>; 8] = [
    ("init", |producer, _| producer.init(600_000)),
    ("add partition", |producer, topic| producer.add_partitions(topic, &[1])[0]),
    ("add offsets", |producer, _| producer.add_offsets()),
    ("produce again", |producer, topic| producer.produce(topic, 0, 1, "value")),
    ("produce elsewhere", |producer, topic| producer.produce(topic, 1, 0, "value")),
    ("commit offset", |producer, topic| producer.commit_offset(topic, 5)),
    ("commit", |producer, _| producer.end(true)),
    ("abort", |producer, _| producer.end(false)),
];

fn note(side: &mut Side, label: &str, code: ErrorCode, producer: &Transactor) {
    let state = producer.settled();
    let topics: usize = state.topics.len();
    let (name, epoch, known) = (state.transaction_state, state.producer_epoch, state.error_code);
    let seen =
        format!("{code:?}, epoch {}; then {known:?} {name} at {epoch} in {topics} topics", producer.epoch);
    side.steps.push((format!("{label} ({:?})", producer.protocol), vec![seen]));
}

fn every_case(side: &mut Side, protocol: Protocol) {
    let topic = side.topic("transactions", 2, &[]);
    for (state, reach) in STATES {
        for (identity, assume) in IDENTITIES {
            for (request, send) in REQUESTS {
                let label = format!("{state}, {identity}, {request}");
                let mut producer = Transactor::start(&side.bootstrap, protocol, &side.name(&label));
                // So that there is an older epoch.
                assert_eq!(producer.init(600_000), OK);
                reach(&mut producer, &topic);
                producer.settled();
                assume(&mut producer, &topic);
                let code = send(&mut producer, &topic);
                note(side, &label, code, &producer);
            }
        }
    }
}

pub fn version_1(side: &mut Side) {
    every_case(side, Protocol::V1);
}

pub fn version_2(side: &mut Side) {
    every_case(side, Protocol::V2);
}

pub fn limits(side: &mut Side) {
    let topic = side.topic("limits", 2, &[]);
    for protocol in [Protocol::V1, Protocol::V2] {
        let (bootstrap, prefix) = (side.bootstrap.clone(), side.name(&format!("{protocol:?}")));
        for timeout_ms in [-1, 0, 900_000, 900_001] {
            let mut producer = Transactor::new(&bootstrap, protocol, &format!("{prefix}{timeout_ms}"));
            let code = producer.init(timeout_ms);
            note(side, &format!("timeout {timeout_ms}"), code, &producer);
        }
        for (request, send) in REQUESTS {
            let mut stranger = Transactor::new(&bootstrap, protocol, &format!("{prefix}{request}"));
            (stranger.id, stranger.epoch) = (1 << 30, 3);
            let code = send(&mut stranger, &topic);
            note(side, &format!("unknown ID, {request}"), code, &stranger);
        }
        let mut producer = Transactor::start(&bootstrap, protocol, &prefix);
        side.note("unknown partition", &format!("{:?}", producer.add_partitions(&topic, &[0, 9])));
        for (offset, commits) in [(3, true), (4, false)] {
            producer.write_offset(&topic, offset);
            side.note("offset while open", &format!("{:?}", producer.stable_offset(&topic)));
            let code = producer.end(commits);
            note(side, "end with an offset", code, &producer);
            side.note("offset after the end", &format!("{:?}", producer.stable_offset(&topic)));
        }
    }
}

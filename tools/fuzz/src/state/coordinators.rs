//! The records of `__consumer_offsets` and `__transaction_state`: a key and a value in turn. An empty value is a
//! tombstone.

use std::sync::{Arc, LazyLock};

use odraz_coordinator::*;
use odraz_metadata::PartitionId;
use odraz_settings::NodeSettings;
use odraz_wire::Uuid;
use odraz_wire::messages::join_group::JoinGroupRequestProtocol;
use odraz_wire::messages::offset_commit::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use odraz_wire::messages::offset_fetch::OffsetFetchRequestGroup;
use odraz_wire::messages::*;

use super::metadata::{IMAGE, TOPIC_ID};
use crate::codec::encode;
use crate::input::{fields, joined};

static NODE: LazyLock<NodeSettings> = LazyLock::new(|| NodeSettings::parse(&Default::default()).unwrap());

fn group_shard() -> GroupShard {
    GroupShard::new(NODE.groups.clone())
}

fn transaction_shard() -> TransactionShard {
    TransactionShard::new(NODE.transactions.clone(), Arc::new(drop))
}

fn new_turn() -> Turn<'static> {
    Turn { image: &IMAGE, now_ms: 1, wall_ms: 1, random_id: &|| Uuid([9; 16]), output: Output::default() }
}

pub fn groups(input: &[u8]) {
    take_over(input, group_shard, |shard, turn| {
        for group in shard.list(&Default::default()) {
            let id = group.group_id;
            let _ = (shard.describe_classic(&id), shard.describe_consumer(&id, &IMAGE));
            let _ = (shard.describe_share(&id, &IMAGE), shard.share_positions(&id));
            let _ = shard.fetch(
                &OffsetFetchRequestGroup { group_id: id.clone(), ..Default::default() },
                9,
                &IMAGE,
            );
            // This reads the members' subscriptions.
            let _ = shard.delete_offsets(OffsetDeleteRequest { group_id: id, ..Default::default() }, turn);
        }
    });
}

pub fn transactions(input: &[u8]) {
    take_over(input, transaction_shard, |shard, _| {
        for listed in shard.list(&Default::default(), None, 1) {
            shard.describe(&listed.transactional_id).unwrap();
        }
    });
}

/// Does what a new coordinator does, and lets its timers run out. What it writes meanwhile must be readable.
fn take_over<S: Shard>(input: &[u8], new: fn() -> S, look_at: fn(&mut S, &mut Turn)) {
    let (mut shard, mut turn) = (new(), new_turn());
    for &[key, value] in fields(input).as_chunks().0 {
        if shard.replay(key, Some(value).filter(|value| !value.is_empty())).is_err() {
            return;
        }
    }
    shard.resume(&mut turn);
    look_at(&mut shard, &mut turn);
    for now_ms in [100_000, 1_000_000_000] {
        (turn.now_ms, turn.wall_ms) = (now_ms, now_ms);
        shard.tick(&mut turn);
    }
    let mut next = new();
    turn.output.records.iter().for_each(|record| next.replay(&record.key, record.value.as_deref()).unwrap());
}

fn written_by<S>(mut shard: S, story: impl FnOnce(&mut S, &mut Turn)) -> Vec<u8> {
    let mut turn = new_turn();
    story(&mut shard, &mut turn);
    assert!(!turn.output.records.is_empty(), "the story of a seed stores nothing");
    let records = turn.output.records.into_iter();
    joined(&records.flat_map(|record| [record.key, record.value.unwrap_or_default()]).collect::<Vec<_>>())
}

pub fn group_seeds() -> Vec<Vec<u8>> {
    [offsets, classic_group, consumer_group, share_group].map(|story| written_by(group_shard(), story)).into()
}

fn offsets(shard: &mut GroupShard, turn: &mut Turn) {
    let partitions = vec![OffsetCommitRequestPartition::default()];
    let topics = vec![OffsetCommitRequestTopic { name: "t".into(), partitions, ..Default::default() }];
    let request = OffsetCommitRequest { group_id: "g".into(), topics, ..Default::default() };
    shard.commit(&request, 9, turn).unwrap();
    let stager = Stager { producer: Producer { id: 1, epoch: 0 }, coordinator_epoch: 0 };
    shard.stage(&request, false, stager, turn).unwrap();
}

fn classic_group(shard: &mut GroupShard, turn: &mut Turn) {
    let subscription = ConsumerProtocolSubscription { topics: vec!["t".into()], ..Default::default() };
    let metadata = [vec![0, 0], encode(&subscription, 0, false)].concat().into();
    let request = JoinGroupRequest {
        group_id: "g".into(),
        session_timeout_ms: 10_000,
        rebalance_timeout_ms: 10_000,
        protocol_type: "consumer".into(),
        protocols: vec![JoinGroupRequestProtocol { name: "range".into(), metadata }],
        ..Default::default()
    };
    shard.join(request, Client::default(), Box::new(drop), turn);
    turn.now_ms += 5000;
    shard.tick(turn);
    let member_id = shard.describe_classic("g").unwrap().members.remove(0).member_id;
    let request =
        SyncGroupRequest { group_id: "g".into(), member_id, generation_id: 1, ..Default::default() };
    shard.sync(request, Box::new(drop), turn);
}

fn consumer_group(shard: &mut GroupShard, turn: &mut Turn) {
    for (member_id, pattern) in [("a", None), ("b", Some("t.*".into()))] {
        let request = ConsumerGroupHeartbeatRequest {
            group_id: "g".into(),
            member_id: member_id.into(),
            rebalance_timeout_ms: 10_000,
            subscribed_topic_names: Some(vec!["t".into()]),
            subscribed_topic_regex: pattern,
            topic_partitions: Some(Vec::new()),
            ..Default::default()
        };
        shard.consumer_heartbeat(request, Client { version: 1, ..Default::default() }, turn).unwrap();
    }
}

fn share_group(shard: &mut GroupShard, turn: &mut Turn) {
    let request = ShareGroupHeartbeatRequest {
        group_id: "g".into(),
        member_id: "a".into(),
        subscribed_topic_names: Some(vec!["t".into()]),
        ..Default::default()
    };
    shard.share_heartbeat(request, Client::default(), turn).unwrap();
    let partition =
        (PartitionId { topic_id: TOPIC_ID, index: 0 }, IMAGE.topics[&TOPIC_ID].record.incarnation);
    let (token, _) = shard.claim_share("g", partition, 0, turn).unwrap();
    let run = StoredRun { first_offset: 2, end_offset: 4, is_finished: true, delivery_count: 1 };
    let progress = ShareProgress { start_offset: 1, runs: vec![run] };
    shard.advance_share("g", ("t", 0), (token, 1), Some(progress), turn).unwrap();
}

pub fn transaction_seeds() -> Vec<Vec<u8>> {
    let seed = |ends: bool| {
        written_by(transaction_shard(), |shard, turn| {
            let producer = shard.init_producer("id", 10_000, None, 1, turn).unwrap();
            shard.join("id", producer, &[("t".into(), 0)], false, turn).unwrap();
            if ends {
                shard.end("id", producer, true, true, 2, turn).unwrap();
            }
        })
    };
    vec![seed(false), seed(true)]
}

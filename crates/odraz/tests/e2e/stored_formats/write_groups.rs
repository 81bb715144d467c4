//! Brings about the records of the two coordinators, apart from the offsets that a mirror syncs.

use bytes::Bytes;
use odraz_wire::messages::join_group::JoinGroupRequestProtocol;
use odraz_wire::messages::share_acknowledge::{AcknowledgePartition, AcknowledgeTopic, AcknowledgementBatch};
use odraz_wire::messages::sync_group::SyncGroupRequestAssignment;
use odraz_wire::messages::*;

use super::requests::*;
use super::stop;
use super::writer::start;
use crate::share_support::{EARLIEST, GROUP_RESOURCE};
use crate::support::*;
use crate::transactions_support::{OK, Protocol, Transactor};

/// The topic that the groups read.
const READ: &str = "read";

const JOIN: i32 = 0;
const LEAVE: i32 = -1;
const CLOSE_SESSION: i32 = -1;
const ACCEPT: i8 = 1;
const RELEASE: i8 = 2;

/// Only expiry removes a transactional ID, so the node runs once with settings that keep none.
pub fn expire_a_transactional_id(node: &mut OdrazNode) {
    let interval = "transaction.remove.expired.transaction.cleanup.interval.ms=50";
    start(node, &["transactional.id.expiration.ms=1", interval]);
    let expired = Transactor::start(&node.bootstrap(), Protocol::V2, "expired");
    assert_becomes(ErrorCode::TRANSACTIONAL_ID_NOT_FOUND, || expired.settled().error_code);
    stop(node);
}

pub fn write_all(node: &OdrazNode) {
    create_filled(node, READ);
    write_groups(node);
    write_tombstones(node);
    write_transactions_in_each_state(node);
}

fn write_groups(node: &OdrazNode) {
    commit(node, "plain", READ, 1);
    let old = OffsetCommitRequest { retention_time_ms: CENTURY_MS, ..commit_request("old-client", READ, 2) };
    assert_eq!(call(node, &old, 4).topics[0].partitions[0].error_code, OK);
    join_classic(node, "classic");
    join_consumer(node, "consumer", READ);
    work_in_share_group(node, "share");
}

fn write_tombstones(node: &OdrazNode) {
    let groups = ["gone-classic", "gone-consumer", "gone-share"];
    let [classic, consumer, share] = groups;
    // Without an offset, they could expire before they are deleted.
    commit(node, classic, READ, 1);
    commit(node, consumer, READ, 1);

    let member_id = join_classic(node, classic);
    let leave = LeaveGroupRequest { group_id: classic.into(), member_id, ..Default::default() };
    assert_eq!(call(node, &leave, 2).error_code, OK);
    join_consumer(node, consumer, READ);
    consumer_heartbeat(node, consumer, READ, LEAVE);
    work_in_share_group(node, share);
    share_heartbeat(node, share, LEAVE);

    let reply = call(node, &DeleteGroupsRequest { groups_names: groups.map(str::to_owned).into() }, 2);
    assert_eq!(Vec::from_iter(reply.results.iter().map(|result| result.error_code)), [OK; 3]);
}

/// Returns the ID of the group's one member, which has its assignment.
fn join_classic(node: &OdrazNode, group: &str) -> String {
    let metadata = Bytes::from_static(b"subscription");
    let join = JoinGroupRequest {
        group_id: group.into(),
        session_timeout_ms: 1_800_000,
        rebalance_timeout_ms: TIMEOUT_MS,
        group_instance_id: Some("instance".into()),
        protocol_type: "connect".into(),
        protocols: vec![JoinGroupRequestProtocol { name: "range".into(), metadata }],
        ..Default::default()
    };
    let JoinGroupResponse { error_code, generation_id, member_id, .. } = call(node, &join, 5);
    assert_eq!(error_code, OK);
    let assignment = Bytes::from_static(b"assignment");
    let sync = SyncGroupRequest {
        group_id: group.into(),
        generation_id,
        member_id: member_id.clone(),
        assignments: vec![SyncGroupRequestAssignment { member_id: member_id.clone(), assignment }],
        ..Default::default()
    };
    assert_eq!(call(node, &sync, 3).error_code, OK);
    member_id
}

pub fn join_consumer(node: &OdrazNode, group: &str, topic: &str) {
    consumer_heartbeat(node, group, topic, JOIN);
}

fn consumer_heartbeat(node: &OdrazNode, group: &str, topic: &str, member_epoch: i32) {
    let request = ConsumerGroupHeartbeatRequest {
        group_id: group.into(),
        member_id: MEMBER.into(),
        member_epoch,
        rack_id: Some("east".into()),
        rebalance_timeout_ms: TIMEOUT_MS,
        subscribed_topic_names: Some(vec![topic.into()]),
        topic_partitions: Some(Vec::new()),
        ..Default::default()
    };
    assert_eq!(call(node, &request, 1).error_code, OK);
}

fn share_heartbeat(node: &OdrazNode, group: &str, member_epoch: i32) {
    let request = ShareGroupHeartbeatRequest {
        group_id: group.into(),
        member_id: MEMBER.into(),
        member_epoch,
        rack_id: Some("east".into()),
        subscribed_topic_names: Some(vec![READ.into()]),
    };
    assert_eq!(call(node, &request, 1).error_code, OK);
}

/// A member joins, accepts offsets 0 and 2, and gives offset 1 back.
fn work_in_share_group(node: &OdrazNode, group: &str) {
    configure(node, GROUP_RESOURCE, group, EARLIEST.0, EARLIEST.1);
    share_heartbeat(node, group, JOIN);
    let (mut session, topic_id) = (RawConnection::connect(&node.bootstrap()), topic_id(node, READ));
    assert_eq!(acquire(&mut session, group, topic_id), [(0..=2, 1)]);
    let acknowledge_types = vec![ACCEPT, RELEASE, ACCEPT];
    let batch = AcknowledgementBatch { first_offset: 0, last_offset: 2, acknowledge_types };
    let partitions = vec![AcknowledgePartition { partition_index: 0, acknowledgement_batches: vec![batch] }];
    let request = ShareAcknowledgeRequest {
        group_id: Some(group.into()),
        member_id: Some(MEMBER.into()),
        share_session_epoch: CLOSE_SESSION,
        topics: vec![AcknowledgeTopic { topic_id, partitions }],
        ..Default::default()
    };
    assert_eq!(session.call(&request, 1).responses[0].partitions[0].error_code, OK);
}

fn write_transactions_in_each_state(node: &OdrazNode) {
    let bootstrap = node.bootstrap();
    // Each moves the offset of the group of its own name from 1 to 2.
    let begin = |name: &str, protocol: Protocol, topic: &str| {
        commit(node, name, READ, 1);
        let transactor = Transactor::start(&bootstrap, protocol, name);
        transactor.write(topic, 0, 0, name);
        transactor.write_offset(READ, 2);
        transactor
    };
    for topic in ["transactions", "open", "decided"] {
        create_topic(node, topic, 1, 1);
    }
    for (name, protocol, commits) in [("committed", Protocol::V2, true), ("aborted", Protocol::V1, false)] {
        let mut transactor = begin(name, protocol, "transactions");
        assert_eq!(transactor.end(commits), OK);
        transactor.settled();
    }
    Transactor::start(&bootstrap, Protocol::V2, "empty");
    begin("open", Protocol::V2, "open");

    // An open transaction times out. This one waits for a mirror for ever, and its offset stays staged meanwhile.
    let decided = begin("decided", Protocol::V2, "decided");
    configure(node, TOPIC_RESOURCE, "decided", "min.insync.mirrors", "1");
    let request = EndTxnRequest {
        transactional_id: decided.name,
        producer_id: decided.id,
        producer_epoch: decided.epoch,
        committed: true,
    };
    assert_eq!(call(node, &request, 5).error_code, ErrorCode::CONCURRENT_TRANSACTIONS);
}

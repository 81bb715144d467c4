//! DescribeQuorum. Only the quorum's leader knows how far the others are, so it is asked.

use futures_util::future::join_all;
use odraz_quorum::MemberStatus;
use odraz_settings::Address;
use odraz_wire::cluster::{QuorumMember, QuorumState};
use odraz_wire::messages::describe_quorum::{self as kafka, DescribeQuorumRequest, DescribeQuorumResponse};
use odraz_wire::{ErrorCode, Uuid};
use tokio::time::timeout;

use super::PEER_PATIENCE;
use crate::api::Call;
use crate::cluster::rpc::{NodeQuorumState, ReadQuorumState};
use crate::node::Node;

const METADATA_TOPIC: &str = "__cluster_metadata";

pub async fn read_own_state(call: &Call<'_>, _: ReadQuorumState) -> NodeQuorumState {
    own_state(call.node)
}

fn own_state(node: &Node) -> NodeQuorumState {
    let status = node.metadata.quorum.status();
    let signed = |number: u64| i64::try_from(number).unwrap_or(i64::MAX);
    let describe = |member: &MemberStatus, is_voter| QuorumMember {
        id: member.peer.id,
        directory_id: Uuid(u128::from(member.directory_id).to_be_bytes()),
        address: member.peer.address.clone(),
        is_voter,
        matched_index: member.matched_index.map_or(-1, signed),
        silent_ms: if member.peer.id == node.id() { 0 } else { member.silent_ms.map_or(-1, signed) },
    };
    let voters = status.voters.iter().map(|voter| describe(voter, true));
    let mut members: Vec<_> =
        voters.chain(status.observers.iter().map(|other| describe(other, false))).collect();
    if members.is_empty() {
        // It has not found its cluster yet, and knows only whom it waits for.
        members.extend(node.settings.cluster.voters.iter().map(|(id, address)| QuorumMember {
            id: *id,
            address: address.to_string(),
            is_voter: true,
            ..Default::default()
        }));
    }
    let state = QuorumState {
        leader_id: status.leader.unwrap_or(-1),
        term: signed(status.term),
        commit_index: signed(status.commit_index),
        members,
        problem: status.problem,
    };
    NodeQuorumState { node_id: node.id(), founding_id: status.founding_id.unwrap_or(0) as i64, state }
}

/// The quorum as its leader sees it. If none answers, as this node does, with the members that it could reach.
pub async fn survey(node: &Node) -> QuorumState {
    let NodeQuorumState { mut state, founding_id, .. } = own_state(node);
    if state.leader_id == node.id() {
        return state;
    }
    let ask = async |member: &QuorumMember| {
        let address: Address = member.address.parse().ok()?;
        let answer =
            timeout(PEER_PATIENCE, node.peers.call(&address, &ReadQuorumState {})).await.ok()?.ok()?;
        let is_foreign = founding_id != 0 && answer.founding_id != 0 && answer.founding_id != founding_id;
        (answer.node_id == member.id && !is_foreign).then_some(answer)
    };
    let leads = |answer: &&NodeQuorumState| answer.state.leader_id == answer.node_id;
    if let Some(leader) = state.members.iter().find(|member| member.id == state.leader_id)
        && let Some(answer) = ask(leader).await.as_ref().filter(leads)
    {
        return answer.state.clone();
    }
    let answers = join_all(state.members.iter().map(ask)).await;
    if let Some(answer) = answers.iter().flatten().filter(leads).max_by_key(|answer| answer.state.term) {
        return answer.state.clone();
    }
    state.leader_id = -1;
    for (member, answer) in state.members.iter_mut().zip(answers) {
        member.silent_ms = if answer.is_some() || member.id == node.id() { 0 } else { -1 };
    }
    state
}

pub async fn describe(call: &Call<'_>, request: DescribeQuorumRequest) -> DescribeQuorumResponse {
    let state = survey(call.node).await;
    let now_ms = call.node.env.wall_ms();
    // As in Kafka, the request must name the metadata log and nothing else.
    let is_valid = matches!(request.topics.as_slice(), [topic] if topic.topic_name == METADATA_TOPIC
        && matches!(topic.partitions.as_slice(), [partition] if partition.partition_index == 0));
    let answer = |asked: &kafka::PartitionData| match is_valid {
        true => metadata_partition(&state, now_ms),
        false => kafka::ResponsePartitionData {
            partition_index: asked.partition_index,
            error_code: ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            ..Default::default()
        },
    };
    let topics = request.topics.iter().map(|topic| kafka::ResponseTopicData {
        topic_name: topic.topic_name.clone(),
        partitions: topic.partitions.iter().map(answer).collect(),
    });
    let listener = call.node.settings.controller_listeners.first().map_or("CONTROLLER", |own| &own.name);
    let nodes = state.members.iter().filter(|member| member.is_voter).map(|voter| {
        let listeners = voter.address.parse().map(|Address { host, port }| kafka::Listener {
            name: listener.to_owned(),
            host,
            port,
        });
        kafka::Node { node_id: voter.id, listeners: listeners.into_iter().collect() }
    });
    DescribeQuorumResponse { topics: topics.collect(), nodes: nodes.collect(), ..Default::default() }
}

/// Kafka counts to the offset after an entry, so each index is one higher here.
fn metadata_partition(state: &QuorumState, now_ms: i64) -> kafka::ResponsePartitionData {
    if state.leader_id < 0 {
        return kafka::ResponsePartitionData {
            error_code: ErrorCode::NOT_LEADER_OR_FOLLOWER,
            error_message: Some("the metadata quorum has no leader; see `odraz cluster status`".to_owned()),
            leader_id: -1,
            ..Default::default()
        };
    }
    let replica = |member: &QuorumMember| {
        let heard_at_ms = if member.silent_ms < 0 { -1 } else { now_ms.saturating_sub(member.silent_ms) };
        kafka::ReplicaState {
            replica_id: member.id,
            replica_directory_id: member.directory_id,
            log_end_offset: if member.matched_index < 0 {
                -1
            } else {
                member.matched_index.saturating_add(1)
            },
            last_fetch_timestamp: heard_at_ms,
            last_caught_up_timestamp: if member.matched_index >= state.commit_index {
                heard_at_ms
            } else {
                -1
            },
        }
    };
    let replicas =
        |votes| state.members.iter().filter(|member| member.is_voter == votes).map(replica).collect();
    kafka::ResponsePartitionData {
        leader_id: state.leader_id,
        leader_epoch: i32::try_from(state.term).unwrap_or(i32::MAX),
        high_watermark: state.commit_index.saturating_add(1),
        current_voters: replicas(true),
        observers: replicas(false),
        ..Default::default()
    }
}

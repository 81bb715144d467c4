use std::sync::mpsc::Receiver;

use odraz_coordinator::Client;
use odraz_wire::ErrorCode;
use odraz_wire::messages::heartbeat::HeartbeatRequest;
use odraz_wire::messages::join_group::*;
use odraz_wire::messages::sync_group::*;

use crate::story::*;

pub fn join(story: &mut Story, member_id: &str, instance_id: Option<&str>) -> Receiver<JoinGroupResponse> {
    let request = JoinGroupRequest {
        group_id: GROUP.into(),
        member_id: member_id.into(),
        group_instance_id: instance_id.map(Into::into),
        session_timeout_ms: 10_000,
        rebalance_timeout_ms: 8000,
        protocol_type: "connect".into(),
        protocols: vec![JoinGroupRequestProtocol { name: "p".into(), ..Default::default() }],
        ..Default::default()
    };
    let (responder, reply) = responder();
    story.step(|shard, turn| {
        shard.join(request, Client { version: 9, ..Default::default() }, responder, turn)
    });
    reply
}

fn join_new(story: &mut Story) -> Receiver<JoinGroupResponse> {
    let invited = join(story, "", None).try_recv().unwrap();
    assert_eq!(invited.error_code, ErrorCode::MEMBER_ID_REQUIRED);
    join(story, &invited.member_id, None)
}

/// A leader gives each member its own ID as the assignment.
fn sync(story: &mut Story, joined: &JoinGroupResponse) -> Receiver<SyncGroupResponse> {
    let given = |member: &JoinGroupResponseMember| SyncGroupRequestAssignment {
        member_id: member.member_id.clone(),
        assignment: member.member_id.clone().into(),
    };
    let request = SyncGroupRequest {
        group_id: GROUP.into(),
        member_id: joined.member_id.clone(),
        generation_id: joined.generation_id,
        assignments: joined.members.iter().map(given).collect(),
        ..Default::default()
    };
    let (responder, reply) = responder();
    story.step(|shard, turn| shard.sync(request, responder, turn));
    reply
}

fn heartbeat(story: &mut Story, joined: &JoinGroupResponse) -> Result<(), ErrorCode> {
    let (member_id, generation_id) = (joined.member_id.clone(), joined.generation_id);
    let request = HeartbeatRequest { group_id: GROUP.into(), member_id, generation_id, ..Default::default() };
    story.step(|shard, turn| shard.heartbeat(&request, turn))
}

/// A dynamic leader and the static member `s`, in generation 1.
fn stable_pair() -> (Story, JoinGroupResponse, JoinGroupResponse) {
    let mut story = Story::new(&[]);
    let first = join_new(&mut story);
    story.wait(2000);
    let second = join(&mut story, "", Some("s"));
    story.wait(2999);
    assert!(first.try_recv().is_err());
    story.wait(1);
    let (leader, follower) = (first.try_recv().unwrap(), second.try_recv().unwrap());
    assert_eq!((leader.generation_id, leader.members.len(), follower.members.len()), (1, 2, 0));
    let waiting = sync(&mut story, &follower);
    assert_eq!(story.commit(&leader.member_id, 1, 5), ErrorCode::REBALANCE_IN_PROGRESS);
    sync(&mut story, &leader);
    assert_eq!(waiting.try_recv().unwrap().assignment, follower.member_id);
    (story, leader, follower)
}

#[test]
fn members_survive_a_move_of_the_coordinator_until_their_sessions_end() {
    let (mut story, leader, _) = stable_pair();
    let before = story.shard.describe_classic(GROUP);
    story.wait(9000);
    story.reload();
    assert_eq!(story.shard.describe_classic(GROUP), before);
    story.wait(9000);
    assert_eq!(heartbeat(&mut story, &leader), Ok(()));
    story.wait(1000);
    assert_eq!(heartbeat(&mut story, &leader), Err(ErrorCode::REBALANCE_IN_PROGRESS));
    let alone = join(&mut story, &leader.member_id, None).try_recv().unwrap();
    assert_eq!((alone.generation_id, alone.members.len()), (2, 1));
    assert_eq!(heartbeat(&mut story, &leader), Err(ErrorCode::ILLEGAL_GENERATION));
    // It never asks for its assignment.
    story.wait(8000);
    assert_eq!(story.state().unwrap(), "Empty");
}

#[test]
fn restarted_static_member_keeps_its_assignment_and_fences_its_old_self() {
    let (mut story, leader, old) = stable_pair();
    let new = join(&mut story, "", Some("s")).try_recv().unwrap();
    story.reload();
    assert_eq!(sync(&mut story, &new).try_recv().unwrap().assignment, old.member_id);
    assert_eq!(heartbeat(&mut story, &leader), Ok(()));
    let fenced = join(&mut story, &old.member_id, Some("s")).try_recv().unwrap();
    assert_eq!(fenced.error_code, ErrorCode::FENCED_INSTANCE_ID);
}

#[test]
fn rebalance_timeout_drops_a_late_dynamic_member_and_keeps_a_static_one() {
    let (mut story, leader, follower) = stable_pair();
    let third = join_new(&mut story);
    story.wait(8000);
    let third = third.try_recv().unwrap();
    let members: Vec<_> = third.members.iter().map(|member| &member.member_id).collect();
    assert_eq!(members, [&third.member_id, &follower.member_id]);
    assert_eq!(heartbeat(&mut story, &leader), Err(ErrorCode::UNKNOWN_MEMBER_ID));
}

#[test]
fn full_group_refuses_a_new_member() {
    let mut story = Story::new(&[("group.max.size", "1")]);
    join_new(&mut story);
    assert_eq!(join(&mut story, "", None).try_recv().unwrap().error_code, ErrorCode::GROUP_MAX_SIZE_REACHED);
}

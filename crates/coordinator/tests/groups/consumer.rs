use odraz_coordinator::Client;
use odraz_wire::ErrorCode;
use odraz_wire::messages::consumer_group_heartbeat::{
    ConsumerGroupHeartbeatRequest as Request, TopicPartitions,
};

use crate::classic;
use crate::story::*;

/// The member's epoch, and its partitions of all topics.
type Beat = Result<(i32, Vec<i32>), ErrorCode>;

fn beat_with(story: &mut Story, id: &str, epoch: i32, owned: &[i32], rest: Request) -> Beat {
    let owned = TopicPartitions { topic_id: story.topic_id(), partitions: owned.to_vec() };
    let request = Request {
        group_id: GROUP.into(),
        member_id: id.into(),
        member_epoch: epoch,
        rebalance_timeout_ms: 20_000,
        subscribed_topic_names: Some(vec!["t".into()]),
        topic_partitions: Some(if epoch == 0 { Vec::new() } else { vec![owned] }),
        ..rest
    };
    let client = Client { version: 1, ..Default::default() };
    let reply = story
        .step(|shard, turn| shard.consumer_heartbeat(request, client, turn))
        .map_err(|error| error.code)?;
    let topics = reply.assignment.unwrap_or_default().topic_partitions;
    Ok((reply.member_epoch, topics.into_iter().flat_map(|topic| topic.partitions).collect()))
}

pub fn beat(story: &mut Story, id: &str, epoch: i32, owned: &[i32]) -> Beat {
    beat_with(story, id, epoch, owned, Request::default())
}

fn targets(story: &Story) -> Vec<Vec<i32>> {
    let members = story.shard.describe_consumer(GROUP, &story.image).unwrap().members.into_iter();
    members
        .map(|member| {
            member.target_assignment.topic_partitions.into_iter().flat_map(|topic| topic.partitions).collect()
        })
        .collect()
}

const ALL: [i32; 6] = [0, 1, 2, 3, 4, 5];

#[test]
fn partition_reaches_its_new_owner_only_after_the_old_one_lets_go() {
    let mut story = Story::new(&[]);
    assert_eq!(beat(&mut story, "a", 0, &[]), Ok((1, ALL.to_vec())));
    assert_eq!(beat(&mut story, "b", 0, &[]), Ok((2, vec![])));
    assert_eq!(beat(&mut story, "a", 1, &ALL), Ok((1, vec![0, 1, 2])));
    story.reload();
    assert_eq!(beat(&mut story, "b", 2, &[]), Ok((2, vec![])));
    assert_eq!(beat(&mut story, "a", 1, &[0, 1, 2]), Ok((2, vec![0, 1, 2])));
    assert_eq!(beat(&mut story, "b", 2, &[]), Ok((2, vec![3, 4, 5])));
    assert_eq!(story.state().unwrap(), "Stable");
    // A lost reply is forgiven, and so is a commit that crossed it. A claim to another's partitions is not.
    assert_eq!(beat(&mut story, "a", 1, &[0, 1, 2]), Ok((2, vec![0, 1, 2])));
    assert_eq!(story.commit("a", 1, 7), ErrorCode::NONE);
    assert_eq!(story.commit("b", 1, 7), ErrorCode::STALE_MEMBER_EPOCH);
    assert_eq!(beat(&mut story, "a", 1, &ALL), Err(ErrorCode::FENCED_MEMBER_EPOCH));
}

#[test]
fn member_that_does_not_let_go_in_time_is_removed() {
    let mut story = Story::new(&[]);
    beat(&mut story, "a", 0, &[]).unwrap();
    beat(&mut story, "b", 0, &[]).unwrap();
    for _ in 0..2 {
        beat(&mut story, "a", 1, &ALL).unwrap();
        story.wait(10_000);
    }
    assert_eq!(beat(&mut story, "a", 1, &ALL), Err(ErrorCode::UNKNOWN_MEMBER_ID));
    assert_eq!(beat(&mut story, "b", 2, &[]), Ok((3, ALL.to_vec())));
}

#[test]
fn uniform_assignor_stays_even_and_moves_only_what_a_newcomer_gets() {
    let mut story = Story::new(&[]);
    for id in ["a", "b", "c", "d", "e", "f", "g"] {
        let before = if id == "a" { Vec::new() } else { targets(&story) };
        beat(&mut story, id, 0, &[]).unwrap();
        let after = targets(&story);
        assert!(before.iter().zip(&after).all(|(old, new)| new.iter().all(|index| old.contains(index))));
        assert!(
            after
                .iter()
                .all(|target| (6 / after.len()..=6usize.div_ceil(after.len())).contains(&target.len()))
        );
        assert_eq!(after.concat().len(), 6);
    }
}

#[test]
fn pattern_picks_up_new_topics_and_range_gives_them_the_same_numbers() {
    let mut story = Story::new(&[]);
    let wants = |pattern: &str| Request {
        subscribed_topic_regex: Some(pattern.into()),
        server_assignor: Some("range".into()),
        ..Default::default()
    };
    assert_eq!(beat_with(&mut story, "a", 0, &[], wants("a)(b")), Err(ErrorCode::INVALID_REGULAR_EXPRESSION));
    beat_with(&mut story, "a", 0, &[], wants("u.")).unwrap();
    beat_with(&mut story, "b", 0, &[], wants("u.")).unwrap();
    story.add_topic("u1", 6);
    story.add_topic("not-u1", 6);
    beat(&mut story, "b", 2, &[]).unwrap();
    assert_eq!(targets(&story), [[0, 1, 2, 0, 1, 2], [3, 4, 5, 3, 4, 5]]);
}

#[test]
fn static_member_gets_its_partitions_back_in_the_same_epoch() {
    let mut story = Story::new(&[]);
    let instance = || Request { instance_id: Some("s".into()), ..Default::default() };
    beat_with(&mut story, "a", 0, &[], instance()).unwrap();
    assert_eq!(beat_with(&mut story, "b", 0, &[], instance()), Err(ErrorCode::UNRELEASED_INSTANCE_ID));
    beat_with(&mut story, "a", -2, &[], instance()).unwrap();
    assert_eq!(beat_with(&mut story, "b", 0, &[], instance()), Ok((1, ALL.to_vec())));
    assert_eq!(beat_with(&mut story, "a", 1, &ALL, instance()), Err(ErrorCode::FENCED_INSTANCE_ID));
}

#[test]
fn member_from_another_cluster_is_told_to_join_again() {
    let mut story = Story::new(&[]);
    for _ in ["no group", "only offsets"] {
        assert_eq!(beat(&mut story, "a", 9, &ALL), Err(ErrorCode::UNKNOWN_MEMBER_ID));
        assert_eq!(story.commit("a", 9, 1), ErrorCode::UNKNOWN_MEMBER_ID);
        assert_eq!(story.commit("", -1, 1), ErrorCode::NONE);
    }
}

#[test]
fn only_an_empty_group_changes_its_protocol_and_it_keeps_its_offsets() {
    let mut story = Story::new(&[]);
    story.commit("", -1, 4);
    for _ in 0..2 {
        beat(&mut story, "a", 0, &[]).unwrap();
        let refused = classic::join(&mut story, "", Some("s")).try_recv().unwrap();
        assert_eq!(refused.error_code, ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        beat(&mut story, "a", -1, &[]).unwrap();
        classic::join(&mut story, "", Some("s"));
        assert_eq!(beat(&mut story, "a", 0, &[]), Err(ErrorCode::GROUP_ID_NOT_FOUND));
        story.wait(60_000);
    }
    assert_eq!(story.offset(), Some(4));
}

//! Share groups at their coordinator.

use odraz_coordinator::{Client, ShareProgress, SourceOffset, SyncOutcome};
use odraz_metadata::PartitionId;
use odraz_wire::messages::share_group_heartbeat::ShareGroupHeartbeatRequest;
use odraz_wire::{ErrorCode, Uuid};

use crate::story::{GROUP, Story};

impl Story {
    fn share_beat(&mut self, member: &str, member_epoch: i32) -> Result<i32, ErrorCode> {
        let request = ShareGroupHeartbeatRequest {
            group_id: GROUP.into(),
            member_id: member.into(),
            member_epoch,
            subscribed_topic_names: Some(vec!["t".into()]),
            rack_id: None,
        };
        let response = self.step(|shard, turn| shard.share_heartbeat(request, Client::default(), turn));
        response.map(|response| response.member_epoch).map_err(|error| error.code)
    }

    fn hands(&self) -> Vec<Vec<i32>> {
        let members = self.shard.describe_share(GROUP, &self.image).unwrap().members;
        members.iter().map(|member| member.assignment.topic_partitions[0].partitions.clone()).collect()
    }

    fn claim(&mut self, leader_epoch: i32) -> Result<Uuid, ErrorCode> {
        let incarnation = self.image.topic("t").unwrap().record.incarnation;
        let partition = (PartitionId { topic_id: self.topic_id(), index: 0 }, incarnation);
        let claimed = self.step(|shard, turn| shard.claim_share(GROUP, partition, leader_epoch, turn));
        claimed.map(|(token, _)| token).map_err(|error| error.code)
    }

    fn advance(&mut self, write: (Uuid, i64), start_offset: i64) -> bool {
        let progress = Some(ShareProgress { start_offset, runs: Vec::new() });
        self.step(|shard, turn| shard.advance_share(GROUP, ("t", 0), write, progress, turn)).is_ok()
    }

    fn sync_start(&mut self, offset: i64) -> SyncOutcome {
        let offsets = vec![SourceOffset {
            topic: "t".into(),
            partition: 0,
            offset,
            leader_epoch: -1,
            metadata: String::new(),
        }];
        self.step(|shard, turn| shard.sync_share_offsets(GROUP, offsets, None, turn)).unwrap()
    }

    fn start(&self) -> i64 {
        self.shard.share_positions(GROUP)[0].progress.start_offset
    }
}

#[test]
fn every_partition_has_a_member_and_every_member_a_partition() {
    let mut story = Story::new(&[("group.share.max.size", "7")]);
    story.share_beat("a", 0).unwrap();
    story.share_beat("b", 0).unwrap();
    assert_eq!(story.hands(), [[0, 2, 4], [1, 3, 5]]);
    for member in ["c", "d", "e", "f", "g"] {
        story.share_beat(member, 0).unwrap();
    }
    assert_eq!(story.hands(), [[0], [1], [2], [3], [4], [5], [0]]);
    assert_eq!(story.share_beat("h", 0), Err(ErrorCode::GROUP_MAX_SIZE_REACHED));
    assert_eq!(story.share_beat("a", 99), Err(ErrorCode::FENCED_MEMBER_EPOCH));
    story.reload();
    story.wait(40_000);
    let epoch = story.share_beat("a", 1).unwrap();
    assert_eq!(story.share_beat("a", 1), Ok(epoch), "a member may have missed a reply");
    story.wait(10_000);
    assert_eq!(story.hands(), [[0, 1, 2, 3, 4, 5]]);
    assert_eq!(story.share_beat("b", 2), Err(ErrorCode::UNKNOWN_MEMBER_ID));
}

#[test]
fn only_the_latest_write_of_the_latest_leader_counts() {
    let mut story = Story::new(&[]);
    assert_eq!(story.claim(5), Err(ErrorCode::GROUP_ID_NOT_FOUND));
    story.share_beat("a", 0).unwrap();
    let old = story.claim(5).unwrap();
    assert!(story.advance((old, 2), 20));
    assert!(!story.advance((old, 1), 10));
    let new = story.claim(6).unwrap();
    story.reload();
    assert!(!story.advance((old, 3), 30));
    assert_eq!((story.claim(5), story.start()), (Err(ErrorCode::FENCED_LEADER_EPOCH), 20));
    assert!(story.advance((new, 1), 25));
}

#[test]
fn a_synced_offset_waits_for_the_members_to_go_and_ends_the_claim() {
    let mut story = Story::new(&[]);
    assert_eq!(story.sync_start(10), SyncOutcome::Synced);
    story.share_beat("a", 0).unwrap();
    let token = story.claim(0).unwrap();
    assert!(story.advance((token, 1), 15));
    assert_eq!((story.sync_start(50), story.start()), (SyncOutcome::ActiveHere, 15));
    story.share_beat("a", -1).unwrap();
    assert_eq!(story.start(), 50);
    assert!(!story.advance((token, 2), 16));
}

#[test]
fn a_name_changes_its_kind_only_by_deletion() {
    let mut story = Story::new(&[]);
    story.commit("", -1, 3);
    assert_eq!(story.share_beat("a", 0), Err(ErrorCode::GROUP_ID_NOT_FOUND));
    assert_eq!(story.sync_start(1), SyncOutcome::NameTaken);
    story.step(|shard, turn| shard.delete(GROUP, turn)).unwrap();
    assert_eq!(story.sync_start(1), SyncOutcome::Synced);
    assert_eq!(story.commit("", -1, 3), ErrorCode::GROUP_ID_NOT_FOUND);
    story.step(|shard, turn| shard.delete(GROUP, turn)).unwrap();
    assert_eq!(story.commit("", -1, 3), ErrorCode::NONE);
}

#[test]
fn no_start_at_the_source_means_the_beginning_and_never_rewinds() {
    let mut story = Story::new(&[]);
    story.sync_start(-1);
    assert_eq!(story.start(), 0);
    story.sync_start(50);
    story.sync_start(-1);
    assert_eq!(story.start(), 50);
}

#[test]
fn a_start_that_waited_for_the_members_outlives_the_failover() {
    let mut story = Story::new(&[]);
    story.share_beat("a", 0).unwrap();
    assert_eq!(story.sync_start(50), SyncOutcome::ActiveHere);
    let id = story.topic_id();
    story.edit(|draft| assert!(draft.edit_topic(id, |topic| topic.link = None)));
    story.share_beat("a", -1).unwrap();
    assert_eq!(story.start(), 50);
}

#[test]
fn a_bare_start_here_yields_to_the_source_whichever_comes_first() {
    for is_synced_first in [false, true] {
        let mut story = Story::new(&[]);
        story.share_beat("a", 0).unwrap();
        let token = story.claim(0).unwrap();
        if is_synced_first {
            story.sync_start(50);
        }
        assert_eq!(story.advance((token, 1), 100), !is_synced_first);
        story.sync_start(50);
        story.share_beat("a", -1).unwrap();
        assert_eq!(story.start(), 50);
    }
}

#[test]
fn a_bare_start_here_yields_to_a_source_that_has_finished_nothing() {
    let mut story = Story::new(&[]);
    story.share_beat("a", 0).unwrap();
    let token = story.claim(0).unwrap();
    assert!(story.advance((token, 1), 100));
    story.sync_start(-1);
    story.share_beat("a", -1).unwrap();
    assert_eq!(story.start(), 0);
}

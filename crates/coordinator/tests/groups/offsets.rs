use odraz_coordinator::{FormatError, Shard, SourceOffset, SyncOutcome, partition_for};
use odraz_metadata::{Cut, DesiredState, LocalEpoch, Record, RemoveTopicRecord};

use crate::consumer::beat;
use crate::story::*;

/// One round, a second after the last. `knows_previous` is false for the first round after a start.
fn sync(story: &mut Story, offset: i64, knows_previous: bool) -> SyncOutcome {
    let previous_ms = knows_previous.then_some(story.now_ms);
    story.wait(1000);
    let offsets =
        vec![SourceOffset { topic: "t".into(), partition: 0, offset, leader_epoch: 3, metadata: "m".into() }];
    story.step(|shard, turn| shard.sync_offsets(GROUP, offsets, previous_ms, turn)).unwrap()
}

fn stop_mirroring(story: &mut Story) {
    let id = story.topic_id();
    story.edit(|draft| {
        assert!(draft.edit_topic(id, |topic| topic.link.as_mut().unwrap().desired = DesiredState::Stopped))
    });
}

#[test]
fn zero_is_synced_with_its_epoch_and_metadata_and_written_once() {
    let mut story = Story::new(&[]);
    sync(&mut story, 0, false);
    story.reload();
    sync(&mut story, 0, true);
    let (_, synced) = story.shard.synced_offsets().remove(0);
    assert_eq!((synced.offset, synced.leader_epoch, &*synced.metadata, story.log.len()), (0, 3, "m", 1));
}

#[test]
fn local_commit_yields_only_to_a_later_change_at_the_source() {
    let mut story = Story::new(&[]);
    sync(&mut story, 50, false);
    story.commit("", -1, 90);
    story.reload();
    // Unchanged; changed in an unknown order; changed surely later.
    for (source, knows_previous, expected) in
        [(50, true, 90), (50, true, 90), (60, false, 90), (60, true, 90), (10, true, 10)]
    {
        sync(&mut story, source, knows_previous);
        assert_eq!(story.offset(), Some(expected));
    }
    story.commit("", -1, 20);
    assert_eq!(story.shard.synced_offsets(), []);
    sync(&mut story, 30, true);
    assert_eq!(story.offset(), Some(30));
}

#[test]
fn change_seen_while_the_group_is_active_waits_and_is_cancelled_by_a_commit_or_a_failover() {
    type Meanwhile = fn(&mut Story);
    let cases: [(Meanwhile, _); 3] = [
        (|_| {}, Some(50)),
        (|story| assert!(!story.commit("a", 1, 7).is_error()), Some(7)),
        (stop_mirroring, None),
    ];
    for (meanwhile, expected) in cases {
        let mut story = Story::new(&[]);
        beat(&mut story, "a", 0, &[]).unwrap();
        assert_eq!((sync(&mut story, 50, true), story.offset()), (SyncOutcome::ActiveHere, None));
        story.reload();
        meanwhile(&mut story);
        beat(&mut story, "a", -1, &[]).unwrap();
        assert_eq!(story.offset(), expected);
        sync(&mut story, 50, true);
        assert_eq!(story.offset(), expected);
    }
}

fn end_a_drill(story: &mut Story, offset: i64) {
    let cut = Cut {
        epoch: LocalEpoch(1020),
        offset,
        hands_back: true,
        undoes_failover: true,
        moves_no_group: false,
    };
    let id = story.topic_id();
    story.edit(|draft| assert!(draft.edit_partitions(id, |partition| partition.cuts.push(cut.clone()))));
}

#[test]
fn consumer_that_outlives_a_drill_does_not_keep_its_offset_from_the_source() {
    let mut story = Story::new(&[]);
    sync(&mut story, 50, false);
    beat(&mut story, "a", 0, &[]).unwrap();
    story.commit("a", 1, 120);
    end_a_drill(&mut story, 100);
    assert_eq!(story.offset(), Some(50));
    for _ in 0..2 {
        story.commit("a", 1, 100);
        assert_eq!((sync(&mut story, 50, true), story.offset()), (SyncOutcome::ActiveHere, Some(100)));
    }
    beat(&mut story, "a", -1, &[]).unwrap();
    assert_eq!(story.offset(), Some(50));
    story.commit("", -1, 70);
    sync(&mut story, 50, true);
    assert_eq!(story.offset(), Some(70));
}

#[test]
fn coordinator_that_missed_a_cut_follows_it_once() {
    let mut story = Story::new(&[]);
    story.commit("", -1, 120);
    let stale_log = story.log.clone();
    end_a_drill(&mut story, 100);
    story.log = stale_log;
    story.reload();
    assert_eq!(story.offset(), Some(100));
    story.commit("", -1, 150);
    story.reload();
    assert_eq!(story.offset(), Some(150));
}

#[test]
fn retention_of_a_synced_offset_starts_at_the_failover() {
    let mut story = Story::new(&[]);
    sync(&mut story, 50, false);
    story.wait(30 * DAY_MS);
    stop_mirroring(&mut story);
    story.wait(6 * DAY_MS);
    story.reload();
    assert_eq!(story.offset(), Some(50));
    story.wait(2 * DAY_MS);
    assert_eq!((story.offset(), story.state()), (None, None));
}

#[test]
fn retention_of_a_commit_starts_when_the_last_member_leaves() {
    let mut story =
        Story::new(&[("offsets.retention.minutes", "1"), ("offsets.retention.check.interval.ms", "1000")]);
    beat(&mut story, "a", 0, &[]).unwrap();
    story.commit("a", 1, 7);
    story.wait(45_000 + 59_000);
    assert_eq!((story.offset(), story.state()), (Some(7), Some("Empty".into())));
    story.wait(2000);
    assert_eq!((story.offset(), story.state()), (None, None));
}

#[test]
fn offsets_go_with_their_topic_even_if_it_comes_back_with_the_same_id() {
    let mut story = Story::new(&[]);
    story.commit("", -1, 7);
    let (id, stale_log) = (story.topic_id(), story.log.clone());
    story.edit(|draft| draft.put(Record::RemoveTopic(RemoveTopicRecord { id })));
    assert_eq!(story.offset(), None);
    story.add_topic("t", 6);
    story.log = stale_log;
    story.reload();
    assert_eq!(story.offset(), None);
}

#[test]
fn record_of_a_newer_release_is_refused() {
    let mut story = Story::new(&[]);
    story.commit("", -1, 7);
    let replayed = story.shard.replay(&story.log[0].key, Some(&[0, 5]));
    assert!(matches!(replayed, Err(FormatError::Newer { kind: 1, version: 5 })));
}

#[test]
fn groups_are_placed_by_javas_string_hash() {
    // The hashes are 99162322 and the lowest integer.
    assert_eq!([partition_for("hello", 50), partition_for("polygenelubricants", 50)], [22, 0]);
}

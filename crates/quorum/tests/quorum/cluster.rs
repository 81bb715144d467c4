use std::collections::BTreeSet;

use bytes::Bytes;
use futures_util::future::join_all;
use odraz_quorum::{Proposed, QuorumError};
use tokio::time::Instant;

use crate::harness::{Cluster, until};

fn next(id: i32) -> i32 {
    id % 3 + 1
}

#[tokio::test(start_paused = true)]
async fn racing_proposals_on_all_nodes_each_apply_once() {
    let cluster = Cluster::of_three(0).await;
    join_all(cluster.nodes.iter().map(async |(id, node)| {
        for number in 0..10 {
            let line = format!("{id}-{number}");
            node.add(&line).await;
            assert!(node.lines.all().contains(&line));
        }
    }))
    .await;
    cluster.settle().await;
    let lines = cluster.nodes[&1].lines.all();
    assert_eq!((lines.len(), lines.iter().collect::<BTreeSet<_>>().len()), (30, 30));
}

/// Returns who led, and when, in virtual time.
async fn lose_leaders(seed: u64) -> Vec<(i32, u128)> {
    let began = Instant::now();
    let mut cluster = Cluster::of_three(seed).await;
    let mut history = Vec::new();
    for round in 1..=3 {
        let leader = cluster.settle().await;
        history.push((leader, began.elapsed().as_millis()));
        cluster.nodes[&leader].add_many(3).await;
        cluster.crash(leader).await;
        cluster.nodes[&next(leader)].add("after the loss").await;
        assert_eq!(cluster.start(leader).await.lines.version(), round * 4 - 1);
        cluster.settle().await;
        assert_eq!(cluster.nodes[&leader].lines.version(), round * 4);
    }
    history
}

#[tokio::test(start_paused = true)]
async fn losing_the_leader_loses_no_command_and_a_seed_replays() {
    let mut histories = BTreeSet::new();
    for seed in [100, 200, 300] {
        let history = lose_leaders(seed).await;
        assert_eq!(history, lose_leaders(seed).await);
        histories.insert(history);
    }
    assert!(histories.len() > 1);
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_is_cut_off_confirms_nothing() {
    let cluster = Cluster::of_three(0).await;
    let leader = cluster.settle().await;
    let old = &cluster.nodes[&leader];
    cluster.wires.lock().cut_off.insert(leader);
    let (lost, checked, ()) = tokio::join!(
        old.try_add("lost"),
        old.quorum.propose(0, Bytes::new()),
        cluster.nodes[&next(leader)].add("kept")
    );
    assert!(matches!(lost, Err(QuorumError::Unavailable(_))), "{lost:?}");
    assert!(checked.is_err());
    assert_eq!(*old.quorum.watch_leader().borrow(), None);
    assert!(matches!(old.try_add("refused").await, Err(QuorumError::NoLeader(_))));
    cluster.wires.lock().cut_off.clear();
    cluster.settle().await;
    assert_eq!(old.lines.all(), ["kept"]);
}

#[tokio::test(start_paused = true)]
async fn a_command_whose_answer_is_lost_is_reported_as_applied() {
    let cluster = Cluster::of_three(0).await;
    let follower = &cluster.nodes[&next(cluster.settle().await)];
    cluster.wires.lock().lose_answer_to = Some(b"only once");
    assert_eq!(follower.try_add("only once").await, Ok(Proposed::Applied));
    assert_eq!(cluster.wires.lock().lose_answer_to, None);
    assert_eq!(follower.lines.all(), ["only once"]);
}

#[tokio::test(start_paused = true)]
async fn a_crash_at_any_write_of_a_snapshot_install_is_survived() {
    let mut cluster = Cluster::of_three(0).await;
    let leader = cluster.settle().await;
    let behind = next(leader);
    for changes in 0..18 {
        cluster.crash(behind).await;
        cluster.nodes[&leader].add_many(20).await;
        let node = cluster.start(behind).await;
        cluster.disk(behind).stop_after(changes);
        tokio::select! {
            _ = node.quorum.failure() => {}
            _ = cluster.settle() => {}
        }
        let reached = node.lines.version();
        cluster.crash(behind).await;
        assert!(cluster.start(behind).await.lines.version() >= reached);
        cluster.settle().await;
    }
    assert_eq!(cluster.nodes[&behind].lines.version(), 18 * 20);
}

#[tokio::test(start_paused = true)]
async fn a_follower_with_a_full_disk_waits_for_space() {
    let mut cluster = Cluster::of_three(0).await;
    let leader = cluster.settle().await;
    let disk = cluster.disk(next(leader));
    disk.set_capacity(disk.used_bytes());
    cluster.nodes[&leader].add(&"x".repeat(1 << 20)).await;
    let follower = &cluster.nodes[&next(leader)];
    assert!(matches!(follower.quorum.propose(1, Bytes::new()).await, Err(QuorumError::Unavailable(_))));
    disk.set_capacity(u64::MAX);
    until("catching up", || follower.lines.version() == 1).await;
}

#[tokio::test(start_paused = true)]
async fn leadership_goes_to_a_running_voter() {
    let mut cluster = Cluster::of_three(0).await;
    let leader = cluster.settle().await;
    cluster.crash(next(leader)).await;
    let quorum = &cluster.nodes[&leader].quorum;
    cluster.nodes[&leader].add("one").await;
    quorum.transfer_leadership().await.unwrap();
    assert_eq!(quorum.status().leader, Some(next(next(leader))));
    cluster.nodes[&leader].add("two").await;
}

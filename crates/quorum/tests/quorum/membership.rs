use std::time::Duration;

use odraz_quorum::{Peer, QuorumError};
use tokio::time::timeout;

use crate::harness::{Cluster, Running, peer, until};

async fn why_no_leader(node: &Running) -> String {
    match node.try_add("refused").await {
        Err(QuorumError::NoLeader(why)) => why,
        other => panic!("{other:?}"),
    }
}

async fn failure(node: &Running) -> String {
    timeout(Duration::from_secs(60), node.quorum.failure()).await.unwrap().to_string()
}

async fn until_roles(cluster: &Cluster, voters: &[i32], observers: &[i32]) {
    let wanted = (voters.to_vec(), observers.to_vec());
    until("the wanted roles", || cluster.nodes.values().all(|node| node.roles() == wanted)).await;
}

#[tokio::test(start_paused = true)]
async fn founding_waits_for_every_listed_voter() {
    let mut cluster = Cluster::listing(&[1, 2, 3]);
    cluster.start(2).await;
    assert!(why_no_leader(&cluster.start(1).await).await.contains("cannot reach node 3 at host-3"));
    cluster.start(3).await.add("one").await;
}

#[tokio::test(start_paused = true)]
async fn differing_voter_lists_found_nothing() {
    let mut cluster = Cluster::listing(&[1, 2]);
    let first = cluster.start(1).await;
    cluster.voters.push(peer(3));
    cluster.start(2).await;
    assert!(why_no_leader(&first).await.contains("lists the voters [1, 2, 3] and this node [1, 2]"));
}

#[tokio::test(start_paused = true)]
async fn each_voter_in_turn_is_wiped_and_regains_its_seat() {
    let mut cluster = Cluster::of_three(0).await;
    cluster.nodes[&1].add_many(30).await;
    let founding_id = cluster.nodes[&1].quorum.status().founding_id;
    for id in 1..=3 {
        cluster.wipe(id).await;
        let node = cluster.start(id).await;
        until_roles(&cluster, &[1, 2, 3], &[]).await;
        node.add("back").await;
        assert_eq!(node.quorum.status().founding_id, founding_id);
        assert_eq!(node.lines.version(), 30 + id as u64);
    }
}

#[tokio::test(start_paused = true)]
async fn a_wiped_voter_cannot_elect_a_node_that_missed_a_command() {
    let mut cluster = Cluster::of_three(0).await;
    cluster.crash(3).await;
    cluster.nodes[&1].add("on 1 and 2 only").await;
    cluster.crash(2).await;
    cluster.wipe(1).await;
    let wiped = cluster.start(1).await;
    why_no_leader(&cluster.start(3).await).await;
    assert_eq!(wiped.quorum.status().founding_id, None);
    cluster.start(2).await;
    cluster.settle().await;
    assert_eq!(wiped.lines.all(), ["on 1 and 2 only"]);
}

#[tokio::test(start_paused = true)]
async fn an_unlisted_node_observes_until_it_is_made_a_voter() {
    let mut cluster = Cluster::of_three(0).await;
    let fourth = cluster.start(4).await;
    fourth.add("from an observer").await;
    until_roles(&cluster, &[1, 2, 3], &[4]).await;
    fourth.quorum.add_voter(peer(4)).await.unwrap();
    assert_eq!(fourth.roles(), (vec![1, 2, 3, 4], vec![]));

    let leader = cluster.settle().await;
    fourth.quorum.remove_voter(leader).await.unwrap();
    let others: Vec<i32> = (1..=4).filter(|id| *id != leader).collect();
    until_roles(&cluster, &others, &[leader]).await;
    cluster.nodes[&leader].add("from the former leader").await;
}

#[tokio::test(start_paused = true)]
async fn changes_that_would_stall_the_cluster_are_refused() {
    let quorum = Cluster::listing(&[1]).start(1).await.quorum;
    assert!(matches!(quorum.remove_voter(1).await, Err(QuorumError::Refused(_))));
    assert!(matches!(quorum.add_voter(peer(2)).await, Err(QuorumError::Refused(_))));
}

#[tokio::test(start_paused = true)]
async fn a_cluster_of_one_grows_to_three_at_a_new_address() {
    let mut cluster = Cluster::listing(&[1]);
    cluster.start(1).await.add_many(20).await;
    cluster.crash(1).await;
    let moved = Peer { id: 1, address: "elsewhere".into() };
    cluster.voters = vec![moved.clone(), peer(2), peer(3)];
    cluster.start(2).await;
    cluster.start(3).await;
    cluster.try_start(moved.clone()).await.unwrap();
    until_roles(&cluster, &[1, 2, 3], &[]).await;
    cluster.nodes[&2].add("with three").await;
    assert_eq!(cluster.nodes[&2].quorum.status().voters[0].peer, moved);
    cluster.crash(1).await;
    cluster.nodes[&3].add("without the first").await;
    assert_eq!(cluster.nodes[&3].lines.version(), 22);
}

#[tokio::test(start_paused = true)]
async fn all_voters_move_at_once() {
    let mut cluster = Cluster::of_three(0).await;
    cluster.voters = (1..=3).map(|id| Peer { id, address: format!("new-{id}") }).collect();
    for id in 1..=3 {
        cluster.crash(id).await;
    }
    for voter in cluster.voters.clone() {
        cluster.try_start(voter).await.unwrap();
    }
    cluster.nodes[&2].add("moved").await;
    let listed = || cluster.nodes[&1].quorum.status().voters.into_iter().map(|voter| voter.peer);
    until("new addresses", || listed().eq(cluster.voters.clone())).await;
}

#[tokio::test(start_paused = true)]
async fn the_folder_of_another_cluster_is_refused() {
    let mut other = Cluster::of_three(500).await;
    other.crash(3).await;
    let mut cluster = Cluster::of_three(0).await;
    cluster.crash(3).await;
    cluster.disks.insert(3, other.disk(3));
    assert!(failure(&cluster.start(3).await).await.contains("belongs to another cluster"));
    cluster.nodes[&1].add("unharmed").await;
}

#[tokio::test(start_paused = true)]
async fn a_second_node_with_the_same_id_is_refused() {
    let mut cluster = Cluster::of_three(0).await;
    for id in 1..=3 {
        cluster.disks.remove(&id);
        let config = cluster.config(Peer { id, address: "twin".into() });
        assert!(failure(&cluster.launch(config).await.unwrap()).await.contains("has the same ID"));
    }
    until_roles(&cluster, &[1, 2, 3], &[]).await;
}

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use odraz_quorum::Proposed;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::harness::{Cluster, until};

fn roll(seed: u64, step: u64, purpose: &str, sides: u64) -> u64 {
    let mut hasher = DefaultHasher::new();
    (seed, step, purpose).hash(&mut hasher);
    hasher.finish() % sides
}

fn is_whole(cluster: &Cluster) -> bool {
    let views: Vec<_> = cluster.nodes.values().map(|node| node.quorum.status()).collect();
    views.iter().all(|view| view.voters.len() == 3 && view.observers.is_empty() && view.leader.is_some())
}

async fn heal(cluster: &mut Cluster) {
    cluster.wires.lock().cut_off.clear();
    for id in 1..=3 {
        cluster.crash(id).await;
        cluster.start(id).await;
    }
    until("three voters", || is_whole(cluster)).await;
}

async fn strike(cluster: &mut Cluster, seed: u64, step: u64) {
    let id = roll(seed, step, "node", 3) as i32 + 1;
    match roll(seed, step, "fault", 6) {
        0 => cluster.disk(id).stop_after(roll(seed, step, "writes", 8)),
        1 => drop(cluster.wires.lock().cut_off.insert(id)),
        2 | 3 => cluster.wires.lock().cut_off.clear(),
        _ => {
            cluster.crash(id).await;
            cluster.start(id).await;
        }
    }
}

async fn run(seed: u64) {
    let mut cluster = Cluster::of_three(seed << 16).await;
    let mut proposals = JoinSet::new();
    for step in 0..40 {
        for (id, node) in cluster.nodes.clone() {
            let line = format!("{step}-{id}");
            proposals.spawn(async move { (node.try_add(&line).await, line) });
        }
        sleep(Duration::from_millis(roll(seed, step, "head start", 6))).await;
        if step == 10 {
            let id = roll(seed, step, "wiped", 3) as i32 + 1;
            cluster.wipe(id).await;
            cluster.start(id).await;
        }
        strike(&mut cluster, seed, step).await;
        sleep(Duration::from_millis(roll(seed, step, "pause", 1500))).await;
    }
    heal(&mut cluster).await;
    let outcomes = proposals.join_all().await;
    cluster.nodes[&2].add("last").await;
    cluster.settle().await;
    let lines = cluster.nodes[&1].lines.all();
    for (outcome, line) in outcomes {
        let allowed = match outcome {
            Ok(Proposed::Applied) => 1..=1,
            Ok(Proposed::Stale) | Err(odraz_quorum::QuorumError::NoLeader(_)) => 0..=0,
            Err(_) => 0..=1,
        };
        let count = lines.iter().filter(|kept| **kept == line).count();
        assert!(allowed.contains(&count), "seed {seed}: {line} was {outcome:?} and is there {count} times");
    }
}

#[tokio::test(start_paused = true)]
async fn every_answer_stays_true_through_crashes_cuts_and_a_wipe() {
    let seeds = std::env::var("ODRAZ_QUORUM_SEEDS").map_or(4, |count| count.parse().unwrap());
    for seed in 0..seeds {
        println!("seed {seed}");
        run(seed).await;
    }
}

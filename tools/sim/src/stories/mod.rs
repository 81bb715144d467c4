//! What happens in a run. The seed chooses the story.

mod failover;
mod moves;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use crate::checks::Violation;
use crate::dice::Dice;
use crate::trace;
use crate::world::World;

/// For each thing that must happen without faults.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Story {
    /// A source and its mirror, with at most one failover
    Failover,
    /// Two or three clusters, between which topics move back and forth
    Moves,
}

impl Story {
    pub fn of(seed: u64) -> Self {
        if seed % 4 == 3 { Self::Moves } else { Self::Failover }
    }
}

/// Gives the world as it ended, and what went wrong.
pub async fn play(seed: u64) -> (Arc<World>, Vec<Violation>) {
    trace::tell(format!("seed {seed}"));
    let (world, violations) = match Story::of(seed) {
        Story::Failover => failover::play(Dice::new(seed)).await,
        Story::Moves => moves::play(Dice::new(seed)).await,
    };
    world.network.close();
    (world, violations)
}

async fn finish<T>(tasks: impl IntoIterator<Item = JoinHandle<T>>, complaint: &str) -> Result<(), String> {
    timeout(PATIENCE, join_all(tasks)).await.map(drop).map_err(|_| complaint.to_owned())
}

async fn wait_until(mut condition: impl AsyncFnMut() -> Result<(), String>) -> Result<(), String> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match condition().await {
            Err(_) if Instant::now() < deadline => sleep(POLL_INTERVAL).await,
            result => return result,
        }
    }
}

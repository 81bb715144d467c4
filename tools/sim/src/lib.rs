//! Whole nodes of clusters that mirror each other, in simulated time, under faults that follow from one seed.
//!
//! `docs/simulation.md` says how to run it and what it checks.

mod checks;
mod clients;
mod cluster;
mod dice;
mod disk;
mod faults;
mod history;
mod life;
mod network;
mod node;
mod stories;
mod tenures;
mod trace;
mod world;

use std::collections::BTreeMap;

pub use checks::Violation;
pub use stories::Story;

pub struct Outcome {
    /// A hash of every message and fault, with its time.
    pub digest: u64,
    pub acknowledged_records: usize,
    /// How often the operator did what.
    pub moves: BTreeMap<&'static str, u64>,
    pub violations: Vec<Violation>,
}

/// Runs one seed on this thread. With `shows_logs`, the nodes' logs and the faults go to standard output.
pub fn run(seed: u64, shows_logs: bool) -> Outcome {
    let _logs = trace::begin(shows_logs);
    let runtime = trace::runtime(seed, shows_logs);
    let (world, mut violations) = runtime.block_on(stories::play(seed));
    let history = world.history.lock();
    let (digest, panics) = trace::end();
    violations.splice(0..0, panics.into_iter().map(|message| Violation { checker: "no-panic", message }));
    Outcome {
        digest,
        acknowledged_records: history.acknowledged.len(),
        moves: history.moves.clone(),
        violations,
    }
}

//! Whole nodes of a source cluster and of its mirror, in simulated time, under faults that follow from one seed.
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
mod story;
mod trace;
mod world;

pub use checks::Violation;

pub struct Outcome {
    /// A hash of every message and fault, with its time.
    pub digest: u64,
    pub acknowledged_records: usize,
    pub violations: Vec<Violation>,
}

/// Runs one seed on this thread. With `shows_logs`, the nodes' logs and the faults go to standard output.
pub fn run(seed: u64, shows_logs: bool) -> Outcome {
    let _logs = trace::begin(shows_logs);
    let runtime = trace::runtime(seed, shows_logs);
    let (acknowledged_records, mut violations) = runtime.block_on(story::play(seed));
    let (digest, panics) = trace::end();
    violations.splice(0..0, panics.into_iter().map(|message| Violation { checker: "no-panic", message }));
    Outcome { digest, acknowledged_records, violations }
}

//! Runs seeds on several threads, and reports those that fail.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use clap::Parser;
use odraz_sim::{Outcome, Story};
use parking_lot::Mutex;

/// A run that takes this long is in a loop that lets no simulated time pass.
const STUCK_AFTER: Duration = Duration::from_secs(600);
const STACK_BYTES: usize = 16 << 20;

/// Simulates clusters that mirror each other, under faults
#[derive(Parser)]
#[command(bin_name = "cargo xtask sim")]
struct Options {
    /// Replay this one seed, with the nodes' logs
    #[arg(long, conflicts_with_all = ["seeds", "minutes", "from", "story"])]
    seed: Option<u64>,
    /// How many seeds to run
    #[arg(long, default_value_t = 200)]
    seeds: u64,
    /// Run seeds for this long instead
    #[arg(long, conflicts_with = "seeds")]
    minutes: Option<u32>,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Pass over the seeds of the other story
    #[arg(long)]
    story: Option<Story>,
    /// Threads [default: one for each core]
    #[arg(long)]
    jobs: Option<std::num::NonZeroUsize>,
    /// Go on after a seed has failed
    #[arg(long)]
    keep_going: bool,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let passed = match options.seed {
        Some(seed) => {
            let outcome = odraz_sim::run(seed, true);
            println!(
                "seed {seed}: {} records acknowledged, trace {:016x}",
                outcome.acknowledged_records, outcome.digest
            );
            report(seed, &outcome)
        }
        None => run_many(&options),
    };
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn report(seed: u64, outcome: &Outcome) -> bool {
    for violation in &outcome.violations {
        println!("seed {seed} fails {}: {}", violation.checker, violation.message);
    }
    if !outcome.violations.is_empty() {
        println!("  replay it with: cargo xtask sim --seed {seed}");
    }
    outcome.violations.is_empty()
}

fn run_many(options: &Options) -> bool {
    let started = Instant::now();
    let [taken, run_count, failed_count, record_count] = [0; 4].map(AtomicU64::new);
    let moves = Mutex::new(BTreeMap::new());
    let next_seed = || {
        let index = taken.fetch_add(1, Relaxed);
        let is_due = match options.minutes {
            Some(minutes) => started.elapsed() < Duration::from_secs(60) * minutes,
            None => index < options.seeds,
        };
        (is_due && (options.keep_going || failed_count.load(Relaxed) == 0))
            .then(|| options.from.wrapping_add(index))
    };
    let work = || {
        while let Some(seed) = next_seed() {
            if options.story.is_some_and(|story| story != Story::of(seed)) {
                continue;
            }
            let outcome = run_watched(seed);
            for (name, count) in &outcome.moves {
                *moves.lock().entry(*name).or_insert(0) += count;
            }
            run_count.fetch_add(1, Relaxed);
            record_count.fetch_add(outcome.acknowledged_records as u64, Relaxed);
            if !report(seed, &outcome) {
                failed_count.fetch_add(1, Relaxed);
            }
        }
    };
    let jobs = options.jobs.or(thread::available_parallelism().ok()).map_or(1, usize::from);
    thread::scope(|scope| (0..jobs).for_each(|_| drop(scope.spawn(work))));
    let [seeds, failed, records] = [run_count, failed_count, record_count].map(AtomicU64::into_inner);
    for (name, count) in moves.into_inner() {
        println!("{count:>7} {name}");
    }
    let rate = seeds as f64 / started.elapsed().as_secs_f64();
    println!(
        "{seeds} seeds from {}, {failed} failed, {records} records acknowledged, {rate:.1} seeds a second",
        options.from
    );
    failed == 0
}

/// Ends the process if the run does not end with an outcome.
fn run_watched(seed: u64) -> Outcome {
    let (sender, outcome) = mpsc::channel();
    let thread = thread::Builder::new().name(format!("seed {seed}")).stack_size(STACK_BYTES);
    thread.spawn(move || sender.send(odraz_sim::run(seed, false)).is_ok()).expect("a thread can be started");
    outcome.recv_timeout(STUCK_AFTER).unwrap_or_else(|_| {
        println!("seed {seed} hangs or has crashed\n  replay it with: cargo xtask sim --seed {seed}");
        std::process::exit(1)
    })
}
